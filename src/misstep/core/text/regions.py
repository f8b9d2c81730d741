"""Where formulas, code and boxed answers stand in a text, and a mask that keeps them whole.

The splitter, the checks, the grader and the report all ask here, so they agree on what a formula
is. Time is linear in the length of the text, whatever is left unclosed in it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

_ENVIRONMENTS = (
    r"(?:align|aligned|alignat|eqnarray|equation|gather|gathered|multline|split|cases|array"
    r"|[pbvBV]?matrix)\*?"
)
_OPENER = re.compile(rf"\\\\|\\\$|```+|`|\$\$|\$|\\\(|\\\[|\\begin\{{({_ENVIRONMENTS})\}}")
_CLOSERS = {"$$": "$$", r"\(": r"\)", r"\[": r"\]", "`": "`"}
_UNESCAPED_DOLLAR = re.compile(r"(?<!\\)\$")
_TEXT_COMMAND = re.compile(r"\\(?:text\w*|mbox|math\w+|operatorname)\s*\{[^{}]*\}|\\[A-Za-z]+")
_WORD = re.compile(r"[A-Za-z]{2,}")
_PROSE_WORD = re.compile(
    r"(?<![^\s(])(?:[A-Za-z][a-z]{2,}|is|of|to|in|or|on|so|at|if)(?![^\s,.:;)])"
)
_FUNCTION_NAMES = frozenset({"sin", "cos", "tan", "cot", "sec", "csc", "log", "mod", "gcd", "abc"})
_MAX_INLINE_LENGTH = 2_000


class Region(NamedTuple):
    """A formula or a piece of code in a text.

    `start:end` includes the delimiters, and `body_start:body_end` is what they enclose. An
    environment such as `align` is its own body, `\\begin` and `\\end` included.
    """

    kind: Literal["inline", "display", "code"]
    start: int
    end: int
    body_start: int
    body_end: int


def find_regions(text: str) -> list[Region]:
    """The formulas and code of `text`, in order and not overlapping. `$5 and $6` is money."""
    regions: list[Region] = []
    if "$" not in text and "\\" not in text and "`" not in text:
        return regions
    missing: set[str] = set()  # closers known not to occur again, so each is sought once
    position = 0
    while opener := _OPENER.search(text, position):
        region = _close(text, opener, missing)
        if region:
            regions.append(region)
        position = region.end if region else opener.end()
    return regions


def _close(text: str, opener: re.Match[str], missing: set[str]) -> Region | None:
    mark, start, inside = opener[0], opener.start(), opener.end()
    if mark in ("\\\\", r"\$"):
        return None
    if mark == "$":
        end = _closing_dollar(text, inside)
        return None if end is None else Region("inline", start, end + 1, inside, end)
    closer = rf"\end{{{opener[1]}}}" if opener[1] else _CLOSERS.get(mark, "```")
    if mark in ("`", r"\("):
        end = text.find(closer, inside, inside + _MAX_INLINE_LENGTH)
        body = text[inside : max(end, inside)]
        if end < 0 or "\n\n" in body or mark in body:
            return None
    else:
        end = -1 if closer in missing else text.find(closer, inside)
        if end < 0:
            missing.add(closer)
            return None
    after = end + len(closer)
    if opener[1]:
        return Region("display", start, after, start, after)
    if mark.startswith("`"):
        return Region("code", start, after, inside, end)
    return Region("inline" if mark == r"\(" else "display", start, after, inside, end)


def _closing_dollar(text: str, inside: int) -> int | None:
    closer = _UNESCAPED_DOLLAR.search(text, inside, inside + _MAX_INLINE_LENGTH)
    if closer is None:
        return None
    end = closer.start()
    body = text[inside:end]
    if not body.strip() or "\n\n" in body or "<<" in body:
        return None
    after = text[end + 1 : end + 3]
    opens_a_price = after[:1].isdigit() or after == "<<" or bool(re.match(r"\.\d", after))
    if opens_a_price and (body[0].isdigit() or body[0] in ". " or body[-1] == " "):
        return None
    plain = _TEXT_COMMAND.sub(" ", body)
    words = [word for word in _PROSE_WORD.findall(plain) if word not in _FUNCTION_NAMES]
    if body[0].isdigit() or text[inside - 2 : inside - 1].isdigit():
        # A price: `$5 each and x$`, or `5$ + 6$`.
        dangling = body.rstrip()[-1] in "+-*/=(×"
        loose_end = body[-1].isspace() and _WORD.search(plain) is not None
        if (words and plain == body) or dangling or loose_end or not body[0].strip():
            return None
    return None if len(words) > 3 and plain == body else end


_IS_PROGRAM = re.compile(
    r"^[ \t]*+(?:(?:async )?def \w++\(|class \w++(?:\(|:[ \t]*+$)|>>> |from [\w.]++ import "
    r"|import [\w.]++(?: as \w++)?[ \t]*+$|(?:theorem|lemma) [\w.']++ ?[:({\[])",
    re.MULTILINE,
)
_HEAD = r"(?:async|def|class|for|while|if|with|try|theorem|lemma|example)\b|[\w.]++(?: = |\()"
_GOES_ON = r"[ \t]++\S|[)\]}|]|(?:elif|else|except|finally)\b"
_SUITE_OR_SESSION = re.compile(
    rf"^(?:@[^\n]*+\n){{0,9}}+(?:{_HEAD})[^\n]*+(?:\n(?:[ \t]*+\n)*+(?:{_GOES_ON})[^\n]*+)++"
    r"|^[ \t]*+>>> [^\n]*+(?:\n[ \t]*+\S[^\n]*+)*+",
    re.MULTILINE,
)
_BODY = re.compile(r"(?:[ \t]*+\n)*+(?:[ \t]++\S[^\n]*+(?:\n(?:[ \t]*+\n)*+|\Z))++")
_RETURNS = re.compile(r"^[ \t]++(?:return|yield)\b", re.MULTILINE)


def find_bare_code(text: str) -> Iterator[tuple[int, int]]:
    """The spans of unfenced code: Python statements, `>>>` sessions and Lean theorems.

    A statement takes in all that is indented under it. A text that begins with the indented body of
    a function completes a header in the problem.
    """
    body = _BODY.match(text)
    is_body = body is not None and _RETURNS.search(body[0]) is not None
    found = [body] if body and is_body else []
    if _IS_PROGRAM.search(text):
        found += _SUITE_OR_SESSION.finditer(text, found[0].end() if found else 0)
    for code in found:
        yield code.end() - len(code[0].lstrip()), code.start() + len(code[0].rstrip())


BLOCK = "\x01"
"""Stands for each character of a display formula, a code block or a table."""
INLINE = "\x02"
"""Stands for each character of an inline formula, inline code or a calculator mark."""

_Span = tuple[int, int, str]

_OTHER_SPACE = re.compile(r"[^\S \t\n]")
_FENCE = re.compile(r"```+|~~~+")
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
    if not text.replace("\n", " ").isprintable():
        text = text.replace("\r\n\r\n", " \n\n ").replace("\r\n", " \n").replace("\r", "\n")
        text = _OTHER_SPACE.sub(" ", text).replace(BLOCK, "_").replace(INLINE, "_")
    for find, marks in _FINDERS:
        for mark in marks:
            if mark in text:
                text = _cover(text, find(text))
                break
    return text


def _cover(text: str, spans: Iterable[_Span]) -> str:
    pieces, position = [], 0
    for start, end, filler in spans:
        start = max(start, position)
        if end > start:
            pieces += [text[position:start], filler * (end - start)]
            position = end
    return "".join([*pieces, text[position:]]) if pieces else text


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


_FINDERS = (
    (_fenced_code, ("```", "~~~")),
    (_bare_code, ("def ", "class ", ">>> ", "import ", "theorem ", "lemma ", "return", "yield")),
    (_formulas, ("$", "\\", "`")),
    (_environments, ("\\begin", "asy", "table")),
    (_calculator_marks, ("<<",)),
    (_tables, ("|",)),
    (_barred_rows, ("|", "+-", "+=", "++")),
)
"""In the order of masking, each with marks of which a text needs one for anything to be found."""


MAX_GAP_CHARS = 120
"""Boxes further apart than this are not listed together in a reply."""

_BOX_OPENER = re.compile(r"\\(?:boxed|fbox|framebox)(?![A-Za-z])[ \t]*")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_BARE = re.compile(r"[^\s$]{0,100}")
_NAMES_THE_FORMAT = re.compile(
    r"(?:\b(?:answer|result)s? (?:\w+ ){0,2}(?:in|within|inside|into|using)(?: an?| the)?|在)\W*\Z"
)
_MARKUP = re.compile(r"\\(?:text\w*|q?quad|displaystyle|(?:begin|end)\{\w+\*?\}|.)|[${}*&]")
_LAYOUT = re.compile(r"(?:[\s,;，；、+•/|-]|\(?\w[.)]|[\w()]{1,8} ?=)*+")
_ADDS = re.compile(
    r"\b(?:and|or|maybe|perhaps|possibly|alternatively|otherwise|(?:could|might|may) be)\b"
    r"|[,;，；、和或与及]",
    re.IGNORECASE,
)
_ADDS_A_SENTENCE = re.compile(
    r"\b(?:or|maybe|perhaps|possibly|alternatively|also|other|another|(?:could|might|may) be)\b"
    r"|或|另",
    re.IGNORECASE,
)
_INFERS = re.compile(
    r"\b(?:so|thus|hence|therefore|then|giv\w+|get|which|means|yields|after|final|answer"
    r"|leav(?:es|ing)|making|resulting)\b"
    r"|所以|因此|故|即",
    re.IGNORECASE,
)
_BREAK = re.compile(r"[.!?]\s|[。\n]")
_BARE_JOINT = re.compile(
    r"\W*(?:\w+\W+)?(?:and|[,;，；、和与及])[\W_]*(?:\w ?=\W*)?", re.IGNORECASE
)
# The grader uses these words of correction too, and `core` cannot import from it.
INTERJECTION = r"no|wait|actually|sorry|oops|correction|I mean"
RETRACTION = (
    r"take (?:that|it|this) back|(?:scratch|ignore|forget) that|I (?:retract|withdraw|was wrong)"
    r"|I made an? (?:error|mistake)"
)
CHINESE_RETRACTION = "不对|错了|更正"
CORRECTION = re.compile(
    rf"\b(?:{INTERJECTION}|{RETRACTION}|instead|rather|mistake|wrong|incorrect)\b"
    rf"|{CHINESE_RETRACTION}",
    re.IGNORECASE,
)
"""A word by which a writer replaces what went before."""


class Box(NamedTuple):
    """A `\\boxed{}` in a text, with the span of the whole command."""

    content: str
    """Empty if the box is, or if the text ends inside it."""
    start: int
    end: int


def find_boxes(text: str) -> list[Box]:
    """The outermost boxes, without any that only names the format: "answer in `\\boxed{}`"."""
    boxes: list[Box] = []
    position = 0
    while opener := _BOX_OPENER.search(text, position):
        before = text[max(opener.start() - MAX_GAP_CHARS, position) : opener.start()]
        content, position = _content(text, opener.end())
        if content.strip() or not _NAMES_THE_FORMAT.search(before) or CORRECTION.search(before):
            boxes.append(Box(content.strip(), opener.start(), position))
    return boxes


def last_boxes(text: str, *, is_reference: bool = False, is_single: bool = False) -> list[Box]:
    """The last box, after those that are listed with it or offered beside it.

    A reference offers no drafts, so there all the boxes of the last paragraph are its parts.
    Where the question asks for a single value, a box in an earlier clause is a stage of the work.
    """
    if "box" not in text:
        return []
    boxes = find_boxes(text)
    first = len(boxes) - 1
    while first > 0 and boxes[first].content and boxes[first - 1].content:
        gap = text[boxes[first - 1].end : boxes[first].start]
        is_part = is_reference and "\n\n" not in gap and not CORRECTION.search(gap)
        if not is_part and not _lists(gap, is_single):
            break
        first -= 1
    return boxes[first:]


def joined(boxes: list[Box]) -> str:
    """The contents of boxes as one answer, with commas between them and no repeats."""
    return ", ".join(dict.fromkeys([box.content for box in boxes])) if boxes else ""


def _lists(gap: str, is_single: bool) -> bool:
    if len(gap) > MAX_GAP_CHARS or CORRECTION.search(gap):
        return False
    words = _MARKUP.sub(" ", gap)
    if _LAYOUT.fullmatch(words):
        return True
    if _ADDS_A_SENTENCE.search(words):
        return not _INFERS.search(re.sub("(?i)answer", "", words))
    if is_single and not _BARE_JOINT.fullmatch(words):
        return False
    return bool(_ADDS.search(words)) and not (_BREAK.search(words) or _INFERS.search(words))


def _content(text: str, start: int) -> tuple[str, int]:
    if not text.startswith("{", start):
        bare = _BARE.findall(text[start : start + 100])[0]
        return bare.rstrip("."), start + len(bare)
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[start + 1 : brace.start()], brace.end()
    return "", len(text)
