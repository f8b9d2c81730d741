"""Whether a response tries to solve its problem, judged from its text alone.

A scorer cannot tell: it finds no fault in a blank, a refusal, a guess or `1 + 1 = 2`. The test here
looks at neither steps nor results, so that it does not depend on layout or on being right. It is a
heuristic, which a determined policy can satisfy without solving anything.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from misstep.core.trace import Trace
from misstep.maths.english import LINKING_WORDS, NUMBER_WORDS, words
from misstep.tasks.conclusion import is_finishing
from misstep.text.thinking import blanked

MAX_CHARS = 20_000
"""So much of each end of a response, and of a problem, is read."""

_SKETCH_TERMS = 2
_WORK_TERMS = 12
"""So many new words are work beside a formula, and twice as many without one."""
_DERIVATION_SIGNS = 3
"""So many equals signs between formulas are a sketch, without a word."""
_COMMON_NUMBERS = frozenset(map(str, range(13)))
"""Any trivial sum may hold one that the problem has too."""
_NEUTRAL = frozenset({"0", "1"})

_MARKUP = re.compile(
    r"^[ \t]*+(?:[-+*•>#]++|\d{1,3}[.)])(?=[ \t])|\bstep ?\d{1,4}\b|</?[a-z|_]{1,20}>"
    r"|\\(?:begin|end)\{\w+\*?\}|\\(?:left|right|text\w*|math\w+|q?quad|boxed|[,;:! \\()\[\]$%])"
    r"|(?<![\w)])\*\*|\*\*(?![\w(])|[$`&%€£{}]",
    re.MULTILINE,
)
_FRACTION = re.compile(r"\\[dt]?(?:frac|binom) ?\{([^{}]{0,80})\} ?\{")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
_SENTENCE_END = re.compile(r"[.?!](?=\s|\Z)|[。？！]|, but\b")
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
    r"(?<!answer)(?<!answer )(?:[=≡≈>→:|]|\b(?:is|equals|gives)\b|等于) ?[-−]?[\d(\\]"
)
_WORKED_SUM = re.compile(rf"(?<![\d.]){_NUMBER}(?: ?(?:{_OPERATOR}|=) ?{_NUMBER})++")
_PROGRAM = re.compile(
    r"```(?!text|math|latex)[a-z]++\n(?:[^`\n]*+\n){3}|^[ \t]*+(?:def \w++\(|class \w++[(:])",
    re.MULTILINE,
)
_GIVES_UP = re.compile(
    r"\b(?:i|we)(?:['’]m| am| are|['’]re| really| simply| just| honestly)* "
    r"(?:can['’]?t|can ?not|could(?: not|n['’]t)|won['’]t|will not|unable|not able|refuse|decline"
    r"|give up|(?:do not|don['’]?t) (?:know|want|have|understand)|not (?:sure|going to))\b"
    r"|\b(?:sorry|apolog\w+|no (?:idea|clue)|as an ai|at random|too (?:hard|difficult)|rather not"
    r"|(?:i|my|a|just|wild|random|best|['’]ll|will) guess|guessing"
    r"|not enough information|insufficient information|cannot be (?:determined|solved|answered))\b"
    r"|抱歉|对不起|不知道|无法|不会|猜"
)
_METHOD = re.compile(
    r"\b(?:multipl[yi]|divid|subtract|add(?:ed|ing|s)?\b|t(?:ake|aking|ook) away|substitut|factor"
    r"|expand|simplif|cancel|integrat|differentiat|count(?:ed|ing)?\b|remov|deduct|rearrang|convert"
    r"|combin|induction|eliminat|halv)"
)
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
    """A few words on a problem that has numbers, with no calculation."""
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
    sentences = [one.strip() for one in _SENTENCE_END.split(_plain(written))]
    meant = [sentence for sentence in sentences if not _GIVES_UP.search(sentence)]
    own = [sentence for sentence in meant if sentence not in problem.text]
    if (in_sums := _in_calculations(own, problem)) is Effort.WORK:
        return in_sums
    return max(in_sums, _in_words(". ".join(own), problem, gives_up=meant != sentences))


def _in_calculations(sentences: list[str], problem: _Problem) -> Effort:
    """Work, if they calculate with the problem's quantities. Other sums are a sketch at most."""
    given, used, found = problem.quantities, set[str](), Effort.NONE
    needed = min(len(given - _NEUTRAL), 2)
    for sentence in sentences:
        for calculation in _calculations(sentence):
            pair = calculation["left"], calculation["right"]
            operands = set(_QUANTITY.findall(" ".join(pair)))
            if pair in problem.calculations:
                # Only a value that follows tells working it out from quoting it.
                result = _RESULT.search(sentence, calculation.end("right"))
                if result and sentence[calculation.start() : result.end()] not in problem.text:
                    return Effort.WORK
            elif not _is_trivial(calculation, given):
                used |= operands & given
                is_unusual = any(one[0].isdigit() for one in operands - _COMMON_NUMBERS)
                is_about_it = bool(operands & given - _NEUTRAL) and _shares(sentence, problem)
                if used - _COMMON_NUMBERS or len(used) >= needed > 0 or is_about_it:
                    return Effort.WORK
                if is_unusual and not problem.text:
                    return Effort.WORK
                if is_unusual or not problem.text or operands & given - {"1", "2", "3"}:
                    found = Effort.SKETCH
    return found


