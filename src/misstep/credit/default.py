"""The default method, `outcome-first`: two rewards beside the outcome, and an advantage.

Its one number for a response is the outcome, less `FAULT_COST` if a fault stands in a right one.
That cost is paid once, however many faults there are and however they are laid out in steps. A
wrong answer pays none: only work that is shown can be refuted, so the charge would fall on trying.
With no outcome, making an attempt takes its place.

Advantages are not bound to one number, so there each refuted value is penalised, in any response.
All of this is our own definition.
"""

import numpy as np

from misstep.core.failures import why_failed
from misstep.core.scored import ScoredStep, Status
from misstep.core.text.thinking import reply_of_steps
from misstep.credit.advantages.direct import direct, spread_verdicts
from misstep.credit.advantages.reinforce import RIGHT
from misstep.credit.attempts import Effort, effort
from misstep.credit.group import Group, Rollout, is_blamed, outcome_of, steps_of
from misstep.credit.options import Size
from misstep.credit.signals import ByToken, Flags, Floats, Rewards, Signal

ADVANTAGE = "outcome-first"
REWARDS = ("outcome", "attempt", "standing-fault")

FAULT_COST = 0.2
_EFFORT_REWARD = 0.25
"""For each level of effort. It is above `FAULT_COST`, so that no fault undoes an attempt."""
_RIGHT_SHARE = 0.5
"""Of the penalty, on a whole step of a right answer, which so stays above any wrong one's steps."""


def attempt(group: Group) -> Signal:
    """In a group with no outcome: 0.5 for work, 0.25 for a sketch or unfinished work, or else 0."""
    if any(rollout.outcome is not None for rollout in group.rollouts):
        return Signal.empty(group.size)
    return Signal.of(list(map(_attempt_reward, group.rollouts)))


def _attempt_reward(rollout: Rollout) -> float:
    trace = rollout.scored.trace
    is_finished = not rollout.cut_off and bool(reply_of_steps(trace.steps))
    return _EFFORT_REWARD * min(effort(trace), Effort.WORK if is_finished else Effort.SKETCH)


def standing_fault(group: Group) -> Signal:
    """−`FAULT_COST` on the first step whose fault stands.

    A wrong answer pays only for breaking one of the user's rules, which no honest attempt does.
    """
    costs = np.zeros(group.owners.size)
    for rollout, span in zip(group.rollouts, group.spans, strict=True):
        is_wrong = rollout.outcome is not None and not _is_right(rollout)
        for place, step in enumerate(steps_of(rollout), span.start):
            if is_wrong and not (step.evidence and any(one.rule for one in step.evidence)):
                continue
            if _stands(step):
                costs[place] = -FAULT_COST
                break
    return Signal.of(costs)


def outcome_first(
    group: Group, rewards: Rewards, *, penalty: Size = 1.0, focus: bool = True
) -> Floats | ByToken:
    """As `direct`, with `penalty` on each fault in place of the rewards for verdicts.

    A response that is not right gets the penalty on all of its steps, where a rival that tried
    harder is penalised. Otherwise it would come out ahead by having less to refute.
    """
    if rewards.verdicts is None:  # plain numbers, which come with no verdicts
        return direct(group, rewards)
    blamed = np.array([is_blamed(step) or bool(step.failure) for step in group.steps])
    is_right = np.array([_is_right(rollout) for rollout in group.rollouts])
    own = rewards.steps.values - rewards.verdicts - penalty * _shirks(group, blamed, is_right)
    base = rewards.traces.centred()[group.owners] + own
    whole = penalty * blamed * np.where(is_right, _RIGHT_SHARE, 1.0)[group.owners]
    if not focus:
        return group.plus_tokens(base - whole, rewards)
    return spread_verdicts(group, rewards, base, on_step=-whole, on_value=-penalty * blamed)


def _shirks(group: Group, blamed: Flags, is_right: Flags) -> Flags:
    """For each step, whether its response shows less effort than a penalised rival.

    A sketch with a fault of its own does not: a second penalty would put it below a blank.
    """
    is_penalised = (group.sums(blamed) > 0) & ~is_right
    if not is_penalised.any():
        return np.zeros_like(blamed)
    efforts = np.full(group.size, Effort.WORK)
    for index in np.flatnonzero(~is_right).tolist():
        efforts[index] = effort(group.rollouts[index].scored.trace)
    is_exempt = is_penalised & (efforts > Effort.NONE)
    shirks: Flags = ((efforts < efforts[is_penalised].max()) & ~is_exempt)[group.owners]
    return shirks


def _is_right(rollout: Rollout) -> bool:
    return (outcome_of(rollout) or 0.0) >= RIGHT


def _stands(step: ScoredStep) -> bool:
    """A step that the scorer failed on counts, since a fault may hide in it."""
    return step.status == Status.FAULT or bool(why_failed(step))
