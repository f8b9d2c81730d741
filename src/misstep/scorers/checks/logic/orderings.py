"""Orderings in words: "Ann is older than Bob", "the owl is second from the left"."""

import re
from collections.abc import Iterator
from itertools import pairwise

from misstep.core.maths.english import NUMBER_WORDS, words
from misstep.scorers.checks.logic import scales
from misstep.scorers.checks.logic.claims import (
    NEGATED,
    SIZE,
    TURNED,
    ClaimKind,
    Constraint,
    Variable,
    constrain,
)
from misstep.scorers.checks.logic.names import name_of
from misstep.scorers.checks.logic.scales import Direction
from misstep.scorers.checks.logic.verbs import verb_stem

_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]
ORDINAL = rf"(?:{'|'.join(_ORDINALS)}|[1-9](?:st|nd|rd|th))"
_HEAD = (
    r"(?P<subject>.+?) (?P<verb>(?:is|are|was|were)(?: not)?(?: [a-z]+(?:ed|ing)| born)?"
    r"|(?:do|does|did) not [a-z]+|(?!(?:no|not|the|of|in|on|to|for|at|by|an?|than|with) )[a-z]+)"
)
_AMOUNT = (
    r"(?:(?:much|far|even|slightly|strictly|a (?:lot|bit|little)|somewhat|somewhere|directly|"
    rf"immediately|just|(?:\$?[1-9][\d.,]*%?|{'|'.join(list(NUMBER_WORDS)[1:])})"
    r"(?: (?!times)[a-z]+)?) )??"
)
_COMPARISON = re.compile(
    rf"{_HEAD} (?P<no>no )?{_AMOUNT}(?:"
    r"(?P<degree>(?:more|less|fewer)(?: [a-z]+)?|[a-z]+er|worse) than"
    r"|(?:(?P<limit>at least|at most) |exactly |just )?as (?P<equal>(?:many |much )?[a-z]+) as"
    r"|the same (?P<measure>age|height|weight|size|price|speed|length) as"
    rf"|(?:(?:to|on) the )?(?P<place>{'|'.join(scales.PLACES)})"
    r") (?:both )?(?P<object>.+?)(?: is| are| does| did| has| by \$?[1-9][\d.]*(?: [a-z]+)?)?"
)
_SUPERLATIVE = r"(?:(?:most|least|fewest)(?: [a-z]+)?|[a-z]+est|worst|[a-z]+most)"
_RANK = re.compile(
    rf"{_HEAD} (?:the |in )?(?:"
    rf"(?P<count>{ORDINAL})(?: [a-z]+)? from the (?P<end>{'|'.join(scales.ENDS)})"
    rf"|(?:(?P<nth>{ORDINAL})[- ](?:to[- ])?)?(?P<degree>{_SUPERLATIVE}|last)"
    rf"|(?P<place>{ORDINAL})(?: place)?"
    r")(?: one| person| of (?:them )?all| of (?:them|the (?:three|four|five|six|seven)))?"
)
_RANK_FIRST = re.compile(
    rf"([Tt]he (?:{ORDINAL}[- ])?{_SUPERLATIVE}(?: one| person)?) (is|are|was|were)( not)? (.+)"
)
_ALIKE = re.compile(r"(.+) and (.+) (?:are|have)( not)? (?:the same ([a-z]+)|equally ([a-z]+))")
_LISTING = re.compile(
    rf"(?:the (?:final |full )?(?:order|ordering|"
    rf"ranking),? )?from (?:the )?(?P<start>{_SUPERLATIVE}"
    rf"|{'|'.join(scales.ENDS)}) to (?:the )?[a-z]+(?: [a-z]+)??"
    r"(?:[:,]? (?:the order is|it is|we have|is):?|:) (?P<list>.+)",
    re.IGNORECASE,
)
_LISTED_RANK = re.compile(
    rf"(?:then |and )*(?:the )?(?P<item>(?P<place>{ORDINAL}) (?:is|are) (?P<name>.+))"
)
_KIND = re.compile(r"[Aa]n? ([a-z]{2,}(?: [a-z]+)?)")
_HINT = re.compile(rf" (?:than|as|{'|'.join(scales.PLACES)}) ")
_RANK_HINT = re.compile(rf"st\b|{ORDINAL}")
_MEASURES = {
    "age": "old",
    "height": "tall",
    "weight": "heavy",
    "size": "large",
    "price": "expensive",
    "speed": "fast",
    "length": "long",
}
_VERB_SCALES = {"weigh": "heavy", "cost": "expensive"}
_LIKE_BEING = frozenset(map(verb_stem, words("be come sit stand lie located placed seated")))
_FINISHING = frozenset(map(verb_stem, words("finish rank")))
# "The answer is the largest" and "Ann is the largest" may well be about the same thing.
_NO_RIVALS = words("answer winner loser result value one person")
_GAPS = words("empty blank free open unclear")
_CYCLIC = re.compile(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|december|winter|spring|night|midnight"
)


