"""The pairs of one problem."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import NamedTuple

from misstep.core.errors import UsageError
from misstep.core.scored import ScoredTrace, Status
from misstep.models.transcript import turns_of
from misstep.search.ranking import is_idle, rank_rivals
from misstep.training.pairs.branches import at_most, forks
from misstep.training.pairs.candidates import Candidate
from misstep.training.pairs.messages import exchanges

# How rival traces, or rival next steps, stand. Their ranks are those of a search.


Bounds = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Standing:
    """A text's number on each side of a pair; None where its number cannot put it on that side."""

    as_chosen: float | None
    as_rejected: float | None
    correct: bool | None = None


def of_trace(candidate: Candidate, bounds: Bounds) -> Standing:
    return _standing(candidate.scored, candidate.correct, bounds)


def of_step(candidate: Candidate, index: int, bounds: Bounds) -> Standing:
    """By the step's own score. The steps before it count as given, like the problem."""
    scored = candidate.scored
    step, trace, earlier = scored.steps[index], scored.trace, candidate.texts[:index]
    told = "".join(turn.given for turn in turns_of(trace)[: index + 1]) + trace.problem
    given = "\n".join([told, *earlier])
    alone = ScoredTrace(trace=replace(trace, problem=given), steps=(step,), score=step.score)
    standing = _standing(alone, candidate.correct, bounds)
    if trace.steps[index].calls and step.status == Status.OK and step.text not in earlier:
        return replace(standing, as_chosen=step.score)  # the numbers in a call are no trivial sum
    so_far = replace(scored, trace=replace(trace, problem=told), steps=scored.steps[: index + 1])
    if step.status != Status.OK or is_idle(so_far):
        return replace(standing, as_chosen=None)
    return standing


def _standing(scored: ScoredTrace, correct: bool | None, bounds: Bounds) -> Standing:
    """A score that a search borrows or makes up, for want of one, shows no preference.

    Nor does a trace with a fault win by its score, since padding raises a mean.
    """
    (rank,) = rank_rivals([scored], bounds)
    has_fault = scored.first_uncorrected_error is not None
    if not rank.is_verified:
        return Standing(None, bounds[0] if has_fault else None, correct)
    wins = rank.is_earned and not has_fault
    return Standing(rank.score if wins else None, None if rank.is_borrowed else rank.score, correct)


def merged(copies: Sequence[Standing]) -> Standing:
    """One text that was scored several times wins by its worst score, and loses by its best."""
    lows = [copy.as_chosen for copy in copies if copy.as_chosen is not None]
    highs = [copy.as_rejected for copy in copies if copy.as_rejected is not None]
    outcomes = {copy.correct for copy in copies} - {None}
    return Standing(
        min(lows) if len(lows) == len(copies) else None,
        max(highs, default=None),
        outcomes.pop() if len(outcomes) == 1 else None,
    )


# Which of two rivals is preferred, if either is.
#
# Confidence follows RLSF (arXiv 2507.21931), as its first author's library pairs decodings: a trace
# is preferred to any less confident one, if its own confidence is at least 0.9. There, confidence
# is computed on the answer's tokens and is 0 without an answer. Here it is read from the row, and a
# trace without one is left out.


LEVELS = ("trace", "step")
DECIDERS = ("both", "score", "correct", "confidence")
FORMATS = ("auto", "text", "chat")
_MARGIN = 0.1
_MIN_CONFIDENCE = 0.9


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    level: str = "trace"
    by: str = "both"
    margin: float | None = None
    confidence_column: str | None = None
    min_confidence: float | None = None
    pairs_per_problem: int = 16
    seed: int = 0
    format: str = "auto"

    def __post_init__(self) -> None:
        for flag, name, names in (
            ("level", self.level, LEVELS),
            ("rank-by", self.by, DECIDERS),
            ("format", self.format, FORMATS),
        ):
            if name not in names:
                raise UsageError(f"unknown --{flag} {name!r}; use one of {', '.join(names)}")
        if self.margin is not None and not 0 <= self.margin < math.inf:
            raise UsageError(f"--margin must be a number from 0 up, not {self.margin:g}")
        if self.margin is not None and self.by == "correct":
            raise UsageError(
                "--margin is a gap between scores, which --rank-by correct does not read"
            )
        if self.by != "confidence":
            if self.confidence_column is not None or self.min_confidence is not None:
                raise UsageError(
                    "--confidence-column and --min-confidence go with --rank-by confidence"
                )
        elif self.level == "step":
            raise UsageError("a confidence is that of a whole trace; leave out --level step")
        elif self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise UsageError(f"--min-confidence is from 0 to 1, not {self.min_confidence:g}")

    @property
    def reads_scores(self) -> bool:
        return self.by != "correct" and self.confidence_column is None

    @property
    def reads_answers(self) -> bool:
        return self.by in ("both", "correct")

    def decider(self, chosen: Standing, rejected: Standing) -> str | None:
        """What prefers the first to the second: `correct`, `score` or `confidence`."""
        if self.reads_answers:
            if chosen.correct and rejected.correct is False:
                return "correct"
            if chosen.correct is False or (rejected.correct and not chosen.correct):
                return None
        if self.by == "correct" or not self.leads(chosen, rejected):
            return None
        return "confidence" if self.by == "confidence" else "score"

    def leads(self, one: Standing, other: Standing) -> bool:
        if one.as_chosen is None or other.as_rejected is None:
            return False
        margin = _MARGIN
        if self.by == "confidence":
            margin = 0.0
            least = _MIN_CONFIDENCE if self.min_confidence is None else self.min_confidence
            if one.as_chosen < least:
                return False
        margin = margin if self.margin is None else self.margin
        gap = one.as_chosen - other.as_rejected
        return gap > 0 and (gap >= margin or math.isclose(gap, margin))  # 0.7 - 0.6 < 0.1


