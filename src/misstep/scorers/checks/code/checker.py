"""The check of the code and the formal proofs in a trace. See docs/reference/code.md.

Each language's modules load only when a trace may hold code, since their patterns compile slowly.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from misstep.core import Trace, UsageError, Verdict
from misstep.core.processes import Sandbox
from misstep.core.text import decode_file
from misstep.scorers.checks.code.blocks import GIVEN, CodeLine, read_blocks
from misstep.scorers.checks.code.findings import CodeFindings

_WORDS = (  # quicker to look for than `_sign()`, which needs one of them
    *("print(", "def ", "import ", "class ", "assert ", " in range(", ">>> "),
    *("heorem ", "emma ", "xample", "Require ", "Goal ", "orollary ", "roposition "),
)

_MAX_TESTS_BYTES = 1_000_000


class ProgramChecker:
    """The check of Python, Coq and Lean in steps. With no sandbox, nothing is run."""

    def __init__(self, sandbox: Sandbox | None = None, tests: str | None = None) -> None:
        self._sandbox, self._tests = sandbox, tests

    def check(self, trace: Trace) -> list[Verdict | None]:
        """A verdict for each step, or None where there is nothing to say."""
        return self.read(trace)[0]

    def read(self, trace: Trace) -> tuple[list[Verdict | None], Trace]:
        """The verdicts, and the trace with its code blanked out for the other checks.

        In code, `=` means something else.
        """
        tests = self._tests_for(trace)
        texts = (trace.problem, *(step.text for step in trace.steps))
        if not trace.steps or not (tests or any(map(_may_hold_code, texts))):
            return [None] * len(trace.steps), trace
        from misstep.scorers.checks.code import coq_script, lean_script, python_cells

        blocks, findings, code = read_blocks(trace), CodeFindings(), list[CodeLine]()
        if lean := lean_script.read_script(trace, blocks):
            from misstep.scorers.checks.code.lean_checker import check_lean

            check_lean(trace, lean, findings, self._sandbox)
            code += [line for command in lean.steps for line in command.lines]
        elif coq := coq_script.read_script(blocks):
            from misstep.scorers.checks.code.coq_checker import check_coq

            check_coq(trace, coq, findings, self._sandbox)
            code += [line for sentence in coq.steps for line in sentence.lines]
        cells = python_cells.read_cells([block for block in blocks if block.tag or not code])
        if tests or any(cell.step != GIVEN for cell in cells):
            from misstep.scorers.checks.code.python_checker import check_python

            check_python(trace, blocks, cells, findings, sandbox=self._sandbox, tests=tests)
            code += [line for cell in cells for line in cell.lines]
        return [findings.verdict(step) for step in range(len(trace.steps))], _without(trace, code)

    def _tests_for(self, trace: Trace) -> list[str]:
        """The tests to run. An open trace has none, since its function may be unwritten."""
        if self._sandbox is None or trace.is_open:
            return []
        return [tests for tests in (self._tests, tests_of_row(trace)) if tests]


def tests_of_row(trace: Trace) -> str | None:
    """The tests that came with the trace's row."""
    return None if trace.reference is None else trace.reference.tests


@cache
def _sign() -> re.Pattern[str]:
    from misstep.scorers.checks.code import coq_script, lean_script, python_cells

    signs = (rf"^[ \t]*+{python_cells.SIGN}", coq_script.SIGN, lean_script.SIGN)
    return re.compile("|".join(signs), re.MULTILINE)


def _may_hold_code(text: str) -> bool:
    if "```" in text or "~~~" in text:
        return True
    return any(word in text for word in _WORDS) and _sign().search(text) is not None


def _without(trace: Trace, code: Sequence[CodeLine]) -> Trace:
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


def read_tests(path: Path) -> str:
    """The source of a user's file of tests, which must parse and be able to fail."""
    from misstep.scorers.checks.code.python_cells import parse

    try:
        with path.open("rb") as file:
            data = file.read(_MAX_TESTS_BYTES + 1)
        if len(data) > _MAX_TESTS_BYTES:
            raise UsageError(f"{path}: a file of tests may have {_MAX_TESTS_BYTES:,} bytes at most")
    except OSError as error:
        raise UsageError(f"cannot read the tests in {path}: {error.strerror}") from None
    source = decode_file(data, str(path))
    tree = parse(source)
    if isinstance(tree, SyntaxError):
        raise UsageError(f"{path}, line {tree.lineno or 1}: {tree.msg}")
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test") and node.args.args:
            raise UsageError(f"{path}, line {node.lineno}: a test cannot take arguments")
    runs = (node for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom))
    if all(isinstance(n, ast.FunctionDef) and not n.name.startswith("test") for n in runs):
        raise UsageError(f"{path} tests nothing: write assert statements, or test_ functions")
    return source
