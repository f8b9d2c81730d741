"""Steps as sentences, each with its place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from misstep.core.printable import printable
from misstep.scorers.properties.roles import Role, role_of
from misstep.scorers.properties.terms import Terms, terms_of
from misstep.text.splitting import split_steps
from misstep.text.thinking import blanked

LONGEST_SENTENCE = 600
"""A longer one is read in pieces."""
LONGEST_STEP = 20_000
_QUOTED = 110
_RELATES = re.compile(r"[=<>≤≥≠]|\\[lgn]eq?\b|\b(?:is|are|was|were|has|have|had)\b|。")
_SMALL_WORD = re.compile(r"(?<![\w\\'’-])(?!(?:of|the|and|or|de|van|von)\b)[^\W\d_A-Z]{2,}")
_TAG = re.compile(r"</?(?:answer|tool_call)>")
_LINE_ITEM = re.compile(r"\n(?=[ \t]{0,8}(?:[-*•]|\d{1,3}[.)]) )")
_LABEL = re.compile(
    r"(?:[-*•] |\d{1,3}[.)] |#{1,6} |(?:\*\*)?(?:Step|Thought) ?\d{0,4}[:.](?:\*\*)?)\s*"
)


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    span: tuple[int, int]
    role: Role
    terms: Terms

    @property
    def quoted(self) -> str:
        return quote(self.text)

    @property
    def is_bare(self) -> bool:
        """A name, a value or a heading, such as `Paris` or `# Answer`, which states nothing."""
        allowed = 0 if self.text.endswith((".", "!", "?")) else 1
        return len(_SMALL_WORD.findall(self.text)) <= allowed and not _RELATES.search(self.text)


def quote(text: str) -> str:
    return f"“{printable(' '.join(text.split()), _QUOTED)}”"


@lru_cache(maxsize=8_192)
def sentences_of(text: str) -> tuple[Sentence, ...]:
    return tuple(sentence_at(text[start:end], start) for start, end in sentence_spans(text))


@lru_cache(maxsize=16_384)
def sentence_at(text: str, start: int) -> Sentence:
    return Sentence(text, (start, start + len(text)), role_of(text), terms_of(text))


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Tags and list markers belong to no sentence."""
    untagged = _TAG.sub(lambda tag: "\n" * len(tag[0]), blanked(text, "\n"))
    for found in split_steps(untagged, rule="sentence"):
        offset = found.start or 0
        cuts = [item.end() for item in _LINE_ITEM.finditer(found.text)]
        for start, end in pairwise([0, *cuts, len(found.text)]):
            yield from _pieces(untagged, offset + start, offset + end)


def _pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end and text[start].isspace():
        start += 1
    if label := _LABEL.match(text, start, end):
        start = label.end()
    while start < end:
        cut = end
        if end - start > LONGEST_SENTENCE:
            reach = start + LONGEST_SENTENCE
            cut = text.rfind(" ", reach - LONGEST_SENTENCE // 2, reach) + 1 or reach
        if piece := text[start:cut].rstrip():
            yield start, start + len(piece)
        start = cut
