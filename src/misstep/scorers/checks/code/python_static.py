"""What is certainly wrong with Python that has not been run."""

import ast
import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pyflakes import checker, messages

from misstep.core.trace import Trace
from misstep.core.verdict import Abstention
from misstep.scorers.checks.code import python_cells
from misstep.scorers.checks.code.blocks import GIVEN, Block, CodeLine, says_fix
from misstep.scorers.checks.code.findings import CodeFault, CodeFindings
from misstep.scorers.checks.code.python_cells import MAX_CELL_CHARS, CodeCell

# MERGED, fold this into the docstring or drop it:
# Which names a cell binds and uses, and whether a missing one is certainly a mistake.


DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAX_MISSING = 2
"""Code that lacks more names than this was cut from something larger."""
_WORD = re.compile(r"[^\W\d]\w*+")
_ASSIGNED = re.compile(r"\b([^\W\d]\w*+) ?=(?!=)|\b(?:def|class|import|as) (\w++)")
_SUPPLIED = frozenset({"self", "cls", "display", "get_ipython", "_", *typing.__all__})
_STANDS_IN = re.compile(r"(?:do|your|my|some)_|foo|bar|baz|\w*(?:Node|something)\Z|[A-Z_]{4,}\Z")
_ASSUMES = re.compile(
    r"\b(?:assum\w+|suppos\w+|given|provided|already|elsewhere|existing|snippet|fragment|excerpt"
    r"|e\.g|for (?:example|instance)|like|inside|within|replace|usage|your)\b",
    re.IGNORECASE,
)


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The global names that these statements bind."""
    names, waiting = set[str](), list(nodes)
    while waiting:
        node = waiting.pop()
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
            names.update(n for x in ast.walk(node) if isinstance(x, ast.Global) for n in x.names)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.MatchAs | ast.MatchStar) and node.name:
            names.add(node.name)
        elif not isinstance(node, ast.comprehension):
            waiting += ast.iter_child_nodes(node)
    return names


def used_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def changed_names(nodes: Sequence[ast.stmt]) -> set[str]:
    """What they bind, and what they may change in place."""
    bases = (
        part.value
        for node in nodes
        if not isinstance(node, DEFINITIONS)
        for part in ast.walk(node)
        if isinstance(part, ast.Attribute | ast.Subscript)
    )
    return bound_names(nodes) | {base.id for base in bases if isinstance(base, ast.Name)}


def is_formula(tree: ast.Module) -> bool:
    """Whether it only relates names, as `area = w * h` does, and so is no program by itself."""
    doings = (ast.Call, ast.alias, ast.Assert, *DEFINITIONS)
    return not any(isinstance(node, doings) for node in ast.walk(tree))


def meant_to_bind(cell: CodeCell) -> set[str]:
    return bound_names(cell.tree.body) if cell.tree else set(_assigned(cell.source))


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text))


def _assigned(text: str) -> Iterator[str]:
    return (found[1] or found[2] for found in _ASSIGNED.finditer(text))


class Surroundings:
    """All in a trace from which a name might come without the code showing it."""

    def __init__(self, trace: Trace, blocks: Sequence[Block], cells: Sequence[CodeCell]) -> None:
        self._trace, self._blocks, self._cells = trace, blocks, cells

    def may_supply(self, name: str, cell: CodeCell, *, missing: int, in_function: bool) -> bool:
        if self._trace.is_agent_run or self._has_unseen_names or missing > _MAX_MISSING:
            return True
        if name in _SUPPLIED or name in self._mentioned or _STANDS_IN.match(name):
            return True
        if cell.is_prompt or _ASSUMES.search(cell.lead_in) or (in_function and self._trace.is_open):
            return True
        # Code is often shown piece by piece before it is shown whole, unless this is its repair.
        later = self._last_mention.get(name, cell)
        return later is not cell and later.step >= cell.step and not says_fix(later.lead_in)

    @cached_property
    def _has_unseen_names(self) -> bool:
        signs = re.compile(r"import \*|\b(?:exec|globals|locals|vars|var|init_session)\(|builtins")
        return any(signs.search(cell.source) for cell in self._cells) or any(
            step.calls for step in self._trace.steps
        )

    @cached_property
    def _mentioned(self) -> set[str]:
        in_cells = {(line.step, line.offset) for cell in self._cells for line in cell.lines}
        names = set[str]()
        for block in self._blocks:
            if block.step == GIVEN:
                names |= words_in(block.text)
            elif (block.step, block.lines[0].offset) not in in_cells:
                names.update(
                    words_in(block.text) if "import " in block.text else _assigned(block.text)
                )
        return names

    @cached_property
    def _last_mention(self) -> dict[str, CodeCell]:
        """The last cell that binds each name, in any scope."""
        last = {}
        for cell in self._cells:
            nodes = list(ast.walk(cell.tree)) if cell.tree else []
            names = {node.arg for node in nodes if isinstance(node, ast.arg)} | meant_to_bind(cell)
            names |= bound_names(node for node in nodes if isinstance(node, ast.Name | ast.alias))
            last.update(dict.fromkeys(names, cell))
        return last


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
    cells: Sequence[CodeCell], surroundings: Surroundings, ledger: CodeFindings
) -> list[AnalysedCell]:
    known, assumed, readings = set[str](), set[str](), []
    blamed: dict[str, CodeFault] = {}
    for cell in cells:
        reading = AnalysedCell(cell)
        parsed = cell.parsed
        error = python_cells.scope_error(parsed) if isinstance(parsed, ast.Module) else parsed
        if len(cell.source) > MAX_CELL_CHARS:
            reading.doubt = f"the code is past the limit of {MAX_CELL_CHARS:,} characters"
            ledger.abstain(cell.lines, reading.doubt, Abstention.TOO_LONG)
        elif error is not None:
            _judge_syntax(reading, error, ledger)
        elif cell.step != GIVEN:
            reading.excused |= assumed - known
            _judge_names(reading, known, blamed, surroundings, ledger)
        assumed |= reading.excused
        known |= meant_to_bind(cell) if cell.tree else words_in(cell.source)
        readings.append(reading)
    return readings


def _judge_syntax(reading: AnalysedCell, error: SyntaxError, ledger: CodeFindings) -> None:
    cell = reading.cell
    at = cell.line(error.lineno)
    excuse = cell.doubt or python_cells.excuse(cell.source, error)
    if excuse or at.step == GIVEN:
        reading.doubt = f"the code was not checked: {excuse or 'the given code does not parse'}"
        note = ledger.abstain if excuse == python_cells.TOO_LARGE else ledger.pass_over
        note(cell.lines, reading.doubt)
        return
    reason = f"SyntaxError: {error.msg}, in `{at.text.strip()}`"
    reading.faults.append(ledger.fault(at, "syntax", reason, "valid Python", error.msg))
    ledger.depends(cell.lines, reading.faults[0])


def _judge_names(
    reading: AnalysedCell,
    known: set[str],
    blamed: dict[str, CodeFault],
    surroundings: Surroundings,
    ledger: CodeFindings,
) -> None:
    cell = reading.cell
    assert cell.tree is not None
    complaints = _complaints(cell.source, known & words_in(cell.source))
    missing = {m.message_args[0]: m for m in complaints if isinstance(m, messages.UndefinedName)}
    missing.pop("__all__", None)  # pyflakes cannot be told that it is known
    is_sketch = any(line.text.strip().startswith(("...", "# ...")) for line in cell.lines)
    is_sketch |= not known and len(missing) > 1 and is_formula(cell.tree)
    guarded = _lines_within(cell.tree, (ast.Try, ast.With))
    deferred = _lines_within(cell.tree, (*DEFINITIONS, ast.Lambda))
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
    tree = python_cells.parse(source)  # pyflakes changes the tree that it is given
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
