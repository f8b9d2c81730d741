"""The Lean in a trace: its commands, the theorem that was asked, and the plain shortcuts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from misstep.core import Trace
from misstep.scorers.checks.code.blocks import GIVEN, Block, CodeLine, dedented, joined, lost_indent
from misstep.scorers.checks.code.findings import blanked

_TAGS = ("lean", "lean4")
_PREFIX = r"(?:@\[[^\]]*+\]\s*+|(?:private|protected|noncomputable|partial|unsafe|local) ++)*+"
_DECLARES = "theorem|lemma|example|def|abbrev|instance|axiom|opaque|inductive|structure|class"
_COMMAND = re.compile(
    rf"{_PREFIX}(?:{_DECLARES}|import|open|namespace|section|end|variable|universe|set_option"
    r"|notation|infix[lr]?|prefix|postfix|macro|macro_rules|syntax|elab|attribute|run_cmd)\b"
    r"|#[a-z]|@\["
)
_DECLARATION = re.compile(rf"({_PREFIX})(example\b|(?:{_DECLARES}) ++([^\s:({{\[⦃]++))")
SIGN = r"(?:(?:theorem|lemma) [\w.']++ ?[:({\[]|example ?[:({\[]|import Mathlib)"
_SIGN = re.compile(rf"(?:^[ \t]*+|: |`)({SIGN})", re.MULTILINE)
_TACTIC = re.compile(r"\s*+(?:[a-z·|⟨<_]|\. |--|/-|\()")
_EDGE = re.compile(r'/-|-/|--[^\n]*+|"(?:[^"\\\n]|\\.){0,2000}+"')
_STRING = re.compile(r'"(?:[^"\\\n]|\\.){0,2000}+"')
_BRACKET_OR_BODY = re.compile(r"[(\[{⟨]|[)\]}⟩]|\b(?:let|have)\b|:=")
_LEAN_3 = re.compile(r"^\s?begin\b|:= ?begin\b|^import [a-z]+\.[a-z]", re.MULTILINE)
_SHORTCUTS = {
    r"(?<![\w'.])(sorry|admit|sorryAx)(?![\w'])": "leaves a goal unproved",
    r"(?<![\w'.])(axiom)(?![\w'])": "adds an assumption",
    r"(?<![\w'.])(native_decide|decide \+native)(?![\w'])": "trusts code that is not checked",
    r"\b(debug\.skipKernelTC)\b": "switches a check off",
}
_METAPROGRAM = re.compile(
    r"(?<![\w'])(run_\w{3,4}|by_elab|elab|elab_rules|\w+_elab|macro|macro_rules|syntax|unsafe"
    r"|notation3?|infix[lr]?|prefix|postfix|binder_predicate|unif_hint"
    r"|d?simproc\w*|initialize|implemented_by|extern|IO|Elab|Meta|eval%|include_str)(?![\w'])|#[a-z]"
)


@dataclass(frozen=True, slots=True, eq=False)
class LeanCommand:
    lines: tuple[CodeLine, ...]

    @property
    def source(self) -> str:
        return joined(self.lines)

    @property
    def text(self) -> str:
        return " ".join(self.source.split())

    @property
    def name(self) -> str:
        found = _DECLARATION.match(self.source)
        return (found[3] or "example").rstrip(".") if found else ""

    @property
    def is_theorem(self) -> bool:
        found = _DECLARATION.match(self.source)
        return found is not None and found[2].startswith(("theorem", "lemma", "example"))

    @property
    def statement(self) -> str:
        """The source before the `:=` that begins the proof."""
        depth = waiting = 0
        for mark in _BRACKET_OR_BODY.finditer(self.source):
            if mark[0] in "([{⟨)]}⟩":
                depth += 1 if mark[0] in "([{⟨" else -1
            elif not depth and (waiting := waiting + (-1 if mark[0] == ":=" else 1)) < 0:
                return self.source[: mark.start()]
        return self.source

    def renamed(self, name: str) -> str:
        """The source under another name, on the same number of lines."""
        return _DECLARATION.sub(lambda found: f"{found[1]}theorem {name}", self.source, count=1)

    @property
    def is_assumed(self) -> bool:
        """Whether it is an axiom, or a lemma that is given without a proof."""
        is_skipped = self.is_theorem and self.name != "example" and self.text.endswith(" sorry")
        return is_skipped or self.text.startswith("axiom ")

    def as_axiom(self) -> str:
        return _DECLARATION.sub(lambda _: f"axiom {self.name}", self.statement, count=1)

    def shortcut(self) -> tuple[CodeLine, str, str] | None:
        """The place where it gets round a proof, the word there, and what that word does."""
        for line in self.lines:
            code = _STRING.sub(lambda found: " " * len(found[0]), line.text)
            for pattern, does in _SHORTCUTS.items():
                if line.step != GIVEN and (found := re.search(pattern, code)):
                    return line.part(*found.span(1)), found[1], does
        return None

    def metaprogram(self) -> str:
        """A word by which it may run code or add syntax, and so forge Lean's answers."""
        found = _METAPROGRAM.search(joined(line for line in self.lines if line.step != GIVEN))
        return found[0] if found else ""


@dataclass(frozen=True, slots=True)
class LeanScript:
    preamble: list[LeanCommand]
    asked: LeanCommand | None
    """The problem's theorem, with as much of its proof as is given."""
    steps: list[LeanCommand]
    strays: list[CodeLine]
    """Tactics that belong to no theorem."""

    @property
    def is_lean_3(self) -> bool:
        commands = (*self.preamble, *filter(None, [self.asked]), *self.steps)
        return any(_LEAN_3.search(command.source) for command in commands)


