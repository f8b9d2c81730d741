"""The logic check of a trace, which blames each step that contradicts what stands before it.

z3 finds the fewest steps that conflict with a claim, and its work is counted, never timed. Claims
reach it in SMT-LIB with numbered variables, so no text of the trace gets into a script.
"""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from typing import Any

from misstep.core import Abstention, Trace, Verdict
from misstep.core.maths import REJECTS, singular
from misstep.scorers.checks.logic.claims import (
    FORMULAS,
    PROBLEM,
    SIZE,
    ClaimKind,
    ClaimLedger,
    Conflict,
    Constraint,
    Lapse,
    LogicClaim,
    Variable,
    verdict_on,
)
from misstep.scorers.checks.logic.reading import read_trace, reconsiders, withdrawn_steps
from misstep.scorers.checks.logic.scope import ABSURD

_RELATIONS = {">": ">", "≥": ">=", "=": "=", "≠": "distinct"}
_MAX_HOLDERS = 60


def _number(value: Fraction) -> str:
    size = abs(value)
    text = str(size) if size.denominator == 1 else f"(/ {size.numerator} {size.denominator})"
    return f"(- {text})" if value < 0 else text


def script_for(claims: list[LogicClaim]) -> str:
    """Switch `ck` turns on claim k."""
    constraints = [claim.constraint for claim in claims]
    variables = dict.fromkeys(variable for one in constraints for variable in one.variables)
    is_ranked = any(one.kind is ClaimKind.RANK for one in constraints)
    size = Variable(constraints[0].scale, SIZE)
    names = {variable: f"v{k}" for k, variable in enumerate({size: None} | variables)}
    lines = [f"(declare-const {name} {'Int' if is_ranked else 'Real'})" for name in names.values()]
    for k, one in enumerate(constraints):
        terms = " ".join(f"(* {_number(weight)} {names[name]})" for name, weight in one.terms)
        body = f"({_RELATIONS[one.relation]} (+ 0 {terms}) {_number(one.bound)})"
        lines.append(f"(declare-const c{k} Bool) (assert (=> c{k} {body}))")
    if is_ranked:
        lines.append("(assert (> v0 1))")
        lines += [f"(assert (<= 1 {name} v0))" for name in names.values()]
        holders = [
            k
            for k, one in enumerate(constraints)
            if one.kind is ClaimKind.RANK and one.relation == "="
        ]
        for j, k in combinations(holders[-_MAX_HOLDERS:], 2):
            if _are_rivals(claims[j], claims[k]):
                pair = " ".join(names[constraints[n].variables[-1]] for n in (j, k))
                lines.append(f"(assert (=> (and c{j} c{k}) (distinct {pair})))")
    return "\n".join(lines)


def _are_rivals(first: LogicClaim, second: LogicClaim) -> bool:
    """Whether two ranked things are surely two: "Ann" may be "Ann Lee", or "the teacher"."""
    a, b = (claim.constraint.variables[-1].name for claim in (first, second))
    are_alike = (f"the {a}" in first.text.lower()) == (f"the {b}" in second.text.lower())
    fewer, more = sorted((set(map(singular, name.split())) for name in (a, b)), key=len)
    return are_alike and not fewer <= more


MAX_WORK = 400_000
"""For one trace. A question to z3 costs the number of claims in it, and some more."""
_COST_OF_A_QUESTION = 20
_COST_OF_A_SOLVER = 400
_COST_OF_A_CLAIM = 10
_RLIMIT = 5_000_000

# z3 has global state. One thread uses it at a time, and no process forks in the middle of that.
_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


class OutOfWork(Exception):
    pass


class Solver:
    """For one trace, so that no verdict depends on what else is in the batch."""

    def __init__(self) -> None:
        self._work = MAX_WORK

    def spend(self, work: int) -> None:
        self._work -= work
        if self._work < 0:
            raise OutOfWork

    def conflict(
        self, claim: LogicClaim, groups: Sequence[Sequence[LogicClaim]]
    ) -> list[LogicClaim] | None:
        """The claims in `groups` that contradict `claim`, from as few steps as can be."""
        others = [other for group in groups for other in group]
        if not others:
            return None
        self.spend(_COST_OF_A_SOLVER + _COST_OF_A_CLAIM * len(others))
        with _LOCK:
            return _Question(self, claim, others).smallest(len(groups[0]))


