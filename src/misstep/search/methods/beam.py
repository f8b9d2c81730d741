"""Beam search over steps: tree of thoughts (Yao et al., arXiv 2305.10601), breadth first.

A round samples N steps, shared among the survivors, and the N / width best distinct traces
survive. A finished survivor keeps its place for good, so the beam narrows as it ends.

Departures: a trace worth 0 survives only if no other can, and a round of nothing else is sampled
again, twice at most. Ties in score go to the trace that the policy is likelier to write, as
estimated from how often each step's result was drawn.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from misstep.models.scheduler import Work
from misstep.search.choice import Outcome, choose
from misstep.search.methods.rounds import affords_round, best_first, finish, pooled, shared_out
from misstep.search.ranking import Ballot
from misstep.search.session import Node, Session

_REPEATS = 2


def beam(session: Session) -> Work[Outcome]:
    n = session.options.n
    places, rounds = max(n // session.options.width, 1), 0
    survivors = {session.tree.root: 1.0}
    votes: defaultdict[Node, float] = defaultdict(float)
    while survivors and affords_round(session, rounds):
        rounds += 1
        parents, nodes = yield from _candidates(session, shared_out(n, list(survivors)))
        turns = Counter(parents)
        weights: defaultdict[Node, float] = defaultdict(float)
        for parent, node in zip(parents, nodes, strict=True):
            if node is not None:
                weights[node] += survivors[parent] / turns[parent]
        support = pooled(weights)
        kept = _hopeful(session, best_first(session, weights, support)[:places])
        places -= sum(node.finished for node in kept)
        for node, weight in weights.items():
            node.is_pruned = node.is_open
            if node.finished:
                votes[node] += weight
        survivors = _reweighted([node for node in kept if node.is_open], weights, support)
        for node in survivors:
            node.is_pruned = False
    for node in (yield from finish(session, list(survivors))):
        votes[node] += sum(survivors.values()) / len(survivors)
    return choose(session, votes, Ballot.best_scored)


def _candidates(
    session: Session, parents: list[Node]
) -> Work[tuple[list[Node], list[Node | None]]]:
    """One round, with each sample's parent. It is repeated if it would ruin every survivor."""
    is_ruined = _are_worthless(session, parents)
    nodes = yield from session.extend(parents)
    for _ in range(0 if is_ruined else _REPEATS):
        if _are_worthless(session, nodes):
            nodes += yield from session.extend(parents)
    return shared_out(len(nodes), parents), nodes


def _are_worthless(session: Session, nodes: Sequence[Node | None]) -> bool:
    ranks = session.ranks(filter(None, nodes))
    return bool(ranks) and not any(rank.worth for rank in ranks.values())


def _hopeful(session: Session, nodes: list[Node]) -> list[Node]:
    ranks = session.ranks(nodes)
    return [node for node in nodes if ranks[node].worth > 0] or nodes


def _reweighted(
    kept: list[Node], weights: dict[Node, float], support: dict[Node, float]
) -> dict[Node, float]:
    """Survivors inherit from the pruned, or a trace would gain votes just by ending early."""
    total = sum(weight for node, weight in weights.items() if node.is_open)
    own = sum(support[node] for node in kept)
    return {node: support[node] * total / own if own else 0.0 for node in kept}


# Diverse verifier tree search (Beeching, Tunstall and Rush, Hugging Face, 2024).
#
# N / width subtrees each sample `width` steps a round and keep their own best. The candidates of
# their last rounds then hold a weighted vote. Departure: N need not be a multiple of the width.


def dvts(session: Session) -> Work[Outcome]:
    n = session.options.n
    turns = shared_out(n, range(max(n // session.options.width, 1)))
    heads, rounds = dict.fromkeys(turns, session.tree.root), 0
    last: Counter[Node] = Counter()
    passed_over: Counter[Node] = Counter()
    while heads and affords_round(session, rounds):
        rounds += 1
        turns = [subtree for subtree in turns if subtree in heads]
        nodes = yield from session.extend([heads[subtree] for subtree in turns])
        candidates: dict[int, Counter[Node]] = {subtree: Counter() for subtree in heads}
        for subtree, node in zip(turns, nodes, strict=True):
            if node is not None:
                candidates[subtree][node] += 1
                node.is_pruned = node.is_open
        heads = {}
        for subtree, counts in candidates.items():
            best = best_first(session, counts)[:1]
            ended = {node: count for node, count in counts.items() if node.finished}
            if best and best[0].is_open:
                heads[subtree], best[0].is_pruned = best[0], False
                passed_over.update(ended)
            else:
                last.update(ended)
    last.update((yield from finish(session, list(heads.values()))))
    return choose(session, last or passed_over, Ballot.best_weighted)
