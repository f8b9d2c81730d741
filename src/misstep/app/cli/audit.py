"""`misstep audit`."""

from misstep.app.api.evaluation_jobs import AuditResult, audit
from misstep.app.cli.command import JSON, JobCommand
from misstep.app.cli.terminal import FOUND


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
