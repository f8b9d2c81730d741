"""Sums that are laid out in another way than `14 × 6 = 84`, and sums that cannot be read.

The result may follow a line break, even into the next step, or an arrow, or stand in a table's next
cell, and the whole may be in italics or a fence. Such a sum is rewritten so that the rules read it.
Every rewrite keeps the text's length, so evidence still points at what was written. Only sums of
plain numbers are touched.

A garbled calculation, such as `5 + 7 = × 2`, is no fault, but neither is it prose: a policy in
training finds out quickly that a calculation with no result cannot be refuted. Each line counts
alone, so that a sound line in the same step does not cover for it.
"""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate

from misstep.core import Trace, Verdict
from misstep.core.maths import (
    CALCULATION,
    MAX_STEP_CHARS,
    NUMBER,
    OPERATOR,
    Statement,
    Undecided,
    is_only_sums,
    read_statements,
    value_of,
    work_limit,
)
from misstep.core.text import blanked, find_regions
from misstep.scorers.checks.maths.findings import Finding

_BETWEEN_STEPS = "\n\n"
_NEAR = Fraction(1, 4)
"""After a sign that may mean something else, a result is taken as claimed if it is this close."""
_MIN_NEAR_VALUE = 10
"""Any two small numbers are close."""

_FENCED = re.compile(r"(```|~~~)(?:[a-z]{1,12}(?=[ \t]*\r?\n))?(?P<body>.*?)(?:\1|\Z)", re.DOTALL)
_STYLED = re.compile(
    r"(?=[\\*_<=])(?:\\(?:mathbf|mathit|boldsymbol|bm|underline|emph|(?:text)?color\{\w{1,20}\})\{"
    rf"(?P<typeset>{NUMBER})\}}"
    rf"|(?<![\w*)}}])(?P<mark>\*|__?|==)(?P<marked>{NUMBER}|{CALCULATION} ?= ?{NUMBER})(?P=mark)"
    rf"(?![\w*(])|<(?P<tag>[biu]|em|strong|code)>(?P<tagged>{NUMBER})</(?P=tag)>)"
)
_BULLET = re.compile(r"^[ \t]*+(?:[◦▪▫‣⁃∙●○■□►▶▸➤➜➔]|[-*] \[[ xX]\])(?= )", re.MULTILINE)
_TABLE_ROW = re.compile(r"^\|(?:[^|\n]{1,200}+\|){2,20}+[ \t]*+$", re.MULTILINE)
_SPACED_BAR = re.compile(r"(?<!\S)\|(?!\S)")
_CELL_EDGE = "\x1f"
"""Stands for a table's bar, which elsewhere is that of an absolute value or of divisibility."""
_OPEN_OPERATOR = re.compile(rf"(?<=\d) {OPERATOR}[ \t]*+(?P<gap>(?:\r?\n){{1,2}})[ \t]*+(?=\d)")
_WRAPPED = re.compile(
    rf"(?<![\d.]){CALCULATION} ?= ?(?P<first>{CALCULATION}|{NUMBER})(?P<gap>\s{{1,9}}+)"
    rf"(?P<rest>(?:{OPERATOR} ?{NUMBER} ?){{1,9}})(?P<last_gap>\s{{0,9}})= ?(?P<result>{NUMBER})"
)
_ARROW = r"--?>|[→⟶⇒⟹↦➜➔➡]\ufe0f?|\\(?:to|implies|(?:[lL]ong)?[rR]ightarrow)(?![a-z])"
_DECORATION = (
    r"&nbsp;|[\s$`\"&]|\*\*|\\[\[\]()]|\\\\|\\(?=\s)|\{\}|</?(?:br|td|p) ?/?>|(?<=\n)[->•](?= )"
)
_LAID_OUT = re.compile(
    rf"(?=[\d(])(?<![\w.,^)}}\]])(?P<sum>{CALCULATION})(?P<gap>(?:{_DECORATION}){{0,12}}?"
    rf"(?:(?P<weak>={{1,2}} ?>|{_ARROW}|:(?=\s)|{_CELL_EDGE}(?! ?=))|={{1,3}}:?|:=)"
    rf"(?:{_DECORATION}|=){{0,24}}+)(?=(?:\\boxed\{{)?(?P<result>[-−]?{NUMBER}))"
)
_CALCULATION = re.compile(CALCULATION)
_ANNOUNCED = re.compile(rf"(?=[\d(])(?<![\w.,])({CALCULATION}) ?=(?=[ $*\\\])]*+\r?\n)")
_MAX_CHARS_TO_RESULT = 600
_ORDINARY_GAP = re.compile(r"[ $*`&]*+=[ $*`]*+")
_CONTINUES = re.compile(rf"[ \t]*+(?:{OPERATOR}|[=<>≤≥≡^(:]|\\[a-z])|\w")
_END_OF_CLAIM = re.compile(r"[*`$}. ]*+(?:\n|\Z)")
_RANGE_OR_RATIO = re.compile(r"\(?[\d.]++(?:[-−/][\d.]++)++\)?")
_IS_PART = re.compile(r"(?:[-+−*×·/÷=<>≤≥≡^]|\\[a-z]+|mod) *\Z")
_NEW_LINE_OF_WORK = re.compile(r"[^\n]{0,200}?[=≡]|\.[ \t]+[A-Z*]|\) ")


