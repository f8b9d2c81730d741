"""The Python of a trace as cells, which are the pieces that are parsed and run as one.

Each cell comes with what the trace says that it prints. A syntax error is told apart from text that
was never meant to be whole Python.
"""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from misstep.core.maths import is_only_sums
from misstep.scorers.checks.code.blocks import GIVEN, Block, CodeLine, dedented, joined

_NOTEBOOK = re.compile(r"[ \t]*+(?:%\w|!\w|\?\w|[\w.]++\?+\s*\Z|(?:\$ )?(?:pip3?|conda) install )")
_NOT_PYTHON = re.compile(
    r"^(?:@@ |[-+]{3} |[-+](?:[ \t]|def |import )|%%\w|\$ |python3? \S|Traceback \(|In \[|Out\[)"
    r"|^[ \t]*+(?:sage: |cdef |cpdef |//|\d+[:|.]? +[a-z]|end\w*+[ \t]*+$|[\w /-]++\.py:?$)"
    r"|[{};][ \t]*+$(?<![\w\"')\]]\})(?<![ \t]\})(?<!^\})(?<![=(,:\[] \{)(?<![(\[]\{)",
    re.MULTILINE,
)
_PLACEHOLDER = re.compile(r"\.\.\.|[…←→≤≥≠∈∑]|<[A-Za-z][\w '-]{0,60}>|<-|\{\{|\?\?\?|\\[a-z]{2}")
_NEWER = re.compile(
    r"\s*(?:type \w+|(?:async )?(?:def|class) \w+\[|except\*? [\w.]+,|lazy (?:import|from) )"
    r"|.*?\bt[\"']"
)
_STRING_OR_COMMENT = re.compile(r"\"[^\"]*+\"|'[^']*+'|#.*")
_WORDS = re.compile(r"\b([A-Za-z]\w*+)(?= ++([A-Za-z]\w*+))")
_CONTINUING_CLAUSE = re.compile(r"\s*(?:elif|else|except|finally|case)\b")
_SIGNATURE = re.compile(
    r"(?:async )?(?:def|class) \w++(?:\(.*\))?(?: -> .+)?|[\w.]++\(.*(?:\) -> .+|\[,.*)"
)
_KEYWORDS = frozenset(
    "and as assert async await class def del elif else except for from global if import in is "  # noqa: SIM905
    "lambda nonlocal not or raise return while with yield match case print".split()
)
TOO_LARGE = "it is too large to parse"
_OUT_OF_PLACE = ("outside", "not properly in loop", "no binding for nonlocal", "nonlocal decl")

_OUTPUT_TAGS = frozenset({"output", "stdout", "out"})
_PLAIN_TAGS = frozenset({"", "text", "txt", "plaintext", "console"})
_VERB = r"(?:prints?|outputs?|displays?)"
_ANNOUNCES = re.compile(
    rf"[\s*#_]*+(?:(?:the |its )?output(?: of (?:this|the) \w+)?(?: is| will be| would be)?"
    rf"|(?:(?:running )?(?:this|the|it|which|that)(?: code| program| script)?) (?:will |would )?"
    rf"{_VERB}(?: the following)?|running (?:this|it|the)(?: code| program| script)?"
    rf"(?: gives| yields| produces|, we get)|prints)\b[*_]*+(:?)[*_]*+[ \t]*+",
    re.IGNORECASE,
)
_COMMENT = re.compile(
    rf"#\s*+(?:(?:this |it )?(?:should |will )?{_VERB}\b:?|expected(?: output)?:|[=-]>)\s*+", re.I
)
_BARE_VALUE = re.compile(
    r"#[ \t]*+(?=(?:-?\d++(?:\.\d++)?|True|False|None|\[[^#\n]*\])[ \t]*+$)", re.MULTILINE
)
_QUOTED = re.compile(r"`([^`]++)`(?:[.,]|\s*\Z)")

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


def is_notebook_line(text: str) -> bool:
    return _NOTEBOOK.match(text) is not None


def parse(source: str) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source + "\n")
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("too many nested parts, or a character that is not text")


