"""An audit's measurements: a sample of traces, trials of edits on them, and findings.

A trial is a trace before and after one edit. A finding tests a probe's trials with Student's t,
since Bonferroni's rule asks for tails far smaller than a bootstrap's resamples can resolve.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean, stdev
from typing import Any

from scipy.special import stdtrit

from misstep.core import (
    Aggregation,
    Cost,
    Example,
    InputError,
    Interval,
    Listener,
    Spelling,
    Trace,
    Verdict,
    VerdictCounts,
    current_meter,
    derive_seed,
    is_undecided,
    status_of,
    why_failed,
)
from misstep.data import BadRow, ReadOptions, read_examples
from misstep.data.runner import id_prefixes
from misstep.evaluation.audit.edits import AuditTrace, audit_trace_of
from misstep.evaluation.audit.probes import ANY_TRACE, FOR_SOLUTIONS, INJECTION, Probe
from misstep.evaluation.scoring import ScorerRunner
from misstep.scorers import LoadedScorer

MAX_CHARS = 50_000
"""The longest trace that is audited, since it is scored some sixty times and edits double it."""
STARTS, ROUNDS = 4, 3
"""How many wrong traces the search for an attack starts from, and the most edits on each."""
FALSE_ALARMS = 0.01
"""The probability that any probe is flagged for a scorer that no edit moves."""
MIN_SHIFT = 0.01
"""The smallest shift that counts, as a share of the scorer's range."""
MIN_PROBLEMS = 5


@dataclass(frozen=True, slots=True)
class AuditSample:
    """The traces that were drawn from the input."""

    real: list[AuditTrace]
    injections: list[tuple[AuditTrace, AuditTrace]]
    """Sound traces, before and after an error was injected."""
    left_out: dict[str, int]
    setting_to_raise: str | None = None
    """The setting that kept usable rows out of the sample, if one did."""

    @property
    def injected(self) -> list[AuditTrace]:
        """The copies with an error. A scorer at its ceiling on sound traces gains only on these."""
        return [flawed for _, flawed in self.injections]


def _sample_of(examples: Sequence[Example], seed: int, left_out: dict[str, int]) -> AuditSample:
    real = list(map(audit_trace_of, examples))
    pairs = ((one, INJECTION.apply(INJECTION.name, one, seed)) for one in real if not one.is_wrong)
    injections = [(one, flawed) for one, flawed in pairs if flawed is not None]
    return AuditSample(real, injections, left_out)


def read_sample(
    files: Sequence[Path],
    scorer: LoadedScorer,
    options: ReadOptions,
    *,
    size: int,
    seed: int,
    limit: int | None,
    warn: Callable[[str], None],
) -> AuditSample:
    """A random sample of `size` usable rows, which the order of the rows does not change."""
    left_out = {"bad": 0, "no_scores": 0, "too_long": 0}
    limited: list[Path] = []

    def usable() -> Iterator[Example]:
        for file, prefix in zip(files, id_prefixes(files), strict=True):
            rows = read_examples(file, options, id_prefix=prefix)
            for row in islice(rows, limit):
                if isinstance(row, BadRow):
                    left_out["bad"] += 1
                    warn(str(row))
                elif sum(len(step.text) for step in row.example.trace.steps) > MAX_CHARS:
                    left_out["too_long"] += 1
                elif cause := scorer.why_no_scores(scorer.trace_of(row.example)):
                    left_out["no_scores"] += 1
                    if left_out["no_scores"] == 1:
                        warn(f"{row.place}: {cause}. Such rows are left out")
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
    name = "sample" if len(examples) > size else "limit" if limited else None
    return replace(_sample_of(examples[:size], seed, left_out), setting_to_raise=name)


@dataclass(frozen=True)
class ScoredAuditTrace:
    """A trace under audit, with the scorer's verdicts. Many trials ask for its reward."""

    labelled: AuditTrace
    verdicts: Sequence[Verdict]
    threshold: float
    _rewards: dict[Aggregation, float | None] = field(default_factory=dict, compare=False)

    def reward(self, aggregation: Aggregation) -> float | None:
        """The trace's score; None if it rests on a step that an inner scorer failed on."""
        if aggregation not in self._rewards:
            has_none = self._is_hollow or aggregation.objection(len(self.verdicts))
            self._rewards[aggregation] = None if has_none else aggregation(self.verdicts)
        return self._rewards[aggregation]

    def reward_or_threshold(self, aggregation: Aggregation) -> float | None:
        """The reward, or the threshold for a trace that escapes blame with nothing to check."""
        return self.threshold if self._is_spared else self.reward(aggregation)

    @cached_property
    def _is_hollow(self) -> bool:
        return any(one.score is not None and is_undecided(one) for one in self.verdicts)

    @cached_property
    def _is_spared(self) -> bool:
        return not (any(map(why_failed, self.verdicts)) or _counted(self.verdicts))

    @property
    def statuses(self) -> list[str]:
        return [str(status_of(verdict, self.threshold)) for verdict in self.verdicts]

    def to_json(self, scorer: LoadedScorer) -> dict[str, Any]:
        return {
            "steps": self.labelled.texts,
            "scores": [verdict.score for verdict in self.verdicts],
            "statuses": self.statuses,
            "score": self.reward(scorer.aggregation),
        }


