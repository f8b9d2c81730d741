"""Runs through `score`, `filter` and `evaluate`."""

import hashlib
import json
import re
import runpy
from pathlib import Path

import pytest

from misstep.data.reader import read_examples
from misstep.data.stored.scored import read_scored, to_scored_trace

ROOT = Path(__file__).parents[2]
RUNS = ROOT / "examples" / "runs.jsonl"
SCORERS = """
from misstep import Evidence, ScorerInfo, Verdict

class Blames:
    info = ScorerInfo("blames")
    def score(self, traces):
        return [[self.judge(step) for step in trace.steps] for trace in traces]
    def judge(self, step):
        evidence = tuple(
            Evidence("rule", call.span, "", "", tool=call.name, rule="read-only")
            for call in step.calls if call.name in ("refund", "write_file")
        )
        return Verdict(0.0 if evidence else 1.0, evidence=evidence)

class Blind:
    info = ScorerInfo("blind")
    def score(self, traces):
        return [[float(trace.reference is None)] * len(trace.steps) for trace in traces]

class Sees(Blind):
    info = ScorerInfo("sees", reads_references=True)
"""


@pytest.fixture(autouse=True)
def scorers(folder):
    Path("of_runs.py").write_text(SCORERS)


def run(turns, result="Found.", **columns):
    messages = [{"role": "user", "content": f"Task {columns.get('query_index')}"}]
    for turn in range(turns):
        call = {"id": str(turn), "function": {"name": "look", "arguments": f'{{"n": {turn}}}'}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(turn), "content": result},
        ]
    return {"messages": messages, **columns}


def test_scored_runs_round_trip(misstep, read):
    said = misstep(f"score {RUNS} --scorer py:of_runs.py:Blames -o one.jsonl").output
    assert "Faults by tool: refund 4, write_file 1\nFaults by rule: read-only 5" in said
    misstep("score one.jsonl --scorer py:of_runs.py:Blames -o two.jsonl")
    assert read("one.jsonl") == read("two.jsonl")
    scored = [to_scored_trace(row) for row in read_scored("one.jsonl")]
    assert [each.trace for each in scored] == [item.example.trace for item in read_examples(RUNS)]
    [evidence] = scored[0].steps[2].evidence
    assert (evidence.tool, evidence.rule) == ("refund", "read-only")
    misstep("filter one.jsonl --min-coverage 0 -o back.jsonl")
    assert read("back.jsonl") == read(RUNS)


@pytest.mark.parametrize("scorer", ["Blind", "Sees"])
def test_the_documented_hash_is_the_recorded_one(misstep, read, write, scorer):
    page = (ROOT / "docs/reference/scored-files.md").read_text(encoding="utf-8")
    Path("documented.py").write_text(re.search(r"python\n(import hash.*?)```", page, re.DOTALL)[1])
    names = runpy.run_path("documented.py")
    twins = [run(1, result, passages=["é"], gold_steps=["Look."]) for result in ("a", "b")]
    write("in.jsonl", [*read(RUNS), *twins])
    misstep(f"score in.jsonl --scorer py:of_runs.py:{scorer} -o out.jsonl")
    rows = read("out.jsonl")
    assert [row["trace_sha256"] for row in rows] == list(map(names["trace_sha256"], rows))
    assert len({row["trace_sha256"] for row in rows}) == len(rows)
    digest = hashlib.sha256(SCORERS.encode()).hexdigest()
    assert rows[0]["scored_by"]["files"] == {"of_runs.py": digest}


@pytest.mark.parametrize("scorer", ["Blind", "Sees"])
def test_only_a_scorer_that_declares_it_sees_references(misstep, read, scorer):
    sees, flag = scorer == "Sees", f"--scorer py:of_runs.py:{scorer}"
    said = misstep(f"score in.jsonl {flag} -o out.jsonl").output
    row = read("out.jsonl")[0]
    assert (row["score"] == 0) is row["scored_by"].get("reads_references", False) is sees
    assert ("saw the reference" in said) is sees
    assert ("saw the reference" in misstep(f"evaluate in.jsonl {flag}").output) is sees
    result = json.loads(misstep(f"evaluate in.jsonl {flag} --json").stdout)
    assert result["reads_references"] is (result["files"][0]["clean_accuracy"] == 0) is sees


