"""The Python of a trace as cells: the pieces that are parsed, and run, as one."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from misstep.core.maths.notation import is_only_sums
from misstep.scorers.checks.code.blocks import GIVEN, Block, CodeLine, dedented, joined
from misstep.scorers.checks.code.python import syntax
from misstep.scorers.checks.code.python.claims import OutputClaim, claims_after

MAX_CELL_CHARS = 50_000
_MAX_PIECES = 500
_TAGS = frozenset({"python", "python3", "py", "py3", "ipython", "ipython3", "pycon", "doctest"})
SIGN = (
    r"(?:>>> |(?:async )?def \w++\(|class \w++(?:\(|:[ \t\r]*+$)|import [a-z_]"
    r"|from [\w.]++ import |print\(|assert [\w.]++\(|for [\w, ]{1,80} in range\()"
)
"""How a line begins that is hardly anything but Python."""
_SIGN = re.compile(rf"^[ \t]*+{SIGN}", re.MULTILINE)
_FUNCTION = re.compile(r"def \w++\(.*[):](?:\n(?:[ \t].*+)?)++")
_OTHER_LANGUAGE = re.compile(r";[ \t]*+$|^import (?:java|scala|Mathlib)|^[ \t]*+//", re.MULTILINE)
_CLAUSE = re.compile(r"\s*(?:elif|else|except|finally)\b")
_QUOTES = re.compile(
    r"\b(?:bug(?:gy|s)?|broken|faulty|wrong|incorrect|invalid|original|mistakes?|errors?|typo"
    r"|fails?|crash(?:es)?|bad|don['’]t|do not|cannot|can['’]t|pseudo-?code|sketch|outline"
    r"|skeleton|template|python ?2|sage(?:math)?|this line|the line|[a-z]{1,20}error)\b",
    re.IGNORECASE,
)
_MENDS = re.compile(r"\b(?:fix(?:ed|es|ing)?|correct(?:ed)?|without|avoids?|handles?)\b", re.I)
_MARKED_WRONG = re.compile(r"#[^\n#]{0,80}(?:\b(?:bug|buggy|wrong|invalid|bad)\b|error\b|❌)", re.I)


@dataclass(slots=True, eq=False)
class CodeCell:
    lines: list[CodeLine]
    parsed: ast.Module | SyntaxError
    lead_in: str = ""
    """The words that come just before it."""
    doubt: str = ""
    """Why nothing that is wrong with it is certainly a mistake."""
    is_prompt: bool = False
    """Typed after `>>>`."""
    is_bare: bool = False
    pieces: int = 1
    claims: list[OutputClaim] = field(default_factory=list)

    @property
    def source(self) -> str:
        return joined(self.lines)

    @property
    def step(self) -> int:
        """The step that completes it."""
        return self.lines[-1].step

    @property
    def tree(self) -> ast.Module | None:
        return self.parsed if isinstance(self.parsed, ast.Module) else None

    def line(self, number: int | None) -> CodeLine:
        return self.lines[min(max(number or 1, 1), len(self.lines)) - 1]


def read_cells(blocks: Sequence[Block]) -> list[CodeCell]:
    cells: list[CodeCell] = []
    given = " ".join(" ".join(b.text for b in blocks if b.step == GIVEN).split())
    follows_code = False
    for index, block in enumerate(blocks):
        last = cells[-1] if cells else None
        before = blocks[index - 1] if index else None
        is_led = before and before.tag is None and not follows_code and before.step != GIVEN
        lead_in = before.text[-300:] if before and is_led else ""
        may_be_session = block.tag in (*_TAGS, "", "text", "console", None)
        if may_be_session and _is_session(block) and not (last and _is_in_string(last)):
            found = list(_session(block.lines)) if block.step != GIVEN else []
        elif last and (whole := _continued(last, block, follows_code)):
            cells.pop()
            found, lead_in = [whole], last.lead_in
        else:
            found = list(_cell(block, follows_code and last is not None and last.is_bare))
        for cell in found:
            cell.lead_in, cell.is_bare = cell.lead_in or lead_in, block.tag is None
            cell.doubt = cell.doubt or _doubt(cell, block, given)
        if found and not found[-1].is_prompt and block.step != GIVEN:
            found[-1].claims = claims_after(blocks[index + 1 : index + 4])
        cells += found
        follows_code = bool(found)
    return cells


def _parsed(lines: Sequence[CodeLine]) -> CodeCell:
    if sum(len(line.text) + 1 for line in lines) > MAX_CELL_CHARS:
        return CodeCell(list(lines), SyntaxError("too long"))
    parsed = syntax.parse(joined(lines))
    if isinstance(parsed, SyntaxError) and any(syntax.is_notebook_line(x.text) for x in lines):
        lines = [
            replace(line, text=line.text[: line.indent] + "pass")
            if syntax.is_notebook_line(line.text)
            else line
            for line in lines
        ]
        parsed = syntax.parse(joined(lines))
    return CodeCell(list(lines), parsed)


def _cell(block: Block, after_bare_code: bool) -> Iterator[CodeCell]:
    if block.tag is not None and is_only_sums(block.text):
        return  # `14 * 6 = 84` is arithmetic, whatever the fence calls it
    if block.tag in _TAGS:
        yield _parsed(dedented(block.lines))
    elif block.tag == "" or block.is_whole_step:
        text = block.text
        if (after_bare_code or _SIGN.search(text)) and not _OTHER_LANGUAGE.search(text):
            cell = _parsed(dedented(block.lines))
            is_begun = _SIGN.match(text) and _awaits_body(cell)
            if _does_something(cell) or is_begun or _FUNCTION.fullmatch(text):
                yield cell
            elif block.tag is None:
                yield from _among_words(block.lines)


def _among_words(lines: Sequence[CodeLine]) -> Iterator[CodeCell]:
    """A definition that follows a sentence, and may have another after it."""
    start = next((i for i, line in enumerate(lines) if _SIGN.match(line.text)), len(lines))
    indented = [
        i + 1 for i in range(start, len(lines)) if lines[i].indent and lines[i].text.strip()
    ]
    for end in (len(lines), *indented[-1:]):
        cell = _parsed(lines[start:end])
        if indented and _does_something(cell):
            cell.lead_in = joined(lines[:start])[-300:]
            yield cell
            return


def _does_something(cell: CodeCell) -> bool:
    """A word, a number or `Answer: 5` parses too."""
    return cell.tree is not None and any(
        isinstance(node.value, ast.Call) if isinstance(node, ast.Expr | ast.AnnAssign) else True
        for node in cell.tree.body
    )


def _awaits_body(cell: CodeCell) -> bool:
    error = cell.parsed
    return isinstance(error, IndentationError) and syntax.is_unfinished(cell.source, error)


def _is_in_string(cell: CodeCell) -> bool:
    return isinstance(cell.parsed, SyntaxError) and "unterminated triple" in cell.parsed.msg


def _is_in_list(cell: CodeCell) -> bool:
    is_unclosed = isinstance(cell.parsed, SyntaxError) and "never closed" in cell.parsed.msg
    return is_unclosed and cell.lines[-1].text.rstrip().endswith(",")


def _continued(last: CodeCell, block: Block, is_next: bool) -> CodeCell | None:
    """`last` and `block` as one, if the block carries on a function or a statement."""
    is_bare = block.tag is None and block.is_whole_step and is_next and last.step <= block.step
    if last.is_prompt or last.pieces > _MAX_PIECES or not (is_bare or block.tag in (*_TAGS, "")):
        return None
    error, lines = last.parsed, block.lines
    is_open = isinstance(error, SyntaxError) and syntax.is_unfinished(last.source, error)
    tries = [lines] if is_open or lines[0].indent or _CLAUSE.match(lines[0].text) else []
    if _ends_in_function(last) and _is_body(block, last):
        tries += [[line.indented(" " * 4) for line in lines]]
        tries += [[lines[0].indented(indent), *lines[1:]] for indent in ("    ", "  ", "\t")]
    for more in tries:
        whole = _parsed([*last.lines, *more])
        whole.pieces = last.pieces + 1
        if whole.tree is None:
            if _awaits_body(whole) or (
                not is_bare and (_is_in_string(whole) or _is_in_list(whole))
            ):
                return whole
        elif not syntax.scope_error(whole.tree) and not (is_bare and _is_prose(block)):
            return whole
    if block.tag in _TAGS and _is_in_string(last):
        return _parsed([*last.lines, *lines])
    if block.tag in _TAGS and lines[0].indent and (is_open or _ends_in_function(last)):
        whole = _parsed([*last.lines, *lines])
        error = whole.parsed
        if type(error) is SyntaxError and (error.lineno or 0) > len(last.lines):
            return whole
    return None


def _is_prose(block: Block) -> bool:
    alone = _parsed(dedented(block.lines))
    return alone.tree is not None and bool(alone.tree.body) and not _does_something(alone)


def _ends_in_function(cell: CodeCell) -> bool:
    body = cell.tree.body if cell.tree else []
    kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    return _awaits_body(cell) or (bool(body) and isinstance(body[-1], kinds))


def _is_body(block: Block, last: CodeCell) -> bool:
    """Whether it can only be the inside of a function, though it is not indented as one."""
    alone = _parsed(block.lines)
    if alone.tree is None:
        return isinstance(alone.parsed, IndentationError) and not _awaits_body(alone)
    has_returned = last.lines[-1].text.lstrip().startswith("return") and last.lines[-1].indent <= 4
    return not has_returned and syntax.scope_error(alone.tree) is not None


def _is_session(block: Block) -> bool:
    if block.tag is None:  # a function whose docstring holds examples is no session
        first = _SIGN.search(block.text)
        return first is not None and first[0].endswith(">>> ")
    code = (line.text.lstrip() for line in block.lines if not line.text.lstrip().startswith("#"))
    return next(code, "").startswith(">>> ")


def _session(lines: Sequence[CodeLine]) -> Iterator[CodeCell]:
    starts = [i for i, line in enumerate(lines) if line.text.lstrip()[:4].rstrip() == ">>>"]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        margin, stop = lines[start].indent + 4, start + 1
        while stop < end and lines[stop].text.lstrip()[:4].rstrip() == "...":
            stop += 1
        cell = _parsed([line.part(margin) for line in lines[start:stop]])
        shown = lines[stop:end]
        shown = shown[: next((i for i, x in enumerate(shown) if not x.text.strip()), len(shown))]
        cell.is_prompt, cell.claims = True, [OutputClaim(shown, is_exact=True)] if shown else []
        if "doctest: +SKIP" in cell.source:
            continue
        if cell.tree is None:
            cell.doubt = "a session may show an error on purpose"
        if cell.source.strip():
            yield cell


def _doubt(cell: CodeCell, block: Block, given: str) -> str:
    source = cell.source
    sentence = re.split(r"(?<=[.!?])\s+(?=[A-Z])", cell.lead_in.strip())[-1]
    if _QUOTES.search(sentence) and not _MENDS.search(sentence):
        return "it is quoted as faulty, or as a sketch"
    if (marked := _MARKED_WRONG.search(source)) and not _MENDS.search(marked[0]):
        return "a comment marks it as faulty"
    if cell.step != GIVEN and len(source) > 8 and " ".join(source.split()) in given:
        return "it is quoted from the problem"
    if cell.tree is None and not block.is_closed:
        return "it is cut off"
    if isinstance(cell.parsed, IndentationError) and block.step != block.lines[-1].step:
        return "its indentation was lost where the steps were cut"
    return ""
