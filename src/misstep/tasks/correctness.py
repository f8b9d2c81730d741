"""Whether a solution's final answer is the reference answer.

Plain numbers, choices and words are compared here, exactly. Formulas go to math-verify, in a
worker process: it cannot time itself off the main thread, and its timeouts read as wrong answers.
"""

import re
from fractions import Fraction
from itertools import accumulate

from misstep.core.trace import Trace
from misstep.tasks.answers import Answer, Number
from misstep.tasks.conclusion import trace_answer
from misstep.tasks.extraction import marked_answer, sole_value
from misstep.workers.worker import CallStopped, Worker

MAX_ANSWER_CHARS = 1_000
MAX_NESTING = 20
CPU_SECONDS = 10
ROUNDED_DIGITS = 6
"""A decimal with this many significant digits may stand for a fraction that rounds to it."""
_FLOAT_DIGITS = 15

_ASKS_FOR_PERCENT = re.compile(r"per ?cent|in \\?%|\(\\?%\)", re.IGNORECASE)
_IN_A_BASE = re.compile(r"(\d+)_\{?(\d+)\}?")
_DECIMAL_COMMA = re.compile(r"-?(?:\d{1,3}(?:[. ]\d{3})+|\d+),\d+")
_CLOCK = re.compile(r"0?(\d{1,2}:[0-5]\d)(?:([ap])\.?m?\.?)?")
_math_verify = Worker("misstep.tasks.symbolic:equivalent", cpu_seconds=CPU_SECONDS)


def is_correct(trace: Trace, reference: str) -> bool | None:
    """None means undecided: an answer is unreadable or past a limit. No answer is a wrong one."""
    given = trace_answer(trace)
    expected = marked_answer(reference) or reference
    if not expected.strip():
        return None
    return False if given is None else same_answer(expected, given, problem=trace.problem)


def same_answer(reference: str, given: str, *, problem: str = "") -> bool | None:
    if reference.split() == given.split():
        return True
    if max(len(reference), len(given)) > MAX_ANSWER_CHARS:
        return None
    wanted, found = Answer.read(reference), Answer.read(given)
    if not found.text:
        return False
    if wanted.choice and found.choice:
        return wanted.choice == found.choice
    if wanted.words and found.words:
        return found.words == wanted.words or _opens_with(found, wanted)
    if wanted.words and _opens_with(found, wanted):
        return True
    wanted, found = _value_of(reference, wanted), _value_of(given, found)
    if wanted.choice and found.choice:
        return wanted.choice == found.choice
    if wanted.percent == found.percent:
        return _same(wanted, found)
    # `50` is `50%` only where the problem asks for a percentage. `0.5` always is.
    asks = _ASKS_FOR_PERCENT.search(problem) or (found.percent and "%" in problem)
    if asks and _same(Answer(wanted.text), Answer(found.text)):
        return True
    return _same(_as_share(wanted), _as_share(found))


def _opens_with(found: Answer, wanted: Answer) -> bool:
    """As "Yes, it is" does with "yes"."""
    return Answer(re.split(r"[,;] (?:it|the|because|since|as) ", found.plain)[0]).words == (
        wanted.words
    )


def _value_of(written: str, answer: Answer) -> Answer:
    """The value that a sentence or an option such as `(B) 12` states."""
    if option := re.fullmatch(r"\(?[A-J]\) (.+)", answer.plain):
        return Answer.read(option[1])
    value = None if answer.number else sole_value(written)
    return Answer.read(value) if value else answer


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
    bases = [_IN_A_BASE.fullmatch(answer.text) for answer in (wanted, found)]
    if bases[0] and bases[1]:  # math-verify drops the base
        return bases[0].groups() == bases[1].groups()
    times = [_CLOCK.fullmatch(answer.plain.replace(" ", "").lower()) for answer in (wanted, found)]
    if times[0] and times[1] and (halves := {times[0][2], times[1][2]} - {None}):
        return times[0][1] == times[1][1] and len(halves) == 1  # math-verify reads a ratio
    if first and found.words:
        return None if _is_number_word(found.words) else False
    if max(_nesting(wanted.text), _nesting(found.text)) > MAX_NESTING:
        return None
    try:
        verdict: bool | None = _math_verify.call(wanted.latex, found.latex)
    except CallStopped:
        return None
    return verdict


def _with_decimal_comma(answer: Answer) -> Fraction | None:
    if not _DECIMAL_COMMA.fullmatch(answer.plain):
        return None
    return Fraction(re.sub("[. ]", "", answer.plain).replace(",", "."))


def _is_number_word(words: str) -> bool:
    stems = "zero|none|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twe|thir|fif|forty"
    return re.search(rf"\b(?:{stems}|half|hundred)", words) is not None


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
