"""A job's config model, whose fields are its Python keywords, its flags and its TOML keys."""

import difflib
import inspect
import os
import reprlib
import types
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from misstep.core.errors import UsageError
from misstep.core.events import Listener
from misstep.core.settings import setting

COST = "Cost"
_KINDS = {int: "a whole number", float: "a number", str: "text", bool: "True or False"}


@dataclass(frozen=True, slots=True)
class Option:
    """A field's description and limits, in its `Annotated` type.

    In `help`, another setting is written as its keyword in braces: `{method}`, `{method=beam}`.
    """

    help: str
    metavar: str | None = None
    group: str = "Options"
    min: float | None = None
    max: float | None = None
    choices: Collection[str] | None = None
    role: Literal["input", "output"] | None = None
    """An input also takes rows, frames and datasets. An output is held against a second run."""
    positional: bool = False
    commas: bool = False
    """A list that may also be given as one text with commas."""
    escaped: bool = False
    r"""Text in which a shell's user writes \n for a newline."""

    @property
    def is_output_file(self) -> bool:
        """Whether it names an output other than a folder that the job makes."""
        return self.role == "output" and self.metavar != "DIR"


@dataclass(frozen=True, slots=True)
class Setting:
    """One field of a config, as the interfaces need it."""

    name: str
    option: Option
    kind: Any
    """Of the value, or of each value: int, float, str, bool, Path or Any."""
    is_list: bool
    is_required: bool
    default: Any


