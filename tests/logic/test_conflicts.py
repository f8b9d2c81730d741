"""What is said of a conflict, that its set of steps is the smallest, and that work is bounded."""

import multiprocessing
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product
from operator import eq, ge, gt, le, lt, ne
from re import findall

import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep.core.trace import Message, Step, ToolCall, Trace
from misstep.scorers.checks.logic import consistency
from misstep.scorers.checks.logic.consistency import check_consistency

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
HOLDS = {">": gt, "<": lt, "≥": ge, "≤": le, "=": eq, "≠": ne}


def verdicts(steps, problem=""):
    return check_consistency(Trace(problem, tuple(map(Step, steps))))


def blamed(steps):
    return [k for k, verdict in enumerate(verdicts(steps)) if verdict and verdict.score == 0]


def named_steps(text):
    return [int(number) - 1 for number in findall(r"step (\d+)", text)]


def test_the_reason_and_the_evidence_name_the_steps_and_mark_the_claim():
    steps = ["Bob is older than Cy.", "Di is tall.", "So Cy is older than Ann, and Di is tall."]
    result = misstep.score("Ann is older than Bob. Who is the oldest?", steps)
    assert result.first_error == 2
    assert result.steps[2].reason == (
        "the problem (Ann is older than Bob), step 1 (Bob is older than Cy) and "
        "step 3 (Cy is older than Ann) cannot all be true"
    )
    (evidence,) = result.steps[2].evidence
    assert (evidence.kind, evidence.found) == ("contradiction", "Cy is older than Ann")
    assert steps[2][slice(*evidence.span)] == evidence.found
    assert named_steps(evidence.expected) == [0]


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        (["A > B", "B > C", "C > D", "A > C", "D > A"], [2, 3, 4]),
        # Fewer steps, though more claims.
        (["A > B", "B > E", "A > C > D > E", "E > A"], [2, 3]),
        (["A > B", "A > B and B > C", "C > A"], [1, 2]),
        (["x > 1", "y > x", "y > 0", "y < 0"], [2, 3]),
    ],
)
def test_the_fewest_steps_are_named(steps, named):
    assert named_steps(verdicts(steps)[-1].reason) == named


def is_consistent(steps):
    links = [link for step in steps for link in step]
    return any(
        all(HOLDS[sign](values[a], values[b]) for (a, b), sign in links)
        for values in product(range(4), repeat=4)
    )


links = st.tuples(st.sampled_from([*combinations(range(4), 2)]), st.sampled_from("><≥≤≥≤≠="))


@seeded
@given(st.lists(st.lists(links, min_size=1, max_size=2), min_size=3, max_size=7))
def test_the_first_conflict_and_its_size_agree_with_brute_force(steps):
    texts = [". ".join(f"{'pqrs'[a]} {s} {'pqrs'[b]}" for (a, b), s in step) for step in steps]
    last = next((k for k in range(len(steps)) if not is_consistent(steps[: k + 1])), None)
    assert blamed(texts)[:1] == ([] if last is None else [last])
    if last is not None:
        named = named_steps(verdicts(texts)[last].reason)
        assert named[-1] == last and not is_consistent([steps[k] for k in named])
        for fewer in combinations(steps[:last], len(named) - 2) if named[1:] else ():
            assert is_consistent([*fewer, steps[last]])


@seeded
@given(st.lists(st.sampled_from([*'AB><=.,:\n$"(*', " is ", "not ", "older than ", " so ", "5"])))
def test_any_text_gives_spans_inside_the_step(pieces):
    text = "".join(pieces)
    result = misstep.score(text, ["A > B", text, f"{text}. B > A"])
    for step in result.steps:
        assert all(0 <= one.span[0] < one.span[1] <= len(step.text) for one in step.evidence)


def test_a_step_that_goes_on_from_a_conflict_depends_on_it():
    result = misstep.score("", ["A > B", "B > A", "So B > A.", "A > B"])
    assert [step.status for step in result.steps] == [
        "abstained",
        "fault",
        "dependent",
        "abstained",
    ]
    assert result.steps[2].depends_on == (1,)


@pytest.mark.parametrize(
    "correction",
    ["Wait, that's wrong.", "Actually, A > B.", "Hmm, that contradicts the first line."],
)
def test_a_conflict_that_is_taken_back_is_corrected(correction):
    result = misstep.score("", ["A > B", "B > A", correction])
    assert (result.steps[1].status, result.steps[1].corrected_in) == ("corrected", 2)
    assert result.first_uncorrected_error is None


@pytest.mark.parametrize(
    "first",
    [
        Step("A > B", replies=(Message("user", "Are you sure?"),)),
        Step("A > B", speaker="Ann"),
        Step("A > B. look()", calls=(ToolCall("look", "{}", span=(7, 13)),)),
    ],
)
def test_news_from_outside_may_change_a_mind(first):
    assert check_consistency(Trace("", (first, Step("B > A")))) == [None, None]


def test_a_cycle_of_a_thousand_steps_is_found():
    steps = [f"x_{{{k}}} > x_{{{(k + 1) % 1000}}}" for k in range(1000)]
    assert named_steps(verdicts(steps)[-1].reason) == list(range(1000))


def test_a_long_consistent_trace_asks_nothing_of_the_solver(monkeypatch):
    monkeypatch.setattr(consistency, "MAX_WORK", 0)
    pairs = (sorted(random.Random(k).sample(range(30), 2)) for k in range(200))
    steps = [f"Box {a} is heavier than box {b}. 0 < x < {a + 1}." for a, b in pairs]
    assert not any(verdicts(steps))


def test_past_the_limit_of_work_a_step_abstains(monkeypatch):
    monkeypatch.setattr(consistency, "MAX_WORK", 0)
    step = misstep.score("", ["A > B", "B > A"]).steps[1]
    assert step.abstention == "nothing_to_check" and "past the limit" in step.reason


def test_to_use_up_the_work_on_conflicts_does_not_pay(monkeypatch):
    monkeypatch.setattr(consistency, "MAX_WORK", 600)
    found = verdicts(["A > B", "B > A", "C > D", "D > C"])
    assert (found[1].score, found[3].abstention) == (0, "unreadable")


def test_z3_is_imported_only_for_a_possible_conflict():
    script = (
        "import sys, misstep\n"
        "for steps in (['A > B', 'B > C', 'A > C', 'It is not late.'], ['A > B', 'B > A']):\n"
        "    misstep.score('', steps); print('z3' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "True"]


def test_threads_and_forked_workers_give_the_same_verdicts():
    traces = [["A > B", "B > C", *["C > D"] * k, "C > A"] for k in range(8)]
    expected = [[k + 2] for k in range(8)]
    with ThreadPoolExecutor(4) as threads:
        running = threads.map(blamed, traces * 3)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(list(map(blamed, traces)) != expected), daemon=True
        )
        child.start()
        assert list(running) == expected * 3
    child.join(60)
    assert child.exitcode == 0
