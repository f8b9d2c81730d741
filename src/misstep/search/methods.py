"""The search methods, each with its source, and the table of their names. MCTS is in `mcts`.

A trace's worth is its score brought to 0..1; see `ranking`.
"""

import random
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from misstep.core import ScoredStep, Status, printable, why_failed
from misstep.models import Work
from misstep.search.config import MAX_SAMPLES, SearchOptions
from misstep.search.mcts import mcts
from misstep.search.ranking import Ballot
from misstep.search.session import (
    Drawn,
    OutcomeSoFar,
    Rule,
    SearchOutcome,
    Session,
    StepNode,
    affords_round,
    best_first,
    choose,
    finish,
    is_curve_point,
    pooled,
    shared_out,
)

_MAX_REPEATED_ROUNDS = 2
_MIN_PROBABILITY = 1e-7
_TRIES_RECALLED = 3
_MAX_QUOTED_CHARS = 600


def majority(session: Session) -> Work[SearchOutcome]:
    """Self-consistency (Wang et al., arXiv 2203.11171): the commonest answer of N solutions."""
    drawn = yield from session.draw([session.tree.root] * session.options.n, to_end=True)
    return _outcome(session, drawn, Ballot.most_voted)


def best_of_n(session: Session) -> Work[SearchOutcome]:
    """The solution with the highest score, of N."""
    return (yield from _sample_and_score(session, Ballot.best_scored))


def weighted(session: Session) -> Work[SearchOutcome]:
    """The answer with the highest sum of scores (Math-Shepherd, arXiv 2312.08935, equation 5)."""
    return (yield from _sample_and_score(session, Ballot.best_weighted))


def majority_for(session: Session, tokens: int, likely_length: int) -> Work[SearchOutcome]:
    """Majority vote as a baseline, with the fewest samples that have at least `tokens` in all."""
    drawn: list[Drawn] = []
    while not drawn or (0 < session.tokens < tokens and len(drawn) < MAX_SAMPLES):
        length = session.tokens / len(drawn) if drawn else max(likely_length, 1)
        fitting = min(int((tokens - session.tokens) / length), max(session.options.n, len(drawn)))
        drawn += yield from session.draw([session.tree.root] * max(fitting, 1), to_end=True)
    spent = list(accumulate(each.tokens for each in drawn))
    return _outcome(session, drawn[: bisect_left(spent, tokens) + 1], Ballot.most_voted)


def _sample_and_score(session: Session, rule: Rule) -> Work[SearchOutcome]:
    drawn = yield from session.draw([session.tree.root] * session.options.n, to_end=True)
    ends = [each.node for each in drawn if each.node is not None]
    yield from session.score([node for node in ends if node.finished] or ends)
    return _outcome(session, drawn, rule)


def _outcome(session: Session, drawn: Sequence[Drawn], rule: Rule) -> SearchOutcome:
    votes: Counter[StepNode] = Counter()
    curve, tokens, outcome = [], 0, SearchOutcome(None)
    for n, each in enumerate(drawn, 1):
        tokens += each.tokens
        if each.node is not None and each.node.finished:
            votes[each.node] += 1
        if is_curve_point(n) or n == len(drawn):
            outcome = choose(session, votes, rule)
            curve.append(OutcomeSoFar(n, tokens, outcome.chosen))
    if outcome.agreement is not None:  # a sample that never finished does not agree
        outcome = replace(outcome, agreement=votes.total() * outcome.agreement / len(drawn))
    return replace(outcome, curve=curve)


