"""Particle filtering (Puri et al., arXiv 2502.01618).

Every unfinished particle takes a step, and N are drawn anew in proportion to p / (1 - p), where p
is a trace's worth. Finished particles stay in the draw.

Departures: the answer is the best of all traces that finished, also those that were not drawn
again. One that finished with no score leaves the draw to checked work, since a guess cannot slip
and would in time fill the swarm.
"""

import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from misstep.models.scheduler import Work
from misstep.search.choice import Outcome, choose
from misstep.search.methods.rounds import affords_round, best_first, finish
from misstep.search.ranking import Ballot
from misstep.search.session import Node, Session

_CLIP = 1e-7


def particles(session: Session) -> Work[Outcome]:
    n, chance, rounds = session.options.n, random.Random(session.seed), 0
    swarm = [session.tree.root] * n
    while (moving := [node for node in swarm if node.is_open]) and affords_round(session, rounds):
        rounds += 1
        moved = yield from session.extend(moving)
        swarm = [node for node in swarm if node.finished]
        swarm += [node for node in moved if node is not None and node.stop is None]
        if any(node.is_open for node in swarm):
            ranks, before = session.ranks(swarm), swarm
            if best := max((rank for rank in ranks.values() if rank.is_earned), default=None):
                guesses = {node for node, rank in ranks.items() if rank.is_borrowed and rank < best}
                swarm = [node for node in swarm if node.is_open or node not in guesses]
            weights = draw_weights([ranks[node].worth for node in swarm])
            swarm = [swarm[i] for i in resample(weights, [chance.random() for _ in range(n)])]
            for node in set(before) - set(swarm):
                node.is_pruned = node.is_open
    swarm += yield from finish(session, best_first(session, Counter(moving)))
    votes: dict[Node, float] = {node: 0.0 for node in session.tree.nodes if node.finished}
    return choose(
        session, votes | Counter(node for node in swarm if node.finished), Ballot.best_scored
    )


def draw_weights(worths: Sequence[float]) -> list[float]:
    clipped = [min(max(p, _CLIP), 1 - _CLIP) for p in worths]
    odds = [p / (1 - p) for p in clipped]
    total = sum(odds)
    return [each / total for each in odds]


def resample(weights: Sequence[float], uniform_draws: Sequence[float]) -> list[int]:
    edges = list(accumulate(weights))
    return [min(bisect_right(edges, draw), len(edges) - 1) for draw in uniform_draws]
