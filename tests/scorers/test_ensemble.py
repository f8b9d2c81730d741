"""Weighing several scorers into one, and who is shown a reference."""

import math
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep import Abstention, Evidence, Meaning, MisstepError, ScorerInfo, Step, Trace, Verdict
from misstep.core.budget import Cost
from misstep.core.contract import checked_verdicts
from misstep.core.trace import Example
from misstep.scorers.combine.ensemble import Ensemble, EnsembleMember
from misstep.scorers.combine.outcome import Combined
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.specs import load_scorer
from misstep.scorers.stored import ColumnScorer

TRACE = Trace("p", (Step("one step"),), id=3)
NOTHING, UNREADABLE, TIMED_OUT, TOO_LONG, NO_SCORE = Abstention


class Fixed:
    def __init__(self, given, **declared):
        if isinstance(given, Abstention):
            given = Verdict(None, abstention=given)
        self.verdict = given if isinstance(given, Verdict) else Verdict(given)
        self.info, self.references = ScorerInfo("fixed", **declared), []

    def likely_cost(self, traces):
        self.references += [trace.reference for trace in traces]
        return Cost(calls=len(traces))

    def score(self, traces):
        self.references += [trace.reference for trace in traces]
        return [[self.verdict] for _ in traces]


def weighted(first, second):
    first, second = (one if hasattr(one, "info") else Fixed(one) for one in (first, second))
    return Ensemble([EnsembleMember("a", 3, first), EnsembleMember("b", 1, second)])


def weigh(first, second):
    return checked_verdicts(weighted(first, second), [TRACE])[0][0]


def recipe(parts):
    Path("r.toml").write_text(f'format_version = 1\n[scorer]\nkind = "ensemble"\nparts = [{parts}]')
    return "r.toml"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (0.8, 0.4, 0.7),
        (0.8, NOTHING, 0.8),
        (0.8, UNREADABLE, 0.6),
        (0.8, NO_SCORE, 0.6),
        (0.8, TOO_LONG, TOO_LONG),
        (TIMED_OUT, 0.0, TIMED_OUT),
        (NOTHING, UNREADABLE, UNREADABLE),
        (NOTHING, NO_SCORE, NO_SCORE),
        (NOTHING, NOTHING, NOTHING),
        (Fixed(8, range=(0, 10)), Fixed(0, range=(-math.inf, math.inf)), 0.725),
        (
            Fixed(0, range=(-1, 4), meaning="progress"),
            Fixed(-2, range=(-2, 1), meaning="progress"),
            -0.25,
        ),
    ],
)
def test_cases(first, second, expected):
    verdict = weigh(first, second)
    assert (verdict.abstention or verdict.score) == pytest.approx(expected)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(0, 1), st.floats(0, 1), st.sampled_from([UNREADABLE, NO_SCORE]))
def test_abstaining_does_not_pay(first, second, why):
    score = weigh(first, second).score
    assert min(first, second) <= score <= max(first, second)
    assert weigh(first, why).score <= score


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("mean", 0.7), ("min", 0.5), ("mean-less-spread", 0.5), ("log-odds", 0.75)],
)
def test_rules(rule, expected):
    shares = [EnsembleMember("a", 1, Fixed(0.9)), EnsembleMember("b", 1, Fixed(0.5))]
    [[verdict]] = Ensemble(shares, rule).score([TRACE])
    assert (verdict.score, verdict.parts["spread"]) == pytest.approx((expected, 0.2))


def test_parts_and_what_pulls_the_score_down():
    claim, other = Evidence("sum", (0, 3), "84", "86"), Evidence("style", (4, 8), "x", "y")
    high = Verdict(0.9, reason="fine", evidence=(other,), parts={"vote 1": 1.0}, critique="Hm.")
    verdict = weigh(high, Verdict(0.6, reason="86 is not 84", evidence=(claim,)))
    assert (verdict.reason, verdict.evidence) == ("b 0.6: 86 is not 84", (claim,))
    parts = {"a": 0.9, "b": 0.6, "a.vote 1": 1, "spread": 0.3 * math.sqrt(3) / 4}
    assert (verdict.parts, verdict.critique) == (pytest.approx(parts), "Hm.")
    assert weigh(0.2, UNREADABLE).reason == "a 0.2; b abstained: unreadable"


def test_a_correction_excuses_no_other_fault():
    assert weigh(Verdict(0, corrected_in=0), 0.9).corrected_in == 0
    assert weigh(Verdict(0, corrected_in=0), 0.1).corrected_in is None


@pytest.mark.parametrize(
    "join", [weighted, lambda a, b: Combined(LoadedScorer.of(a), LoadedScorer.of(b), "sum", 0.5)]
)
def test_only_a_part_that_declares_it_sees_the_reference(join):
    reading, blind = Fixed(1, reads_references=True), Fixed(1)
    both, trace = join(reading, blind), Example(TRACE, answer="7").with_reference()
    LoadedScorer.of(both).score([trace])
    assert both.likely_cost([trace]).calls == 2
    assert (reading.references, blind.references) == ([trace.reference] * 2, [None] * 2)
    assert not join(blind, blind).info.reads_references


def test_a_column_is_found_beside_a_reference():
    example = Example(TRACE, answer="7", fields={"reward": 0.2})
    both = weighted(Fixed(1, reads_references=True), ColumnScorer("reward", ScorerInfo("column")))
    assert both.score([LoadedScorer.of(both).trace_of(example)])[0][0].score == pytest.approx(0.8)


def test_a_recipe(folder):
    Path("s.jsonl").write_text('{"id": "x", "scores": [0.6, 0.9]}')
    path = recipe(
        '{scorer = {kind = "checks"}, weight = 2},'
        '{scorer = {kind = "file", path = "s.jsonl"}, name = "prm"}'
    )
    result = misstep.score("p", ["Think.", "14 × 6 = 86"], scorer=path, id="x")
    assert [step.score for step in result.steps] == pytest.approx([0.6, 0.3])
    assert result.steps[1].reason == "checks 0: 14 × 6 is 84, not 86"
    assert result.steps[0].parts == {"checks": None, "prm": 0.6, "spread": 0}
    scorer = load_scorer([path]).scorer
    assert scorer.why_no_scores(TRACE) == "scorer file:s.jsonl has no scores for the id 3"
    assert scorer.info.meaning == Meaning.VALIDITY


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ("", "scorer.parts: "),
        ('"checks"', r"parts\[1\]: must be a table"),
        ('{kind = "checks"}', r"parts\[1\].kind: unknown key; the keys here are scorer, weight"),
        ('{scorer = {kind = "chess"}}', r"parts\[1\].scorer.kind: unknown kind"),
        ('{scorer = {kind = "checks"}, weight = 0}', r"parts\[1\].weight: must be greater"),
        ('{scorer = {kind = "checks"}, weight = nan}', r"parts\[1\].weight"),
        ('{scorer = {kind = "checks"}},' * 2, r"parts\[2\].name: 'checks' came before"),
        (
            '{scorer = {kind = "checks"}}, {scorer = {kind="column", name="v", meaning="value"}}',
            "cannot mix meanings: checks scores validity, but column scores value",
        ),
    ],
)
def test_mistakes(folder, parts, message):
    with pytest.raises(MisstepError, match=message):
        load_scorer([recipe(parts)])
