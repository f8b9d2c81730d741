"""What holds for every method."""

import random
import sys
from itertools import pairwise

import pytest
from hypothesis import given, settings, strategies as st

from misstep import Abstention, ScorerInfo, Verdict
from misstep.core.language import likely_tokens
from misstep.search.config import METHODS

GUIDED = [method for method in METHODS if method != "majority"]
STEPWISE = ["beam", "dvts", "mcts", "particles", "revise"]


def accuracy(rows):
    return sum(row["correct"] for row in rows) / len(rows)


@pytest.mark.parametrize("method", GUIDED)
def test_the_checks_beat_majority_vote_with_no_more_tokens(search, sums, method):
    rows = search.many(*sums, method, n=8, vs_majority=True)
    assert accuracy(rows) >= (0.95 if method in STEPWISE else 0.75)
    assert accuracy([row["majority"] for row in rows]) <= 0.5
    for row in rows:
        one_more = row["majority"]["tokens"] / row["majority"]["samples"] * 1.2
        assert row["tokens"] <= row["majority"]["tokens"] < row["tokens"] + one_more


@pytest.mark.parametrize("method", METHODS)
def test_a_row_depends_on_its_seed_and_not_on_its_neighbours(search, sums, method):
    policy, problems = sums
    rows = search.many(policy, problems[:6], method, n=4)
    assert search.many(policy, problems[:2], method, n=4) == rows[:2]
    others = search.many(policy, problems[:6], method, n=4, seed=1)
    assert [row["tree"] for row in others] != [row["tree"] for row in rows]


@pytest.mark.parametrize("method", METHODS)
def test_calls_are_batched_across_problems(search, sums, method):
    class Scorer:
        info, most = ScorerInfo("flat"), 0

        def score(self, traces):
            self.most = max(self.most, len({trace.problem for trace in traces}))
            return [[Verdict(0.9)] * len(trace.steps) for trace in traces]

    search.many(*sums, method, scorer := Scorer(), n=4)
    assert max(len({r.trace.id for r in batch}) for batch in search.policy.batches) >= 4
    assert scorer.most >= 4 or method == "majority"


@pytest.mark.parametrize("method", GUIDED)
def test_a_finished_trace_beats_a_better_unfinished_one(search, in_turn, looked_up, method):
    policy = in_turn({"": [r"\boxed{1}", "on"], "on": ["on"]})
    scorer = looked_up({"on": 0.9, r"\boxed{1}": 0.2})
    row = search(policy, method, scorer, n=4, max_steps=4)
    assert (row["answer"], row["finished"]) == ("1", True)


@pytest.mark.parametrize("method", GUIDED)
def test_a_trivially_true_step_does_not_outrank_prose(search, in_turn, method):
    script = {"": ["Think.", "1 + 1 = 2"], "Think.": [r"\boxed{x}"], "1 + 1 = 2": [r"\boxed{y}"]}
    row = search(in_turn(script), method, n=4, problem="Add 14 and 6.", seed=1)
    assert row["answer"] == "x"


def test_repeating_a_trivial_step_wins_no_place_in_the_beam(search, in_turn):
    script = {"": ["1 + 1 = 2"] * 3 + ["Think."], "Think.": [r"\boxed{x}"]}
    assert search(in_turn(script), "beam", n=4, problem="Add 14 and 6.")["answer"] == "x"


@pytest.mark.parametrize("method", GUIDED)
@pytest.mark.parametrize("why", [Abstention.TOO_LONG, Abstention.TIMED_OUT, Abstention.UNREADABLE])
def test_a_step_that_cannot_be_scored_does_not_pay(search, in_turn, looked_up, method, why):
    script = {
        "": ["murk", "murk", "murk", "plain"],
        "murk": [r"\boxed{1}"],
        "plain": [r"\boxed{2}"],
    }
    table = {"murk": Verdict(None, abstention=why), "plain": 0.6, r"\boxed{1}": 1, r"\boxed{2}": 1}
    assert search(in_turn(script), method, looked_up(table), n=4)["answer"] == "2"


@pytest.mark.parametrize("method", ["best-of-n", "weighted", "beam", "dvts", "mcts", "revise"])
def test_a_guess_with_nothing_to_check_loses_a_tie_to_checked_work(search, in_turn, method):
    texts = [r"Surely \boxed{x}.", r"14 + 6 = 20, so \boxed{20}."]
    row = search(in_turn({"": texts}), method, n=4, problem="Add 14 and 6.")
    assert row["answer"] == "20"
    assert row["agreement"] == 0.5