# The pairs of one problem.


MAX_RIVALS = 1024
"""Every two rivals are compared, so of more than these a sample is taken."""
UNFINISHED = ("trace", "that did not finish")


class Rival(NamedTuple):
    candidate: Candidate
    standing: Standing


class Pair(NamedTuple):
    chosen: Rival
    rejected: Rival
    step: int | None
    """The index of the step that is compared, if one is."""
    decided_by: str


@dataclass(slots=True)
class Counts:
    bad_rows: int = 0
    problems: int = 0
    paired_problems: int = 0
    pairs: Counter[str] = field(default_factory=Counter)
    """By what decided them."""
    against_scores: int = 0
    """Pairs that `correct` decided and that scores alone would have turned round."""
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By a noun and the reason."""


def pair_up(
    candidates: Sequence[Candidate], key: str, rules: Rules, bounds: Bounds, counts: Counts
) -> list[Pair]:
    """The order of `candidates` changes nothing."""
    ordered = sorted(candidates, key=lambda c: (c.texts, c.written.text, str(c.scored.trace.id)))
    found: list[Pair] = []
    has_rivals = False
    contests: Iterable[tuple[int | None, list[Rival]]]
    if rules.level == "step":
        contests = _next_steps(ordered, rules, bounds)
    else:
        contests = [(None, _whole_traces(ordered, rules, bounds, counts))]
    for step, rivals in contests:
        has_rivals |= len(rivals) > 1
        if (extra := len(rivals) - MAX_RIVALS) > 0:
            counts.left_out[rules.level, f"over the limit of {MAX_RIVALS:,} rivals"] += extra
            rivals = at_most(MAX_RIVALS, rivals, seed=rules.seed, problem_key=key)
        for one, other in permutations(rivals, 2):
            if decider := rules.decider(one.standing, other.standing):
                found.append(Pair(one, other, step, decider))
    kept = at_most(rules.pairs_per_problem, found, seed=rules.seed, problem_key=key)
    counts.problems += 1
    counts.paired_problems += bool(kept)
    counts.pairs.update(pair.decided_by for pair in kept)
    if rules.reads_scores:
        counts.against_scores += sum(
            rules.leads(pair.rejected.standing, pair.chosen.standing) for pair in kept
        )
    counts.left_out["pair", "over --pairs-per-problem"] += len(found) - len(kept)
    if not kept:
        alone = "with no fork" if rules.level == "step" else "without two traces to compare"
        counts.left_out["problem", "with no clear preference" if has_rivals else alone] += 1
    return kept


def _next_steps(
    candidates: Sequence[Candidate], rules: Rules, bounds: Bounds
) -> Iterator[tuple[int, list[Rival]]]:
    is_graded = rules.reads_answers and any(one.correct is not None for one in candidates)
    for index, branches in _forks(candidates):
        rivals = []
        for branch in branches:
            standing = merged([of_step(one, index, bounds) for one in branch])
            if any(len(one.scored.steps) > index + 1 for one in branch):
                # An answer says nothing sure of the steps before the last.
                standing = replace(standing, correct=None)
            right = next((one for one in branch if one.correct), None) if is_graded else None
            if is_graded and right is None:
                # Right arithmetic on the wrong quantities passes the checks.
                standing = replace(standing, as_chosen=None)
            if branch[0].scored.steps[index].text.strip():
                rivals.append(Rival(right or branch[0], standing))
        yield index, rivals


def _forks(candidates: Sequence[Candidate]) -> Iterator[tuple[int, list[list[Candidate]]]]:
    """Turns that follow different results, or different words of the user's, are no rivals."""
    if not any(one.scored.trace.is_agent_run for one in candidates):
        return forks(candidates, lambda one: map(_words, one.texts))
    found = forks(candidates, lambda one: exchanges(one.scored.trace))
    return ((place // 2, branches) for place, branches in found if place % 2)


def _whole_traces(
    candidates: Sequence[Candidate], rules: Rules, bounds: Bounds, counts: Counts
) -> list[Rival]:
    copies = defaultdict(list)
    for candidate in candidates:
        if candidate.is_finished:
            copies[_words(candidate.written.text)].append(candidate)
        else:
            counts.left_out[UNFINISHED] += 1
    counts.left_out["trace", "with the text of another"] += sum(len(c) - 1 for c in copies.values())
    return [
        Rival(same[0], merged([_of_whole(one, rules, bounds) for one in same]))
        for same in copies.values()
    ]


def _of_whole(candidate: Candidate, rules: Rules, bounds: Bounds) -> Standing:
    if rules.confidence_column is None:
        return of_trace(candidate, bounds)
    return Standing(candidate.confidence, candidate.confidence)


def _words(text: str) -> str:
    """Spacing alone makes no other text."""
    return " ".join(text.split())
