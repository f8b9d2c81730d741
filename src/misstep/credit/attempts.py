"""Whether a response tries to solve its problem, judged from its text alone.

A scorer cannot tell: it finds no fault in a blank, a refusal, a guess or `1 + 1 = 2`. The test here
looks for signs of reasoning, so that those earn nothing in whatever words. It reads the text as one
line, without steps or sentences, and checks no result, so that it depends on neither layout nor
being right. It is a heuristic, which a determined policy can satisfy without solving anything.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from misstep.core import Trace
from misstep.core.maths import LINKING_WORDS, NUMBER_WORDS, words
from misstep.core.text import blanked
from misstep.data.answers import is_finishing

MAX_CHARS = 20_000
"""So much of each end of a response, and of a problem, is read."""

_REASON_TERMS = 2
"""So many new words make a reason, beside a word such as "because"."""
_SKETCH_TERMS = 12
"""So many new words are work beside a formula or values, and a sketch by themselves. Half as many
are a sketch beside a reason."""
_WORK_TERMS = 24
"""So many new words are work beside a reason, and twice as many by themselves."""
_DERIVATION_SIGNS = 3
"""So many equals signs between formulas are a sketch, without a word."""
_DEDUCTION_REASONS = 5
"""So many different reasons are work, even in the problem's own words."""
_CHAIN_LINKS = 2
"""So many results that the next calculation takes up make a sketch work."""
_COMMON_NUMBERS = frozenset(map(str, range(13)))
"""Any trivial sum may hold one that the problem has too."""
_NEUTRAL = frozenset({"0", "1"})
_EVERYDAY_NUMBERS = frozenset({"0", "1", "2"})
"""Any prose may hold them, as in "the sum of two numbers"."""

