import io
from pathlib import Path

import pytest
from rich.console import Console

from misstep.app.tables.evaluation import evaluation_table
from misstep.core.errors import InputError, UsageError
from misstep.core.scorer import ScorerInfo, Verdict
from misstep.data.runner.paths import distinct_names


def printed(evaluation):
    console = Console(file=io.StringIO(), width=80)
    console.print(evaluation_table(evaluation))
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["data/gsm8k.json", "math.jsonl.gz", "v1.5.csv", "-"], ["gsm8k", "math", "v1.5", "stdin"]),
        (["a/test.json", "b/test.json", "a/dev.json"], ["a/test", "b/test", "dev"]),
        (["x.json", "x.csv", "x-2.json"], ["x", "x-3", "x-2"]),
        (["p/a/x.json", "q/a/x.json", "b/x.json"], ["a/x", "a/x-2", "b/x"]),
    ],
)
def test_names(files, names):
    assert distinct_names([Path(file) for file in files]) == names


def test_a_folder_stands_for_its_data_files(evaluate, write, labelled, tmp_path):
    for name in ("b.jsonl", "a.json", ".hidden.json", "LICENSE"):
        write(f"set/{name}", labelled(("0", 0), ("1", -1)))
    evaluation = evaluate(tmp_path / "set", tmp_path / "set/b.jsonl")
    assert [file.name for file in evaluation.files] == ["a", "b"]


def test_an_empty_folder_is_an_error(evaluate, tmp_path):
    with pytest.raises(InputError, match="the folder has no"):
        evaluate(tmp_path)


def test_a_file_without_labels_gets_one_message(evaluate, write):
    path = write("plain.jsonl", [{"problem": "p", "steps": ["1"]}] * 3)
    problems = []
    with pytest.raises(InputError, match=r"plain\.jsonl: no readable row has step labels"):
        evaluate(path, on_problem=problems.append)
    assert problems == []


def test_bad_and_unlabelled_rows_are_counted_and_named(evaluate, write, labelled):
    path = write("a.jsonl", labelled(("0", 0), ("1", None), ("1", -1), ("1", 7)))
    problems = []
    evaluation = evaluate(path, on_problem=problems.append)
    file = evaluation.to_json()["files"][0]
    assert (file["traces"], file["f1"], evaluation.bad_rows) == (2, 1, 1)
    assert file["left_out"] == {"no_scores": 0, "unlabelled": 1, "bad": 1}
    assert file["left_out_rows"]["unlabelled"] == [f"{path}:2"]
    assert sorted(problem.split(": ")[0] for problem in problems) == [f"{path}:2", f"{path}:4"]
    assert [problem.count(str(path)) for problem in problems] == [1, 1]
    assert "left out 1 unlabelled, 1 bad" in printed(evaluation)


@pytest.mark.parametrize(("veto", "error_accuracy"), [([], 0), (["checks"], 1)])
def test_rows_without_stored_scores_are_left_out(evaluate, write, veto, error_accuracy):
    rows = [
        {"id": name, "problem": name, "steps": [step], "label": label}
        for name, step, label in [("a", "2 + 2 = 5", 0), ("b", "Done.", -1), ("c", "Hmm.", 0)]
    ]
    scores = write("scores.jsonl", [{"id": "a", "scores": [0.9]}, {"id": "b", "scores": [0.9]}])
    files = write("some.jsonl", rows), write("other.jsonl", rows[2:])
    evaluation = evaluate(*files, scorers=[f"file:{scores}", *veto])
    some, other = evaluation.to_json()["files"]
    assert (some["traces"], some["left_out"]["no_scores"]) == (2, 1)
    assert some["error_accuracy"] == error_accuracy
    assert (other["traces"], other["f1"], other["coverage"]) == (0, None, None)
    assert printed(evaluation).count("left out 1 without stored scores") == 2


def test_stored_scores_that_match_no_row_are_an_error(evaluate, write, worked):
    scores = write("scores.jsonl", [{"id": "elsewhere", "scores": [1]}])
    with pytest.raises(UsageError, match=r"ids must match.*id t0"):
        evaluate(worked, scorers=[f"file:{scores}"])


def test_a_corrected_fault_is_still_the_predicted_first_error(evaluate, write):
    class Recovers:
        info = ScorerInfo("recovers")

        def score(self, traces):
            return [[Verdict(0.0, corrected_in=1), Verdict(1.0)]]

    path = write("a.jsonl", [{"problem": "p", "steps": ["Slip.", "Wait."], "label": 0}])
    assert evaluate(path, scorers=[Recovers()]).to_json()["files"][0]["error_accuracy"] == 1


def test_table_fits_80_columns_and_keeps_names_as_text(evaluate, worked, write, labelled):
    odd = write("[bold]x\x1b[2J.jsonl", labelled(("0", 0)))
    text = printed(evaluate(worked, odd))
    rows = [line.split() for line in text.splitlines()]
    assert ["scores_as_written", "25.0", "50.0", "33.3", "0.77", "83.3"] in rows
    assert ["always", '"no', 'error"', "0.0", "100.0", "0.0", "0.50", "100.0"] in rows
    assert "Mean F1 over the 1 of 2 files that have one" in text
    assert r"[bold]x\x1b[2J" in text
    assert "…" not in text
