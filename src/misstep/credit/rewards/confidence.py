"""RLSF (arXiv 2507.21931): how sure the policy was of the tokens of its answer.

The policy goes on from a cue after its trace. The longest run of those tokens that also stands in
the trace is the answer's span, and the confidence is the mean over it of p(token) − p(second
likeliest token). With no span it is 0. Our own choices: only the first line after the cue counts,
a span is trimmed to begin and end with a letter or digit, the last of equal spans is taken, and a
mean below 0 is 0.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from misstep.core.token_model import Ids, SampleRequest, TokenModel, TokenSpan
from misstep.credit.group import Group, tokens_of
from misstep.credit.options import Text
from misstep.credit.policy_prompts import CUE, Length, new_paragraph, prompt_of
from misstep.credit.signals import Signal


def confidence(group: Group, *, cue: Text = CUE, max_tokens: Length = 16) -> Signal:
    policy = group.policy
    passages = [TokenSpan(prompt_of(policy, one), tokens_of(one).spelt) for one in group.rollouts]
    cued = (
        one.before + one.tokens + policy.encode(new_paragraph(policy, one.tokens) + cue)
        for one in passages
    )
    answers = policy.sample([SampleRequest(before=ids, max_tokens=max_tokens) for ids in cued])
    rewards = []
    for passage, answer, read in zip(passages, answers, policy.read(passages), strict=True):
        span = _span(policy, passage.tokens, _first_line(policy, answer.tokens))
        margins = [math.exp(read.chosen[i]) - math.exp(read.second[i]) for i in span]
        rewards.append(min(max(fmean(margins), 0.0), 1.0) if margins else 0.0)
    return Signal.of(rewards)


def _first_line(policy: TokenModel, answer: Ids) -> Ids:
    ends = (n for n in range(1, len(answer)) if "\n" in policy.decode(answer[:n]).lstrip())
    return answer[: next(ends, len(answer))]


def _span(policy: TokenModel, trace: Sequence[int], answer: Ids) -> range:
    """Where in `trace` the longest run of the answer's tokens stands."""
    telling = {token for token in answer if any(map(str.isalnum, policy.decode([token])))}
    best, runs = range(0), dict[int, int]()
    for place, token in enumerate(trace):
        # For each place in the answer, the length of the run that ends there and here.
        runs = {
            at: runs.get(at - 1, 0) + 1
            for at, own in enumerate(answer)
            if own == token and (at - 1 in runs or token in telling)
        }
        if token in telling and (longest := max(runs.values())) >= len(best):
            best = range(place + 1 - longest, place + 1)
    return best
