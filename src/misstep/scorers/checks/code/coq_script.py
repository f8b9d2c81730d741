"""The Coq in a trace: its sentences, the theorem that was asked, and the plain shortcuts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from misstep.scorers.checks.code.blocks import GIVEN, Block, CodeLine, joined
from misstep.scorers.checks.code.findings import blanked

_TAGS = ("coq", "rocq", "gallina")
_THEOREMS = "Theorem|Lemma|Corollary|Proposition|Fact|Remark|Example"
_DECLARES = (
    f"{_THEOREMS}|Definition|Fixpoint|Inductive|CoInductive|CoFixpoint|Record|Class|Instance|Ltac"
    "|Axioms?|Parameters?|Conjectures?|Hypothes[ie]s|Variables?|Variant|Function|Let"
)
_COMMANDS = (
    f"{_DECLARES}|Goal|Require|From|Import|Export|Open|Close|Section|Module|End|Notation|Infix"
    "|Hint|Arguments|Context|Coercion|Declare|Implicit|Scheme|Reserved|Tactic|Admit"
)
_ANYWHERE = (
    "Proof|Qed|Defined|Admitted|Abort|Set|Unset|Check|Print|Search|Compute|Eval|Show|Unshelve"
)
_PREFIX = r"(?:#\[[^\]]*+\] ?|(?:Local|Global|Program|Polymorphic|Time|Timeout \d+) )*+"
_NAME = r"[^\W\d][\w']*+"
SIGN = rf"(?:(?:{_THEOREMS}) (?=[a-z]|\w*_){_NAME} ?[:({{]|Require (?:Im|Ex)port |Goal forall )"
_SIGN = re.compile(rf"\b{SIGN}")
_CONFIRMS = re.compile(
    r"\b(?:Coq|Rocq|Qed\.|Admitted\.|intros\b|Require |(?:reflexivity|auto|lia|simpl)\.)"
    r"|(?<!\\)\bforall "
)
_STARTS_BARE = re.compile(
    rf"^[ \t]*+(?:From \w+ Require|Section \w+\.|(?:{_DECLARES}) [\w' ]{{1,80}}[:(]|Goal .*\.$)"
    rf"|\b{SIGN}",
    re.MULTILINE,
)
_IS_SENTENCE = re.compile(
    rf"{_PREFIX}(?:(?!Let |From (?!\S+ Require))(?:{_COMMANDS}|{_ANYWHERE})\b(?!:)"
    r"|[-+*{}(\[]|[a-z]|\d+ ?:)"
)
_COMMAND = re.compile(rf"{_PREFIX}(?:{_COMMANDS})\b")
_FREE = re.compile(rf"{_PREFIX}(?:Set|Unset|Check|Print|Search|Compute|Eval|Locate|About)\b")
_DECLARATION = re.compile(rf"{_PREFIX}(?:{_DECLARES}) \(?({_NAME})")
_STATEMENT = re.compile(rf"{_PREFIX}(?:(?:{_THEOREMS}) {_NAME}|Goal\b)")
_ENDING = re.compile(rf"{_PREFIX}(?:Qed|Defined|Admitted|Abort|Save)\b")
_EDGE = re.compile(r'\(\*|\*\)|"')
_STRING = re.compile(r'"[^"]*+"')
_SENTENCE = re.compile(
    r'([-+*])\1*+|[{}]|(?:\d++|\[\w++\]) ?: ?\{|(?:"[^"]*+"|[^.]|\.\.(?!\.)|\.(?=\S))++(?:\.|\Z)|\.'
)
_SHORTCUTS = {
    r"(?<![\w'.])(admit|give_up)(?![\w'])": "leaves a goal unproved",
    rf"\A{_PREFIX}(Admitted|Abort|Admit Obligations)\b": "leaves the theorem unproved",
    rf"\A{_PREFIX}(Axioms?|Parameters?|Conjectures?|Declare Instance)\b": "adds an assumption",
    r"\b(Unset (?:Guard|Positivity|Universe) Checking|bypass_check)\b": "switches a check off",
    rf"\A{_PREFIX}(Reset|Back|BackTo|Load|Declare ML Module)\b": "has no place in a proof",
}
_LOCAL_ASSUMPTION = re.compile(rf"{_PREFIX}(Hypothes[ie]s|Variables?|Context)\b")


@dataclass(frozen=True, slots=True, eq=False)
class CoqSentence:
    lines: tuple[CodeLine, ...]
    text: str
    """On one line, and without comments."""

    @property
    def step(self) -> int:
        return self.lines[-1].step

    @property
    def place(self) -> CodeLine:
        """The part of the sentence that stands in its last step."""
        first = next(line for line in self.lines if line.step == self.step)
        width = self.lines[-1].span[1] - first.offset
        return CodeLine(self.text[:width].ljust(width, "."), first.step, first.offset)

    @property
    def name(self) -> str:
        """The name that the sentence declares, if any."""
        if found := _DECLARATION.match(self.text):
            return found[1]
        return "Unnamed_thm" if self.is_statement else ""

    @property
    def is_statement(self) -> bool:
        return _STATEMENT.match(self.text) is not None

    @property
    def is_command(self) -> bool:
        """Whether it belongs outside proofs."""
        return _COMMAND.match(self.text) is not None

    @property
    def is_free(self) -> bool:
        """Whether it may stand both inside a proof and outside."""
        return _FREE.match(self.text) is not None

    @property
    def is_ending(self) -> bool:
        return _ENDING.match(self.text) is not None

    @property
    def is_whole(self) -> bool:
        return self.text.endswith(tuple(".{}")) or not self.text.strip("-+*")

    def renamed(self, name: str) -> str:
        head = f"Theorem {name}" + (" :" if self.name == "Unnamed_thm" else "")
        return _STATEMENT.sub(head, self.text, count=1)


@dataclass(frozen=True, slots=True)
class CoqScript:
    preamble: list[CoqSentence]
    asked: list[CoqSentence]
    """The problem's theorem and as much of its proof as is given; empty if there is none."""
    steps: list[CoqSentence]


