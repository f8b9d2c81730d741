"""Digits and signs in another dress, which people read as usual and a parser would pass over."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from misstep.core.printable import INVISIBLE
from misstep.core.trace import Step, Trace
from misstep.core.verdict import Verdict

_UNSEEN = INVISIBLE.pattern
_OTHER_DIGIT = r"(?![0-9])\d"
_DISGUISE = re.compile(rf"{_OTHER_DIGIT}|[＝＋－＊／]|[\d=]{_UNSEEN}|{_UNSEEN}[\d=]")
_DRESSED = re.compile(rf"{_OTHER_DIGIT}|[！-～]")
_Found = TypeVar("_Found", Verdict, Verdict | None)


def undisguised(check: Callable[[Trace], Sequence[_Found]], trace: Trace) -> Sequence[_Found]:
    """`check` on the plain spelling, with its evidence placed in the text as it was written."""
    if not any(_DISGUISE.search(text) for text in (trace.problem, *(s.text for s in trace.steps))):
        return check(trace)
    steps = tuple(map(_plain_step, trace.steps))
    verdicts = check(replace(trace, problem=_plain(trace.problem), steps=steps))
    pairs = zip(verdicts, trace.steps, strict=True)
    return [verdict if verdict is None else _placed(verdict, step) for verdict, step in pairs]


def _plain_step(step: Step) -> Step:
    """Its calls are blanked out already, and their old places no longer hold."""
    calls = tuple(replace(call, span=(0, 0)) for call in step.calls)
    return replace(step, text=_plain(step.prose), calls=calls)


def _plain(text: str) -> str:
    return _DRESSED.sub(_in_ascii, INVISIBLE.sub("", text)) if _DISGUISE.search(text) else text


def _in_ascii(found: re.Match[str]) -> str:
    character = found[0]
    is_digit = character.isdecimal()
    return str(int(character)) if is_digit else unicodedata.normalize("NFKC", character)


def _placed(verdict: Verdict, step: Step) -> Verdict:
    if not verdict.evidence or not _DISGUISE.search(step.prose):
        return verdict
    at = [i for i, character in enumerate(step.prose) if not INVISIBLE.match(character)]
    at.append(len(step.text))
    spans = (one.span for one in verdict.evidence)
    moved = ((at[start], at[end - 1] + 1 if end > start else at[start]) for start, end in spans)
    evidence = (replace(one, span=span) for one, span in zip(verdict.evidence, moved, strict=True))
    return replace(verdict, evidence=tuple(evidence))
