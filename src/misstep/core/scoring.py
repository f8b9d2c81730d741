"""Scoring traces: ask the scorer, read its verdicts against a threshold, and aggregate them."""

import math
import numbers
from collections.abc import Sequence
from itertools import repeat

from misstep.core.aggregation import Aggregation, choose_aggregation
from misstep.core.contract import checked_info, checked_verdicts
from misstep.core.errors import UsageError
from misstep.core.scored import NO_FAULT, ScoredStep, ScoredTrace, Status, status_of
from misstep.core.scorer import Meaning, Scorer, ScorerInfo, Verdict
from misstep.core.trace import Step, Trace


def choose_threshold(info: ScorerInfo, threshold: float | None = None) -> float:
    """A step that scores below this is a fault. By default, the middle of the scorer's range."""
    low, high = info.range
    if threshold is None:
        bounded = math.isfinite(low) and math.isfinite(high)
        middle = (low + high) / 2 if bounded and info.meaning != Meaning.PROGRESS else 0.0
        return float(min(max(middle, low), high))
    if not (
        isinstance(threshold, (float, numbers.Real))
        and math.isfinite(threshold)
        and low <= float(threshold) <= high
    ):
        raise UsageError(
            f"the threshold must be a number from {low:g} to {high:g}, the range of scorer "
            f"{info.name}, not {threshold!r}"
        )
    return float(threshold)


def score_traces(
    traces: Sequence[Trace],
    scorer: Scorer,
    *,
    aggregate: str | Aggregation | None = None,
    threshold: float | None = None,
) -> list[ScoredTrace]:
    """Score one batch. Raises `ScorerError` if the scorer fails or breaks its contract."""
    info = checked_info(scorer)
    if not isinstance(aggregate, Aggregation):
        aggregate = choose_aggregation(info, aggregate)
    cut = choose_threshold(info, threshold)
    verdicts = checked_verdicts(scorer, traces, info)
    return list(map(scored_trace, traces, verdicts, repeat(aggregate), repeat(cut)))


def scored_trace(
    trace: Trace, verdicts: Sequence[Verdict], aggregate: Aggregation, threshold: float
) -> ScoredTrace:
    """A trace with its verdicts, which have been checked, read against a threshold."""
    steps = tuple(map(_join, trace.steps, verdicts, repeat(threshold)))
    return ScoredTrace(trace=trace, steps=steps, score=aggregate(verdicts))


def unjudged(step: Step) -> ScoredStep:
    return _join(step, Verdict(None), 0.0)


def _join(step: Step, verdict: Verdict, threshold: float) -> ScoredStep:
    return ScoredStep(
        text=step.text,
        start=step.start,
        end=step.end,
        score=verdict.score,
        status=status_of(verdict, threshold),
        reason=verdict.reason or _plain_reason(verdict, threshold),
        abstention=verdict.abstention,
        evidence=tuple(verdict.evidence),
        depends_on=tuple(verdict.depends_on),
        corrected_in=verdict.corrected_in,
        parts=verdict.parts,
        critique=verdict.critique,
        suggestion=verdict.suggestion,
        failure=verdict.failure,
    )


def _plain_reason(verdict: Verdict, threshold: float) -> str:
    """What can be said when the scorer gave only a number."""
    if verdict.depends_on and status_of(verdict, threshold) == Status.DEPENDENT:
        steps = ", ".join(str(step + 1) for step in verdict.depends_on)
        return f"uses a wrong value from step {steps}"
    if verdict.score is None:
        return str(verdict.abstention).replace("_", " ")
    if verdict.score >= threshold:
        return NO_FAULT
    short = f"{verdict.score:.3g}"
    shown = short if float(short) < threshold else repr(verdict.score)
    return f"scored {shown}, below the threshold of {threshold:g}"
