"""SIGTERM, as schedulers and containers send it, ends a command as Ctrl-C does."""

import math
import os
import signal
import time
from functools import partial

_CLEAN_UP_SECONDS = 2.0


def handle_interrupts() -> None:
    """For the command line alone: a library leaves its host's signals as they are."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        # `timeout` and launchers signal both a process and its group. The repeat must not break
        # into the clearing up.
        if (now := time.monotonic()) - last > _CLEAN_UP_SECONDS:
            last = now
            raise KeyboardInterrupt

    for number in signal.SIGINT, signal.SIGTERM:
        if (before := signal.getsignal(number)) != signal.SIG_IGN:
            signal.signal(number, interrupt)
            if hasattr(os, "register_at_fork"):  # a scorer's own pool ends its forks by SIGTERM
                os.register_at_fork(after_in_child=partial(signal.signal, number, before))
