"""A sheet is one person's pass over one item."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby

from misstep.training.annotation.store import Store


class Queue(StrEnum):
    WORK = "work"
    PRACTICE = "practice"
    DISPUTES = "disputes"


@dataclass(frozen=True, slots=True, kw_only=True)
class Sheet:
    id: int
    item: int
    annotator: str
    queue: Queue
    state: str
    swapped: bool
    """Whether this person sees the second side of a pair first."""
    ratings: list[int]
    notes: list[str]
    by_hand: list[int]
    """The steps that were judged, and not carried over from annotators who agreed."""


def read_sheets(store: Store, where: str, **values: object) -> list[Sheet]:
    """In the order in which they were handed out."""
    rows = store.run(
        "SELECT sheets.*, name, step, rating, note, carried_over FROM sheets "
        "JOIN annotators ON annotators.id = annotator LEFT JOIN labels ON sheet = sheets.id "
        f"WHERE {where} ORDER BY sheets.id, step",
        **values,
    )
    sheets = []
    for _, group in groupby(rows, key=lambda row: row["id"]):
        first = (own := list(group))[0]
        labels = [row for row in own if row["step"] is not None]
        if first["outcome"] is not None and len(first["outcome"]) != len(labels):
            raise store.damaged(f"row {first['id']} of its sheets has lost labels")
        sheets.append(
            Sheet(
                id=first["id"],
                item=first["item"],
                annotator=first["name"],
                queue=Queue(first["queue"]),
                state=first["state"],
                swapped=bool(first["swapped"]),
                ratings=[row["rating"] for row in labels],
                notes=[row["note"] for row in labels],
                by_hand=[row["step"] for row in labels if not row["carried_over"]],
            )
        )
    return sheets


def votes_on(store: Store, item: int) -> list[Sheet]:
    return read_sheets(
        store, "item = :item AND sheets.queue = 'work' AND state = 'done'", item=item
    )


def unanimous(votes: Sequence[Sheet], step: int) -> int | None:
    """None if they differ, or if one of them stopped at an earlier error."""
    given = {sheet.ratings[step] if step < len(sheet.ratings) else None for sheet in votes}
    return given.pop() if len(given) == 1 else None
