"""What every kind of rule is made of: its keys, limits on a value, and reading that value.

What cannot be read never passes.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from misstep.core import Step, ToolCall, Trace, printable
from misstep.core.processes import Worker
from misstep.scorers.checks.tools.arguments import read_arguments, span_of
from misstep.scorers.config import BuildContext, validated
from misstep.scorers.patterns import SPANS, checked_pattern

PATTERN_SECONDS = 2
_NUMERAL = re.compile(r"[+-]?[0-9]{1,30}(?:\.[0-9]{1,30})?")

patterns = Worker(SPANS, cpu_seconds=PATTERN_SECONDS)


class Unreadable(Exception):
    """A value that a rule needs cannot be read. The message says why."""


class Missing(Unreadable):
    """The value is absent or null."""


def _listed(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _scalar(given: Any) -> Any:
    if not isinstance(given, str | int | float):
        raise ValueError("must be a text, a number, true or false")
    return given


Text = Annotated[str, AfterValidator(_not_blank)]
Texts = Annotated[list[Text], BeforeValidator(_listed), Field(min_length=1)]
Pattern = Annotated[str, Field(min_length=1, max_length=1_000), AfterValidator(checked_pattern)]
Patterns = Annotated[list[Pattern], BeforeValidator(_listed), Field(min_length=1)]
Scalar = Annotated[Any, AfterValidator(_scalar)]
Bound = Annotated[float, Field(allow_inf_nan=False)]


class RulesTable(BaseModel):
    """A table of a rules file: its types are strict, and unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class ValueLimits(RulesTable):
    """Limits on a value. All that are given must hold."""

    min: Bound | None = None
    """The value must be a number, and at least this."""
    max: Bound | None = None
    """The value must be a number, and at most this."""
    equals: Scalar | None = None
    """The value must be this. `7`, `7.0` and `"7"` are equal."""
    one_of: Annotated[list[Scalar], Field(min_length=1)] | None = None
    """The value must be in this list."""
    none_of: Annotated[list[Scalar], Field(min_length=1)] | None = None
    """The value must not be in this list, whatever its case or padding."""
    matches: Pattern | None = None
    """The value must match this Python regular expression from start to end."""
    contains: Text | None = None
    """The value must hold this text, in any case."""

    def require_some(self, context: BuildContext, key: str) -> None:
        if all(getattr(self, limit) is None for limit in ValueLimits.model_fields):
            choices = ", ".join(ValueLimits.model_fields)
            raise context.error(key, f"nothing is asked of it; add one of {choices}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise context.error("min", "is above max")

    def unmet(self, value: Any) -> str | None:
        """What `value` should have been, if it is not that."""
        if isinstance(value, list) and (value or (self.min is None and self.max is None)):
            return next(filter(None, map(self.unmet, value)), None)
        if self.min is not None and number(value) < number(self.min):
            return f"at least {shown(self.min)}"
        if self.max is not None and number(value) > number(self.max):
            return f"at most {shown(self.max)}"
        if self.equals is not None and key_of(value) != key_of(self.equals):
            return shown(self.equals)
        if self.one_of and key_of(value) not in map(key_of, self.one_of):
            return f"one of {shown(self.one_of)}"
        if self.none_of and loose_key(value) in map(loose_key, self.none_of):
            return f"none of {shown(self.none_of)}"
        if self.matches and not patterns.call([self.matches], [_text(value)], True):
            return f"text that matches {self.matches}"
        if self.contains and self.contains.casefold() not in _text(value).casefold():
            return f"text that contains {shown(self.contains)}"
        return None

    def may_hold(self, value: Any) -> bool:
        """Whether `value` may meet a condition, which another case or type must not evade."""
        if isinstance(value, list):
            return any(map(self.may_hold, value))
        named = [*(self.one_of or ()), *([] if self.equals is None else [self.equals])]
        for choice in named:
            if loose_key(choice) == loose_key(value):
                return self.unmet(choice) is None
        is_mistyped = bool(named) and all(_sort(one) is not _sort(value) for one in named)
        return is_mistyped or self.unmet(value) is None


def argument_values(call: ToolCall, path: str | None) -> list[Any]:
    """The values at `path` in a call's arguments; with no path, the arguments as written."""
    if path is None:
        return [call.arguments.strip()]
    try:
        arguments = read_arguments(call, unique_keys=True)
    except ValueError as error:
        raise Unreadable(f"its arguments cannot be read ({error})") from None
    return values_at(arguments, path)


def values_at(table: Any, path: str) -> list[Any]:
    """The values at `path`. A path such as `items.price` goes through every item of a list."""
    if isinstance(table, list):
        return [value for item in table for value in values_at(item, path)]
    if not isinstance(table, dict):
        raise Unreadable(f"{path} is sought in {shown(table)}, which is no JSON object")
    key, _, rest = (path, "", "") if path in table else path.partition(".")
    if any(other != key and _plain(other) == _plain(key) for other in table):
        raise Unreadable(f"{key} is given under another spelling")
    if table.get(key) is None:
        raise Missing(f"{path} is missing")
    return values_at(table[key], rest) if rest else [table[key]]


def number(value: Any) -> Decimal:
    """`value` as an exact number, so that 0.1 and 0.2 keep within a budget of 0.3."""
    is_numeral = isinstance(value, str) and _NUMERAL.fullmatch(value.strip())
    if is_numeral or type(value) is int or (type(value) is float and math.isfinite(value)):
        return Decimal(str(value).strip())
    raise Unreadable(f"{shown(value)} is not a number")


def key_of(value: Any) -> str:
    """A text by which values are compared: the same for 7, 7.0 and "7" alike."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def loose_key(value: Any) -> str | Decimal:
    """As `key_of`, but also the same whatever the case and the padding."""
    text = _text(value).strip().casefold()
    return number(text) if _NUMERAL.fullmatch(text) else text


def shown(value: Any) -> str:
    """`value` as a reason shows it."""
    if isinstance(value, Decimal):
        return printable(f"{value.normalize():f}", 80)
    is_text = isinstance(value, str | list)
    return printable(
        json.dumps(value, ensure_ascii=False, default=str) if is_text else key_of(value), 80
    )


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise Unreadable(f"{shown(value)} is not a single value")
    return key_of(value)


def _sort(value: Any) -> type:
    return float if type(value) is int else type(value)


def _plain(key: object) -> str:
    return re.sub(r"[\s_-]", "", str(key)).casefold()


@dataclass(frozen=True, slots=True)
class Violation:
    """One breach of a rule, with its place in the step's text."""

    reason: str
    span: tuple[int, int]
    expected: str = ""
    found: str = ""
    tool: str = ""

    @classmethod
    def of(
        cls,
        step: Step,
        call: ToolCall,
        reason: str,
        expected: str,
        found: str,
        path: str | None = None,
    ) -> "Violation":
        span = span_of(step, call, *(path or "").split("."))
        return cls(reason, span, expected, found, call.name)


Outcomes = Iterator[list[Violation] | None]
"""For each step in turn, its violations; None if the rule has no bearing on it."""


class Rule(RulesTable):
    """The keys of every rule. `check` finds its violations in a trace."""

    name: Text = Field(max_length=200)
    """The rule's name, which must be unique. Reasons give it."""
    kind: str
    description: str = ""
    """Why the rule exists. Reasons repeat it."""

    def prepare(self, context: BuildContext) -> None:
        """Check what concerns several keys, and load what they name."""

    def check(self, trace: Trace) -> Outcomes:
        raise NotImplementedError


class Condition(ValueLimits):
    """A rule's `when`: limits on one argument, which a call must meet for the rule to apply."""

    argument: Text
    """The argument that is tested, as a key or a path."""
    optional: bool = False
    """If true, the rule does not apply to a call without that argument."""


class CallRule(Rule):
    """A rule about the calls of some tools."""

    tool: Texts
    """The tool that the rule is about, or a list of them."""
    when: dict[str, Any] | None = None
    """Limits on an `argument` that narrow the rule to some calls."""
    _condition: Condition | None = None

    def prepare(self, context: BuildContext) -> None:
        if self.when is not None:
            self._condition = validated(Condition, self.when, context.inside("when"))
            self._condition.require_some(context.inside("when"), "argument")

    def calls_in(self, step: Step) -> list[ToolCall]:
        return [call for call in step.calls if may_be(call, self.tool) and self._applies(call)]

    def _applies(self, call: ToolCall) -> bool:
        if (condition := self._condition) is None:
            return True
        try:
            return condition.may_hold(argument_values(call, condition.argument))
        except Missing:
            return not condition.optional
        except Unreadable:
            return True


def is_named(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.strip().lower(), pattern.lower()) for pattern in patterns)


def may_be(call: ToolCall, patterns: Sequence[str]) -> bool:
    """Whether the call may be of one of these tools. A nameless one may be of any it mentions."""
    if call.name:
        return is_named(call.name, patterns) or is_named(call.name.rpartition(".")[2], patterns)
    return any(is_named(word, patterns) for word in {"", *re.findall(r"[\w.-]+", call.arguments)})


def name_of(call: ToolCall) -> str:
    return printable(call.name, 80) or "an unreadable call"
