"""Which columns are used, and saying so."""

import pytest

from misstep.core.errors import InputError

ASK = "What is 6 times 9?"
GOLD, REPLY = "We have 6 * 9 = 54, so the answer is 54.", "We have 6 * 9 = 56, so the answer is 56."
RECORD = {"problem": ASK, "solution": GOLD}


@pytest.mark.parametrize(
    ("row", "rival"),
    [
        ({"item": RECORD, "said": REPLY}, "said"),
        ({"item": RECORD, "preds": ["56"]}, "preds.0"),
        ({"item": RECORD, "model_answer": "56"}, "model_answer"),
        ({"item": RECORD, "result": {"text": REPLY}}, "result.text"),
        ({"item": RECORD, "result": {"response": REPLY}}, "result.response"),
        ({"metadata": RECORD, "big": {"solution": REPLY}}, "big.solution"),
        ({"item": RECORD | {"prediction": REPLY}}, "item.prediction"),
        (RECORD | {"prediction": REPLY}, "prediction"),
        (RECORD | {"code": [REPLY], "pred": ["56"]}, "code.0"),
        (RECORD | {"result": {"response": REPLY}}, "result.response"),
        (RECORD | {"response": ""}, "response"),
        (RECORD | {"response": "56"}, "response"),
        ({"question": ASK, "answer": "6 * 9 = 54\n#### 54", "llm_answer": REPLY}, "llm_answer"),
    ],
)
def test_a_data_sets_solution_is_not_scored_where_a_reply_may_be_elsewhere(files, row, rival):
    with pytest.raises(InputError, match=f"and '{rival}' could be the solution"):
        files.read([row])


@pytest.mark.parametrize(
    "row",
    [
        {"item": RECORD, "model_name": "small"},
        {"problem": ASK, "result": {"response": GOLD, "summary": "It multiplied = well, I think."}},
        RECORD | {"pred": "54", "output": "54", "generation": 3},
        RECORD | {"judge_response": REPLY, "gold_solution": REPLY},
        {"item": {"solution": REPLY}, "response": GOLD},
    ],
)
def test_other_columns_are_no_rivals(files, row):
    [example] = files.examples([row])
    assert example.trace.steps[0].text == GOLD


def told(ran):
    return [line for line in ran.stderr.splitlines() if line.startswith("Reading ")]


def test_a_run_says_what_it_read_once_and_again_when_that_changes(files, misstep):
    plain = [{"question": ASK, "response": REPLY, "target": target} for target in (None, 54)]
    chat = [{"role": "user", "content": ASK}, {"role": "assistant", "content": REPLY}]
    contents = {"a.jsonl": plain, "b.jsonl": plain, "c.jsonl": [{"messages": chat}]}
    paths = [str(files.write(rows, name)) for name, rows in contents.items()]
    ran = misstep(["score", *paths, "-o", "-"])
    assert told(ran) == [
        f"Reading {paths[0]}: layout columns, problem 'question', solution 'response', "
        "reference 'target'",
        f"Reading {paths[2]}: layout chat, problem 'messages', solution 'messages', no reference",
    ]
    assert "Reading" not in ran.stdout


@pytest.mark.parametrize("command", ["evaluate", "select", "watch"])
def test_other_commands_say_it_too(files, misstep, command):
    row = {"problem": ASK, "steps": [REPLY], "label": 0, "answer": 54, "reward": 0}
    [line] = told(misstep([command, str(files.write([row] * 2))]))
    assert line.endswith("problem 'problem', solution 'steps', reference 'answer'")
