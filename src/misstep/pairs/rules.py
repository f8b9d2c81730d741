"""Which of two rivals is preferred, if either is.

Confidence follows RLSF (arXiv 2507.21931), as its first author's library pairs decodings: a trace
is preferred to any less confident one, if its own confidence is at least 0.9. There, confidence
is computed on the answer's tokens and is 0 without an answer. Here it is read from the row, and a
trace without one is left out.
"""

import math
from dataclasses import dataclass

from misstep.core.errors import UsageError
from misstep.pairs.standing import Standing

LEVELS = ("trace", "step")
DECIDERS = ("both", "score", "correct", "confidence")
FORMATS = ("auto", "text", "chat")
_MARGIN = 0.1
_MIN_CONFIDENCE = 0.9


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    level: str = "trace"
    by: str = "both"
    margin: float | None = None
    confidence_column: str | None = None
    min_confidence: float | None = None
    pairs_per_problem: int = 16
    seed: int = 0
    format: str = "auto"

    def __post_init__(self) -> None:
        for flag, name, names in (
            ("level", self.level, LEVELS),
            ("rank-by", self.by, DECIDERS),
            ("format", self.format, FORMATS),
        ):
            if name not in names:
                raise UsageError(f"unknown --{flag} {name!r}; use one of {', '.join(names)}")
        if self.margin is not None and not 0 <= self.margin < math.inf:
            raise UsageError(f"--margin must be a number from 0 up, not {self.margin:g}")
        if self.margin is not None and self.by == "correct":
            raise UsageError(
                "--margin is a gap between scores, which --rank-by correct does not read"
            )
        if self.by != "confidence":
            if self.confidence_column is not None or self.min_confidence is not None:
                raise UsageError(
                    "--confidence-column and --min-confidence go with --rank-by confidence"
                )
        elif self.level == "step":
            raise UsageError("a confidence is that of a whole trace; leave out --level step")
        elif self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise UsageError(f"--min-confidence is from 0 to 1, not {self.min_confidence:g}")

    @property
    def reads_scores(self) -> bool:
        return self.by != "correct" and self.confidence_column is None

    @property
    def reads_answers(self) -> bool:
        return self.by in ("both", "correct")

    def decider(self, chosen: Standing, rejected: Standing) -> str | None:
        """What prefers the first to the second: `correct`, `score` or `confidence`."""
        if self.reads_answers:
            if chosen.correct and rejected.correct is False:
                return "correct"
            if chosen.correct is False or (rejected.correct and not chosen.correct):
                return None
        if self.by == "correct" or not self.leads(chosen, rejected):
            return None
        return "confidence" if self.by == "confidence" else "score"

    def leads(self, one: Standing, other: Standing) -> bool:
        if one.as_chosen is None or other.as_rejected is None:
            return False
        margin = _MARGIN
        if self.by == "confidence":
            margin = 0.0
            least = _MIN_CONFIDENCE if self.min_confidence is None else self.min_confidence
            if one.as_chosen < least:
                return False
        margin = margin if self.margin is None else self.margin
        gap = one.as_chosen - other.as_rejected
        return gap > 0 and (gap >= margin or math.isclose(gap, margin))  # 0.7 - 0.6 < 0.1
