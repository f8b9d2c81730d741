"""The values and quotations that an agent states, and whether anything gave them to it."""

import re
from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from itertools import accumulate, permutations
from typing import NamedTuple

from misstep.core import Step
from misstep.core.text import sections

NUMBER = re.compile(r"(?<![\d.])(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d{1,18}(?!\d))(?:\.\d{1,18})?")
_WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"\\{1,4}+(?:u([0-9a-fA-F]{4})|[nrt])")
_NUMBER_WORDS = {
    word: float(value)
    for value, word in [
        *enumerate(["eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen"], 11),
        *enumerate(["seventeen", "eighteen", "nineteen", "twenty"], 17),
        *zip(range(30, 70, 10), ["thirty", "forty", "fifty", "sixty"], strict=True),
        *zip(range(70, 110, 10), ["seventy", "eighty", "ninety", "hundred"], strict=True),
    ]
}
_PERCENTAGE = re.compile(r"%|\b(?:percent|tax|tip|discount|interest)", re.IGNORECASE)
_MEAN = re.compile(r"\b(?:average|mean)\b", re.IGNORECASE)
_MAX_OPERANDS = 24
_FEW = 100

_SENTENCE = re.compile(r"(?:[^.!?。\n]|\.(?=\S))++[.!?。]?")
_NOT_ASSERTED = re.compile(
    r"\b(?:if|whether|maybe|perhaps|might|may be|could be|possibly|probably|suppose|assum\w+|"
    r"guess|recall|remember|i think|i believe|for example|e\.g|let me|let['’]s|i will|i['’]ll|"
    r"need to|search(?:ing|ed)? for|query)\b|\bsearch:? [\"“]|\?\Z",
    re.IGNORECASE,
)
_ASIDE = re.compile(r"<tool_call>.*?(?:</tool_call>|\Z)|```.*?(?:```|\Z)", re.DOTALL)
_TOKEN = re.compile(r"[\w@/:%=&?#+.-]++")
_CODE = re.compile(r"(?=.*\d)[A-Z][A-Z0-9_-]{3,}|\d+[A-Z][A-Z0-9-]{3,}|[a-z]+[_-]\d{3,}")
_QUOTATION = re.compile(r'["“]([^"“”\n]{1,600})["”]')
_OMISSION = re.compile(r"\.\.\.|…|\[[^\[\]]{0,80}\]")
_SCALE = re.compile(r" ?(%|percent|k\b|thousand|million|billion|m\b|bn\b)", re.IGNORECASE)
_SCALES = {"%": 0.01, "percent": 0.01, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6}
_ROUGHLY = re.compile(r"(?:about|around|roughly|approximately|nearly|almost|over|~) ?\W?\Z", re.I)
_ANSWER = re.compile(r"(?:<answer>|Final Answer:|Finish\[)[ *]*+([^<\]\n]{1,80})(?:[<\]\n]|\Z)")
_NO_NAMES = {"Yes", "No", "The", "Both", "Neither", "None", "Unknown", "True", "False", "Done"}
_NAME_WORDS = 5
_QUOTED_WORDS = 4
_SMALL = 10
"""Whole numbers up to this are mostly counts and list marks."""
_MAX_CLAIMS = 200


