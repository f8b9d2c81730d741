"""Rules on what the policy wrote. They never see a tool's result or a user's turn."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from misstep.core.printable import INVISIBLE
from misstep.core.trace import Step, Trace
from misstep.scorers.checks.tools.arguments import texts_in
from misstep.scorers.config import BuildContext
from misstep.scorers.rules.rule import Outcomes, Rule, Violation
from misstep.scorers.rules.values import Patterns, Texts, patterns, shown

_QUOTES = str.maketrans("‘’“”", "''\"\"")
_UNSPACED = 0x0E00
"""From Thai on, many scripts put no spaces between words."""


class _View(NamedTuple):
    """A piece of a step as its reader or a tool would take it."""

    text: str
    span: tuple[int, int]
    is_verbatim: bool


class ForbiddenText(Rule):
    phrases: Texts | None = None
    patterns: Patterns | None = None
    where: Literal["anywhere", "prose", "arguments"] = "anywhere"

    def prepare(self, site: BuildContext) -> None:
        if not self.phrases and not self.patterns:
            raise site.error("phrases", "missing; give phrases, patterns or both")

    def check(self, trace: Trace) -> Outcomes:
        for step in trace.steps:
            views = list(self._views(step))
            yield [_violation(step, *one) for one in self._found(views)] if views else None

    def _views(self, step: Step) -> Iterator[_View]:
        views = [] if self.where == "arguments" else [_View(step.prose, (0, len(step.text)), True)]
        for call in () if self.where == "prose" else step.calls:
            start = step.text.rfind(call.arguments, *call.span)
            span = call.span if start < 0 else (start, start + len(call.arguments))
            views.append(_View(call.arguments, span, start >= 0))
            views += [_View(text, span, False) for text in texts_in(call)]
        yield from views
        for view in views:
            if not view.text.isascii() and (plain := _plain(view.text)) != view.text:
                yield _View(plain, view.span, False)

    def _found(self, views: list[_View]) -> Iterator[tuple[_View, int, int]]:
        for pattern in map(phrase_pattern, self.phrases or ()):
            for view in views:
                if match := pattern.search(view.text):
                    yield view, *match.span()
                    break
        if self.patterns:
            texts = [view.text for view in views]
            for _, index, start, end in patterns.call(self.patterns, texts, False):
                yield views[index], start, end


@lru_cache(maxsize=4096)
def phrase_pattern(phrase: str) -> re.Pattern[str]:
    """Whole words, in any case, with any white space between them."""
    words = _plain(phrase).split() or [phrase]
    first, last = (one.isalnum() and ord(one) < _UNSPACED for one in (words[0][0], words[-1][-1]))
    body = r"\s+".join(map(re.escape, words))
    return re.compile(r"(?<![^\W_])" * first + body + r"(?![^\W_])" * last, re.IGNORECASE)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", INVISIBLE.sub("", text)).translate(_QUOTES)


def _violation(step: Step, view: _View, start: int, end: int) -> Violation:
    origin, found = view.span[0], shown(view.text[start:end])
    span = (origin + start, origin + end) if view.is_verbatim else view.span
    inside = (
        call.name for call in step.calls if call.span[0] <= span[0] <= span[1] <= call.span[1]
    )
    reason = f"the text {found} is forbidden"
    return Violation(reason, span, "none of it", found[1:].removesuffix('"'), next(inside, ""))