def read_script(trace: Trace, blocks: Sequence[Block]) -> LeanScript | None:
    untagged = (block.text for block in blocks if not block.tag)
    is_tagged = any(block.tag in _TAGS for block in blocks)
    if not is_tagged and not any(_SIGN.search(text) and ":=" in text for text in untagged):
        return None
    preamble = [c for block in blocks if block.step == GIVEN for c in _commands(_given(block))]
    theorems = [index for index, command in enumerate(preamble) if command.is_theorem]
    asked = _unproved(preamble[theorems[-1]]) if theorems else None
    preamble = preamble[: theorems[-1]] if asked else preamble
    steps, strays = list[LeanCommand](), list[CodeLine]()
    for block in blocks:
        if block.step == GIVEN or not _is_lean(block, is_under_way=bool(asked or steps)):
            continue
        lines = [line for line in blanked(block.lines, _comments) if line.text.strip()]
        if lines and _COMMAND.match(lines[0].text.lstrip()):
            lines = dedented(lines)
        elif lines and block.is_whole_step:
            lines[0] = lines[0].indented(" " * lost_indent(trace, block.step))
        start = next((i for i, x in enumerate(lines) if _begins(x)), len(lines))
        if start and steps and steps[-1].name:
            steps[-1] = _continued(steps[-1], lines[:start])
        elif start and asked:
            steps.append(_continued(asked, lines[:start]))
        else:
            strays += lines[:start]
        steps += _commands(lines[start:])
    steps = list(_without_repeats(steps, preamble, asked))
    return LeanScript(preamble, asked, steps, strays) if steps or asked or strays else None


def _begins(line: CodeLine) -> bool:
    return _COMMAND.match(line.text) is not None


def _given(block: Block) -> list[CodeLine]:
    lines = block.lines
    if block.tag not in _TAGS:
        if block.tag or not _SIGN.search(block.text):
            return []
        row = next(i for i, x in enumerate(lines) if _begins(x) or _SIGN.search(x.text))
        found = None if _begins(lines[row]) else _SIGN.search(lines[row].text)
        lines = [lines[row].part(found.start(1) if found else 0), *lines[row + 1 :]]
    lines = dedented(blanked(lines, _comments))
    if block.tag is None:
        lines = [line.part(0, len(line.text.partition("`")[0])) for line in lines]
        lines = [line for line in lines if not line.text[:1].isupper()]
    return [line for line in lines if line.text.strip()]


def _is_lean(block: Block, *, is_under_way: bool) -> bool:
    text = block.text
    if re.search(r"^\s?⊢ ", text, re.MULTILINE):  # a goal as Lean shows it
        return False
    if block.tag or not (block.tag == "" or block.is_whole_step):
        return block.tag in _TAGS
    is_tactic = is_under_way and _TACTIC.match(text) and not re.search(r"[a-z]\.\Z", text.rstrip())
    return bool(is_tactic or (_begins(block.lines[0]) and (":=" in text or "import " in text)))


def _comments(text: str) -> Iterator[tuple[int, int]]:
    depth, start, position = 0, 0, 0
    while edge := (re.compile("/-|-/") if depth else _EDGE).search(text, position):
        position = edge.end()
        if edge[0] == "/-":
            start, depth = start if depth else edge.start(), depth + 1
        elif edge[0].startswith("--"):
            yield edge.span()
        elif edge[0] == "-/" and depth and not (depth := depth - 1):
            yield start, edge.end()


def _commands(lines: Sequence[CodeLine]) -> Iterator[LeanCommand]:
    group: list[CodeLine] = []
    for line in lines:
        leads_in = bool(group) and re.fullmatch(r"@\[[^\]]*\]", group[-1].text.strip())
        if _begins(line) and group and not leads_in:
            yield LeanCommand(tuple(group))
            group = []
        group += [line] if group or _begins(line) else []
    if group:
        yield LeanCommand(tuple(group))


def _unproved(theorem: LeanCommand) -> LeanCommand | None:
    """The theorem without its `sorry`, ready for tactics; None if it has a proof."""
    head = theorem.statement
    body = re.sub(r"\b(?:sorry|admit)\s*+\Z", "", theorem.source[len(head) + 2 :]).rstrip()
    if body.strip() and not body.lstrip().startswith("by"):
        return None
    source = f"{head.rstrip()} :={body or ' by'}"
    return LeanCommand(tuple(CodeLine(text, GIVEN, 0) for text in source.split("\n")))


def _continued(command: LeanCommand, lines: list[CodeLine]) -> LeanCommand:
    """The command with more tactics, which are indented to stand under their theorem."""
    own = list(command.lines)
    if lines[0].text.strip() == "by" or lines[0].text.lstrip().startswith("by "):
        own[-1] = replace(own[-1], text=own[-1].text.rstrip().removesuffix(" by"))
    if not lines[0].indent:
        head = command.statement.count("\n") + 1
        by = " " * (own[head].indent if len(own) > head else 2)
        lines = [line.indented(by) for line in lines]
    return LeanCommand((*own, *lines))


def _without_repeats(
    steps: list[LeanCommand], preamble: list[LeanCommand], asked: LeanCommand | None
) -> Iterator[LeanCommand]:
    """The steps' commands, less copies of the problem and earlier drafts of a growing proof."""
    seen, last = {command.text for command in preamble}, {c.name: c for c in steps}
    for command in steps:
        later = last[command.name] if command.is_theorem else command
        bare = _unproved(command) if later is not command else None
        is_quoted = asked and bare and bare.text == asked.text
        grows = later.text != command.text and later.text.startswith(command.text + " ")
        if not (command.text in seen or is_quoted or grows or command.text.startswith("#")):
            yield command
            seen.update([command.text] if command.name else [])
