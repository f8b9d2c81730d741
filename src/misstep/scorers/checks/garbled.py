"""Calculations that were begun but cannot be read, such as `5 + 7 = × 2`.

They are not faults, but neither are they prose: a policy in training finds out quickly that a
calculation with no result cannot be refuted. Each line counts alone, so that a sound line in the
same step does not cover for it.
"""

import re
from collections.abc import Sequence

from misstep.core.maths.notation import CALCULATION, NUMBER
from misstep.core.text.regions import find_regions
from misstep.scorers.checks.findings import Finding
from misstep.scorers.checks.layout import holds

REASON = "a calculation has no result that can be read"

_NOTATION = re.compile(r"\\(?:times|cdot|div|boxed|[pb]?mod)|mod")
_BEGUN = re.compile(
    r"\d *[-+−×*/·÷] *\d+ *(?:≡|=(?!=?>))"
    r"|[\d≡] *[-+−×*/·÷=≡] +[=≡]|≡ +≡"  # a number is missing between two signs
)
_UNKNOWN = re.compile(r"[^\W\d]|[?□…]|\.\.\.")
_LINE = re.compile(r"^.*?(?:[=≡]|\\equiv).*", re.MULTILINE)
_SIDE = rf"(?:{CALCULATION}|{NUMBER})"
_WHOLE = re.compile(rf"[ \t]*+(?:[-*] )?{_SIDE}(?: mod {NUMBER})? ?= ?{_SIDE}[.,]?\s*")
"""The checks do read such a line, though they may find that it asserts nothing."""
_STATED = re.compile(rf"(?<![\d.])({CALCULATION}) *(?:[=≡]|\\equiv)\D{{0,20}}?({_SIDE})")


def has_garbled_line(text: str, findings: Sequence[Finding], *, is_last: bool) -> bool:
    """Whether a line calculates with numbers alone, and no claim was read from it.

    Args:
        is_last: The step ends a trace that has more in it, and may have been stopped at `=`.
    """
    lines = [line.span() for line in _LINE.finditer(text) if _is_bare_calculation(line[0])]
    if lines and is_last and lines[-1][1] == len(text) and text.endswith("="):
        lines.pop()
    if not lines:
        return False
    code = ((one.start, one.end) for one in find_regions(text) if one.kind == "code")
    is_read = bytearray(len(text))
    for start, end in (*(finding.span for finding in findings), *code):
        is_read[start:end] = b"\x01" * (end - start)
    return any(1 not in is_read[start:end] for start, end in lines)


def _is_bare_calculation(line: str) -> bool:
    """It has no word, letter or blank to fill in, and no true result in whatever layout."""
    plain = _NOTATION.sub("*", line.replace("\\equiv", "≡"))
    if _UNKNOWN.search(plain) or not _BEGUN.search(plain) or _WHOLE.fullmatch(line):
        return False
    stated = _STATED.findall(line)
    return not stated or not all(holds(*sides) for sides in stated)
