"""Batches of items: their places in the input, and how many to take at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Protocol, TypeAlias, TypeVar

from misstep.core import Cost, current_meter
from misstep.data.runner.sinks import Row

Numbered: TypeAlias = tuple[int, Any]
"""An item after its position in the input, so that items can be finished in any order."""
Finished: TypeAlias = list[tuple[int, Row]]

BATCH_ROWS = 32
"""The rows in a batch. On one core, this is also the most work that a kill can lose."""
MAX_ROWS_IN_FLIGHT = 480
"""The most rows among all workers, and so the most work that a kill can lose."""


class RowWorker(Protocol):
    def process(self, items: Sequence[Any]) -> list[Row]: ...


def processed(process: Callable[[Sequence[Any]], list[Row]], batch: Sequence[Numbered]) -> Finished:
    rows = process([item for _, item in batch])
    return [(index, row) for (index, _), row in zip(batch, rows, strict=True)]


def processor(copy_job: Callable[[], RowWorker]) -> Callable[[Sequence[Numbered]], Finished]:
    """What a worker process builds."""
    return partial(processed, copy_job().process)


Item = TypeVar("Item")

_MARGIN = 2
"""A batch may cost this many times the estimate and still fit in the budget."""


def paced(
    items: Iterator[Item], most: int, cost_of: Callable[[Sequence[Item]], Cost]
) -> Iterator[list[Item]]:
    """Batches of `most` items, unless they call a language model.

    Then they start at one item and double, so a server that fails early loses no more work than
    was saved, and they shrink again as the budget runs out.
    """
    if most == 1:  # no cost could make a batch smaller
        for ahead in read_ahead(items):
            yield from ([item] for item in ahead)
        return
    waiting: list[Item] = []
    allowed = 1
    while waiting := waiting + list(islice(items, most - len(waiting))):
        size = len(waiting)
        if cost_of(waiting).calls:
            size, allowed = min(size, allowed), min(2 * allowed, most)
            left = current_meter().tokens_left
            while size > 1 and _MARGIN * cost_of(waiting[:size]).tokens > left:
                size //= 2
        yield waiting[:size]
        waiting = waiting[size:]


def read_ahead(items: Iterator[Item]) -> Iterator[list[Item]]:
    """The items in lists of `BATCH_ROWS`. If reading fails, those before the failure still come.

    One stage takes much less time on many rows in turn than it does between other stages.
    """
    while True:
        ahead: list[Item] = []
        try:
            ahead.extend(islice(items, BATCH_ROWS))
        except Exception:
            yield ahead
            raise
        if not ahead:
            return
        yield ahead
