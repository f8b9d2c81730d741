"""`contradiction`: a sentence that an inference model finds in conflict with an earlier one."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from misstep.core import Evidence, Trace, Verdict
from misstep.models import Embeds, Infers, Relation
from misstep.scorers.config import BuildContext
from misstep.scorers.properties import sentences
from misstep.scorers.properties.base import (
    PROBLEM,
    InferenceConfig,
    Property,
    TraceSentences,
    nothing_to_check,
    place,
    too_long,
)
from misstep.scorers.properties.sentences import Role, have_other_subjects

# Inference models see conflict between sentences that are only about different things. So the log
# odds of a conflict move with the cosine. They are lower for a plan, and for a sentence that was
# picked from afar because it looks alike.
_USUAL_COSINE, _PER_COSINE = 0.55, 2.0
_FOR_A_PLAN, _FROM_AFAR = 2.0, 4.0
_SAME_SUBJECT = 0.65
_CANDIDATES = 8
_CONTEXT = 3
"""So many sentences before a conflict are read with it, to confirm it."""
_CARRIES_ON = re.compile(r"\W{0,4}(?:then|so|this|that|in (?:this|that) case|but then|it)\b", re.I)


@dataclass(frozen=True, slots=True)
class _Pair:
    earlier: int
    row: int
    shift: float
    """What is added to the log odds."""
    excuse: str
    """Why a conflict between the two would be no fault."""
    passage: str
    """The earlier sentence with those that lead up to the later one."""


class Contradiction(Property):
    """Scores a step by 1 less the highest probability that it conflicts with an earlier one."""

    def __init__(self, name: str, embeddings: Embeds, inference: Infers) -> None:
        super().__init__(name, embeddings)
        self.inference = inference

    def judge(self, readings: Sequence[TraceSentences]) -> Iterator[list[Verdict]]:
        plans = [list(_pairs(reading)) for reading in readings]
        asked = [
            (reading.sentences[pair.earlier].text, reading.sentences[pair.row].text, pair)
            for reading, steps in zip(readings, plans, strict=True)
            for pairs in steps
            for pair in pairs
        ]
        probabilities = iter(self._probabilities(asked))
        for reading, steps in zip(readings, plans, strict=True):
            yield [
                _verdict(reading, pairs, [next(probabilities) for _ in pairs]) for pairs in steps
            ]

    def _probabilities(self, asked: list[tuple[str, str, _Pair]]) -> list[float | None]:
        """The probability of each conflict. A fault must also hold in the pair's context."""
        relations = self.inference.relate([(earlier, later) for earlier, later, _ in asked])
        probabilities = [
            _probability(one[2], r) if r else None for one, r in zip(asked, relations, strict=True)
        ]
        faults = [
            i for i, c in enumerate(probabilities) if c and c > 0.5 and not asked[i][2].excuse
        ]
        again = self.inference.relate([(asked[i][2].passage, asked[i][1]) for i in faults])
        for i, relation in zip(faults, again, strict=True):
            probabilities[i] = (
                min(probabilities[i] or 0.0, relation.contradiction) if relation else None
            )
        return probabilities


def _pairs(reading: TraceSentences) -> Iterator[list[_Pair]]:
    cases, epochs = _cases(reading), _epochs(reading.trace)
    usable = [not (s.is_bare or s.role == Role.QUESTION) for s in reading.sentences]
    before = PROBLEM
    for step, written in enumerate(reading.trace.steps):
        pairs, is_correction = [], sentences.corrects(written.prose)
        for row in filter(usable.__getitem__, reading.rows(step)):
            for earlier, shift in _candidates(reading, row, before, usable):
                excuse = _excuse(reading, earlier, row, cases, epochs)
                around = sorted({earlier, *range(max(row - _CONTEXT, 0), row)})
                passage = " ".join(reading.sentences[r].text for r in around if usable[r])
                excuse = "it corrects that" if is_correction else excuse
                pairs.append(_Pair(earlier, row, shift, excuse, passage))
        for pair in pairs if is_correction else ():
            if reading.step_of[pair.earlier] != PROBLEM:
                usable[pair.earlier] = False
        if any(usable[row] for row in reading.rows(step)):
            before = step
        yield pairs


