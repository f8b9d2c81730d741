"""Tool calls and results that are written in text: between tags, or in ReAct's form.

The tags are `<tool_call>` and `<tool_response>`. ReAct has `Thought:`, `Action:` and `Observation:`
at the starts of lines.
"""

import json
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from misstep.core import ToolCall
from misstep.core.text import sections
from misstep.data.values import to_plain

_NAME = re.compile(r"""["']name["']\s*+:\s*+["']([^"'\n]{0,200})["']""")
_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters|args)["']\s*+:\s*+""")
_ARGUMENT_KEYS = ("arguments", "parameters", "args")
_FUNCTION_TAG = re.compile(r"<function=([^>\n]{1,200})>")
_NEXT_FUNCTION = re.compile(r"(?<=</function>)\s*+(?=<function=)")
_UNWRAPPED = re.compile(
    r"(?:^|(?<=[>.:!]))[ \t]*+(?P<call><function=(?:(?!<function=|</function>).)*+</function>)"
    r"(?:\s*+</tool_call>)?",
    re.DOTALL | re.MULTILINE,
)
_FENCED = re.compile(r"```.*?```", re.DOTALL)
_NAME_FIRST = re.compile(r"([A-Za-z_][\w.-]{0,200}+)\s*+(?=\{|<arg_key>|\Z)")
_MEMBER = re.compile(r'\s*+[{,]\s*+("(?:[^"\\]++|\\.)*+")\s*+:\s*+')
_ATTEMPT = re.compile(r"\{\W*+\w")
_DECODER = json.JSONDecoder()


def between(text: str, tag: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and body of each element. One left open ends where the next begins."""
    marks = list(re.finditer(rf"(?<!`)<(/?){tag}>(?!`)", text))
    for mark, following in zip(marks, [*marks[1:], None], strict=False):
        if not mark[1]:
            stop = following.start() if following else len(text)
            end = following.end() if following and following[1] else stop
            yield mark.start(), end, text[mark.end() : stop].strip()


def every_call(text: str) -> Iterator[ToolCall]:
    """A call for each tag, be it a draft or too broken to have a name.

    Servers run each of several `<function=…>` in one tag, so each is a call.
    """
    for start, end, body in between(text, "tool_call"):
        first = text.index(body, start + len("<tool_call>"))
        gaps = _NEXT_FUNCTION.finditer(body) if body.startswith("<function=") else ()
        edges = [start, *(first + gap.end() for gap in gaps), end]
        for left, right in pairwise(edges):
            written = body[max(left - first, 0) : right - first]
            is_cut_name = not text.endswith("</tool_call>", 0, end) and _NAME_FIRST.fullmatch(body)
            call = None if is_cut_name else split_call(written)
            name, arguments, takes_json = call or ("", written, True)
            yield ToolCall(name, arguments, span=(left, right), takes_json=takes_json)


def _unwrapped_calls(text: str, wrapped: list[ToolCall]) -> Iterator[ToolCall]:
    """Qwen3-Coder often leaves out `<tool_call>`. In code or a sentence, the tag is only quoted."""
    hidden = [call.span for call in wrapped] + [found.span() for found in _FENCED.finditer(text)]
    hidden.sort()
    for found in _UNWRAPPED.finditer(text):
        place = bisect(hidden, (found.start("call"), len(text)))
        is_hidden = place and found.start("call") < hidden[place - 1][1]
        if not is_hidden and (call := split_call(found["call"])):
            name, arguments, takes_json = call
            span = found.start("call"), found.end()
            yield ToolCall(name, arguments, span=span, takes_json=takes_json)


def tagged_calls(text: str, *, nameless: bool = False, unwrapped: bool = False) -> list[ToolCall]:
    """The calls between tags in `text`, without drafts in thinking that is closed later.

    With `nameless`, JSON that is too broken to name its tool is a call too, and with `unwrapped` so
    is a `<function=…>` outside any `<tool_call>`.
    """
    unwrapped = unwrapped and "<function=" in text
    if "<tool_call>" not in text and not unwrapped:
        return []
    parts = sections(text)
    ends = [part.end for part in parts]
    calls = []
    found = list(every_call(text))
    found += list(_unwrapped_calls(text, found)) if unwrapped else []
    for call in sorted(found, key=lambda call: call.span):
        part = parts[bisect(ends, call.span[0])]
        is_draft = part.is_thinking and part is not parts[-1]
        is_closed = text.endswith("</tool_call>", 0, call.span[1])
        if not is_draft and (call.name or (nameless and is_closed and _is_broken(call.arguments))):
            calls.append(call)
    return calls


def _is_broken(body: str) -> bool:
    """Valid JSON without a name may be some harness's own form, and `{...}` is a placeholder."""
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return _ATTEMPT.match(body) is not None
    return False


def split_call(body: str) -> tuple[str, str, bool] | None:
    """The name, the arguments as written, and whether they should be JSON; None without a name."""
    body = body.strip()
    if found := _FUNCTION_TAG.match(body) or _NAME_FIRST.match(body):
        arguments = body[found.end() :].removesuffix("</function>").strip() or "{}"
        return found[1].strip(), arguments, arguments.startswith("{")
    if not body.startswith("{"):
        return None
    try:
        call = json.loads(body)
    except (ValueError, RecursionError):
        return _split_broken(body)
    if not isinstance(name := call.get("name"), str):
        return None
    key = next((key for key in _ARGUMENT_KEYS if call.get(key) is not None), None)
    if key is None:
        return to_plain(name), "{}", True
    arguments = call[key] if isinstance(call[key], str) else members(body)[key]
    return to_plain(name), to_plain(arguments), True


def members(body: str) -> dict[str, str]:
    """The values of a valid JSON object, each as it was written."""
    values, position = {}, 0
    while found := _MEMBER.match(body, position):
        _, end = _DECODER.raw_decode(body, found.end())
        values[json.loads(found[1])] = body[found.end() : end]
        position = end
    return values


def _split_broken(body: str) -> tuple[str, str, bool] | None:
    names, arguments = list(_NAME.finditer(body)), _ARGUMENTS.search(body)
    if not names:
        return None
    if arguments and names[0].start() < arguments.start():
        return names[0][1], body[arguments.end() :].removesuffix("}").rstrip(), True
    # After the arguments, an earlier `name` may be one of them.
    return names[-1][1], body, True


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
    """Whether `text` is a run in ReAct's form. A solution that only says `Action:` is not."""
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
    """The tool calls of a ReAct text. `Finish[…]` gives the answer, and is none."""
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
    """The text after `Observation:`, if the message begins with that label."""
    found = _LABEL.match(text.lstrip())
    return text.lstrip()[found.end() :].strip() if found and found[1] == "Observation" else None