def test_a_huge_result_is_stored_once_and_a_long_run_is_scored(misstep, read, write):
    text = "Action: Search[a]\nObservation: {}\nAction: Search[b]\nObservation: {}\nThought: Done."
    rows = [run(1, "x " * 5_000_000), run(1000), {"response": text.format("a" * 999, "b" * 999)}]
    write("in.jsonl", rows)
    misstep("score in.jsonl --scorer py:of_runs.py:Blind -o out.jsonl")
    huge, _, react = Path("out.jsonl").read_text().splitlines()
    assert len(huge) < 10_010_000
    assert react.count("a" * 999) == react.count("b" * 999) == 1
    assert [len(row["steps"]) for row in read("out.jsonl")] == [1, 1000, 3]
    misstep("filter out.jsonl -o back.jsonl")
    assert read("back.jsonl") == rows


@pytest.fixture
def bench(write):
    """Of 8 labelled steps the judge rates 4 as people did, and of 3 first errors it finds 2."""
    people = [{"1": 1, "3": -1, "5": 1}, {"1": 0, "3": 1}, {"1": 1, "3": 0, "5": -1}]
    judge = [{"1": 1, "3": -1, "5": -1}, {"1": 0}, {"1": 1, "3": -1, "5": 0}]
    Path("bench").mkdir()
    keys = [{"query_index": number, "sample_index": 0} for number in range(3)]
    rows = [run(len(said), **key, step_labels=said) for key, said in zip(keys, people, strict=True)]
    write("bench/runs.jsonl", rows)
    judged = [key | {"step_labels": said} for key, said in zip(keys, judge, strict=True)]
    write("bench/judged.jsonl", judged[::-1])


def figures(metrics):
    return pytest.approx((metrics["step_accuracy"], metrics["first_error_accuracy"]))


@pytest.mark.usefixtures("bench")
def test_a_stored_judge_is_measured_in_three_classes(misstep):
    command = "evaluate bench --scorer file:bench/judged.jsonl"
    [file] = json.loads(misstep(f"{command} --json").stdout)["files"]
    assert figures(file) == (4 / 8, 2 / 3)
    assert figures(file["baselines"]["every_step_good"]) == (4 / 8, 1 / 3)
    assert re.search(r"every step is good +50\.0 +33\.3", misstep(command).output)


@pytest.mark.usefixtures("bench")
def test_judges_in_the_folder_are_shown_if_they_cover_the_runs(misstep, read, write):
    write("bench/partial.jsonl", read("bench/judged.jsonl")[:1])
    result = misstep("evaluate bench --scorer py:of_runs.py:Blind --json")
    [file] = json.loads(result.stdout)["files"]
    assert list(file["stored"]) == ["judged"]
    assert figures(file["stored"]["judged"]) == (4 / 8, 2 / 3)
    assert "partial.jsonl is not shown" in result.stderr


@pytest.mark.usefixtures("bench")
@pytest.mark.parametrize(
    ("ratings", "message"),
    [({"2": 1}, "message 2 of trace 0/0"), ({"1": 5}, "not 1, 0 or -1"), ({"a": 1}, "indices")],
)
def test_ratings_that_do_not_fit_are_an_error(misstep, write, ratings, message):
    write("other.jsonl", [{"id": "0/0", "step_labels": ratings}])
    said = misstep("evaluate bench --scorer file:other.jsonl", status=2).stderr
    assert message in " ".join(said.split())


def test_runs_in_files_of_their_own_are_counted_together(misstep, write):
    write("a.jsonl", [run(1, labels=[1]), run(1, labels=[1]), run(1, labels=[0])])
    write("b.jsonl", [run(1, mistake_step=1)])
    said = misstep("evaluate a.jsonl b.jsonl --scorer py:of_runs.py:Sees").output
    assert "over 4 traces: 50.0 (every step is good: 50.0)" in said