class Config(BaseModel):
    """Settings, checked when they are made. None stands for a setting that was not given."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    without: ClassVar[tuple[str, ...]] = ()
    """Inherited fields that this job has no use for. They cannot be given."""

    def __init__(self, /, **given: Any) -> None:
        known = settings_of(type(self))
        if unknown := given.keys() - known.keys():
            raise UsageError(_unknown(min(unknown), known))
        values = {k: _converted(known[k], v) for k, v in given.items() if v is not None}
        try:
            super().__init__(
                **{k: v for k, v in values.items() if not (known[k].is_list and not v)}
            )
        except ValidationError as failure:
            raise _explained(failure, known) from None
        for name in self.model_fields_set:
            _check_limits(known[name], getattr(self, name))
        self.check()

    def check(self) -> None:
        """Raise UsageError if settings conflict. An override calls this one too."""

    def given(self, *names: str) -> list[str]:
        """Those of `names` that the user set, leaving out switches that are off."""
        chosen = (name for name in names if name in self.model_fields_set)
        return [name for name in chosen if getattr(self, name) is not False]

    @property
    def holds_objects(self) -> bool:
        """Whether a scorer or a policy is a Python object, whose changes no hash would show."""
        fields = (one for one in settings_of(type(self)).values() if one.kind is Any)
        values = (getattr(self, one.name) for one in fields)
        each = (one for value in values for one in (value if type(value) is tuple else [value]))
        return any(
            getattr(one, "holds_objects", not isinstance(one, str | os.PathLike | None))
            for one in each
        )

    def outputs(self) -> list[Path]:
        """The files and folders that the job writes."""
        fields = settings_of(type(self)).values()
        paths = (getattr(self, one.name) for one in fields if one.option.role == "output")
        return [Path(path) for path in paths if path is not None]


@cache
def settings_of(config: type[Config]) -> dict[str, Setting]:
    """The settings of a config: its own first, then those of each base in order."""
    names = (name for base in config.__mro__ for name in inspect.get_annotations(base))
    found = {}
    for name in dict.fromkeys(names):
        if (field := config.model_fields.get(name)) is None or name in config.without:
            continue
        option = [one for one in field.metadata if isinstance(one, Option)][-1]
        kind: Any = field.annotation
        if get_origin(kind) in (Union, types.UnionType):
            [kind] = set(get_args(kind)) - {type(None)}
        is_list, required = get_origin(kind) is tuple, field.is_required()
        kind = get_args(kind)[0] if is_list else kind
        default = None if required else field.default
        found[name] = Setting(name, option, kind, is_list, required, default)
    return found


def described(kind: Any, help: str, **changes: Any) -> Option:
    """The `Option` of a shared field type, with another help text."""
    option = [one for one in get_args(kind) if isinstance(one, Option)][-1]
    return replace(option, help=help, **changes)


def names_folder(typed: str | None) -> bool:
    return typed is not None and typed.endswith(("/", os.sep))


def _unknown(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    meant = f" (is {setting(close[0])} meant?)" if close else ""
    return f"unknown setting {setting(name)}{meant}; the settings here are {', '.join(known)}"


def _converted(field: Setting, value: Any) -> Any:
    if not field.is_list:
        return _single(field, value)
    if field.option.commas and isinstance(value, str):
        try:
            return tuple(map(field.kind, value.split(",")))
        except ValueError:
            raise UsageError(
                f"{setting(field.name)} takes numbers and commas, like 1,1,2, not {value!r}"
            ) from None
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return tuple(_single(field, one) for one in (value if is_many else [value]))


def _single(field: Setting, value: Any) -> Any:
    option = field.option
    if (field.kind is Path or option.role) and isinstance(value, str | os.PathLike):
        typed = os.path.expanduser(value)  # noqa: PTH111  # Path's raises on `~nobody`
        if field.kind is Path and option.is_output_file and names_folder(typed):  # Path drops a /
            raise UsageError(
                f"{setting(field.name)}: {typed} names a folder, but one file is written here"
            )
        return Path(typed) if field.kind is Path else typed
    if field.kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if field.kind in _KINDS and getattr(value, "ndim", 1) == 0 else value


def _explained(failure: ValidationError, known: Mapping[str, Setting]) -> UsageError:
    first = failure.errors()[0]
    field = known[str(first["loc"][0])]
    if first["type"] == "missing":
        return UsageError(f"{setting(field.name)} is missing")
    if first["type"] == "value_error":
        return UsageError(f"{setting(field.name)}: {first['ctx']['error']}")
    wanted = _KINDS.get(field.kind, "a path")
    return UsageError(f"{setting(field.name)} must be {wanted}, not {reprlib.repr(first['input'])}")


def _check_limits(field: Setting, value: Any) -> None:
    option = field.option
    for one in value if field.is_list else [value]:
        if option.choices is not None and one not in option.choices:
            raise UsageError(
                f"unknown {setting(field.name)} {one!r}; use one of {', '.join(option.choices)}"
            )
        low, high = option.min, option.max
        if (low is not None and not one >= low) or (high is not None and not one <= high):
            limits = [f"{word} {n:,}" for word, n in (("from", low), ("to", high)) if n is not None]
            raise UsageError(
                f"{setting(field.name)} must be {_KINDS[field.kind]} {' '.join(limits)}, not {one}"
            )


class JobConfig(Config):
    """The config of a job that runs to an end."""

    def build(self, listener: Listener) -> Any:
        """The job, with its outputs checked and its models loaded.

        It is imported only here, so that a config is quick to load.
        """
        raise NotImplementedError


Limit = Annotated[int | None, Option("Take only the first N rows.", "N", min=1)]
LimitEach = Annotated[int | None, Option("Take only the first N rows of each file.", "N", min=1)]
LimitProblems = Annotated[int | None, Option("Take only the first N problems.", "N", min=1)]
Seed = Annotated[int, Option("Decides all that is random.", "N")]


class CostOptions(Config):
    """The settings of a job that may call a language model. The job has `estimate() -> Cost`."""

    dry_run: Annotated[
        bool,
        Option("Show the likely calls and tokens. Call no model and write nothing.", group=COST),
    ] = False
    budget: Annotated[
        int | None,
        Option(
            "Stop before language models have read and generated more tokens than this in all.",
            "TOKENS",
            COST,
            min=0,
        ),
    ] = None
