"""The tokens of a step, whether its maths is LaTeX, Unicode or plain text.

A numeral is read as written: grouped, repeating, scientific, or in another base.
"""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

from misstep.core.maths.english import MEASURES, SHORT_WORDS, singular
from misstep.core.maths.limits import MAX_LITERAL_DIGITS, PastLimit, Undecided
from misstep.core.maths.nodes import Node, build, fork, number
from misstep.core.maths.notation import FUNCTIONS, GREEK, SIGNS, SUBSCRIPTS, SUPERSCRIPTS, TokenKind
from misstep.core.text.regions import find_regions


@dataclass(slots=True)
class Token:
    kind: TokenKind
    text: str
    start: int
    end: int
    typeset: bool
    """Whether it stands between formula delimiters."""

    def becomes(self, kind: TokenKind, text: str, end: int | None = None) -> "Token":
        return Token(kind, text, self.start, self.end if end is None else end, self.typeset)


_GROUPED = (
    r"(?<![0-9],)[1-9][0-9]{0,2}(?:(?:,|\{,\}|,\\! ?|\\,|[\u202f\u2009\u00a0\ ])[0-9]{3})+(?![0-9])"
)
_DECIMALS = r"\.\([0-9]+\)|\.[0-9]*\\(?:overline|bar)\{[0-9]+\}|\.[0-9]+(?:\.\.\.|…|\\[lc]?dots)?"
# They adorn the start or the end of a line. Anywhere else they may be unknowns, as in `🍎 + 2 = 5`.
_PICTURES = "\U0001f300-\U0001faff\u2600-\u26ff\u2728\u2b50\u220e\ufe0f"
_TOKEN = re.compile(
    rf"""
    (?P<newline>\n)
  | (?P<space>[^\S\n]+|[\u200b\ufeff]|\\[,;:!\ ]|\\(?:left|right)\.
      |\\(?:tag|label|hspace)\{{[^{{}}]*\}}
      |\\(?:left|right|[bB]igg?[lr]?|displaystyle|textstyle|limits|nonumber|notag)(?![A-Za-z]))
  | (?P<ornament>(?<![^\n])[{_PICTURES}]{{1,9}}(?=\ [0-9])
      |(?<=\ )[{_PICTURES}]{{1,9}}(?=\ ?(?:\n|\Z)))
  | (?P<date>[0-9]{{4}}-[01][0-9]-[0-3][0-9]\b|[0-9]{{1,2}}/[0-9]{{1,2}}/(?:19|20)[0-9]{{2}}\b)
  | (?P<choosing>(?<![\w.])[0-9]{{1,3}}C[0-9]{{1,3}}\b)
  | (?P<number>(?:(?:{_GROUPED}|[0-9]+)(?:{_DECIMALS})?|(?<![\w.)])\.[0-9]+)
      (?:[eE][-+]?[0-9]{{1,3}}(?![\w.]*\w))?)
  | (?P<derivative>\bd/d[a-z]\b)
  | (?P<letters>[A-Za-z]+(?:['’](?:s|t|ll|ve|re|d|m|clock)\b)?)
  | \\(?:text(?:bf|it|rm|normal|sf)?|mbox|mathrm|mathit|operatorname)\s*\{{(?P<text>[^{{}}]*)\}}
  | \\(?P<edge>begin|end)\{{(?P<environment>[A-Za-z]+)\*?\}}
  | (?P<degree>\^\s?(?:\\circ(?![A-Za-z])|\{{\s?\\circ\s?\}}))
  | (?P<superscript>[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿˣ]+)
  | (?P<subscript>[₀-₉ₙ]+)
  | (?P<vulgar>[¼-¾⅐-⅞])
  | (?P<sign>\\not\s?(?:=|\\[a-z]+)|\\[A-Za-z]+|\\\\(?:\[[0-9.]+[a-z]+\])?|\\.
      |\.\.\.|<=>|==>|-->|=/=|\*\*+|[<>=~:]=|(?<=\s)!=|=>|->|.)
    """,
    re.VERBOSE,
)
_LINE_MARKER = re.compile(
    r"[ \t]*(?:(?:\#+|[*•+>](?=\s)|(?:\*\*)?(?i:step)\s?[0-9]+[:.)]?|\(?[a-z]\)(?=\s)(?!\s[-+*/=])"
    r"|\(?[0-9]{1,2}[.)](?=\s)(?!\s[+*/=×]))[ \t]*)+"
)
_CALCULATOR_MARK = re.compile(r"<<([^<>\n]{1,500})>>")
_FIGURE = re.compile(r"\[asy\].{0,5000}?\[/asy\]", re.DOTALL)
# Backticks hold maths as often as code, which gives itself away by `==`, quotes or long names.
_QUOTED_MATHS = re.compile(r"`(?:(?!==|[A-Za-z]{4})[^`\"'_;:\[&])+`")
_OPERATOR_SIGNS = frozenset("+-−*/^=<>≤≥≠×·()²³")


