"""From turns to steps: each result goes to its call, and what others said to the step before."""

from collections import deque
from dataclasses import dataclass, field, replace

from misstep.core.tools import Tool, ToolCall
from misstep.core.trace import Message, Step
from misstep.formats.layouts.agents.parameters import with_json_arguments
from misstep.formats.layouts.agents.turn import Outcome, Request, Turn
from misstep.text.thinking import with_markers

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
