"""The metrics of searches and selections: accuracy, tokens, and the gain over majority vote.

Accuracy is over the problems that have a reference, and an undecided answer is not right. Intervals
are resampled by problem, so rows with the same problem are drawn together.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from misstep.core import bootstrap, counted, search_key

_SEED = 0
_COUNTS = (
    *("problems", "with_reference", "solutions", "without_answer", "undecided"),
    *("bad_rows", "bad_solutions"),
)
_COMPARED = ("comparisons", "disagreements", "unreadable")


class Proportion(NamedTuple):
    """A share from 0 to 1, or a difference between two, with the ends of its interval."""

    value: float
    low: float
    high: float


class CurvePoint(NamedTuple):
    """How a problem stood after `n` samples."""

    n: int
    tokens: int
    right: bool


class ProblemResult(NamedTuple):
    """How one problem's search ended."""

    problem: bytes
    tokens: int
    right: bool | None
    """None without a reference."""
    curve: tuple[CurvePoint, ...]


@dataclass(frozen=True, slots=True)
class MajorityMetrics:
    """Majority vote on the same problems."""

    problems: int
    tokens: float
    accuracy: Proportion | None
    gain: Proportion | None
    """The search's accuracy less this one, paired by problem."""


@dataclass(frozen=True, slots=True)
class SearchMetrics:
    """What one search achieved. `tokens`, `finished` and `agreement` are means over problems."""

    problems: int
    bad_rows: int
    referenced: int
    right: int
    undecided: int
    accuracy: Proportion | None
    tokens: float | None
    finished: float | None
    agreement: float | None
    majority: MajorityMetrics | None


