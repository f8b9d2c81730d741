"""What a trace says that its code prints."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from misstep.scorers.checks.code.blocks import Block, CodeLine, joined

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


@dataclass(frozen=True, slots=True)
class OutputClaim:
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
    """Only beside a statement that runs once: in a loop, a comment describes many outputs."""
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
