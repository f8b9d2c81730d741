"""Raters, and how their rows are matched. A rater is a label file or an annotator in a store."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from misstep.core import InputError, Listener, Step, Trace, TraceId, problem_key, text_key
from misstep.data import BadRow, ReadOptions, Record, SourcedExample, read_examples
from misstep.data.containers import is_on_disk, read_records
from misstep.data.layouts import Labels, Row, by_message, find_id, names, per_step
from misstep.data.runner import distinct_names
from misstep.evaluation.labelled import no_labels_error
from misstep.training.annotation import (
    NEUTRAL,
    Mode,
    Queue,
    Scale,
    Store,
    finished_sheets,
    is_database,
    label_cell,
    rating_of,
    scale_of,
    scale_of_example,
)

_NUMBERED = "\0"
"""Marks the id that a row without one is given."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RatedTrace:
    """One rater's ratings of one trace. Texts are kept as hashes, whatever their spacing."""

    id: str
    is_numbered: bool = False
    """The row has no id, so `id` is only its place in the file."""
    ratings: Mapping[int, int]
    """By step; or by message, if `by_message`."""
    problem_key: str | None = None
    """The key for resampling. Without a problem it is made of the steps."""
    problem: str | None = None
    """The key for matching, which a trace shares with its prefixes even without a problem."""
    steps: tuple[str, ...] | None = None
    """None in a file that has only ids and labels."""
    messages: tuple[int | None, ...] = ()
    by_message: bool = False
    length: int = 0


@dataclass(slots=True)
class Rater:
    """One source of labels."""

    name: str
    rated: list[RatedTrace] = field(default_factory=list)
    knows_neutral: bool = False
    compares: bool = False
    """Its ratings are preferences between two sides."""
    left_out: Counter[str] = field(default_factory=Counter)


class _Read(NamedTuple):
    rated: RatedTrace
    scale: Scale
    offers_neutral: bool = False


def read_raters(files: Sequence[Path], options: ReadOptions, listener: Listener) -> list[Rater]:
    """A rater for each label file, and for each annotator in a store."""
    raters: list[Rater] = []
    for file, name in zip(files, distinct_names(files), strict=True):
        if is_database(file):
            raters += _annotators(file, f"{name}/" if len(files) > 1 else "")
        else:
            raters.append(_from_file(file, name, options, listener))
    return raters


def _annotators(path: Path, prefix: str) -> list[Rater]:
    raters: dict[str, Rater] = {}
    with Store(path) as store:
        compares = store.settings.mode != Mode.LABEL
        for item_id, sheets in finished_sheets(store).items():
            item = store.item(item_id)
            blank = _rated(item.traces[0], {})
            if compares:
                blank = replace(blank, id=item.key, steps=(text_key(item.key),), length=1)
            for sheet in sheets:
                if sheet.queue == Queue.WORK:
                    new = Rater(prefix + sheet.annotator, knows_neutral=True, compares=compares)
                    own = replace(blank, ratings=dict(enumerate(sheet.ratings)))
                    raters.setdefault(sheet.annotator, new).rated.append(own)
    if not raters:
        raise InputError(f"{path}: no annotator has finished anything yet")
    return [raters[name] for name in sorted(raters)]


def _from_file(path: Path, name: str, options: ReadOptions, listener: Listener) -> Rater:
    rater, scales = Rater(name), []
    rows = _bare_rows(path, options) if _is_bare(path, options) else _full_rows(path, options)
    for row in listener.tracking(rows):
        if isinstance(row, str):
            listener.warn(row)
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
        raise no_labels_error(path)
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
    first = next(read_records(path, known, options.encoding), None) if is_on_disk(path) else None
    if first is None or known.has_solution(first.cells):
        return False
    row = Row(dict(first.cells))
    has_labels = bool(options.label_column or row.present(*names.STEP_LABELS))
    return has_labels and not row.present("modified_process")


def _bare_rows(path: Path, options: ReadOptions) -> Iterator[_Read | str]:
    for number, record in enumerate(
        read_records(path, names.KnownColumns(options), options.encoding)
    ):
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
        rated = RatedTrace(id=row_id, ratings=ratings, by_message=True)
    elif isinstance(values, list):
        is_ratings = names.canonical(column) == "ratings"
        labels = per_step(values, len(values), column, zero_is_neutral=is_ratings)
        rated = RatedTrace(id=row_id, ratings=_ratings(labels), length=len(labels))
    else:
        raise InputError(f"{column!r} must hold a label for each step, or for each message")
    return _Read(rated, scale_of(row, options.label_column, rated.length))


def _ratings(labels: Labels) -> dict[int, int]:
    ratings = enumerate(map(rating_of, labels))
    return {step: rating for step, rating in ratings if rating is not None}


def _rated(trace: Trace, ratings: Mapping[int, int]) -> RatedTrace:
    return RatedTrace(
        id=str(trace.id).removeprefix(_NUMBERED),
        is_numbered=str(trace.id).startswith(_NUMBERED),
        ratings=ratings,
        problem_key=problem_key(trace),
        problem=text_key(trace.problem.lower()),
        steps=tuple(text_key(step.text) for step in trace.steps),
        messages=tuple(step.message for step in trace.steps),
        length=len(trace.steps),
    )


