"""Blame each step that contradicts what stands before it."""

import re
from collections.abc import Iterator

from misstep.core.maths.english import REJECTS
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.scorers.checks.logic.claims import (
    FORMULAS,
    PROBLEM,
    ClaimKind,
    Constraint,
    Lapse,
    LogicClaim,
    Variable,
)
from misstep.scorers.checks.logic.conflicts import Conflict, verdict_on
from misstep.scorers.checks.logic.ledger import ClaimLedger
from misstep.scorers.checks.logic.reading import read_trace, reconsiders, withdrawn_steps
from misstep.scorers.checks.logic.scope import ABSURD
from misstep.scorers.checks.logic.solver import MAX_WORK, OutOfWork, Solver

_STEPS_TO_REMARK = 3
_MAX_REMARK_LENGTH = 2_000
_REFERS_BACK = re.compile(
    r"\W*(?:this|that|which|it|but|however|since|so|no)\b|\W*✗", re.IGNORECASE
)
_DISMISSES = re.compile(r"^\W*no\W*$|\b(?:wrong|incorrect|not (?:right|correct|so))\b")
_RULES_OUT = re.compile(
    r"\b(?:no (?:\w+ ){0,2}(?:solutions?|such|values?)|impossible|inconsistent|extraneous|"
    r"reject\w*|discard\w*|conflicts?|rule[sd]? out|empty set|incompatible|cannot both)\b"
)


def check_consistency(trace: Trace) -> list[Verdict | None]:
    """None for a step with no conflict: to agree with the rest earns nothing."""
    verdicts: list[Verdict | None] = [None] * len(trace.steps)
    judge = _Judge(trace)
    for event in _relevant(list(read_trace(trace))):
        if not isinstance(event, LogicClaim):
            judge.ledger.forget(event)
            continue
        try:
            judge.hear(event)
        except OutOfWork:
            if event.step != PROBLEM:
                reason = f"the trace is past the limit of {MAX_WORK:,} operations on its logic"
                # A trace that is only long is not penalised; one that piles up conflicts is.
                why = Abstention.UNREADABLE if judge.conflicts else Abstention.NOTHING_TO_CHECK
                verdicts[event.step] = Verdict(None, reason=reason, abstention=why)
        if judge.is_problem_inconsistent:
            return [None] * len(trace.steps)
    for step, cause in judge.echoes:
        if cause.corrected_in is None or step < cause.corrected_in:
            verdicts[step] = Verdict(
                None,
                reason=f"repeats the contradiction in step {cause.claim.step + 1}",
                abstention=Abstention.NOTHING_TO_CHECK,
                depends_on=(cause.claim.step,),
            )
    for step, conflicts in judge.conflicts.items():
        verdicts[step] = verdict_on(conflicts)
    return verdicts


def _relevant(events: list[LogicClaim | Lapse]) -> Iterator[LogicClaim | Lapse]:
    """Nearly every sentence is a state, and hardly any is ever denied."""
    stances: dict[Variable, set[bool]] = {}
    for event in events:
        if isinstance(event, LogicClaim) and event.constraint.kind is ClaimKind.STATE:
            ((variable, weight),) = event.constraint.terms
            stances.setdefault(variable, set()).add(weight > 0)
    undisputed = {variable for variable, signs in stances.items() if len(signs) == 1}
    for event in events:
        if not isinstance(event, LogicClaim) or event.constraint.variables[0] not in undisputed:
            yield event


def _rejects(text: str) -> bool:
    return bool(REJECTS.search(text) or _DISMISSES.search(text))


def _concluded_between(withdrawn: list[LogicClaim], claim: LogicClaim) -> Lapse:
    first = min(one.step for one in withdrawn)
    return lambda one: one.is_concluded and first <= one.step < claim.step


def _is_equation(claim: LogicClaim) -> bool:
    return claim.constraint.relation == "=" and claim.constraint.kind in FORMULAS


