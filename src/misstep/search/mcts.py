"""Monte Carlo tree search with step scores as a prior.

A simulation walks down by `(Q + α·PRM)/N + c·sqrt(ln N_parent / N)`, where Q sums the returns
through a node, N counts its visits and PRM is its worth. Unvisited children go first, best first.
The new leaf's return is the worth of a rollout from it, or its own worth. No reference answer is
read. The search ends when N distinct traces have finished, or nothing new can be found.

A finished trace is visited once, and a branch worth 0 never: no rollout could redeem it. A node
whose children are all closed is sampled again, twice. If nothing else finishes, the best leaves
are written to their ends.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from misstep.core import Stop
from misstep.models import Work
from misstep.search.ranking import Ballot, Rank
from misstep.search.session import (
    OutcomeSoFar,
    SearchOutcome,
    Session,
    StepNode,
    best_first,
    choose,
    finish,
    is_curve_point,
)

_EXPANSIONS = 3
_SIMULATIONS_PER_TRACE = {"rollout": 4, "scorer": 16}
"""Bounds the search when traces do not finish, or keep coming out the same."""


@dataclass(slots=True)
class _Stats:
    returns: float = 0.0
    worth: float = 0.0
    expansions: int = 0
    is_closed: bool = False
    children: list[StepNode] = field(default_factory=list)
    """Best first. They are the steps sampled here, among which a finished twin may be."""


def selection_value(
    returns: float, worth: float, visits: int, parent_visits: int, *, alpha: float, c: float
) -> float:
    """A child's upper confidence bound, by which a simulation walks down the tree."""
    return (returns + alpha * worth) / visits + c * math.sqrt(math.log(parent_visits) / visits)


def mcts(session: Session) -> Work[SearchOutcome]:
    return (yield from _Search(session).run())


class _Search:
    def __init__(self, session: Session) -> None:
        self._session, self._options = session, session.options
        self._stats: defaultdict[StepNode, _Stats] = defaultdict(_Stats)
        self._finished: dict[StepNode, None] = {}
        self._curve: list[OutcomeSoFar] = []

    def run(self) -> Work[SearchOutcome]:
        session, n = self._session, self._options.n
        for _ in range(n * _SIMULATIONS_PER_TRACE[self._options.leaf_value]):
            if self._is_over():
                break
            yield from self._simulate()
        if not self._finished or self._options.leaf_value == "scorer":
            for node in (yield from finish(session, self._frontier()[: n - len(self._finished)])):
                self._record(node)
        outcome = self._outcome()
        last = OutcomeSoFar(max(len(self._finished), 1), session.tokens, outcome.chosen)
        return replace(outcome, curve=[*(p for p in self._curve if p.n < last.n), last])

    def _is_over(self) -> bool:
        session = self._session
        # Without rollouts nothing finishes by the way, so some tokens are kept for the end.
        saves = self._options.leaf_value == "scorer" and not self._finished
        is_spent = session.tokens_left <= (session.tokens / 3 if saves else 0)
        is_closed = self._stats[session.tree.root].is_closed
        return len(self._finished) >= self._options.n or is_spent or is_closed

    def _simulate(self) -> Work[None]:
        path = [self._session.tree.root]
        while len(path) == 1 or path[-1].visits:
            if (child := (yield from self._select(path[-1]))) is not None:
                path.append(child)
                continue
            self._stats[path.pop()].is_closed = True
            if not path:
                return
        value = yield from self._value(path[-1])
        for node in path:
            node.visits = (node.visits or 0) + 1
            self._stats[node].returns += value

    def _select(self, node: StepNode) -> Work[StepNode | None]:
        stats = self._stats[node]
        while not (live := [each for each in stats.children if not self._stats[each].is_closed]):
            if stats.expansions == _EXPANSIONS:
                return None
            yield from self._expand(node)
        if unvisited := [child for child in live if not child.visits]:
            return unvisited[0]
        return max(live, key=lambda child: self._selection_value(child, node))

    def _selection_value(self, child: StepNode, parent: StepNode) -> float:
        stats, options = self._stats[child], self._options
        visits = (child.visits or 1, parent.visits or 1)
        return selection_value(
            stats.returns, stats.worth, *visits, alpha=options.alpha, c=options.exploration
        )

    def _expand(self, node: StepNode) -> Work[None]:
        session, stats = self._session, self._stats[node]
        stats.expansions += 1
        sampled = yield from session.extend([node] * self._options.width)
        counts = {child: child.samples for child in [*stats.children, *filter(None, sampled)]}
        stats.children = best_first(session, counts)
        for child, rank in session.ranks(stats.children).items():
            self._stats[child].worth = rank.worth
            if child.is_open and (rank.worth == 0 or self._is_below_floor(rank)):
                self._stats[child].is_closed = child.is_pruned = True
                session.stops[Stop.PRUNED] += self._is_below_floor(rank)

    def _is_below_floor(self, rank: Rank) -> bool:
        return self._options.prune_below is not None and rank.score < self._options.prune_below

    def _value(self, leaf: StepNode) -> Work[float]:
        if leaf.finished:
            self._stats[leaf].is_closed = True
            self._record(leaf)
        if leaf.finished or self._options.leaf_value == "scorer":
            return self._stats[leaf].worth
        for end in (yield from finish(self._session, [leaf])):
            self._record(end)
            return self._session.ranks([leaf, end])[end].worth
        return 0.0

    def _record(self, node: StepNode) -> None:
        if node not in self._finished:
            self._finished[node] = None
            if is_curve_point(n := len(self._finished)):
                self._curve.append(OutcomeSoFar(n, self._session.tokens, self._outcome().chosen))

    def _outcome(self) -> SearchOutcome:
        """The best finished trace, even one that an expansion wrote and no simulation visited."""
        ends = {node: node.samples for node in self._session.tree.nodes if node.finished}
        return choose(self._session, ends, Ballot.best_scored)

    def _frontier(self) -> list[StepNode]:
        """The open leaves, best first and then deepest first. Hopeless ones are a last resort."""
        session = self._session
        ranks = session.ranks(n for n in session.tree.nodes if n.is_open and not n.children)
        leaves = [node for node, rank in ranks.items() if not self._is_below_floor(rank)]
        hopeful = [node for node in leaves if not node.is_pruned]
        wanted = hopeful if hopeful or self._finished else leaves
        return best_first(session, {node: node.depth for node in wanted})
