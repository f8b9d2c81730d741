"""Splitting free text into steps.

Steps are slices of the text. Only the white space between them belongs to no step, and none begins
or ends inside a formula, a code block, a table or a decimal. Time is linear in the text's length.
"""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from misstep.core.errors import UsageError
from misstep.core.text.regions import BLOCK, mask
from misstep.core.text.thinking import may_have_markers, sections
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

_OPENING_TAG = "<answer>"
_TAG = re.compile("</?answer>")
_LINE_END = re.compile("\n")
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_MARKER = re.compile(
    r"^[ \t]*+(?:#{1,6} *|[-*] +)?[*_]{0,3}(?i:step) ?#?\d{1,4}[*_]{0,3}"
    r"(?: ?[:：)]|\.(?!\d)| [-–—] |[ \t]*+$)"
    r"|(?<=[^A-Za-z\s,*#-] )\*{0,2}Step \d{1,4}\*{0,2}:",
    re.MULTILINE,
)
_MARKER_CLUE = re.compile(r"p ?#?\d|P ?#?\d")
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
        whole = _trimmed(text, 0, (), len(text))
        return [Step(text[start:end], start, end, is_thinking=in_thinking) for start, end in whole]
    if not min_chars and not may_have_markers(text):
        spans = _split_section(text, rule)
        return [Step(text[start:end], start, end, is_thinking=in_thinking) for start, end in spans]
    found = _split_sections(text, rule, in_thinking)
    return [
        Step(text[start:end], start, end, is_thinking=is_thinking)
        for start, end, is_thinking in (_merge_short(found, min_chars) if min_chars else found)
    ]


def _split_sections(text: str, rule: str, in_thinking: bool) -> list[_Piece]:
    """The steps of the thinking and of the reply. A marker goes with the step next to it."""
    found: list[_Piece] = []
    waiting: _Span | None = None  # markers with nothing between them are no step
    for section in sections(text, opened=in_thinking):
        body, is_thinking = section.body_start, section.is_thinking
        spans = _split_section(text[body : section.body_end], rule)
        pieces = [(body + start, body + end, is_thinking) for start, end in spans]
        for start, end in _trimmed(text, section.start, (), section.end):
            if pieces:
                pieces[0] = (waiting[0] if waiting else start, pieces[0][1], is_thinking)
                pieces[-1] = (pieces[-1][0], end, is_thinking)
                waiting = None
            elif found and found[-1][2] and not waiting:
                found[-1] = (found[-1][0], end, True)
            else:
                waiting = (waiting[0] if waiting else start, end)
        found += pieces
    if waiting:
        start, _, is_thinking = found.pop() if found else (*waiting, in_thinking)
        found.append((start, waiting[1], is_thinking))
    return found


def _split_section(text: str, rule: str) -> list[_Span]:
    """The steps of one stretch of thinking or reply, which are often laid out differently."""
    masked = mask(text)
    spans: list[_Span] = []
    parts = _trimmed(masked, 0, (), len(masked))
    if parts and masked.startswith(_OPENING_TAG, start := parts[0][0]):
        spans.append((start, start + len(_OPENING_TAG)))
        parts = _trimmed(masked, spans[0][1], (), len(masked))
    for part in parts:
        is_auto = rule == "auto"
        spans += _split_automatically(masked, part) if is_auto else _cut(masked, part, _RULES[rule])
    return _attach_tags(masked, spans) if "<" in masked else spans


def check_rule(rule: str, min_chars: int) -> None:
    if rule not in RULES:
        raise UsageError(f"unknown splitting rule {rule!r}; choose from {', '.join(RULES)}")
    if min_chars < 0:
        raise UsageError(f"the least length of a step cannot be negative, but is {min_chars}")


def _paragraphs(text: str) -> list[int]:
    return [found.end() for found in _BLANK_LINE.finditer(text)]


def _markers(text: str) -> list[int]:
    if not _MARKER_CLUE.search(text):  # far quicker than the pattern, which is tried at every place
        return []
    return [found.start() for found in _MARKER.finditer(text)]


def _outer_items(text: str, pattern: re.Pattern[str]) -> list[int]:
    if not (items := [(found.start(), len(found[1])) for found in pattern.finditer(text)]):
        return []
    outermost = min(indent for _, indent in items)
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
    return [found.end() for found in _LINE_END.finditer(text)]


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
    return _trimmed(masked, start, rule(masked[start:end]), end)


def _trimmed(text: str, start: int, cuts: Sequence[int], end: int) -> list[_Span]:
    """The pieces of `text[start:end]`, without white space. `cuts` count from `start`."""
    spans, position = [], start
    for cut in (*cuts, end - start):
        if stripped := text[position : (position := start + cut)].lstrip():
            first = position - len(stripped)
            spans.append((first, first + len(stripped.rstrip())))
    return spans


def _split_automatically(masked: str, section: _Span) -> list[_Span]:
    """Use the coarsest rule that the text follows, and finer ones where a step stays long."""
    start, end = section
    if len(places := _markers(masked[start:end])) > 1:
        pieces = []
        for piece in _trimmed(masked, start, places, end):
            if _MARKER.match(masked[slice(*piece)]) and _length(piece) <= LONG_STEP:
                pieces.append(piece)
            else:
                paragraphs = _cut(masked, piece, _paragraphs)
                pieces += _split_paragraphs(masked, paragraphs, _length(piece), alone=False)
        return _join_fragments(masked, pieces)
    paragraphs = _cut(masked, section, _paragraphs)
    joined = _join_fragments(masked, paragraphs)
    pieces = _split_paragraphs(masked, paragraphs, end - start, alone=len(joined) == 1)
    return joined if pieces == paragraphs else _join_fragments(masked, pieces)


def _split_paragraphs(
    masked: str, paragraphs: list[_Span], length: int, *, alone: bool
) -> list[_Span]:
    """Split further those that need it. `alone` says that all of them would make one step."""
    pieces = []
    for paragraph in paragraphs:
        text = masked[paragraph[0] : paragraph[1]]
        # Bullets in one paragraph among many are usually the givens of a single step.
        is_main = alone or 2 * len(text) > length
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
        (start, end), (next_start, next_end) = before, after
        one_break = masked.count("\n", end, next_start) == 1
        if _belong_together(masked[start:end], masked[next_start:next_end], one_break):
            joined[-1] = (joined[-1][0], next_end)
        else:
            joined.append(after)
    return joined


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