def relaid(check: Callable[[Trace], Iterable[Verdict]], trace: Trace) -> list[Verdict]:
    """`check` on the usual layout. A sum that runs on into a later step is judged there."""
    if trace.is_agent_run:  # no sum runs on from one turn to the next
        texts = [_usual(step.prose)[0] for step in trace.steps]
        shifts = [0] * len(texts)
    else:
        texts, shifts = _rejoined([step.prose for step in trace.steps])
    pairs = zip(trace.steps, texts, strict=True)
    steps = tuple(one if text == one.prose else replace(one, text=text) for one, text in pairs)
    verdicts = check(replace(trace, steps=steps))
    return [_shifted(*pair) for pair in zip(verdicts, shifts, strict=True)]


def _rejoined(texts: list[str]) -> tuple[list[str], list[int]]:
    """The steps in the usual layout, and how many characters each took from those before it."""
    text, joins = _usual(_BETWEEN_STEPS.join(texts))
    written = list(accumulate((len(one) + len(_BETWEEN_STEPS) for one in texts), initial=0))
    starts = written.copy()
    for start, end in sorted(joins):
        first, last = bisect(written, start) - 1, bisect(written, end) - 1
        line = max(text.rfind("\n", starts[first], start) + 1, starts[first])
        if last > first and written[last + 1] - line <= MAX_STEP_CHARS:
            starts[first + 1 : last + 1] = [line] * (last - first)
    ends = (min(a - len(_BETWEEN_STEPS), b) for a, b in zip(written[1:], starts[1:], strict=True))
    steps = [text[start:end] for start, end in zip(starts, ends, strict=False)]
    return steps, [was - now for was, now in zip(written[:-1], starts, strict=False)]


def _shifted(verdict: Verdict, shift: int) -> Verdict:
    if not shift or not verdict.evidence:
        return verdict
    evidence = (
        replace(one, span=(max(one.span[0] - shift, 0), max(one.span[1] - shift, 0)))
        for one in verdict.evidence
    )
    return replace(verdict, evidence=tuple(evidence))


def _usual(text: str) -> tuple[str, list[tuple[int, int]]]:
    """The text in the usual layout, and the gaps across which it was joined."""
    text = blanked(text, "\n")  # a marker of thinking that touches a sum is no part of it
    if "```" in text or "~~~" in text:
        text = _FENCED.sub(_unfenced, text)
    text = _BULLET.sub(lambda bullet: " " * len(bullet[0]), _STYLED.sub(_unstyled, text))
    text = _TABLE_ROW.sub(_with_cell_edges, text)
    edits = [(*found.span("gap"), "") for found in _OPEN_OPERATOR.finditer(text)]
    for found in filter(_wraps, _WRAPPED.finditer(text)):
        edits += [(*found.span("gap"), ""), (*found.span("last_gap"), "")]
    edits += [(*found.span("gap"), "=") for found in _LAID_OUT.finditer(text) if _equates(found)]
    text = _ANNOUNCED.sub(_answered_later, _edited(text, edits) if edits else text)
    return text.replace(_CELL_EDGE, ";"), [edit[:2] for edit in edits]


