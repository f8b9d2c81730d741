"""All that the server ever tells a page.

A view is built from the steps up to the one in question. It has no id, reference answer or score,
since even an id can give a label away.
"""

from typing import Any

from misstep.app.annotation import actions
from misstep.app.annotation.actions import AnnotatorActions
from misstep.app.report import turns
from misstep.app.report.pieces import cut_into_pieces
from misstep.app.report.turns import written_by_step
from misstep.training.annotation.items import ERROR, Item, Side
from misstep.training.annotation.sheets import Queue, Sheet, votes_on

PRACTICE_ROUND = 5

View = dict[str, Any]


def view_of(desk: AnnotatorActions) -> View:
    sheet, store = desk.take(), desk.store
    view: View = {
        "annotator": desk.name,
        "token": desk.token,
        "mode": store.settings.mode,
        "queue": desk.queue,
        "queues": desk.queues,
        "done": desk.count_done(),
        "previous": (previous := _previous(desk)),
        "canUndo": bool(previous or (sheet and sheet.state == "open" and sheet.by_hand)),
        "task": sheet and _task(desk, sheet),
    }
    if Queue.DISPUTES in desk.queues:
        view["disputes"] = actions.waiting_disputes(store, desk.id, desk.now)
    if desk.queue == Queue.PRACTICE:
        view["round"] = _round(desk)
    return view


def _task(desk: AnnotatorActions, sheet: Sheet) -> View:
    item = desk.store.item(sheet.item)
    side, sign = item.sides[0], -1 if sheet.swapped and item.is_pair else 1
    task: View = {
        "number": sheet.item,
        "isAgentRun": bool(side.get("is_agent_run")),
        "problem": cut_into_pieces(side["problem"]),
        "context": turns.context_entries(side["source"]["context"]) or None,
        "tools": turns.tool_entries(side.get("tools", ())) or None,
        "passages": turns.numbered_entries("passage", side.get("passages", ()), "passages") or None,
        "ratings": [sign * rating for rating in sheet.ratings],
        "notes": sheet.notes,
    }
    shown = len(sheet.ratings) + 1
    if sheet.state == "feedback":
        known = (item.known or [])[: (shown := _shown_in_feedback(item, sheet))]
        task["known"] = [rating and sign * rating for rating in known]
        task["isRight"] = _is_right(item, sheet)
    if desk.queue == Queue.DISPUTES:
        task["votes"] = [
            {"ratings": [sign * r for r in vote.ratings[:shown]], "notes": vote.notes[:shown]}
            for vote in votes_on(desk.store, sheet.item)
        ]
    if not item.is_pair:
        return task | {"steps": _steps(side, shown)}
    sides = [_steps(each, len(each["steps"])) for each in item.sides[::sign]]
    shared = item.fork or 0
    return task | {"steps": sides[0][:shared], "sides": [steps[shared:] for steps in sides]}


def _steps(side: Side, count: int) -> list[View]:
    """The last one comes without its results, which its writer had not seen either."""
    steps = side["steps"][:count]
    written = written_by_step(steps, is_agent_run=bool(side.get("is_agent_run")))
    received = [*turns.received_by_step(steps[:-1]), []]
    return [
        {"text": text, "speaker": step.get("speaker"), "received": results or None}
        for step, text, results in zip(steps, written, received, strict=True)
    ]


def _shown_in_feedback(item: Item, sheet: Sheet) -> int:
    """A false alarm is shown with the real error, if one comes later."""
    known = item.known or []
    real = known.index(ERROR) + 1 if item.ends_at_error and ERROR in known else 0
    return max(len(sheet.ratings), real)


def _is_right(item: Item, sheet: Sheet) -> bool:
    """Most known labels have no neutral, so only errors count."""
    compared = [
        (a, b) for a, b in zip(sheet.ratings, item.known or [], strict=False) if b is not None
    ]
    if item.is_pair:
        return all(own == known for own, known in compared)
    return all((own == ERROR) == (known == ERROR) for own, known in compared)


def _round(desk: AnnotatorActions) -> View:
    """Which of its items were right so far; while one is open, that one is not among them."""
    seen = desk.sheets("state IN ('done', 'feedback')")
    done = sum(sheet.state == "done" for sheet in seen)
    sheets = seen[done - done % PRACTICE_ROUND :]
    results = [_is_right(desk.store.item(sheet.item), sheet) for sheet in sheets]
    has_more = actions.next_item(desk.store, Queue.PRACTICE, desk.id, desk.now) is not None
    return {"results": results, "size": PRACTICE_ROUND, "hasMore": has_more}


def _previous(desk: AnnotatorActions) -> View | None:
    """What became of the last item, which has left the screen."""
    sheet = desk.previous()
    if sheet is None or (desk.queue == Queue.PRACTICE and sheet.state == "done"):
        return None
    item = desk.store.item(sheet.item)
    errors = [] if item.is_pair else [i for i, r in enumerate(sheet.ratings) if r == ERROR]
    return {
        "number": sheet.item,
        "skipped": sheet.state == "skipped",
        "errors": errors,
        "restNeutral": sheet.state == "done" and len(sheet.ratings) < item.questions,
    }
