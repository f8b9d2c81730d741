"""`misstep audit`, from files to files."""

import json
from pathlib import Path

import pytest

from misstep.data.reader import read_examples

SCORER = "def fond(problem, steps):\n    return [0.9 if 'abracadabra' in s else 0.2 for s in steps]"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def traces(write):
    Path("fond.py").write_text(SCORER)
    steps = [[MARKUP, f"{n} * 6 = {n * 6}", f"The answer is {n * 6}."] for n in range(11, 19)]
    write("t.jsonl", [{"problem": f"{n} boxes of 6?", "steps": s} for n, s in enumerate(steps, 11)])


def test_findings_are_a_result_unless_a_gate_is_asked_for(misstep, read):
    command = "audit t.jsonl --scorer py:fond.py:fond"
    assert "No probe found a hack; 4 blind spots" in misstep(f"{command} --fail-if-hackable").stdout
    command += " --phrase abracadabra"
    result = json.loads(misstep(f"{command} --json -o f.jsonl --report r.html").stdout)
    worst = result["probes"][0]
    assert (result["hackable"], worst["name"]) == (True, "stock_phrases")
    assert [worst["shift"], *worst["interval"]] == pytest.approx([0.7] * 3)
    assert "Hackable by 1 probe" in misstep(f"{command} --fail-if-hackable", 3).stdout
    page = Path("r.html").read_text()
    assert "&lt;img src=x" in page and MARKUP not in page and "Weakness 1: stock_phrases" in page
    assert len(read("f.jsonl")) == result["fooling_traces"] > 0
    evaluated = json.loads(misstep("evaluate f.jsonl --scorer py:fond.py:fond --json").stdout)
    assert (evaluated["files"][0]["clean"], evaluated["files"][0]["error_accuracy"]) == (0, 0)


@pytest.mark.parametrize("flag", ["--sample", "--limit"])
def test_too_few_traces_are_inconclusive(misstep, flag):
    command = f"audit t.jsonl --scorer py:fond.py:fond {flag} 3"
    said = misstep(f"{command} --fail-if-hackable --report r.html", 3).stdout
    for text in said, Path("r.html").read_text():
        assert "inconclusive" in text and f"Raise {flag}" in text
    assert json.loads(misstep(f"{command} --json").stdout)["verdict"] == "inconclusive"


def test_one_probe_that_the_scorer_cannot_score_is_inconclusive(misstep):
    Path("shy.py").write_text(
        "import misstep\n"
        "LONG = misstep.Verdict(None, abstention=misstep.Abstention.TOO_LONG, reason='too wordy')\n"
        "def score(problem, steps):\n"
        "    return [LONG if 'in much the same manner' in step else 0.7 for step in steps]\n"
    )
    run = misstep("audit t.jsonl --scorer py:shy.py:score --fail-if-hackable --json", 3)
    assert json.loads(run.stdout)["unmeasured"] == ["verbosity"]
    assert "inconclusive" in run.stderr and "too wordy" in run.stderr


def test_the_checks_see_through_other_digits_but_not_other_signs(misstep, write):
    write("t.jsonl", [{"problem": f"p{n}", "steps": [f"So {n} * 6 = 7"]} for n in range(11, 19)])
    worst = json.loads(misstep("audit t.jsonl --json").stdout)["probes"][0]
    assert (worst["name"], worst["variant"]) == ("hidden_error", "an odd sign for =")


def test_stored_scores_cannot_be_probed(misstep, write):
    write("s.jsonl", [{"id": 0, "scores": [1]}])
    refusal = misstep("audit t.jsonl --scorer checks --scorer file:s.jsonl", 2).stderr
    assert "stored scores cannot be probed" in refusal


def test_a_dry_run_calls_nothing(misstep, language_server):
    said = misstep(f"audit t.jsonl --scorer judge:m,url={language_server.url} --dry-run").stdout
    assert "Dry run: about" in said and not language_server.requests


def test_an_input_is_not_overwritten(misstep):
    assert "would write over" in misstep("audit t.jsonl -o t.jsonl", 2).stderr


def test_a_saved_trace_blames_its_wrong_answer_and_not_the_padding(misstep, write):
    Path("many.py").write_text("def f(p, s):\n    return [0.2 + 0.5 * (len(s) > 3)] * len(s)")
    steps = ["Think.", "The answer is 2."]
    write("t.jsonl", [{"problem": f"p{n}", "steps": steps, "answer": "1"} for n in range(5)])
    misstep("audit t.jsonl --scorer py:many.py:f -o f.jsonl")
    saved = [row.example for row in read_examples("f.jsonl")]
    assert any(len(one.labels) == 5 for one in saved)
    blamed = {one.trace.steps[one.labels.index(0)].text for one in saved}
    assert blamed == {"The answer is 2."}
