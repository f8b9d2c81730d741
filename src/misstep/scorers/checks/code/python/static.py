"""What is certainly wrong with Python that has not been run."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pyflakes import checker, messages

from misstep.core.verdict import Abstention
from misstep.scorers.checks.code.blocks import GIVEN, CodeLine
from misstep.scorers.checks.code.findings import CodeFault, CodeFindings
from misstep.scorers.checks.code.python import names, syntax
from misstep.scorers.checks.code.python.cells import MAX_CELL_CHARS, CodeCell

_ALWAYS_RAISE = (
    messages.UndefinedLocal,
    messages.RaiseNotImplemented,
    messages.PercentFormatExpectedMapping,
    messages.PercentFormatMissingArgument,
    messages.PercentFormatPositionalCountMismatch,
    messages.StringDotFormatMissingArgument,
    messages.StringDotFormatMixingAutomatic,
)


@dataclass(slots=True)
class AnalysedCell:
    """What is known of a cell."""

    cell: CodeCell
    faults: list[CodeFault] = field(default_factory=list)
    doubt: str = ""
    """Why it cannot be run, if that is no fault."""
    excused: set[str] = field(default_factory=set)
    """Names that it lacks, but that may come from elsewhere."""
    is_sound: bool = False
    """All that was checked of it held."""


def read_statically(
    cells: Sequence[CodeCell], surroundings: names.Surroundings, ledger: CodeFindings
) -> list[AnalysedCell]:
    known, assumed, readings = set[str](), set[str](), []
    blamed: dict[str, CodeFault] = {}
    for cell in cells:
        reading = AnalysedCell(cell)
        parsed = cell.parsed
        error = syntax.scope_error(parsed) if isinstance(parsed, ast.Module) else parsed
        if len(cell.source) > MAX_CELL_CHARS:
            reading.doubt = f"the code is past the limit of {MAX_CELL_CHARS:,} characters"
            ledger.abstain(cell.lines, reading.doubt, Abstention.TOO_LONG)
        elif error is not None:
            _judge_syntax(reading, error, ledger)
        elif cell.step != GIVEN:
            reading.excused |= assumed - known
            _judge_names(reading, known, blamed, surroundings, ledger)
        assumed |= reading.excused
        known |= names.meant_to_bind(cell) if cell.tree else names.words_in(cell.source)
        readings.append(reading)
    return readings


def _judge_syntax(reading: AnalysedCell, error: SyntaxError, ledger: CodeFindings) -> None:
    cell = reading.cell
    at = cell.line(error.lineno)
    excuse = cell.doubt or syntax.excuse(cell.source, error)
    if excuse or at.step == GIVEN:
        reading.doubt = f"the code was not checked: {excuse or 'the given code does not parse'}"
        note = ledger.abstain if excuse == syntax.TOO_LARGE else ledger.pass_over
        note(cell.lines, reading.doubt)
        return
    reason = f"SyntaxError: {error.msg}, in `{at.text.strip()}`"
    reading.faults.append(ledger.fault(at, "syntax", reason, "valid Python", error.msg))
    ledger.depends(cell.lines, reading.faults[0])


def _judge_names(
    reading: AnalysedCell,
    known: set[str],
    blamed: dict[str, CodeFault],
    surroundings: names.Surroundings,
    ledger: CodeFindings,
) -> None:
    cell = reading.cell
    assert cell.tree is not None
    complaints = _complaints(cell.source, known & names.words_in(cell.source))
    missing = {m.message_args[0]: m for m in complaints if isinstance(m, messages.UndefinedName)}
    missing.pop("__all__", None)  # pyflakes cannot be told that it is known
    is_sketch = any(line.text.strip().startswith(("...", "# ...")) for line in cell.lines)
    is_sketch |= not known and len(missing) > 1 and names.is_formula(cell.tree)
    guarded = _lines_within(cell.tree, (ast.Try, ast.With))
    deferred = _lines_within(cell.tree, (*names.DEFINITIONS, ast.Lambda))
    for name, complaint in missing.items():
        at, in_function = cell.line(complaint.lineno), complaint.lineno in deferred
        is_excused = cell.doubt or is_sketch or at.step == GIVEN or name in reading.excused
        if is_excused or surroundings.may_supply(
            name, cell, missing=len(missing), in_function=in_function
        ):
            reading.excused.add(name)
        elif name in blamed:
            ledger.depends(cell.lines, blamed[name])
        else:
            at, reason = _name_in(at, complaint.col, name), f"the name `{name}` is not defined"
            blamed[name] = ledger.fault(at, "undefined name", reason, "a defined name", name)
            reading.faults.append(blamed[name])
    for complaint in complaints:
        is_meant = cell.doubt or cell.is_prompt or complaint.lineno in guarded
        if isinstance(complaint, _ALWAYS_RAISE) and not is_meant:
            at, said = cell.line(complaint.lineno), complaint.message % complaint.message_args
            reason = f"`{at.text.strip()}` can only raise an error: {said}"
            reading.faults.append(ledger.fault(at, "exception", reason, "no exception", said))
    reading.is_sound = not reading.faults and not missing.keys() - reading.excused
    ledger.held(cell.lines, "the code parses; --run-code would run it")


def _complaints(source: str, known: set[str]) -> list[Any]:
    """The last first, so that the first use of a name is the one that a dictionary keeps."""
    tree = syntax.parse(source)  # pyflakes changes the tree that it is given
    assert isinstance(tree, ast.Module)
    try:
        found = checker.Checker(tree, builtins=known - {"__all__"}, withDoctest=False).messages
    except RecursionError:  # a very long expression
        return []
    return sorted(found, key=lambda message: -message.lineno)


def _lines_within(tree: ast.Module, kinds: tuple[type[ast.stmt | ast.expr], ...]) -> set[int]:
    nodes = (node for node in ast.walk(tree) if isinstance(node, kinds))
    return {n for node in nodes for n in range(node.lineno, (node.end_lineno or node.lineno) + 1)}


def _name_in(line: CodeLine, byte_column: int, name: str) -> CodeLine:
    column = len(line.text.encode()[:byte_column].decode(errors="ignore"))
    return line.part(column, column + len(name)) if line.text.startswith(name, column) else line
