"""Rewards from outcomes and verdicts, rewards that shape a trace, and spurious controls.

A reward is a function of a group that gives a number to its traces or to their steps. Those here
are our own definitions, except for potential-based shaping, which is the textbook form, and the
controls `random`, `format`, `majority` and `wrong-label`. Those are the spurious rewards of arXiv
2506.10947, which a real reward has to beat. That paper fixes its majority and wrong labels before
training. Here they are the group's own, unless a column holds them.
"""

import hashlib
import re
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from misstep.core import UNVERIFIED
from misstep.core.text import reply_of_steps
from misstep.credit.group import (
    Group,
    Rollout,
    cell,
    is_blamed,
    outcome_of,
    prefix_values,
    refusal,
    steps_of,
)
from misstep.credit.signals import Signal
from misstep.credit.traits import Count, Number, Share, Size, Text, Traits
from misstep.data.answers import AnswerGroups, has_boxed_answer, is_correct, trace_answer

_WORD = re.compile(r"\w+|[^\w\s]")
_COMPARED_STEPS = 256
"""Only an exact repeat is seen further back, which keeps the time linear in the steps."""


@Traits(per="trace", reads_verdicts=False, reads_outcomes=True)
def outcome(group: Group) -> Signal:
    """Each rollout's outcome, if it has one."""
    return Signal.of([outcome_of(rollout) for rollout in group.rollouts])


@Traits(per="trace")
def aggregate(group: Group) -> Signal:
    """The trace's score. As in search, a trace gains nothing by having none.

    With a step that could not be read it gets the group's lowest, or 0 if that is lower. With
    nothing to check it gets the lowest score of a trace with no fault found, or else of any trace.
    """
    traces = [rollout.scored for rollout in group.rollouts]
    read = [all(step.abstention not in UNVERIFIED for step in one.steps) for one in traces]
    scored = [(one.score, one) for one in traces if one.score is not None]
    every = [score for score, _ in scored]
    clean = [score for score, one in scored if one.first_uncorrected_error is None]
    borrowed, lowest = min(clean or every, default=None), min([0.0, *every])
    return Signal.of(
        [
            lowest if not is_read else borrowed if one.score is None else one.score
            for one, is_read in zip(traces, read, strict=True)
        ]
    )


@Traits(per="step", is_verdict=True)
def scores(group: Group, *, signed: bool = False) -> Signal:
    """Each step's score; with `signed`, P(good) − P(bad) of a probability.

    A step that could not be read gets the group's lowest score, or 0 if that is lower. Any other
    abstention has no reward.
    """
    signal = Signal.of([step.score for step in group.steps])
    values, given = signal.values, signal.given
    unread = [i for i in np.flatnonzero(~given).tolist() if group.steps[i].abstention in UNVERIFIED]
    if unread:
        values[unread], given[unread] = values.min(), True
    if not signed:
        return signal
    if (strays := np.flatnonzero((values < 0) | (values > 1))).size:
        raise refusal(
            group.rollouts[group.owners[strays[0]]],
            f"the score {values[strays[0]]:g} is no probability, so it cannot be signed; "
            "name the reward `scores` to take the scores as they are",
        )
    return Signal(np.where(given, 2 * values - 1, 0.0), given)


@Traits(per="step", is_verdict=True)
def gains(group: Group) -> Signal:
    """Each score less the one before, from 0: an implicit PRM's running sum as step rewards."""
    running = scores(group)
    rewards = np.zeros(group.owners.size)
    for span in group.spans:
        given = running.given[span]
        rewards[span][given] = np.diff(running.values[span][given], prepend=0)
    return Signal(rewards, running.given)


@Traits(per="step", is_verdict=True)
def faults(group: Group) -> Signal:
    """−1 for a fault, corrected or not. A step that only carries a wrong value on costs nothing."""
    return Signal.of(0.0 - np.fromiter(map(is_blamed, group.steps), bool, group.owners.size))


@Traits(per="step", is_verdict=True, usual_advantage="direct")
def first_error(group: Group) -> Signal:
    """+1 before the first error, −1 on it and 0 after it."""
    rewards = np.ones(group.owners.size)
    for span in group.spans:
        first = next((i for i in range(span.start, span.stop) if is_blamed(group.steps[i])), None)
        if first is not None:
            rewards[first : span.stop] = 0
            rewards[first] = -1
    return Signal.of(rewards)


