"""From the traces that a search ended with to its one answer.

Only finished traces have an answer and a vote. Without any, the best unfinished trace is reported.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from misstep.search.ranking import Ballot
from misstep.search.session import Node, Session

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
