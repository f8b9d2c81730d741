"""Whether an answer leaves the work undone, though its value is right.

`((7 + 2 * 3) - 13)` equals 0, and `x^2 - 5x + 6` equals its factors. So an answer's form is held
against the reference's form, and against the expression that the problem asks to work out.
"""

import cmath
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from misstep.core.maths.comparison import generic_value
from misstep.core.maths.evaluation import evaluate
from misstep.core.maths.limits import Undecided, work_limit
from misstep.core.maths.nodes import (
    Node,
    bare,
    is_plain,
    is_unknown,
    likeliest,
    literal,
    literals,
    walk,
)
from misstep.core.maths.reader import read_statements
from misstep.core.maths.statement import Statement
from misstep.core.maths.values import Matrix
from misstep.data.answers.choices import without_options
from misstep.data.answers.normal_form import Answer
from misstep.data.answers.wording import QUESTION_CHARS

MAX_STATEMENTS = 40
MAX_ROOT_INDEX = 10
LARGE = 10**6
"""From here on, a count is commonly left as a product."""

_OPERATOR = re.compile(
    r"\\(?:i+nt|oint|sum|prod|lim|det|partial|[lc]?dots|begin\{vmatrix\})(?![a-z])|[∫∑∏]"
    r"|\\frac ?\{(?:d|\\mathrm\{d\})(?:\^\S+?)?\} ?\{(?:d|\\mathrm\{d\})|\bd/d[a-z]"
)
_FINISHED_FUNCTIONS = frozenset({"binom", "factorial", "root", "degrees"})
_FACTOR = re.compile(r"\bfactor(?:i[sz]\w+|ed|ing)?\b|as a product|分解", re.I)
_EXPAND = re.compile(r"\bexpand|multiply out|standard form|展开", re.IGNORECASE)
_RATIONALISE = re.compile(r"rationali[sz]|有理化", re.IGNORECASE)
_REWRITE = re.compile(
    r"\b(?:simplif|simplest|lowest terms|reduce|convert|rewrite|complete the square|evaluate"
    r"|(?:as an?|in|to an?) (?:\w+ )?(?:decimal|fraction|percent|mixed number|scientific|the form))"
    r"|化简|化为",
    re.IGNORECASE,
)
_ISOLATE = re.compile(r"\bsolve\b.{0,80}\bfor\b|slope.intercept|\bisolate|the subject", re.I)
_IN_TERMS_OF = re.compile(r"in terms of((?:\W+(?:and|[A-Za-z])\b)*)")
_LOWEST_TERMS = re.compile(r"simplif|simplest|lowest terms|reduce|化简|最简", re.IGNORECASE)
_FUNCTION_VALUE = re.compile(
    r"(?i:find|compute|calculate|evaluate|what is|求)(?: the value of)?\W{0,4}[a-zA-Z]'*"
    r"\((?:[a-z]\()?-?[\d.]+\)"
)
_RATIO = re.compile(r"\d+(?: ?: ?\d+)+")
_TRIGONOMETRIC = frozenset({"sin", "cos", "tan", "cot", "sec", "csc"})
_ASKS = re.compile(
    r"\b(?:what|find|compute|calculate|determine|give|how|work out|solve|multiply|add|subtract"
    r"|divide|express|write)\b|[求算]",
    re.IGNORECASE,
)
_REFERS_BACK = re.compile(
    r"\b(?:its value|expression|the (?:value|result)\s*[?.]|(?:it|this|that)\s*[?.])", re.I
)
_COMPARES = re.compile(
    r"\b(?:which|larger|largest|smaller|smallest|greater|greatest|least|bigger|biggest|maximum"
    r"|minimum|median|mode)\b|较[大小]|最[大小]",
    re.IGNORECASE,
)
_IN_WORDS = {
    r"\bsquare root of ([\d.]*\d)": r"$\\sqrt{\1}$",
    r"\bcube root of ([\d.]*\d)": r"$\\sqrt[3]{\1}$",
    r"\b(\d+) (?:raised )?to the (?:power (?:of )?)?(\d+)(?:st|nd|rd|th)?": r"$\1^{\2}$",
    r"\b(?:the square of (\d+))": r"$\1^2$",
    r"\b(?:the cube of (\d+))": r"$\1^3$",
    r"\b(?:(\d+) factorial|factorial of (\d+))": r"$\1\2!$",
    r"\b(\d+) choose (\d+)|\bC\((\d+), ?(\d+)\)": r"$\\binom{\1\3}{\2\4}$",
    r"(?<=\w)\*\*(?=\d)": "^",
}


