"""The figures of searches: accuracy, tokens, and the gain over majority vote.

Accuracy is over the problems that have a reference, and an undecided answer is not right.
Intervals are resampled by problem, so rows with the same problem are drawn together.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from misstep.core.keys import search_key
from misstep.core.printable import counted
from misstep.core.stats import bootstrap

_SEED = 0


class Share(NamedTuple):
    """An `Estimate` that is defined, as the three numbers that tables and pages show."""

    value: float
    low: float
    high: float


class Attempt(NamedTuple):
    """How a problem stood after `n` samples."""

    n: int
    tokens: int
    right: bool


class Outcome(NamedTuple):
    problem: bytes
    tokens: int
    right: bool | None
    """None without a reference."""
    curve: tuple[Attempt, ...]


@dataclass(frozen=True, slots=True)
class Baseline:
    """Majority vote on the same problems."""

    problems: int
    tokens: float
    accuracy: Share | None
    gain: Share | None
    """The search's accuracy less this one, paired by problem."""


@dataclass(frozen=True, slots=True)
class Figures:
    problems: int
    bad_rows: int
    referenced: int
    right: int
    undecided: int
    accuracy: Share | None
    tokens: float | None
    finished: float | None
    agreement: float | None
    majority: Baseline | None


@dataclass(slots=True)
class Tally:
    """One search, taken in a row at a time. It keeps a few numbers a row, and no text."""

    searched_by: Mapping[str, Any] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    pairs: list[tuple[Outcome, Outcome]] = field(default_factory=list)
    """The search and majority vote, on each problem that has both."""
    agreements: list[float] = field(default_factory=list)
    finished: int = 0
    undecided: int = 0
    bad_rows: int = 0

    def add(self, row: Mapping[str, Any]) -> None:
        if "error" in row:
            self.bad_rows += 1
            return
        self.searched_by = self.searched_by or row.get("searched_by", {})
        problem, has_reference = search_key(row.get("problem"), row.get("id")), "correct" in row
        outcome = _outcome(problem, row, self.searched_by.get("n", 1), has_reference)
        self.outcomes.append(outcome)
        if majority := row.get("majority"):
            samples = majority.get("samples", 1)
            self.pairs.append((outcome, _outcome(problem, majority, samples, has_reference)))
        if row.get("agreement") is not None:
            self.agreements.append(row["agreement"])
        self.finished += row["finished"]
        self.undecided += has_reference and row["correct"] is None

    def figures(self) -> Figures:
        count = len(self.outcomes)
        return Figures(
            problems=count,
            bad_rows=self.bad_rows,
            referenced=sum(one.right is not None for one in self.outcomes),
            right=sum(one.right is True for one in self.outcomes),
            undecided=self.undecided,
            accuracy=_accuracy(self.outcomes),
            tokens=fmean(one.tokens for one in self.outcomes) if count else None,
            finished=self.finished / count if count else None,
            agreement=fmean(self.agreements) if self.agreements else None,
            majority=self._baseline() if self.pairs else None,
        )

    def _baseline(self) -> Baseline:
        votes = [vote for _, vote in self.pairs]
        gains = (
            (own.problem, own.right - bool(vote.right))
            for own, vote in self.pairs
            if own.right is not None
        )
        tokens = fmean(vote.tokens for vote in votes)
        return Baseline(len(votes), tokens, _accuracy(votes), mean_by_problem(gains))


class Comparison:
    """Several searches. Rows of one source that were searched differently are tallied apart."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.tallies: list[Tally] = []
        self._of_source: dict[str, list[int]] = {}

    def add(self, source: str, row: Mapping[str, Any]) -> int:
        """The index of the search that the row belongs to."""
        known = self._of_source.setdefault(source, [])
        settings = _without_version(row.get("searched_by", {}))
        for index in reversed(known):
            others = _without_version(self.tallies[index].searched_by)
            # An error row names no settings.
            if not settings or not others or settings == others:
                break
        else:
            index = len(self.tallies)
            known.append(index)
            self.names.append(source if len(known) == 1 else f"{source} ({len(known)})")
            self.tallies.append(Tally())
        self.tallies[index].add(row)
        return index

    def caveats(self) -> list[str]:
        """What makes the figures less comparable than they look."""
        problems = [{one.problem for one in tally.outcomes} for tally in self.tallies]
        caveats = []
        if any(each != problems[0] for each in problems):
            shared, total = len(set.intersection(*problems)), len(set.union(*problems))
            caveats.append(
                "These searches cover different problems, so their figures are not directly "
                f"comparable: {shared:,} of {counted(total, 'problem')} "
                f"{'is' if shared == 1 else 'are'} in all of them."
            )
        lacking = [one.right is None for tally in self.tallies for one in tally.outcomes]
        if any(lacking) and not all(lacking):
            caveats.append(
                f"Accuracy leaves out {counted(sum(lacking), 'row')} with no reference answer."
            )
        if undecided := sum(tally.undecided for tally in self.tallies):
            caveats.append(
                f"Counted as not right: {counted(undecided, 'answer')} that could not be "
                "compared with the reference."
            )
        results = ({one.right for one in tally.outcomes} - {None} for tally in self.tallies)
        if any(len(each) == 1 for each in results):
            caveats.append(
                "Where a search is right on every problem or on none, resampling gives an "
                "interval of no width, which does not mean certainty."
            )
        return caveats


def mean_by_problem(values: Iterable[tuple[bytes, float]]) -> Share | None:
    """The mean of all the values, each given with its problem. Their order does not matter."""
    groups: dict[bytes, list[float]] = {}
    for problem, value in values:
        groups.setdefault(problem, []).append(value)
    if not groups:
        return None
    sums, counts = np.array([(sum(groups[key]), len(groups[key])) for key in sorted(groups)]).T
    [mean] = bootstrap(lambda times: [times @ sums / (times @ counts)], len(groups), seed=_SEED)
    interval = mean.interval
    return None if mean.value is None or interval is None else Share(float(mean.value), *interval)


def _accuracy(outcomes: Sequence[Outcome]) -> Share | None:
    return mean_by_problem((one.problem, one.right) for one in outcomes if one.right is not None)


def _outcome(problem: bytes, result: Mapping[str, Any], n: int, has_reference: bool) -> Outcome:
    if not has_reference:
        return Outcome(problem, result["tokens"], None, ())
    right = result.get("correct") is True
    points = result.get("curve") or [{"n": n, "tokens": result["tokens"], "correct": right}]
    curve = sorted(Attempt(one["n"], one["tokens"], one.get("correct") is True) for one in points)
    return Outcome(problem, result["tokens"], right, tuple(curve))


def _without_version(searched_by: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in searched_by.items() if name != "misstep"}
