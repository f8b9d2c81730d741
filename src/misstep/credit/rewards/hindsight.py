"""Hindsight credit: the success rate of rollouts that keep a step, less that of those without it.

The definition is our own. To *redraw* a step, the policy goes on from the steps before it, against
going on from the steps through it. To *drop* one, the policy writes a new last step after all the
others but this one, against after all of them. Keeping the last step is the trace as it stands.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from misstep.core.language import derive_seed
from misstep.core.token_model import Ids, SampleRequest
from misstep.core.trace import Step
from misstep.credit.group import Group, Rollout, steps_of, tokens_of
from misstep.credit.options import Count
from misstep.credit.policy_prompts import Length, Samples, Temperature, prompt_of, reference_of
from misstep.credit.signals import Signal
from misstep.data.answers.correctness import is_correct


def hindsight(
    group: Group,
    *,
    without: Literal["redraw", "drop"] = "redraw",
    n: Samples = 8,
    temperature: Temperature = 0.8,
    max_tokens: Length = 512,
    seed: Count = 0,
) -> Signal:
    policy = group.policy
    references = [reference_of(one) for one in group.rollouts]
    prompts = [prompt_of(policy, one) for one in group.rollouts]
    contrasts = [_contrasts(one, without) for one in group.rollouts]
    # Rivals share their empty beginning, and a step's "with" is the next one's "without".
    starts = dict.fromkeys(
        prompt + written
        for prompt, pairs in zip(prompts, contrasts, strict=True)
        for pair in pairs
        for written in pair
        if written is not None
    )
    draws = [
        SampleRequest(
            before=start,
            max_tokens=max_tokens,
            temperature=temperature,
            seed=derive_seed(seed, group.update, start, number),
        )
        for start in starts
        for number in range(n)
    ]
    sampled = policy.sample(draws)
    endings = {start: sampled[i * n : (i + 1) * n] for i, start in enumerate(starts)}

    def rate(index: int, written: Ids | None) -> float:
        rollout = group.rollouts[index]
        if written is None:
            texts = [] if rollout.cut_off else [tokens_of(rollout).text]
            return _right(rollout, texts, references[index])
        ended = (one for one in endings[prompts[index] + written] if not one.cut_off)
        texts = [policy.decode(written + one.tokens) for one in ended]
        return _right(rollout, texts, references[index]) / n

    rewards = []
    for index, pairs in enumerate(contrasts):
        rates = {written: rate(index, written) for written in {w for pair in pairs for w in pair}}
        rewards += [rates[kept] - rates[left_out] for kept, left_out in pairs]
    return Signal.of(rewards)


def _contrasts(rollout: Rollout, without: str) -> list[tuple[Ids | None, Ids]]:
    """For each step what the policy goes on from, with it and without it. None is the trace."""
    tokens, last = tokens_of(rollout), len(steps_of(rollout)) - 1
    all_but_last = tokens.before(last)
    pairs: list[tuple[Ids | None, Ids]] = []
    for step in range(last):
        earlier, through = tokens.before(step), tokens.before(step + 1)
        if without == "redraw":
            pairs.append((through, earlier))
        else:
            pairs.append((all_but_last, earlier + all_but_last[len(through) :]))
    return [*pairs, (None, all_but_last)]


def _right(rollout: Rollout, texts: Sequence[str], reference: str) -> int:
    trace = rollout.scored.trace
    opened = any(step.is_thinking for step in trace.steps[:1])
    traces = (replace(trace, steps=(Step(text, is_thinking=opened),)) for text in texts)
    return sum(is_correct(trace, reference) is True for trace in traces)
