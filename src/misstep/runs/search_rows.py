"""One problem's search as a row. docs/reference/search.md has the format."""

from collections.abc import Mapping
from typing import Any

from misstep.core.policy import Stop
from misstep.core.trace import Example
from misstep.formats.searched import FORMAT_VERSION
from misstep.formats.values import to_plain
from misstep.runs.sinks import Row
from misstep.search.choosing import Outcome, Point
from misstep.search.session import Session
from misstep.search.tree import Node
from misstep.tasks.correctness import is_correct


def search_row(
    example: Example, session: Session, outcome: Outcome, searched_by: Mapping[str, Any]
) -> Row:
    chosen, graded = outcome.chosen, _graded(example, session, outcome)
    if chosen is not None and chosen.scored is not None:
        for node, verdict in zip(chosen.path(), chosen.scored.steps, strict=True):
            node.verdict = verdict  # a later step may have changed the verdict on an earlier one
    finished = chosen is not None and chosen.finished
    return {
        "format_version": FORMAT_VERSION,
        "id": example.trace.id,
        "problem": example.trace.problem,
        "answer": chosen.answer if chosen else None,
        "steps": [node.step.text for node in chosen.path()] if chosen else [],
        "finished": finished,
        "stopped": None if finished else why_unfinished(session, chosen).value,
        "tokens": session.tokens,
        **graded,
        **({} if example.answer is None else {"reference_answer": example.answer}),
        "score": chosen.scored.score if chosen and chosen.scored else None,
        "agreement": outcome.agreement,
        "chosen": chosen.index if chosen else None,
        "tree": [_node_to_json(node) for node in session.tree.nodes],
        "searched_by": dict(searched_by),
        "input": dict(example.fields),
    }


def baseline_entry(example: Example, session: Session, outcome: Outcome) -> dict[str, Any]:
    return {
        "answer": outcome.chosen.answer if outcome.chosen else None,
        "tokens": outcome.curve[-1].tokens,
        "samples": outcome.curve[-1].n,
        **_graded(example, session, outcome),
    }


def why_unfinished(session: Session, chosen: Node | None) -> Stop:
    if chosen is not None and chosen.stop is not None:
        return chosen.stop
    if session.tokens_left <= 0 or not session.stops:
        return Stop.TOKENS
    return session.stops.most_common(1)[0][0]


def _graded(example: Example, session: Session, outcome: Outcome) -> dict[str, Any]:
    """Here, after the search, is the only place where the reference answer is read."""
    if (reference := example.answer) is None:
        return {}
    points = outcome.curve or [Point(session.settings.n, session.tokens, outcome.chosen)]
    correct = {
        node: node is not None and node.finished and is_correct(session.trace_of(node), reference)
        for node in {outcome.chosen, *(point.chosen for point in points)}
    }
    curve = [{"n": p.n, "tokens": p.tokens, "correct": correct[p.chosen]} for p in points]
    return {"correct": correct[outcome.chosen], "curve": curve}


def _node_to_json(node: Node) -> dict[str, Any]:
    verdict = node.verdict
    return {
        "parent": None if node.parent is None or node.depth == 1 else node.parent.index,
        "text": node.step.text,
        "score": None if verdict is None else verdict.score,
        "status": None if verdict is None else verdict.status.value,
        "reason": "" if verdict is None else to_plain(verdict.reason),
        "abstention": str(verdict.abstention) if verdict and verdict.abstention else None,
        "samples": node.samples,
        "state": _state(node),
        **({"answer": node.answer} if node.finished else {}),
        **({} if node.visits is None else {"visits": node.visits}),
        **({"feedback": to_plain(node.feedback)} if node.feedback else {}),
    }


def _state(node: Node) -> str:
    if node.finished:
        return "finished"
    if node.stop is not None:
        return "cut_off"
    if node.children:
        return "extended"
    return "pruned" if node.is_pruned else "open"
