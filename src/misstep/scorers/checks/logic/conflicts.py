"""Claims that cannot all be true, and how that is put to the reader."""

from dataclasses import dataclass

from misstep.core.maths.display import shorten
from misstep.core.verdict import Evidence, Verdict
from misstep.scorers.checks.logic.claims import PROBLEM, LogicClaim

KIND = "contradiction"
_MAX_QUOTED = 6
_MAX_EVIDENCE = 20


@dataclass(slots=True, eq=False)
class Conflict:
    claim: LogicClaim
    """The last of them, which is blamed."""
    others: list[LogicClaim]
    corrected_in: int | None = None

    @property
    def steps(self) -> set[int]:
        return {claim.step for claim in (self.claim, *self.others)} - {PROBLEM}


def verdict_on(conflicts: list[Conflict]) -> Verdict:
    """For the conflicts that one step ends."""
    ordered = sorted(conflicts, key=lambda one: (one.corrected_in is not None, len(one.steps)))
    by_span: dict[tuple[int, int], Conflict] = {}
    for conflict in ordered:
        by_span.setdefault(conflict.claim.span, conflict)
    corrections = [one.corrected_in for one in by_span.values() if one.corrected_in is not None]
    return Verdict(
        0.0,
        reason=_reason([*ordered[0].others, ordered[0].claim]),
        evidence=tuple(
            Evidence(KIND, span, f"agreement with {_cited(one.others)}", shorten(one.claim.text))
            for span, one in list(by_span.items())[:_MAX_EVIDENCE]
        ),
        corrected_in=max(corrections) if len(corrections) == len(by_span) else None,
    )


def _reason(claims: list[LogicClaim]) -> str:
    count = len({claim.step for claim in claims})
    if count == 1:
        return f"{_cited(claims)} contradicts itself"
    return f"{_cited(claims)} cannot {'both' if count == 2 else 'all'} be true"


def _cited(claims: list[LogicClaim]) -> str:
    """Such as `the problem (A > B) and step 2 (B > C)`."""
    quotes: dict[int, dict[str, None]] = {}
    for claim in sorted(claims, key=lambda claim: (claim.step, claim.span)):
        quotes.setdefault(claim.step, {})[shorten(claim.text)] = None
    *earlier, last = (
        ("the problem" if step == PROBLEM else f"step {step + 1}")
        + (f" ({'; '.join(texts)})" if len(quotes) <= _MAX_QUOTED else "")
        for step, texts in quotes.items()
    )
    return f"{', '.join(earlier)} and {last}" if earlier else last
