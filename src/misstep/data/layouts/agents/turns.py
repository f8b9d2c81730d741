"""The turns of a log in any vendor's spelling, and the steps that are made of them."""

from collections import deque
from dataclasses import KW_ONLY, dataclass, field, replace

from misstep.core.text.thinking import with_markers
from misstep.core.trace import Message, Step, Tool, ToolCall, ToolResult
from misstep.data.layouts.agents.parameters import with_json_arguments

# One message of a log, whichever vendor's spelling it came in.


@dataclass(frozen=True, slots=True)
class Request:
    """A call that the log holds as a structure, apart from the text."""

    name: str
    arguments: str
    id: str = ""
    _: KW_ONLY
    takes_json: bool = True
    is_built_in: bool = False
    """The provider has this tool, so it was on offer whatever the list calls it."""
    result: ToolResult | None = None
    """Where the log keeps it with the call."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """A tool's result, with whatever the log says about the call that it answers."""

    result: ToolResult
    id: str = ""
    name: str = ""


@dataclass(frozen=True, slots=True)
class Turn:
    role: str
    parts: tuple[str | Request, ...] = ()
    """Texts and calls, in the order in which they were written."""
    _: KW_ONLY
    thinking: str = ""
    speaker: str = ""
    outcomes: tuple[Outcome, ...] = ()
    media: tuple[str, ...] = ()
    """A mark such as `[image]` for each part that is not text."""
    written_calls: tuple[ToolCall, ...] = ()
    """Calls that stand in the text itself, with their spans in it."""
    message: int | None = None
    """Its index in the log's list."""
    start: int | None = None
    """Its place in the text that it was cut from."""

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def requests(self) -> list[Request]:
        return [part for part in self.parts if isinstance(part, Request)]

    @property
    def uses_tools(self) -> bool:
        return bool(self.outcomes or self.written_calls or self.requests)


# From turns to steps: each result goes to its call, and what others said to the step before.


_GAP = "\n\n"


@dataclass(slots=True)
class _Draft:
    step: Step
    calls: list[ToolCall]
    replies: list[Message] = field(default_factory=list)


class _Waiting:
    """The calls that have no result yet. Some logs use an id again in each turn."""

    def __init__(self) -> None:
        self._by_id: dict[str, deque[tuple[_Draft, int]]] = {}
        self._latest: deque[tuple[_Draft, int]] = deque()

    def add(self, draft: _Draft) -> None:
        places = [(draft, index) for index in range(len(draft.calls))]
        by_id: dict[str, deque[tuple[_Draft, int]]] = {}
        for call, place in zip(draft.calls, places, strict=True):
            by_id.setdefault(call.id, deque()).append(place)
        self._by_id |= by_id
        self._latest = deque(places)

    def answer(self, outcome: Outcome) -> bool:
        """By id; else to the last turn's first open call, of that name if one is given."""
        same_id = self._by_id.get(outcome.id) if outcome.id else None
        places = self._latest if same_id is None else same_id
        while places and places[0][0].calls[places[0][1]].result is not None:
            places.popleft()
        for draft, index in places:
            call = draft.calls[index]
            fits = outcome.name in ("", call.name) and not (outcome.id and call.id)
            if call.result is None and (same_id is not None or fits):
                draft.calls[index] = replace(call, result=outcome.result)
                return True
        return False


def assemble(
    turns: list[Turn], tools: tuple[Tool, ...] | None = None
) -> tuple[list[Message], tuple[Step, ...]]:
    """What came before the first step, and one step for each turn in the assistant's role.

    The schemas of `tools` give the types of arguments that were written without quotes.
    """
    opening: list[Message] = []
    drafts: list[_Draft] = []
    waiting = _Waiting()
    for turn in turns:
        if turn.role == "assistant":
            drafts.append(_draft(turn, tools))
            waiting.add(drafts[-1])
        heard = drafts[-1].replies if drafts else opening
        for outcome in turn.outcomes:
            if not waiting.answer(outcome):
                heard.append(Message("tool", outcome.result.text))
        said = _GAP.join(filter(None, (turn.text, *turn.media)))
        if turn.role != "assistant" and said:
            heard.append(Message(turn.role, said))
    steps = (replace(d.step, calls=tuple(d.calls), replies=tuple(d.replies)) for d in drafts)
    return opening, tuple(steps)


def _draft(turn: Turn, tools: tuple[Tool, ...] | None) -> _Draft:
    pieces: list[str] = []
    calls = []
    position = 0
    for part in turn.parts:
        text = f"{part.name}({part.arguments})" if isinstance(part, Request) else part
        if not text.strip():
            continue
        if isinstance(part, Request):
            span = (position, position + len(text))
            call = ToolCall(part.name, part.arguments, span=span, id=part.id, result=part.result)
            calls.append(replace(call, takes_json=part.takes_json))
        pieces.append(text)
        position += len(text) + len(_GAP)
    reply = _GAP.join(pieces)
    text = with_markers(turn.thinking, reply)
    shift = len(text) - len(reply)
    calls = [
        with_json_arguments(replace(call, span=(call.span[0] + shift, call.span[1] + shift)), tools)
        for call in (*calls, *turn.written_calls)
    ]
    end = None if turn.start is None else turn.start + len(text)
    return _Draft(Step(text, turn.start, end, speaker=turn.speaker, message=turn.message), calls)
