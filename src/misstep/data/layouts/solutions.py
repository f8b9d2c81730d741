"""Choosing the column that holds the solution, and making steps of its value.

A row is refused if the model's completion may be in another column than the one that would be
scored. A data set's own solution is always right, so scoring it in the model's place would fail
silently.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from misstep.core import InputError, Step, setting
from misstep.core.text import opens_thinking, split_steps
from misstep.data.layouts import chat, names
from misstep.data.layouts.agents.run import read_run
from misstep.data.layouts.agents.turns import Turn
from misstep.data.layouts.generations import LoggedPrompt
from misstep.data.layouts.labels import per_step
from misstep.data.layouts.references import (
    concludes,
    find_answer,
    is_bare_answer,
    is_worked,
    marked_answer,
    to_reference,
)
from misstep.data.layouts.row import LayoutError, Row, Solution
from misstep.data.records import ReadOptions
from misstep.data.values import decode_cell, describe, is_blank

_DATA_SETS_OWN = ("solution", "answer")
_COMPLETION_COLUMNS = [
    name for name in (*names.SOLUTION, *names.POOL) if name not in ("solution", "output")
]
"""Beside a worked `solution`, a bare `output` is often its answer."""
_WRITTEN = (
    r"pred(?:ict(?:ed|ion)?)?|resp(?:onse)?|output|generat(?:ed|ion)|gen|completion|reply|replies"
    r"|attempt|hypothesis|rollout"
)
_WRITER = (
    r"model|llm|assistant|student|policy|out|result|gpt\w*?|qwen|llama|claude|gemini|gemma"
    r"|deepseek|mistral"
)
_PART = r"answer|text|content|solution|reasoning|message|raw|final"
_HINTS_AT_COMPLETION = re.compile(rf"(?:^|_)(?:{_WRITTEN}|{_WRITER})s?(?:_|\d|$)")
_NAMES_COMPLETION = re.compile(
    rf"(?:^|_)(?:(?:{_WRITTEN})s?|(?:{_WRITER})s?(?=[_\d]*_(?:{_PART}))|^out|^result)"
    rf"(?:[_\d]|(?:{_PART})s?)*+$"
)
"""The last word counts: `raw_output` and `model_answer` do, but not `output_file`."""
_NO_COMPLETION = re.compile(
    r"judg|criti|grad(?:e|ing)|verif|feedback|prompt|instruction|format|gold|reference|expected"
    r"|truth|error|few_?shot|input|question|problem|(?:^|_)gt_|explanation|hint|corrected|rubric"
    r"|(?:config|args|params|settings|notes?|comments?|description|category|topic|subject|title"
    r"|source|licen[cs]e|tags)(?:_\d+)?$"
)
_RECORD = re.compile(r"doc|meta|info|data|item|example|sample|source|original|task|gold|ref|truth")
_GIVEN = {
    *(*names.ID, *names.PROBLEM, *names.ANSWER, *names.GOLD, *names.PASSAGES),
    *(*names.TOOLS, *names.SYSTEM, *names.STEP_LABELS),
} - {"answer"}
"""Inside an object, `answer` may be the model's."""
_EQUATION = re.compile(r"[0-9)}] ?= ?[-\\$(]{0,2}[0-9]")
_NUMBER = re.compile(r"[0-9]++(?:,[0-9]{3})*+(?:\.[0-9]++)?")
_MAX_DEPTH = 5
_MAX_ITEMS = 3
_MAX_END_CHARS = 200


_STEP_TEXT = ("text", "content", "step")
_STEP_LABEL = ("label", "rating", "correct", "is_correct")
_USUAL_GROUPS = (names.STEPS, names.POOL, (*names.SOLUTION, *names.CHAT), names.WORKING)
_LAST_GROUPS = tuple((name,) for name in names.LAST_RESORT)
_LISTS = {*names.STEPS, *names.POOL, *names.CHAT, "completions"}
_LIST_START = re.compile(r"""\s*\[\s*(?:["']|\{["'])""")


