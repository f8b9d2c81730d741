"""Verification during generation, after interwhen (arXiv 2602.11202).

Each step is scored as it is written. On a fault the trace goes back to that step, the policy is
told why, and it tries again. If a step is still faulty after its revisions, the search starts
afresh, up to N times, and the last attempt goes on from its best try. It also starts afresh after
a trace with nothing but trivial claims to check, which wins only if no checked one is as good.

Departures: the faulty step is taken out and not followed by a correction, and running out of
revisions gives a trace with a marked fault and not "no solution".
"""

from collections import Counter, defaultdict

from misstep.core.failures import why_failed
from misstep.core.printable import printable
from misstep.core.scored import ScoredStep, Status
from misstep.models.scheduler import Work
from misstep.search.choice import Outcome, choose
from misstep.search.methods.rounds import best_first
from misstep.search.ranking import Ballot
from misstep.search.session import Node, Session

_TRIES_RECALLED = 3
_QUOTED_CHARS = 600


def revise(session: Session) -> Work[Outcome]:
    for attempts_left in reversed(range(session.options.n)):
        end = yield from _attempt(session, gives_up=attempts_left > 0)
        if _is_checked(session, end) or session.tokens_left <= 0:
            break
    votes = {node: node.samples for node in session.tree.nodes if node.finished}
    return choose(session, votes, Ballot.best_scored)


def _is_checked(session: Session, end: Node | None) -> bool:
    """A guess has no fault either, as there is nothing in it to check."""
    return end is not None and end.finished and session.ranks([end])[end].is_earned


def _attempt(session: Session, *, gives_up: bool) -> Work[Node | None]:
    node = session.tree.root
    rejected: defaultdict[int, list[Node]] = defaultdict(list)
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


def _first_fault(end: Node, accepted: int) -> Node | None:
    """The first node past `accepted` that must be written again, with its feedback set."""
    verdicts = end.scored.steps if end.scored else ()
    for node, verdict in list(zip(end.path(), verdicts, strict=True))[accepted:]:
        if verdict.status == Status.FAULT or why_failed(verdict):
            node.verdict, node.feedback = verdict, _feedback(node.depth, verdict)
            return node
    return None


def _feedback(number: int, verdict: ScoredStep) -> str:
    reason = printable(verdict.reason, _QUOTED_CHARS)
    if verdict.evidence:  # the reason stands alone, and small models copy a step that is quoted
        return f"Hint for step {number}: {reason}."
    tried = printable(verdict.text, _QUOTED_CHARS)
    fix = verdict.suggestion and f" Suggested fix: {printable(verdict.suggestion, _QUOTED_CHARS)}"
    return f'An earlier try at step {number}, "{tried}", was rejected: {reason}.{fix or ""}'
