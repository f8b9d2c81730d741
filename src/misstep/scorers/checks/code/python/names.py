"""Which names a cell binds and uses, and whether a missing one is certainly a mistake."""

import ast
import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from misstep.core.trace import Trace
from misstep.scorers.checks.code.blocks import GIVEN, Block, says_fix
from misstep.scorers.checks.code.python.cells import CodeCell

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
