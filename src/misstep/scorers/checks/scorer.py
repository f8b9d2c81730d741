"""The `checks` scorer: everything that a program can refute for certain."""

from collections.abc import Sequence
from dataclasses import replace

from misstep.core.scorer import ScorerInfo
from misstep.core.trace import Trace
from misstep.core.verdict import Verdict
from misstep.scorers.checks.calculations import check_calculations
from misstep.scorers.checks.code.checker import ProgramChecker, tests_of_row
from misstep.scorers.checks.disguises import undisguised
from misstep.scorers.checks.logic.consistency import check_consistency
from misstep.scorers.checks.merging import merged
from misstep.scorers.checks.tools.calls import check_calls


class Checks:
    """0 for a refuted claim, 1 for a step whose checkable claims held, and no score otherwise."""

    # Later steps tell a rejected candidate or a corrected slip from a fault.
    info = ScorerInfo("checks", sees_later_steps=True)

    def __init__(self, programs: ProgramChecker | None = None) -> None:
        self._programs = programs or ProgramChecker()

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [self._verdicts(trace) for trace in traces]

    def _verdicts(self, trace: Trace) -> list[Verdict]:
        code, words = self._programs.read(trace)
        maths, logic = undisguised(check_calculations, words), undisguised(check_consistency, words)
        columns = [maths, check_calls(trace), logic, code]
        return [merged(first, others) for first, *others in zip(*columns, strict=True)]


class ChecksWithRowTests(Checks):
    """A row's tests are references: they must not guide a search that they will grade."""

    info = replace(Checks.info, reads_references=True)

    def has_scores(self, trace: Trace) -> bool:
        return tests_of_row(trace) is not None

    def why_no_scores(self, trace: Trace) -> str:
        return "the row has no tests: give it `test` and `entry_point`, or `test_list`"
