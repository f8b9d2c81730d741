"""The check of the Python in a trace: static analysis, then a run if there is a sandbox."""

import re
from collections.abc import Sequence

from misstep.core import Abstention, Trace
from misstep.core.processes import Sandbox
from misstep.scorers.checks.code.blocks import GIVEN, Block, CodeLine, says_fix
from misstep.scorers.checks.code.findings import CodeFault, CodeFindings
from misstep.scorers.checks.code.python_cells import CodeCell
from misstep.scorers.checks.code.python_static import (
    AnalysedCell,
    Surroundings,
    analyse_cells,
    meant_to_bind,
    words_in,
)

MAX_CELLS = 2_000
_MAX_CELLS_AHEAD = 20
_SHARED_WORDS = 0.6


def check_python(
    trace: Trace,
    blocks: Sequence[Block],
    cells: Sequence[CodeCell],
    findings: CodeFindings,
    *,
    sandbox: Sandbox | None,
    tests: Sequence[str],
) -> None:
    """Record the findings on the cells, and mark the faults that later cells correct."""
    if not any(cell.step != GIVEN for cell in cells):
        if tests:  # or writing no code would do better than writing wrong code
            last = CodeLine(trace.steps[-1].text, len(trace.steps) - 1, 0)
            findings.fault(last, "test", "there is no Python code to test", "Python code", "none")
        return
    if len(cells) > MAX_CELLS:
        reason = f"the trace is past the limit of {MAX_CELLS:,} pieces of code"
        findings.abstain((x for cell in cells for x in cell.lines), reason, Abstention.TOO_LONG)
        return
    analyses = analyse_cells(cells, Surroundings(trace, blocks, cells), findings)
    if sandbox is not None:
        from misstep.scorers.checks.code.python_execution import (
            LIMITS,
            PythonRun,
            start_interpreter,
        )

        with start_interpreter(sandbox, LIMITS) as python:
            PythonRun(trace, python, LIMITS, findings).all(analyses, tests)
    for index, analysed in enumerate(analyses):
        for fault in analysed.faults:
            later = (one for one in analyses[index + 1 : index + _MAX_CELLS_AHEAD] if one.is_sound)
            if mended := next((one for one in later if _mends(one, analysed.cell, fault)), None):
                fault.correct(mended.cell.step)


def _mends(later: AnalysedCell, cell: CodeCell, fault: CodeFault) -> bool:
    """Whether sound code takes the place of the code with the fault."""
    new = later.cell
    if new.step < fault.step or (fault.evidence.kind == "output" and not _claims_output(new)):
        return False
    binds, defined = meant_to_bind(new), _defined(cell)
    if (defined and defined <= _defined(new)) or fault.evidence.found in binds:
        return True
    before, after = words_in(cell.source), words_in(new.source)
    shared = len(before & after) / max(len(before | after), 1)
    was_bound = meant_to_bind(cell)
    if says_fix(new.lead_in):
        return bool(binds & was_bound) or shared >= _SHARED_WORDS / 2
    return shared >= _SHARED_WORDS and bool(was_bound) and was_bound <= binds


def _claims_output(cell: CodeCell) -> bool:
    return bool(cell.claims) or "#" in cell.source


def _defined(cell: CodeCell) -> set[str]:
    return set(re.findall(r"^(?:def|class) +(\w+)", cell.source, re.MULTILINE))
