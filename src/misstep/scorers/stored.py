"""Scores that were computed elsewhere: in a file of their own, or in a column of the input.

A file has rows of `id` and `scores`. A judge's ratings of an agent's run may go by the index of the
message, as in AgentProcessBench.

A trace carries no columns, so that no scorer reads a label by accident. For `column:`,
`LoadedScorer.trace_of` adds the one cell that the user named.
"""

import json
import math
import reprlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pydantic import Field

from misstep.core import (
    Abstention,
    BaseScorer,
    InputError,
    ScorerError,
    ScorerInfo,
    Step,
    Trace,
    Verdict,
    checked_score,
    choose_threshold,
    no_scores_for,
    on_trace,
)
from misstep.core.text import DecodedText
from misstep.data import decode_cell, describe, is_blank, to_plain
from misstep.data.containers import open_bytes, open_text
from misstep.data.layouts import Row, sample_id
from misstep.scorers.config import BuildContext, NumbersConfig

_ON_LAST_STEP = Verdict(
    None, abstention=Abstention.NOTHING_TO_CHECK, reason="the last step holds the trace's score"
)
_NO_CELL = "the row holds no score"
_EMPTY = Verdict(None, abstention=Abstention.UNREADABLE, reason=_NO_CELL, failure=_NO_CELL)
_ABSTAINED = math.nan  # only ever inside the packed arrays; a NaN in the file is refused


class StoredScores(BaseScorer):
    """The scores in a file, found by a trace's id as text. Steps past a short list abstain."""

    def __init__(self, path: Path, info: ScorerInfo) -> None:
        self.info = info
        self._scores: dict[str, array[float]] = {}
        self._messages: dict[str, list[int]] = {}
        """For scores that go by message, the message of each."""
        for place, row in _rows(path, info.name):
            self._add(row, f"scorer {info.name}: {place}")
        if not self._scores:
            raise ScorerError(f"scorer {info.name}: the file has no rows")

    def why_no_scores(self, trace: Trace) -> str | None:
        return None if _as_text(trace.id) in self._scores else no_scores_for(self.info, trace)

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [self._look_up(trace) for trace in traces]

    def _add(self, row: Any, who: str) -> None:
        if isinstance(row, dict) and row.get("id") is None:
            row = row | {"id": sample_id(Row(row))}
        if not isinstance(row, dict) or not isinstance(row.get("id"), str | int | float):
            raise ScorerError(f'{who}: a row must look like {{"id": "a", "scores": [0.9, null]}}')
        key, values, messages = _as_text(row["id"]), row.get("scores"), None
        if values is None and isinstance(ratings := row.get("step_labels", []), dict | None):
            values = {m: self._from_rating(rating, who) for m, rating in (ratings or {}).items()}
        if isinstance(values, dict):
            if not all(message.isdecimal() and len(message) < 10 for message in values):
                raise ScorerError(f"{who}: the keys must be the indices of messages, from 0")
            messages, values = list(map(int, values)), list(values.values())
        if not isinstance(values, list):
            raise ScorerError(f"{who}: `scores` must be a list with a number or null per step")
        scores = array("d", (self._read(v, f"{who}, step {i}") for i, v in enumerate(values, 1)))
        if key not in self._scores and messages is not None:
            self._messages[key] = messages
        is_same = self._scores.setdefault(key, scores).tobytes() == scores.tobytes()
        if not is_same or self._messages.get(key) != messages:
            raise ScorerError(f"{who}: the id {key} came before with other scores")

    def _from_rating(self, rating: object, who: str) -> float | None:
        """Wrong, neutral and good are the bottom, the middle and the top of the range."""
        if rating is None:
            return None
        if isinstance(rating, bool) or rating not in (-1, 0, 1):
            raise ScorerError(f"{who}: {describe(rating)} in `step_labels` is not 1, 0 or -1")
        middle = choose_threshold(self.info)
        low, high = self.info.range
        end, unbounded = (high, middle + 1) if rating == 1 else (low, middle - 1)
        return middle if rating == 0 else end if math.isfinite(end) else unbounded

    def _read(self, value: object, who: str) -> float:
        if isinstance(value, bool):
            raise ScorerError(f"{who}: the score {json.dumps(value)} is not a number")
        return _ABSTAINED if value is None else checked_score(value, self.info.range, who)

    def _look_up(self, trace: Trace) -> list[Verdict]:
        scores = self._scores.get(_as_text(trace.id))
        if scores is None:
            raise ScorerError(f"scorer {self.info.name} has no scores for the id {trace.id!r}")
        if (messages := self._messages.get(_as_text(trace.id))) is not None:
            scores = self._by_step(dict(zip(messages, scores, strict=True)), trace)
        missing = len(trace.steps) - len(scores)
        if missing < 0:
            raise ScorerError(
                f"scorer {self.info.name} has {len(scores)} scores for trace {trace.id}, which has "
                f"{len(trace.steps)} steps; were they stored for another split into steps?"
            )
        absent = Verdict(None, reason="no stored score")
        return [absent if math.isnan(s) else Verdict(s) for s in scores] + [absent] * missing

    def _by_step(self, scores: dict[int, float], trace: Trace) -> "array[float]":
        found = array("d", (scores.pop(_message(step), _ABSTAINED) for step in trace.steps))
        if spare := [message for message, score in scores.items() if not math.isnan(score)]:
            raise ScorerError(
                f"scorer {self.info.name} has a score for message {spare[0]} of trace {trace.id}, "
                "which is not an agent's turn there; were the scores stored for other runs?"
            )
        return found


