import os
import shutil
from pathlib import Path

import pytest

from misstep.core.processes.sandbox import Sandbox
from misstep.core.scoring import score_traces
from misstep.core.text.splitting import split_steps
from misstep.core.trace import Step, Trace
from misstep.scorers.checks.code.checker import ProgramChecker
from misstep.scorers.checks.code.coq_checker import find_coq
from misstep.scorers.checks.scorer import Checks

TOOLS = Path(__file__).parents[2] / ".tools"
LETTERS = {"ok": ".", "fault": "F", "corrected": "C", "dependent": "D"}
LETTERS |= {"nothing_to_check": "-", "unreadable": "?", "timed_out": "T", "too_long": "L"}


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


@pytest.fixture(scope="session")
def sandbox():
    if shutil.which("bwrap") is None:
        missing("bubblewrap is missing: sudo apt-get install bubblewrap")
    return Sandbox()


@pytest.fixture
def coq():
    if find_coq() is None:
        missing("Coq is missing: sudo apt-get install coq")


@pytest.fixture
def lean(monkeypatch):
    monkeypatch.delenv("LEAN_PATH", raising=False)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{TOOLS / 'lean/bin'}")
    if shutil.which("lean") is None:
        pytest.skip("Lean 4 is missing: micromamba create -p .tools/lean -c conda-forge lean4")


class Marks(str):
    """One of `LETTERS` for each step."""


@pytest.fixture(scope="session")
def marks():
    def score(steps, problem="", *, sandbox=None, tests=None, **details):
        steps = split_steps(steps) if isinstance(steps, str) else map(Step, steps)
        trace = Trace(problem, tuple(steps), **details)
        [scored] = score_traces([trace], Checks(ProgramChecker(sandbox, tests)))
        words = (s.abstention if s.status == "abstained" else s.status for s in scored.steps)
        result = Marks("".join(LETTERS[word] for word in words))
        result.steps, result.score = scored.steps, scored.score
        result.reasons = " | ".join(step.reason for step in scored.steps)
        return result

    return score
