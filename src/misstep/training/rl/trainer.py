"""Running the loop for many updates, with held-out accuracy, logs and checkpoints."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from misstep.core.errors import ModelError, UsageError
from misstep.credit import Method
from misstep.credit.group import is_blamed, outcome_of, tokens_of
from misstep.credit.responses import ScoredResponse, total
from misstep.credit.roles import GRAMS, count_grams, gram_entropy, planning_tokens
from misstep.data.outputs import atomic_write
from misstep.data.runner.sinks import Row
from misstep.data.stored.source import setting_to_json
from misstep.models.checkpoint import save_state, saving_model
from misstep.models.hardware import is_out_of_memory
from misstep.models.live.loader import causal_checkpoint
from misstep.training.rl.actor import Actor
from misstep.training.rl.folder import draw_curves
from misstep.training.rl.job import UNSCORED, Job
from misstep.training.rl.loop import Batch, Loop
from misstep.training.rl.problems import turn

if TYPE_CHECKING:
    from misstep.training.rl.loop import Batch


# What the log says about one update's rollouts.


def pass_at_k(samples: int, right: int, k: int) -> float:
    """The chance that k of the samples hold a right one (arXiv 2107.03374)."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


def accuracy(judged: Sequence[ScoredResponse]) -> float | None:
    outcomes = [outcome_of(one.rollout) for one in judged]
    return _mean([outcome for outcome in outcomes if outcome is not None])


def measure(batch: "Batch", entropy: NDArray[np.float32], method: Method) -> dict[str, Any]:
    reward, right = fmean(total(one) or 0.0 for one in batch.credits), accuracy(batch.judged)
    steps = [step for one in batch.judged for step in one.rollout.scored.steps]
    entropies = np.concatenate([entropy[i, : len(s.tokens)] for i, s in enumerate(batch.samples)])
    grams = method.table["advantage"].get("grams", GRAMS)
    sampled = [tokens_of(one.rollout) for one in batch.judged]
    planning = np.concatenate([planning_tokens(tokens, grams) for tokens in sampled])
    return {
        "reward": reward,
        "accuracy": right,
        "gap": None if right is None else reward - right,
        "pass_at": _pass_rates(batch),
        "steps": len(steps) / len(batch.samples),
        "tokens": entropies.size / len(batch.samples),
        "faults": _mean([is_blamed(step) for step in steps]),
        "coverage": _mean([step.score is not None for step in steps]),
        "cut_off": fmean(one.cut_off for one in batch.samples),
        "dropped": fmean(one.dropped_by is not None for one in batch.credits),
        "entropy": _mean(entropies.tolist()),
        "planning_entropy": _mean(entropies[planning].tolist()),
        "execution_entropy": _mean(entropies[~planning].tolist()),
        "gram_entropy": gram_entropy(count_grams((tokens.text for tokens in sampled), grams)),
    }


def _pass_rates(batch: "Batch") -> dict[str, float]:
    """For k = 1, 2, 4 and so on, and for the whole group."""
    groups: dict[int, list[bool]] = {}
    for group, one in zip(batch.groups, batch.judged, strict=True):
        if (outcome := outcome_of(one.rollout)) is not None:
            groups.setdefault(group, []).append(outcome > 0)
    size = min(map(len, groups.values()), default=0)
    sizes = sorted({size, *(2**power for power in range(size.bit_length()))} - {0})
    return {str(k): fmean(pass_at_k(len(g), sum(g), k) for g in groups.values()) for k in sizes}


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


# Running the loop for many updates, with held-out accuracy, logs and checkpoints.


def train(job: Job, on_update: Callable[[Row], None]) -> list[Row]:
    try:
        return _Training(job, on_update).run()
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise ModelError("out of memory; lower rl.batch_size, and add --resume") from None


