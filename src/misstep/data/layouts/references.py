"""What a row gives beside the solution, and which columns gave each part."""

import re
from functools import lru_cache
from typing import Any

from misstep.core.errors import InputError
from misstep.core.text.splitting import split_steps
from misstep.data.containers.record import Doubt
from misstep.data.layouts import chat, names
from misstep.data.layouts.agents.run import read_run
from misstep.data.layouts.answers import (
    REFERENCE_COLUMNS,
    find_answer,
    is_bare_answer,
    is_worked,
    lists_gold_steps,
)
from misstep.data.layouts.row import Row, Solution
from misstep.data.records import ReadOptions, Roles

# What a row gives beside the solution: passages to rest on, and a gold trace to compare with.


_GOLD_COLUMNS = (*names.GOLD, *names.GOLD_OR_ANSWER)
_BODY = ("text", "paragraph_text", "contents", "content", "page_content", "passage", "sentences")


def find_passages(row: Row, solution: Solution) -> tuple[str, ...]:
    for column in row.filled(*names.PASSAGES):
        value = row.structure(column)
        is_name = names.canonical(column) in names.ONE_PASSAGE and is_bare_answer(value)
        if column in solution.columns or is_name or chat.is_chat(value):
            continue
        if passages := tuple(filter(None, map(_passage, _items(value)))):
            return passages
    return ()


def _items(value: Any) -> list[Any]:
    """On the Hugging Face Hub, HotpotQA has one list of titles and one of their sentences."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    fields = Row(value)
    bodies = [value[key] for key in fields.filled(*_BODY)]
    if not bodies:
        return [[title, [text]] for title, text in value.items() if isinstance(text, str)]
    titles = fields.get("title")
    if isinstance(titles, list) and isinstance(bodies[0], list) and len(titles) == len(bodies[0]):
        return [{"title": t, "text": body} for t, body in zip(titles, bodies[0], strict=True)]
    return [value]


def _passage(item: Any) -> str:
    title, body = None, item
    if isinstance(item, dict):
        fields = Row(item)
        title, body = fields.get("title"), next((item[k] for k in fields.filled(*_BODY)), None)
    elif isinstance(item, list) and len(item) == 2 and isinstance(item[1], list):
        title, body = item
    if isinstance(body, list):
        body = " ".join(sentence.strip() for sentence in body if isinstance(sentence, str))
    if not isinstance(body, str) or not body.strip():
        return ""
    return f"{title}: {body.strip()}" if title else body.strip()


def find_gold(row: Row, solution: Solution, options: ReadOptions) -> tuple[str, ...] | None:
    """Under a name that is also used for the answer, a text must show its working."""
    if solution.gold:
        return _gold_steps("", solution.gold, options)
    for column in row.filled(*_GOLD_COLUMNS):
        value = row.structure(column)
        is_certain = names.canonical(column) in names.GOLD or lists_gold_steps(row, column)
        if column in solution.columns or not (is_certain or is_worked(value)):
            continue
        if steps := _gold_steps(column, value, options):
            return steps
    return None


def _gold_steps(column: str, value: Any, options: ReadOptions) -> tuple[str, ...]:
    if isinstance(value, list) and all(isinstance(step, str) for step in value):
        return tuple(value)
    if run := read_run(Row({}), column, value):
        return tuple(step.text for step in run.steps)
    if chat.is_chat(value):
        replies = [t.text for t in chat.read_turns(value, column) if t.role == "assistant"]
        value = replies[-1] if replies else ""
    if isinstance(value, list):
        texts = [Row(step).get("text") if isinstance(step, dict) else step for step in value]
        return tuple(text for text in texts if isinstance(text, str))
    if not isinstance(value, str):
        return ()
    steps = split_steps(value, rule=options.split, min_chars=options.min_step_chars)
    return tuple(step.text for step in steps)


# Which columns gave a row's problem, solution and reference.


_NUMBER = re.compile(r"[0-9]++(?:[.,][0-9]++)*+")
_MAX_END_CHARS = 200
_shared_roles = lru_cache(maxsize=64)(Roles)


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
    if known := known or solution.roles:
        layout, problem, holder, reference = (
            known.layout,
            known.problem,
            known.solution,
            known.reference,
        )
    else:
        layout = "run" if solution.is_agent_run and solution.layout == "chat" else solution.layout
        problem = holder if solution.problem is not None else None
        reference = solution.columns[0] if solution.answer else None
    reference = options.answer_column or reference or _answer_column(row, solution)
    return _shared_roles(layout, problem_column or problem, holder, reference)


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
    if not row.has_any(REFERENCE_COLUMNS):
        return None
    bare = [column for column in row.filled("solution") if is_bare_answer(row.cells[column])]
    columns = [*row.filled(*names.ANSWER, "reward_model"), *bare, *row.present(*names.ANSWER)]
    own = [*solution.columns, *(row.present("answer") if row.present("searched_by") else ())]
    return next((column for column in columns if column not in own), None)
