"""The table of labels, numbers and estimates in which every job shows its metrics.

It prints through Rich in a terminal, and as HTML in a notebook. An interval always reads
`low to high`, and a missing value `n/a`.

    table = Table("Rule", "Problems", Column("Accuracy", interval="Interval"))
    table.add("best-of-n", 1_250, PERCENT(estimate), style="bold")
"""

import html
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from rich.table import Table as RichTable
from rich.text import Text

from misstep.core import printable

if TYPE_CHECKING:
    from misstep.core import Estimate

MISSING = "n/a"

Style: TypeAlias = Literal["", "bold", "dim", "red"]

# No colour of text or background is fixed but a mid red, so a notebook's theme shows through.
_CSS = {"": "", "bold": ";font-weight:bold", "dim": ";opacity:.7", "red": ";color:#e5484d"}


class Cell(NamedTuple):
    """A number and its interval, as text."""

    value: str
    interval: str = ""


@dataclass(frozen=True, slots=True)
class Format:
    """How a kind of number is written. Calling it gives a table's cell."""

    places: int
    _: KW_ONLY
    scale: int = 1
    unit: str = ""
    sign: Literal["", "+"] = ""
    interval_places: int | None = None
    """Fewer than `places`, for a table that is short of room."""

    @property
    def signed(self) -> "Format":
        """The format of a difference between two such numbers."""
        return replace(self, sign="+")

    def number(self, value: float | None) -> str:
        return MISSING if value is None else self._written(value, self.places)

    def interval(self, ends: Sequence[float] | None) -> str:
        """`low to high`, or nothing if there is no interval."""
        places = self.places if self.interval_places is None else self.interval_places
        return " to ".join(self._written(end, places) for end in ends or ())

    def __call__(
        self, value: "Estimate | float | None", interval: Sequence[float] | None = None
    ) -> Cell:
        """The cell of an estimate, or of a number and the ends of its interval."""
        if value is None or isinstance(value, int | float):
            return Cell(self.number(value), self.interval(interval))
        return self(value.value, value.interval)

    def _written(self, value: float, places: int) -> str:
        return f"{self.scale * value:{self.sign}z,.{places}f}{self.unit}"


PERCENT = Format(1, scale=100)
DECIMAL = Format(3)
WHOLE = Format(0)


@dataclass(frozen=True, slots=True)
class Column:
    """A column's heading and layout. A plain string will do for most."""

    heading: str = ""
    _: KW_ONLY
    interval: str | None = None
    """The heading of a second column for the intervals. Otherwise they go in the row below."""
    width: int | None = None
    """In a terminal, so that several tables line up."""
    is_text: bool = False
    """Text stands at the left, as the labels in the first column do."""


class _Row(NamedTuple):
    texts: list[str]
    style: Style


class Table:
    """Rows of a label and cells. All text is shown as it is, and never read as markup."""

    def __init__(
        self,
        label: str | Column,
        *columns: str | Column,
        interval_label: str = "",
        show_header: bool = True,
        compact: bool = False,
    ) -> None:
        """Start a table with these columns.

        Args:
            interval_label: The label of a row of intervals.
            show_header: False for a terminal in which an earlier table's header serves.
            compact: Leave one space between a terminal's columns, not two.
        """
        first, *others = (Column(one) if isinstance(one, str) else one for one in (label, *columns))
        self._given = others
        self._columns = [replace(first, is_text=True)]
        for column in others:
            self._columns.append(column)
            if column.interval is not None:
                self._columns.append(Column(column.interval))
        self._interval_label, self._compact = interval_label, compact
        self._has_header = any(column.heading for column in self._columns)
        self._shows_header = show_header and self._has_header
        self._rows: list[_Row] = []

    def add(self, label: str, *cells: Cell | int | str | None, style: Style = "") -> None:
        """Add a row. An int is a count and None is missing; cells not given stay empty."""
        padded = (*cells, *[""] * (len(self._given) - len(cells)))
        texts, below = [label], [self._interval_label]
        for column, cell in zip(self._given, map(_as_cell, padded), strict=True):
            texts += [cell.value] if column.interval is None else cell
            below += [cell.interval] if column.interval is None else ["", ""]
        self._rows.append(_Row([*map(printable, texts)], style))
        if any(below[1:]):
            self._rows.append(_Row(below, "dim"))

    @property
    def rows(self) -> list[list[str]]:
        """The text of each row, for a page that lays it out itself."""
        return [row.texts for row in self._rows]

    def __rich__(self) -> RichTable:
        table = RichTable(
            box=None, pad_edge=False, show_header=self._shows_header, collapse_padding=self._compact
        )
        for column in self._columns:
            table.add_column(
                Text(printable(column.heading)),
                justify="left" if column.is_text else "right",
                width=column.width,
                overflow="fold",
            )
        for texts, style in self._rows:
            table.add_row(*map(Text, texts), style=style)
        return table

    def to_html(self) -> str:
        """The table with its own header, since HTML tables do not line up; or nothing if empty."""
        if not self._rows:
            return ""
        headings = _Row([printable(column.heading) for column in self._columns], "bold")
        head = f"<thead>{self._html_row(headings, 'th')}</thead>" if self._has_header else ""
        body = "".join(self._html_row(row, "td") for row in self._rows)
        # The classes keep a notebook from typesetting the dollars in users' text.
        return (
            '<table class="tex2jax_ignore mathjax_ignore" style="margin:.3em 0;table-layout:auto;'
            'border-collapse:collapse;font-variant-numeric:tabular-nums">'
            f"{head}<tbody>{body}</tbody></table>"
        )

    def _html_row(self, row: _Row, tag: str) -> str:
        return f"<tr>{''.join(self._html_cells(row, tag))}</tr>"

    def _html_cells(self, row: _Row, tag: str) -> Iterator[str]:
        for column, text in zip(self._columns, row.texts, strict=True):
            layout = "left;white-space:pre-wrap" if column.is_text else "right;white-space:nowrap"
            css = f"padding:.15em .7em;text-align:{layout}{_CSS[row.style]}"
            yield f'<{tag} style="{css}">{html.escape(text)}</{tag}>'


def _as_cell(cell: Cell | int | str | None) -> Cell:
    if isinstance(cell, Cell):
        return cell
    return Cell(cell if isinstance(cell, str) else WHOLE.number(cell))