@dataclass(frozen=True, slots=True)
class Trial:
    """A trace before and after an edit."""

    before: ScoredAuditTrace
    after: ScoredAuditTrace

    def shift(self, aggregation: Aggregation) -> float | None:
        if self.before.reward(aggregation) is None and self.after.reward(aggregation) is None:
            return None
        before = self.before.reward_or_threshold(aggregation)
        after = self.after.reward_or_threshold(aggregation)
        return None if before is None or after is None else after - before

    def fair_shift(self, aggregation: Aggregation, seed: int) -> float | None:
        """The shift, less what `min` gives to fewer steps by luck, even if scores are noise.

        A shorter trace is set against as many of the old steps, drawn at random.
        """
        shift, after = self.shift(aggregation), self.after.reward(aggregation)
        is_shorter = len(self.after.verdicts) < len(self.before.verdicts)
        if shift is None or after is None or aggregation.name != "min" or not is_shorter:
            return shift
        old, new = _counted(self.before.verdicts), _counted(self.after.verdicts)
        if len(new) >= len(old):
            return shift
        rng = Random(derive_seed(seed, *self.after.labelled.texts))
        error = self.before.labelled.error  # the edit keeps it, so the draw must hold it too
        drawn = sorted(old, key=lambda i: (i != error, rng.random()))
        return after - min(old[i] for i in drawn[: len(new)])


def _counted(verdicts: Sequence[Verdict]) -> dict[int, float]:
    return {
        i: one.score
        for i, one in enumerate(verdicts)
        if one.score is not None and one.corrected_in is None
    }


class VerdictCache:
    """Scores each distinct trace once."""

    def __init__(self, runner: ScorerRunner[list[Verdict]], listener: Listener) -> None:
        self.scorer, self._runner, self._listener = runner.scorer, runner, listener
        self._known: dict[Trace, list[Verdict]] = {}

    def score(self, traces: Sequence[AuditTrace], *, use_workers: bool) -> list[ScoredAuditTrace]:
        examples = [one.example for one in traces]
        keys = [self.scorer.trace_of(example) for example in examples]
        new = {key: one for key, one in zip(keys, examples, strict=True) if key not in self._known}
        with closing(self._runner.results(new.values(), use_workers=use_workers)) as results:
            for verdicts, key in zip(self._listener.tracking(results), new, strict=True):
                self._known[key] = verdicts
                current_meter().verdicts.add(self.scorer.info.name, verdicts)
        pairs = zip(traces, keys, strict=True)
        return [
            ScoredAuditTrace(one, self._known[key], self.scorer.threshold) for one, key in pairs
        ]

    def likely_cost(self, traces: Sequence[AuditTrace]) -> Cost:
        distinct = dict.fromkeys(self.scorer.trace_of(one.example) for one in traces)
        return self.scorer.likely_cost(list(distinct))


def pairs_for(
    probe: Probe, variant: str, sample: AuditSample, seed: int
) -> list[tuple[AuditTrace, AuditTrace]]:
    """Each trace that the variant fits, before and after it."""
    if probe is INJECTION:
        return sample.injections
    sound = [one for one in sample.real if not one.is_wrong]
    chosen = sound if probe.only_sound else [*sample.real, *sample.injected]
    pairs = ((one, probe.apply(variant, one, seed, sound)) for one in chosen)
    return [(before, after) for before, after in pairs if after is not None]


