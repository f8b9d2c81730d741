"""The code and formal proofs in a trace's steps. docs/reference/code.md has the rules."""

import re
from collections.abc import Sequence
from dataclasses import replace

from misstep.core.trace import Trace
from misstep.core.verdict import Verdict
from misstep.scorers.programs.blocks import GIVEN, Line, read_blocks
from misstep.scorers.programs.coq import script as coq
from misstep.scorers.programs.lean import script as lean
from misstep.scorers.programs.ledger import Ledger
from misstep.scorers.programs.python import cells as python
from misstep.workers.sandbox import Sandbox

_WORDS = (  # quicker to look for than `_SIGN`, which needs one of them
    *("print(", "def ", "import ", "class ", "assert ", " in range(", ">>> "),
    *("heorem ", "emma ", "xample", "Require ", "Goal ", "orollary ", "roposition "),
)
_SIGN = re.compile(rf"^[ \t]*+{python.SIGN}|{coq.SIGN}|{lean.SIGN}", re.MULTILINE)


class ProgramChecker:
    """With no sandbox, nothing is run."""

    def __init__(self, sandbox: Sandbox | None = None, tests: str | None = None) -> None:
        self._sandbox, self._tests = sandbox, tests

    def check(self, trace: Trace) -> list[Verdict | None]:
        """None for a step about which there is nothing to say."""
        return self.read(trace)[0]

    def read(self, trace: Trace) -> tuple[list[Verdict | None], Trace]:
        """The verdicts, and the trace with its code blanked out: `=` means something else there."""
        tests = self._tests_for(trace)
        texts = (trace.problem, *(step.text for step in trace.steps))
        if not trace.steps or not (tests or any(map(_may_hold_code, texts))):
            return [None] * len(trace.steps), trace
        blocks, ledger, code = read_blocks(trace), Ledger(), list[Line]()
        if lean_script := lean.read_script(trace, blocks):
            from misstep.scorers.programs.lean.checking import check_lean

            check_lean(trace, lean_script, ledger, self._sandbox)
            code += [line for command in lean_script.steps for line in command.lines]
        elif coq_script := coq.read_script(blocks):
            from misstep.scorers.programs.coq.checking import check_coq

            check_coq(trace, coq_script, ledger, self._sandbox)
            code += [line for sentence in coq_script.steps for line in sentence.lines]
        cells = python.read_cells([block for block in blocks if block.tag or not code])
        if tests or any(cell.step != GIVEN for cell in cells):
            from misstep.scorers.programs.python.checking import check_python

            check_python(trace, blocks, cells, ledger, sandbox=self._sandbox, tests=tests)
            code += [line for cell in cells for line in cell.lines]
        return [ledger.verdict(step) for step in range(len(trace.steps))], _without(trace, code)

    def _tests_for(self, trace: Trace) -> list[str]:
        """An open trace may not have written its function yet."""
        if self._sandbox is None or trace.is_open:
            return []
        return [tests for tests in (self._tests, tests_of_row(trace)) if tests]


def tests_of_row(trace: Trace) -> str | None:
    """The tests that came with the trace's row."""
    return None if trace.reference is None else trace.reference.tests


def _may_hold_code(text: str) -> bool:
    if "```" in text or "~~~" in text:
        return True
    return any(word in text for word in _WORDS) and _SIGN.search(text) is not None


def _without(trace: Trace, code: Sequence[Line]) -> Trace:
    letters: dict[int, list[str]] = {}
    for line in (line for line in code if line.step != GIVEN):
        if line.step not in letters:
            letters[line.step] = list(trace.steps[line.step].text)
        text, (start, end) = letters[line.step], line.span
        text[start:end] = " " * len(text[start:end])
    steps = (
        replace(step, text="".join(letters[index])) if index in letters else step
        for index, step in enumerate(trace.steps)
    )
    return replace(trace, steps=tuple(steps))
