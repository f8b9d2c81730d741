"""One run of the RL experiment through `misstep rl`, and the search for an arm's learning rate."""

import json
import math
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from rl_chains import warm_start, write_problems

from misstep.core.events import Listener
from misstep.training.rl.config import RLConfig

ROLLOUTS_PER_UPDATE = 64
RATES = (1.25e-5, 2.5e-5, 5e-5, 1e-4, 2e-4, 4e-4, 8e-4, 1.6e-3, 3.2e-3)
TUNING_SEED = 0

_RECIPE = """format_version = 1
[rl]
model = "../start"
problems = "../training.jsonl"
held_out = "../held-out.jsonl"
system = ""
split = "line"
algorithm = "{arm.algorithm}"
problems_per_update = 8
group_size = 8
batch_size = 64
max_tokens = {max_tokens}
kl = 0
dtype = "float32"
device = "cpu"
eval_every = {eval_every}
save_every = 1000
all_samples = {all_samples}
learning_rate = {rate}
updates = {updates}
goal = {goal}
seed = {seed}
[credit]
{arm.credit}
"""


@dataclass(frozen=True)
class Arm:
    name: str
    credit: str
    """The body of its `[credit]` table."""
    first_rate: float = 2e-4
    algorithm: str = "grpo"


@dataclass(frozen=True)
class Task:
    steps: int
    goal: float
    updates: int
    """The most that a run gets."""
    all_samples: bool = False

    @property
    def rollouts(self) -> int:
        return self.updates * ROLLOUTS_PER_UPDATE


@dataclass(frozen=True)
class Result:
    log: list[dict]
    goal: float
    folder: Path

    @property
    def curve(self) -> list[tuple[int, float]]:
        key = "held_out_accuracy"
        return [(entry["rollouts"], entry[key]) for entry in self.log if key in entry]

    @property
    def arrival(self) -> float:
        """Rollouts until the goal was first met."""
        return next((n for n, accuracy in self.curve if accuracy >= self.goal), math.inf)

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is better. Of two that never arrive, the better ends higher."""
        return self.arrival, -fmean(accuracy for _, accuracy in self.curve[-3:])


class _Collapsed(Exception):
    pass


def prepare_start(work: Path, steps: int, seed: int) -> Path:
    """The problems and the starting model, which all arms share."""
    folder = work / f"steps-{steps}-seed-{seed}"
    if not (folder / "start" / "tokenizer.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_problems(folder, steps, seed)
        warm_start(folder / "start", steps, seed)
    return folder


def run(
    work: Path, arm: Arm, task: Task, rate: float, seed: int, limit: float = math.inf
) -> Result:
    """A finished run is read again, so a broken experiment goes on where it stopped."""
    folder = prepare_start(work, task.steps, seed) / f"{arm.name}-{rate:g}".replace(" ", "-")
    done, log = folder / "done.json", []
    if done.exists():
        return Result(json.loads(done.read_bytes()), task.goal, folder / "run")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    recipe = _RECIPE.format(
        arm=arm,
        goal=task.goal,
        all_samples=json.dumps(task.all_samples),
        max_tokens=6 * task.steps + 16,
        eval_every=5 if task.steps < 6 else 10,
        rate=rate,
        updates=int(min(task.updates, limit / ROLLOUTS_PER_UPDATE)),
        seed=seed,
    )
    (folder / "recipe.toml").write_text(recipe, "utf-8")

    class Watcher(Listener):
        def row(self, row: dict) -> None:
            log.append(row)
            first, *later = (accuracy for _, accuracy in Result(log, task.goal, folder).curve)
            if len(later) >= 4 and max(later[-4:]) < first / 2:
                raise _Collapsed

    with suppress(_Collapsed):
        RLConfig(recipe=folder / "recipe.toml", output=folder / "run").build(Watcher()).run()
    done.write_text(json.dumps(log), "utf-8")
    result = Result(log, task.goal, folder / "run")
    (_, first), (rollouts, last) = result.curve[0], result.curve[-1]
    print(
        f"{arm.name}, {task.steps} steps, rate {rate:g}, seed {seed}: "
        f"{first:.0%} to {last:.0%} in {rollouts:,} rollouts",
        flush=True,
    )
    return result


def tune(work: Path, arm: Arm, task: Task) -> float:
    """Doubles or halves the rate while that helps, so the choice beats both its neighbours."""
    best = RATES.index(arm.first_rate)
    leader, tried = run(work, arm, task, RATES[best], TUNING_SEED), {best}
    for direction in 1, -1:
        while 0 <= (neighbour := best + direction) < len(RATES) and neighbour not in tried:
            tried.add(neighbour)
            result = run(work, arm, task, RATES[neighbour], TUNING_SEED, leader.arrival or math.inf)
            if result.rank < leader.rank:
                best, leader = neighbour, result
    return RATES[best]
