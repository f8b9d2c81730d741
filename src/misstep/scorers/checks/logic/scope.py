"""Where a claim holds.

A sentence is asserted outright, or stands under a supposition or a case. Earlier claims lapse after
some words: time passes, or a name is used anew.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass

from misstep.core.maths import words
from misstep.scorers.checks.logic.claims import FORMULAS, ClaimKind, Constraint, Lapse, LogicClaim
from misstep.scorers.checks.logic.language import LEAD, ProseSentence, naming_words
from misstep.scorers.checks.logic.statements import INEQUALITY

ABSURD = re.compile(
    r"(?<!for )(?<!for a )(?<!by )(?<!sake of )(?<!way of )(?<!towards a )(?<!toward a )(?<!no )"
    r"(?<!not )(?<!not a )\bcontradict|\b(?:absurd|(?:that|this|which|it)(?: is|'s) "
    r"(?:impossible|not possible)|(?:that|this|which) (?:fails|can(?:not|'t) be\.|does(?: not|"
    r"n't) work)|"
    r"(?:assumption|supposition|hypothesis) (?:\w+ ){1,8}?"
    r"(?:false|wrong|incorrect)|(?:assumption|supposition) fails)|^impossible|, impossible|⊥"
)
OPTION = re.compile(r"\(?(?:[a-h]|[ivx]{1,3})\)\s|[a-h]\.\s")

_CASE = re.compile(
    r"\b(?:(?<!the )(?:sub)?case|the case(?= wh)|scenario|option|possibility|alternative|attempt|"
    r"trial|part|choice|world|situation|hypothesis|branch)"
    r" (?:\(?(?:\d|[a-e]\b|i+\b)|one|two|three|where|when|that)|^(?:sub)?case\b"
    r"|\b(?:first|second|third|other|another|next|one|last) "
    r"(?:case|scenario|option|possibility|branch)"
    r"|\b(?:two|three|four|into|following) (?:cases|possibilities|scenarios)"
    r"|\b(?:otherwise|alternatively|try(?:ing)?(?! to)|guess|counterexample)\b"
    r"|\b(?:consider|take) the (?:opposite|contrary|reverse|converse|negation)"
    r"|\b(?:check|test|evaluat|examin|go(?:ing)? through)\w* (?:\w+ ){0,3}"
    r"(?:option|choice|statement|candidate|claim|possibilit)"
)
_ENDS_CASES = re.compile(r"\b(?:(?:both|all|all \w+) cases|(?:either|every|any) case|either way)\b")
_SUPPOSES = re.compile(
    r"\b(?:suppos(?:e|ing)|assum(?:e|ing)|imagine|pretend|hypothetically|what if|wlog|"
    r"(?:let's|let us|^) ?say|without loss of|(?:for|by|of|towards?) (?:a )?contradiction|"
    r"for the sake of|to the contrary)\b|^(?:assumption|hypothesis|supposition)(?: \d+)?:"
)
_CONDITION = re.compile(
    r"\b(?:if|when|whenever|unless|provided|as long as|in case|either|"
    r"(?<!than )or|consider\w*|for (?:example|instance)|e\.g)\b|\\(?:lor|vee)\b|∨"
    r"|(?:^|[,:] |now |and |but )(?:for|at|with|on|in|take|taking|test\w*|check\w*) "
    r"(?:[^,.:]{0,60}(?:[=<>≤≥\d]|\\[lgi]|even|odd|negative|positive))"
)
_DOUBT = re.compile(
    r"\b(?:maybe|perhaps|possibly|probably|likely|presumably|apparently|might|(?<!than )may(?! is|"
    r" was| has)|could|"
    r"would|seems?|appears?|(?:i|we) suspect|doubt|unsure|not sure|unclear|thinks?|thought|"
    r"believe[sd]?|"
    r"claim(?:s|ed)?|said|hope[sd]?|wish\w*|fears?|heard|reported|"
    r"argues?|insists?|alleg\w+|suggests?|conjecture|expect\w*|"
    r"(?<!problem )(?<!statement )(?<!premise )(?<!passage )"
    r"(?<!clue )(?<!question )(?<!puzzle )(?<!\d )(?:says|states))\b"
)
_GOAL = re.compile(
    r"\b(?:whether|wants?|needs?|should|requires?|such that|so that|prove|to show|(?:^|must |"
    r"will |we |us |first )show that|"
    r"solv(?:e|ing)|verify|determine(?! that)|ensure|satisf\w+|conditions?|inequality|"
    r"for (?:all|every|each|some|any))\b|\?$"
)
_CARRIES_ON = re.compile(
    r"(?:and |but )?(?:then|so|thus|hence|therefore|consequently|this|that|which|it |here|"
    r"in (?:that|this|which) case|as a result|we (?:then |would )?(?:get|obtain|find))"
)
_MATHS = re.compile(r"[=<>≤≥≠\d]|\\[lgn]e")
_BRANCHES = re.compile(r"[|^²]|\\(?:frac|sqrt|[lr]?vert)|\) ?\(|/ ?\(?[a-z]")


@dataclass(slots=True)
class _Frame:
    step: int
    words: set[str] | None
    """What the supposition has touched so far; None if it may touch anything."""
    is_case: bool = False


@dataclass(frozen=True, slots=True)
class SentenceScope:
    asserted_from: int | None
    """Where in the sentence the asserted part starts."""
    branches: bool = False
    """It opens a case or a condition, so what was derived under the last one lapses."""
    has_values: bool = False
    """It gives a condition in numbers or formulas."""


class Scope:
    def __init__(self) -> None:
        self.unsettled: set[str] = set()
        """Letters whose bounds are conditions that are being solved, and not facts."""
        self._frames: list[_Frame] = []
        self._doubt: int | None = None
        """While sentences carry on from a condition or a hedge, the last step under it."""
        self._heading: int | None = None
        """While a list stands under words such as "The options are:", the last step of it."""
        self._closed_in: int | None = None

    def read(self, sentence: ProseSentence, step: int, *, ends_step: bool) -> SentenceScope:
        standing = self._standing(sentence, step)
        is_listed = self._heading is not None and (step <= self._heading or sentence.is_item)
        if sentence.masked.endswith(":"):
            lead = LEAD.fullmatch(sentence.masked)
            self._heading = self._heading if lead else step + ends_step
        elif not is_listed:
            self._heading = None
        if is_listed:
            standing = SentenceScope(None, standing.branches, standing.has_values)
        is_open = standing.asserted_from is None or _BRANCHES.search(sentence.text)
        if standing.has_values or (is_open and INEQUALITY.search(sentence.text)):
            self.unsettled |= {letter for word in sentence.words if not word[2:] for letter in word}
        return standing

    def reset(self) -> None:
        """A condition in the problem covers only its own sentence, and none of the steps."""
        self._frames, self._doubt, self._heading = [], None, None

    def _standing(self, sentence: ProseSentence, step: int) -> SentenceScope:
        text = sentence.lower
        branches = self._open(sentence, step)
        has_values = branches and bool(_MATHS.search(text))
        if closing := ABSURD.search(text) or _ENDS_CASES.search(text):
            self._close(step, ends_cases=closing.re is _ENDS_CASES)
            rest = re.compile(r"\b(?:so|thus|hence|therefore)\b").search(text, closing.end())
            is_asserted = rest and not self._frames and not branches and not _DOUBT.search(text)
            return SentenceScope(
                rest.start() if rest and is_asserted else None, branches, has_values
            )
        carries_on = bool(_CARRIES_ON.match(text))
        if self._doubt is not None and step > self._doubt and not carries_on:
            self._doubt = None
        if self._doubt is None and _DOUBT.search(text):
            self._doubt = step - 1
        is_under = [self._is_under(frame, sentence, step, carries_on) for frame in self._frames]
        is_open = any(is_under) or self._doubt is not None or _GOAL.search(text)
        return SentenceScope(None if is_open or branches else 0, branches, has_values)

    def _open(self, sentence: ProseSentence, step: int) -> bool:
        text = sentence.lower
        if _CASE.search(text) or OPTION.match(text):
            if not any(frame.is_case for frame in self._frames):
                self._frames.append(_Frame(step, None, is_case=True))
        elif _SUPPOSES.search(text) or (text.startswith("let ") and INEQUALITY.search(text)):
            is_narrow = (INEQUALITY.search(text) or " than " in text) and "contra" not in text
            words = set(sentence.words) if is_narrow and len(self._frames) < 8 else None
            self._frames = [*self._frames[:8], _Frame(step, words)]
        elif _CONDITION.search(text):
            self._doubt = step
        else:
            return False
        self._closed_in = None
        return True

    def _close(self, step: int, *, ends_cases: bool) -> None:
        """A contradiction ends the innermost supposition, however often it is remarked on."""
        if ends_cases:
            self._frames = [frame for frame in self._frames if not frame.is_case]
        elif self._closed_in is not None and step - self._closed_in <= 1:
            return
        elif self._frames and not self._frames[-1].is_case:
            is_innermost = self._doubt is None or self._frames[-1].step > self._doubt
            self._frames = self._frames[:-1] if is_innermost else self._frames
        self._doubt, self._closed_in = None, step

    @staticmethod
    def _is_under(frame: _Frame, sentence: ProseSentence, step: int, carries_on: bool) -> bool:
        if frame.words is None:
            return True
        if step == frame.step or carries_on or not frame.words.isdisjoint(sentence.words):
            frame.words |= sentence.words
            return True
        return False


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
