"""Learning to Think (arXiv 2505.10425): pay a step for making the right answer likelier.

A step's reward is r = J(after) − J(before) − β·(g·Δθ)², with g the gradient of its log-probability.
R = outcome/K + α·r is shared among its tokens by their surprisal, and a token's advantage is
z(r̃)·r_t/r̃, where r̃ is the response's 95% truncated mean of those shares.

The paper leaves open how J and Δθ are read, so these are ours. J is the probability of the
reference answer's tokens after a cue. Δθ is the policy's last update. The product g·Δθ needs no
matrix, so it is taken over all trained weights and not over a low-rank proxy. The ratio r_t/r̃ has
no bound as r̃ nears 0, so we limit it.
"""

import numpy as np

from misstep.credit.group import Group, steps_of, tokens_of
from misstep.credit.options import Positive, Size, Text
from misstep.credit.policy_prompts import CUE, answer_after, prompt_of, reference_of, responses
from misstep.credit.signals import ByToken, Floats, Rewards, Signal
from misstep.data.answers.extraction import marked_answer

_TRIMMED = 0.025
"""The share of a response's tokens that the truncated mean leaves out at each end."""
_LEAST_SURPRISAL = 1e-6
"""So that a step of which the policy was certain is shared evenly."""


def information_gain(group: Group, *, beta: Size = 0.6, cue: Text = CUE) -> Signal:
    policy, passages = group.policy, []
    for rollout in group.rollouts:
        prompt, tokens, reference = (
            prompt_of(policy, rollout),
            tokens_of(rollout),
            reference_of(rollout),
        )
        answer = marked_answer(reference) or reference
        prefixes = map(tokens.before, range(len(steps_of(rollout)) + 1))
        passages.append([answer_after(policy, prompt, one, cue, answer) for one in prefixes])
    distinct = list(dict.fromkeys(one for own in passages for one in own))
    chances = {
        passage: np.exp(sum(reading.chosen))
        for passage, reading in zip(distinct, policy.read(distinct), strict=True)
    }
    gains = np.concatenate([np.diff([chances[one] for one in own]) for own in passages])
    if beta:
        slopes = group.of_written(policy.slopes(responses(group), group.update))
        gains -= beta * group.step_sums(slopes) ** 2
    return Signal.of(gains)


def l2t(group: Group, rewards: Rewards, *, alpha: Size = 0.8, limit: Positive = 10.0) -> ByToken:
    readings = group.policy.read(responses(group))
    surprisals = np.maximum(-group.of_written([one.chosen for one in readings]), _LEAST_SURPRISAL)
    steps, tokens = group.step_of_token, group.by_token
    earned = episode_rewards(group, rewards, alpha)
    shares = earned[steps] * surprisals / group.step_sums(surprisals)[steps]
    means = np.array([_truncated_mean(shares[span]) for span in tokens.spans])
    given = group.totals(rewards).given & (tokens.sums(np.ones(shares.size)) > 0)
    own = means[tokens.owners]
    ratios = np.clip(np.where(own == 0, 1.0, shares / own), -limit, limit)
    return ByToken(Signal(means * given, given).z()[tokens.owners] * ratios)


def episode_rewards(group: Group, rewards: Rewards, alpha: float) -> Floats:
    each = rewards.traces.values / group.sums(np.ones(group.owners.size))
    return each[group.owners] + alpha * rewards.steps.values


def _truncated_mean(shares: Floats) -> float:
    cut = int(_TRIMMED * shares.size)
    return float(np.sort(shares)[cut : shares.size - cut].mean()) if shares.size else 0.0
