"""`scored-v1.jsonl` was written by release 0.1.0. Every later release must read it as it is."""

import json
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from misstep.core.errors import InputError
from misstep.core.trace import Message
from misstep.data.reader import read_examples
from misstep.data.stored.scored import read_scored
from misstep.data.stored.scored_schema import ErrorRow, ScoredRow, StepRow
from misstep.data.stored.source import restore

SCORED = Path(__file__).parent / "samples" / "scored-v1.jsonl"
TRACES = SCORED.with_name("traces.jsonl")


def load(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_version_1_is_read_and_restored():
    rows = list(read_scored(SCORED))
    assert rows == load(SCORED)
    assert json.dumps(list(restore(rows))) == json.dumps(load(TRACES))


def test_version_1_is_read_as_input():
    eggs, chat, *_, bad = read_examples(SCORED)
    assert (eggs.example.answer, eggs.example.labels) == ("80", (0, None, None))
    assert chat.example.trace.context == (Message("system", "Be brief."),)
    assert str(bad).startswith("traces.jsonl:5: 1 step but 2 labels")


def test_rows_are_still_written_as_version_1(files):
    for new, old in zip(files.score(load(TRACES))[:-1], load(SCORED)[:-1], strict=True):
        assert list(new) == list(old)
        assert [key for key in new["steps"][0] if key != "is_thinking"] == list(old["steps"][0])
        assert all(new[name] == old[name] for name in ("id", "problem", "input", "source"))


def test_labels_added_to_a_scored_file_are_read_with_the_flag(files):
    row = load(SCORED)[0]
    row["input"]["checked"] = [True, True, False]
    assert files.examples([row], label_column="checked")[0].labels == (1, 1, 0)


def test_a_row_without_source_is_read_and_restored_from_its_other_fields(files):
    row = load(SCORED)[0]
    del row["source"]
    assert files.examples([row])[0].labels == (0, None, None)
    assert list(restore(read_scored(files.write([row])))) == load(TRACES)[:1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "version 2 is not known.*upgrade"),
        ({"steps": ["text"]}, r"steps\.0"),
        ({"score": "high"}, "score: input should be a valid number"),
        ({"first_error": 3}, "no step with the index 3"),
        ({"source": {"row": 0}}, r"source\.columns"),
    ],
)
def test_a_damaged_row_is_named(files, change, message):
    good = load(SCORED)[0]
    with pytest.raises(InputError, match=rf"in\.jsonl:2: .*{message}"):
        list(read_scored(files.write([good, good | change])))


def test_an_unscored_file_says_what_to_do():
    with pytest.raises(InputError, match=r"traces\.jsonl:1: .*run `misstep score`"):
        next(read_scored(TRACES))


def test_every_field_that_is_written_is_defined_and_in_that_order(files):
    call = '<tool_call>{"name": "f", "arguments": {}}</tool_call>'
    rows = [{"problem": "P", "steps": [call], "answer": "1", "passages": ["a"], "tools": ["f"]}]
    row, error = files.score([*rows, {"problem": "P", "solution": ""}])
    for fields, kind in (row, ScoredRow), (row["steps"][0], StepRow), (error, ErrorRow):
        defined = TypeAdapter(kind).json_schema()["properties"]
        assert list(fields) == [name for name in defined if name in fields]
