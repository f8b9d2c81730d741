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


def restated(answer: Answer) -> tuple[Answer, Answer] | None:
    """The two forms in `1/3 ≈ 0.33` or in `54 (84 - 30)`, which may or may not agree."""
    if not (forms := _RESTATED.fullmatch(answer.text)):
        return None
    second = (forms["rounded"] or forms["remark"]) + "%" * answer.percent
    return Answer.read(forms["exact"]), Answer.read(second)


def without_domain(written: str) -> str:
    """`x + 1` for `x + 1, x ≠ 1`."""
    text = undressed(written)
    if not (domain := _DOMAIN.search(text)):
        return written
    formula = text[: domain.start()]
    last_side = re.sub(r"\\[a-z]+", "", sides_of(Answer(formula))[-1])
    return formula if domain["unknown"] in last_side and not INEQUALITY.search(formula) else written


def coordinates_of(written: str, problem: str) -> list[str]:
    """The values of `(3, 1)` or of `x = 3, y = 1`, in the order of their names. Else none."""
    text = undressed(written)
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