def _message(step: Step) -> int:
    return -1 if step.message is None else step.message


def _as_text(trace_id: str | int | float) -> str:
    whole = isinstance(trace_id, float) and trace_id.is_integer()  # data frames write 7 as 7.0
    return str(int(trace_id) if whole else trace_id)


def _rows(path: Path, name: str) -> Iterator[tuple[str, Any]]:
    """Each row with its place. The reader of traces would turn NaN into null, an abstention."""
    with ExitStack() as files:
        try:
            content, _ = open_bytes(path, str(path), files)
        except InputError as error:
            raise ScorerError(f"scorer {name}: {error}") from None
        text, head = open_text(content, str(path))
        if head.lstrip().startswith("["):
            rows = _parse(text.read(), text, f"scorer {name}: {path}")
            yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
        else:
            for number, line in enumerate(text, 1):
                if line.strip():
                    yield f"{path}:{number}", _parse(line, text, f"scorer {name}: {path}:{number}")
        if content.damage:
            raise ScorerError(f"scorer {name}: {content.damage}")


def _parse(text: str, file: DecodedText, who: str) -> Any:
    if cause := file.misfit(text, "save it as UTF-8"):
        raise ScorerError(f"{who}: {cause}")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ScorerError(f"{who}: not valid JSON: {getattr(error, 'msg', error)}") from None


class FileConfig(NumbersConfig):
    """`file:SCORES.jsonl`."""

    path: str = Field(min_length=1)
    """The file of scores."""

    def build(self, context: BuildContext) -> StoredScores:
        context.files.append(path := context.path(self.path))
        return StoredScores(path, self.info(f"file:{self.path}"))


@dataclass(frozen=True, slots=True)
class _TraceWithCells(Trace):
    """A trace with its row's scores, so that rows which differ only in those are unequal."""

    cells: Mapping[str, Any] = field(default_factory=dict, hash=False, kw_only=True)


def on_last_step(trace: Trace, verdict: Verdict) -> list[Verdict]:
    """A verdict on the whole trace, as one for each step."""
    return [*[_ON_LAST_STEP] * (len(trace.steps) - 1), verdict] if trace.steps else []


class ColumnScorer(BaseScorer):
    """The scores in a column. A cell holds one number for the trace, or one for each step."""

    def __init__(self, column: str, info: ScorerInfo) -> None:
        self._column, self.info = column, info

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [self._read(trace, f"scorer {self.info.name}{on_trace(trace)}") for trace in traces]

    def with_cells(self, trace: Trace, row: Mapping[str, Any], /) -> Trace:
        try:
            _, cell = Row(dict(row)).flagged(self._column, "it")
        except InputError as error:
            raise ScorerError(f"scorer {self.info.name}{on_trace(trace)}: {error}") from None
        earlier = trace.cells if isinstance(trace, _TraceWithCells) else {}
        own = {one.name: getattr(trace, one.name) for one in fields(Trace)}
        return _TraceWithCells(**own, cells={**earlier, self._column: unwrapped(cell)})

    def _read(self, trace: Trace, who: str) -> list[Verdict]:
        if not isinstance(trace, _TraceWithCells) or self._column not in trace.cells:
            raise ScorerError(
                f"scorer {self.info.name} reads the rows of a file, so it works only in a job that "
                "scores them as they are, such as `misstep select`, `score` and `watch`"
            )
        cell = trace.cells[self._column]
        if not isinstance(cell, list):
            return on_last_step(trace, _EMPTY if cell is None else self._verdict(cell, who))
        if len(cell) != len(trace.steps):
            raise ScorerError(
                f"{who}: {len(cell)} scores for {len(trace.steps)} steps; the column must hold "
                "one for each solution, or one for each of its steps"
            )
        return [self._verdict(unwrapped(item), who) for item in cell]

    def _verdict(self, value: Any, who: str) -> Verdict:
        if value is None:
            return Verdict(None, reason="no stored score")
        if isinstance(value, bool):
            raise ScorerError(f"{who}: the score {reprlib.repr(value)} is not a number")
        low, high = self.info.range
        if isinstance(value, int | float) and not low <= value <= high:
            raise ScorerError(
                f"{who}: the score {reprlib.repr(value)} is out of its range, {low:g} to {high:g}; "
                f"for logits write {self.info.name},range=-inf:inf"
            )
        return Verdict(checked_score(value, self.info.range, who))


def unwrapped(cell: Any) -> Any:
    """The number or list in a cell, which may be spelt as text or wrapped in a list; or None."""
    cell = decode_cell(cell) if isinstance(cell, str) else cell
    while isinstance(cell, list) and len(cell) == 1:
        cell = cell[0]
    if isinstance(cell, str):
        with suppress(ValueError):
            return to_plain(float(cell))  # NaN is null, as in any other container
    return None if is_blank(cell) else cell


class ColumnConfig(NumbersConfig):
    """`column:NAME`."""

    name: str = Field(min_length=1)
    """The column that holds the scores, or a path into one, such as `meta.reward`."""

    def build(self, context: BuildContext) -> ColumnScorer:
        return ColumnScorer(self.name, self.info(f"column:{self.name}"))