def choose_column(row: Row, options: ReadOptions) -> tuple[str, Any] | None:
    """The column and its decoded value; None if no column is known to hold a solution."""
    if options.solution_column:
        path = names.split_solution_flag(options.solution_column)[0]
        column, value = row.flagged(path, setting("solution_column"))
        return column, decoded_solution(row, column, value)
    reserved = names.flagged_roles(options)
    has_other = bool(_candidates(row.present(*names.ANY_SOLUTION), reserved))
    for group in _USUAL_GROUPS if has_other else _LAST_GROUPS:
        if row.has_any(group) and (values := _plausible(row, group, reserved)):
            column, value = _only(values)
            return _reply_to(row, column, reserved) or (column, value)
    # An empty cell, or a chat without a reply: reading it says what is wrong.
    present = row.filled(*names.ANY_SOLUTION) + row.present(*names.ANY_SOLUTION)
    for column in _candidates(present, reserved):
        return column, decoded_solution(row, column, row.cells[column])
    return None


def _reply_to(row: Row, column: str, reserved: set[str]) -> tuple[str, Any] | None:
    """Thinking is the solution only in a row with no column for a reply, even an empty one."""
    if names.canonical(column) in names.THINKING and isinstance(row.structure(column), str):
        for other in _candidates(row.filled(*names.REPLY) + row.present(*names.REPLY), reserved):
            if isinstance(value := row.cells[other], str | None):
                return other, value or ""
    return None


def _candidates(columns: list[str], reserved: set[str]) -> list[str]:
    return [c for c in columns if names.canonical(c) not in reserved] if reserved else columns


def decoded_solution(row: Row, column: str, value: Any) -> Any:
    """The list or object that a solution's text spells, or else the text, as for `[0, 1]`."""
    decoded = decode_cell(value) if isinstance(value, str) else value
    if decoded is value:
        return value
    if isinstance(decoded, dict):
        is_structure = chat.is_chat(decoded) or bool(Row(decoded).present(*names.ANY_SOLUTION))
    else:
        is_structure = not decoded or any(isinstance(x, str | list | dict) for x in decoded)
    if is_structure:
        row.settle(column, decoded)
    return decoded if is_structure else value


def _plausible(row: Row, group: tuple[str, ...], reserved: set[str]) -> dict[str, Any]:
    """Leave out counts such as `generation: 6`, chats that only ask, and a bare `answer`."""
    kept = {}
    for column in _candidates(row.filled(*group), reserved):
        value = decoded_solution(row, column, row.cells[column])
        may_be_bare = names.canonical(column) == "answer" or not isinstance(value, str | list)
        if may_be_bare and is_bare_answer(value) and "####" not in str(value):
            continue
        if not chat.is_chat(value) or chat.has_reply(value, row.turns):
            kept[column] = value
    return kept


def _only(values: dict[str, Any]) -> tuple[str, Any]:
    if len(values) > 1:
        # A list of samples beside one text, or a text beside a bare answer, is the model's work.
        lists = {k: v for k, v in values.items() if isinstance(v, list) and not chat.is_chat(v)}
        values = lists or {k: v for k, v in values.items() if not is_bare_answer(v)} or values
    (column, value), *others = values.items()
    for other, other_value in others:
        if _reply(other, other_value) != _reply(column, value):
            raise ambiguity_error(column, other)
    return column, value


def _reply(column: str, value: Any) -> Any:
    if chat.is_chat(value):
        value = chat.split_reply(chat.read_turns(value, column), column)[1][-1][0]
    return value.strip() if isinstance(value, str) else value


