"""The default method, `outcome-first`: two rewards beside the outcome, and an advantage.

Its one number for a response is the outcome, less `FAULT_COST` if a fault stands in a right one.
That cost is paid once, however many faults there are and however they are laid out in steps. A
wrong answer pays none: only work that is shown can be refuted, so the charge would fall on trying.
With no outcome, making an attempt takes its place.

Advantages are not bound to one number, so there each refuted value is penalised, in any response.
`direct` is the plainer advantage that it builds on. All of this is our own definition.
"""

import re
from collections.abc import Iterator

import numpy as np

from misstep.core import Evidence, ScoredStep, Status, why_failed
from misstep.core.text import reply_of_steps
from misstep.credit.attempts import Effort, effort
from misstep.credit.group import RIGHT, Group, Rollout, is_blamed, outcome_of, steps_of, tokens_of
from misstep.credit.signals import ByToken, Flags, Floats, Rewards, Signal
from misstep.credit.traits import Size, Traits

ADVANTAGE = "outcome-first"

FAULT_COST = 0.2
_EFFORT_REWARD = 0.25
"""For each level of effort. It is above `FAULT_COST`, so that no fault undoes an attempt."""
_RIGHT_SHARE = 0.5
"""Of the penalty, on a whole step of a right answer, which so stays above any wrong one's steps."""
_RELATION = re.compile(
    r"[=≡≈<>≤≥≠]|\\(?:equiv|approx|[lg]eq?|[lg]t|neq?)(?![a-z])|\b(?:is|are|equals|gives)\b"
)


@Traits(per="trace", reads_verdicts=False, replaces_outcome=True)
def attempt(group: Group) -> Signal:
    """In a group with no outcome: 0.5 for work, 0.25 for a sketch or unfinished work, or else 0."""
    if any(rollout.outcome is not None for rollout in group.rollouts):
        return Signal.empty(group.size)
    return Signal.of(list(map(_attempt_reward, group.rollouts)))


def _attempt_reward(rollout: Rollout) -> float:
    trace = rollout.scored.trace
    is_finished = not rollout.cut_off and bool(reply_of_steps(trace.steps))
    return _EFFORT_REWARD * min(effort(trace), Effort.WORK if is_finished else Effort.SKETCH)


@Traits(per="step", is_verdict=True)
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


@Traits(takes_token_rewards=True, usual_rewards=("outcome", "attempt", "standing-fault"))
def outcome_first(
    group: Group, rewards: Rewards, *, penalty: Size = 1.0, focus: bool = True
) -> Floats | ByToken:
    """The default advantage: `direct`, with `penalty` on each fault in place of verdict rewards.

    A response that is not right gets the penalty on all of its steps, if another that tried harder
    is penalised. Otherwise it would come out ahead by having less to refute.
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
    return _with_verdicts(group, rewards, base, on_step=-whole, on_value=-penalty * blamed)


def _shirks(group: Group, blamed: Flags, is_right: Flags) -> Flags:
    """For each step, whether its response shows less effort than a penalised one.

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
    """Whether a step's fault stands. One that the scorer failed on counts, as it may hide one."""
    return step.status == Status.FAULT or bool(why_failed(step))


@Traits(reads_verdicts=False, takes_token_rewards=True, usual_rewards=("outcome", "faults"))
def direct(group: Group, rewards: Rewards, *, focus: bool = True) -> Floats | ByToken:
    """The outcome against the group's mean, and each step's own reward as it is.

    Step rewards are neither centred nor scaled. Centring fault penalties would lift every other
    step above 0, and so pay for padding; scaling would let one trace's padding change all the
    penalties. Nor is the outcome divided by its std, which would drown the penalties in its noise.

    With `focus`, what a refuted step gets for its verdict falls only on the refuted value, such as
    the 86 of `14 × 6 = 86`. A penalty on a whole step also falls on the choice to attempt it, so a
    policy that often errs learns to skip steps, or to garble them until nothing can be checked. A
    penalty on the claimed value alone leaves only one way out, which is to claim another.
    """
    outcomes, own = rewards.traces.centred()[group.owners], rewards.steps.values
    if (verdicts := rewards.verdicts) is None or not focus:
        return group.plus_tokens(outcomes + own, rewards)
    base = outcomes + (own - verdicts)
    return _with_verdicts(group, rewards, base, on_step=verdicts, on_value=verdicts)


def _with_verdicts(
    group: Group, rewards: Rewards, base: Floats, *, on_step: Floats, on_value: Floats
) -> Floats | ByToken:
    """`base` plus `on_value` on the tokens of a refuted value, or `on_step` on a whole step."""
    sampled = group.has_tokens and all(rollout.tokens for rollout in group.rollouts)
    if not (sampled and any(step.evidence for step in group.steps)):
        return group.plus_tokens(base + on_step, rewards)
    places, mask = group.step_of_token, _verdict_mask(group)
    is_narrowed = group.step_sums(1 - mask) > 0
    tokens = base[places] + np.where(is_narrowed, on_value, on_step)[places] * mask
    if rewards.tokens is None:
        return ByToken(tokens, base + on_step)
    return ByToken(tokens + rewards.tokens.values)


def _verdict_mask(group: Group) -> Floats:
    """For each written token, 1 if its step's verdict falls on it.

    It falls on all the tokens of a step, unless the step has evidence.
    """
    responses = map(tokens_of, group.rollouts)
    pairs = zip(responses, group.rollouts, strict=True)
    marked = group.of_written([tokens.within(_claims(rollout)) for tokens, rollout in pairs])
    return np.where(group.step_sums(marked)[group.step_of_token] > 0, marked, 1.0)


def _claims(rollout: Rollout) -> Iterator[tuple[int, int]]:
    origins = tokens_of(rollout).step_starts
    for origin, step in zip(origins, rollout.scored.steps, strict=False):
        for evidence in step.evidence:
            start, end = claimed_value(step.text, evidence)
            yield origin + start, origin + end


def claimed_value(text: str, evidence: Evidence) -> tuple[int, int]:
    """Where the refuted value stands in a step. A refuted equation is wrong as a whole."""
    start, end = evidence.span
    is_exact = evidence.tool or evidence.rule  # an `=` in a call or a phrase claims nothing
    if is_exact or _RELATION.search(evidence.found.partition(" (which is ")[0]):
        return start, end
    relations = list(_RELATION.finditer(text, start, end))
    if relations and text[relations[-1].end() : end].strip():
        start = end - len(text[relations[-1].end() : end].lstrip())
    found = re.compile(rf"(?<![\w.]){re.escape(evidence.found)}(?!\w|\.\d)")
    value = found.search(text, start, end) if evidence.found else None
    return value.span() if value else (start, end)
