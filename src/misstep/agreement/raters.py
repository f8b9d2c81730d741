"""Each source of labels as a rater: a file in any layout, or one annotator in a store."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from misstep.annotation.items import NEUTRAL, Mode, rating_of
from misstep.annotation.scale import Scale, label_cell, scale_of, scale_of_example
from misstep.annotation.settling import finished_sheets
from misstep.annotation.sheets import Queue
from misstep.annotation.store import Store, is_database
from misstep.core.errors import InputError
from misstep.core.trace import Step, Trace, TraceId
from misstep.formats.containers.detection import read_records
from misstep.formats.containers.record import Record
from misstep.formats.containers.shard_list import is_on_disk
from misstep.formats.layouts import names
from misstep.formats.layouts.examples import find_id
from misstep.formats.layouts.labels import by_message, per_step
from misstep.formats.layouts.row import Labels, Row
from misstep.formats.reading import BadRow, ReadOptions, SourcedExample, read_examples
from misstep.runs.naming import distinct_names

_NUMBERED = "\0"
"""Marks the id that a row without one is given."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Rated:
    """One rater's ratings of one trace. Texts are kept as hashes, whatever their spacing."""

    id: str
    is_numbered: bool = False
    """The row has no id, so `id` is only its place in the file."""
    ratings: Mapping[int, int]
    """By step; or by message, if `by_message`."""
    problem: int | None = None
    steps: tuple[int, ...] | None = None
    """None in a file that has only ids and labels."""
    messages: tuple[int | None, ...] = ()
    by_message: bool = False
    length: int = 0


@dataclass(slots=True)
class Rater:
    name: str
    rated: list[Rated] = field(default_factory=list)
    knows_neutral: bool = False
    compares: bool = False
    """Its ratings are preferences between two sides."""
    left_out: Counter[str] = field(default_factory=Counter)


class _Read(NamedTuple):
    rated: Rated
    scale: Scale
    offers_neutral: bool = False


def read_raters(
    files: Sequence[Path], options: ReadOptions, warn: Callable[[str], None]
) -> list[Rater]:
    raters: list[Rater] = []
    for file, name in zip(files, distinct_names(files), strict=True):
        if is_database(file):
            raters += _annotators(file, f"{name}/" if len(files) > 1 else "")
        else:
            raters.append(_from_file(file, name, options, warn))
    return raters


def _annotators(path: Path, prefix: str) -> list[Rater]:
    raters: dict[str, Rater] = {}
    with Store(path) as store:
        compares = store.settings.mode != Mode.LABEL
        for item_id, sheets in finished_sheets(store).items():
            item = store.item(item_id)
            blank = _rated(item.traces[0], {})
            if compares:
                blank = replace(blank, id=item.key, steps=(_hash(item.key),), length=1)
            for sheet in sheets:
                if sheet.queue == Queue.WORK:
                    new = Rater(prefix + sheet.annotator, knows_neutral=True, compares=compares)
                    own = replace(blank, ratings=dict(enumerate(sheet.ratings)))
                    raters.setdefault(sheet.annotator, new).rated.append(own)
    if not raters:
        raise InputError(f"{path}: no annotator has finished anything yet")
    return [raters[name] for name in sorted(raters)]


def _from_file(path: Path, name: str, options: ReadOptions, warn: Callable[[str], None]) -> Rater:
    rater, scales = Rater(name), []
    rows = _bare_rows(path, options) if _is_bare(path, options) else _full_rows(path, options)
    for row in rows:
        if isinstance(row, str):
            warn(row)
            rater.left_out["bad"] += 1
        elif row.rated.ratings:
            rater.knows_neutral |= row.offers_neutral or NEUTRAL in row.rated.ratings.values()
            rater.rated.append(row.rated)
            scales.append(row.scale)
        else:
            rater.left_out["unlabelled"] += 1
    if any(scale.has_minus_one for scale in scales):
        rater.knows_neutral = True
        rater.rated = [
            replace(rated, ratings={**rated.ratings, **dict.fromkeys(scale.zeros, NEUTRAL)})
            for rated, scale in zip(rater.rated, scales, strict=True)
        ]
    if not rater.rated:
        raise InputError(
            f"{path}: no readable row has step labels; give each a `label` (its first wrong step "
            "from 0, or -1) or `labels` (one a step), or name the column with --label-column"
        )
    return rater


def _full_rows(path: Path, options: ReadOptions) -> Iterator[_Read | str]:
    for read in read_examples(path, options, id_prefix=_NUMBERED):
        yield str(read) if isinstance(read, BadRow) else _full_row(read, options)


def _full_row(read: SourcedExample, options: ReadOptions) -> _Read:
    example, layout = read.example, read.source.get("layout")
    is_exported = layout == "labelled" and example.fields.get("method") == "annotate"
    return _Read(
        _rated(example.trace, _ratings(example.labels or ())),
        scale_of_example(read, options.label_column),
        offers_neutral=is_exported or layout == "prm800k",
    )


def _is_bare(path: Path, options: ReadOptions) -> bool:
    """Whether its rows have ids and labels but no steps, as a judge's stored labels do."""
    known = names.KnownColumns(options)
    first = next(read_records(path, known), None) if is_on_disk(path) else None
    if first is None or known.has_solution(first.cells):
        return False
    row = Row(dict(first.cells))
    has_labels = bool(options.label_column or row.present(*names.STEP_LABELS))
    return has_labels and not row.present("modified_process")


def _bare_rows(path: Path, options: ReadOptions) -> Iterator[_Read | str]:
    for number, record in enumerate(read_records(path, names.KnownColumns(options))):
        try:
            yield _bare_row(record, number, options)
        except InputError as error:
            yield f"{record.place}: {error}"


def _bare_row(record: Record, default_id: TraceId, options: ReadOptions) -> _Read:
    if record.error:
        raise InputError(record.error)
    row = Row(dict(record.cells), record.container == "table")
    row_id = str(find_id(row, default_id, options))
    column, values = label_cell(row, options.label_column)
    if isinstance(values, dict) and all(key.isdecimal() and len(key) < 10 for key in values):
        messages = list(map(int, values))
        labels = by_message(values, [Step("", message=m) for m in messages], column)
        ratings = {messages[place]: rating for place, rating in _ratings(labels).items()}
        rated = Rated(id=row_id, ratings=ratings, by_message=True)
    elif isinstance(values, list):
        is_ratings = names.canonical(column) == "ratings"
        labels = per_step(values, len(values), column, zero_is_neutral=is_ratings)
        rated = Rated(id=row_id, ratings=_ratings(labels), length=len(labels))
    else:
        raise InputError(f"{column!r} must hold a label for each step, or for each message")
    return _Read(rated, scale_of(row, options.label_column, rated.length))


def _ratings(labels: Labels) -> dict[int, int]:
    ratings = enumerate(map(rating_of, labels))
    return {step: rating for step, rating in ratings if rating is not None}


def _rated(trace: Trace, ratings: Mapping[int, int]) -> Rated:
    return Rated(
        id=str(trace.id).removeprefix(_NUMBERED),
        is_numbered=str(trace.id).startswith(_NUMBERED),
        ratings=ratings,
        problem=_hash(trace.problem.lower()),
        steps=tuple(_hash(step.text) for step in trace.steps),
        messages=tuple(step.message for step in trace.steps),
        length=len(trace.steps),
    )


def _hash(text: str) -> int:
    flat = " ".join(text.split()).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.sha256(flat).digest()[:8])
