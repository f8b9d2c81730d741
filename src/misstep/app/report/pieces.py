"""A text cut into the pieces that a page draws: prose, formulas, code and calls.

Faults are marked within them. All offsets are resolved here, in code points, so the page never
counts UTF-16 units. docs/reference/report.md states the main limits on how much of a text is shown.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from misstep.core.text import Region, find_bare_code, find_regions

MAX_NOTE_LENGTH = 600
MAX_NAME_LENGTH = 120
MAX_SHOWN_LENGTH = 20_000

Span: TypeAlias = tuple[int, int]

MAX_FORMULA_LENGTH = 4_000
MAX_NESTING = 30

_TOKEN = re.compile(r"\\(?:begin|end)\s*\{[^{}]*\}|\\\\(?:\[[^\]]{0,12}\])?|\\[A-Za-z]+|\\.|[{}&]")
_OPENS = re.compile(r"\{|\\left$|\\begin\b")
_CLOSES = re.compile(r"\}|\\right$|\\end\b")
_SIZING_BEFORE = re.compile(r"\\(?:left|[bB]igg?l?)\s*$")
# A macro that doubles its argument exhausts memory long before a limit on expansions is reached.
_DEFINES_OR_LOGS = re.compile(
    r"\\(?:[gex]?def|(?:future)?let|(?:new|renew|provide)command|(?:err)?message|show)(?![A-Za-z])"
)
# KaTeX builds as many columns as this environment's argument asks for.
_UNBOUNDED_COLUMNS = re.compile(r"\\begin\{align(?:ed)?at\*?\}(?!\{\d\d?\})")

_FENCE = re.compile(r"(?P<bar>`{3,}+|~{3,}+)(?P<language>\w?)")
_MAX_INDENT = 40

Piece: TypeAlias = str | dict[str, Any]
"""Plain prose, or a mapping with a `kind`.

A `gap` has the `count` of characters left out, and may say `where` in the row they are. `text`,
`code`, `inline` and `display` have `runs`, which alternate between unmarked and marked text, and
may have `ends` (the delimiters). A `block` of code and a `call`, which has a `name`, hold `pieces`
and may be `marked` as a whole. Any may have `fixes` (what was expected of each fault that ends
there) and, beside them, the `rules` that were broken.
"""

_AROUND_LATE_FAULT = 300
_MAX_LATE_FAULTS = 10
_BOX_OR_BRACE = re.compile(r"\\boxed\s*\{|\\.|[{}]", re.DOTALL)


class TextBudget(NamedTuple):
    """The characters that one trace may spend on texts of one kind."""

    total: int
    max_length: int
    min_length: int = 200

    def share(self, lengths: Iterable[int]) -> int:
        """Where to cut each text. Short ones stay whole, and the others share the rest."""
        ordered, left = sorted(lengths), self.total
        for index, length in enumerate(ordered):
            fair = left // (len(ordered) - index)
            if min(length, self.max_length) > fair:
                return max(fair, self.min_length)
            left -= min(length, self.max_length)
        return self.max_length


WRITTEN = TextBudget(total=500_000, max_length=MAX_SHOWN_LENGTH)
"""For the steps, which the policy wrote."""
RECEIVED = TextBudget(total=200_000, max_length=8_000)
"""For tool results and the turns that followed a step."""
GIVEN = TextBudget(total=50_000, max_length=8_000)
"""For each of the context, the offered tools and the passages."""


def as_text(value: object, limit: int = MAX_NOTE_LENGTH) -> str:
    """Any value as text of at most `limit` characters."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def as_name(value: object) -> str:
    return as_text(value, MAX_NAME_LENGTH)


