"""The static check of Python: what is certainly wrong with code that has not been run.

It finds syntax errors, names that nothing can have defined, and statements that can only raise.
"""

import ast
import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pyflakes import checker, messages

from misstep.core import Abstention, Trace
from misstep.scorers.checks.code.blocks import GIVEN, Block, CodeLine, says_fix
from misstep.scorers.checks.code.findings import CodeFault, CodeFindings
from misstep.scorers.checks.code.python_cells import (
    MAX_CELL_CHARS,
    TOO_LARGE,
    CodeCell,
    parse,
    scope_error,
    why_not_a_mistake,
)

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

_ALWAYS_RAISE = (
    messages.UndefinedLocal,
    messages.RaiseNotImplemented,
    messages.PercentFormatExpectedMapping,
    messages.PercentFormatMissingArgument,
    messages.PercentFormatPositionalCountMismatch,
    messages.StringDotFormatMissingArgument,
    messages.StringDotFormatMixingAutomatic,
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
    """The names that these statements bind, and those that they may change in place."""
    bases = (
        part.value
        for node in nodes
        if not isinstance(node, DEFINITIONS)
        for part in ast.walk(node)
        if isinstance(part, ast.Attribute | ast.Subscript)
    )
    return bound_names(nodes) | {base.id for base in bases if isinstance(base, ast.Name)}


def is_formula(tree: ast.Module) -> bool:
    """Whether code only relates names, as `area = w * h` does, and so is no program by itself."""
    doings = (ast.Call, ast.alias, ast.Assert, *DEFINITIONS)
    return not any(isinstance(node, doings) for node in ast.walk(tree))


def meant_to_bind(cell: CodeCell) -> set[str]:
    return bound_names(cell.tree.body) if cell.tree else set(_assigned(cell.source))


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text))


def _assigned(text: str) -> Iterator[str]:
    return (found[1] or found[2] for found in _ASSIGNED.finditer(text))


class Surroundings:
    """Everything in a trace that might supply a name without the code showing it."""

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


@dataclass(slots=True)
class AnalysedCell:
    """A cell with what has been found out about it."""

    cell: CodeCell
    faults: list[CodeFault] = field(default_factory=list)
    doubt: str = ""
    """Why it cannot be run, if that is no fault."""
    excused: set[str] = field(default_factory=set)
    """Names that it lacks, but that may come from elsewhere."""
    is_sound: bool = False
    """All that was checked of it held."""


def analyse_cells(
    cells: Sequence[CodeCell], surroundings: Surroundings, findings: CodeFindings
) -> list[AnalysedCell]:
    """The static analysis of each cell, whose faults also go into `findings`."""
    known, assumed, analyses = set[str](), set[str](), []
    blamed: dict[str, CodeFault] = {}
    for cell in cells:
        analysed = AnalysedCell(cell)
        parsed = cell.parsed
        error = scope_error(parsed) if isinstance(parsed, ast.Module) else parsed
        if len(cell.source) > MAX_CELL_CHARS:
            analysed.doubt = f"the code is past the limit of {MAX_CELL_CHARS:,} characters"
            findings.abstain(cell.lines, analysed.doubt, Abstention.TOO_LONG)
        elif error is not None:
            _judge_syntax(analysed, error, findings)
        elif cell.step != GIVEN:
            analysed.excused |= assumed - known
            _judge_names(analysed, known, blamed, surroundings, findings)
        assumed |= analysed.excused
        known |= meant_to_bind(cell) if cell.tree else words_in(cell.source)
        analyses.append(analysed)
    return analyses


def _judge_syntax(analysed: AnalysedCell, error: SyntaxError, findings: CodeFindings) -> None:
    cell = analysed.cell
    at = cell.line(error.lineno)
    excuse = cell.doubt or why_not_a_mistake(cell.source, error)
    if excuse or at.step == GIVEN:
        analysed.doubt = f"the code was not checked: {excuse or 'the given code does not parse'}"
        note = findings.abstain if excuse == TOO_LARGE else findings.pass_over
        note(cell.lines, analysed.doubt)
        return
    reason = f"SyntaxError: {error.msg}, in `{at.text.strip()}`"
    analysed.faults.append(findings.fault(at, "syntax", reason, "valid Python", error.msg))
    findings.depends(cell.lines, analysed.faults[0])


def _judge_names(
    analysed: AnalysedCell,
    known: set[str],
    blamed: dict[str, CodeFault],
    surroundings: Surroundings,
    findings: CodeFindings,
) -> None:
    cell = analysed.cell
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
        is_excused = cell.doubt or is_sketch or at.step == GIVEN or name in analysed.excused
        if is_excused or surroundings.may_supply(
            name, cell, missing=len(missing), in_function=in_function
        ):
            analysed.excused.add(name)
        elif name in blamed:
            findings.depends(cell.lines, blamed[name])
        else:
            at, reason = _name_in(at, complaint.col, name), f"the name `{name}` is not defined"
            blamed[name] = findings.fault(at, "undefined name", reason, "a defined name", name)
            analysed.faults.append(blamed[name])
    for complaint in complaints:
        is_meant = cell.doubt or cell.is_prompt or complaint.lineno in guarded
        if isinstance(complaint, _ALWAYS_RAISE) and not is_meant:
            at, said = cell.line(complaint.lineno), complaint.message % complaint.message_args
            reason = f"`{at.text.strip()}` can only raise an error: {said}"
            analysed.faults.append(findings.fault(at, "exception", reason, "no exception", said))
    analysed.is_sound = not analysed.faults and not missing.keys() - analysed.excused
    findings.held(cell.lines, "the code parses; --run-code would run it")


def _complaints(source: str, known: set[str]) -> list[Any]:
    """The messages of pyflakes, last first, so that a dict keeps the first use of a name."""
    tree = parse(source)  # pyflakes changes the tree that it is given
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
