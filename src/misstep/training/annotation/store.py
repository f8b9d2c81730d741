"""The annotation store: a SQLite file of items, and of the sheets that people fill in for them.

An item is one trace to label, or two to compare. A sheet is one person's pass over one item.
Whatever a transaction has committed is on the disk.
"""

import hashlib
import json
import sqlite3
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from functools import cached_property
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from misstep.core import InputError, OutputError, Trace, TraceId, UsageError
from misstep.data import SourcedExample
from misstep.data.layouts import Neutral
from misstep.data.stored import (
    WRONG_BELOW,
    Written,
    messages_to_json,
    setting_to_json,
    stored_trace,
    trace_sha256,
    turn_to_json,
)
from misstep.training.pairs.candidates import was_chat

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"MSTP")
_SQLITE_HEADER = b"SQLite format 3\0"
_WAIT_SECONDS = 30
MAX_NAME_LENGTH = 60

ItemSide: TypeAlias = dict[str, Any]
"""A trace with the fields that it has in a scored row."""

GOOD, NEUTRAL, ERROR = 1, 0, -1
FIRST, TIE, SECOND = 1, 0, -1


class Mode(StrEnum):
    """What people are asked: to label steps, or to compare two traces or two steps."""

    LABEL = "label"
    TRACE = "trace"
    STEP = "step"

    @property
    def noun(self) -> str:
        """What a message calls one item."""
        return "trace" if self == Mode.LABEL else "pair"


@dataclass(frozen=True, kw_only=True)
class AnnotationItem:
    """What a person is asked about: one trace to label, or two to compare."""

    sides: list[ItemSide]
    fork: int | None = None
    """The index of the two steps that are compared."""
    ids: list[TraceId] = field(default_factory=list)
    """For a trace to label, the id of each input row that holds it."""
    known: list[int | None] | None = None
    """The input's own ratings, for practice."""

    @cached_property
    def traces(self) -> list[Trace]:
        return list(map(stored_trace, self.sides))

    @property
    def key(self) -> str:
        """A hash of only what is shown, so that labels outlive a change of ids or of order."""
        return hashlib.sha256(" ".join(map(trace_sha256, self.traces)).encode()).hexdigest()

    @property
    def is_pair(self) -> bool:
        return len(self.sides) > 1

    @property
    def questions(self) -> int:
        """How many ratings it can get: one for each step, or one for a pair."""
        return 1 if self.is_pair else len(self.sides[0]["steps"])

    @property
    def ends_at_error(self) -> bool:
        """Whether labelling stops at an error. An agent can recover, so a run's does not."""
        return not self.is_pair and not self.sides[0].get("is_agent_run")

    def is_finished(self, ratings: Sequence[int]) -> bool:
        return len(ratings) >= self.questions or (self.ends_at_error and ERROR in ratings)


def side_of(read: SourcedExample) -> ItemSide:
    """An example in the form in which the store keeps it."""
    trace = read.example.trace
    written = Written.found_in(read.source.get("kept"), trace.steps)
    return {
        "id": trace.id,
        "problem": trace.problem,
        **setting_to_json(trace),
        "steps": [
            {"text": step.text, "start": step.start, "end": step.end, **turn_to_json(step)}
            for step in trace.steps
        ],
        "source": {"context": messages_to_json(trace.context)},
        "answer": read.example.answer,
        "was_chat": was_chat({"source": read.source}),
        **({} if written == Written.joined(trace.steps) else {"written": _as_list(written)}),
    }


def written_of(side: ItemSide, trace: Trace) -> Written:
    """The side's text as the policy wrote it, with the start of each step."""
    if "written" not in side:
        return Written.joined(trace.steps)
    text, starts = side["written"]
    return Written(text, tuple(starts))


def _as_list(written: Written) -> list[object]:
    return [written.text, list(written.starts)]


def rating_of(label: float | None) -> int | None:
    """A step label as GOOD, NEUTRAL or ERROR, or None if there is no label."""
    if label is None:
        return None
    if isinstance(label, Neutral):
        return NEUTRAL
    return ERROR if label < WRONG_BELOW else GOOD


