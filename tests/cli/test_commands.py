import json
import os
from pathlib import Path

import pytest

from misstep import __version__


def test_score_writes_rows_a_report_and_a_summary(misstep, read):
    result = misstep("score in.jsonl -o out.jsonl --report r.html")
    rows = read("out.jsonl")
    assert [(r["id"], r["first_error"], r["score"], r["correct"]) for r in rows] == [
        ("a", 1, 0, True),
        ("b", None, 1, False),
        (3, None, None, False),
    ]
    assert result.stdout.splitlines() == [
        "a  step 2: 14 × 6 is 84, not 86",
        "",
        "3 traces: 1 with a fault, 0 corrected, 2 with no fault found (1 of them with no score)",
        "Coverage: 50% (2 of 4 steps scored)",
        "Right answers: 1 of 3, 1 of them reached through a faulty step",
        "Wrote out.jsonl and r.html",
    ]
    assert result.stderr == (
        "Reading in.jsonl: layout columns, problem 'problem', solution 'steps', "
        "reference 'answer'\n"
    )
    assert sorted(os.listdir()) == ["in.jsonl", "out.jsonl", "r.html"]  # noqa: PTH208


def test_scored_rows_read_back_as_input(misstep, read):
    misstep("score in.jsonl -o once.jsonl")
    misstep("score once.jsonl -o twice.jsonl")
    assert read("twice.jsonl") == read("once.jsonl")


def test_a_pipeline_carries_only_rows(misstep, read):
    Path("noisy.py").write_text("print('loading')\ndef f(p, s): print('hi'); return [1] * len(s)")
    scored = misstep(
        "score - -o - --scorer py:noisy:f --scorer checks", stdin=Path("in.jsonl").read_bytes()
    )
    kept = misstep("filter -", stdin=scored.stdout)
    assert list(map(json.loads, kept.stdout.splitlines())) == read("in.jsonl")[1:]
    assert "Kept 2 of 3 traces" in kept.stderr


def test_a_folder_and_a_limit(misstep, write, read):
    Path("data").mkdir()
    for name in ("b", "a", ".hidden"):
        write(f"data/{name}.jsonl", [{"id": name, "problem": "p", "steps": ["x"]}])
    misstep("score data in.jsonl --limit 4 -o out.jsonl")
    assert [row["id"] for row in read("out.jsonl")] == ["a", "b", "a", "b"]


def test_a_lone_trace_shows_every_step(misstep):
    Path("one.txt").write_text("Think hard.\n\n2 + 2 = 4\n\n4 + 1 = 6")
    shown = misstep("score one.txt").stdout
    for words in ("step 1: abstained", "Think hard.", "step 2: no fault found", "is 5, not 6"):
        assert words in shown


def test_every_fault_is_listed_unless_it_is_saved(misstep, write):
    write("many.jsonl", [{"problem": "p", "steps": ["1 + 1 = 3"]}] * 25)
    assert misstep("score many.jsonl").stdout.count("step 1:") == 25
    saved = misstep("score many.jsonl --report r.html").stdout
    assert (saved.count("step 1:"), "5 more traces" in saved) == (20, True)


def test_settings_and_columns(misstep, write, read):
    write("odd.jsonl", [{"key": 5, "ask": "p", "say": "a\nb\n\nc", "gold": "1"}])
    write("s.jsonl", [{"id": "5", "scores": [0.6, 1]}])
    misstep(
        "score odd.jsonl -o out.jsonl --scorer file:s.jsonl --weights 3,1 --threshold 0.7 "
        "--id-column key --problem-column ask --solution-column say --answer-column gold"
    )
    [row] = read("out.jsonl")
    assert (row["score"], row["first_error"], row["correct"]) == (pytest.approx(0.7), 0, False)
    assert row["scored_by"]["weights"] == [3, 1]


def test_trace_text_stays_text(misstep, write):
    nasty = "[red]x[/bold] :smile: \x1b]0;t\x07\x9b2J\u202e\r\nforged"
    write("nasty.jsonl", [{"id": nasty, "problem": "p", "steps": [nasty, "1 + 1 = 3"]}])
    shown = misstep("score nasty.jsonl").stdout
    assert r"[red]x[/bold] :smile: \x1b]0;t\x07\x9b2J\u202e forged" in shown
    assert all(line.isprintable() for line in shown.split("\n"))


def test_filter(misstep, read):
    misstep("score in.jsonl -o out.jsonl")
    for flags, ids in [("--best", ["b", 3]), ("--faulty --correct", ["a"]), ("--min-score 2", [])]:
        misstep(f"filter out.jsonl {flags} -o kept.jsonl")
        assert [row["id"] for row in read("kept.jsonl")] == ids


def test_report_compares_runs(misstep):
    misstep("score in.jsonl -o tuned_run.jsonl")
    misstep("score in.jsonl -o base_run.jsonl")
    assert misstep("report base_run.jsonl tuned_run.jsonl").stdout == "Wrote report.html\n"
    assert Path("report.html").read_text().lower().startswith("<!doctype html>")
    assert "nowhere" in misstep("report base_run.jsonl --by nowhere", 2).stderr


def test_evaluate(misstep, write):
    [file] = json.loads(misstep("evaluate in.jsonl --json").stdout)["files"]
    assert (file["error_accuracy"], file["clean_accuracy"]) == (0.5, 1)
    write("s.jsonl", [{"id": "a", "scores": [1, 1]}, {"id": "b", "scores": [1]}])
    command = "evaluate in.jsonl --scorer file:s.jsonl --scorer checks"
    assert json.loads(misstep(f"{command} --json").stdout)["mean_f1"] == 1
    assert "1 without stored scores" in misstep(command).stdout


def test_version(misstep):
    assert misstep("--version").stdout == f"misstep {__version__}\n"


def test_default_ids_differ_between_files(misstep, write, read):
    for name in ("x", "y"):
        write(f"{name}.jsonl", [{"steps": ["a"], "label": -1}, {"steps": [], "label": -1}])
    misstep("score x.jsonl y.jsonl -o out.jsonl", 1)
    assert [row["id"] for row in read("out.jsonl")] == ["x-0", "x-1", "y-0", "y-1"]
    write("s.jsonl", [{"id": "y-0", "scores": [1]}])
    shown = misstep("evaluate x.jsonl y.jsonl --scorer file:s.jsonl --json", 1).stdout
    assert [file["traces"] for file in json.loads(shown)["files"]] == [0, 1]


def test_filtered_rows_cannot_act_on_a_terminal(misstep, write):
    row = {"problem": "a\u2028b\x9b2J\u202e", "steps": ["x"]}
    write("nasty.jsonl", [row])
    misstep("score nasty.jsonl -o out.jsonl")
    [line] = misstep("filter out.jsonl").stdout.splitlines()
    assert line.isprintable()
    assert json.loads(line) == row


def test_a_long_lone_trace_shows_only_its_faults(misstep, write):
    write("one.jsonl", [{"id": "t", "steps": ["2 + 2 = 4"] * 99 + ["4 + 1 = 6"]}])
    assert misstep("score one.jsonl").stdout.startswith("t  step 100: 4 + 1 is 5, not 6\n\n1 trace")
