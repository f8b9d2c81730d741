"""Items and rows with their places in the input, so that they can be finished in any order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

from misstep.runs.sinks import Row

Numbered: TypeAlias = tuple[int, Any]
Finished: TypeAlias = list[tuple[int, Row]]

BATCH_ROWS = 32
"""On one core, also the most work that a kill can lose."""
MOST_ROWS_IN_FLIGHT = 480
"""Among all workers, and so the most work that a kill can lose."""


class Worker(Protocol):
    def process(self, items: Sequence[Any]) -> list[Row]: ...


def processed(process: Callable[[Sequence[Any]], list[Row]], batch: Sequence[Numbered]) -> Finished:
    rows = process([item for _, item in batch])
    return [(index, row) for (index, _), row in zip(batch, rows, strict=True)]


def processor(copy_job: Callable[[], Worker]) -> Callable[[Sequence[Numbered]], Finished]:
    """What a worker process builds."""
    return partial(processed, copy_job().process)
