"""`kind = "ensemble"`: one reward from several scorers, each of which stays visible.

By default a step's score is Σ w·s / Σ w, with each s brought to a common range. A part with
nothing to check is left out of both sums. One that abstains for another reason may hide a fault,
so it keeps its weight and earns nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from misstep.core.aggregation import UNFINISHED, UNVERIFIED, unit_score
from misstep.core.budget import current_meter
from misstep.core.contract import checked_info, checked_verdicts, likely_cost, verdicts_on
from misstep.core.failures import why_failed
from misstep.core.scorer import Meaning, Scorer, ScorerInfo
from misstep.core.stats import log_odds, logistic
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.scorers.combine.veto import Wrapper
from misstep.scorers.config import BuildContext, Number, ScorerConfig, Table, validated
from misstep.scorers.kinds import build_part

MAX_PARTS = 64
SPREAD = "spread"


@dataclass(frozen=True, slots=True)
class Share:
    name: str
    weight: float
    scorer: Scorer


@dataclass(frozen=True, slots=True)
class _Opinion:
    share: Share
    verdict: Verdict
    earned: float
    """In the common range."""

    @property
    def words(self) -> str:
        verdict = self.verdict
        if verdict.score is None:
            why = verdict.reason or str(verdict.abstention).replace("_", " ")
            return f"{self.share.name} abstained: {why}"
        return f"{self.share.name} {verdict.score:.2g}: {verdict.reason}".removesuffix(": ")


class Ensemble(Wrapper):
    def __init__(self, shares: Sequence[Share], rule: str = "mean", caution: float = 1.0) -> None:
        """Their scorers must have one meaning."""
        terms = " + ".join(f"{share.weight:g} × {share.scorer.info.name}" for share in shares)
        name = f"{rule}({terms})" if caution == 1 else f"{rule}({terms}; {caution:g})"
        meaning = shares[0].scorer.info.meaning
        super().__init__(name, [share.scorer for share in shares], meaning, common_range(meaning))
        self._shares, self._rule, self._caution = shares, rule, caution

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        by_share = [checked_verdicts(share.scorer, traces) for share in self._shares]
        return [
            [self._weigh(on_step) for on_step in zip(*on_trace, strict=True)]
            for on_trace in zip(*by_share, strict=True)
        ]

    def _weigh(self, verdicts: Sequence[Verdict]) -> Verdict:
        opinions = [
            _Opinion(share, verdict, self._earned(verdict.score, share.scorer.info))
            for share, verdict in zip(self._shares, verdicts, strict=True)
        ]
        counted = [o for o in opinions if o.verdict.abstention != Abstention.NOTHING_TO_CHECK]
        counted.sort(key=lambda one: one.share.weight * (one.earned - 1))  # the costliest first
        faults = [one for one in counted if one.earned < fmean(self.info.range)]
        score, lowering, parts = None, faults, _parts(opinions)
        if (abstention := _abstention(verdicts)) is None:
            score, parts[SPREAD] = self._combined(counted)
            are_faults = {one in faults for one in counted if one.verdict.score is not None}
            current_meter().ensemble.update(steps=1, disputed=len(are_faults) - 1)
            lowering = [one for one in counted if one in faults or one.earned < score]
        speaking = [one.verdict for one in (*lowering, *counted)]
        return Verdict(
            score,
            abstention=abstention,
            reason="; ".join(one.words for one in lowering),
            evidence=tuple(claim for one in lowering for claim in one.verdict.evidence),
            depends_on=tuple(sorted({step for one in verdicts for step in one.depends_on})),
            corrected_in=_corrected_in([one.verdict for one in faults]),
            parts=parts,
            critique=next((one.critique for one in speaking if one.critique), ""),
            suggestion=next((one.suggestion for one in speaking if one.suggestion), ""),
            failure=_failure(opinions, has_score=score is not None),
        )

    def _earned(self, score: float | None, info: ScorerInfo) -> float:
        return self.info.range[0] if score is None else in_common_range(score, info)

    def _combined(self, counted: Sequence[_Opinion]) -> tuple[float, float]:
        """The score, and the parts' weighted standard deviation."""
        earned, weights = [one.earned for one in counted], [one.share.weight for one in counted]
        (low, high), mean = self.info.range, fmean(earned, weights)
        spread = math.sqrt(fmean([(one - mean) ** 2 for one in earned], weights))
        if self._rule == "min" or min(earned) == max(earned):
            return min(earned), spread
        if self._rule == "mean-less-spread":
            return max(mean - self._caution * spread, low), spread
        if self._rule == "log-odds":
            odds = np.average(log_odds(earned, self.info.range), weights=weights)
            mean = low + (high - low) * float(logistic(np.asarray(odds)))
        return min(max(mean, min(earned)), max(earned)), spread  # rounding must stay in range


