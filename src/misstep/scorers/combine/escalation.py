"""`kind = "escalate"`: ask a costly scorer only where a cheap one is unsure."""

from collections.abc import Sequence
from dataclasses import replace

from misstep.core.aggregation import UNFINISHED
from misstep.core.budget import current_meter
from misstep.core.contract import checked_info, checked_verdicts, likely_cost, verdicts_on
from misstep.core.failures import why_failed
from misstep.core.scorer import Meaning, Scorer
from misstep.core.trace import Trace
from misstep.core.verdict import Verdict
from misstep.scorers.combine.ensemble import common_range, in_common_range
from misstep.scorers.combine.veto import Wrapper
from misstep.scorers.config import BuildContext, Number, ScorerConfig, Table
from misstep.scorers.kinds import build_part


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
