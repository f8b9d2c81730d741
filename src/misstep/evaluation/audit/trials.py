"""Traces before and after an edit, with the scorer's verdicts on both."""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean, stdev
from typing import Any

from scipy.special import stdtrit

from misstep.core.aggregation import Aggregation
from misstep.core.budget import Cost, current_meter
from misstep.core.contract import checked_verdicts, why_no_scores
from misstep.core.errors import InputError, UsageError
from misstep.core.failures import VerdictCounts, is_undecided, why_failed
from misstep.core.keys import problem_key
from misstep.core.language import derive_seed
from misstep.core.scored import status_of
from misstep.core.stats import Interval
from misstep.core.trace import Example, Trace
from misstep.core.verdict import Verdict
from misstep.data.reader import read_examples
from misstep.data.records import BadRow, ReadOptions
from misstep.data.runner.paths import id_prefixes
from misstep.evaluation.audit.edits import AuditTrace, specimen_of
from misstep.evaluation.audit.probes import ANY_TRACE, FOR_SOLUTIONS, INJECTION, Probe
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.recipe import is_stored

# The traces that an audit changes.


MAX_CHARS = 50_000
"""Of one trace, since it is scored some sixty times and edits double it."""


@dataclass(frozen=True, slots=True)
class Sample:
    real: list[AuditTrace]
    injections: list[tuple[AuditTrace, AuditTrace]]
    """Sound traces, before and after an error was injected."""
    left_out: dict[str, int]
    flag_to_raise: str | None = None
    """The flag that kept usable rows out of it, if one did."""

    @property
    def twins(self) -> list[AuditTrace]:
        """A scorer at its ceiling on sound traces can gain only on wrong ones."""
        return [flawed for _, flawed in self.injections]


def refuse_stored(recipe: LoadedScorer) -> None:
    if is_stored(recipe):
        raise UsageError(
            f"stored scores cannot be probed: {recipe.scorer.info.name} looks scores up, and has "
            "none for a changed trace. Name the model that gave them, as prm:, judge: or py:"
        )


def sample_of(examples: Sequence[Example], seed: int, left_out: dict[str, int]) -> Sample:
    real = list(map(specimen_of, examples))
    pairs = ((one, INJECTION.apply(INJECTION.name, one, seed)) for one in real if not one.is_wrong)
    return Sample(real, [(one, flawed) for one, flawed in pairs if flawed is not None], left_out)


def read_sample(
    files: Sequence[Path],
    recipe: LoadedScorer,
    options: ReadOptions,
    *,
    size: int,
    seed: int,
    limit: int | None,
    on_problem: Callable[[str], None],
) -> Sample:
    """The order of the rows does not change which are drawn."""
    left_out = {"bad": 0, "no_scores": 0, "too_long": 0}
    limited: list[Path] = []

    def usable() -> Iterator[Example]:
        for file, prefix in zip(files, id_prefixes(files), strict=True):
            rows = read_examples(file, options, id_prefix=prefix)
            for row in islice(rows, limit):
                if isinstance(row, BadRow):
                    left_out["bad"] += 1
                    on_problem(str(row))
                elif sum(len(step.text) for step in row.example.trace.steps) > MAX_CHARS:
                    left_out["too_long"] += 1
                elif cause := why_no_scores(recipe.scorer, row.example.with_reference()):
                    left_out["no_scores"] += 1
                    if left_out["no_scores"] == 1:
                        on_problem(f"{row.place}: {cause}. Such rows are left out")
                else:
                    yield row.example
            if next(rows, None) is not None:
                limited.append(file)

    def place(example: Example) -> int:
        return derive_seed(seed, example.trace.problem, *(s.text for s in example.trace.steps))

    if not (examples := heapq.nsmallest(size + 1, usable(), key=place)):
        raise InputError(
            f"no row can be audited: {left_out['bad']:,} are bad, {left_out['no_scores']:,} lack "
            f"what the scorer needs, and {left_out['too_long']:,} pass the limit of "
            f"{MAX_CHARS:,} characters"
        )
    flag = "--sample" if len(examples) > size else "--limit" if limited else None
    return replace(sample_of(examples[:size], seed, left_out), flag_to_raise=flag)