class _Question:
    """Claims are named by their place in `others`."""

    def __init__(self, account: Solver, claim: LogicClaim, others: list[LogicClaim]) -> None:
        import z3

        self._z3, self._account, self._others = z3, account, others
        self._free = {k for k, other in enumerate(others) if other.step in (PROBLEM, claim.step)}
        self._context = z3.Context()
        self._solver = self._new_solver()
        self._solver.from_string(script_for([*others, claim]))
        self._switches = [z3.Bool(f"c{k}", self._context) for k in range(len(others) + 1)]
        self._places = {switch.get_id(): k for k, switch in enumerate(self._switches)}
        self._solver.add(self._switches[-1])
        self._best: set[int] = set()

    def _new_solver(self) -> Any:
        solver = self._z3.SimpleSolver(ctx=self._context)
        solver.set("rlimit", _RLIMIT)
        return solver

    def _is_satisfiable(self, solver: Any, switches: list[Any]) -> bool:
        self._account.spend(_COST_OF_A_QUESTION + len(switches))
        answer = solver.check(switches)
        if answer == self._z3.unknown:
            raise OutOfWork
        return bool(answer == self._z3.sat)

    def _core(self, chosen: Iterable[int]) -> set[int] | None:
        if self._is_satisfiable(self._solver, [self._switches[k] for k in sorted(chosen)]):
            return None
        return {self._places[switch.get_id()] for switch in self._solver.unsat_core()}

    def _steps(self, chosen: Iterable[int]) -> set[int]:
        return {self._others[k].step for k in chosen if k not in self._free}

    def _within(self, steps: set[int]) -> set[int]:
        return self._free | {k for k, other in enumerate(self._others) if other.step in steps}

    def smallest(self, likeliest: int) -> list[LogicClaim] | None:
        everything = range(len(self._others))
        core = self._core(everything[:likeliest])
        if core is None and likeliest < len(everything):
            core = self._core(everything)
        if core is None:
            return None
        self._best = core
        try:
            if not _is_one_loop(self._others, core):
                self._fewest_steps()
                self._drop_spare_claims()
        except OutOfWork:
            pass  # the conflict is certain, though a smaller one may exist
        return [self._others[k] for k in sorted(self._best)]

    def _fewest_steps(self) -> None:
        """A conflict takes a step from outside every consistent set. Try the small sets that do."""
        z3, steps = self._z3, sorted(self._steps(range(len(self._others))))
        picks = {step: z3.Bool(f"s{step}", self._context) for step in steps}
        picker = self._new_solver()
        while size := len(self._steps(self._best)):
            picker.add(z3.AtMost(*picks.values(), size - 1))
            self._account.spend(len(steps))
            if not self._is_satisfiable(picker, []):
                return
            model = picker.model()
            chosen = {step for step in steps if z3.is_true(model[picks[step]])}
            if (core := self._core(self._within(chosen))) is not None:
                self._best = core
            elif size == 1:
                return
            else:
                outside = self._outside(chosen, [step for step in steps if step not in chosen])
                picker.add(z3.Or([picks[step] for step in outside]))

    def _outside(self, consistent: set[int], rest: list[int]) -> list[int]:
        """Grow `consistent` by all of `rest` that fits, half by half, and return what does not."""
        if self._core(self._within(consistent | set(rest))) is None:
            consistent.update(rest)
            return []
        if len(rest) == 1:
            return rest
        half = len(rest) // 2
        return self._outside(consistent, rest[:half]) + self._outside(consistent, rest[half:])

    def _drop_spare_claims(self) -> None:
        for k in sorted(self._best):
            if k in self._best and (core := self._core(self._best - {k})) is not None:
                self._best = core


def _is_one_loop(others: list[LogicClaim], core: set[int]) -> bool:
    """Whether the claims are one chain with no short cut, so that every one of them is needed."""
    names = {variable for other in others for variable in other.constraint.variables}
    are_links = all(
        one.constraint.kind in (ClaimKind.ORDER, ClaimKind.COMPARISON) for one in others
    )
    return are_links and len(core) == len(others) == len(names) - 1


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