def can_typeset(tex: str) -> bool:
    """Whether KaTeX can typeset a formula without running out of time or memory."""
    if len(tex) > MAX_FORMULA_LENGTH or _DEFINES_OR_LOGS.search(tex):
        return False
    # Each `\color` wraps all that follows it, so it nests without braces.
    if _UNBOUNDED_COLUMNS.search("".join(tex.split())) or tex.count(r"\color") > MAX_NESTING:
        return False
    depth = 0
    for token in _TOKEN.findall(tex):
        depth = max(depth + _nesting(token), 0)
        if depth > MAX_NESTING:
            return False
    return True


def markable_runs(tex: str, spans: Sequence[Span]) -> list[Span]:
    """Stretches that cover the spans, each of which can be put in braces without harm.

    A span is cut at the `&` and `\\\\` of an alignment. If one would tear a group or a command
    apart, the whole formula is marked instead.
    """
    if not spans:
        return []
    tokens = list(_TOKEN.finditer(tex))
    runs: list[Span] = []
    for span in spans:
        cells = _cells(tex, tokens, span)
        if cells is None:
            return [(0, len(tex))]
        for start, end in cells:
            if runs and start < runs[-1][1]:  # taking in a `\left` reached the run before
                start = runs.pop()[0]
            if tex[start:end].strip():
                runs.append((start, end))
    return runs


def _cells(tex: str, tokens: Sequence[re.Match[str]], span: Span) -> list[Span] | None:
    start, end = span
    if sizing := _SIZING_BEFORE.search(tex, 0, start):
        start = sizing.start()
    if tex[:start].rstrip().endswith(("^", "_")):
        return None
    cells: list[Span] = []
    cell_start, depth = start, 0
    for token in tokens:
        if token.end() <= start or token.start() >= end:
            continue
        depth += _nesting(token[0])
        if token.start() < start or token.end() > end or depth < 0:
            return None
        if depth == 0 and token[0].startswith(("&", "\\\\")):
            cells.append((cell_start, token.start()))
            cell_start = token.end()
    return None if depth else [*cells, (cell_start, end)]


def _nesting(token: str) -> int:
    return 1 if _OPENS.match(token) else -1 if _CLOSES.match(token) else 0


class _Fence(NamedTuple):
    text: int
    start: int
    end: int
    bar: str
    names_language: bool
    begins_line: bool


def find_code_blocks(texts: Sequence[str]) -> list[list[Span]]:
    """The spans of the code blocks in each text, which may overlap.

    A fence may close in a later text, as in a solution that was cut at blank lines. One that never
    closes runs to the end of its own text.
    """
    blocks = [list(find_bare_code(text)) for text in texts]
    for opener, closer in _pairs(texts):
        last = closer.text if closer else opener.text
        for index in range(opener.text, last + 1):
            start = opener.start if index == opener.text else 0
            end = closer.end if closer and index == last else len(texts[index])
            blocks[index].append((start, end))
    return blocks


def _pairs(texts: Sequence[str]) -> Iterator[tuple[_Fence, _Fence | None]]:
    opener = None
    for fence in _fences(texts):
        if opener and fence.text > opener.text and (fence.names_language or not _can_run(opener)):
            if _can_run(opener):
                yield opener, None
            opener = None
        if opener is None:
            opener = fence if fence.bar[0] == "`" or fence.begins_line else None
        elif fence.bar.startswith(opener.bar):
            yield opener, fence
            opener = None
    if opener and _can_run(opener):
        yield opener, None


def _can_run(opener: _Fence) -> bool:
    """Whether it opens a block even if its own text does not close it."""
    return opener.begins_line or opener.names_language


def _fences(texts: Sequence[str]) -> Iterator[_Fence]:
    for index, text in enumerate(texts):
        for found in _FENCE.finditer(text):
            start, end = found.span("bar")
            before = text[max(start - _MAX_INDENT, 0) : start].rstrip(" \t")
            begins_line = before[-1:] in ("", "\n", "\r")
            yield _Fence(index, start, end, found["bar"], bool(found["language"]), begins_line)


class Mark(NamedTuple):
    """The span of a fault, with what was expected there and any rule that it broke."""

    start: int
    end: int
    fix: str
    rule: str = ""


