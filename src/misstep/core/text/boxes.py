"""Where a text boxes an answer, and which boxes belong to one answer."""

import re
from dataclasses import dataclass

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
# The words of correction live here, and not in `tasks.wording`, since this layer needs them too.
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


@dataclass(frozen=True, slots=True)
class Box:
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
    return ", ".join(dict.fromkeys(box.content for box in boxes))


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
