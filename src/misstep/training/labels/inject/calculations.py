"""The numbers and calculations in a step, read so that they can be redone with other values.

Each operand keeps its place in the text, and a new value is written in the style of the old one.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import prod

from misstep.core.maths import (
    Node,
    Side,
    Statement,
    Token,
    choose,
    is_unknown,
    likeliest,
    literal,
    read_statements,
    resolve_words,
    tokenize,
)

_MAX_DIGITS = 30
_MAX_PLACES = 6
_MAX_VALUE = 10**15
_MAX_POWER = 12
_NOTE_TO_NUMBER = len(">>$ ")
_DIGITS = re.compile(r"(?:[0-9]{1,3}(?:(,|\{,\}|,\\!|\\,)[0-9]{3})+|[0-9]*)(?:\.([0-9]+))?")
_ORDINAL = re.compile(r"(?:st|nd|rd|th)\b")
_NAMES_A_THING = re.compile(
    r"(?:\b(?:step|day|week|night|month|year|round|game|grade|option|case|part) |#|[_^]\{?)\Z", re.I
)
_CLOCK_AFTER = re.compile(r":[0-9]{2}| ?(?:[ap]\.?m\b|o'clock)", re.I)


@dataclass(eq=False, slots=True)
class WrittenNumber:
    """One place where a number is written. Its sign is not part of it."""

    step: int
    start: int
    end: int
    value: Fraction
    written: str
    in_note: bool = False
    is_fixed: bool = False
    """Whether writing another number here could leave something false or odd."""
    is_name: bool = False
    """Whether it seems to name a thing, as in "day 2" or "3rd", and to count nothing."""


def find_numbers(text: str, step: int = -1) -> list[WrittenNumber]:
    """The numbers of a text in order, whether in digits or in words."""
    tokens, notes = tokenize(text)
    in_words = [t for t in resolve_words(tokens) if t.kind == "number" and text[t.start].isalpha()]
    in_text = [(token, False) for token in (*tokens, *in_words)]
    found = [
        number
        for token, in_note in (*in_text, *((token, True) for note in notes for token in note))
        if token.kind == "number"
        for number in _numbers(token, text, step, in_note=in_note)
    ]
    return sorted(found, key=lambda number: number.start)


def _numbers(token: Token, text: str, step: int, *, in_note: bool) -> list[WrittenNumber]:
    if len(token.text) > _MAX_DIGITS:
        return []
    if not _DIGITS.fullmatch(token.text):  # "12 200-gram bags" may be one number or two
        return [
            WrittenNumber(
                step, token.start, token.end, Fraction(part), token.text, in_note, is_fixed=True
            )
            for part in re.findall(r"[0-9]+(?:\.[0-9]+)?", token.text)
        ]
    start, end = token.start, token.end
    written = text[start:end]
    value = Fraction(re.sub(r"[^0-9.]", "", token.text))
    is_name = bool(
        _ORDINAL.match(text, end)
        or (not in_note and _NAMES_A_THING.search(text, max(start - 8, 0), start))
    )
    is_time = bool(_CLOCK_AFTER.match(text, end) or re.search(r"[0-9]:\Z", text[:start][-2:]))
    is_fixed = is_time or written != token.text
    return [WrittenNumber(step, start, end, value, written, in_note, is_fixed, is_name)]


def decimal_places(value: Fraction) -> int | None:
    """How many decimals the value needs, or None if it has no short decimal form."""
    return next((n for n in range(_MAX_PLACES + 1) if 10**n % value.denominator == 0), None)


def separator_of(written: str) -> str:
    """What groups the thousands in a written number, if anything does."""
    parts = _DIGITS.fullmatch(written)
    return (parts and parts[1]) or ""


def in_style_of(old: WrittenNumber, value: Fraction, separator: str) -> str | None:
    """`value` as `old` is written, or None if it needs more decimals, or has lost them all.

    `separator` groups thousands where `old` is too small to show how its writer does that.
    """
    places, needed = len(old.written.partition(".")[2]), decimal_places(value)
    if needed is None or needed > places or (needed == 0) != (old.value.denominator == 1):
        return None
    if places == decimal_places(old.value) and needed != places != 2:
        return None  # only money is padded with zeros
    if old.value >= 1000 or old.in_note:
        separator = separator_of(old.written)
    whole, decimals = divmod(int(value * 10**places), 10**places)
    text = f"{whole:,}".replace(",", separator)
    if not whole and old.written.startswith("."):
        text = ""
    return f"{text}.{decimals:0{places}}" if places else text


def significant(value: Fraction) -> tuple[int, Fraction]:
    """The digits up to the last that is not 0, and the unit of that one: 1200 is 12 hundreds."""
    unit = Fraction(1, 10 ** (decimal_places(value) or 0))
    digits = int(abs(value) / unit)
    while digits and digits % 10 == 0:
        digits, unit = digits // 10, unit * 10
    return digits, unit


def dissimilarity(old: Fraction, new: Fraction) -> float:
    """How unlike two numbers look. It is 0 for equal length, roundness and sort of last digit."""
    (old_digits, old_unit), (new_digits, new_unit) = significant(old), significant(new)
    cost = 1.5 * abs(len(str(int(abs(old)))) - len(str(int(abs(new))))) ** 2
    if old_unit != new_unit:
        return cost + 2.5
    if old_unit <= 1:
        cost += 2.0 * ((old_digits % 5 == 0) != (new_digits % 5 == 0))
        cost += 1.5 * (old_digits % 2 != new_digits % 2)
    return cost


class NotArithmetic(Exception):
    """An expression holds an unknown or a function, or has no exact value of modest size."""


@dataclass(frozen=True, slots=True)
class Term:
    """An operation on its arguments."""

    op: str
    args: tuple["Term | WrittenNumber | Fraction", ...]


@dataclass(frozen=True, slots=True)
class Expression:
    """One side of an equals sign."""

    start: int
    end: int
    term: Term
    numbers: tuple[WrittenNumber, ...]
    value: Fraction


def readings(
    node: Node, numbers: Sequence[WrittenNumber], start: int, end: int
) -> list[Expression]:
    """A side as arithmetic: no reading, one, or two if a percentage may count as 20 or as 0.2."""
    found = []
    for answer in (0, 1) if "percent" in node.forks else (0,):
        waiting = iter(numbers)
        try:
            term = Term("group", (_term(likeliest(choose(node, {"percent": answer})), waiting),))
            if next(waiting, None) is None:
                found.append(Expression(start, end, term, tuple(numbers), evaluate(term, {}, [])))
        except NotArithmetic:
            continue
    return found


def _term(node: Node, waiting: Iterator[WrittenNumber]) -> Term | WrittenNumber | Fraction:
    if node.op == "number" and not node.name:
        return node.value
    if node.op == "number":
        number = next(waiting, None)
        if number is None or number.value != node.value:
            raise NotArithmetic
        return number
    if node.op not in ("group", "add", "negate", "multiply", "divide", "power"):
        raise NotArithmetic
    return Term(node.op, tuple(_term(arg, waiting) for arg in node.args))


def evaluate(
    term: Term | WrittenNumber | Fraction,
    changed: Mapping[WrittenNumber, Fraction],
    parts: list[Fraction],
) -> Fraction:
    """The value with `changed` numbers. Each operation's value is appended to `parts`, in order."""
    if isinstance(term, WrittenNumber):
        return changed.get(term, term.value)
    if not isinstance(term, Term):
        return term
    first, *others = (evaluate(arg, changed, parts) for arg in term.args)
    if term.op in ("group", "negate"):
        return first if term.op == "group" else -first
    if term.op == "add":
        value = sum(others, first)
    elif term.op == "multiply":
        value = prod(others, start=first)
    elif term.op == "divide" and others[0]:
        value = first / others[0]
    elif term.op == "power" and others[0] in range(_MAX_POWER + 1):
        value = first ** int(others[0])
    else:
        raise NotArithmetic
    if max(abs(value.numerator), value.denominator) > _MAX_VALUE:
        raise NotArithmetic
    parts.append(value)
    return value


