"""Refusing a row whose model's reply may be elsewhere than in the column that would be scored.

A data set's own solution is always right, so scoring it in the model's place fails silently.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from misstep.formats.layouts import chat, names
from misstep.formats.layouts.answers import (
    concludes,
    find_answer,
    is_bare_answer,
    is_worked,
    to_reference,
)
from misstep.formats.layouts.row import LayoutError, Row, Solution
from misstep.formats.options import ReadOptions

_DATA_SETS_OWN = ("solution", "answer")
_REPLIES = [name for name in (*names.SOLUTION, *names.POOL) if name not in ("solution", "output")]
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
_HINTS_AT_REPLY = re.compile(rf"(?:^|_)(?:{_WRITTEN}|{_WRITER})s?(?:_|\d|$)")
_NAMES_REPLY = re.compile(
    rf"(?:^|_)(?:(?:{_WRITTEN})s?|(?:{_WRITER})s?(?=[_\d]*_(?:{_PART}))|^out|^result)"
    rf"(?:[_\d]|(?:{_PART})s?)*+$"
)
"""The last word counts: `raw_output` and `model_answer` do, but not `output_file`."""
_NO_REPLY = re.compile(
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


def refuse_rival_of_column(row: Row, column: str, value: Any, options: ReadOptions) -> None:
    """Under `solution` or `answer` a data set keeps its own, beside a reply of any name."""
    if names.canonical(column) not in _DATA_SETS_OWN or not isinstance(value, str):
        return
    flags = names.flagged_roles(options)
    # Where the model wrote nothing, or only an answer, its column is still the one to score.
    for other in row.present(*_REPLIES):
        is_count = isinstance(row.cells[other], int | float)
        if not is_count and names.canonical(other) not in flags and row.cells[other] != value:
            raise rivals_error(column, other)
    texts = _texts(row, [column, *row.present(*names.WORKING)], options)
    found = (path for path, text in texts if _is_reply(path, text, row, column, value, options))
    _refuse(row, column, found)


def refuse_rival_of_objects(row: Row, columns: Sequence[str], options: ReadOptions) -> None:
    """Objects are a pool only if they are alike; one is read only if nothing else is a reply."""
    keys = {column: solution_key(row, column) for column in columns}
    paths = [f"{column}.{key}" for column, key in keys.items()]
    records = [column for column in columns if _RECORD.search(names.canonical(column))]
    kinds = {names.canonical(key) == "solution" for key in keys.values()}
    if len(columns) > 1:
        if len(kinds) > 1 or 0 < len(records) < len(columns):
            raise rivals_error(*paths[:2])
        return
    column = columns[0]
    own = row.structure(column)[keys[column]]
    if not records and not isinstance(own, str):
        return  # a chat or steps that are no data set's record

    def is_rival(path: str, text: str) -> bool:
        inner = path.removeprefix(f"{column}.")
        if inner != path and kinds != {True}:
            return False  # beside a model's `response`, the rest is what was made of it
        if inner == path and records and text != own and not _NO_REPLY.search(_words(path)):
            return bool(_shows_work(text) or concludes(text) or _NAMES_REPLY.search(_words(path)))
        return _is_reply(inner, text, row, column, str(own), options)

    texts = sorted(_texts(row, paths, options), key=lambda found: -len(found[1]))
    _refuse(row, paths[0], (path for path, text in texts if is_rival(path, text)))


def _refuse(row: Row, own: str, rivals: Iterable[str]) -> None:
    """A column that has held a reply in one row does so in the later ones, whatever it says."""
    known = row.rivals.setdefault(own, {})
    for path in rivals:
        known.setdefault(next(c for c in row.cells if f"{path}.".startswith(f"{c}.")), path)
        raise rivals_error(own, path)
    for column, path in known.items():
        if column in row.cells:
            raise rivals_error(own, path)


def rivals_error(one: str, other: str) -> LayoutError:
    return LayoutError(
        f"both {one!r} and {other!r} could be the solution; choose one with --solution-column"
    )


def solution_key(row: Row, column: str) -> str:
    return Row(row.structure(column)).present(*names.STEPS, *names.SOLUTION, *names.CHAT)[0]


def _is_reply(path: str, text: str, row: Row, column: str, own: str, options: ReadOptions) -> bool:
    """Whether `text` is a model's reply, and `own`, which `column` holds, may so be none.

    The less that its name says, the more its content must.
    """
    name = _words(path)
    if _NO_REPLY.search(name) or text.strip() in own or (len(own) > 20 and own.strip() in text):
        return False
    is_named, works = _NAMES_REPLY.search(name), concludes(text) or _EQUATION.search(text)
    is_sampled = path.rpartition(".")[2].isdigit() and concludes(text)
    if _shows_work(text) and (is_named or is_sampled or (works and _HINTS_AT_REPLY.search(name))):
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
        yield from walk(column, row.structure(column), 0)
