"""A model in memory as a policy whose probabilities are read, against stock transformers."""

import copy
import io
import json
import re
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model
from typer.testing import CliRunner

from misstep import MisstepError, Trace
from misstep.app.cli.app import make_app
from misstep.core.budget import metering
from misstep.integrations.transformers import LivePolicy
from misstep.models.token_model import SampleRequest, TokenSpan

PASSAGES = [
    TokenSpan((5, 6, 7), (8, 9, 10, 11)),
    TokenSpan((5, 6, 7, 8), (30,)),
    TokenSpan((5,), ()),
    TokenSpan((40,), (41, 42)),
]
EVERY = [[True] * len(one.tokens) for one in PASSAGES]
RIGHT = [True, False, True, False]


def stock(model, passage):
    """The log-probabilities at each of its tokens' places, and those of the tokens."""
    ids = torch.tensor([passage.before + passage.tokens])
    logs = model(input_ids=ids).logits[0, len(passage.before) - 1 : -1].log_softmax(-1)
    return logs, logs[range(len(logs)), list(passage.tokens)]


def nudge(model, size=1e-3):
    generator = torch.Generator().manual_seed(0)
    trained = [one for one in model.parameters() if one.requires_grad]
    moves = [size * torch.randn(one.shape, generator=generator) for one in trained]
    for one, move in zip(trained, moves, strict=True):
        one.data += move
    return trained, moves


@pytest.fixture
def live(tiny):
    def live(name="llama"):
        kind, _, adapter = name.partition("+")
        model = copy.deepcopy(tiny(kind).model)
        if adapter:
            targets = ["v_proj", "lm_head"] if adapter == "head" else ["v_proj", "up_proj"]
            torch.manual_seed(0)
            lora = {
                "lora_dropout": 0.5,
                "lora_alpha": 32,
                "init_lora_weights": False,
                "target_modules": targets,
            }
            model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", **lora)).eval()
        return model, LivePolicy(model, tiny(kind).tokenizer)

    return live


@pytest.mark.parametrize("name", ["gpt2", "granite", "mamba", "llama+lora", "llama+head"])
def test_it_follows_the_weights_and_leaves_the_model_as_it_was(live, name):
    model, policy = live(name)
    settings = model.generation_config
    for _ in range(2):
        model.train()
        readings = policy.logprobs(PASSAGES)
        [written] = policy.sample([SampleRequest(before=(5, 6, 7), max_tokens=4)])
        assert all(module.training for module in model.modules())
        assert model.generation_config is settings
        model.eval()
        for passage, reading in zip(PASSAGES, readings, strict=True):
            logs, chosen = stock(model, passage)
            assert reading.chosen == pytest.approx(chosen.tolist(), abs=1e-4)
            assert reading.second == pytest.approx(logs.topk(2).values[:, 1].tolist(), abs=1e-4)
        likeliest = stock(model, TokenSpan((5, 6, 7), written.tokens))[0].argmax(-1)
        assert (written.tokens, written.cut_off) == (tuple(likeliest.tolist()), True)
        nudge(model, 0.1)


def test_a_sample_follows_from_its_seed_and_ends_with_the_turn(live, tiny):
    model, policy = live()
    draws = [
        SampleRequest(before=(5, 6), max_tokens=6, temperature=1, seed=seed) for seed in range(3)
    ]
    together = policy.sample(draws)
    assert (len(set(together)), policy.sample(draws[2:])) == (3, together[2:])
    model.generation_config.eos_token_id = together[0].tokens[2]
    [ended] = LivePolicy(model, tiny().tokenizer).sample(draws[:1])
    assert (ended.tokens, ended.cut_off) == (together[0].tokens[:3], False)


@pytest.mark.parametrize("pieces", [False, True])
def test_its_tokens(tiny, pieces):
    made = tiny(pieces=pieces)
    policy = LivePolicy(made.model, made.tokenizer, system="a")
    prompt = made.tokenizer.decode(policy.prompt_ids(Trace("b", ())))
    chat = "<|im_start|>system\na<|im_end|>\n<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n"
    assert prompt == ("[a\n\nb]" if pieces else chat)
    text = "a <|im_end|></s> é"
    reply = policy.reply_ids(text, ended=True)
    assert (policy.decode(reply), reply[-1]) == (text, made.tokenizer.eos_token_id)
    assert policy.decode(reply[:-1] + policy.encode("b") + policy.encode(" a")) == f"{text}b a"


