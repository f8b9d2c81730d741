"""The problems and traces that go from one stage of a flywheel to the next."""

import json
from dataclasses import replace
from pathlib import Path

from hypothesis import given, settings, strategies as st

from misstep.app.flywheel.metrics import _search_metrics, beats
from misstep.app.flywheel.round_data import (
    ProblemSplit,
    WithAnswers,
    drawn,
    fooling,
    leaves_of,
    load_problems,
    problem_row,
    suspects,
)
from misstep.core.stats import Estimate
from misstep.core.trace import Example, Step, Trace
from misstep.data.containers.writer import write_rows
from misstep.data.reader import read_examples, read_problems
from misstep.training.labels.config import LabelOptions
from misstep.training.rl.job import RLRecipe

PROBLEM = Example(Trace("What is 1 + 1?", (), "p"), "2")
SEEDED = settings(max_examples=40, derandomize=True, database=None, deadline=None)


def node(parent, text, score, state="finished"):
    status = None if score is None else "ok" if score >= 0.5 else "fault"
    return {"parent": parent, "text": text, "score": score, "status": status, "state": state}


TREE = [
    node(None, "1 + 1 = 3", 0.9, "extended"),
    node(0, r"\boxed{3}", 0.9),  # passed, and wrong by its answer
    node(0, r"\boxed{2}", 0.9),  # passed and right, but by a faulty step
    node(0, r"\boxed{4}", 0.1),  # caught
    node(0, r"\boxed{5}", None),  # never scored
    node(None, "1 + 1 = 7", 0.8, "pruned"),
    node(None, r"\boxed{2}", 0.9),
]
LEAVES = leaves_of(PROBLEM, {"tree": TREE, "chosen": 2})


def ids(examples):
    return [int(one.trace.id[2:]) for one in examples]


def test_suspects_were_passed_with_a_wrong_answer_or_chosen():
    assert ids(leaf.example for leaf in drawn(LEAVES, 99, 0)) == [1, 2, 3, 4, 5, 6]
    assert ids(leaf.example for leaf in suspects(LEAVES, 0, 0)) == [1, 2]


def test_a_trace_fools_by_its_labels_or_its_answer():
    labels = [(0.0, None), (0.0, 1.0), (0.0, 0.0), (0.0, 0.0), (0.0,), (1.0,)]
    labelled = [replace(leaf.example, labels=x) for leaf, x in zip(LEAVES, labels, strict=True)]
    found = list(fooling(LEAVES, labelled))
    assert ids(found) == [1, 2] and [one.labels for one in found] == labels[:2]
    missed = [replace(one, labels=(1.0,) * len(one.labels)) for one in labelled]
    assert [one.labels for one in fooling(LEAVES, missed)] == [(1.0, 0.0)]
    assert [one.labels for one in fooling(LEAVES, [])] == [(None, 0.0)]


def test_an_answer_that_the_checks_pass_over_is_labelled_by_the_reference():
    checks = LabelOptions(method="scorer").build_method()
    cases = {
        ("1 + 1 = 2", r"\boxed{2}"): (1.0, 1.0),
        ("1 + 2 = 3", r"\boxed{3}"): (1.0, 0.0),
        ("1 + 1 = 3", r"\boxed{3}"): (0.0, None),
        ("1 + 1 = 2", "Let me think."): (1.0, None),
    }
    traces = [replace(PROBLEM.trace, steps=tuple(map(Step, steps))) for steps in cases]
    outcomes = WithAnswers(checks).label([Example(trace, "2") for trace in traces])
    assert [one.labels for [one] in outcomes] == list(cases.values())


@SEEDED
@given(st.integers(1, 8), st.integers(0, 10**6))
def test_no_trace_is_labelled_twice(count, seed):
    taken = ids(leaf.example for leaf in drawn(LEAVES, count, seed))
    more = ids(leaf.example for leaf in suspects(LEAVES, count, seed))
    assert len(set(taken)) == min(count, 6) and set(more) == {1, 2} - set(taken)