@pytest.mark.parametrize(
    "method", ["best-of-n", "weighted", "beam", "dvts", "mcts", "particles", "revise"]
)
@pytest.mark.parametrize(("a", "b"), [(14, 6), (2, 2)])
def test_a_common_guess_does_not_outvote_checked_work(search, in_turn, method, a, b):
    work, more = f"{a} + {b} = {a + b}", [f"Look again, {word}." for word in "abcdef"]
    script = {"": [r"Surely \boxed{x}."] * 3 + [work], more[-1]: [rf"\boxed{{{a + b}}}"]}
    script |= {step: [following] for step, following in pairwise([work, *more])}
    for seed in range(4):
        row = search(in_turn(script), method, n=4, problem=f"What is {a} + {b}?", seed=seed)
        assert row["answer"] == str(a + b)


def test_a_guess_still_wins_a_weighted_vote_over_refuted_or_trivial_work(search, in_turn):
    texts = [r"14 + 6 = 21, so \boxed{21}.", r"1 + 1 = 2, so \boxed{y}.", *[r"\boxed{x}"] * 2]
    assert search(in_turn({"": texts}), "weighted", n=4, problem="Add 14 and 6.")["answer"] == "x"


@pytest.mark.parametrize("method", ["majority", "beam"])
def test_huge_steps_fill_the_context_of_a_function(search, monkeypatch, method):
    monkeypatch.setattr("misstep.models.policies.function.MAX_CHARS", 2_500)
    row = search(lambda problem, steps: "word " * 200, method, n=2)
    assert (len(row["steps"]), row["finished"], row["stopped"]) == (2, False, "context")


def erratic(problem, steps):
    kind = random.choices(["same", "new", "box", "empty", "long"], [3, 3, 2, 0.5, 0.5])[0]
    texts = {"same": "again", "box": rf"\boxed{{{random.randint(1, 3)}}}", "empty": " "}
    return texts.get(kind, f"idea {random.randint(0, 99)} " * (40 if kind == "long" else 1))


def moody(problem, steps):
    return [random.Random(step).choice([None, 0.0, 0.3, 0.7, 1.0]) for step in steps]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    method=st.sampled_from(METHODS),
    n=st.integers(1, 9),
    width=st.integers(1, 5),
    max_steps=st.integers(1, 6),
    budget=st.none() | st.integers(1, 300),
    leaf_value=st.sampled_from(["rollout", "scorer"]),
    seed=st.integers(0, 1000),
)
def test_any_search_keeps_the_rules(search, method, budget, **others):
    written, scored = [], []

    def policy(problem, steps):
        assert not any("boxed" in step for step in steps)
        assert len(steps) < others["max_steps"]
        written.append(erratic(problem, steps))
        return written[-1]

    def scorer(problem, steps):
        scored.append(tuple(steps))
        return moody(problem, steps)

    row = search(policy, method, scorer, tokens_per_problem=budget, **others)
    if "error" in row:
        assert not "".join(written).strip()
        return
    tree = row["tree"]
    assert row["tokens"] <= min(budget or sys.maxsize, sum(map(likely_tokens, written)))
    assert row["finished"] == any(node["state"] == "finished" for node in tree)
    assert row["finished"] == (row["answer"] is not None) == (row["stopped"] is None)
    assert sum(node["samples"] for node in tree) <= len(written)
    assert len(scored) <= len(tree)
    path, index = [], row["chosen"]
    while index is not None:
        path, index = [tree[index]["text"], *path], tree[index]["parent"]
    assert path == row["steps"]


@pytest.mark.parametrize("method", METHODS)
def test_a_tight_budget_still_ends_in_an_answer(search, sums, method):
    rows = search.many(*sums, method, n=8, tokens_per_problem=70)
    assert all(row["tokens"] <= 70 for row in rows)
    assert sum(row["finished"] for row in rows) >= 18


@pytest.mark.parametrize("method", ["weighted", "beam", "particles", "mcts"])
def test_the_work_of_a_search_grows_in_step_with_its_nodes(search, method):
    """Counted in function calls, which a busy machine does not change.

    Both sizes fill whole levels of MCTS's tree, so that as large a share of its nodes is scored.
    """

    def policy(problem, steps):
        number = random.getrandbits(40)
        return rf"\boxed{{{number}}}" if len(steps) == 9 else f"idea {number}"

    def calls_per_node(n):
        calls = 0

        def count(*_):
            nonlocal calls
            calls += 1

        sys.setprofile(count)
        try:
            row = search(policy, method, moody_but_clean, n=n)
        finally:
            sys.setprofile(None)
        return calls / len(row["tree"])

    calls_per_node(4)
    assert calls_per_node(340) < 1.3 * calls_per_node(20)


def moody_but_clean(problem, steps):
    return [0.5 + sum(map(ord, step)) % 50 / 100 for step in steps]