@dataclass(frozen=True, slots=True)
class _Posed:
    """What a problem asks to work out."""

    expressions: tuple[Node, ...]
    relations: frozenset[str]
    """The shapes of its equations and inequalities."""


def is_unfinished(found: Answer, wanted: Answer, problem: str) -> bool:
    """Whether `found`, which equals `wanted`, leaves work undone that `wanted` has done."""
    if found.number and wanted.number:
        return _is_unconverted(found, wanted, problem)
    if found.number and not _FACTOR.search(problem):
        return False
    if _OPERATOR.search(found.text) and not _OPERATOR.search(wanted.text):
        return True
    if _RATIO.fullmatch(found.text) and _LOWEST_TERMS.search(problem):
        return _common_factor(found.text) > _common_factor(wanted.text)
    given, expected = _statement(found), _statement(wanted)
    if given and len(given.sides) > 1 and _is_unsolved(given, expected, problem):
        return True
    if expected and len(expected.sides) > 1 and not _is_solved(expected):
        return False
    node, goal = _last_side(given), _last_side(expected)
    if node is None:
        return bool(wanted.number) and _is_unreadable_working(found, problem)
    if goal is None or _shape(node) == _shape(goal):
        return False
    sources = [one for one in _posed(problem).expressions if _is_source(one, goal)]
    if is_plain(goal):
        return _is_uncomputed(node, goal, sources, problem)
    if goal.op in ("tuple", "matrix") and _pending(node, reduces=False) > _pending(goal):
        return True
    if _has_trigonometry(node) and not (node.symbols or _has_trigonometry(goal)):
        return True
    if _REWRITE.search(problem) and _cancels(node) and not _cancels(goal):
        return True
    if "partial fraction" in problem.lower() and len([*_terms(node)]) < len([*_terms(goal)]):
        return True
    return any(_is_untransformed(node, goal, source, problem) for source in sources)


def repeats_problem(found: Answer, problem: str) -> bool:
    """Whether `found` is the expression that was to be worked out, or a stage of working it out."""
    if found.number or found.words:
        return False
    if (operator := _OPERATOR.search(found.text)) and "dots" not in operator[0]:
        return _without_layout(found.text) in _without_layout(problem)
    if restates_relation(found, problem):
        return True
    node = _last_side(_statement(found))
    if node is None or is_plain(node) or is_unknown(node):
        return False
    return any(
        _equal(node, source) and (_contains(node, source) or _pending(node) > 0)
        for source in _posed(problem).expressions
        if not is_plain(source) and not _is_simplest_root(source)
    )


def restates_relation(found: Answer, problem: str) -> bool:
    """Whether `found` is an equation or inequality that the problem gives to be solved."""
    if not re.search(r"[=<>≤≥]|\\[lg]e", problem) or not (given := _statement(found)):
        return False
    return not _is_solved(given) and _relation_shape(given) in _posed(problem).relations


def value_of(answer: Answer) -> complex | None:
    """The value of a formula without unknowns."""
    node = _last_side(_statement(answer))
    value = _value(node) if node and not node.symbols else None
    return value[0] if value and len(value) == 1 else None


