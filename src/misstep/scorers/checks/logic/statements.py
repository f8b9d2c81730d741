"""The three kinds of statement that become linear constraints.

They are equations and inequalities, in signs or in words; orderings, such as "Ann is older than
Bob" or "the owl is second from the left"; and states with their negations and opposites, such as
"the door is locked" or "Ann does not like tea".
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

from misstep.core.maths import (
    MEASURES,
    NUMBER_WORDS,
    Node,
    Side,
    Statement,
    Undecided,
    bits_of,
    expanded,
    is_unknown,
    read_statements,
    singular,
    subtract,
    words,
    work_limit,
)
from misstep.scorers.checks.logic import language
from misstep.scorers.checks.logic.claims import (
    NEGATED,
    SIZE,
    TURNED,
    ClaimKind,
    Constraint,
    Variable,
    constrain,
)
from misstep.scorers.checks.logic.language import (
    MAGNITUDE,
    Direction,
    inflected,
    name_of,
    undoubled,
    verb_stem,
)

INEQUALITY = re.compile(
    r"(?<![-=<>])[<>](?![<>])|[≤≥≠⩽⩾]|!=|\\(?:[lg]eq?|[lg]t|neq?|[lg]eqslant|not)(?![a-z])"
    r"| (?:greater|less|larger|smaller|bigger|more|lower|higher) than | (?:is|not) (?:not )?equal "
    r"| is (?:not )?(?:at least|at most|(?:non-?)?(?:positive|negative|zero))\b| exceed"
)

_MAX_BITS = 256
_MORE, _LESS = "(?:greater|larger|bigger|more)", "(?:less|smaller)"
_SPOKEN = {
    rf"is {_MORE} than or equal to|is at least": "≥",
    rf"is {_LESS} than or equal to|is at most": "≤",
    rf"is (?:strictly )?{_MORE} than|exceeds?": ">",
    rf"is (?:strictly )?{_LESS} than": "<",
    r"is equal to|equals?": "=",
}
_SIGNS = {"positive": ">", "negative": "<", "zero": "="}
_SPOKEN_RELATION = re.compile(" (?:" + "|".join(f"({words})" for words in _SPOKEN) + ") ")
_SPOKEN_SIGN = re.compile(r" is (non-?)?(positive|negative|zero)$")
_DENIAL = re.compile(r"(?<= is) not?(?= )| does not(?= e)")
_PROSE = re.compile(r"(?<![\\{\w])[A-Za-z]{2,} [A-Za-z]{2,} [A-Za-z]{2,} [A-Za-z]{2,}")
_SIGN = re.compile(r"[=<>≤≥≠⩽⩾]|\\(?:[lgn]e|[lg]t)")
_HOLDS = re.compile(r" (?:holds|is true|follows)$")
_SEVERAL_VALUES = re.compile(r"\\(?:pm|mp|dots|[lc]dots|sum|prod|int|lim)|[±∓…]")


def read_formula(clause: str) -> list[Constraint] | None:
    """None unless the whole clause is formulas. Links that are not linear are left out."""
    clause = _in_signs(_HOLDS.sub("", clause).replace(" != ", " ≠ "))
    if not _SIGN.search(clause) or _PROSE.search(clause):
        return None
    with work_limit():
        items = read_statements(clause, set())
        statements = [item for item in items if isinstance(item, Statement)]
        between = {item.text for item in items if not isinstance(item, Statement)}
        if any(singular(word) not in MEASURES for word in between - {"", "\n", ".", ",", "and"}):
            return None
        if not statements or not all(statement.relations for statement in statements):
            return None
        if _SEVERAL_VALUES.search(clause) or any(
            side.modulus for s in statements for side in s.sides
        ):
            return []
        try:
            return [constraint for statement in statements for constraint in _links(statement)]
        except (Undecided, OverflowError):
            return []


def _in_signs(clause: str) -> str:
    if " is " not in clause and " e" not in clause:
        return clause
    plain, denials = _DENIAL.subn("", clause)
    if found := _SPOKEN_SIGN.search(plain):
        relation, rest = _SIGNS[found[2]], "0"
        denials += bool(found[1])
    elif found := _SPOKEN_RELATION.search(plain):
        relation, rest = list(_SPOKEN.values())[(found.lastindex or 1) - 1], plain[found.end() :]
    else:
        return clause
    return f"{plain[: found.start()]} {NEGATED[relation] if denials % 2 else relation} {rest}"


def _links(statement: Statement) -> list[Constraint]:
    links = list(zip(pairwise(statement.sides), statement.relations, strict=True))
    if _is_a_ring_of_words(statement):
        return []
    if set(statement.relations) == {"="}:
        # Only what a chain gives its unknown: the working between is for the other checks.
        first, last = statement.sides[0], statement.sides[-1]
        is_solved = any(side.node and is_unknown(side.node) for side in (first, last))
        links = links if all(map(_is_lone, statement.sides)) else [((first, last), "=")] * is_solved
    return [
        constraint
        for (left, right), relation in links
        if left.node and right.node and relation in NEGATED
        for constraint in _link(left.node, relation, right.node, left.units | right.units)
    ]


def _is_a_ring_of_words(statement: Statement) -> bool:
    """Whoever writes `fox > hen > snake > fox` means the circle, and no order of sizes."""
    names = [min(s.node.symbols) if s.node and _is_lone(s) else "" for s in statement.sides]
    return names[0] == names[-1] and all(name.islower() and name[2:].isalpha() for name in names)


def _is_lone(side: Side) -> bool:
    return side.node is not None and is_unknown(side.node)


def _link(left: Node, relation: str, right: Node, units: frozenset[str]) -> list[Constraint]:
    if left.forks or right.forks or (relation == "=" and left.symbols & right.symbols):
        return []
    polynomial = expanded(subtract(left, right)) or {}
    weights = {term: value for term, value in polynomial.items() if isinstance(value, Fraction)}
    if len(weights) < len(polynomial) or any(bits_of(n) > _MAX_BITS for n in weights.values()):
        return []
    bound = -weights.pop((), Fraction(0))
    # A product or a power is one more unknown, and so is the same letter in another unit.
    unit = "".join(f" in {unit}" for unit in sorted(units - {"$"}))
    terms = {
        Variable(
            "", "·".join(name + f"^{power}" * (power > 1) for name, power in term) + unit
        ): value
        for term, value in weights.items()
    }
    if not terms:
        return []
    if not (is_unknown(left) and is_unknown(right)):
        return [constrain(ClaimKind.ALGEBRA, terms, relation, bound)]
    constraints = [constrain(ClaimKind.COMPARISON, terms, relation)]
    if all(name.isupper() or (name.isalpha() and name[1:]) for _, name in terms):
        # These may be things, of which one is later called "the largest".
        places = {Variable(MAGNITUDE, name): value for (_, name), value in terms.items()}
        constraints.append(constrain(ClaimKind.ORDER, places, relation))
    return constraints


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
    rf"|(?:(?:to|on) the )?(?P<place>{'|'.join(language.PLACES)})"
    r") (?:both )?(?P<object>.+?)(?: is| are| does| did| has| by \$?[1-9][\d.]*(?: [a-z]+)?)?"
)
_SUPERLATIVE = r"(?:(?:most|least|fewest)(?: [a-z]+)?|[a-z]+est|worst|[a-z]+most)"
_RANK = re.compile(
    rf"{_HEAD} (?:the |in )?(?:"
    rf"(?P<count>{ORDINAL})(?: [a-z]+)? from the (?P<end>{'|'.join(language.ENDS)})"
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
    rf"|{'|'.join(language.ENDS)}) to (?:the )?[a-z]+(?: [a-z]+)??"
    r"(?:[:,]? (?:the order is|it is|we have|is):?|:) (?P<list>.+)",
    re.IGNORECASE,
)
_LISTED_RANK = re.compile(
    rf"(?:then |and )*(?:the )?(?P<item>(?P<place>{ORDINAL}) (?:is|are) (?P<name>.+))"
)
_KIND = re.compile(r"[Aa]n? ([a-z]{2,}(?: [a-z]+)?)")
_HINT = re.compile(rf" (?:than|as|{'|'.join(language.PLACES)}) ")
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
    directions = language.scale_of_degree(found["start"].lower())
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
        directions = language.scale_of_degree(found["degree"])
    elif found["place"]:
        is_cyclic = _CYCLIC.fullmatch(first) or _CYCLIC.fullmatch(second)
        directions = [] if is_cyclic else [language.PLACES[found["place"]]]
    elif found["measure"]:
        directions, relation = language.scale_of_adjective(_MEASURES[found["measure"]]), "="
    else:
        adjective = re.sub(r"^(?:many|much) ?", "", found["equal"]) or language.MAGNITUDE
        directions = language.scale_of_adjective(adjective)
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
    directions = language.scale_of_degree(found["end"] or found["degree"] or "first")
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
    if stem in _FINISHING and scale in ("high", language.SEQUENCE):
        return language.SEQUENCE, sign
    if scale == language.MAGNITUDE and stem in _VERB_SCALES:
        return _VERB_SCALES[stem], sign
    if last in ("was", "were") and scale != language.SEQUENCE:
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


STATE = "state"

# Two words of a pair cannot both hold, though both may fail: 1 is neither prime nor composite.
OPPOSITES = {
    second: first
    for first, second in (
        pair.split("/")
        for pair in (  # noqa: SIM905
            "even/odd true/false prime/composite rational/irrational open/closed open/shut "
            "locked/unlocked alive/dead on/off guilty/innocent full/empty present/absent "
            "finite/infinite valid/invalid possible/impossible positive/negative wet/dry "
            "awake/asleep married/unmarried legal/illegal visible/invisible convergent/divergent "
            "available/unavailable bounded/unbounded connected/disconnected safe/unsafe"
        ).split()
    )
}
AUXILIARY = re.compile(r" (is|are|was|were|has|have|had|does|do|did|can|will)( not| no)?(?= |$)")
_WEATHER = re.compile(r"it (?:is|was)(?: not)? (?:raining|snowing|sunny|cloudy|windy)")
_QUANTIFIED = re.compile(
    r"(all|every|no|some|not all|not every) ([a-z]+) (is|are|can)( not)? (?:an? )?([a-z ]+)"
)
_QUANTIFIERS = {"all": ">", "every": ">", "no": "<", "some": "≥", "not all": "≤", "not every": "≤"}
# With one of these, a sentence and the same with "not" can both be true.
_LOOSE = re.compile(
    r"\b(?:some\w*|often|usually|always|never|only|just|necessarily|many|several|few|both|not|"
    r"it|its|this|that|these|those|they|them|their|he|she|him|his|her|here|yet|enough|other|"
    r"another|either|neither|nor|as follows|following)\b|[:\x03]"
)
_ARTICLES = re.compile(r"(?<!^)\b(?:an?(?= [a-z]{2})|any) |\bthe ")


def read_state(clause: str) -> list[Constraint]:
    lower = clause.lower()
    if found := _QUANTIFIED.fullmatch(lower):
        return _quantified(found)
    auxiliary = AUXILIARY.search(clause)
    if auxiliary is None:
        first, _, rest = clause.partition(" ")
        has_subject = first in ("The", "the") or name_of(first)
        return _state(clause, ">") if rest and has_subject and not _LOOSE.search(lower) else []
    subject, rest = clause[: auxiliary.start()], clause[auxiliary.end() :].strip()
    is_named = name_of(subject) or _WEATHER.fullmatch(lower) or subject.lower() == "there"
    if not rest or not is_named or _LOOSE.search(rest):
        return []
    verb, relation = auxiliary[1], ">"
    if verb in ("do", "does", "did") and auxiliary[2] != " no":
        main, _, rest = rest.partition(" ")
        verb = inflected(main, verb)
    elif verb in ("is", "are", "was", "were"):
        verb = "is" if verb in ("is", "are") else "was"
        if auxiliary[2] != " no":
            rest = re.sub(r"^an? (even|odd|prime|composite) (?:number|integer)$", r"\1", rest)
        if rest in OPPOSITES:
            rest, relation = OPPOSITES[rest], "<"
    return _state(f"{subject} {verb} {rest}", NEGATED[relation] if auxiliary[2] else relation)


def _quantified(found: re.Match[str]) -> list[Constraint]:
    quantifier, things, verb, denial, rest = found.groups()
    if (denial and quantifier != "some") or _LOOSE.search(rest):
        return []
    relation = "≤" if denial else _QUANTIFIERS[quantifier]
    verb = "can" if verb == "can" else "is"
    return _state(f"all {singular(things)} {verb} {singular(rest)}", relation)


def _state(wording: str, relation: str) -> list[Constraint]:
    lowered = " ".join(word.lower() if word[1:] else word for word in wording.split())
    name = undoubled(_ARTICLES.sub("", lowered))
    return [constrain(ClaimKind.STATE, {Variable(STATE, name): 1}, relation)]
