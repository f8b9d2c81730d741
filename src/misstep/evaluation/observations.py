"""What the metrics need from a file's labelled traces, without their text.

Axes: T traces, S steps of all the traces laid end to end.
"""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from misstep.core.failures import is_undecided
from misstep.core.keys import problem_key
from misstep.core.scored import ScoredStep, ScoredTrace, Status
from misstep.core.verdict import Abstention
from misstep.data.layouts.labels import Neutral

NO_ERROR = -1
GOOD, NEUTRAL, WRONG = 1, 0, -1
_WRONG_BELOW = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Observations:
    """Labels, and the features that the trivial baselines may use."""

    problem_T: NDArray[np.int64]
    """Problems are numbered in the order of their hashes, so the order of rows changes nothing."""
    problem_count: int
    seed: int
    """Derived from the problems, so that files with the same problems are resampled together."""
    first_error_T: NDArray[np.int64]
    step_count_T: NDArray[np.int64]
    trace_S: NDArray[np.int64]
    position_S: NDArray[np.int64]
    length_S: NDArray[np.int64]
    labelled_S: NDArray[np.bool_]
    wrong_S: NDArray[np.bool_]
    rating_S: NDArray[np.int64]
    """`GOOD`, `NEUTRAL` or `WRONG`, wherever there is a label."""
    has_runs: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Predictions:
    """What a scorer or a baseline made of the observations."""

    hit_T: NDArray[np.float64]
    """1 where the first error, or its absence, was predicted; a chance for a random baseline."""
    score_S: NDArray[np.float64]
    scored_S: NDArray[np.bool_]
    match_S: NDArray[np.float64]
    """1 where the step was rated as its label rates it; a chance for a random baseline."""
    failed_T: NDArray[np.bool_] | None = None
    """Where the scorer failed on a step. Such a trace is never a hit for having no error."""


def observe(
    results: Iterable[tuple[ScoredTrace, Sequence[float | None]]], neutral_score: float = 0.5
) -> tuple[Observations, Predictions]:
    """Reduce a stream of scored traces, each with its step labels, to a few numbers a step."""
    problems, first_errors, step_counts, lengths = array("q"), array("q"), array("q"), array("q")
    hits, scores = array("d"), array("d")
    labelled, wrong, scored = array("b"), array("b"), array("b")
    ratings, matches, failed, has_runs = array("q"), array("d"), array("b"), False
    for trace, labels in results:
        has_runs |= trace.trace.is_agent_run
        is_wrong = [label is not None and label < _WRONG_BELOW for label in labels]
        first_error = is_wrong.index(True) if any(is_wrong) else None
        problems.append(int(problem_key(trace.trace)[:14], 16))  # as much as fits a signed integer
        first_errors.append(NO_ERROR if first_error is None else first_error)
        step_counts.append(len(trace.steps))
        failed.append(bool(trace.failed_steps))
        hits.append(trace.first_error == first_error and not (failed[-1] and first_error is None))
        wrong.extend(is_wrong)
        for step, label in zip(trace.steps, labels, strict=True):
            lengths.append(len(step.text))
            labelled.append(label is not None)
            scored.append(step.score is not None and not is_undecided(step))
            scores.append(step.score or 0.0)
            ratings.append(_labelled_rating(label))
            matches.append(_predicted_rating(step, neutral_score) == ratings[-1])

    hashes, problem_T = np.unique(np.array(problems), return_inverse=True)
    step_count_T = np.array(step_counts)
    trace_S = np.repeat(np.arange(len(step_count_T)), step_count_T)
    observations = Observations(
        problem_T=problem_T,
        problem_count=len(hashes),
        seed=int(np.bitwise_xor.reduce(hashes)),
        first_error_T=np.array(first_errors),
        step_count_T=step_count_T,
        trace_S=trace_S,
        position_S=np.arange(len(trace_S)) - (np.cumsum(step_count_T) - step_count_T)[trace_S],
        length_S=np.array(lengths),
        labelled_S=np.array(labelled, dtype=bool),
        wrong_S=np.array(wrong, dtype=bool),
        rating_S=np.array(ratings),
        has_runs=has_runs,
    )
    predictions = Predictions(
        match_S=np.array(matches),
        hit_T=np.array(hits),
        score_S=np.array(scores),
        scored_S=np.array(scored, dtype=bool),
        failed_T=np.array(failed, dtype=bool),
    )
    return observations, predictions


def _labelled_rating(label: float | None) -> int:
    if isinstance(label, Neutral):
        return NEUTRAL
    return WRONG if label is not None and label < _WRONG_BELOW else GOOD


def _predicted_rating(step: ScoredStep, neutral_score: float) -> int | None:
    """A check that finds nothing lets a step pass, but a missing score matches no label."""
    if is_undecided(step) or step.abstention == Abstention.NO_SCORE:
        return None
    if step.status in (Status.FAULT, Status.CORRECTED):
        return WRONG
    return NEUTRAL if step.score == neutral_score else GOOD
