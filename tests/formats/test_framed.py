"""What a data frame or a spreadsheet makes of whole numbers and of gaps."""

import json
from pathlib import Path

import pytest

from misstep.core.errors import InputError
from misstep.data.reader import read_examples
from misstep.data.stored.searches import read_results

SAMPLES = Path(__file__).with_name("samples")


def rows_of(path):
    return [row for _, row in read_results(path)]


@pytest.mark.parametrize("name", ["scored-v1.jsonl", "searched-v1.jsonl"])
def test_whole_numbers_may_have_a_point(tmp_path, name):
    lines = (SAMPLES / name).read_bytes().splitlines()
    floats = (json.dumps(json.loads(line, parse_int=float)) for line in lines)
    (file := tmp_path / name).write_text("\n".join(floats))
    assert rows_of(file) == rows_of(SAMPLES / name)


def test_a_truth_may_be_a_float_but_a_fraction_is_no_index(tmp_path):
    row, file = rows_of(SAMPLES / "scored-v1.jsonl")[0], tmp_path / "in.jsonl"
    file.write_text(json.dumps(row | {"correct": 1.0, "first_error": 0.0}))
    [read] = rows_of(file)
    assert json.dumps([read["correct"], read["first_error"]]) == "[true, 0]"
    file.write_text(json.dumps(row | {"first_error": 0.5}))
    with pytest.raises(InputError, match="first_error: input should be a valid integer"):
        rows_of(file)


@pytest.mark.parametrize(
    ("cell", "answer"),
    [
        *((gap, None) for gap in ("NA", "NaN", "nan", "NULL", "n/a", "#N/A", "#DIV/0!", "#NAME?")),
        *((word, word) for word in ("Na", "None", "#1")),
    ],
)
def test_a_gap_in_a_table_is_no_reference(tmp_path, cell, answer):
    (table := tmp_path / "in.csv").write_text(f"problem,solution,answer\np,It is 12.,{cell}\n")
    (typed := tmp_path / "in.jsonl").write_text(json.dumps({"steps": ["a"], "answer": cell}))
    assert [row.example.answer for f in (table, typed) for row in read_examples(f)] == [
        answer,
        cell,
    ]