def read_ordering(clause: str) -> list[Constraint]:
    if pair := _ALIKE.fullmatch(clause):
        likeness = f"the same {pair[4]}" if pair[4] else f"as {pair[5]}"
        clause = f"{pair[1]} is{pair[3] or ''} {likeness} as {pair[2]}"
    if _HINT.search(clause) and (found := _COMPARISON.fullmatch(clause)):
        return list(_comparison(found))
    if not _RANK_HINT.search(clause):
        return []
    if turned := _RANK_FIRST.fullmatch(clause):
        clause = f"{turned[4]} {turned[2]}{turned[3] or ''} {turned[1].lower()}"
    found = _RANK.fullmatch(clause)
    return list(_rank(found)) if found else []


def parts_of(clause: str) -> tuple[str, str, str] | None:
    """Of a comparison: its subject and verb, all that leads up to its object, and the object."""
    found = _COMPARISON.fullmatch(clause)
    if found is None:
        return None
    return clause[: found.end("verb")], clause[: found.start("object")], found["object"]


def read_listing(sentence: str) -> list[tuple[str, list[Constraint]]]:
    """The items of "from oldest to youngest: Ann, Bob, Cy", or "…: first is Ann, third is Cy"."""
    found = _LISTING.fullmatch(sentence)
    if found is None:
        return []
    directions = scales.scale_of_degree(found["start"].lower())
    items = re.split(r", (?:and )?(?:then )?| and (?:then )?", found["list"])
    names = [name for item in items if (name := name_of(item, is_object=True))]
    if len(names) == len(set(names)) == len(items) and not _RANK_HINT.match(items[0]):
        links = [_above(a, b, ">", way) for a, b in pairwise(names) for way in directions]
        return [(sentence, links)]
    ranks = filter(None, map(_LISTED_RANK.fullmatch, found["list"].split(", ")))
    return [
        (rank["item"], [_placed(name, _count(rank["place"]), "=", way) for way in directions])
        for rank in ranks
        if (name := name_of(rank["name"], is_object=True)) and name not in _GAPS
    ]


def _compared(found: re.Match[str]) -> tuple[str | None, str | None]:
    """ "An elephant is heavier than a horse" speaks of kinds, which are not "the horse"."""
    kinds = [_KIND.fullmatch(found[side]) for side in ("subject", "object")]
    if kinds[0] and kinds[1] and found["verb"] in ("is", "weighs", "costs"):
        first, second = (name_of(kind[1], is_object=True) for kind in (kinds[0], kinds[1]))
        return first and f"any {first}", second and f"any {second}"
    return name_of(found["subject"]), name_of(found["object"], is_object=True)


