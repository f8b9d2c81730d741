"""The SQLite file of items and labels. What a transaction has committed is on the disk."""

import json
import sqlite3
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, Self

from misstep.core.errors import InputError, OutputError, UsageError
from misstep.training.annotation.items import Item, Mode

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"MSTP")
_SQLITE_HEADER = b"SQLite format 3\0"
_WAIT_SECONDS = 30
MAX_NAME_LENGTH = 60


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    mode: Mode = Mode.LABEL
    annotators: int = 3
    adjudicators: tuple[str, ...] = ()


class Change(NamedTuple):
    added: int
    retired: int
    """Items that left the queue because the input no longer has them."""


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


class Store:
    """Threads share one connection and take turns. Without a write-ahead log it is one file."""

    def __init__(self, path: Path, *, create: Settings | None = None) -> None:
        """With `create`, a missing or empty file becomes a store with those settings."""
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
    def settings(self) -> Settings:
        rows = self.run("SELECT * FROM settings")
        with self._decoding("its settings"):
            saved = {name: json.loads(value) for name, value in rows}
            return Settings(
                mode=Mode(saved["mode"]),
                annotators=saved["annotators"],
                adjudicators=tuple(saved["adjudicators"]),
            )

    def _save_settings(self, settings: Settings) -> None:
        for name, value in asdict(settings).items():
            self.run(
                "REPLACE INTO settings VALUES (:name, :value)", name=name, value=json.dumps(value)
            )

    def item(self, item_id: int) -> Item:
        rows = self.run("SELECT content, known FROM items WHERE id = :id", id=item_id)
        with self._decoding(f"row {item_id} of its items"):
            [(content, known)] = rows
            return Item(**json.loads(content), known=known and json.loads(known))

    def damaged(self, cause: object) -> InputError:
        return InputError(f"the store {self.path} is damaged: {cause}")

    def fill(self, settings: Settings, work: Sequence[Item], practice: Sequence[Item]) -> Change:
        """A queue for which no items are given stays as it was."""
        with self.transaction():
            self._save_settings(settings)
            if practice:
                self._set_practice(practice)
            return self._set_work(work) if work else Change(0, 0)

    def _set_work(self, items: Sequence[Item]) -> Change:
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
        return Change(len(set(keys) - before), len(before - set(keys)))

    def _set_practice(self, items: Sequence[Item]) -> None:
        """In the order of their hashes, since labelled files are often sorted by their labels."""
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

    def _prepare(self, create: Settings | None) -> None:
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


def _content(item: Item) -> str:
    return json.dumps({"sides": item.sides, "fork": item.fork, "ids": item.ids})


def tidy_name(name: str) -> str:
    tidy = " ".join(unicodedata.normalize("NFC", name).split())
    if not (0 < len(tidy) <= MAX_NAME_LENGTH and tidy.isprintable()):
        raise UsageError(f"a name has 1 to {MAX_NAME_LENGTH} printable characters")
    return tidy


def name_key(name: str) -> str:
    return tidy_name(name).casefold()
