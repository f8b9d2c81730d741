"""The processes of one run, as `accelerate launch` or `torchrun` starts them, or just this one."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, reduce
from torch import Tensor

from misstep.core.errors import MisstepError
from misstep.models.hardware import choose_device

_Item = TypeVar("_Item")


class ProcessGroup:
    """Every process holds the whole model and takes a share of each batch."""

    def __init__(self, device: str | None) -> None:
        self.device, self.rank, self.size = choose_device(device), 0, 1
        self._state: Any = None
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            self._state = PartialState(cpu=self.device.type == "cpu")
            self.rank, self.size = self._state.process_index, self._state.num_processes
            if self.device.type != "cpu":
                self.device = self._state.device

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[_Item]) -> list[_Item]:
        return list(items[self.rank :: self.size])

    def sum(self, tensor: Tensor) -> Tensor:
        total: Tensor = tensor if self.size == 1 else reduce(tensor, reduction="sum")
        return total

    def by_leader(self, work: Callable[[], object]) -> None:
        """The others wait for it, and stop too if it fails."""
        failure: Exception | None = None
        if self.leads:
            try:
                work()
            except Exception as error:
                failure = error
        told = gather_object([failure and str(failure)])[0] if self.size > 1 else None
        if failure:
            raise failure
        if told is not None:
            raise MisstepError(f"the first process failed: {told}")

    def close(self) -> None:
        if self._state is not None and torch.distributed.is_initialized():
            self._state.destroy_process_group()
