"""The references and scores of a table from a spreadsheet whose decimal mark may be the comma.

Semicolons suggest that, but prove nothing, and nor does `2,3`, which may be a list. A number that
reads both ways, such as `1.234`, goes by the numbers that do not, and else stays in doubt.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from misstep.formats import limits
from misstep.formats.containers.record import Doubt, Record, Vocabulary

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
    records: Iterator[Record], vocabulary: Vocabulary, *, has_semicolons: bool
) -> Iterator[Record]:
    """The records with `1234.5` for `1.234,5`, and with the columns in doubt named.

    Without semicolons the mark is the point, unless a number shows otherwise.
    """
    marks = _Marks(vocabulary, has_semicolons)
    learnt = map(marks.learn, records)
    ahead: deque[tuple[Record, list[_Number]]] = deque()
    is_surveyed = False
    while item := ahead.popleft() if ahead else next(learnt, None):
        record, numbers = item
        if not is_surveyed and any(one.is_pair or len(one.marks) > 1 for one in numbers):
            ahead += islice(learnt, limits.SURVEYED_ROWS)
            is_surveyed = True
        yield marks.apply(record, numbers) if numbers else record


class _Marks:
    """The decimal marks that each column has been seen to use."""

    def __init__(self, vocabulary: Vocabulary, has_semicolons: bool) -> None:
        self._vocabulary = vocabulary
        self._has_semicolons = has_semicolons
        self._seen: dict[str, set[str]] = defaultdict(set)

    def learn(self, record: Record) -> tuple[Record, list[_Number]]:
        numbers = list(self._numbers(record))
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

    def _numbers(self, record: Record) -> Iterator[_Number]:
        for column, cell in record.cells.items():
            found = _CELL.fullmatch(cell) if len(cell) <= _MAX_CELL_CHARS else None
            if not found or _ADDRESS.fullmatch(digits := found["digits"]):
                continue
            is_score = self._vocabulary.holds_score(column)
            if (is_score or self._vocabulary.holds_reference(column)) and re.search("[.,]", digits):
                marks = {mark for mark, form in _GROUPED.items() if form.fullmatch(digits)}
                is_amount = is_score or found["currency"] or found["unit"]
                is_pair = marks == {","} and not is_amount and bool(_PAIR.fullmatch(digits))
                yield _Number(column, digits, marks, is_pair, bool(found["name"]))


def _has_decimal(text: str, number: _Number) -> bool:
    """Whether `text` has 7.5 or 7.50 for the pair `7,5`."""
    return re.search(rf"(?<![0-9.]){re.escape(number.meaning(','))}0*+(?![0-9])", text) is not None
