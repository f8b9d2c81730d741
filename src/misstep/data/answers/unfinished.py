"""Whether an answer leaves the work undone, though its value is right.

`((7 + 2 * 3) - 13)` equals 0, and `x^2 - 5x + 6` equals its factors. So an answer's form is held
against the reference's form, and against the expression that the problem asks to work out.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from misstep.core.maths import (
    Node,
    Statement,
    is_plain,
    is_unknown,
    likeliest,
    literal,
    literals,
    read_statements,
    walk,
    work_limit,
)
from misstep.data.answers.choices import without_options
from misstep.data.answers.formulas import (
    cancels,
    contains,
    divisor_count,
    has_brackets,
    has_factors_of,
    has_reducible_root,
    has_trigonometry,
    is_equal,
    is_factorisation,
    is_reducible,
    is_simplest_root,
    is_solved,
    like_term_count,
    pending_operations,
    relation_shape,
    sample_value,
    shape_of,
    size_of,
    terms_of,
    unwrapped,
)
from misstep.data.answers.normal_form import Answer
from misstep.data.answers.wording import MAX_QUESTION_CHARS

MAX_STATEMENTS = 40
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
class _Task:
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
    if expected and len(expected.sides) > 1 and not is_solved(expected):
        return False
    node, goal = _last_side(given), _last_side(expected)
    if node is None:
        return bool(wanted.number) and _is_unreadable_working(found, problem)
    if goal is None or shape_of(node) == shape_of(goal):
        return False
    sources = [one for one in _task_of(problem).expressions if _is_source(one, goal)]
    if is_plain(goal):
        return _is_uncomputed(node, goal, sources, problem)
    if goal.op in ("tuple", "matrix") and pending_operations(
        node, reduces=False
    ) > pending_operations(goal):
        return True
    if has_trigonometry(node) and not (node.symbols or has_trigonometry(goal)):
        return True
    if _REWRITE.search(problem) and cancels(node) and not cancels(goal):
        return True
    if "partial fraction" in problem.lower() and len([*terms_of(node)]) < len([*terms_of(goal)]):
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
        is_equal(node, source) and (contains(node, source) or pending_operations(node) > 0)
        for source in _task_of(problem).expressions
        if not is_plain(source) and not is_simplest_root(source)
    )


def restates_relation(found: Answer, problem: str) -> bool:
    """Whether `found` is an equation or inequality that the problem gives to be solved."""
    if not re.search(r"[=<>≤≥]|\\[lg]e", problem) or not (given := _statement(found)):
        return False
    return not is_solved(given) and relation_shape(given) in _task_of(problem).relations


def value_of(answer: Answer) -> complex | None:
    """The value of a formula without unknowns."""
    node = _last_side(_statement(answer))
    value = sample_value(node) if node and not node.symbols else None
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
    if node is None or goal is None or shape_of(node) == shape_of(goal):
        return False
    is_quotient = "frac" in found.text or "/" in found.text
    is_given = any(shape_of(node) == shape_of(one) for one in _task_of(problem).expressions)
    if _REWRITE.search(problem) and is_given:
        return True
    if not is_quotient or not is_reducible(node):
        return is_given and not is_plain(node) and not is_quotient
    is_whole = wanted.number is not None and wanted.number.value.denominator == 1
    asks_lowest = _LOWEST_TERMS.search(problem)
    is_calculation = any(_is_source(one, goal) for one in _task_of(problem).expressions)
    is_uncomputed = is_whole and (is_calculation or _is_all_given(node, problem))
    return bool(asks_lowest) or is_given or is_uncomputed


def _is_all_given(node: Node, problem: str) -> bool:
    given = set(re.findall(r"\d+", re.sub(r"(?<=\d),(?=\d{3})", "", problem)))
    return all(str(part.value) in given for part in literals(node))


def _is_unsolved(given: Statement, expected: Statement | None, problem: str) -> bool:
    """Whether an equation or inequality is the problem's own, or still has to be solved."""
    if is_solved(given) or (expected and relation_shape(given) == relation_shape(expected)):
        return False
    if relation_shape(given) in _task_of(problem).relations:
        return True
    if not expected or len(expected.sides) == 1:  # an interval
        return bool(problem) and len(given.sides) == 2 and given.relations[0] in "<>≤≥"
    if not is_solved(expected):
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
        base = unwrapped(node)
        is_power = (
            base.op == "power" and all(map(literal, base.args)) and not pending_operations(base)
        )
        return not is_power or any(
            unwrapped(source).op == "power" and all(map(literal, unwrapped(source).args))
            for source in sources
        )
    if "root" in functions and re.search(r"sqrt|√|root of", problem):
        return True
    if re.search(r"(?i)\bevaluate\b", problem) and unwrapped(node).op == "add":
        return True
    value = sample_value(goal)
    if value and abs(value[0]) < LARGE and _FUNCTION_VALUE.search(problem) and size_of(node) > 2:
        return True
    is_large = value and abs(value[0]) >= LARGE and unwrapped(node).op != "add"
    if is_large and problem and not _is_all_given(node, problem):
        return False
    return pending_operations(node) > 0 and not is_factorisation(node)


def _is_untransformed(node: Node, goal: Node, source: Node, problem: str) -> bool:
    """Whether `node` is `source`, or is still on the way from there to `goal`."""
    if contains(node, source) and (not contains(goal, source) or size_of(node) > size_of(goal)):
        return True
    if _FACTOR.search(problem) and unwrapped(goal).op != "add":
        return not has_factors_of(node, goal)
    if pending_operations(node) > pending_operations(goal) or like_term_count(
        node
    ) > like_term_count(goal):
        return True
    expands = _EXPAND.search(problem) or unwrapped(source).op in ("multiply", "power")
    if expands and has_brackets(node) and not has_brackets(goal):
        return True
    if _REWRITE.search(problem) and has_reducible_root(node) and not has_reducible_root(goal):
        return True
    if divisor_count(node) > divisor_count(goal) and (node.symbols or _RATIONALISE.search(problem)):
        return divisor_count(goal) == 0
    return size_of(node) >= size_of(source) > size_of(goal) and size_of(node) > 2 * size_of(goal)


def _is_unreadable_working(found: Answer, problem: str) -> bool:
    is_given = _without_layout(found.text) in _without_layout(problem)
    return is_given or len(re.findall(r"\d+", found.text)) > 2 or "mod" in found.text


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
def _task_of(problem: str) -> _Task:
    text = without_options(problem)[-MAX_QUESTION_CHARS:]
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
    shapes = {relation_shape(one) for one in statements if len(one.sides) > 1}
    return _Task(tuple(expressions), frozenset(shapes - {""}))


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
    if is_plain(node) and is_plain(goal) and not is_reducible(node):
        return False
    return shape_of(node) != shape_of(goal) and is_equal(node, goal)


def _common_factor(ratio: str) -> int:
    return math.gcd(*map(int, re.findall(r"\d+", ratio)))
