"""Rollouts with tools reach the scorer as runs, and pairs of turns train in TRL's DPO."""

import copy
import json
import math
from itertools import groupby
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template, qwen3_chat_template
from typer.testing import CliRunner

from misstep import MisstepError, ScorerInfo
from misstep.app.cli.app import make_app
from misstep.integrations.trl import StepGRPOTrainer, reward_function
from misstep.integrations.verl import DenseRewardManager, compute_score
from misstep.integrations.verl.dense import manager_for

END, ASK = "<|im_end|>", [{"role": "user", "content": "Refund me."}]
SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]
RESULT = "\n<|im_start|>user\n<tool_response>\n2 + 2 = 5\n</tool_response><|im_end|>\n"


def refund(amount: int) -> str:
    """Pays back.

    Args:
        amount: How much.
    """
    return "Paid, as 2 + 2 = 5."


def call(amount, name="refund"):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {{"amount": {amount}}}}}\n</tool_call>'


class Watcher:
    info = ScorerInfo("watcher", reads_references=True)

    def score(self, traces):
        self.seen = list(traces)
        return [[None] * len(trace.steps) for trace in traces]


@pytest.fixture
def rules(tmp_path):
    (path := tmp_path / "rules.toml").write_text(
        'format_version = 1\n[[rules]]\nname = "limit"\nkind = "argument"\n'
        'tool = "refund"\nargument = "amount"\nmax = 500\n'
    )
    return str(path)


def by_value(tokenizer, ids, values):
    pairs = groupby(zip(ids.tolist(), values.tolist(), strict=True), lambda pair: round(pair[1], 3))
    return [(tokenizer.decode([token for token, _ in run]), value) for value, run in pairs]


def penalised(tokenizer, ids, values):
    return [text for text, value in by_value(tokenizer, ids, values) if value < 0]


@pytest.fixture
def train(model, tokenizer, quiet):
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = qwen3_chat_template

    def train(kind, turns, row=None, **named):
        script = iter(turns)

        class Scripted(kind):
            def _generate_single_turn(self, *_, **__):
                return [tokenizer.encode(text + END) for text in next(script)], None, None

            def _generate_and_score_completions(self, inputs):
                self.batch = super()._generate_and_score_completions(inputs)
                return self.batch

        size = len(turns[0])
        sizes = {"num_generations": size, "per_device_train_batch_size": size, "max_steps": 1}
        trainer = Scripted(
            model,
            args=GRPOConfig(**quiet, **sizes, max_completion_length=600),
            train_dataset=Dataset.from_list([{"prompt": ASK, "answer": "1", **(row or {})}]),
            processing_class=tokenizer,
            tools=[refund],
            **named,
        )
        trainer.train()
        return trainer

    return train


CALLS = [call(5), call('"five"'), call(5, "pay"), call(900), call("5,"), "<tool_call>?</tool_call>"]


def test_trl_penalises_invalid_calls_and_broken_rules_and_never_a_result(train, tokenizer, rules):
    trainer = train(StepGRPOTrainer, [CALLS, ["Done."] * 4], rules=rules)
    batch = trainer.batch
    rows = zip(batch["completion_ids"], batch["advantages"], strict=True)
    good, mistyped, unknown, large, broken, garbled = (penalised(tokenizer, *row) for row in rows)
    assert (good, unknown, broken, garbled) == ([], [CALLS[2]], [CALLS[4]], ["?"])
    assert '"five"' in mistyped[0] and "900" in large[0]
    assert not batch["advantages"][batch["tool_mask"] == 0].any()
    assert trainer.state.log_history[0]["grad_norm"] > 0


def test_trls_scorer_gets_the_run_the_passages_and_the_reference(train):
    watcher, row = Watcher(), {"passages": ["Be kind."], "gold_steps": ["Pay."]}
    train(StepGRPOTrainer, [[call(5) + "\n" + call(6), "No."], ["Done."]], row, scorer=watcher)
    run, refusal = watcher.seen
    assert [step.text for step in run.steps] == [call(5) + "\n" + call(6), "Done."]
    first = run.steps[0]
    assert [(first.text[slice(*c.span)], c.result.text) for c in first.calls] == [
        (call(amount), refund(amount)) for amount in (5, 6)
    ]
    assert json.loads(run.tools[0].schema)["required"] == ["amount"]
    assert (run.passages, run.reference.answer, run.reference.steps) == (
        ("Be kind.",),
        "1",
        ("Pay.",),
    )
    assert refusal.is_agent_run


def test_repeating_a_call_that_trl_could_not_make_is_a_fault(train):
    extra = call('5, "speed": 3')  # the schema allows it, but the function does not
    trainer = train(StepGRPOTrainer, [[extra, extra], [extra, call(5)], ["Done."] * 2])
    assert trainer.batch["advantages"].min(1).values.tolist() == [-1, 0]


