"""Whether a solution's final answer is the reference, and which answers agree with each other.

Plain numbers, choices and words are compared here, exactly. Formulas go to math-verify, in a worker
process: it cannot time itself off the main thread, and its timeouts read as wrong answers.
"""

import cmath
import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate

from misstep.core import Example, Trace
from misstep.core.maths import MEASURES, singular
from misstep.core.processes import CallStopped, Worker
from misstep.data.answers.choices import Choice, options_in, read_choice
from misstep.data.answers.extraction import marked_answer, trace_answer
from misstep.data.answers.normal_form import (
    INEQUALITY,
    Answer,
    Number,
    coordinates_of,
    items_of,
    restated,
    sides_of,
    unstyled,
    without_domain,
    without_markup,
)
from misstep.data.answers.sentences import Stated, new_values, same_label, stated_value
from misstep.data.answers.unfinished import (
    is_unfinished,
    repeats_problem,
    restates_relation,
    value_of,
)
from misstep.data.answers.wording import (
    ASKS_FOR_LIMIT,
    GUESS,
    MULTIPLIERS,
    NEGATION,
    opening_verdict,
)

MAX_ANSWER_CHARS = 1_000
MAX_NESTING = 20
MAX_ITEMS = 12
"""Longer lists are compared whole, since matching their items takes n² comparisons."""
CPU_SECONDS = 10
ROUNDED_DIGITS = 6
"""A decimal with this many significant digits may stand for a fraction that rounds to it."""
_FLOAT_DIGITS = 15