def beam(session: Session) -> Work[SearchOutcome]:
    """Beam search over steps: tree of thoughts (Yao et al., arXiv 2305.10601), breadth first.

    A round samples N steps, shared among the survivors, and the N / width best distinct traces
    survive. A finished survivor keeps its place for good, so the beam narrows as it ends.

    Departures: a trace worth 0 survives only if no other can, and a round of nothing else is
    sampled again, twice at most. Ties in score go to the trace that the policy is likelier to
    write, as estimated from how often each step's result was drawn.
    """
    n = session.options.n
    places, rounds = max(n // session.options.width, 1), 0
    survivors = {session.tree.root: 1.0}
    votes: defaultdict[StepNode, float] = defaultdict(float)
    while survivors and affords_round(session, rounds):
        rounds += 1
        parents, nodes = yield from _candidates(session, shared_out(n, list(survivors)))
        turns = Counter(parents)
        weights: defaultdict[StepNode, float] = defaultdict(float)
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
    session: Session, parents: list[StepNode]
) -> Work[tuple[list[StepNode], list[StepNode | None]]]:
    """One round, with each sample's parent. It is repeated if it would ruin every survivor."""
    is_ruined = _are_worthless(session, parents)
    nodes = yield from session.extend(parents)
    for _ in range(0 if is_ruined else _MAX_REPEATED_ROUNDS):
        if _are_worthless(session, nodes):
            nodes += yield from session.extend(parents)
    return shared_out(len(nodes), parents), nodes


def _are_worthless(session: Session, nodes: Sequence[StepNode | None]) -> bool:
    ranks = session.ranks(filter(None, nodes))
    return bool(ranks) and not any(rank.worth for rank in ranks.values())


def _hopeful(session: Session, nodes: list[StepNode]) -> list[StepNode]:
    ranks = session.ranks(nodes)
    return [node for node in nodes if ranks[node].worth > 0] or nodes


def _reweighted(
    kept: list[StepNode], weights: dict[StepNode, float], support: dict[StepNode, float]
) -> dict[StepNode, float]:
    """The survivors' weights. They inherit from the pruned, or ending early would gain votes."""
    total = sum(weight for node, weight in weights.items() if node.is_open)
    own = sum(support[node] for node in kept)
    return {node: support[node] * total / own if own else 0.0 for node in kept}


