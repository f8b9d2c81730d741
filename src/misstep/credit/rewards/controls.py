"""Spurious rewards (arXiv 2506.10947), which a real reward has to beat before it earns credit.

The paper fixes its majority and wrong labels before training. Here they are the group's own,
unless a column holds them.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence

from misstep.core.text.thinking import reply_of_steps
from misstep.credit.group import Group, Rollout, cell, outcome_of
from misstep.credit.options import Count, Share, Text
from misstep.credit.signals import Signal
from misstep.data.answers.correctness import is_correct
from misstep.data.answers.extraction import has_boxed_answer, trace_answer
from misstep.data.answers.votes import AnswerGroups


def random(group: Group, *, seed: Count = 0, rate: Share = 0.5) -> Signal:
    """A draw follows from the seed, the update, the problem and the id, and not from the order."""
    seen: Counter[str] = Counter()
    rewards = []
    for rollout in group.rollouts:
        trace = rollout.scored.trace
        name = ascii((seed, group.update, trace.problem, trace.id))
        seen[name] += 1  # a trainer's rollouts may all have the same id
        digest = hashlib.sha256(f"{name}{seen[name]}".encode()).digest()
        rewards.append(int.from_bytes(digest[:6]) < rate * 2**48)
    return Signal.of(rewards)


def boxed_format(group: Group) -> Signal:
    replies = (reply_of_steps(rollout.scored.trace.steps) for rollout in group.rollouts)
    return Signal.of(list(map(has_boxed_answer, replies)))


def majority(group: Group, *, column: Text | None = None) -> Signal:
    if column is not None:
        return _matching(group, column)
    return _commonest(group.rollouts, [True] * group.size)


def wrong_label(group: Group, *, column: Text | None = None) -> Signal:
    """Without a column, the label is the commonest answer among the wrong rollouts."""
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