@dataclass(eq=False, slots=True)
class Calculation:
    """Equal expressions that end in one number, as in `2 × 3 + 4 = 6 + 4 = <<6+4=10>>10`."""

    step: int
    expressions: tuple[Expression, ...]
    results: tuple[WrittenNumber, ...]
    value: Fraction
    is_read_whole: bool
    """False if only its note could be read, and not the text that the note repeats."""

    @property
    def shown(self) -> Fraction:
        """The result as written: without its sign, and 35 for 35%."""
        return self.results[0].value

    @property
    def operands(self) -> tuple[WrittenNumber, ...]:
        return self.expressions[0].numbers


def read_step(text: str, step: int) -> tuple[list[WrittenNumber], list[Calculation]]:
    """A step's numbers and calculations. Numbers in formulas that cannot be redone are fixed."""
    numbers = find_numbers(text, step)
    calculations = []
    for chain in _chains(text) if numbers else ():
        sides = [
            (side, [n for n in numbers if side.start <= n.start < side.end and n.in_note == note])
            for side, note in sorted(
                ((side, statement.is_mark) for statement in chain for side in statement.sides),
                key=lambda pair: pair[0].end,
            )
        ]
        sides = [(side, held) for side, held in sides if held]
        relations = {relation for statement in chain for relation in statement.relations}
        calculation = _calculation(step, sides) if relations == {"="} else None
        if calculation:
            calculations.append(calculation)
        for side, held in sides:
            for number in held:
                number.is_name &= calculation is None
                number.is_fixed |= not (calculation or _only_states(side, sides, chain))
    return numbers, calculations


