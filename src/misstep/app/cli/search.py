"""The commands `search` and `select`, which list their answers as they come."""

from collections.abc import Mapping
from typing import Any

from misstep.app.api.search_jobs import SelectResult, SolveResult, select, solve, why_unfinished
from misstep.app.cli.command import JSON, JobCommand
from misstep.app.cli.terminal import BAD_ROWS
from misstep.core import UsageError, counted, printable
from misstep.data.runner import Row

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


_CHOICES_SHOWN = 20
_CHOICE_WIDTH = 60


class SelectCommand(JobCommand):
    """Choose among existing solutions, and show what each rule gains over majority vote.

    Example: misstep select pools.jsonl --scorer prm:my-prm -o chosen.jsonl
    """

    function = select
    switches = JSON

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self._lists, self._listed = not given.keys() & {"output", "json"}, 0

    def call(self, config: Any) -> int:
        if self.rows_on_stdout and "json" in self.given:
            raise UsageError("--json and -o - both write to standard output; give -o a file")
        return super().call(config)

    def row(self, row: Row) -> None:
        if not self._lists or "error" in row or "correct" in row:
            return
        self._listed += 1
        if self._listed <= _CHOICES_SHOWN:
            answer = (
                "no answer" if row["answer"] is None else printable(row["answer"], _CHOICE_WIDTH)
            )
            name = printable(str(row["solution_id"]), _CHOICE_WIDTH)
            self.terminal.say((name, "bold"), f"  {answer}  ({row['agreement']:.0%} agree)")

    def show(self, result: SelectResult) -> None:
        if (rest := self._listed - _CHOICES_SHOWN) > 0:
            self.terminal.say((f"... and {counted(rest, 'more problem')}; -o writes all", "dim"))
        if self._listed:
            self.terminal.say()
        super().show(result)

    def exit_status(self, result: SelectResult) -> int:
        return BAD_ROWS if result.bad_rows or result.bad_solutions else 0
