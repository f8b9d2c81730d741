"""Credit by the role that a step or a token plays: a tool call, tagged meta-reasoning or planning.

These are ToolPO, RLVMR and HICRA, each with the reward that it needs.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from misstep.core import ScoredStep, Status, ToolCall
from misstep.credit.advantages import grpo
from misstep.credit.group import (
    Group,
    Rollout,
    cell,
    is_blamed,
    outcome_of,
    step_cells,
    steps_of,
    tokens_of,
)
from misstep.credit.signals import ByToken, Flags, Floats, Rewards, Signal
from misstep.credit.task_rewards import tagged
from misstep.credit.tokens import Tokens
from misstep.credit.traits import Positive, Share, Size, Text, Texts, Traits


@Traits(varies_within_steps=True, usual_rewards=("outcome", "tool-calls"))
def toolpo(
    group: Group, rewards: Rewards, *, tags: Texts = ("tool_call", "fold_thought")
) -> Floats | ByToken:
    """ToolPO (DeepAgent, arXiv 2510.21618): tool calls get an advantage of their own.

    A = (success − mean) + mask · (action reward − mean), with no division by the std. The mask
    covers the steps that have a reward. Where the tokens are known and such a step has calls or
    `tags`, it covers only those.
    """
    earned = Signal.of(group.sums(rewards.steps.values))
    actions = replace(earned, problems=rewards.traces.problems).centred()
    success, own = (
        rewards.traces.centred()[group.owners],
        rewards.steps.given * actions[group.owners],
    )
    if not group.has_tokens:
        return success + own
    places = group.step_of_token
    in_actions = group.of_written([tokens_of(r).within(_actions(r, tags)) for r in group.rollouts])
    mask = np.where(group.step_sums(in_actions)[places] > 0, in_actions, 1)
    return ByToken(success[places] + mask * own[places])


def _actions(rollout: Rollout, tags: tuple[str, ...]) -> Iterator[tuple[int, int]]:
    tokens, trace = tokens_of(rollout), rollout.scored.trace
    for origin, step in zip(tokens.step_starts, trace.steps, strict=False):
        yield from ((origin + call.span[0], origin + call.span[1]) for call in step.calls)
    if trace.is_agent_run:  # its calls are known, and such a tag elsewhere is only a draft
        tags = tuple(tag for tag in tags if tag != "tool_call")
    yield from _spans(tokens.text, tags) if tags else ()


def _spans(text: str, tags: tuple[str, ...]) -> Iterator[tuple[int, int]]:
    """From each opening tag through its closing one, or else to the next opening or the end."""
    openings = list(re.finditer(f"<({'|'.join(map(re.escape, tags))})>", text))
    for opening, limit in zip(
        openings, [*(o.start() for o in openings[1:]), len(text)], strict=False
    ):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end(), limit)
        yield opening.start(), limit if end < 0 else end + len(closing)


@Traits(per="step")
def tool_calls(
    group: Group,
    *,
    marker: Text = "<tool_call>",
    column: Text | None = None,
    fold_marker: Text = "<fold_thought>",
    fold_weight: Size = 1.0,
) -> Signal:
    """ToolPO's action reward: 1 for a right call, and 0 for a wrong one or a fold.

    The last of them adds the share of the length that folding saved. The paper leaves open how a
    call is judged: we take one that the scorer passed as right, unless a column says.
    """
    rewards: list[float | None] = []
    for rollout in group.rollouts:
        steps = steps_of(rollout)
        flags: Sequence[float | None]
        if column is not None:
            flags = step_cells(rollout, column, bool | None, None)
        elif (trace := rollout.scored.trace).is_agent_run and trace.steps:
            flags = [
                _share_right(v, step.calls) for v, step in zip(steps, trace.steps, strict=True)
            ]
        else:
            flags = [step.status == Status.OK if marker in step.text else None for step in steps]
        own = {
            i: float(flag or 0)
            for i, (flag, step) in enumerate(zip(flags, steps, strict=True))
            if flag is not None or fold_marker in step.text
        }
        if own:
            own[max(own)] += fold_weight * _saved(rollout)
        rewards += map(own.get, range(len(steps)))
    return Signal.of(rewards)


def _share_right(verdict: ScoredStep, calls: Sequence[ToolCall]) -> float | None:
    """The share of a step's calls that its evidence leaves alone. Unplaced, it spoils them all."""
    if not calls:
        return None
    spans = [evidence.span for evidence in verdict.evidence]
    if verdict.status == Status.OK or not spans or any(start == end for start, end in spans):
        return float(verdict.status == Status.OK)
    return sum(
        all(end <= call.span[0] or call.span[1] <= start for start, end in spans) for call in calls
    ) / len(calls)


