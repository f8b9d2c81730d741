import json

import pytest

from misstep.core import trace

CHECK = "def check(candidate):\n    assert candidate(2) == 4"
ROWS = [
    {"test": CHECK, "entry_point": "double"},
    {"test_list": ["assert double(math.floor(2.5)) == 4"], "test_imports": ["import math"]},
    {"test_list": ["assert double(two) == 4"], "test_setup_code": "two = 2"},
]


@pytest.mark.parametrize("row", ROWS)
def test_a_rows_tests_tell_right_from_wrong(marks, sandbox, row):
    tests = trace.tests_in_row(row)
    found = [
        marks([f"def double(n):\n    return n * {k}"], sandbox=sandbox, tests=tests) for k in "23"
    ]
    assert found == [".", "F"]


@pytest.mark.parametrize("row", [{}, {"test": "midterm"}, {"test_list": []}, {"test_list": [1]}])
def test_other_columns_are_no_tests(row):
    assert trace.tests_in_row(row) is None


def test_the_command_runs_each_rows_tests_and_says_so(misstep, sandbox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"prompt": 'def double(n):\n    """Twice n."""\n'}
    rows = [{**given, "completion": f"    return n * {k}\n", **ROWS[0]} for k in "23"]
    rows.append({**given, "completion": "    return n\n"})
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    misstep("score in.jsonl --run-code --scorer checks,tests=row -o out.jsonl", status=1)
    right, wrong, bad = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [row["steps"][0]["score"] for row in (right, wrong)] == [1, 0]
    assert right["scored_by"]["run_code"] is True
    assert "has no tests" in bad["error"]
