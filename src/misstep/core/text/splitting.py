"""Splitting free text into steps.

Steps are slices of the text. Only the white space between them belongs to no step, and none begins
or ends inside a formula, a code block, a table or a decimal. Time is linear in the text's length.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from misstep.core.errors import UsageError
from misstep.core.text.regions import BLOCK, mask
from misstep.core.text.thinking import sections
from misstep.core.trace import Step

_Span = tuple[int, int]
_Piece = tuple[int, int, bool]
"""A span, and whether it is thinking."""
_Rule = Callable[[str], list[int]]
"""From masked text to the places where a step may begin."""

LONG_STEP = 2_000
"""`auto` tries the next finer rule on a step of more characters than this."""
MAX_TEXT_LENGTH = 2_000_000
"""A longer text stays one step, for the scorer to refuse. It is about half a million tokens."""

_OPENING_TAG = re.compile("<answer>")
_TAG = re.compile("</?answer>")
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_MARKER = re.compile(
    r"^[ \t]*+(?:#{1,6} *|[-*] +)?[*_]{0,3}(?i:step) ?#?\d{1,4}[*_]{0,3}"
    r"(?: ?[:：)]|\.(?!\d)| [-–—] |[ \t]*+$)"
    r"|(?<=[^A-Za-z\s,*#-] )\*{0,2}Step \d{1,4}\*{0,2}:",
    re.MULTILINE,
)
_NUMBER = r"(?:#{1,6} *)?\*{0,2}(?:\d{1,3}[.)]|\(\d{1,3}\))\*{0,2}[ \t]++(?![-+×*/=] )"
_NUMBERED_ITEM = re.compile(rf"^([ \t]*+){_NUMBER}", re.MULTILINE)
_BULLET = re.compile(r"^([ \t]*+)[-*•‣–][ \t]", re.MULTILINE)
_CONCLUSION = re.compile(
    r"\n(?=####|(?:Therefore|Thus|Hence|So)\b|(?i:(?:the )?(?:final )?answer))"
)
_SENTENCE_END = re.compile(
    rf"(?:[.?]|(?<![\d)!])(?<!\b[a-z])!)[\"'”’)*]{{0,3}}\s++(?=[^a-z=+×*/)])|[。！？]"
    rf"|{BLOCK}\s*+(?=[A-Z])"
)
_NO_SENTENCE_END = re.compile(
    r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|Mt|Jr|vs|approx|[Ee]qn?s?|Fig|No|cf|e\.g|i\.e|Rs)"
    r"|\.\.|(?:^|\n|[.:] )[ *]*(?:Step )?\d{1,3}|(?:^|\n|Mrs?\. |\.)[A-Z])\.\Z"
)
_HEADING = re.compile(r"#{1,6} +[^\n=]*[A-Za-z]{2}[^\n=]*|\*\*[^\n*=]+\*\*|(?i:step) ?\d+\.?")
_CONTINUATION = re.compile(r"[=≈≡,;]|\.(?![\d.])|where\b")
_WRAPPED = re.compile(r"[^\n<]{55,}[a-z,]")
_CONTENT = re.compile(rf"[^\s\-*_=#.]|{BLOCK}")


def split_steps(
    text: str, *, rule: str = "auto", min_chars: int = 0, in_thinking: bool = False
) -> list[Step]:
    """Split `text` by one of `RULES`; `text[step.start : step.end]` is each step's text.

    A step of fewer than `min_chars` characters is merged into the next one, or at the end into the
    one before. Thinking is split apart from the reply, and keeps its markers. `in_thinking` says
    that the text begins inside it: it is a reasoning field, or its prompt opened the thinking.
    """
    check_rule(rule, min_chars)
    if rule == "none" or len(text) > MAX_TEXT_LENGTH:
        whole = _trimmed(text, [(0, len(text))])
        return [Step(text[start:end], start, end, is_thinking=in_thinking) for start, end in whole]
    found: list[_Piece] = []
    waiting: _Span | None = None  # markers with nothing between them are no step
    for section in sections(text, opened=in_thinking):
        body = section.body_start
        spans = _split_section(text[body : section.body_end], rule)
        spans = [(body + start, body + end) for start, end in spans]
        for start, end in _trimmed(text, [(section.start, section.end)]):
            if spans:
                spans[0] = ((waiting or (start,))[0], spans[0][1])
                spans[-1] = (spans[-1][0], end)
                waiting = None
            elif found and found[-1][2] and not waiting:
                found[-1] = (found[-1][0], end, True)
            else:
                waiting = ((waiting or (start,))[0], end)
        found += [(*span, section.is_thinking) for span in spans]
    if waiting:
        start, _, is_thinking = found.pop() if found else (*waiting, in_thinking)
        found.append((start, waiting[1], is_thinking))
    return [
        Step(text[start:end], start, end, is_thinking=is_thinking)
        for start, end, is_thinking in _merge_short(found, min_chars)
    ]


def _split_section(text: str, rule: str) -> list[_Span]:
    """Thinking and reply are often laid out differently, so each is split by itself."""
    if not text.strip():
        return []
    masked = mask(text)
    spans: list[_Span] = []
    for start, end in _trimmed(masked, [(0, len(masked))]):
        if tag := _OPENING_TAG.match(masked, start):
            spans.append(tag.span())
        for part in _trimmed(masked, [(tag.end() if tag else start, end)]):
            is_auto = rule == "auto"
            spans += (
                _split_automatically(masked, part) if is_auto else _cut(masked, part, _RULES[rule])
            )
    return _attach_tags(masked, spans)


def check_rule(rule: str, min_chars: int) -> None:
    if rule not in RULES:
        raise UsageError(f"unknown splitting rule {rule!r}; choose from {', '.join(RULES)}")
    if min_chars < 0:
        raise UsageError(f"the least length of a step cannot be negative, but is {min_chars}")


def _paragraphs(text: str) -> list[int]:
    return [found.end() for found in _BLANK_LINE.finditer(text)]


def _markers(text: str) -> list[int]:
    if "tep" not in text.lower():  # far quicker than the pattern, which is tried at every place
        return []
    return [found.start() for found in _MARKER.finditer(text)]


def _outer_items(text: str, pattern: re.Pattern[str]) -> list[int]:
    items = [(found.start(), len(found[1])) for found in pattern.finditer(text)]
    outermost = min((indent for _, indent in items), default=0)
    return [start for start, indent in items if indent <= outermost + 1]


def _numbered_items(text: str) -> list[int]:
    return _outer_items(text, _NUMBERED_ITEM)


def _list_items(text: str) -> list[int]:
    """Bullets under a numbered item belong to it, and a conclusion under the list does not."""
    numbered = _numbered_items(text)
    bullets = _outer_items(text, _BULLET)
    items = numbered if len(numbered) > 1 or len(bullets) < 2 else bullets
    conclusion = _CONCLUSION.search(text, items[-1]) if len(items) > 1 else None
    return [*items, conclusion.end()] if conclusion else items


def _lines(text: str) -> list[int]:
    return [found.end() for found in re.finditer("\n", text)]


def _sentences(text: str) -> list[int]:
    ends = [
        found.end()
        for found in _SENTENCE_END.finditer(text)
        if not _NO_SENTENCE_END.search(text, max(found.start() - 16, 0), found.start() + 1)
    ]
    return sorted(ends + _paragraphs(text))


_RULES: dict[str, _Rule] = {
    "paragraph": _paragraphs,
    "marker": _markers,
    "list": _list_items,
    "line": _lines,
    "sentence": _sentences,
}
RULES = ("auto", *_RULES, "none")


def _cut(masked: str, span: _Span, rule: _Rule) -> list[_Span]:
    start, end = span
    places = (start + place for place in rule(masked[start:end]))
    return list(_trimmed(masked, pairwise([start, *places, end])))


def _trimmed(masked: str, spans: Iterable[_Span]) -> Iterator[_Span]:
    for start, end in spans:
        piece = masked[start:end]
        if stripped := piece.lstrip():
            first = end - len(stripped)
            yield first, first + len(stripped.rstrip())


def _split_automatically(masked: str, section: _Span) -> list[_Span]:
    """Use the coarsest rule that the text follows, and finer ones where a step stays long."""
    text = masked[slice(*section)]
    if len(_markers(text)) > 1:
        pieces = []
        for piece in _cut(masked, section, _markers):
            if _MARKER.match(masked[slice(*piece)]) and _length(piece) <= LONG_STEP:
                pieces.append(piece)
            else:
                pieces += _split_paragraphs(masked, piece, alone=False)
    else:
        pieces = _split_paragraphs(masked, section, alone=True)
    return _join_fragments(masked, pieces)


def _split_paragraphs(masked: str, span: _Span, *, alone: bool) -> list[_Span]:
    paragraphs = _cut(masked, span, _paragraphs)
    alone = alone and all(_are_joined(masked, *pair) for pair in pairwise(paragraphs))
    pieces = []
    for paragraph in paragraphs:
        text = masked[slice(*paragraph)]
        # Bullets in one paragraph among many are usually the givens of a single step.
        is_main = alone or 2 * len(text) > _length(span)
        if "\n" in text and len(_list_items(text) if is_main else _numbered_items(text)) > 1:
            for item in _cut(masked, paragraph, _list_items):
                pieces += _split_finely(masked, item) if _length(item) > LONG_STEP else [item]
        elif alone or len(text) > LONG_STEP or (is_main and _has_many_plain_lines(text)):
            pieces += _split_finely(masked, paragraph)
        else:
            pieces.append(paragraph)
    return pieces


def _has_many_plain_lines(text: str) -> bool:
    return text.count("\n") > 3 and BLOCK not in text


def _split_finely(masked: str, span: _Span) -> list[_Span]:
    lines = _join_fragments(masked, _cut(masked, span, _lines))
    pieces = []
    for line in lines:
        # The breaks around a display formula are typesetting, and say nothing about steps.
        is_last_resort = (
            len(lines) == 1 or _length(line) > LONG_STEP or BLOCK in masked[slice(*line)]
        )
        pieces += _cut(masked, line, _sentences) if is_last_resort else [line]
    return pieces


def _join_fragments(masked: str, pieces: list[_Span]) -> list[_Span]:
    joined = pieces[:1]
    for before, after in pairwise(pieces):
        if _are_joined(masked, before, after):
            joined[-1] = (joined[-1][0], after[1])
        else:
            joined.append(after)
    return joined


def _are_joined(masked: str, before: _Span, after: _Span) -> bool:
    one_break = masked.count("\n", before[1], after[0]) == 1
    return _belong_together(masked[before[0] : before[1]], masked[after[0] : after[1]], one_break)


def _belong_together(before: str, after: str, one_break: bool) -> bool:
    """Whether `before` only leads up to `after`, or `after` only finishes `before`."""
    last_line = before[before.rfind("\n") + 1 :].lstrip()
    if not _CONTENT.search(after) or _CONTINUATION.match(after):
        return True
    if _MARKER.match(after) and _MARKER.match(before):
        return False
    if last_line.rstrip("*_ ").endswith((":", "：", "=", " +", " ×")):
        return True
    if len(last_line) < 200 and _HEADING.fullmatch(last_line):
        return True
    if after.startswith(BLOCK):
        is_complete = "=" in last_line and last_line.endswith(".")
        return not is_complete and not last_line.rstrip(". ").endswith(BLOCK)
    if last_line.endswith(BLOCK):
        return one_break and after[0].islower()
    is_wrapped = one_break and after[0].islower() and len(last_line) <= 120
    return is_wrapped and _WRAPPED.fullmatch(last_line) is not None


def _attach_tags(masked: str, spans: list[_Span]) -> list[_Span]:
    """A tag is no step: an opening one goes with the next step, a closing one with the last."""
    if "<" not in masked:
        return spans
    attached: list[_Span] = []
    waiting = None
    for start, end in spans:
        text = masked[start:end]
        if not text.startswith("<") or _TAG.sub("", text).strip():
            attached.append((start if waiting is None else waiting, end))
            waiting = None
        elif text.startswith("</") and attached and waiting is None:
            attached[-1] = (attached[-1][0], end)
        elif waiting is None:
            waiting = start
    if waiting is not None:
        attached.append((attached.pop()[0] if attached else waiting, spans[-1][1]))
    return attached


def _merge_short(pieces: list[_Piece], min_chars: int) -> list[_Piece]:
    """A step with both thinking and reply is left to its markers."""

    def join(first: _Piece, second: _Piece) -> _Piece:
        return first[0], second[1], first[2] and second[2]

    merged: list[_Piece] = []
    for piece in pieces:
        is_short = bool(merged) and _length(merged[-1][:2]) < min_chars
        merged.append(join(merged.pop(), piece) if is_short else piece)
    if len(merged) > 1 and _length(merged[-1][:2]) < min_chars:
        merged[-2:] = [join(*merged[-2:])]
    return merged


def _length(span: _Span) -> int:
    return span[1] - span[0]
