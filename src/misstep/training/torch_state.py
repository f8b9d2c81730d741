"""Torch's process-wide state, which a training run changes and must put back."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from misstep.models.hardware import choose_device


@contextmanager
def training_state() -> Iterator[None]:
    """Turn gradients on, and afterwards restore the caller's random state and threads."""
    device, threads = choose_device(), torch.get_num_threads()
    # `torch.manual_seed` seeds every accelerator, whichever device trains.
    count = 0 if device.type == "cpu" else torch.get_device_module(device).device_count()
    try:
        with (
            torch.random.fork_rng(range(count), device_type=device.type),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield
    finally:
        if torch.get_num_threads() != threads:  # accelerate divides the cores among processes
            torch.set_num_threads(threads)
