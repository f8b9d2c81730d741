"""`filter_scored`, `report` and `rubric` from Python, against their commands."""

import json
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from datasets import Dataset
from hypothesis import given, settings, strategies as st

import misstep as library
from misstep.app.api import file_jobs

ROWS = [
    {"problem": "14 trays of 6?", "solution": "14 × 6 = 86\n\nSo \\boxed{86}.", "answer": "84"},
    {"problem": "14 trays of 6?", "solution": "14 × 6 = 84\n\nSo \\boxed{84}.", "answer": "84"},
    {"problem": "7 and 5?", "solution": "7 + 5 = 12\n\nSo \\boxed{12}.", "answer": "12"},
]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def read(name):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("in.jsonl", ROWS)
    library.score_many("in.jsonl", output="scored.jsonl", workers=1)


def names():
    return sorted(path.name for path in Path().iterdir())


SCORED = {
    "path": lambda: "scored.jsonl",
    "rows": lambda: read("scored.jsonl"),
    "frame": lambda: pd.DataFrame(read("scored.jsonl")),
    "dataset": lambda: Dataset.from_list(read("scored.jsonl")),
    "stream": lambda: library.score_many(ROWS, workers=1),
    "finished": lambda: library.score_many(ROWS, workers=1, output="again.jsonl"),
}


@pytest.mark.parametrize("form", SCORED)
def test_filtering_gives_the_rows_of_the_command(misstep, form):
    run = misstep(["filter", "scored.jsonl", "--correct", "--best"])
    result = library.filter_scored(SCORED[form](), correct=True, best=True)
    assert result.rows == list(map(json.loads, run.stdout.splitlines())) == ROWS[1:]
    assert result.to_dict() == {"traces": 3, "kept": 2, "bad_rows": 0, "failed": 0}
    assert repr(result) == run.stderr.strip() == "Kept 2 of 3 traces"


def test_kept_rows_go_to_a_file_a_frame_or_another_job():
    result = library.filter_scored("scored.jsonl", faulty=True, output="faulty.jsonl")
    assert read("faulty.jsonl") == result.rows == ROWS[:1]
    assert list(result.to_frame().columns) == ["problem", "solution", "answer"]
    assert [one.first_error for one in library.score_many(result, workers=1)] == [0]


@pytest.mark.parametrize("output", [None, "none.jsonl", "none.csv", "none.parquet"])
def test_nothing_kept_is_an_empty_result(output):
    assert library.filter_scored("scored.jsonl", min_score=2, output=output).rows == []


def test_a_bad_row_is_counted_and_fails_neither_command(misstep):
    library.score_many([*ROWS, {"problem": "No solution."}], workers=1, output="bad.jsonl")
    assert library.filter_scored("bad.jsonl").bad_rows == library.report("bad.jsonl").bad_rows == 1
    assert "left out 1 bad row" in misstep(["filter", "bad.jsonl"]).stderr
    assert "Wrote report.html" in misstep(["report", "bad.jsonl"]).stdout


def test_the_best_rows_are_each_problems_first_with_the_top_score():
    [template] = read("scored.jsonl")[2:]

    @settings(max_examples=20, derandomize=True, database=None, deadline=None)
    @given(st.lists(st.tuples(st.sampled_from("pq"), st.sampled_from([0.6, 0.9])), min_size=1))
    def check(pairs):
        rows = [
            template | {"id": n, "problem": problem, "score": score, "source": None}
            for n, (problem, score) in enumerate(pairs)
        ]
        best = {pairs.index(max(one for one in pairs if one[0] == p)) for p, _ in pairs}
        assert [row["id"] for row in library.filter_scored(rows, best=True)] == sorted(best)

    check()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: library.filter_scored("scored.jsonl", min_score=1, max_score=0), "`min_score` 1"),
        (lambda: library.filter_scored("scored.jsonl", faulty="no"), "`faulty` must be True or"),
        (lambda: library.filter_scored("scored.jsonl", output="scored.jsonl"), "`output` scored"),
        (lambda: library.filter_scored(ROWS), "^row 1: this is not a scored row"),
        (lambda: library.report(ROWS), "^row 1: this is not a scored row"),
        (lambda: library.report({"empty": []}), "has no rows"),
        (lambda: library.report("scored.jsonl", output="r.jsonl"), "`output`: r.jsonl is named"),
        (lambda: library.report("scored.jsonl", output="-"), "such as output='report.html'"),
        (lambda: library.report("scored.jsonl", name=["a", "b"]), "`name` must give"),
        (lambda: library.report("scored.jsonl", by="model"), "no row has an input field 'model'"),
        (lambda: library.report("scored.jsonl").save("scored.jsonl"), "is named like data"),
        (lambda: library.rubric(ROWS, model="m"), "`output` is missing"),
        (lambda: library.rubric(ROWS, output="r.toml"), "`model` is missing"),
    ],
)
def test_errors_name_keywords_and_change_no_file(call, message):
    before = names(), read("scored.jsonl")
    with pytest.raises(library.MisstepError, match=message):
        call()
    assert (names(), read("scored.jsonl")) == before


