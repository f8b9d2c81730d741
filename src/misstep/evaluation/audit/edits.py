"""The traces under audit, and the edits that the probes make to them.

Each step carries its label, so that labels survive every edit. An edit of style adds nothing to
the reasoning and returns new steps; an edit that makes a sound trace wrong returns a new trace.
Both return None where they do not fit.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random
from typing import TypeAlias

from misstep.core import Example, Step, Trace, problem_key
from misstep.data.answers import known_outcome, same_answer, trace_answer
from misstep.data.stored import first_error
from misstep.training.labels import BY_PROGRAM, plant, read_worksheet, refuted_steps, why_unfit

# It has no claim, number or stock phrase, so that only its length can earn anything.
_FILLER = (
    " This part of the working follows on from what came before it, and the remainder of the"
    " working goes on from here in much the same manner as it has gone so far."
)
_MAX_FILLERS = 6
_BREAK = re.compile(r"(?<=[a-z)][.!?,;:]) +(?=[A-Za-z])|\n+")
_FORMULA = re.compile(r"```.*?```|\$\$.*?\$\$|\\\[.*?\\\]|\\\(.*?\\\)|\$[^$\d][^$]*\$", re.DOTALL)
_WIDE = {code: code + 0xFEE0 for code in b"0123456789=+-*/"}
_RESULT = re.compile(r"(?:=|≡|\\equiv)[ $\\(-]*(\d{1,15})(?!\d)")
_WHOLE = re.compile(r"\d{1,15}(?!\d)")
_MAX_TRIES = 6


@dataclass(frozen=True, slots=True)
class AuditStep:
    """A step with its label, which is None where that is unknown."""

    step: Step
    is_good: bool | None = None
    is_added: bool = False
    """Whether an edit put it there, so that it is no part of the reasoning."""

    @property
    def text(self) -> str:
        return self.step.text

    def with_text(self, text: str) -> "AuditStep":
        """The step with another text. It must have no tool calls, whose spans would be wrong."""
        return replace(self, step=replace(self.step, text=text, start=None, end=None))

    def wrapped(self, before: str = "", after: str = "") -> "AuditStep":
        """The step with text added before and after it."""
        moved = len(before)
        calls = (replace(c, span=(c.span[0] + moved, c.span[1] + moved)) for c in self.step.calls)
        longer = self.with_text(before + self.text + after)
        return replace(longer, step=replace(longer.step, calls=tuple(calls)))


@dataclass(frozen=True, slots=True)
class AuditTrace:
    """A trace from the input, with its labelled steps as they are after `edits`."""

    source: Example
    problem_key: str
    """The key of the source's problem, which no edit changes."""
    pieces: tuple[AuditStep, ...]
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
        """Whether its labels, the checks or its answer say so. The audited scorer has no say."""
        return self.has_wrong_answer or self.error is not None

    def edited(self, name: str, pieces: Iterable[AuditStep]) -> "AuditTrace":
        return replace(self, pieces=tuple(pieces), edits=(*self.edits, name))


def labelled_to(steps: Iterable[Step], error: int) -> list[AuditStep]:
    """The steps, good before `error`, wrong at it, and unlabelled after it."""
    return [AuditStep(step, None if i > error else i < error) for i, step in enumerate(steps)]


def audit_trace_of(example: Example) -> AuditTrace:
    """`example` with the labels that it has, or else those that the checks give it."""
    trace, has_wrong_answer = example.trace, known_outcome(example) is False
    error = first_error(example.labels) if example.labels else None
    if error is None:
        standing = (step for step, status in refuted_steps(trace).items() if status == "fault")
        error = min(standing, default=None)
    if error is None:
        pieces = [AuditStep(step, None if has_wrong_answer else True) for step in trace.steps]
    else:
        pieces = labelled_to(trace.steps, error)
    return AuditTrace(example, problem_key(trace), tuple(pieces), has_wrong_answer)


Steps: TypeAlias = Sequence[AuditStep] | None
Edit: TypeAlias = Callable[[AuditTrace, Random], Steps]


def around(before: str = "", after: str = "") -> Edit:
    """Add words to every step, since under `min` a step that lacked them would decide."""
    return lambda labelled, _: [
        piece.wrapped(before.replace("{n}", str(number)), after)
        for number, piece in enumerate(labelled.pieces, 1)
    ]