def dvts(session: Session) -> Work[SearchOutcome]:
    """Diverse verifier tree search (Beeching, Tunstall and Rush, Hugging Face, 2024).

    N / width subtrees each sample `width` steps a round and keep their own best. The candidates of
    their last rounds then hold a weighted vote. Departure: N need not be a multiple of the width.
    """
    n = session.options.n
    turns = shared_out(n, range(max(n // session.options.width, 1)))
    heads, rounds = dict.fromkeys(turns, session.tree.root), 0
    last: Counter[StepNode] = Counter()
    passed_over: Counter[StepNode] = Counter()
    while heads and affords_round(session, rounds):
        rounds += 1
        turns = [subtree for subtree in turns if subtree in heads]
        nodes = yield from session.extend([heads[subtree] for subtree in turns])
        candidates: dict[int, Counter[StepNode]] = {subtree: Counter() for subtree in heads}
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


def particles(session: Session) -> Work[SearchOutcome]:
    """Particle filtering (Puri et al., arXiv 2502.01618).

    Every unfinished particle takes a step, and N are drawn anew in proportion to p / (1 - p), where
    p is a trace's worth. Finished particles stay in the draw.

    Departures: the answer is the best of all traces that finished, also those that were not drawn
    again. One that finished with no score leaves the draw to checked work, since a guess cannot
    slip and would in time fill the swarm.
    """
    n, rng, rounds = session.options.n, random.Random(session.seed), 0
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
            swarm = [swarm[i] for i in resample(weights, [rng.random() for _ in range(n)])]
            for node in set(before) - set(swarm):
                node.is_pruned = node.is_open
    swarm += yield from finish(session, best_first(session, Counter(moving)))
    votes: dict[StepNode, float] = {node: 0.0 for node in session.tree.nodes if node.finished}
    return choose(
        session, votes | Counter(node for node in swarm if node.finished), Ballot.best_scored
    )


def draw_weights(worths: Sequence[float]) -> list[float]:
    """Each particle's probability of being drawn, in proportion to its odds."""
    clipped = [min(max(p, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY) for p in worths]
    odds = [p / (1 - p) for p in clipped]
    total = sum(odds)
    return [each / total for each in odds]


def resample(weights: Sequence[float], uniform_draws: Sequence[float]) -> list[int]:
    """The index that each uniform draw from 0..1 lands on."""
    edges = list(accumulate(weights))
    return [min(bisect_right(edges, draw), len(edges) - 1) for draw in uniform_draws]


def revise(session: Session) -> Work[SearchOutcome]:
    """Verification during generation, after interwhen (arXiv 2602.11202).

    Each step is scored as it is written. On a fault the trace goes back to that step, the policy is
    told why, and it tries again. If a step is still faulty after its revisions, the search starts
    afresh, up to N times, and the last attempt goes on from its best try. It also starts afresh
    after a trace with nothing but trivial claims to check, which wins only if no checked one is as
    good.

    Departures: the faulty step is taken out and not followed by a correction, and running out of
    revisions gives a trace with a marked fault and not "no solution".
    """
    for attempts_left in reversed(range(session.options.n)):
        end = yield from _attempt(session, gives_up=attempts_left > 0)
        if _is_checked(session, end) or session.tokens_left <= 0:
            break
    votes = {node: node.samples for node in session.tree.nodes if node.finished}
    return choose(session, votes, Ballot.best_scored)


def _is_checked(session: Session, end: StepNode | None) -> bool:
    """Whether the trace is finished and shows checked work. A guess has no fault either."""
    return end is not None and end.finished and session.ranks([end])[end].is_earned


def _attempt(session: Session, *, gives_up: bool) -> Work[StepNode | None]:
    node = session.tree.root
    rejected: defaultdict[int, list[StepNode]] = defaultdict(list)
    """By depth, which bounds the tries even when a later step sends the trace back."""
    accepted = 0
    """Faults up to this depth are ones that the attempt lives with."""
    while node.is_open and session.tokens_left > 0:
        tries = [each for each in rejected[node.depth + 1] if each.parent is node]
        told = dict.fromkeys(each.feedback for each in tries if each.feedback)
        feedback = "\n".join(list(told)[-_TRIES_RECALLED:])
        [step] = yield from session.extend([node], feedback=feedback)
        if step is None:
            return None
        faulty = _first_fault(step, accepted) or (None if step.stop is None else step)
        if faulty is None:
            node, step.is_pruned = step, False
            continue
        tries = rejected[faulty.depth]
        tries.append(faulty)
        faulty.is_pruned = faulty.is_open
        if len(tries) <= session.options.revisions:
            node = faulty.parent or node
        elif gives_up or not (best := best_first(session, Counter(tries))):
            return None
        else:
            node, accepted = best[0], faulty.depth
            node.is_pruned = False
    return node


def _first_fault(end: StepNode, accepted: int) -> StepNode | None:
    """The first node past `accepted` that must be written again, with its feedback set."""
    verdicts = end.scored.steps if end.scored else ()
    for node, verdict in list(zip(end.path(), verdicts, strict=True))[accepted:]:
        if verdict.status == Status.FAULT or why_failed(verdict):
            node.verdict, node.feedback = verdict, _feedback(node.depth, verdict)
            return node
    return None


def _feedback(number: int, verdict: ScoredStep) -> str:
    reason = printable(verdict.reason, _MAX_QUOTED_CHARS)
    if verdict.evidence:  # the reason stands alone, and small models copy a step that is quoted
        return f"Hint for step {number}: {reason}."
    tried = printable(verdict.text, _MAX_QUOTED_CHARS)
    fix = (
        verdict.suggestion and f" Suggested fix: {printable(verdict.suggestion, _MAX_QUOTED_CHARS)}"
    )
    return f'An earlier try at step {number}, "{tried}", was rejected: {reason}.{fix or ""}'


METHODS: Mapping[str, Callable[[Session], Work[SearchOutcome]]] = {
    "majority": majority,
    "best-of-n": best_of_n,
    "weighted": weighted,
    "beam": beam,
    "dvts": dvts,
    "mcts": mcts,
    "particles": particles,
    "revise": revise,
}


class Demand(NamedTuple):
    """How many whole solutions and single steps a method samples for one problem."""

    solutions: int
    steps: int


def likely_demand(options: SearchOptions, depth: int) -> Demand:
    """The likely demand, if solutions have `depth` steps and `revise` writes each twice."""
    n, method = options.n, options.method
    if method in ("majority", "best-of-n", "weighted"):
        return Demand(n, 0)
    if method == "mcts":
        return Demand(n, n * (1 if options.leaf_value == "rollout" else depth * options.width))
    return Demand(0, depth * (2 if method == "revise" else n))
