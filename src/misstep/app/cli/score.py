"""`misstep score`, which lists the faults as they are found."""

from collections.abc import Mapping
from typing import Any

from misstep.app.api.score_jobs import score_to_files
from misstep.app.cli.command import JobCommand
from misstep.core import STEP_WIDTH, Status, counted, is_undecided, printable
from misstep.data.runner import Row
from misstep.data.stored import step_from_json
from misstep.scorers.jobs import decided_faults, failed_steps

_FAULTS_PER_TRACE = 3
_MAX_STEPS_SHOWN = 40
_ID_WIDTH = 80
_FAULTS_BESIDE_A_FILE = 20
_STYLES = {
    Status.FAULT: "red",
    Status.CORRECTED: "yellow",
    Status.DEPENDENT: "magenta",
    Status.OK: "green",
    Status.ABSTAINED: "dim",
}


class ScoreCommand(JobCommand):
    """Score every step, and show where each solution first went wrong.

    Example: misstep score solutions.jsonl -o scored.jsonl --report report.html
    """

    function = score_to_files

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self._most = 0 if self.rows_on_stdout else _FAULTS_BESIDE_A_FILE if self.saves else None
        self._traces = self._listed = 0
        self._first: Row | None = None

    def row(self, row: Row) -> None:
        if "error" in row or self._most == 0:
            return
        self._traces += 1
        if self._traces == 1 and len(row["steps"]) <= _MAX_STEPS_SHOWN:
            self._first = row  # how it is shown depends on whether another follows
            return
        if self._first is not None:
            self._show_faults(self._first)
            self._first = None
        self._show_faults(row)

    def show(self, result: Any) -> None:
        if self._first is not None:
            self._show_steps(self._first)
        if self._most is not None and self._listed > self._most:
            rest = counted(self._listed - self._most, "more trace")
            self.terminal.say((f"... and {rest}", "dim"))
        if self._first is not None or self._listed:
            self.terminal.say()
        super().show(result)

    def _show_faults(self, row: Row) -> None:
        faults = [] if row["first_error"] is None else decided_faults(row)
        failed = failed_steps(row)
        if not (faults or failed):
            return
        self._listed += 1
        if self._most is not None and self._listed > self._most:
            return
        standing = [i for i in faults if row["steps"][i]["status"] == Status.FAULT]
        shown = {*faults[:_FAULTS_PER_TRACE], *standing[:1]}
        # A step that only rests on a fault adds nothing to it.
        unread = [
            i for i in failed if row["steps"][i]["status"] != Status.DEPENDENT or not standing
        ]
        name = (printable(str(row["id"]), _ID_WIDTH), "bold")
        for index in sorted({*shown, *unread[:1]}):
            self.terminal.say(name, "  ", _verdict(row, index))
        if rest := len(faults) - len(shown):
            self.terminal.say(name, "  ", (f"and {counted(rest, 'more faulty step')}", "dim"))

    def _show_steps(self, row: Row) -> None:
        # A lone trace without an id of its own is row 0, which tells the reader nothing.
        name = "" if row["id"] == 0 else printable(str(row["id"]), _ID_WIDTH) + "  "
        for index, step in enumerate(row["steps"]):
            self.terminal.say((name, "bold"), _verdict(row, index))
            self.terminal.say("    ", printable(step["text"], STEP_WIDTH))
            if suggestion := step.get("suggestion"):
                self.terminal.say(("    fix: ", "dim"), printable(suggestion, STEP_WIDTH))


def _verdict(row: Row, index: int) -> tuple[str, str]:
    step = step_from_json(row["steps"][index])
    return step.describe(index), "yellow" if is_undecided(step) else _STYLES[step.status]
