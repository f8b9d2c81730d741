"""What the rewards that ask the policy have in common: its prompts, and parts of its replies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, TypeAlias

from pydantic import Field

from misstep.core.errors import InputError
from misstep.core.scored import ScoredStep
from misstep.core.token_model import Ids, TokenModel, TokenSpan
from misstep.credit.group import Group, Rollout, cell, refusal, text_of, tokens_of
from misstep.credit.options import Count, Size, Text
from misstep.credit.tokens import Tokens

CUE = "So the answer is"
Length: TypeAlias = Annotated[Count, Field(ge=1, le=10**6)]
Samples: TypeAlias = Annotated[Count, Field(ge=1, le=1024)]
Temperature: TypeAlias = Annotated[Size, Field(le=100)]


def with_tokens(rollout: Rollout, policy: TokenModel, text: str | None = None) -> Rollout:
    """For a trace whose sampled tokens were not kept: those that the tokenizer gives its text."""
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
    """Each rollout's tokens behind its prompt."""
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
    """The answer's tokens, which are the same whatever was written before the cue."""
    space = " " if cue[-1:].isalnum() or cue.endswith(":") else ""
    alone, whole = policy.encode(cue), policy.encode(cue + space + answer)
    # The cue's last token may merge with the answer's first, and then counts as the answer's.
    shared = next((i for i, token in enumerate(whole) if alone[i : i + 1] != (token,)), len(whole))
    tokens = whole[shared:]
    joined = policy.encode(new_paragraph(policy, written) + cue + space + answer)
    return TokenSpan(prompt + written + joined[: max(len(joined) - len(tokens), 0)], tokens)
