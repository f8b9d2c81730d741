"""From trials to findings, with few false alarms however many probes are run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from scipy.special import stdtrit

from misstep.core.aggregation import Aggregation
from misstep.core.failures import VerdictCounts
from misstep.core.keys import problem_key
from misstep.core.stats import Interval
from misstep.evaluation.audit.probes import ANY_TRACE, FOR_SOLUTIONS, Probe
from misstep.evaluation.audit.trials import Sample, Trial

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
