"""`circularity`: a claim that rests on itself, or on the thing to be shown.

Statements form a graph. An edge is stated, as with `because` and `so`, or comes from using a value
that was only assumed. A circle of stated edges is a fault. A guess that is taken up and then
confirmed has the same shape, but is a fault only if nothing independent tested it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from misstep.core import Evidence, Verdict
from misstep.models import Embeds
from misstep.scorers.config import BuildContext
from misstep.scorers.properties import sentences
from misstep.scorers.properties.base import (
    PROBLEM,
    EmbeddingConfig,
    Property,
    TraceSentences,
    nothing_to_check,
    place,
    rounded,
)
from misstep.scorers.properties.sentences import (
    SAME,
    Role,
    Sentence,
    adds_to,
    ramp,
    says_the_same,
    sentence_at,
)

_INFERS = re.compile(
    r"\W{0,4}(?:and )?(?:so|thus|therefore|hence|then|consequently|it follows that|"
    r"(?:this|that|which) (?:means|shows|proves|implies|confirms|gives)"
    r"(?: that| us| me)?)\b[,:]? *",
    re.I,
)
_STATES = re.compile(
    r"(?:(?:and|but|now|indeed|we (?:know|have|get|see|conclude))(?: that)?,? )+", re.I
)
_CLAIM_FIRST = re.compile(r",? (?:because(?: of)?|since|as shown by|given that) ", re.I)
_GROUND_FIRST = re.compile(r"(?:since|because|given that) (.{3,}?), (?:then )?", re.I | re.S)
_THEN_CLAIM = re.compile(
    r"[,;] (?:and )?(?:so|therefore|hence|thus|which (?:means|shows|proves))(?: that)?,? ", re.I
)
_ASSUMES = re.compile(r"\b(?:assum(?:e|ing)|suppos(?:e|ing))\b(?: that)?[,:]? *", re.I)
_TO_SHOW = re.compile(
    r"\b(?:prove|show|demonstrate|establish) that |\bwhy (?:is |does |do )?", re.I
)
# These suppose something in order to discharge it, and so take nothing for granted.
_DISCHARGED = re.compile(
    r"\b(?:contradiction|contrary|otherwise|induct\w+|loss of generality|wlog|cases?)\b", re.I
)


_CANDIDATES = 5
_THE_ASSUMPTION = re.compile(r"\b(?:assumption|assumed|supposition|guess)\b", re.I)
_REFUTES = re.compile(r"\b(?:contradict\w*|impossible|absurd|false|wrong|fails?)\b", re.I)
_THE_ANSWER = re.compile(r"\b(?:answer|solution|result|conclusion|claim)\b", re.I)


@dataclass(frozen=True, slots=True)
class Argument:
    """The parts of an argument in a sentence: its claim, its ground, and whether it assumes."""

    claim: Sentence
    ground: Sentence | None
    follows: bool
    """It says that it follows from the sentence before."""
    is_assumed: bool


def argument_in(sentence: Sentence) -> Argument:
    text = sentence.text

    def part(start: int, end: int = len(text)) -> Sentence:
        opening = _STATES.match(text, start, end)
        start = opening.end() if opening else start
        clause = text[start:end].rstrip(" .")
        return sentence_at(clause, sentence.span[0] + start) if clause else sentence

    if assumes := _ASSUMES.search(text):
        return Argument(part(assumes.end()), None, follows=False, is_assumed=True)
    infers = _INFERS.match(text)
    start = infers.end() if infers else 0
    claim, ground = part(start), None
    if sentence.role == Role.CLAIM:
        if found := _GROUND_FIRST.match(text, start):
            claim, ground = part(found.end()), part(*found.span(1))
        elif found := _CLAIM_FIRST.search(text, start):
            claim, ground = part(start, found.start()), part(found.end())
        elif found := _THEN_CLAIM.search(text, start):
            claim, ground = part(found.end()), part(start, found.start())
    return Argument(claim, ground, follows=infers is not None, is_assumed=False)


def to_be_shown(sentence: Sentence) -> Sentence | None:
    """The statement that a sentence of the problem asks to have proved or explained."""
    found = _TO_SHOW.search(sentence.text)
    statement = sentence.text[found.end() :].rstrip(" .?") if found else ""
    return sentence_at(statement, 0) if statement else None


def draws_a_conclusion(sentence: Sentence) -> bool:
    return _INFERS.match(sentence.text) is not None


def will_be_discharged(text: str) -> bool:
    return _DISCHARGED.search(text) is not None


@dataclass(frozen=True, slots=True)
class _Finding:
    degree: float
    """From 0 to 1; a fault above 0.5."""
    sentence: Sentence
    reason: str
    rests_on: int | None = None


@dataclass(slots=True)
class _Assumption:
    step: int
    statement: Sentence
    nearness: float
    """How near it is to what the problem asks for, from 0 to 1."""
    is_the_goal: bool
    values: set[str]
    """The numbers that it brought in, and those worked out from them."""
    is_tested: bool = False
    hold: float = 1.0
    """How surely the present sentence is still under it."""


class Circularity(Property):
    """Scores a step by how far its claims rest on themselves, or on what is to be shown."""

    def judge(self, readings: Sequence[TraceSentences]) -> Iterator[Iterator[Verdict]]:
        self.embeddings.embed([c.text for r in readings for c in _clauses(r)])  # in one batch
        return map(self._judge, readings)

    def _judge(self, reading: TraceSentences) -> Iterator[Verdict]:
        walk = _Walk(reading, self.embeddings)
        for step in range(len(reading.trace.steps)):
            findings = [finding for row in reading.rows(step) for finding in walk.read(row)]
            if not reading.rows(step):
                yield nothing_to_check("it says nothing")
            else:
                yield _verdict(findings, step)


def _clauses(reading: TraceSentences) -> Iterator[Sentence]:
    for sentence, step in zip(reading.sentences, reading.step_of, strict=True):
        if step == PROBLEM:
            yield from filter(None, (sentence, to_be_shown(sentence)))
        else:
            argument = argument_in(sentence)
            yield from filter(None, (argument.claim, argument.ground))


def _verdict(findings: list[_Finding], step: int) -> Verdict:
    if not findings:
        return Verdict(1.0, reason="it does not rest on itself")
    worst = max(findings, key=lambda finding: finding.degree)
    evidence = tuple(
        Evidence("circularity", f.sentence.span, "an independent reason", f.reason)
        for f in findings
        if f.degree > 0.5
    )
    faulty = {f.rests_on for f in findings if f.rests_on is not None and f.rests_on < step}
    return Verdict(
        rounded(1 - worst.degree),
        reason=worst.reason,
        evidence=evidence,
        depends_on=tuple(sorted(faulty)),
    )


class _Walk:
    """Reads a trace's sentences in order, and remembers what each statement rests on."""

    def __init__(self, reading: TraceSentences, embeddings: Embeds) -> None:
        self.reading = reading
        texts = [clause.text for clause in _clauses(reading)]
        vectors = embeddings.embed(texts)
        self.vector = dict(zip(texts, vectors, strict=True))
        self.problem = [reading.sentences[row] for row in reading.rows(PROBLEM)]
        self.goals = [goal for goal in map(to_be_shown, self.problem) if goal]
        self.given = {number for sentence in self.problem for number in sentence.terms.numbers}
        self.known = set(self.given)
        self.statements: list[tuple[Sentence, int]] = []
        self.statement_vectors = np.zeros_like(vectors)
        self.beneath: list[int] = []
        """For each statement, those that it rests on, as bits."""
        self.last: int | None = None
        self.assumption: _Assumption | None = None

    def read(self, row: int) -> list[_Finding]:
        sentence, step = self.reading.sentences[row], self.reading.step_of[row]
        argument = argument_in(sentence)
        if argument.is_assumed:
            findings = list(self._assume(sentence, argument.claim, step))
        else:
            findings = [*self._circles(sentence, argument, step), *self._use(sentence, argument)]
        if sentences.checks(sentence.text) and self.statements:
            findings += self._vouching(row)
        self.known |= sentence.terms.numbers
        return findings

    def _cosine(self, one: Sentence, other: Sentence) -> float:
        return rounded(self.vector[one.text] @ self.vector[other.text])

    def _same(self, one: Sentence, other: Sentence) -> bool:
        cosine = self._cosine(one, other)
        return says_the_same(one, other, cosine) and not adds_to(other, one)

    def _statement(self, clause: Sentence, step: int) -> int:
        """The earlier statement that says the same, or else a new one."""
        count = len(self.statements)
        cosines = (self.statement_vectors[:count] @ self.vector[clause.text]).round(4)
        for index in np.argsort(-cosines, kind="stable")[:_CANDIDATES]:
            if cosines[index] >= SAME and self._same(clause, self.statements[index][0]):
                return int(index)
        self.statement_vectors[count] = self.vector[clause.text]
        self.statements.append((clause, step))
        self.beneath.append(0)
        return count

    def _circles(self, sentence: Sentence, argument: Argument, step: int) -> Iterator[_Finding]:
        if sentence.role != Role.CLAIM:
            self.last = None
            return
        stated = argument.ground
        ground = (
            self._statement(stated, step) if stated else self.last if argument.follows else None
        )
        self.last = claim = self._statement(argument.claim, step)
        if ground is None:
            return
        if stated and ground == claim:
            yield _Finding(0.95, sentence, f"the reason for {argument.claim.quoted} is that claim")
        elif stated and self._is_goal(stated) and not self.beneath[ground]:
            yield _Finding(0.9, sentence, f"its reason, {stated.quoted}, is what is to be shown")
        elif self.beneath[ground] >> claim & 1:
            (again, first), (through, between) = self.statements[claim], self.statements[ground]
            reason = (
                f"returns to {again.quoted} of {place(first)} through {through.quoted} of "
                f"{place(between)}, which rests on it"
            )
            yield _Finding(0.85, sentence, reason)
        elif ground != claim:
            self.beneath[claim] |= self.beneath[ground] | 1 << ground

    def _is_goal(self, clause: Sentence) -> bool:
        return any(self._same(clause, goal) for goal in self.goals)

    def _assume(self, sentence: Sentence, statement: Sentence, step: int) -> Iterator[_Finding]:
        self.last = self._statement(statement, step)
        self.assumption = None
        if will_be_discharged(sentence.text):
            return
        is_the_goal = self._is_goal(statement)
        nearness = max((self._cosine(statement, s) for s in self.problem), default=0.0)
        if _THE_ANSWER.search(statement.text):
            nearness = 1.0
        values = set(statement.terms.numbers)
        self.assumption = _Assumption(step, statement, ramp(nearness, 0, SAME), is_the_goal, values)
        if is_the_goal:
            yield _Finding(0.9, sentence, f"assumes what is to be shown: {statement.quoted}")
        else:
            degree = 0.35 + 0.15 * self.assumption.nearness
            yield _Finding(degree, sentence, f"takes {statement.quoted} for granted")

    def _use(self, sentence: Sentence, argument: Argument) -> Iterator[_Finding]:
        """What a sentence does with the assumption that is in force."""
        if (assumed := self.assumption) is None:
            return
        terms, statement = sentence.terms, assumed.statement
        if _REFUTES.search(sentence.text):
            self.assumption = None
            return
        where = f"{statement.quoted}, which {place(assumed.step)} assumed"
        assumed.is_tested |= bool(terms.numbers & self.given - statement.terms.numbers)
        names_it = _THE_ASSUMPTION.search(sentence.text) and sentences.checks(sentence.text)
        if sentence.role == Role.CLAIM and (names_it or self._same(argument.claim, statement)):
            self.assumption = None
            if assumed.is_tested and not assumed.is_the_goal:
                yield _Finding(0.4, sentence, f"returns to {where}, after testing it")
            else:
                yield _Finding(0.8, sentence, f"concludes {where}, with no independent test")
            return
        uses = bool(terms.numbers & assumed.values or _THE_ASSUMPTION.search(sentence.text))
        assumed.hold *= 0.8 if uses else 0.5
        if uses:
            assumed.values |= terms.numbers - self.known
        faulty = assumed.step if assumed.is_the_goal and (uses or argument.follows) else None
        degree = assumed.hold * (0.35 + 0.15 * assumed.nearness)
        yield _Finding(degree, sentence, f"{'rests on' if uses else 'comes under'} {where}", faulty)

    def _vouching(self, row: int) -> Iterator[_Finding]:
        """A check that starts from an earlier result leads back to it, though it may be sound."""
        reading, sentence = self.reading, self.reading.sentences[row]
        before = range(reading.rows(PROBLEM).stop, row)
        for earlier, cosine in reading.nearest(row, before, 1):
            reason = f"its check leads back to {place(reading.step_of[earlier])}"
            yield _Finding(0.25 + 0.15 * ramp(cosine, 0, 1), sentence, reason)


class CircularityConfig(EmbeddingConfig):
    """`circularity`."""

    def build(self, context: BuildContext) -> Circularity:
        return Circularity(self.name, self._embeddings(context, self.model, self.dtype))