def _unfenced(block: re.Match[str]) -> str:
    return _keeping(block, "body") if is_only_sums(block["body"]) else block[0]


def _unstyled(found: re.Match[str]) -> str:
    return _keeping(found, next(name for name in ("typeset", "marked", "tagged") if found[name]))


def _keeping(found: re.Match[str], group: str) -> str:
    return (" " * (found.start(group) - found.start()) + found[group]).ljust(len(found[0]))


def _with_cell_edges(row: re.Match[str]) -> str:
    if " | " in row[0]:
        return _SPACED_BAR.sub(_CELL_EDGE, row[0])
    return row[0] if _CALCULATION.search(row[0]) is None else row[0].replace("|", _CELL_EDGE)


def _wraps(found: re.Match[str]) -> bool:
    """A line that starts with a sign may be a list's item, so it is joined only if that holds."""
    return "\n" in found["gap"] and holds(f"{found['first']} {found['rest']}", found["result"])


def _equates(found: re.Match[str]) -> bool:
    text, gap, end = found.string, found["gap"], found.end("result")
    if _ORDINARY_GAP.fullmatch(gap):
        return False
    if not found["weak"]:
        # After `14 × 6 =`, a line with an equation of its own is the next sum, and no result.
        is_apart = "\n" in gap[gap.index("=") :] and _NEW_LINE_OF_WORK.match(text, end)
        following = _CALCULATION.match(text, found.start("result"))
        return not is_apart or holds(found["sum"], following[0] if following else found["result"])
    if _CONTINUES.match(text, end) or _IS_PART.search(
        text, max(found.start() - 12, 0), found.start()
    ):
        return False
    worked, stated = _value(found["sum"]), _value(found["result"])
    if worked is None or stated is None:
        return False
    return worked == stated or _is_meant(found, worked, stated)


def _is_meant(found: re.Match[str], worked: Fraction, stated: Fraction) -> bool:
    """Whether a false number after an arrow, a colon or a cell's edge is the sum's result."""
    is_near = abs(worked) >= _MIN_NEAR_VALUE and abs(stated - worked) <= _NEAR * abs(worked)
    if found["weak"] in (":", _CELL_EDGE):
        return is_near and " " in found["sum"]  # `4×4: 20` may count something on a grid
    ends_there = _END_OF_CLAIM.match(found.string, found.end("result"))
    return is_near or bool(ends_there and not _RANGE_OR_RATIO.fullmatch(found["sum"]))


def _answered_later(found: re.Match[str]) -> str:
    """A sum that is set out and then worked in words or in parts is not left without a result."""
    later = re.findall(NUMBER, found.string[found.end() : found.end() + _MAX_CHARS_TO_RESULT])
    is_answered = _value(found[1]) in {Fraction(number.replace(",", "")) for number in later}
    return found[1].ljust(len(found[0])) if is_answered else found[0]


def _edited(text: str, edits: list[tuple[int, int, str]]) -> str:
    """A formula or code with one delimiter in a gap loses the other too."""
    letters = list(text)
    cut = {place for start, end, _ in edits for place in range(start, end)}
    for region in find_regions(text) if any(text[place] in "$`\\" for place in cut) else ():
        if region.body_start > region.start and not cut.isdisjoint((region.start, region.end - 1)):
            for start, end in (region.start, region.body_start), (region.body_end, region.end):
                letters[start:end] = " " * (end - start)
    for start, end, sign in edits:
        letters[start:end] = sign.ljust(end - start)
    return "".join(letters)


def holds(calculation: str, result: str) -> bool:
    """Whether two expressions of plain numbers have exactly the same value."""
    return (value := _value(calculation)) is not None and value == _value(result)


@lru_cache(maxsize=256)
def _value(expression: str) -> Fraction | None:
    with work_limit():
        try:
            match read_statements(expression, set()):
                case [Statement(sides=(side,))] if side.node and not side.node.symbols:
                    value = value_of(side.node)
                    return value if isinstance(value, Fraction) else None
        except (Undecided, OverflowError):
            pass
    return None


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
