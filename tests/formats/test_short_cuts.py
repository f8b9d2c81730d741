"""What is skipped for common rows must make no difference to any row."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.errors import InputError
from misstep.core.printable import UNSAFE
from misstep.core.text import regions
from misstep.data.containers.writer import encode_row
from misstep.data.records import BadRow
from misstep.data.runner.batches import paced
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
