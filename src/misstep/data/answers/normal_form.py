"""An answer without its delimiters, emphasis, currency, units and percent sign, and its parts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

from misstep.core.maths import NUMBER_WORDS

TEXT_COMMAND = (
    r"\\(?:text(?:bf|rm|it|sf|tt|normal|up)?|math(?:rm|bf|it|sf)|mbox|emph|boldsymbol|si|unit"
    r"|underline|textcolor\{\w+\})"
)
_TEXT = re.compile(rf"{TEXT_COMMAND}\s*\{{((?:[^{{}}]|\{{[^{{}}]*\}})*)\}}")
_MARKUP = re.compile(
    r"\\[()\[\]]|\\?\$|[€£¥￥₹`]|(?<=,)\\! ?|\\!|(?<=\d,)\\,(?=\d{3}(?!\d))|</?(?:b|strong|em|i)>"
    r"|\\(?:left|right|[bB]igg?[lr]?|displaystyle|textstyle|bf|rm|textdollar)(?![a-z])"
    r"|\\(?:[lL]arge|[hH]uge)(?![a-z])|\\color\{\w+\}|(?<=\d)['’](?=\d{3}(?!\d))"
    r"|(?<=\d)(?:\^\{?)?\\text\{(?:st|nd|rd|th)\}\}?$|(?<=\d)(?:st|nd|rd|th)$"
    r"|^[*_]+|[*_]+\.?$|(?<![\w)}])\*\*|\*\*(?![\w({-])"
)
_SPACING = re.compile(r"\\[,;: ]|\\thinspace|~")
_WIDE = str.maketrans(
    "−–（），；：．。％＝０１２３４５６７８９ＡＢＣＤＥＦＧＨＩＪ",
    "--(),;:..%=0123456789ABCDEFGHIJ",
)
_PERCENT = re.compile(r" ?(?:\\?%|per ?cent(?:age)?|pct|(?P<beside>\(%\)))$", re.IGNORECASE)
_DEGREES = re.compile(r" ?(?:\^ ?\{?\\circ\}?|°|\\degree) ?(?:[CF]|\\\w+\{ ?[CF]\})?$")
_NOT_A_UNIT = re.compile(
    r"\b(?:pi|sqrt|sin|cos|tan|log|ln|and|or|not|squared|cubed|factorial|plus|minus|[ap]\.?m|i|e"
    r"|hundred|thousand|[mb]illion|trillion|dozen|halves|thirds?|fourths?|quarters?|fifths?"
    r"|is|isn|was|but|maybe|perhaps|possibly|least|most|wrong|incorrect|doubled|halved|tripled"
    r"|negated|times t\w+|best|max|tenths?|hundredths?|thousandths?)\b"
    r"|[或不非万亿千百](?![米克瓦])|的|以[上下]",
    re.IGNORECASE,
)
_POWER = r"(?:\^\{?-?\d\}?|⁻?[¹²³])?"
# Other pairs of letters are products.
_SHORT_UNIT = "[cmkndμµ]m|[km][gJWVNA]|m[lLis]|ft|in|lb|oz|hr|yd|sq|eV|Hz|Pa"
_UNIT_WORD = rf"(?:[A-Za-z][A-Za-z/]{{2,}}+|{_SHORT_UNIT}){_POWER}"
_PLAIN_UNIT = re.compile(
    rf"(?:(?<=[\dn}})πi]) (?:{_UNIT_WORD}|[mgLJNVWKsh]{_POWER})|(?<=\d)(?:(?:{_SHORT_UNIT}){_POWER}"
    rf"|m[²³]))(?: (?:{_UNIT_WORD}|a|of)){{0,3}}$|(?<=\d) ?[\u4e00-\u9fff]{{1,4}}$"
    r"|(?<=\d) [ACFMTΩ]$"
)
_STYLED_WORDS = (
    rf"{TEXT_COMMAND} ?\{{ ?(?:\\mu ?)?[^\W\d_]"
    r"(?:[^\W\d]|[/. ·-]|\\cdot|\^-?\d|\^\{-?\d\})*+\}"
)
_STYLED_UNIT = re.compile(
    rf"(?<=[^\s=,(])(?: ?(?:\\mu ?)?(?:{_STYLED_WORDS}|(?<=\d )\\Omega){_POWER}"
    r"(?: ?(?:/|\\cdot)(?= ?\\[tm]))?){1,4}$"
)
_SURD = re.compile(r"(?:[\d.√π(){}/*+ -]|\\?sqrt|\\?pi|\\[dt]?frac)*[\d)}πi]")
SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "万": 4, "亿": 8}
_DECIMAL = re.compile(
    r"(?P<whole>(?!0)\d{1,3}(?:[, ]\d{3})+|\d*)"
    r"(?:(?:\.|(?<=\b0),(?=\d{3}))(?P<places>\d*)(?:\\overline\{(?P<cycle>\d+)\})?)?"
    r"(?:(?:[eE]|\s*(?:\\times|\\cdot|[×x*])\s*10\^)\{?(?P<exponent>[-+]?\d{1,3})\}?)?"
    rf"(?:\s*(?P<scale>{'|'.join(SCALES)}))?"
)
_FRACTION = re.compile(
    r"(?:(?P<whole>\d+)(?:\s+|(?=\\)))?"
    r"(?:(\d+)\s*/\s*(\d+)|\\[dtc]?frac\s*(?:\{(\d+)\}|(\d))\s*(?:\{(\d+)\}|(\d)))"
)
_MINUS = re.compile(r"(?:-|(?:negative|minus) |负) ?", re.IGNORECASE)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_TO_LATEX = {
    r"\*\*": "^",
    r"[×·*]": r"\\cdot ",
    r"π|(?<![\\A-Za-z])pi\b": r"\\pi ",
    r"∞": r"\\infty ",
    r"(?:√|(?<![\\A-Za-z])sqrt)\s*(?:\(([^()]*)\)|\{([^{}]*)\}|(\d+|[a-z]))": r"\\sqrt{\1\2\3}",
    r"(?<![\\A-Za-z])(sin|cos|tan|log|ln|exp)(?=[ (])": r"\\\1",
    r"\^\(([^()]*)\)": r"^{\1}",
    r"\\[dt]?binom ?(\d)(\d)": r"\\binom{\1}{\2}",
    "²": "^2",
    "³": "^3",
    "÷": r"\\div ",
    "±": r"\\pm ",
    "≠": r"\\ne ",
    "≈": r"\\approx ",
    "∪": r"\\cup ",
    "≤": r"\\le ",
    "≥": r"\\ge ",
}


@dataclass(frozen=True, slots=True)
class Number:
    """The exact value of an answer that is a plain number."""

    value: Fraction
    digits: int | None = None
    """The significant digits of a decimal, which may have been rounded; None if exact."""


@dataclass(frozen=True)
class Answer:
    """An answer in its normal form, with its percent sign and unit set apart."""

    text: str
    percent: bool = False
    """Whether a percent sign followed `text`."""
    percent_is_optional: bool = False
    """Whether that sign stood outside the box or formula, which is written `65 (%)`."""
    unit: str = ""

    @staticmethod
    @lru_cache(maxsize=256)
    def read(written: str) -> "Answer":
        text = without_markup(written)
        text = re.sub(rf"{TEXT_COMMAND}\{{ ?(\\?%|percent) ?\}}", r"\1", text)
        if percent := _PERCENT.search(text):
            text = text[: percent.start()]
        text, unit = _without_unit(text)
        is_optional = bool(percent and percent["beside"])
        return Answer(_DEGREES.sub("", text), bool(percent), is_optional, unit)

    @cached_property
    def plain(self) -> str:
        return unstyled(self.text)

    @property
    def words(self) -> str | None:
        """The answer in lower case, if it is only words.

        Parsed as maths, `east` would equal `seat`.
        """
        is_product = re.fullmatch("(?!no|up)[a-z]{2}", self.plain)
        if re.fullmatch(r"[^\W\d_]{2,}(?:[ ,'-]+[^\W\d_]+)*", self.plain) and not is_product:
            return " ".join(re.findall(r"\w+", self.plain.casefold()))
        return None

    @cached_property
    def number(self) -> Number | None:
        """The exact value of an integer, a decimal, a fraction or a mixed number."""
        minus = _MINUS.match(self.plain)
        sign = -1 if minus else 1
        text = self.plain[minus.end() :] if minus else self.plain.removeprefix("+").lstrip()
        if (spelt := _spelt_number(text)) is not None:
            return Number(Fraction(sign * spelt))
        if fraction := _FRACTION.fullmatch(text):
            top, bottom = (int(part) for part in fraction.groups()[1:] if part)
            whole = int(fraction["whole"] or 0)
            return Number(sign * (whole + Fraction(top, bottom))) if bottom else None
        decimal = _DECIMAL.fullmatch(text)
        if not decimal or not any(decimal.group("whole", "places", "cycle")):
            return None
        places, cycle = decimal["places"] or "", decimal["cycle"]
        digits = re.sub("[, ]", "", decimal["whole"]) + places
        value = Fraction(int(digits or 0))
        if cycle:
            value += Fraction(int(cycle), 10 ** len(cycle) - 1)
        power = int(decimal["exponent"] or 0) + SCALES.get(decimal["scale"], 0) - len(places)
        rounded = len(digits.lstrip("0")) if places and not cycle else None
        return Number(sign * value * Fraction(10) ** power, rounded)

    @property
    def latex(self) -> str:
        """The answer as LaTeX for math-verify, which reads neither `sqrt(2)` nor `1e-7`."""
        if (number := self.number) and not re.fullmatch(r"-?[\d.]+", self.text):
            return rf"\frac{{{number.value.numerator}}}{{{number.value.denominator}}}"
        text = self.text
        for pattern, replacement in _TO_LATEX.items():
            text = re.sub(pattern, replacement, text)
        return text


def without_markup(written: str) -> str:
    """`written` on one line, without delimiters, emphasis, currency or a closing full stop."""
    text = written.strip().replace("\\\\", "\0")  # a matrix's row break is no `\ ` or `\(`
    text = re.sub(r"\{\\rm |\\operatorname\{(?=[a-z]+\}$)", r"\\text{", text)
    text = _SPACING.sub(" ", _MARKUP.sub("", text.translate(_WIDE)))
    text = re.sub("⁻?[⁰¹⁴-⁹²³]+(?<!m[²³])", _as_exponent, text)
    text = " ".join(text.replace("\0", r"\\").replace("{,}", ",").split()).removesuffix(".").strip()
    if whole := _TEXT.fullmatch(text) or re.fullmatch(r"\{([-\d.]+)\}", text):
        return without_markup(whole[1])
    return text


def unstyled(text: str) -> str:
    """`text` with `\\text{}` and similar commands replaced by the words in them."""
    return " ".join(_TEXT.sub(r" \1 ", _TEXT.sub(r" \1 ", text)).split())


def _as_exponent(superscript: re.Match[str]) -> str:
    return f"^{{{superscript[0].translate(_SUPERSCRIPTS)}}}"


def _without_unit(text: str) -> tuple[str, str]:
    """A unit in plain letters is only known for one after a number, which may have a root or π."""
    for pattern in (_STYLED_UNIT, _PLAIN_UNIT):
        if found := pattern.search(text):
            value, unit = text[: found.start()].strip(), unstyled(found[0])
            is_formula = (
                value[-1] not in "+-/" if pattern is _STYLED_UNIT else _SURD.fullmatch(value)
            )
            is_value = is_formula or Answer(value).number
            if is_value and not _NOT_A_UNIT.search(re.sub(r"(?<=\w) squared$", "", unit)):
                return value, unit
    return text, ""


def _spelt_number(text: str) -> int | None:
    """The value of "three" or "two hundred and forty-one"."""
    words = [word for word in re.split("[ -]", text.lower()) if word != "and"]
    if not words or words[0] not in NUMBER_WORDS or " and " in text.split("hundred")[0]:
        return None
    total = group = 0
    for word in words:
        if word == "hundred":
            group *= 100
        elif word in SCALES:
            total, group = total + group * 10 ** SCALES[word], 0
        elif word in NUMBER_WORDS and group % (10 if NUMBER_WORDS[word] < 10 else 100) == 0:
            group += NUMBER_WORDS[word]
        else:
            return None
    return total + group


_BRACKET = r"(?P<open>[(\[{]|\\langle|\\begin)|(?P<close>[)\]}]|\\rangle|\\end)"
_STYLED_JOINT = re.compile(rf"{TEXT_COMMAND} ?\{{[ ,]*(and|or|[或和,;、])[ ,]*\}}")
_SEPARATOR = re.compile(
    rf"{_BRACKET}|(?:(?<![\\A-Za-z])(?:and|or)(?![A-Za-z])|\\q?quad|[;、或和]"
    r"|(?<!\d),|,(?!\d{3}(?!\d)))"
)
_EQUALS = re.compile(rf"{_BRACKET}|(?<![<>:])(?<![^\d)]!)=|\\approx|≈")
INEQUALITY = re.compile(r"[<>≤≥≠]|(?<![\d)])!=|\\(?:[lg](?:eq?|t|eqslant)|neq?)(?![a-z])")
_NAME = re.compile(r"[A-Za-z](?:_\{?\d\}?)?")
_RESTATED = re.compile(
    r"(?P<exact>.+?)(?: ?(?:\\approx|≈) ?(?P<rounded>[^=≈()]+)"
    r"|(?: |\\q?quad)+\((?:\\approx|≈|=)? ?(?P<remark>[^()]+)\))"
)
_DOMAIN = re.compile(
    rf"(?:[,; ]|\\q?quad|(?:{TEXT_COMMAND}\{{ ?)?(?:for|where|with|if|provided)(?: ?\}})?)++"
    r"\(?(?P<unknown>[a-z]) ?(?:\\neq?|≠|!=)[^=<>]+$"
)


def items_of(written: str) -> list[str]:
    """The items of `2, 3 and 5`, of `2 or 3`, or of a set."""
    text = _STYLED_JOINT.sub(r" \1 ", without_markup(written))
    text = re.sub(r"\( ?(or [^()]*)\)$", r" \1", text)
    if (
        text.startswith(r"\{")
        and text.find(r"\}") == len(text) - 2
        and not re.search(r"[|:]|\\mid", text)
    ):
        text = text[2:-2]
    return [item for item in _split(text, _SEPARATOR)[0] if item]


def sides_of(answer: Answer) -> list[str]:
    """The sides of a chain of equalities, without a closing approximation. Else all the text."""
    if INEQUALITY.search(answer.text):
        return [answer.text]
    sides, signs = _split(answer.text.rstrip("= "), _EQUALS)
    return sides[:-1] if len(signs) > 1 and signs[-1] != "=" else sides


def restated(answer: Answer) -> tuple[Answer, Answer] | None:
    """The two forms in `1/3 ≈ 0.33` or in `54 (84 - 30)`, which may or may not agree."""
    if not (forms := _RESTATED.fullmatch(answer.text)):
        return None
    second = (forms["rounded"] or forms["remark"]) + "%" * answer.percent
    return Answer.read(forms["exact"]), Answer.read(second)


def without_domain(written: str) -> str:
    """A formula without the condition after it: `x + 1` for `x + 1, x ≠ 1`."""
    text = without_markup(written)
    if not (domain := _DOMAIN.search(text)):
        return written
    formula = text[: domain.start()]
    last_side = re.sub(r"\\[a-z]+", "", sides_of(Answer(formula))[-1])
    return formula if domain["unknown"] in last_side and not INEQUALITY.search(formula) else written


def coordinates_of(written: str, problem: str) -> list[str]:
    """The values of `(3, 1)` or of `x = 3, y = 1`, in the order of their names. Else none."""
    text = without_markup(written)
    if point := re.fullmatch(r"\((.*)\)", text):
        return items_of(point[1])
    text = re.sub(r"\\(?:begin|end)\{cases\}", "", text).replace("\\\\", ", ")
    equations = [sides_of(Answer(item)) for item in items_of(text)]
    values = {one[0]: one[-1] for one in equations if one[1:] and _NAME.fullmatch(one[0])}
    if len(values) != len(equations) or re.search(r"\bor\b|或", text):
        return []
    orders = (re.split(", ?", names) for names in re.findall(r"\((\w(?:, ?\w)+)\)", problem))
    order = next((one for one in orders if sorted(one) == sorted(values)), sorted(values))
    return [values[name] for name in order]


def _split(text: str, separator: re.Pattern[str]) -> tuple[list[str], list[str]]:
    cuts = list(_outside_brackets(text, separator))
    starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
    pieces = [text[start:end].strip(" &") for start, end in zip(starts, ends, strict=True)]
    return pieces, [cut[0] for cut in cuts]


def _outside_brackets(text: str, separator: re.Pattern[str]) -> Iterator[re.Match[str]]:
    depth = 0
    for found in separator.finditer(text):
        if found.lastgroup:
            depth += 1 if found["open"] else -1
        elif depth == 0:
            yield found
