"""The training loop: updates, validation and checkpoints, in one process or in several."""

import atexit
import json
import math
import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, reduce
from torch import Tensor

from misstep.core import Listener, MisstepError, UsageError, setting
from misstep.data.runner import writing
from misstep.models import choose_device, is_out_of_memory, release_memory, save_state
from misstep.training.prm.config import TrainOptions, is_launched
from misstep.training.prm.folder import Workspace, draw_curve
from misstep.training.prm.network import Network, summed_loss
from misstep.training.prm.samples import (
    BatchSchedule,
    EncodedExample,
    ValidationMetrics,
    passes,
    validation_metrics,
)

_Item = TypeVar("_Item")
_MAX_GRADIENT_NORM = 1.0
_FP16_LOSS_SCALES = (1024.0, 8.0)
_WARM_UP_SHARE = 0.06
_VALIDATIONS = 5
_MAX_UNSAVED_UPDATES = 100
_UPDATES_IN_SHOWN_LOSS = 20


class ProcessGroup:
    """The processes that `accelerate launch` or `torchrun` has started, or just this one.

    Every process holds the whole model and takes a share of each batch.
    """

    def __init__(self, device: str | None) -> None:
        self.device, self.rank, self.size = choose_device(device), 0, 1
        if is_launched():
            was_connected = torch.distributed.is_initialized()
            state = PartialState(cpu=self.device.type == "cpu")
            if not was_connected:  # torch cannot safely connect twice, and a script may train again
                atexit.register(state.destroy_process_group)
            self.rank, self.size = state.process_index, state.num_processes
            if self.device.type != "cpu":
                self.device = state.device

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[_Item]) -> list[_Item]:
        return list(items[self.rank :: self.size])

    def sum(self, tensor: Tensor) -> Tensor:
        total: Tensor = tensor if self.size == 1 else reduce(tensor, reduction="sum")
        return total

    def on_main(self, work: Callable[[], _Item]) -> _Item:
        """Do `work` in the main process. The others wait for its result, or fail with it."""
        if self.size == 1:
            return work()
        try:
            result = work() if self.is_main else None
        except Exception as error:
            gather_object([(None, str(error))])
            raise
        result, failure = gather_object([(result, None)])[0]
        if failure is not None:
            raise MisstepError(f"the first process failed: {failure}")
        return cast(_Item, result)


