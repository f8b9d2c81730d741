"""Rubric files: their items, and the checks of an item that a program makes.

A rubric is data. It can name a function but no module, so no rubric can by itself run code.
docs/reference/rubrics.md has the format.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from misstep.core import (
    Abstention,
    Trace,
    UsageError,
    blaming,
    checked_score,
    on_trace,
    single_spaced,
)
from misstep.core.processes import CallStopped, Worker
from misstep.data import to_plain
from misstep.scorers.config import BuildContext, read_toml, validated
from misstep.scorers.patterns import SPANS, checked_pattern

FORMAT_VERSION = 1
MAX_BYTES = 64_000_000
MAX_ITEMS = 200
"""The most items in one list."""
WEIGHTS = {"essential": 1.0, "important": 0.7, "optional": 0.3}
PITFALL_WEIGHT = 0.9

PATTERN_SECONDS = 1

_patterns = Worker(SPANS, cpu_seconds=PATTERN_SECONDS)
_Pattern = Annotated[str, Field(min_length=1, max_length=1_000), AfterValidator(checked_pattern)]
_Count = Annotated[int, Field(ge=0)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class RubricItem(_Table):
    """One entry of a rubric: a criterion for the judge, checks for a program, or both."""

    name: str | None = Field(default=None, min_length=1, max_length=200)
    """The item's key in `parts`. The default is `item 1`, `item 2` and so on."""
    criterion: str | None = Field(default=None, min_length=1, max_length=10_000)
    """A statement about the solution, for the judge."""
    weight: float | None = Field(default=None, le=1e6)
    """A number above 0, or `essential` (1), `important` (0.7) or `optional` (0.3). The default is
    1, or 0.9 for a pitfall."""
    pitfall: bool = False
    """If true, the item describes a mistake, and scores 1 when that is avoided."""
    pattern: _Pattern | None = None
    """A Python regular expression that must be found. It gets one second of processor time."""
    min_words: _Count | None = None
    """The fewest words that the solution may have."""
    max_words: _Count | None = None
    """The most words that it may have."""
    min_steps: _Count | None = None
    """The fewest steps that it may have."""
    max_steps: _Count | None = None
    """The most steps that it may have."""
    function: str | None = Field(default=None, pattern=r"^[A-Za-z]\w*$")
    """The name of your own check, in the scorer's `module`."""

    @field_validator("weight", mode="before")
    @classmethod
    def _positive(cls, weight: Any) -> Any:
        if isinstance(weight, str) and (weight := weight.lower()) not in WEIGHTS:
            raise ValueError(f"must be a number or one of {', '.join(WEIGHTS)}")
        if isinstance(weight, int | float) and not weight > 0:
            raise ValueError("must be above 0; for what must not happen, write pitfall = true")
        return WEIGHTS[weight] if isinstance(weight, str) else weight

    @property
    def importance(self) -> float:
        return self.weight or (PITFALL_WEIGHT if self.pitfall else 1.0)

    @property
    def checks(self) -> dict[str, Any]:
        """The keys that a program checks, with their values."""
        return self.model_dump(
            exclude={"name", "criterion", "weight", "pitfall"}, exclude_none=True
        )


class _Problem(_Table):
    problem: str
    drafted_by: str | None = None
    items: list[Any] = Field(min_length=1, max_length=MAX_ITEMS)


class _File(_Table):
    format_version: int
    items: list[Any] = Field(default=[], max_length=MAX_ITEMS)
    problems: list[Any] = []


@dataclass(frozen=True, slots=True)
class Rubric:
    """A rubric file's items by name: those for every problem, and those for one."""

    common: Mapping[str, RubricItem]
    own: Mapping[str, Mapping[str, RubricItem]]
    """The further items of single problems, by the problem's text with single spaces."""

    def items_for(self, problem: str) -> dict[str, RubricItem]:
        return {**self.common, **self.own.get(single_spaced(problem), {})}

    def every_item(self) -> Iterator[tuple[str, RubricItem]]:
        for items in (self.common, *self.own.values()):
            yield from items.items()


