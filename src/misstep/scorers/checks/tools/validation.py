"""Validation of arguments against a JSON Schema. It runs in a worker, as a pattern may hang."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, validators
from jsonschema.exceptions import SchemaError, ValidationError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from misstep.core import printable

MAX_ERRORS = 5
_MAX_SHOWN_CHARS = 80
_MAX_FRAMES = 4_000
# Under these, a part that was skipped can turn a pass into an error.
_NOT_MONOTONE = {"not", "oneOf", "then", "else", "anyOf", "contains", "maxContains"}
_NOT_MONOTONE |= {"unevaluatedItems", "unevaluatedProperties"}
_Errors = Iterator[ValidationError]


class _Invalid(Exception):
    pass


def validate(schema: str, arguments: str) -> dict[str, Any]:
    """The certain `errors` of the arguments, and the `flaw` of the schema if it has one."""
    sys.setrecursionlimit(_MAX_FRAMES)
    try:
        return _checker(schema).check(json.loads(arguments))
    except _Invalid as flaw:
        return {"errors": [], "flaw": str(flaw)}
    except Exception as error:  # the arguments are plain JSON of bounded depth, so it is the schema
        return {"errors": [], "flaw": f"it cannot be applied ({type(error).__name__})"}


@lru_cache(maxsize=256)
def _checker(text: str) -> "_Checker":
    try:
        schema = json.loads(text)
    except ValueError:
        raise _Invalid("it is not JSON") from None
    # Most tools name no draft, and many are written in an older one.
    drafts: list[Any] = [Draft202012Validator, Draft7Validator, Draft4Validator]
    if isinstance(schema, dict):
        drafts.insert(0, validators.validator_for(schema, default=Draft202012Validator))
        schema.pop("$schema", None)  # or a `$ref` to the root would switch to the stock validator
        if "properties" in schema:
            schema.setdefault("type", "object")
    flaws = []
    for draft in drafts:
        try:
            draft.check_schema(schema, format_checker=None)
            return _Checker(draft, schema)
        except SchemaError as error:
            flaws.append(f"{_place(error) or 'it'} cannot be {_json(error.instance)}")
    raise _Invalid(flaws[0])


class _Checker:
    def __init__(self, draft: Any, schema: Any) -> None:
        self._stock: dict[str, Callable[..., _Errors]] = draft.VALIDATORS
        self._open_references: set[tuple[int, int]] = set()
        self._flaw = ""
        own = {
            "$ref": self._reference,
            "pattern": self._pattern,
            "type": self._type,
            "multipleOf": _multiple,
        }
        # An empty registry retrieves nothing; the default one fetches URLs and opens files.
        extended = validators.extend(draft, own)  # type: ignore[no-untyped-call]
        self._validator = extended(schema, registry=Registry())

    def check(self, arguments: Any) -> dict[str, Any]:
        self._flaw = ""
        errors = list(islice(self._validator.iter_errors(arguments), MAX_ERRORS))
        if self._flaw:
            errors = [error for error in errors if _NOT_MONOTONE.isdisjoint(error.schema_path)]
        return {"errors": [_described(error) for error in errors], "flaw": self._flaw}

    def _reference(self, validator: Any, target: str, value: Any, schema: Any) -> _Errors:
        if (visit := (id(schema), id(value))) in self._open_references:
            raise _Invalid(f"its $ref {_json(target)} leads back to itself")
        self._open_references.add(visit)
        try:
            errors = self._stock["$ref"](validator, target, value, schema)
            return iter(list(islice(errors, MAX_ERRORS)))
        except Unresolvable:
            self._flaw = f"its $ref {_json(target)} is not within it, and is never fetched"
            return iter(())
        finally:
            self._open_references.remove(visit)

    def _pattern(self, validator: Any, pattern: str, value: Any, schema: Any) -> _Errors:
        try:
            yield from self._stock["pattern"](validator, pattern, value, schema)
        except re.error:
            self._flaw = f"Python cannot read its pattern {_json(pattern)}"

    def _type(self, validator: Any, types: Any, value: Any, schema: Any) -> _Errors:
        if value is not None or schema.get("nullable") is not True:  # as in OpenAPI
            yield from self._stock["type"](validator, types, value, schema)


def _multiple(validator: Any, unit: float, value: Any, schema: Any) -> _Errors:
    """The keyword `multipleOf` in decimal, since 19.99 is no multiple of 0.01 in binary."""
    is_finite = validator.is_type(value, "number") and abs(value) != float("inf")
    if is_finite and Fraction(str(value)) % Fraction(str(unit)):
        yield ValidationError(f"{value} is not a multiple of {unit}")


def _described(error: ValidationError) -> dict[str, Any]:
    error = best_match([error])
    message = error.message.replace(repr(error.instance), found := _json(error.instance), 1)
    place = _place(error)
    return {
        "path": list(error.absolute_path),
        "message": printable(f"{place}: {message}" if place else message, 3 * _MAX_SHOWN_CHARS),
        "expected": f"{error.validator}: {_json(error.validator_value)}" if error.validator else "",
        "found": found,
    }


def _place(error: ValidationError | SchemaError) -> str:
    return printable(".".join(map(str, error.absolute_path)), _MAX_SHOWN_CHARS)


def _json(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False), _MAX_SHOWN_CHARS)