class Learner:
    """Makes one update, or one validation. Weights stay in fp32, and the passes run in `dtype`."""

    def __init__(
        self, network: Network, processes: ProcessGroup, options: TrainOptions, dtype: torch.dtype
    ):
        self._network, self._processes, self._options, self._dtype = (
            network,
            processes,
            options,
            dtype,
        )
        self._batch_tokens = options.batch_tokens
        self._latest_pass: Sequence[EncodedExample] = ()
        self._squared = options.objective == "regression"
        self.weights = {n: p for n, p in network.model.named_parameters() if p.requires_grad}
        matrices = [p for p in self.weights.values() if p.ndim > 1]
        others = [p for p in self.weights.values() if p.ndim <= 1]
        self.optimizer = torch.optim.AdamW(
            [
                {"params": matrices, "weight_decay": options.weight_decay},
                {"params": others, "weight_decay": 0.0},
            ],
            fused=processes.device.type in ("cpu", "cuda"),
        )

    def update(self, batch: Sequence[EncodedExample], number: int, rate: float) -> float:
        """Take one optimizer step, and return the mean loss of the batch's targets."""
        total = sum(sum(sample.weights) for sample in batch)
        if not total:
            return 0.0
        mine = self._processes.share(sorted(batch, key=lambda sample: sample.tokens))
        self._network.model.train()
        loss = self._processes.sum(self._finite_gradients(mine, total, number))
        for weight in self.weights.values() if self._processes.size > 1 else ():
            own = torch.zeros_like(weight) if weight.grad is None else weight.grad
            weight.grad = self._processes.sum(own)
        norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), _MAX_GRADIENT_NORM)
        if not (loss + norm).isfinite():
            raise MisstepError(
                f"training diverged at update {number + 1}: the loss is not finite, even in fp32. "
                f"Lower {setting('learning_rate')}, and check the base's weights"
            )
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        return float(loss)

    def _finite_gradients(self, samples: list[EncodedExample], total: float, number: int) -> Tensor:
        """Compute the gradients, and return the loss.

        fp16 needs a scaled loss, or small gradients vanish. Where that overflows, the batch is
        done again and not skipped, so no scale has to be saved or agreed between processes.
        """
        if self._dtype != torch.float16:
            return self._gradients(samples, total, number, self._dtype)
        for scale in _FP16_LOSS_SCALES:
            loss = self._gradients(samples, total / scale, number, self._dtype) / scale
            gradients = [w.grad.div_(scale) for w in self.weights.values() if w.grad is not None]
            if (loss + torch.nn.utils.get_total_norm(gradients)).isfinite():
                return loss
        return self._gradients(samples, total, number, torch.float32)

    def _gradients(
        self, samples: list[EncodedExample], divisor: float, number: int, dtype: torch.dtype
    ) -> Tensor:
        while True:
            # Dropout then depends on the update's number alone, which makes resuming exact.
            torch.manual_seed(hash((self._options.seed, number, self._processes.rank)) % 2**63)
            self.optimizer.zero_grad()
            summed = torch.zeros((), device=self._processes.device)
            try:
                for group in passes(samples, self._batch_tokens):
                    some = [samples[index] for index in group]
                    loss = self._loss(self._values(some, dtype), some) / divisor
                    loss.backward()  # type: ignore[no-untyped-call]
                    summed += loss.detach()
                return summed
            except (RuntimeError, MemoryError) as error:
                self._shrink(error)
            release_memory(self._processes.device)

    def _shrink(self, error: Exception) -> None:
        failed = self._latest_pass
        if not is_out_of_memory(error):
            raise error
        if len(failed) < 2:
            raise MisstepError(
                f"out of memory on one sample of {sum(s.tokens for s in failed):,} tokens; try "
                f"{setting('gradient_checkpointing')}, {setting('lora')}, "
                f"{setting('freeze_layers')} or a lower {setting('max_length')}"
            ) from None
        self._batch_tokens = sum(sample.tokens for sample in failed) // 2

    @torch.no_grad()
    def validate(self, samples: Sequence[EncodedExample]) -> ValidationMetrics:
        while True:
            try:
                values = self._my_values(samples)
                break
            except (RuntimeError, MemoryError) as error:
                self._shrink(error)
            release_memory(self._processes.device)
        values = self._processes.sum(values)
        if not values.isfinite().all():
            raise MisstepError(
                f"training diverged: scores are not finite. Lower {setting('learning_rate')}"
            )
        loss = float(self._loss(values, samples)) / sum(sum(sample.weights) for sample in samples)
        return validation_metrics(
            samples, values.cpu().double().numpy(), loss, self._options.objective
        )

    def _my_values(self, samples: Sequence[EncodedExample]) -> Tensor:
        """The values of all the samples' targets, with 0 in the other processes' shares."""
        self._network.model.eval()
        counts = [len(sample.targets) for sample in samples]
        values = torch.zeros(sum(counts), device=self._processes.device)
        slots = torch.split(values, counts)
        mine = self._processes.share(range(len(samples)))
        for group in passes([samples[index] for index in mine], self._batch_tokens):
            indices = [mine[index] for index in group]
            some = [samples[index] for index in indices]
            found = self._values(some, self._dtype)
            if not found.isfinite().all():
                found = self._values(some, torch.float32)
            parts = torch.split(found, [counts[index] for index in indices])
            for index, part in zip(indices, parts, strict=True):
                slots[index].copy_(part)
        return values

    def _values(self, samples: Sequence[EncodedExample], dtype: torch.dtype) -> Tensor:
        self._latest_pass = samples
        with self._precision(dtype):
            values = self._network.values([row for sample in samples for row in sample.rows])
        return values[0::2] - values[1::2] if samples[0].is_pair else values

    def _precision(self, dtype: torch.dtype) -> AbstractContextManager[Any]:
        is_low = dtype != torch.float32
        return torch.autocast(
            self._processes.device.type, dtype if is_low else None, enabled=is_low
        )

    def _loss(self, values: Tensor, samples: Sequence[EncodedExample]) -> Tensor:
        targets = values.new_tensor([target for sample in samples for target in sample.targets])
        weights = values.new_tensor([weight for sample in samples for weight in sample.weights])
        return summed_loss(values, targets, weights, squared=self._squared)

    def snapshot(self) -> dict[str, Tensor]:
        return {name: w.detach().to("cpu", copy=True) for name, w in self.weights.items()}

    @torch.no_grad()
    def restore(self, snapshot: dict[str, Tensor]) -> None:
        for name, weight in self.weights.items():
            weight.copy_(snapshot[name])