def read_rubric(path: Path) -> Rubric:
    """The rubric in a file. Raises UsageError, with the key, for a mistake."""
    context = BuildContext(str(path), path.parent)
    table = read_toml(path, "rubric", version=FORMAT_VERSION, max_bytes=MAX_BYTES)
    written = validated(_File, table, context)
    if not written.items and not written.problems:
        raise UsageError(f"{path}: the rubric has no [[items]] and no [[problems]]")
    common, own = _named(written.items, context, {}), dict[str, dict[str, RubricItem]]()
    for place, entry in _tables(written.problems, context, "problems"):
        one = validated(_Problem, entry, place)
        if (key := single_spaced(one.problem)) in own:
            raise place.error("problem", "came before; give each problem one list of items")
        own[key] = _named(one.items, place, common)
        if one.drafted_by is not None and any(item.function for item in own[key].values()):
            raise place.error("drafted_by", "items that a model wrote may not name a function")
    return Rubric(common, own)


def _tables(
    entries: Sequence[Any], context: BuildContext, key: str
) -> Iterator[tuple[BuildContext, dict[str, Any]]]:
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict):
            raise context.error(f"{key}[{number}]", f"must be a table; start each with [[{key}]]")
        yield context.inside(f"{key}[{number}]"), entry


def _named(
    entries: Sequence[Any], context: BuildContext, taken: Mapping[str, RubricItem]
) -> dict[str, RubricItem]:
    items: dict[str, RubricItem] = {}
    for place, entry in _tables(entries, context, "items"):
        item = validated(RubricItem, entry, place)
        if item.criterion is None and not item.checks:
            raise place.error("criterion", "missing, and the item has no check either")
        name = item.name or f"item {len(taken) + len(items) + 1}"
        if name in items or name in taken:
            raise place.error("name", f"{name!r} came before")
        items[name] = item
    return items


def draft_lines(drafts: Iterable[tuple[str, Sequence[Sequence[str]]]], model: str) -> Iterator[str]:
    """The lines of a rubric file, from each problem's (kind, criterion) pairs.

    The model's words are only ever written as text values.
    """
    yield "# A model wrote these items. Read them before you rely on them."
    yield f"format_version = {FORMAT_VERSION}"
    for problem, items in drafts:
        yield f"\n[[problems]]\nproblem = {_string(problem)}\ndrafted_by = {_string(model)}"
        for kind, criterion in items:
            weight = "pitfall = true" if kind == "pitfall" else f"weight = {_string(kind)}"
            yield f"\n[[problems.items]]\ncriterion = {_string(criterion)}\n{weight}"


def _string(text: str) -> str:
    """JSON's escapes are TOML's too, but TOML also forbids a bare DEL."""
    return json.dumps(to_plain(text), ensure_ascii=False).replace("\x7f", "\\u007f")


def whole_text(trace: Trace) -> str:
    return "\n\n".join(step.text for step in trace.steps)


def run_checks(
    item: RubricItem, trace: Trace, functions: Mapping[str, Callable[..., Any]]
) -> float | Abstention:
    """How far all of the item's checks hold, from 0 to 1."""
    text = whole_text(trace)
    bounded = (
        (item.min_words, len(text.split()), item.max_words),
        (item.min_steps, len(trace.steps), item.max_steps),
    )
    for least, count, most in bounded:
        if not (least or 0) <= count <= (math.inf if most is None else most):
            return 0.0
    try:
        if item.pattern is not None and not _patterns.call([item.pattern], [text], False):
            return 0.0
    except CallStopped:
        return Abstention.TIMED_OUT
    if item.function is None:
        return 1.0
    name, where = f"function {item.function}", on_trace(trace)
    with blaming(name, where):
        result = functions[item.function](trace.problem, [step.text for step in trace.steps])
    if result is None:
        return Abstention.NO_SCORE
    return checked_score(result, (0, 1), f"scorer {name}{where}")
