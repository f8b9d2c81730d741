"""The base class of the scorers' configs, and the reading and checking of TOML tables."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from misstep.core import ESCAPES, Meaning, Scorer, ScorerInfo, UsageError
from misstep.core.text import decode_file

if TYPE_CHECKING:
    from misstep.scorers.loaded import LoadedScorer

Number = Annotated[float, Field(strict=True)]
Table = dict[str, Any]
_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class BuildContext:
    """Where a table was written, and what building it may do."""

    source: str
    """The recipe or spec, for messages."""
    folder: Path
    """What paths are relative to."""
    keys: tuple[str, ...] = ()
    """The keys that lead to the table."""
    files: list[Path] = field(default_factory=list)
    """Collects every file that is read, so that it is hashed and never overwritten."""
    run_code: bool = False
    """Whether the user allows programs to run. No recipe can set it."""

    def inside(self, key: str) -> "BuildContext":
        """The context of the table under `key`."""
        return replace(self, keys=(*self.keys, key))

    def path(self, written: str) -> Path:
        """The file or folder that a table names."""
        return self.folder / Path(written).expanduser()

    def error(self, key: str, message: str) -> UsageError:
        """An error that names the source and the whole path to `key`."""
        return UsageError(f"{self.source}: {'.'.join((*self.keys, key))}: {message}")


class ScorerConfig(BaseModel):
    """The keys of one kind of scorer. Each key's docstring is its entry in the manual."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    escaped: ClassVar[tuple[str, ...]] = ()
    """The keys in whose values a spec may write a newline as \\n, and so on."""

    kind: str

    def check(self, context: BuildContext) -> None:
        """Raise `context.error` if keys conflict. It is called before any scorer is built."""

    def build(self, context: BuildContext) -> "Scorer | LoadedScorer":
        """The scorer; or a `LoadedScorer`, if it brings its own aggregate and threshold."""
        raise NotImplementedError


class NumbersConfig(ScorerConfig):
    """The config of a source of bare numbers, whose meaning and range the user declares."""

    meaning: Meaning = Meaning.VALIDITY
    """What the numbers say: `validity`, `value` or `progress`."""
    range: tuple[Number, Number] = (0.0, 1.0)
    """The lowest and the highest score. In a spec, write `LOW:HIGH`."""

    @field_validator("range", mode="before")
    @classmethod
    def _from_spec(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        try:
            low, high = map(float, given.split(":"))
        except ValueError:
            raise ValueError("write it as LOW:HIGH, like range=-1:1 or range=-inf:inf") from None
        return low, high

    @field_validator("range")
    @classmethod
    def _rises(cls, bounds: tuple[float, float]) -> tuple[float, float]:
        if not bounds[0] < bounds[1]:
            raise ValueError("the lowest score must come first, then the highest")
        return bounds

    def info(self, name: str) -> ScorerInfo:
        return ScorerInfo(name, meaning=self.meaning, range=self.range)


def escape(value: str) -> str:
    """An option's value as it is written in a spec."""
    return "".join(ESCAPES.get(character, character) for character in value)


def validated(model: type[_Model], table: Mapping[str, Any], context: BuildContext) -> _Model:
    """`table` as `model`, or an error that names the first wrong key and never its value."""
    try:
        return model.model_validate(table, context=context)
    except ValidationError as failure:
        # A misspelt key is also a missing one, and the misspelling is the better clue.
        first = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        if isinstance(nested := first.get("ctx", {}).get("error"), UsageError):
            raise nested from None  # it names its own place
        key = str(first["loc"][0])
        keys = ", ".join(one.alias or name for name, one in model.model_fields.items())
        if first["type"] == "extra_forbidden":
            raise context.error(key, f"unknown key; the keys here are {keys}") from None
        if first["type"] == "missing" and len(first["loc"]) == 1:
            raise context.error(key, f"missing; the keys here are {keys}") from None
        if first["type"] == "dict_type":
            raise context.error(key, "must be a table") from None
        message = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        raise context.error(key, message) from None


def read_toml(path: Path, what: str, *, version: int, max_bytes: int) -> Table:
    """The tables of a recipe, a rubric or a rules file. `what` names it in messages.

    The version is checked first, since a newer file's keys would only give confusing errors.
    """
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the {what}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise UsageError(f"{path}: longer than the limit of {max_bytes:,} bytes for a {what}")
    text = decode_file(data, str(path))
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    if (found := table.get("format_version")) != version:
        if isinstance(found, int) and found > version:
            raise UsageError(
                f"{path}: format_version: {found} is not known to this Misstep; upgrade it"
            )
        problem = "missing" if found is None else f"{found!r} is not known to this Misstep"
        raise UsageError(f"{path}: format_version: {problem}; use format_version = {version}")
    return table
