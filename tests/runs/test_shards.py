import io
import json
import tempfile
from itertools import groupby
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from misstep.data.containers.shards import pack, unpack
from misstep.data.containers.writer import write_rows
from misstep.data.runner.groups import GroupedFile
from misstep.data.runner.shards import write_shards

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=3)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.just("k"), v))


@quick
@given(st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), min_size=1, max_size=4))
def test_packed_rows_come_back_from_parquet_exactly(rows):
    with tempfile.TemporaryDirectory() as folder:
        write_rows(pack(lambda: rows), file := Path(folder, "rows.parquet"))
        cells = pq.read_table(io.BytesIO(file.read_bytes())).to_pylist()
    assert json.dumps(list(map(unpack, cells)), sort_keys=True) == json.dumps(rows, sort_keys=True)


@quick
@given(st.lists(st.sampled_from("pqrs"), max_size=30), st.integers(1, 9), st.booleans())
def test_a_problem_lies_in_one_shard(problems, size, as_parquet):
    rows = [{"problem": problem, "n": n} for n, problem in enumerate(problems)]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.parquet" if as_parquet else "out")
        write_shards(rows, out, size, Path(folder))
        shards = [
            pq.read_table(file).to_pylist()
            if as_parquet
            else list(map(json.loads, file.read_bytes().splitlines()))
            for file in sorted(out.glob("part-*"))
        ]
    by_problem = sorted(rows, key=lambda row: problems.index(row["problem"]))
    assert [row for shard in shards for row in shard] == by_problem
    held = [[name for name, _ in groupby(row["problem"] for row in shard)] for shard in shards]
    assert sum(map(len, held)) == len(set(problems))
    assert all(len(one) <= size or len(names) == 1 for one, names in zip(shards, held, strict=True))


@pytest.mark.parametrize(
    ("problems", "cuts"),
    [("abab", [4]), ("aaabb", [3, 2]), ("a" * 13 + "b", [6, 6, 2]), ([None] * 5, [4, 1]), ("", [])],
)
def test_only_a_very_large_problem_is_divided(tmp_path, problems, cuts):
    shelf = GroupedFile(tmp_path / "a?b#c.sqlite")
    assert shelf.fill((problem, b"") for problem in problems) == len(problems)
    assert list(shelf.cuts(4, max_rows=6)) == cuts
