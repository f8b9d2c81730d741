"""`gold`: each step's likeness to the gold step that it stands for.

A missing gold step has no step of its own to score. So that a gap cannot pay, the step
next to the gap gets 0, which settles the minimum and the product, and the mean is held to what it
would be with a 0 for each missing step.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from misstep.core.contract import on_trace
from misstep.core.errors import ScorerError
from misstep.core.printable import counted, printable
from misstep.core.scorer import ScorerInfo
from misstep.core.trace import Step, Trace
from misstep.core.verdict import Abstention, Evidence, Verdict
from misstep.scorers.gold.alignment import (
    MEASURES,
    Link,
    Piece,
    align,
    calls_of,
    joined,
    likeness,
    unmatched_calls,
)

MAX_CHARS = 100_000
"""Of a trace, and of its gold trace."""
MAX_PAIRS = 20_000
"""Steps times gold steps."""

_FAULT_BELOW = 0.5
_REASON_CHARS, _EVIDENCE_CHARS = 100, 1_000
_NO_GOLD = "there is no gold trace to compare with; give its steps in a column named gold_steps"
_TOO_LONG = Verdict(
    None,
    abstention=Abstention.TOO_LONG,
    reason=f"too long: gold compares at most {MAX_PAIRS:,} pairs of steps, and {MAX_CHARS:,} "
    "characters on each side",
)


class Gold:
    def __init__(self, measure: str, name: str) -> None:
        self._measure = measure
        self.info = ScorerInfo(name, sees_later_steps=True, reads_references=True)

    def has_scores(self, trace: Trace) -> bool:
        """A trace that comes without its reference may yet have a gold trace."""
        return trace.reference is None or bool(_gold_steps(trace))

    def why_no_scores(self, trace: Trace) -> str:
        return f"scorer {self.info.name}{on_trace(trace)}: {_NO_GOLD}"

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        for trace in traces:
            if trace.reference is None:
                raise ScorerError(
                    f"scorer {self.info.name}{on_trace(trace)}: the trace came without a "
                    "reference, so there is no gold trace; `score` and `evaluate` pass one on"
                )
        return [self._score_one(trace) if trace.steps else [] for trace in traces]

    def _score_one(self, trace: Trace) -> list[Verdict]:
        sides = trace.steps, _gold_steps(trace)
        if not sides[1]:
            return [Verdict(None, reason=_NO_GOLD)] * len(trace.steps)
        longest = max(sum(len(step.text) for step in side) for side in sides)
        if longest > MAX_CHARS or len(sides[0]) * len(sides[1]) > MAX_PAIRS:
            return [_TOO_LONG] * len(trace.steps)
        offered = trace.tools or ()
        tools = {tool.name for tool in offered}
        tools |= {call.name for step in trace.steps for call in step.calls}
        own, gold = (
            [Piece.of(s.text, calls_of(s, tools, offered)) for s in side] for side in sides
        )
        links = align(own, gold, partial(likeness, measure=self._measure), is_open=trace.is_open)
        verdicts = [
            self._matched(trace.steps[i], link, joined(own, link.own), joined(gold, link.gold))
            if link.gold
            else _extra(trace.steps[i])
            for link in links
            for i in link.own
        ]
        return _with_gaps(verdicts, [link for link in links if not link.own], trace, gold)

    def _matched(self, step: Step, link: Link, own: Piece, gold: Piece) -> Verdict:
        parts = {name: likeness(own, gold, name) for name in MEASURES}
        which = _numbers("gold step", link.gold)
        if len(link.own) > 1:
            which += f", which is split over {_numbers('step', link.own)}"
        if link.likeness >= _FAULT_BELOW:
            return Verdict(link.likeness, reason=f"matches {which}", parts=parts)
        expected, found = _shown(gold), _shown(own)
        evidence = Evidence("different step", (0, len(step.text)), expected, found)
        if step.calls and gold.calls:
            made, wanted = unmatched_calls(own, gold)
            expected = _shown(replace(gold, calls=tuple(wanted))) if wanted else "no further call"
            names = {call.name for call in made}
            call = next((call for call in step.calls if call.name in names), step.calls[0])
            evidence = replace(evidence, span=call.span, expected=expected, tool=call.name)
        reason = f"differs from {which}: expected {printable(expected, _REASON_CHARS)}"
        return Verdict(link.likeness, reason=reason, evidence=(evidence,), parts=parts)


def _gold_steps(trace: Trace) -> list[Step]:
    texts = trace.reference.steps if trace.reference else None
    return [Step(text) for text in texts or () if text.strip()]


def _extra(step: Step) -> Verdict:
    found = printable(step.text, _EVIDENCE_CHARS)
    return Verdict(
        0.0,
        reason="extra step: the gold trace has none in its place",
        evidence=(Evidence("extra step", (0, len(step.text)), "no step", found),),
        parts=dict.fromkeys(MEASURES, 0.0),
    )


def _with_gaps(
    verdicts: list[Verdict], gaps: Sequence[Link], trace: Trace, gold: Sequence[Piece]
) -> list[Verdict]:
    count = len(verdicts)
    allowed = _total(verdicts) * count / (count + len(gaps))
    missing: dict[int, list[int]] = {}
    for gap in gaps:
        missing.setdefault(gap.own.start, []).append(gap.gold.start)
    for place, indices in missing.items():
        index, which = min(place, count - 1), _numbers("gold step", indices)
        edge = 0 if place < count else len(trace.steps[index].text)
        where = "before this step" if place < count else "at the end"
        reason = f"missing {which} {where}: {printable(_shown(gold[indices[0]]), _REASON_CHARS)}"
        evidence = [
            Evidence("missing step", (edge, edge), _shown(gold[i]), "no step") for i in indices
        ]
        verdicts[index] = replace(
            verdicts[index],
            score=0.0,
            reason=f"{reason}; {verdicts[index].reason}",
            evidence=(*evidence, *verdicts[index].evidence),
        )
    if not gaps or _total(verdicts) <= allowed:
        return verdicts
    share, note = allowed / _total(verdicts), f"lowered for {counted(len(gaps), 'missing step')}"
    return [
        replace(one, score=one.score * share, reason=f"{one.reason}; {note}") if one.score else one
        for one in verdicts
    ]


def _total(verdicts: Sequence[Verdict]) -> float:
    return sum(verdict.score or 0.0 for verdict in verdicts)


def _numbers(noun: str, indices: Sequence[int]) -> str:
    first, last = indices[0] + 1, indices[-1] + 1
    joint = "and" if len(indices) == 2 else "to"
    return f"{noun} {first}" if first == last else f"{noun}s {first} {joint} {last}"


def _shown(piece: Piece) -> str:
    return printable(", ".join(map(str, piece.calls)) or piece.text, _EVIDENCE_CHARS)
