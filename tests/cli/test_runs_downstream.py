"""Agents' runs, passages and gold traces in `pairs`, `credit` and `search`."""

import json
from pathlib import Path

import pytest

from misstep.data.reader import read_examples, read_problems
from misstep.data.records import ReadOptions
from misstep.data.stored.source import restore
from misstep.training.prm.config import TrainOptions
from misstep.training.prm.examples import make_examples, read_corpus

ASK = {"role": "user", "content": "Refund my order."}
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "", "parameters": SCHEMA}}
    for name in ("look_up", "refund")
]
GOOD, BAD = '{"order": 7, "n": 7}', '{"order": "7"}'
RULES = 'format_version = 1\n[[rules]]\nname = "sure"\nkind = "forbidden-text"\nphrases = ["guess"]'


def calling(*calls, id_="a", content=None):
    listed = [
        {"id": f"{id_}{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for n, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": content, "tool_calls": listed}


def run(name, arguments, *, found="delivered", consent="Yes.", tools=TOOLS, **others):
    messages = [
        ASK,
        calling(("look_up", '{"order": 7}'), id_=name, content="Let me see."),
        {"role": "tool", "tool_call_id": f"{name}0", "content": found},
        {"role": "assistant", "content": "Shall I?"},
        {"role": "user", "content": consent},
        calling(("refund", arguments), id_="z"),
        {"role": "tool", "tool_call_id": "z0", "content": "THE LAST RESULT"},
    ]
    return {"id": name, "messages": messages, "tools": tools, **others}


@pytest.fixture
def after_scoring(misstep, write, read):
    def after_scoring(command, rows, flags="", status=0):
        write("runs.jsonl", rows)
        misstep("score runs.jsonl -o scored.jsonl")
        result = misstep(f"{command} scored.jsonl -o out.jsonl {flags}", status)
        after_scoring.said = result.stdout + result.stderr
        return None if status else read("out.jsonl")

    return after_scoring


def test_a_pair_of_turns_has_all_that_came_before_them_in_its_prompt(after_scoring):
    rows = [run("good", GOOD), run("bad", BAD, tools=TOOLS[::-1])]
    [pair] = after_scoring("pairs", rows, "--level step")
    result = {"name": "look_up", "tool_call_id": "c00000000"}
    assert pair["prompt"] == [
        ASK,
        calling(("look_up", {"order": 7}), id_="c0000000", content="Let me see."),
        {"role": "tool", "content": "delivered", **result},
        {"role": "assistant", "content": "Shall I?"},
        {"role": "user", "content": "Yes."},
    ]
    for side, arguments in ("chosen", GOOD), ("rejected", BAD):
        assert pair[side] == [
            calling(("refund", json.loads(arguments)), id_="c0000200", content="")
        ]
    assert json.loads(pair["tools"]) == TOOLS
    assert pair["fault"].startswith("step 3: the arguments of refund break its schema")


@pytest.mark.parametrize(
    ("other", "problems"),
    [
        ({"found": "lost"}, 1),
        ({"consent": "No."}, 1),
        ({"tools": [*TOOLS, {"name": "wait"}]}, 2),
        ({"passages": ["No refunds."]}, 2),
    ],
)
def test_turns_that_were_given_other_things_are_no_rivals(after_scoring, other, problems):
    rows = [run("good", GOOD), run("bad", BAD, **other)]
    assert after_scoring("pairs", rows, "--level step") == []
    after_scoring("credit", rows)
    assert f"2 traces of {problems} problem" in after_scoring.said


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("", "--level step"),
        ("--level step --format text", "--format chat"),
        ("--level step -o out.parquet", ".jsonl"),
    ],
)
def test_pairs_that_would_train_on_the_wrong_tokens_are_refused(after_scoring, flags, advice):
    after_scoring("pairs", [run("good", GOOD), run("bad", BAD)], flags, 2)
    assert advice in after_scoring.said
    assert not list(Path().glob("out.*"))


def test_calls_that_no_template_would_write_stay_as_they_were_written(after_scoring):
    opening = "Thought: See.\nAction: look_up[7]\nObservation: delivered\nAction: "
    tag = '<tool_call>{"name": "refund", "arguments": {"order": 7%s}</tool_call>'
    rows = [{"problem": "p", "solution": f"{opening}{name}[7]"} for name in ("refund", "pay")]
    rows += [{"problem": "q", "solution": tag % end} for end in ("}", ",}")]
    plain = [{"problem": "r", "solution": "1 + 1 = 2"}]
    react, tagged = after_scoring(
        "pairs", [row | {"tools": TOOLS} for row in rows] + plain, "--level step"
    )
    assert react["prompt"][2] == {"role": "user", "content": "Observation: delivered"}
    assert react["chosen"] == [{"role": "assistant", "content": "Action: refund[7]"}]
    assert tagged["chosen"][0]["tool_calls"][0]["function"]["arguments"] == {"order": 7}
    assert tagged["rejected"] == [{"role": "assistant", "content": tag % ",}"}]
    assert "1 row to pair apart from the runs" in after_scoring.said


def test_score_and_train_read_pairs_of_turns_back(after_scoring, misstep):
    after_scoring("pairs", [run("good", GOOD), run("bad", BAD)], "--level step")
    rows = map(json.loads, misstep("score out.jsonl -o -").stdout.splitlines())
    assert [row["steps"][-1]["status"] for row in rows] == ["ok", "fault"]
    asked = TrainOptions(base="any")
    corpus = read_corpus([Path("out.jsonl")], ReadOptions(), asked, print)
    [example], _ = make_examples(corpus.traces, "step-pairs", asked)
    assert [trace.steps[-1].calls[0].arguments for trace in example.traces] == [GOOD, BAD]
    original = next(read_examples("runs.jsonl")).example.trace
    for trace in example.traces:
        assert (trace.problem, trace.context) == (original.problem, ())
        assert [step.text for step in trace.steps[:2]] == [step.text for step in original.steps[:2]]
        assert trace.steps[0].calls[0].result.text == "delivered"


