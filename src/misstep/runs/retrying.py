"""Doing again, in a run that goes on from a broken one, the rows that got no verdict."""

from collections.abc import Callable

from misstep.runs.reordering import keep_all_but
from misstep.runs.sinks import Row, Sink


def retry_failed(sink: Sink, is_failed: Callable[[Row], bool]) -> None:
    """The other rows wait as if they had ended ahead of their turn, so none is paid for twice."""
    first = next((index for index, row in enumerate(sink.rows()) if is_failed(row)), None)
    if first is not None:
        keep_all_but(sink, is_failed)
        sink.keep_only(first)
