"""Bounds on the work that one step may cause.

Work is counted, never timed, so a busy machine gives the same verdicts as an idle one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

MAX_STEP_CHARS = 50_000
MAX_NESTING = 50
MAX_TREE_DEPTH = 200
MAX_NODES = 10_000
MAX_LITERAL_DIGITS = 4_000
MAX_DIGITS = 20_000
MAX_BITS = MAX_DIGITS * 10 // 3
MAX_SUM_TERMS = 10_000
MAX_WORK_PER_CLAIM = 100_000
MAX_WORK_PER_STEP = 1_000_000


class Undecided(Exception):
    """A formula cannot be read, or has no value that a claim could be held against."""


class PastLimit(Undecided):
    """A formula is larger than a stated limit, which the message names."""


@dataclass(slots=True)
class Work:
    """The operations that are left for one step, and for the claim in hand."""

    for_step: int = MAX_WORK_PER_STEP
    for_claim: int = MAX_WORK_PER_CLAIM

    @property
    def is_used_up(self) -> bool:
        return self.for_step < 0

    def start_claim(self) -> None:
        self.for_claim = MAX_WORK_PER_CLAIM


_work: ContextVar[Work | None] = ContextVar("work", default=None)


@contextmanager
def work_limit() -> Iterator[Work]:
    token = _work.set(work := Work())
    try:
        yield work
    finally:
        _work.reset(token)


def spend(operations: int) -> None:
    work = _work.get()
    if work is None:
        return
    work.for_step -= min(operations, max(work.for_claim, 0))
    work.for_claim -= operations
    if work.for_claim < 0 or work.for_step < 0:
        raise PastLimit(f"a claim is past the limit of {MAX_WORK_PER_CLAIM:,} operations")


def check_bits(bits: float) -> None:
    """Refuse a number before it is built, and charge for a large one."""
    if bits > MAX_BITS:
        raise PastLimit(f"a number is past the limit of {MAX_DIGITS:,} digits")
    if bits > 512:
        spend(int(bits * bits) // 500_000)