@dataclass(slots=True)
class History:
    """One entry for each update so far, and the weights with the lowest validation loss."""

    entries: list[dict[str, Any]] = field(default_factory=list)
    best_update: int = 0
    best_weights: dict[str, Tensor] | None = None

    def is_best(self, loss: float) -> bool:
        return (
            not self.best_update or loss < self.entries[self.best_update - 1]["validation"]["loss"]
        )

    def as_lines(self) -> str:
        return "".join(json.dumps(entry) + "\n" for entry in self.entries)


def learning_rate(peak: float, update: int, updates: int) -> float:
    """An update's rate: a linear warm-up, then a linear decay. Neither end is 0."""
    warm = math.ceil(_WARM_UP_SHARE * updates)
    return peak * min((update + 1) / warm, (updates - update) / (updates - warm + 1))


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingLoop:
    """The updates of a run, with validation and checkpoints between them."""

    learner: Learner
    schedule: BatchSchedule
    held_out: Sequence[EncodedExample]
    options: TrainOptions
    processes: ProcessGroup
    workspace: Workspace
    listener: Listener

    def run(self) -> History:
        """Train, and leave the best weights in the model, or the last if nothing is held out."""
        options = self.options
        assert options.learning_rate is not None
        updates = options.updates or options.epochs * self.schedule.updates_per_epoch
        eval_every = options.eval_every or math.ceil(updates / _VALIDATIONS)
        save_every = options.save_every or min(eval_every, _MAX_UNSAVED_UPDATES)
        history = self._load()
        if self.processes.is_main:
            with writing(self.workspace.log):
                self.workspace.log.write_text(history.as_lines(), encoding="utf-8")
        first, started, tokens = len(history.entries), time.monotonic(), 0
        for update in range(first, updates):
            done, batch = update + 1, self.schedule.batch(update)
            rate = learning_rate(options.learning_rate, update, updates)
            began = time.monotonic()
            loss = self.learner.update(batch, update, rate)
            entry: dict[str, Any] = {
                "update": done,
                "epoch": round(done / self.schedule.updates_per_epoch, 4),
                "loss": loss,
                "learning_rate": rate,
                "tokens": sum(sample.tokens for sample in batch),
                "seconds": round(time.monotonic() - began, 3),
            }
            history.entries.append(entry)
            metrics = None
            if self.held_out and (done % eval_every == 0 or done == updates):
                metrics = self.learner.validate(self.held_out)
                entry["validation"] = asdict(metrics)
                if history.is_best(metrics.loss):
                    history.best_update = done
                    history.best_weights = (
                        self.learner.snapshot() if self.processes.is_main else None
                    )
            if done % save_every == 0 or done == updates:
                self.processes.on_main(lambda: self._save(history))
            if self.processes.is_main:
                with writing(path := self.workspace.log), path.open("a", encoding="utf-8") as log:
                    log.write(json.dumps(entry) + "\n")
            tokens += entry["tokens"]
            elapsed = max(time.monotonic() - started, 1e-9)
            left = timedelta(seconds=round(elapsed / (done - first) * (updates - done)))
            recent = [entry["loss"] for entry in history.entries[-_UPDATES_IN_SHOWN_LOSS:]]
            line = f"update {done:,}/{updates:,}  loss {sum(recent) / len(recent):.4f}"
            if metrics:
                self.listener.note(f"{line}  validation: {metrics}")
            else:
                self.listener.status(f"{line}  {tokens / elapsed:,.0f} tokens/s  {left} left")
        if history.best_weights is not None:
            self.learner.restore(history.best_weights)
        return history

    def _save(self, history: History) -> None:
        """Write the checkpoint, as one file so that a kill cannot mix different updates."""
        is_best = history.best_update == len(history.entries)
        state = {
            "entries": json.dumps(history.entries),
            "best_update": history.best_update,
            "best_weights": history.best_weights,
            "weights": history.best_weights if is_best else self.learner.snapshot(),
            "optimizer": self.learner.optimizer.state_dict(),
        }
        save_state(state, self.workspace.checkpoint)
        with writing(self.workspace.curve):
            self.workspace.curve.write_text(draw_curve(history.entries), encoding="utf-8")

    def _load(self) -> History:
        path = self.workspace.checkpoint
        if not path.exists():
            return History()
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            self.learner.restore(state["weights"])
            self.learner.optimizer.load_state_dict(state["optimizer"])
            entries = json.loads(state["entries"])
        except (RuntimeError, OSError, EOFError, LookupError, ValueError, pickle.PickleError):
            raise UsageError(f"cannot resume: {path} is damaged; remove it to start anew") from None
        self.listener.note(f"Resuming after update {len(entries):,}.")
        return History(entries, state["best_update"], state["best_weights"])
