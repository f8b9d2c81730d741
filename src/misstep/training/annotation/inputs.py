"""The items of an annotation store, made from the input in the order in which people get them.

With a scorer that order is uncertainty sampling: people begin where the scorer is least sure.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from misstep.core import (
    Cost,
    Example,
    InputError,
    Listener,
    ScoredTrace,
    UsageError,
    annotation_seed,
    prompt_key,
    setting,
)
from misstep.data import BadRow, SourcedExample, decode_cell
from misstep.data.layouts import LayoutError, Row, names
from misstep.data.runner import (
    STANDARD_STREAM,
    check_outputs,
    distinct_names,
    expand_folders,
    read_items,
)
from misstep.data.stored import NEUTRAL, trace_sha256
from misstep.scorers import LoadedScorer, load_scorer
from misstep.training.annotation.config import AnnotateConfig
from misstep.training.annotation.store import (
    ERROR,
    FIRST,
    SECOND,
    AnnotationItem,
    ItemSide,
    Mode,
    QueueChange,
    Store,
    StoreSettings,
    is_database,
    rating_of,
    side_of,
    tidy_name,
)
from misstep.training.pairs.candidates import at_most, exchanges, forks

_MAX_CANDIDATES = 64
"""Any two traces of a problem make a pair, so more traces than this are sampled."""
_SCORED_AT_ONCE = 32
_STORE_NAMES = {Mode.LABEL: "labels", Mode.TRACE: "trace-pairs", Mode.STEP: "step-pairs"}


class Gathered(NamedTuple):
    """An item, and the input rows that it shows."""

    item: AnnotationItem
    rows: tuple[SourcedExample, ...]
    """One for each side."""


class _Pair(NamedTuple):
    one: SourcedExample
    other: SourcedExample
    fork: int | None


class AnnotationJob:
    """The input of `misstep annotate`, read and ready to go into its store."""

    def __init__(self, config: AnnotateConfig, listener: Listener) -> None:
        self._config, self._listener, self.bad_rows = config, listener, 0
        files, self.store, self.settings = find_store(config)
        if not files and (config.scorer or config.limit):
            raise UsageError(
                f"{setting('scorer')} and {setting('limit')} need the traces: give them, and "
                f"{setting('store', self.store)}"
            )
        if self.store == STANDARD_STREAM:
            raise UsageError(f"{setting('store')} needs a file, such as labels.sqlite")
        protected = [*files, *filter(None, [config.practice])]
        check_outputs({setting("store"): self.store}, protected=protected)

        self._work = self._items(self._rows(files, config.limit)) if files else []
        repeats = sum(len(each.item.ids) - 1 for each in self._work)
        if self.settings.mode == Mode.LABEL and repeats:
            listener.note(f"Equal traces are asked about once, which saves {repeats:,}")
        self._practice = self._practice_items(config.practice) if config.practice else []
        self._scorer = load_scorer(config.scorer) if config.scorer else None

    def estimate(self) -> Cost:
        if (scorer := self._scorer) is None:
            return Cost()
        return scorer.likely_cost([scorer.trace_of(one) for one in _scorable(self._work, scorer)])

    def sort(self) -> int:
        """Order the items by the scorer, if there is one. Returns how many it has no scores for."""
        if self._scorer is None:
            return 0
        self._work, unscored = _least_sure_first(self._work, self._scorer, self._listener.advance)
        return unscored

    def fill(self, store: Store) -> QueueChange:
        return store.fill(self.settings, [each.item for each in self._work], self._practice)

    def _rows(self, files: Sequence[Path], limit: int | None = None) -> list[SourcedExample]:
        rows: list[SourcedExample] = []
        for row in read_items(files, self._config.read_options(), limit):
            if isinstance(row, BadRow):
                self.bad_rows += 1
                self._listener.warn(str(row))
            else:
                rows.append(row)
        if not rows:
            raise InputError(f"{files[0]}: no row can be read, so there is nothing to label")
        return rows

    def _items(self, rows: Sequence[SourcedExample]) -> list[Gathered]:
        return _gather(rows, self.settings.mode, self._config.pairs_per_problem)

    def _practice_items(self, path: Path) -> list[AnnotationItem]:
        rows = _on_one_scale(self._rows(expand_folders([path])), self._config.label_column)
        items = [each.item for each in self._items(rows) if each.item.known]
        if not items:
            is_labelling = self.settings.mode == Mode.LABEL
            needed = "step labels" if is_labelling else "pairs with a known better side"
            raise InputError(
                f"{setting('practice', path)} has no {needed}, so it can give no feedback"
            )
        return items


def find_store(config: AnnotateConfig) -> tuple[list[Path], Path, StoreSettings]:
    """The files of traces, which are none if the input is a store; the store; and its settings."""
    mode, files = Mode(config.pairs or Mode.LABEL), expand_folders(config.traces)
    if stores := [file for file in files if is_database(file)]:
        if len(files) > 1 or config.store is not None:
            raise UsageError(
                f"give the store {stores[0]} alone, or after {setting('store')} with the traces"
            )
        return [], stores[0], _settings(config, mode, stores[0])
    first = config.traces[0]
    [name] = distinct_names([first if first.name else first.resolve()])
    store = config.store or Path(f"{name}.{_STORE_NAMES[mode]}.sqlite")
    return files, store, _settings(config, mode, store)


def _settings(config: AnnotateConfig, mode: Mode, store: Path) -> StoreSettings:
    """The settings that the store remembers, changed by those that `config` gives."""
    before = StoreSettings(mode=mode)
    if store.exists() and store.stat().st_size:
        with Store(store) as opened:
            before = opened.settings
    if config.pairs and before.mode != mode:
        raise UsageError(
            f"{store} holds {_STORE_NAMES[before.mode].replace('-', ' ')}; "
            f"give {setting('pairs', config.pairs)} a {setting('store')} of its own"
        )
    return replace(
        before,
        annotators=config.annotators or before.annotators,
        adjudicators=tuple(map(tidy_name, config.adjudicator)) or before.adjudicators,
    )


def _gather(rows: Sequence[SourcedExample], mode: Mode, pairs_per_problem: int) -> list[Gathered]:
    """The items for these rows. Equal traces, and equal pairs, are asked about once."""
    found = map(_single, rows) if mode == Mode.LABEL else _pairs(rows, mode, pairs_per_problem)
    distinct: dict[str, Gathered] = {}
    for each in found:
        first = distinct.setdefault(each.item.key, each)
        if first is not each:
            first.item.ids.extend(each.item.ids)
    if not distinct and mode != Mode.LABEL:
        raise InputError(
            f"nothing to compare: {setting('pairs', mode.value)} needs a problem with two "
            "different traces, such as a pool of solutions or a row with chosen and rejected"
        )
    return list(distinct.values())


def _single(row: SourcedExample) -> Gathered:
    known = [rating_of(label) for label in row.example.labels or ()]
    item = AnnotationItem(sides=[side_of(row)], ids=[row.example.trace.id])
    has_labels = any(rating is not None for rating in known)
    return Gathered(replace(item, known=known) if has_labels else item, (row,))


def _pairs(rows: Sequence[SourcedExample], mode: Mode, most: int) -> Iterator[Gathered]:
    problems = defaultdict(list)
    for row in rows:
        if row.example.trace.is_agent_run and mode == Mode.TRACE:
            raise UsageError(
                f"{row.place} is an agent's run, and DPO on whole runs would train the policy to "
                f"write its tools' results; compare its turns with {setting('pairs', 'step')}"
            )
        # A row that states a pair is kept as that pair.
        trace, stated = row.example.trace, row.place if _preference(row) else ""
        problems[prompt_key(trace, trace.is_agent_run, stated)].append(row)
    for group in problems.values():
        key = annotation_seed(group[0].example.trace)
        distinct = {trace_sha256(row.example.trace): row for row in reversed(group)}
        candidates = [distinct[name] for name in sorted(distinct)]
        candidates = at_most(_MAX_CANDIDATES, candidates, seed=0, problem_key=key)
        pairs = _at_forks(candidates) if mode == Mode.STEP else _whole(candidates)
        yield from map(_pair, at_most(most, list(pairs), seed=0, problem_key=key))


def _whole(candidates: list[SourcedExample]) -> Iterator[_Pair]:
    for one, other in combinations(candidates, 2):
        if list(exchanges(one.example.trace)) != list(exchanges(other.example.trace)):
            yield _Pair(one, other, None)


def _at_forks(candidates: list[SourcedExample]) -> Iterator[_Pair]:
    for place, branches in forks(candidates, lambda row: exchanges(row.example.trace)):
        index, is_written = divmod(place, 2)
        if is_written:  # or they part at a tool's result, which was not the policy's choice
            yield from (_Pair(a[0], b[0], index) for a, b in combinations(branches, 2))


def _pair(pair: _Pair) -> Gathered:
    fork = pair.fork
    both = [(_up_to(side_of(row), fork), row) for row in (pair.one, pair.other)]
    # By hash, so that the stored order tells nothing and the input's order changes no key.
    (first, one), (second, other) = sorted(
        both, key=lambda side: AnnotationItem(sides=[side[0]]).key
    )
    known = _known_preference(one, other, fork)
    return Gathered(AnnotationItem(sides=[first, second], fork=fork, known=known), (one, other))


def _up_to(side: ItemSide, fork: int | None) -> ItemSide:
    return side if fork is None else side | {"steps": side["steps"][: fork + 1]}


def _known_preference(
    one: SourcedExample, other: SourcedExample, fork: int | None
) -> list[int | None] | None:
    first, second = _quality(one, fork), _quality(other, fork)
    if first is None or second is None or first == second:
        return None
    return [FIRST if first > second else SECOND]


def _quality(row: SourcedExample, fork: int | None) -> int | None:
    if side := _preference(row):
        return int(side == names.PREFERENCE[0])
    ratings = [rating_of(label) for label in row.example.labels or ()]
    if not ratings:
        return None
    if fork is not None:
        return ratings[fork]
    return 0 if ERROR in ratings else None if None in ratings else 1


def _preference(row: SourcedExample) -> str | None:
    side = names.canonical(str(row.example.trace.id).rpartition("/")[2])
    return side if row.source.get("layout") == "pool" and side in names.PREFERENCE else None


class Scale(NamedTuple):
    """What one row shows of its file's label scale.

    A reader sees one row, and takes 0 for neutral only beside a -1. But if any row of a file has
    a -1, every 0 in it is neutral.
    """

    has_minus_one: bool
    zeros: frozenset[int]
    """The steps whose label is the number 0, as opposed to `false`."""


def label_cell(row: Row, label_column: str | None) -> tuple[str, Any]:
    """The column with a label for each step or message, and its value; or an empty list."""
    if label_column:
        column, value = row.flagged(label_column, setting("label_column"))
    else:
        column, value = next(((c, row.cells[c]) for c in row.filled(*names.STEP_LABELS)), ("", []))
    return column, decode_cell(value) if isinstance(value, str) else value


def scale_of(row: Row, label_column: str | None, steps: int) -> Scale:
    """What a row of `steps` steps shows of the label scale."""
    _, cell = label_cell(row, label_column)
    values = list(cell.values()) if isinstance(cell, dict) else cell
    spelt = [str(value).strip() for value in values] if isinstance(values, list) else []
    by_step = spelt if isinstance(cell, list) and len(cell) == steps else []
    zeros = frozenset(step for step, value in enumerate(by_step) if value in ("0", "0.0"))
    return Scale("-1" in spelt or "-1.0" in spelt, zeros)


def scale_of_example(read: SourcedExample, label_column: str | None) -> Scale:
    try:
        return scale_of(
            Row(dict(read.example.fields)), label_column, len(read.example.labels or ())
        )
    except LayoutError:  # the path reaches into the column that the steps came from
        return Scale(False, frozenset())


def _on_one_scale(rows: Sequence[SourcedExample], label_column: str | None) -> list[SourcedExample]:
    scales = [scale_of_example(row, label_column) for row in rows]
    if not any(scale.has_minus_one for scale in scales):
        return list(rows)
    return [_with_neutral(row, scale.zeros) for row, scale in zip(rows, scales, strict=True)]


def _with_neutral(row: SourcedExample, steps: frozenset[int]) -> SourcedExample:
    if not (steps and row.example.labels):
        return row
    labels = tuple(NEUTRAL if i in steps else label for i, label in enumerate(row.example.labels))
    return replace(row, example=replace(row.example, labels=labels))


def _least_sure_first(
    found: Sequence[Gathered], scorer: LoadedScorer, on_progress: Callable[[int], None]
) -> tuple[list[Gathered], int]:
    """The new order, and how many items come last because the scorer has no scores for them."""
    examples = _scorable(found, scorer)
    if not examples:
        raise UsageError(
            f"scorer {scorer.info.name} has scores for none of the traces; "
            "stored scores must have the ids of the input"
        )
    scored: dict[int, ScoredTrace] = {}
    for start in range(0, len(examples), _SCORED_AT_ONCE):
        batch = examples[start : start + _SCORED_AT_ONCE]
        results = scorer.score([scorer.trace_of(example) for example in batch])
        scored.update(zip(map(id, batch), results, strict=True))
        on_progress(len(batch))

    def certainty(each: Gathered) -> tuple[float, float]:
        sides = [scored[id(row.example)] for row in each.rows if id(row.example) in scored]
        if len(sides) < len(each.rows):
            return math.inf, 0.0
        if each.item.is_pair:
            return _gap(sides, each.item.fork), 0.0
        return _margin(sides[0], scorer.threshold), sides[0].coverage

    keys = list(map(certainty, found))
    order = sorted(range(len(found)), key=keys.__getitem__)
    return [found[index] for index in order], sum(math.isinf(key[0]) for key in keys)


def _scorable(found: Sequence[Gathered], scorer: LoadedScorer) -> list[Example]:
    examples = {id(row.example): row.example for each in found for row in each.rows}.values()
    return [one for one in examples if scorer.has_scores(scorer.trace_of(one))]


def _margin(scored: ScoredTrace, threshold: float) -> float:
    """The least distance of a score from the threshold, among the steps that would be judged."""
    first = None if scored.trace.is_agent_run else scored.first_error
    steps = scored.steps if first is None else scored.steps[: first + 1]
    return min((abs(s.score - threshold) for s in steps if s.score is not None), default=0.0)


def _gap(sides: Sequence[ScoredTrace], fork: int | None) -> float:
    one, other = (side.score if fork is None else side.steps[fork].score for side in sides)
    return 0.0 if one is None or other is None else abs(one - other)