def read_solution(
    row: Row, column: str, value: Any, options: ReadOptions, prompt: LoggedPrompt | None = None
) -> Solution:
    """The steps in a column's value: a text, a list, a chat or an agent's run.

    `prompt` is given where the row's layout keeps it elsewhere than in a problem column.
    """
    name = names.canonical(column)
    thinking = [] if options.solution_column or prompt else _thinking_beside(row, name, value)
    if is_blank(value) and not thinking:
        return Solution(layout="columns", steps=(), columns=(column,))
    if run := read_run(row, column, value, prompt.tools if prompt else None):
        return run
    if chat.is_chat(value):
        return read_reply(column, row.turns(value, column), options)
    if isinstance(value, list):
        return _listed(column, value)
    if isinstance(value, dict) and (inner := inner_solution(Row(value), options)):
        shared = row.filled(*names.TOOLS, *names.SYSTEM, *names.PROBLEM)
        around = {other: row.cells[other] for other in shared}
        member = Row(around | value, is_padded=row.is_padded)
        return replace(read_solution(member, *inner, options), columns=(column,))
    value = "" if value is None else value
    if not isinstance(value, str):
        raise InputError(f"{column!r} must be text or a list of steps, but is {describe(value)}")
    if name in _LISTS and _LIST_START.match(value):
        raise InputError(f"{column!r} begins like a list, but is cut off or its quotes are wrong")
    is_opened = prompt.opens_thinking if prompt else _prompt_opens_thinking(row, name, options)
    texts = [*((row.cells[other], True) for other in thinking), (value, is_opened and not thinking)]
    answer = marked_answer(value) if name == "answer" and "####" in value else None
    return Solution(
        layout="gsm8k" if answer else "columns",
        steps=_split(texts, options),
        columns=(column, *thinking),
        answer=None if len(row.filled(*names.ANSWER)) > 1 else answer,
    )


def _thinking_beside(row: Row, name: str, reply: Any) -> list[str]:
    """The column of the thinking, unless the reply repeats it."""
    if not row.has_any(names.THINKING):
        return []
    if name not in (*names.REPLY, "text") or not isinstance(reply, str | None):
        return []
    texts = {other: row.cells[other] for other in row.filled(*names.THINKING)}
    return [
        other
        for other, text in texts.items()
        if isinstance(text, str) and text.strip() not in (reply or "")
        if is_blank(reply) or not is_bare_answer(text)
    ][:1]


def _prompt_opens_thinking(row: Row, name: str, options: ReadOptions) -> bool:
    """A server that returns the thinking apart has left only the reply."""
    if name not in names.THINKING and row.filled(*names.THINKING):
        return False
    columns = row.filled(*names.PROBLEM, names.canonical(options.problem_column or "prompt"))
    prompts = (row.cells[column] for column in columns)
    return any(isinstance(prompt, str) and opens_thinking(prompt) for prompt in prompts)


def read_reply(column: str, turns: list[Turn], options: ReadOptions) -> Solution:
    """The last completion of a plain chat, split into steps."""
    before, texts = chat.split_reply(turns, column)
    problem, context = chat.split_question(before)
    steps = _split(texts, options)
    return Solution(layout="chat", steps=steps, columns=(column,), problem=problem, context=context)


def inner_solution(member: Row, options: ReadOptions) -> tuple[str, Any] | None:
    """The solution in an object such as `{"text": …}` or an API's `{"message": …}`."""
    for column in member.filled("message", "content"):
        return column, member.cells[column]
    for column in member.present("text") if member.filled(*names.THINKING) else ():
        if not member.filled(*names.STEPS, *names.SOLUTION):
            return column, member.cells[column]
    return choose_column(member, ReadOptions(split=options.split))


def read_numbered_columns(row: Row) -> Solution | None:
    """The steps of a spreadsheet with the columns `Step 1`, `Step 2` and so on."""
    numbered = [(n, column) for column in row.cells if (n := names.step_number(column)) is not None]
    if not numbered:
        return None
    columns = tuple(column for _, column in sorted(numbered))
    texts = [row.cells[column] for column in columns]
    while texts and is_blank(texts[-1]):
        texts.pop()
    return replace(_listed("step", texts), columns=columns)


