"""An outcome scorer, which judges the whole trace, together with a step scorer.

With s for the steps' aggregate and o for the outcome's, both brought to 0..1:

- filter: o must reach its threshold, and then s ranks.
- sum: w·o + (1 − w)·s.
- cascade: no step may have a fault, and then o ranks.

The result is put on the last step, as the trace's value; earlier steps keep the step scorer's
verdicts. A trace that fails the gate keeps a sliver of its score, below that of any that passes. So
it has next to no vote, but if nothing passes the second scorer still decides. A trace that a search
may still extend has no outcome yet, and its value is s.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field

from misstep.core.aggregation import UNVERIFIED, Aggregation, unit_score
from misstep.core.budget import Cost
from misstep.core.contract import likely_cost, takes_batches, why_no_scores
from misstep.core.errors import UsageError
from misstep.core.failures import why_failed
from misstep.core.scored import ScoredStep, ScoredTrace
from misstep.core.scorer import Meaning, Scorer, ScorerInfo
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.scorers.config import BuildContext, ScorerConfig, Table
from misstep.scorers.kinds import build_part
from misstep.scorers.loaded import LoadedScorer

_GATE = 0.001
"""What passes scores from this up to 1 minus this, which leaves 0.5 where it was."""


class Combination(ScorerConfig):
    kind: str = "combine"
    how: Literal["filter", "sum", "cascade"]
    weight: float | None = Field(default=None, ge=0, le=1)
    """The outcome's share of a sum."""
    threshold: float | None = None
    """What an outcome must reach to pass a filter, on its scorer's own scale."""

    def of(self, steps: LoadedScorer, outcome: LoadedScorer, site: BuildContext) -> "Combined":
        for key, how in (("weight", "sum"), ("threshold", "filter")):
            if getattr(self, key) is not None and self.how != how:
                raise site.error(key, f"goes with {how}, not with {self.how}")
        try:
            outcome = outcome.with_settings(threshold=self.threshold)
        except UsageError as error:
            raise site.error("threshold", str(error)) from None
        return Combined(steps, outcome, self.how, 0.5 if self.weight is None else self.weight)


class CombineConfig(Combination):
    outcome: Table
    steps: Table = Field(default_factory=lambda: {"kind": "checks"})
    aggregate: str | None = None
    """That of the step scorer."""

    def build(self, site: BuildContext) -> Scorer:
        steps = LoadedScorer.of(build_part(self.steps, site.inside("steps")))
        outcome = LoadedScorer.of(build_part(self.outcome, site.inside("outcome")))
        try:
            steps = steps.with_settings(aggregate=self.aggregate)
        except UsageError as error:
            raise site.error("aggregate", str(error)) from None
        return self.of(steps, outcome, site)


