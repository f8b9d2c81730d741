"""`coherence`: whether a step keeps to the subject of what came just before it."""

import re
from collections.abc import Iterator, Sequence

from misstep.core.verdict import Evidence, Verdict
from misstep.scorers.properties.base import (
    PROBLEM,
    Property,
    Reading,
    nothing_to_check,
    place,
    rounded,
)
from misstep.scorers.properties.premises import Library
from misstep.scorers.properties.sentences import Role, ramp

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


class Coherence(Property):
    def judge(self, readings: Sequence[Reading]) -> Iterator[Iterator[Verdict]]:
        return map(self._judge, readings)

    def _judge(self, reading: Reading) -> Iterator[Verdict]:
        before, received = PROBLEM, Library(self.embeddings)
        for index, step in enumerate(reading.trace.steps):
            if not reading.rows(index):
                yield nothing_to_check("it says nothing")
            else:
                yield _verdict(reading, index, before, received)
                before, received = index, Library(self.embeddings)
            received.add_replies(step, index)


def _verdict(reading: Reading, step: int, before: int, received: Library) -> Verdict:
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
    reading: Reading, row: int, before: int, received: Library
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