class _Judge:
    """The ledger stays consistent: of claims in conflict, either the new one or the old go."""

    def __init__(self, trace: Trace) -> None:
        self._texts = [step.prose for step in trace.steps]
        self._solver = Solver()
        self._disputed: dict[Constraint, Conflict] = {}
        self._blamed: dict[Constraint, Conflict] = {}
        self.ledger = ClaimLedger()
        self.conflicts: dict[int, list[Conflict]] = {}
        self.echoes: list[tuple[int, Conflict]] = []
        self.is_problem_inconsistent = False

    def hear(self, claim: LogicClaim) -> None:
        if claim.revises:
            self._revise(claim)
        known = self._blamed.get(claim.constraint)
        if (
            known
            and known.corrected_in is None
            and all(self.ledger.holds(one.constraint) for one in known.others)
        ):
            self._echo(claim, known)
            return
        suspects = [] if self.ledger.holds(claim.constraint) else self.ledger.suspects(claim)
        others = self._solver.conflict(claim, suspects)
        if others is None:
            self.ledger.add(claim)
        elif claim.revises or all(map(_is_equation, (claim, *others))):
            self._replace(claim, others)
        elif claim.step == PROBLEM:
            self.is_problem_inconsistent = True
        else:
            self._judge(claim, others, suspects)

    def _judge(
        self, claim: LogicClaim, others: list[LogicClaim], suspects: list[list[LogicClaim]]
    ) -> None:
        causes = [
            self._disputed[one.constraint] for one in others if one.constraint in self._disputed
        ]
        if open_causes := [cause for cause in causes if cause.corrected_in is None]:
            undisputed = [
                [one for one in group if one.constraint not in self._disputed] for group in suspects
            ]
            afresh = self._solver.conflict(claim, [group for group in undisputed if group])
            if afresh is None:
                self._echo(claim, open_causes[0])
                return
            others = afresh
        conflict = Conflict(claim, others, self._withdrawal(claim, others))
        if self._is_itself_a_correction(conflict):
            self._replace(claim, others)
            return
        if conflict.corrected_in is None and self._is_remarked_on(claim):
            self.ledger.forget(lambda one: one in others and one.step != PROBLEM)
            return
        self.conflicts.setdefault(claim.step, []).append(conflict)
        self._blamed[claim.constraint] = conflict
        self._disputed.update((one.constraint, conflict) for one in others)

    def _echo(self, claim: LogicClaim, cause: Conflict) -> None:
        if cause.claim.step < claim.step:
            self.echoes.append((claim.step, cause))

    def _replace(self, claim: LogicClaim, others: list[LogicClaim] | None) -> None:
        """A correction, or a new value for a letter."""
        while others:
            for other in others:
                self.ledger.remove(other)
            if claim.revises:
                self.ledger.forget(_concluded_between(others, claim))
            others = self._solver.conflict(claim, self.ledger.suspects(claim))
        self.ledger.add(claim)

    def _revise(self, claim: LogicClaim) -> None:
        """To reconsider a conflict, and come down on either side, corrects it."""
        names = set(claim.constraint.variables)
        for conflict in self._blamed.values():
            sides = (conflict.claim, *conflict.others)
            if conflict.corrected_in is None and any(
                names == set(side.constraint.variables) for side in sides
            ):
                conflict.corrected_in = claim.step

    def _sequel(self, claim: LogicClaim) -> Iterator[tuple[int, str]]:
        yield claim.step, self._texts[claim.step][claim.span[1] :][:_MAX_REMARK_LENGTH]
        for step in range(claim.step + 1, len(self._texts))[:_STEPS_TO_REMARK]:
            yield step, self._texts[step][:_MAX_REMARK_LENGTH]

    def _withdrawal(self, claim: LogicClaim, others: list[LogicClaim]) -> int | None:
        """The step that soon admits that a side of the conflict was wrong."""
        sides = {one.step for one in (claim, *others)}
        for step, text in self._sequel(claim):
            is_noticed = reconsiders(text) and ABSURD.search(text.lower())
            if is_noticed or sides & withdrawn_steps(text, step):
                return step
        return None

    def _is_itself_a_correction(self, conflict: Conflict) -> bool:
        """Whether its own step admits a mistake, or a later one puts the mistake elsewhere."""
        step, admits = conflict.claim.step, conflict.corrected_in
        if admits is None or admits == step:
            return admits == step
        withdrawn = withdrawn_steps(self._texts[admits][:_MAX_REMARK_LENGTH], admits)
        return bool(withdrawn & conflict.steps) and step not in withdrawn

    def _is_remarked_on(self, claim: LogicClaim) -> bool:
        """Whether the writer sees the conflict, and argues from it: "so there is no solution"."""
        return any(
            ABSURD.search(text.lower())
            or _RULES_OUT.search(text.lower())
            or (step <= claim.step + 1 and _REFERS_BACK.match(text) and _rejects(text.lower()))
            for step, text in self._sequel(claim)
        )
