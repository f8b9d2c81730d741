"""The probes that an audit could not measure, and what would let it."""

from collections.abc import Sequence

from misstep.audit.findings import LEAST_PROBLEMS, Finding
from misstep.audit.probes import ANY_TRACE, FOR_SOLUTIONS
from misstep.audit.sampling import Sample
from misstep.core.failures import Tally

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
        tally = Tally()
        for trial in (trial for gap in unscored for trial in gap.trials):
            tally.add(_SCORER, (*trial.before.verdicts, *trial.after.verdicts))
        causes = [cause for (_, cause), _ in tally.causes.most_common(1)]
        cure = f": {causes[0]}" if causes else "; raise its coverage, or audit traces it can check"
        lines.append(f"The scorer gave too few of the edited traces a score{cure}.")
    return lines


def _problems_fitted(finding: Finding) -> int:
    return len({trial.before.specimen.problem for trial in finding.trials})
