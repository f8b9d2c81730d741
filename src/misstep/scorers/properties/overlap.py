"""`coherence` and `redundancy`: too little, and too much, overlap with what came before.

Coherence asks whether a step keeps to the subject of what came just before it.

Redundancy asks how much of a step says or works out again what earlier steps have. Only two things
are faults: saying the same again, and setting out to redo work that then gives no new value. Weaker
signs order the other steps, and keep them at 0.5 or above.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from misstep.core import Evidence, Verdict
from misstep.data.answers import marked_answer
from misstep.scorers.config import BuildContext
from misstep.scorers.properties.base import (
    PROBLEM,
    EmbeddingConfig,
    Property,
    TraceSentences,
    nothing_to_check,
    place,
    rounded,
)
from misstep.scorers.properties.circularity import draws_a_conclusion
from misstep.scorers.properties.premises import PremiseIndex
from misstep.scorers.properties.sentences import (
    SAME,
    Role,
    Sentence,
    adds_to,
    checks,
    corrects,
    ramp,
    repeats,
)

_CLOSE = 0.5
"""The cosine that scores 1. Half of it scores 0.5."""
_RETURN = 0.8
"""Turning back to the problem, as to its next part, counts for a little less than carrying on."""
_SHARED_VALUE = 0.3
"""As a cosine. Embeddings of bare formulas are far apart, though one takes up the other's value."""
_POINTS_BACK = re.compile(
    r"\b(?:this|these|those|the) (?:problem|question|solution|result|equation|answer|value)s?\b",
    re.I,
)
_CANDIDATES = 5
_UNRELATED, _RELATED, _IDENTICAL = 0.2, 0.5, 0.95
"""Cosines."""


class Coherence(Property):
    """Scores a step by its similarity to the step before, the problem or what a tool returned."""

    def judge(self, readings: Sequence[TraceSentences]) -> Iterator[Iterator[Verdict]]:
        return map(self._judge, readings)

    def _judge(self, reading: TraceSentences) -> Iterator[Verdict]:
        before, received = PROBLEM, PremiseIndex(self.embeddings)
        for index, step in enumerate(reading.trace.steps):
            if not reading.rows(index):
                yield nothing_to_check("it says nothing")
            else:
                yield _coherence_verdict(reading, index, before, received)
                before, received = index, PremiseIndex(self.embeddings)
            received.add_replies(step, index)


def _coherence_verdict(
    reading: TraceSentences, step: int, before: int, received: PremiseIndex
) -> Verdict:
    links = [link for row in reading.rows(step) for link in _links(reading, row, before, received)]
    if not links:
        return nothing_to_check("nothing comes before it")
    closeness, where = max(links, key=lambda link: link[0])
    score = rounded(ramp(closeness, 0, _CLOSE))
    if score >= 0.5:
        return Verdict(score, reason=f"it keeps to the subject of {where}")
    sentences = [reading.sentences[row] for row in reading.rows(step)]
    if all(sentence.is_bare for sentence in sentences):
        return nothing_to_check("a bare answer or heading has no subject")
    others = place(before) if before == PROBLEM else f"{place(before)} or the problem"
    span = (sentences[0].span[0], sentences[-1].span[1])
    return Verdict(
        score,
        reason=f"changes the subject: {sentences[0].quoted} has little to do with {others}",
        evidence=(Evidence("coherence", span, f"the subject of {others}", "another subject"),),
    )


def _links(
    reading: TraceSentences, row: int, before: int, received: PremiseIndex
) -> Iterator[tuple[float, str]]:
    sentence = reading.sentences[row]
    for step, weight in ((before, 1.0), (PROBLEM, _RETURN)):
        for _, cosine in reading.nearest(row, reading.rows(step), 1):
            yield weight * cosine, place(step)
    if any(
        sentence.terms.numbers & reading.sentences[r].terms.numbers for r in reading.rows(before)
    ):
        yield _SHARED_VALUE, place(before)
    if sentence.role != Role.CLAIM and _POINTS_BACK.search(sentence.text):
        yield _SHARED_VALUE, place(before)
    for premise, cosine in received.search(sentence.text, 1):
        yield cosine, premise.source


class CoherenceConfig(EmbeddingConfig):
    """`coherence`."""

    def build(self, context: BuildContext) -> Coherence:
        return Coherence(self.name, self._embeddings(context, self.model, self.dtype))


@dataclass(frozen=True, slots=True)
class _Overlap:
    """How far one sentence is covered by an earlier one."""

    share: float
    row: int
    earlier: int
    verb: str


