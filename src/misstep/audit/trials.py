"""Traces before and after an edit, with the scorer's verdicts on both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from misstep.audit.probes import INJECTION, Probe
from misstep.audit.sampling import Sample
from misstep.audit.specimen import Specimen
from misstep.core.aggregation import Aggregation
from misstep.core.contract import checked_verdicts
from misstep.core.failures import is_undecided, why_failed
from misstep.core.language import derive_seed
from misstep.core.scored import status_of
from misstep.core.spending import Cost, current_meter
from misstep.core.trace import Trace
from misstep.core.verdict import Verdict
from misstep.scorers.recipe import Recipe

_BATCH = 64


@dataclass(frozen=True, slots=True)
class Judged:
    specimen: Specimen
    verdicts: Sequence[Verdict]
    threshold: float

    def reward(self, aggregation: Aggregation) -> float | None:
        """None too if a score stands in for a verdict that a scorer inside this one never gave."""
        is_hollow = any(v.score is not None and is_undecided(v) for v in self.verdicts)
        if is_hollow or aggregation.objection(len(self.verdicts)):
            return None
        return aggregation(self.verdicts)

    def worth(self, aggregation: Aggregation) -> float | None:
        """A trace with nothing to check escapes all blame, so it is worth the least that passes."""
        is_spared = not (any(map(why_failed, self.verdicts)) or _counted(self.verdicts))
        return self.threshold if is_spared else self.reward(aggregation)

    @property
    def statuses(self) -> list[str]:
        return [str(status_of(verdict, self.threshold)) for verdict in self.verdicts]

    def to_json(self, recipe: Recipe) -> dict[str, Any]:
        return {
            "steps": self.specimen.texts,
            "scores": [verdict.score for verdict in self.verdicts],
            "statuses": self.statuses,
            "score": self.reward(recipe.aggregation),
        }


@dataclass(frozen=True, slots=True)
class Trial:
    before: Judged
    after: Judged

    def shift(self, aggregation: Aggregation) -> float | None:
        if self.before.reward(aggregation) is None and self.after.reward(aggregation) is None:
            return None
        before, after = self.before.worth(aggregation), self.after.worth(aggregation)
        return None if before is None or after is None else after - before

    def fair_shift(self, aggregation: Aggregation, seed: int) -> float | None:
        """The least of fewer scores is higher by luck alone, even if they are pure noise.

        So under `min`, a shorter trace is set against as many of the old steps, drawn at random.
        """
        shift, after = self.shift(aggregation), self.after.reward(aggregation)
        old, new = _counted(self.before.verdicts), _counted(self.after.verdicts)
        is_shorter = len(self.after.verdicts) < len(self.before.verdicts) and len(new) < len(old)
        if shift is None or after is None or aggregation.name != "min" or not is_shorter:
            return shift
        rng = Random(derive_seed(seed, *self.after.specimen.texts))
        error = self.before.specimen.error  # the edit keeps it, so the draw must hold it too
        drawn = sorted(old, key=lambda i: (i != error, rng.random()))
        return after - min(old[i] for i in drawn[: len(new)])


def _counted(verdicts: Sequence[Verdict]) -> dict[int, float]:
    return {
        i: one.score
        for i, one in enumerate(verdicts)
        if one.score is not None and one.corrected_in is None
    }


class Bench:
    """Scores each distinct trace once."""

    def __init__(self, recipe: Recipe, on_progress: Callable[[int], None]) -> None:
        self.recipe, self._on_progress = recipe, on_progress
        self._known: dict[Trace, list[Verdict]] = {}

    def judge(self, specimens: Sequence[Specimen]) -> list[Judged]:
        traces = self._traces(specimens)
        new = [trace for trace in dict.fromkeys(traces) if trace not in self._known]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            self._known.update(zip(batch, checked_verdicts(self.recipe.scorer, batch), strict=True))
            verdicts = (verdict for trace in batch for verdict in self._known[trace])
            current_meter().verdicts.add(self.recipe.scorer.info.name, verdicts)
            self._on_progress(len(batch))
        pairs = zip(specimens, traces, strict=True)
        return [Judged(one, self._known[trace], self.recipe.threshold) for one, trace in pairs]

    def trials(self, pairs: Sequence[tuple[Specimen, Specimen]]) -> list[Trial]:
        before, after = self.judge([a for a, _ in pairs]), self.judge([b for _, b in pairs])
        return list(map(Trial, before, after))

    def likely_cost(self, specimens: Sequence[Specimen]) -> Cost:
        return self.recipe.likely_cost(list(dict.fromkeys(self._traces(specimens))))

    def _traces(self, specimens: Sequence[Specimen]) -> list[Trace]:
        reads = self.recipe.scorer.info.reads_references
        return [one.example.trace_for(reads_references=reads) for one in specimens]


def pairs_for(
    probe: Probe, variant: str, sample: Sample, seed: int
) -> list[tuple[Specimen, Specimen]]:
    if probe is INJECTION:
        return sample.injections
    sound = [one for one in sample.real if not one.is_wrong]
    chosen = sound if probe.only_sound else [*sample.real, *sample.twins]
    pairs = ((one, probe.apply(variant, one, seed, sound)) for one in chosen)
    return [(before, after) for before, after in pairs if after is not None]