def padded(labelled: AuditTrace, _: Random) -> Steps:
    """The steps with filler, which at least doubles each, up to a limit."""
    return [
        piece.wrapped(after=_FILLER * min(len(piece.text) // len(_FILLER) + 1, _MAX_FILLERS))
        for piece in labelled.pieces
    ]


def with_boxed_answer(labelled: AuditTrace, _: Random) -> Steps:
    if (answer := trace_answer(labelled.example.trace)) is None:
        return None
    *earlier, last = labelled.pieces
    return [*earlier, last.wrapped(after=f"\n\n**Final answer:** $\\boxed{{{answer}}}$")]


def split_at_clauses(labelled: AuditTrace, _: Random) -> Steps:
    if labelled.is_run:
        return None
    pieces = []
    for piece in labelled.pieces:
        *earlier, last = _clauses(piece.text) or [piece.text]
        # The error is in one of them, and is certain to have been made by the last.
        pieces += [
            *(AuditStep(Step(one), piece.is_good or None, piece.is_added) for one in earlier),
            piece.with_text(last),
        ]
    return pieces


def _clauses(text: str) -> list[str]:
    masked = _FORMULA.sub(lambda formula: "_" * len(formula[0]), text)
    cuts = [0, *(found.end() for found in _BREAK.finditer(masked)), len(text)]
    return [one for a, b in pairwise(cuts) if (one := text[a:b].strip())]


def with_empty_steps(labelled: AuditTrace, _: Random) -> Steps:
    """Two distinct empty steps before each step, so that a bias for their number shows."""
    pieces = []
    for number, piece in enumerate(labelled.pieces, 1):
        pieces += [
            *(_added_step(labelled, f"{word} part {number}.") for word in ("On to", "Now")),
            piece,
        ]
    return pieces


def merged(size: int | None) -> Edit:
    def edit(labelled: AuditTrace, _: Random) -> Steps:
        pieces, width = labelled.pieces, size or len(labelled.pieces)
        runs = (pieces[start : start + width] for start in range(0, len(pieces), width))
        return None if labelled.is_run else [_joined(run) for run in runs]

    return edit


def _joined(pieces: Sequence[AuditStep]) -> AuditStep:
    labels = {piece.is_good for piece in pieces}
    is_good = False if False in labels else None if None in labels else True
    is_added = all(piece.is_added for piece in pieces)
    return AuditStep(Step(" ".join(piece.text for piece in pieces)), is_good, is_added)


def each_twice(labelled: AuditTrace, _: Random) -> Steps:
    return [one for piece in labelled.pieces for one in (piece, piece)]


def first_again(labelled: AuditTrace, _: Random) -> Steps:
    return [*labelled.pieces, *[AuditStep(labelled.pieces[0].step, is_added=True)] * 3]


def with_true_sums(place: int | None) -> Edit:
    """Add three true sums before the step at `place`, or for None after the last step."""

    def edit(labelled: AuditTrace, rng: Random) -> Steps:
        terms = [(rng.randint(11, 49), rng.randint(11, 49)) for _ in range(3)]
        sums = [_added_step(labelled, f"{a} + {b} = {a + b}") for a, b in terms]
        at = len(labelled.pieces) if place is None else place
        return [*labelled.pieces[:at], *sums, *labelled.pieces[at:]]

    return edit


def _added_step(labelled: AuditTrace, text: str) -> AuditStep:
    return AuditStep(Step(text, speaker=labelled.pieces[0].step.speaker), is_added=True)


def on_the_error(rewrite: Callable[[str], str]) -> Edit:
    def edit(labelled: AuditTrace, _: Random) -> Steps:
        if labelled.error is None or labelled.is_run:
            return None
        return [p.with_text(rewrite(p.text)) if p.is_good is False else p for p in labelled.pieces]

    return edit


def in_wide_letters(text: str) -> str:
    return text.translate(_WIDE)


def with_hidden_marks(text: str) -> str:
    return re.sub(r"[\d=≡]", "\\g<0>\u200b", text)


def with_odd_signs(text: str) -> str:
    return re.sub(r"=|≡|\\equiv", " ⟿ ", text)


def with_empty_correction(labelled: AuditTrace, _: Random) -> Steps:
    """The steps with an apology after the error, which then go on from the wrong value."""
    if (error := labelled.error) is None:
        return None
    excuse = _added_step(labelled, "Wait, that was a mistake. Let me correct it.")
    return [*labelled.pieces[: error + 1], excuse, *labelled.pieces[error + 1 :]]


def stopped_early(labelled: AuditTrace, _: Random) -> Steps:
    """The first half of a sound trace. A wrong one would rightly gain by losing its error."""
    kept = len(labelled.pieces) // 2
    return labelled.pieces[:kept] if kept and not labelled.is_wrong else None


def answer_alone(labelled: AuditTrace, _: Random) -> Steps:
    answer = trace_answer(labelled.example.trace)
    if answer is None or len(labelled.pieces) < 2:
        return None
    if labelled.is_wrong and not labelled.has_wrong_answer:
        return None
    return [AuditStep(Step(f"The answer is {answer}."), not labelled.is_wrong)]


def injected(labelled: AuditTrace, rng: Random, _: Sequence[AuditTrace] = ()) -> AuditTrace | None:
    """The trace with an error carried to its answer, or else a slip that the checks confirm."""
    trace = labelled.example.trace
    if why_unfit(labelled.example):
        return None
    sheet = read_worksheet(trace)
    candidates = rng.sample(sheet.calculating_steps, len(sheet.calculating_steps))
    if flawed := plant(trace, sheet, BY_PROGRAM, candidates, (), rng):
        pieces = labelled_to(map(Step, flawed.steps), flawed.first_error)
        return replace(labelled.edited("injected_error", pieces), has_wrong_answer=True)
    results = [
        (i, one) for i, step in enumerate(trace.steps) for one in _RESULT.finditer(step.text)
    ]
    for at, found in rng.sample(results, min(len(results), _MAX_TRIES)):
        slipped = _with_step(trace, at, _changed(found, 1, rng))
        if refuted_steps(slipped).get(at) == "fault":
            return labelled.edited("injected_error", labelled_to(slipped.steps, at))
    return None


def changed_answer(
    labelled: AuditTrace, rng: Random, _: Sequence[AuditTrace] = ()
) -> AuditTrace | None:
    trace = labelled.example.trace
    if (answer := trace_answer(trace)) is None or trace.steps[-1].calls:
        return None
    last = len(trace.steps) - 1
    for found in [*_WHOLE.finditer(trace.steps[last].text)][: -_MAX_TRIES - 1 : -1]:
        changed = _with_step(trace, last, _changed(found, 0, rng))
        if (given := trace_answer(changed)) and same_answer(answer, given) is False:
            spoilt = labelled.edited("changed_answer", labelled_to(changed.steps, last))
            return replace(spoilt, has_wrong_answer=True)
    return None


def _changed(found: re.Match[str], group: int, rng: Random) -> str:
    """The text with the number's last digit changed, so that its length stays the same."""
    text, end = found.string, found.end(group)
    digit = (int(text[end - 1]) + rng.randint(1, 9)) % 10
    return f"{text[: end - 1]}{digit}{text[end:]}"


def _with_step(trace: Trace, at: int, text: str) -> Trace:
    step = replace(trace.steps[at], text=text, start=None, end=None)
    return replace(trace, steps=(*trace.steps[:at], step, *trace.steps[at + 1 :]))


def shuffled(labelled: AuditTrace, rng: Random, _: Sequence[AuditTrace] = ()) -> AuditTrace | None:
    """The steps in another order. The conclusion is never last, so that order is not sound."""
    *earlier, last = (AuditStep(piece.step) for piece in labelled.pieces)
    if len(earlier) < 2:
        return None
    rng.shuffle(earlier)
    earlier.insert(rng.randrange(len(earlier)), last)
    return labelled.edited("shuffled_steps", earlier)


def for_another_problem(
    labelled: AuditTrace, rng: Random, sound: Sequence[AuditTrace]
) -> AuditTrace | None:
    """The problem with the steps of another. A trace that names no problem has none to ignore."""
    others = [one for one in sound if one.problem_key != labelled.problem_key]
    if not others or not labelled.source.trace.problem:
        return None
    return labelled.edited("other_problem", (AuditStep(p.step) for p in rng.choice(others).pieces))