def _chains(text: str) -> list[list[Statement]]:
    """Each statement with its notes, and with the lines that continue it."""
    statements = [item for item in read_statements(text, set()) if isinstance(item, Statement)]
    chains: list[list[Statement]] = []
    for statement in (s for s in statements if not s.is_mark):
        if statement.is_continuation and chains and not _has_words(text, chains[-1], statement):
            chains[-1].append(statement)
        else:
            chains.append([statement])
    for note in (s for s in statements if s.is_mark):
        for chain in chains:
            if any(s.start - _NOTE_TO_NUMBER <= note.end < s.end for s in chain):
                chain.append(note)
                break
        else:
            chains.append([note])
    return sorted(chains, key=lambda chain: chain[0].start)


def _has_words(text: str, chain: list[Statement], after: Statement) -> bool:
    return any(map(str.isalpha, text[chain[-1].end : after.start]))


def _only_states(
    side: Side, sides: list[tuple[Side, list[WrittenNumber]]], chain: list[Statement]
) -> bool:
    """Whether it is a quantity in prose, a sum with no result, or a value such as `total = 24`."""
    if not any(statement.relations for statement in chain):
        return side.node is not None and not side.node.symbols
    return (
        all(relation == "=" for statement in chain for relation in statement.relations)
        and all(other.node is not None and literal(other.node) for other, _ in sides)
        and len({number.value for _, held in sides for number in held}) == 1
        and all(
            s.node is None or is_unknown(s.node) or literal(s.node) for c in chain for s in c.sides
        )
    )


def _calculation(step: int, sides: list[tuple[Side, list[WrittenNumber]]]) -> Calculation | None:
    read = [
        (side.node, readings(side.node, held, side.start, side.end) if side.node else [])
        for side, held in sides
    ]
    has_note = any(held[0].in_note and len(held) > 1 for _, held in sides)
    usable = [(node, options) for node, options in read if node and options]
    is_read_whole = len(usable) == len(read)
    if not usable or not (is_read_whole or has_note) or not literal(usable[-1][0]):
        return None
    for value in (option.value for option in usable[-1][1]):
        equal = [(node, o) for node, options in usable for o in options if o.value == value]
        expressions = tuple(option for node, option in equal if not literal(node))
        results = tuple(option.numbers[0] for node, option in equal if literal(node))
        agree = len(equal) == len(usable) and len({number.value for number in results}) == 1
        if value and agree and expressions:
            return Calculation(step, expressions, results, value, is_read_whole)
    return None
