"""The commands that test a reward: `evaluate`, `calibrate`, `audit`, `watch` and `agreement`."""

import shlex

from misstep.app.api.evaluation_jobs import (
    AuditResult,
    WatchResult,
    agreement,
    audit,
    calibrate,
    evaluate,
    watch,
)
from misstep.app.cli.command import JSON, JobCommand
from misstep.app.cli.terminal import FOUND
from misstep.core import UsageError


class EvaluateCommand(JobCommand):
    """Compare a scorer's verdicts with step labels.

    Example: misstep evaluate labelled.jsonl --scorer file:prm.jsonl --scorer checks
    """

    function = evaluate
    switches = JSON


class CalibrateCommand(JobCommand):
    """Turn a scorer's numbers into probabilities, and fit its threshold.

    Example: misstep calibrate labelled.jsonl --scorer prm:my-prm -o calibrated.toml
    """

    function = calibrate
    switches = JSON


class AuditCommand(JobCommand):
    """Find out how a policy could cheat a reward, by editing real traces.

    Example: misstep audit solutions.jsonl --scorer prm:my-prm --report audit.html
    """

    function = audit
    switches = JSON | {
        "fail_if_hackable": "Exit with status 3 if the reward is hackable, or the audit is "
        "inconclusive."
    }

    def show(self, result: AuditResult) -> None:
        if "json" in self.given and result.hackable is None:
            self.terminal.say(" ".join(["The audit is inconclusive.", *result.remedies]))
        super().show(result)

    def exit_status(self, result: AuditResult) -> int:
        has_failed = "fail_if_hackable" in self.given and result.hackable is not False
        return FOUND if has_failed else super().exit_status(result)


class WatchCommand(JobCommand):
    """Compare a run's rewards with an independent verifier, and warn when they part.

    The reward is read from the rows, unless --scorer is to compute it.

    Example: misstep watch rollouts.jsonl --report watch.html -o review.jsonl
    """

    function = watch
    switches = JSON | {
        "fail_if_parted": "Exit with status 3 if the reward has parted from the verifier. It is "
        "an error if no rollout can be verified."
    }

    def show(self, result: WatchResult) -> None:
        from misstep.app.tables.hacks import why_unverified

        if "fail_if_parted" in self.given and result.unverified == result.rollouts:
            raise UsageError(f"--fail-if-parted: {why_unverified()}")  # it could never fail
        super().show(result)
        if result.output is not None:
            self.terminal.say(f"To review them: misstep annotate {shlex.quote(str(result.output))}")

    def exit_status(self, result: WatchResult) -> int:
        has_failed = "fail_if_parted" in self.given and result.parted
        return FOUND if has_failed else super().exit_status(result)


class AgreementCommand(JobCommand):
    """Measure how far label files, or the annotators in a store, agree.

    Example: misstep agreement people.jsonl judge.jsonl
    """

    function = agreement
    switches = JSON
