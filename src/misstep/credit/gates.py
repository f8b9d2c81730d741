"""Gates say which rollouts of a group are trained on. They never change a reward.

`rubric-group` is DRO's pair of gates (arXiv 2506.13351), whose thresholds we could not confirm:
the defaults are ours. `variance` is also SRL's filter, and `accuracy` is PRIME's.
"""

import math

import numpy as np

from misstep.credit.group import Group, Rollout, outcome_of, refusal
from misstep.credit.signals import Flags, Rewards
from misstep.credit.traits import Count, Share, Size, Texts, Traits

MET = 0.5
"""A rubric item with at least this score is met."""


@Traits(reads_verdicts=False)
def variance(group: Group, rewards: Rewards, *, min_std: Size = 0.0) -> Flags:
    """Keeps a group if the population std of its traces' total rewards is above `min_std`."""
    totals = group.totals(rewards)
    std = math.hypot(*totals.centred()) / math.sqrt(max(totals.given.sum(), 1))
    return np.full(group.size, std > min_std)


@Traits(reads_verdicts=False, reads_outcomes=True)
def accuracy(group: Group, rewards: Rewards, *, low: Share = 0.2, high: Share = 0.8) -> Flags:
    """Keeps a group whose mean outcome is from `low` to `high`."""
    outcomes = [outcome for outcome in map(outcome_of, group.rollouts) if outcome is not None]
    return np.full(group.size, bool(outcomes) and low <= sum(outcomes) / len(outcomes) <= high)


@Traits()
def rubric(
    group: Group, rewards: Rewards, *, share: Share = 1.0, items: Texts | None = None
) -> Flags:
    """Keeps each rollout that meets at least `share` of the items."""
    keep: Flags = _met(group, items).mean(axis=1) >= share
    return keep


@Traits()
def rubric_group(
    group: Group,
    rewards: Rewards,
    *,
    coverage: Count = 1,
    top: Share = 0.5,
    share: Share = 0.5,
    items: Texts | None = None,
) -> Flags:
    """Keeps a group that meets every item `coverage` times, if its `top` each meet `share`.

    A rollout whose reward ties with one of the top is among them, so that order does not matter.
    """
    met, totals = _met(group, items), group.totals(rewards).values
    best = np.sort(totals)[::-1][: math.ceil(round(top * group.size, 9))]
    leaders = met[totals >= best.min(initial=np.inf)]
    passes = (met.sum(axis=0) >= coverage).all() and (leaders.mean(axis=1) >= share).all()
    return np.full(group.size, passes)


def _met(group: Group, items: tuple[str, ...] | None) -> Flags:
    """Whether each rollout meets each item. No result is a miss, or abstaining would pay."""
    results = [_results(rollout) for rollout in group.rollouts]
    known = list(dict.fromkeys(name for result in results for name in result))
    if not any(rollout.scored.steps for rollout in group.rollouts):
        return np.zeros((group.size, 1), dtype=bool)
    if not known:
        raise refusal(group.rollouts[0], "no step has rubric results; score with rubric:FILE")
    if unknown := [name for name in items or () if name not in known]:
        cause = f"the rubric has no item {unknown[0]!r}; its items are {', '.join(known)}"
        raise refusal(group.rollouts[0], cause)
    return np.array([[(one.get(name) or 0) >= MET for name in items or known] for one in results])


def _results(rollout: Rollout) -> dict[str, float | None]:
    return {name: part for step in rollout.scored.steps for name, part in step.parts.items()}
