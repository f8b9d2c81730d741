"""Which sentences the writer asserts outright, and which stand under a supposition or a case."""

import re
from dataclasses import dataclass

from misstep.scorers.checks.logic.formulas import INEQUALITY
from misstep.scorers.checks.logic.leads import LEAD
from misstep.scorers.checks.logic.sentences import ProseSentence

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
