import csv
import json
import os

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.errors import InputError, OutputError
from misstep.data.outputs import atomic_write
from misstep.data.stored.source import restore, write_originals
from misstep.data.values import decode_cell, encode_cell, unguard_cell

POOL = {"problem": "p", "solutions": ["a", "b", "c"], "reward": [1, 2, 3], "tags": ["x", "y", "z"]}
seeded = settings(derandomize=True, deadline=None, database=None)


def test_a_pool_keeps_the_chosen_solutions_and_their_share_of_each_list(files):
    first, _, third, _, second, _ = files.score([POOL, POOL])
    assert list(restore([first, third, second])) == [
        POOL | {"solutions": ["a", "c"], "reward": [1, 3]},
        POOL | {"solutions": ["b"], "reward": [2]},
    ]


def test_pools_from_joined_files_stay_apart(files):
    rows = [files.score([POOL])[0], files.score([POOL | {"problem": "q"}])[1]]
    assert [row["problem"] for row in restore(rows)] == ["p", "q"]


def test_a_pool_with_a_column_for_each_model_drops_the_other_columns(files):
    scored = files.score([{"question": "p", "a": {"solution": "x"}, "b": {"solution": "y"}}])
    assert list(restore(scored[1:])) == [{"question": "p", "b": {"solution": "y"}}]


def test_a_table_comes_back_with_its_own_headers(files, tmp_path):
    text = 'ID,Question,Steps,Label,Note\r\n3,"a, b","[""c""]",-1,007\r\n'
    write_originals(files.score(text, "in.csv"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == text.encode()


def test_standard_output_gets_json_lines(files, capfd):
    write_originals(files.score([{"solution": "½"}]), None)
    assert capfd.readouterr().out == '{"solution": "½"}\n'


def test_cells_that_a_spreadsheet_would_run_stay_text(files, tmp_path):
    row = {"solution": "=1+1", "@a": "-2+3", "b": " +x", "c": "-1.5", "d": -1}
    write_originals(files.score([row]), tmp_path / "out.csv")
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines())) == [
        ["solution", "'@a", "b", "c", "d"],
        ["'=1+1", "'-2+3", "' +x", "-1.5", "-1"],
    ]


@seeded
@given(st.text("'=+-@\t 1a", max_size=5))
def test_reading_takes_the_guard_off_again(text):
    assert unguard_cell(encode_cell(text)) == text


@seeded
@given(st.lists(st.text() | st.booleans() | st.none() | st.dictionaries(st.text(), st.integers())))
def test_python_lists_in_cells_are_decoded_exactly(value):
    assert decode_cell(repr(value)) == value


def test_numpy_arrays_and_typed_backslashes_in_cells():
    assert decode_cell("[ True False]") == [True, False]
    assert decode_cell("[array(['a', 'b'], dtype=object)\n array([1., 0.])]") == [
        ["a", "b"],
        [1, 0],
    ]
    assert decode_cell(r"['\frac{1}{2}']") == [r"\frac{1}{2}"]


def test_parquet_types_are_found_across_batches(files, tmp_path):
    rows = [{"solution": "s", "late": None, "wide": 1, "mixed": 1, "hollow": {}}] * 1000
    rows.append({"solution": "s", "late": [1], "wide": 0.5, "mixed": "a", "new": True})
    write_originals(files.score(rows), tmp_path / "out.parquet")
    first, *_, last = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert first == rows[0] | {"mixed": "1", "hollow": "{}", "new": None}
    assert last == rows[-1] | {"hollow": None}


def test_no_rows_make_a_valid_empty_file(tmp_path):
    for name in ("out.json", "out.parquet", "out.csv"):
        write_originals([], tmp_path / name)
    assert json.loads((tmp_path / "out.json").read_text()) == []
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 0
    assert (tmp_path / "out.csv").read_text() == ""


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv.gz", "out.parquet"])
def test_a_failure_leaves_the_old_file_and_nothing_else(files, tmp_path, name):
    def rows():
        yield from files.score([{"solution": "s"}])
        raise InputError("broken")

    (tmp_path / name).write_text("old")
    with pytest.raises(InputError):
        write_originals(rows(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_missing_folder_is_an_output_error(tmp_path):
    with pytest.raises(OutputError, match=r"cannot write .*out\.jsonl: No such file"):
        write_originals([], tmp_path / "absent" / "out.jsonl")


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_a_link_and_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)
