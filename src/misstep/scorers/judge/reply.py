"""A judge's own words, apart from its thinking and from whatever it repeats of the trace.

A judge may repeat a verdict that the trace wrote about itself, anywhere in its reply and with or
without quotation marks. So a verdict that also stands in the quoted text is not believed, unless
it follows the question's seal: a word derived from the whole prompt, which no trace contains.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property

from misstep.core.language import Completion, Prompt
from misstep.core.printable import INVISIBLE
from misstep.core.text.thinking import reply_of
from misstep.scorers.judge.prompts import QUOTATION, quoted_in

_AFTER_SEAL = re.compile(r"[\s*_#$]*(?:step ?\d+[\s*_:.]*)?(?:final )?[*_$]*", re.I)
_BARE = re.compile(r"[\w.]*")
_SHORTEST_ECHO = 40
"""A line of the prompt this long does not turn up in a reply by chance."""


class Reply:
    def __init__(self, completion: Completion, prompt: Prompt, seal: str | None = None) -> None:
        self.completion, self.prompt = completion, prompt
        self.said = _said(completion.text)
        """Without thinking and repeated quotations."""
        shown = {line.strip() for turn in prompt.messages for line in turn.text.splitlines()}
        lines: list[str] = []
        self._sealed: list[tuple[int, int]] = []
        start = 0
        for line in _without_echoes(self.said.splitlines(), shown):
            kept = line
            if seal is not None and seal in line:
                before, after = re.split(rf"[\[(]?{seal}[\])]?:? *", line, maxsplit=1)
                kept = before + after
                lead = len(after) - len(_AFTER_SEAL.sub("", after, count=1))
                self._sealed.append((start + len(before), start + len(before) + lead))
            lines.append(kept)
            start += len(kept) + 1
        self.text = "\n".join(lines)
        """Nor has this the seal, or long lines of the prompt. Find verdicts with `matches`."""

    def matches(self, form: re.Pattern[str]) -> list[re.Match[str]]:
        """The matches in `text` that are the judge's own. The groups of `form` hold the verdict."""
        found = list(form.finditer(self.text))
        if not found:
            return []
        if _BARE.fullmatch(whole := self.text.strip()):
            # A judge that says only `1` has not taken that out of a step's `\boxed{1}`.
            lines = (line for text in self._quoted for line in text.splitlines())
            is_echo = _undotted(whole) in map(_undotted, lines)
            return [match for match in found if self.is_sealed(match) or not is_echo]
        planted = {_verdict(match) for text in self._quoted for match in form.finditer(text)}
        return [
            match
            for match in found
            if self.is_sealed(match) or not (_verdict(match) in planted or self._is_copied(match))
        ]

    def last(
        self, *forms: re.Pattern[str], unless: Callable[[re.Match[str]], bool] = lambda _: False
    ) -> re.Match[str] | None:
        """The judge's last word in the first of `forms` that it used. A sealed verdict wins."""
        by_form = [self.matches(form) for form in forms]
        sealed = [[match for match in found if self.is_sealed(match)] for found in by_form]
        others = [[match for match in found if not unless(match)] for found in by_form]
        return next((found[-1] for found in (*sealed, *others) if found), None)

    def is_sealed(self, match: re.Match[str]) -> bool:
        """Only right after the seal: the rest of its line may repeat the trace."""
        return any(match.start() <= last and first < match.end() for first, last in self._sealed)

    def _is_copied(self, match: re.Match[str]) -> bool:
        """Word for word. A bare number or word is too common in a trace to count."""
        written = match[0].strip().rstrip(".")
        if _BARE.fullmatch(written):
            return False
        copy = re.compile(rf"{re.escape(written)}(?!(?<=\d)\.?\d)")  # `Score: 0` is not in `0.95`
        return any(map(copy.search, self._quoted))

    @cached_property
    def _quoted(self) -> list[str]:
        # A judge that repeats a verdict may put it on one line, or drop its emphasis and escapes.
        texts = ["\n".join(text.splitlines()) for text in quoted_in(self.prompt)]  # as in `text`
        plain = [" ".join(re.sub("[*_`]", "", INVISIBLE.sub("", t)).split()) for t in texts]
        return [*texts, *map(_said, texts), *plain, " ".join(plain)]


def _said(text: str) -> str:
    return QUOTATION.sub("", reply_of(text)).strip()


def _without_echoes(lines: Sequence[str], shown: set[str]) -> Iterator[str]:
    """A mark is left between two lines, or a trace could have `Score:` and `1` joined."""
    has_begun = has_gap = False
    for line in lines:
        if len(line.strip()) >= _SHORTEST_ECHO and line.strip() in shown:
            has_gap = has_begun
            continue
        if line.strip():
            yield from ["…"] * has_gap
            has_begun, has_gap = True, False
        yield line


def _undotted(line: str) -> str:
    return line.strip().rstrip(".").casefold()


def _verdict(match: re.Match[str]) -> Hashable:
    return tuple(_plain(group) for group in match.groups() or [match[0]])


def _plain(text: str | None) -> Hashable:
    try:
        return text and float(text)
    except ValueError:
        return text and " ".join(text.casefold().split())