def _saved(rollout: Rollout) -> float:
    if rollout.fields.get("folded_length") in (None, ""):
        return 0.0
    direct, folded = (cell(rollout, name, Positive) for name in ("direct_length", "folded_length"))
    return float((direct - folded) / (direct + folded))


_TAGS = ("planning", "explore", "reflection", "monitor")


@Traits(usual_rewards=("outcome", "meta-reasoning"))
def rlvmr(group: Group, rewards: Rewards, *, alpha: Share = 0.5) -> Floats:
    """RLVMR (arXiv 2507.22844): rewards for tagged meta-reasoning, compared within each tag.

    A = α·z(outcome) + (1 − α)·z(step reward among steps with the same tag). We know of no published
    α, so 0.5 is ours. A step with no tag keeps its reward as it is, since among other untagged
    steps z would cancel the penalty.
    """
    tags = np.array([_tag(step.text) for step in group.steps])
    within = np.where(tags == "", rewards.steps.values, 0.0)
    for tag in _TAGS:
        within += rewards.steps.among(tags == tag).weighted_z()
    return alpha * rewards.traces.weighted_z()[group.owners] + (1 - alpha) * within


@Traits(per="step", reads_outcomes=True)
def meta_reasoning(group: Group, *, format_cost: Size = 0.1) -> Signal:
    """RLVMR's reward: 1 for a plan that succeeds, a new action, or a reflection after a failure.

    We know of no published size, so 1 is ours. An action is valid unless the scorer faults its
    step.
    """
    rewards = []
    for rollout in group.rollouts:
        tried: set[str] = set()
        failed: str | None = None  # the previous action, if it was invalid
        for step in steps_of(rollout):
            tag, action = _tag(step.text), tagged(step.text, "action") or ""
            pays = {
                "planning": (outcome_of(rollout) or 0) > 0,
                "explore": action not in tried,
                "reflection": failed is not None and action != failed,
            }
            rewards.append(float(pays.get(tag, 0)) if tag and action else -format_cost)
            failed = action if is_blamed(step) or not action else None
            if failed is None:
                tried.add(action)
    return Signal.of(rewards)


def _tag(text: str) -> str:
    """The step's one meta-reasoning tag. It is empty if there are none or several."""
    found = [tag for tag in _TAGS if tagged(text, tag) is not None]
    return found[0] if len(found) == 1 else ""


GRAMS = (
    *("we need to", "let's try", "let me try", "the plan is", "the idea is", "first we"),
    *("notice that", "suppose that", "another way", "let's check", "let me check", "but wait"),
)
_WORD = re.compile(r"\w+")


@Traits(varies_within_steps=True)
def hicra(
    group: Group, rewards: Rewards, *, alpha: Size = 0.2, grams: Texts = GRAMS
) -> Floats | ByToken:
    """HICRA (arXiv 2509.03646): GRPO's advantage, with A + α·|A| on planning tokens.

    Gains grow there and penalties shrink. Planning tokens are those of "strategic grams", which the
    paper mines from solutions; the default grams are a short list of our own. Where the tokens are
    not known, each step that holds a gram is marked whole.
    """
    advantages = grpo(group, rewards)
    if not group.has_tokens:
        planning = np.array([bool(_pattern(grams).search(step.text)) for step in group.steps])
        return np.where(planning, advantages + alpha * np.abs(advantages), advantages)
    marked = group.of_written([planning_tokens(tokens_of(one), grams) for one in group.rollouts])
    advantages = advantages[group.step_of_token]
    return ByToken(advantages + marked * alpha * np.abs(advantages))


def planning_tokens(tokens: Tokens, grams: tuple[str, ...]) -> Flags:
    return tokens.within(
        found.span(found.lastindex or 0) for found in _pattern(grams).finditer(tokens.text)
    )


def count_grams(texts: Iterable[str], grams: tuple[str, ...] = GRAMS) -> Counter[int]:
    """How often each gram is used, by a number of its own."""
    pattern = _pattern(grams)
    return Counter(found.lastindex or 0 for text in texts for found in pattern.finditer(text))


def gram_entropy(counts: Counter[int]) -> float | None:
    """HICRA's measure of how varied the strategies are, in nats. None if no gram is used."""
    total = counts.total()
    return sum(n / total * math.log(total / n) for n in counts.values()) if total else None


@lru_cache(8)
def _pattern(grams: tuple[str, ...]) -> re.Pattern[str]:
    """Whole words in any case, whatever stands between them. It looks ahead, as grams overlap."""
    wordings = {tuple(words) for gram in grams if (words := _WORD.findall(gram.lower()))}
    longest_first = sorted(wordings, key=lambda words: (-len(words), words))
    groups = "|".join("(" + r"\W+".join(words) + r")\b" for words in longest_first)
    return re.compile(rf"\b(?={groups or '(?!)'})", re.IGNORECASE)
