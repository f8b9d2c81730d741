"""The clauses that a sentence asserts. A clause is read whole or not at all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from misstep.scorers.checks.logic.claims import NEGATED, ClaimKind, Constraint, constrain
from misstep.scorers.checks.logic.formulas import read_formula
from misstep.scorers.checks.logic.leads import LEAD, SOURCE
from misstep.scorers.checks.logic.names import name_of
from misstep.scorers.checks.logic.orderings import parts_of, read_listing, read_ordering
from misstep.scorers.checks.logic.sentences import HIDDEN, ProseSentence, undelimited
from misstep.scorers.checks.logic.states import AUXILIARY, read_state
from misstep.scorers.checks.logic.verbs import spelled_out

_MAX_SENTENCE_LENGTH = 1_000
_MAX_CLAUSE_LENGTH = 200
_JOINT = re.compile(
    r"(?P<firm>;|, (?:and|but)(?= (?:we|so) )"
    r"|,? (?=(?:so|thus|hence|therefore|because|since|which (?:means|implies))\b)(?!so that))"
    r"|,? (?:and(?! \w+ (?:are|have) (?:not )?(?:the same|equally))|but|yet|while|whereas) "
    r"|,(?= )|(?= \((?:from|by|see|given|step))"
)
_DENIES = re.compile(r"it is (?:not (?:true|the case)|false) that ", re.IGNORECASE)
_MAKES = re.compile(r"^(?:[Tt]hat|[Tt]his|which) makes (.+?) (?=\w+er than |the \w+est$)")
_ASIDE = re.compile(rf"\(?(?:(?:from|by|see) {SOURCE}|given|step \d+|as \w+(?: \w+)?)\)?$")
_GOES_ON = re.compile(r"(?:we|he|she|they|which is (?:the|our|what)) ")
_RELATIVE = re.compile(r"(?:who|which) (?=is |are |was |has )")
_HAS_VERB = re.compile(r"[=<>≤≥≠]|\\[lgn]e| than ")


@dataclass(frozen=True, slots=True)
class Clause:
    text: str
    span: tuple[int, int]
    constraints: list[Constraint]


def clauses_of(sentence: ProseSentence, start: int, *, reads_formulas: bool) -> list[Clause]:
    """Those from `start` on. Without `reads_formulas`, an equation is passed over unread."""
    if len(sentence.text) > _MAX_SENTENCE_LENGTH:
        return []
    end = len(sentence.masked.rstrip(".! "))
    if "from " in sentence.lower and (listed := _listed(sentence, start, end)):
        return listed
    clauses: list[Clause] = []
    for group in _groups(sentence, start, end):
        clauses += _read_group(sentence, group, reads_formulas)
    return clauses


def _listed(sentence: ProseSentence, start: int, end: int) -> list[Clause]:
    start = _after_lead(sentence, start)
    written, offset = sentence.text[start:end], sentence.start + start
    clauses = []
    for item, constraints in read_listing(text := undelimited(written)):
        place = written.find(item)
        first, last = (place, place + len(item)) if place >= 0 else (0, len(written))
        said = item if item == text else f"{text.partition(':')[0]}, {item}"
        clauses.append(Clause(said, (offset + first, offset + last), constraints))
    return clauses


def _after_lead(sentence: ProseSentence, start: int) -> int:
    lead = LEAD.match(sentence.masked, start)
    return lead.end() if lead else start


def _groups(sentence: ProseSentence, start: int, end: int) -> Iterator[list[tuple[int, int]]]:
    """The pieces between commas and "and"s, in groups that "so" or "because" hold apart."""
    group: list[tuple[int, int]] = []
    while (start := _after_lead(sentence, start)) < end:
        joint = _JOINT.search(sentence.masked, start + 1, end)
        group.append((start, joint.start() if joint else end))
        if joint is None or joint["firm"]:
            yield group
            group = []
        start = joint.end() if joint else end
    yield group


def _read_group(
    sentence: ProseSentence, group: list[tuple[int, int]], reads_formulas: bool
) -> list[Clause]:
    """A piece that is no clause may narrow the others, as in "On Mondays, the door is locked"."""
    clauses: list[Clause] = []
    previous = ""
    for start, end in group:
        written = sentence.text[start:end].rstrip()
        if _ASIDE.match(written):
            continue
        if clauses and _GOES_ON.match(written):
            break
        if len(written) > _MAX_CLAUSE_LENGTH or HIDDEN in written:
            return []
        said = " ".join(written.split())
        text = _completed(_MAKES.sub(r"\1 is ", spelled_out(said)), previous)
        constraints = _read(text, reads_formulas)
        is_state = bool(constraints and constraints[0].kind is ClaimKind.STATE)
        may_lack_a_verb = is_state and not (AUXILIARY.search(text) or _HAS_VERB.search(text))
        if constraints is None or (may_lack_a_verb and len(group) > 1):
            return []
        span = sentence.start + start, sentence.start + start + len(written)
        clauses.append(
            Clause(undelimited(said if text == spelled_out(said) else text), span, constraints)
        )
        previous = text
    return clauses


def _completed(piece: str, previous: str) -> str:
    """After "Ann is older than Bob": "Cy", "younger than Di" and "who is older than Ed"."""
    parts = parts_of(previous) if previous else None
    if parts is None:
        return piece
    head, up_to_object, last = parts
    if relative := _RELATIVE.match(piece):
        return f"{last} {piece[relative.end() :]}"
    if re.match(r"(?:not )?(?:\w+er|(?:more|less)(?: \w+)?) than |before |after |to the ", piece):
        return f"{head} {piece}"
    is_a_name = name_of(piece, is_object=True) and (piece.istitle() or piece.startswith("the "))
    return up_to_object + piece if is_a_name and not read_ordering(piece) else piece


def _read(text: str, reads_formulas: bool) -> list[Constraint] | None:
    if denial := _DENIES.match(text):
        constraints = _read(text[denial.end() :], reads_formulas) or []
        if len({constraint.scale for constraint in constraints}) < len(constraints):
            return []  # to deny a chain is to deny only one of its links
        return [
            constrain(one.kind, dict(one.terms), NEGATED[one.relation], one.bound)
            for one in constraints
        ]
    if not reads_formulas and "=" in text:
        return []
    formulas = read_formula(text) if reads_formulas else None
    plain = undelimited(text)
    if formulas is not None:
        return formulas or (read_ordering(plain) if " than " in plain else [])
    return read_ordering(plain) or read_state(plain) or None
