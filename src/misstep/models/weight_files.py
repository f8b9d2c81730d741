"""Writing weights and checkpoints, whose libraries each report a full disk in their own way."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from misstep.core.errors import OutputError
from misstep.data.outputs import atomic_write

_RUST_ERROR = re.compile(r"\(os error (\d+)\)|Os \{ code: (\d+)")


def save_state(state: Mapping[str, object], path: Path) -> None:
    import torch

    with atomic_write(path) as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # torch fails again as it closes the archive
            cause = error.__context__
            raise (cause if isinstance(cause, OSError | KeyboardInterrupt) else error) from None


@contextmanager
def saving_model(folder: Path) -> Iterator[None]:
    """For `save_pretrained`: safetensors and tokenizers give the system's error only as text."""
    try:
        yield
    except OutputError:
        raise
    except Exception as error:
        if found := _RUST_ERROR.search(str(error)):
            cause = os.strerror(int(found[1] or found[2]))
        elif isinstance(error, OSError):
            cause = error.strerror or str(error)
        else:
            raise
        raise OutputError(f"cannot write {folder}: {cause}") from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """It would report a new head as a fault, and draw bars of its own."""
    from transformers.utils import logging

    log: Any = logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()
