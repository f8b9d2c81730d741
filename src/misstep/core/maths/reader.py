"""Read a step as a row of words and statements."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from misstep.core.maths.brackets import resolve_brackets
from misstep.core.maths.english import LINKING_WORDS, singular
from misstep.core.maths.limits import PastLimit, Undecided
from misstep.core.maths.nodes import bare, fork
from misstep.core.maths.parser import parse
from misstep.core.maths.prose import resolve_words
from misstep.core.maths.statement import Side, Statement
from misstep.core.maths.tokens import Token, tokenize
from misstep.core.maths.verbs import join_by_verbs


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
