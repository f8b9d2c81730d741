"""From step rewards to per-token advantages, against np.repeat filling the same array.

    python benchmarks/credit_speed.py

1,024 responses in groups of 8, each of 4,096 tokens in 64 steps of uneven length. Each figure is
the median processor time of interleaved runs. Exits 1 if the first ratio is over the target. The
others start a stage earlier, from scored traces.
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

from misstep import ScoredTrace, Step, Trace, credit
from misstep.core.scorer import ScorerInfo
from misstep.core.scoring import score_traces
from misstep.scorers.function import as_scorer

RESPONSES, TOKENS, STEPS, GROUP = 1024, 4096, 64, 8
MAX_RATIO = 10
RUNS = 15


def scored_traces(rewards: np.ndarray) -> list[ScoredTrace]:
    traces = [Trace(str(number), (Step("step"),) * STEPS) for number in range(RESPONSES)]
    stored = as_scorer(lambda problem, _: rewards[int(problem)].tolist(), ScorerInfo("stored"))
    return score_traces(traces, stored)


def main() -> None:
    random = np.random.default_rng(0)
    rewards, outcomes = random.random((RESPONSES, STEPS)), random.integers(2, size=RESPONSES)
    shares = random.dirichlet(np.full(STEPS, 4.0), RESPONSES)
    lengths = 1 + random.multinomial(TOKENS - STEPS, shares)
    # In the form that `token_steps` gives, and stacked as a trainer holds them.
    steps = np.stack([np.repeat(np.arange(STEPS, dtype=np.int32), row) for row in lengths])
    traces, starts = scored_traces(rewards), range(0, RESPONSES, GROUP)
    process, flat = credit.Method("grpo-process"), rewards.astype(np.float32).ravel()
    problems = np.arange(RESPONSES) // GROUP

    def repeat() -> np.ndarray:
        return np.repeat(flat, lengths.ravel()).reshape(RESPONSES, TOKENS)

    def from_rewards() -> np.ndarray:
        return credit.token_advantages(process.from_rewards(rewards, problems=problems), steps)

    def from_traces(method: credit.Method) -> np.ndarray:
        rollouts = list(map(credit.Rollout, traces, outcomes.tolist()))
        groups = (method.assign(rollouts[start : start + GROUP]) for start in starts)
        return credit.token_advantages([one.advantages for group in groups for one in group], steps)

    default = credit.Method()
    cases: dict[str, Callable[[], np.ndarray]] = {
        "np.repeat": repeat,
        "grpo-process, from step rewards": from_rewards,
        "grpo-process, from scored traces": lambda: from_traces(process),
        "the default, from scored traces": lambda: from_traces(default),
    }
    if not np.array_equal(credit.token_advantages(rewards, steps), repeat()):
        sys.exit("the two ways fill different arrays")
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(RUNS):
        for name, run in cases.items():
            start = time.process_time()
            run()
            times[name].append(time.process_time() - start)
    medians = [statistics.median(each) for each in times.values()]
    for name, median in zip(cases, medians, strict=True):
        print(f"{name:34}{median * 1000:7.1f} ms {median / medians[0]:5.1f}×")
    if medians[1] > MAX_RATIO * medians[0]:
        sys.exit(f"missed: the target is at most {MAX_RATIO}×")


if __name__ == "__main__":
    main()
