"""The details that Hugging Face's lighteval writes with `--save-details`."""

from typing import Any

from misstep.data.layouts.answers import is_worked
from misstep.data.layouts.harnesses.generations import (
    Generations,
    Path,
    no_text,
    read_prompt,
    references,
    structure_of,
)
from misstep.data.layouts.row import Row
from misstep.data.records import Roles

_PER_REPLY = ("text", "text_post_processed", "reasonings", "output_tokens")


def read_details(row: Row) -> Generations | None:
    return _nested(row) or _flat(row)


def _nested(row: Row) -> Generations | None:
    """`text` is scored, and not `text_post_processed`, which has lost the thinking."""
    if "doc" not in row.cells or "model_response" not in row.cells:
        return None
    doc, response = structure_of(row, "doc"), structure_of(row, "model_response")
    if not (isinstance(doc, dict) and isinstance(response, dict)):
        return None
    if "query" not in doc and "gold_index" not in doc:
        return None
    texts = _as_list(response.get("text") or response.get("text_post_processed"))
    if not texts and response.get("logprobs"):
        raise no_text("lighteval")
    lists: list[Path] = [
        ("model_response", key)
        for key in _PER_REPLY
        if isinstance(response.get(key), list) and len(response[key]) == len(texts) > 0
    ]
    has_thoughts = ("model_response", "reasonings") in lists
    thoughts = response["reasonings"] if has_thoughts else [None] * len(texts)
    replies = [
        [{"role": "assistant", "reasoning_content": thought, "content": text}] if thought else text
        for text, thought in zip(texts, thoughts, strict=True)
    ]
    golds = _chosen(doc.get("choices"), doc.get("gold_index"))
    return Generations(
        roles=Roles("lighteval", "doc.query", "model_response.text", "doc.choices"),
        column="model_response",
        replies=replies or [""],
        lists=tuple(lists),
        prompt=read_prompt(response.get("input"), str(doc.get("query") or "")),
        answers=references(golds),
        gold=next(filter(is_worked, golds), None),
    )


def _flat(row: Row) -> Generations | None:
    """Up to version 0.10, each field is a column, and in the earliest they are all text."""
    if not all(name in row.cells for name in ("example", "predictions", "full_prompt")):
        return None
    texts = _as_list(structure_of(row, "predictions"))
    is_nested = len(texts) == 1 and isinstance(texts[0], list)
    replies = texts[0] if is_nested else texts
    if not all(isinstance(reply, str) for reply in replies):
        raise no_text("lighteval")
    chosen = _chosen(structure_of(row, "choices"), structure_of(row, "gold_index"))
    golds = _as_list(structure_of(row, "gold"))
    return Generations(
        roles=Roles("lighteval", "example", "predictions", "choices" if chosen else "gold"),
        column="predictions",
        replies=replies or [""],
        lists=(("predictions", 0) if is_nested else ("predictions",),) if len(replies) > 1 else (),
        prompt=read_prompt(row.cells["full_prompt"], str(row.cells["example"] or "")),
        answers=references(chosen or golds),
        answer_columns=("gold",),
        gold=next(filter(is_worked, chosen or golds), None),
    )


def _chosen(choices: Any, gold_index: Any) -> list[Any]:
    """There may be several indices, and a choice may be a list of its spellings."""
    wanted = {str(index).removesuffix(".0") for index in _as_list(gold_index)}
    chosen = (choice for index, choice in enumerate(_as_list(choices)) if str(index) in wanted)
    return [gold for choice in chosen for gold in _as_list(choice)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
