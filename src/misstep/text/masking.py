"""Hiding what must stay whole, so that a splitting rule cannot see a boundary inside it."""

import re
from collections.abc import Iterable, Iterator

from misstep.text.code import find_bare_code
from misstep.text.regions import find_regions

BLOCK = "\x01"
"""Stands for each character of a display formula, a code block or a table."""
INLINE = "\x02"
"""Stands for each character of an inline formula, inline code or a calculator mark."""

_Span = tuple[int, int, str]

_OTHER_SPACE = re.compile(r"[^\S \t\n]")
_FENCE = re.compile(r"`{3,}|~{3,}")
_PROSE_ENVIRONMENTS = frozenset({"document", "enumerate", "itemize", "proof", "solution"})
_BLOCK_EDGE = re.compile(r"\\(begin|end)\{([A-Za-z]{1,30}\*?)\}|[\[<](/?)(asy|table)[\]>]")
_CALCULATOR_MARK = re.compile(r"<<[^<>\n]{1,500}>>")
_LINES_WITH_BARS = re.compile(r"(?:^[^\n|]*+\|[^\n]*+(?:\n|\Z)){2,}+", re.MULTILINE)
_TABLE_RULE = re.compile(r"^(?=[^\n]*--)[-+|: \t]++$", re.MULTILINE)
_BARRED_ROWS = re.compile(
    r"(?:^[ \t]*+(?:\|[^\n|]*+\|[^\n]*\||\+[-=+]{3,}+)[ \t]*+(?:\n|\Z)){2,}+", re.MULTILINE
)


def mask(text: str) -> str:
    """A text of the same length, with `BLOCK` and `INLINE` in place of what must stay whole.

    Its only line end is `\\n`, and every kind of space is a plain one. A formula that ends a
    sentence keeps the full stop as its last mark.
    """
    text = text.replace("\r\n\r\n", " \n\n ").replace("\r\n", " \n").replace("\r", "\n")
    text = _OTHER_SPACE.sub(" ", text).replace(BLOCK, "_").replace(INLINE, "_")
    text = _cover(text, _fenced_code(text))
    for find in (_bare_code, _formulas, _environments, _calculator_marks, _tables, _barred_rows):
        text = _cover(text, find(text))
    return text


def _cover(text: str, spans: Iterable[_Span]) -> str:
    pieces, position = [], 0
    for start, end, filler in spans:
        start = max(start, position)
        if end > start:
            pieces += [text[position:start], filler * (end - start)]
            position = end
    return "".join([*pieces, text[position:]])


def _fenced_code(text: str) -> Iterator[_Span]:
    """A fence that begins a line and is never closed runs to the end, as in Markdown."""
    opener = None
    for fence in _FENCE.finditer(text):
        if opener is None:
            opener = fence if fence[0][0] == "`" or _begins_line(text, fence) else None
        elif fence[0].startswith(opener[0]):
            yield opener.start(), fence.end(), BLOCK
            opener = None
    if opener and _begins_line(text, opener):
        yield opener.start(), len(text.rstrip()), BLOCK


def _begins_line(text: str, found: re.Match[str]) -> bool:
    return text[max(found.start() - 16, 0) : found.start()].rstrip(" \t")[-1:] in ("", "\n")


def _bare_code(text: str) -> Iterator[_Span]:
    return ((start, end, BLOCK) for start, end in find_bare_code(text))


def _formulas(text: str) -> Iterator[_Span]:
    for region in find_regions(text):
        if region.kind == "display":
            yield region.start, region.end, BLOCK
        elif text[region.body_start : region.body_end].rstrip().endswith("."):
            yield region.start, region.end - 1, INLINE
            yield region.end - 1, region.end, "."
        else:
            yield region.start, region.end, INLINE


def _environments(text: str) -> Iterator[_Span]:
    """Any other LaTeX environment, an Asymptote drawing or an HTML table."""
    opened: dict[str, list[int]] = {}
    spans = []
    for edge in _BLOCK_EDGE.finditer(text):
        name = edge[2] or edge[4]
        if name in _PROSE_ENVIRONMENTS:
            continue
        if edge[1] != "end" and not edge[3]:
            opened.setdefault(name, []).append(edge.start())
        elif opened.get(name):
            spans.append((opened[name].pop(), edge.end(), BLOCK))
    yield from sorted(spans)


def _calculator_marks(text: str) -> Iterator[_Span]:
    return ((*found.span(), INLINE) for found in _CALCULATOR_MARK.finditer(text))


def _tables(text: str) -> Iterator[_Span]:
    """Lines with `|x|` in them are a table only if one of them is a rule."""
    for lines in _LINES_WITH_BARS.finditer(text):
        if _TABLE_RULE.search(lines[0]):
            yield _block(lines)


def _barred_rows(text: str) -> Iterator[_Span]:
    for lines in _BARRED_ROWS.finditer(text):
        if "=" not in lines[0] or lines[0].lstrip().startswith("+"):
            yield _block(lines)


def _block(lines: re.Match[str]) -> _Span:
    return lines.end() - len(lines[0].lstrip()), lines.start() + len(lines[0].rstrip()), BLOCK
