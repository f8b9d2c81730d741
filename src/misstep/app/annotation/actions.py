"""What an annotator can do on the page, and which item they get next."""

import math
import secrets
from typing import NamedTuple

from misstep.core import UsageError
from misstep.training.annotation import (
    ERROR,
    AnnotationItem,
    Queue,
    Sheet,
    Store,
    name_key,
    read_sheets,
    tidy_name,
    unanimous,
    votes_on,
)

RELEASE_AFTER_SECONDS = 30 * 60

# Practice shows an item's labels, so no one meets an item both there and at work.
_NEW_TO_THEM = """NOT EXISTS (
    SELECT 1 FROM sheets WHERE item = items.id AND annotator = :annotator)"""
_HOLDS = "(state = 'done' OR (state = 'open' AND touched > :released))"
_DISPUTED = f"""
    SELECT item FROM sheets AS votes WHERE queue = 'work' AND state = 'done'
    GROUP BY item HAVING min(outcome) != max(outcome) AND NOT EXISTS (
        SELECT 1 FROM sheets WHERE item = votes.item AND (
            queue = 'disputes' AND ({_HOLDS} OR annotator = :annotator)
            OR state = 'open' AND annotator = :annotator))"""
_NEXT = {
    Queue.WORK: f"""
        SELECT id FROM items WHERE rank IS NOT NULL AND {_NEW_TO_THEM} AND :wanted > (
            SELECT count(*) FROM sheets WHERE item = items.id AND queue = 'work' AND {_HOLDS})
        ORDER BY rank LIMIT 1""",
    Queue.PRACTICE: f"""
        SELECT id FROM items WHERE practice_rank IS NOT NULL AND {_NEW_TO_THEM}
        ORDER BY practice_rank LIMIT 1""",
    Queue.DISPUTES: f"{_DISPUTED} ORDER BY count(*) < :wanted, item LIMIT 1",
}


def next_item(store: Store, queue: Queue, annotator: int, now: float) -> int | None:
    """The item that this person gets next, if any. Call it in the transaction that takes it."""
    wanted, released = store.settings.annotators, now - RELEASE_AFTER_SECONDS
    found: int | None = store.value(
        _NEXT[queue], annotator=annotator, wanted=wanted, released=released
    )
    return found


def waiting_disputes(store: Store, annotator: int, now: float) -> int:
    """How many disputes are free to take, or are open with this adjudicator."""
    count: int = store.value(
        f"SELECT count(*) + (SELECT count(*) FROM sheets WHERE annotator = :annotator "
        f"AND queue = 'disputes' AND state = 'open') FROM ({_DISPUTED})",
        annotator=annotator,
        released=now - RELEASE_AFTER_SECONDS,
    )
    return count


class QueueProgress(NamedTuple):
    """How far the annotators are with the work queue."""

    items: int
    complete: int
    begun: int
    """Items that someone has finished, but fewer people than are wanted."""
    disputes: int


def progress(store: Store) -> QueueProgress:
    [(items, complete, begun)] = store.run(
        "SELECT count(*), total(votes >= :wanted), total(votes BETWEEN 1 AND :wanted - 1) FROM ("
        "SELECT (SELECT count(*) FROM sheets WHERE item = items.id AND queue = 'work' "
        "AND state = 'done') AS votes FROM items WHERE rank IS NOT NULL)",
        wanted=store.settings.annotators,
    )
    disputes = store.value(f"SELECT count(*) FROM ({_DISPUTED})", annotator=0, released=math.inf)
    return QueueProgress(items, int(complete), int(begun), disputes)


_OWN = "annotator = :annotator AND sheets.queue = :queue"


class ActionRefused(UsageError):
    """An action that does not fit what the person has before them. Nothing was written."""


