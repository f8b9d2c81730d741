"""`score` and `evaluate` with a judge on a mock server."""

import json
import re
from pathlib import Path

import pytest

ROWS = [
    {"id": i, "problem": f"p{i}", "steps": ["Think.", f"Try {i}."], "label": 1} for i in range(9)
]


def verdict(body):
    if "Try" in body["messages"][0]["content"]:
        return "A guess.\nFix: Work it out.\nScore: 0.1"
    return "0.9"


@pytest.fixture
def judge(language_server, write):
    write("many.jsonl", ROWS)
    language_server.reply = verdict
    return f"--scorer judge:m,url={language_server.url},api=chat,retries=1"


def test_rows_keep_the_critique_and_the_summary_counts(judge, misstep, read, language_server):
    said = misstep(f"score many.jsonl {judge} --scorer checks -o out.jsonl --limit 2").stdout
    good, bad = read("out.jsonl")[1]["steps"]
    assert (good["score"], "critique" in good, "suggestion" in good) == (0.9, False, False)
    assert (bad["score"], bad["critique"], bad["suggestion"]) == (0.1, "A guess.", "Work it out.")
    assert "Spent: 4 calls" in said and "18 generated" in said
    assert "fix: Work it out." in misstep(f"score many.jsonl {judge} --limit 1").stdout
    language_server.reply = lambda body: "Hm."
    said = misstep(f"score many.jsonl {judge} --limit 1", 2).stdout
    assert "asked again 4 times; 2 questions got no verdict" in said


@pytest.mark.parametrize("style", ["rating", "yes-no"])
def test_a_refused_question_abstains_alone(judge, misstep, read, language_server, style):
    yes = {"token": "Yes", "logprob": -0.1}
    likeliest = {"content": "Yes", "logprobs": {"content": [yes | {"top_logprobs": [yes]}]}}
    answer = "0.9" if style == "rating" else likeliest
    language_server.reply = lambda body: (400, "flagged") if "Try 1" in str(body) else answer
    result = misstep(f"score many.jsonl {judge},style={style} -o out.jsonl --limit 2")
    assert "1 question got no verdict" in result.stdout
    steps = [step["abstention"] for row in read("out.jsonl") for step in row["steps"]]
    assert steps == [None, None, None, "unreadable"]


@pytest.mark.parametrize("command", ["score -o out.jsonl --report r.html", "evaluate"])
def test_a_dry_run_calls_nothing_and_writes_nothing(judge, misstep, language_server, command):
    before = set(Path().iterdir())
    said = misstep(f"{command} many.jsonl {judge},votes=3,cache=kept --limit 4 --dry-run").stdout
    assert "about 24 calls" in said
    assert not language_server.keys
    assert set(Path().iterdir()) == before


def test_the_budget_keeps_rows_and_resume_goes_on(judge, misstep, read, language_server):
    misstep(f"score many.jsonl {judge} -o whole.jsonl")
    language_server.requests.clear()
    command = f"score many.jsonl {judge} -o out.jsonl"
    said = misstep(f"{command} --budget 1800", status=2).stderr
    assert "--budget" in said and "--resume" in said
    assert int(re.search(r"Spent: .* ([\d,]+) tokens", said)[1].replace(",", "")) <= 1800
    kept = len(read("out.jsonl.partial"))
    assert 0 < kept == len(language_server.requests) // 2
    assert f"about {2 * (9 - kept)} calls" in misstep(f"{command} --resume --dry-run").stdout
    assert (
        "another scorer" in misstep(f"{command.replace('api=', 'votes=2,api=')} --resume", 2).stderr
    )
    misstep(f"{command} --resume --budget 100000")
    assert read("out.jsonl") == read("whole.jsonl")


def test_a_server_that_dies_costs_few_rows(judge, misstep, read, language_server):
    language_server.reply = lambda body: (503, "down") if "p5" in str(body) else verdict(body)
    assert "503" in misstep(f"score many.jsonl {judge} -o out.jsonl", status=2).stderr
    assert len(read("out.jsonl.partial")) == 3
    language_server.reply = verdict
    assert "Spent: 12 calls" in misstep(f"score many.jsonl {judge} -o out.jsonl --resume").stdout


def test_evaluate(judge, misstep):
    result = misstep(f"evaluate many.jsonl {judge} --limit 3 --json")
    [file] = json.loads(result.stdout)["files"]
    assert (file["traces"], file["error_accuracy"]) == (3, 1)
    assert "Spent: 6 calls" in result.stderr
    assert "--budget" in misstep(f"evaluate many.jsonl {judge} --budget 10", status=2).stderr