def _is_unconverted(found: Answer, wanted: Answer, problem: str) -> bool:
    """Whether a fraction or decimal is the one that was to be divided out, reduced or rewritten."""
    if found.percent and not wanted.percent and _REWRITE.search(problem):
        return (
            f"{found.text}%" in _without_layout(problem).replace("\\", "")
            and "percent" not in problem
        )
    if found.text == wanted.text or not (
        re.search(r"[/.^]|frac", found.text) or "^" in wanted.text
    ):
        return False
    node, goal = _last_side(_statement(found)), _last_side(_statement(wanted))
    if node is None or goal is None or _shape(node) == _shape(goal):
        return False
    is_quotient = "frac" in found.text or "/" in found.text
    is_posed = any(_shape(node) == _shape(one) for one in _posed(problem).expressions)
    if _REWRITE.search(problem) and is_posed:
        return True
    if not is_quotient or not _is_reducible(node):
        return is_posed and not is_plain(node) and not is_quotient
    is_whole = wanted.number is not None and wanted.number.value.denominator == 1
    asks_lowest = _LOWEST_TERMS.search(problem)
    is_calculation = any(_is_source(one, goal) for one in _posed(problem).expressions)
    is_uncomputed = is_whole and (is_calculation or _is_all_given(node, problem))
    return bool(asks_lowest) or is_posed or is_uncomputed


def _is_all_given(node: Node, problem: str) -> bool:
    given = set(re.findall(r"\d+", re.sub(r"(?<=\d),(?=\d{3})", "", problem)))
    return all(str(part.value) in given for part in literals(node))


def _is_unsolved(given: Statement, expected: Statement | None, problem: str) -> bool:
    """Whether an equation or inequality is the problem's own, or still has to be solved."""
    if _is_solved(given) or (expected and _relation_shape(given) == _relation_shape(expected)):
        return False
    if _relation_shape(given) in _posed(problem).relations:
        return True
    if not expected or len(expected.sides) == 1:  # an interval
        return bool(problem) and len(given.sides) == 2 and given.relations[0] in "<>≤≥"
    if not _is_solved(expected):
        return False
    unknowns = {name for side in expected.sides if side.node for name in side.node.symbols}
    # "In terms of x" asks for y alone, and "in terms of x and y" does not.
    terms = _IN_TERMS_OF.search(problem)
    leaves_one_out = terms is not None and not unknowns <= set(re.findall(r"\w+", terms[1]))
    return len(unknowns) == 1 or leaves_one_out or _ISOLATE.search(problem) is not None


def _is_uncomputed(node: Node, goal: Node, sources: Sequence[Node], problem: str) -> bool:
    """Whether a formula that stands for a plain number is more than a way to write that number."""
    if is_plain(node):
        return False
    functions = {part.name for part in walk(node) if part.op == "function"}
    if functions - _FINISHED_FUNCTIONS or node.symbols:
        return True
    if sources:  # only a power is a finished number, unless a power is what was to be computed
        base = _unwrapped(node)
        is_power = base.op == "power" and all(map(literal, base.args)) and not _pending(base)
        return not is_power or any(
            _unwrapped(source).op == "power" and all(map(literal, _unwrapped(source).args))
            for source in sources
        )
    if "root" in functions and re.search(r"sqrt|√|root of", problem):
        return True
    if re.search(r"(?i)\bevaluate\b", problem) and _unwrapped(node).op == "add":
        return True
    value = _value(goal)
    if value and abs(value[0]) < LARGE and _FUNCTION_VALUE.search(problem) and _size(node) > 2:
        return True
    is_large = value and abs(value[0]) >= LARGE and _unwrapped(node).op != "add"
    if is_large and problem and not _is_all_given(node, problem):
        return False
    return _pending(node) > 0 and not _is_factorisation(node)


