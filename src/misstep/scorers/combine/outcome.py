"""`kind = "combine"`: an outcome scorer, which judges the whole trace, together with a step scorer.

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
from typing import Any, Literal

from pydantic import Field

from misstep.core import (
    UNVERIFIED,
    Abstention,
    Aggregation,
    Meaning,
    ScoredStep,
    ScoredTrace,
    Trace,
    UsageError,
    Verdict,
    unit_score,
    why_failed,
)
from misstep.scorers.combine.veto import Wrapper
from misstep.scorers.config import BuildContext, ScorerConfig
from misstep.scorers.loaded import LoadedScorer, NestedScorer, build_nested

_GATE = 0.001
"""What passes scores from this up to 1 minus this, which leaves 0.5 where it was."""


class Combined(Wrapper):
    """A step scorer's verdicts, with the trace's value from both scorers on the last step."""

    def __init__(self, steps: LoadedScorer, outcome: LoadedScorer, how: str, weight: float) -> None:
        self._steps, self._outcome, self._how, self._weight = steps, outcome, how, weight
        option = f",weight={weight:g}" if how == "sum" else ""
        name = f"{how}{option} of outcome {_described(outcome)} and steps {_described(steps)}"
        super().__init__(name, [steps.scorer, outcome.scorer], Meaning.VALUE, (0.0, 1.0))
        self.info = replace(self.info, sees_later_steps=True)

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


def _described(loaded: LoadedScorer) -> str:
    """Its name, with each setting that is not the default."""
    info, aggregation = loaded.info, loaded.aggregation
    usual = LoadedScorer.of(loaded.scorer)
    settings = []
    if aggregation != usual.aggregation:
        settings.append(" ".join([aggregation.name, *map(str, aggregation.weights or ())]))
    if loaded.threshold != usual.threshold:
        settings.append(f"threshold {loaded.threshold}")
    if info.range != (0, 1):
        settings.append(f"range {info.range[0]:g}:{info.range[1]:g}")
    return f"{info.name} ({', '.join(settings)})" if settings else info.name


def _centred(score: float, loaded: LoadedScorer) -> float:
    """`score` from 0 to 1 with the threshold at 0.5, so that a fault stays a fault."""
    bounds = loaded.info.range
    unit, cut = unit_score(score, bounds), unit_score(loaded.threshold, bounds)
    if score < loaded.threshold:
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


class Combination(ScorerConfig):
    """How the two scorers are combined: the keys that the setting `combine` takes too."""

    kind: str = "combine"
    how: Literal["filter", "sum", "cascade"]
    """`cascade`: the steps must pass, then the outcome ranks. `filter`: the outcome must pass, then
    the steps rank. `sum`: a weighted sum."""
    weight: float | None = Field(default=None, ge=0, le=1)
    """For `sum`: the outcome's share, from 0 to 1. The default is 0.5."""
    threshold: float | None = None
    """For `filter`: what the outcome must reach, on its scorer's own scale."""

    def check(self, context: BuildContext) -> None:
        for key, how in (("weight", "sum"), ("threshold", "filter")):
            if getattr(self, key) is not None and self.how != how:
                raise context.error(key, f"goes with {how}, not with {self.how}")


class CombineConfig(Combination):
    """`kind = "combine"`."""

    outcome: NestedScorer
    """The scorer of whole solutions."""
    steps: NestedScorer = Field(default={"kind": "checks"}, validate_default=True)
    """The scorer of steps."""
    aggregate: str | None = None
    """The aggregate of the step scorer."""

    def build(self, context: BuildContext) -> Combined:
        steps, outcome = build_nested(self.steps, context), build_nested(self.outcome, context)
        steps = _with_setting(steps, "aggregate", self.aggregate, context)
        outcome = _with_setting(outcome, "threshold", self.threshold, context)
        return Combined(steps, outcome, self.how, 0.5 if self.weight is None else self.weight)


def _with_setting(
    loaded: LoadedScorer, key: str, value: Any, context: BuildContext
) -> LoadedScorer:
    try:
        return loaded.with_settings(**{key: value})
    except UsageError as error:
        raise context.error(key, str(error)) from None
