"""Decide what each word beside a formula is: an operator, a number, a unit, a name, or prose."""

from misstep.core.maths.english import LINKING_WORDS, NUMBER_WORDS
from misstep.core.maths.notation import TokenKind
from misstep.core.maths.tokens import Token

_SPOKEN: dict[tuple[str, ...], tuple[TokenKind, str]] = {
    ("plus",): ("operator", "+"),
    ("minus",): ("operator", "-"),
    ("times",): ("operator", "×"),
    ("multiplied", "by"): ("operator", "×"),
    ("divided", "by"): ("operator", "÷"),
    ("to", "the", "power", "of"): ("operator", "^"),
    ("raised", "to", "the", "power", "of"): ("operator", "^"),
    ("mod",): ("operator", "mod"),
    ("modulo",): ("operator", "mod"),
    ("choose",): ("operator", "choose"),
}
_SPOKEN_STARTS = {phrase[0] for phrase in _SPOKEN}
_SHARES = {"half": "2", "third": "3", "quarter": "4"}
_OPERAND_ENDS = ("number", "letter", "close", "suffix", "name", "unit", "end", "bar")
_OPERAND_STARTS = ("number", "letter", "open", "currency", "command", "function")
_MAX_UNIT_LENGTH = 5
_MAX_NAME_LENGTH = 14


def resolve_words(tokens: list[Token]) -> list[Token]:
    """Words that belong to a formula get their kind. Those that stay words will end formulas."""
    return _resolve_phrases(_resolve_edges(_resolve_spoken(_resolve_number_words(tokens))))


def _resolve_number_words(tokens: list[Token]) -> list[Token]:
    out: list[Token] = []
    spelled = False  # whether the last token in `out` is a number in words
    for token in tokens:
        word = token.text.lower() if token.kind == "word" and not token.typeset else ""
        value = NUMBER_WORDS.get(word)
        if spelled and word == "-":
            continue
        if spelled and (value is not None or word in ("hundred", "thousand")):
            total = _extend_number(int(out[-1].text), value, word)
            if total is not None:
                out[-1] = out[-1].becomes("number", str(total), token.end)
                continue
        spelled = value is not None
        out.append(token.becomes("number", str(value)) if spelled else token)
    return out


def _extend_number(so_far: int, value: int | None, word: str) -> int | None:
    if value is None:
        scale = 100 if word == "hundred" else 1000
        return so_far * scale if so_far < scale else None
    room = 100 if so_far % 100 == 0 else 10 if so_far % 10 == 0 and so_far % 100 >= 20 else 0
    return so_far + value if so_far and value < room else None


def _beyond_edges(tokens: list[Token], place: int, direction: int) -> Token | None:
    while 0 <= place < len(tokens) and tokens[place].kind == "edge":
        place += direction
    return tokens[place] if 0 <= place < len(tokens) else None


def _starts_operand(tokens: list[Token], place: int) -> bool:
    token = _beyond_edges(tokens, place, 1)
    if token and token.text == "-":
        token = _beyond_edges(tokens, place + 1, 1)
    return token is not None and token.kind in _OPERAND_STARTS


def _resolve_spoken(tokens: list[Token]) -> list[Token]:
    out: list[Token] = []
    place = 0
    while place < len(tokens):
        token = tokens[place]
        replacement, used = [token], 1
        if token.kind == "word" or token.text in ("x", "X", "r", "R"):
            replacement, used = _spoken(tokens, place, out) or (replacement, used)
        out += replacement
        place += used
    return out


