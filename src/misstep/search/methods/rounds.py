"""What the methods that go step by step have in common."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import TypeVar

from misstep.models.scheduler import Work
from misstep.search.ranking import is_idle, result_of
from misstep.search.session import Node, Session

_Item = TypeVar("_Item")
_ROUNDS_IN_RESERVE = 2


def shared_out(count: int, among: Sequence[_Item]) -> list[_Item]:
    """`count` turns, in rotation, so that a budget that ends early has reached all."""
    return list(islice(cycle(among), count))


def best_first(
    session: Session, weights: Mapping[Node, float], support: Mapping[Node, float] | None = None
) -> list[Node]:
    """Candidates that can still give an answer. Ties go to the step with more support.

    A trivial step is easy to write twice, so there agreement counts for nothing. `support` is
    `pooled(weights)`, for a caller that has it already.
    """
    ranks = session.ranks(node for node in weights if node.stop is None)
    support = support or pooled(weights)

    def key(node: Node) -> tuple[object, ...]:
        return ranks[node], not (node.scored and is_idle(node.scored)), support[node], weights[node]

    return sorted(ranks, key=key, reverse=True)


def pooled(weights: Mapping[Node, float]) -> dict[Node, float]:
    """For each step, the weight of all that reach its result, in whatever words.

    A step with a slip counts for the result that it should have had. Otherwise a right plan with
    hard arithmetic would lose to a wrong plan with easy arithmetic.
    """
    results = {node: (node.scored and result_of(node.scored)) or node for node in weights}
    totals: defaultdict[object, float] = defaultdict(float)
    for node, weight in weights.items():
        totals[results[node]] += weight
    return {node: totals[result] for node, result in results.items()}


def affords_round(session: Session, rounds: int) -> bool:
    """Whether another round like those so far leaves enough tokens to finish a trace."""
    return rounds == 0 or session.tokens_left >= _ROUNDS_IN_RESERVE * session.tokens / rounds


def finish(session: Session, open_nodes: Sequence[Node]) -> Work[list[Node]]:
    """Write each trace to its end, in order, for as long as tokens are left."""
    ends = yield from session.extend(open_nodes, to_end=True)
    return [node for node in ends if node is not None and node.finished]
