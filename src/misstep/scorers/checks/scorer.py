"""The `checks` scorer: everything that a program can refute for certain."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from misstep.core import (
    UNFINISHED,
    Abstention,
    BaseScorer,
    Scorer,
    ScorerInfo,
    Trace,
    Verdict,
    setting,
)
from misstep.core.processes import Sandbox
from misstep.scorers.checks.code.checker import ProgramChecker, read_tests, tests_of_row
from misstep.scorers.checks.logic.consistency import check_consistency
from misstep.scorers.checks.maths.checker import check_calculations
from misstep.scorers.checks.normalization import check_normalized
from misstep.scorers.config import BuildContext, ScorerConfig


def merged(first: Verdict, others: Sequence[Verdict | None]) -> Verdict:
    """One verdict from those of several checks: the worst, and among equals the earliest.

    None stands for a check with nothing to say.
    """
    if not any(others):
        return first
    verdicts = [first, *filter(None, others)]
    worst = min(verdicts, key=_rank)
    if worst.abstention == Abstention.NOTHING_TO_CHECK and not worst.depends_on:
        worst = verdicts[1]  # the first check always speaks; another does so only to say why
    # A check that could not be made, as with an invalid schema, is the user's to mend.
    unmade = [one for one in verdicts if one.abstention == Abstention.NO_SCORE and one is not worst]
    return replace(
        worst,
        reason="; ".join(one.reason for one in (worst, *unmade) if one.reason),
        evidence=tuple(claim for one in sorted(verdicts, key=_rank) for claim in one.evidence),
        depends_on=tuple(sorted({step for one in verdicts for step in one.depends_on})),
    )


def _rank(verdict: Verdict) -> int:
    if verdict.score == 0:
        return 0 if verdict.corrected_in is None else 2
    if verdict.abstention in UNFINISHED:
        return 1  # a corrected fault must not give a half-read trace a score
    if verdict.abstention == Abstention.UNREADABLE:
        return 3  # or a valid call would lift the penalty on a garbled sum beside it
    if verdict.score is not None:
        return 4
    return 6 if verdict.abstention == Abstention.NOTHING_TO_CHECK else 5


class Checks(BaseScorer):
    """The default scorer: 0 for a refuted claim, 1 where the claims held, and else no score."""

    # Later steps tell a rejected candidate or a corrected slip from a fault.
    info = ScorerInfo("checks", sees_later_steps=True)

    def __init__(self, programs: ProgramChecker | None = None) -> None:
        self._programs = programs or ProgramChecker()

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [self._verdicts(trace) for trace in traces]

    def _verdicts(self, trace: Trace) -> list[Verdict]:
        code, words = self._programs.read(trace)
        maths, logic = (
            check_normalized(check_calculations, words),
            check_normalized(check_consistency, words),
        )
        columns = [maths, _check_calls(trace), logic, code]
        return [merged(first, others) for first, *others in zip(*columns, strict=True)]


def _check_calls(trace: Trace) -> list[Verdict | None]:
    if not any(step.calls for step in trace.steps):
        return [None] * len(trace.steps)
    from misstep.scorers.checks.tools.calls import check_calls  # its patterns compile slowly

    return check_calls(trace)


class ChecksWithRowTests(Checks):
    """The checks, with the tests that come with each row.

    Those tests are references, so they must not guide a search that they will grade.
    """

    info = replace(Checks.info, reads_references=True)

    def why_no_scores(self, trace: Trace) -> str | None:
        if tests_of_row(trace) is not None:
            return None
        return "the row has no tests: give it `test` and `entry_point`, or `test_list`"


class ChecksConfig(ScorerConfig):
    tests: str | None = Field(default=None, min_length=1)
    """A Python file of tests for the code of every finished trace, or `row` for each row's own."""

    def build(self, context: BuildContext) -> Scorer:
        tests = None
        if self.tests is not None:
            if not context.run_code:
                raise context.error(
                    "tests", f"tests run the steps' code, so they need {setting('run_code')}"
                )
            if self.tests == "row":
                return ChecksWithRowTests(ProgramChecker(Sandbox()))
            context.files.append(path := context.folder / Path(self.tests).expanduser())
            tests = read_tests(path)
        return Checks(ProgramChecker(Sandbox() if context.run_code else None, tests))
