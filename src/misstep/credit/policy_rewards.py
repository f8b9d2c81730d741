"""Rewards that ask the policy: confidence, R3, hindsight and the implicit reward model.

They are experimental, since none has been compared in training. The first functions lay out prompts
and completions as tokens, also for `policy_advantages`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field

from misstep.core import InputError, ScoredStep, Step, derive_seed
from misstep.core.text import ends_in_thinking, thinking_spans
from misstep.credit.group import (
    RIGHT,
    Group,
    Rollout,
    cell,
    outcome_of,
    refusal,
    steps_of,
    text_of,
    tokens_of,
)
from misstep.credit.signals import Flags, Signal
from misstep.credit.tokens import Tokens
from misstep.credit.traits import Count, Positive, Size, Text, Traits
from misstep.data.answers import is_correct
from misstep.models import Ids, SampleRequest, TokenModel, TokenSpan

CUE = "So the answer is"
Length: TypeAlias = Annotated[Count, Field(ge=1, le=10**6)]
Samples: TypeAlias = Annotated[Count, Field(ge=1, le=1024)]
Temperature: TypeAlias = Annotated[Size, Field(le=100)]


def with_tokens(rollout: Rollout, policy: TokenModel, text: str | None = None) -> Rollout:
    """The rollout with the tokens that the tokenizer gives its text, for want of sampled ones."""
    if rollout.scored.trace.is_agent_run:
        raise refusal(
            rollout,
            "it is an agent's run, and a log does not say which tokens its calls and results "
            "were; take credit by step, with no policy, or use the sampled tokens, as the TRL "
            "and verl adapters do",
        )
    text = text_of(rollout) if text is None else text
    ids = policy.reply_ids(text, ended=not rollout.cut_off)
    steps: Sequence[str | ScoredStep] = rollout.scored.steps
    if policy.decode(ids) != text:  # the tokenizer normalises it, or lacks some characters
        spelt = (policy.reply_ids(step.text, ended=False) for step in rollout.scored.steps)
        steps = [policy.decode(one).strip() for one in spelt]
    try:
        return replace(rollout, tokens=Tokens(ids, steps, policy.decode))
    except InputError:
        raise refusal(rollout, "the policy's tokenizer cannot spell its steps") from None


def prompt_of(policy: TokenModel, rollout: Rollout) -> Ids:
    return tokens_of(rollout).prompt or policy.prompt_ids(rollout.scored.trace)


def responses(group: Group) -> list[TokenSpan]:
    """Each rollout's tokens, after its prompt."""
    policy = group.policy
    return [TokenSpan(prompt_of(policy, one), tokens_of(one).ids) for one in group.rollouts]


def reference_of(rollout: Rollout, column: str | None = None) -> str:
    if column is not None:
        return str(cell(rollout, column, Text | int | float)).strip()
    if not (reference := (rollout.reference or "").strip()):
        raise refusal(rollout, "this reward needs a reference answer, and it has none")
    return reference


def new_paragraph(policy: TokenModel, written: Ids) -> str:
    """What has to follow `written` before a cue."""
    return "\n\n" if policy.decode(written[-4:])[-1:].strip() else ""


def answer_after(policy: TokenModel, prompt: Ids, written: Ids, cue: str, answer: str) -> TokenSpan:
    """The answer's tokens after `written` and a cue. They are the same whatever was written."""
    space = " " if cue[-1:].isalnum() or cue.endswith(":") else ""
    alone, whole = policy.encode(cue), policy.encode(cue + space + answer)
    # The cue's last token may merge with the answer's first, and then counts as the answer's.
    shared = next((i for i, token in enumerate(whole) if alone[i : i + 1] != (token,)), len(whole))
    tokens = whole[shared:]
    joined = policy.encode(new_paragraph(policy, written) + cue + space + answer)
    return TokenSpan(prompt + written + joined[: max(len(joined) - len(tokens), 0)], tokens)


@Traits(per="trace", asks_policy=True)
def confidence(group: Group, *, cue: Text = CUE, max_tokens: Length = 16) -> Signal:
    """RLSF (arXiv 2507.21931): how sure the policy was of the tokens of its answer.

    The policy goes on from a cue after its trace. The longest run of those tokens that also stands
    in the trace is the answer's span, and the confidence is the mean over it of p(token) − p(second
    likeliest token). With no span it is 0. Our own choices: only the first line after the cue
    counts, a span is trimmed to begin and end with a letter or digit, the last of equal spans is
    taken, and a mean below 0 is 0.
    """
    policy = group.policy
    spans = [TokenSpan(prompt_of(policy, one), tokens_of(one).spelt) for one in group.rollouts]
    cued = (
        one.before + one.tokens + policy.encode(new_paragraph(policy, one.tokens) + cue)
        for one in spans
    )
    answers = policy.sample([SampleRequest(before=ids, max_tokens=max_tokens) for ids in cued])
    rewards = []
    for trace, answer, logprobs in zip(spans, answers, policy.logprobs(spans), strict=True):
        places = _answer_places(policy, trace.tokens, _first_line(policy, answer.tokens))
        margins = [math.exp(logprobs.chosen[i]) - math.exp(logprobs.second[i]) for i in places]
        rewards.append(min(max(fmean(margins), 0.0), 1.0) if margins else 0.0)
    return Signal.of(rewards)


