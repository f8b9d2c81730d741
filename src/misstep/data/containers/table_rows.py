"""Rows from CSV and TSV as spreadsheets save them.

The `csv` module parses the rows. Around it are the search for the header, going on after a broken
quote, and the choice between a decimal point and a decimal comma.
"""

import csv
import io
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO

from misstep.core import InputError, counted
from misstep.core.text import DecodedText
from misstep.data.records import ColumnNames, Doubt, Record, unread
from misstep.data.values import (
    MAX_HEADER_ROWS,
    MAX_ROW_CHARS,
    MAX_SURVEYED_ROWS,
    MAX_UNREAD_CHARS,
    to_plain,
    unguard_cell,
)

_DELIMITERS = ",\t;|"
_TITLE_LINES = 8
_IDENTIFIER = re.compile(r"[a-z][a-z0-9_]*")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Header:
    """The row of a table that names its columns."""

    names: list[str]
    delimiter: str
    last_line: int
    known: int
    """How many of the names are known column names."""

    def is_unmistakable(self, vocabulary: ColumnNames) -> bool:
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


def find_header(head: str, vocabulary: ColumnNames) -> Header | None:
    """The row and delimiter that give the most known names; failing that, the most names."""
    # The limit belongs to the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    declared = _SEPARATOR_LINE.match(head)
    candidates = []
    for delimiter in declared[1] if declared else _DELIMITERS:
        rows = csv.reader(io.StringIO(head), delimiter=delimiter)
        for names in islice(rows, 1 if declared else 0, MAX_HEADER_ROWS):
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
        if self.number < self._dead_end and self.of_row:
            # A quote that is open here ends as the broken row's did. Following each is quadratic.
            self.reached = self._dead_end
            raise csv.Error
        line = self._again.popleft() if self._again else self._file.readline(MAX_ROW_CHARS + 1)
        if not line:
            raise StopIteration
        self.number = self.reached = self.number + 1
        self._size += len(line)
        if self._size > MAX_ROW_CHARS:
            self.of_row.append(line if self.of_row else line[:MAX_UNREAD_CHARS])
            while line and not line.endswith("\n"):
                line = self._file.readline(1 << 20)
            raise InputError(f"the row is longer than the limit of {MAX_ROW_CHARS:,} characters")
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
    file: DecodedText, name: str, header: Header, vocabulary: ColumnNames
) -> Iterator[Record]:
    """The records under a table's header. A broken row is a record with an error."""
    if cause := file.misfit("".join(header.names)):
        raise InputError(f"{name}:{header.last_line}: {cause}")
    columns = _column_names(header, name, vocabulary)
    lines = _Lines(file)
    for _ in range(header.last_line):
        next(lines, None)
    is_spaced = len(header.names) > 1 and all(cell[:1] == " " for cell in header.names[1:])
    rows = csv.reader(lines, delimiter=header.delimiter, strict=True, skipinitialspace=is_spaced)
    first_name = _clean(header.names[0])
    is_all_named = all(map(str.strip, header.names))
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
        text = "".join(cells)
        if not _is_empty(cells, text) and not (first_name in cells[0] and _repeats(header, cells)):
            if is_all_named and len(cells) == len(columns) and _is_clean(cells, text):
                yield Record(place, dict(zip(columns, cells, strict=True)), None, "table")
                continue
            record = _record(place, columns, cells, header)
            cause = file.misfit(text)
            yield replace(record, error=cause) if cause else record


def _is_clean(cells: list[str], text: str) -> bool:
    """Whether no cell has a guarding apostrophe or a surrogate. `text` is all of them, joined."""
    if "'" in text and any(cell.startswith("'") for cell in cells):
        return False
    return text.isascii() or to_plain(text) == text


def _explain(error: Exception, last_line: int) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f'a quote is not closed, or one inside a cell is not doubled (""), by line {last_line}'


def _is_empty(cells: list[str], text: str) -> bool:
    """Whether a row is blank, or is the fence under a table that was pasted from a chat."""
    return cells == ["```"] or not text.strip("\x1a \t\n")


def _repeats(header: Header, cells: list[str]) -> bool:
    """Files that were joined end to end have the header more than once."""
    if len(cells) != len(header.names):
        return False
    return all(_clean(cell) == _clean(name) for cell, name in zip(cells, header.names, strict=True))


def _column_names(header: Header, name: str, vocabulary: ColumnNames) -> list[str]:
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


_CELL = re.compile(
    r"\s*+(?P<math>\$(?=.*\$\s*+\Z))?(?P<name>[^\W\d]\w{0,9}+ ?[=≈] ?)?[-+−]?"
    r"(?P<currency>(?:[€$£]|[A-Z]{3}) ?)?(?P<digits>[0-9]++(?:[., \xa0\u202f'][0-9]++)++)"
    r"(?P<unit>(?:[eE][-+]?[0-9]++)?(?:\s?(?:[%€£°]|(?(math)(?!)|\$)|\\%"
    r"|[^\W\d_][^\d,.$]{0,30}+[23]?))?)(?(math)\$)\s*+"
)
_GROUPED = {
    mark: re.compile(
        rf"(?:[0-9]++|[1-9][0-9]{{0,2}}(?:[{other} \xa0\u202f'][0-9]{{3}})++)(?:[{mark}][0-9]++)?"
    )
    for mark, other in (",.", ".,")
}
_PAIR = re.compile(r"[0-9]++,(?:0|[1-9][0-9]*+)")
_LONG_LIST = re.compile(r"[0-9]++(?:,[0-9]++){2,}")
_ADDRESS = re.compile(r"[0-9]{1,3}(?:\.[0-2][0-9]{2}){3}")
_NUMBER = re.compile(r"[0-9]++(?:[.,][0-9]++)*+")
_MAX_CELL_CHARS = 60
_MAX_END_CHARS = 80


