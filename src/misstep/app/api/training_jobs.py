"""The functions of the jobs that train a model: `train`, `rl` and `flywheel`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from misstep.app.api.job_results import Block, JobResult
from misstep.app.api.jobs import job_function
from misstep.app.flywheel.config import FlywheelConfig
from misstep.core import counted, setting
from misstep.training.prm import TrainConfig
from misstep.training.rl import RLConfig

if TYPE_CHECKING:
    from misstep.app.flywheel.job import FlywheelJob
    from misstep.training.prm import TrainJob, ValidationMetrics
    from misstep.training.rl import RLJob


class TrainResult(JobResult):
    """A trained reward model."""

    output: Path
    """The model's folder."""
    scorer: str
    """The spec that names the model, for any function's `scorer`."""
    metrics: "ValidationMetrics | None"
    """The `loss`, `accuracy`, `auroc`, `f1`, `best_threshold` and `best_f1` of the kept weights on
    the validation problems. None if no problem was held out."""
    objective: str
    updates: int
    kept_update: int
    """The update whose weights were kept."""
    log: list[dict[str, Any]]
    """A row for each update, as in `training-log.jsonl`."""
    _summary: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """The content of the folder's `training.json`."""
        return self._summary

    def _written(self) -> list[str]:
        return [
            f"Wrote {self.output} with the weights of update {self.kept_update:,} of "
            f"{self.updates:,}. Use it with {setting('scorer', f'prm:{self.output}')}"
        ]


@job_function(TrainConfig)
def train(job: "TrainJob") -> TrainResult:
    """Train a process reward model on labelled traces, and write it to the folder `output`.

    Under `accelerate launch` or `torchrun`, call it in every process. Each gets the result.
    """
    from misstep.training.prm import ValidationMetrics

    summary, log = job.run()
    return TrainResult(
        output=job.output,
        scorer=_spec(job.output),
        metrics=summary["scores"] and ValidationMetrics(**summary["scores"]),
        objective=summary["settings"]["objective"],
        updates=summary["updates"],
        kept_update=summary["kept_update"],
        log=log,
        bad_rows=summary["data"]["bad_rows"],
        _summary=summary,
    )


class RLResult(JobResult):
    """A finished run of the reference RL loop."""

    output: Path
    """The run's folder."""
    model: Path
    """The folder of the trained policy, for any function's `policy`."""
    curves: Path
    log: list[dict[str, Any]]
    """The rows of `log.jsonl`, those from before any resuming included."""
    updates: int
    rollouts: int
    held_out_accuracy: float | None
    """The greedy accuracy after the last update. None without held-out problems."""
    goal: float | None

    @property
    def reached_goal(self) -> bool | None:
        """Whether the accuracy is at the recipe's `goal`. None if either is missing."""
        if self.goal is None or self.held_out_accuracy is None:
            return None
        return self.held_out_accuracy >= self.goal

    def to_dict(self) -> dict[str, Any]:
        names = ("updates", "rollouts", "held_out_accuracy", "goal", "reached_goal", "log")
        return {"model": str(self.model), **{name: getattr(self, name) for name in names}}

    def _written(self) -> Iterator[str]:
        if self.reached_goal is not None:
            verdict = "Reached" if self.reached_goal else "Did not reach"
            yield f"{verdict} the goal of {self.goal:.1%} in {counted(self.rollouts, 'rollout')}"
        yield f"Wrote {self.model}, and the curves in {self.curves}"


@job_function(RLConfig)
def rl(job: "RLJob") -> RLResult:
    """Train a causal model on step rewards by GRPO, REINFORCE or PPO, as a recipe describes.

    A dry run gives the most that the policy would sample, without what scoring and credit ask.
    """
    log = job.run()
    last = log[-1] if log else {}
    return RLResult(
        output=job.folder.path,
        model=job.folder.model,
        curves=job.folder.curves,
        log=log,
        updates=last.get("update", 0),
        rollouts=last.get("rollouts", 0),
        held_out_accuracy=last.get("held_out_accuracy"),
        goal=job.recipe.table.goal,
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class RoundMetrics:
    """One round of a flywheel on the held-out problems. A metric that does not apply is None."""

    round: int
    policy_accuracy: float | None
    """The share of greedy answers that are right."""
    search_accuracy: float | None
    majority_accuracy: float | None
    gain: float | None
    """The search's accuracy less that of majority vote with as many tokens."""
    step_auroc: float | None
    f1: float | None
    replaced: bool | None
    """Whether the round's RL gave a policy that replaced the best so far."""


class FlywheelResult(JobResult):
    """A finished flywheel."""

    output: Path
    """The run's folder."""
    policy: Path
    """The folder of the best policy, for any function's `policy`."""
    prm: Path
    """The folder of the last PRM."""
    scorer: str
    """The spec that names that PRM, for any function's `scorer`."""
    rounds: list[RoundMetrics]
    """Each round's metrics, from round 0, which is the start. `to_dict` has their intervals."""
    _results: dict[str, Any]
    _results_file: Path

    def to_dict(self) -> dict[str, Any]:
        """The content of the folder's `results.json`."""
        return self._results

    def _blocks(self) -> list[Block]:
        from misstep.app.flywheel.metrics import results_table

        return ["", *results_table(self._results["rounds"], self._results["held_out"]), ""]

    def _written(self) -> list[str]:
        return [f"Wrote {self.policy}, {self.prm} and {self._results_file}"]


@job_function(FlywheelConfig)
def flywheel(job: "FlywheelJob") -> FlywheelResult:
    """Improve a policy and its PRM in rounds of search, labelling, training and RL."""
    results, folder = job.run(), job.folder
    last = results["rounds"][-1]["round"]
    return FlywheelResult(
        output=folder.path,
        policy=folder.policy(last),
        prm=folder.prm(last),
        scorer=_spec(folder.prm(last)),
        rounds=list(map(_round_metrics, results["rounds"])),
        _results=results,
        _results_file=folder.results,
    )


def _round_metrics(entry: dict[str, Any]) -> RoundMetrics:
    def at(*keys: str) -> Any:
        return reduce(lambda part, key: part and part.get(key), keys, cast(Any, entry))

    return RoundMetrics(
        round=entry["round"],
        policy_accuracy=at("policy", "accuracy", "value"),
        search_accuracy=at("search", "accuracy", "value"),
        majority_accuracy=at("majority", "accuracy", "value"),
        gain=at("gain", "value"),
        step_auroc=at("prm", "step_auroc", "value"),
        f1=at("prm", "f1", "value"),
        replaced=at("decision", "replaced"),
    )


def _spec(prm: Path) -> str:
    """A scorer's spec that holds in any working directory."""
    return f"prm:{prm.absolute()}"
