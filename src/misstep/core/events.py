"""What a job tells whoever started it. Jobs never print."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

_Item = TypeVar("_Item")


class Listener:
    """A job's events. This one ignores them; the command line and Python each have their own."""

    keeps_rows = False
    """Whether `keep` has a use for rows. If not, a job need not make those that it can skip."""

    def warn(self, message: str) -> None:
        """A bad row, or something else that the user should look into."""

    def note(self, message: str) -> None:
        """A line worth keeping, such as the result of a validation."""

    def advance(self, rows: int = 1) -> None:
        """That many more rows are done."""

    def status(self, text: str) -> None:
        """Progress that is no count of rows. Each text replaces the last."""

    def row(self, row: dict[str, Any]) -> None:
        """A finished row, in order, for a display that lists them as they come."""

    def keep(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Output rows of a job that was given no output file. It consumes `rows`."""
        deque(rows, maxlen=0)

    def tracking(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """`items`, each counted as a row that is done."""
        for item in items:
            self.advance()
            yield item
