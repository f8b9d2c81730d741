import json

import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.errors import InputError
from misstep.core.trace import Message
from misstep.data.reader import read_examples
from misstep.data.records import BadRow
from misstep.data.stored.source import restore, write_originals
from misstep.data.values import MAX_STEPS

P, A, B = "What is 2 + 3, doubled?", "2 + 3 = 5", "5 * 2 = 11"


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def rated(*options, chosen=None, human=None):
    return {
        "completions": [{"text": text, "rating": rating} for text, rating in options],
        "chosen_completion": chosen,
        "human_completion": human and {"text": human, "rating": None},
    }


def layouts(p=P, a=A, b=B):
    """For each layout a row with the problem `p` and the steps `a`, `b`; its labels; its answer."""
    text = f"{a}\n\n{b}"
    parts = [{"type": "thinking", "thinking": a}, {"type": "text", "text": b}]
    return {
        "processbench": ({"id": "x", "problem": p, "steps": [a, b], "label": 0}, (0, None), None),
        "trl": ({"prompt": p, "completions": [a, b], "labels": [True, False]}, (1, 0), None),
        "trl unlabelled": ({"prompt": p, "completions": [a, b]}, None, None),
        "bigbench": (
            {"input": p, "steps": [a, b], "answer": "11", "target": "10", "mistake_index": None},
            (1, 1),
            "10",
        ),
        "prm800k phase 1": (
            {
                "generation": None,
                "question": {"problem": p, "ground_truth_answer": "10"},
                "label": {"steps": [rated(("x", -1), human=a), rated(("y", 0), (b, -1))]},
            },
            (1, 0),
            "10",
        ),
        "prm800k phase 2": (
            {
                "generation": 3,
                "question": {"problem": p, "pre_generated_steps": [a, b]},
                "label": {"steps": [rated((a + "!", -1), (a, -1))]},
            },
            (0, None),
            None,
        ),
        "prmbench": (
            {
                "question": "old",
                "modified_question": p,
                "modified_process": [a, b],
                "error_steps": [2, 9],
            },
            (1, 0),
            None,
        ),
        "step objects": (
            {"query": p, "steps": [{"text": a, "rating": 0}, {"text": b, "rating": -1}]},
            (1, 0),
            None,
        ),
        "step columns": ({"Problem": p, "Step 1": a, "Step 2": b, "Step 3": ""}, None, None),
        "usual names": ({"question": p, "response": text, "answer": 10.0}, None, "10"),
        "worked reference": (
            {"question": p, "solution": text, "answer": "So.\n#### 10"},
            None,
            "10",
        ),
        "boxed reference": (
            {"prompt": p, "output": text, "gt": "So \\boxed{2^{3}}."},
            None,
            "2^{3}",
        ),
        "bare solution": ({"prompt": p, "completion": text, "solution": "10"}, None, "10"),
        "verl": (
            {"prompt": [user(p)], "response": text, "reward_model": {"ground_truth": "10"}},
            None,
            "10",
        ),
        "reasoning column": ({"problem": p, "reasoning_content": a, "response": b}, None, None),
        "outcome label": ({"problem": p, "solution": text, "label": 1}, None, None),
        "chat": ({"messages": [user(p), assistant(text)]}, None, None),
        "chat reasoning": ({"messages": [user(p), assistant(b, reasoning_content=a)]}, None, None),
        "chat parts": (
            {"messages": [user([{"type": "text", "text": p}]), assistant(parts)]},
            None,
            None,
        ),
        "chat as text": ({"messages": json.dumps([user(p), assistant(text)])}, None, None),
        "chat and its copy": (
            {"solution": text, "messages": [user(p), assistant(text)]},
            None,
            None,
        ),
        "conversational": ({"prompt": [user(p)], "completion": [assistant(text)]}, None, None),
        "sharegpt": (
            {"conversations": [{"from": "human", "value": p}, {"from": "gpt", "value": text}]},
            None,
            None,
        ),
        "rlhflow": (
            {"conversations": [user(f"{p} {a}"), assistant("+"), user(b), assistant("-")]},
            (1, 0),
            None,
        ),
        "math-shepherd": (
            {"input": f"{p} {a} ки\n{b} ки", "label": f"{p} {a} +\n{b} -", "task": "GSM8K"},
            (1, 0),
            None,
        ),
    }


def pools(p=P, a=A, b=B):
    """Rows with two solutions, `a` and `b`."""
    return {
        "texts": {
            "id": 4,
            "problem": p,
            "solutions": [a, b],
            "correct": [True, False],
            "answer": "10",
        },
        "step lists": {"problem": p, "solutions": [[a], [b]], "labels": [[True], [False]]},
        "objects": {"question": p, "samples": [{"text": a, "n": 1}, {"text": b, "n": 2}]},
        "chats": {"prompt": p, "completions": [[assistant(a)], [assistant(b)]]},
        "api reply": {
            "prompt": p,
            "choices": [
                {"index": 0, "message": assistant(a)},
                {"index": 1, "message": assistant(b)},
            ],
        },
        "beside a reference": {
            "question": p,
            "solution": "By hand.",
            "response": [a, b],
            "pred": ["5", "11"],
        },
        "one column each": {
            "question": p,
            "small": {"solution": a},
            "large": {"solution": b},
            "n": 2,
        },
    }


