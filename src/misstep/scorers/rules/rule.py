"""What every kind of rule has."""

import re
import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from pydantic import Field

from misstep.core.contract import blaming, on_trace
from misstep.core.errors import ScorerError
from misstep.core.importing import find_member, import_module
from misstep.core.printable import printable
from misstep.core.trace import Step, ToolCall, Trace
from misstep.scorers.checks.tools.arguments import span_of
from misstep.scorers.config import BuildContext, validated
from misstep.scorers.rules.values import (
    Limits,
    Missing,
    Table,
    Text,
    Texts,
    Unreadable,
    argument_values,
)


@dataclass(frozen=True, slots=True)
class Violation:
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


class Rule(Table):
    name: Text = Field(max_length=200)
    kind: str
    description: str = ""

    def prepare(self, site: BuildContext) -> None:
        """Check what concerns several keys, and load what they name."""

    def check(self, trace: Trace) -> Outcomes:
        raise NotImplementedError


class Condition(Limits):
    argument: Text
    optional: bool = False
    """A call without the argument is exempt."""


class CallRule(Rule):
    """A rule about the calls of some tools."""

    tool: Texts
    when: dict[str, Any] | None = None
    _condition: Condition | None = None

    def prepare(self, site: BuildContext) -> None:
        if self.when is not None:
            self._condition = validated(Condition, self.when, site.inside("when"))
            self._condition.require_some(site.inside("when"), "argument")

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
    """A call that is too broken to have a name may be of any tool that it mentions."""
    if call.name:
        return is_named(call.name, patterns) or is_named(call.name.rpartition(".")[2], patterns)
    return any(is_named(word, patterns) for word in {"", *re.findall(r"[\w.-]+", call.arguments)})


def name_of(call: ToolCall) -> str:
    return printable(call.name, 80) or "an unreadable call"


# A rule that is the user's own function.


class FunctionRule(Rule):
    """`function(step, before)` gives a reason or False for a violation, and else None or True."""

    module: Text
    function: Text
    _call: Callable[[Step, Trace], Any]

    def prepare(self, site: BuildContext) -> None:
        with blaming(f"{site.source}, rule {self.name},", " to load"):
            module = import_module(self.module, site.folder)
        who = str(site.error("module" if module is None else "function", "")).removesuffix(": ")
        found, file = find_member(module, self.module, self.function, site.folder, who)
        if not callable(found):
            raise site.error("function", f"{self.function} is not a function")
        self._call = found
        if file is not None and file not in site.files:
            site.files.append(file)

    def check(self, trace: Trace) -> Outcomes:
        for index, step in enumerate(trace.steps):
            where = f"{on_trace(trace)} at step {index + 1}"
            with blaming(f"rule {self.name}", where):
                said = self._call(step, replace(trace, steps=trace.steps[:index]))
            if said is None or said is True:
                yield []
            elif said is False or (isinstance(said, str) and said):
                yield [Violation(said or f"{self.function} refused the step", (0, len(step.text)))]
            else:
                raise ScorerError(
                    f"rule {self.name} gave {reprlib.repr(said)}{where}; it must give a reason or "
                    "False for a violation, and otherwise None or True"
                )
