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
        ({"item": RECORD, "result": {"answer": REPLY}}, "result.answer"),
        ({"item": RECORD, "original_output": REPLY}, "original_output"),
        (RECORD | {"model_answer": "\\boxed{56}"}, "model_answer"),
        (RECORD | {"ours": "6 * 9 = 56, so 56 it is."}, "ours"),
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
        RECORD | {"text": f"{ASK} {GOLD}", "final": "The final answer is $54$, I hope."},
        RECORD | {"model_description": "A small model that we tuned on sums last spring"},
        {"problem": ASK, "qwen": {"solution": GOLD}, "output_file": "a", "predicted_answer": "54"},
        RECORD | {"pred": "54", "output": "54", "generation": 3},
        RECORD | {"judge_response": REPLY, "gold_solution": REPLY},
        {"item": {"solution": REPLY}, "response": GOLD},
    ],
)
def test_other_columns_are_no_rivals(files, row):
    [example] = files.examples([row])
    assert example.trace.steps[0].text == GOLD


def test_a_column_that_held_a_reply_does_so_in_later_rows(files):
    rows = [RECORD | {"ours": REPLY}, RECORD | {"ours": "54"}, RECORD]
    assert [hasattr(item, "example") for item in files.read(rows)] == [False, False, True]


def test_paths_and_problems_are_those_that_were_used(files):
    alpaca = {"instruction": ASK, "input": "", "output": GOLD, "score": 5, "step": 1}
    doc = {"body": "Ann has no pens.", "question": "How many pens?", "result": 0.0}
    prompt = "Q: 1 + 1?\nA: 2\n\nQ: Ann has no pens. How many pens?\nA:"
    sample = {"doc": doc, "target": "0", "arguments": [[prompt, {}]], "resps": [["It is 1."]]}
    nested, plain, logged = files.read([{"doc": RECORD}, alpaca, sample])
    assert (nested.roles.problem, nested.roles.solution) == ("doc.problem", "doc.solution")
    assert plain.example.trace.problem.strip() == ASK
    assert logged.example.trace.problem == "Ann has no pens. How many pens?"
    assert logged.example.answer == "0"


def test_one_passage_and_listed_answers(files):
    story = {"question": ASK, "story": "Ann has 6 boxes.", "response": GOLD}
    dump = {"input": ASK, "output": REPLY, "gts": ["fifty-six", "56"]}
    first, second = files.examples([story, dump])
    assert (first.trace.passages, second.answer) == (("Ann has 6 boxes.",), "56")


@pytest.mark.parametrize(("form", "calls"), [("{}", 1), ("{}</tool_call>", 1), ("```\n{}\n```", 0)])
def test_a_call_needs_no_wrapper_where_a_result_follows(files, form, calls):
    said = form.format("<function=pay>\n<parameter=sum>\n5\n</parameter>\n</function>")
    turns = {"user": ASK, "assistant": said, "tool": "ok"}.items()
    [run] = files.examples([{"messages": [{"role": r, "content": text} for r, text in turns]}])
    assert [call.arguments for call in run.trace.steps[0].calls] == ['{"sum": 5}'] * calls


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
