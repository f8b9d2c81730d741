"""The logs of lm-eval, lighteval, verl and the Batch API."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.errors import InputError
from misstep.core.trace import Message
from misstep.data.answers.extraction import trace_answer
from misstep.data.layouts.generations import read_prompt
from misstep.data.reader import read_examples, read_problems
from misstep.data.records import BadRow
from misstep.data.stored.source import restore

ASK = "A tray holds 9 rows of 8 buns. How many buns?"
GOLD = "Multiply the rows by the buns.\n9 * 8 = 72\n#### 72"
RIGHT, WRONG = "9 × 8 = 72\n\n#### 72", "9 × 8 = 74\n\n#### 74"
DRAFT = "Perhaps \\boxed{72}. Let me count the"
SHOT = "Question: What is 2 + 2?\nAnswer: 4"
CHATML = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n"
CHATML += "<|im_start|>assistant\n"
OPENED = CHATML.format(ASK) + "<think>\n"


def sample(*replies, prompt=f"Question: {ASK}\nAnswer:", **more):
    return {
        "doc_id": 0,
        "doc": {"question": ASK, "solution": GOLD},
        "target": GOLD,
        "arguments": {"gen_args_0": {"arg_0": prompt, "arg_1": {"until": ["Question:"]}}},
        "resps": [list(replies)],
        "filtered_resps": ["74"],
        "filter": "strict",
    } | more


def details(*texts, doc=(), **response):
    return {
        "doc": {
            "query": f"Question: {ASK}\nAnswer:",
            "choices": [GOLD],
            "gold_index": 0,
            **dict(doc),
        },
        "metric": {"match": 0.0},
        "model_response": {"input": None, "text": list(texts), **response},
    }


def flat_details(*texts):
    query = f"Question: {ASK}\nAnswer:"
    return {"example": query, "full_prompt": query, "predictions": list(texts), "gold": [GOLD]}


def dump(output, prompt=f"user\n{ASK}\nassistant\n", gts="72"):
    return {"input": prompt, "output": output, "gts": gts, "score": 0.0, "step": 1}


def result(body, status=200, error=None):
    response = body and {"status_code": status, "request_id": "r", "body": body}
    return {"id": "batch_req_1", "custom_id": "buns", "response": response, "error": error}


def choices(*texts, **more):
    messages = ({"role": "assistant", "content": text, **more} for text in texts)
    return result({"choices": [{"index": i, "message": m} for i, m in enumerate(messages)]})


def said(example):
    return "\n\n".join(step.text for step in example.trace.steps)


@pytest.mark.parametrize(
    "row",
    [
        sample(WRONG),
        sample(WRONG, arguments=[[f"Question: {ASK}\nAnswer:", {}]]),
        sample(WRONG, prompt=f"{SHOT}\n\nQuestion: {ASK}\nAnswer:"),
        sample(WRONG, prompt=f"Q: {ASK}\nA: Let's think step by step."),
        sample(WRONG, prompt=CHATML.format(f"Question: {ASK}\nAnswer:")),
        sample(WRONG, prompt=[json.dumps([{"role": "user", "content": ASK}])]),
        sample(WRONG, doc={"riddle": ASK, "solution": GOLD}),
        sample(WRONG, target=f"{GOLD}\nThe answer is: 72"),
        sample(WRONG, target="Count them.\nAll of them.", doc={"question": ASK, "answer": 72}),
        details(WRONG, text_post_processed=["74"]),
        details(WRONG, doc={"choices": ["70", "72"], "gold_index": [1]}),
        flat_details(WRONG),
        {key: str(value) for key, value in flat_details(WRONG).items()},
        dump(WRONG),
        dump(WRONG, gts=72),
        dump(WRONG, gts=["72"]),
        dump(WRONG, gts={"target": "['72' 'six dozen']"}),
        choices(WRONG) | {"body": {"messages": [{"role": "user", "content": ASK}]}, "answer": 72},
    ],
)
def test_the_models_reply_is_read_and_not_the_data_sets_solution(files, row):
    [example] = files.examples([row])
    assert (example.trace.problem, said(example), example.answer) == (ASK, WRONG, "72")


def test_a_model_that_got_none_right_is_reported_so(files, misstep):
    rows = [sample(WRONG, doc_id=n, filter=name) for name in ("strict", "loose") for n in range(3)]
    ran = misstep(["score", str(files.write(rows))])
    assert "Right answers: 0 of 3" in ran.stdout
    assert ":4: rows that repeat a reply for another filter are skipped" in ran.stderr


def test_two_runs_in_one_file_are_both_read(files):
    assert len(files.examples([sample(WRONG), sample(WRONG), sample(RIGHT, filter="other")])) == 3


def test_solved_examples_are_context_and_choices_are_part_of_the_problem(files):
    doc = {"question": ASK, "choices": ["sixty", "72", "1"], "answer": 1}
    asked = f"{ASK}\nA. sixty\nB. 72\nC. 1"
    row = sample("B", prompt=f"{SHOT}\n\nQuestion: {asked}\nAnswer:", doc=doc, target="1", doc_id=8)
    [example] = files.examples([row])
    assert (example.trace.id, example.trace.problem, example.answer) == (8, asked, "B")
    assert example.trace.context == (Message("user", SHOT),)


@pytest.mark.parametrize(
    ("target", "doc", "answer"),
    [
        ("0", {"prompt": ASK, "key": 7}, None),
        ("0", {"question": ASK, "answer": "0"}, "0"),
        ("def check(f):\n    assert f(1) == 2\ncheck(f)", {"prompt": ASK}, None),
        ("['Mumbai', 'Bombay']", {"question": ASK}, "Bombay"),
        ("['Pune', 'Poona']", {"question": ASK}, "Pune"),
    ],
)
def test_targets_that_are_no_single_answer(files, target, doc, answer):
    [example] = files.examples([sample("It is Bombay.", target=target, doc=doc)])
    assert example.answer == answer


@pytest.mark.parametrize(
    "row",
    [
        sample(resps=[[["-2.5", "False"]], [["-0.1", "True"]]]),
        sample(resps=[[[-2.5, False]]]),
        sample("-412.75", arguments={"gen_args_0": {"arg_0": "A long text."}}),
        details(logprobs=[-2.5, -0.1]),
        flat_details(-2.5, -0.1),
    ],
)
def test_a_task_without_text_is_refused(files, row):
    with pytest.raises(InputError, match="compared log-likelihoods"):
        files.read([row])


@pytest.mark.parametrize(
    "row",
    [
        sample(DRAFT, prompt=OPENED),
        details(DRAFT, input=OPENED),
        details("", reasonings=[DRAFT]),
        dump(DRAFT, prompt=f"user\n{ASK}\nassistant\n<think>\n"),
        choices(None, reasoning=DRAFT),
        result({"output": [{"type": "reasoning", "summary": [{"text": DRAFT}]}]}),
        {"prompt": OPENED, "response": DRAFT},
        {"prompt": OPENED, "responses": [{"text": DRAFT}]},
        {"problem": ASK, "reasoning_content": DRAFT, "response": ""},
        {"problem": ASK, "thinking": DRAFT, "response": None},
        {"problem": ASK, "outputs": [{"reasoning": DRAFT, "text": None}]},
        {"messages": [{"role": "assistant", "reasoning_content": DRAFT}], "tools": ["count"]},
    ],
)
def test_thinking_without_a_reply_is_scored_and_has_no_answer(files, row):
    [example] = files.examples([row])
    assert "\\boxed{72}" in said(example)
    assert trace_answer(example.trace) is None


@pytest.mark.parametrize(
    "row",
    [
        sample(f"{DRAFT}</think>It is 74.", prompt=OPENED),
        {"prompt": OPENED, "reasoning_content": DRAFT, "response": "It is 74."},
        {"problem": ASK, "reasoning": DRAFT, "content": "It is 74."},
        {"problem": ASK, "reasoning": "Count the rows. It is 74.", "answer": 72},
        {
            "messages": [{"role": "assistant", "reasoning": DRAFT, "content": "It is 74."}],
            "tools": ["count"],
        },
    ],
)
def test_the_answer_is_the_replys(files, row):
    [example] = files.examples([row])
    assert trace_answer(example.trace) == "74"


def test_replies_whose_thinking_lm_eval_cut_off_keep_their_answers(files):
    def answers(replies):
        rows = [sample(reply, prompt=OPENED, doc_id=n) for n, reply in enumerate(replies)]
        return [trace_answer(example.trace) for example in files.examples(rows)]

    finished = [f"So it is \\boxed{{{n}}}." for n in (70, 71, 72)]
    assert answers([*finished, DRAFT]) == ["70", "71", "72", None]
    # One that closes its thinking shows that nothing was cut off.
    assert answers([*finished, f"Hm.</think>{RIGHT}"]) == [None, None, None, "72"]


@pytest.mark.parametrize("make", [sample, details, flat_details, choices])
def test_several_replies_are_a_pool_that_can_be_filtered(files, make):
    texts = [RIGHT, WRONG, "", RIGHT]
    scored = files.score([make(*texts)])
    assert [str(row["id"]).rpartition("/")[2] for row in scored] == ["0", "1", "2", "3"]
    assert "solution 3:" in scored[2]["error"]
    assert list(restore(scored[:2])) == [make(RIGHT, WRONG)]
    kept = list(restore([scored[0], scored[3]]))
    assert [said(example) for example in files.examples(kept)] == [RIGHT, RIGHT]


def test_details_in_parquet(tmp_path):
    rows = [details(RIGHT, WRONG, reasonings=["Count.", None]), details(WRONG, reasonings=[])]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "details.parquet")
    examples = [item.example for item in read_examples(tmp_path / "details.parquet")]
    assert [said(one) for one in examples] == [f"Count.\n\n{RIGHT}", WRONG, WRONG]
    assert {one.answer for one in examples} == {"72"}


def test_a_batch_has_the_users_ids_and_names_its_failures(files):
    text = {"type": "output_text", "text": RIGHT}
    rows = [
        result(None, error={"code": "batch_expired", "message": "It expired."}),
        result({"error": {"message": "No such model."}}, status=404),
        result({"choices": [{"index": 0, "text": RIGHT}]}),
        result({"output": [{"type": "message", "role": "assistant", "content": [text]}]}),
    ]
    expired, missing, *read = files.read(rows)
    assert isinstance(expired, BadRow)
    assert (expired.id, expired.message) == ("buns", "the request failed: It expired.")
    assert missing.message == "the request failed: No such model."
    assert [(one.example.trace.id, said(one.example)) for one in read] == [("buns", RIGHT)] * 2


TEMPLATES = [
    CHATML,
    "system\nBe brief.\nuser\n{}\nassistant\n",
    "system\nBe brief.\nuser\n{}\nassistant\n<think>\n\n</think>\n\n",
    "system\n\nBe brief.user\n\n{}assistant\n\n",
    "system\nBe brief.\nuser\n{}\nmodel\n",
    "systemBe brief.user{}assistant",
    "Be brief.<｜User｜>{}<｜Assistant｜><think>\n",
    "[gMASK]<sop><|system|>Be brief.<|user|>{}<|assistant|><think>",
    "[SYSTEM_PROMPT]Be brief.[/SYSTEM_PROMPT][INST]{}[/INST]",
    "<|start|>developer<|message|>Be brief.<|end|>"
    "<|start|>user<|message|>{}<|end|><|start|>assistant",
    "Be brief. User: {}\nAssistant: <think>",
]
WORDS = st.sampled_from(["user", "system", "the assistant is", "7", "\n", "x = 2.", "<b>"])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(TEMPLATES), st.lists(WORDS, max_size=6))
def test_role_words_are_no_part_of_the_problem(template, words):
    problem = f"Ask the {' '.join(words)} now?"
    prompt = read_prompt(template.format(problem))
    assert (prompt.problem, prompt.context) == (problem, (Message("system", "Be brief."),))


def test_a_bare_prompt_stays_whole():
    for text in (f"A user\nassistant\n{ASK}", "system of equations: x = 1", "user\nassistants"):
        assert read_prompt(text).problem == text


@pytest.mark.parametrize("make", [sample, details, dump])
def test_a_log_gives_problems_to_solve_again(files, make):
    [item] = read_problems(files.write([make(WRONG)]))
    assert (item.example.trace.problem, item.example.answer) == (ASK, "72")


def test_a_flag_still_names_any_column(files):
    [example] = files.examples([sample(WRONG)], solution_column="doc.solution")
    assert said(example).startswith("Multiply")
    [example] = files.examples([dump(WRONG)], solution_column="output", answer_column="step")
    assert (example.trace.problem, example.answer) == (ASK, "1")