@dataclass(slots=True)
class SearchTally:
    """One search, taken in a row at a time. It keeps a few numbers a row, and no text."""

    searched_by: Mapping[str, Any] = field(default_factory=dict)
    outcomes: list[ProblemResult] = field(default_factory=list)
    pairs: list[tuple[ProblemResult, ProblemResult]] = field(default_factory=list)
    """The search and majority vote, on each problem that has both."""
    agreements: list[float] = field(default_factory=list)
    finished: int = 0
    unfinished: Counter[str] = field(default_factory=Counter)
    """Problems with no finished trace, by cause."""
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
        if row.get("stopped"):
            self.unfinished[row["stopped"]] += 1
        self.undecided += has_reference and row["correct"] is None

    def metrics(self) -> SearchMetrics:
        count = len(self.outcomes)
        return SearchMetrics(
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

    def _baseline(self) -> MajorityMetrics:
        votes = [vote for _, vote in self.pairs]
        gains = (
            (own.problem, own.right - bool(vote.right))
            for own, vote in self.pairs
            if own.right is not None
        )
        tokens = fmean(vote.tokens for vote in votes)
        return MajorityMetrics(len(votes), tokens, _accuracy(votes), mean_by_problem(gains))


class SearchComparison:
    """Several searches. Rows of one source that were searched differently are tallied apart."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.tallies: list[SearchTally] = []
        self._of_source: dict[str, list[int]] = {}

    def add(self, source: str, row: Mapping[str, Any]) -> int:
        """Take in a row, and return the index of the search that it belongs to."""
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
            self.tallies.append(SearchTally())
        self.tallies[index].add(row)
        return index

    def caveats(self) -> list[str]:
        """Sentences on what makes the metrics less comparable than they look."""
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


@dataclass(slots=True)
class SelectionTally:
    """One selection, taken in a row at a time. Every problem weighs the same."""

    selected_by: dict[str, Any]
    counts: Counter[str] = field(default_factory=Counter)
    _right: dict[str, list[float]] = field(default_factory=dict)
    """For each rule, how right it was on each problem that has a reference."""
    _by_n: dict[int, Counter[str]] = field(default_factory=dict)

    def add(self, row: Mapping[str, Any]) -> None:
        if "error" in row:
            self.counts["bad_rows"] += 1
            return
        pool, bad = row["pool"], len(row["bad_solutions"])
        self.counts.update(
            problems=1,
            solutions=len(pool) + bad,
            bad_solutions=bad,
            without_answer=sum(one["answer"] is None for one in pool),
            steps=sum(one["steps"] for one in pool),
            scored_steps=sum(one["scored_steps"] for one in pool),
            scored_solutions=sum(one["score"] is not None for one in pool),
            **{key: row["compared"][key] for key in _COMPARED if "compared" in row},
        )
        if "correct" not in row:
            return
        self.counts.update(with_reference=1, undecided=sum(one["correct"] is None for one in pool))
        right = [float(one["correct"] is True) for one in pool]
        picked = {rule: right[pick] for rule, pick in row["picks"].items()}
        shares = {"mean": sum(right) / (len(pool) + bad), **picked, "oracle": max(right)}
        for rule, share in shares.items():
            self._right.setdefault(rule, []).append(share)
        for n, shares in row["by_n"].items():
            self._by_n.setdefault(int(n), Counter()).update({"problems": 1, **shares})

    def metrics(self) -> dict[str, Any]:
        """The metrics as plain data."""
        counts = self.counts
        compared = self.selected_by["compare"]
        return {
            **self._accuracy(),
            **{key: counts[key] for key in _COUNTS},
            "coverage": {
                unit: counts[f"scored_{unit}"] / counts[unit] if counts[unit] else None
                for unit in ("steps", "solutions")
            },
            "compared": {key: counts[key] for key in _COMPARED} if compared else None,
            "selected_by": self.selected_by,
        }

    def _accuracy(self) -> dict[str, Any]:
        if not (problems := self.counts["with_reference"]):
            return dict.fromkeys(("accuracy", "intervals", "gain_over_majority", "by_n"))
        rules = list(self._right)
        right_RP = np.array(list(self._right.values()))
        means = dict(zip(rules, (right_RP.sum(axis=1) / problems).tolist(), strict=True))
        estimates = bootstrap(
            lambda times: (right_RP @ times / problems).tolist(), problems, seed=_SEED
        )
        found = dict(zip(rules, estimates, strict=True))
        return {
            "accuracy": means,
            "intervals": {rule: found[rule].interval for rule in rules},
            "gain_over_majority": {
                rule: {
                    "gain": float(np.subtract(self._right[rule], self._right["majority"]).mean()),
                    "interval": (found[rule] - found["majority"]).interval,
                }
                for rule in rules
                if rule != "majority"
            },
            # Only sizes that every pool exceeds, so that all metrics are of the same problems.
            "by_n": {
                str(n): {rule: totals[rule] / problems for rule in totals if rule != "problems"}
                for n, totals in sorted(self._by_n.items())
                if totals["problems"] == problems
            },
        }


def mean_by_problem(values: Iterable[tuple[bytes, float]]) -> Proportion | None:
    """The mean of all the values, each given with its problem. Their order does not matter."""
    groups: dict[bytes, list[float]] = {}
    for problem, value in values:
        groups.setdefault(problem, []).append(value)
    if not groups:
        return None
    sums, counts = np.array([(sum(groups[key]), len(groups[key])) for key in sorted(groups)]).T
    [mean] = bootstrap(lambda times: [times @ sums / (times @ counts)], len(groups), seed=_SEED)
    interval = mean.interval
    return (
        None if mean.value is None or interval is None else Proportion(float(mean.value), *interval)
    )


def _accuracy(outcomes: Sequence[ProblemResult]) -> Proportion | None:
    return mean_by_problem((one.problem, one.right) for one in outcomes if one.right is not None)


def _outcome(
    problem: bytes, result: Mapping[str, Any], n: int, has_reference: bool
) -> ProblemResult:
    if not has_reference:
        return ProblemResult(problem, result["tokens"], None, ())
    right = result.get("correct") is True
    points = result.get("curve") or [{"n": n, "tokens": result["tokens"], "correct": right}]
    curve = sorted(
        CurvePoint(one["n"], one["tokens"], one.get("correct") is True) for one in points
    )
    return ProblemResult(problem, result["tokens"], right, tuple(curve))


def _without_version(searched_by: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in searched_by.items() if name != "misstep"}
