"""What is skipped for common rows must make no difference to any row."""

import hashlib
import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep.core.display import UNSAFE
from misstep.core.errors import InputError
from misstep.core.text import regions, splitting
from misstep.core.trace import Step, Trace
from misstep.data.answers import extraction
from misstep.data.containers.writer import encode_row
from misstep.data.layouts import detection
from misstep.data.reader import read_record
from misstep.data.records import BadRow, ReadOptions, Record
from misstep.data.runner.batches import paced
from misstep.data.stored.source import trace_sha256
from misstep.data.values import to_plain

seeded = settings(max_examples=100, deadline=None, derandomize=True)
TEXTS = st.text('a\\"\n\x7f\x85é\u2028\u202e😀') | st.just("\ud83d")
VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


@seeded
@given(st.lists(VALUES, min_size=2, max_size=4), st.sampled_from(["\n", " \n", "\n\n", ",\n"]))
def test_every_line_is_cleaned_and_placed_alike(files, values, end):
    items = files.read("".join(json.dumps({"steps": ["s"], "x": v}) + end for v in values))
    assert [item.example.fields["x"] for item in items] == to_plain(values)
    lines = [int(item.place.rpartition(":")[2]) for item in items]
    assert lines == [1 + i * end.count("\n") for i in range(len(values))]


def test_a_later_line_is_held_to_the_limits(files):
    row = '{"steps": ["s"], "x": %s}\n'
    _, huge, deep = files.read(row % 1 + row % "1e999" + row % ("[" * 100 + "]" * 100))
    assert huge.example.fields == {"x": None}
    assert "nested deeper" in deep.message


def test_rows_with_the_same_columns_are_each_judged_by_their_values(files):
    call = '<tool_call>{"name": "f", "arguments": {}}</tool_call>'
    rows = [("One.", None), (None, call), ("One.", "Two."), ("Three.", "")]
    plain, run, rivals, last = files.read([{"completion": a, "response": b} for a, b in rows])
    assert (plain.roles.solution, run.roles.solution) == ("completion", "response")
    assert run.example.trace.steps[0].calls[0].name == "f"
    assert isinstance(rivals, BadRow)
    assert last.example.trace.steps[0].text == "Three."


@seeded
@given(TEXTS)
def test_no_unsafe_character_is_written(text):
    written = encode_row({"text": text}).decode()
    assert not UNSAFE.search(written)
    assert json.loads(written) == {"text": text}


PIECES = [
    *("```\nx\n```", "~~~\nx\n~~~", "def f():\n  x", "class A:\n  x", ">>> 1", "  return 1"),
    *("  yield 1", "import a\nif a:\n  b", "lemma a :\n  b", "theorem a :\n  b", "$x$", "`x`"),
    *("\\(x\\)", "\\begin{a}x\\end{a}", "[asy]x[/asy]", "<table>x</table>", "<<1+1>>", "Words."),
    *("a|b\n--|--", "+---\n+---", "+===\n+===", "++++\n++++"),
]


@pytest.mark.parametrize("text", PIECES)
def test_a_text_without_the_marks_has_nothing_to_mask(text):
    for find, marks in regions._FINDERS:
        assert any(mark in text for mark in marks) or not list(find(text))
    assert (regions.mask(text) == text) == (text == "Words.")


def test_rows_that_were_read_ahead_outlast_a_failure_to_read():
    def items():
        yield from range(40)
        raise InputError("the next file is missing")

    batches = paced(items(), 1, cost_of=None)
    assert [next(batches) for _ in range(40)] == [[number] for number in range(40)]
    with pytest.raises(InputError):
        next(batches)


