"""The parts of an answer: the items of a list, and the sides of an equation."""

import re
from collections.abc import Iterator

from misstep.tasks.answers import TEXT_COMMAND, Answer, undressed

_BRACKET = r"(?P<open>[(\[{]|\\langle|\\begin)|(?P<close>[)\]}]|\\rangle|\\end)"
_STYLED_JOINT = re.compile(rf"{TEXT_COMMAND} ?\{{[ ,]*(and|or|[或和,;、])[ ,]*\}}")
_SEPARATOR = re.compile(
    rf"{_BRACKET}|(?:(?<![\\A-Za-z])(?:and|or)(?![A-Za-z])|\\q?quad|[;、或和]"
    r"|(?<!\d),|,(?!\d{3}(?!\d)))"
)
_EQUALS = re.compile(rf"{_BRACKET}|(?<![<>!:])=|\\approx|≈")
INEQUALITY = re.compile(r"[<>≤≥≠]|!=|\\(?:[lg](?:eq?|t|eqslant)|neq?)(?![a-z])")


def items_of(written: str) -> list[str]:
    """The items of `2, 3 and 5`, of `2 or 3`, or of a set."""
    text = _STYLED_JOINT.sub(r" \1 ", undressed(written))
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
