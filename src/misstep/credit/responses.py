"""From the tokens that a policy sampled to an advantage for each. Every trainer takes this path."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from misstep.core import Example, InputError, ScoredTrace, Step, Trace
from misstep.core.text import opens_thinking, split_steps
from misstep.credit import Credit, Method, Rollout, Tokens, token_advantages
from misstep.credit.tokens import Decode
from misstep.data.answers import is_correct
from misstep.models import TokenModel
from misstep.scorers import LoadedScorer

MAX_STEPS_WITHOUT_VERDICT = 64
OPENING_TOKENS = 24
"""A marker that opens the thinking is among this many of a prompt's last tokens."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Response:
    """What a policy sampled for one problem, before it is scored."""

    example: Example
    """The problem, with its reference answer and its row's fields. Any steps are ignored."""
    token_ids: Sequence[int]
    """As sampled, without the prompt."""
    prompt_ids: Sequence[int] | None = None
    """What it went on from, which may have opened the thinking."""
    mask: Sequence[bool] | None = None
    """True for each token that the policy wrote."""
    cut_off: bool = False
    outcome: float | None = None
    """Without it, the outcome is whether the final answer is the reference."""
    turns: tuple[Step, ...] | None = None
    """The steps of an agent's run. Any other response is split into steps."""


@dataclass(frozen=True, slots=True)
class ScoredResponse:
    """A response with its verdicts and its outcome, ready for a method."""

    rollout: Rollout
    token_steps: NDArray[np.int32]
    """For each token the index of its step, or −1 if it is masked."""


def score_responses(
    responses: Sequence[Response], scorer: LoadedScorer, decode: Decode, *, split: str = "auto"
) -> list[ScoredResponse]:
    """The responses, scored in one batch. A scorer's failure is raised, and is never a reward."""
    examples = [_to_score(one, decode, split) for one in responses]
    return [
        _with_verdicts(response, scored, decode)
        for response, scored in zip(responses, score_distinct(examples, scorer), strict=True)
    ]


def begins_in_thinking(response: Response, decode: Decode) -> bool:
    """Whether the chat template opened the thinking."""
    prompt = () if response.prompt_ids is None else response.prompt_ids
    return opens_thinking(decode(list(prompt[-OPENING_TOKENS:])))


def _to_score(response: Response, decode: Decode, split: str) -> Example:
    steps = response.turns
    if steps is None:
        text, opened = decode(list(response.token_ids)), begins_in_thinking(response, decode)
        steps = tuple(split_steps(text, rule=split, in_thinking=opened))
    given, is_run = response.example, response.turns is not None
    trace = replace(given.trace, steps=steps, is_agent_run=is_run)
    return Example(trace, given.answer, gold=given.gold)  # the fields are for rewards alone


def assign(
    method: Method,
    rollouts: Sequence[Rollout],
    groups: Sequence[Hashable],
    update: int,
    policy: TokenModel | None = None,
) -> list[Credit]:
    """Each rollout's credit, against the others with the same key in `groups`."""
    members: dict[Hashable, list[int]] = {}
    for index, key in enumerate(groups):
        members.setdefault(key, []).append(index)
    credits: dict[int, Credit] = {}
    for indices in members.values():
        assigned = method.assign(
            [rollouts[index] for index in indices], update=update, policy=policy
        )
        credits.update(zip(indices, assigned, strict=True))
    return [credits[index] for index in range(len(rollouts))]


def per_token(
    scored_responses: Sequence[ScoredResponse], credits: Sequence[Credit]
) -> NDArray[np.float32]:
    """The advantages as an array of responses by tokens, with 0 for masked tokens and padding."""
    grid = token_advantages(
        [one.advantages for one in credits], [one.token_steps for one in scored_responses]
    )
    for row, credit in zip(grid, credits, strict=True):
        if (own := credit.token_advantages) is not None:  # they may differ within a step
            row[: own.size] = own
    return grid


def token_rewards(
    scored_responses: Sequence[ScoredResponse], credits: Sequence[Credit]
) -> NDArray[np.float32]:
    """The rewards as an array of responses by tokens, for a critic.

    A step's reward falls on its last token, and the trace's on the last of all. A step with no
    token of its own shares the one before it, so that the sum is kept.
    """
    grid = np.zeros(
        (len(scored_responses), max(one.token_steps.size for one in scored_responses)), np.float32
    )
    for row, one, credit in zip(grid, scored_responses, credits, strict=True):
        written = np.flatnonzero(one.token_steps >= 0)
        ends = np.searchsorted(one.token_steps[written], range(len(credit.step_rewards)), "right")
        given = [reward or 0.0 for reward in credit.step_rewards]
        np.add.at(row, written[np.maximum(ends - 1, 0)], given)
        row[written[-1]] += credit.trace_reward or 0.0
    return grid


def total(credit: Credit) -> float | None:
    """A response's rewards as one number."""
    given = [one for one in (credit.trace_reward, *credit.step_rewards) if one is not None]
    return sum(given) if given else None


def trace_to_score(example: Example, scorer: LoadedScorer) -> Trace:
    """The trace as the scorer may see it.

    A missing reference is refused, or its problem would train with no rewards, unnoticed.
    """
    trace = scorer.trace_of(example)
    if scorer.info.reads_references and (cause := scorer.why_no_scores(trace)):
        raise InputError(cause)
    return trace


def score_distinct(examples: Sequence[Example], scorer: LoadedScorer) -> list[ScoredTrace]:
    """The scored traces. Equal ones are scored once, as a settled policy repeats itself."""
    traces = [trace_to_score(example, scorer) for example in examples]
    keys = [replace(trace, id="") for trace in traces]
    distinct = {key: trace for key, trace in zip(keys, traces, strict=True) if trace.steps}
    scored = dict(zip(distinct, scorer.score(list(distinct.values())), strict=True))
    _require_verdicts(scorer, scored.values())
    empty = ScoredTrace(trace=Trace("", ()), steps=(), score=None)
    return [
        replace(scored.get(key, empty), trace=example.trace)
        for key, example in zip(keys, examples, strict=True)
    ]


def _require_verdicts(scorer: LoadedScorer, scored: Iterable[ScoredTrace]) -> None:
    """Raise if the scorer has given no verdict yet. A trainer has no end at which to fail."""
    tally, name = scorer.in_training, scorer.info.name
    if not tally.decided[name]:
        tally.add(name, (step for one in scored for step in one.steps))
        if tally.broken[name] >= MAX_STEPS_WITHOUT_VERDICT:
            tally.require_verdicts()


def graded(trace: Trace, reference: str | None) -> float | None:
    """1 for a right answer, 0 for any other, and None without a reference.

    An undecided answer gets 0, or writing one that cannot be read would pay.
    """
    if reference is None or not reference.strip():
        return None
    return float(is_correct(trace, reference) is True)


def _with_verdicts(response: Response, scored: ScoredTrace, decode: Decode) -> ScoredResponse:
    outcome = response.outcome
    if outcome is None:
        outcome = graded(scored.trace, response.example.answer)
    tokens = Tokens(
        response.token_ids, scored.steps, decode, mask=response.mask, prompt=response.prompt_ids
    )
    steps = tokens.steps
    counts = np.bincount(steps[steps >= 0], minlength=len(scored.steps))[: len(scored.steps)]
    rollout = Rollout(
        scored,
        outcome,
        cut_off=response.cut_off,
        reference=response.example.answer,
        fields={**response.example.fields, "step_tokens": counts.tolist()},
        tokens=tokens,
    )
    return ScoredResponse(rollout, steps)