def _is_untransformed(node: Node, goal: Node, source: Node, problem: str) -> bool:
    """Whether `node` is `source`, or is still on the way from there to `goal`."""
    if _contains(node, source) and (not _contains(goal, source) or _size(node) > _size(goal)):
        return True
    if _FACTOR.search(problem) and _unwrapped(goal).op != "add":
        return not _has_factors_of(node, goal)
    if _pending(node) > _pending(goal) or _like_terms(node) > _like_terms(goal):
        return True
    expands = _EXPAND.search(problem) or _unwrapped(source).op in ("multiply", "power")
    if expands and _has_brackets(node) and not _has_brackets(goal):
        return True
    if _REWRITE.search(problem) and _has_reducible_root(node) and not _has_reducible_root(goal):
        return True
    if _divisors(node) > _divisors(goal) and (node.symbols or _RATIONALISE.search(problem)):
        return _divisors(goal) == 0
    return _size(node) >= _size(source) > _size(goal) and _size(node) > 2 * _size(goal)


def _is_unreadable_working(found: Answer, problem: str) -> bool:
    is_posed = _without_layout(found.text) in _without_layout(problem)
    return is_posed or len(re.findall(r"\d+", found.text)) > 2 or "mod" in found.text


def _without_layout(text: str) -> str:
    return re.sub(r"\\(?:left|right|displaystyle|limits|[,;! ])|[\s${}]", "", text)


def _statement(answer: Answer) -> Statement | None:
    formula = re.sub(r"!(?=\d)", r"!\\cdot ", answer.plain.replace("**", "^").rstrip("= "))
    items = _statements(f"$${formula}$$")
    return items[0] if len(items) == 1 else None


def _statements(text: str) -> list[Statement]:
    with work_limit():
        return [item for item in read_statements(text, set()) if isinstance(item, Statement)]


def _last_side(statement: Statement | None) -> Node | None:
    """The side that gives the value, which in `4 > x` is the first."""
    sides = (
        [one for one in statement.sides if not (one.node and is_unknown(one.node))]
        if statement
        else []
    )
    side = sides[-1] if sides else statement and statement.sides[-1]
    return likeliest(side.node) if side and side.node and not side.modulus else None


@lru_cache(maxsize=64)
def _posed(problem: str) -> _Posed:
    text = without_options(problem)[-QUESTION_CHARS:]
    for words, formula in _IN_WORDS.items():
        text = re.sub(words, formula, text)
    names_a_form = any(task.search(text) for task in (_FACTOR, _EXPAND, _RATIONALISE, _REWRITE))
    statements = _statements(text)[-MAX_STATEMENTS:]
    expressions = [
        likeliest(side.node)
        for statement in statements
        if names_a_form or _is_asked(statement, text)
        for side in statement.sides
        if side.node and not is_unknown(side.node)
    ]
    shapes = {_relation_shape(one) for one in statements if len(one.sides) > 1}
    return _Posed(tuple(expressions), frozenset(shapes - {""}))


def _is_asked(statement: Statement, problem: str) -> bool:
    """Whether it is to be worked out, and is no datum as in "a side is √8 long"."""
    before = re.split(r"[.?!]\s|。", problem[: statement.start])[-1]
    after = re.split(r"[.?!]\s|。", problem[statement.end :])[0]
    if _COMPARES.search(before):
        return False
    if _ASKS.search(before) or not _ASKS.search(problem) or _REFERS_BACK.search(problem):
        return True
    name = statement.sides[0].node if len(statement.sides) == 2 else None
    is_sought = name and is_unknown(name) and re.search(rf"\b{re.escape(name.name)}\W*$", problem)
    stands_alone = not re.search("[A-Za-z]{3}", before + after.split("\n")[0])
    is_open = statement.sides[-1].node is None or re.match(r"\W*(?:is|equals?)( to)? what", after)
    return bool(is_open or stands_alone or is_sought)


def _is_source(node: Node, goal: Node) -> bool:
    if is_plain(node) and is_plain(goal) and not _is_reducible(node):
        return False
    return _shape(node) != _shape(goal) and _equal(node, goal)


def _value(node: Node, draw: int = 0) -> list[complex] | None:
    """The value at an arbitrary point, entry by entry."""
    point = {name: generic_value(name, draw) for name in node.symbols}
    try:
        with work_limit():
            value = evaluate(node, point).value
        return [
            complex(entry) for entry in (value.entries if isinstance(value, Matrix) else [value])
        ]
    except (Undecided, OverflowError):
        return None