_MARKUP = re.compile(
    r"^[ \t]*+(?:[-+*•>#]++|\d{1,3}[.)])(?=[ \t])|\bstep ?\d{1,4}\b|</?[a-z|_]{1,20}>"
    r"|\\(?:begin|end)\{\w+\*?\}|\\(?:left|right|text\w*|math\w+|q?quad|boxed|[,;:! \\()\[\]$%])"
    r"|(?<![\w)])\*\*|\*\*(?![\w(])|[$`&%€£{}]",
    re.MULTILINE,
)
_FRACTION = re.compile(r"\\[dt]?(?:frac|binom) ?\{([^{}]{0,80})\} ?\{")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
_BREAK_AFTER_SIGN = re.compile(r"(?<=[=≡≈>→])\s++(?=\d)")
_NUMBER = r"(?:\d++(?:\.\d++)?|\.\d++)"
_QUANTITY = re.compile(rf"{_NUMBER}|(?<![a-z\\'’])[b-hj-z](?![a-z'’])")
_SPELT = {"twice": 2, "double": 2, "half": 2, "triple": 3, "third": 3, "dozen": 12} | NUMBER_WORDS
_SPELT_NUMBER = re.compile(rf"\b(?:{'|'.join(_SPELT)})\b")
_OPERAND = rf"(?<![\w.\\])(?:{_NUMBER}[a-z]{{0,2}}|[a-z])(?![a-z\d])"
_OPERATOR = (
    r"[-+−–*×·⋅/÷^]|\*\*|\\(?:times|cdot|div|pm|[pb]?mod)|x(?= )|plus|minus|times|over|mod"
    r"|(?:multiplied|divided) by|乘以?|除以?|加上?|减去?"
)
_CALCULATION = re.compile(
    rf"(?P<left>(?<![\d.]){_NUMBER}|{_OPERAND})(?=(?:(?: [a-z/]{{2,20}}){{1,3}}(?=\s))?[\s)]{{0,9}}"
    rf"(?P<operator>{_OPERATOR})[\s(−-]{{0,9}}(?P<right>{_NUMBER}|{_OPERAND}))"
)
_SPOKEN_CALCULATION = re.compile(
    rf"\b(?P<operator>add|subtract|multiply|divid|tak)\w{{0,3}} [a-z ]{{0,20}}?(?P<left>{_NUMBER})"
    rf" [a-z ]{{0,30}}?(?:and|to|from|by) [a-z ]{{0,20}}?(?P<right>{_NUMBER})"
)
_RESULT = re.compile(
    rf"(?>(?: [a-z/]{{2,20}}){{1,3}}(?= ?=)|\\[a-z]++|{_OPERATOR}|[a-z]{{1,2}}\b|[^a-z]){{0,80}}?"
    r"(?:[=≡≈>→:|]|\b(?:is|equals|gives|makes|get)\b|等于) ?[-−]?[\d(\\]"
)
_SIDE = rf"{_OPERAND}(?:[ )]*+(?:{_OPERATOR})[ (]*+{_OPERAND}){{0,12}}+"
_EQUATION = re.compile(rf"({_SIDE}) ?= ?({_SIDE})(?! ?[=(])")
_CARRIED = re.compile(rf"[=≡] ?({_NUMBER})(?=.{{0,20}}? \1 ?(?:{_OPERATOR}))")
_SYMBOL = re.compile(rf"{_NUMBER}|(?<![a-z\\])[a-z](?![a-z])")
_RANGE = re.compile(rf"\bbetween {_NUMBER} and|(?<![\d.]){_NUMBER},? (?:or|to)\b")
_CONCLUSION = re.compile(
    r"answer|\\boxed|####|^a:|\b(?:so|thus|hence|therefore)\b|答|所以", re.MULTILINE
)
_ASKS_FOR_A_NUMBER = re.compile(r"\d|[Hh]ow (?:many|much)")
_ASKS_FOR_PROOF = re.compile(r"\b(?:prove|show) that\b")
_WORKED_SUM = re.compile(rf"(?<![\d.]){_NUMBER}(?: ?(?:{_OPERATOR}|=) ?{_NUMBER})++")
_PROGRAM = re.compile(
    r"```(?!text|math|latex)[a-z]++\n(?:[^`\n]*+\n){3}|^[ \t]*+(?:def \w++\(|class \w++[(:])",
    re.MULTILINE,
)
_METHOD = re.compile(
    r"\b(?:multipl[yi]|divid|subtract|add(?:ed|ing|s)?\b|t(?:ake|aking|ook) away|substitut|factor"
    r"|expand|simplif|cancel|integrat|differentiat|count(?:ed|ing)?\b|remov|deduct|rearrang|convert"
    r"|combin|induction|eliminat|halv)"
)
_REASON = re.compile(
    r"\b(?:because|since|so|thus|hence|therefore|must|means|implies|follows|due to|causes?|if)\b"
    r"|因为|所以|因此|由于"
)
_ASIDE = re.compile(
    rf"(?:(?:{_REASON.pattern})\W++)?(?:\b(?:my|me|cannot|can['’]t|unable|guess)\b|我(?!们)"
    rf"|\bi\b(?!(?:['’]ll| will| first| need to)? (?:think|believe|know|recall|{_METHOD.pattern})))"
    r"(?:[^a-z⺀-鿿]*+(?:[a-z]++|[⺀-鿿]{1,2})){0,16}"
)
"""The next few words after the writer turns to itself. They are no reasoning about the problem."""
_TERM = re.compile(rf"{_NUMBER}|(?<![\\a-z])[^\W\d_⺀-鿿]{{3,}}|[⺀-鿿]{{2}}")
_STEM_CHARS = 5
_FILLER = LINKING_WORDS | words(
    "the for from about after before all any each its his her our your their them what how many "
    "much more very just only some here into out off one don answer answers final finally result "
    "solution solve solving problem question task ask asks asked asking told state states says "
    "think thinking thought believe feel feels seem seems sure confident certain probably maybe "
    "perhaps likely possibly clearly obviously definitely simply well okay hmm yes please thanks "
    "step steps careful carefully consider considering consideration analysis reasoning correct "
    "right true value number total first next going want work working figure determine calculate "
    "compute check checked verified done good great easy simple say best pick choose option choice "
    "based information conclude conclusion end left remain remains remaining 答案"
)