def steps_of(example):
    return [step.text for step in example.trace.steps]


@pytest.mark.parametrize("name", layouts())
def test_layout_is_read_without_flags(files, name):
    row, labels, answer = layouts()[name]
    [example] = files.examples([row])
    assert (example.trace.problem, steps_of(example)) == (P, [A, B])
    assert (example.labels, example.answer) == (labels, answer)


@pytest.mark.parametrize("name", pools())
def test_a_pool_gives_one_trace_for_each_solution(files, name):
    examples = files.examples([pools()[name]])
    assert [(e.trace.problem, steps_of(e)) for e in examples] == [(P, [A]), (P, [B])]
    assert len({e.trace.id for e in examples}) == 2


def test_a_pool_shares_out_its_parallel_lists(files):
    rows = [pools()[name] for name in ("texts", "step lists", "one column each")]
    _, text, _, listed, _, named = files.examples(rows)
    assert (text.trace.id, text.fields) == ("4/1", {"id": 4, "correct": False, "answer": "10"})
    assert (listed.trace.id, listed.labels) == ("1/1", (0,))
    assert (named.trace.id, named.fields) == ("2/large", {"n": 2, "generator": "large"})


def test_a_list_is_a_pool_if_its_items_each_conclude_unless_the_flag_says_otherwise(files):
    row = {"prompt": P, "completions": ["So \\boxed{10}.", "The answer is 11."]}
    assert len(files.examples([row])) == 2
    assert len(files.examples([row], solution_column="completions:steps")) == 1
    assert len(files.examples([{"tries": [A, B]}], solution_column="tries:pool")) == 2


def test_one_bad_solution_leaves_the_rest_of_its_pool(files):
    first, bad, last = files.read([{"problem": P, "solutions": [A, None, B]}])
    assert (first.example.trace.id, bad.id, last.example.trace.id) == ("0/0", "0/1", "0/2")
    assert bad.message.startswith("solution 2:")


def test_gsm8k_answer_is_the_solution_and_its_tail_the_reference(files):
    [example] = files.examples([{"question": P, "answer": f"{A}\n{B}\n#### 1,100"}])
    assert (steps_of(example), example.answer) == ([A, B, "#### 1,100"], "1,100")


def test_metadata_beside_a_worked_answer_is_no_pool(files):
    [example] = files.examples([{"question": P, "answer": f"{A}\n#### 5", "meta": {"steps": 2}}])
    assert steps_of(example) == [A, "#### 5"]


def test_math_shepherd_with_markers_and_a_step_that_ends_in_a_sign(files):
    text = "Add. Then stop. Step 1: It is 5 + {}\nStep 2: The answer is: 5 {}"
    [example] = files.examples([{"input": text.format("ки", "ки"), "label": text.format("-", "+")}])
    assert example.trace.problem == "Add. Then stop."
    assert steps_of(example) == ["Step 1: It is 5 +", "Step 2: The answer is: 5"]
    assert example.labels == (0, 1)


def test_chat_keeps_earlier_turns_as_context_and_offsets_run_through_the_reply(files):
    system = {"role": "system", "content": "Be brief."}
    reply = assistant(B, reasoning_content=A)
    [example] = files.examples(
        [{"messages": [system, user("Hi"), assistant("Yes?"), user(P), reply]}]
    )
    assert example.trace.context == (
        Message("system", "Be brief."),
        Message("user", "Hi"),
        Message("assistant", "Yes?"),
    )
    assert [f"{A}\n\n{B}"[step.start : step.end] for step in example.trace.steps] == [A, B]


def test_listed_steps_are_never_split_or_merged(files):
    steps = ["One.\n\nTwo.", "", "3"]
    assert steps_of(files.examples([{"steps": steps}], split="line", min_step_chars=50)[0]) == steps


def test_ids_count_rows_from_zero_bad_ones_included(files):
    items = files.read(
        [{"solution": A}, {"solution": ""}, {"solution": A}, {"id": "007", "solution": A}]
    )
    assert [i.id if isinstance(i, BadRow) else i.example.trace.id for i in items] == [
        0,
        1,
        2,
        "007",
    ]


def test_flags_name_columns_in_any_case_and_reach_inside_them(files):
    row = {"Key": 9, "task": P, "out": [{"text": f"{A}\n{B}"}], "truth": "10", "wrong_at": 1}
    [example] = files.examples(
        [row],
        id_column="key",
        problem_column="Task",
        solution_column="out.0.text",
        answer_column="truth",
        label_column="wrong_at",
    )
    assert (example.trace.id, example.trace.problem, steps_of(example)) == (9, P, [A, B])
    assert (example.answer, example.labels) == ("10", (1, 0))


