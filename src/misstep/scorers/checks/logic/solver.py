"""Ask z3 for the fewest steps that conflict with a claim. Work is counted and never timed."""

import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from misstep.scorers.checks.logic.claims import PROBLEM, ClaimKind, LogicClaim
from misstep.scorers.checks.logic.encoding import script_for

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
