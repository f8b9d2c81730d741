"""How many rollouts step rewards save over outcome rewards, through `misstep rl` and the checks.

    python benchmarks/rl_gain.py WORK [--only headline|sweep|advantages|hack]... [--jobs 2]

Each arm's learning rate is tuned on one seed, and its figures come from others. Finished runs stay
in WORK, so a broken experiment goes on. Writes WORK/curves.svg. Exits 1 if the default needs over a
third of the rollouts of outcome-only GRPO at 6 steps, or if random rewards improve the model.
"""

import argparse
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import torch
from rl_runs import TUNING_SEED, Arm, Result, Task, prepare_start, run, tune

from misstep.data.charts import Chart, Line, draw_charts

TARGET, NOISE = 3, 0.02
# Runs of seeds 1 to 5 were read while the checks were mended, so they are not fresh.
SEEDS = (11, 12, 13)
HEADLINE_SEEDS = (11, 12, 13, 14, 15)
# Each goal is about 20 points above the tuning seed's start, and was set before other seeds ran.
TASKS = {2: Task(2, 0.80, 600), 4: Task(4, 0.65, 600), 6: Task(6, 0.60, 900), 8: Task(8, 0.55, 600)}

DEFAULT = Arm("default", "", 4e-4)
DIRECT = Arm("direct", 'advantage = "direct"', 4e-4)
OUTCOME = Arm("outcome only", 'advantage = "grpo"')
RANDOM = Arm("random", 'rewards = [{kind = "random"}]\nadvantage = "grpo"', 5e-5)
NAIVE = Arm("sum of scores", 'rewards = [{kind = "scores"}]\nadvantage = "grpo"', 4e-4)
OTHERS = (
    Arm("whole-step penalty", 'advantage = {kind = "direct", focus = false}'),
    Arm("local", 'advantage = "local"', 4e-4),
    Arm("grpo-process", 'advantage = "grpo-process"'),
    Arm("first-error", 'rewards = [{kind = "first-error"}]', 4e-4),
    Arm("pure", 'advantage = "pure"'),
    Arm("ppo", 'rewards = [{kind = "outcome"}, {kind = "faults"}]', algorithm="ppo"),
)


@dataclass(frozen=True)
class Trial:
    arm: Arm
    task: Task
    seeds: tuple[int, ...] = SEEDS
    is_tuned: bool = True


@dataclass(frozen=True)
class Finding:
    trial: Trial
    rate: float
    results: list[Result]


PARTS = {
    "headline": [
        Trial(OUTCOME, TASKS[6], HEADLINE_SEEDS),
        Trial(DEFAULT, TASKS[6], HEADLINE_SEEDS),
        Trial(DIRECT, TASKS[6], HEADLINE_SEEDS),
        Trial(RANDOM, replace(TASKS[6], updates=200), HEADLINE_SEEDS),
    ],
    "sweep": [Trial(arm, TASKS[steps]) for steps in (2, 4, 8) for arm in (OUTCOME, DIRECT)],
    "advantages": [
        *(Trial(arm, TASKS[4]) for arm in (OUTCOME, DIRECT)),
        *(Trial(arm, replace(TASKS[4], updates=300)) for arm in OTHERS),
    ],
    "hack": [Trial(NAIVE, Task(4, 1.0, 400), is_tuned=False)],
}


def conduct(work: Path, trial: Trial) -> Finding:
    rate = tune(work, trial.arm, trial.task) if trial.is_tuned else trial.arm.first_rate
    return Finding(trial, rate, [run(work, trial.arm, trial.task, rate, s) for s in trial.seeds])


def saving(outcome: Result, rival: Result, most: int) -> float:
    """A lower bound where outcome-only never arrives, and 0 where the rival never does."""
    if rival.arrival == 0:
        return 1.0  # the start was already at the goal
    return min(outcome.arrival, most) / rival.arrival


def savings(outcome: Finding, rival: Finding) -> list[float]:
    most = outcome.trial.task.rollouts
    return [saving(*pair, most) for pair in zip(outcome.results, rival.results, strict=True)]


def describe(finding: Finding, outcome: Finding) -> str:
    task, results = finding.trial.task, finding.results
    cells = [
        f"{task.steps} steps, to {task.goal:.0%}",
        finding.trial.arm.name,
        f"{finding.rate:g}",
        ", ".join(f"{one.curve[0][1]:.0%} → {one.curve[-1][1]:.0%}" for one in results),
        ", ".join("never" if math.isinf(one.arrival) else f"{one.arrival:,}" for one in results),
    ]
    if finding.trial.arm not in (OUTCOME, RANDOM, NAIVE):
        bounds = ("over " * math.isinf(one.arrival) for one in outcome.results)
        ratios = savings(outcome, finding)
        each = (f"{b}{r:.1f}" if r else "none" for b, r in zip(bounds, ratios, strict=True))
        cells.append(f"{', '.join(each)}; median {median(ratios):.1f}")
    return f"| {' | '.join(cells)} |"


def charts(findings: list[Finding]) -> list[Chart]:
    def lines(name: str, results: list[Result]) -> list[Line]:
        return [Line(name, [(n, 100 * share) for n, share in one.curve]) for one in results]

    drawn = []
    for steps, task in TASKS.items():
        shown = [
            line
            for arm in (DIRECT, OUTCOME, RANDOM)
            for one in findings
            if (one.trial.arm, one.trial.task.steps) == (arm, steps)
            for line in lines(arm.name, one.results)
        ]
        title = f"Held-out accuracy (%) at {steps} steps, stopped at {task.goal:.0%}"
        drawn.append(Chart(title, "rollouts", shown))
    for hacked in (one.results for one in findings if one.trial.arm == NAIVE):
        rewards = [[(row["rollouts"], row["reward"]) for row in one.log[1:]] for one in hacked]
        paid = [Line(NAIVE.name, points) for points in rewards]
        drawn.append(Chart("A naive reward at 4 steps: the reward", "rollouts", paid))
        drawn.append(Chart("and held-out accuracy (%)", "rollouts", lines(NAIVE.name, hacked)))
    return drawn


def main(work: Path, only: list[str] | None, jobs: int) -> int:
    trials = list(dict.fromkeys(trial for part in only or PARTS for trial in PARTS[part]))
    starts = sorted({(t.task.steps, seed) for t in trials for seed in (TUNING_SEED, *t.seeds)})
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        list(pool.map(prepare_start, [work] * len(starts), *zip(*starts, strict=True)))
        findings = list(pool.map(conduct, [work] * len(trials), trials))
    found = {(one.trial.arm, one.trial.task.steps): one for one in findings}
    print("\n| Task | Arm | Rate | Accuracy | Rollouts to the goal | Outcome-only ÷ these |")
    for (_, steps), finding in found.items():
        print(describe(finding, found.get((OUTCOME, steps), finding)))
    (work / "curves.svg").write_text(draw_charts(charts(findings)), "utf-8")
    if (RANDOM, 6) not in found:
        return 0
    ratio = median(savings(found[OUTCOME, 6], found[DEFAULT, 6]))
    drift = median(one.curve[-1][1] - one.curve[0][1] for one in found[RANDOM, 6].results)
    print(f"\nAt 6 steps the median ratio is {ratio:.1f}, and the target {TARGET}.")
    print(f"Random rewards change accuracy by a median of {100 * drift:+.1f} points.")
    return int(ratio < TARGET or drift > NOISE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--jobs", type=int, default=2)
    sys.exit(main(**vars(parser.parse_args())))