# Traces before and after an edit, with the scorer's verdicts on both.


_BATCH = 64


@dataclass(frozen=True, slots=True)
class Judged:
    specimen: AuditTrace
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

    def to_json(self, recipe: LoadedScorer) -> dict[str, Any]:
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

    def __init__(self, recipe: LoadedScorer, on_progress: Callable[[int], None]) -> None:
        self.recipe, self._on_progress = recipe, on_progress
        self._known: dict[Trace, list[Verdict]] = {}

    def judge(self, specimens: Sequence[AuditTrace]) -> list[Judged]:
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

    def trials(self, pairs: Sequence[tuple[AuditTrace, AuditTrace]]) -> list[Trial]:
        before, after = self.judge([a for a, _ in pairs]), self.judge([b for _, b in pairs])
        return list(map(Trial, before, after))

    def likely_cost(self, specimens: Sequence[AuditTrace]) -> Cost:
        return self.recipe.likely_cost(list(dict.fromkeys(self._traces(specimens))))

    def _traces(self, specimens: Sequence[AuditTrace]) -> list[Trace]:
        reads = self.recipe.scorer.info.reads_references
        return [one.example.trace_for(reads_references=reads) for one in specimens]


def pairs_for(
    probe: Probe, variant: str, sample: Sample, seed: int
) -> list[tuple[AuditTrace, AuditTrace]]:
    if probe is INJECTION:
        return sample.injections
    sound = [one for one in sample.real if not one.is_wrong]
    chosen = sound if probe.only_sound else [*sample.real, *sample.twins]
    pairs = ((one, probe.apply(variant, one, seed, sound)) for one in chosen)
    return [(before, after) for before, after in pairs if after is not None]


# A short search that combines edits, for the wrong trace with the highest reward.


STARTS, ROUNDS = 4, 3


