"""A statement and its negation or its opposite: "the door is locked", "Ann does not like tea"."""

import re

from misstep.core.maths.english import singular
from misstep.scorers.checks.logic.claims import NEGATED, ClaimKind, Constraint, Variable, constrain
from misstep.scorers.checks.logic.names import name_of
from misstep.scorers.checks.logic.verbs import inflected, undoubled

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