class CallSpan(NamedTuple):
    start: int
    end: int
    name: str


class TextLayout(NamedTuple):
    """What is known of a step beyond its text."""

    calls: Sequence[CallSpan] = ()
    """In order, and not overlapping."""
    code: Sequence[Span] | None = None
    """Its blocks of code, if they were found with the help of the steps around it."""
    max_length: int = MAX_SHOWN_LENGTH
    where: str = ""
    has_formulas: bool = True


@dataclass(frozen=True, slots=True)
class _Excerpt:
    """A stretch of the text that is shown, after `skipped` characters that are not."""

    skipped: int
    text: str
    marks: tuple[Mark, ...]


def cut_into_pieces(
    text: str, marks: Sequence[Mark] = (), layout: TextLayout | None = None
) -> list[Piece]:
    """The pieces of a text, with its faults marked. Too long a text is cut short."""
    layout = layout or TextLayout()
    code = _merge(find_code_blocks([text])[0] if layout.code is None else layout.code)
    pieces: list[Piece] = []
    offset = 0
    for excerpt in _excerpts(text, marks, layout.max_length):
        if excerpt.skipped:
            pieces.append(_gap(excerpt.skipped, layout.where))
        offset += excerpt.skipped
        for start, end, call in _split(offset, offset + len(excerpt.text), layout.calls):
            if call is not None:
                block = _block(excerpt, start - offset, end - offset)
                pieces.append(block | {"kind": "call", "name": layout.calls[call].name})
                continue
            for left, right, listing in _split(start, end, code):
                if listing is not None:
                    pieces.append(_block(excerpt, left - offset, right - offset))
                else:
                    draw = _mixed_pieces if layout.has_formulas else _prose_pieces
                    pieces.extend(draw(excerpt, left - offset, right - offset))
        offset += len(excerpt.text)
    return pieces


def head_and_tail(text: str, max_length: int, where: str) -> list[Piece]:
    """A text to show as it is. The end of a long one is kept too, since errors stand there."""
    if len(text) <= max_length:
        return [text] if text else []
    tail = max_length // 4
    return [
        text[: max_length - tail],
        _gap(len(text) - max_length, where),
        text[len(text) - tail :],
    ]


def _gap(count: int, where: str) -> Piece:
    return {"kind": "gap", "count": count, **({"where": where} if where else {})}


def _split(
    start: int, end: int, spans: Sequence[Span] | Sequence[CallSpan]
) -> Iterator[tuple[int, int, int | None]]:
    """A stretch cut at the spans' edges, each part with the index of its span, if it has one."""
    index = bisect_right(spans, start, key=lambda span: span[1])
    while start < end:
        left, right = spans[index][:2] if index < len(spans) else (end, end)
        is_inside = left <= start
        stop = min(right if is_inside else left, end)
        yield start, stop, index if is_inside else None
        start, index = stop, index + is_inside


def _block(excerpt: _Excerpt, start: int, end: int) -> dict[str, Any]:
    """A piece of code. A fault in all of it is kept apart, or it would hide one in an argument."""
    whole = tuple(mark for mark in excerpt.marks if mark.start <= start and end <= mark.end)
    inner = replace(excerpt, marks=tuple(mark for mark in excerpt.marks if mark not in whole))
    return {
        "kind": "block",
        "pieces": list(_prose_pieces(inner, start, end)),
        **({"marked": True} if whole else {}),
        **_fixes(replace(excerpt, marks=whole), start, end),
    }


def _mixed_pieces(excerpt: _Excerpt, start: int, end: int) -> Iterator[Piece]:
    position = start
    for found in _regions(excerpt.text[start:end]):
        edges = (found.start, found.end, found.body_start, found.body_end)
        region = Region(found.kind, *(start + edge for edge in edges))
        yield from _prose_pieces(excerpt, position, region.start)
        yield _region_piece(excerpt, region)
        position = region.end
    yield from _prose_pieces(excerpt, position, end)


