"""Which columns gave a row's problem, solution and reference."""

import re

from misstep.core.errors import InputError
from misstep.formats.containers.record import Doubt
from misstep.formats.layouts import names
from misstep.formats.layouts.answers import find_answer, is_bare_answer
from misstep.formats.layouts.row import Row, Solution
from misstep.formats.options import ReadOptions
from misstep.formats.records import Roles

_NUMBER = re.compile(r"[0-9]++(?:[.,][0-9]++)*+")
_MAX_END_CHARS = 200


def find_roles(
    row: Row,
    solution: Solution,
    problem_column: str | None,
    options: ReadOptions,
    known: Roles | None = None,
) -> Roles:
    """`known` is what the layout itself says, which a flag or a column may add to."""
    holder = " + ".join(solution.columns) or None
    if len(solution.columns) > 1 and names.step_number(solution.columns[0]) is not None:
        holder = f"{solution.columns[0]} + …"  # however many steps this row has
    # A chat holds its problem, and GSM8K's solution its reference.
    known = (
        known
        or solution.roles
        or Roles(
            "run" if solution.is_agent_run and solution.layout == "chat" else solution.layout,
            holder if solution.problem is not None else None,
            holder,
            solution.columns[0] if solution.answer else None,
        )
    )
    reference = options.answer_column or known.reference or _answer_column(row, solution)
    return Roles(known.layout, problem_column or known.problem, known.solution, reference)


def sure_answer(row: Row, solution: Solution, options: ReadOptions) -> str | None:
    """The reference, unless it is a number whose table leaves the decimal mark in doubt."""
    if row.doubts:
        flag = options.answer_column
        column = row.flagged(flag, "--answer-column")[0] if flag else _answer_column(row, solution)
        if (doubt := row.doubts.get(column or "")) and (cause := _cause(doubt, solution)):
            raise InputError(
                f"the reference {doubt.written!r} in {column!r} reads differently with a decimal "
                f"point and a decimal comma, and {cause}; write it in a way that has one reading, "
                "as 1234, 1.2340 and the list 1, 234 do"
            )
    return find_answer(row, solution, options.answer_column)


def _cause(doubt: Doubt, solution: Solution) -> str | None:
    if doubt.rejected is None:
        return "the table's other numbers do not show which it uses"
    end = "".join(step.text for step in solution.steps[-1:])[-_MAX_END_CHARS:]
    for last in _NUMBER.findall(end)[-1:]:
        if _unpadded(last.replace(",", "")) == _unpadded(doubt.rejected):
            return "the solution ends on the reading that the table's other numbers speak against"
    return None


def _unpadded(number: str) -> str:
    return number.rstrip("0").removesuffix(".") if "." in number else number


def _answer_column(row: Row, solution: Solution) -> str | None:
    """An empty one counts too, so that a row without a reference is of the same layout."""
    bare = [column for column in row.filled("solution") if is_bare_answer(row.cells[column])]
    columns = [*row.filled(*names.ANSWER, "reward_model"), *bare, *row.present(*names.ANSWER)]
    own = [*solution.columns, *(row.present("answer") if row.present("searched_by") else ())]
    return next((column for column in columns if column not in own), None)