@dataclass(slots=True, eq=False)
class MatchedTrace:
    """One trace, with the ratings of each rater who has it."""

    longest: RatedTrace
    """The row that has the most of its steps."""
    ratings: dict[int, Mapping[int, int]] = field(default_factory=dict)
    """By the number of the rater."""


def match(raters: Sequence[Rater]) -> list[MatchedTrace]:
    """The traces that several raters have. The rest are counted in each rater's `left_out`."""
    index = _Index()
    opened: list[tuple[Rater, MatchedTrace]] = []
    # Rows without steps can only join those that have them.
    order = sorted(range(len(raters)), key=lambda n: raters[n].rated[0].steps is None)
    for number in order:
        rater = raters[number]
        rest = _once(rater)
        # The surest matches first: an id may be no more than a row's number.
        for candidates in (
            index.with_id_and_problem,
            index.with_text,
            index.with_id,
            index.begun_alike,
        ):
            rest = [row for row in rest if not _join(candidates(row), row, number)]
        opened += [(rater, index.add(row, number)) for row in rest]
    for rater, unit in opened:
        if len(unit.ratings) == 1:
            namesakes = index.by_id[unit.longest.id]
            differs = any(
                other.ratings.keys() - unit.ratings.keys()
                and _same_task(unit.longest, other.longest)
                for other in namesakes
            )
            rater.left_out["other_steps" if differs else "unmatched"] += 1
    return [unit for _, unit in opened if len(unit.ratings) > 1]


class _Index:
    def __init__(self) -> None:
        self.by_id: dict[str, list[MatchedTrace]] = defaultdict(list)
        self._by_text: dict[object, list[MatchedTrace]] = defaultdict(list)
        self._by_opening: dict[object, list[MatchedTrace]] = defaultdict(list)

    def add(self, row: RatedTrace, rater: int) -> MatchedTrace:
        unit = MatchedTrace(row, {rater: row.ratings})
        self.by_id[row.id].append(unit)
        if row.steps is not None:
            self._by_text[row.problem, row.steps].append(unit)
            self._by_opening[row.problem, row.steps[:1]].append(unit)
        return unit

    def with_id(self, row: RatedTrace) -> list[MatchedTrace]:
        """The traces with the row's id, exact matches first. Without steps, it must be unique."""
        fitting = [unit for unit in self.by_id.get(row.id, ()) if _fits(row, unit.longest)]
        if row.steps is None:
            return fitting if len(fitting) == 1 else []
        named = [unit for unit in fitting if not _by_place(row, unit.longest)]
        return sorted(named, key=lambda unit: unit.longest.steps != row.steps)

    def with_id_and_problem(self, row: RatedTrace) -> list[MatchedTrace]:
        return [unit for unit in self.with_id(row) if unit.longest.problem == row.problem]

    def with_text(self, row: RatedTrace) -> list[MatchedTrace]:
        return self._by_text.get((row.problem, row.steps), [])

    def begun_alike(self, row: RatedTrace) -> list[MatchedTrace]:
        """The trace that a row without an id is a prefix of: the only one, or that in its place."""
        if row.steps is None:
            return []
        others = self._by_opening.get((row.problem, row.steps[:1]), ())
        fitting = [u for u in others if _lacks_id(row, u.longest) and _fits(row, u.longest)]
        return fitting if len(fitting) == 1 else [u for u in fitting if u.longest.id == row.id]


def _lacks_id(row: RatedTrace, other: RatedTrace) -> bool:
    return row.is_numbered or other.is_numbered


def _same_task(row: RatedTrace, other: RatedTrace) -> bool:
    """Whether two rows with one id are of one problem."""
    return (
        not _lacks_id(row, other)
        or row.problem == other.problem
        or None in (row.steps, other.steps)
    )


def _by_place(row: RatedTrace, other: RatedTrace) -> bool:
    """Whether two rows with one id share nothing surer than a row's number."""
    return _lacks_id(row, other) and (row.problem, row.steps) != (other.problem, other.steps)


def _once(rater: Rater) -> list[RatedTrace]:
    """The rater's rows without repeats. Of those with one id and text, the first counts."""
    distinct: dict[object, RatedTrace] = {}
    for row in rater.rated:
        distinct.setdefault((row.id, row.problem, row.steps), row)
    rater.left_out["repeated"] += len(rater.rated) - len(distinct)
    return list(distinct.values())


def _fits(row: RatedTrace, other: RatedTrace) -> bool:
    """Whether one row may be a prefix of the other, as many files stop at the first error."""
    if row.steps is not None and other.steps is not None:
        return all(a == b for a, b in zip(row.steps, other.steps, strict=False))
    if other.steps is None:
        return row.by_message == other.by_message
    return row.ratings.keys() <= set(other.messages if row.by_message else range(other.length))


def _join(candidates: Iterable[MatchedTrace], row: RatedTrace, rater: int) -> bool:
    if (unit := next((one for one in candidates if rater not in one.ratings), None)) is None:
        return False
    ratings = row.ratings
    if row.by_message and not unit.longest.by_message:
        ratings = {unit.longest.messages.index(key): value for key, value in ratings.items()}
    unit.ratings[rater] = ratings
    if row.length > unit.longest.length and (row.steps is None) == (unit.longest.steps is None):
        unit.longest = row
    return True
