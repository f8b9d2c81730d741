"""The maths of a trace: findings in, one verdict per step out."""

import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, pairwise

from misstep.core.maths.display import shorten
from misstep.core.maths.limits import MAX_STEP_CHARS, MAX_WORK_PER_STEP, Undecided, work_limit
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.scorers.checks.corrections import Corrections, Slip
from misstep.scorers.checks.findings import Finding, Held, Refuted
from misstep.scorers.checks.garbled import REASON, has_garbled_line
from misstep.scorers.checks.layout import relaid
from misstep.scorers.checks.passage import Passage
from misstep.scorers.checks.propagation import Propagation
from misstep.scorers.checks.reading import StepReading, TraceReader

_RELATIVE_KINDS = frozenset({"answer", "carried value", "substitution"})
_MAX_EVIDENCE = 20
_STEPS_TO_RELAPSE = 3


def check_calculations(trace: Trace) -> list[Verdict]:
    return relaid(lambda usual: map(_verdict, _outcomes(usual)), trace)


@dataclass(slots=True)
class _Outcome:
    too_long: str
    """The limit on a whole step that this one is past."""
    limit: str
    is_garbled: bool = False
    held: str = ""
    slips: list[Slip] = field(default_factory=list)
    uses: list[Slip] = field(default_factory=list)
    corrects: list[Slip] = field(default_factory=list)


def _passages(trace: Trace) -> Iterator[Passage]:
    functions: set[str] = set()
    for text in (trace.problem, *(step.prose for step in trace.steps)):
        with work_limit():
            passage = Passage(text if len(text) <= MAX_STEP_CHARS else "", functions)
        yield passage


class _Judge:
    """Turns the findings of each step into its outcome, in the light of the steps before."""

    def __init__(self, problem: Passage) -> None:
        self._reader = TraceReader(problem)
        self._corrections = Corrections(self._reader.memory)
        self._propagation = Propagation(self._reader.memory.given_numbers)

    def outcome(
        self, step: int, text: str, passage: Passage, following: Passage | None
    ) -> _Outcome:
        reading = self._reader.read(step, passage, following)
        outcome = _Outcome(_passed_limit(text, reading), reading.limit)
        with work_limit():
            for finding in reading.findings:
                self._record(step, finding, outcome)
        with work_limit(), suppress(Undecided, OverflowError):
            self._follow_up(step, reading, outcome)
        is_last = following is None and (step > 0 or "\n" in text)
        outcome.is_garbled = not outcome.too_long and has_garbled_line(
            text, reading.findings, is_last=is_last
        )
        return outcome

    def _record(self, step: int, finding: Finding, outcome: _Outcome) -> None:
        if isinstance(finding, Held):
            outcome.held = outcome.held or finding.claim
            return
        if len(outcome.slips) == _MAX_EVIDENCE or _rests_on_a_fault(
            finding, step, self._propagation
        ):
            return
        repeated = self._corrections.same_as(finding)
        if repeated is None:
            outcome.slips.append(Slip(step, finding, last_used=step))
            self._corrections.add(outcome.slips[-1])
        elif repeated.step < step:
            outcome.uses.append(repeated)

    def _follow_up(self, step: int, reading: StepReading, outcome: _Outcome) -> None:
        outcome.corrects = self._corrections.read(step, reading.passage, reading.findings)
        for slip in self._propagation.read(step, reading.passage, reading.findings, outcome.slips):
            since = 0 if slip.corrected_in is None else step - slip.corrected_in
            if since > 0 and (since <= _STEPS_TO_RELAPSE or not slip.is_redone):
                slip.corrected_in, slip.is_redone = None, False  # taken back, and used all the same
            if slip.corrected_in is None:
                outcome.uses.append(slip)


def _outcomes(trace: Trace) -> list[_Outcome]:
    """All are gathered before any becomes a verdict, since a later step may correct an earlier."""
    passages = _passages(trace)
    judge = _Judge(next(passages))
    pairs = pairwise(chain(passages, [None]))
    return [
        judge.outcome(index, step.prose, passage, following)
        for index, (step, (passage, following)) in enumerate(zip(trace.steps, pairs, strict=True))
        if passage is not None
    ]


def _passed_limit(text: str, reading: StepReading) -> str:
    if len(text) > MAX_STEP_CHARS:
        return f"{MAX_STEP_CHARS:,} characters"
    return f"{MAX_WORK_PER_STEP:,} operations" if reading.work.is_used_up else ""


def _rests_on_a_fault(fault: Refuted, step: int, propagation: Propagation) -> bool:
    """A step that disagrees with earlier ones is not to blame if those were wrong."""
    marks: list[Hashable] = []
    if len(fault.premises) > 1:
        marks += [premise.residual for premise in fault.premises]
    if fault.evidence.kind in _RELATIVE_KINDS and not fault.premises:
        marks += [
            abs(value) for value in (*fault.rights, fault.wrong) if isinstance(value, Fraction)
        ]
        marks += [Fraction(digits) for digits in re.findall(r"\d{2,}", fault.evidence.found)]
    return any(propagation.causes_of(mark, step) for mark in marks)


def _verdict(outcome: _Outcome) -> Verdict:
    if outcome.too_long and not outcome.slips:
        reason = f"the step is past the limit of {outcome.too_long}"
        return Verdict(None, reason=reason, abstention=Abstention.TOO_LONG)
    causes = tuple(sorted({slip.step for slip in outcome.uses}))
    # Neither a claim that held nor a corrected slip may cover for one that could not be read.
    unread = outcome.limit or (REASON if outcome.is_garbled else "")
    if outcome.slips:
        slips = sorted(outcome.slips, key=lambda slip: slip.corrected_in is not None)
        corrections = [slip.corrected_in for slip in slips if slip.corrected_in is not None]
        is_corrected = len(corrections) == len(slips)
        return Verdict(
            0.0,
            reason=slips[0].fault.reason,
            evidence=tuple(slip.fault.evidence for slip in slips),
            depends_on=causes,
            corrected_in=max(corrections) if is_corrected else None,
            failure=unread if is_corrected else "",
        )
    redone = [slip for slip in outcome.corrects if slip.is_redone]
    if causes:
        reason = "uses a wrong value from step " + " and step ".join(str(k + 1) for k in causes)
    elif outcome.is_garbled:
        reason = unread
    elif redone:
        reason = f"corrects step {redone[0].step + 1}"
    elif outcome.held:
        reason = f"no fault found: {shorten(outcome.held)}"
    else:
        reason = outcome.limit or "nothing to check"
    if (outcome.held or redone) and not outcome.is_garbled:
        return Verdict(1.0, reason=reason, depends_on=causes, failure=unread)
    abstention = Abstention.UNREADABLE if unread else Abstention.NOTHING_TO_CHECK
    return Verdict(None, reason=reason, abstention=abstention, depends_on=causes)
