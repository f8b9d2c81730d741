"""Reading search files: JSON Lines with one row for each problem. See docs/reference/search.md."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from misstep.core import InputError
from misstep.data.stored import scored_schema
from misstep.data.stored.files import check_version, read_stored, validate_mended
from misstep.data.stored.scored import is_scored

SEARCH_FORMAT_VERSION = 1


# The largest whole number that a float, and so a mean or a browser, holds exactly.
_Count = Annotated[int, Field(ge=0, le=2**53)]


class _Model(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow", defer_build=True)


class _Node(_Model):
    parent: int | None
    text: str
    score: float | None = None
    status: Literal["ok", "fault", "corrected", "dependent", "abstained"] | None = None
    reason: str | None = None
    abstention: str | None = None
    samples: _Count = 1
    state: Literal["extended", "finished", "pruned", "open", "cut_off"]
    answer: str | None = None
    visits: _Count | None = None
    feedback: str | None = None


class _Point(_Model):
    n: _Count
    tokens: _Count
    correct: bool | None


class _Majority(_Model):
    answer: str | None
    correct: bool | None = None
    tokens: _Count
    samples: _Count
    curve: list[_Point] | None = None


class _Settings(_Model):
    method: str
    n: _Count
    policy: str
    scorer: str | None = None


class _SearchRow(_Model):
    id: int | str
    problem: str
    answer: str | None
    steps: list[str]
    finished: bool
    tokens: _Count
    correct: bool | None = None
    reference_answer: str | None = None
    score: float | None = None
    agreement: Annotated[float, Field(ge=0, le=1)] | None = None
    stopped: str | None = None
    chosen: int | None = None
    tree: list[_Node] = []
    curve: list[_Point] | None = None
    majority: _Majority | None = None
    searched_by: _Settings
    input: dict[str, Any] = {}


def read_searched(path: str | Path) -> Iterator[dict[str, Any]]:
    """The rows of a search file, error rows included. Any other row raises InputError."""
    return (row for _, row in _read(path, allows_scored=False))


def read_results(path: str | Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The places and rows of a scored file or a search file, in one pass, as a pipe needs."""
    return _read(path, allows_scored=True)


def is_searched(cells: Mapping[str, Any]) -> bool:
    return "format_version" in cells and "searched_by" in cells


def _read(path: str | Path, *, allows_scored: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    return read_stored(path, lambda cells: _validated(cells, allows_scored))


def _validated(cells: Mapping[str, Any], allows_scored: bool) -> dict[str, Any]:
    if not is_searched(cells) and not (is_scored(cells) and (allows_scored or "error" in cells)):
        raise InputError(
            "this is not a scored row or a search row; "
            "run `misstep score` or `misstep search` first"
            if allows_scored
            else "this is not a search row; run `misstep search` on the problems first"
        )
    check_version(cells, SEARCH_FORMAT_VERSION)
    if is_searched(cells) and "error" not in cells:
        return validated(cells)
    return scored_schema.validated(cells)


def validated(row: Mapping[str, Any]) -> dict[str, Any]:
    """A search row, with `tree`, `chosen` and `input` filled in. Unknown fields pass through."""
    try:
        model, row = validate_mended(_SearchRow.model_validate, row)
    except ValidationError as error:
        first = error.errors()[0]
        cause = "input should be an object" if first["type"] == "model_type" else first["msg"]
        raise _invalid(".".join(map(str, first["loc"])), cause.lower()) from None
    for index, node in enumerate(model.tree):
        if node.parent is not None and not 0 <= node.parent < index:
            raise _invalid(f"tree.{index}.parent", f"{node.parent} is not an earlier node")
    if model.chosen is not None and not 0 <= model.chosen < len(model.tree):
        raise _invalid("chosen", f"the tree has no node with the index {model.chosen}")
    return {"tree": [], "chosen": None, "input": {}, **row}


def _invalid(where: str, cause: str) -> InputError:
    return InputError(f"not a valid search row: {where}: {cause}")
