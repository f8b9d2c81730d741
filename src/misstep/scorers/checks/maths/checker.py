"""The maths check of a trace, which gives one verdict for each step.

It goes through the trace once, from the problem on, runs every rule on every statement, and turns
the findings into verdicts.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, pairwise
from typing import ParamSpec

from misstep.core import Abstention, Trace, Verdict
from misstep.core.maths import (
    MAX_STEP_CHARS,
    MAX_WORK_PER_STEP,
    PastLimit,
    Side,
    Statement,
    Undecided,
    Work,
    bare,
    is_identity,
    is_unknown,
    shorten,
    work_limit,
)
from misstep.scorers.checks.maths import context
from misstep.scorers.checks.maths.context import EarlierLine, Equation, Memory, Passage, Site
from misstep.scorers.checks.maths.corrections import Corrections, Propagation, Slip
from misstep.scorers.checks.maths.derivation import Cue, cue_of
from misstep.scorers.checks.maths.equations import (
    check_case,
    check_equation,
    check_inequality,
    check_listed_root,
    check_named_root,
)
from misstep.scorers.checks.maths.expressions import (
    check_brackets,
    check_carried_expression,
    check_link,
    links_of,
)
from misstep.scorers.checks.maths.findings import Finding, Held, Refuted
from misstep.scorers.checks.maths.layout import REASON, has_garbled_line, relaid
from misstep.scorers.checks.maths.number_facts import NUMBER_FACTS
from misstep.scorers.checks.maths.phrase_rules import SPOKEN_ARITHMETIC
from misstep.scorers.checks.maths.recall import (
    asked_for,
    check_answer,
    check_miscopied,
    check_recalled_value,
    note_given_numbers,
)

_Arguments = ParamSpec("_Arguments")
_LONE_CHECKS = (check_answer, check_carried_expression, check_listed_root, check_miscopied)
_RELATION_CHECKS = (
    check_carried_expression,
    check_equation,
    check_named_root,
    check_inequality,
    check_recalled_value,
    check_case,
    check_brackets,
)
_PRESENTS_A_LINE = ("\n ", ": ", " get ", "we have ", " becomes ", " to ", " as ")
_COST_OF_A_STATEMENT = 200
_MAX_LEAD_IN_LENGTH = 600
_MAX_GIVEN_NUMBERS = 50
_MAX_SIDES_KEPT = 4


@dataclass(slots=True)
class StepReading:
    passage: Passage
    work: Work
    findings: list[Finding] = field(default_factory=list)
    limit: str = ""
    """The first limit that the step ran into."""

    def attempt(
        self,
        check: Callable[_Arguments, Finding | None],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> None:
        if self.work.is_used_up:
            return
        self.work.start_claim()
        try:
            if finding := check(*args, **kwargs):
                self.findings.append(finding)
        except PastLimit as error:
            self.limit = self.limit or str(error)
        except (Undecided, OverflowError):  # an exact number may be too large to meet a float
            pass


class TraceReader:
    def __init__(self, problem: Passage) -> None:
        self.memory = Memory(
            question=problem.wording, question_text=problem.text, target=asked_for(problem)
        )
        note_given_numbers(problem, self.memory)
        self._lead_in = ""
        self.memory.conventions.learn(problem.text)
        with work_limit() as work:
            for statement in problem.statements:
                StepReading(problem, work).attempt(self._learn_from_problem, statement)
        self.memory.given_numbers = frozenset(sorted(self.memory.numbers)[:_MAX_GIVEN_NUMBERS])

    def _learn_from_problem(self, statement: Statement) -> None:
        first = statement.sides[0].node
        if first and not any(side.node for side in statement.sides[1:]):
            self.memory.asked.append(first)
        elif first and bare(first).name == "*" and all(map(is_unknown, bare(first).args)):
            self.memory.conventions.redefines_star = True
        self.memory.note_numbers(statement)
        self._remember(statement, statement.sides[0], -1)

    def read(self, step: int, passage: Passage, next_passage: Passage | None) -> StepReading:
        self.memory.conventions.learn(passage.text)
        last_line: int | None = None
        with work_limit() as work:
            reading = StepReading(passage, work)
            for rule in (*NUMBER_FACTS, *SPOKEN_ARITHMETIC):
                for match in rule.matches(passage):
                    reading.attempt(rule.judge, match, passage, self.memory)
            for index, statement in enumerate(passage.statements):
                work.for_step -= _COST_OF_A_STATEMENT
                if work.is_used_up:
                    break
                lead_in = self._lead_in + passage.between(last_line, index)
                site = Site(passage, index, step, self.memory, lead_in, next_passage)
                self._check(site, reading)
                if not statement.is_mark and (statement.relations or _is_a_line(site)):
                    reading.attempt(self._add_line, site, reading)
                    self._lead_in, last_line = "", index
                self.memory.note_numbers(statement)
        self._lead_in += passage.between(last_line, None) + "\n "
        self._lead_in = self._lead_in[-_MAX_LEAD_IN_LENGTH:]
        # Where two checks judge one claim, the later one, which is the more direct, stands.
        by_claim = {(type(finding), finding.span): finding for finding in reading.findings}
        reading.findings = sorted(by_claim.values(), key=lambda finding: finding.span)
        return reading

    def _check(self, site: Site, reading: StepReading) -> None:
        statement = site.statement
        reading.limit = reading.limit or max(side.limit for side in statement.sides)
        for check in _RELATION_CHECKS if statement.relations else _LONE_CHECKS:
            reading.attempt(check, site)
        for link in links_of(site):
            reading.attempt(check_link, site, link)

    def _add_line(self, site: Site, reading: StepReading) -> None:
        statement, cue = site.statement, cue_of(site.lead_in)
        is_false_identity = _is_false_identity(site, reading)
        was_judged = any(finding.span[0] == statement.start for finding in reading.findings[-4:])
        head = site.continued.head if site.continued else statement.sides[0]
        equation = None
        is_chain = statement.relations and set(statement.relations) <= {"=", "≈"}
        if is_chain and not is_false_identity and all(side.node for side in statement.sides[1:]):
            equation = Equation.between(head, statement.sides[-1], site.step)
        follows = cue is Cue.STRONG or (was_judged and len(statement.sides) == 2)
        self.memory.lines.append(
            EarlierLine(statement, head, site.step, site.lead_in, equation, follows)
        )
        if not is_false_identity:
            is_derived = len(statement.relations) > 1 or cue.derives
            self._remember(
                statement,
                head,
                site.step,
                is_chosen=context.is_a_trial(site.before),
                is_derived=is_derived,
            )

    def _remember(
        self,
        statement: Statement,
        head: Side,
        step: int,
        *,
        is_chosen: bool = False,
        is_derived: bool = False,
    ) -> None:
        """Keep what a chain of equalities says about its unknowns."""
        sides = [head]
        for relation, side in zip(statement.relations, statement.sides[1:], strict=True):
            if relation not in ("=", "≈") or side.modulus:
                break
            sides.append(side)
        may_be_two_lines = not statement.typeset and not all(side.node for side in sides[1:-1])
        nodes = [side.node for side in sides if side.node]
        if len(nodes) < 2 or head.modulus or may_be_two_lines:
            return
        *earlier, last = nodes
        if is_unknown(last) and not earlier[0].symbols:
            earlier, last = [last], earlier[0]
        for node in reversed(earlier[:_MAX_SIDES_KEPT]):
            if node.symbols and (node is earlier[0] or not is_identity(node, last)):
                self.memory.add(Equation(node, last, step, is_chosen, is_derived))


def _is_a_line(site: Site) -> bool:
    """Whether a lone expression is a line of working, which the next line may go on from."""
    node = site.statement.sides[0].node
    if node is None or node.size < 3:
        return False
    is_presented = not site.before or site.before.endswith(_PRESENTS_A_LINE)
    return is_presented and site.after[:1] in "\n.,"


def _is_false_identity(site: Site, reading: StepReading) -> bool:
    """A wrong expansion is no equation, and must not be solved for its letters."""
    first = site.statement.sides[0].node
    return len(site.statement.sides) == 2 and any(
        isinstance(finding, Refuted)
        and finding.evidence.kind == "algebra"
        and first in finding.subjects
        for finding in reading.findings[-2:]
    )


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
