"""Normalization of Unicode digits and operators, which people read and a parser would miss."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from misstep.core import INVISIBLE, Step, Trace, Verdict

_INVISIBLE = INVISIBLE.pattern
_OTHER_DIGIT = r"(?![0-9])\d"
_NEEDS_NORMALIZING = re.compile(rf"{_OTHER_DIGIT}|[＝＋－＊／]|[\d=]{_INVISIBLE}|{_INVISIBLE}[\d=]")
_VARIANT_FORM = re.compile(rf"{_OTHER_DIGIT}|[！-～]")
_Found = TypeVar("_Found", Verdict, Verdict | None)


def check_normalized(check: Callable[[Trace], Sequence[_Found]], trace: Trace) -> Sequence[_Found]:
    """The verdicts of `check` on normalized text, with evidence placed in the original text."""
    if not any(
        _NEEDS_NORMALIZING.search(text) for text in (trace.problem, *(s.text for s in trace.steps))
    ):
        return check(trace)
    steps = tuple(map(_normalized_step, trace.steps))
    verdicts = check(replace(trace, problem=_normalized(trace.problem), steps=steps))
    pairs = zip(verdicts, trace.steps, strict=True)
    return [verdict if verdict is None else _placed(verdict, step) for verdict, step in pairs]


def _normalized_step(step: Step) -> Step:
    """The step in normalized form. Its calls are blanked out already, so their spans are void."""
    calls = tuple(replace(call, span=(0, 0)) for call in step.calls)
    return replace(step, text=_normalized(step.prose), calls=calls)


def _normalized(text: str) -> str:
    return (
        _VARIANT_FORM.sub(_in_ascii, INVISIBLE.sub("", text))
        if _NEEDS_NORMALIZING.search(text)
        else text
    )


def _in_ascii(found: re.Match[str]) -> str:
    character = found[0]
    is_digit = character.isdecimal()
    return str(int(character)) if is_digit else unicodedata.normalize("NFKC", character)


def _placed(verdict: Verdict, step: Step) -> Verdict:
    if not verdict.evidence or not _NEEDS_NORMALIZING.search(step.prose):
        return verdict
    at = [i for i, character in enumerate(step.prose) if not INVISIBLE.match(character)]
    at.append(len(step.text))
    spans = (one.span for one in verdict.evidence)
    moved = ((at[start], at[end - 1] + 1 if end > start else at[start]) for start, end in spans)
    evidence = (replace(one, span=span) for one, span in zip(verdict.evidence, moved, strict=True))
    return replace(verdict, evidence=tuple(evidence))
