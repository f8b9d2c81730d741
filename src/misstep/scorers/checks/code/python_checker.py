"""The Python in a trace, from blocks to findings."""

import re
from collections.abc import Sequence

from misstep.core.processes.sandbox import Sandbox
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention
from misstep.scorers.checks.code import python_static
from misstep.scorers.checks.code.blocks import GIVEN, Block, CodeLine, says_fix
from misstep.scorers.checks.code.findings import CodeFault, CodeFindings
from misstep.scorers.checks.code.python_cells import CodeCell
from misstep.scorers.checks.code.python_static import AnalysedCell, read_statically

MAX_CELLS = 2_000
_CELLS_IN_MIND = 20
_SHARED_WORDS = 0.6


def check_python(
    trace: Trace,
    blocks: Sequence[Block],
    cells: Sequence[CodeCell],
    ledger: CodeFindings,
    *,
    sandbox: Sandbox | None,
    tests: Sequence[str],
) -> None:
    if not any(cell.step != GIVEN for cell in cells):
        if tests:  # or writing no code would do better than writing wrong code
            last = CodeLine(trace.steps[-1].text, len(trace.steps) - 1, 0)
            ledger.fault(last, "test", "there is no Python code to test", "Python code", "none")
        return
    if len(cells) > MAX_CELLS:
        reason = f"the trace is past the limit of {MAX_CELLS:,} pieces of code"
        ledger.abstain((x for cell in cells for x in cell.lines), reason, Abstention.TOO_LONG)
        return
    readings = read_statically(cells, python_static.Surroundings(trace, blocks, cells), ledger)
    if sandbox is not None:
        from misstep.scorers.checks.code.python_execution import (
            LIMITS,
            PythonRun,
            start_interpreter,
        )

        with start_interpreter(sandbox, LIMITS) as python:
            PythonRun(trace, python, LIMITS, ledger).all(readings, tests)
    for index, reading in enumerate(readings):
        for fault in reading.faults:
            later = (one for one in readings[index + 1 : index + _CELLS_IN_MIND] if one.is_sound)
            if mended := next((one for one in later if _mends(one, reading.cell, fault)), None):
                fault.correct(mended.cell.step)


def _mends(later: AnalysedCell, cell: CodeCell, fault: CodeFault) -> bool:
    """Whether sound code takes the place of the code with the fault."""
    new = later.cell
    if new.step < fault.step or (fault.evidence.kind == "output" and not _claims_output(new)):
        return False
    binds, defined = python_static.meant_to_bind(new), _defined(cell)
    if (defined and defined <= _defined(new)) or fault.evidence.found in binds:
        return True
    before, after = python_static.words_in(cell.source), python_static.words_in(new.source)
    shared = len(before & after) / max(len(before | after), 1)
    was_bound = python_static.meant_to_bind(cell)
    if says_fix(new.lead_in):
        return bool(binds & was_bound) or shared >= _SHARED_WORDS / 2
    return shared >= _SHARED_WORDS and bool(was_bound) and was_bound <= binds


def _claims_output(cell: CodeCell) -> bool:
    return bool(cell.claims) or "#" in cell.source


def _defined(cell: CodeCell) -> set[str]:
    return set(re.findall(r"^(?:def|class) +(\w+)", cell.source, re.MULTILINE))