class _Training:
    def __init__(self, job: Job, on_update: Callable[[Row], None]) -> None:
        self._job, self._folder, self._on_update = job, job.folder, on_update
        self._settings = settings = job.plan.settings
        source = causal_checkpoint(settings.model, job.plan.path.parent)
        self._actor = Actor(source, settings)
        for example in (*job.problems, *job.held_out):
            self._actor.prompt(example.trace)  # one that is too long is refused now, not hours in
        self._loop = Loop(self._actor, job.scorer, job.plan.method)
        self._update = self._rollouts = 0
        self._restore()
        self._log = self._folder.read_log()

    def run(self) -> list[Row]:
        settings = self._settings
        if self._update == 0 and not self._log and self._job.held_out:
            self._record({"update": 0, "rollouts": 0, "held_out_accuracy": self._evaluate()})
        while self._update < settings.updates and not self._is_at_goal():
            self._record(self._step())
            if self._update % settings.save_every == 0:
                self._save()
        self._save()
        with self._folder.replacing_model() as staged, saving_model(self._folder.model):
            self._actor.save_model(staged)
        return self._log

    def _step(self) -> Row:
        settings, started = self._settings, time.monotonic()
        taken = turn(self._job.problems, self._update, settings.problems_per_update, settings.seed)
        batch = self._loop.collect(taken, self._update)
        learnt = self._loop.learn(batch)
        self._update += 1
        self._rollouts += len(batch.samples)
        entry = {
            "update": self._update,
            "rollouts": self._rollouts,
            **measure(batch, learnt.entropy.numpy(), self._job.plan.method),
            **learnt.figures,
        }
        if self._job.scorer is UNSCORED:  # or it would say that there are no faults
            entry |= {"faults": None, "coverage": None}
        evaluates = self._update % settings.eval_every == 0 or self._update == settings.updates
        if evaluates or settings.all_samples:
            self._folder.append(self._folder.samples, self._samples(batch))
        if evaluates and self._job.held_out:
            entry["held_out_accuracy"] = self._evaluate()
        return entry | {"seconds": round(time.monotonic() - started, 3)}

    def _evaluate(self) -> float | None:
        return accuracy(self._loop.attempt(self._job.held_out, UNSCORED, None)[1])

    def _is_at_goal(self) -> bool:
        goal, reached = self._settings.goal, self._log and self._log[-1].get("held_out_accuracy")
        return goal is not None and isinstance(reached, float) and reached >= goal

    def _samples(self, batch: Batch) -> Iterator[Row]:
        count = len(batch.groups) if self._settings.all_samples else batch.groups.count(0)
        for number in range(count):
            rollout, credit = batch.judged[number].rollout, batch.credits[number]
            yield {
                "id": f"{self._update}/{number}",
                "update": self._update,
                "problem": rollout.scored.trace.problem,
                **setting_to_json(rollout.scored.trace),
                "steps": [step.text for step in rollout.scored.steps],
                "answer": rollout.reference,
                "cut_off": rollout.cut_off,
                "outcome": rollout.outcome,
                "trace_reward": credit.trace_reward,
                "step_rewards": list(credit.step_rewards[: len(rollout.scored.steps)]),
            }

    def _record(self, entry: Row) -> None:
        self._log.append(entry)
        self._folder.append(self._folder.log, [entry])
        self._on_update(entry)

    def _save(self) -> None:
        state = {
            "update": self._update,
            "rollouts": self._rollouts,
            "sizes": self._folder.sizes(),
            "actor": self._actor.state_dict(),
            "optimiser": self._loop.optimiser.state_dict(),
            "policy": self._loop.policy and self._loop.policy.state_dict(),
        }
        save_state(state, self._folder.checkpoint)
        with atomic_write(self._folder.curves) as file:
            file.write(draw_curves(self._log).encode())

    def _restore(self) -> None:
        folder = self._folder
        if not folder.checkpoint.exists():
            folder.rewind({})
            return
        try:
            state: dict[str, Any] = torch.load(folder.checkpoint, "cpu", weights_only=True)
            self._actor.load_state_dict(state["actor"])
            self._loop.optimiser.load_state_dict(state["optimiser"])
            if self._loop.policy is not None:
                self._loop.policy.load_state_dict(state["policy"])
            self._update, self._rollouts = state["update"], state["rollouts"]
        except Exception as error:  # torch raises many kinds for a damaged file
            if is_out_of_memory(error):
                raise
            raise UsageError(
                f"cannot resume: {folder.checkpoint} is damaged, or is of another model"
            ) from None
        folder.rewind(state["sizes"])
