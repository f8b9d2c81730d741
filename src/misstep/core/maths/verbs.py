"""Join two expressions that a verb equates: "14 × 6 is 84", "3(k + 2) simplifies to 3k + 6"."""

import re
from dataclasses import replace

from misstep.core.maths.nodes import is_plain, is_unknown
from misstep.core.maths.statement import Statement
from misstep.core.maths.tokens import Token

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
