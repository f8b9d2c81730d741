"""Calls and results that stand in the text of turns, as tags or in ReAct's form."""

import re
from collections.abc import Iterator
from dataclasses import replace

from misstep.core.tools import ToolResult
from misstep.formats.layouts.agents import react, tags
from misstep.formats.layouts.agents.turn import Outcome, Turn

# What a chat template puts around a result, in a rollout that was decoded as one text.
_TO_THE_TOOL = re.compile(
    r"(?:(?:<\|im_end\|>\s*+)?(?:<\|im_start\|>|(?<=[>\n]))(?:user|tool)|<\|observation\|>)\s*+\Z"
)
_FROM_THE_TOOL = re.compile(
    r"\s*+(?:(?:<\|im_end\|>\s*+<\|im_start\|>)?assistant(?:\n|\Z)|<\|assistant\|>)"
)
_MAX_HEADER_CHARS = 60


def with_written_calls(turns: list[Turn], *, lists_tools: bool) -> list[Turn]:
    """The turns with their calls found, and each result cut out into a turn of its own.

    Where the log has calls as structures, ReAct's words in a text are only prose.
    """
    own = [turn.text for turn in turns if turn.role == "assistant"]
    is_run = lists_tools or any(turn.outcomes for turn in turns)
    has_tags = any(tags.tagged_calls(text, nameless=lists_tools, unwrapped=is_run) for text in own)
    has_tags = has_tags or any(map(_has_exchange, own))
    told = [turn.text for turn in turns if turn.role == "user"]
    has_tags = has_tags or any(text.lstrip().startswith("<tool_response>") for text in told)
    is_react = not has_tags and not any(turn.requests for turn in turns)
    is_react = is_react and (
        react.is_react("\n".join(turn.text for turn in turns if _may_be_react(turn)))
        or (lists_tools and any(map(react.react_calls, own)))
    )
    if not has_tags and not is_react:
        return turns
    turns = [_with_results(turn, is_react) for turn in turns]
    # Where results come in messages of their own, one in the policy's text is its invention.
    is_transcript = not any(turn.outcomes for turn in turns)
    read: list[Turn] = []
    for turn in turns:
        is_text = turn.role == "assistant" and not turn.requests
        read += _cut(turn, is_react, is_transcript) if is_text else [turn]
    return read


def _has_exchange(text: str) -> bool:
    has_call = "</tool_call>" in text or "</function>" in text
    return has_call and any(tags.between(text, "tool_response"))


def _may_be_react(turn: Turn) -> bool:
    """A prompt that teaches the form is no use of it."""
    return turn.role == "assistant" or react.opening_observation(turn.text) is not None


def _cut(turn: Turn, is_react: bool, is_transcript: bool) -> Iterator[Turn]:
    text, position, thinking = turn.text, 0, turn.thinking
    results = react.observations(text) if is_react else tags.between(text, "tool_response")
    for start, end, body in [*(results if is_transcript else ()), (len(text), len(text), None)]:
        header = _TO_THE_TOOL.search(text, max(position, start - _MAX_HEADER_CHARS), start)
        piece = text[position : header.start() if header and body is not None else start]
        if piece.strip() or thinking or not text.strip():
            offset = position + len(piece) - len(piece.lstrip())
            piece = piece.strip()
            calls = (
                react.react_calls(piece)
                if is_react
                else tags.tagged_calls(piece, nameless=True, unwrapped=True)
            )
            yield replace(
                turn,
                parts=(piece,),
                thinking=thinking,
                written_calls=tuple(calls),
                start=None if turn.start is None else turn.start + offset,
            )
        if body is not None:
            yield Turn("tool", outcomes=(Outcome(ToolResult(body)),), message=turn.message)
        header = _FROM_THE_TOOL.match(text, end)
        position, thinking = header.end() if header else end, ""


def _with_results(turn: Turn, is_react: bool) -> Turn:
    """Many harnesses hand results back in the user's role."""
    if turn.role != "user":
        return replace(turn, outcomes=tuple(o for held in turn.outcomes for o in _unwrapped(held)))
    text = turn.text
    if is_react and (body := react.opening_observation(text)) is not None:
        found, rest = [body], ""
    elif not is_react and text.lstrip().startswith("<tool_response>"):
        elements = list(tags.between(text, "tool_response"))
        found, rest = [body for _, _, body in elements], text[elements[-1][1] :].strip()
    else:
        return turn
    outcomes = tuple(Outcome(ToolResult(body)) for body in found)
    return replace(turn, parts=(rest,), speaker="", outcomes=turn.outcomes + outcomes)


def _unwrapped(outcome: Outcome) -> list[Outcome]:
    text = outcome.result.text
    if text.lstrip().startswith("<tool_response>"):
        bodies = [body for _, _, body in tags.between(text, "tool_response")]
    else:
        bodies = [react.opening_observation(text) or text]
    return [replace(outcome, result=replace(outcome.result, text=body)) for body in bodies]