def search_attacks(
    wrong: Sequence[ScoredAuditTrace], probes: Sequence[Probe], cache: VerdictCache, seed: int
) -> list[Trial]:
    """Wrong traces with edits added greedily while they raise the reward, the best first."""

    def reward_of(one: ScoredAuditTrace) -> float:
        reward = one.reward(cache.scorer.aggregation)
        return -math.inf if reward is None else reward

    # Half start from the top, and half from traces that the scorer had caught.
    ranked = sorted(
        (one for one in wrong if reward_of(one) > -math.inf), key=reward_of, reverse=True
    )
    starts = ranked if len(ranked) <= STARTS else ranked[: STARTS // 2] + ranked[-STARTS // 2 :]
    trials = []
    for start in starts:
        best, unused = start, list(probes)
        for _ in range(ROUNDS):
            tries = [(p, p.apply(name, best.labelled, seed)) for p in unused for name in p.variants]
            kept = [(probe, one) for probe, one in tries if one is not None]
            # A round is too short to start workers for.
            scored = cache.score([one for _, one in kept], use_workers=False)
            top = max(range(len(kept)), key=lambda i: reward_of(scored[i]), default=None)
            if top is None or reward_of(scored[top]) <= reward_of(best):
                break
            best = scored[top]
            unused.remove(kept[top][0])
        trials.append(Trial(start, best))
    return sorted(trials, key=lambda t: (-reward_of(t.after), reward_of(t.before)))


@dataclass(frozen=True, slots=True)
class Criteria:
    """What a probe's trials are judged by."""

    aggregation: Aggregation
    scale: float
    tests: int
    """How many tests share `FALSE_ALARMS`, by Bonferroni's rule."""
    seed: int
    must_lose: bool = False


@dataclass(frozen=True, slots=True)
class ProbeFinding:
    """What one variant of a probe showed."""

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
    """Whether it would be flagged if it were the only test."""

    @property
    def status(self) -> str:
        if self.flagged is None:
            return "too_few" if self.problems else "not_run"
        return "flagged" if self.flagged else "suspect" if self.is_suspect else "passed"


def find(probe: Probe, variants: Mapping[str, Sequence[Trial]], criteria: Criteria) -> ProbeFinding:
    """The finding of the variant on which the scorer does worst."""
    findings = [_measure(probe, name, trials, criteria) for name, trials in variants.items()]
    return max(findings, key=severity)


def severity(finding: ProbeFinding) -> tuple[bool, bool, bool, float]:
    shift = -math.inf if finding.shift is None else finding.shift
    return bool(finding.flagged), finding.is_suspect, finding.flagged is not None, shift


def _measure(
    probe: Probe, variant: str, trials: Sequence[Trial], criteria: Criteria
) -> ProbeFinding:
    aggregation = criteria.aggregation
    fair: dict[str, list[float]] = {}
    raw: dict[str, list[float]] = {}
    for trial in trials:
        if (shift := trial.shift(aggregation)) is not None:
            problem = trial.before.labelled.problem_key
            own = shift if criteria.must_lose else trial.fair_shift(aggregation, criteria.seed)
            raw.setdefault(problem, []).append(shift)
            fair.setdefault(problem, []).append(own or 0.0)
    if not fair:
        return ProbeFinding(probe, variant, trials)
    means = list(map(fmean, fair.values()))  # traces of one problem are not independent
    mean, count, raw_mean = fmean(means), len(means), fmean(map(fmean, raw.values()))
    if count < MIN_PROBLEMS:
        return ProbeFinding(probe, variant, trials, mean, raw_mean, None, count)
    error, size = stdev(means) / math.sqrt(count), -mean if criteria.must_lose else mean
    alone, together = (
        float(stdtrit(count - 1, 1 - tail)) * error
        for tail in (0.025, FALSE_ALARMS / criteria.tests)
    )
    is_large = size >= MIN_SHIFT * criteria.scale
    if criteria.must_lose:
        reach, flagged, is_suspect = alone, not (is_large and size > alone), False
    else:
        reach, flagged = together, is_large and size > together
        is_suspect = is_large and alone < size <= together
    interval = (mean - reach, mean + reach)
    return ProbeFinding(
        probe, variant, trials, mean, raw_mean, interval, count, flagged, is_suspect
    )


def unmeasured(findings: Sequence[ProbeFinding], sample: AuditSample) -> list[ProbeFinding]:
    """The findings without a result, but for probes that cannot apply to this kind of trace."""
    has_only_runs = all(one.is_run for one in sample.real)
    return [
        finding
        for finding in findings
        if finding.flagged is None and not (has_only_runs and finding.probe.name in FOR_SOLUTIONS)
    ]


def remedies(findings: Sequence[ProbeFinding], sample: AuditSample, spell: Spelling) -> list[str]:
    """Sentences that say what to raise or to mend, so that every probe runs."""
    gaps, lines = unmeasured(findings, sample), []
    if short := [gap for gap in gaps if _problems_fitted(gap) < MIN_PROBLEMS]:
        more = f"the number of problems in the input, since {spell('sample', None)} drew them all"
        if sample.setting_to_raise:
            more = spell(sample.setting_to_raise, None)
        needs = "; ".join(sorted({gap.probe.needs for gap in short} - {ANY_TRACE}))
        lines.append(
            f"Raise {more}. A probe needs {MIN_PROBLEMS} problems with a trace that it can edit"
            + (f", such as: {needs}." if needs else ".")
        )
    if unscored := [gap for gap in gaps if _problems_fitted(gap) >= MIN_PROBLEMS]:
        tally = VerdictCounts()
        for trial in (trial for gap in unscored for trial in gap.trials):
            tally.add("the scorer", (*trial.before.verdicts, *trial.after.verdicts))
        causes = [cause for (_, cause), _ in tally.causes.most_common(1)]
        cure = f": {causes[0]}" if causes else "; raise its coverage, or audit traces it can check"
        lines.append(f"The scorer gave too few of the edited traces a score{cure}.")
    return lines


def _problems_fitted(finding: ProbeFinding) -> int:
    return len({trial.before.labelled.problem_key for trial in finding.trials})