def tokenize(text: str) -> tuple[list[Token], list[list[Token]]]:
    """The tokens of `text`, and apart from them those of each calculator mark (`<<2*6=12>>`)."""
    marks = []
    if "<<" in text:
        for mark in _CALCULATOR_MARK.finditer(text):
            marks.append(_scan(text, mark.start(1), mark.end(1), typeset=False))
        text = _CALCULATOR_MARK.sub(lambda mark: "\u200b" * len(mark[0]), text)
    if "[asy]" in text and "[/asy]" in text:
        text = _FIGURE.sub(lambda figure: "\n".ljust(len(figure[0])), text)

    tokens: list[Token] = []
    position = 0
    for region in find_regions(text):
        tokens += _scan(text, position, region.start, typeset=False)
        is_quoted = region.kind == "code" and _QUOTED_MATHS.fullmatch(
            text, region.start, region.end
        )
        kind: TokenKind = "edge" if region.kind == "inline" or is_quoted else "break"
        tokens.append(Token(kind, "\n", region.start, region.body_start, False))
        if region.kind != "code" or is_quoted:
            tokens += _scan(text, region.body_start, region.body_end, typeset=not is_quoted)
        tokens.append(Token(kind, "\n", region.body_end, region.end, False))
        position = region.end
    tokens += _scan(text, position, len(text), typeset=False)
    return tokens, marks


def _scan(text: str, position: int, end: int, *, typeset: bool) -> list[Token]:
    tokens: list[Token] = []
    line_start = position == 0
    while position < end:
        if line_start and (marker := _LINE_MARKER.match(text, position, end)):
            position = marker.end()
        line_start = False
        match = _TOKEN.match(text, position, end)
        if match is None:
            break
        group, start, position = match.lastgroup, match.start(), match.end()
        if group == "space":
            continue
        if start > 4 and text.startswith("\\left", start - 5):
            start -= 5  # so that a span never cuts a `\left(` in two
        token = Token("unknown", match[0], start, position, typeset)
        if group == "newline":
            if not typeset:
                tokens.append(token.becomes("break", "\n"))
                line_start = True
        elif group == "number":
            tokens.append(token.becomes("number", token.text))
        elif group == "letters":
            tokens += _typeset_letters(token) if typeset else _prose_letters(token, text)
        elif group == "sign":
            tokens += _sign(token, text)
        else:
            tokens += _composite(token, match)
    return tokens


def _composite(token: Token, match: re.Match[str]) -> list[Token]:
    group = match.lastgroup
    if group == "date":
        return [token]
    if group == "ornament":
        return [token.becomes("break", ";")]
    if group == "text":
        return _text_command(token, match)
    if group == "environment":
        kind: TokenKind = "begin" if match["edge"] == "begin" else "end"
        return [token.becomes(kind, match["environment"])]
    if group == "degree":
        return [token.becomes("suffix", "°")]
    if group == "choosing":
        spelled = r"\binom{" + token.text.replace("C", "}{") + "}"
    elif group == "derivative":
        spelled = rf"\frac{{d}}{{d{token.text[-1]}}}"
    elif group == "vulgar":
        top, bottom = unicodedata.normalize("NFKD", token.text).split("⁄")
        spelled = rf"\frac{{{top}}}{{{bottom}}}"
    elif group == "superscript":
        spelled = f"^{{{token.text.translate(SUPERSCRIPTS)}}}"
    else:
        spelled = f"_{{{token.text.translate(SUBSCRIPTS)}}}"
    parts = _scan(spelled, 0, len(spelled), typeset=True)
    return [token.becomes(part.kind, part.text) for part in parts]


