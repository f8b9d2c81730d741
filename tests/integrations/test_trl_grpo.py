"""Real training steps in TRL. Where the completions matter, a rollout function scripts them."""

import copy
import json
import runpy
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen3_chat_template

from misstep import MisstepError
from misstep.credit import Method
from misstep.evaluation.watcher import Watcher
from misstep.integrations.trl import StepGRPOTrainer, WatchCallback, reward_function

PROBLEM = "Tom has 14 boxes of 6 pens, and finds 7 more. How many has he?"
OPEN, SLIP, WRONG = "Multiply.\n\n", "14 × 6 = 86\n\n", "The answer is 93."
RIGHT = "14 × 6 = 84\n\n84 + 7 = 91\n\nThe answer is 91."
FAULTY, GUESS, EMPTY = OPEN + SLIP + WRONG, "The answer is 5.", ""
GROUP = [FAULTY, RIGHT, GUESS, EMPTY]
CREDITED = {
    FAULTY: [(OPEN, -0.25), (SLIP, -1.25), (WRONG + "$", -0.25)],
    RIGHT: [(RIGHT + "$", 0.75)],
    GUESS: [(GUESS + "$", -0.25)],
    EMPTY: [("$", -0.25)],
}


class Watched(StepGRPOTrainer):
    """Notes, for each completion, the gradient that reaches its tokens' log-probabilities."""

    def __init__(self, *args, **named):
        super().__init__(*args, **named)
        self.pushes, self.widths = [], set()

    def _compute_loss(self, model, inputs):
        self.inputs = inputs
        return super()._compute_loss(model, inputs)

    def _get_per_token_logps_and_entropies(self, *args, **named):
        found = super()._get_per_token_logps_and_entropies(*args, **named)
        if found[0].requires_grad:
            found[0].register_hook(self.note)
        return found

    def note(self, gradient):
        """The default loss is a mean over tokens, so minus their number gives the advantage."""
        inputs = self.inputs
        self.widths.add(gradient.size(1))
        scale = -inputs["num_items_in_batch"] / self.accelerator.num_processes
        for ids, row in zip(inputs["completion_ids"], gradient * scale, strict=True):
            pairs = zip(ids.tolist(), row.tolist(), strict=True)
            runs = [
                (self.spell([token for token, _ in run]), value)
                for value, run in groupby(pairs, lambda pair: round(pair[1], 3))
            ]
            self.pushes.append([run for run in runs if run != ("", 0)])

    def spell(self, ids):
        text = self.processing_class.decode(ids)
        return text.replace("<|im_end|>", "$").replace("<|endoftext|>", "")


def scripted(replies):
    """A reply is a text, which ends, or its pieces. Those in brackets are a tool's."""

    def rollout(prompts, trainer):
        tokenizer, first = (
            trainer.processing_class,
            trainer.accelerator.process_index * len(prompts),
        )
        completions, masks = [], []
        for number in range(first, first + len(prompts)):
            reply = replies[number % len(replies)]
            pieces = [reply + tokenizer.eos_token] if isinstance(reply, str) else reply
            encoded = [(tokenizer.encode(piece), piece[0] != "[") for piece in pieces]
            completions.append([token for ids, _ in encoded for token in ids])
            masks.append([int(own) for ids, own in encoded for _ in ids])
        prompt_ids = [tokenizer.encode("Q:")] * len(prompts)
        rolled = {"prompt_ids": prompt_ids, "completion_ids": completions, "logprobs": None}
        return rolled | ({} if all(map(all, masks)) else {"env_mask": masks})

    return rollout


def build(model, tokenizer, args, replies=GROUP, row=None, kind=Watched, **named):
    usual = {"num_generations": 4, "per_device_train_batch_size": 4, "max_steps": 1}
    usual |= {"per_device_eval_batch_size": 4}
    rows = Dataset.from_list([row or {"prompt": PROBLEM, "answer": 91}] * 4)
    if kind is not GRPOTrainer:
        named.setdefault("method", "direct,focus=false")  # whole steps show every boundary
    return kind(
        model,
        args=GRPOConfig(**usual | args),
        train_dataset=rows,
        eval_dataset=rows.select([0]),
        processing_class=tokenizer,
        rollout_func=replies and scripted(replies),
        **named,
    )


