"""A dataset's rows, and the processes that share a batch of them."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from accelerate import PartialState
from accelerate.utils import gather_object

from misstep.core.errors import InputError, ScorerError, UsageError
from misstep.core.trace import Trace
from misstep.data.layouts import names
from misstep.data.layouts.answers import is_bare_answer, to_reference
from misstep.integrations.agents import Tools, offered_in
from misstep.integrations.prompts import read_prompt

_Item = TypeVar("_Item")
# No reward reads these, and they would be sent to every process.
_BULKY = frozenset({"prompt", "image", "images"})


@dataclass(frozen=True, slots=True)
class Columns:
    problem: str | None
    answer: str | None

    def trace(self, prompt: Any, row: Mapping[str, Any], tools: Tools) -> Trace:
        """With no steps yet."""
        problem, context = read_prompt(prompt)
        if self.problem is not None:
            problem = _cell(row, self.problem, "problem_column")
            if not isinstance(problem, str):
                raise InputError(f"the column {self.problem!r} must hold text, not {problem!r}")
        system = (turn.text for turn in context if turn.role == "system")
        tools = tools or offered_in(row, [prompt] if isinstance(prompt, str) else system)
        return Trace(problem, (), context=context, tools=tools)

    def others(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A problem's column is no passage, whatever it is called."""
        return {name: cell for name, cell in fields_of(row).items() if name != self.problem}

    def reference(self, row: Mapping[str, Any]) -> str | None:
        if self.answer is not None:
            return to_reference(_cell(row, self.answer, "answer_column"))
        cells = (*map(row.get, names.ANSWER), _solution(row))
        return next(filter(None, map(to_reference, cells)), None)

    def require_answers(self, row: Mapping[str, Any]) -> None:
        if self.answer is None and row.keys().isdisjoint(names.ANSWER) and _solution(row) is None:
            raise UsageError(
                "the outcome needs reference answers, but no column is named for them, such as "
                "`answer`; give an answer_column, and leave remove_unused_columns off"
            )


def _solution(row: Mapping[str, Any]) -> Any:
    """TRL's own accuracy reward reads this column, which may also hold a program or prose."""
    cell = row.get("solution")
    return cell if is_bare_answer(cell) or (isinstance(cell, str) and "\\boxed" in cell) else None


def fields_of(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name not in _BULKY}


def _cell(row: Mapping[str, Any], column: str, option: str) -> Any:
    if column not in row:
        raise InputError(
            f"{option}: the dataset has no column {column!r}; it has {', '.join(row) or 'no other'}"
        )
    return row[column]


def from_all_processes(work: Callable[[], list[_Item]]) -> tuple[list[_Item], slice]:
    """Every process's results, in order, and where this one's stand among them.

    A failure is raised in all of them, or the others would wait here until they time out.
    """
    try:
        own = work()
    except Exception as error:
        gather_object(["".join(traceback.format_exception_only(error)).strip()])
        raise
    shares: list[str | list[_Item]] = gather_object([own])
    results: list[_Item] = []
    start = 0
    for rank, share in enumerate(shares):
        if isinstance(share, str):
            raise ScorerError(f"scoring failed in process {rank}: {share}")
        if rank == PartialState().process_index:
            start = len(results)
        results += share
    return results, slice(start, start + len(own))
