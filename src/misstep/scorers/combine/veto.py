"""`kind = "veto"`: checks or rules that can only lower another scorer's score.

Checks refute but rarely confirm: right arithmetic on the wrong quantities is a wrong step. So a
fault that they find overrides the learned score, and a claim that held changes nothing. The user's
rules veto in the same way, but they bind a scorer of any meaning.

`Wrapper`, the base of every scorer that is made of others, is here too.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from misstep.core import (
    UNFINISHED,
    BaseScorer,
    Cost,
    Meaning,
    Scorer,
    ScorerInfo,
    Trace,
    UsageError,
    Verdict,
    adapted,
    checked_verdicts,
    choose_threshold,
    why_failed,
)
from misstep.scorers.config import BuildContext, ScorerConfig
from misstep.scorers.loaded import LoadedScorer, NestedScorer, build_nested


class Wrapper(BaseScorer):
    """A scorer that is made of others, and passes their optional members on."""

    def __init__(
        self, name: str, inner: Sequence[Scorer], meaning: Meaning, bounds: tuple[float, float]
    ) -> None:
        """All that changes scores belongs in `name`, which rows record and resuming compares."""
        self._inner = list(map(adapted, inner))
        self.takes_batches = all(scorer.takes_batches for scorer in self._inner)
        infos = [scorer.info for scorer in self._inner]
        self.info = ScorerInfo(
            name,
            meaning=meaning,
            range=bounds,
            sees_later_steps=any(info.sees_later_steps for info in infos),
            reads_references=any(info.reads_references for info in infos),
        )

    def why_no_scores(self, trace: Trace) -> str | None:
        return next(filter(None, (scorer.why_no_scores(trace) for scorer in self._inner)), None)

    @property
    def may_refuse(self) -> bool:
        return any(scorer.may_refuse for scorer in self._inner)

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        return sum((scorer.likely_cost(traces) for scorer in self._inner), Cost())

    def with_cells(self, trace: Trace, row: Mapping[str, Any], /) -> Trace:
        for scorer in self._inner:
            trace = scorer.with_cells(trace, row)
        return trace


class Veto(Wrapper):
    """The verdicts of `scorer`, but the lowest score wherever `by` finds a fault."""

    def __init__(self, scorer: Scorer, *, by: Scorer) -> None:
        self.scorer, self._by = adapted(scorer), adapted(by)
        learned, checks = self.scorer.info, self._by.info
        if learned.meaning != checks.meaning and not self._by.is_binding:
            raise UsageError(
                f"a veto cannot mix meanings: {checks.name} scores {checks.meaning}, "
                f"but {learned.name} scores {learned.meaning}"
            )
        if not math.isfinite(learned.range[0]):
            raise UsageError(f"a veto gives the lowest score, but {learned.name} declares none")
        name = f"{learned.name} vetoed by {checks.name}"
        super().__init__(name, [self.scorer, self._by], learned.meaning, learned.range)
        self._learned_name = learned.name
        self._check_name = checks.name if checks.name != learned.name else f"{checks.name} (veto)"
        self._learned_threshold = choose_threshold(learned)
        self._check_threshold = choose_threshold(checks)

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        learned = checked_verdicts(self.scorer, traces)
        checks = checked_verdicts(self._by, traces)
        return [self._verdicts(*pair) for pair in zip(learned, checks, strict=True)]

    def _verdicts(self, learned: Sequence[Verdict], checks: Sequence[Verdict]) -> list[Verdict]:
        verdicts = [self._combine(*pair) for pair in zip(learned, checks, strict=True)]
        if not self._by.is_binding or self.info.meaning != Meaning.VALUE:
            return verdicts
        # A trace's value is read off its last step, and is lost with the first breach.
        breach = next((i for i, check in enumerate(checks) if check.score == 0), None)
        if breach is not None and checks[-1].score != 0:
            lost = Verdict(0.0, reason=f"step {breach + 1} {checks[breach].reason}")
            last, decided = verdicts[-1], self._decide(learned[-1], lost)
            verdicts[-1] = replace(decided, parts=last.parts, failure=last.failure)
        return verdicts

    def _combine(self, learned: Verdict, check: Verdict) -> Verdict:
        own = {self._learned_name: learned.score, self._check_name: check.score}
        decided = self._decide(learned, check)
        hidden = "" if decided.abstention == learned.abstention else why_failed(learned)
        return replace(
            decided,
            parts={**learned.parts, **check.parts, **own},
            critique=decided.critique or learned.critique,
            suggestion=decided.suggestion or learned.suggestion,
            failure=decided.failure or learned.failure or check.failure or hidden,
        )

    def _decide(self, learned: Verdict, check: Verdict) -> Verdict:
        doubted = learned.score is not None and learned.score < self._learned_threshold
        if check.score is not None and check.score < self._check_threshold:
            if check.corrected_in is not None and learned.abstention in UNFINISHED:
                return learned  # a corrected fault must not give a half-read trace a score
            if self._by.is_binding and doubted and learned.evidence:  # an audit needs both
                reason = f"{check.reason}; {learned.reason}"
                check = replace(check, reason=reason, evidence=check.evidence + learned.evidence)
            return replace(check, score=float(self.info.range[0]))
        stands = doubted and not (self._by.is_binding and learned.corrected_in is not None)
        if check.abstention in UNFINISHED and not stands:
            return check  # or padding a step past the checks' limit would escape the veto
        if check.depends_on:
            depends_on = tuple(sorted({*learned.depends_on, *check.depends_on}))
            return replace(learned, depends_on=depends_on, reason=learned.reason or check.reason)
        return learned


class VetoConfig(ScorerConfig):
    """`kind = "veto"`. It keeps the aggregate and the threshold of the scorer under it."""

    scorer: NestedScorer
    """The scorer whose scores may be lowered."""
    by: NestedScorer = Field(default={"kind": "checks"}, validate_default=True)
    """The scorer whose faults lower them."""

    def build(self, context: BuildContext) -> LoadedScorer:
        scorer, by = build_nested(self.scorer, context), build_nested(self.by, context)
        return replace(scorer, scorer=Veto(scorer.scorer, by=by.scorer))