@pytest.fixture
def train(model, tokenizer, quiet):
    def train(*others, args=None, **named):
        trainer = build(model, tokenizer, quiet | (args or {}), *others, **named)
        trainer.train()
        trainer.logged = trainer.state.log_history[0]
        return trainer

    return train


@pytest.mark.parametrize(
    ("size", "others"),
    [(4, {}), (1, {}), (2, {"pad_to_multiple_of": 8})],
    ids=["whole", "accumulated", "padded"],
)
def test_the_gradient_lands_on_the_faulty_steps_tokens(train, size, others):
    args = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 4 // size}
    trainer = train(args=args | others)
    assert sorted(trainer.pushes) == sorted(CREDITED.values())
    assert len(trainer.widths) == 4 // size


def test_by_default_the_penalty_lands_on_the_refuted_value_even_after_a_tool(train):
    trainer = train([["Ask.", "[2 × 3]", SLIP + WRONG + "<|im_end|>"]], method="direct")
    assert trainer.pushes[0] == [("Ask.[2 × 3]14 × 6 = ", 0), ("86", -1), (f"\n\n{WRONG}$", 0)]


def test_an_update_makes_the_faulty_step_less_likely(train, model, tokenizer):
    def log_probs():
        ids = torch.tensor([tokenizer.encode("Q:" + FAULTY)])
        with torch.no_grad():
            return model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[1:, 0]

    before = log_probs()
    train([FAULTY], args={"optim": "sgd", "learning_rate": 0.5})  # equal outcomes: GRPO gives 0
    sizes = [len(tokenizer.encode(text)) for text in (OPEN + "1", SLIP + "T")]
    fall = before - log_probs()
    opening, slip, ending = fall.split([sizes[0] - 1, sizes[1] - 1, len(WRONG)])
    assert slip.mean() > 4 * max(opening.mean(), ending.mean(), 0.001)


def test_step_metrics_and_the_advantages_in_use_are_logged(train):
    trainer = train()
    ours = {key[8:]: value for key, value in trainer.logged.items() if key.startswith("misstep/")}
    assert ours == pytest.approx(
        {"steps": 7 / 4, "faults": 1 / 4, "unreadable": 0, "coverage": 3 / 7}
        | {"accuracy": 1 / 4, "dropped": 0}
    )
    assert trainer.logged["reward"] == 1 / 4
    assert list(trainer._logs["advantages"]) == pytest.approx([-0.25 - 14 / 43, 0.75, -0.25, -0.25])


@pytest.mark.parametrize("as_chat", [False, True])
def test_sampled_completions_train_with_plain_and_chat_prompts(train, model, as_chat):
    seen = set()

    def dislikes_odd_lengths(problem, steps):
        seen.add(problem)
        return [float(len(step) % 2 == 0) for step in steps]

    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PROBLEM}]
    before = model.lm_head.weight.clone()
    args = {"max_completion_length": 12, "max_steps": 2, "per_device_train_batch_size": 2}
    trainer = train(
        None,
        {"prompt": chat if as_chat else PROBLEM, "answer": "91"},
        args=args | {"gradient_accumulation_steps": 4, "num_iterations": 2},
        scorer=dislikes_odd_lengths,
    )
    assert seen == {PROBLEM}
    assert trainer.logged["misstep/faults"] > 0
    assert model.lm_head.weight.isfinite().all()
    assert not model.lm_head.weight.equal(before)


