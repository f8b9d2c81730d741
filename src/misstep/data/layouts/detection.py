"""The layouts that a row is tried in, and their order.

A row of one of Misstep's own files, scored or labelled, is known by its `format_version` in
`data/reader.py`. Any other goes down `LAYOUTS`, and the first layout that finds something reads it.

Which layouts can apply depends only on a row's columns, so that is worked out once for each set of
columns. Nothing is learnt from the values of earlier rows, and so an odd row reads the same
wherever it stands in a file.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from misstep.core import Example, Step, Trace, TraceId
from misstep.core.text import opens_thinking, split_steps
from misstep.data.layouts import datasets, examples, harnesses, names, solutions
from misstep.data.layouts.agents.run import is_prose
from misstep.data.layouts.generations import Generations
from misstep.data.layouts.labels import find_labels
from misstep.data.layouts.references import (
    REFERENCE_COLUMNS,
    cell_reference,
    find_answer,
    find_gold,
    find_passages,
    is_worked,
)
from misstep.data.layouts.row import Row, Solution
from misstep.data.records import BadRow, ReadOptions, Roles, SourcedExample
from misstep.data.stored.source import make_source
from misstep.data.values import MAX_STEPS


class RowLayout(NamedTuple):
    name: str
    columns: tuple[str, ...]
    """The layout is tried only on a row that has one of these."""
    read: Callable[[Row, ReadOptions], Generations | Solution | list[examples.Member] | None]
    """Gives nothing for a row in another layout, and raises InputError for a bad row in its own."""
    completions: str | None = None
    """The column of a harness's completions. If the user names the solution's column, only the
    layout that has it here is tried."""


LAYOUTS = (
    RowLayout("lm-eval", ("resps",), harnesses.read_lm_eval, "resps"),
    RowLayout("lighteval", ("doc",), harnesses.read_lighteval, "model_response"),
    RowLayout("old lighteval", ("full_prompt",), harnesses.read_old_lighteval, "predictions"),
    RowLayout("batch results", ("custom_id",), harnesses.read_batch_result, "response"),
    RowLayout("verl", ("gts", "step"), harnesses.read_verl, "output"),
    RowLayout("PRM800K", ("label",), datasets.read_prm800k),
    RowLayout("Math-Shepherd", ("input",), datasets.read_math_shepherd),
    RowLayout("RLHFlow", names.CHAT, datasets.read_rlhflow),
    RowLayout("PRMBench", ("modified_process",), datasets.read_prmbench),
    RowLayout("OpenTelemetry", ("spans",), datasets.read_span_list),
    RowLayout("history", names.HISTORY, datasets.read_history),
    RowLayout("Responses API", ("input",), datasets.read_response),
    RowLayout("preference pair", names.PREFERENCE, examples.read_preference),
)
"""A row in none of these is read by the names of its columns, in `examples.read_columns`: as a
text, a list of steps, a chat, an agent's run or a pool."""


def read_row(
    row: Row, row_id: TraceId, number: int, place: str, options: ReadOptions
) -> list[SourcedExample | BadRow]:
    """The examples in one row. Raises InputError if the whole row is bad."""
    layouts, plain = _settle(row.names, options)
    for layout in layouts:
        if found := layout.read(row, options):
            break
    else:
        if plain and (example := plain.read(row, row_id, number, place, options)):
            return [example]
        found = examples.read_columns(row, options)
    if isinstance(found, Solution):
        return [examples.example_of_solution(row, found, row_id, number, place, options)]
    if isinstance(found, Generations):
        return list(examples.examples_of_generations(row, found, row_id, number, place, options))
    return list(examples.examples_of_pool(row, found, row_id, number, place, options))


def read_generations(row: Row, options: ReadOptions) -> Generations | None:
    """The prompt and completions of a row that a harness wrote. None for any other row."""
    for layout in _settle(row.names, options)[0]:
        if layout.completions and isinstance(found := layout.read(row, options), Generations):
            return found
    return None