@Traits(per="step")
def shaping(
    group: Group, *, gamma: Share = 1.0, values: Text | None = None, initial: Number = 0.5
) -> Signal:
    """γ·Φ(after) − Φ(before). Φ is 0 after the end, so the best policy stays the same."""
    potentials = prefix_values(group, values, initial)
    return Signal.of(gamma * group.following(potentials) - potentials)


@Traits(per="step", reads_verdicts=False)
def step_cost(group: Group, *, cost: Size = 0.01) -> Signal:
    return Signal.of(np.full(group.owners.size, -cost))


@Traits(per="step", reads_verdicts=False)
def token_cost(group: Group, *, cost: Size = 0.001) -> Signal:
    return Signal.of(-cost * group.tokens)


@Traits(per="step")
def novelty(group: Group) -> Signal:
    """1 less a step's highest Jaccard similarity, over words and signs, to an earlier step."""
    rewards = []
    for rollout in group.rollouts:
        seen = {frozenset[str]()}  # a blank step is nothing new
        recent: deque[frozenset[str]] = deque(maxlen=_COMPARED_STEPS)
        for step in steps_of(rollout):
            words = frozenset(_WORD.findall(step.text.casefold()))
            alike = (len(words & other) / len(words | other) for other in recent)
            rewards.append(0.0 if words in seen else 1 - max(alike, default=0.0))
            seen.add(words)
            recent.append(words)
    return Signal.of(rewards)


@Traits(per="trace", reads_verdicts=False, needs_group=True)
def random(group: Group, *, seed: Count = 0, rate: Share = 0.5) -> Signal:
    """1 with the probability `rate`, drawn from the seed, the update, the problem and the id."""
    seen: Counter[str] = Counter()
    rewards = []
    for rollout in group.rollouts:
        trace = rollout.scored.trace
        name = ascii((seed, group.update, trace.problem, trace.id))
        seen[name] += 1  # a trainer's rollouts may all have the same id
        digest = hashlib.sha256(f"{name}{seen[name]}".encode()).digest()
        rewards.append(int.from_bytes(digest[:6]) < rate * 2**48)
    return Signal.of(rewards)


@Traits(per="trace", reads_verdicts=False)
def boxed_format(group: Group) -> Signal:
    """1 for a reply with a boxed answer, right or wrong."""
    replies = (reply_of_steps(rollout.scored.trace.steps) for rollout in group.rollouts)
    return Signal.of(list(map(has_boxed_answer, replies)))


@Traits(per="trace", reads_verdicts=False, needs_group=True)
def majority(group: Group, *, column: Text | None = None) -> Signal:
    """1 for the group's commonest answer, or for the one in `column`."""
    if column is not None:
        return _matching(group, column)
    return _commonest(group.rollouts, [True] * group.size)


@Traits(per="trace", reads_verdicts=False, reads_outcomes=True, needs_group=True)
def wrong_label(group: Group, *, column: Text | None = None) -> Signal:
    """1 for the commonest answer among the wrong rollouts, or for the one in `column`."""
    if column is not None:
        return _matching(group, column)
    outcomes = [outcome_of(rollout) for rollout in group.rollouts]
    if all(outcome is None for outcome in outcomes):
        return Signal.empty(group.size)
    # A rollout that was cut off may have been on its way to the right answer.
    pairs = zip(outcomes, group.rollouts, strict=True)
    wrong = [outcome is not None and outcome <= 0 and not one.cut_off for outcome, one in pairs]
    return _commonest(group.rollouts, wrong)


def _matching(group: Group, column: str) -> Signal:
    labels = [str(cell(rollout, column, Text | int | float)) for rollout in group.rollouts]
    pairs = zip(group.rollouts, labels, strict=True)
    return Signal.of([is_correct(one.scored.trace, label) is True for one, label in pairs])


def _commonest(rollouts: Sequence[Rollout], voters: Sequence[bool]) -> Signal:
    """1 for the answer that most voters give. The first wins a tie, and no answer has no vote."""
    groups = AnswerGroups(rollouts[0].scored.trace.problem)
    answers = [groups.of(trace_answer(one.scored.trace)) for one in rollouts]
    votes = Counter(a for a, votes in zip(answers, voters, strict=True) if votes and a is not None)
    winners = [answer for answer, _ in votes.most_common(1)]
    return Signal.of([answer in winners for answer in answers])