def _equal(first: Node, second: Node) -> bool:
    left, right = _value(first), _value(second)
    if left is None or right is None or len(left) != len(right):
        return _shape(first) == _shape(second)
    return all(cmath.isclose(a, b, abs_tol=1e-12) for a, b in zip(left, right, strict=True))


def _unwrapped(node: Node) -> Node:
    while node.op in ("group", "negate"):
        node = node.args[0]
    return node


def _terms(node: Node, sign: str = "+") -> Iterator[tuple[str, Node]]:
    node = bare(node)
    if node.op == "negate":
        yield from _terms(node.args[0], "-" if sign == "+" else "+")
    elif node.op == "add":
        for term in node.args:
            yield from _terms(term, sign)
    else:
        yield sign, node


def _factors(node: Node) -> list[Node]:
    node = _unwrapped(node)
    return (
        [part for arg in node.args for part in _factors(arg)] if node.op == "multiply" else [node]
    )


def _shape(node: Node) -> str:
    """The same for two formulas that differ only in notation, brackets and order."""
    node = bare(node)
    if node.op in ("add", "negate"):
        return f"({' '.join(sorted(sign + _shape(term) for sign, term in _terms(node)))})"
    if node.op == "multiply":
        return f"[{' '.join(sorted(map(_shape, _factors(node))))}]"
    if node.op == "number":
        return f"{node.value}{'.' if node.places else ''}"
    name = "" if node.op == "divide" else node.name
    return f"{node.op}{name}({','.join(map(_shape, node.args))})"


def _relation_shape(statement: Statement) -> str:
    nodes = [side.node for side in statement.sides]
    if len(nodes) < 2 or not all(nodes):
        return ""
    return " ~ ".join(sorted(_shape(likeliest(node)) for node in nodes if node))


def _is_solved(statement: Statement) -> bool:
    """Whether an unknown stands alone on one side, and on no other."""
    nodes = [likeliest(side.node) for side in statement.sides if side.node]
    return any(
        is_unknown(_unwrapped(node) if "=" not in statement.relations else node)
        and not any(node.symbols & other.symbols for other in nodes if other is not node)
        for node in nodes
    )


def _contains(node: Node, part: Node) -> bool:
    shape, size = _shape(part), _size(part)
    return any(one.size >= size and _shape(one) == shape for one in walk(node))


def _size(node: Node) -> int:
    return sum(not part.args or part.op == "function" for part in walk(node))


def _is_reducible(node: Node) -> bool:
    node = _unwrapped(node)
    parts = [literal(arg) for arg in node.args] if node.op == "divide" else []
    if not parts or not parts[0] or not parts[1] or not parts[1].value:
        return False
    return parts[1].value == 1 or (parts[0].value / parts[1].value).denominator != parts[1].value


def _common_factor(ratio: str) -> int:
    return math.gcd(*map(int, re.findall(r"\d+", ratio)))


def _cancels(node: Node) -> bool:
    """Whether a whole number divides both lines of a quotient, as in `60π/180`."""
    above = below = 1
    for factor in _factors(node):
        top, *bottom = factor.args if factor.op == "divide" else [factor]
        above *= _coefficient(top)
        below *= math.prod(map(_coefficient, bottom))
    return math.gcd(above, below) > 1


def _coefficient(node: Node) -> int:
    numbers = filter(None, map(literal, _factors(node)))
    return math.prod(int(one.value) for one in numbers if one.value.denominator == 1)


def _has_trigonometry(node: Node) -> bool:
    return any(part.op == "function" and part.name in _TRIGONOMETRIC for part in walk(node))


