"""Rows from JSON Lines, an array, objects one after another, or an object that wraps an array.

Whole lines go to msgspec. Everything else goes to the standard decoder through a `Cursor`, since a
streaming parser gives no line numbers and cannot go on after a broken element.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from misstep.core import InputError
from misstep.core.text import MISFIT, DecodedText
from misstep.data.records import ColumnNames, Record, unread
from misstep.data.values import (
    MAX_NESTING,
    MAX_ROW_CHARS,
    MAX_UNREAD_CHARS,
    TOO_DEEP,
    describe,
    to_plain,
)

_CHUNK = 1 << 16
_MARGIN = 256
"""Longer than any token but a string, and than any pattern that is sought across two chunks."""
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _finite(number: str) -> float | None:
    return value if math.isfinite(value := float(number)) else None


_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)
_STRICT_DECODER = msgspec.json.Decoder(dict[str, Any])
"""For whole lines. It refuses all that `to_plain` would mend: NaN, infinity and surrogates."""


def _is_plain(text: str) -> bool:
    """Whether `to_plain` can neither change nor refuse what `_DECODER` makes of `text`."""
    if MISFIT in text or ("\\u" in text and _ESCAPED_SURROGATE.search(text)):
        return False
    return _is_shallow(text)


def _within_limit(cells: dict[str, Any]) -> dict[str, Any]:
    """`cells`, or InputError if they are nested too deeply. It is quicker than `to_plain`."""
    level: list[Any] = [cells]
    for _ in range(MAX_NESTING):
        inside = (holder.values() if type(holder) is dict else holder for holder in level)
        level = [one for values in inside for one in values if type(one) in (dict, list)]
        if not level:
            return cells
    raise InputError(TOO_DEEP)


def _is_shallow(text: str) -> bool:
    return len(text) < 2 * MAX_NESTING or text.count("{") + text.count("[") <= MAX_NESTING


class Cursor:
    """A window that moves over a JSON text, decoding one value at a time and counting lines.

    Offsets count from the cursor, so they stay valid when the window moves.
    """

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._window = ""
        self._position = 0
        self.line = 1
        self.column = 0
        self.begins_line = True
        """Whether only white space stands before the cursor on its line."""

    def peek(self, size: int, offset: int = 0) -> str:
        while self._available() < offset + size and self._extend():
            pass
        return self._window[self._position + offset : self._position + offset + size]

    def advance(self, size: int) -> None:
        passed = self._window[self._position : self._position + size]
        self._position += len(passed)
        before, newline, last_line = passed.rpartition("\n")
        if newline:
            self.line += before.count("\n") + 1
            self.column, self.begins_line = 0, True
        self.column += len(last_line)
        self.begins_line = self.begins_line and not last_line.strip()

    def after_space(self, offset: int = 0) -> int:
        """The offset of the first character from `offset` on that is not white space."""
        while text := self.peek(_MARGIN, offset):
            length = len(text) - len(_SPACE.sub("", text, count=1))
            offset += length
            if length < len(text) or offset > MAX_ROW_CHARS:
                break
        return offset

    def next_mark(self) -> str:
        """Move to the next character that is not white space and return it; "" at the end."""
        self.advance(self.after_space())
        return self.peek(1)

    def decode(self, offset: int = 0, *, limit: int | None = None) -> tuple[Any, int]:
        """The value at `offset` and the offset of its end. The cursor stays where it is."""
        limit = limit or MAX_ROW_CHARS
        too_long = f"the row is longer than the limit of {limit:,} characters"
        self.peek(_MARGIN, offset)
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._position + offset)
            except json.JSONDecodeError as error:
                near_end = error.pos > len(self._window) - _MARGIN
                if near_end or error.msg.startswith("Unterminated"):
                    if self._available() - offset > limit + _MARGIN:
                        raise InputError(too_long) from None
                    if self._extend():
                        continue
                raise InputError(self._explain(error)) from None
            except RecursionError:
                raise InputError(TOO_DEEP) from None
            except ValueError:
                raise InputError("a number has too many digits; write it as a string") from None
            if end - self._position - offset > limit:
                raise InputError(too_long)
            return value, end - self._position

    def take_lines(self) -> Iterator[dict[str, Any]]:
        """Pass the lines that are one object in strict JSON, as most are, up to any other line."""
        while not self.column:
            start = self._position
            if (end := self._window.find("\n", start)) < 0:
                if self._available() <= MAX_ROW_CHARS and self._extend():
                    continue
                return
            text = self._window[start:end]
            if len(text) > MAX_ROW_CHARS:
                return
            try:
                cells = _STRICT_DECODER.decode(text)
                cells = cells if _is_shallow(text) else _within_limit(cells)
            except (ValueError, RecursionError):
                return
            self._position, self.line = end + 1, self.line + 1
            yield cells

    def skip_past(self, pattern: re.Pattern[str]) -> str:
        """Move to the end of the next match, or of the file. Returns the start of the text."""
        start = self.peek(MAX_UNREAD_CHARS)
        passed = 0
        while True:
            found = pattern.search(self._window, self._position)
            size = found.end() - self._position if found else max(self._available() - _MARGIN, 0)
            self.advance(size)
            passed += size
            if found:
                return start[:passed]
            if not self._extend():
                self.advance(self._available())
                return start

    def _available(self) -> int:
        return len(self._window) - self._position

    def _extend(self) -> bool:
        # Doubling keeps the repeated attempts at one long row linear.
        more = self._file.read(max(_CHUNK, self._available()))
        if more:
            self._window, self._position = self._window[self._position :] + more, 0
        return bool(more)

    def _explain(self, error: json.JSONDecodeError) -> str:
        before = self._window[self._position : error.pos]
        first_line, newline, rest = before.partition("\n")
        after = self._window[error.pos : error.pos + _MARGIN]
        runs_on = newline and len(first_line) > 1 and (rest + after).lstrip("\n").startswith("{")
        if runs_on or not after.strip() or error.msg.startswith("Unterminated"):
            return "not valid JSON: the row is cut off, or a quote or bracket is not closed"
        cause = error.msg.removesuffix(" at")
        if "escape" in cause:
            cause = "a backslash must be doubled, as in \\\\sqrt,"
        if newline:
            line, column = self.line + before.count("\n"), len(before) - before.rfind("\n")
            where = f"line {line}, column {column}"
        else:
            where = f"column {self.column + len(before) + 1}"
        return f"not valid JSON: {cause[0].lower()}{cause[1:]} at {where}"


_SMALL_OBJECT = 1 << 20
"""An object up to this size is judged by all its keys; a larger one by those before its list."""
_FIRST_KEY = re.compile(r'\{\s*("[^"\\\n]{1,60}")')
_LINE_END = re.compile(r"\n")
_NEXT_LINE_OF_ITS_OWN = re.compile(r'\n(?![ \t]*+(?:[]}\n]|"[^"\n]*+"\s?[:,\]]))')


def read_json(file: DecodedText, name: str, vocabulary: ColumnNames) -> Iterator[Record]:
    """The records of a JSON file in any of these forms. A broken row is a record with an error."""
    return _Reader(file, name, vocabulary).rows()


class _Reader:
    def __init__(self, file: DecodedText, name: str, vocabulary: ColumnNames) -> None:
        self._file = file
        self._cursor = Cursor(file)
        self._name = name
        self._vocabulary = vocabulary
        self._rows_read = 0
        self._first_key = ""

    def rows(self) -> Iterator[Record]:
        cursor = self._cursor
        while mark := cursor.next_mark():
            line = cursor.line
            # The first row may wrap the others, or hold them as columns.
            for cells in cursor.take_lines() if self._rows_read else ():
                self._rows_read += 1
                yield Record(f"{self._name}:{cursor.line - 1}", cells)
            if cursor.line > line:
                continue
            if mark == ",":
                cursor.advance(1)
            elif self._at_comment():
                cursor.skip_past(_LINE_END)
            elif mark == "[" and self._at_array_of_rows():
                yield from self._array()
            elif mark == "{" and not self._rows_read and (offset := self._wrapped_array()):
                yield from self._wrapper(offset)
            else:
                record = self._row(in_array=False)
                if self._rows_read == 1 and not record.error and self._holds_columns(record.cells):
                    yield from _transposed(record)
                else:
                    yield record

    def _holds_columns(self, cells: dict[str, Any]) -> bool:
        """`{"solution": {"0": …, "1": …}, …}`, which pandas writes by default."""
        return self._vocabulary.has_solution(cells) and all(
            isinstance(column, dict) and column and all(map(str.isdecimal, column))
            for column in cells.values()
        )

    def _place(self) -> str:
        place = f"{self._name}:{self._cursor.line}"
        shares_line = not self._cursor.begins_line and self._cursor.column > 1
        return f"{place} (row {self._rows_read})" if shares_line else place

    def _at_comment(self) -> bool:
        """Also the fence around JSON that was pasted from a chat."""
        return self._cursor.peek(3).startswith(("//", "```"))

    def _row(self, *, in_array: bool) -> Record:
        cursor = self._cursor
        self._rows_read += 1
        place = self._place()
        if key := _FIRST_KEY.match(cursor.peek(100)):
            self._first_key = key[1]
        try:
            value, end = cursor.decode()
            text = cursor.peek(end)
            value = value if _is_plain(text) else to_plain(value)
        except InputError as error:
            text = cursor.skip_past(self._next_row(in_array))
            return unread(place, self._file.misfit(text) or str(error), text)
        if _is_chat(value):
            value = {"messages": value}
        cursor.advance(end)
        if isinstance(value, dict):
            return Record(place, value, self._file.misfit(text))
        if not in_array:
            text += cursor.skip_past(_LINE_END)
        return unread(place, f"a row must be a JSON object, but this is {describe(value)}", text)

    def _next_row(self, in_array: bool) -> re.Pattern[str]:
        """Where reading goes on after a broken row. Its own brackets cannot be trusted."""
        cursor = self._cursor
        indent = rf"\n(?=[ \t]{{0,{min(cursor.column, 100)}}}"
        if not in_array:
            first_line = cursor.peek(10).partition("\n")[0].strip()
            if first_line in ("{", "["):
                return re.compile(rf'{indent}[^\s"}}\]])')
            return _NEXT_LINE_OF_ITS_OWN if first_line.startswith(("{", "[")) else _LINE_END
        if cursor.begins_line:
            return re.compile(rf"{indent}\{{)")
        key = re.escape(self._first_key)
        return re.compile(rf"[,\n]\s{{0,100}}(?=\{{\s{{0,100}}{key})")

    def _at_array_of_rows(self) -> bool:
        """False for a list that is itself one line of JSON Lines."""
        cursor = self._cursor
        try:
            value, end = cursor.decode(limit=_SMALL_OBJECT)
        except InputError:
            return not self._rows_read or cursor.peek(1, cursor.after_space(1)) == "{"
        is_whole_file = not self._rows_read and not cursor.peek(1, cursor.after_space(end))
        if not value:
            return is_whole_file
        return not _is_chat(value) and any(isinstance(item, dict | list) for item in value)

    def _array(self) -> Iterator[Record]:
        cursor = self._cursor
        cursor.advance(1)
        was_read = True
        while (mark := cursor.next_mark()) not in ("]", ""):
            if mark == ",":
                cursor.advance(1)
            elif self._at_comment():
                cursor.skip_past(_LINE_END)
            else:
                record = self._row(in_array=True)
                was_read = record.error is None
                yield record
        if not mark and was_read:
            yield unread(f"{self._name}:{cursor.line}", "the file ends before the array's `]`")
        cursor.advance(1)

    def _wrapped_array(self) -> int | None:
        """The offset of the array of rows in the object at the cursor, if it wraps one."""
        try:
            names = list(self._cursor.decode(limit=_SMALL_OBJECT)[0])
        except InputError:
            names = []
        try:
            is_array, offset = self._find_array(1, names)
        except InputError:
            return None
        return offset if is_array else None

    def _find_array(self, offset: int, names: list[str]) -> tuple[bool, int]:
        """Pass an object's members up to an array of rows (True), or to the object's end."""
        cursor = self._cursor
        while (mark := cursor.peek(1, offset := cursor.after_space(offset))) != "}":
            if mark == ",":
                offset += 1
                continue
            key, offset = cursor.decode(offset)
            offset = cursor.after_space(offset)
            if not isinstance(key, str) or cursor.peek(1, offset) != ":":
                raise InputError("not valid JSON: expected a key and a colon")
            offset = cursor.after_space(offset + 1)
            inside = cursor.after_space(offset + 1)
            if cursor.peek(1, offset) + cursor.peek(1, inside) == "[{":
                try:
                    first, end = cursor.decode(inside)
                    # A cut-off line of JSON Lines is followed by rows too, but without commas.
                    is_array = cursor.peek(1, cursor.after_space(end)) != "{"
                except InputError:
                    first, is_array = {}, True
                if is_array and self._vocabulary.wraps_rows(names, key, first):
                    return True, offset
            names.append(key)
            offset = cursor.decode(offset)[1]
        return False, offset + 1

    def _wrapper(self, offset: int) -> Iterator[Record]:
        is_array = True
        while is_array:
            self._cursor.advance(offset)
            yield from self._array()
            if not self._cursor.next_mark():
                return
            try:
                is_array, offset = self._find_array(0, [])
            except InputError:
                return  # what follows is reported as a bad row
        self._cursor.advance(offset)


def _transposed(table: Record) -> Iterator[Record]:
    keys = dict.fromkeys(key for column in table.cells.values() for key in column)
    for number, key in enumerate(keys, 1):
        cells = {name: column.get(key) for name, column in table.cells.items()}
        yield Record(f"{table.place} (row {number})", cells)


def _is_chat(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(turn, dict) and turn.keys() & {"role", "type"} for turn in value)
        and {"role", "content"} <= value[0].keys()
    )