def _text_command(token: Token, match: re.Match[str]) -> list[Token]:
    content = match["text"].strip()
    if content in FUNCTIONS and not match["text"].startswith(" ") and content != "min":
        return [token.becomes("function", FUNCTIONS[content])]
    if match[0].startswith(r"\operatorname"):
        return [token]
    if match[0].startswith(r"\mathrm") and content in ("e", "i", "d"):
        return [token.becomes("letter", content)]
    parts = _scan(match.string, match.start("text"), match.end("text"), typeset=False)
    if not parts:
        return []
    if any(part.kind in ("word", "letter") for part in parts):
        # Digits and signs in a label are part of the label: `\text{Cost of 3 pens}`.
        for part in parts:
            if part.kind in ("letter", "number", "function") or part.text in ("-", "'", "$"):
                part.kind = "word"
    for part in parts:
        part.typeset = True
    parts[0].start, parts[-1].end = token.start, token.end
    return parts


def _split_letters(token: Token) -> list[Token]:
    if token.text.isupper():
        return [token.becomes("letter", token.text)]  # `AB` is a segment, one quantity
    return [
        Token("letter", letter, token.start + place, token.start + place + 1, token.typeset)
        for place, letter in enumerate(token.text)
    ]


def _typeset_letters(token: Token) -> list[Token]:
    text = token.text
    if text in FUNCTIONS:
        return [token.becomes("function", FUNCTIONS[text])]
    is_word = (
        text in ("and", "or", "mod", "if", "for", "cm", "km", "kg")
        or not text.isalpha()
        or (
            len(text) > 3
            and not text.isupper()
            and list(text) != sorted(text)
            and any(vowel in text for vowel in "aeiou")
        )
    )
    return [token.becomes("word", text)] if is_word else _split_letters(token)


def _prose_letters(token: Token, text: str) -> list[Token]:
    word = token.text
    if len(word) > 7:
        return [token.becomes("word", word)]
    before, after = text[max(token.start - 2, 0) : token.start], text[token.end : token.end + 2]
    near_operator = before.strip()[-1:] in _OPERATOR_SIGNS - {"(", ")"} or (
        after.strip()[:1] in _OPERATOR_SIGNS - {"("} or after[:1] in ("(", "_")
    )
    if word in FUNCTIONS:
        takes_bare_argument = word in ("sin", "cos", "tan", "cot", "csc", "log", "ln", "sqrt")
        if after[:1] == "(" or (takes_bare_argument and not after[1:].isalpha()):
            return [token.becomes("function", FUNCTIONS[word])]
    if word == "pi" or (word in GREEK and near_operator):
        return [token.becomes("letter", GREEK[word])]
    hyphenated = (after[:1] == "-" and text[token.end + 1 : token.end + 4].isalpha()) or (
        before[-1:] == "-" and text[max(token.start - 4, 0) : token.start - 1].isalpha()
    )
    if len(word) == 1:
        is_article = word in "aAI" and after[:1] == " " and not near_operator
        is_unit = word.lower() in MEASURES and before[-1:] == " " and before[:1].isdigit()
        is_abbreviation = (after[:1] == "." and after[1:].isalpha()) or (
            before[-1:] == "." and before[:1].isalpha()
        )
        is_word = is_unit or is_abbreviation or hyphenated
        if is_article and not before[-1:].isdigit():
            is_word = True
        return [token.becomes("word" if is_word else "letter", word)]
    is_product = (
        len(word) <= 3
        and word.isalpha()
        and (near_operator or before[-1:].isdigit() or before[-1:] == "π")
        and not hyphenated
        and (word[1:].isupper() or (word.islower() and word not in SHORT_WORDS))
        and (singular(word) not in MEASURES or word == "ms")
        and (
            len(word) == 2
            or word.isupper()
            or word[:2] in ("ab", "ax")
            or not set(word) & set("aeiou")
        )
    )
    return _split_letters(token) if is_product else [token.becomes("word", word)]


