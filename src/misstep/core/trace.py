"""What is scored: steps, traces, and the reference material that travels beside them."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeAlias


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str = ""
    schema: str | None = None
    """The JSON Schema of its arguments, as JSON text."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The policy did not write this, and is never blamed for it."""

    text: str
    is_error: bool | None = None
    """None if the log does not say."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str
    """As written, so it may be broken."""
    _: KW_ONLY
    span: tuple[int, int]
    """Where the call stands in the step's text: characters from 0, the end excluded."""
    id: str = ""
    takes_json: bool = True
    """False where the format lets the arguments be plain text, as in ReAct's `Search[Paris]`."""
    result: ToolResult | None = None


def tests_in_row(fields: Mapping[str, Any]) -> str | None:
    """From HumanEval's `test` and `entry_point`, or MBPP's `test_list` and its setup."""
    test, entry_point = fields.get("test"), fields.get("entry_point")
    if isinstance(test, str) and isinstance(entry_point, str) and entry_point.isidentifier():
        return f"{test}\ncheck({entry_point})\n" if "def check(" in test else test
    if not (asserts := _lines(fields.get("test_list"))):
        return None
    setup = [*_lines(fields.get("test_imports")), *_lines(fields.get("test_setup_code"))]
    return "\n".join([*setup, *asserts]) + "\n"


def _lines(cell: object) -> list[str]:
    parts = cell if isinstance(cell, list | tuple) else [cell]
    return [part for part in parts if isinstance(part, str) and part.strip()]


TraceId: TypeAlias = str | int


@dataclass(frozen=True, slots=True)
class Message:
    """A turn that the policy did not write, such as a system prompt."""

    role: str
    text: str


@dataclass(frozen=True, slots=True)
class Step:
    """One step as written. `start` and `end` locate it in the text it was split from, if any."""

    text: str
    """All that the policy wrote in it, tool calls included, and nothing that it did not."""
    start: int | None = None
    end: int | None = None
    _: KW_ONLY
    speaker: str = ""
    calls: tuple[ToolCall, ...] = ()
    replies: tuple[Message, ...] = ()
    """What else came before the next step: user turns, and tool results that match no call."""
    message: int | None = None
    """In a run, the index of its turn in the log's list, by which labels may name it."""
    is_thinking: bool = False
    """It is known to begin inside the model's thinking. Markers in the text count without this."""

    @property
    def prose(self) -> str:
        """The text with its tool calls blanked out, so that positions in it still hold."""
        text = self.text
        for start, end in (call.span for call in self.calls):
            text = text[:start] + " " * (end - start) + text[end:]
        return text


@dataclass(frozen=True, slots=True)
class Reference:
    """What is known to be right. Only a scorer that declares `reads_references` is given it."""

    answer: str | None = None
    steps: tuple[str, ...] | None = None
    """A gold trace."""
    tests: str | None = None
    """Python that the steps' code must pass."""


@dataclass(frozen=True, slots=True)
class Trace:
    """A problem and the steps taken on it: all that a scorer may see. A prefix is a trace too."""

    problem: str
    steps: tuple[Step, ...]
    id: TraceId = ""
    context: tuple[Message, ...] = ()
    _: KW_ONLY
    is_open: bool = False
    """A search may still add steps, so there is no outcome to judge yet."""
    is_agent_run: bool = False
    """Each step is a turn, and a fault does not spoil the steps after it."""
    tools: tuple[Tool, ...] | None = None
    """The tools that were offered; None if the log does not say."""
    passages: tuple[str, ...] = ()
    """Texts given with the problem, on which the steps should rest."""
    reference: Reference | None = None


@dataclass(frozen=True, slots=True)
class Example:
    """A trace with what a scorer must not see by accident."""

    trace: Trace
    answer: str | None = None
    """The reference answer."""
    labels: tuple[float | None, ...] | None = None
    """One per step: 1 for good, 0 for wrong, between them for soft, None for unlabelled."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The row's other fields."""
    gold: tuple[str, ...] | None = field(default=None, kw_only=True)
    """The steps of a solution that is known to be right."""

    def with_reference(self) -> Trace:
        reference = Reference(self.answer, self.gold, tests_in_row(self.fields))
        return replace(self.trace, reference=reference)

    def trace_for(self, *, reads_references: bool) -> Trace:
        """What a scorer is given, by what it declares."""
        return self.with_reference() if reads_references else self.trace
