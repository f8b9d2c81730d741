"""ToolPO (DeepAgent, arXiv 2510.21618): tool calls get an advantage of their own.

A = (success − mean) + mask · (action reward − mean), with no division by the std. The mask is the
tokens of calls and folds, or their whole steps where the tokens are not known. The paper leaves
open how a call is judged: we take one that the scorer passed as right, unless a column says.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from misstep.core.scored import ScoredStep, Status
from misstep.core.trace import ToolCall
from misstep.credit.group import Group, Rollout, cell, step_cells, steps_of, tokens_of
from misstep.credit.options import Positive, Size, Text, Texts
from misstep.credit.signals import ByToken, Floats, Rewards, Signal


def toolpo(
    group: Group, rewards: Rewards, *, tags: Texts = ("tool_call", "fold_thought")
) -> Floats | ByToken:
    """The mask is the steps that have a reward; of one with calls or `tags`, only those."""
    earned = Signal.of(group.sums(rewards.steps.values))
    actions = replace(earned, problems=rewards.traces.problems).centred()
    success, own = (
        rewards.traces.centred()[group.owners],
        rewards.steps.given * actions[group.owners],
    )
    if not group.has_tokens:
        return success + own
    places = group.step_of_token
    tagged = group.of_written([tokens_of(r).within(_actions(r, tags)) for r in group.rollouts])
    mask = np.where(group.step_sums(tagged)[places] > 0, tagged, 1)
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


def tool_calls(
    group: Group,
    *,
    marker: Text = "<tool_call>",
    column: Text | None = None,
    fold_marker: Text = "<fold_thought>",
    fold_weight: Size = 1.0,
) -> Signal:
    """1 for a right call and 0 for a wrong one or a fold. The last of them adds what was saved."""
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
    """A fault spoils the calls that its evidence touches, and all of them if it has no place."""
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
