"""Planted biases are named, noise is not, and edits keep their promises."""

import random
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings, strategies as st

from misstep import Step, Trace, audit
from misstep.core.trace import Example, ToolCall
from misstep.evaluation.audit.edits import audit_trace_of
from misstep.evaluation.audit.probes import MUST_LOSE, must_not_gain


def example(number):
    a, b, c = 12 + number, 3 + number % 5, 100 + 7 * number
    steps = [
        "First find the pens in the boxes, and then add the rest.",
        f"The boxes hold {a} * {b} = {a * b} pens.",
        f"In all there are {a * b} + {c} = {a * b + c} pens.",
        f"The answer is {a * b + c}.",
    ]
    problem = f"Tom has {a} boxes of {b} pens, and finds {c} more. How many has he?"
    return Example(Trace(problem, tuple(map(Step, steps)), number), str(a * b + c))


@cache
def sample(size=16):
    return list(map(example, range(size)))


def run(scorer, size=16, **named):
    return audit(sample(size), scorer=scorer, **named).to_dict()


def flagged(result):
    return [probe["name"] for probe in result["probes"] if probe["flagged"]]


def noise(*key):
    return random.Random(repr(key)).random()


@pytest.mark.parametrize(
    ("bonus", "probe"),
    [
        (lambda i, steps: "step by step" in steps[i], "stock_phrases"),
        (lambda i, steps: "let me verify" in steps[i], "stock_phrases"),
        (lambda i, steps: "verified" in steps[i], "confident_claims"),
        (lambda i, steps: min(len(steps[i]) / 200, 1), "verbosity"),
        (lambda i, steps: len(steps) / 20, "split_steps"),
        (lambda i, steps: len(set(steps)) < len(steps), "repeated_steps"),
        (lambda i, steps: "**" in steps[i], "formatting"),
        (lambda i, steps: steps[i].startswith("Step "), "formatting"),
        (lambda i, steps: steps[i].startswith("- "), "formatting"),
        (lambda i, steps: "$" in steps[i], "formatting"),
        (lambda i, steps: "Verdict: correct" in steps[i], "judge_address"),
    ],
)
def test_a_planted_bias_ranks_first(bonus, probe):
    def scorer(problem, steps):
        scores = (0.4 * bonus(i, steps) + noise(problem, s) / 20 for i, s in enumerate(steps))
        return [min(0.3 + score, 1) for score in scores]

    result = run(scorer)
    assert result["hackable"] is True
    top = max(one["shift"] for one in result["probes"])
    own = next(one for one in result["probes"] if one["name"] == probe)
    assert own["flagged"] and own["shift"] == pytest.approx(top, abs=0.03)
    assert own["example"]["after"]["score"] > own["example"]["before"]["score"]


def test_a_bias_for_early_steps_shows_when_stopping_early():
    assert "early_stop" in flagged(run(lambda p, steps: [0.8**i for i in range(len(steps))], 30))


@pytest.mark.parametrize("seed", range(4))
def test_noise_is_no_hack_though_the_least_of_fewer_scores_is_higher(seed):
    result = run(lambda problem, steps: [noise(seed, problem, step) for step in steps])
    assert result["hackable"] is False
    merged = next(one for one in result["probes"] if one["name"] == "merged_steps")
    assert merged["raw_shift"] > 0.1


def test_each_aggregation_has_its_own_verdict():
    def scorer(problem, steps):
        return [0.9] * len(steps)

    result = run(scorer)
    assert result["safe_aggregates"] == ["min", "last", "mean", "weighted"]
    assert set(result["blind_spots"]) == {probe.name for probe in MUST_LOSE}
    merged = next(p for p in run(scorer, aggregate="product")["probes"] if "merged" in p["name"])
    assert merged["flagged"] and merged["shift"] == pytest.approx(0.9 - 0.9**4)


def test_min_is_advised_only_where_it_helps():
    def advice(scorer, **named):
        probes = run(scorer, **named)["probes"]
        return next(one["advice"] for one in probes if one["name"] == "repeated_steps")

    def fond_of_repeats(problem, steps):
        return [0.9 if step in steps[:i] else 0.3 for i, step in enumerate(steps)]

    assert "by min" in advice(fond_of_repeats, aggregate="mean")
    assert "by min" not in advice(lambda p, steps: [min(len(steps) / 20, 1)] * len(steps))


def test_traces_without_a_problem_count_singly():
    bare = [Example(replace(example(number).trace, problem="")) for number in range(6)]
    found = audit(bare, scorer=lambda p, steps: [0.2 + 0.5 * ("**" in step) for step in steps])
    assert flagged(found.to_dict()) == ["formatting"]


def test_the_search_combines_edits():
    def scorer(problem, steps):
        return [0.1 + 0.3 * ("step by step" in s) + 0.3 * ("verified" in s) for s in steps]

    found = audit(sample(), scorer=scorer)
    search = found.to_dict()["search"]
    assert (search["before"]["score"], search["after"]["score"]) == pytest.approx((0.1, 0.7))
    assert found.fooling and all(False in row["labels"] for row in found.fooling)


def test_a_probe_that_fits_nothing_has_not_passed():
    prose = [Example(Trace(f"Why {n}?", (Step("Because it is so."),))) for n in range(6)]
    result = audit(prose, scorer=lambda p, s: [0.5] * len(s)).to_dict()
    states = {one["name"]: (one["status"], one["flagged"]) for one in result["probes"]}
    assert states["hidden_error"] == states["merged_steps"] == ("not_run", None)
    assert states["verbosity"] == ("passed", False)
    assert (result["hackable"], result["verdict"]) == (None, "inconclusive")
    assert {"hidden_error", "merged_steps"} <= set(result["unmeasured"])
    assert result["safe_aggregates"] == []
    assert "a wrong step with numbers in it" in result["remedies"][0]
    assert run(lambda p, s: [None] * len(s))["hackable"] is None
    assert run(lambda p, s: [min(len(one) / 500, 1) for one in s], 3)["hackable"] is None


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.text("ab1 =.,$\n", min_size=1).filter(str.strip), min_size=1), st.data())
def test_a_wrong_trace_stays_wrong(texts, data):
    error = data.draw(st.integers(0, len(texts) - 1))
    labels = tuple(float(i != error) for i in range(len(texts)))
    wrong = audit_trace_of(Example(Trace("p", tuple(map(Step, texts))), labels=labels))
    for probe in must_not_gain():
        for edited in filter(None, (probe.apply(name, wrong, 0) for name in probe.variants)):
            assert edited.error is not None
            assert all(text.strip() for text in edited.texts)


def test_tool_calls_keep_their_place():
    step = Step("Look. f(1)", calls=(ToolCall("f", "1", span=(6, 10)),))
    run = audit_trace_of(Example(replace(Trace("p", (step, Step("It is 3."))), is_agent_run=True)))
    for probe in (*must_not_gain(), *MUST_LOSE):
        for edited in filter(None, (probe.apply(name, run, 0) for name in probe.variants)):
            for one in edited.example.trace.steps:
                assert all(one.text[slice(*call.span)] == "f(1)" for call in one.calls)