class Combined:
    def __init__(self, steps: LoadedScorer, outcome: LoadedScorer, how: str, weight: float) -> None:
        self._steps, self._outcome, self._how, self._weight = steps, outcome, how, weight
        self.takes_batches = takes_batches(steps.scorer) and takes_batches(outcome.scorer)
        setting = f",weight={weight:g}" if how == "sum" else ""
        # All that changes scores is in the name, which rows record and --resume compares.
        name = f"{how}{setting} of outcome {_described(outcome)} and steps {_described(steps)}"
        reads = steps.scorer.info.reads_references or outcome.scorer.info.reads_references
        self.info = ScorerInfo(
            name, meaning=Meaning.VALUE, sees_later_steps=True, reads_references=reads
        )

    def has_scores(self, trace: Trace) -> bool:
        return self.why_no_scores(trace) is None

    def why_no_scores(self, trace: Trace) -> str | None:
        steps, outcome = self._steps.scorer, self._outcome.scorer
        return why_no_scores(steps, trace) or why_no_scores(outcome, trace)

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        return likely_cost(self._steps.scorer, traces) + likely_cost(self._outcome.scorer, traces)

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        outcomes = iter(self._outcome.score([trace for trace in traces if not trace.is_open]))
        return [
            self._so_far(steps) if steps.trace.is_open else self._verdicts(steps, next(outcomes))
            for steps in self._steps.score(traces)
        ]

    def _so_far(self, steps: ScoredTrace) -> list[Verdict]:
        verdicts = [self._kept(step) for step in steps.steps]
        if steps.score is None or verdicts[-1].abstention in UNVERIFIED:
            return verdicts
        if (value := _centred(steps.score, self._steps)) != Aggregation("last")(verdicts):
            fault = steps.first_uncorrected_error
            reason = f"steps {value:.3g}" if fault is None else f"step {fault + 1} has a fault"
            verdicts[-1] = _valued(verdicts[-1], value, reason)
        return verdicts

    def _verdicts(self, steps: ScoredTrace, outcome: ScoredTrace) -> list[Verdict]:
        verdicts = [self._kept(step) for step in steps.steps]
        if not verdicts:
            return []
        last = verdicts.pop()
        last = replace(last, parts={**last.parts, "steps": steps.score, "outcome": outcome.score})
        if why := next(filter(None, map(why_failed, outcome.steps)), ""):
            last = replace(last, failure=last.failure or f"outcome: {why}")
        if last.abstention in UNVERIFIED:
            return [*verdicts, last]
        if skipped := [i for i, step in enumerate(steps.steps) if step.abstention in UNVERIFIED]:
            return [*verdicts, _valued(last, 0.0, f"step {skipped[0] + 1} could not be scored")]
        return [*verdicts, _valued(last, *self._decide(steps, outcome))]

    def _decide(self, steps: ScoredTrace, outcome: ScoredTrace) -> tuple[float, str]:
        is_read = all(step.abstention not in UNVERIFIED for step in outcome.steps)
        given = outcome.score if is_read else None
        o = 0.0 if given is None else unit_score(given, self._outcome.scorer.info.range)
        s = _silence(steps) if steps.score is None else _centred(steps.score, self._steps)
        fault = steps.first_uncorrected_error
        said = "no outcome score" if given is None else f"outcome {given:.3g}"
        found = f"steps {s:.3g}" if fault is None else f"step {fault + 1} has a fault"
        if self._how == "sum":
            return min(self._weight * o + (1 - self._weight) * s, 1.0), f"{said}, {found}"
        if self._how == "cascade":
            return _gated(o, passes=fault is None), f"{found}, {said}"
        passes = given is not None and given >= self._outcome.threshold
        return _gated(s, passes=passes), f"{said}, {found if passes else 'so it is filtered out'}"

    def _kept(self, step: ScoredStep) -> Verdict:
        return Verdict(
            None if step.score is None else _centred(step.score, self._steps),
            reason=step.reason,
            abstention=step.abstention,
            evidence=step.evidence,
            depends_on=step.depends_on,
            corrected_in=step.corrected_in,
            parts=step.parts,
            critique=step.critique,
            suggestion=step.suggestion,
            failure=step.failure,
        )


def _valued(last: Verdict, value: float, reason: str) -> Verdict:
    own = f"{last.reason}; " if last.score is not None and last.score < 0.5 else ""
    return replace(last, score=value, reason=own + reason, abstention=None, corrected_in=None)


def _described(recipe: LoadedScorer) -> str:
    info, aggregation = recipe.scorer.info, recipe.aggregation
    usual = LoadedScorer.of(recipe.scorer)
    settings = []
    if aggregation != usual.aggregation:
        settings.append(" ".join([aggregation.name, *map(str, aggregation.weights or ())]))
    if recipe.threshold != usual.threshold:
        settings.append(f"threshold {recipe.threshold}")
    if info.range != (0, 1):
        settings.append(f"range {info.range[0]:g}:{info.range[1]:g}")
    return f"{info.name} ({', '.join(settings)})" if settings else info.name


def _centred(score: float, recipe: LoadedScorer) -> float:
    """From 0 to 1 with the threshold at 0.5, so that a fault stays a fault."""
    bounds = recipe.scorer.info.range
    unit, cut = unit_score(score, bounds), unit_score(recipe.threshold, bounds)
    if score < recipe.threshold:
        return min(unit / (2 * cut) if cut else 0.0, 0.5 - 1e-9)
    return 1.0 if cut == 1 else min(0.5 + (unit - cut) / (2 * (1 - cut)), 1.0)


def _silence(steps: ScoredTrace) -> float:
    """The least that a trace with no fault found can get.

    A scorer that finds nothing to check only refutes, so all such traces get 1 from it, and a
    trivially true step gains nothing over prose.
    """
    unscored = {step.abstention for step in steps.steps if step.score is None}
    return 1.0 if unscored == {Abstention.NOTHING_TO_CHECK} else 0.5


def _gated(score: float, *, passes: bool) -> float:
    return 0.5 + (score - 0.5) * (1 - 2 * _GATE) if passes else score * _GATE / 2