def test_a_pair_of_turns_is_scored_with_the_calls_before_it(after_scoring, misstep, read):
    rows = [run(name, GOOD, found="no such order") for name in ("changed", "repeated")]
    for row, order in zip(rows, (8, 7), strict=True):
        row["messages"][2]["is_error"] = True
        row["messages"][3:] = [calling(("look_up", f'{{"order": {order}}}'))]
    pairs = after_scoring("pairs", rows, "--level step")
    misstep("score out.jsonl -o again.jsonl")
    assert [row["first_error"] for row in read("again.jsonl")] == [None, 1]
    assert list(restore(read("again.jsonl"))) == pairs


def test_an_invalid_schema_is_named_in_the_summary(misstep, write):
    tools = [{"name": "look_up", "parameters": {"type": "dict"}}, TOOLS[1]]
    write("runs.jsonl", [run(name, GOOD, tools=tools) for name in "ab"])
    said = misstep("score runs.jsonl").stdout
    assert 'In 2 steps, the schema of look_up is invalid or incomplete: type cannot be "d' in said


def test_passages_are_in_a_pairs_prompt_and_are_read_back(after_scoring):
    given = {"problem": "How many in 14 boxes?", "passages": ["A box holds 6."], "answer": "84"}
    rows = [given | {"solution": f"14 × 6 = {n}, so \\boxed{{{n}}}"} for n in (84, 86)]
    [pair] = after_scoring("pairs", rows)
    assert pair["prompt"] == "Passage 1: A box holds 6.\n\nHow many in 14 boxes?\n\n"
    traces = [item.example.trace for item in read_examples("out.jsonl")]
    assert {(t.problem, t.passages) for t in traces} == {(given["problem"], ("A box holds 6.",))}


def test_the_default_credit_falls_on_the_invalid_call_alone(after_scoring):
    rows = [run("good", GOOD, won=True), run("bad", BAD, won=False)]
    good, bad = after_scoring("credit", rows, "--outcome-column won")
    assert (good["advantages"], bad["advantages"]) == ([0.5] * 3, [-0.5, -0.5, -1.5])
    assert "--policy" not in after_scoring.said


@pytest.mark.parametrize(
    ("turn", "reward"),
    [
        (calling(("refund", GOOD)), 1),
        (calling(("refund", BAD)), 0),
        (calling(("refund", GOOD), ("pay", GOOD)), 0.5),
        (calling(("refund", GOOD), content="That is 14 × 6 = 86."), 1),
        ({"role": "assistant", "content": "<think>No <tool_call> now.</think> 14 × 6 = 84"}, None),
    ],
)
def test_toolpo_rewards_the_share_of_a_turns_calls_that_are_right(after_scoring, turn, reward):
    [row] = after_scoring(
        "credit", [{"messages": [ASK, turn], "tools": TOOLS}], "--reward tool-calls"
    )
    assert row["step_rewards"] == [reward]


def test_a_problem_keeps_its_passages_and_its_gold_trace_travels_apart(misstep, write):
    given = {"problem": "p", "passages": ["One."], "gold_steps": ["Two."], "steps": ["Three."]}
    write("given.jsonl", [given])
    misstep("score given.jsonl -o scored.jsonl")
    for name in "given.jsonl", "scored.jsonl":
        [example] = (item.example for item in read_problems(name))
        assert (example.trace.passages, example.gold) == (("One.",), ("Two.",))
        assert "Two." not in repr(example.trace) and not example.trace.steps


def test_a_search_keeps_to_rules_and_its_pairs_keep_the_passages(misstep, write, read):
    write("problems.jsonl", [{"problem": "How many in 14 boxes?", "passages": ["A box holds 6."]}])
    Path("rules.toml").write_text(RULES)
    Path("guesser.py").write_text(
        "import random\n"
        "def step(problem, steps):\n"
        "    guess = 'I guess \\\\boxed{1}'\n"
        "    return random.choice([guess, guess, '14 * 6 = 84, so \\\\boxed{84}'])\n"
    )
    line = "search problems.jsonl --policy py:guesser:step --rules rules.toml -n 16 -o found.jsonl"
    assert "--rules is not used" in misstep(f"{line} --method majority").stderr
    assert read("found.jsonl")[0]["answer"] == "1"
    misstep(line)
    assert read("found.jsonl")[0]["answer"] == "84"
    misstep("pairs found.jsonl -o pairs.jsonl")
    [pair] = read("pairs.jsonl")
    assert pair["prompt"].startswith("Passage 1: A box holds 6.")
    assert "breaks rule sure" in pair["fault"]


def test_a_row_with_no_gold_trace_is_named_and_not_counted(misstep, write):
    bare = {"problem": "p", "steps": ["Add them."], "label": -1}
    write("gold.jsonl", [bare | {"gold_steps": ["Add them."]}, bare])
    result = misstep("score gold.jsonl --scorer gold", 1)
    assert "gold.jsonl:2: scorer gold on trace 1: there is no gold trace" in result.stderr
    assert "1 trace: 0 with a fault" in result.stdout
    said = misstep("evaluate gold.jsonl --scorer gold").output
    assert "there is no gold trace" in said and "stored scores" not in said
    write("gold.jsonl", [bare])
    assert "there is no gold trace" in misstep("evaluate gold.jsonl --scorer gold", 2).stderr
