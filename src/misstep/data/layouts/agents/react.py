"""ReAct text: `Thought:`, `Action:` and `Observation:` at the starts of lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from misstep.core.trace import ToolCall
from misstep.data.layouts.agents.tags import members
from misstep.data.values import to_plain

_LABEL = re.compile(
    r"^[ \t]{0,8}(?:\*\*)?(Thought|Action Input|Action|Observation|Final Answer)"
    r"(?: ?\d{1,5})?(?:\*\*:|:\*\*|:)[ \t]*+",
    re.MULTILINE,
)
_BRACKETS = re.compile(r"([A-Za-z_][\w.-]{1,80})\[(.*)\][. \t]*+$", re.DOTALL)
_PARENTHESES = re.compile(r"([A-Za-z_][\w.-]{3,80})\((.*)\)$", re.DOTALL)
_FENCE = re.compile(r"```[a-z]*+\s*+(.*)```$", re.DOTALL)
_OBJECT = re.compile(r"""\{(?:\}\Z|[^"']*+["']|\s*+\w++: |[^}]*+\Z)""")
"""Meant as JSON: it has quotes or a key, or is never closed. `{1, 2}` may be a set."""
_ACTION_NAME = re.compile(r"[^\n]{1,80}")
_ENDINGS = ("finish", "final answer", "final_answer", "none", "n/a")


@dataclass(frozen=True, slots=True)
class _Section:
    label: str
    start: int
    end: int
    body: str


def _sections(text: str) -> list[_Section]:
    marks = list(_LABEL.finditer(text))
    stops = [mark.start() for mark in marks[1:]] + [len(text)]
    return [
        _Section(
            mark[1],
            mark.start(),
            mark.start() + len(text[mark.start() : stop].rstrip()),
            text[mark.end() : stop].strip(),
        )
        for mark, stop in zip(marks, stops, strict=False)
    ]


def is_react(text: str) -> bool:
    """A solution may say `Action:` too. A run names a tool, and keeps to the rest of the form."""
    if "Action" not in text:
        return False
    sections = _sections(text)
    labels = {section.label for section in sections}
    for name, call in _actions(sections):
        if call.takes_json or labels & {"Thought", "Observation"}:
            return True
        if "Action Input" in labels and " " not in name:
            return True
    return False


def react_calls(text: str) -> list[ToolCall]:
    """`Finish[…]` gives the answer, and calls no tool."""
    return [call for name, call in _actions(_sections(text)) if name.lower() not in _ENDINGS]


def finishing_calls(text: str) -> list[ToolCall]:
    return [call for name, call in _actions(_sections(text)) if name.lower() in _ENDINGS]


def _actions(sections: list[_Section]) -> Iterator[tuple[str, ToolCall]]:
    for section, following in zip(sections, [*sections[1:], None], strict=False):
        if section.label != "Action":
            continue
        if following and following.label == "Action Input" and _ACTION_NAME.fullmatch(section.body):
            name, arguments, end = section.body.strip("`*[]\"' "), following.body, following.end
            arguments = fenced[1].strip() if (fenced := _FENCE.match(arguments)) else arguments
        elif found := _one_line_call(section.body):
            name, arguments = found[1], found[2]
            end = section.end - len(section.body) + found.end()
        elif blob := _blob(section.body):
            (name, arguments), end = blob, section.end
        else:
            continue
        takes_json = _OBJECT.match(arguments) is not None
        yield name, ToolCall(name, arguments, span=(section.start, end), takes_json=takes_json)


def _one_line_call(body: str) -> re.Match[str] | None:
    """`Search[Paris]`, or `search("Paris")`; but `sqrt(16)` is how a solution names its move."""
    line = body.partition("\n")[0].rstrip()
    found = _BRACKETS.match(line) or _BRACKETS.match(body) or _PARENTHESES.match(line)
    if found is None or found.re is _PARENTHESES:
        return found if found and {'"', "'"} & set(found[2]) else None
    closing, opening = found[2].find("]"), found[2].find("[")
    return None if 0 <= closing < opening else found  # as in `Var[X] = 2 Var[Y]`


def _blob(body: str) -> tuple[str, str] | None:
    """LangChain's structured agents write the tool and its input as one JSON object."""
    body = fenced[1].strip() if (fenced := _FENCE.match(body)) else body
    try:
        name, given = json.loads(body)["action"], json.loads(body)["action_input"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    arguments = given if isinstance(given, str) else members(body)["action_input"]
    return to_plain(str(name)), to_plain(arguments)


def observations(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and body of each observation that follows an action, or opens the text."""
    acted = opening_observation(text) is not None
    for section in _sections(text):
        if section.label == "Observation" and acted:
            yield section.start, section.end, section.body
        elif section.label != "Observation":
            acted = section.label.startswith("Action")


def opening_observation(text: str) -> str | None:
    """All that follows the label, in a message that begins with it."""
    found = _LABEL.match(text.lstrip())
    return text.lstrip()[found.end() :].strip() if found and found[1] == "Observation" else None