def _candidates(
    reading: TraceSentences, row: int, before: int, usable: list[bool]
) -> Iterator[tuple[int, float]]:
    """The nearest sentence of the step before and the nearest claim of all, each with its shift."""
    role = reading.sentences[row].role
    near = [
        one for one in reading.nearest(row, reading.rows(before), _CANDIDATES) if usable[one[0]]
    ]
    far = [
        (earlier, cosine)
        for earlier, cosine in reading.nearest(row, range(row), _CANDIDATES)
        if usable[earlier] and cosine >= _SAME_SUBJECT
        if reading.sentences[earlier].role == role == Role.CLAIM
    ]
    for earlier, cosine in dict(near[:1] + far[:1]).items():
        shift = _PER_COSINE * (cosine - _USUAL_COSINE)
        if reading.step_of[earlier] != before or before == PROBLEM:
            shift -= _FROM_AFAR
        if Role.PLAN in (role, reading.sentences[earlier].role):
            shift -= _FOR_A_PLAN
        yield earlier, shift


def _cases(reading: TraceSentences) -> list[int | None]:
    """For each sentence, the supposition under which it stands."""
    cases: list[int | None] = []
    for row, sentence in enumerate(reading.sentences):
        if reading.step_of[row] == PROBLEM:
            cases.append(None)
        elif sentence.role == Role.SUPPOSITION:
            cases.append(row)
        else:
            cases.append(cases[-1] if cases and _CARRIES_ON.match(sentence.text) else None)
    return cases


def _epochs(trace: Trace) -> dict[int, int]:
    """For each step, how many earlier ones had news from a tool or a user."""
    epochs, count = {PROBLEM: 0}, 0
    for index, step in enumerate(trace.steps):
        epochs[index] = count
        count += bool(step.replies or any(call.result for call in step.calls))
    return epochs


def _excuse(
    reading: TraceSentences, earlier: int, row: int, cases: list[int | None], epochs: dict[int, int]
) -> str:
    then, now = reading.step_of[earlier], reading.step_of[row]
    if cases[earlier] != cases[row]:
        return "one of them is under a supposition"
    if Role.PLAN in (reading.sentences[earlier].role, reading.sentences[row].role):
        return "one of them is only a plan"
    if have_other_subjects(reading.sentences[earlier], reading.sentences[row]):
        return "they are about different things"
    if then == PROBLEM:
        return ""
    if reading.trace.steps[then].speaker != reading.trace.steps[now].speaker:
        return "another speaker said that"
    return "a tool or a user has spoken since" if epochs[then] != epochs[now] else ""


def _verdict(reading: TraceSentences, pairs: list[_Pair], found: list[float | None]) -> Verdict:
    if not pairs:
        return nothing_to_check("it states nothing, or nothing was stated before it")
    if None in found:
        return too_long("two of its sentences are more than the inference model reads")
    probabilities = [probability or 0.0 for probability in found]
    weighed = [c / 2 if pair.excuse else c for pair, c in zip(pairs, probabilities, strict=True)]
    worst = max(range(len(pairs)), key=weighed.__getitem__)

    pair, score = pairs[worst], round(1 - weighed[worst], 6)
    if probabilities[worst] <= 0.5:
        return Verdict(score, reason=f"no conflict with {place(reading.step_of[pair.earlier])}")
    if pair.excuse:
        where = place(reading.step_of[pair.earlier])
        return Verdict(score, reason=f"it differs from {where}, but {pair.excuse}")
    evidence = tuple(
        Evidence(
            "contradiction",
            reading.sentences[p.row].span,
            reading.cite(p.earlier),
            reading.sentences[p.row].quoted,
        )
        for p, weight in zip(pairs, weighed, strict=True)
        if weight > 0.5
    )
    reason = f"{reading.sentences[pair.row].quoted} contradicts {reading.cite(pair.earlier)}"
    return Verdict(score, reason=reason, evidence=evidence)


def _probability(pair: _Pair, relation: Relation) -> float:
    odds = relation.contradiction * math.exp(pair.shift)
    return odds / (odds + 1 - relation.contradiction)


class ContradictionConfig(InferenceConfig):
    """`contradiction`."""

    def build(self, context: BuildContext) -> Contradiction:
        return Contradiction(self.name, *self._models(context))
