"""`misstep search`, which lists the answers as they come."""

from collections.abc import Mapping
from typing import Any

from misstep.app.api.search_jobs import SolveResult, solve, why_unfinished
from misstep.app.cli.command import JobCommand
from misstep.core.printable import printable
from misstep.data.runner.sinks import Row

_ANSWERS_BESIDE_A_FILE = 10
_WIDTH = 80


class SearchCommand(JobCommand):
    """Solve problems with a model, spending its tokens where step scores point.

    Example: misstep search problems.jsonl --policy MODEL --method beam -n 8 -o solved.jsonl
    """

    function = solve

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self._most = 0 if self.rows_on_stdout else _ANSWERS_BESIDE_A_FILE if self.saves else None
        self._problems = 0

    def row(self, row: Row) -> None:
        if "error" in row:
            return
        self._problems += 1
        if self._most is None or self._problems <= self._most:
            self.terminal.say((printable(str(row["id"]), _WIDTH), "bold"), "  ", *_answer(row))

    def show(self, result: SolveResult) -> None:
        if self._most and self._problems > self._most:
            self.terminal.say((f"... and {self._problems - self._most:,} more", "dim"))
        warnings = result._notes()
        for line in *result._blocks(), *result._closing():
            (self.terminal.warn if line in warnings else self.terminal.say)(line)


def _answer(row: Row) -> list[str | tuple[str, str]]:
    if not row["finished"]:
        return [(f"unfinished: {why_unfinished(row['stopped'])}", "yellow")]
    shown: list[str | tuple[str, str]] = [printable(row["answer"] or "no answer", _WIDTH)]
    if row.get("correct"):
        shown.append((" (right)", "green"))
    elif row.get("correct") is False:
        shown.append((f" (not {printable(row['reference_answer'], _WIDTH)})", "red"))
    return shown
