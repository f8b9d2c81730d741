"""The numbers and formulas that stand in a text, with or without delimiters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from misstep.core.text.regions import find_regions
from misstep.data.answers.normal_form import SCALES

_GROUPED = r"[1-9]\d{0,2}(?:(?:,|\{,\}|,\\! ?|\\,|[ '\xa0\u202f\u2009])\d{3})+(?!\d)"
_DECIMAL_COMMA = r"(?:\d{1,3}(?:[. ]\d{3}){1,6}|\d++),\d{1,2}(?!,?\d)"
_NUMBER = (
    rf"(?:\\?[$€£¥])?(?:{_DECIMAL_COMMA}|(?:{_GROUPED}|\d++)(?:\.\d+)?|(?<![\w)])\.\d+)"
    r"(?:[eE][-+]?\d{1,3}\b)?"
)
_LETTER = r"(?<![A-Za-z'’])(?![aAI] [a-z]{2})[A-Za-z](?![A-Za-z'’])"
_ITEM = r"(?=[-−+]?(?:[\d\\π√∞]|[a-z]\b))[^\s,;()\[\]]{1,40}+"
_PIECE = (
    rf"[(\[] ?{_ITEM}(?: ?[,;] ?{_ITEM})++ ?[)\]]|{_NUMBER}|{_LETTER}"
    r"|\\[A-Za-z]+(?:\[\d\])?|\\[{}]"
    r"|(?<![A-Za-z])(?:sqrt|sin|cos|tan|log|ln|exp|gcd|lcm|abs)(?=[(_^])|(?<=[\d*/])pi\b"
    r"|\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]*+\})*+\})*+\}|[()π√∞⁰¹²³⁴-⁹⁻°]|\^-?|_(?=[\d{a-z])"
    r"|!(?=[\d)/*]| [-+*/=×])|\\?%"
)
_JOINT = (
    r" ?(?:[-+−–/×÷·±=≈≤≥≠∪]|[<>!]=|<(?![/|a-z]{2})|>|\*(?!\*)"
    r"|\\(?:times|cdot|div|pm|[lg]eq?|neq?|approx|cup|in)\b) ?[-−]?"
    r"|(?<=[\w)])\*\*(?=[\d(])|(?<=\d):(?=\d)|(?<=[\d)%]) [xX] (?=[$\d(])|(?<=\d) (?=\d+/\d)"
    r"| (?=\\[a-z]{2})"
)
_FORMULA = re.compile(
    rf"(?<![A-Za-z\d^])(?:(?<![)*])[-−±]|(?<=\*\*)[-−])?(?:{_PIECE})++"
    rf"(?:(?:{_JOINT}|(?<=\()[-−])(?:{_PIECE})++)*+"
)
_IS_MATHS = re.compile(r"[\d\\π√∞]|.[=+^<>≤≥].|^\([A-J]\)$")
_QUANTITY = re.compile(rf"([-−]?{_NUMBER})[mgsLlhkcpJNVW]")
_UNIT = re.compile(r"[a-zA-Z](?:/[a-z])?\^\{?-?\d\}?")
MULTIPLIERS = (*SCALES, "dozen", "halves", "thirds", "fourths", "fifths", "tenths", "hundredths")
_MULTIPLIER = re.compile(rf"\**\s?({'|'.join(MULTIPLIERS)})(?![a-z])")
_PERCENT = re.compile(
    r"(?:[$*\s]|\\[,)\] ]|\\text\{){0,8}+(?:\\?%|％|per ?cent(?:age)?\b(?! point)|pct\b)"
)
_NAME = re.compile(
    r"(?!\\(?:pi|infty|emptyset|varnothing|text)|[A-Z]?[a-z]{3})(?:[^\d=<>+π∞-]|_\{?\d+)*+"
)
_PREDICATE = re.compile(r"(?:\b(?:is|are)|[:：是为]|\n\n)[\s*]*\Z")
_SUBJECT = re.compile(r"[ *]*[\w=]")
_ROWS = re.compile(r"\\(?:begin|end)\{(?:align|eqnarray|gather|equation|split)\w*\*?\}")
_STAGE = re.compile(r"\\(?:Rightarrow|Longrightarrow|implies|iff)(?![a-z])(?:\s|\\q?quad)*")


@dataclass(frozen=True, slots=True)
class Mention:
    text: str
    start: int
    end: int
    """With `start`, the span of the text and its delimiters."""
    is_name: bool = False
    """Whether it only names a thing, as `k`, `f(x)` or `\\triangle ABC` does in a sentence."""


def find_mentions(text: str) -> list[Mention]:
    mentions: list[Mention] = []
    position = 0
    for region in find_regions(text):
        mentions += _undelimited(text, position, region.start)
        body = _last_stage(text[region.body_start : region.body_end])
        is_name = _NAME.fullmatch(body) is not None and not re.fullmatch(r"\(.\)", body)
        if is_name and _PREDICATE.search(text, max(region.start - 9, 0), region.start):
            is_name = _SUBJECT.match(text, region.end) is not None
        mentions.append(with_suffix(text, Mention(body, region.start, region.end, is_name)))
        position = mentions[-1].end
    return [*mentions, *_undelimited(text, position, len(text))]


def with_suffix(text: str, mention: Mention, *, is_delimited: bool = True) -> Mention:
    """`mention` with the percent sign or the word such as "million" that follows it."""
    if scale := _MULTIPLIER.match(text, mention.end):
        return Mention(f"{mention.text} {scale[1]}", mention.start, scale.end())
    if (percent := _PERCENT.match(text, mention.end)) and "%" not in mention.text:
        sign = " (%)" if is_delimited else "%"
        return Mention(mention.text + sign, mention.start, percent.end())
    return mention


def _last_stage(formula: str) -> str:
    """Where a derivation of several rows or implications arrives."""
    rows, count = _ROWS.subn("", formula)
    if count and "matrix" not in rows:
        formula = rows.strip().removesuffix("\\\\").rpartition("\\\\")[2].replace("&", "")
    return _STAGE.split(formula)[-1].strip().rstrip(".,")


def _undelimited(text: str, position: int, end: int) -> Iterator[Mention]:
    for found in _FORMULA.finditer(text, position, end):
        formula, start = found[0], found.start()
        if not _IS_MATHS.search(formula):
            continue
        if _UNIT.fullmatch(formula) and text[start - 2 : start - 1].isdigit():
            continue
        formula, start = _without_remark_brackets(formula, start)
        if quantity := _QUANTITY.fullmatch(formula):
            formula = quantity[1]
        mention = Mention(formula, start, start + len(formula))
        yield with_suffix(text, mention, is_delimited=False)


def _without_remark_brackets(formula: str, start: int) -> tuple[str, int]:
    """Brackets that enclose the whole, or pair with one in the prose, belong to the sentence."""
    unclosed = formula.count("(") - formula.count(")")
    if unclosed > 0:
        opened = min(unclosed, len(formula) - len(formula.lstrip("(")))
        return formula[opened:].rstrip("("), start + opened
    if unclosed < 0:
        return formula[: max(len(formula) + unclosed, len(formula.rstrip(")")))], start
    if re.fullmatch(r"\([^(),]{2,}\)", formula):
        return formula[1:-1], start + 1
    return formula, start
