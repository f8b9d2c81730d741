"""Telling the user how a file was read. The command line shows these; a program gets a log."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_log = logging.getLogger("misstep.reading")


def notify(message: str, *, news: str = "") -> None:
    """`news` is the part of `message` that is worth a line only if it has changed."""
    _log.info("%s", message, extra={"news": news})


class _Showing(logging.Handler):
    """Some commands read a file twice, and many read several files of one layout."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show
        self._seen: set[str] = set()
        self._latest = ""

    def emit(self, record: logging.LogRecord) -> None:
        message, news = record.getMessage(), getattr(record, "news", "")
        if message not in self._seen and not (news and news == self._latest):
            self._show(message)
            self._latest = news or self._latest
        self._seen.add(message)


@contextmanager
def showing_notices(show: Callable[[str], None]) -> Iterator[None]:
    handler, level, propagates = _Showing(show), _log.level, _log.propagate
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    _log.propagate = False
    try:
        yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
        _log.propagate = propagates


@contextmanager
def without_notices() -> Iterator[None]:
    """For a job's own working files, of which the user has nothing to check."""
    was_disabled, _log.disabled = _log.disabled, True
    try:
        yield
    finally:
        _log.disabled = was_disabled