@dataclass(frozen=True, slots=True)
class _Number:
    """A cell that is one number with separators, perhaps with a name or a unit."""

    column: str
    digits: str
    marks: set[str]
    """The decimal marks that it can have."""
    is_pair: bool
    """It can also be a list of two."""
    has_name: bool

    def meaning(self, mark: str) -> str:
        return re.sub(rf"[^0-9{mark}]", "", self.digits).replace(",", ".")


def with_decimal_points(
    records: Iterator[Record], vocabulary: ColumnNames, *, has_semicolons: bool
) -> Iterator[Record]:
    """The records with `1234.5` for `1.234,5` in references and scores, and with doubts noted.

    Semicolons suggest a decimal comma but prove nothing, and nor does `2,3`, which may be a list. A
    number that reads both ways, such as `1.234`, goes by the numbers that do not, and else stays in
    doubt. Without semicolons the mark is the point, unless a number shows otherwise.
    """
    marks = _Marks(vocabulary, has_semicolons)
    learnt = map(marks.learn, records)
    ahead: deque[tuple[Record, list[_Number]]] = deque()
    is_surveyed = False
    while item := ahead.popleft() if ahead else next(learnt, None):
        record, numbers = item
        if (
            numbers
            and not is_surveyed
            and any(one.is_pair or len(one.marks) > 1 for one in numbers)
        ):
            ahead += islice(learnt, MAX_SURVEYED_ROWS)
            is_surveyed = True
        yield marks.apply(record, numbers) if numbers else record


class _Marks:
    """The decimal marks that each column has been seen to use."""

    def __init__(self, vocabulary: ColumnNames, has_semicolons: bool) -> None:
        self._vocabulary = vocabulary
        self._has_semicolons = has_semicolons
        self._seen: dict[str, set[str]] = defaultdict(set)

    def learn(self, record: Record) -> tuple[Record, list[_Number]]:
        numbers = self._numbers(record)
        for number in numbers:
            self._seen[number.column] |= self._shown_by(number, record)
        return record, numbers

    def _shown_by(self, number: _Number, record: Record) -> set[str]:
        """Lists are written with bare commas only where those are no decimal marks."""
        if len(number.marks) > 1:
            return set()
        if not number.is_pair:
            return number.marks or ({"."} if _LONG_LIST.fullmatch(number.digits) else set())
        end = self._end_of_solution(record, number)
        if _has_decimal(end, number):
            return {","}
        one, other = number.digits.split(",")
        listed = re.search(rf"(?<![0-9.])(?:{one}, +{other}|{other}, +{one})(?!\.?[0-9])", end)
        return {"."} if listed else set()

    def apply(self, record: Record, numbers: list[_Number]) -> Record:
        changed, doubts = {}, {}
        for number in numbers:
            mark, doubt = self._read(number, record)
            if mark == ",":
                cell = record.cells[number.column]
                changed[number.column] = cell.replace(number.digits, number.meaning(mark), 1)
            if doubt:
                doubts[number.column] = doubt
        written = {column: record.cells[column] for column in changed}
        return replace(record, cells=record.cells | changed, doubts=doubts, written=written)

    def _read(self, number: _Number, record: Record) -> tuple[str | None, Doubt | None]:
        """The mark that the number is read with, and what doubt is left."""
        marks = self._seen[number.column] or set().union(*self._seen.values())
        if not self._has_semicolons and "," not in marks:
            return ".", None
        mark = min(marks) if len(marks) == 1 else None if self._has_semicolons else "."
        if len(number.marks) > 1:
            other = mark and number.meaning(".,".replace(mark, ""))
            return mark, Doubt(number.digits, other)
        if not number.is_pair:
            return min(number.marks, default=None), None
        end = self._end_of_solution(record, number)
        if _has_decimal(end, number) and "." not in marks:
            return ",", None
        if {*number.digits.split(",")} <= {*_NUMBER.findall(end)} or (
            number.digits in _NUMBER.findall(end) and mark != ","
        ):
            return None, None
        # The grader itself leaves a bare `7,5` undecided against 7.5, but not `x = 7,5`.
        is_open = number.has_name and mark != "," and (not mark or _has_decimal(end, number))
        return mark, Doubt(number.digits, None) if is_open else None

    def _end_of_solution(self, record: Record, number: _Number) -> str:
        return "\n".join(
            cell[-_MAX_END_CHARS:]
            for column, cell in record.cells.items()
            if column != number.column and self._vocabulary.has_solution([column])
        )

    def _numbers(self, record: Record) -> list[_Number]:
        numbers = []
        for column, cell in record.cells.items():
            if len(cell) > _MAX_CELL_CHARS or ("." not in cell and "," not in cell):
                continue
            found = _CELL.fullmatch(cell)
            if not found or _ADDRESS.fullmatch(digits := found["digits"]):
                continue
            is_score = self._vocabulary.holds_score(column)
            if (is_score or self._vocabulary.holds_reference(column)) and re.search("[.,]", digits):
                marks = {mark for mark, form in _GROUPED.items() if form.fullmatch(digits)}
                is_amount = is_score or found["currency"] or found["unit"]
                is_pair = marks == {","} and not is_amount and bool(_PAIR.fullmatch(digits))
                numbers.append(_Number(column, digits, marks, is_pair, bool(found["name"])))
        return numbers


def _has_decimal(text: str, number: _Number) -> bool:
    """Whether `text` has 7.5 or 7.50 for the pair `7,5`."""
    return re.search(rf"(?<![0-9.]){re.escape(number.meaning(','))}0*+(?![0-9])", text) is not None