def read_script(blocks: Sequence[Block]) -> CoqScript | None:
    is_tagged = any(block.tag in _TAGS for block in blocks)
    texts = [block.text for block in blocks if block.tag in (None, "", *_TAGS)]
    if not is_tagged and not all(any(map(x.search, texts)) for x in (_SIGN, _CONFIRMS)):
        return None
    given, written = list[CoqSentence](), list[CodeLine]()
    for block in blocks:
        if block.step == GIVEN:
            given += _given(block)
        elif _is_coq(block, is_under_way=bool(given or written), written=written):
            written += block.lines
    start = _asked_at(given)
    asked = given[start:]
    asked = asked[: next((i for i, s in enumerate(asked) if find_shortcut(s)), len(asked))]
    steps = list(_without_repeats(list(_sentences(written)), given, asked))
    return CoqScript(given[:start], asked, steps) if steps or asked else None


def find_shortcut(sentence: CoqSentence, *, in_section: bool = True) -> tuple[str, str] | None:
    """The word that gets round a proof, and what it does."""
    code = _STRING.sub('""', sentence.text)
    if not in_section and (found := _LOCAL_ASSUMPTION.match(code)):
        return found[1], "adds an assumption"
    for pattern, does in _SHORTCUTS.items():
        if found := re.search(pattern, code):
            return found[1], does
    return None


def shortcuts(script: CoqScript) -> dict[CoqSentence, tuple[str, str]]:
    found, sections = {}, list[str]()
    for sentence in (*script.preamble, *script.steps):
        first, _, rest = sentence.text.partition(" ")
        if first == "Section":
            sections.append(rest)
        elif first == "End" and sections[-1:] == [rest]:
            sections.pop()
        if shortcut := find_shortcut(sentence, in_section=bool(sections)):
            found[sentence] = shortcut
    return found


