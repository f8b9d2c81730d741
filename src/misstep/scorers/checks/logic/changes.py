"""Words after which earlier claims no longer hold: time passes, or a name is used anew."""

import re
from collections.abc import Iterator, Set

from misstep.core.maths.english import words
from misstep.scorers.checks.logic.claims import FORMULAS, ClaimKind, Constraint, Lapse, LogicClaim
from misstep.scorers.checks.logic.sentences import naming_words

_THINKING = (
    r"(?:let|note|consider|compare|look|check|recall|compute|calculate|find|combine|turn to|list|"
    r"think|read|examine|focus|rank|order)"
)
_THINKS = re.compile(r"(?:\w+,? )?(?:let(?:'s| us| me) |we )?(?:look at|compare|recall|think)\b")
_TIME = re.compile(
    rf"\b(?:(?<!we )(?<!can )now(?!,| we | i | {_THINKING})|later(?! than)|afterwards?|no longer|"
    r"any ?more|initially|originally|at first|eventually|currently|previously|today|tomorrow|"
    r"yesterday|tonight|ago|this time|used to|in the (?:end|beginning|morning|afternoon|evening)|"
    r"at (?:noon|night)|(?:next|last|following) (?:day|morning|week|month|year)|"
    r"(?:time|years?|days?) pass\w*|it is (?:\d{4}|\w+day|\d+ ?[ap]m))\b|^(?:after|before|once)\b"
)
_NEW_SETTING = re.compile(
    r"\b(?:next|another|new|different|second|third|other) (?:problem|question|example|equation|"
    r"inequality|constraint|round|iteration|race|game|test|pass|turn|puzzle|pair|triangle|"
    r"interval|factor)|\b(?:problem|question|example|round|iteration|race|game|day|week|year) \d"
    r"|\bstart(?:ing)? (?:over|again|afresh)|\bfrom scratch"
)
_ACTION = re.compile(
    r"(?<!not )(?<!n't )(?<!\bthe )\b(?:(?:un|re)?(?:lock|open|clos|turn(?! to)|switch|swap|mov|"
    r"add|remov|fix|updat|increas|decreas|increment|decrement|doubl|halv|replac|chang|flip|toggl|"
    r"press|push|pull|fill|empt[yi]|start(?! with| by)|stop|install|launch|delet|creat|sort|revers|"
    r"exchang|assign|label|gain|receiv|pour|paint|repair|rais|reduc|insert|enter|arriv|rotat|"
    r"shift|drop|divid(?!es)|multipl[yi]|subtract|drink|pick|edit|patch|heat)"
    r"(?:e|e?s|[pl]?ed|[pl]?ing)?|renam\w+|becomes?|became|gr[eo]ws?|grown|overt(?:akes?|ook)|"
    r"gets|got|die[sd]|(?:uses?|used|runs?|ran) (?:the|an?|his|her|my)|"
    r"g[ai]ves?(?= [a-z]+ (?:\d|to|a|the|some))|loses?|lost|buys?|bought|sells?|sold|spen[dt]s?|"
    r"eats?|ate|puts?(?! (?:\w+ ){0,3}together)|"
    r"takes?|took|breaks?|broke|leaves|(?:re)?sets?|shuts?)\b"
)
_MOVES_ALL = re.compile(r"\b(?:swap|revers|exchang|sort|flip|renam|relabel|gr[eo]w|them\b|both\b)")
_PRONOUN = re.compile(r"\b(?:they|it|he|she|him|her)\b")
_BINDS = re.compile(
    r"\b(?:let(?!'s| us| me)|denotes?|(?:re)?define|call|choose|where|represents?|stands for|"
    r"substitut\w+|plug\w*|reus\w+)\b|:=|←|[-+*]=|\+\+"
)
_INTRODUCES = re.compile(r"\b(?:another|next|new|different|other|second|third) (\w+(?: \w+)?)")
# Any other sentence about a thing may tell of something that happens to it.
_NO_EVENT = re.compile(
    rf"^(?:\w+,? )?(?:we|i|{_THINKING})\b|\?$|n't|[=<>]|\b(?:is|are|was|were|has|have|had|not|no|"
    r"cannot|can|must|(?:like|love|own|know|want|need|contain|belong|mean|matter|live|hate)s?)\b"
)
_SEQUENCING = re.compile(r"(?:and |but )?(?:then|next|now|finally|meanwhile)\b")
_NUMBERS = re.compile(r"[\d=]")
_LASTING_SCALES = ("old", "tall", "born early")
# "The result" is whichever was worked out last.
_PASSING = words(
    "equation inequality expression number result value sum product difference remainder answer "
    "condition solution term digit fraction root discriminant statement side numerator denominator "
    "function point triangle total quotient there all"
)


def is_dated(lower: str) -> bool:
    """Whether a sentence speaks of one time among others."""
    return _TIME.search(lower) is not None


def fresh_starts(lower: str) -> Iterator[Lapse]:
    if _NEW_SETTING.search(lower):
        yield every_claim
    elif is_dated(lower):
        yield lambda claim: not is_timeless(claim.constraint)


def is_timeless(constraint: Constraint) -> bool:
    return constraint.kind is ClaimKind.ORDER and constraint.scale in ("old", "born early")


def only_thinks(lower: str) -> bool:
    """As "Let us look at the rest" does, after which all is as it was."""
    return bool(_THINKS.match(lower)) and not _ACTION.search(lower)


def every_claim(_: LogicClaim) -> bool:
    return True


def claims_about(names: Set[str]) -> Lapse:
    return lambda claim: not claim.about.isdisjoint(names)


def lapses_at(text: str) -> Iterator[Lapse]:
    """For the part of a sentence that is no formula, ordering or state."""
    lower, names = text.lower(), naming_words(text)
    if _SEQUENCING.match(lower):
        yield _is_passing_state
    if _ACTION.search(lower):
        yield every_claim if _MOVES_ALL.search(lower) else _is_passing_state
        is_about = every_claim if _PRONOUN.search(lower) else claims_about(names)
        yield lambda claim: _may_change(claim) and is_about(claim)
    if _BINDS.search(lower):
        yield claims_about(names)
    elif len(text.split()) > 1 and not _NO_EVENT.search(lower):
        subject = naming_words(text.split()[0] + ".")
        yield (
            lambda claim: (
                _may_change(claim)
                and not claim.about.isdisjoint(
                    subject if claim.constraint.kind in FORMULAS else names
                )
            )
        )
    if _NUMBERS.search(lower):
        yield lambda claim: claim.constraint.kind not in FORMULAS and bool(claim.about & _PASSING)
    if nouns := _INTRODUCES.findall(lower):
        introduced = naming_words(" ".join(nouns))
        yield lambda claim: _is_passing_state(claim) and bool(claim.about & introduced)


def _is_passing_state(claim: LogicClaim) -> bool:
    """Whether it is about a thing, which may change, and not about a letter or a number."""
    return (
        claim.constraint.kind is ClaimKind.STATE
        and claim.constraint.terms[0][0].name[1:2].isalpha()
    )


def _may_change(claim: LogicClaim) -> bool:
    return claim.constraint.scale not in _LASTING_SCALES
