"""The traces that a scored row or a search row holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from misstep.core.aggregation import AGGREGATES, Aggregation
from misstep.core.errors import InputError
from misstep.core.scored import ScoredStep, ScoredTrace, Status
from misstep.core.trace import Step, Trace
from misstep.core.verdict import Verdict
from misstep.data.answers.correctness import is_correct
from misstep.data.layouts.chat import is_chat
from misstep.data.layouts.row import Row as Cells
from misstep.data.runner.groups import passages_of
from misstep.data.stored.scored import step_from_json, to_scored_trace
from misstep.data.values import decode_cell, describe
from misstep.scorers.column import unwrapped
from misstep.training.pairs.response_text import BLANK_LINE, Written

Row: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    scored: ScoredTrace
    written: Written
    correct: bool | None = None
    confidence: float | None = None
    is_finished: bool = True

    @property
    def texts(self) -> list[str]:
        return [step.text for step in self.scored.steps]


def was_chat(row: Row) -> bool:
    source = row.get("source") or {}
    cells = (decode_cell(v) if isinstance(v, str) else v for v in source.get("kept", {}).values())
    return bool(source.get("context")) or any(map(is_chat, cells))


def confidence_in(row: Row, column: str) -> float | None:
    credited = {"trace_reward": row["trace_reward"]} if "trace_reward" in row else {}
    cells = Cells({**row["input"], **credited})  # as `credit --method confidence` writes it
    value = unwrapped(cells.flagged(column, "--confidence-column")[1])
    if value is not None and (type(value) not in (int, float) or not 0 <= value <= 1):
        raise InputError(f"{describe(value)} in {column!r} is not a confidence from 0 to 1")
    return None if value is None else float(value)


def from_scored(row: Row) -> Candidate:
    scored = to_scored_trace(row)
    return Candidate(
        scored=scored,
        written=Written.found_in((row.get("source") or {}).get("kept"), scored.trace.steps),
        correct=row.get("correct"),
    )


def from_searched(row: Row, *, grades: bool) -> Iterator[Candidate]:
    """One for each end of a branch. A step that was cut off is not what the policy meant."""
    tree, settings = row["tree"], row["searched_by"]
    whole = [index for index, node in enumerate(tree) if node["state"] != "cut_off"]
    parents = {tree[index]["parent"] for index in whole}
    verdicts = [_node_step(node) for node in tree]
    separator, reference = settings.get("separator"), row.get("reference_answer")
    passages = tuple(passages_of(row))
    for end in whole:
        if end in parents:
            continue
        path = [end]
        while (parent := tree[path[-1]]["parent"]) is not None:
            path.append(parent)
        steps = tuple(verdicts[index] for index in reversed(path))
        texts = tuple(Step(step.text) for step in steps)
        trace = Trace(row["problem"], texts, f"{row['id']}#{end}", passages=passages)
        is_finished = tree[end]["state"] == "finished"
        yield Candidate(
            scored=ScoredTrace(trace=trace, steps=steps, score=_aggregate(steps, settings)),
            written=Written.joined(
                trace.steps, separator if isinstance(separator, str) else BLANK_LINE
            ),
            correct=is_correct(trace, reference) if grades and is_finished and reference else None,
            is_finished=is_finished,
        )


def _aggregate(steps: tuple[ScoredStep, ...], settings: Row) -> float | None:
    """A search file records no weights, so under `weighted` its traces have no score."""
    name = settings.get("aggregate")
    if name not in AGGREGATES or name == "weighted":
        return None
    counted = (None if step.status == Status.CORRECTED else step.score for step in steps)
    return Aggregation(name)([Verdict(score) for score in counted])


def _node_step(node: Row) -> ScoredStep:
    blank = {"start": None, "end": None, "evidence": (), "depends_on": (), "corrected_in": None}
    verdict = {key: node.get(key) for key in ("text", "score", "abstention")}
    said = {"status": node.get("status") or Status.ABSTAINED, "reason": node.get("reason") or ""}
    return step_from_json({**blank, "parts": {}, **verdict, **said})
