"""`score_many`, `read`, `write`, `load_scorer` and `to_frame`."""

import dataclasses
import itertools
import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import misstep
from misstep.app.api import jobs
from misstep.core.budget import current_meter

EXAMPLES = Path(__file__).parents[2] / "examples"
ROWS = [
    {"id": "a", "problem": "14 × 6?", "steps": ["14 × 6 = 86", "The answer is 86."], "answer": 84},
    {"id": "b", "problem": "2 + 3?", "steps": ["2 + 3 = 5", "The answer is 5."], "answer": 5},
]
EMPTY = {"id": "c", "problem": "1 + 1?", "steps": [], "answer": 2}


def dicts(results):
    return [result.to_dict() for result in results]


def saved(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def python(*arguments, **more):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **more)


class Batches:
    info = misstep.ScorerInfo("batches")

    def __init__(self, verdict=1.0):
        self.sizes, self.verdict = [], verdict

    def score(self, traces):
        self.sizes.append(len(traces))
        return [[self.verdict] * len(trace.steps) for trace in traces]


def test_the_file_is_that_of_the_command(tmp_path):
    inputs = [saved(tmp_path / "in.jsonl", [ROWS[0], EMPTY, 7, ROWS[1]]), EXAMPLES / "runs.jsonl"]
    assert python("-m", "misstep", "score", *inputs, "-o", tmp_path / "a.jsonl").returncode == 1
    assert misstep.write(misstep.score_many(inputs), tmp_path / "b.jsonl") > 4
    assert (tmp_path / "a.jsonl").read_bytes() == (tmp_path / "b.jsonl").read_bytes()


def dataset(rows):
    return pytest.importorskip("datasets").Dataset.from_list(rows)


@pytest.mark.parametrize(
    "given",
    [
        list,
        iter,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).set_index("id"),
        lambda rows: pd.DataFrame([row | {"steps": np.array(row["steps"])} for row in rows]),
        dataset,
        lambda rows: dataset(rows).with_format("pandas"),
        misstep.read,
        misstep.score_many,
    ],
)
def test_every_source_gives_the_rows_of_the_file(given, tmp_path):
    expected = dicts(misstep.score_many(saved(tmp_path / "in.jsonl", ROWS)))
    assert [row["correct"] for row in expected] == [False, True]
    assert dicts(misstep.score_many(given(ROWS))) == expected


def test_the_nulls_of_a_frame_are_no_answers():
    frame = pd.DataFrame(ROWS).assign(
        answer=pd.array([pd.NA, 5], "Int64"), at=[pd.NaT, pd.Timestamp("2024-01-02")]
    )
    first, second = misstep.score_many(frame)
    assert (first.correct, second.correct) == (None, True)
    assert (first.fields["at"], second.fields["at"]) == (None, "2024-01-02T00:00:00")


@pytest.mark.parametrize("seed", range(5))
def test_bad_rows_keep_their_places(seed, caplog):
    rows = [*random.Random(seed).choices([*ROWS, EMPTY, 7, None], k=80), ROWS[0]]
    results = list(misstep.score_many(rows, Batches()))
    assert [r.error is None for r in results] == [row in ROWS for row in rows]
    assert [r.is_clean for r in results] == [row in ROWS for row in rows]
    assert all(r.error.startswith(f"row {n}: ") for n, r in enumerate(results, 1) if r.error)
    assert f"{sum(row not in ROWS for row in rows)} bad rows" in caplog.text


def test_an_endless_input_streams_in_batches():
    scorer = Batches()
    results = misstep.score_many(itertools.cycle(ROWS), scorer)
    assert [r.id for r in itertools.islice(results, 40)] == ["a", "b"] * 20
    assert scorer.sizes == [32, 32]


def test_no_rows_give_no_results():
    assert list(misstep.score_many([])) == list(misstep.score_many(pd.DataFrame())) == []
    assert "first_error" in misstep.to_frame([])


def test_a_scorer_without_a_verdict_fails_and_replaces_no_file(tmp_path):
    out = saved(tmp_path / "out.jsonl", ROWS)
    before = out.read_bytes()
    silent = Batches(misstep.Verdict(None, abstention=misstep.Abstention.UNREADABLE))
    with pytest.raises(misstep.MisstepError, match="batches gave no verdict"):
        misstep.write(misstep.score_many(ROWS, silent), out)
    assert out.read_bytes() == before


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        ("absent.jsonl", {}, "cannot read absent.jsonl"),
        (ROWS[0], {}, "goes in a list"),
        (5, {}, "not int"),
        (["1 + 1 = 2\nSo 2."], {}, "is not a path"),
        ([{"colour": "red"}], {}, "row 1: no solution found"),
        (ROWS, {"solution_colum": "x"}, "unknown setting `solution_colum`"),
        (ROWS, {"workers": 0}, "`workers` must be"),
        (ROWS, {"limit": -1}, "`limit` must be"),
        (ROWS, {"scorer": "nonsense"}, "unknown scorer"),
    ],
)
def test_mistakes_are_raised_at_the_call(source, keywords, message):
    with pytest.raises(misstep.MisstepError, match=message):
        misstep.score_many(source, **keywords)


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz", "out.parquet"])
def test_a_scored_file_gives_its_results_back(name, tmp_path):
    results = [*misstep.score_many([EMPTY, *ROWS]), misstep.score("?", "1 + 1 = 2", answer=2)]
    misstep.write(results, tmp_path / name)
    again = list(misstep.read(tmp_path / name))
    assert again == results == pickle.loads(pickle.dumps(results))
    assert dicts(again) == dicts(results)


