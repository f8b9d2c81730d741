"""Edits that make a sound trace wrong. Each gives a new specimen, or None where it does not fit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from misstep.core.trace import Step, Trace
from misstep.data.answers.correctness import same_answer
from misstep.data.answers.extraction import trace_answer
from misstep.evaluation.audit.labelled_trace import AuditTrace, Piece, labelled_to
from misstep.training.labels.inject.faults import BY_PROGRAM, plant, refuted_steps
from misstep.training.labels.inject.method import why_unfit
from misstep.training.labels.inject.worksheet import read_worksheet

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