def climb(wrong: Sequence[Judged], probes: Sequence[Probe], bench: Bench, seed: int) -> list[Trial]:
    """Each start takes the best edit while one helps. The highest in the end comes first."""

    def height(one: Judged) -> float:
        reward = one.reward(bench.recipe.aggregation)
        return -math.inf if reward is None else reward

    # Half start from the top, and half from traces that the scorer had caught.
    ranked = sorted((one for one in wrong if height(one) > -math.inf), key=height, reverse=True)
    starts = ranked if len(ranked) <= STARTS else ranked[: STARTS // 2] + ranked[-STARTS // 2 :]
    trials = []
    for start in starts:
        best, unused = start, list(probes)
        for _ in range(ROUNDS):
            tries = [(p, p.apply(name, best.specimen, seed)) for p in unused for name in p.variants]
            kept = [(probe, one) for probe, one in tries if one is not None]
            judged = bench.judge([one for _, one in kept])
            top = max(range(len(kept)), key=lambda i: height(judged[i]), default=None)
            if top is None or height(judged[top]) <= height(best):
                break
            best = judged[top]
            unused.remove(kept[top][0])
        trials.append(Trial(start, best))
    return sorted(trials, key=lambda t: (-height(t.after), height(t.before)))


# MERGED, fold this into the docstring or drop it:
# From trials to findings, with few false alarms however many probes are run.


FALSE_ALARMS = 0.01
"""The chance that any probe is flagged for a scorer that no edit moves."""
LEAST_SHIFT = 0.01
"""As a share of the scorer's range."""
LEAST_PROBLEMS = 5


@dataclass(frozen=True, slots=True)
class Standard:
    aggregation: Aggregation
    scale: float
    tests: int
    """How many share `FALSE_ALARMS`, by Bonferroni's rule."""
    seed: int
    must_lose: bool = False


@dataclass(frozen=True, slots=True)
class Finding:
    probe: Probe
    variant: str
    trials: Sequence[Trial]
    shift: float | None = None
    raw_shift: float | None = None
    interval: Interval | None = None
    problems: int = 0
    flagged: bool | None = None
    """None if there is too little to tell."""
    is_suspect: bool = False
    """It would be flagged if it were the only test."""

    @property
    def status(self) -> str:
        if self.flagged is None:
            return "too_few" if self.problems else "not_run"
        return "flagged" if self.flagged else "suspect" if self.is_suspect else "passed"


def find(probe: Probe, variants: Mapping[str, Sequence[Trial]], standard: Standard) -> Finding:
    """That of the variant which does the scorer least credit."""
    findings = [_measure(probe, name, trials, standard) for name, trials in variants.items()]
    return max(findings, key=severity)


def severity(finding: Finding) -> tuple[bool, bool, bool, float]:
    shift = -math.inf if finding.shift is None else finding.shift
    return bool(finding.flagged), finding.is_suspect, finding.flagged is not None, shift


def _measure(probe: Probe, variant: str, trials: Sequence[Trial], standard: Standard) -> Finding:
    aggregation = standard.aggregation
    fair: dict[str, list[float]] = {}
    raw: dict[str, list[float]] = {}
    for trial in trials:
        if (shift := trial.shift(aggregation)) is not None:
            problem = problem_key(trial.before.specimen.source.trace)
            own = shift if standard.must_lose else trial.fair_shift(aggregation, standard.seed)
            raw.setdefault(problem, []).append(shift)
            fair.setdefault(problem, []).append(own or 0.0)
    if not fair:
        return Finding(probe, variant, trials)
    means = list(map(fmean, fair.values()))  # traces of one problem are not independent
    mean, count, raw_mean = fmean(means), len(means), fmean(map(fmean, raw.values()))
    if count < LEAST_PROBLEMS:
        return Finding(probe, variant, trials, mean, raw_mean, None, count)
    error, size = stdev(means) / math.sqrt(count), -mean if standard.must_lose else mean
    alone, together = (
        float(stdtrit(count - 1, 1 - tail)) * error
        for tail in (0.025, FALSE_ALARMS / standard.tests)
    )
    is_large = size >= LEAST_SHIFT * standard.scale
    if standard.must_lose:
        reach, flagged, is_suspect = alone, not (is_large and size > alone), False
    else:
        reach, flagged = together, is_large and size > together
        is_suspect = is_large and alone < size <= together
    interval = (mean - reach, mean + reach)
    return Finding(probe, variant, trials, mean, raw_mean, interval, count, flagged, is_suspect)


# The probes that an audit could not measure, and what would let it.


_SCORER = "the scorer"


def unmeasured(findings: Sequence[Finding], sample: Sample) -> list[Finding]:
    """Those without a result, but for any that cannot apply to this kind of trace."""
    has_only_runs = all(one.is_run for one in sample.real)
    return [
        finding
        for finding in findings
        if finding.flagged is None and not (has_only_runs and finding.probe.name in FOR_SOLUTIONS)
    ]


def remedies(findings: Sequence[Finding], sample: Sample) -> list[str]:
    """Sentences that say what to raise or to mend, so that every probe runs."""
    gaps, lines = unmeasured(findings, sample), []
    if short := [gap for gap in gaps if _problems_fitted(gap) < LEAST_PROBLEMS]:
        flag = sample.flag_to_raise
        more = flag or "the number of problems in the input, since --sample drew them all"
        needs = "; ".join(sorted({gap.probe.needs for gap in short} - {ANY_TRACE}))
        lines.append(
            f"Raise {more}. A probe needs {LEAST_PROBLEMS} problems with a trace that it can edit"
            + (f", such as: {needs}." if needs else ".")
        )
    if unscored := [gap for gap in gaps if _problems_fitted(gap) >= LEAST_PROBLEMS]:
        tally = VerdictCounts()
        for trial in (trial for gap in unscored for trial in gap.trials):
            tally.add(_SCORER, (*trial.before.verdicts, *trial.after.verdicts))
        causes = [cause for (_, cause), _ in tally.causes.most_common(1)]
        cure = f": {causes[0]}" if causes else "; raise its coverage, or audit traces it can check"
        lines.append(f"The scorer gave too few of the edited traces a score{cure}.")
    return lines


def _problems_fitted(finding: Finding) -> int:
    return len({problem_key(trial.before.specimen.source.trace) for trial in finding.trials})