def _listed(column: str, items: list[Any]) -> Solution:
    if set(map(type, items)) == {str}:
        steps = tuple(map(Step, items))
        return Solution(layout="columns", steps=steps, columns=(column,), listed=True)
    texts, marks = [], []
    for number, item in enumerate(items, 1):
        step = Row(item) if isinstance(item, dict) else Row({"text": item})
        text = next((step.cells[key] for key in step.present(*_STEP_TEXT)), item)
        if not isinstance(text, str):
            raise InputError(f"step {number} in {column!r} must be text, but is {describe(text)}")
        texts.append(text)
        marks.append(next((step.cells[key] for key in step.filled(*_STEP_LABEL)), None))
    labels = None
    if any(mark is not None for mark in marks):
        is_rated = any(isinstance(item, dict) and "rating" in item for item in items)
        labels = per_step(marks, len(texts), column, zero_is_neutral=is_rated)
    return Solution(
        layout="columns",
        steps=tuple(map(Step, texts)),
        columns=(column,),
        listed=True,
        labels=labels,
    )


def _split(texts: list[tuple[str, bool]], options: ReadOptions) -> tuple[Step, ...]:
    """Each text comes with whether it begins in the thinking.

    Offsets count in the texts that are not blank, joined by blank lines.
    """
    steps = []
    offset = 0
    for text, in_thinking in texts:
        if not text.strip():
            continue
        rule, min_chars = options.split, options.min_step_chars
        for step in split_steps(text, rule=rule, min_chars=min_chars, in_thinking=in_thinking):
            start = offset + (step.start or 0)
            steps.append(replace(step, start=start, end=start + len(step.text)) if offset else step)
        offset += len(text) + 2
    return tuple(steps)


def check_only_solution(row: Row, column: str, value: Any, options: ReadOptions) -> None:
    """Raise LayoutError if `column` may hold a data set's own solution, beside a completion."""
    if names.canonical(column) not in _DATA_SETS_OWN or not isinstance(value, str):
        return
    flags = names.flagged_roles(options)
    # Where the model wrote nothing, or only an answer, its column is still the one to score.
    for other in row.present(*_COMPLETION_COLUMNS):
        is_count = isinstance(row.cells[other], int | float)
        if not is_count and names.canonical(other) not in flags and row.cells[other] != value:
            raise ambiguity_error(column, other)
    texts = _texts(row, [column, *row.present(*names.WORKING)], options)
    found = (
        path for path, text in texts if _is_completion(path, text, row, column, value, options)
    )
    _refuse(row, column, found)


def check_members_alike(row: Row, columns: Sequence[str], options: ReadOptions) -> None:
    """Raise LayoutError if the objects are unalike, or a lone one has a completion beside it."""
    keys = {column: solution_key(row, column) for column in columns}
    paths = [f"{column}.{key}" for column, key in keys.items()]
    records = [column for column in columns if _RECORD.search(names.canonical(column))]
    kinds = {names.canonical(key) == "solution" for key in keys.values()}
    if len(columns) > 1:
        if len(kinds) > 1 or 0 < len(records) < len(columns):
            raise ambiguity_error(*paths[:2])
        return
    column = columns[0]
    own = row.structure(column)[keys[column]]
    if not records and not isinstance(own, str):
        return  # a chat or steps that are no data set's record

    def is_completion(path: str, text: str) -> bool:
        inner = path.removeprefix(f"{column}.")
        if inner != path and kinds != {True}:
            return False  # beside a model's `response`, the rest is what was made of it
        if inner == path and records and text != own and not _NO_COMPLETION.search(_words(path)):
            return bool(
                _shows_work(text) or concludes(text) or _NAMES_COMPLETION.search(_words(path))
            )
        return _is_completion(inner, text, row, column, str(own), options)

    texts = sorted(_texts(row, paths, options), key=lambda found: -len(found[1]))
    _refuse(row, paths[0], (path for path, text in texts if is_completion(path, text)))