class AnnotatorActions:
    """The actions of one person. An instance lives for one transaction."""

    def __init__(self, store: Store, name: str, now: float) -> None:
        """A new name becomes an annotator, who begins with practice if there is any."""
        self.store, self.now, key = store, now, name_key(name)
        self.queues = [Queue.WORK]
        if store.value("SELECT 1 FROM items WHERE practice_rank IS NOT NULL"):
            self.queues.append(Queue.PRACTICE)
        if key in map(name_key, store.settings.adjudicators):
            self.queues.append(Queue.DISPUTES)
        store.run(
            "INSERT OR IGNORE INTO annotators VALUES (NULL, :key, :name, :queue, :token)",
            key=key,
            name=tidy_name(name),
            queue=Queue.PRACTICE if Queue.PRACTICE in self.queues else Queue.WORK,
            token=secrets.token_hex(8),
        )
        [row] = store.run("SELECT * FROM annotators WHERE key = :key", key=key)
        self.id: int = row["id"]
        self.name: str = row["name"]
        self.token: str = row["token"]
        self.queue = Queue(row["queue"])
        if self.queue not in self.queues:
            self.switch(Queue.WORK)

    def sheets(self, condition: str = "1") -> list[Sheet]:
        """This person's sheets in the queue that they are in."""
        where = f"{_OWN} AND {condition}"
        return read_sheets(self.store, where, annotator=self.id, queue=self.queue)

    def current(self) -> Sheet | None:
        return next(iter(self.sheets("state IN ('open', 'feedback')")), None)

    def previous(self) -> Sheet | None:
        latest = f"SELECT max(id) FROM sheets WHERE {_OWN} AND state IN ('done', 'skipped')"
        return next(iter(self.sheets(f"sheets.id = ({latest})")), None)

    def count_done(self) -> int:
        counting = f"SELECT count(*) FROM sheets WHERE {_OWN} AND state = 'done'"
        count: int = self.store.value(counting, annotator=self.id, queue=self.queue)
        return count

    def take(self) -> Sheet | None:
        """The sheet that they are on, or else a new one; None if the queue has nothing for them."""
        if sheet := self.current():
            return sheet
        if (item := next_item(self.store, self.queue, self.id, self.now)) is None:
            return None
        self.store.run(
            "INSERT INTO sheets VALUES (NULL, :item, :who, :queue, 'open', :swapped, :now, NULL)",
            item=item,
            who=self.id,
            queue=self.queue,
            swapped=secrets.randbits(1),
            now=self.now,
        )
        self._advance(self._open_sheet(), [])
        return self.current()

    def rate(self, rating: int, note: str) -> None:
        """Rate the step in question. For a pair, 1 prefers the side that they see first."""
        sheet = self._open_sheet()
        if sheet.swapped and self.store.item(sheet.item).is_pair:
            rating = -rating
        self._write(sheet, len(sheet.ratings), rating, note, carried_over=False)
        self._advance(sheet, [*sheet.ratings, rating])

    def skip(self) -> None:
        self._set_state(self._open_sheet(), "skipped")

    def go_on(self) -> None:
        """Leave the feedback on a practice item."""
        if (sheet := self.current()) is None or sheet.state != "feedback":
            raise ActionRefused("There is no feedback to leave.")
        self._set_state(sheet, "done", sheet.ratings)

    def undo(self) -> str:
        """Take back the last rating or skip, and return its note."""
        sheet = self.current()
        if sheet is None or not sheet.judged:
            sheet = self._reopened(sheet)
        elif sheet.state == "feedback":
            raise ActionRefused("Practice cannot be undone once its labels have been shown.")
        self._set_state(sheet, "open")
        if sheet.state == "skipped":
            return ""
        step = sheet.judged[-1]
        self._erase(sheet, step)
        return sheet.notes[step]

    def switch(self, queue: Queue) -> None:
        if queue not in self.queues:
            raise ActionRefused("That queue is not open to you.")
        sheet = self.current()
        if sheet and sheet.state == "feedback":
            self.go_on()
        # A dispute stays with them, or they could be asked to label what they saw others' votes on.
        elif sheet and not sheet.judged and sheet.queue != Queue.DISPUTES:
            self._hand_back(sheet)
        self.queue = queue
        self._changed()

    def _reopened(self, untouched: Sheet | None) -> Sheet:
        if (sheet := self.previous()) is None:
            raise ActionRefused("There is nothing to undo.")
        if sheet.state == "done" and self.queue == Queue.PRACTICE:
            raise ActionRefused("Practice cannot be undone once its labels have been shown.")
        if sheet.state == "done" and self.queue == Queue.WORK and self._is_with_adjudicator(sheet):
            raise ActionRefused("An adjudicator has taken that one up, so it cannot be undone.")
        if untouched:
            self._hand_back(untouched)
        return sheet

    def _is_with_adjudicator(self, sheet: Sheet) -> bool:
        taken = "SELECT 1 FROM sheets WHERE item = :item AND queue = 'disputes' AND state != :state"
        return bool(self.store.value(taken, item=sheet.item, state="skipped"))

    def _open_sheet(self) -> Sheet:
        if (sheet := self.current()) is None or sheet.state != "open":
            raise ActionRefused("There is nothing to judge here.")
        return sheet

    def _advance(self, sheet: Sheet, ratings: list[int]) -> None:
        item = self.store.item(sheet.item)
        votes = votes_on(self.store, sheet.item) if self.queue == Queue.DISPUTES else []
        while not item.is_finished(ratings):
            if (agreed := unanimous(votes, len(ratings))) is None:
                break
            self._write(sheet, len(ratings), agreed, "", carried_over=True)
            ratings.append(agreed)
        if self.queue == Queue.PRACTICE:
            is_over = item.is_finished(ratings) or _passed_known_error(item, len(ratings))
            self._set_state(sheet, "feedback" if is_over else "open")
        elif item.is_finished(ratings):
            self._set_state(sheet, "done", ratings)
        else:
            self._set_state(sheet, "open")

    def _write(self, sheet: Sheet, step: int, rating: int, note: str, carried_over: bool) -> None:
        self.store.run(
            "INSERT INTO labels VALUES (:sheet, :step, :rating, :note, :carried_over)",
            sheet=sheet.id,
            step=step,
            rating=rating,
            note=note,
            carried_over=carried_over,
        )

    def _erase(self, sheet: Sheet, first_step: int) -> None:
        erasing = "DELETE FROM labels WHERE sheet = :sheet AND step >= :step"
        self.store.run(erasing, sheet=sheet.id, step=first_step)

    def _hand_back(self, sheet: Sheet) -> None:
        self._erase(sheet, 0)
        self.store.run("DELETE FROM sheets WHERE id = :id", id=sheet.id)

    def _set_state(self, sheet: Sheet, state: str, ratings: list[int] | None = None) -> None:
        self.store.run(
            "UPDATE sheets SET state = :state, outcome = :outcome, touched = :now WHERE id = :id",
            state=state,
            outcome=None if ratings is None else "".join("=+-"[rating] for rating in ratings),
            now=self.now,
            id=sheet.id,
        )
        self._changed()

    def _changed(self) -> None:
        self.token = secrets.token_hex(8)
        saving = "UPDATE annotators SET token = :token, queue = :queue WHERE id = :id"
        self.store.run(saving, token=self.token, queue=self.queue, id=self.id)


def _passed_known_error(item: AnnotationItem, steps_judged: int) -> bool:
    return item.ends_at_error and ERROR in (item.known or [])[:steps_judged]