def common_range(meaning: Meaning) -> tuple[float, float]:
    return -1.0 if meaning == Meaning.PROGRESS else 0.0, 1.0


def in_common_range(score: float, info: ScorerInfo) -> float:
    if info.meaning != Meaning.PROGRESS:
        return unit_score(score, info.range)
    widest = max(map(abs, info.range))  # no progress must stay 0
    return score / widest if math.isfinite(widest) else math.tanh(score / 2)


def _abstention(verdicts: Sequence[Verdict]) -> Abstention | None:
    given = [verdict.abstention for verdict in verdicts]
    for gravest in (UNFINISHED, {None}, UNVERIFIED, {Abstention.NO_SCORE}):
        if found := [one for one in given if one in gravest]:
            return found[0]
    return Abstention.NOTHING_TO_CHECK


def _failure(opinions: Sequence[_Opinion], *, has_score: bool) -> str:
    """That of the first part which failed, since a score from the others would hide it."""
    for one in opinions:
        if why := why_failed(one.verdict) if has_score else one.verdict.failure:
            return f"{one.share.name}: {why}"
    return ""


def _corrected_in(faults: Sequence[Verdict]) -> int | None:
    """A corrected step does not count, which must not excuse what another part found in it."""
    later = [fault.corrected_in for fault in faults if fault.corrected_in is not None]
    return max(later, default=None) if len(later) == len(faults) else None


def _parts(opinions: Sequence[_Opinion]) -> dict[str, float | None]:
    parts = {one.share.name: one.verdict.score for one in opinions}
    for one in opinions:
        for name, score in one.verdict.parts.items():
            parts.setdefault(f"{one.share.name}.{name}", score)
    return parts


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    scorer: Table
    weight: float = Field(default=1.0, gt=0, le=1e6)
    name: str | None = Field(default=None, min_length=1, max_length=200)


class EnsembleConfig(ScorerConfig):
    parts: list[Any] = Field(min_length=1, max_length=MAX_PARTS)
    rule: Literal["mean", "min", "mean-less-spread", "log-odds"] = "mean"
    caution: float = Field(default=1.0, ge=0, le=100)

    def build(self, site: BuildContext) -> Scorer:
        if "caution" in self.model_fields_set and self.rule != "mean-less-spread":
            raise site.error("caution", 'goes with rule = "mean-less-spread"')
        shares: list[Share] = []
        for number, table in enumerate(self.parts, 1):
            key = f"parts[{number}]"
            if not isinstance(table, dict):
                raise site.error(key, 'must be a table, like {scorer = {kind = "checks"}}')
            entry = validated(_Entry, table, site.inside(key))
            scorer = build_part(entry.scorer, site.inside(f"{key}.scorer"))
            name, meaning = entry.name or entry.scorer["kind"], checked_info(scorer).meaning
            if name == SPREAD:
                raise site.error(f"{key}.name", f"{name!r} is the parts' disagreement; use another")
            if any(share.name == name for share in shares):
                raise site.error(f"{key}.name", f"{name!r} came before; give this part another")
            if shares and (first := shares[0].scorer.info.meaning) != meaning:
                raise site.error(
                    key,
                    f"an ensemble cannot mix meanings: {shares[0].name} scores {first}, "
                    f"but {name} scores {meaning}",
                )
            shares.append(Share(name, entry.weight, scorer))
        return Ensemble(shares, self.rule, self.caution)


