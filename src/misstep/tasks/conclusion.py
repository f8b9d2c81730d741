"""A trace's final answer. A run gives it in its last turn, and never in a working tool's input."""

import json
from contextlib import suppress

from misstep.core.tools import ToolCall
from misstep.core.trace import Step, Trace
from misstep.formats.layouts.agents.react import finishing_calls
from misstep.formats.layouts.names import canonical
from misstep.tasks.extraction import final_answer, marked_answer
from misstep.text.thinking import reply_of, reply_of_steps

_FINISHING = {"finish", "answer", "submit", "final_answer", "submit_answer", "final_result"}
_ANSWER_KEYS = ("answer", "final_answer", "result", "response")
_SIGN_OFFS = ("", "TERMINATE")
"""The second is how one of AutoGen's agents ends the chat."""


def trace_answer(trace: Trace) -> str | None:
    """The marked answer, or else the last formula, number or choice."""
    return _handed_in(trace) or final_answer(_concluding_text(trace), problem=trace.problem)


def marked_trace_answer(trace: Trace) -> str | None:
    return _handed_in(trace) or marked_answer(_concluding_text(trace), problem=trace.problem)


def is_finishing(call: ToolCall) -> bool:
    """Whether the call hands in an answer, and does no work."""
    return canonical(call.name) in _FINISHING


def _handed_in(trace: Trace) -> str | None:
    turn = _last_turn(trace) if trace.is_agent_run else None
    for call in reversed([*turn.calls, *finishing_calls(turn.text)]) if turn else ():
        if is_finishing(call) and (given := _submitted(call)):
            return marked_answer(given) or given
    return None


def _concluding_text(trace: Trace) -> str:
    if not trace.is_agent_run:
        return reply_of_steps(trace.steps)
    turn = _last_turn(trace)
    return reply_of(turn.prose, opened=turn.is_thinking) if turn else ""


def _last_turn(trace: Trace) -> Step | None:
    return next((s for s in reversed(trace.steps) if s.text.strip() not in _SIGN_OFFS), None)


def _submitted(call: ToolCall) -> str:
    """Of several arguments, only one that is named as the answer counts."""
    value = None if call.takes_json else call.arguments
    with suppress(ValueError, RecursionError):
        value = json.loads(call.arguments, parse_int=str, parse_float=str)
    if isinstance(value, dict):
        named = [value[key] for key in _ANSWER_KEYS if key in value] or list(value.values())
        value = named[0] if len(named) == 1 else None
    if isinstance(value, list) and not call.takes_json:
        value = call.arguments
    return str(value).strip() if isinstance(value, str | bool) else ""