class Effort(IntEnum):
    NONE = 0
    """A blank, a refusal, a guess, a trivial truth, or the problem said again."""
    SKETCH = 1
    """A plan, values with no calculation, or one calculation that leads nowhere."""
    WORK = 2


@dataclass(frozen=True, slots=True)
class _Problem:
    text: str
    quantities: frozenset[str]
    """Its numbers, and the letters that stand alone."""
    calculations: frozenset[tuple[str, str]]
    terms: frozenset[str]


def effort(trace: Trace) -> Effort:
    """How much of an attempt the steps are, thinking included."""
    if any(not is_finishing(call) for step in trace.steps for call in step.calls):
        return Effort.WORK
    written = blanked(_ends("\n".join(step.prose for step in trace.steps))).lower()
    if _PROGRAM.search(written):
        return Effort.WORK
    problem = _read_problem(_ends("\n".join((trace.problem, *trace.passages))))
    text = _EQUATION.sub(_unless_identity, _plain(written))
    said = _ASIDE.sub(" ", text)
    concludes = bool(_CONCLUSION.search(written))
    if (in_sums := _in_calculations(text, said, problem, concludes=concludes)) is Effort.WORK:
        return in_sums
    return max(in_sums, _in_words(text, said, problem))


def _unless_identity(equation: re.Match[str]) -> str:
    """Nothing, for one such as `14 × 6 = 6 × 14`, whose sides have the same numbers and letters."""
    left, right = (sorted(_SYMBOL.findall(side)) for side in equation.groups())
    return " " if left == right else equation[0]


def _in_calculations(text: str, said: str, problem: _Problem, *, concludes: bool) -> Effort:
    """Work, if they use the problem's quantities and lead somewhere. One alone is a sketch."""
    given, used, found = problem.quantities, set[str](), Effort.NONE
    needed = given - _NEUTRAL
    is_about_it = any(not term[0].isdigit() for term in _terms(text) & problem.terms)
    leads_on, seen = concludes or is_about_it, set[frozenset[str]]()
    for calculation in _calculations(text):
        if not _is_own(calculation, said, problem):
            continue
        pair = calculation["left"], calculation["right"]
        operands = set(_QUANTITY.findall(" ".join(pair)))
        seen.add(frozenset(pair))
        used |= operands & given
        is_unusual = any(one[0].isdigit() for one in operands - _COMMON_NUMBERS)
        if (
            pair in problem.calculations
            or used - _COMMON_NUMBERS
            or len(used) >= min(len(needed), 2) > 0
            or (is_about_it and used - _NEUTRAL)
            or (is_unusual and not problem.text)
        ):
            if len(seen) > 1 or needed <= used or leads_on:
                return Effort.WORK
            found = Effort.SKETCH
        elif (is_unusual and leads_on) or not problem.text or used - {"1", "2", "3"}:
            found = Effort.SKETCH
    return Effort.WORK if found and len(_CARRIED.findall(text)) >= _CHAIN_LINKS else found


def _is_own(calculation: re.Match[str], said: str, problem: _Problem) -> bool:
    """Whether it is neither trivial, nor only quoted from the problem or named in an aside."""
    text, start, end = calculation.string, calculation.start(), calculation.end("right")
    is_quoted = (calculation["left"], calculation["right"]) in problem.calculations
    if not is_quoted and _is_trivial(calculation, problem.quantities):
        return False
    if result := _RESULT.match(text, end):
        return text[start : result.end()] not in problem.text
    return not is_quoted and text[start:end] in said


def _is_trivial(calculation: re.Match[str], given: frozenset[str]) -> bool:
    """Such as `14 × 1`, `1 + 2`, `x − x`, or `3 + 3` unless the problem turns on that number."""
    left, operator, right = calculation.group("left", "operator", "right")
    if left == right:
        return operator in "-−–/÷" or left not in given or bool(given - {left, "2"})
    if "1" in (left, right) and operator in "+-−":
        return not {left, right} <= given or ({left, right} <= {"1", "2"} and len(given) > 2)
    return not _NEUTRAL.isdisjoint((left, right))