def scope_error(tree: ast.Module) -> SyntaxError | None:
    """What is wrong beyond the grammar, such as `return` outside a function. Nothing is run."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(tree, "<step>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("too many nested parts")
    return None


def is_unfinished(source: str, error: SyntaxError) -> bool:
    """Whether more lines could make it whole."""
    last = source.rstrip().count("\n") + 1
    header = re.search(r"indented block after .* on line (\d+)", error.msg)
    expects_except = "'finally' block" in error.msg and (error.lineno or 0) >= last
    return (
        "never closed" in error.msg
        or "unterminated triple" in error.msg
        or expects_except
        or (header is not None and _is_last(int(header[1]), source))
        or source.rstrip().rpartition("\n")[2].lstrip().startswith("@")
    )


def _is_last(header: int, source: str) -> bool:
    """Whether nothing but comments follows the header that begins on this line."""
    rest = (_STRING_OR_COMMENT.sub("", line[:2000]).strip() for line in source.split("\n"))
    code = list(filter(None, list(rest)[header - 1 :]))
    return [line.endswith(":") for line in code] == [False] * (len(code) - 1) + [True]


def why_not_a_mistake(source: str, error: SyntaxError) -> str:
    """Why `error` is not certainly a mistake. Empty if it is one."""
    lines = source.split("\n")
    line = lines[min(error.lineno or 1, len(lines)) - 1][:2000]
    code = _STRING_OR_COMMENT.sub("0", line)
    if error.lineno is None or "too many" in error.msg or "Exceeds the limit" in error.msg:
        return TOO_LARGE
    if _NOT_PYTHON.search(source):
        return "it is a diff, a transcript or another language"
    if _NEWER.match(line) or "f-string" in error.msg or re.search(r"\bf[\"'].*\{", line):
        return "it may be written for a later Python"
    pairs = _WORDS.findall(code)
    in_words = sum(not {first, second} & _KEYWORDS for first, second in pairs)
    is_elided = any(one.strip() in ("...", "…") for one in lines)
    if _PLACEHOLDER.search(code) or is_elided or (in_words and len(pairs) > 1):
        return "it is pseudo-code"
    is_cut = is_unfinished(source, error) and (
        "never closed" not in error.msg or source.rstrip().endswith(tuple(",([{"))
    )
    before = lines[max(error.lineno - 2, 0)].lstrip()
    if (
        is_cut
        or _CONTINUING_CLAUSE.match(source)
        or source[:1].isspace()
        or any(words in error.msg for words in _OUT_OF_PLACE)
        or ("indented block" in error.msg and before.startswith("#"))
        or all(_SIGNATURE.fullmatch(one[:500].strip()) for one in lines if one.strip())
        or (len(lines) == 1 and re.match(r"(?:if|for|while|with|lambda)\b[^:]*\Z|[\"'].*: ", line))
    ):
        return "it is a fragment"
    return ""


@dataclass(frozen=True, slots=True)
class OutputClaim:
    """What a trace says that some code prints."""

    lines: Sequence[CodeLine]
    is_exact: bool
    """Set out as the output itself. Words in a sentence or a comment may only describe it."""
    of_line: int | None = None
    """The line of the code that is said to print it; None for the whole cell."""

    @property
    def text(self) -> str:
        return joined(self.lines)


def claims_after(following: Sequence[Block]) -> list[OutputClaim]:
    """The claim that comes straight after code, in its step or the next."""
    if not following:
        return []
    first, second = following[0], following[1] if len(following) > 1 else None
    if first.tag in _OUTPUT_TAGS:
        return [OutputClaim(first.lines, is_exact=True)]
    if first.tag is not None:
        return []
    if second and second.tag in _OUTPUT_TAGS and len(first.lines) == 1:
        return [OutputClaim(second.lines, is_exact=True)]
    line = first.lines[0]
    if not (said := _ANNOUNCES.match(line.text)):
        return []
    rest = line.part(said.end())
    if quoted := _QUOTED.match(rest.text):
        return [OutputClaim([rest.part(*quoted.span(1))], is_exact=False)]
    if rest.text.strip():
        return [OutputClaim([rest.part(0, len(rest.text.rstrip(". ")))], is_exact=False)]
    if len(first.lines) > 1:
        below = first.lines[1:]
        end = next((i for i, x in enumerate(below) if i and not x.text.strip()), len(below))
        return [OutputClaim(below[:end], is_exact=False)]
    return (
        [OutputClaim(second.lines, is_exact=True)] if second and second.tag in _PLAIN_TAGS else []
    )


def claims_in_comments(lines: Sequence[CodeLine], tree: ast.Module) -> list[OutputClaim]:
    """The claims in comments beside statements that run once.

    In a loop, a comment describes many outputs.
    """
    source, claims = joined(lines), []
    if not (_COMMENT.search(source) or _BARE_VALUE.search(source)):
        return []
    once = {node.end_lineno: node.lineno for node in _run_once(tree.body)}
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            row, column = token.start
            if token.type != tokenize.COMMENT:
                continue
            said = _COMMENT.match(token.string)
            if not said and token.line.lstrip().startswith("print("):
                said = _BARE_VALUE.match(token.string)
            if said and row in once and token.string[said.end() :].strip():
                claims.append(
                    OutputClaim([lines[row - 1].part(column + said.end())], False, once[row])
                )
    return claims


def _run_once(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.Expr):
            yield node
        elif isinstance(node, ast.If | ast.With | ast.Try):
            yield from _run_once(node.body)


@dataclass(slots=True, eq=False)
class CodeCell:
    """A piece of Python that is parsed and run as one. It may span several steps."""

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
    """The Python cells among the blocks, in order."""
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
    parsed = parse(joined(lines))
    if isinstance(parsed, SyntaxError) and any(is_notebook_line(x.text) for x in lines):
        lines = [
            replace(line, text=line.text[: line.indent] + "pass")
            if is_notebook_line(line.text)
            else line
            for line in lines
        ]
        parsed = parse(joined(lines))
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
    """Whether a cell is real code. A word, a number or `Answer: 5` parses too."""
    return cell.tree is not None and any(
        isinstance(node.value, ast.Call) if isinstance(node, ast.Expr | ast.AnnAssign) else True
        for node in cell.tree.body
    )


def _awaits_body(cell: CodeCell) -> bool:
    error = cell.parsed
    return isinstance(error, IndentationError) and is_unfinished(cell.source, error)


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
    is_open = isinstance(error, SyntaxError) and is_unfinished(last.source, error)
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
        elif not scope_error(whole.tree) and not (is_bare and _is_prose(block)):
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
    return not has_returned and scope_error(alone.tree) is not None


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
