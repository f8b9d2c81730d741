"""A part's options are its function's keyword-only parameters, checked by their annotations."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from misstep.core.errors import UsageError

Number: TypeAlias = Annotated[float, Field(allow_inf_nan=False)]
Size: TypeAlias = Annotated[Number, Field(ge=0)]
Positive: TypeAlias = Annotated[Number, Field(gt=0)]
Share: TypeAlias = Annotated[Number, Field(ge=0, le=1)]
Count: TypeAlias = Annotated[int, Field(ge=0, le=2**53)]
Text: TypeAlias = Annotated[str, Field(min_length=1)]
Texts: TypeAlias = Annotated[
    tuple[Text, ...],
    Field(min_length=1),
    BeforeValidator(lambda given: given.split("|") if isinstance(given, str) else given),
]


@cache
def adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def complaint(failure: ValidationError) -> str:
    return failure.errors()[0]["msg"].replace("Input should", "must")


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """By the name that users write: `lambda` is the parameter `lambda_`."""
    parameters = inspect.signature(function).parameters.values()
    return {one.name.rstrip("_"): one for one in parameters if one.kind is one.KEYWORD_ONLY}


def checked_options(
    parameters: Mapping[str, inspect.Parameter], given: Mapping[str, Any], where: str
) -> dict[str, Any]:
    """A value for every parameter, with the defaults filled in."""
    options = {key: parameter.default for key, parameter in parameters.items()}
    for key, value in given.items():
        if key not in parameters:
            known = f"its options are {', '.join(parameters)}" if parameters else "it has none"
            raise UsageError(f"{where}: unknown option {key!r}; {known}")
        try:
            options[key] = adapter(parameters[key].annotation).validate_python(value)
        except ValidationError as failure:
            raise UsageError(f"{where}: {key}: {complaint(failure)}") from None
    return options