class Redundancy(Property):
    """Scores a step by the share of it that no earlier step covers."""

    def judge(self, readings: Sequence[TraceSentences]) -> Iterator[Iterator[Verdict]]:
        return map(_redundancy_verdicts, readings)


def _redundancy_verdicts(reading: TraceSentences) -> Iterator[Verdict]:
    known = _values([reading.sentences[row] for row in reading.rows(PROBLEM)])
    checking, answered = 0.0, False
    for step, written in enumerate(reading.trace.steps):
        rows, prose = reading.rows(step), written.prose
        if not rows:
            yield nothing_to_check("it says nothing")
            continue
        is_first_answer = not answered and marked_answer(prose) is not None
        answered |= is_first_answer
        checking /= 2  # the work of a check often runs on into the next steps
        redoing, overlaps = False, []
        for row in rows:
            text = reading.sentences[row].text
            redoing |= repeats(text)
            checking = 1.0 if redoing or checks(text) else checking
            if overlap := _overlap(reading, row, known, checking, redoing):
                overlaps.append(overlap)
        values = _values([reading.sentences[row] for row in rows])
        if corrects(prose) and (values - known or not all(o.share > 0.5 for o in overlaps)):
            checking = 0.0
            yield Verdict(1.0, reason="it corrects an earlier step")
        else:
            is_productive = any(reading.sentences[row].terms.numbers - known for row in rows)
            yield _redundancy_verdict(reading, overlaps, is_first_answer, is_productive)
        known |= values


def _values(sentences: list[Sentence]) -> set[str]:
    return {value for s in sentences for value in s.terms.numbers | s.terms.formulas}


def _overlap(
    reading: TraceSentences, row: int, known: set[str], checking: float, redoing: bool
) -> _Overlap | None:
    sentence = reading.sentences[row]
    before = range(reading.rows(PROBLEM).stop, reading.rows(reading.step_of[row]).start)
    values = _values([sentence])
    reused = len(values & known) / (len(values) + 0.5)
    found = []
    for earlier, cosine in reading.nearest(row, before, _CANDIDATES):
        other = reading.sentences[earlier]
        resemblance = (ramp(cosine, _UNRELATED, SAME) + reused) / 2
        # To state what was only planned, asked or supposed is progress.
        is_covered = other.role in (Role.CLAIM, sentence.role) and not adds_to(sentence, other)
        if is_covered and cosine > SAME:
            share = 0.5 + 0.5 * ramp(cosine, SAME, _IDENTICAL)
        else:
            share = resemblance * (0.15 if draws_a_conclusion(sentence) else 0.3)
        found.append(_Overlap(share, row, earlier, "repeats"))
        share = checking * (0.3 + 0.2 * resemblance)
        if redoing and sentence.terms.numbers <= known:
            share += 0.4 * ramp(cosine, _UNRELATED, SAME) * (cosine >= _RELATED)
        found.append(_Overlap(share, row, earlier, "goes back over"))
    return max(found, key=lambda overlap: overlap.share, default=None)


def _redundancy_verdict(
    reading: TraceSentences, overlaps: list[_Overlap], is_first_answer: bool, is_productive: bool
) -> Verdict:
    if not overlaps:
        return Verdict(1.0, reason="no step comes before it")
    sizes = [len(reading.sentences[overlap.row].text) for overlap in overlaps]
    share = sum(o.share * size for o, size in zip(overlaps, sizes, strict=True)) / sum(sizes)
    if is_productive:  # one new number must not excuse a long copy
        share *= 0.7
    if is_first_answer:
        return Verdict(rounded(1 - share / 2), reason="it gives the answer")
    worst = max(overlaps, key=lambda overlap: overlap.share)
    if (score := rounded(1 - share)) >= 0.5:
        nearest = place(reading.step_of[worst.earlier])
        return Verdict(score, reason=f"it adds to {nearest}, which is the nearest")
    evidence = tuple(
        Evidence(
            "redundancy", reading.sentences[o.row].span, "something new", reading.cite(o.earlier)
        )
        for o in overlaps
        if o.share > 0.5
    )
    return Verdict(score, reason=f"{worst.verb} {reading.cite(worst.earlier)}", evidence=evidence)


class RedundancyConfig(EmbeddingConfig):
    """`redundancy`."""

    def build(self, context: BuildContext) -> Redundancy:
        return Redundancy(self.name, self._embeddings(context, self.model, self.dtype))
