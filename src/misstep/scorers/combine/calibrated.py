"""`kind = "calibrated"`: a scorer's numbers as probabilities that the step is good."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field

from misstep.core import (
    MAX_SLOPE,
    Curve,
    Meaning,
    Polyline,
    Scorer,
    Sigmoid,
    Trace,
    Verdict,
    checked_info,
    checked_verdicts,
    log_odds,
)
from misstep.scorers.combine.veto import Wrapper
from misstep.scorers.config import BuildContext, ScorerConfig
from misstep.scorers.loaded import NestedScorer, build_nested

_Finite = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_KEYS = {"temperature": {"temperature"}, "platt": {"slope", "intercept"}, "isotonic": {"points"}}


class Calibrated(Wrapper):
    """A scorer whose scores pass through a fitted curve. `parts` keeps the raw ones."""

    def __init__(self, scorer: Scorer, curve: Curve) -> None:
        info = checked_info(scorer)
        fingerprint = hashlib.sha256(repr(curve).encode()).hexdigest()[:8]
        meaning = Meaning.VALIDITY if info.meaning == Meaning.PROGRESS else info.meaning
        super().__init__(f"calibrated({info.name}; {fingerprint})", [scorer], meaning, (0.0, 1.0))
        self._scorer, self._curve = scorer, curve

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [list(map(self._scaled, one)) for one in checked_verdicts(self._scorer, traces)]

    def _scaled(self, verdict: Verdict) -> Verdict:
        if verdict.score is None:
            return verdict
        probability = float(self._curve(log_odds(verdict.score, self._scorer.info.range)))
        parts = {**verdict.parts, "uncalibrated": verdict.score}
        return replace(verdict, score=probability, parts=parts)


class CalibratedConfig(ScorerConfig):
    """`kind = "calibrated"`, as `calibrate` writes it. A curve takes a score's log-odds."""

    scorer: NestedScorer
    """The scorer whose scores are turned into probabilities."""
    method: Literal["temperature", "platt", "isotonic"]
    """The kind of curve: `temperature`, `platt` or `isotonic`."""
    temperature: _Finite = Field(default=1.0, ge=1 / MAX_SLOPE)
    """For `temperature`: what the log-odds are divided by."""
    slope: _Finite = Field(default=1.0, gt=0)
    """For `platt`: what the log-odds are multiplied by."""
    intercept: _Finite = 0.0
    """For `platt`: what is then added to them."""
    points: list[tuple[_Finite, _Finite]] = Field(default_factory=list, min_length=1)
    """For `isotonic`: rising pairs of log-odds and probability, joined by straight lines."""

    def check(self, context: BuildContext) -> None:
        given, needed = self.model_fields_set - {"kind", "scorer", "method"}, _KEYS[self.method]
        if stray := given - needed:
            raise context.error(min(stray), f"does not go with the method {self.method!r}")
        if missing := needed - given:
            raise context.error(min(missing), f"missing; the method {self.method!r} needs it")
        rises = all(a[0] < b[0] and a[1] <= b[1] for a, b in pairwise(self.points))
        if not rises or not all(0 <= probability <= 1 for _, probability in self.points):
            raise context.error(
                "points", "must be rising pairs of log-odds and a probability from 0 to 1"
            )

    def build(self, context: BuildContext) -> Calibrated:
        return Calibrated(build_nested(self.scorer, context).scorer, self._curve())

    def _curve(self) -> Curve:
        if self.method == "isotonic":
            return Polyline(self.points)
        return Sigmoid(self.slope / self.temperature, self.intercept)