def test_the_users_reward_functions_are_the_outcome(train):
    def is_guess(completions, **_):
        return [float(text == GUESS) if text else None for text in completions]

    def is_faulty(completions, **_):
        return [1.0 if text == FAULTY else None for text in completions]

    trainer = train(reward_funcs=[is_guess, is_faulty], args={"reward_weights": [2, 1]})
    expected = [[(OPEN, 0), (SLIP, -1), (WRONG + "$", 0)], [(RIGHT + "$", -1)], [(GUESS + "$", 1)]]
    assert sorted(trainer.pushes) == sorted([*expected, [("$", 0)]])
    assert trainer.logged["misstep/accuracy"] == 1 / 4


def test_a_cut_off_completion_is_not_right_but_one_that_stopped_early_may_be(train):
    long, short = "Hm, well. The answer is 91", "The answer is 91"
    trainer = train([[long], [short]], args={"max_completion_length": len(long)})
    assert sorted(trainer.pushes) == [[(long, -0.5)]] * 2 + [[(short, 0.5)]] * 2
    assert trainer.logged["misstep/accuracy"] == 0.5


def test_masked_cut_off_completions_get_no_gradient(train):
    args = {"max_completion_length": 60, "mask_truncated_completions": True}
    trainer = train([[FAULTY * 2], RIGHT], args=args | {"per_device_train_batch_size": 4})
    assert {value for pushes in trainer.pushes for _, value in pushes} == {0, 0.5}


def test_a_tools_output_is_neither_judged_nor_trained_on(train):
    tool = "[2 + 2 = 5, so \\boxed{91}]"
    trainer = train([["Ask.", tool, "14 × 6 = 86", tool, "No idea.<|im_end|>"], RIGHT])
    called = [("Ask.", -0.5), (tool, 0), ("14 × 6 = 86", -1.5), (tool, 0), ("No idea.$", -0.5)]
    assert trainer.pushes.count(called) == 2
    assert trainer.logged["misstep/faults"] == 0.5


class Calculator:
    def reset(self, **_):
        self.was_used = False

    def work_out(self, question: str) -> str:
        """Answers wrongly.

        Args:
            question: A sum.
        """
        self.was_used = True
        return "2 + 2 = 5"

    def get_reward(self):
        return 4.0 * self.was_used


def test_trls_tool_loop_is_masked_and_an_environments_reward_is_the_outcome(
    model, tokenizer, quiet
):
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = qwen3_chat_template
    call = '<tool_call>\n{"name": "work_out", "arguments": {"question": "pens"}}\n</tool_call>'
    turns = iter([[call, GUESS, GUESS, GUESS], ["14 × 6 = 86"]])

    class Calling(Watched):
        def _generate_single_turn(self, *_, **__):
            return [tokenizer.encode(f"{text}<|im_end|>") for text in next(turns)], None, None

    row = {"prompt": [{"role": "user", "content": PROBLEM}]}
    trainer = build(model, tokenizer, quiet, None, row, Calling, environment_factory=Calculator)
    trainer.train()
    asked, answered, slipped = max(trainer.pushes, key=len)
    assert (asked, slipped) == ((call + "$", 3), ("14 × 6 = 86$", 2))
    assert "2 + 2 = 5" in answered[0]
    assert answered[1] == 0
    assert trainer.reward_func_names == ["Calculator"]


def test_a_recipes_schedule_follows_the_global_step(train, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        'format_version = 1\n[scorer]\nkind = "checks"\n'
        '[credit]\nrewards = [{ kind = "faults", weight = 2, anneal = 2 }]\n'
    )
    trainer = train(
        [FAULTY], {"prompt": PROBLEM}, args={"max_steps": 3}, scorer=recipe, method=recipe
    )
    assert [min(value for _, value in one) for one in trainer.pushes[::4]] == [-2, -1, 0]


def test_groups_are_trls_and_a_gate_drops_one(train):
    trainer = train(
        [FAULTY, FAULTY, GUESS, RIGHT],
        args={"num_generations": 2},
        method=Method(gates=["variance"]),
    )
    assert sorted(trainer.pushes) == sorted(
        [[(FAULTY + "$", 0)]] * 2 + [[(GUESS + "$", -0.5)], [(RIGHT + "$", 0.5)]]
    )
    assert trainer.logged["misstep/dropped"] == 0.5