@pytest.mark.parametrize("name", ["gpt2", "mixtral", "llama+lora"])
def test_slopes_are_the_gradient_times_the_last_move(live, name):
    model, policy = live(name)
    assert policy.logprob_jvp(PASSAGES, 0) == [[0] * len(one.tokens) for one in PASSAGES]
    trained, moves = nudge(model)
    gradients = torch.autograd.grad(stock(model, PASSAGES[0])[1][1:3].sum(), trained)
    expected = sum((g * move).sum() for g, move in zip(gradients, moves, strict=True)).item()
    for _ in range(2):  # for every group of an update
        assert sum(policy.logprob_jvp(PASSAGES, 1)[0][1:3]) == pytest.approx(
            expected, rel=0.02, abs=1e-4
        )
    assert abs(expected) > 1e-3
    assert not any(policy.logprob_jvp(PASSAGES, 2)[0])


@pytest.mark.parametrize("name", ["gpt2", "llama+lora"])
def test_the_reward_model_learns_as_a_plain_copy_would_and_resumes(live, name):
    (model, policy), (_, resumed) = live(name), live(name)
    resumed._model.load_state_dict(policy._model.state_dict())
    learner, reference = copy.deepcopy(model), copy.deepcopy(model)
    optimiser = torch.optim.Adam(learner.parameters(), 1e-3)

    def ratios():
        return [stock(learner, one)[1] - stock(reference, one)[1].detach() for one in PASSAGES]

    assert policy.log_ratios(PASSAGES) == [[0] * len(one.tokens) for one in PASSAGES]
    counted = [[True, False, True, True], *EVERY[1:]]
    for _ in range(2):
        saved = io.BytesIO()
        torch.save(policy.state_dict(), saved)
        with torch.inference_mode():
            policy.learn_outcomes(PASSAGES, RIGHT, counted, beta=0.05, rate=1e-3)
        optimiser.zero_grad()
        sums = torch.stack([own[mask].sum() for own, mask in zip(ratios(), counted, strict=True)])
        chances, labels = (0.05 * sums).sigmoid(), torch.tensor(RIGHT).float()
        torch.nn.functional.binary_cross_entropy(chances, labels).backward()
        optimiser.step()
    assert all(map(torch.equal, model.parameters(), reference.parameters()))
    assert all(one.grad is None for one in model.parameters())
    nudge(model, 0.1)  # neither copy follows the policy
    found = policy.log_ratios(PASSAGES)
    assert found == [pytest.approx(own.tolist(), abs=2e-3) for own in ratios()]
    assert sum(found[0]) > 0.01 > -0.01 > sum(found[3])
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    resumed.learn_outcomes(PASSAGES, RIGHT, counted, beta=0.05, rate=1e-3)
    assert resumed.log_ratios(PASSAGES) == found


def test_failures_are_named(live, tiny):
    model, policy = live()
    for call, message in [
        (
            lambda: policy.logprobs([TokenSpan((1,) * 400, (1,))]),
            "401 tokens at once, but its context",
        ),
        (lambda: policy.logprobs([TokenSpan((1,), (9999,))]), "token id 9999 is not among"),
        (
            lambda: policy.sample([SampleRequest(before=(), max_tokens=1)]),
            "no tokens to go on from",
        ),
        (lambda: LivePolicy(model.base_model, tiny().tokenizer), "not a LlamaModel"),
        (lambda: policy.load_state_dict({"earlier": {"w": torch.ones(1)}}), "another model's"),
    ]:
        with pytest.raises(MisstepError, match=message):
            call()
    with metering(10) as meter, pytest.raises(MisstepError, match="`budget` of 10 tokens: 7 are"):
        policy.logprobs(PASSAGES[:1])
        policy.sample([SampleRequest(before=(1,), max_tokens=3)])
    assert meter.spent.tokens == 7
    model.lm_head.weight.data[0] = torch.nan
    for call in (policy.logprobs, policy.log_ratios):
        with pytest.raises(MisstepError, match="not finite numbers"):
            call(PASSAGES)


def test_the_manuals_example_runs(tiny):
    manual = (Path(__file__).parents[2] / "docs/reference/credit-policy.md").read_text("utf-8")
    names = {"model": tiny().model, "tokenizer": tiny().tokenizer}
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[-1], names)  # noqa: S102
    assert set(names["policy"].state_dict()) == {"implicit", "reference", "optimiser"}


SOLUTIONS = [
    ("p", "We need to add.\n2 + 2 = 4\n#### 4"),
    ("p", "2 + 2 = 5\n#### 5"),
    ("q", "But wait, 2 × 2 = 4\n#### 4"),
    ("q", "2 × 2 = 6\n#### 6"),
]


@pytest.fixture
def credit(tiny, tmp_path, monkeypatch):
    """Runs `misstep credit` on four scored traces. POLICY stands for a tiny model's folder."""
    monkeypatch.chdir(tmp_path)
    rows = [{"problem": problem, "solution": text, "answer": "4"} for problem, text in SOLUTIONS]
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert CliRunner().invoke(make_app(), "score in.jsonl --split line -o s.jsonl").exit_code == 0

    def credit(flags, status=0, command="credit s.jsonl"):
        words = f"{command} {flags}".split()
        words = [word.replace("POLICY", f"{tiny().folder},dtype=fp32") for word in words]
        result = CliRunner().invoke(make_app(), words, catch_exceptions=False)
        assert (result.exit_code, "internal error" in result.stderr) == (status, False), (
            result.output
        )
        lines = result.stdout.splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")], result.output

    return credit


