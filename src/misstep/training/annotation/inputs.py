"""From the rows of the input to items, in the order in which they are handed out."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from misstep.core.budget import Cost
from misstep.core.contract import why_no_scores
from misstep.core.errors import InputError, UsageError
from misstep.core.keys import annotation_seed, prompt_key
from misstep.core.scored import ScoredTrace
from misstep.core.trace import Example, Trace
from misstep.data.layouts import names
from misstep.data.layouts.row import LayoutError, Row
from misstep.data.records import BadRow, ReadOptions, SourcedExample
from misstep.data.runner.inputs import read_items
from misstep.data.runner.paths import distinct_names, expand_folders
from misstep.data.stored.labels import NEUTRAL
from misstep.data.stored.source import trace_sha256
from misstep.data.values import decode_cell
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.stored import showing_columns
from misstep.training.annotation.store import (
    ERROR,
    FIRST,
    SECOND,
    Item,
    Mode,
    Settings,
    Side,
    Store,
    is_database,
    rating_of,
    side_of,
    tidy_name,
)
from misstep.training.pairs.candidates import at_most, exchanges, forks

_MAX_RIVALS = 64
"""Every two rivals make a pair, so of more than these a sample is taken."""


class Gathered(NamedTuple):
    item: Item
    rows: tuple[SourcedExample, ...]
    """One for each side."""


class _Rivals(NamedTuple):
    one: SourcedExample
    other: SourcedExample
    fork: int | None


def gather(rows: Sequence[SourcedExample], mode: Mode, pairs_per_problem: int) -> list[Gathered]:
    """Equal traces, and equal pairs, are asked about once."""
    found = map(_single, rows) if mode == Mode.LABEL else _pairs(rows, mode, pairs_per_problem)
    distinct: dict[str, Gathered] = {}
    for each in found:
        first = distinct.setdefault(each.item.key, each)
        if first is not each:
            first.item.ids.extend(each.item.ids)
    if not distinct and mode != Mode.LABEL:
        raise InputError(
            f"nothing to compare: --pairs {mode} needs a problem with two different traces, "
            "such as a pool of solutions or a row with chosen and rejected"
        )
    return list(distinct.values())


def _single(row: SourcedExample) -> Gathered:
    known = [rating_of(label) for label in row.example.labels or ()]
    item = Item(sides=[side_of(row)], ids=[row.example.trace.id])
    has_labels = any(rating is not None for rating in known)
    return Gathered(replace(item, known=known) if has_labels else item, (row,))


def _pairs(rows: Sequence[SourcedExample], mode: Mode, most: int) -> Iterator[Gathered]:
    problems = defaultdict(list)
    for row in rows:
        if row.example.trace.is_agent_run and mode == Mode.TRACE:
            raise UsageError(
                f"{row.place} is an agent's run, and DPO on whole runs would train the policy to "
                "write its tools' results; compare its turns with --pairs step"
            )
        # A row that states a pair is kept as that pair.
        trace, stated = row.example.trace, row.place if _preference(row) else ""
        problems[prompt_key(trace, trace.is_agent_run, stated)].append(row)
    for group in problems.values():
        key = annotation_seed(group[0].example.trace)
        distinct = {trace_sha256(row.example.trace): row for row in reversed(group)}
        rivals = [distinct[name] for name in sorted(distinct)]
        rivals = at_most(_MAX_RIVALS, rivals, seed=0, problem_key=key)
        contests = _at_forks(rivals) if mode == Mode.STEP else _whole(rivals)
        yield from map(_pair, at_most(most, list(contests), seed=0, problem_key=key))


def _whole(rivals: list[SourcedExample]) -> Iterator[_Rivals]:
    for one, other in combinations(rivals, 2):
        if list(exchanges(one.example.trace)) != list(exchanges(other.example.trace)):
            yield _Rivals(one, other, None)


def _at_forks(rivals: list[SourcedExample]) -> Iterator[_Rivals]:
    for place, branches in forks(rivals, lambda row: exchanges(row.example.trace)):
        index, is_written = divmod(place, 2)
        if is_written:  # or they part at a tool's result, which was not the policy's choice
            yield from (_Rivals(a[0], b[0], index) for a, b in combinations(branches, 2))


def _pair(rivals: _Rivals) -> Gathered:
    fork = rivals.fork
    both = [(_up_to(side_of(row), fork), row) for row in (rivals.one, rivals.other)]
    # By hash, so that the stored order tells nothing and the input's order changes no key.
    (first, one), (second, other) = sorted(both, key=lambda side: Item(sides=[side[0]]).key)
    known = _known_preference(one, other, fork)
    return Gathered(Item(sides=[first, second], fork=fork, known=known), (one, other))


def _up_to(side: Side, fork: int | None) -> Side:
    return side if fork is None else side | {"steps": side["steps"][: fork + 1]}


def _known_preference(
    one: SourcedExample, other: SourcedExample, fork: int | None
) -> list[int | None] | None:
    first, second = _worth(one, fork), _worth(other, fork)
    if first is None or second is None or first == second:
        return None
    return [FIRST if first > second else SECOND]


def _worth(row: SourcedExample, fork: int | None) -> int | None:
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


# A reader sees one row, and takes 0 for neutral only beside a -1. A scale is a whole file's.


class Scale(NamedTuple):
    """What one row shows of it."""

    has_minus_one: bool
    zeros: frozenset[int]
    """The steps that have the number 0, which is neutral if any row has a -1. Not `false`."""


def label_cell(row: Row, flag: str | None) -> tuple[str, Any]:
    """The column with a label for each step or message, and its value; or an empty list."""
    if flag:
        column, value = row.flagged(flag, "--label-column")
    else:
        column, value = next(((c, row.cells[c]) for c in row.filled(*names.STEP_LABELS)), ("", []))
    return column, decode_cell(value) if isinstance(value, str) else value


def scale_of(row: Row, flag: str | None, steps: int) -> Scale:
    _, cell = label_cell(row, flag)
    values = list(cell.values()) if isinstance(cell, dict) else cell
    spelt = [str(value).strip() for value in values] if isinstance(values, list) else []
    by_step = spelt if isinstance(cell, list) and len(cell) == steps else []
    zeros = frozenset(step for step, value in enumerate(by_step) if value in ("0", "0.0"))
    return Scale("-1" in spelt or "-1.0" in spelt, zeros)


def scale_of_example(read: SourcedExample, flag: str | None) -> Scale:
    try:
        return scale_of(Row(dict(read.example.fields)), flag, len(read.example.labels or ()))
    except LayoutError:  # the flag reaches into the column that the steps came from
        return Scale(False, frozenset())


def on_one_scale(rows: Sequence[SourcedExample], flag: str | None) -> list[SourcedExample]:
    scales = [scale_of_example(row, flag) for row in rows]
    if not any(scale.has_minus_one for scale in scales):
        return list(rows)
    return [_with_neutral(row, scale.zeros) for row, scale in zip(rows, scales, strict=True)]


def _with_neutral(row: SourcedExample, steps: frozenset[int]) -> SourcedExample:
    if not (steps and row.example.labels):
        return row
    labels = tuple(NEUTRAL if i in steps else label for i, label in enumerate(row.example.labels))
    return replace(row, example=replace(row.example, labels=labels))


# What `misstep annotate` does before it serves: find the store, and read the input.


_STORE_NAMES = {Mode.LABEL: "labels", Mode.TRACE: "trace-pairs", Mode.STEP: "step-pairs"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Wishes:
    """The flags that a store remembers. What is not given stays as it was."""

    compare: str | None = None
    annotators: int | None = None
    adjudicators: Sequence[str] = ()

    @property
    def mode(self) -> Mode:
        if self.compare not in (None, Mode.TRACE, Mode.STEP):
            raise UsageError(f"--pairs takes trace or step, not {self.compare!r}")
        return Mode(self.compare or Mode.LABEL)

    def settings(self, store: Path) -> Settings:
        before = Settings(mode=self.mode)
        if store.exists() and store.stat().st_size:
            with Store(store) as opened:
                before = opened.settings
        if self.compare and before.mode != self.mode:
            raise UsageError(
                f"{store} holds {_STORE_NAMES[before.mode].replace('-', ' ')}; "
                f"give --pairs {self.mode} a --store of its own"
            )
        return replace(
            before,
            annotators=self.annotators or before.annotators,
            adjudicators=tuple(map(tidy_name, self.adjudicators)) or before.adjudicators,
        )


def locate(inputs: Sequence[Path], store: Path | None, mode: Mode) -> tuple[list[Path], Path]:
    """The files of traces, which are none if the input is itself a store, and the store."""
    files = expand_folders(inputs)
    if stores := [file for file in files if is_database(file)]:
        if len(files) > 1 or store is not None:
            raise UsageError(f"give the store {stores[0]} alone, or after --store with the traces")
        return [], stores[0]
    name = distinct_names([inputs[0] if inputs[0].name else inputs[0].resolve()])[0]
    return files, store or Path(f"{name}.{_STORE_NAMES[mode]}.sqlite")


@dataclass(slots=True)
class Reader:
    options: ReadOptions
    mode: Mode
    pairs_per_problem: int
    warn: Callable[[str], None]
    bad_rows: int = 0

    def work(self, files: Sequence[Path], limit: int | None = None) -> list[Gathered]:
        return gather(self._rows(files, limit), self.mode, self.pairs_per_problem)

    def _rows(self, files: Sequence[Path], limit: int | None = None) -> list[SourcedExample]:
        rows: list[SourcedExample] = []
        for row in read_items(files, self.options, limit):
            if isinstance(row, BadRow):
                self.bad_rows += 1
                self.warn(str(row))
            else:
                rows.append(row)
        if not rows:
            raise InputError(f"{files[0]}: no row can be read, so there is nothing to label")
        return rows

    def practice(self, path: Path) -> list[Item]:
        rows = on_one_scale(self._rows(expand_folders([path])), self.options.label_column)
        found = gather(rows, self.mode, self.pairs_per_problem)
        items = [each.item for each in found if each.item.known]
        if not items:
            needed = "step labels" if self.mode == Mode.LABEL else "pairs with a known better side"
            raise InputError(f"--practice {path} has no {needed}, so it can give no feedback")
        return items


# MERGED, fold this into the docstring or drop it:
# Uncertainty sampling: people's time goes first to where a scorer is least sure.


_BATCH = 32


def least_sure_first(
    found: Sequence[Gathered], recipe: LoadedScorer, on_progress: Callable[[int], None]
) -> tuple[list[Gathered], int]:
    """The new order, and how many items come last because the scorer has no scores for them."""
    examples = _scorable(found, recipe)
    if not examples:
        raise UsageError(
            f"scorer {recipe.scorer.info.name} has scores for none of the traces; "
            "stored scores must have the ids of the input"
        )
    scored: dict[int, ScoredTrace] = {}
    for start in range(0, len(examples), _BATCH):
        batch = examples[start : start + _BATCH]
        with redirect_stdout(sys.stderr), showing_columns(batch):
            results = recipe.score([_trace(example, recipe) for example in batch])
        scored.update(zip(map(id, batch), results, strict=True))
        on_progress(len(batch))

    def sureness(each: Gathered) -> tuple[float, float]:
        sides = [scored[id(row.example)] for row in each.rows if id(row.example) in scored]
        if len(sides) < len(each.rows):
            return math.inf, 0.0
        if each.item.is_pair:
            return _gap(sides, each.item.fork), 0.0
        return _margin(sides[0], recipe.threshold), sides[0].coverage

    keys = list(map(sureness, found))
    order = sorted(range(len(found)), key=keys.__getitem__)
    return [found[index] for index in order], sum(math.isinf(key[0]) for key in keys)


def likely_ordering_cost(found: Sequence[Gathered], recipe: LoadedScorer) -> Cost:
    return recipe.likely_cost([_trace(example, recipe) for example in _scorable(found, recipe)])


def _scorable(found: Sequence[Gathered], recipe: LoadedScorer) -> list[Example]:
    examples = {id(row.example): row.example for each in found for row in each.rows}.values()
    return [one for one in examples if why_no_scores(recipe.scorer, _trace(one, recipe)) is None]


def _trace(example: Example, recipe: LoadedScorer) -> Trace:
    return example.trace_for(reads_references=recipe.scorer.info.reads_references)


def _margin(scored: ScoredTrace, threshold: float) -> float:
    """Steps after the first fault would not be judged, so doubt about them is worth nothing."""
    first = None if scored.trace.is_agent_run else scored.first_error
    steps = scored.steps if first is None else scored.steps[: first + 1]
    return min((abs(s.score - threshold) for s in steps if s.score is not None), default=0.0)


def _gap(sides: Sequence[ScoredTrace], fork: int | None) -> float:
    one, other = (side.score if fork is None else side.steps[fork].score for side in sides)
    return 0.0 if one is None or other is None else abs(one - other)