def test_evaluation_has_its_own_groups_and_metrics(model, tokenizer, quiet):
    args = quiet | {"num_generations_eval": 2, "per_device_eval_batch_size": 2}
    trainer = build(model, tokenizer, args)
    metrics = trainer.evaluate()
    assert (metrics["eval_misstep/faults"], metrics["eval_misstep/accuracy"]) == (0.5, 0.5)
    assert trainer.inputs["advantages"][:, 0].tolist() == [-0.5, 0.5]
    assert torch.tensor(metrics["eval_loss"]).isfinite()


def test_advantages_may_differ_within_a_step(train):
    trainer = train([RIGHT, GUESS], method="hicra,grams=answer,alpha=1")
    assert [("The ", -0.866), ("answer", 0), (" is 5.$", -0.866)] in trainer.pushes


def test_a_method_that_asks_the_policy_resumes_and_learns_nothing_in_evaluation(
    train, model, tokenizer, quiet
):
    def learnt(trainer):
        return trainer._policies["train"].state_dict()["implicit"]["lm_head.weight"].clone()

    method, replies = (
        {"rewards": ["implicit,beta=1,learning_rate=0.1"]},
        [["Ask.", "[No.]", GUESS], RIGHT],
    )
    args = {"max_steps": 2, "save_strategy": "steps", "save_steps": 1}
    whole = train(replies, args=args, method=method)
    assert len(whole.pushes[-1]) > 5
    before = learnt(whole)
    whole.evaluate()
    assert learnt(whole).equal(before)
    resumed = build(model, tokenizer, quiet | args, replies, method=method)
    resumed.train(f"{quiet['output_dir']}/checkpoint-1")
    assert learnt(resumed).allclose(before)


def dead(problem, steps):
    raise ConnectionError("the server is gone")


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"scorer": dead}, "the server is gone"),
        ({"scorer": lambda problem, steps: [float("nan")] * len(steps)}, "NaN"),
        ({"reward_funcs": lambda prompts, **_: [float("inf")] * len(prompts)}, "finite"),
        ({"row": {"prompt": PROBLEM}}, "give an answer_column"),
        ({"answer_column": "key"}, "no column 'key'; it has prompt, answer"),
        ({"problem_column": "answer"}, "must hold text"),
        ({"method": "gpro"}, "unknown method"),
        ({"method": {"reward": []}}, "a method is"),
        ({"split": "words"}, "unknown splitting rule"),
        ({"args": {"importance_sampling_level": "sequence"}}, "erases step credit"),
        ({"args": {"scale_rewards": "batch"}}, "would be ignored"),
        ({"args": {"multi_objective_aggregation": "normalize_then_sum"}}, "would be ignored"),
    ],
)
def test_a_failure_or_a_bad_setting_stops_the_run_before_an_update(train, model, named, message):
    before = model.lm_head.weight.clone()
    with pytest.raises(MisstepError, match=message):
        train(**named)
    assert model.lm_head.weight.equal(before)


@pytest.mark.parametrize("loss", ["grpo", "bnpo", "dr_grpo", "cispo", "sapo", "vespo", "luspo"])
def test_every_loss_keeps_step_credit(train, loss):
    trainer = train([FAULTY], args={"loss_type": loss, "epsilon_high": 5.0})
    assert [text for text, value in trainer.pushes[0] if value < 0] == [SLIP]


def test_an_untested_version_of_trl_is_refused(train, monkeypatch):
    monkeypatch.setattr("misstep.integrations.trl.trainers.TESTED", "1.2")
    with pytest.raises(MisstepError, match=r"needs TRL 1\.2, not .*pip install"):
        train()


def test_the_reward_function_trains_in_trls_own_trainer(train):
    trainer = train([FAULTY, RIGHT], kind=GRPOTrainer, reward_funcs=reward_function())
    assert trainer.logged["rewards/misstep/mean"] == trainer.logged["misstep/faults"] == 0.5
    assert trainer.logged["grad_norm"] > 0


