"""`misstep watch`."""

import shlex

from misstep.app.api.evaluation_jobs import WatchResult, watch
from misstep.app.cli.command import JSON, JobCommand
from misstep.app.cli.terminal import FOUND
from misstep.core.errors import UsageError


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