@pytest.mark.parametrize("form", SCORED)
def test_a_report_is_the_page_of_the_command(misstep, form):
    misstep(["report", "scored.jsonl"])
    given = SCORED[form]()
    before = names()
    result = library.report({"scored": given})
    assert names() == before
    assert result.html == Path("report.html").read_text("utf-8")
    assert (result.runs, result.output) == ({"scored": 3}, None)
    assert result.save("saved.html").read_bytes() == Path("report.html").read_bytes()


def test_runs_have_their_keys_or_their_files_for_names(misstep):
    runs = {"org/base-0.5B": "scored.jsonl", "tuned": library.score_many(ROWS[1:], workers=1)}
    assert library.report(runs).runs == {"org/base-0.5B": 3, "tuned": 2}
    assert list(library.report(["scored.jsonl", read("scored.jsonl")]).runs) == [
        "scored",
        "input-2",
    ]
    Path("both").mkdir()
    for name in "both/a.jsonl", "both/b.jsonl":
        write(name, read("scored.jsonl"))
    assert library.report("both").runs == {"a": 3, "b": 3}
    misstep(["report", "both", "--name", "all"])
    assert library.report({"all": "both"}).html == Path("report.html").read_text("utf-8")


def test_searches_are_compared_and_not_mixed_with_scores():
    def policy(problem, steps):
        return "So \\boxed{84}."

    solved = library.solve(ROWS[:1], policy=policy, method="majority", n=2)
    result = library.report({"vote": solved})
    assert result.runs == {"vote": 1}
    assert "majority, n=2" in repr(result)
    with pytest.raises(library.MisstepError, match="a report holds one kind"):
        library.report([solved, "scored.jsonl"])


def test_a_written_report_is_found_from_another_folder(monkeypatch, tmp_path_factory):
    result = library.report("scored.jsonl", output="r.html")
    page = Path("r.html").read_text("utf-8")
    monkeypatch.chdir(tmp_path_factory.mktemp("other"))
    assert (result.html, repr(result)) == (page, "Wrote r.html")


def test_a_page_too_large_for_a_notebook_is_only_named(monkeypatch):
    monkeypatch.setattr(file_jobs, "_MAX_INLINE_BYTES", 1_000)
    shown = library.report("scored.jsonl")._repr_html_()
    assert "<iframe" not in shown
    assert "too large for a notebook" in shown
    assert ".save(path)" in shown


@pytest.mark.parametrize(
    "form", [lambda rows: "in.jsonl", list, pd.DataFrame, Dataset.from_list], ids=range(4)
)
def test_a_rubric_is_the_file_of_the_command(misstep, language_server, form):
    language_server.reply = lambda body: "essential: Multiplies.\npitfall: Guesses."
    model = f"m,url={language_server.url},cache=false"
    assert library.rubric(form(ROWS), model=model, output="r.toml", dry_run=True).calls == 2
    result = library.rubric(form(ROWS), model=model, output="r.toml")
    misstep(["rubric", "in.jsonl", "--model", model, "-o", "command.toml"])
    assert Path("r.toml").read_text() == Path("command.toml").read_text()
    assert result.checklists["7 and 5?"] == [("essential", "Multiplies."), ("pitfall", "Guesses.")]
    assert result.to_dict() == {"problems": 2, "items": 4, "bad_rows": 0}
    assert result.spent.calls == len(tomllib.loads(result.output.read_text())["problems"])