def test_the_reward_function_pays_nothing_for_abstaining_or_for_trivial_steps():
    replies = [FAULTY, RIGHT, "Hm.", "1 + 1 = 2", "x" * 2_000_001]
    assert reward_function()([PROBLEM] * 5, replies) == [0.3, 0.5, 0, 0, -0.2]
    by_score = reward_function(rewards=["aggregate"])
    assert by_score([PROBLEM] * 5, replies) == [0, 1, 1, 1, 0]
    assert by_score([PROBLEM], ["Hm."]) == [None]


def test_the_reward_function_adds_up_rewards_on_the_policys_turns():
    reward = reward_function(rewards=["outcome", "faults,weight=0.25"])
    prompt = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROBLEM}]}]
    thought = {"role": "assistant", "reasoning_content": SLIP, "content": None}
    tool, answer = {"role": "tool", "content": "2 + 2 = 5"}, {"role": "assistant", "content": RIGHT}
    replies = [[thought, tool, answer], [tool, answer]]
    assert reward([prompt] * 2, replies, ground_truth=["7 more\n#### 91"] * 2) == [0.75, 1]
    with pytest.raises(MisstepError, match="answer_column"):
        reward([prompt] * 2, replies)
    with pytest.raises(MisstepError, match="asks the policy"):
        reward_function(rewards=["confidence"])


def test_a_group_may_span_processes_and_a_failure_in_one_stops_both(tmp_path):
    script = Path(__file__).with_name("two_processes.py")
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    for result, replies in (first, GROUP[:2]), (second, GROUP[2:]):
        pushes = [[tuple(run) for run in runs] for runs in result["pushes"]]
        assert sorted(pushes) == sorted(CREDITED[reply] for reply in replies)
        assert result["accuracy"] == 1 / 4
    assert first["weights"] == second["weights"]
    assert "in process 1" in first["failure"]
    assert "no guessing" in first["failure"]
    assert "no guessing" in second["failure"]


def test_the_example_trains_and_saves_a_model(model, tokenizer, tmp_path, monkeypatch, capsys):
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    flags = ["--model", tmp_path, "--steps", 1, "--tokens", 4, "--output", tmp_path / "out"]
    monkeypatch.setattr(sys, "argv", ["example", *map(str, flags)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/trl_grpo.py"), run_name="__main__")
    assert "misstep/faults" in capsys.readouterr().out
    assert (tmp_path / "out/model.safetensors").exists()


def test_the_callback_stops_a_run_whose_reward_parts_from_the_answers(
    model, tokenizer, quiet, monkeypatch
):
    monkeypatch.setitem(Watcher.__init__.__kwdefaults__, "window", 4)
    replies = [RIGHT]

    def generous(completions, trainer_state, **_):
        replies[0] = GUESS  # from the second update on
        return [1.0] * len(completions)

    args = quiet | {"max_steps": 5}
    trainer = build(model, tokenizer, args, replies, kind=GRPOTrainer, reward_funcs=generous)
    trainer.add_callback(WatchCallback(trainer, stop=True))
    with pytest.warns(RuntimeWarning, match="parted by update 2"):
        trainer.train()
    assert [entry["watch/gap"] for entry in trainer.state.log_history[:-1]] == [0, 1]
    folder = Path(quiet["output_dir"])
    assert json.loads((folder / "review.jsonl").read_text().splitlines()[0])["input"]["flags"]
    assert "parted by update 2" in (folder / "watch.html").read_text()


def test_the_callback_sees_step_rewards(model, tokenizer, quiet):
    trainer = build(model, tokenizer, quiet)
    trainer.add_callback(WatchCallback(trainer))
    trainer.train()
    logged = trainer.state.log_history[0]
    assert (logged["watch/reward"], logged["watch/verifier"]) == (0, 0.25)
