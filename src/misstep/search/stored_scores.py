"""The verdicts that a scored file holds, as a scorer, so that they are not paid for twice."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from misstep.core import (
    Abstention,
    BaseScorer,
    InputError,
    Meaning,
    ScorerInfo,
    Trace,
    UsageError,
    Verdict,
    no_scores_for,
    setting,
    stored_failure,
)
from misstep.data import ReadOptions, Record
from misstep.data.containers import is_on_disk, read_records
from misstep.data.layouts import KnownColumns
from misstep.data.runner import Row
from misstep.data.stored import is_scored, stored_trace, validated
from misstep.scorers import LoadedScorer

_SETTINGS = (
    *("scorer", "meaning", "aggregate", "weights", "threshold"),
    *("reads_references", "run_code"),
)


class _StoredVerdicts(BaseScorer):
    def __init__(self, info: ScorerInfo, verdicts: dict[int, list[Verdict]]) -> None:
        self.info, self._verdicts = info, verdicts

    def why_no_scores(self, trace: Trace) -> str | None:
        return None if _key(trace) in self._verdicts else no_scores_for(self.info, trace)

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [self._verdicts[_key(trace)] for trace in traces]


def stored_scorer(files: Sequence[Path]) -> LoadedScorer | None:
    """A scorer that gives the files' own verdicts, or None unless all are scored files.

    A pipe is not looked into, since that would use it up.
    """
    if not all(map(_is_scored, files)):
        return None
    verdicts: dict[int, list[Verdict]] = {}
    settings: dict[str, Any] = {}
    for row in _rows(files):
        own = {key: (row.get("scored_by") or {}).get(key) for key in _SETTINGS}
        if own != (settings := settings or own):
            raise UsageError(
                f"row {row['id']} was scored in another way than the first, so their scores "
                f"cannot be compared; name a {setting('scorer')} to score them all again"
            )
        verdicts[_key(stored_trace(row))] = [_verdict(step) for step in row["steps"]]
    if settings.get("meaning") not in tuple(Meaning):
        return None
    # A scored file does not record the scorer's range.
    numbers = [v.score for each in verdicts.values() for v in each]
    numbers += [settings["threshold"]] if isinstance(settings["threshold"], int | float) else []
    is_unit = all(number is None or 0 <= number <= 1 for number in numbers)
    info = ScorerInfo(
        f"{settings['scorer']}, as scored before",
        meaning=Meaning(settings["meaning"]),
        range=(0.0, 1.0) if is_unit else (-math.inf, math.inf),
        reads_references=bool(settings["reads_references"]),
    )
    return LoadedScorer.of(_StoredVerdicts(info, verdicts)).with_settings(
        aggregate=settings["aggregate"],
        weights=settings["weights"],
        threshold=settings["threshold"],
    )


def _records(file: Path) -> Iterator[Record]:
    return read_records(file, KnownColumns(ReadOptions()))


def _is_scored(file: Path) -> bool:
    with suppress(InputError):
        first = next(_records(file), None) if is_on_disk(file) else None
        return first is not None and is_scored(first.cells)
    return False


def _rows(files: Sequence[Path]) -> Iterator[Row]:
    """The scored rows. Damaged ones are skipped here, and reported when the pools are read."""
    for record in chain.from_iterable(map(_records, files)):
        if is_scored(record.cells) and "error" not in record.cells:
            with suppress(InputError):
                yield validated(record.cells)


def _key(trace: Trace) -> int:
    """A hash of the whole trace: runs with one id and the same words may differ in tool results."""
    return hash(replace(trace, id=str(trace.id)))


def _verdict(step: Row) -> Verdict:
    known = step["score"] is None and step["abstention"] in tuple(Abstention)
    abstention = Abstention(step["abstention"]) if known else None
    return Verdict(
        step["score"],
        reason=step["reason"],
        abstention=abstention,
        corrected_in=step["corrected_in"],
        failure=stored_failure(step),
    )
