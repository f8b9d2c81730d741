"""Whether the writer asserts a statement, or only supposes, tests or rejects it."""

import re

from misstep.core.maths.english import REJECTS
from misstep.scorers.checks.passage import first_sentence, last_sentence

_SUPPOSING = re.compile(
    r"\b(?:if|whether|suppos\w+|assum\w+|unless|would|could|might|cannot|can't|"
    r"(?:need|want|require|requires|claims?|says?|said|wrote|thought)(?: that| to have)?|"
    r"not (?:true|the case) that|instead of|"
    r"(?:mistake|error) is to|(?:don't|do not|never|tempting to) write|"
    r"(?:students|people|some|many) (?:think|believe|write)|rather than|"
    r"(?:check|test|verify|see) that|does|is it)"
    r" (?:(?!then |so |, |: )\S+ ){0,5}$"
)
_CONDITIONAL = re.compile(
    r"\b(?:if|whether|suppos\w+|assum\w+|unless|would|could|might|must|should|needs?|want|"
    r"such that|so that|for which|ensure|neither|nor|none|either|only when)\b"
)
_TRYING = re.compile(
    r"\b(?:if|when|for|case|try|trying|test\w*|check\w*|verif\w+|suppos\w+|assum\w+|select|"
    r"choose|pick|"
    r"substitut\w+|plug\w*|set|setting|at)\b"
)
_OPENING = re.compile(
    r"(?:^|[,.:;(\n⇒\"] |\b(?:since|because|so|as|that|but|thus|then|hence|therefore|and|now|while|"
    r"where|also|however|well|indeed|clearly|here|know|have|get|number|note|okay|wait) )$"
)
_CONTINUES_A_LIST = re.compile(r"⟩ (?:, |and |, and |or )$")


def is_supposed(before: str) -> bool:
    return _SUPPOSING.search(last_sentence(before)[-80:]) is not None


def is_a_trial(before: str) -> bool:
    return _TRYING.search(last_sentence(before)[-120:]) is not None


def is_conditional(before: str) -> bool:
    return _CONDITIONAL.search(last_sentence(before)) is not None


def is_question(after: str) -> bool:
    sentence = first_sentence(after)
    return after[len(sentence) : len(sentence) + 1] == "?"


def is_rejected(after: str, *, sentences: int = 2) -> bool:
    """Whether the wording that follows a statement says that it does not hold."""
    return REJECTS.search(". ".join(after.split(". ")[:sentences])) is not None


def opens_a_clause(before: str) -> bool:
    """Whether what follows is the subject of its clause, and not the end of a longer phrase."""
    tail = before[-24:]
    return _OPENING.search(tail) is not None and _CONTINUES_A_LIST.search(tail) is None
