"""The numbers of a table from a spreadsheet whose decimal mark may be the comma.

Semicolons suggest that, but prove nothing. So a number that reads both ways, such as `1.234`, goes
by the other numbers of its column, or else of its file, and stays in doubt if they do not tell.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from misstep.formats import limits
from misstep.formats.containers.record import Doubt, Record, Vocabulary

_CELL = re.compile(
    r"\s*+[-+−]?(?:[€$£] ?)?(?P<digits>[0-9]++(?:[., \xa0\u202f'][0-9]++)++)"
    r"(?:[eE][-+]?[0-9]++)?(?:\s?(?:[%€$£°]|[^\W\d_][^\s\d,.]{0,15}+))?\s*+"
)
_GROUPED = {
    mark: re.compile(
        rf"(?:[0-9]++|[1-9][0-9]{{0,2}}(?:[{other} \xa0\u202f'][0-9]{{3}})++)(?:[{mark}][0-9]++)?"
    )
    for mark, other in (",.", ".,")
}
_SHORT_LIST = re.compile(r"[0-9]++,[1-9][0-9]*+")
_LONG_LIST = re.compile(r"[0-9]++(?:,[0-9]++){2,}")
_MAX_CELL_CHARS = 60


def with_decimal_points(records: Iterator[Record], vocabulary: Vocabulary) -> Iterator[Record]:
    """The records with `1234.5` for `1.234,5`, and with the columns in doubt named."""
    marks = _Marks(vocabulary)
    first = list(islice(records, limits.SURVEYED_ROWS))
    for record in first:
        marks.learn(record)
    for record in chain(first, records):
        marks.learn(record)
        yield marks.apply(record)


class _Marks:
    """The decimal marks that each column has been seen to use."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._seen: dict[str, set[str]] = defaultdict(set)
        self._certain: set[str] = set()
        """The columns with a decimal comma that cannot be a list, as `2,3` can."""

    def learn(self, record: Record) -> None:
        for column, found, marks in self._numbers(record):
            if _LONG_LIST.fullmatch(found["digits"]) and not marks:
                self._seen[column].add(".")
            elif len(marks) == 1:
                self._seen[column] |= marks
                if marks == {","} and not _SHORT_LIST.fullmatch(found[0].strip()):
                    self._certain.add(column)

    def apply(self, record: Record) -> Record:
        cells, doubts = dict(record.cells), {}
        for column, found, marks in self._numbers(record):
            digits, is_twofold = found["digits"], len(marks) > 1
            if not marks or not re.search("[.,]", digits):
                continue
            if is_twofold or _SHORT_LIST.fullmatch(found[0].strip()):
                marks &= self._of(column)
            plain = digits
            if marks == {","}:
                plain = re.sub(r"[^0-9,]", "", digits).replace(",", ".")
            elif marks:  # so that the number reads the same in any file
                plain = digits.replace(",", "")
            cells[column] = found[0].replace(digits, plain, 1)
            if not marks or (is_twofold and marks == {","}):
                doubts[column] = Doubt(digits, is_settled=bool(marks))
        return replace(record, cells=cells, doubts=doubts)

    def _of(self, column: str) -> set[str]:
        """The column's mark, or none where that is unknown or disputed."""
        own = self._seen[column]
        others = set().union(*(marks for name, marks in self._seen.items() if name != column))
        is_outvoted = own == {","} and others == {"."} and column not in self._certain
        marks = own or others
        return marks if len(marks) == 1 and not is_outvoted else set()

    def _numbers(self, record: Record) -> Iterator[tuple[str, re.Match[str], set[str]]]:
        """Each cell that is a number with separators, and the decimal marks that it can have."""
        for column, cell in record.cells.items():
            found = _CELL.fullmatch(cell) if len(cell) <= _MAX_CELL_CHARS else None
            if found and not self._vocabulary.holds_text(column):
                marks = {mark for mark, form in _GROUPED.items() if form.fullmatch(found["digits"])}
                yield column, found, marks