def test_the_command_reads_the_text_as_written_with_the_real_model(credit, tiny):
    made = tiny()
    rows, said = credit("--method openclaw --policy POLICY")
    assert [set(row["token_advantages"]) for row in rows[::2]] == [{1}, {1}]
    ids, policy = tuple(rows[1]["token_ids"]), LivePolicy(made.model, made.tokenizer)
    assert made.tokenizer.decode(ids[:-1]) == SOLUTIONS[1][1]
    hinted = f"p\n\nHint: {rows[1]['steps'][0]['reason']}"
    teacher, student = (
        stock(made.model, TokenSpan(policy.prompt_ids(Trace(problem, ())), ids))[1]
        for problem in (hinted, "p")
    )
    assert rows[1]["token_advantages"] == pytest.approx((teacher - student - 1).tolist(), abs=1e-3)
    assert (len(rows[1]["advantages"]), rows[1]["credited_by"]["policy"]["dtype"]) == (2, "float32")
    likely = credit("--method openclaw --policy POLICY --dry-run -o c.jsonl")[1]
    assert re.search(r"Spent: (.*)", said)[1] in likely
    assert not Path("c.jsonl").exists()
    Path("c.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "token_ids" not in credit("", command="credit c.jsonl")[0][0]


def test_the_commands_other_methods(credit, tiny):
    def rewards(flags):
        return [row["step_rewards"] for row in credit(flags)[0]]

    online = rewards("--method prime --reward implicit,learning_rate=0.001 --policy POLICY")
    assert (online[:2], all(online[2] + online[3])) == ([[0] * 3, [0] * 2], True)
    still = rewards("--method l2t --policy POLICY")
    moved = rewards(f"--method l2t --policy POLICY,previous={other(tiny)}")
    assert all(a > b for own in zip(still, moved, strict=True) for a, b in zip(*own, strict=True))
    # Random weights never get there, so only a last step that is right makes a difference.
    assert rewards("--method hindsight,n=2,max_tokens=2 --policy POLICY --limit 2") == [
        [0, 0, 1],
        [0, 0],
    ]
    rows, _ = credit("--method r3 --policy POLICY")
    assert rows[0]["advantages"][0] == pytest.approx(-rows[1]["advantages"][0]) != 0
    rows, said = credit("--method hicra --policy POLICY")
    assert sorted(set(rows[0]["token_advantages"])) == pytest.approx([0.7071, 0.8485], abs=1e-4)
    assert "2 uses of 2, with an entropy of 0.6931" in said
    assert "Spent" not in said


def other(tiny):
    model, folder = copy.deepcopy(tiny().model), Path("earlier")
    nudge(model)
    model.save_pretrained(folder)
    return folder


def test_pairs_rank_by_the_confidence_that_credit_wrote(credit):
    credit("--method confidence --policy POLICY -o c.jsonl")
    rows = [json.loads(line) for line in Path("c.jsonl").read_bytes().splitlines()]
    assert all(0 <= row["trace_reward"] <= 1 for row in rows)
    worked = [rows[i % 2] | {"id": i, "trace_reward": c} for i, c in enumerate([0.3, 0.95])]
    Path("c.jsonl").write_text("".join(json.dumps(row) + "\n" for row in worked))
    pairs, _ = credit(
        "--rank-by confidence --confidence-column trace_reward", command="pairs c.jsonl"
    )
    assert [(pair["chosen_id"], pair["rejected_id"]) for pair in pairs] == [("1", "0")]


def test_the_command_refuses_before_any_weights_load(credit, monkeypatch):
    assert "--budget of 50" in credit("--method r3 --policy POLICY --budget 50 -o c.jsonl", 2)[1]
    monkeypatch.delattr("misstep.models.checkpoint.Checkpoint.load")
    for flags, message in {
        "--method l2t": "name its folder or hub id with --policy",
        "--method grpo --policy POLICY": "leave out --policy",
        "--system hello": "--system is the policy's",
        "--method r3 --policy POLICY,url=x": "needs a local model",
        "--method r3 --policy POLICY,cache=x": "unknown option 'cache'",
        "--method r3 --policy POLICY,batch_size=0": "batch_size must be from 1",
        "--method r3,column=gold --policy POLICY": "it has no column 'gold'",
        f"--method r3 --policy POLICY --system {'x' * 400}": "trace 0 or a rival of it: policy",
    }.items():
        assert message in credit(f"{flags} -o c.jsonl", 2)[1]
    assert not list(Path().glob("c.jsonl*"))
