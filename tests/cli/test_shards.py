"""`-o FOLDER/` and `-o OUT.parquet`."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from misstep.data.runner.paths import digest
from misstep.data.stored.files import read_stored


def names(folder):
    return sorted(file.name for file in Path(folder).glob("[!.]*"))


def test_shards_hold_the_rows_of_one_file_and_replace_earlier_ones(misstep, read):
    misstep("score in.jsonl -o whole.jsonl")
    misstep("score in.jsonl -o out/ --shard-rows 1")
    assert read("out/part-00000.jsonl") == read("whole.jsonl")[:2]  # they share a problem
    assert read("out/part-00001.jsonl") == read("whole.jsonl")[2:]
    Path("out").chmod(0o700)
    misstep("score in.jsonl -o out/")
    assert Path("out").stat().st_mode & 0o777 == 0o700
    assert names("out") == ["part-00000.jsonl"]
    assert Path("out/part-00000.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert names(".") == ["in.jsonl", "out", "whole.jsonl"]


@pytest.mark.parametrize("layout", ["trl", "processbench", "prm800k"])
def test_label_shards_keep_a_problem_together_in_every_layout(misstep, layout):
    misstep(f"label in.jsonl --method given --format {layout} -o out.parquet/ --shard-rows 1")
    tables = [pq.read_table(f"out.parquet/{name}") for name in names("out.parquet")]
    assert [len(table) for table in tables] == [2, 1]
    assert tables[0].schema == tables[1].schema


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o mine/", "it holds part-00000.jsonl, which no earlier run wrote"),
        ("-o mine", "name a file, or mine/ for shards"),
        ("-o ./", "name a folder in it"),
        ("-o mine/part-00000.jsonl/", "it is a file"),
        ("-o out/ --report out/report.html", "must lie outside"),
        ("-o out.parquet.gz/", "leave out .gz"),
        ("-o out --shard-rows 5", "needs -o with a folder"),
        ("--shard-rows 5", "needs -o with a folder"),
        ("-o - --shard-rows 5", "needs -o with a folder"),
    ],
)
def test_nothing_of_the_users_is_replaced(misstep, flags, message):
    Path("mine").mkdir()
    Path("mine/part-00000.jsonl").write_text("keep")
    assert message in misstep(f"score in.jsonl {flags}", 2).stderr
    assert (names("."), Path("mine/part-00000.jsonl").read_text()) == (["in.jsonl", "mine"], "keep")


def test_shards_are_not_written_over_themselves(misstep):
    misstep("score in.jsonl -o out/")
    assert "which this run reads" in misstep("score out -o out/", 2).stderr


@pytest.mark.parametrize("out", ["s.parquet", "s/", "s.parquet/", "s.jsonl.gz/"])
def test_each_reader_of_scored_rows_reads_each_output(misstep, out):
    with Path("in.jsonl").open("a") as file:
        file.write('{"id": 4, "problem": "r", "steps": ["1 + 1 = 2"], "note": {"a": null}}\n{"\n')
    misstep("score in.jsonl -o whole.jsonl", 1)
    misstep(f"score in.jsonl -o {out} {'--shard-rows 1' * out.endswith('/')}", 1)
    for command, status in [("filter {} --min-score 0", 0), ("credit {}", 1), ("pairs {}", 1)]:
        expected, found = (
            list(map(json.loads, misstep(command.format(name), status).stdout.splitlines()))
            for name in ("whole.jsonl", out)
        )
        assert expected and found == expected
    misstep(f"report {out}")
    assert "14 × 6 is 84, not 86" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", ["filter", "credit", "pairs"])
def test_a_shard_that_is_read_is_not_written_over(misstep, command):
    misstep("score in.jsonl -o s/")
    assert "which this run reads" in misstep(f"{command} s -o s/part-00000.jsonl", 2).stderr


@pytest.mark.parametrize("fault", ["is missing", "has changed size"])
def test_half_a_copy_is_not_read_as_the_whole(misstep, fault):
    misstep("score in.jsonl -o s/ --shard-rows 1")
    Path("s/part-00001.jsonl").write_text("")
    if fault == "is missing":
        Path("s/part-00001.jsonl").unlink()
    assert f"s: the shard part-00001.jsonl {fault}" in misstep("filter s", 2).stderr
    Path("s/.misstep-shards.json").unlink()
    Path("s/part-00001.jsonl").unlink(missing_ok=True)
    assert "Kept 1 of 2 traces" in misstep("filter s").stderr


@pytest.mark.parametrize(
    ("writes", "reads"),
    [
        ("score", "evaluate {} --json"),
        ("score", "evaluate {} --json --limit 2"),
        ("score", "select {} --json"),
        ("score", "watch {} --scorer checks --json"),
        ("label --method given", "agreement in.jsonl {} --json"),
        (
            "label --method given",
            "label in.jsonl --method consensus --labels-from {} --scorer checks",
        ),
    ],
)
def test_shards_are_one_input(misstep, writes, reads):
    misstep(f"{writes} in.jsonl -o run.jsonl")
    expected, of_file = misstep(reads.format("run.jsonl")).stdout, digest(Path("run.jsonl"))
    Path("run.jsonl").unlink()
    misstep(f"{writes} in.jsonl -o run.jsonl/ --shard-rows 1")
    Path("run.jsonl/stray.jsonl").write_text('{"steps": ["1 + 1 = 3"]}')
    expected = expected.replace(of_file, digest(Path("run.jsonl")))  # labels name their source
    assert expected and misstep(reads.format("run.jsonl")).stdout == expected


def test_resuming_knows_shards_by_their_content(misstep, write, read):
    misstep("score in.jsonl -o s/ --shard-rows 1")
    before = digest(Path("s"))
    write("in.jsonl", [*read("in.jsonl")[:2], {"problem": "q", "steps": ["Thunk."]}])
    misstep("score in.jsonl -o s/ --shard-rows 1")
    assert before and digest(Path("s")) != before


@pytest.mark.parametrize(
    "command", ["credit s.jsonl", "select s.jsonl", "watch s.jsonl --scorer checks"]
)
def test_other_commands_write_parquet_that_reads_back(misstep, command):
    misstep("score in.jsonl -o s.jsonl")
    for name in "out.jsonl", "out.parquet":
        misstep(f"{command} -o {name}")
    expected, found = (list(read_stored(name, dict)) for name in ("out.jsonl", "out.parquet"))
    assert [row for _, row in found] == [row for _, row in expected]
    assert "end the name in .jsonl or .parquet" in misstep(f"{command} -o out.csv", 2).stderr


@pytest.mark.parametrize(
    "command", ["filter", "credit", "pairs", "select", "watch", "audit", "report"]
)
def test_a_folder_is_not_taken_for_a_file(misstep, command):
    assert "names a folder" in misstep(f"{command} in.jsonl -o out/", 2).stderr
    assert names(".") == ["in.jsonl"]


def test_scored_rows_survive_pandas(misstep):
    misstep("score in.jsonl -o s.parquet")
    pd.read_parquet("s.parquet").to_parquet("framed.parquet")
    assert str(pq.read_schema("framed.parquet").field("first_error").type) == "double"
    assert misstep("credit framed.parquet").stdout == misstep("credit s.parquet").stdout
