"""The checks, and finding and comparing final answers. An input is `PROBLEM ¶ STEP ¶ STEP…`.

The problem is the reference answer too. math-verify is left out: it is not our parser, and it runs
in a process of its own under a time limit.
"""

import json
from unittest.mock import patch

from misstep.core.scoring import score_traces
from misstep.core.trace import Step, Trace
from misstep.data.answers import correctness
from misstep.data.answers.correctness import AnswerGroups
from misstep.data.answers.extraction import trace_answer
from misstep.scorers.checks.scorer import Checks
from targets.formulas import FormulaMutator
from targets.material import ROOT, literals, to_bytes, to_text, words
from targets.mutating import TextMutator

MAX_BYTES = 6_000


def check(data: bytes) -> int:
    """Returns the number of faults. `score_traces` holds every verdict to the contract."""
    problem, *steps = (piece.strip(" ") for piece in to_text(data).split("¶"))
    trace = Trace(problem, tuple(map(Step, steps)))
    [scored] = score_traces([trace], Checks())
    for step in scored.steps:
        assert step.score in (0, 1, None)
        assert (step.score == 0) == bool(step.evidence), "a fault comes with its evidence"
    with patch.object(correctness._math_verify, "call", lambda *_: None):
        correctness.is_correct(trace, problem)
        groups = AnswerGroups(problem)
        for answer in (problem, trace_answer(trace), *steps[:2]):
            groups.of(answer)
    return sum(step.score == 0 for step in scored.steps)


def seeds() -> list[bytes]:
    rows = map(json.loads, (ROOT / "examples/traces.jsonl").read_bytes().splitlines())
    examples = ([row["problem"], *row["solution"].split("\n\n")] for row in rows)
    written = (ROOT / "fuzz/seeds/maths.txt").read_bytes().splitlines()
    return [*written, *(to_bytes(" ¶ ".join(pieces)) for pieces in examples)]


def borrowed_seeds() -> list[bytes]:
    return [to_bytes(f"1 ¶ {text}") for text in _cases()]


def mutator() -> FormulaMutator:
    found = words("core/maths/*.py", "scorers/checks/*.py", "data/answers/*.py")
    donors = [f"{lead}{text}" for text in _cases() for lead in ("", " ¶ ")]
    return FormulaMutator(TextMutator(found, donors))


def _cases() -> list[str]:
    texts = literals("tests/checks/*.py", "tests/maths/*.py", "tests/tasks/*.py")
    return [text for text in texts if len(text) < 500]
