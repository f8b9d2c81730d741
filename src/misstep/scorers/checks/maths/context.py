"""What a rule may look at: a statement, the wording around it, and what came before.

`Passage` is a parsed step, and `Site` one statement in it. `Memory` holds what the problem and the
steps have established, of which a rule searches only a bounded part. The predicates on wording tell
whether the writer asserts a statement, or only supposes, tests or rejects it.
"""

import re
from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from misstep.core.maths import (
    REJECTS,
    VECTOR_MARK,
    Node,
    Polynomial,
    Side,
    Statement,
    Undecided,
    bare,
    function,
    is_unknown,
    literals,
    quotient,
    read_statements,
    shorten,
    show,
    subtract,
    with_atoms,
)

_MAX_CONTEXT_LENGTH = 240
_SENTENCE_END = re.compile(r"[.?] ")
_PLACEHOLDER = re.compile(r"[⟨⟪](\d+)[⟩⟫]")


class Passage:
    """`wording` is the step in lower case, one space between tokens, with a placeholder for each
    statement: `⟨3⟩` if statement 3 is a lone expression, and `⟪3⟫` if it has a relation.
    """

    def __init__(self, text: str, functions: set[str]) -> None:
        self.text = text
        self.statements: list[Statement] = []
        self._places: list[tuple[int, int]] = []
        self._offsets: dict[int, int] = {}
        pieces: list[str] = []
        length = 0
        for item in read_statements(text, functions):
            if isinstance(item, Statement):
                index = len(self.statements)
                piece = f"⟪{index}⟫ " if item.relations else f"⟨{index}⟩ "
                self.statements.append(item)
                self._places.append((length, length + len(piece)))
            elif item.text and not (item.text == "\n" and pieces[-1:] == ["\n "]):
                piece = item.text.lower().replace("’", "'") + " "
            else:
                continue
            self._offsets[length] = item.start
            self._offsets[length + len(piece) - 1] = item.end
            pieces.append(piece)
            length += len(piece)
        self.wording = "".join(pieces)

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where the tokens at `wording[start:end]` stand in the text."""
        end -= self.wording[end - 1] == " "
        return self._offsets.get(start, 0), self._offsets.get(end, len(self.text))

    def before(self, index: int) -> str:
        """The wording that leads up to a statement."""
        return self.wording_before(self._places[index][0])

    def wording_before(self, place: int) -> str:
        return self.wording[max(place - _MAX_CONTEXT_LENGTH, 0) : place]

    def after(self, index: int) -> str:
        end = self._places[index][1]
        return self.wording[end : end + _MAX_CONTEXT_LENGTH]

    def place(self, index: int) -> int:
        return self._places[index][0]

    def between(self, earlier: int | None, later: int | None) -> str:
        """The wording between two statements; None stands for the start or the end of the step."""
        start = 0 if earlier is None else self._places[earlier][1]
        end = len(self.wording) if later is None else self._places[later][0]
        return self.wording[max(start, end - 3 * _MAX_CONTEXT_LENGTH) : end]

    def mentioned(self, wording: str) -> list[Statement]:
        return [self.statements[int(index)] for index in _PLACEHOLDER.findall(wording)]


def last_sentence(wording: str) -> str:
    return _SENTENCE_END.split(wording)[-1]


def first_sentence(wording: str) -> str:
    return _SENTENCE_END.split(wording)[0]


_REMEMBERED = 24
_MODULUS = re.compile(
    r"(?:\b|\\[pb]?)mod(?:ulo)?\b[\s\\({$]*(\d{1,9})"
    r"|(?:divided by|gf|characteristic|mathbb\{[zf]\}_)[\s\\({$]*(\d{1,9})"
)
_BASE = re.compile(r"\bbase[\s\\({$-]*(\d{1,2})\b|\d_\{?\(?(\d{1,2})\b")
_COMPLEX = re.compile(r"complex (?:number|plane|conj)|imaginary|i\^\{?2\}? ?= ?-1|[-+] ?\d*i\)")
_NAMED_BASES = {"binary": 2, "ternary": 3, "octal": 8, "hexadecimal": 16, "base two": 2} | {
    f"base {name}": base
    for base, name in enumerate(["three", "four", "five", "six", "seven", "eight", "nine"], 3)
}
_NAMED_MODULI = {"units digit": 10, "last digit": 10, "ones digit": 10, "last two digits": 100}


@dataclass(frozen=True)
class Equation:
    left: Node
    right: Node
    step: int = field(compare=False)
    """-1 for the problem."""
    is_chosen: bool = field(default=False, compare=False)
    """Whether it is a case or a trial, as in "if k = 2"."""
    is_derived: bool = field(default=False, compare=False)

    @staticmethod
    def between(left: Side, right: Side, step: int) -> "Equation | None":
        if left.node is None or right.node is None or left.modulus:
            return None
        value = function("mod", right.node, right.modulus) if right.modulus else right.node
        return None if right.modulus and value.symbols else Equation(left.node, value, step)

    def __str__(self) -> str:
        return shorten(f"{show(self.left)} = {show(self.right)}")

    @property
    def residual(self) -> Node:
        return subtract(self.left, self.right)

    @property
    def size(self) -> int:
        return self.left.size + self.right.size

    @cached_property
    def symbols(self) -> frozenset[str]:
        return self.left.symbols | self.right.symbols

    @cached_property
    def algebraic(self) -> tuple[Node, Node]:
        """The sides with parts such as `sin x` as unknowns."""
        return with_atoms(self.left), with_atoms(self.right)

    @cached_property
    def unknowns(self) -> frozenset[str]:
        return self.algebraic[0].symbols | self.algebraic[1].symbols

    @cached_property
    def polynomial(self) -> Polynomial | None:
        """`left - right` with its denominators cleared."""
        if any(VECTOR_MARK in name for name in self.symbols):
            return None
        try:
            return quotient(subtract(*self.algebraic))[0]
        except Undecided:
            return None

    @property
    def is_assignment(self) -> bool:
        return is_unknown(self.left) and not self.right.symbols


@dataclass(frozen=True, slots=True)
class EarlierLine:
    """A statement that a later one may go on from."""

    statement: Statement
    head: Side
    """The first side of its chain, which may have begun on an earlier line."""
    step: int
    lead_in: str
    """The wording between the line before it and itself."""
    equation: Equation | None
    """Its first side and its last, if it is a chain of equalities."""
    is_derived: bool
    """Whether it was shown or said to follow from earlier lines, and is not one of the givens."""


@dataclass(slots=True)
class Conventions:
    """Settings in which ordinary-looking arithmetic means something else."""

    moduli: set[int] = field(default_factory=set)
    bases: set[int] = field(default_factory=set)
    redefines_star: bool = False
    is_complex: bool = False
    has_digits: bool = False
    """Whether `ab` may be a numeral of two digits."""

    def learn(self, text: str) -> None:
        lowered = text.lower()
        self.has_digits |= "digit" in lowered
        self.is_complex |= _COMPLEX.search(lowered) is not None
        if len(self.moduli) < _REMEMBERED:
            self.moduli.update(int(a or b) for a, b in _MODULUS.findall(lowered)[:_REMEMBERED])
        self.moduli.update(value for name, value in _NAMED_MODULI.items() if name in lowered)
        self.bases.update(int(a or b) for a, b in _BASE.findall(lowered))
        self.bases.update(value for name, value in _NAMED_BASES.items() if name in lowered)


@dataclass(slots=True)
class Memory:
    conventions: Conventions = field(default_factory=Conventions)
    given: list[Equation] = field(default_factory=list)
    asked: list[Node] = field(default_factory=list)
    """The lone expressions of the problem."""
    question: str = ""
    """The wording of the problem."""
    question_text: str = ""
    target: Node | None = None
    """What the problem asks for, where it says so."""
    equations: deque[Equation] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    lines: deque[EarlierLine] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    assignments: dict[str, deque[Equation]] = field(default_factory=dict)
    definitions: dict[str, deque[Equation]] = field(default_factory=dict)
    rounded: set[Fraction] = field(default_factory=set)
    """Decimals that came from rounding, and so stand for a nearby value."""
    numbers: set[Fraction] = field(default_factory=set)
    """Every number written so far."""
    quoted_numbers: dict[tuple[str, str], Node] = field(default_factory=dict)
    """The numbers of the problem, by the words around them."""
    given_numbers: frozenset[Fraction] = frozenset()

    def add(self, equation: Equation) -> None:
        if equation.step < 0:
            self.given = [*self.given, equation][:_REMEMBERED]
        else:
            self.equations.append(equation)
        left = bare(equation.left)
        if equation.is_assignment:
            self.assignments.setdefault(left.name, deque(maxlen=8)).append(equation)
        if left.op == "call" and all(arg.op == "symbol" for arg in left.args):
            name = left.name.partition("(")[0]
            self.definitions.setdefault(name, deque(maxlen=8)).append(equation)

    def note_numbers(self, statement: Statement) -> None:
        for node in (side.node for side in statement.sides if side.node):
            self.numbers.update(numeral.value for numeral in literals(node))

    def known(self) -> list[Equation]:
        """The equations in reach, the latest first."""
        return [*reversed(self.equations), *reversed(self.given)]


@dataclass(frozen=True)
class Site:
    passage: Passage
    index: int
    step: int
    memory: Memory
    lead_in: str
    """The wording since the last line in `memory`, which may be in an earlier step."""
    next_passage: Passage | None

    @property
    def statement(self) -> Statement:
        return self.passage.statements[self.index]

    @cached_property
    def before(self) -> str:
        return self.passage.before(self.index)

    @cached_property
    def after(self) -> str:
        return self.passage.after(self.index)

    @property
    def opening(self) -> str:
        """The wording that ends the step before, for a step that starts with its formula."""
        lines = self.memory.lines
        return f"{lines[-1].lead_in[-80:]}⟪0⟫ {self.lead_in}" if lines else self.lead_in

    @cached_property
    def sequel(self) -> str:
        """`after`, running on into the next step if little is left of this one."""
        if self.next_passage is None or len(self.after) > 60:
            return self.after
        return self.after + self.next_passage.wording[:160]

    @property
    def previous(self) -> EarlierLine | None:
        return self.memory.lines[-1] if self.memory.lines else None

    @cached_property
    def continued(self) -> EarlierLine | None:
        """The line that this one goes on from, if it starts with `=` directly after it."""
        is_direct = not self.lead_in.strip(" \n;,.")
        return self.previous if self.statement.is_continuation and is_direct else None

    def upcoming(self, count: int) -> list[Statement]:
        """The next statements that have a relation."""
        later = self.passage.statements[self.index + 1 : self.index + 4 * count]
        if self.next_passage:
            later += self.next_passage.statements[: 3 * count]
        return [statement for statement in later if statement.relations][:count]

    @cached_property
    def values_in_sentence(self) -> list[Equation]:
        """The assignments earlier in this sentence, as in "if k = 2, then …"; the latest first."""
        found, lead_in = [], self.lead_in
        for line in reversed(self.memory.lines):
            if ". " in lead_in or line.step != self.step or line.equation is None:
                break
            if line.equation.is_assignment:
                found.append(line.equation)
            lead_in = line.lead_in
        return found

    @cached_property
    def moduli(self) -> list[Node]:
        """`(mod n)` applies to the whole chain, even when it stands after a comma or a space."""
        moduli = [side.modulus for side in self.statement.sides if side.modulus]
        for following in self.passage.statements[self.index + 1 : self.index + 2]:
            first = following.sides[0]
            if first.node is None and first.modulus and not moduli:
                is_adjacent = not self.passage.between(self.index, self.index + 1).strip(" ,;\n")
                moduli = [first.modulus] if is_adjacent else []
        return list(dict.fromkeys(moduli))


_SUPPOSING = re.compile(
    r"\b(?:if|whether|suppos\w+|assum\w+|unless|would|could|might|cannot|can't|"
    r"(?:need|want|require|requires|claims?|says?|said|wrote|thought)(?: that| to have)?|"
    r"not (?:true|the case) that|instead of|"
    r"(?:mistake|error) is to|(?:don't|do not|never|tempting to) write|"
    r"(?:students|people|some|many) (?:think|believe|write)|rather than|"
    r"(?:check|test|verify|see) that|does|is it)"
    r" (?:(?!then |so |, |: )\S+ ){0,5}$"
)
_CONDITIONAL = re.compile(
    r"\b(?:if|whether|suppos\w+|assum\w+|unless|would|could|might|must|should|needs?|want|"
    r"such that|so that|for which|ensure|neither|nor|none|either|only when)\b"
)
_TRYING = re.compile(
    r"\b(?:if|when|for|case|try|trying|test\w*|check\w*|verif\w+|suppos\w+|assum\w+|select|"
    r"choose|pick|"
    r"substitut\w+|plug\w*|set|setting|at)\b"
)
_OPENING = re.compile(
    r"(?:^|[,.:;(\n⇒\"] |\b(?:since|because|so|as|that|but|thus|then|hence|therefore|and|now|while|"
    r"where|also|however|well|indeed|clearly|here|know|have|get|number|note|okay|wait) )$"
)
_CONTINUES_A_LIST = re.compile(r"⟩ (?:, |and |, and |or )$")


def is_supposed(before: str) -> bool:
    return _SUPPOSING.search(last_sentence(before)[-80:]) is not None


def is_a_trial(before: str) -> bool:
    return _TRYING.search(last_sentence(before)[-120:]) is not None


def is_conditional(before: str) -> bool:
    return _CONDITIONAL.search(last_sentence(before)) is not None


def is_question(after: str) -> bool:
    sentence = first_sentence(after)
    return after[len(sentence) : len(sentence) + 1] == "?"


def is_rejected(after: str, *, sentences: int = 2) -> bool:
    """Whether the wording that follows a statement says that it does not hold."""
    return REJECTS.search(". ".join(after.split(". ")[:sentences])) is not None


def opens_a_clause(before: str) -> bool:
    """Whether what follows is the subject of its clause, and not the end of a longer phrase."""
    tail = before[-24:]
    return _OPENING.search(tail) is not None and _CONTINUES_A_LIST.search(tail) is None
