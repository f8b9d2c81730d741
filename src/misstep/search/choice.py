"""From the traces that a search ended with to its one answer.

Only finished traces have an answer and a vote. Without any, the best unfinished trace is reported.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from misstep.search.ranking import Rank
from misstep.search.session import Node, Session

# The three rules that choose among the finished traces of one problem.
#
# Majority vote is self-consistency (Wang et al., arXiv 2203.11171), and the weighted vote is
# equation 5 of Math-Shepherd (arXiv 2312.08935). Ties, which under the checks are the rule, go to
# the commoner answer and then to the first trace. A trace with no answer has no vote.


@dataclass(frozen=True, slots=True)
class Ballot:
    """Each field has an item for each trace, and each rule gives the index of its choice."""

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


# From the traces that a search ended with to its one answer.


Votes: TypeAlias = Mapping[Node, float]
"""Finished traces, each with how much of the sampling stands behind it."""


@dataclass(frozen=True, slots=True)
class Point:
    """What a search would have chosen, had it stopped after `n` samples."""

    n: int
    tokens: int
    chosen: Node | None


@dataclass(frozen=True, slots=True)
class Outcome:
    chosen: Node | None
    agreement: float | None = None
    """The share of the votes that went to the chosen answer."""
    curve: list[Point] = field(default_factory=list)


Rule: TypeAlias = Callable[[Ballot], int]


def choose(session: Session, votes: Votes, rule: Rule) -> Outcome:
    if not votes:
        return Outcome(_best_unfinished(session))
    groups = [session.answers.of(node.answer) for node in votes]
    ballot = Ballot(groups, list(votes.values()), list(session.ranks(votes).values()))
    index = rule(ballot)
    behind, total = ballot.totals(ballot.votes)[index], sum(ballot.votes)
    return Outcome(list(votes)[index], min(behind / total, 1.0) if behind >= 0 and total else None)


def _best_unfinished(session: Session) -> Node | None:
    """Of the traces that no step follows, the best; of equally good ones, the longest."""
    leaves = [node for node in session.tree.nodes if not node.children]
    if ranks := session.ranks(leaves):
        return max(ranks, key=lambda node: (ranks[node], node.depth))
    return max(leaves, key=lambda node: node.depth, default=None)


def is_curve_point(n: int) -> bool:
    """Powers of two, so that all the points together cost no more than the last twice over."""
    return n & (n - 1) == 0
