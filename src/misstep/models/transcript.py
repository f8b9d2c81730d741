"""A trace as the text that a model reads: with passages, tools, tool results and user turns.

Trained checkpoints depend on this wording, so it must never change.
"""

from typing import NamedTuple

from misstep.core import Step, Trace


class StepText(NamedTuple):
    """A step as a model reads it."""

    given: str
    """What came back since the step before: tool results and user turns."""
    written: str


def with_passages(trace: Trace) -> str:
    """The problem, after its numbered passages."""
    passages = (f"Passage {number}: {text}" for number, text in enumerate(trace.passages, 1))
    return "\n\n".join([*passages, trace.problem])


def setting_of(trace: Trace) -> str:
    """What comes before the problem and its passages in an agent's run."""
    if not trace.is_agent_run:
        return ""
    tools = f"Tools: {', '.join(tool.name for tool in trace.tools)}\n" if trace.tools else ""
    return tools + "".join(_line(turn.role, turn.text) for turn in trace.context)


def opening_of(trace: Trace) -> str:
    """All the text before the first step."""
    return setting_of(trace) + with_passages(trace)


def turns_of(trace: Trace) -> list[StepText]:
    """Each step's text. A tool's result goes with the next step, so it cannot sway its own."""
    given = ["", *map(_after, trace.steps[:-1])]
    return [
        StepText(before, f"{step.speaker}: {step.text}" if step.speaker else step.text)
        for before, step in zip(given, trace.steps, strict=False)
    ]


def _after(step: Step) -> str:
    results = (
        _line(f"{'error' if call.result.is_error else 'result'} of {call.name}", call.result.text)
        for call in step.calls
        if call.result is not None
    )
    return "".join([*results, *(_line(reply.role, reply.text) for reply in step.replies)])


def _line(source: str, text: str) -> str:
    return f"[{source}] {text}\n"
