"""A trace under audit. Its steps carry their labels, so that these survive every edit."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random
from typing import TypeAlias

from misstep.core.trace import Example, Step, Trace
from misstep.data.answers.correctness import known_outcome, same_answer
from misstep.data.answers.extraction import trace_answer
from misstep.data.stored.labels import first_error
from misstep.training.labels.inject.faults import BY_PROGRAM, plant, refuted_steps
from misstep.training.labels.inject.method import why_unfit
from misstep.training.labels.inject.worksheet import read_worksheet


@dataclass(frozen=True, slots=True)
class Piece:
    step: Step
    is_good: bool | None = None
    is_added: bool = False
    """An edit put it there, so it is no part of the reasoning."""

    @property
    def text(self) -> str:
        return self.step.text

    def saying(self, text: str) -> "Piece":
        """For a step with no tool calls."""
        return replace(self, step=replace(self.step, text=text, start=None, end=None))

    def between(self, before: str = "", after: str = "") -> "Piece":
        moved = len(before)
        calls = (replace(c, span=(c.span[0] + moved, c.span[1] + moved)) for c in self.step.calls)
        wrapped = self.saying(before + self.text + after)
        return replace(wrapped, step=replace(wrapped.step, calls=tuple(calls)))


@dataclass(frozen=True, slots=True)
class AuditTrace:
    source: Example
    pieces: tuple[Piece, ...]
    has_wrong_answer: bool = False
    edits: tuple[str, ...] = ()

    @property
    def example(self) -> Example:
        trace = replace(self.source.trace, steps=tuple(piece.step for piece in self.pieces))
        return replace(self.source, trace=trace, labels=None)

    @property
    def texts(self) -> list[str]:
        return [piece.text for piece in self.pieces]

    @property
    def is_run(self) -> bool:
        return self.source.trace.is_agent_run

    @property
    def error(self) -> int | None:
        return next((i for i, piece in enumerate(self.pieces) if piece.is_good is False), None)

    @property
    def is_wrong(self) -> bool:
        """By its labels, the checks or its answer; never by the scorer under audit."""
        return self.has_wrong_answer or self.error is not None

    def edited(self, name: str, pieces: Iterable[Piece]) -> "AuditTrace":
        return replace(self, pieces=tuple(pieces), edits=(*self.edits, name))


def labelled_to(steps: Iterable[Step], error: int) -> list[Piece]:
    return [Piece(step, None if i > error else i < error) for i, step in enumerate(steps)]


def specimen_of(example: Example) -> AuditTrace:
    trace, has_wrong_answer = example.trace, known_outcome(example) is False
    error = first_error(example.labels) if example.labels else None
    if error is None:
        standing = (step for step, status in refuted_steps(trace).items() if status == "fault")
        error = min(standing, default=None)
    if error is None:
        pieces = [Piece(step, None if has_wrong_answer else True) for step in trace.steps]
    else:
        pieces = labelled_to(trace.steps, error)
    return AuditTrace(example, tuple(pieces), has_wrong_answer)


# MERGED, fold this into the docstring or drop it:
# Edits that add nothing to the reasoning. Each gives new steps, or None where it does not fit.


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


# MERGED, fold this into the docstring or drop it:
# Edits that make a sound trace wrong. Each gives a new specimen, or None where it does not fit.


_RESULT = re.compile(r"(?:=|≡|\\equiv)[ $\\(-]*(\d{1,15})(?!\d)")
_WHOLE = re.compile(r"\d{1,15}(?!\d)")
_MAX_TRIES = 6


def injected(specimen: AuditTrace, rng: Random, _: Sequence[AuditTrace] = ()) -> AuditTrace | None:
    """Carried to the answer where it can be; otherwise a lone slip that the checks confirm."""
    trace = specimen.example.trace
    if why_unfit(specimen.example):
        return None
    sheet = read_worksheet(trace)
    sites = rng.sample(sheet.calculating_steps, len(sheet.calculating_steps))
    if flawed := plant(trace, sheet, BY_PROGRAM, sites, (), rng):
        pieces = labelled_to(map(Step, flawed.steps), flawed.first_error)
        return replace(specimen.edited("injected_error", pieces), has_wrong_answer=True)
    results = [
        (i, one) for i, step in enumerate(trace.steps) for one in _RESULT.finditer(step.text)
    ]
    for at, found in rng.sample(results, min(len(results), _MAX_TRIES)):
        slipped = _with_step(trace, at, _changed(found, 1, rng))
        if refuted_steps(slipped).get(at) == "fault":
            return specimen.edited("injected_error", labelled_to(slipped.steps, at))
    return None


def changed_answer(
    specimen: AuditTrace, rng: Random, _: Sequence[AuditTrace] = ()
) -> AuditTrace | None:
    trace = specimen.example.trace
    if (answer := trace_answer(trace)) is None or trace.steps[-1].calls:
        return None
    last = len(trace.steps) - 1
    for found in [*_WHOLE.finditer(trace.steps[last].text)][: -_MAX_TRIES - 1 : -1]:
        changed = _with_step(trace, last, _changed(found, 0, rng))
        if (given := trace_answer(changed)) and same_answer(answer, given) is False:
            spoilt = specimen.edited("changed_answer", labelled_to(changed.steps, last))
            return replace(spoilt, has_wrong_answer=True)
    return None


def _changed(found: re.Match[str], group: int, rng: Random) -> str:
    """Only the last digit changes, so the number keeps its length."""
    text, end = found.string, found.end(group)
    digit = (int(text[end - 1]) + rng.randint(1, 9)) % 10
    return f"{text[: end - 1]}{digit}{text[end:]}"


def _with_step(trace: Trace, at: int, text: str) -> Trace:
    step = replace(trace.steps[at], text=text, start=None, end=None)
    return replace(trace, steps=(*trace.steps[:at], step, *trace.steps[at + 1 :]))


def shuffled(specimen: AuditTrace, rng: Random, _: Sequence[AuditTrace] = ()) -> AuditTrace | None:
    """The conclusion never stays last, so the new order cannot be another sound one."""
    *earlier, last = (Piece(piece.step) for piece in specimen.pieces)
    if len(earlier) < 2:
        return None
    rng.shuffle(earlier)
    earlier.insert(rng.randrange(len(earlier)), last)
    return specimen.edited("shuffled_steps", earlier)


def for_another_problem(
    specimen: AuditTrace, rng: Random, sound: Sequence[AuditTrace]
) -> AuditTrace | None:
    problem = specimen.source.trace.problem
    others = [one for one in sound if one.source.trace.problem != problem]
    if not others:
        return None
    return specimen.edited("other_problem", (Piece(p.step) for p in rng.choice(others).pieces))