def _refuse(row: Row, own: str, paths: Iterable[str]) -> None:
    """A column that has held a reply in one row does so in the later ones, whatever it says."""
    known = row.completion_columns.setdefault(own, {})
    for path in paths:
        known.setdefault(next(c for c in row.cells if f"{path}.".startswith(f"{c}.")), path)
        raise ambiguity_error(own, path)
    for column, path in known.items():
        if column in row.cells:
            raise ambiguity_error(own, path)


def ambiguity_error(one: str, other: str) -> LayoutError:
    return LayoutError(
        f"both {one!r} and {other!r} could be the solution; "
        f"choose one with {setting('solution_column')}"
    )


def solution_key(row: Row, column: str) -> str:
    return Row(row.structure(column)).present(*names.STEPS, *names.SOLUTION, *names.CHAT)[0]


def _is_completion(
    path: str, text: str, row: Row, column: str, own: str, options: ReadOptions
) -> bool:
    """Whether `text` is a model's reply, and `own`, which `column` holds, may so be none.

    The less that its name says, the more its content must.
    """
    name = _words(path)
    if (
        _NO_COMPLETION.search(name)
        or text.strip() in own
        or (len(own) > 20 and own.strip() in text)
    ):
        return False
    is_named, works = _NAMES_COMPLETION.search(name), concludes(text) or _EQUATION.search(text)
    is_sampled = path.rpartition(".")[2].isdigit() and concludes(text)
    if _shows_work(text) and (
        is_named or is_sampled or (works and _HINTS_AT_COMPLETION.search(name))
    ):
        return True
    if not (works or (is_named and is_bare_answer(text))) or not _end_differently(text, own):
        return False
    # A wrong solution is no data set's own.
    reference = find_answer(
        row, Solution(layout="columns", steps=(), columns=(column,)), options.answer_column
    )
    return not (reference and _end_differently(reference, own))


def _end_differently(text: str, own: str) -> bool:
    """False also where that takes a grader to tell, as for 0.5 and `\\frac{1}{2}`."""
    answers = [to_reference(one) or "" for one in (text, own)]
    if any(re.search(r"[\\/^%]", answer[-20:]) for answer in answers):
        return False
    ends = [_NUMBER.findall(answer[-_MAX_END_CHARS:])[-1:] for answer in answers]
    return len({float(number.replace(",", "")) for end in ends for number in end}) > 1


def _words(path: str) -> str:
    return names.canonical(path).replace(".", "_")


def _shows_work(text: str) -> bool:
    words = len(text.split())
    return is_worked(text) or words > 6 or (words > 3 and ("=" in text or concludes(text)))


def _texts(row: Row, skipped: Sequence[str], options: ReadOptions) -> Iterator[tuple[str, str]]:
    """The path and text of all that has no other known role, to any depth that logs have."""
    reserved = {"answer", *map(names.canonical, skipped), *names.flagged_roles(options)}

    def walk(path: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
        name = names.canonical(path)
        if name in reserved or name.rpartition(".")[2] in _GIVEN or depth > _MAX_DEPTH:
            return
        if isinstance(value, str):
            yield from [(path, value)] if value.strip() else ()
        elif isinstance(value, list):
            for index, item in enumerate(value[:_MAX_ITEMS]):
                yield from walk(f"{path}.{index}", item, depth + 1)
        elif isinstance(value, dict) and (not chat.is_chat(value) or chat.has_reply(value)):
            for key, item in value.items():
                yield from walk(f"{path}.{key}", item, depth + 1)

    for column in row.cells:
        if (name := names.canonical(column)) not in reserved and name not in _GIVEN:
            yield from walk(column, row.structure(column), 0)
