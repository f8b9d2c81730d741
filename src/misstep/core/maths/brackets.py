"""Tell the brackets and environments of a formula from those of the sentence around it."""

from dataclasses import dataclass

from misstep.core.maths.english import LINKING_WORDS
from misstep.core.maths.notation import MATRIX_ENVIRONMENTS
from misstep.core.maths.tokens import Token

_OPERAND_ENDS = ("number", "letter", "close", "suffix", "word", "edge")
_MAX_REMARK_LENGTH = 40


@dataclass(slots=True)
class _Group:
    first: int
    has_relation: bool = False
    has_prose: bool = False


def resolve_brackets(tokens: list[Token]) -> list[Token]:
    """Asides become breaks, remarks inside a formula go, and `P(X = 3)` becomes one name."""
    out: list[Token] = []
    groups: list[_Group] = []
    tokens = _resolve_environments(tokens)
    for place, token in enumerate(tokens):
        if token.kind == "open":
            groups.append(_Group(len(out)))
        elif token.kind == "close":
            if groups:
                following = tokens[place + 1] if place + 1 < len(tokens) else None
                _close(out, groups.pop(), token, following)
                continue
            token.kind = "unknown"
        elif groups and token.kind == "break" and token.text == "\n":
            _abandon(out, groups)
        elif groups and token.kind == "relation":
            groups[-1].has_relation = True
        elif groups and (token.kind == "break" or token.text.lower() in LINKING_WORDS - {"i"}):
            groups[-1].has_prose = True
        out.append(token)
    _abandon(out, groups)
    return out


def _abandon(out: list[Token], groups: list[_Group]) -> None:
    for group in groups:
        out[group.first].kind = "unknown"
    groups.clear()


def _close(out: list[Token], group: _Group, closer: Token, following: Token | None) -> None:
    first = group.first
    opener, before = out[first], out[first - 1] if first else None
    inside = out[first + 1 : first + _MAX_REMARK_LENGTH]
    short = len(out) - first <= _MAX_REMARK_LENGTH
    starts_with_word = bool(inside) and inside[0].kind == "word"
    has_prose = group.has_prose or group.has_relation

    if inside and inside[0].text in ("mod", "modulo") and opener.text == "(":
        out[first : first + 2] = [opener.becomes("modulus", "mod"), opener]
    elif opener.text == "{" and before and before.text == "pmod":
        before.kind = "modulus"
    elif opener.text == "{" and before and before.text == "boxed" and has_prose:
        out[first - 1 : first + 1] = [before.becomes("edge", "\n", opener.end)]
        closer.kind = "edge"
    elif opener.text in ("{", "\\{"):
        if not opener.typeset and before and before.text.lower() == "set":
            opener.text, closer.text = "\\{", "\\}"
        if (has_prose and opener.text == "\\{") or (has_prose and not _is_argument(before)):
            out[first:] = [opener.becomes("unknown", "{}", closer.end)]
            return
    elif before and before.kind == "letter" and before.end == opener.start:
        if short and (has_prose or any(token.kind in ("word", "bar") for token in inside)):
            name = f"{before.text}({' '.join(token.text for token in inside)})"
            out[first - 1 :] = [before.becomes("name", name, closer.end)]
            return
    elif (
        short
        and not group.has_relation
        and _is_remark(inside)
        and before
        and before.kind in _OPERAND_ENDS
        and (before.end < opener.start or before.typeset)
        and following
        and following.kind in ("operator", "relation")
    ):
        out[first:] = [opener.becomes("unit", "", closer.end)]
        return
    elif (
        has_prose or (starts_with_word and _is_remark(inside)) or _is_aside(before, opener, inside)
    ):
        opener.kind = closer.kind = "break"
    out.append(closer)


def _is_argument(before: Token | None) -> bool:
    return before is not None and before.kind in ("operator", "command", "close", "unknown")


def _is_remark(inside: list[Token]) -> bool:
    return any(token.kind == "word" for token in inside) and (
        inside[0].kind == "word" and not any(token.kind == "operator" for token in inside)
    )


def _is_aside(before: Token | None, opener: Token, inside: list[Token]) -> bool:
    """`12 (3 × 4)` in prose explains the 12, and does not multiply it."""
    return (
        not opener.typeset
        and before is not None
        and before.kind in ("number", "suffix", "edge")
        and before.end < opener.start
        and not any(token.kind == "letter" for token in inside)
    )


def _resolve_environments(tokens: list[Token]) -> list[Token]:
    """Matrices stay. Aligned equations become lines. Tables and piecewise cases are unreadable."""
    out: list[Token] = []
    in_matrix = skipping = 0
    for place, token in enumerate(tokens):
        kind = token.kind
        if skipping:
            skipping += (kind == "begin") - (kind == "end")
            if kind == "break" and not token.typeset:
                skipping = 0
                out.append(token)
        elif kind in ("begin", "end") and token.text in MATRIX_ENVIRONMENTS:
            in_matrix = max(0, in_matrix + (1 if kind == "begin" else -1))
            out.append(token)
        elif kind == "begin" and (token.text == "array" or (out and out[-1].kind == "relation")):
            skipping = 1
            out.append(token.becomes("unknown", token.text))
        elif kind in ("begin", "end"):
            out.append(token.becomes("break", "\n"))
        elif in_matrix or kind not in ("cell", "row"):
            out.append(token)
        elif kind == "row":
            if not _row_runs_on(tokens, place):
                out.append(token.becomes("break", "\n"))
        elif not _aligns(tokens, place):
            out.append(token.becomes("break", ";"))
    return out


def _aligns(tokens: list[Token], place: int) -> bool:
    neighbours = tokens[max(place - 1, 0) : place + 2]
    return any(token.kind in ("relation", "operator", "row", "begin") for token in neighbours)


def _row_runs_on(tokens: list[Token], place: int) -> bool:
    """Whether the next line only holds more terms of this line's expression."""
    if place and tokens[place - 1].kind == "operator":
        return True
    line = []
    for token in tokens[place + 1 : place + 200]:
        if token.kind in ("row", "end") or not token.typeset:
            break
        if token.kind not in ("cell", "break"):
            line.append(token)
    if not line or line[0].kind != "operator":
        return False
    return line[0].text != "-" or not any(token.kind == "relation" for token in line)