@dataclass(frozen=True, slots=True, kw_only=True)
class StoreSettings:
    """The settings that a store remembers between runs."""

    mode: Mode = Mode.LABEL
    annotators: int = 3
    adjudicators: tuple[str, ...] = ()


class QueueChange(NamedTuple):
    """How a new input changed the work queue."""

    added: int
    retired: int
    """Items that left the queue because the input no longer has them."""


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


class Store:
    """An open store. Threads share its one connection, and take turns.

    It has no write-ahead log, so that it stays a single file.
    """

    def __init__(self, path: Path, *, create: StoreSettings | None = None) -> None:
        """Open the file. With `create`, a missing or empty one becomes a new store."""
        self.path, self._lock = path, threading.RLock()
        address = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
        with self._explaining():
            self._db = sqlite3.connect(
                address, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
        self._db.row_factory = sqlite3.Row
        try:
            self._prepare(create)
        except BaseException:
            self._db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[None]:
        with self._lock, self._explaining(), self._db:
            self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield

    def run(self, statement: str, **values: object) -> list[sqlite3.Row]:
        with self._lock, self._explaining():
            return self._db.execute(statement, values).fetchall()

    def value(self, statement: str, **values: object) -> Any:
        """The first cell of the result, or None if it has no row."""
        rows = self.run(statement, **values)
        return rows[0][0] if rows else None

    @property
    def settings(self) -> StoreSettings:
        rows = self.run("SELECT * FROM settings")
        with self._decoding("its settings"):
            saved = {name: json.loads(value) for name, value in rows}
            return StoreSettings(
                mode=Mode(saved["mode"]),
                annotators=saved["annotators"],
                adjudicators=tuple(saved["adjudicators"]),
            )

    def _save_settings(self, settings: StoreSettings) -> None:
        for name, value in asdict(settings).items():
            self.run(
                "REPLACE INTO settings VALUES (:name, :value)", name=name, value=json.dumps(value)
            )

    def item(self, item_id: int) -> AnnotationItem:
        rows = self.run("SELECT content, known FROM items WHERE id = :id", id=item_id)
        with self._decoding(f"row {item_id} of its items"):
            [(content, known)] = rows
            return AnnotationItem(**json.loads(content), known=known and json.loads(known))

    def damaged(self, cause: object) -> InputError:
        return InputError(f"the store {self.path} is damaged: {cause}")

    def fill(
        self,
        settings: StoreSettings,
        work: Sequence[AnnotationItem],
        practice: Sequence[AnnotationItem],
    ) -> QueueChange:
        """Save the settings and replace the queues. A queue that gets no items stays as it was."""
        with self.transaction():
            self._save_settings(settings)
            if practice:
                self._set_practice(practice)
            return self._set_work(work) if work else QueueChange(0, 0)

    def _set_work(self, items: Sequence[AnnotationItem]) -> QueueChange:
        before = {key for (key,) in self.run("SELECT key FROM items WHERE rank IS NOT NULL")}
        self.run("UPDATE items SET rank = NULL WHERE rank IS NOT NULL")
        keys = [item.key for item in items]
        for rank, (key, item) in enumerate(zip(keys, items, strict=True)):
            self.run(
                "INSERT INTO items (key, rank, content) VALUES (:key, :rank, :content) "
                "ON CONFLICT (key) DO UPDATE SET rank = :rank, content = :content",
                key=key,
                rank=rank,
                content=_content(item),
            )
        self.run(
            "DELETE FROM sheets WHERE queue = 'work' AND state = 'open' "
            "AND item IN (SELECT id FROM items WHERE rank IS NULL) "
            "AND NOT EXISTS (SELECT 1 FROM labels WHERE sheet = sheets.id)"
        )
        return QueueChange(len(set(keys) - before), len(before - set(keys)))

    def _set_practice(self, items: Sequence[AnnotationItem]) -> None:
        """Queue the items by their hashes, since labelled files are often sorted by label."""
        self.run("UPDATE items SET practice_rank = NULL WHERE practice_rank IS NOT NULL")
        for rank, item in enumerate(sorted(items, key=lambda item: item.key)):
            self.run(
                "INSERT INTO items (key, practice_rank, known, content) "
                "VALUES (:key, :rank, :known, :content) "
                "ON CONFLICT (key) DO UPDATE SET practice_rank = :rank, known = :known",
                key=item.key,
                rank=rank,
                known=json.dumps(item.known),
                content=_content(item),
            )

    def _prepare(self, create: StoreSettings | None) -> None:
        self.run("PRAGMA synchronous = FULL")
        self.run("PRAGMA foreign_keys = ON")
        with self.transaction(writes=create is not None):
            owner, version = map(self.value, ("PRAGMA application_id", "PRAGMA user_version"))
            if create and not (owner or version or self.value("SELECT 1 FROM sqlite_master")):
                schema = (files(__package__) / "schema.sql").read_text(encoding="utf-8")
                for statement in schema.split(";"):  # `executescript` would commit first
                    self.run(statement)
                self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
                self.run(f"PRAGMA user_version = {FORMAT_VERSION}")
                self._save_settings(create)
            elif owner != _APPLICATION_ID:
                raise self._not_a_store()
            elif version != FORMAT_VERSION:
                raise InputError(
                    f"{self.path}: format version {version} is not known to this release, "
                    f"which reads version {FORMAT_VERSION}; upgrade misstep"
                )
            # SQLite meets a broken page only on reading it, which may be after hours of labelling.
            elif (finding := self.value("PRAGMA quick_check(1)")) != "ok":
                raise self.damaged(finding.splitlines()[-1])

    def _not_a_store(self) -> InputError:
        return InputError(f"{self.path} is not a store of `misstep annotate`; it was left as it is")

    @contextmanager
    def _decoding(self, part: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError):
            raise self.damaged(f"{part} cannot be read") from None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            cause = getattr(error, "sqlite_errorname", "")
            if cause == "SQLITE_NOTADB":
                raise self._not_a_store() from None
            if cause.startswith("SQLITE_CORRUPT"):
                raise self.damaged(error) from None
            raise OutputError(f"cannot use the store {self.path}: {error}") from error


def _content(item: AnnotationItem) -> str:
    return json.dumps({"sides": item.sides, "fork": item.fork, "ids": item.ids})


def tidy_name(name: str) -> str:
    """A person's name as it is shown. Raises UsageError if it is empty, long or unprintable."""
    tidy = " ".join(unicodedata.normalize("NFC", name).split())
    if not (0 < len(tidy) <= MAX_NAME_LENGTH and tidy.isprintable()):
        raise UsageError(f"a name has 1 to {MAX_NAME_LENGTH} printable characters")
    return tidy


def name_key(name: str) -> str:
    """A person's name as it is compared."""
    return tidy_name(name).casefold()


class Queue(StrEnum):
    WORK = "work"
    PRACTICE = "practice"
    DISPUTES = "disputes"


@dataclass(frozen=True, slots=True, kw_only=True)
class Sheet:
    """One person's pass over one item."""

    id: int
    item: int
    annotator: str
    queue: Queue
    state: str
    swapped: bool
    """Whether this person sees the second side of a pair first."""
    ratings: list[int]
    notes: list[str]
    judged: list[int]
    """The steps that were judged, and not carried over from annotators who agreed."""


def read_sheets(store: Store, where: str, **values: object) -> list[Sheet]:
    """The sheets that meet a SQL condition, in the order in which they were handed out."""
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
                judged=[row["step"] for row in labels if not row["carried_over"]],
            )
        )
    return sheets


def votes_on(store: Store, item: int) -> list[Sheet]:
    """The sheets that annotators have finished for an item."""
    return read_sheets(
        store, "item = :item AND sheets.queue = 'work' AND state = 'done'", item=item
    )


def unanimous(votes: Sequence[Sheet], step: int) -> int | None:
    """The rating that all gave a step. None if they differ, or one stopped before it."""
    given = {sheet.ratings[step] if step < len(sheet.ratings) else None for sheet in votes}
    return given.pop() if len(given) == 1 else None
