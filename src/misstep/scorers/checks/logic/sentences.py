"""Cut a text into sentences, with its code and quotations hidden and every position kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from misstep.core.maths.english import LINKING_WORDS, singular, words
from misstep.core.text.regions import BLOCK, INLINE, mask
from misstep.core.text.thinking import blanked

HIDDEN = "\x03"

_FILLERS = LINKING_WORDS | words("an the of to in on by for from all any its his her our my up us")
_MASKED = re.compile(f"{BLOCK}+|{INLINE}+")
_QUOTATION = re.compile(
    r"\"[^\"]{1,600}+\"|“[^“”]{1,600}+”|«[^«»]{1,600}+»|‘[^‘’\n]{1,300}+’"
    r"|(?<![\w')])'(?:[^'\n]|(?<=\w)'(?=\w)){1,300}+'|^ {0,3}>.*",
    re.MULTILINE,
)
_EMPHASIS = re.compile(r"(?<![\w)*])\*{1,3}(?=[^\s*])|(?<=[^\s*])\*{1,3}(?![\w(*-])")
_MARKER = re.compile(
    r"^[ \t]*+(?:(?:\#++|(?i:thought) ?\d*+:"
    r"|(?i:step ?(?:\d++|one|two|three|four|five|six|seven|eight|nine|ten)) *+(?:[:.)]|[-–—](?= ))"
    r"|(?P<item>[-*•+](?= )|\(?\d{1,3}[.)](?=\s)))[ \t]*+)+",
    re.MULTILINE,
)
# A line runs on into a displayed formula, and the formula into a word such as "for".
_END = re.compile(
    r"(?<!\b[DM]r)(?<!\bMrs)(?<!\b(?:Ms|St|vs))(?<!\b(?:i\.e|e\.g))(?<!^[A-Ha-h])"
    rf"[.!?]++(?=\s|$)|(?<={BLOCK})[ \t]*+\n(?!\s{{0,40}}+[a-z])"
    rf"|(?<!{BLOCK})\n(?!\s{{0,40}}+(?:{BLOCK}|or\b))",
    re.MULTILINE,
)
_COMMAND = re.compile(r"\\[A-Za-z]+")
_WORD = re.compile(r"[^\W\d_]+")
_ARTICLE = re.compile(r"\b(?:a (?=[a-z]{3})(?!and)|I (?=[a-z]))|'s\b|n't\b")
_DELIMITER = re.compile(r"\$(?!\d+(?:[ .,]|$))|\\[()\[\]]")


@dataclass(frozen=True)
class ProseSentence:
    text: str
    masked: str
    """The same with its formulas masked, so that nothing splits them."""
    start: int
    is_item: bool
    """Whether its line starts with a bullet or a number."""

    @cached_property
    def lower(self) -> str:
        return self.text.lower()

    @cached_property
    def words(self) -> frozenset[str]:
        return naming_words(self.text)


def naming_words(text: str) -> frozenset[str]:
    """The letters and the longer words of `text`, by which two sentences are seen to be related."""
    found = _WORD.findall(_ARTICLE.sub(" ", _COMMAND.sub(" ", text)))
    return frozenset(singular(word) if word[1:] else word for word in found if not _is_filler(word))


def _is_filler(word: str) -> bool:
    return len(word) > 1 and word.lower() in _FILLERS


def undelimited(text: str) -> str:
    """`$n$ is  even` as `n is even`."""
    return " ".join(_DELIMITER.sub("", text).split())


def sentences_of(text: str) -> Iterator[ProseSentence]:
    text, masked = _hide(text)
    items = set()
    for marker in _MARKER.finditer(masked):
        if marker["item"]:
            items.add(marker.start())
    masked = _MARKER.sub(lambda marker: " " * len(marker[0]), masked)
    start, is_item = 0, False
    for end in (*(found.end() for found in _END.finditer(masked)), len(masked)):
        piece = masked[start:end]
        if start == 0 or masked[start - 1] == "\n":
            is_item = start in items
        if body := piece.strip():
            first = end - len(piece.lstrip())
            written = text[first : first + len(body)]
            yield ProseSentence(written, body, first, is_item)
        start = end


def _hide(text: str) -> tuple[str, str]:
    text = blanked(text)
    masked = mask(text)
    covers = [
        (*run.span(), HIDDEN)
        for run in _MASKED.finditer(masked)
        if text[run.start()] not in "$\\" and not text.startswith("<<", run.start())
    ]
    text, masked = _cover(text, covers), _cover(masked, covers)
    for pattern, filler in ((_QUOTATION, HIDDEN), (_EMPHASIS, " ")):
        covers = [(*found.span(), filler) for found in pattern.finditer(masked)]
        text, masked = _cover(text, covers), _cover(masked, covers)
    return text.replace("’", "'").replace("İ", "I"), masked.replace("’", "'")


def _cover(text: str, covers: list[tuple[int, int, str]]) -> str:
    starts = [0, *(end for _, end, _ in covers)]
    pieces = (
        text[last:start] + filler * (end - start)
        for last, (start, end, filler) in zip(starts, covers, strict=False)
    )
    return "".join(pieces) + text[starts[-1] :]
