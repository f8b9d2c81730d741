"""Scorers that weigh several opinions on a common range: ensembles, and escalation.

In an ensemble a step's score is by default Σ w·s / Σ w. A part with nothing to check is left out of
both sums. One that abstains for another reason may hide a fault, so it keeps its weight and earns
nothing. Escalation asks a costly scorer only where a cheap one is unsure.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from misstep.core import (
    UNFINISHED,
    UNVERIFIED,
    Abstention,
    Meaning,
    Scorer,
    ScorerInfo,
    Trace,
    Verdict,
    checked_verdicts,
    current_meter,
    log_odds,
    logistic,
    unit_score,
    why_failed,
)
from misstep.scorers.combine.veto import Wrapper
from misstep.scorers.config import BuildContext, Number, ScorerConfig, validated
from misstep.scorers.loaded import NestedScorer, build_nested

_Rule = Literal["mean", "min", "mean-less-spread", "log-odds"]
RULES: tuple[str, ...] = get_args(_Rule)
MAX_PARTS = 64
SPREAD = "spread"
"""The key in a step's `parts` of the members' weighted standard deviation."""


@dataclass(frozen=True, slots=True)
class EnsembleMember:
    """A scorer in an ensemble, with its name and weight there."""

    name: str
    weight: float
    scorer: Scorer


@dataclass(frozen=True, slots=True)
class _Opinion:
    member: EnsembleMember
    verdict: Verdict
    earned: float
    """In the common range."""

    @property
    def words(self) -> str:
        verdict = self.verdict
        if verdict.score is None:
            why = verdict.reason or str(verdict.abstention).replace("_", " ")
            return f"{self.member.name} abstained: {why}"
        return f"{self.member.name} {verdict.score:.2g}: {verdict.reason}".removesuffix(": ")


class Ensemble(Wrapper):
    """One score from several scorers of one meaning, each of which stays visible in `parts`."""

    def __init__(
        self, members: Sequence[EnsembleMember], rule: str = "mean", caution: float = 1.0
    ) -> None:
        terms = " + ".join(f"{member.weight:g} × {member.scorer.info.name}" for member in members)
        name = f"{rule}({terms})" if caution == 1 else f"{rule}({terms}; {caution:g})"
        meaning = members[0].scorer.info.meaning
        super().__init__(
            name, [member.scorer for member in members], meaning, common_range(meaning)
        )
        self._members, self._rule, self._caution = members, rule, caution

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        by_member = [checked_verdicts(member.scorer, traces) for member in self._members]
        return [
            [self._weigh(on_step) for on_step in zip(*on_trace, strict=True)]
            for on_trace in zip(*by_member, strict=True)
        ]

    def _weigh(self, verdicts: Sequence[Verdict]) -> Verdict:
        opinions = [
            _Opinion(member, verdict, self._earned(verdict.score, member.scorer.info))
            for member, verdict in zip(self._members, verdicts, strict=True)
        ]
        counted = [o for o in opinions if o.verdict.abstention != Abstention.NOTHING_TO_CHECK]
        counted.sort(key=lambda one: one.member.weight * (one.earned - 1))  # the costliest first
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
        earned, weights = [one.earned for one in counted], [one.member.weight for one in counted]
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
    """The range on which scorers of this meaning are compared."""
    return -1.0 if meaning == Meaning.PROGRESS else 0.0, 1.0


def in_common_range(score: float, info: ScorerInfo) -> float:
    """`score` brought from its scorer's range to the common one."""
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
    """The failure of the first part that failed, since a score from the others would hide it."""
    for one in opinions:
        if why := why_failed(one.verdict) if has_score else one.verdict.failure:
            return f"{one.member.name}: {why}"
    return ""


def _corrected_in(faults: Sequence[Verdict]) -> int | None:
    """The step by which every part's fault is corrected; None if any of them stands."""
    later = [fault.corrected_in for fault in faults if fault.corrected_in is not None]
    return max(later, default=None) if len(later) == len(faults) else None


def _parts(opinions: Sequence[_Opinion]) -> dict[str, float | None]:
    parts = {one.member.name: one.verdict.score for one in opinions}
    for one in opinions:
        for name, score in one.verdict.parts.items():
            parts.setdefault(f"{one.member.name}.{name}", score)
    return parts


class EnsemblePart(BaseModel):
    """An entry of an ensemble's `parts`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    scorer: NestedScorer
    """The scorer's table."""
    weight: float = Field(default=1.0, gt=0, le=1e6)
    """Its weight, above 0."""
    name: str | None = Field(default=None, min_length=1, max_length=200)
    """Its key in a step's `parts`, which must be unique. The default is the scorer's kind."""