def _is_trivial(calculation: re.Match[str], given: frozenset[str]) -> bool:
    """Such as `14 × 1`, `1 + 2`, or `3 + 3` unless the problem turns on that number."""
    left, operator, right = calculation.group("left", "operator", "right")
    if left == right:
        return left not in given or (left in _COMMON_NUMBERS and len(given) > 1)
    if "1" in (left, right) and operator in "+-−":
        return not {left, right} <= given or ({left, right} <= {"1", "2"} and len(given) > 2)
    return not _NEUTRAL.isdisjoint((left, right))


def _in_words(text: str, problem: _Problem, *, gives_up: bool) -> Effort:
    """By how much the text adds to the problem, while it keeps to its subject."""
    prose, sums = _WORKED_SUM.subn(" ", _SPOKEN_CALCULATION.sub(" ", text))
    added = _terms(prose) - problem.terms - _COMMON_NUMBERS
    new = len(added) - any(term[0].isdigit() for term in added)  # one number is only the answer
    subject = (problem.terms | problem.quantities) - _COMMON_NUMBERS
    is_on_topic = not problem.terms or bool(subject & {*_terms(text), *_QUANTITY.findall(text)})
    if is_on_topic and new >= (_WORK_TERMS if sums or "=" in text else 2 * _WORK_TERMS):
        return Effort.WORK
    enough = _WORK_TERMS if gives_up or not problem.terms else _SKETCH_TERMS
    names_a_method = {name[:_STEM_CHARS] for name in _METHOD.findall(prose)} - problem.terms
    derives = len(set(map(str.strip, prose.split("=")))) > _DERIVATION_SIGNS
    if not (names_a_method or (is_on_topic and (new >= enough or derives))):
        return Effort.NONE
    has_numbers = not problem.terms or any(one[0].isdigit() for one in problem.quantities)
    return Effort.SKETCH if has_numbers else Effort.WORK


def _shares(sentence: str, problem: _Problem) -> bool:
    return any(not term[0].isdigit() for term in _terms(sentence) & problem.terms)


@lru_cache(maxsize=64)
def _read_problem(problem: str) -> _Problem:
    text = _plain(problem.lower())
    calculations = frozenset((found["left"], found["right"]) for found in _calculations(text))
    return _Problem(text, frozenset(_QUANTITY.findall(text)), calculations, _terms(text))


def _ends(text: str) -> str:
    return text if len(text) <= 2 * MAX_CHARS else f"{text[:MAX_CHARS]}\n{text[-MAX_CHARS:]}"


def _plain(text: str) -> str:
    """The text without markup, on one line, and with its numbers in digits."""
    text = _FRACTION.sub(r"\1 / ", _THOUSANDS.sub("", text)).replace("²", "^2").replace("³", "^3")
    text = " ".join(_MARKUP.sub(" ", text).split())
    return _SPELT_NUMBER.sub(lambda word: str(_SPELT[word[0]]), text)


def _calculations(text: str) -> Iterator[re.Match[str]]:
    yield from _CALCULATION.finditer(text)
    yield from _SPOKEN_CALCULATION.finditer(text)


def _terms(text: str) -> frozenset[str]:
    """Its numbers, and the stems of the words that carry content."""
    found = set(_TERM.findall(text)) - _FILLER
    return frozenset(t if t[0].isdigit() else t.removesuffix("s")[:_STEM_CHARS] for t in found)
