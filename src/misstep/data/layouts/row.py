"""A row whose columns are found by any spelling of their names, and what is made of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from misstep.core import Example, InputError, Message, Step, Tool
from misstep.data.layouts.agents.messages import read_turns
from misstep.data.layouts.agents.turns import Turn
from misstep.data.layouts.names import canonical
from misstep.data.records import Doubt, Record, Roles
from misstep.data.values import decode_cell, describe, is_blank

Labels = tuple[float | None, ...]
_INDEX = re.compile(r"\d{1,9}")
_MAX_LOOKUPS_KEPT = 200


class LayoutError(InputError):
    """A row in no known layout, or in more than one. A file of only such rows is refused."""


class BlankError(InputError):
    """A row whose solution is empty. It is a bad row, but still counts as a wrong answer."""

    def __init__(self, subject: str, example: Example) -> None:
        super().__init__(f"{subject} is empty, so there is nothing to score")
        self.example = example


@dataclass(frozen=True, slots=True, kw_only=True)
class Solution:
    """What a layout finds in a row."""

    layout: str
    steps: tuple[Step, ...]
    columns: tuple[str, ...] = ()
    """The columns that the steps came from, and which so are not among the other fields."""
    listed: bool = False
    """Whether the row gave the steps one by one, so that its labels can be trusted to match."""
    problem: str | None = None
    context: tuple[Message, ...] = ()
    labels: Labels | None = None
    answer: str | None = None
    gold: str | None = None
    is_agent_run: bool = False
    tools: tuple[Tool, ...] | None = None
    messages: int | None = None
    """How long a run's list of messages is."""
    roles: Roles | None = None
    """Where the parts came from, if `columns` do not tell."""


class _Columns(dict[tuple[str, ...], tuple[str, ...]]):
    """For some names, the columns that go by them. Rows with the same columns share one."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self._by_name: dict[str, list[str]] = {}
        for column in columns:
            self._by_name.setdefault(canonical(column), []).append(column)

    def __missing__(self, names: tuple[str, ...]) -> tuple[str, ...]:
        found = tuple(column for name in names for column in self._by_name.get(name, ()))
        if len(self) < _MAX_LOOKUPS_KEPT:
            self[names] = found
        return found


_shared_columns = lru_cache(maxsize=128)(_Columns)


@dataclass(slots=True)
class Row:
    """A row's cells, which are found by any spelling of their columns' names."""

    cells: dict[str, Any]
    is_table: bool = False
    is_padded: bool = False
    """As in Parquet, each object has the keys of the others in its column, as nulls."""
    doubts: Mapping[str, Doubt] = field(default_factory=dict)
    hides_thinking: bool = False
    """These two are as in a `Record`."""
    completion_columns: dict[str, dict[str, str]] = field(default_factory=dict)
    """Shared by the rows of a file: for a solution, the columns and paths that held a reply."""
    names: tuple[str, ...] = field(init=False, compare=False)
    """The columns, as the row spells them."""
    _columns: _Columns = field(init=False, compare=False)
    _turns: tuple[Any, bool, list[Turn]] | None = field(init=False, default=None, compare=False)

    def __post_init__(self) -> None:
        self.names = tuple(self.cells)
        self._columns = _shared_columns(self.names)

    @classmethod
    def of(
        cls, record: Record, completion_columns: dict[str, dict[str, str]] | None = None
    ) -> "Row":
        return cls(
            dict(record.cells),
            record.container == "table",
            record.is_padded,
            record.doubts,
            record.hides_thinking,
            {} if completion_columns is None else completion_columns,
        )

    def present(self, *names: str) -> list[str]:
        """The columns that go by one of `names`, in the order of `names`."""
        return [*self._columns[names]]

    def has_any(self, names: tuple[str, ...]) -> bool:
        return bool(self._columns[names])

    def filled(self, *names: str) -> list[str]:
        found = []
        for column in self._columns[names]:
            if not is_blank(self.cells[column]):
                found.append(column)
        return found

    def get(self, name: str) -> Any:
        columns = self.filled(name)
        return self.cells[columns[0]] if columns else None

    def turns(self, chat: Any, column: str, *, is_padded: bool = False) -> list[Turn]:
        """The turns of a chat in this row. Several layouts ask for them, so they are read once."""
        if not (self._turns and self._turns[0] is chat and self._turns[1] == is_padded):
            self._turns = chat, is_padded, read_turns(chat, column, is_padded=is_padded)
        return list(self._turns[2])

    def structure(self, column: str) -> Any:
        """The cell, with a list or object that is spelled as text decoded."""
        value = self.cells[column]
        return decode_cell(value) if isinstance(value, str) else value

    def settle(self, column: str, value: Any) -> None:
        """Replace a table's cell, which is text, by the value that it turned out to spell."""
        if self.is_table and column in self.cells:
            self.cells[column] = value

    def flagged(self, path: str, flag: str) -> tuple[str, Any]:
        """The column that the user named and its value; for a path into a column, the path.

        `flag` is the setting that named it, as an error should spell it.
        """
        for column in [path] if path in self.cells else self.present(canonical(path)):
            return column, self.cells[column]
        value: Any = self.cells
        for part in path.split("."):
            value = decode_cell(value) if isinstance(value, str) else value
            if isinstance(value, dict) and (keys := Row(value).present(canonical(part))):
                value = value[keys[0]]
            elif isinstance(value, list) and _INDEX.fullmatch(part) and int(part) < len(value):
                value = value[int(part)]
            else:
                raise LayoutError(f"{flag} names {path!r}, but {self.list_columns()}")
        return path, value

    def list_columns(self) -> str:
        if not self.cells:
            return "the row has no columns"
        shown = ", ".join(map(describe, list(self.cells)[:30]))
        return f"the columns are {shown}{', …' if len(self.cells) > 30 else ''}"