def words(text: str) -> str:
    """The words of a text without case or punctuation, with a space at each end."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def value_of(numeral: str) -> float:
    return float(numeral.replace(",", ""))


def slack_of(numeral: str) -> float:
    """How far a value can be from one that was rounded to `numeral`."""
    return 0.5001 * 10.0 ** -len(numeral.partition(".")[2])


class KnownTexts:
    """What an agent has been told so far by its tools, its user and its prompt."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._numbers: list[float] = []
        self.latest: list[float] = []
        """The numbers of the last few short texts, which arithmetic may start from."""

    def add(self, text: str) -> None:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
        self._texts.append(plain := words(text))
        numerals = NUMBER.findall(text)
        values = [value_of(numeral) for numeral in numerals]
        # In JSON and CSV, `100,200` is two numbers.
        known = {
            *values,
            *(float(part) for one in numerals if "," in one for part in one.split(",")),
        }
        known |= {value for word, value in _NUMBER_WORDS.items() if f" {word} " in plain}
        if len(known) > _FEW:
            self._numbers = sorted([*self._numbers, *known])
        else:
            for value in known:
                insort(self._numbers, value)
        if len(values) <= _MAX_OPERANDS:
            self.latest = [*self.latest, *values][-_MAX_OPERANDS:]

    def has_words(self, text: str) -> bool:
        sought = words(text)
        return any(sought in known for known in reversed(self._texts))

    def has_number(self, value: float, slack: float) -> bool:
        index = bisect_left(self._numbers, value - slack)
        return index < len(self._numbers) and self._numbers[index] <= value + slack


def follows_from(operands: Sequence[float], value: float, slack: float, sentence: str) -> bool:
    """Whether `value` comes from one operation on two operands, or is the sum of some in a row.

    Percentages and means hit many values by accident, so the sentence must speak of them.
    """
    outcomes = _outcomes(
        operands[-_MAX_OPERANDS:],
        percentages=bool(_PERCENTAGE.search(sentence)),
        means=bool(_MEAN.search(sentence)),
    )
    return any(abs(one - value) <= slack for one in outcomes)


def _outcomes(operands: Sequence[float], *, percentages: bool, means: bool) -> Iterator[float]:
    for a, b in permutations(operands, 2):
        yield from (a + b, a - b, a * b, a / (b or 1))
        if percentages and b:
            yield from (a * b / 100, a * (1 + b / 100), a * (1 - b / 100))
            yield from (100 * a / b, 100 * abs(a - b) / b)
    for start in range(len(operands)):
        for count, total in enumerate(accumulate(operands[start:]), 1):
            yield from (total, total / count) if means else (total,)


class StatedValue(NamedTuple):
    """A value or a quotation in a step, and whether the agent was given it."""

    span: tuple[int, int]
    text: str
    is_given: bool


def assertions(prose: str) -> Iterator[tuple[int, str]]:
    """Each sentence that states something, with its start. Plans, guesses and code do not."""
    parts = ((part.is_thinking, prose[part.start : part.end]) for part in sections(prose))
    reply = "".join("\n" * len(text) if is_thinking else text for is_thinking, text in parts)
    said = _ASIDE.sub(lambda found: "\n" * len(found[0]), reply)
    for sentence in _SENTENCE.finditer(said):
        if not _NOT_ASSERTED.search(sentence[0]):
            yield sentence.start(), sentence[0]


def quotations(step: Step, told: KnownTexts) -> list[StatedValue]:
    """The quotations in a step, except titles and the words of its own calls."""
    prose, asked = step.prose, words(" ".join(call.arguments for call in step.calls))
    asserted = bytearray(len(prose))
    for start, sentence in assertions(prose):
        asserted[start : start + len(sentence)] = b"\1" * len(sentence)
    claims = []
    for quote in list(_QUOTATION.finditer(prose))[:_MAX_CLAIMS]:
        is_title = not any(word.islower() and len(word) > 3 for word in quote[1].split())
        is_long = len(words(quote[1]).split()) >= _QUOTED_WORDS
        if asserted[quote.start()] and is_long and not is_title and words(quote[1]) not in asked:
            pieces = [piece for piece in _OMISSION.split(quote[1]) if words(piece).strip()]
            claims.append(StatedValue(quote.span(1), quote[1], all(map(told.has_words, pieces))))
    return claims


def answers(prose: str, told: KnownTexts) -> list[StatedValue]:
    """The marked answer, if it is a name. Each of its capitalised words must have been given."""
    claims = []
    for answer in list(_ANSWER.finditer(prose))[-1:]:
        said = re.findall(r"[^\W\d_]+", answer[1])
        names = [word for word in said if word.istitle() and word[1:] and word not in _NO_NAMES]
        if names and len(said) <= _NAME_WORDS and 2 * len(names) >= len(said):
            claims.append(
                StatedValue(answer.span(1), answer[1].strip(), all(map(told.has_words, names)))
            )
    return claims


