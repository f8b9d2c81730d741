"""PRIME's implicit reward model (arXiv 2502.01456), trained while it gives rewards.

A token's reward is β·(log π_φ − log π_ref). Both begin as the policy, so the first rewards are 0.
Then φ learns from outcomes alone, by BCE(sigmoid(Σ rewards), right). It takes a step after each
group, where the paper takes one after each batch, and only on the rollouts that the gates kept.
"""

import numpy as np

from misstep.credit.advantages.reinforce import RIGHT
from misstep.credit.group import Group, outcome_of, refusal, tokens_of
from misstep.credit.options import Positive
from misstep.credit.policy_prompts import responses
from misstep.credit.signals import Flags, Signal


def implicit(group: Group, *, beta: Positive = 0.05, learning_rate: Positive = 1e-6) -> Signal:
    right = []
    for rollout in group.rollouts:
        if (outcome := outcome_of(rollout)) is None:
            raise refusal(rollout, "the implicit reward model learns from outcomes; it has none")
        right.append(outcome >= RIGHT)
    passages = responses(group)

    def learn(keep: Flags) -> None:
        if kept := np.flatnonzero(keep).tolist():
            group.policy.learn_outcomes(
                [passages[i] for i in kept],
                [right[i] for i in kept],
                [tokens_of(group.rollouts[i]).written.tolist() for i in kept],
                beta=beta,
                rate=learning_rate,
            )

    group.after_gates.append(learn)
    return Signal.of(beta * group.of_written(group.policy.log_ratios(passages)))