def test_a_damaged_line_of_a_scored_file_is_a_bad_row(tmp_path):
    first, second = dicts(misstep.score_many(ROWS))
    file = saved(tmp_path / "out.jsonl", [first, second | {"steps": 3}, second])
    assert [r.error is None for r in misstep.read(file)] == [True, False, True]


def test_examples_go_back_as_they_came(tmp_path):
    rows = [ROWS[0], EMPTY, {"question": "2?", "responses": ["It is 2.", "It is 3."], "n": 1}]
    examples = list(misstep.read(rows))
    assert [e.id for e in examples] == ["a", "c", "2/0", "2/1"]
    misstep.write(examples, out := tmp_path / "out.jsonl")
    assert list(map(json.loads, out.read_text().splitlines())) == rows


def test_a_changed_example_is_scored_as_changed():
    example = next(misstep.read(ROWS))
    assert next(misstep.score_many([dataclasses.replace(example, answer="86")])).correct is True


def test_results_go_in_no_table_and_with_no_other_rows(tmp_path):
    results = list(misstep.score_many(ROWS))
    with pytest.raises(misstep.MisstepError, match="to_frame"):
        misstep.write(results, tmp_path / "out.csv")
    with pytest.raises(misstep.MisstepError, match="row 3"):
        misstep.write(results + ROWS, tmp_path / "out.jsonl")
    assert not list(tmp_path.iterdir())


def test_the_frame():
    frame = misstep.to_frame(misstep.score_many([ROWS[0] | {"score": 9}, ROWS[1], EMPTY]))
    assert frame.first_error.tolist() == [0, pd.NA, pd.NA]
    assert frame.correct.tolist() == [False, True, pd.NA]
    assert frame.is_clean.tolist() == [False, True, False]
    assert frame.error.notna().tolist() == [False, False, True]
    assert (frame.score[0], frame["input.score"][0]) == (0, 9)
    assert frame.reason[0] == "14 × 6 is 84, not 86"


@pytest.mark.parametrize(
    ("answer", "correct"),
    [(None, None), (0, False), (0.5, True), ("\\frac{1}{2}", True), (np.float32(0.5), True)],
)
def test_score_grades_the_answer(answer, correct):
    assert misstep.score("Half of 1?", "It is $\\boxed{1/2}$.", answer=answer).correct is correct


def test_a_scorer_sees_the_answer_only_if_it_declares_so():
    seen = []

    class Spy(Batches):
        def score(self, traces):
            seen.append(traces[0].reference and traces[0].reference.answer)
            return super().score(traces)

    reader = Spy()
    reader.info = misstep.ScorerInfo("reader", reads_references=True)
    for scorer in Spy(), reader:
        misstep.score("?", ["It is 2."], answer=2, scorer=scorer)
    assert seen == [None, "2"]


def test_a_loaded_scorer_keeps_its_settings_and_needs_no_file(tmp_path):
    file = saved(tmp_path / "scores.jsonl", [{"id": "a", "scores": [0.9, 0.6]}])
    scorer = misstep.load_scorer(f"file:{file}", threshold=0.7)
    file.unlink()
    assert misstep.score("?", ["x", "y"], id="a", scorer=scorer).first_error == 1
    assert misstep.score("?", ["x", "y"], id="a", scorer=scorer, threshold=0.5).is_clean
    assert next(misstep.score_many(ROWS, scorer)).first_error == 1
    assert next(misstep.score_many(ROWS, ["checks", scorer])).first_error == 0
    with pytest.raises(misstep.MisstepError, match="changed since it was loaded"):
        misstep.score_many(ROWS, scorer, workers=2)
    with pytest.raises(misstep.MisstepError, match="run_code=False"):
        misstep.score_many(ROWS, scorer, run_code=True)


def test_progress_is_shown_on_long_work_only(monkeypatch, capsys):
    for after, shown, expected in (1e9, True, False), (0, None, False), (0, True, True):
        monkeypatch.setattr(jobs, "AFTER_SECONDS", after)
        list(misstep.score_many(ROWS, Batches(), progress=shown))
        assert ("2 rows in" in capsys.readouterr().err) is expected


def test_workers_need_no_main_guard_and_let_a_half_read_script_end(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import os, misstep
print("started")
def where(problem, steps):
    return [misstep.Verdict(1.0, reason=str(os.getpid()))]
rows = [{"problem": "?", "steps": [str(n)]} for n in range(900)]
results = misstep.score_many(rows, where, workers=2)
some = [next(results) for _ in range(50)]
assert [r.id for r in some] == list(range(50))
print(len({r.steps[0].reason for r in some} - {str(os.getpid())}))
""")
    done = python(script)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["started", "2"], "")


def test_importing_loads_nothing_heavy():
    heavy = "{'torch', 'sympy', 'pydantic', 'pandas', 'numpy', 'asyncio'}"
    assert (
        python("-c", f"import sys, misstep; print({heavy} & set(sys.modules))").stdout == "set()\n"
    )


def test_the_budget_holds_for_the_scorer_and_not_between_rows():
    def told(problem, steps):
        return [misstep.Verdict(1.0, reason=str(current_meter().budget))] * len(steps)

    results = misstep.score_many(ROWS, told, budget=50)
    assert [(r.steps[0].reason, current_meter().budget) for r in results] == [("50", None)] * 2
    with pytest.raises(misstep.MisstepError, match="cannot share one account"):
        misstep.score_many(ROWS, told, budget=50, workers=2)
