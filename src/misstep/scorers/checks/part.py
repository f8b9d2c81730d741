"""The settings of `checks`."""

from pathlib import Path

from pydantic import Field

from misstep.core.processes.sandbox import Sandbox
from misstep.core.scorer import Scorer
from misstep.scorers.checks.code.checker import ProgramChecker, read_tests
from misstep.scorers.checks.scorer import Checks, ChecksWithRowTests
from misstep.scorers.config import BuildContext, ScorerConfig


class ChecksConfig(ScorerConfig):
    stands_alone = True

    tests: str | None = Field(default=None, min_length=1)
    """A Python file that is run after the code of every finished trace, or `row` for its own."""

    def build(self, site: BuildContext) -> Scorer:
        tests = None
        if self.tests is not None:
            if not site.run_code:
                raise site.error("tests", "tests run the steps' code, so they need --run-code")
            if self.tests == "row":
                return ChecksWithRowTests(ProgramChecker(Sandbox()))
            site.files.append(path := site.folder / Path(self.tests).expanduser())
            tests = read_tests(path)
        return Checks(ProgramChecker(Sandbox() if site.run_code else None, tests))
