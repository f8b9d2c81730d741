"""Rows from CSV and TSV as spreadsheets save them."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

from misstep.core.errors import InputError
from misstep.core.printable import counted
from misstep.formats import limits
from misstep.formats.cells import unguard_cell
from misstep.formats.containers.record import Record, Vocabulary, unread
from misstep.formats.values import to_plain

_DELIMITERS = ",\t;|"
_TITLE_LINES = 8
_IDENTIFIER = re.compile(r"[a-z][a-z0-9_]*")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Header:
    names: list[str]
    delimiter: str
    last_line: int
    known: int
    """How many of the names are known column names."""

    def is_unmistakable(self, vocabulary: Vocabulary) -> bool:
        """Whether a file is a table although its name does not say so.

        A solution in plain text may itself hold a table, with `Input | Output` above it.
        """
        names = [_clean(name) for name in self.names]
        if self.delimiter == "|" and not names[0]:
            return False
        if self.known > 1 and self.last_line <= _TITLE_LINES and vocabulary.has_solution(names):
            return True
        return (
            self.last_line == 1 and len(names) > 1 and all(map(_IDENTIFIER.fullmatch, self.names))
        )


def find_header(head: str, vocabulary: Vocabulary) -> Header | None:
    """The row and delimiter that give the most known names; failing that, the most names."""
    # The limit belongs to the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARS))
    declared = _SEPARATOR_LINE.match(head)
    candidates = []
    for delimiter in declared[1] if declared else _DELIMITERS:
        rows = csv.reader(io.StringIO(head), delimiter=delimiter)
        for names in islice(rows, 1 if declared else 0, limits.HEADER_ROWS):
            if any(name.strip() for name in names):
                known = vocabulary.count_known(_clean(name) for name in names)
                candidates.append(Header(names, delimiter, rows.line_num, known))
    return max(candidates, key=_likelihood, default=None)


def _likelihood(header: Header) -> tuple[int, bool, int, int]:
    width = sum(bool(name.strip()) for name in header.names)
    return header.known, width > 1, -header.last_line, width


def _clean(name: str) -> str:
    return unguard_cell(name.strip(' \t\n\xa0\ufeff"'))


class _Lines:
    """The file's lines, numbered, with a way to go back into a row that turned out broken."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._again: deque[str] = deque()
        self._size = 0
        self._dead_end = 0
        """The last line of a broken row."""
        self.number = 0
        self.reached = 0
        """The line to which the row in hand runs."""
        self.of_row: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if self.of_row and self.number < self._dead_end:
            # A quote that is open here ends as the broken row's did. Following each is quadratic.
            self.reached = self._dead_end
            raise csv.Error
        line = self._again.popleft() if self._again else self._file.readline(limits.ROW_CHARS + 1)
        if not line:
            raise StopIteration
        self.number = self.reached = self.number + 1
        self._size += len(line)
        if self._size > limits.ROW_CHARS:
            self.of_row.append(line if self.of_row else line[: limits.UNREAD_CHARS])
            while line and not line.endswith("\n"):
                line = self._file.readline(1 << 20)
            raise InputError(f"the row is longer than the limit of {limits.ROW_CHARS:,} characters")
        self.of_row.append(line)
        return line

    def start_row(self) -> int:
        self.of_row, self._size = [], 0
        return self.number + 1

    def go_back_to_second_line(self) -> None:
        self._dead_end = max(self._dead_end, self.number)
        self._again.extendleft(reversed(self.of_row[1:]))
        self.number -= len(self.of_row[1:])


def read_table(
    file: IO[str], name: str, header: Header, vocabulary: Vocabulary
) -> Iterator[Record]:
    columns = _column_names(header, name, vocabulary)
    lines = _Lines(file)
    for _ in range(header.last_line):
        next(lines, None)
    is_spaced = len(header.names) > 1 and all(cell[:1] == " " for cell in header.names[1:])
    rows = csv.reader(lines, delimiter=header.delimiter, strict=True, skipinitialspace=is_spaced)
    broken_until = 0
    while True:
        first_line = lines.start_row()
        place = f"{name}:{first_line}"
        try:
            cells = next(rows, None)
        except (csv.Error, InputError) as error:
            cells = lines.of_row[0].rstrip("\n").split("\t")
            last_line = lines.reached
            lines.go_back_to_second_line()
            # Many programs write tab-separated text with no quoting at all.
            if not (header.delimiter == "\t" and len(cells) == len(columns) > 1):
                if first_line > broken_until:
                    yield unread(place, _explain(error, last_line), lines.of_row[0])
                    broken_until = last_line
                continue
        if cells is None:
            return
        is_fragment = len(cells) < len(columns) or first_line <= broken_until
        if broken_until and is_fragment and len(cells) != len(columns):
            continue  # a later line of the row that was just reported
        broken_until = 0
        if not _is_empty(cells) and not _repeats(header, cells):
            yield _record(place, columns, cells, header)


def _explain(error: Exception, last_line: int) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f'a quote is not closed, or one inside a cell is not doubled (""), by line {last_line}'


def _is_empty(cells: list[str]) -> bool:
    """Also the fence under a table that was pasted from a chat."""
    return cells == ["```"] or not any(cell.strip("\x1a \t\n") for cell in cells)


def _repeats(header: Header, cells: list[str]) -> bool:
    """Files that were joined end to end have the header more than once."""
    return len(cells) == len(header.names) and all(
        _clean(cell) == _clean(name) for cell, name in zip(cells, header.names, strict=True)
    )


def _column_names(header: Header, name: str, vocabulary: Vocabulary) -> list[str]:
    columns: dict[str, None] = {}
    for number, column in enumerate(map(_clean, header.names), 1):
        if column in columns and vocabulary.count_known([column]):
            raise InputError(
                f"{name}:{header.last_line}: two columns are named {column!r}; rename one"
            )
        columns[f"{column} (column {number})".lstrip() if column in columns else column] = None
    return list(columns)


def _record(place: str, columns: list[str], cells: list[str], header: Header) -> Record:
    row = {
        column: to_plain(unguard_cell(cell))
        for column, written, cell in zip(columns, header.names, cells, strict=False)
        if cell or written.strip()
    }
    if any(cell.strip() for cell in cells[len(columns) :]):
        error = (
            f"{counted(len(cells), 'cell')} under {counted(len(columns), 'column')}; "
            f"put quotes around a cell that holds {header.delimiter!r}"
        )
        rest = header.delimiter.join(cells[len(columns) :])
        return Record(place, row | {"unread": to_plain(rest)}, error, "table")
    # Some spreadsheets leave out the empty cells at the end of a row.
    missing = zip(columns[len(cells) :], header.names[len(cells) :], strict=True)
    return Record(
        place, row | {column: "" for column, written in missing if written}, None, "table"
    )