def test_a_reward_function_sees_the_run_in_trls_own_trainer(train, rules):
    reward = reward_function(rewards=["faults"], rules=rules, tools=[refund])
    trainer = train(GRPOTrainer, [CALLS, ["Done."] * 4], reward_funcs=reward)
    assert list(trainer._logs["rewards"]["misstep"]) == [0, -1, -1, -1, -1, -1]


def test_gold_rewards_in_trl_and_verl_and_refuses_a_row_without_it():
    reward, steps = reward_function("gold", rewards=["aggregate"]), ["Add the pens."]
    assert reward(["p"] * 2, ["Add the pens.", "Zebra"], gold_steps=[steps] * 2) == [1, 0]
    info, options = {"question": "p", "gold_steps": steps}, {"rewards": ["aggregate"]}
    assert compute_score("x", steps[0], "1", info, scorer="gold", **options)["score"] == 1
    with pytest.raises(MisstepError, match="no gold trace"):
        reward(["p"], steps, answer=["1"])


@pytest.fixture
def rollouts(tokenizer):
    def rollouts(*replies):
        """In each, every second piece is not the policy's."""
        ids, mask = torch.zeros((2, len(replies), 400), dtype=torch.long)
        for row, pieces in enumerate(replies):
            tokens = [(t, n % 2 == 0) for n, p in enumerate(pieces) for t in tokenizer.encode(p)]
            ids[row, : len(tokens)], mask[row, : len(tokens)] = torch.tensor(tokens).T
        prompt = tokenizer.apply_chat_template(
            ASK, tools=TOOLS, chat_template=qwen2_5_chat_template, return_dict=False
        )
        size = len(replies)
        return SimpleNamespace(
            batch={
                "prompts": torch.tensor([prompt] * size),
                "responses": ids,
                "response_mask": mask,
            },
            non_tensor_batch={
                "uid": ["a"] * size,
                "raw_prompt": [ASK] * size,
                "reward_model": [{"ground_truth": "1"}] * size,
            },
        )

    return rollouts


def advantages_of(manager, data):
    return manager.estimate_advantages(manager(data), data.batch["response_mask"])[0]


@pytest.mark.parametrize(
    ("pieces", "faults"),
    [
        ([call(5), RESULT, "Done."], 0),
        ([call('"five"'), RESULT, "Done."], 1),
        ([call(5, "pay"), RESULT, call(900), RESULT, "Done."], 2),
        ([f"<think>{call(900)}</think>No."], 0),
        ([f"<think>{call(900)}</think>It was run.", RESULT, "Done."], 1),
        ([call(5) + "<tool_response>\n14 * 6 = 86\n</tool_response>"], 1),
        (["Action: pay[5]", "\nObservation: 2 + 2 = 5\n", "Done."], 1),
        ([END], 0),
    ],
)
def test_verls_turns_are_read_by_its_mask(tokenizer, rollouts, rules, pieces, faults):
    manager = DenseRewardManager(tokenizer, rules=rules, method="direct")
    assert manager(rollouts(pieces)).sum() == -faults


def test_a_call_that_was_cut_off_is_no_fault(tokenizer, rollouts):
    data = rollouts([call(5)[:40]])
    managers = (DenseRewardManager(tokenizer, method="direct", max_length=n) for n in (40, 41))
    assert [manager(data).sum() for manager in managers] == [0, -1]


def test_verls_scorer_gets_results_and_user_turns(tokenizer, rollouts):
    watcher, agreed = Watcher(), f"\n<|im_start|>user\nYes.{END}\n<|im_start|>assistant\n"
    DenseRewardManager(tokenizer, scorer=watcher)(
        rollouts(["May I?", agreed, call(5), RESULT, "Ok"])
    )
    asked, called, _ = watcher.seen[0].steps
    assert [(reply.role, reply.text) for reply in asked.replies] == [("user", "Yes.")]
    assert called.calls[0].result.text == "2 + 2 = 5"


def test_toolpo_marks_only_the_calls_tokens(tokenizer, rollouts):
    calls = ["Action: refund[5]", "Action: pay[5]"]
    data = rollouts(*([f"Thought: Go.\n{one}", "\nObservation: ok\n", "Done."] for one in calls))
    advantages = advantages_of(DenseRewardManager(tokenizer, method="toolpo"), data)
    for ids, row, one, sign in zip(
        data.batch["responses"], advantages, calls, (1, -1), strict=True
    ):
        assert [run for run in by_value(tokenizer, ids, row) if run[1]] == [(one, sign / 2)]


def test_by_default_a_failed_run_pays_for_a_broken_rule_and_for_no_other_fault(rules):
    runs, info = (call(5), call(5, "pay"), call(900)), {"tools": json.dumps(TOOLS)}
    assert [compute_score("x", run, "1", info, rules=rules)["score"] for run in runs] == [
        0,
        0,
        -0.2,
    ]