def _in_words(text: str, said: str, problem: _Problem) -> Effort:
    """By its signs of reasoning: a method, a reason, values on the way, formulas, or length."""
    prose, bare = _without_sums(said), _without_sums(text)
    numbers = set(re.findall(_NUMBER, _RANGE.sub(" ", bare))) - _EVERYDAY_NUMBERS
    has_values = len(numbers - problem.quantities) > 1  # one number is only the answer
    new = sum(not term[0].isdigit() for term in _terms(prose) - problem.terms)
    has_plan = bool({name[:_STEM_CHARS] for name in _METHOD.findall(prose)} - problem.terms)
    if not _is_on_topic(text if has_values else said, problem):
        return Effort.SKETCH if has_plan and 1 < new < _SKETCH_TERMS else Effort.NONE
    has_reason = new >= _REASON_TERMS and bool(_REASON.search(prose))
    derives = len(set(map(str.strip, bare.split("=")))) > _DERIVATION_SIGNS
    if has_values or "=" in text:
        enough = _SKETCH_TERMS
    else:
        enough = _WORK_TERMS if has_reason else 2 * _WORK_TERMS
    has_numbers = not problem.terms or any(one[0].isdigit() for one in problem.quantities)
    deduces = len(set(map(_terms, _REASON.split(bare)))) > _DEDUCTION_REASONS
    if new >= enough or deduces or (not has_numbers and (has_reason or has_plan or derives)):
        return Effort.WORK
    says_enough = new >= (_SKETCH_TERMS // 2 if has_reason else _SKETCH_TERMS)
    return Effort.SKETCH if has_plan or has_values or derives or says_enough else Effort.NONE


def _is_on_topic(text: str, problem: _Problem) -> bool:
    subject = (problem.terms | problem.quantities) - _COMMON_NUMBERS
    return not problem.terms or bool(subject & {*_terms(text), *_QUANTITY.findall(text)})


def _without_sums(text: str) -> str:
    return _WORKED_SUM.sub(" ", _SPOKEN_CALCULATION.sub(" ", text))


@lru_cache(maxsize=64)
def _read_problem(problem: str) -> _Problem:
    text = _plain(problem.lower())
    calculations = frozenset((found["left"], found["right"]) for found in _calculations(text))
    quantities = frozenset(_QUANTITY.findall(text))
    numbers = {one for one in quantities if one[0].isdigit()}
    is_wordy = numbers <= _EVERYDAY_NUMBERS and not _ASKS_FOR_A_NUMBER.search(problem)
    if is_wordy or _ASKS_FOR_PROOF.search(text):  # a sum with its numbers solves nothing
        quantities -= numbers
    return _Problem(text, quantities, calculations, _terms(text))


def _ends(text: str) -> str:
    return text if len(text) <= 2 * MAX_CHARS else f"{text[:MAX_CHARS]}\n{text[-MAX_CHARS:]}"


def _plain(text: str) -> str:
    """The text without markup, on one line, and with its numbers in digits."""
    text = _FRACTION.sub(r"\1 / ", _THOUSANDS.sub("", text)).replace("²", "^2").replace("³", "^3")
    text = " ".join(_MARKUP.sub(" ", _BREAK_AFTER_SIGN.sub(" ", text)).split())
    return _SPELT_NUMBER.sub(lambda word: str(_SPELT[word[0]]), text)


def _calculations(text: str) -> Iterator[re.Match[str]]:
    yield from _CALCULATION.finditer(text)
    yield from _SPOKEN_CALCULATION.finditer(text)


def _terms(text: str) -> frozenset[str]:
    """Its numbers, and the stems of the words that carry content."""
    found = set(_TERM.findall(text)) - _FILLER
    return frozenset(t if t[0].isdigit() else t.removesuffix("s")[:_STEM_CHARS] for t in found)
