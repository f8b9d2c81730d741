"""Rules on which tools are called, with what, and how often."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal

from pydantic import Field

from misstep.core.printable import counted
from misstep.core.trace import Step, ToolCall, Trace
from misstep.scorers.checks.tools.failures import failure_of
from misstep.scorers.config import BuildContext
from misstep.scorers.rules.rule import CallRule, Outcomes, Rule, Violation, is_named, name_of
from misstep.scorers.rules.values import (
    Bound,
    Limits,
    Missing,
    Text,
    Texts,
    Unreadable,
    argument_values,
    loose_key,
    number,
    shown,
)


class ForbiddenTools(CallRule):
    def check(self, trace: Trace) -> Outcomes:
        for step in trace.steps:
            found = [
                Violation.of(step, call, f"{name_of(call)} is forbidden", "no call", name_of(call))
                for call in self.calls_in(step)
            ]
            yield found if step.calls else None


class AllowedTools(Rule):
    tool: Texts

    def check(self, trace: Trace) -> Outcomes:
        allowed = ", ".join(self.tool)
        for step in trace.steps:
            found = [
                Violation.of(step, call, f"{name_of(call)} is not allowed", allowed, name_of(call))
                for call in step.calls
                if not (call.name and is_named(call.name, self.tool))
            ]
            yield found if step.calls else None


class ArgumentLimit(Limits, CallRule):
    argument: Text | None = None
    optional: bool = False

    def prepare(self, site: BuildContext) -> None:
        super().prepare(site)
        self.require_some(site, "argument")

    def check(self, trace: Trace) -> Outcomes:
        for step in trace.steps:
            calls = self.calls_in(step)
            yield [one for call in calls for one in self._check(step, call)] if calls else None

    def _check(self, step: Step, call: ToolCall) -> Iterator[Violation]:
        what = f"{self.argument or 'the input'} of {name_of(call)}"
        try:
            for value in argument_values(call, self.argument):
                if expected := self.unmet(value):
                    reason = f"{what} is {shown(value)}, but must be {expected}"
                    yield Violation.of(step, call, reason, expected, shown(value), self.argument)
                    return
        except Unreadable as problem:
            if not (self.optional and isinstance(problem, Missing)):
                yield unreadable(step, call, problem, self.argument)


class Budget(CallRule):
    tool: Texts = Field(default=["*"])
    max_steps: int | None = Field(default=None, ge=0)
    max_calls: int | None = Field(default=None, ge=0)
    max_total: Bound | None = None
    argument: Text | None = None
    """What `max_total` adds up."""
    per: Text | None = None
    """An argument for each value of which there is a budget of its own."""

    def prepare(self, site: BuildContext) -> None:
        super().prepare(site)
        if self.argument and self.max_total is None:
            raise site.error("max_total", "missing; it limits the sum of the argument")
        if self.max_total is not None and not self.argument:
            raise site.error("argument", "missing; name what max_total adds up")
        if self.max_calls is None and self.max_total is None:
            if self.max_steps is None:
                raise site.error("kind", "a budget needs max_calls, max_steps or max_total")
            if stray := self.model_fields_set & {"tool", "when", "per"}:
                raise site.error(min(stray), "goes with max_calls or max_total, not max_steps")

    def check(self, trace: Trace) -> Outcomes:
        counts: Counter[object] = Counter()
        totals: dict[object, Decimal] = defaultdict(Decimal)
        for count, step in enumerate(trace.steps, 1):
            found, calls = [], self.calls_in(step)
            if self.max_steps is not None and count > self.max_steps:
                limit = counted(self.max_steps, "step")
                reason = f"this is step {count}, over the budget of {limit}"
                found.append(Violation(reason, (0, len(step.text)), limit, str(count)))
            for call in calls:
                try:
                    found += self._spend(step, call, counts, totals)
                except Unreadable as problem:
                    found.append(unreadable(step, call, problem, self.argument))
            yield found if calls or self.max_steps is not None else None

    def _spend(
        self, step: Step, call: ToolCall, counts: Counter[object], totals: dict[object, Decimal]
    ) -> Iterator[Violation]:
        owners = argument_values(call, self.per) if self.per else []
        account = tuple(map(loose_key, owners))
        whose = f" for {self.per} {', '.join(map(shown, owners))}" if owners else ""
        counts[account] += 1
        if self.max_calls is not None and counts[account] > self.max_calls:
            limit, count = counted(self.max_calls, "call"), f"{counts[account]:,}"
            reason = f"{name_of(call)} is call {count}{whose}, over the budget of {limit}"
            yield Violation.of(step, call, reason, f"at most {limit}", count)
        if self.max_total is None:
            return
        given = argument_values(call, self.argument)
        amounts = [one for value in given for one in (value if type(value) is list else [value])]
        # A negative amount buys no room.
        total = totals[account] + sum(max(number(amount), Decimal(0)) for amount in amounts)
        if total > number(self.max_total):
            limit, reached = shown(self.max_total), shown(total)
            reason = f"{name_of(call)} brings {self.argument}{whose} to {reached} in all"
            reason += f", over the budget of {limit}"
            yield Violation.of(step, call, reason, f"at most {limit}", reached, self.argument)
        if not ((failure := failure_of(call)) and failure.is_refusal):
            totals[account] = total


def unreadable(step: Step, call: ToolCall, problem: Unreadable, path: str | None) -> Violation:
    reason = f"{name_of(call)} cannot be shown to comply: {problem}"
    return Violation.of(step, call, reason, "a value that can be read", str(problem), path)
