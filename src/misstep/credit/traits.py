"""What a reward, an advantage or a gate declares about itself: its traits and its options.

Each of them is a function. `@Traits(...)` says what it reads and gives. Its options are its
keyword-only parameters, which are checked against their annotations.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from misstep.core import UsageError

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

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True, kw_only=True)
class Traits:
    """A decorator that declares what a reward, an advantage or a gate reads and gives."""

    per: Literal["trace", "step", "token"] | None = None
    """What a reward gives its numbers to. None for an advantage or a gate."""
    reads_verdicts: bool = True
    """A method in which no part reads them needs no scorer."""
    reads_outcomes: bool = False
    reads_references: bool = False
    needs_group: bool = False
    """The reward of one response depends on the problem's others."""
    asks_policy: bool = False
    asks_policy_with: str | None = None
    """An option that, if it is given, makes the part ask the policy."""
    learns: bool = False
    """The reward trains a model on each group, so it depends on the groups before."""
    is_verdict: bool = False
    """The reward says whether a step holds, so `direct` puts it on the value that was refuted."""
    replaces_outcome: bool = False
    """The reward stands in for the outcome in a group that has none."""
    takes_token_rewards: bool = False
    """The advantage gets token rewards as they are, and not summed over each step."""
    varies_within_steps: bool = False
    """The advantage can differ between the tokens of one step."""
    usual_rewards: tuple[str, ...] = ("outcome",)
    """The rewards that the advantage takes if none are named."""
    usual_advantage: str | None = None
    """The advantage of a reward that is named as a method. For a trace's reward it is `grpo`."""

    def __call__(self, function: _Function) -> _Function:
        vars(function)["traits"] = self
        return function


def traits_of(function: Callable[..., Any]) -> Traits:
    traits: Traits = vars(function)["traits"]
    return traits


@cache
def adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def complaint(failure: ValidationError) -> str:
    """Pydantic's first error, worded to follow an option's name."""
    return failure.errors()[0]["msg"].replace("Input should", "must")


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A part's options, by the names that users write: `lambda` is the parameter `lambda_`."""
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