def _pending(node: Node, *, reduces: bool = True) -> int:
    """How many operations on plain numbers are still to be carried out."""
    count = 0
    for part in walk(node):
        if is_plain(part):
            count += reduces and part.op == "divide" and _is_reducible(part)
        elif part.op == "add":
            numbers = [term for _, term in _terms(part) if is_plain(term)]
            is_mixed = [term.op for term in part.args] == ["number", "divide"]
            count += (len(numbers) > 1 and not is_mixed) or any(_is(term, 0) for term in numbers)
        elif part.op == "multiply":
            numbers = [factor for factor in _factors(part) if is_plain(factor)]
            count += len(numbers) > 1 or any(_is(factor, 0, 1) for factor in numbers)
        elif part.op == "divide":
            count += all(map(is_plain, part.args)) or _is(part.args[1], 1)
        elif part.op == "power":
            count += _is(part.args[1], 0, 1) or _is(part.args[0], 1)
            count += _unwrapped(part.args[0]).name == "i" and is_plain(part.args[1])
    return count


def _is(node: Node, *values: int) -> bool:
    return bare(node).op == "number" and bare(node).value in values


def _like_terms(node: Node) -> int:
    """How many terms, or powers of one unknown, could still be collected."""
    count = 0
    for part in walk(node):
        if part.op == "add":
            kinds = Counter(
                tuple(sorted(_shape(factor) for factor in _factors(term) if not is_plain(factor)))
                for _, term in _terms(part)
            )
            count += kinds.total() - len(kinds)
        elif part.op == "multiply":
            bases = [
                _shape(base)
                for one in _factors(part)
                for base in _bases(one)[:1]
                if is_unknown(base)
            ]
            count += len(bases) - len(set(bases))
    return count


def _has_brackets(node: Node) -> bool:
    """Whether a sum is still multiplied by something, or raised to a power."""
    return any(
        _unwrapped(arg).op == "add"
        for part in walk(node)
        if part.op in ("multiply", "power")
        for arg in part.args[: 1 if part.op == "power" else None]
    )


def _has_reducible_root(node: Node) -> bool:
    roots = [
        (radicand.value, int(index.value))
        for part in walk(node)
        if part.name == "root" and (radicand := literal(part.args[0]))
        if (index := literal(part.args[1])) and index.value < MAX_ROOT_INDEX
    ]
    return any(value % k**index == 0 for value, index in roots for k in range(2, 100))


def _is_simplest_root(node: Node) -> bool:
    return node.name == "root" and all(map(literal, node.args)) and not _has_reducible_root(node)


def _divisors(node: Node) -> int:
    """How many quotients have more than a plain number below the line, or powers are negative."""
    return sum(
        (part.op == "divide" and not is_plain(part.args[1]))
        or (part.op == "power" and bare(part.args[1]).op == "negate")
        for part in walk(node)
    )


def _bases(node: Node) -> list[Node]:
    node = _unwrapped(node)
    if node.op in ("multiply", "divide"):
        return [base for arg in node.args for base in _bases(arg)]
    return _bases(node.args[0]) if node.op == "power" and literal(node.args[1]) else [node]


def _is_factorisation(node: Node) -> bool:
    """As `2^3 \\cdot 3 \\cdot 5` is: different numbers, of which one at least has a power."""
    factors = _factors(node)
    bases = [_shape(base) for base in _bases(node) if literal(base) and not _is(base, 0, 1)]
    has_power = any(factor.op == "power" and not _pending(factor) for factor in factors)
    return has_power and len(set(bases)) == len(factors)


def _has_factors_of(node: Node, goal: Node) -> bool:
    """Whether each factor of `node` is one of `goal`'s, apart from its sign or scale."""
    found, wanted = _bases(node), _bases(goal)
    if not goal.symbols:
        return {_shape(base) for base in found} <= {_shape(base) for base in wanted}
    keeps_content = any(not base.symbols for base in found) or all(base.symbols for base in wanted)
    return keeps_content and all(
        any(_is_multiple(base, other) for other in wanted) for base in found if base.symbols
    )


def _is_multiple(first: Node, second: Node) -> bool:
    a, b, c, d = (_value(node, draw) for node in (first, second) for draw in (0, 1))
    return not (a and b and c and d) or cmath.isclose(a[0] * d[0], b[0] * c[0])
