"""The reader of a step, which gives a row of words and statements.

It tells a formula's brackets and environments from those of the sentence around it, and joins two
expressions that a verb equates: "14 × 6 is 84", "3(k + 2) simplifies to 3k + 6".
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from misstep.core.maths.english import LINKING_WORDS, singular
from misstep.core.maths.limits import PastLimit, Undecided
from misstep.core.maths.nodes import Side, Statement, bare, fork, is_plain, is_unknown
from misstep.core.maths.notation import MATRIX_ENVIRONMENTS
from misstep.core.maths.parser import parse
from misstep.core.maths.prose import resolve_words
from misstep.core.maths.tokens import Token, tokenize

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


_VERB = re.compile(
    r"(?P<which>(?:, )?which )?(?:"
    r"(?P<rewrites>(?:further )?(?:simplif(?:y|ies)|expands|reduces|evaluates|factors|"
    r"factori[sz]es) "
    r"(?:further )?(?:to|into|as)|can be (?:simplified|expanded|factored|reduced|written|"
    r"rewritten) "
    r"(?:to|into|as))"
    r"|is (?P<order>greater|larger|bigger|less|smaller) than"
    r"|is equal to|is the same as|is just|is|equals to|equals|gives us|gives|makes|yields|"
    r"results in"
    r"|comes to|would be|will be)"
    r"(?P<roughly> (?:approximately|about|roughly|around))?(?: :)?(?: \n)?"
)
_MAX_VERB_LENGTH = 8


def join_by_verbs(items: list[Token | Statement]) -> list[Token | Statement]:
    out: list[Token | Statement] = []
    last = -1  # where the latest statement is in `out`
    for item in items:
        if isinstance(item, Statement):
            earlier = out[last] if last >= 0 and len(out) - last <= _MAX_VERB_LENGTH else None
            if isinstance(earlier, Statement):
                words = [word.text.lower() for word in out[last + 1 :] if isinstance(word, Token)]
                verb = _VERB.fullmatch(" ".join(filter(None, words)).replace("\n \n", "\n"))
                if (
                    verb
                    and not _ends_a_phrase(out, last)
                    and (joined := _join(earlier, verb, item))
                ):
                    out[last:] = [joined]
                    continue
            last = len(out)
        out.append(item)
    return out


def _ends_a_phrase(items: list[Token | Statement], place: int) -> bool:
    """In "the last digit of 2^12 is 6", the subject of the verb is not `2^12`."""
    words = [item.text for item in items[max(place - 2, 0) : place] if isinstance(item, Token)]
    return words[-1:] == ["of"] and words[0] not in ("value", "result", "total")


def _join(earlier: Statement, verb: re.Match[str], later: Statement) -> Statement | None:
    left, right = earlier.sides[-1], later.sides[0]
    if left.node is None or right.node is None or is_unknown(left.node):
        return None
    is_numeric = not left.node.symbols and not right.node.symbols
    if later.relations and not (is_numeric and set(later.relations) <= {"=", "≈"}):
        return None
    if earlier.relations and not (verb["which"] and is_numeric and earlier.relations[-1] == "="):
        return None
    relation = "≈" if verb["roughly"] else "="
    if verb["order"]:
        relation = "<" if verb["order"] in ("less", "smaller") else ">"
        if not is_numeric or left.units != right.units - {"respectively"}:
            return None
    elif not verb["rewrites"] and (not is_numeric or (is_plain(left.node) and not left.modulus)):
        return None
    return replace(
        later,
        sides=earlier.sides + later.sides,
        relations=(*earlier.relations, relation, *later.relations),
        typeset=earlier.typeset,
        verb="rewrites" if verb["rewrites"] else "is",
        verb_at=len(earlier.relations),
    )


def read_statements(text: str, functions: set[str]) -> list[Token | Statement]:
    """The words, punctuation and statements of `text`. New function letters join `functions`."""
    tokens, marks = tokenize(text)
    tokens = resolve_words(resolve_brackets(_split_capital_products(tokens)))
    functions.update(_function_letters(tokens))
    items: list[Token | Statement] = []
    for run, stop in _runs(tokens):
        if len(run) == 1 and run[0].text == "-":
            items.append(run[0].becomes("break", "\n"))  # a list's dash
        elif run:
            items.append(_statement(run, stop, functions))
        items += stop[:1]
    items = join_by_verbs(items)
    for mark in filter(None, marks):
        statement = _statement(resolve_words(resolve_brackets(mark)), [], functions)
        items.append(Statement(statement.sides, statement.relations, False, is_mark=True))
    return sorted(items, key=lambda item: item.start) if marks else items


def _split_capital_products(tokens: list[Token]) -> list[Token]:
    """`AB` is a segment, unless `A` and `B` are themselves operands nearby."""
    if not any(
        token.kind == "letter" and token.text.isupper() and token.text[1:] for token in tokens
    ):
        return tokens
    operands = {
        token.text
        for pair in pairwise(tokens)
        for token, other in (pair, pair[::-1])
        if token.kind == "letter" and other.kind == "operator" and other.text != "_"
    }
    return [
        part
        for token in tokens
        for part in (
            [token.becomes("letter", letter) for letter in token.text]
            if token.kind == "letter" and token.text[1:] and operands.issuperset(token.text)
            else [token]
        )
    ]


def _function_letters(tokens: list[Token]) -> Iterator[str]:
    """Nobody writes a product as `p(x)`, so that marks `p` as a function."""
    for place, token in enumerate(tokens[:-1]):
        if token.text in ("i", "e") and _is_used_as_unknown(tokens, place):
            yield f"={token.text}"
    for name, opener, argument, closer in zip(
        tokens, *(tokens[k:] for k in (1, 2, 3)), strict=False
    ):
        if opener.text == "(" and closer.text == ")" and name.kind == argument.kind == "letter":
            yield name.text


def _is_used_as_unknown(tokens: list[Token], place: int) -> bool:
    before, after = tokens[place - 1] if place else None, tokens[place + 1]
    if tokens[place].text == "e":
        return (
            after.kind == "relation" and after.text != "≈" and not (before and before.text == "ln")
        )
    if before and before.text == "_":
        return True
    stands_alone = before is None or before.kind in ("break", "word", "relation", "comma")
    is_defined = place + 2 < len(tokens) and tokens[place + 2].text in ("root", "√", "sqrt")
    return (
        stands_alone
        and after.kind == "relation"
        and not is_defined
        and not (before and before.text == "=")
    )


def _runs(tokens: list[Token]) -> Iterator[tuple[list[Token], list[Token]]]:
    """Each stretch of formula, with the few tokens after it, the first of which ended it."""
    start = depth = 0
    for place, token in enumerate(tokens):
        if token.kind in ("open", "begin"):
            depth += 1
        elif token.kind in ("close", "end"):
            depth = max(depth - 1, 0)
        elif token.kind == "break" or (not depth and token.kind in ("word", "comma")):
            yield tokens[start:place], tokens[place : place + 3]
            start, depth = place + 1, 0
    yield tokens[start:], []


def _statement(run: list[Token], after: list[Token], functions: set[str]) -> Statement:
    pieces: list[list[Token]] = [[]]
    relations: list[Token] = []
    depth = 0
    for token in run:
        depth += (token.kind == "open") - (token.kind == "close")
        if token.kind == "relation" and not depth:
            relations.append(token)
            pieces.append([])
        else:
            pieces[-1].append(token)
    trailing = []
    for token in after:
        if token.kind != "word" or token.text.lower() in LINKING_WORDS:
            break
        trailing.append(token.text)
    for piece in pieces[1:-1]:
        if _hides_a_line_break(piece):
            piece[0] = piece[0].becomes("unknown", "")
    anchors = [run[0].start, *(relation.end for relation in relations)]
    sides = tuple(
        _side(piece, anchor, trailing if piece is pieces[-1] else [], functions)
        for piece, anchor in zip(pieces, anchors, strict=True)
    )
    if relations and run[-1].text == "!" and not run[-1].typeset:
        sides = (*sides[:-1], _exclaimed(sides[-1]))
    return Statement(sides, tuple(relation.text for relation in relations), run[-1].typeset)


def _exclaimed(side: Side) -> Side:
    """A sentence may end in `= 144!` out of joy."""
    node = side.node
    if node is None or node.name != "factorial":
        return side
    return replace(side, node=fork("exclaimed", node.args[0], node))


def _hides_a_line_break(piece: list[Token]) -> bool:
    """`-14 = x + 2 -16 = x` is two equations run together: the second minus is spaced as a sign."""
    if not piece or piece[0].typeset:
        return False
    spacing = {
        (before.end < sign.start, sign.end < after.start)
        for before, sign, after in zip(piece, piece[1:], piece[2:], strict=False)
        if sign.text in ("+", "-") and before.kind not in ("operator", "open")
    }
    return {(True, False), (True, True)} <= spacing


def _side(tokens: list[Token], anchor: int, trailing: list[str], functions: set[str]) -> Side:
    if not tokens:
        return Side(None, anchor, anchor)
    start, end = tokens[0].start, tokens[-1].end
    words = [word for token in tokens if token.kind == "unit" for word in token.text.split()]
    units = {singular(word) for word in words + trailing} - {"/", "per", "of", "the", "a"}
    if any(token.kind == "currency" for token in tokens):
        units.add("$")
    is_boxed = tokens[0].text == "boxed" or (len(tokens) > 1 and tokens[1].text == "boxed")
    cut = next((place for place, token in enumerate(tokens) if token.kind == "modulus"), None)
    node = modulus = None
    limit = ""
    try:
        if cut is not None:
            modulus = bare(parse(tokens[cut + 1 :], functions))
        node = parse(tokens[:cut], functions)
    except PastLimit as error:
        limit = str(error)
    except Undecided:
        pass
    if node and node.op == "function" and node.name == "mod":
        node, modulus = node.args
    return Side(node, start, end, frozenset(units), modulus, is_boxed, limit)
