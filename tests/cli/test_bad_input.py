import os
from pathlib import Path

import pytest


def snapshot():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_a_bad_row_is_named_and_the_rest_are_scored(misstep, read):
    first, *rest = Path("in.jsonl").read_text().splitlines()
    Path("in.jsonl").write_text("\n".join([first, "{broken", *rest]))
    result = misstep("score in.jsonl -o out.jsonl", 1)
    rows = read("out.jsonl")
    assert ["error" in row for row in rows] == [False, True, False, False]
    assert result.stderr.splitlines()[1:] == [rows[1]["error"]]
    assert rows[1]["error"].startswith("in.jsonl:2: ")
    assert "1 bad row" in result.stdout
    assert "left out 1 bad row" in misstep("filter out.jsonl").stderr
    assert "in.jsonl:2" in misstep("evaluate in.jsonl", 1).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--scorer file:s.jsonl", "has no scores for the id a"), ("--weights 1", "2 steps but 1")],
)
def test_a_row_that_the_scorer_cannot_take_is_a_bad_row(misstep, write, read, flags, message):
    write("s.jsonl", [{"id": "b", "scores": [1]}, {"id": 3, "scores": [1]}])
    assert message in misstep(f"score in.jsonl -o out.jsonl {flags}", 1).stderr
    assert [(row["id"], "error" in row) for row in read("out.jsonl")] == [
        ("a", True),
        ("b", False),
        (3, False),
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score none.jsonl -o old.jsonl", "none.jsonl"),
        ("score in.jsonl none.jsonl -o old.jsonl", "none.jsonl"),
        ("score binary.jsonl -o old.jsonl", "binary.jsonl"),
        ("score empty -o old.jsonl", "the folder has no"),
        ("score in.jsonl -o old.jsonl --scorer py:own:nan", "scorer py:own:nan"),
        ("score in.jsonl -o old.jsonl --aggregate max", "min, product"),
        ("score in.jsonl -o old.jsonl --threshold nan", "threshold"),
        ("score in.jsonl -o old.jsonl --weights x", "--weights"),
        ("score in.jsonl -o old.jsonl --split words", "auto"),
        ("score in.jsonl -o old.jsonl --report gone/r.html", "does not exist"),
        ("score in.jsonl -o gone/out.jsonl", "does not exist"),
        ("score in.jsonl -o empty", "is a folder"),
        ("score in.jsonl -o out.csv", "JSON Lines"),
        ("score in.jsonl --scorer empty", "as in prm:empty"),
        ("score in.jsonl --scorer old.jsonl", "as in file:old.jsonl"),
        ("score in.jsonl --resume", "needs -o"),
        ("score in.jsonl -o in.jsonl", "write over in.jsonl"),
        ("score in.jsonl -o empty/../in.jsonl", "write over in.jsonl"),
        ("score in.jsonl -o soft.jsonl", "write over in.jsonl"),
        ("score in.jsonl -o hard.jsonl", "write over in.jsonl"),
        ("score in.jsonl --report soft.html", "write over in.jsonl"),
        ("score --report old.jsonl in.jsonl", "old.jsonl is named like data"),
        ("score x.partial -o x", "write over x.partial"),
        ("score in.jsonl --scorer py:own:nan -o own.py", "own.py, which this run reads"),
        ("score in.jsonl --scorer file:s.jsonl -o s.jsonl", "write over s.jsonl"),
        ("score in.jsonl -o new --report ./new", "give each its own file"),
        ("filter old.jsonl -o old.jsonl", "write over old.jsonl"),
        ("filter in.jsonl -o old.jsonl", "in.jsonl"),
        ("report in.jsonl -o soft.html", "write over in.jsonl"),
        ("report -o old.jsonl in.jsonl", "old.jsonl is named like data"),
        ("report in.jsonl", "in.jsonl"),
        ("evaluate none.jsonl", "none.jsonl"),
        ("score", "Missing argument"),
    ],
)
def test_a_refusal_exits_2_and_changes_nothing(misstep, write, command, message):
    Path("old.jsonl").write_text("precious")
    Path("binary.jsonl").write_bytes(bytes(range(256)))
    Path("own.py").write_text("def nan(p, s): return [float('nan')] * len(s)")
    Path("x.partial").write_bytes(Path("in.jsonl").read_bytes())
    Path("empty").mkdir()
    Path("soft.jsonl").symlink_to("in.jsonl")
    Path("soft.html").symlink_to("in.jsonl")
    os.link("in.jsonl", "hard.jsonl")
    write("s.jsonl", [{"id": "a", "scores": [1]}])
    before = snapshot()
    assert message in misstep(command, 2).stderr
    assert snapshot() == before


def test_a_failed_report_leaves_the_output_as_it_was(misstep, monkeypatch):
    def fail(sources, out):
        raise OSError(28, "No space left on device", str(out))

    monkeypatch.setattr("misstep.app.report.scored.write_report", fail)
    Path("out.jsonl").write_text("precious")
    message = misstep("score in.jsonl -o out.jsonl --report r.html", 2).stderr
    assert "r.html: No space left" in message
    assert "--resume" in message
    assert Path("out.jsonl").read_text() == "precious"


def test_a_trace_that_is_too_long_does_not_read_as_a_pass(misstep, write):
    steps = ["2 + 2 = 4", "1 + " * 100_000 + "1 = 3"]
    write("long.jsonl", [{"id": "long", "steps": steps}, {"id": "fine", "steps": steps[:1]}])
    listed, _, summary, *_ = misstep("score long.jsonl -o out.jsonl").stdout.splitlines()
    assert listed.startswith("long  step 2: abstained")
    assert "limit of" in listed
    assert summary.endswith("1 with no fault found, 1 too long to score")
    assert "Kept 1 of 2" in misstep("filter out.jsonl").stderr