def _given(block: Block) -> list[CoqSentence]:
    if block.tag in _TAGS:
        return list(_sentences(block.lines))
    if block.tag or not _SIGN.search(block.text):
        return []
    starts = ((i, _STARTS_BARE.search(line.text)) for i, line in enumerate(block.lines))
    row, found = next((i, found) for i, found in starts if found)
    lines = [block.lines[row].part(found.start()), *block.lines[row + 1 :]]
    lines = [line.part(0, len(line.text.partition("`")[0])) for line in lines]
    return [s for s in _sentences(lines) if s.is_whole and _IS_SENTENCE.match(s.text)]


def _is_coq(block: Block, *, is_under_way: bool, written: Sequence[CodeLine]) -> bool:
    text = block.text.strip()
    if "=" * 12 in text:  # a goal as Coq shows it
        return False
    if block.tag in _TAGS:
        return True
    if block.tag or not (block.tag == "" or block.is_whole_step) or "`" in text:
        return False
    is_cut = bool(written) and not written[-1].text.rstrip().endswith((".", "*)", *"{}-+*"))
    if _STARTS_BARE.match(text) or (is_cut and block.tag is None):
        return True
    return is_under_way and _IS_SENTENCE.match(text) is not None and not text.startswith("**")


def _comments(text: str) -> Iterator[tuple[int, int]]:
    depth, start, in_string = 0, 0, False
    for edge in _EDGE.finditer(text):
        if edge[0] == '"':
            in_string = not in_string
        elif edge[0] == "(*" and not in_string:
            start, depth = start if depth else edge.start(), depth + 1
        elif depth and not in_string and not (depth := depth - 1):
            yield start, edge.end()


def _sentences(lines: Sequence[CodeLine]) -> Iterator[CoqSentence]:
    lines = blanked(lines, _comments)
    text, position, row, row_start = joined(lines), 0, 0, 0
    while start := re.compile(r"\S").search(text, position):
        found = _SENTENCE.match(text, start.start())
        position, parts = found.end() if found else len(text), []
        while row < len(lines):
            part = lines[row].part(max(start.start() - row_start, 0), position - row_start)
            parts += [part.part(part.indent)] if part.text.strip() else []
            if row_start + len(lines[row].text) >= position:
                break
            row, row_start = row + 1, row_start + len(lines[row].text) + 1
        yield CoqSentence(tuple(parts), " ".join(joined(parts).split()))


def _asked_at(given: Sequence[CoqSentence]) -> int:
    """The index of the last theorem, or the end if that is already proved."""
    for index in reversed(range(len(given))):
        if given[index].text in ("Qed.", "Defined."):
            break
        if given[index].is_statement:
            return index
    return len(given)


def _without_repeats(
    steps: list[CoqSentence], given: list[CoqSentence], asked: list[CoqSentence]
) -> Iterator[CoqSentence]:
    """The steps' sentences, less those that copy the problem or only quote its theorem."""
    copied = {s.text for s in given[: _asked_at(given)] if s.is_command or s.is_free}
    skip_to = 0
    for index, sentence in enumerate(steps):
        if index < skip_to:
            continue
        is_asked = bool(asked) and sentence.text == asked[0].text
        if sentence.text not in copied and not is_asked:
            yield sentence
        elif sentence.is_statement:
            rest = range(index + 1, len(steps))
            end = next((i for i in rest if steps[i].is_command or steps[i].is_ending), len(steps))
            skip_to = end + (end < len(steps) and steps[end].is_ending)
            proof = [one.text for one in steps[index + 1 : skip_to] if one.text != "Proof."]
            if is_asked and (proof != ["Admitted."] or skip_to == len(steps)):
                skip_to = 0
                yield sentence