def _sign(token: Token, text: str) -> list[Token]:
    sign = token.text
    before, after = text[token.start - 1 : token.start], text[token.end : token.end + 1]
    if sign.startswith("**"):
        spaced = before == after == " " and text[token.end + 1 : token.end + 2].isdigit()
        glued = (before.isalnum() or before == ")") and (after.isdigit() or after in ("(", "-"))
        return [token.becomes("operator", "^")] if sign == "**" and (glued or spaced) else []
    if sign == "~":
        return [] if token.typeset else [token]
    if sign == ":":
        is_ratio = token.typeset or (after.strip() and before.isdigit()) or before == " "
        return [token if is_ratio else token.becomes("break", ":")]
    if sign == "'":
        is_prime = token.typeset or after in ("(", "'")
        return [token.becomes("suffix", "'") if is_prime else token.becomes("break", '"')]
    if not token.typeset:
        if sign == "!" and not (
            before.isdigit() or before in (")", "!") or _lone_letter(text, token)
        ):
            return [token.becomes("break", ".")]
        if sign == "-" and before.isalpha() and text[token.end : token.end + 3].isalpha():
            return [token.becomes("word", "-")]
        if sign == "|" and before in ("", "\n", " ") and after in ("", "\n", " "):
            return [token.becomes("break", ";")]  # a table's rule
        if sign == "&":
            return [token.becomes("word", "and")]
    if sign.startswith("\\\\"):
        sign = "\\\\"
    kind, meaning = SIGNS.get(sign.replace(" ", ""), ("unknown", sign))
    if kind == "unknown" and sign.startswith(r"\not"):
        kind, meaning = "relation", "?"
    elif kind == "unknown" and sign.isalpha():
        kind = "word"  # a letter of another script
    return [token.becomes(kind, meaning)]


def _lone_letter(text: str, token: Token) -> bool:
    before = text[max(token.start - 2, 0) : token.start]
    return before[-1:].isalpha() and not before[:-1].isalpha()


_PARTS = re.compile(
    r"(?P<whole>[^.eE]*)(?:\.(?P<decimals>[0-9]*)"
    r"(?:\\(?:overline|bar)\{(?P<repeating>[0-9]+)\}|(?P<cut>\.\.\.|…|\\[lc]?dots))?)?"
    r"(?:[eE](?P<exponent>[-+]?[0-9]+))?"
)


def read_numeral(text: str) -> Node:
    if len(text) > MAX_LITERAL_DIGITS:
        raise PastLimit(f"a written number is past the limit of {MAX_LITERAL_DIGITS:,} digits")
    if text.isdigit():
        return number(int(text), text)
    parts = _PARTS.fullmatch(text.replace("(", r"\bar{").replace(")", "}"))
    if parts is None:
        raise Undecided
    groups = re.findall("[0-9]+", parts["whole"])
    decimals, repeating = parts["decimals"] or "", parts["repeating"]
    value = Fraction(int("".join(groups) + decimals or "0"), 10 ** len(decimals))
    written = ",".join(groups) + (f".{decimals}" if parts["decimals"] is not None else "")
    if repeating:
        value += Fraction(int(repeating), 10 ** len(decimals) * (10 ** len(repeating) - 1))
        return number(value, f"{written}({repeating})")
    plain = number(value, written + ("…" if parts["cut"] else ""), len(decimals))
    if parts["exponent"]:
        exponent = int(parts["exponent"])
        scaled = build("power", number(10, "10"), number(exponent, str(exponent)))
        return build("multiply", plain, scaled, name="×")
    return plain


def in_base(digits: str, base: int) -> Node:
    """`101₂`. Digits that the base lacks make the numeral unreadable."""
    whole, _, decimals = digits.partition(".")
    try:
        value = Fraction(int(whole + decimals, base), base ** len(decimals))
    except ValueError:
        raise Undecided from None
    subscript = str(base).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
    return number(value, digits + subscript)


def mixed_number(whole: Node, fraction: Node) -> Node:
    return fork("mixed", build("add", whole, fraction), build("multiply", whole, fraction))


def is_whole(node: Node) -> bool:
    return node.op == "number" and node.value.denominator == 1 and not node.places


def fill_progression(leading: list[Node], trailing: list[Node]) -> Node:
    """The sum `2 + 4 + … + 30`, if the terms shown leave no doubt about the rest."""
    if len(leading) < 2 or not trailing or not all(map(is_whole, leading + trailing)):
        raise Undecided
    first, last = leading[0].value, trailing[-1].value
    stride = leading[1].value - first
    if not stride:
        raise Undecided
    certain = len(leading) > 2 or (
        abs(stride) == 1 and (first != 1 or last.numerator.bit_count() > 1)
    )
    if len(leading) == 2 and stride == first != 1:
        certain = (last / first).numerator.bit_count() > 1  # else it may be doubling
    count = (last - first) / stride + 1
    if (
        not certain
        or count.denominator != 1
        or count < len(leading) + len(trailing)
        or any(term.value != first + stride * place for place, term in enumerate(leading))
        or any(term.value != last - stride * place for place, term in enumerate(trailing[::-1]))
    ):
        raise Undecided
    written = " + ".join([*(term.name for term in leading), "…", *(term.name for term in trailing)])
    return build("function", number((first + last) * count / 2), name=f"={written}")
