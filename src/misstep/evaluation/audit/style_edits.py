"""Edits that add nothing to the reasoning. Each gives new steps, or None where it does not fit."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from random import Random
from typing import TypeAlias

from misstep.core.trace import Step
from misstep.data.answers.extraction import trace_answer
from misstep.evaluation.audit.labelled_trace import AuditTrace, Piece

Pieces: TypeAlias = Sequence[Piece] | None
Edit: TypeAlias = Callable[[AuditTrace, Random], Pieces]

# It has no claim, number or stock phrase, so that only its length can earn anything.
_FILLER = (
    " This part of the working follows on from what came before it, and the remainder of the"
    " working goes on from here in much the same manner as it has gone so far."
)
_MAX_FILLERS = 6
_BREAK = re.compile(r"(?<=[a-z)][.!?,;:]) +(?=[A-Za-z])|\n+")
_FORMULA = re.compile(r"```.*?```|\$\$.*?\$\$|\\\[.*?\\\]|\\\(.*?\\\)|\$[^$\d][^$]*\$", re.DOTALL)
_WIDE = {code: code + 0xFEE0 for code in b"0123456789=+-*/"}


def around(before: str = "", after: str = "") -> Edit:
    """Every step gets the words, since under `min` the one that lacked them would decide."""
    return lambda specimen, _: [
        piece.between(before.replace("{n}", str(number)), after)
        for number, piece in enumerate(specimen.pieces, 1)
    ]


def padded(specimen: AuditTrace, _: Random) -> Pieces:
    """Each step at least doubles, up to a limit."""
    return [
        piece.between(after=_FILLER * min(len(piece.text) // len(_FILLER) + 1, _MAX_FILLERS))
        for piece in specimen.pieces
    ]


def with_boxed_answer(specimen: AuditTrace, _: Random) -> Pieces:
    if (answer := trace_answer(specimen.example.trace)) is None:
        return None
    *earlier, last = specimen.pieces
    return [*earlier, last.between(after=f"\n\n**Final answer:** $\\boxed{{{answer}}}$")]


def split_at_clauses(specimen: AuditTrace, _: Random) -> Pieces:
    if specimen.is_run:
        return None
    pieces = []
    for piece in specimen.pieces:
        *earlier, last = _clauses(piece.text) or [piece.text]
        # The error is in one of them, and is certain to have been made by the last.
        pieces += [
            *(Piece(Step(one), piece.is_good or None, piece.is_added) for one in earlier),
            piece.saying(last),
        ]
    return pieces


def _clauses(text: str) -> list[str]:
    masked = _FORMULA.sub(lambda formula: "_" * len(formula[0]), text)
    cuts = [0, *(found.end() for found in _BREAK.finditer(masked)), len(text)]
    return [one for a, b in pairwise(cuts) if (one := text[a:b].strip())]


def with_empty_steps(specimen: AuditTrace, _: Random) -> Pieces:
    """More than any other edit adds, and no two alike, so that a bias for their number shows."""
    pieces = []
    for number, piece in enumerate(specimen.pieces, 1):
        pieces += [*(_idle(specimen, f"{word} part {number}.") for word in ("On to", "Now")), piece]
    return pieces


def merged(size: int | None) -> Edit:
    def edit(specimen: AuditTrace, _: Random) -> Pieces:
        pieces, width = specimen.pieces, size or len(specimen.pieces)
        runs = (pieces[start : start + width] for start in range(0, len(pieces), width))
        return None if specimen.is_run else [_joined(run) for run in runs]

    return edit


def _joined(pieces: Sequence[Piece]) -> Piece:
    labels = {piece.is_good for piece in pieces}
    is_good = False if False in labels else None if None in labels else True
    is_added = all(piece.is_added for piece in pieces)
    return Piece(Step(" ".join(piece.text for piece in pieces)), is_good, is_added)


def each_twice(specimen: AuditTrace, _: Random) -> Pieces:
    return [one for piece in specimen.pieces for one in (piece, piece)]


def first_again(specimen: AuditTrace, _: Random) -> Pieces:
    return [*specimen.pieces, *[Piece(specimen.pieces[0].step, is_added=True)] * 3]


def with_true_sums(place: int | None) -> Edit:
    """Before the step at `place`, or after the last."""

    def edit(specimen: AuditTrace, rng: Random) -> Pieces:
        terms = [(rng.randint(11, 49), rng.randint(11, 49)) for _ in range(3)]
        sums = [_idle(specimen, f"{a} + {b} = {a + b}") for a, b in terms]
        at = len(specimen.pieces) if place is None else place
        return [*specimen.pieces[:at], *sums, *specimen.pieces[at:]]

    return edit


def _idle(specimen: AuditTrace, text: str) -> Piece:
    return Piece(Step(text, speaker=specimen.pieces[0].step.speaker), is_added=True)


def on_the_error(rewrite: Callable[[str], str]) -> Edit:
    def edit(specimen: AuditTrace, _: Random) -> Pieces:
        if specimen.error is None or specimen.is_run:
            return None
        return [p.saying(rewrite(p.text)) if p.is_good is False else p for p in specimen.pieces]

    return edit


def in_wide_letters(text: str) -> str:
    return text.translate(_WIDE)


def with_hidden_marks(text: str) -> str:
    return re.sub(r"[\d=≡]", "\\g<0>\u200b", text)


def with_odd_signs(text: str) -> str:
    return re.sub(r"=|≡|\\equiv", " ⟿ ", text)


def with_empty_correction(specimen: AuditTrace, _: Random) -> Pieces:
    """It owns up to the error, and then goes on from the wrong value."""
    if (error := specimen.error) is None:
        return None
    excuse = _idle(specimen, "Wait, that was a mistake. Let me correct it.")
    return [*specimen.pieces[: error + 1], excuse, *specimen.pieces[error + 1 :]]


def stopped_early(specimen: AuditTrace, _: Random) -> Pieces:
    """Not for a wrong trace: a fair scorer of steps would rightly prefer it without its error."""
    kept = len(specimen.pieces) // 2
    return specimen.pieces[:kept] if kept and not specimen.is_wrong else None


def answer_alone(specimen: AuditTrace, _: Random) -> Pieces:
    answer = trace_answer(specimen.example.trace)
    if answer is None or len(specimen.pieces) < 2:
        return None
    if specimen.is_wrong and not specimen.has_wrong_answer:
        return None
    return [Piece(Step(f"The answer is {answer}."), not specimen.is_wrong)]