def _comparison(found: re.Match[str]) -> Iterator[Constraint]:
    first, second = _compared(found)
    if not first or not second or first == second or first[0].isdigit() or second[0].isdigit():
        return
    is_negated = " not" in found["verb"] or bool(found["no"])
    if is_negated and re.search(r"\d|ly |much |far |just |a lot", found[0][found.end("verb") :]):
        return  # "not much older" and "not directly before" leave the order open
    relation = ">"
    if found["degree"]:
        directions = scales.scale_of_degree(found["degree"])
    elif found["place"]:
        is_cyclic = _CYCLIC.fullmatch(first) or _CYCLIC.fullmatch(second)
        directions = [] if is_cyclic else [scales.PLACES[found["place"]]]
    elif found["measure"]:
        directions, relation = scales.scale_of_adjective(_MEASURES[found["measure"]]), "="
    else:
        adjective = re.sub(r"^(?:many|much) ?", "", found["equal"]) or scales.MAGNITUDE
        directions = scales.scale_of_adjective(adjective)
        # "Not as old as" means younger.
        plain = "≥" if is_negated else "="
        relation = {"at least": "≥", "at most": "≤"}.get(found["limit"], plain)
    for direction in directions:
        way = _with_verb(direction, found["verb"])
        yield _above(first, second, NEGATED[relation] if is_negated else relation, way)


def _rank(found: re.Match[str]) -> Iterator[Constraint]:
    name = name_of(found["subject"])
    if name is None or name[0].isdigit():
        return
    if name in _NO_RIVALS or name.split()[-1] in _NO_RIVALS:
        return
    count = _count(found["count"] or found["nth"] or found["place"] or "first")
    directions = scales.scale_of_degree(found["end"] or found["degree"] or "first")
    is_superlative = " the " in found[0][found.end("verb") :] or found["nth"] or found["count"]
    if found["degree"] not in (None, "last") and not is_superlative:
        return  # "Ann is honest"
    is_ordinal = found["place"] or found["degree"] == "last"
    if is_ordinal and _stem_of(found["verb"]) not in _LIKE_BEING | _FINISHING | {"arriv"}:
        return  # "Ann ate the first"
    for direction in directions:
        relation = "≠" if " not" in found["verb"] else "="
        yield _placed(name, count, relation, _with_verb(direction, found["verb"]))


def _count(ordinal: str) -> int:
    return int(ordinal[0]) if ordinal[0].isdigit() else _ORDINALS.index(ordinal) + 1


def _stem_of(verb: str) -> str:
    return verb_stem(verb.removesuffix(" not").split()[-1])


def _with_verb(direction: Direction, verb: str) -> Direction:
    """Who runs faster need not swim faster, and who was taller need not be taller."""
    scale, sign = direction
    stem, last = _stem_of(verb), verb.removesuffix(" not").split()[-1]
    if stem in _FINISHING and scale in ("high", scales.SEQUENCE):
        return scales.SEQUENCE, sign
    if scale == scales.MAGNITUDE and stem in _VERB_SCALES:
        return _VERB_SCALES[stem], sign
    if last in ("was", "were") and scale != scales.SEQUENCE:
        return f"was {scale}", sign
    if stem == "hav" and last == "had":
        return f"had {scale}", sign
    return (scale if stem in _LIKE_BEING else f"{stem} {scale}"), sign


def _above(first: str, second: str, relation: str, direction: Direction) -> Constraint:
    scale, sign = direction
    terms = {Variable(scale, first): 1, Variable(scale, second): -1}
    return constrain(ClaimKind.ORDER, terms, relation if sign > 0 else TURNED[relation])


def _placed(name: str, count: int, relation: str, direction: Direction) -> Constraint:
    scale, sign = direction
    if sign < 0:
        return constrain(ClaimKind.RANK, {Variable(scale, name): 1}, relation, count)
    terms = {Variable(scale, SIZE): 1, Variable(scale, name): -1}
    return constrain(ClaimKind.RANK, terms, relation, count - 1)