_ASKS_FOR_PERCENT = re.compile(r"per ?cent|in \\?%|\(\\?%\)|百分", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_IN_A_BASE = re.compile(r"(\d+)_\{?(\d+)\}?")
_DECIMAL_COMMA = re.compile(r"-?(?:\d{1,3}(?:[. ]\d{3})+|\d+),\d+")
_CLOCK = re.compile(r"0?(\d{1,2}:[0-5]\d)(?:([ap])\.?m?\.?)?")
_FRACTION_WORD = re.compile(r"\b(?:half|halves|thirds?|quarters?|[a-z]+ths?|hundred|dozen|none)$")
_math_verify = Worker("misstep.data.answers.symbolic:equivalent", cpu_seconds=CPU_SECONDS)

OUTCOME_COLUMNS = ("final_answer_correct", "is_correct", "correct")
OUTCOME_WORDS = {
    **dict.fromkeys(("true", "1", "1.0", "yes"), True),
    **dict.fromkeys(("false", "0", "0.0", "no"), False),
    **dict.fromkeys(("none", "null", "")),
}


def is_correct(trace: Trace, reference: str) -> bool | None:
    """Whether the trace's final answer is `reference`. A trace with no answer is wrong.

    None means undecided: an answer is unreadable or past a limit.
    """
    given = trace_answer(trace)
    expected = reference if reference.isdigit() else marked_answer(reference) or reference
    if not expected.strip():
        return None
    return False if given is None else same_answer(expected, given, problem=trace.problem)


def same_answer(reference: str, given: str, *, problem: str = "") -> bool | None:
    """Whether `given` equals `reference` and is as fully worked out; None if undecided.

    The order matters, since an unfinished answer does not match a finished reference.
    """
    if reference.split() == given.split():
        return True
    if _WHOLE_NUMBER.fullmatch(reference) and _WHOLE_NUMBER.fullmatch(given):
        return False  # each has one spelling
    if max(len(reference), len(given)) > MAX_ANSWER_CHARS:
        return None
    if max(_nesting(reference), _nesting(given)) > MAX_NESTING:
        return None
    options = options_in(problem)
    wanted, found = read_choice(reference, options), read_choice(given, options)
    if wanted and wanted.is_hedged:  # as `A/B` would be
        return _same_statement(reference, given, problem)
    if found and (found.is_hedged or _contradicts_itself(found, options, problem)):
        return False
    if wanted and found:
        if not options and wanted.rest and found.rest and "=" in wanted.rest:  # `C: y = 2x`
            return _same_statement(wanted.rest, found.rest, problem)
        return wanted.letters == found.letters
    if wanted and wanted.rest:
        return _same_statement(wanted.rest, given, problem)
    if wanted and (options or not Answer.read(given).text.strip("()").isalpha()):
        picked = _options_named(given, options, problem)
        return picked == wanted.letters or _same_statement(reference, given, problem) is True
    if found and re.fullmatch("[A-J]+", reference) and found.letters == set(reference):
        return True
    if found and len(found.letters) == 1:
        value = found.rest or options.get(min(found.letters))
        return any(_same_statement(reference, one, problem) for one in (value, given) if one)
    return _same_statement(reference, given, problem)


def _contradicts_itself(found: Choice, options: dict[str, str], problem: str) -> bool:
    """As `(B) 6` does where 6 is option A."""
    if not found.rest or stated_value(found.rest, problem):
        return False
    named = _options_named(found.rest, options, problem)
    return bool(named) and not named & found.letters


def _options_named(given: str, options: dict[str, str], problem: str) -> set[str]:
    """The options that `given` is the text or the value of. A sentence is not known by a value."""
    squeezed = _unspaced(given).strip("()")
    if exact := {key for key, text in options.items() if _unspaced(text).strip("()") == squeezed}:
        return exact
    named = {
        key
        for key, text in options.items()
        if text and not stated_value(text, problem) and _same_statement(text, given, problem)
    }
    unit = Answer.read(given).unit
    return {key for key in named if Answer.read(options[key]).unit == unit} or named


def _unspaced(written: str) -> str:
    return unstyled(without_markup(written)).replace(" ", "")


def _same_statement(reference: str, given: str, problem: str) -> bool | None:
    """Either may be a sentence."""
    if not INEQUALITY.search(reference):
        given = without_domain(given)
    wanted, found = Answer.read(reference), Answer.read(given)
    if not re.search(r"[\w∞∅{]", found.plain):
        return False
    if (is_label := same_label(reference, given)) is not None:
        return is_label
    if wanted.number and found.number:
        return _same_value(wanted, found, problem)
    if _unspaced(reference) == _unspaced(given) and not (wanted.number or found.number):
        return True
    if wanted.words and _says(found, wanted):
        return True
    if wanted.words and found.words and not wanted.number:
        return False
    expected = stated_value(reference, problem) or Stated(reference)
    stated = stated_value(given, problem) or Stated(given)
    if (stated.before, stated.after) != (expected.before, expected.after):
        is_sought = stated.qualification == "limit" and ASKS_FOR_LIMIT.search(problem)
        if expected.qualification or not is_sought:
            return False
    if expected.value != reference and not items_of(expected.value)[1:]:
        parts = new_values(reference, problem)  # as in "4 red pens and 6 blue ones"
        if len(parts) > 1:
            return _same_items(", ".join(parts), ", ".join(new_values(given, problem)), problem)
    return _same_items(expected.value, stated.value, problem)


def _says(found: Answer, wanted: Answer) -> bool:
    """As "Yes, it is" says "yes", and "The capital is Paris" says "Paris"."""
    if verdict := opening_verdict(found.plain):
        return verdict.lower() == wanted.words
    opening, *reason = re.split(r"[,;] (?:it|the|because|since|as) ", found.plain, maxsplit=1)
    if Answer(opening).words == wanted.words:
        return not (reason and GUESS.search(reason[0]))
    claim = re.fullmatch(r"(?:.*\b(?:is|are|was|were|it's) )?(?:the |an? )?(.+)", found.plain, re.I)
    lead_in = found.plain[: claim.start(1)] if claim else ""
    if (
        not claim
        or GUESS.search(lead_in)
        or NEGATION.search(lead_in)
        or "no" in lead_in.lower().split()
    ):
        return False
    return Answer.read(claim[1]).words == wanted.words


def _same_items(reference: str, given: str, problem: str) -> bool | None:
    """Either may be a list."""
    wanted, found = Answer.read(reference), Answer.read(given)
    if wanted.number and not found.number and _with_decimal_comma(found) == wanted.number.value:
        return True
    expected, items = items_of(reference), items_of(given)
    if wanted.text.startswith("(") != found.text.startswith("(") and "=" in reference + given:
        first, second = coordinates_of(reference, problem), coordinates_of(given, problem)
        if 1 < len(first) == len(second) <= MAX_ITEMS:
            pairs = zip(map(Answer.read, first), map(Answer.read, second), strict=True)
            return all(_same_value(one, other, problem) for one, other in pairs)
    if min(len(expected), len(items)) == 1 and (union := _as_union(reference) or _as_union(given)):
        return _same(Answer(union), found if expected[1:] else wanted)
    if found.number or len(items) < 2 or len(items) > MAX_ITEMS:
        return _same_value(wanted, found, problem)
    if len(expected) == len(items) and not re.search(r"\\pm|±", reference + given):
        return _match_up(expected, items, problem)
    if len(expected) == 1 and _all_restate(wanted, items, problem):
        return True
    return False if wanted.number else _same_value(wanted, found, problem)


def _as_union(written: str) -> str | None:
    """`x < 1 or x > 3` in the form that the worker reads as a set."""
    items = items_of(written)
    if 1 < len(items) <= MAX_ITEMS and re.search(r"\bor\b|或", written):
        return r" \lor ".join(items) if all(map(INEQUALITY.search, items)) else None
    return None


def _match_up(expected: Sequence[str], items: Sequence[str], problem: str) -> bool | None:
    """In any order, unless only the reference says by name which value is which."""
    wanted, left = [Answer.read(one) for one in expected], [Answer.read(one) for one in items]
    names = {re.sub(r"_\{?\d\}?$", "", sides_of(one)[0]) for one in wanted if sides_of(one)[1:]}
    is_ordered = len(names) > 1 and not any(sides_of(one)[1:] for one in left)
    for one in wanted:
        for alternative in left[:1] if is_ordered else [one] if one in left else left:
            verdict = _same_value(one, alternative, problem)
            if verdict is None:
                return None
            if verdict:
                left.remove(alternative)
                break
        else:
            return False
    return True


def _all_restate(wanted: Answer, items: Sequence[str], problem: str) -> bool:
    """As in "1/2 or 50%", "1/3, or 0.33" and "90 minutes, or 1.5 hours"."""
    first, *others = map(Answer.read, items)
    return bool(_same_value(wanted, first, problem)) and all(
        _differ_in_unit(first, other) or _approximates(other, first) or _same_in_value(first, other)
        for other in others
    )


def _approximates(decimal: Answer, exact: Answer) -> bool:
    places = re.fullmatch(r"-?(?:\d*\.(\d+)|\d{2,})", decimal.text)
    if not places or not decimal.number or re.fullmatch(r"-?[\d.,]+", exact.text):
        return False
    if (value := value_of(exact)) is None:
        return False
    scale = 100 if decimal.percent else 1
    return bool(
        abs(value * scale - float(decimal.text)) <= (10 ** -len(places[1]) if places[1] else 0.5)
    )


def _are_equal(first: Answer, second: Answer) -> bool:
    one, other = value_of(first), value_of(second)
    return one is not None and other is not None and cmath.isclose(one, other, rel_tol=1e-12)


def _forms(answer: Answer) -> list[Answer]:
    """The forms in which an answer gives one value twice, if they agree: `1/3 ≈ 0.33`."""
    if forms := restated(answer):
        exact = Answer.read(sides_of(forms[0])[-1])
        if _approximates(forms[1], exact) or _are_equal(exact, forms[1]):
            return list(forms)
    return []


def _differ_in_unit(first: Answer, second: Answer) -> bool:
    """Whether they are in two known units of one quantity, such as minutes and hours."""
    one, other = (
        MEASURES.get(singular(answer.unit), "").partition(":") for answer in (first, second)
    )
    are_symbols = re.fullmatch("[A-Z] [A-Z]", f"{first.unit} {second.unit}") is not None
    return first.unit != second.unit if are_symbols else one[0] == other[0] and one[2] != other[2]


def _same_value(wanted: Answer, found: Answer, problem: str) -> bool | None:
    if _differ_in_unit(wanted, found):
        return False
    if forms := _forms(found):
        return any(_same_value(wanted, form, problem) for form in forms)
    if forms := _forms(wanted):
        return any(_same_value(form, found, problem) for form in forms)
    if len(sides := sides_of(found)) > 1 and len(sides_of(wanted)) == 1 and "=" not in wanted.text:
        if len(sides) == 2 and restates_relation(found, problem):
            return False
        *earlier, result = map(Answer.read, sides)
        if wanted.number and not (result.number or repeats_problem(result, problem)):
            # In `1024 = 32 * 32` the result comes first.
            result = next((n for n in earlier if n.number and _are_equal(n, result)), result)
        found = replace(result, percent=found.percent)
    if wanted.number and repeats_problem(found, problem):
        return False  # math-verify would take a quarter of a second to read a nested sum
    verdict = _same_in_value(wanted, found, problem)
    if verdict is None and repeats_problem(found, problem):
        return False
    return verdict and not is_unfinished(found, wanted, problem)


def _same_in_value(wanted: Answer, found: Answer, problem: str = "") -> bool | None:
    *number, scale = found.plain.split(" ")
    is_in_that_scale = scale in MULTIPLIERS and scale in problem  # "How many millions ...?"
    if is_in_that_scale and wanted.number and wanted.number == Answer(" ".join(number)).number:
        return True
    if wanted.percent == found.percent:
        return _same(wanted, found)
    # `50` is `50%` only where the problem asks for a percentage. `0.5` always is.
    asks = _ASKS_FOR_PERCENT.search(problem) or (found.percent and "%" in problem)
    asks = asks or wanted.percent_is_optional or found.percent_is_optional
    if asks and _same(Answer(wanted.text), Answer(found.text)):
        return True
    return _same(_as_share(wanted), _as_share(found))


def _as_share(answer: Answer) -> Answer:
    if not answer.percent:
        return answer
    if number := answer.number:
        return Answer(str(number.value / 100))
    return Answer(rf"\frac{{{answer.latex}}}{{100}}")


def _same(wanted: Answer, found: Answer) -> bool | None:
    if wanted.plain.replace(" ", "") == found.plain.replace(" ", "") and not wanted.number:
        return True
    first, second = wanted.number, found.number
    if first and second:
        return _same_number(first, second)
    if second and _with_decimal_comma(wanted) == second.value:
        return None  # `12,5` is 12.5 in a German spreadsheet, and two answers elsewhere
    if first and (INEQUALITY.search(found.text) or found.text.endswith("+")):
        return False
    bases = [_IN_A_BASE.fullmatch(answer.text) for answer in (wanted, found)]
    if bases[0] and bases[1]:  # math-verify drops the base
        return bases[0].groups() == bases[1].groups()
    times = [_CLOCK.fullmatch(answer.plain.replace(" ", "").lower()) for answer in (wanted, found)]
    if times[0] and times[1] and (halves := {times[0][2], times[1][2]} - {None}):
        return times[0][1] == times[1][1] and len(halves) == 1  # math-verify reads a ratio
    if first and found.words:
        return None if _FRACTION_WORD.search(found.words) else False
    try:
        verdict: bool | None = _math_verify.call(wanted.latex, found.latex)
    except CallStopped:
        return None
    return verdict


def _with_decimal_comma(answer: Answer) -> Fraction | None:
    if not _DECIMAL_COMMA.fullmatch(answer.plain):
        return None
    return Fraction(re.sub("[. ]", "", answer.plain).replace(",", "."))


def _same_number(first: Number, second: Number) -> bool:
    return first.value == second.value or _rounds(first, second) or _rounds(second, first)


def _rounds(decimal: Number, other: Number) -> bool:
    """Whether `decimal` is `other` rounded, or `other` with the noise of binary floats."""
    if decimal.digits is None or decimal.digits < ROUNDED_DIGITS:
        return False
    gap, size = abs(decimal.value - other.value), abs(decimal.value)
    if decimal.digits >= _FLOAT_DIGITS:
        return gap * Fraction(10) ** (_FLOAT_DIGITS - 1) <= size
    if other.digits is not None and other.digits <= decimal.digits:
        return False
    last_place = Fraction(10) ** (len(str(size.numerator)) - len(str(size.denominator)) + 1)
    while last_place > size:
        last_place /= 10
    last_place /= Fraction(10) ** (decimal.digits - 1)
    return gap <= last_place / 2


def _nesting(text: str) -> int:
    return max(accumulate((c in "([{") - (c in ")]}") for c in text), default=0)


def known_outcome(example: Example) -> bool | None:
    """Whether an example's answer is right, by a column such as `correct` or else by grading."""
    for column in OUTCOME_COLUMNS:
        stated = OUTCOME_WORDS.get(str(example.fields.get(column)).strip().lower())
        if stated is not None:
            return stated
    return is_correct(example.trace, example.answer) if example.answer else None


class AnswerGroups:
    """Numbers the final answers to one problem, so that equal answers share a number."""

    def __init__(self, problem: str) -> None:
        self._problem = problem
        self._firsts: list[str] = []
        self._known: dict[str, int | None] = {}
        self._exact: dict[Fraction | None, int] = {}
        self._inexact: list[int] = []

    def of(self, answer: str | None) -> int | None:
        """The number of the answer's group. None for no answer, or one that repeats the problem."""
        if answer is None:
            return None
        if answer not in self._known:
            is_echo = len(answer) <= MAX_ANSWER_CHARS and repeats_problem(
                Answer.read(answer), self._problem
            )
            self._known[answer] = None if is_echo else self._find_group(answer)
        return self._known[answer]

    def _find_group(self, answer: str) -> int:
        """Exact numbers are looked up, or n different ones would take n² comparisons."""
        value = _exact_value(answer)
        if value in self._exact:
            return self._exact[value]
        for group in range(len(self._firsts)) if value is None else self._inexact:
            if self._agree(self._firsts[group], answer):
                return group
        if value is None:
            self._inexact.append(len(self._firsts))
        else:
            self._exact[value] = len(self._firsts)
        self._firsts.append(answer)
        return len(self._firsts) - 1

    def _agree(self, first: str, second: str) -> bool:
        """Each must do for the other, or unfinished work would join a finished answer."""
        pairs = ((first, second), (second, first))
        return all(same_answer(one, other, problem=self._problem) for one, other in pairs)


def _exact_value(answer: str) -> Fraction | None:
    if len(answer) > MAX_ANSWER_CHARS:
        return None
    read = Answer.read(answer)
    number = None if read.percent else read.number
    return number.value if number and (number.digits or 0) < ROUNDED_DIGITS else None
