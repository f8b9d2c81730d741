"""The updates of a run, with validation and checkpoints between them."""

import json
import math
import pickle
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from misstep.core.errors import UsageError
from misstep.models.saving import save_state
from misstep.runs.paths import writing
from misstep.training.curve import draw_curve
from misstep.training.learner import Learner
from misstep.training.listener import Listener, Status
from misstep.training.samples import Sample
from misstep.training.schedule import Schedule
from misstep.training.settings import Settings
from misstep.training.team import Team
from misstep.training.workspace import Workspace

_WARM_UP_SHARE = 0.06
_VALIDATIONS = 5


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
    """A straight rise, then a straight fall. Neither end is 0, so every update counts."""
    warm = math.ceil(_WARM_UP_SHARE * updates)
    return peak * min((update + 1) / warm, (updates - update) / (updates - warm + 1))


@dataclass(frozen=True, slots=True, kw_only=True)
class Loop:
    learner: Learner
    schedule: Schedule
    held_out: Sequence[Sample]
    settings: Settings
    team: Team
    workspace: Workspace
    listener: Listener

    def run(self) -> History:
        """Leaves the best weights in the model, or the last if nothing is held out."""
        settings = self.settings
        assert settings.learning_rate is not None
        updates = settings.updates or settings.epochs * self.schedule.updates_per_epoch
        eval_every = settings.eval_every or math.ceil(updates / _VALIDATIONS)
        save_every = settings.save_every or min(eval_every, 100)
        history = self._load()
        if self.team.leads:
            with writing(self.workspace.log):
                self.workspace.log.write_text(history.as_lines(), encoding="utf-8")
        first, started, tokens = len(history.entries), time.monotonic(), 0
        for update in range(first, updates):
            done, batch = update + 1, self.schedule.batch(update)
            rate = learning_rate(settings.learning_rate, update, updates)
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
            scores = None
            if self.held_out and (done % eval_every == 0 or done == updates):
                scores = self.learner.validate(self.held_out)
                entry["validation"] = asdict(scores)
                if history.is_best(scores.loss):
                    history.best_update = done
                    history.best_weights = self.learner.snapshot() if self.team.leads else None
            if done % save_every == 0 or done == updates:
                self.team.by_leader(lambda: self._save(history))
            if self.team.leads:
                with writing(path := self.workspace.log), path.open("a", encoding="utf-8") as log:
                    log.write(json.dumps(entry) + "\n")
            tokens += entry["tokens"]
            elapsed = max(time.monotonic() - started, 1e-9)
            recent = [entry["loss"] for entry in history.entries[-20:]]
            self.listener.progress(
                Status(
                    update=done,
                    updates=updates,
                    loss=sum(recent) / len(recent),
                    tokens_per_second=tokens / elapsed,
                    seconds_left=elapsed / (done - first) * (updates - done),
                    scores=scores,
                )
            )
        if history.best_weights is not None:
            self.learner.restore(history.best_weights)
        return history

    def _save(self, history: History) -> None:
        """One file, so that a kill cannot leave parts from different updates."""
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
