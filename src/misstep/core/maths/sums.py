"""Patterns for calculations with plain numbers, for finding them without parsing the text."""

import re

NUMBER = r"\d{1,30}+(?:,\d{3}){0,9}+(?:\.\d{1,30}+)?+(?!\d)"
OPERATOR = r"(?:[-+−*×·/÷]|\\(?:times|cdot|div)(?![a-z]))"
_TERM = rf"\({{0,4}}+{NUMBER}\){{0,4}}+"
CALCULATION = rf"{_TERM}(?:(?: ?{OPERATOR} ?| x ){_TERM}){{1,30}}+"

_LABEL = r"(?:[A-Za-z][\w ]{0,40}+[:=]\s*+|[-*] |\d{1,2}[.)] )"
_SUMS_LINE = re.compile(
    rf"[ \t]*+{_LABEL}?(?:[\d\s().,$%&=>→]|{OPERATOR}| x |\\\\)++(?:[A-Za-z][a-z ]{{1,30}}+)?"
)
_CLAIM = re.compile(rf"(?<![\d.]){CALCULATION}[\s&]*+(?:=(?!=)|->|→)")


def is_only_sums(block: str) -> bool:
    """Whether a fenced block holds worked sums, such as `total = 14 * 6 = 84`, and no program."""
    lines = (line for line in block.splitlines() if line.strip())
    return all(map(_SUMS_LINE.fullmatch, lines)) and _CLAIM.search(block) is not None
