"""Refusing a row whose model's reply may be elsewhere than in the column that would be scored.

A data set's own solution is always right, so scoring it in the model's place fails silently.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from misstep.formats.layouts import chat, names
from misstep.formats.layouts.answers import concludes, is_worked
from misstep.formats.layouts.row import LayoutError, Row
from misstep.formats.options import ReadOptions

_DATA_SETS_OWN = ("solution", "answer")
_REPLIES = [name for name in (*names.SOLUTION, *names.POOL) if name not in ("solution", "output")]
"""Beside a worked `solution`, a bare `output` is often its answer."""
_REPLY = re.compile(
    r"(?:^|_)(?:pred(?:ict(?:ed|ion)?)?|resp(?:onse)?|output|generat(?:ed|ion)|gen|completion"
    r"|reply|replies|model|llm|assistant|attempt|hypothesis|rollout|student)s?(?:_|\d|$)"
)
_NO_REPLY = re.compile(
    r"judg|criti|grad(?:e|ing)|verif|feedback|prompt|instruction|format|gold|reference|expected"
    r"|truth|error|few_?shot|input|question|problem|orig|(?:^|_)gt_|explanation"
)
_RECORD = re.compile(r"doc|meta|info|data|item|example|sample|source|original|task|gold|ref|truth")
_SET_ASIDE = {
    *(*names.ID, *names.PROBLEM, *names.ANSWER, *names.GOLD, *names.PASSAGES),
    *(*names.TOOLS, *names.SYSTEM, *names.STEP_LABELS),
}
_SETTING = re.compile(r"config|args|(?:model|llm|name|reason|type|mode|id|version|path)$")
_MAX_DEPTH = 5
_MAX_ITEMS = 3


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
    for path, text in _texts(row, [column, *row.present(*names.WORKING)], options):
        is_reply = _names_a_reply(path) or (concludes(text) and not _NO_REPLY.search(path.lower()))
        if is_reply and _shows_work(text) and text.strip() not in value:
            raise rivals_error(column, path)


def refuse_rival_of_objects(row: Row, columns: Sequence[str], options: ReadOptions) -> None:
    """Objects are a pool only if they are alike; one is read only if nothing else is a reply."""
    keys = {column: _solution_key(row, column) for column in columns}
    paths = [f"{column}.{key}" for column, key in keys.items()]
    records = [column for column in columns if _RECORD.search(names.canonical(column))]
    kinds = {names.canonical(key) == "solution" for key in keys.values()}
    if len(columns) > 1:
        if len(kinds) > 1 or 0 < len(records) < len(columns):
            raise rivals_error(*paths[:2])
        return
    own = row.structure(columns[0])[keys[columns[0]]]
    for path, text in sorted(_texts(row, paths, options), key=lambda found: -len(found[1])):
        is_inside = path.startswith(f"{columns[0]}.")
        is_rival = _names_a_reply(path.partition(".")[2] if is_inside else path)
        if is_inside:  # beside a model's `response`, the rest is what was made of it
            is_rival = is_rival and kinds == {True} and _shows_work(text)
        elif not _NO_REPLY.search(path.lower()):
            is_rival = _shows_work(text) or (is_rival and not _names_a_model(path))
        if is_rival and text != own:
            raise rivals_error(paths[0], path)


def rivals_error(one: str, other: str) -> LayoutError:
    return LayoutError(
        f"both {one!r} and {other!r} could be the solution; choose one with --solution-column"
    )


def _solution_key(row: Row, column: str) -> str:
    return Row(row.structure(column)).present(*names.STEPS, *names.SOLUTION, *names.CHAT)[0]


def _names_a_reply(path: str) -> bool:
    name = names.canonical(path).replace(".", "_")
    return bool(_REPLY.search(name)) and not _NO_REPLY.search(name)


def _names_a_model(path: str) -> bool:
    """`model_name` holds no reply, however short the replies are."""
    return bool(_SETTING.search(names.canonical(path)))


def _shows_work(text: str) -> bool:
    words = len(text.split())
    return is_worked(text) or words > 6 or (words > 3 and ("=" in text or concludes(text)))


def _texts(row: Row, skipped: Sequence[str], options: ReadOptions) -> Iterator[tuple[str, str]]:
    """The path and text of all that has no other known role, to any depth that logs have."""
    reserved = {*map(names.canonical, skipped), *names.flagged_roles(options)}

    def walk(path: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
        name = names.canonical(path)
        if name in reserved or name.rpartition(".")[2] in _SET_ASIDE or depth > _MAX_DEPTH:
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
