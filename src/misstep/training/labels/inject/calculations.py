"""Read a step as calculations, each with its calculator note, and the numbers around them."""

from dataclasses import dataclass
from fractions import Fraction

from misstep.core.maths.nodes import is_unknown, literal
from misstep.core.maths.reader import read_statements
from misstep.core.maths.statement import Side, Statement
from misstep.training.labels.inject.numbers import Expression, Number, find_numbers, readings

_NOTE_TO_NUMBER = len(">>$ ")


@dataclass(eq=False, slots=True)
class Calculation:
    """Equal expressions that end in one number, as in `2 × 3 + 4 = 6 + 4 = <<6+4=10>>10`."""

    step: int
    expressions: tuple[Expression, ...]
    results: tuple[Number, ...]
    value: Fraction
    is_read_whole: bool
    """False if only its note could be read, and not the text that the note repeats."""

    @property
    def shown(self) -> Fraction:
        """The result as written: without its sign, and 35 for 35%."""
        return self.results[0].value

    @property
    def operands(self) -> tuple[Number, ...]:
        return self.expressions[0].numbers


def read_step(text: str, step: int) -> tuple[list[Number], list[Calculation]]:
    """Numbers in formulas that cannot be redone, such as equations, come back fixed."""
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
    side: Side, sides: list[tuple[Side, list[Number]]], chain: list[Statement]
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


def _calculation(step: int, sides: list[tuple[Side, list[Number]]]) -> Calculation | None:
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