def _spoken(tokens: list[Token], place: int, out: list[Token]) -> tuple[list[Token], int] | None:
    token = tokens[place]
    word = token.text.lower()
    before = _beyond_edges(out, len(out) - 1, -1)
    follows_operand = before is not None and before.kind in _OPERAND_ENDS
    if word == "x":
        return ([token.becomes("operator", "×")], 1) if _is_times(tokens, place) else None
    if word == "r":
        around = [other.kind for other in tokens[max(place - 1, 0) : place + 2 : 2]]
        return ([token.becomes("word", "remainder")], 1) if around == ["number", "number"] else None
    if word in _SHARES or word == "twice":
        return _share(tokens, place, out)
    if before is None or not follows_operand:
        return None
    if word in ("squared", "cubed"):
        exponent = token.becomes("number", "2" if word == "squared" else "3")
        return [token.becomes("operator", "^"), exponent], 1
    if word == "percent":
        return [token.becomes("suffix", "%")], 1
    if word == "of" and _ends_share(out) and _starts_operand(tokens, place + 1):
        return [token.becomes("operator", "of")], 1
    if word in _SPOKEN_STARTS:
        ahead = tuple(next_token.text.lower() for next_token in tokens[place : place + 5])
        for phrase, (kind, meaning) in _SPOKEN.items():
            if ahead[: len(phrase)] == phrase and _starts_operand(tokens, place + len(phrase)):
                end = tokens[place + len(phrase) - 1].end
                return [token.becomes(kind, meaning, end)], len(phrase)
    return None


def _share(tokens: list[Token], place: int, out: list[Token]) -> tuple[list[Token], int] | None:
    """`twice 7`, `half of 10` and `two thirds of 9`, as products."""
    token = tokens[place]
    word = token.text.lower()
    if word == "twice":
        if not _starts_operand(tokens, place + 1):
            return None
        return [token.becomes("number", "2"), token.becomes("operator", "of")], 1
    has_of = place + 1 < len(tokens) and tokens[place + 1].text == "of"
    if not has_of or not _starts_operand(tokens, place + 2):
        return None
    counted = bool(out) and out[-1].kind == "number"
    if not counted and word != "half" and not (out and out[-1].text.lower() == "a"):
        return None
    share = [token.becomes("operator", "/"), token.becomes("number", _SHARES[word])]
    numerator = [] if counted else [token.becomes("number", "1")]
    return [*numerator, *share, tokens[place + 1].becomes("operator", "of")], 2


def _ends_share(out: list[Token]) -> bool:
    """Whether the tokens end in a percentage or a fraction, after which `of` multiplies."""
    recent = [token for token in out[-9:] if token.kind != "edge"]
    texts = [token.text for token in recent]
    return texts[-1] == "%" or texts[-2:-1] == ["/"] or texts[-7:-6] == ["frac"]


def _is_times(tokens: list[Token], place: int) -> bool:
    token = tokens[place]
    if not 0 < place < len(tokens) - 1:
        return False
    before, after = tokens[place - 1], tokens[place + 1]
    if before.kind not in ("number", "close", "suffix", "word", "unit", "edge"):
        return False
    if before.kind == "word" and before.text.lower() in LINKING_WORDS:
        return False
    if after.kind in ("number", "currency"):
        return True
    spaced = before.end < token.start and token.end < after.start
    return spaced and not token.typeset and after.text in ("(", "frac")


def _resolve_edges(tokens: list[Token]) -> list[Token]:
    """A formula runs on across a delimiter only if an operator or relation joins the two parts."""
    out: list[Token] = []
    for place, token in enumerate(tokens):
        if token.kind == "break" and token.text == "\n" and _ends_in_lone_equals(out):
            continue
        if token.kind != "edge":
            out.append(token)
            continue
        before, after = out[-1] if out else None, _beyond_edges(tokens, place, 1)
        if before is None or after is None or _joins(before, after):
            continue
        if "word" not in (before.kind, after.kind) and "break" not in (before.kind, after.kind):
            if after.kind != "comma" and before.kind != "comma":
                out.append(token.becomes("break", ""))
        elif before.typeset and before.kind == "word":
            out.append(token.becomes("break", ""))
    return out


def _ends_in_lone_equals(out: list[Token]) -> bool:
    """An equals sign on a line of its own, between two displayed formulas."""
    return len(out) > 1 and out[-1].text == "=" and out[-2].text == "\n"


