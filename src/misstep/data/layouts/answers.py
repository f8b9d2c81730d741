"""The reference answer, and the marks by which a solution states its final answer."""

import math
import re
from decimal import Decimal
from typing import Any

from misstep.core.text.boxes import joined, last_boxes
from misstep.data.layouts import names
from misstep.data.layouts.row import Row, Solution
from misstep.data.values import decode_cell

_TAIL = re.compile(r"(?:####|\nA:)([^\n#]*+)\s*+\Z")
_CONCLUSION = re.compile(r"\\boxed|####|(?i:answer(?: is|\W{0,2}:))|\nA:|<answer>")
_WORKING = re.compile(r"[=\n]|[^\W\d]{2} +\w|\w +[^\W\d]{2}")
_SPREADSHEET_NUMBER = re.compile(
    r"-?(?:\d{1,3}(?:[\xa0\u202f]\d{3})+|\d(?:\.\d+)?(?:E[-+]?|e[-+])\d{2}|[０-９]+|\d+\.0)"
)
_TWO_SENTENCES = re.compile(r"(?:\d|[a-z]{3}|\$)[.!?] +[A-Z]")
REFERENCE_COLUMNS = (*names.ANSWER, "reward_model", "solution")
_GAP = re.compile(r"NA|<NA>|N/A|n/a|NaN|nan|NULL|\\N|#(?:N/A|[A-Z/0]+[!?])")


def find_answer(row: Row, solution: Solution, flag: str | None) -> str | None:
    if flag:
        return _cell_reference(row, row.flagged(flag, "--answer-column")[1])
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
    references = (_cell_reference(row, value) for value in values)
    return solution.answer or next(filter(None, references), None)


def _cell_reference(row: Row, value: Any) -> str | None:
    """A table has no null, so its writer spells one."""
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
    """The answer itself, where the cell holds a worked solution that ends in it."""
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
        value = value.decode(errors="replace")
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
    """What follows GSM8K's closing `####` or `A:`."""
    found = _TAIL.search(text.rstrip()[-300:])
    return (found[1].strip() or None) if found else None


def _last_boxed(text: str) -> str | None:
    return joined(last_boxes(text, is_reference=True)) or None


def is_bare_answer(value: Any) -> bool:
    """True for `42` or `\\frac{1}{2}`; false for anything with words or working in it."""
    if isinstance(value, str):
        return len(value) < 80 and not _WORKING.search(value.strip())
    return isinstance(value, int | float) or getattr(value, "ndim", None) == 0


def is_worked(value: Any) -> bool:
    """True for a text of several lines or sentences; false for an answer."""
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
