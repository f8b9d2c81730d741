"""How the scored traces of one problem rank, and the rules that vote among them.

A trace's worth is its score, brought to 0..1. Abstaining must never pay, so two kinds of trace with
no usable score get a worth by rule:

- One with a step that could not be read, timed out or was too long is worth 0.
- One in which there was nothing to check is worth as much as the worst other trace with no fault
  found. It thus never outranks that trace, and under the checks `1 + 1 = 2` gains nothing.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from misstep.core import ScoredTrace, unit_score

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_RELATION = re.compile(r"[=<>≤≥≡]|\\[lg]e|\bis (?:prime|even|odd)")
_MARKER = re.compile(r"^\W{0,6}(?:step ?\d+|\d+[.)] )", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True, slots=True, order=True)
class Rank:
    """A trace's place among the others. Greater is better, and the later fields break ties."""

    worth: float
    score: float
    """Tells apart large logits, whose worths round to the same number."""
    is_verified: bool
    is_earned: bool
    """Its score is its own, and not a top mark that a trivial claim would get as well."""
    is_borrowed: bool = field(default=False, compare=False)
    """There was nothing to check, so its score is another trace's."""


def rank_traces(traces: Sequence[ScoredTrace], bounds: tuple[float, float]) -> list[Rank]:
    """One rank for each of several traces of one problem. `bounds` is the scorer's range."""
    verified = [not one.failed_steps for one in traces]
    clean = [
        one.score
        for one, is_verified in zip(traces, verified, strict=True)
        if is_verified and one.score is not None and one.first_uncorrected_error is None
    ]
    ranks = []
    for one, is_verified in zip(traces, verified, strict=True):
        score = min(clean, default=bounds[1]) if one.score is None else one.score
        if is_verified:
            is_earned = one.score is not None and (score < bounds[1] or _is_worked(one))
            ranks.append(Rank(unit_score(score, bounds), score, True, is_earned, one.score is None))
        else:
            ranks.append(Rank(0.0, -math.inf, False, False))
    return ranks


@dataclass(frozen=True, slots=True)
class Ballot:
    """The three rules that choose among one problem's finished traces. Each gives an index.

    Majority vote is self-consistency (Wang et al., arXiv 2203.11171), and the weighted vote is
    equation 5 of Math-Shepherd (arXiv 2312.08935). Ties, which under the checks are the rule, go to
    the commoner answer and then to the first trace. A trace with no answer has no vote. Each field
    has an item for each trace.
    """

    groups: Sequence[int | None]
    """Equal answers share a group."""
    votes: Sequence[float]
    ranks: Sequence[Rank] = ()

    def most_voted(self) -> int:
        return _first_best(self.totals(self.votes))

    def best_scored(self) -> int:
        keys = [
            (group is not None, rank) for group, rank in zip(self.groups, self.ranks, strict=True)
        ]
        best = max(keys)
        among_best = self.totals(v * (key == best) for v, key in zip(self.votes, keys, strict=True))
        return _first_best(zip(keys, among_best, self.totals(self.votes), self.votes, strict=True))

    def best_weighted(self) -> int:
        """The best trace among those whose answer has the most worth behind it.

        However often it was written, a trace with no score does not win over checked work.
        """
        worth = self.totals(v * rank.worth for v, rank in zip(self.votes, self.ranks, strict=True))
        keys = list(zip(worth, self.totals(self.votes), self.ranks, self.votes, strict=True))
        best = _first_best(keys)
        if not (winner := self.ranks[best]).is_borrowed:
            return best
        checked = [
            index
            for index, rank in enumerate(self.ranks)
            if rank.is_earned and rank > winner and self.groups[index] is not None
        ]
        return max(checked, key=keys.__getitem__, default=best)

    def totals(self, weights: Iterable[float]) -> list[float]:
        """For each trace, the weight of all that have its answer."""
        members: dict[int | None, list[float]] = {}
        for group, weight in zip(self.groups, weights, strict=True):
            members.setdefault(group, []).append(weight)
        sums = {group: math.fsum(each) for group, each in members.items()} | {None: -math.inf}
        return [sums[group] for group in self.groups]


def _first_best(keys: Iterable[Any]) -> int:
    listed = list(keys)
    return listed.index(max(listed))


def is_idle(scored: ScoredTrace) -> bool:
    """Whether the last step is a repeat, or got its score for a trivial claim."""
    *earlier, last = scored.steps
    if any(step.text == last.text for step in earlier):
        return True
    given = [scored.trace.problem, *(step.text for step in earlier)]
    return last.score is not None and _is_trivial(last.text, given)


def result_of(scored: ScoredTrace) -> str | None:
    """The number that the last step's calculation comes to, put right if it was refuted."""
    last = scored.steps[-1]
    stated = last.evidence[-1].expected if last.evidence else last.text.rpartition("=")[2]
    found = _NUMBER.search(stated) if "=" in last.text else None
    return found[0] if found else None


def _is_worked(scored: ScoredTrace) -> bool:
    """Whether a scored step shows work. Scored prose counts: more than the checks has read it."""
    given = [scored.trace.problem]
    texts = (step.text for step in scored.steps if step.score is not None)
    return any(not (_is_trivial(text, given) or _is_bare_claim(text)) for text in texts)


def _is_bare_claim(text: str) -> bool:
    """Whether it is like `7 is prime` or `x = 7`, which show no work but may be progress."""
    return len(_numbers(text)) < 2 and bool(_RELATION.search(text))


def _is_trivial(text: str, given: Sequence[str]) -> bool:
    """Whether it is like `5 = 5`, `5 × 1 = 5`, `1 + 1 = 2`, or a sum of numbers from nowhere."""
    if len(numbers := _numbers(text)) < 2:
        return False
    known = _numbers("\n".join(given))
    if len(known) > 1 and numbers[: len(known)] == known:
        return False  # it is the very sum that was asked for
    operands = set(numbers[:-1])
    if operands <= {"0", "1", "2"} or operands <= {"0", "1", numbers[-1]}:
        return True
    # A problem with next to no digits, perhaps as it spells them out, tells nothing of the source.
    return operands.isdisjoint(known) and (len(known) > 1 or all(len(n) == 1 for n in operands))


def _numbers(text: str) -> list[str]:
    return _NUMBER.findall(_MARKER.sub("", text))