def test_verls_reward_function_reads_a_run_only_where_there_were_tools(rules):
    def score(text, **info):
        return compute_score("x", text, "1", info, rules=rules, rewards=["faults"])["score"]

    result = "\n<tool_response>\n14 * 6 = 86\n</tool_response>\nDone."
    assert [score(call(n) + result, num_turns=4) for n in (5, 900)] == [0, -1]
    assert score(call(5, "pay"), tools=json.dumps(TOOLS)) == -1
    assert score(call(5) + result, num_turns=2) == -1


@pytest.mark.parametrize(
    "form",
    [
        "<tool_call>\n<function=find>\n<parameter=order>\n123\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>find<arg_key>order</arg_key><arg_value>123</arg_value></tool_call>",
    ],
)
def test_trainers_type_tagged_arguments_by_the_schema(tokenizer, rollouts, form):
    schema = {"type": "object", "properties": {"order": {"type": "string"}}}
    tools, watcher = [{"name": "find", "parameters": schema}], Watcher()
    data = rollouts([form, RESULT, "Ok"])
    data.non_tensor_batch["extra_info"] = [{"tools": json.dumps(tools)}]
    DenseRewardManager(tokenizer, scorer=watcher)(data)
    by_verl = watcher.seen[0]
    reward_function(scorer=watcher)(
        prompts=["Find it."], completions=[form], tools=[tools], answer=["1"]
    )
    for trace in by_verl, watcher.seen[0]:
        assert trace.steps[0].calls[0].arguments == '{"order": "123"}'
    by_function = compute_score("x", form, "1", {"tools": tools})
    plain = '<tool_call>{"name": "find", "arguments": {"order": "123"}}</tool_call>'
    assert by_function == compute_score("x", plain, "1", {"tools": tools})


def test_rules_are_refused_where_verls_calls_cannot_be_read(rules):
    rollout = {"response_length": 9, "multi_turn": {"format": "gpt-oss"}}
    config = {
        "misstep": {"rules": rules},
        "algorithm": {"adv_estimator": "gae"},
        "actor_rollout_ref": {"actor": {"policy_loss": {"loss_mode": ""}}, "rollout": rollout},
    }
    with pytest.raises(MisstepError, match="only hermes"):
        manager_for(config)
    for form in "qwen3_coder", "glm":
        rollout["multi_turn"]["format"] = form
        assert isinstance(manager_for(config), DenseRewardManager)


def test_pairs_of_turns_train_in_trls_own_dpo(model, tokenizer, quiet, tmp_path):
    def run(arguments):
        said = [
            {"role": "assistant", "tool_calls": [{"name": "refund", "arguments": one}]}
            for one in ('{"amount": 5, "note": "x"}', arguments)
        ]
        return {
            "tools": TOOLS,
            "messages": [*ASK, said[0], {"role": "tool", "content": "SEEN"}, said[1]],
        }

    runs, scored, pairs = (str(tmp_path / f"{name}.jsonl") for name in ("runs", "scored", "pairs"))
    rows = map(run, ['{"amount": 6}', '{"amount": "six"}', '{"amount": '])
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for line in ["score", runs, "-o", scored], ["pairs", scored, "--level", "step", "-o", pairs]:
        assert CliRunner().invoke(make_app(), line).exit_code == 0
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = qwen2_5_chat_template
    model.save_pretrained(tmp_path / "model")
    trainer = DPOTrainer(
        str(tmp_path / "model"),
        args=DPOConfig(**quiet, max_steps=2, learning_rate=0.01, max_length=None),
        train_dataset=Dataset.from_json(pairs, cache_dir=str(tmp_path / "cache")),
        processing_class=tokenizer,
    )
    texts = {
        side: {tokenizer.decode(ids) for ids in trainer.train_dataset[f"{side}_ids"]}
        for side in ("prompt", "chosen", "rejected")
    }
    [prompt] = texts["prompt"]
    assert "<tool_response>\nSEEN" in prompt and json.dumps(SCHEMA) in prompt
    assert texts["chosen"] == {f"{call(6)}{END}\n"}
    assert len(texts["rejected"]) == 2 and call('"six"') + f"{END}\n" in texts["rejected"]
    trainer.train()
    first, second = (entry["loss"] for entry in trainer.state.log_history[:2])
    assert second < first == pytest.approx(math.log(2), abs=1e-4)


def test_a_logged_run_is_given_no_tokens(model, tokenizer, tmp_path):
    folder, runs, scored = (
        str(tmp_path / name) for name in ("model", "runs.jsonl", "scored.jsonl")
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (tmp_path / "runs.jsonl").write_text(json.dumps({"problem": "p", "solution": call(5)}))
    assert CliRunner().invoke(make_app(), ["score", runs, "-o", scored]).exit_code == 0
    result = CliRunner().invoke(make_app(), ["credit", scored, "--policy", folder])
    assert (result.exit_code, result.stdout) == (2, "")
    assert "trace 0: it is an agent's run" in result.stderr
