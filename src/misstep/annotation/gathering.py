"""From the rows of the input to items, in the order in which they are handed out."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from misstep.annotation.items import ERROR, FIRST, SECOND, Item, Mode, Side, rating_of, side_of
from misstep.core.errors import InputError, UsageError
from misstep.core.trace import Trace
from misstep.formats.layouts import names
from misstep.formats.records import SourcedExample
from misstep.formats.stored_trace import setting_to_json, trace_sha256
from misstep.pairs.branching import at_most, forks
from misstep.pairs.turns import exchanges
from misstep.runs.rivals import equipment_of

_MOST_RIVALS = 64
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
        problems[_prompt_key(row.example.trace), row.place if _preference(row) else ""].append(row)
    for (key, _), group in problems.items():
        distinct = {trace_sha256(row.example.trace): row for row in reversed(group)}
        rivals = [distinct[name] for name in sorted(distinct)]
        rivals = at_most(_MOST_RIVALS, rivals, seed=0, problem_key=key)
        contests = _at_forks(rivals) if mode == Mode.STEP else _whole(rivals)
        yield from map(_pair, at_most(most, list(contests), seed=0, problem_key=key))


def _prompt_key(trace: Trace) -> str:
    turns = [(turn.role, turn.text.split()) for turn in trace.context]
    equipment = equipment_of(setting_to_json(trace))
    return json.dumps([trace.problem.split(), turns, equipment, trace.is_agent_run])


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