def _joins(before: Token, after: Token) -> bool:
    if before.kind == "operator" and before.text == "-" and not before.typeset:
        return False  # a list's dash
    if after.kind == "operator" and after.text == "-":
        return False
    joining = ("operator", "relation", "modulus")
    return (
        before.kind in (*joining, "open", "currency")
        or after.kind in (*joining, "close", "unit")
        or after.text == "%"
    )


def _resolve_phrases(tokens: list[Token]) -> list[Token]:
    out: list[Token] = []
    place = 0
    while place < len(tokens):
        if tokens[place].kind != "word":
            out.append(tokens[place])
            place += 1
            continue
        end = place
        while end < len(tokens) and tokens[end].kind == "word":
            if tokens[end].typeset != tokens[place].typeset:
                break
            end += 1
        _resolve_phrase(out, tokens[place:end], tokens[end : end + 2])
        place = end
    return out


def _merge(kind: TokenKind, phrase: list[Token]) -> Token:
    text = " ".join(token.text for token in phrase).lower()
    return phrase[0].becomes(kind, text, phrase[-1].end)


def _resolve_phrase(out: list[Token], phrase: list[Token], ahead: list[Token]) -> None:
    before, after = out[-1] if out else None, ahead[0] if ahead else None
    typeset = phrase[0].typeset
    links = [place for place, token in enumerate(phrase) if token.text.lower() in LINKING_WORDS]
    runs_on = after is not None and after.kind in ("operator", "relation", "close")
    if after and runs_on and after.typeset != typeset and after.kind != "relation":
        runs_on = False
    if after and runs_on and after.text in ("-", "±", "+") and len(ahead) > 1 and not typeset:
        is_sign = phrase[-1].end < after.start and after.end == ahead[1].start
        runs_on = not is_sign or (before is not None and before.kind == "number" and not links)

    if before and before.text == "/" and before.end >= phrase[0].start and _is_rate(out, typeset):
        size = len(phrase) if runs_on and not links else 1
        out[-1] = _merge("unit", [before, *phrase[:size]])
        out += phrase[size:]
    elif before and before.kind in _OPERAND_ENDS and before.kind != "bar":
        fits = not links and len(phrase) <= _MAX_UNIT_LENGTH
        if fits and (runs_on or (typeset and before.typeset and not _opens_operand(after))):
            out.append(_merge("unit", phrase))
        else:
            out += _with_label(phrase, links) if runs_on else phrase
    elif before and before.kind in ("operator", "relation", "open"):
        if before.text == "-" and (len(out) < 2 or out[-2].kind == "break"):
            out[-1] = before.becomes("break", "\n")
            out += _with_label(phrase, links) if runs_on else phrase
        elif typeset or not links:
            out.append(_merge("name", phrase))
        else:
            out.append(phrase[0].becomes("unknown", phrase[0].text))
            out += _with_label(phrase[1:], [link - 1 for link in links]) if runs_on else phrase[1:]
    elif runs_on:
        is_one_label = typeset and 0 not in links
        out += [_merge("name", phrase)] if is_one_label else _with_label(phrase, links)
    else:
        out += phrase


def _opens_operand(token: Token | None) -> bool:
    return token is not None and token.kind in _OPERAND_STARTS


def _is_rate(out: list[Token], typeset: bool) -> bool:
    """Whether the slash that `out` ends in means "per", as in `$15/student`."""
    return (
        len(out) > 1
        and out[-2].kind in ("number", "unit", "close")
        and (typeset or out[-2].end == out[-1].start or out[-2].kind == "unit")
    )


def _with_label(phrase: list[Token], links: list[int]) -> list[Token]:
    """The words after the last linking word name the quantity that the formula goes on with."""
    first = max(links[-1] + 1 if links else 0, len(phrase) - _MAX_NAME_LENGTH, 0)
    return [*phrase[:first], _merge("name", phrase[first:])] if phrase[first:] else phrase