@dataclass(frozen=True, slots=True)
class _PlainColumns:
    """Columns among which each role has one candidate, so that nothing is left to choose.

    Most files are like this. `read` gives what `examples.read_columns` would lead to, in a third
    of the time, and leaves to it any row whose values are not plain.
    """

    roles: Roles
    problem: str
    solution: str
    reference: str | None
    others: tuple[str, ...]
    """The columns that are kept as the example's fields."""
    may_hold_pool: bool
    may_hide_completion: bool
    """Whether the solution may be a data set's own, beside a model's in one of the others."""
    has_extras: bool
    """Whether there may be labels, passages or a gold trace."""

    def read(
        self, row: Row, row_id: TraceId, number: int, place: str, options: ReadOptions
    ) -> SourcedExample | None:
        cells = row.cells
        problem, value = cells[self.problem], cells[self.solution]
        if row.doubts or not _is_plain_text(problem):
            return None
        if is_text := _is_plain_text(value):
            if not is_prose(value):
                return None
            if self.may_hide_completion:
                solutions.check_only_solution(row, self.solution, value, options)
            rule, min_chars = options.split, options.min_step_chars
            opened = opens_thinking(problem)
            steps = tuple(split_steps(value, rule=rule, min_chars=min_chars, in_thinking=opened))
        else:
            texts = solutions.decoded_solution(row, self.solution, value)
            if not (type(texts) is list and texts and is_prose(texts) and texts[0].strip()):
                return None
            if self.may_hold_pool and examples.is_pool(row, self.solution, texts, options):
                return None
            steps = tuple(map(Step, texts))
        if len(steps) > MAX_STEPS:
            return None
        reference = None if self.reference is None else cells[self.reference]
        is_bare = _is_bare(reference)
        answer = cell_reference(row, reference) if is_bare and reference is not None else None
        labels, gold = None, None
        passages: tuple[str, ...] = ()
        if self.has_extras or not is_bare:
            found = Solution(
                layout="columns", steps=steps, columns=(self.solution,), listed=not is_text
            )
            passages = find_passages(row, found)
            answer = answer if is_bare else find_answer(row, found, options.answer_column)
            labels = find_labels(row, found, options.label_column)
            gold = find_gold(row, found, options)
        trace = Trace(problem, steps, row_id, passages=passages)
        fields = {column: cells[column] for column in self.others}
        example = Example(trace, answer, labels, fields, gold=gold)
        source = {"layout": "columns", "row": number, **make_source(cells, example)}
        return SourcedExample(example, place, source, self.roles)


def _is_plain_text(value: Any) -> bool:
    """Whether a cell is text that is not blank, and cannot spell a list or an object."""
    return type(value) is str and value.lstrip()[:1] not in ("", "[", "{")


def _is_bare(reference: Any) -> bool:
    """Whether a reference is missing or only an answer, and so holds no gold trace."""
    if reference is None or type(reference) in (int, float):
        return True
    return _is_plain_text(reference) and not is_worked(reference)


@lru_cache(maxsize=128)
def _settle(
    columns: tuple[str, ...], options: ReadOptions
) -> tuple[list[RowLayout], _PlainColumns | None]:
    """The layouts that a row with these columns may be in, and its plain reading if it has one."""
    row = Row(dict.fromkeys(columns))
    named = options.solution_column and names.canonical(options.solution_column)
    layouts = [
        layout
        for layout in LAYOUTS
        if row.has_any(layout.columns) and (not named or named == layout.completions)
    ]
    return layouts, _plain_columns(row, options)


def _plain_columns(row: Row, options: ReadOptions) -> _PlainColumns | None:
    problems = _candidates(row, options.problem_column, names.PROBLEM)
    found = _candidates(row, options.solution_column, (*names.STEPS, *names.SOLUTION))
    references = _candidates(row, options.answer_column, names.ANSWER)
    if len(problems) != 1 or len(found) != 1 or len(references) > 1:
        return None
    if options.answer_column and not references:
        return None
    [problem], [solution], reference = problems, found, next(iter(references), None)
    # A column whose name suggests another role, or any role that it was not given, may change how
    # the rest are read.
    claims = {
        problem: names.PROBLEM,
        solution: (*names.STEPS, *names.SOLUTION),
        **({reference: names.ANSWER} if reference else {}),
    }
    telling = (*names.PROBLEM, *names.ANY_SOLUTION, *REFERENCE_COLUMNS, *names.TOOLS, "searched_by")
    if len(claims) < 2 + len(references):
        return None
    if any(names.canonical(one) not in claims.get(one, ()) for one in row.present(*telling)):
        return None
    if names.canonical(solution) in names.flagged_roles(options):
        return None
    used = {solution, *examples.own_columns(row, problem, options)}
    others = tuple(column for column in row.cells if column not in used)
    is_data_sets_own = names.canonical(solution) == "solution" and not options.solution_column
    extras = (*names.STEP_LABELS, *names.FIRST_ERROR, *names.PASSAGES, *names.GOLD)
    return _PlainColumns(
        Roles("columns", problem, solution, options.answer_column or reference),
        problem,
        solution,
        reference,
        others,
        may_hold_pool=names.canonical(solution) not in names.STEPS,
        may_hide_completion=is_data_sets_own and others not in ((), (reference,)),
        has_extras=bool(options.label_column) or row.has_any(extras),
    )


def _candidates(row: Row, named: str | None, usual: tuple[str, ...]) -> list[str]:
    """The column that the user named, if it is no path into one; or else those of usual names."""
    if not named:
        return row.present(*usual)
    if names.split_solution_flag(named)[1]:
        return []
    return row.present(names.canonical(named))