@pytest.mark.parametrize(
    ("cell", "answer"),
    [("[0, 1]", "[0, 1]"), ("1\xa0200", "1200"), ("8.4E+01", "84"), ("0", "0"), ("", None)],
)
def test_reference_answers_in_a_table(files, cell, answer):
    assert files.examples(f"solution;answer\n{A};{cell}\n", "in.csv")[0].answer == answer


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"solution": A, "response": B}, {}, "'solution' and 'response'.*--solution-column"),
        ({"problem": P, "question": "Why?", "steps": [A]}, {}, "'question'.*--problem-column"),
        ({"question": P, "answer": "10"}, {}, "no solution found.*'question', 'answer'"),
        ({"solution": A}, {"answer_column": "gold"}, "--answer-column names 'gold'.*'solution'"),
    ],
)
def test_a_doubtful_guess_names_the_flag(files, row, options, message):
    with pytest.raises(InputError, match=message):
        files.read([row], **options)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"completions": [A, B], "labels": [True]}, "2 steps but 1 label"),
        ({"steps": [A], "labels": [7]}, "7 in 'labels' is not a step label"),
        ({"steps": [A], "label": 1}, "'label' is 1, but the solution has 1 step"),
        ({"steps": [A], "label": "(1)"}, "index of the first wrong step"),
        ({"steps": [A, None]}, "step 2 in 'steps' must be text"),
        ({"steps": []}, "'steps' is empty"),
        ({"solution": 5}, "must be text or a list of steps"),
        ({"solution": "", "answer": "So.\n#### 1"}, "'solution' is empty"),
        ({"problem": {"a": 1}, "solution": A}, "'problem' must be text"),
        ({"id": [1], "solution": A}, "'id' must be text or a number"),
        ({"messages": [user(P)]}, "no assistant message"),
        ({"messages": [user(P), "hello"]}, "message 2 in 'messages'"),
        ({"messages": [user(P), assistant(None, tool_calls=[{}])]}, "has no name"),
        ({"input": f"{P} {A} ки", "label": "other"}, "must repeat 'input'"),
        ({"question": {"problem": P}, "label": {"steps": [rated(chosen=1)]}}, "PRM800K"),
        ({"steps": ["a"] * (MAX_STEPS + 1)}, "limit of 50,000"),
    ],
)
def test_a_bad_row_says_why_and_keeps_its_fields(files, row, message):
    [bad] = files.read([row])
    assert message in bad.message
    assert bad.fields == row


def every_row(*texts):
    return [row for row, _, _ in layouts(*texts).values()] + list(pools(*texts).values())


WORDS = st.text("ab 1.=-+'\"\\\n,;é$[]{}", max_size=12).map(lambda text: f"So {text} it is")


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(WORDS, WORDS, WORDS)
def test_scoring_then_restoring_gives_the_original_rows(files, p, a, b):
    rows = every_row(p, a, b)
    scored = files.score(rows)
    assert not [row["error"] for row in scored if "error" in row]
    assert json.dumps(list(restore(scored))) == json.dumps(rows)


def test_a_scored_file_reads_back_as_the_same_input(files):
    rows = [*every_row(), {"steps": 5}]
    scored = files.score(rows)
    assert files.score(scored) == scored
    assert files.examples(scored[:-1]) == files.examples(rows[:-1])


@pytest.mark.parametrize("suffix", [".json", ".jsonl.gz", ".csv", ".tsv.gz", ".parquet"])
def test_every_layout_survives_every_container(files, suffix):
    out = files.folder / f"out{suffix}"
    for row in every_row():
        expected = [(e.trace, e.labels, e.answer) for e in files.examples([row])]
        write_originals(files.score([row]), out)
        examples = [item.example for item in read_examples(out)]
        assert [(e.trace, e.labels, e.answer) for e in examples] == expected


KEYS = st.sampled_from(
    sorted({key for row in every_row() for key in row} | {"role", "content", "text"})
)
VALUES = st.recursive(
    st.sampled_from(
        [None, True, -1, 0.5, "", "a b", "+", "user", "assistant", "[]", "['a']", "a ки"]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(st.sampled_from(every_row()), st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_row_is_restored_whole_or_reported(files, base, changes):
    rows = [{"solution": A}, base | changes]
    scored = files.score(rows)
    assert len(scored) > 1
    if not any("error" in row for row in scored):
        assert list(restore(scored)) == rows


def test_unlabelled_completions_of_several_lines_each_are_a_pool(files):
    row = {"problem": P, "completions": ["5 + 5 = 10\nSo 10.", "5 + 5 = 11\nSo 11."]}
    assert len(files.examples([row])) == 2
    assert len(files.examples([row | {"labels": [True, False]}])) == 1


def test_an_index_of_more_digits_than_python_converts_names_no_column(files):
    with pytest.raises(InputError, match="--id-column names"):
        files.read([{"steps": [A]}], id_column="steps." + "9" * 5_000)
