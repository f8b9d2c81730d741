"""A trace as a list of blocks, fenced or not, whose lines know where they were written."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from misstep.core import Trace

GIVEN = -1
"""The step of a line in the problem or its context."""

_OPENER = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+\{?\.?([\w+#-]*+)[^`]{0,200}+\Z")
_LINE = re.compile(r"([^\r\n]*+)(?:\r\n?|\n|\Z)")
_SAYS_FIX = re.compile(
    r"\b(?:wait|oops|actually|sorry|instead|again|retry|fix(?:ed|es|ing)?|forg[eo]t|mistake|typo"
    r"|correct(?:ed|ion|ing)|should (?:be|have)|fail(?:s|ed)|(?:did|does)(?: not|n['’]t) work)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class CodeLine:
    """A line, or a part of one, with its place in a step."""

    text: str
    step: int
    offset: int
    """Where `text` begins in the step; before its start, if indentation was put back."""

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())

    def part(self, start: int, end: int | None = None) -> "CodeLine":
        return CodeLine(self.text[start:end], self.step, self.offset + start)

    def indented(self, by: str) -> "CodeLine":
        return CodeLine(by + self.text, self.step, self.offset - len(by))

    @property
    def span(self) -> tuple[int, int]:
        start = max(self.offset + self.indent, 0)
        return start, max(self.offset + len(self.text.rstrip()), start)


@dataclass(slots=True)
class Block:
    """The lines of one code fence, or of a stretch of text between fences."""

    tag: str | None
    """The fence's language, in lower case and perhaps empty; None for text outside any fence."""
    lines: list[CodeLine] = field(default_factory=list)
    is_closed: bool = True
    is_whole_step: bool = False

    @property
    def text(self) -> str:
        return joined(self.lines)

    @property
    def step(self) -> int:
        return self.lines[0].step


def joined(lines: Iterable[CodeLine]) -> str:
    return "\n".join(line.text for line in lines)


def dedented(lines: Sequence[CodeLine], max_indent: int | None = None) -> list[CodeLine]:
    least = min((line.indent for line in lines if line.text.strip()), default=0)
    return [line.part(least if max_indent is None else min(least, max_indent)) for line in lines]


def says_fix(text: str) -> bool:
    return _SAYS_FIX.search(text) is not None


def read_blocks(trace: Trace) -> list[Block]:
    """The blocks of the problem, its context and the steps, in order.

    A fence may run on over several steps, as in files that were cut at blank lines.
    """
    given = [*(message.text for message in trace.context), trace.problem]
    blocks = [block for text in given for block in _blocks([_lines(text, GIVEN)])]
    blocks += _blocks(_lines(step.prose, index) for index, step in enumerate(trace.steps))
    return [block for block in blocks if _trim(block.lines)]


def _lines(text: str, step: int) -> list[CodeLine]:
    found = (line for line in _LINE.finditer(text) if line[0])
    return [CodeLine(line[1].replace("\xa0", " "), step, line.start()) for line in found]


def lost_indent(trace: Trace, index: int) -> int:
    """The indentation that splitting trimmed from a step, as told by the gap before it."""
    start, end = trace.steps[index].start, trace.steps[index - 1].end if index else -1
    if start is None or end is None:
        return 0
    return min((start - end - 1) // 2 * 2, 80)  # an odd character is a second line end


def _blocks(steps: Iterable[list[CodeLine]]) -> Iterator[Block]:
    block, fence = Block(None), ""
    for lines in steps:
        if not fence:
            yield block
            block = Block(None, is_whole_step=True)
        for line in lines:
            bare = line.text.rstrip()
            if fence and bare.endswith(fence) and line.indent < _deepest_closer(block, line):
                code = bare.rstrip(fence[0])
                block.lines.append(line.part(0, len(code)))
                yield replace(block, lines=dedented(block.lines, len(bare) - len(bare.lstrip())))
                block, fence = Block(None), ""
            elif (opener := _opener(line)) and (not fence or (opener[2] and not line.indent)):
                block.lines.append(line.part(0, opener.start()))
                yield replace(block, is_whole_step=False)
                block, fence = Block(opener[2].lower()), opener[1]
            else:
                block.lines.append(line)
    yield replace(block, is_closed=not fence)


def _deepest_closer(block: Block, line: CodeLine) -> int:
    """The indentation from which a fence belongs to the code, as one in a docstring does."""
    first = next((one for one in block.lines if one.text.strip()), None)
    return line.indent + 1 if first is None or line.text.strip(" `~") else first.indent + 4


def _opener(line: CodeLine) -> re.Match[str] | None:
    start = line.indent if line.text.startswith("~~~", line.indent) else line.text.find("```")
    opener = _OPENER.match(line.text, start) if start >= 0 else None
    return opener if opener and (start == line.indent or opener[2]) else None


def _trim(lines: list[CodeLine]) -> bool:
    written = [index for index, line in enumerate(lines) if line.text.strip()]
    lines[:] = lines[written[0] : written[-1] + 1] if written else []
    return bool(written)