ODD = st.sampled_from(
    [
        *(
            None,
            "",
            " ",
            7,
            0.5,
            True,
            [],
            ["a", 1],
            [""],
            ["", "b"],
            {"text": "a"},
            "NA",
            "[0, 1]",
        ),
        *('["a", "b"]', '["a", ', "Add.\n\n#### 4", "Why? <think>", "It is 5. So \\boxed{5}."),
        *("Action: f[x]\nObservation: y", [{"role": "user", "content": "Q"}], ["a", "<tool_call>"]),
    ]
)
OTHERS = st.dictionaries(
    st.sampled_from(
        [
            *("id", "idx", "answer", "gold", "Ground Truth", "label", "labels", "context", "note"),
            *("model_answer", "input", "text", "thinking", "system", "history", "chosen", "step"),
        ]
    ),
    ODD | st.just("4"),
    max_size=2,
)
NAMED = st.sampled_from(
    [
        *[{}] * 4,
        *({"solution_column": "text"}, {"solution_column": "steps"}, {"problem_column": "note"}),
        *({"answer_column": "note"}, {"id_column": "idx"}, {"split": "line", "min_step_chars": 5}),
    ]
)


@settings(seeded, max_examples=600)
@given(
    problem=st.tuples(st.sampled_from(["problem", "input", "note"]), st.just("Q?") | ODD),
    solution=st.sampled_from(
        [("steps", ["a", "b"]), ("solution", "A.\n\nB."), ("output", ["A.", "B."])]
    )
    | st.tuples(st.sampled_from(["steps", "solution", "completions", "text"]), ODD),
    others=OTHERS,
    named=NAMED,
    container=st.sampled_from(["typed", "table"]),
)
def test_plain_columns_read_as_any_others_do(problem, solution, others, named, container):
    record = Record("here", dict([problem, solution]) | others, None, container)
    quick = read_record(record, 3, ReadOptions(**named))
    with patch.object(detection._PlainColumns, "read", return_value=None):
        usual = read_record(record, 3, ReadOptions(**named))
    assert repr(quick) == repr(usual)


def test_the_commonest_columns_need_no_choosing(files):
    rows = [{"id": 1, "question": "Q?", "response": "A.", "answer": 4, "model": "m"}]
    with patch.object(detection.examples, "read_columns", side_effect=AssertionError):
        assert files.examples(rows)[0].fields == {"answer": 4, "model": "m"}


@settings(seeded, max_examples=300)
@given(VALUES.map(to_plain) | TEXTS | st.floats(-1e-3, 1e-3) | st.just([10**30, {1: 1e16}]))
def test_a_scored_row_is_spelt_as_any_other(value):
    quick = encode_row({"trace_sha256": "3e4", "x": value})
    assert quick == encode_row({"other": "3e4", "x": value}).replace(b"other", b"trace_sha256")


@seeded
@given(TEXTS)
def test_the_hash_is_of_the_documented_json(text):
    seen = json.dumps({"problem": "P", "steps": [{"text": text}]}, separators=(",", ":"))
    assert trace_sha256(Trace("P", (Step(text),))) == hashlib.sha256(seen.encode()).hexdigest()


WORDS = [
    *("\n", " ", "**", "#", "####", "A:", "<answer>", "ANSWER", "answers", "Final answer", ":"),
    *(
        " is",
        " is not",
        "best option",
        "Correct CHOICE",
        "答案",
        "是",
        "答：",
        "故选",
        "who",
        "4",
        " " * 25,
        " " * 9,
    ),
]


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(WORDS), max_size=12).map("".join), st.integers(0, 9))
def test_no_marker_of_an_answer_is_skipped(text, start):
    found = extraction._find_markers(text, start)
    assert [m.span() for m in found] == [m.span() for m in extraction._MARKER.finditer(text, start)]


@seeded
@given(st.lists(st.sampled_from([*PIECES, "\n", "\n\n", " ", "\r\n", "\xa0", "```"]), max_size=8))
def test_a_text_without_markers_is_split_as_one_section(pieces):
    text = "".join(pieces)
    spans = [(step.start, step.end, False) for step in splitting.split_steps(text)]
    assert spans == splitting._split_sections(text, "auto", False)


@pytest.mark.parametrize("seconds", [0, 60])
def test_answers_that_were_graded_ahead_stay_with_their_rows(monkeypatch, seconds):
    monkeypatch.setattr("misstep.scorers.jobs.score._MAX_SECONDS_AHEAD", seconds)
    rows = [{"problem": "P", "steps": [f"#### {n % 3}"], "answer": n % 2} for n in range(70)]
    results = misstep.score_many(rows, scorer=lambda problem, steps: [1.0], workers=1)
    assert [one.correct for one in results] == [n % 3 == n % 2 for n in range(70)]