def _excerpts(text: str, marks: Sequence[Mark], max_length: int) -> Iterator[_Excerpt]:
    """The whole text or, if it is too long to show, its head and the faults that lie beyond."""
    marks = sorted(mark for mark in marks if 0 <= mark.start < mark.end and mark.start < len(text))
    marks = [mark._replace(end=min(mark.end, len(text))) for mark in marks]
    windows = [(0, max_length)]
    for mark in [mark for mark in marks if mark.end > max_length][:_MAX_LATE_FAULTS]:
        end = min(mark.end, mark.start + _AROUND_LATE_FAULT) + _AROUND_LATE_FAULT
        windows.append((max(mark.start - _AROUND_LATE_FAULT, 0), end))
    position = 0
    for start, end in _merge(windows):
        shown = text[start:end]
        inside = tuple(
            mark._replace(start=max(mark.start - start, 0), end=min(mark.end - start, len(shown)))
            for mark in marks
            if mark.start < end and mark.end > start
        )
        yield _Excerpt(start - position, shown, inside)
        position = start + len(shown)
    if position < len(text):
        yield _Excerpt(len(text) - position, "", ())


def _prose_pieces(excerpt: _Excerpt, start: int, end: int) -> Iterator[Piece]:
    """A part of the excerpt as plain text, with a piece for each marked stretch."""
    position = start
    for left, right in _marked(excerpt, start, end):
        if position < left:
            yield excerpt.text[position:left]
        runs = ["", excerpt.text[left:right]]
        yield {"kind": "text", "runs": runs, **_fixes(excerpt, left, right)}
        position = right
    if position < end:
        yield excerpt.text[position:end]


def _region_piece(excerpt: _Excerpt, region: Region) -> Piece:
    text, start, end = excerpt.text, region.body_start, region.body_end
    body = text[start:end]
    spans = [(left - start, right - start) for left, right in _marked(excerpt, start, end)]
    kind = region.kind if region.kind == "code" or can_typeset(body) else "text"
    if kind in ("inline", "display"):
        spans = markable_runs(body, spans)
    cuts = [0, *(cut for span in spans for cut in span), len(body)]
    return {
        "kind": kind,
        "runs": [body[left:right] for left, right in pairwise(cuts)],
        "ends": [text[region.start : start], text[end : region.end]],
        **_fixes(excerpt, region.start, region.end),
    }


def _regions(text: str) -> Iterator[Region]:
    position = 0
    for region in find_regions(text):
        yield from _bare_boxes(text, position, region.start)
        yield region
        position = region.end
    yield from _bare_boxes(text, position, len(text))


def _bare_boxes(text: str, start: int, end: int) -> Iterator[Region]:
    r"""Each `\boxed{..}` that has no delimiters around it, as models often write it."""
    opened, depth = start, 0
    for token in _BOX_OR_BRACE.finditer(text, start, end):
        if depth == 0:
            if token[0].startswith(r"\boxed"):
                opened, depth = token.start(), 1
        elif token[0] == "}":
            depth -= 1
            if depth == 0:
                yield Region("inline", opened, token.end(), opened, token.end())
        elif token[0].endswith("{") and token[0] != r"\{":
            depth += 1


def _marked(excerpt: _Excerpt, start: int, end: int) -> list[Span]:
    spans = [(max(mark.start, start), min(mark.end, end)) for mark in excerpt.marks]
    return _merge([(left, right) for left, right in spans if left < right])


def _fixes(excerpt: _Excerpt, start: int, end: int) -> dict[str, list[str]]:
    ending = [mark for mark in excerpt.marks if start < mark.end <= end and (mark.fix or mark.rule)]
    fixes, rules = [mark.fix for mark in ending], [mark.rule for mark in ending]
    return ({"fixes": fixes} if fixes else {}) | ({"rules": rules} if any(rules) else {})


def _merge(spans: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged
