"""Methods that sample whole solutions and then choose: majority, best-of-n and weighted."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from misstep.models.scheduler import Work
from misstep.search.choice import Outcome, Point, Rule, choose, is_curve_point
from misstep.search.config import MAX_SAMPLES
from misstep.search.ranking import Ballot
from misstep.search.session import Drawn, Node, Session


def majority(session: Session) -> Work[Outcome]:
    drawn = yield from session.draw([session.tree.root] * session.options.n, to_end=True)
    return _outcome(session, drawn, Ballot.most_voted)


def best_of_n(session: Session) -> Work[Outcome]:
    return (yield from _sample_and_score(session, Ballot.best_scored))


def weighted(session: Session) -> Work[Outcome]:
    return (yield from _sample_and_score(session, Ballot.best_weighted))


def majority_for(session: Session, tokens: int, likely_length: int) -> Work[Outcome]:
    """The baseline: the fewest samples that have `tokens` between them, so it never has less."""
    drawn: list[Drawn] = []
    while not drawn or (0 < session.tokens < tokens and len(drawn) < MAX_SAMPLES):
        length = session.tokens / len(drawn) if drawn else max(likely_length, 1)
        fitting = min(int((tokens - session.tokens) / length), max(session.options.n, len(drawn)))
        drawn += yield from session.draw([session.tree.root] * max(fitting, 1), to_end=True)
    spent = list(accumulate(each.tokens for each in drawn))
    return _outcome(session, drawn[: bisect_left(spent, tokens) + 1], Ballot.most_voted)


def _sample_and_score(session: Session, rule: Rule) -> Work[Outcome]:
    drawn = yield from session.draw([session.tree.root] * session.options.n, to_end=True)
    ends = [each.node for each in drawn if each.node is not None]
    yield from session.score([node for node in ends if node.finished] or ends)
    return _outcome(session, drawn, rule)


def _outcome(session: Session, drawn: Sequence[Drawn], rule: Rule) -> Outcome:
    votes: Counter[Node] = Counter()
    curve, tokens, outcome = [], 0, Outcome(None)
    for n, each in enumerate(drawn, 1):
        tokens += each.tokens
        if each.node is not None and each.node.finished:
            votes[each.node] += 1
        if is_curve_point(n) or n == len(drawn):
            outcome = choose(session, votes, rule)
            curve.append(Point(n, tokens, outcome.chosen))
    if outcome.agreement is not None:  # a sample that never finished does not agree
        outcome = replace(outcome, agreement=votes.total() * outcome.agreement / len(drawn))
    return replace(outcome, curve=curve)