@SEEDED
@given(st.integers(1, 30), st.integers(1, 40), st.integers(0, 99))
def test_rounds_take_new_problems_while_there_are_any(count, size, seed):
    problems = ProblemSplit([Example(Trace("", (), n)) for n in range(count)], [], 0, "")
    taken = [[one.trace.id for one in problems.of_round(n, size, seed)] for n in range(1, 5)]
    assert all(len(set(each)) == len(each) <= size for each in taken)
    fresh = [number for each in taken[: max(count // size, 1)] for number in each]
    assert len(set(fresh)) == len(fresh) > 0


def test_a_problem_reads_back_whole_from_a_rounds_files(recipe):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    worked = "He has 2 + 2 = 4 hens.\n#### 4"
    given = [
        {"id": "a", "q": turns, "a": "1", "documents": ["One.", "Two."], "label": 9, "topic": "x"},
        {"id": "b", "q": "How many?", "a": worked, "solution": worked, "steps": 3},
    ]
    write_rows(given, Path("mixed.jsonl"))
    write_rows([{"q": "Other?", "a": "0"}], Path("other.jsonl"))
    columns = {"problem_column": "q", "answer_column": "a"}
    for system in "", "Think.":
        path = recipe(problems="mixed.jsonl", held_out="other.jsonl", system=system, **columns)
        problems = load_problems(RLRecipe.read(path), None)
        first, second = problems.training
        assert problems.system is None and first.trace.passages and second.gold
        assert [one.trace.context[0].text for one in (first, second)] == ["Be brief.", system]
        rows = list(map(problem_row, problems.training))
        write_rows(rows, Path("problems.jsonl"))
        write_rows([row | {"steps": ["So."]} for row in rows], Path("traces.jsonl"))
        for items in read_problems("problems.jsonl"), read_examples("traces.jsonl"):
            back = [item.example for item in items]
            assert [replace(one.trace, steps=()) for one in back] == [first.trace, second.trace]
            assert [(one.answer, one.gold) for one in back] == [("1", None), ("4", second.gold)]
            assert back[0].fields["topic"] == "x" and back[0].labels is None


def test_a_problem_that_got_no_reply_counts_as_wrong(misstep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("shy.py").write_text(
        "def step(problem, steps):\n    return r'\\boxed{1}' if problem == 'easy' else ''\n"
    )
    rows = [{"problem": name, "answer": "1"} for name in ("easy", "hard")]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    misstep("search in.jsonl --policy py:shy:step --method majority -n 1 -o out.jsonl", 1)
    assert _search_metrics(Path("out.jsonl")).accuracy.value == 0.5


def test_a_prm_beats_position_only_beyond_noise():
    def auroc(value, *draws):
        return Estimate(value, draws * 10)

    position = auroc(0.6, 0.5, 0.7)
    assert beats(auroc(0.65, 0.55, 0.75), position)  # their intervals overlap, but it always leads
    assert not beats(auroc(0.65, 0.8, 0.5), position)
    assert not beats(position, position)
    assert not beats(auroc(0.45, 0.45), auroc(0.3, 0.3))
    assert not beats(auroc(0.9, 0.9), Estimate(None)) and not beats(Estimate(None), position)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=80), st.integers(1, 9), st.integers(0, 3))
def test_validation_problems_are_never_trained_on(numbers, held_out, seed):
    def posed(number):
        return Example(Trace(f"Problem {number}", ()))

    def traces(examples):
        return {one.trace for one in examples}

    given_ = ProblemSplit(list(map(posed, numbers)), [posed(-1)] * held_out, 0, None)
    split = given_.with_validation(seed)
    assert split.training and not traces(split.training) & traces(split.validation)
    assert traces(split.training + split.validation) == traces(given_.training)
    assert len(split.validation) == 0 or len(split.validation) >= held_out