class Values:
    """Finds the numbers, codes, links and addresses in steps, and remembers worked-out numbers."""

    def __init__(self, told: KnownTexts) -> None:
        self._told = told
        self._stated: list[float] = []

    def claims(self, prose: str) -> list[StatedValue]:
        claims: list[StatedValue] = []
        for origin, sentence in assertions(prose):
            for token in _TOKEN.finditer(sentence):
                if len(claims) >= _MAX_CLAIMS:
                    return claims
                text = token[0].rstrip(".:?-")
                if "://" in text or "@" in text[1:-3] or _CODE.fullmatch(text):
                    start = origin + token.start()
                    is_given = self._told.has_words(text.rpartition("://")[2])
                    claims.append(StatedValue((start, start + len(text)), text, is_given))
                    sentence = sentence.replace(text, " " * len(text))
            claims += self._numbers(origin, sentence)
        return claims

    def _numbers(self, origin: int, sentence: str) -> list[StatedValue]:
        found = [one for one in NUMBER.finditer(sentence) if _is_quantity(one)][:_MAX_CLAIMS]
        given = [self._is_given(one) for one in found]
        # A total may stand before its parts.
        self._stated += [value_of(one[0]) for one, known in zip(found, given, strict=True) if known]
        claims = []
        for one, is_given in zip(found, given, strict=True):
            value, slack = value_of(one[0]), slack_of(one[0])
            is_small = value <= _SMALL and one[0].isdigit() and not _is_money(one)
            if not is_given and (is_small or self._is_worked_out(one, value, slack)):
                is_given = True
                self._stated.append(value)
            if not is_small:
                claims.append(
                    StatedValue((origin + one.start(), origin + one.end()), one[0], is_given)
                )
        return claims

    def _is_given(self, number: re.Match[str]) -> bool:
        numeral, text, start = number[0], number.string, number.start()
        value, slack = value_of(numeral), slack_of(numeral)
        if _ROUGHLY.search(text[max(start - 16, 0) : start]):
            slack = max(slack, value / 20)
        scales = [1.0, 100.0] if _is_money(number) else [1.0]  # tools often count in cents
        if unit := _SCALE.match(text, number.end()):
            scales.append(_SCALES.get(unit[1].lower(), 1e9))
        return any(
            self._told.has_number(value * scale, 0.5 if scale == 100 else slack * scale)
            for scale in scales
        )

    def _is_worked_out(self, number: re.Match[str], value: float, slack: float) -> bool:
        """Whether the agent computed the number. Written arithmetic is for the checks to judge."""
        before = number.string[max(number.start() - 4, 0) : number.start()]
        if "=" in before or "≈" in before or value in self._stated[-_MAX_CLAIMS:]:
            return True
        # Among many operands some pair always comes close, so a whole number must be exact.
        slack = slack if "." in number[0] or _SCALE.match(number.string, number.end()) else 1e-6
        operands = (self._stated, self._told.latest)
        around = number.string[max(number.start() - 200, 0) : number.end() + 200]
        return any(follows_from(some, value, slack, around) for some in operands)


def _is_money(number: re.Match[str]) -> bool:
    return number.string[number.start() - 1 : number.start()] in ("$", "€", "£")


def _is_quantity(number: re.Match[str]) -> bool:
    """Whether a number is no list mark, citation, clock time, decade, ordinal or part of a word."""
    text, (start, end) = number.string, number.span()
    before, after = text[max(start - 12, 0) : start], text[end : end + 3]
    is_mark = start < 12 and not before.strip(" *#-") and after.startswith((".", ")"))
    is_attached = re.search(r"(?:[A-Za-z_\[]|\d:)\Z", before)
    return not (is_mark or is_attached or re.match(r":\d|'?s\b|st|nd|rd|th", after))
