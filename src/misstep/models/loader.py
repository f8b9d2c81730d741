"""Opening a language model, with a token budget and a cache on disk around it."""

import hashlib
import json
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from misstep.core import (
    BudgetError,
    Completion,
    Cost,
    Ending,
    LanguageModel,
    OutputError,
    Prompt,
    UsageError,
    current_meter,
    likely_prompt_tokens,
    setting,
)
from misstep.models.language import LOCAL_ONLY, REMOTE_ONLY, Arriving, ModelOptions, arrivals

_folder: ContextVar[Path | None] = ContextVar("replies", default=None)
_FILE = "replies.sqlite"
_FORMAT = 1
_LOCK_SECONDS = 60
_COMPLETION = TypeAdapter(Completion)


def open_model(name: str, options: ModelOptions, folder: Path = Path()) -> LanguageModel:
    """The model with this name, whose every call is counted. Paths are relative to `folder`.

    No weights load and nothing is sent before the first call.
    """
    given = options.model_dump(exclude_defaults=True).keys()
    model: LanguageModel
    identity: object
    if options.url is None:
        if stray := given & REMOTE_ONLY:
            raise UsageError(f"model {name}: {min(stray)} goes with the url of a server")
        from misstep.models.local import open_local

        model, identity = open_local(name, options, folder)
    else:
        if stray := given & LOCAL_ONLY:
            raise UsageError(f"model {name}: {min(stray)} is the server's to choose")
        from misstep.models.remote import open_remote

        model, identity = open_remote(name, options, folder)
    model = Metered(model)
    cache = replies_folder() if options.cache is None else folder / Path(options.cache).expanduser()
    if cache is None:
        return model
    return CachedModel(model, identity, cache)


@contextmanager
def keeping_replies(folder: Path | None) -> Iterator[None]:
    """Cache in `folder` for all models and policies that are opened in the block.

    A resumed run then pays for nothing twice. A model that names a `cache` of its own uses that.
    The folder is made when it is first needed.
    """
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def replies_folder() -> Path | None:
    """The folder that `keeping_replies` has set, if any."""
    return _folder.get()


class Metered(Arriving):
    """Charges the run's meter, and sends no prompt that could take it past the budget."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    @property
    def batch_size(self) -> int:
        return self._model.batch_size

    def arrivals(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        meter, waiting = current_meter(), deque(prompts)
        while waiting:
            first, room, batch = len(prompts) - len(waiting), meter.tokens_left, []
            while waiting and (room := room - _most_tokens(waiting[0])) >= 0:
                batch.append(waiting.popleft())
            if not batch:
                raise BudgetError(
                    f"stopped at the {setting('budget')} of {meter.budget:,} tokens: "
                    f"{meter.spent.tokens:,} are spent, and the next call could take "
                    f"{_most_tokens(waiting[0]):,}"
                )
            for index, completion in arrivals(self._model, batch):
                meter.spent += Cost(1, completion.prompt_tokens, completion.tokens)
                yield first + index, completion


def _most_tokens(prompt: Prompt) -> int:
    return likely_prompt_tokens(prompt) + prompt.max_tokens


class CachedModel(Arriving):
    """A model whose completions are kept in one SQLite file, which processes may share.

    Each is committed as it arrives, so a kill loses only those in flight. A prompt is stored as a
    digest alone.
    """

    def __init__(
        self,
        model: LanguageModel,
        identity: object,
        folder: Path,
        is_usable: Callable[[Prompt, Completion], bool] = lambda prompt, completion: True,
    ) -> None:
        """`identity` is JSON for all that decides a completion, apart from the prompt."""
        self._model, self._identity, self._path = model, identity, folder / _FILE
        self._is_usable = is_usable

    @property
    def batch_size(self) -> int:
        return self._model.batch_size

    def keeping_only(self, is_usable: Callable[[Prompt, Completion], bool]) -> "CachedModel":
        """The same cache, which neither stores nor returns a completion that fails this test."""
        return CachedModel(self._model, self._identity, self._path.parent, is_usable)

    def kept(self, prompts: Sequence[Prompt]) -> list[Completion | None]:
        """The stored completion of each prompt, or None. The model is not asked."""
        with self._opened() as database:
            return [self._read(database, self._key(prompt)) for prompt in prompts]

    def forget(self, prompts: Sequence[Prompt]) -> None:
        keys = [[self._key(prompt)] for prompt in prompts]
        with self._opened() as database, self._errors_named():
            database.executemany("DELETE FROM replies WHERE key = ?", keys)

    def arrivals(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        meter = current_meter()
        places: dict[str, list[int]] = {}
        for index, prompt in enumerate(prompts):
            places.setdefault(self._key(prompt), []).append(index)

        def copies(found: Completion, indices: list[int]) -> list[tuple[int, Completion]]:
            meter.cached_calls += len(indices)
            return [(index, replace(found, cached=True)) for index in indices]

        with self._opened() as database:
            missing = []
            for key, indices in places.items():
                kept = self._read(database, key)
                if kept is None or not self._is_usable(prompts[indices[0]], kept):
                    missing.append(key)
                else:
                    yield from copies(kept, indices)
            if not missing:
                return
            for at, completion in arrivals(self._model, [prompts[places[k][0]] for k in missing]):
                first, *repeats = places[missing[at]]
                prompt = prompts[first]
                if not _is_failure(prompt, completion) and self._is_usable(prompt, completion):
                    self._write(database, missing[at], completion)
                yield first, completion
                yield from copies(completion, repeats)

    def _key(self, prompt: Prompt) -> str:
        fields = asdict(prompt) | {
            "temperature": float(prompt.temperature),
            "top_p": float(prompt.top_p),
        }
        text = json.dumps([_FORMAT, self._identity, fields], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def _opened(self) -> closing[sqlite3.Connection]:
        with self._errors_named():
            return closing(self._connect())

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=_LOCK_SECONDS, isolation_level=None)
        try:
            # The default journal, since a write-ahead log does not work on a network drive.
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute(
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT)"
            )
        except sqlite3.Error:
            database.close()
            raise
        return database

    def _read(self, database: sqlite3.Connection, key: str) -> Completion | None:
        with self._errors_named():
            rows = database.execute("SELECT reply FROM replies WHERE key = ?", [key]).fetchall()
        try:
            return _COMPLETION.validate_python(json.loads(rows[0][0])) if rows else None
        except (ValueError, TypeError):
            return None  # a damaged row is asked for again, and replaced

    def _write(self, database: sqlite3.Connection, key: str, completion: Completion) -> None:
        row = [key, json.dumps(asdict(completion))]
        with self._errors_named():
            database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", row)

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise OutputError(
                f"{self._path}: cannot be used as a cache: {cause}; name another folder"
            ) from None


def _is_failure(prompt: Prompt, completion: Completion) -> bool:
    """Whether it is a failure that a server may mend unseen, as with a longer context."""
    is_silent = not (prompt.prefill or completion.text.strip() or completion.top_tokens)
    return is_silent or completion.ending in (Ending.OVERFLOW, Ending.REFUSED)
