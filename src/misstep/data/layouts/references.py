"""What a row gives beside its solution: the reference answer, passages and a gold trace."""

import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

from misstep.core import InputError, setting
from misstep.core.text import joined, last_boxes, split_steps
from misstep.data.layouts import chat, names
from misstep.data.layouts.agents.run import read_run
from misstep.data.layouts.row import Row, Solution
from misstep.data.records import Doubt, ReadOptions, Roles
from misstep.data.values import decode_cell, describe

_TAIL = re.compile(r"(?:####|\nA:)([^\n#]*+)\s*+\Z")
_CONCLUSION = re.compile(r"\\boxed|####|(?i:answer(?: is|\W{0,2}:))|\nA:|<answer>")
_WORKING = re.compile(r"[=\n]|[^\W\d]{2} +\w|\w +[^\W\d]{2}")
_SPREADSHEET_NUMBER = re.compile(
    r"-?(?:\d{1,3}(?:[\xa0\u202f]\d{3})+|\d(?:\.\d+)?(?:E[-+]?|e[-+])\d{2}|[０-９]+|\d+\.0)"
)
_TWO_SENTENCES = re.compile(r"(?:\d|[a-z]{3}|\$)[.!?] +[A-Z]")
REFERENCE_COLUMNS = (*names.ANSWER, "reward_model", "solution")
_GAP = re.compile(r"NA|<NA>|N/A|n/a|NaN|nan|NULL|\\N|#(?:N/A|[A-Z/0]+[!?])")

_GOLD_COLUMNS = (*names.GOLD, *names.GOLD_OR_ANSWER)
_BODY = ("text", "paragraph_text", "contents", "content", "page_content", "passage", "sentences")

_NUMBER = re.compile(r"[0-9]++(?:[.,][0-9]++)*+")
_MAX_END_CHARS = 200
_shared_roles = lru_cache(maxsize=64)(Roles)


def find_answer(row: Row, solution: Solution, flag: str | None) -> str | None:
    """The reference answer, from the column that `flag` names or a usual one."""
    if flag:
        return cell_reference(row, row.flagged(flag, setting("answer_column"))[1])
    if not row.has_any(REFERENCE_COLUMNS):
        return solution.answer or None
    # In the rows that a search writes, `answer` is the policy's own.
    own = [*solution.columns, *(row.present("answer") if row.present("searched_by") else ())]
    values = [_answer_in(row, name) for name in row.filled(*names.ANSWER) if name not in own]
    values += [row.structure(name) for name in row.filled("reward_model")]
    values += [
        row.cells[name]
        for name in row.filled("solution")
        if name not in solution.columns and is_bare_answer(row.cells[name])
    ]
    references = (cell_reference(row, value) for value in values)
    return solution.answer or next(filter(None, references), None)


def cell_reference(row: Row, value: Any) -> str | None:
    """The reference in one cell. A table has no null, so `NA` and its like are none there."""
    is_gap = row.is_table and isinstance(value, str) and _GAP.fullmatch(value.strip())
    return None if is_gap else to_reference(value)


def _answer_in(row: Row, column: str) -> Any:
    """A gold trace's steps are no list of answers, but the last may mark one."""
    if not lists_gold_steps(row, column):
        return row.cells[column]
    last = str(row.structure(column)[-1])
    return marked_answer(last) or _last_boxed(last)


def lists_gold_steps(row: Row, column: str) -> bool:
    """Whether a list under `gold` or the like holds steps, and not the answers that are right."""
    value = row.structure(column)
    if names.canonical(column) not in names.GOLD_IF_LISTED or not isinstance(value, list):
        return False
    sentences = sum(isinstance(item, dict) or _is_sentence(str(item)) for item in value)
    has_answer = any(other != column for other in row.filled(*names.ANSWER))
    return 2 * sentences > len(value) or (has_answer and len(value) > 1)


def to_reference(value: Any) -> str | None:
    """A value of any type as a reference answer. A worked solution gives the answer it ends in."""
    if type(value) is int or (type(value) is str and value.isdigit() and value.isascii()):
        return str(value)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays, and tensors
        value = _from_array(value)
    if isinstance(value, str) and value.lstrip().startswith(("{'", '{"', "['", '["')):
        value = decode_cell(value)
    if isinstance(value, dict):
        inner = (to_reference(value[name]) for name in Row(value).present(*names.ANSWER))
        return next(filter(None, inner), None)
    if isinstance(value, list | tuple):
        return ", ".join(dict.fromkeys(filter(None, map(to_reference, value)))) or None
    if isinstance(value, float):  # NaN is a data frame's null
        return None if math.isnan(value) else format(Decimal(repr(value)), "f").removesuffix(".0")
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            raise InputError(
                f"the reference {describe(value)} is not UTF-8; give it as text"
            ) from None
    if value is None:
        return None
    text = str(value).strip()
    if _SPREADSHEET_NUMBER.fullmatch(text):
        return format(Decimal("".join(text.split())), "f").removesuffix(".0")
    return marked_answer(text) or _last_boxed(text) or text or None


def _from_array(value: Any) -> Any:
    """A 32-bit 0.1 is the 0.1 that it prints as, and not the 0.10000000149 that it holds."""
    import numpy as np

    array = np.asarray(value.cpu() if hasattr(value, "cpu") else value)
    return (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()


def marked_answer(text: str) -> str | None:
    """The answer after GSM8K's closing `####` or `A:`, if there is one."""
    found = _TAIL.search(text.rstrip()[-300:])
    return (found[1].strip() or None) if found else None


def _last_boxed(text: str) -> str | None:
    return joined(last_boxes(text, is_reference=True)) or None


def is_bare_answer(value: Any) -> bool:
    """Whether a value is only an answer, such as `42`, with no words or working."""
    if isinstance(value, str):
        return len(value) < 80 and not _WORKING.search(value.strip())
    return isinstance(value, int | float) or getattr(value, "ndim", None) == 0


def is_worked(value: Any) -> bool:
    """Whether a value is a text of several lines or sentences, and so more than an answer."""
    return isinstance(value, str) and ("\n" in value.strip() or bool(_TWO_SENTENCES.search(value)))


def _is_sentence(text: str) -> bool:
    """Not `x = 1` or `New York City`, of which an answer may list several."""
    words = text.split()
    if "=" in text:
        return len(words) > 3 or any(sign in text.partition("=")[0] for sign in "+*×/")
    lower = sum(word[0].islower() for word in words)
    return len(words) > 1 and (text.rstrip().endswith(".") or 2 * lower > len(words) > 2)


def concludes(text: str) -> bool:
    return _CONCLUSION.search(text[-400:]) is not None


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
    """The steps of the row's gold trace.

    Under a name such as `answer`, a text must show working.
    """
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


def find_roles(
    row: Row,
    solution: Solution,
    problem_column: str | None,
    options: ReadOptions,
    known: Roles | None = None,
) -> Roles:
    """The layout and the columns that gave a row's parts.

    `known` is what its layout says of them.
    """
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
    """The reference answer. Raises InputError if its table leaves the decimal mark in doubt."""
    if row.doubts:
        flag = options.answer_column
        column = (
            row.flagged(flag, setting("answer_column"))[0]
            if flag
            else _answer_column(row, solution)
        )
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
