"""`-o FOLDER/` and `-o OUT.parquet`."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest


def names(folder):
    return sorted(file.name for file in Path(folder).iterdir())


def test_shards_hold_the_rows_of_one_file_and_replace_earlier_ones(misstep, read):
    misstep("score in.jsonl -o whole.jsonl")
    misstep("score in.jsonl -o out --shard-rows 1")
    assert read("out/part-00000.jsonl") == read("whole.jsonl")[:2]  # they share a problem
    assert read("out/part-00001.jsonl") == read("whole.jsonl")[2:]
    misstep("score in.jsonl -o out/")
    assert names("out") == ["part-00000.jsonl"]
    assert Path("out/part-00000.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert names(".") == ["in.jsonl", "out", "whole.jsonl"]


@pytest.mark.parametrize("layout", ["trl", "processbench", "prm800k"])
def test_label_shards_keep_a_problem_together_in_every_layout(misstep, layout):
    misstep(f"label in.jsonl --method given --format {layout} -o out.parquet --shard-rows 1")
    tables = [pq.read_table(f"out.parquet/{name}") for name in names("out.parquet")]
    assert [len(table) for table in tables] == [2, 1]
    assert tables[0].schema == tables[1].schema


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o mine/", "it holds notes.txt, which is no shard"),
        ("-o mine", "name a file, or mine/ for shards"),
        ("-o ./", "name a folder in it"),
        ("-o mine/notes.txt/", "it is a file"),
        ("-o out/ --report out/report.html", "must lie outside"),
        ("--shard-rows 5", "needs -o with a folder"),
        ("-o - --shard-rows 5", "needs -o with a folder"),
    ],
)
def test_nothing_of_the_users_is_replaced(misstep, flags, message):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    assert message in misstep(f"score in.jsonl {flags}", 2).stderr
    assert (names("."), Path("mine/notes.txt").read_text()) == (["in.jsonl", "mine"], "keep")


def test_shards_are_not_written_over_themselves(misstep):
    misstep("score in.jsonl -o out/")
    assert "which this run reads" in misstep("score out -o out/", 2).stderr