def _first_line(policy: TokenModel, answer: Ids) -> Ids:
    ends = (n for n in range(1, len(answer)) if "\n" in policy.decode(answer[:n]).lstrip())
    return answer[: next(ends, len(answer))]


def _answer_places(policy: TokenModel, trace: Sequence[int], answer: Ids) -> range:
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


_ROUNDING = 1e-4
"""A std this small comes from the order in which a batch was summed, and z would blow it up."""


@Traits(per="trace", asks_policy=True)
def r3(group: Group, *, column: Text | None = None, cue: str = CUE, power: Size = 1.0) -> Signal:
    """DRO's R3 (arXiv 2506.13351): how likely a chain of thought makes the reference answer.

    r = Σ w(σ)·ℓ over the reference's tokens, where ℓ is a token's log-probability after this chain
    and σ is the std of ℓ across the group's chains: tokens that no chain affects count for nothing.
    The paper leaves w open, and we take σ to a power. Its first version's factor for the tokens
    after a telling one is left out. The chain is the closed thinking, or else all steps but the
    last.
    """
    policy = group.policy
    reference = reference_of(group.rollouts[0], column)
    for rollout in group.rollouts:
        if reference_of(rollout, column) != reference:
            raise refusal(rollout, "its reference differs from that of its problem's first trace")
    spans = [
        answer_after(policy, prompt_of(policy, one), _chain(one), cue, reference)
        for one in group.rollouts
    ]
    logs_GT = np.array([one.chosen for one in policy.logprobs(spans)])
    stds_T = logs_GT.std(axis=0, ddof=1) if group.size > 1 else np.zeros(logs_GT.shape[1])
    return Signal.of(logs_GT @ np.where(stds_T > _ROUNDING, stds_T, 0) ** power + 0.0)


def _chain(rollout: Rollout) -> Ids:
    tokens = tokens_of(rollout)
    thoughts = thinking_spans(tokens.text)
    if not thoughts or ends_in_thinking(tokens.text):
        return tokens.before(len(steps_of(rollout)) - 1)
    return tokens.ids[: np.searchsorted(tokens.starts, thoughts[-1][1])]


@Traits(per="step", reads_references=True, asks_policy=True, usual_advantage="direct")
def hindsight(
    group: Group,
    *,
    without: Literal["redraw", "drop"] = "redraw",
    n: Samples = 8,
    temperature: Temperature = 0.8,
    max_tokens: Length = 512,
    seed: Count = 0,
) -> Signal:
    """Hindsight credit: the success rate of rollouts that keep a step, less that of those without.

    The definition is our own. To *redraw* a step, the policy goes on from the steps before it,
    against going on from the steps through it. To *drop* one, the policy writes a new last step
    after all the others but this one, against after all of them. Keeping the last step is the trace
    as it stands.
    """
    policy = group.policy
    references = [reference_of(one) for one in group.rollouts]
    prompts = [prompt_of(policy, one) for one in group.rollouts]
    contrasts = [_contrasts(one, without) for one in group.rollouts]
    # A group's traces share their empty beginning, and a step's "with" is the next one's "without".
    starts = dict.fromkeys(
        prompt + written
        for prompt, pairs in zip(prompts, contrasts, strict=True)
        for pair in pairs
        for written in pair
        if written is not None
    )
    requests = [
        SampleRequest(
            before=start,
            max_tokens=max_tokens,
            temperature=temperature,
            seed=derive_seed(seed, group.update, start, number),
        )
        for start in starts
        for number in range(n)
    ]
    sampled = policy.sample(requests)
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


@Traits(per="token", reads_outcomes=True, asks_policy=True, learns=True)
def implicit(group: Group, *, beta: Positive = 0.05, learning_rate: Positive = 1e-6) -> Signal:
    """PRIME's implicit reward model (arXiv 2502.01456), trained while it gives rewards.

    A token's reward is β·(log π_φ − log π_ref). Both begin as the policy, so the first rewards are
    0. Then φ learns from outcomes alone, by BCE(sigmoid(Σ rewards), right). It takes a step after
    each group, where the paper takes one after each batch, and only on the rollouts that the gates
    kept.
    """
    right = []
    for rollout in group.rollouts:
        if (outcome := outcome_of(rollout)) is None:
            raise refusal(rollout, "the implicit reward model learns from outcomes; it has none")
        right.append(outcome >= RIGHT)
    spans = responses(group)

    def learn(keep: Flags) -> None:
        if kept := np.flatnonzero(keep).tolist():
            group.policy.learn_outcomes(
                [spans[i] for i in kept],
                [right[i] for i in kept],
                [tokens_of(group.rollouts[i]).written.tolist() for i in kept],
                beta=beta,
                rate=learning_rate,
            )

    group.after_gates.append(learn)
    return Signal.of(beta * group.of_written(group.policy.log_ratios(spans)))