# MERGED, fold this into the docstring or drop it:
# `kind = "escalate"`: ask a costly scorer only where a cheap one is unsure.


class Escalation(Wrapper):
    def __init__(self, cheap: Scorer, costly: Scorer, unsure: tuple[float, float]) -> None:
        name = f"{cheap.info.name}, or {costly.info.name} from {unsure[0]:g} to {unsure[1]:g}"
        meaning = cheap.info.meaning
        super().__init__(name, [cheap, costly], meaning, common_range(meaning))
        self._cheap, self._costly, self._unsure = cheap, costly, unsure

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        first = checked_verdicts(self._cheap, traces)
        doubts = [[i for i, one in enumerate(on) if self._is_unsure(one)] for on in first]
        asked = [number for number, steps in enumerate(doubts) if steps]
        meter, wanted = current_meter(), [doubts[number] for number in asked]
        in_full, before = likely_cost(self._costly, traces).calls, meter.spent.calls
        replies = verdicts_on(self._costly, [traces[number] for number in asked], wanted)
        second = dict(zip(asked, replies, strict=True))
        meter.escalation.update(
            traces=len(traces),
            traces_asked=len(asked),
            steps=sum(map(len, first)),
            steps_unsure=sum(map(len, wanted)),
            calls_saved=max(in_full - (meter.spent.calls - before), 0),
        )
        return [
            [self._decide(one, second.get(number, {}).get(i)) for i, one in enumerate(verdicts)]
            for number, verdicts in enumerate(first)
        ]

    def _is_unsure(self, verdict: Verdict) -> bool:
        low, high = self._unsure
        return verdict.score is None or low <= self._scaled(verdict.score, self._cheap) <= high

    def _scaled(self, score: float, scorer: Scorer) -> float:
        return in_common_range(score, scorer.info)

    def _decide(self, cheap: Verdict, costly: Verdict | None) -> Verdict:
        parts = {**cheap.parts, "cheap": cheap.score}
        decided, by = cheap, self._cheap
        if costly is not None:
            parts |= {**costly.parts, "costly": costly.score}
            # A step that is too long for the second opinion must not be spared it.
            if costly.score is not None or cheap.score is None or costly.abstention in UNFINISHED:
                decided, by = costly, self._costly
            if decided is cheap:
                decided = replace(cheap, failure=why_failed(costly) or cheap.failure)
            elif costly.score is None and not why_failed(costly):
                decided = replace(costly, failure=why_failed(cheap))
        score = None if decided.score is None else self._scaled(decided.score, by)
        depends_on = tuple(sorted({*cheap.depends_on, *decided.depends_on}))
        return replace(decided, score=score, parts=parts, depends_on=depends_on)


class EscalateConfig(ScorerConfig):
    cheap: Table
    costly: Table
    unsure: tuple[Number, Number] | None = None

    def build(self, site: BuildContext) -> Scorer:
        cheap = build_part(self.cheap, site.inside("cheap"))
        costly = build_part(self.costly, site.inside("costly"))
        meaning, other = checked_info(cheap).meaning, checked_info(costly).meaning
        if meaning != other:
            raise site.error("costly", f"scores {other}, but the cheap scorer scores {meaning}")
        low, high = common_range(meaning)
        unsure = self.unsure or ((-0.6, 0.6) if meaning == Meaning.PROGRESS else (0.2, 0.8))
        if not low <= unsure[0] <= unsure[1] <= high:
            raise site.error("unsure", f"must be [LOW, HIGH], within {low:g} to {high:g}")
        return Escalation(cheap, costly, unsure)