class EnsembleConfig(ScorerConfig):
    """`kind = "ensemble"`."""

    parts: list[EnsemblePart] = Field(min_length=1, max_length=MAX_PARTS)
    """Up to 64 tables, each with a `scorer`, and perhaps a `weight` and a `name`."""
    rule: _Rule = "mean"
    """How the parts' scores are combined: `mean`, `min`, `mean-less-spread` or `log-odds`."""
    caution: float = Field(default=1.0, ge=0, le=100)
    """For `mean-less-spread`: how many standard deviations are taken off the mean."""

    @field_validator("parts", mode="before")
    @classmethod
    def _numbered(cls, tables: Any, info: ValidationInfo) -> Any:
        """Each entry is checked here, so that an error can give its number."""
        if not isinstance(tables, list):
            return tables
        context, parts = info.context or BuildContext("the scorer", Path()), []
        for number, table in enumerate(tables, 1):
            key = f"parts[{number}]"
            if not isinstance(table, dict):
                raise context.error(key, 'must be a table, like {scorer = {kind = "checks"}}')
            parts.append(validated(EnsemblePart, table, context.inside(key)))
        return parts

    @property
    def _names(self) -> list[str]:
        return [part.name or part.scorer.kind for part in self.parts]

    def check(self, context: BuildContext) -> None:
        if "caution" in self.model_fields_set and self.rule != "mean-less-spread":
            raise context.error("caution", 'goes with rule = "mean-less-spread"')
        for index, name in enumerate(names := self._names):
            key = f"parts[{index + 1}].name"
            if name == SPREAD:
                raise context.error(key, f"{name!r} is the parts' disagreement; use another")
            if name in names[:index]:
                raise context.error(key, f"{name!r} came before; give this part another")

    def build(self, context: BuildContext) -> Ensemble:
        members: list[EnsembleMember] = []
        for name, part in zip(self._names, self.parts, strict=True):
            scorer = build_nested(part.scorer, context).scorer
            if members and (first := members[0].scorer.info.meaning) != scorer.info.meaning:
                raise context.error(
                    f"parts[{len(members) + 1}]",
                    f"an ensemble cannot mix meanings: {members[0].name} scores {first}, "
                    f"but {name} scores {scorer.info.meaning}",
                )
            members.append(EnsembleMember(name, part.weight, scorer))
        return Ensemble(members, self.rule, self.caution)


class Escalation(Wrapper):
    """A cheap scorer's verdicts, but a costly one's on the steps where the first is unsure."""

    def __init__(self, cheap: Scorer, costly: Scorer, unsure: tuple[float, float]) -> None:
        name = f"{cheap.info.name}, or {costly.info.name} from {unsure[0]:g} to {unsure[1]:g}"
        meaning = cheap.info.meaning
        super().__init__(name, [cheap, costly], meaning, common_range(meaning))
        (self._cheap, self._costly), self._unsure = self._inner, unsure

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        first = checked_verdicts(self._cheap, traces)
        doubts = [[i for i, one in enumerate(on) if self._is_unsure(one)] for on in first]
        asked = [number for number, steps in enumerate(doubts) if steps]
        meter, wanted = current_meter(), [doubts[number] for number in asked]
        in_full, before = self._costly.likely_cost(traces).calls, meter.spent.calls
        opinions = checked_verdicts(self._costly.only_for(wanted), [traces[n] for n in asked])
        second = {
            number: {i: verdicts[i] for i in doubts[number]}
            for number, verdicts in zip(asked, opinions, strict=True)
        }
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
    """`kind = "escalate"`."""

    cheap: NestedScorer
    """The scorer that sees every step."""
    costly: NestedScorer
    """The scorer that decides the steps on which the cheap one is unsure, or abstains."""
    unsure: tuple[Number, Number] | None = None
    """Which cheap scores are unsure: by default `[0.2, 0.8]`, or `[-0.6, 0.6]` for progress."""

    def build(self, context: BuildContext) -> Escalation:
        cheap, costly = (build_nested(one, context).scorer for one in (self.cheap, self.costly))
        meaning, other = cheap.info.meaning, costly.info.meaning
        if meaning != other:
            raise context.error("costly", f"scores {other}, but the cheap scorer scores {meaning}")
        low, high = common_range(meaning)
        unsure = self.unsure or ((-0.6, 0.6) if meaning == Meaning.PROGRESS else (0.2, 0.8))
        if not low <= unsure[0] <= unsure[1] <= high:
            raise context.error("unsure", f"must be [LOW, HIGH], within {low:g} to {high:g}")
        return Escalation(cheap, costly, unsure)
