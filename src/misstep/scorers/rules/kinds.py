"""The kinds of rule: on tools, arguments and budgets; on text; and on what must come before a call.

Calls of one step run side by side, so none of them comes before another.
"""

import re
import reprlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import BeforeValidator, Field

from misstep.core import (
    INVISIBLE,
    ScorerError,
    Step,
    ToolCall,
    Trace,
    blaming,
    counted,
    find_member,
    import_module,
    on_trace,
    printable,
)
from misstep.scorers.checks.tools.arguments import texts_in
from misstep.scorers.checks.tools.failures import Cause, as_table, cause_of, failure_of
from misstep.scorers.config import BuildContext
from misstep.scorers.rules.rule import (
    Bound,
    CallRule,
    Missing,
    Outcomes,
    Patterns,
    Rule,
    Text,
    Texts,
    Unreadable,
    ValueLimits,
    Violation,
    argument_values,
    is_named,
    key_of,
    loose_key,
    name_of,
    number,
    patterns,
    shown,
    values_at,
)

_QUOTES = str.maketrans("‘’“”", "''\"\"")
_UNSPACED = 0x0E00
"""From Thai on, many scripts put no spaces between words."""


_Subject: TypeAlias = tuple[tuple[str, ...], ...]
"""The values of the arguments that two calls must share."""

_AGREEING = [
    *("yes", "yeah", "yep", "ok", "okay", "sure", "confirm", "confirmed", "approve", "approved"),
    *("agree", "agreed", "go ahead", "proceed", "please do", "do it", "sounds good"),
]
_REFUSING = re.compile(
    r"\b(?:no(?! problem| worries)|nope|not|never|cannot|\w{1,9}n['’]t|dont|wait|hold|stop|"
    r"before|if|unless|please confirm)\b",
    re.IGNORECASE,
)
_TAKING_BACK = re.compile(
    r"\b(?:(?:but|actually|wait)\W{1,3}(?:please )?(?:no|not|do not|don['’]?t|wait|first)|"
    r"(?:do not|don['’]?t) (?:proceed|go ahead|do (?:it|that))|hold (?:on|off)|never ?mind)\b",
    re.IGNORECASE,
)


class ForbiddenTools(CallRule):
    """No step may call one of these tools."""

    def check(self, trace: Trace) -> Outcomes:
        for step in trace.steps:
            found = [
                Violation.of(step, call, f"{name_of(call)} is forbidden", "no call", name_of(call))
                for call in self.calls_in(step)
            ]
            yield found if step.calls else None


class AllowedTools(Rule):
    """No step may call any other tool."""

    tool: Texts
    """The tool that may be called, or a list of them."""

    def check(self, trace: Trace) -> Outcomes:
        allowed = ", ".join(self.tool)
        for step in trace.steps:
            found = [
                Violation.of(step, call, f"{name_of(call)} is not allowed", allowed, name_of(call))
                for call in step.calls
                if not (call.name and is_named(call.name, self.tool))
            ]
            yield found if step.calls else None


class ArgumentLimit(ValueLimits, CallRule):
    """An argument must be within limits."""

    argument: Text | None = None
    """The argument, as a key or a path. Without it, the limits apply to the call's whole input."""
    optional: bool = False
    """If true, a call may leave the argument out, or give null."""

    def prepare(self, context: BuildContext) -> None:
        super().prepare(context)
        self.require_some(context, "argument")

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


class BudgetRule(CallRule):
    """A count of steps or calls, or a sum of arguments, must not go over a limit."""

    tool: Texts = Field(default=["*"])
    """The tool whose calls count, or a list of them."""
    max_steps: int | None = Field(default=None, ge=0)
    """The most steps that the trace may have."""
    max_calls: int | None = Field(default=None, ge=0)
    """The most calls of `tool`."""
    max_total: Bound | None = None
    """The highest sum of `argument` over those calls."""
    argument: Text | None = None
    """The argument that `max_total` adds up."""
    per: Text | None = None
    """An argument for each value of which there is a separate budget."""

    def prepare(self, context: BuildContext) -> None:
        super().prepare(context)
        if self.argument and self.max_total is None:
            raise context.error("max_total", "missing; it limits the sum of the argument")
        if self.max_total is not None and not self.argument:
            raise context.error("argument", "missing; name what max_total adds up")
        if self.max_calls is None and self.max_total is None:
            if self.max_steps is None:
                raise context.error("kind", "a budget needs max_calls, max_steps or max_total")
            if stray := self.model_fields_set & {"tool", "when", "per"}:
                raise context.error(min(stray), "goes with max_calls or max_total, not max_steps")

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
    """The violation of a call in which a value that a rule needs cannot be read."""
    reason = f"{name_of(call)} cannot be shown to comply: {problem}"
    return Violation.of(step, call, reason, "a value that can be read", str(problem), path)


class _View(NamedTuple):
    """A piece of a step as its reader or a tool would take it."""

    text: str
    span: tuple[int, int]
    is_verbatim: bool


class ForbiddenText(Rule):
    """The policy may not write this. Tool results and user turns are never read."""

    phrases: Texts | None = None
    """Phrases, which match whole words in any case and spacing."""
    patterns: Patterns | None = None
    """Python regular expressions."""
    where: Literal["anywhere", "prose", "arguments"] = "anywhere"
    """Which part of a step is searched: `anywhere`, `prose` or `arguments`."""

    def prepare(self, context: BuildContext) -> None:
        if not self.phrases and not self.patterns:
            raise context.error("phrases", "missing; give phrases, patterns or both")

    def check(self, trace: Trace) -> Outcomes:
        for step in trace.steps:
            views = list(self._views(step))
            yield [_violation(step, *one) for one in self._found(views)] if views else None

    def _views(self, step: Step) -> Iterator[_View]:
        views = [] if self.where == "arguments" else [_View(step.prose, (0, len(step.text)), True)]
        for call in () if self.where == "prose" else step.calls:
            start = step.text.rfind(call.arguments, *call.span)
            span = call.span if start < 0 else (start, start + len(call.arguments))
            views.append(_View(call.arguments, span, start >= 0))
            views += [_View(text, span, False) for text in texts_in(call)]
        yield from views
        for view in views:
            if not view.text.isascii() and (plain := _plain(view.text)) != view.text:
                yield _View(plain, view.span, False)

    def _found(self, views: list[_View]) -> Iterator[tuple[_View, int, int]]:
        for pattern in map(phrase_pattern, self.phrases or ()):
            for view in views:
                if match := pattern.search(view.text):
                    yield view, *match.span()
                    break
        if self.patterns:
            texts = [view.text for view in views]
            for _, index, start, end in patterns.call(self.patterns, texts, False):
                yield views[index], start, end


@lru_cache(maxsize=4096)
def phrase_pattern(phrase: str) -> re.Pattern[str]:
    """A pattern for a phrase as whole words, in any case, with any white space between them."""
    words = _plain(phrase).split() or [phrase]
    first, last = (one.isalnum() and ord(one) < _UNSPACED for one in (words[0][0], words[-1][-1]))
    body = r"\s+".join(map(re.escape, words))
    return re.compile(r"(?<![^\W_])" * first + body + r"(?![^\W_])" * last, re.IGNORECASE)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", INVISIBLE.sub("", text)).translate(_QUOTES)


def _violation(step: Step, view: _View, start: int, end: int) -> Violation:
    origin, found = view.span[0], shown(view.text[start:end])
    span = (origin + start, origin + end) if view.is_verbatim else view.span
    inside = (
        call.name for call in step.calls if call.span[0] <= span[0] <= span[1] <= call.span[1]
    )
    reason = f"the text {found} is forbidden"
    return Violation(reason, span, "none of it", found[1:].removesuffix('"'), next(inside, ""))


def _paired(given: Any) -> Any:
    names = [given] if isinstance(given, str) else given
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: name for name in names}
    if not isinstance(given, dict):
        raise ValueError("must be an argument's name, a list of them, or a table of pairs")
    return given


class _AfterCall(CallRule):
    """A rule that a call needs a certain earlier call."""

    same: Annotated[dict[str, Text], BeforeValidator(_paired)] = {}  # noqa: RUF012
    """The arguments that both calls must share: a name, a list, or a table from the later call's
    names to the earlier call's."""

    def _earlier_tools(self) -> list[str]:
        raise NotImplementedError

    def _objection(self, call: ToolCall, index: int) -> str | None:
        """Why the earlier `call`, of step `index`, does not do."""
        raise NotImplementedError

    def check(self, trace: Trace) -> Outcomes:
        objections: dict[_Subject, str | None] = {}
        for index, step in enumerate(trace.steps):
            calls = self.calls_in(step)
            found = [one for call in calls for one in self._check(step, call, objections)]
            yield found if calls else None
            for call in step.calls:
                if is_named(call.name, self._earlier_tools()):
                    try:
                        subject = _subject(call, list(self.same.values()))
                    except Unreadable:
                        continue
                    self._note(objections, subject, self._objection(call, index))

    def _note(self, known: dict[_Subject, str | None], subject: _Subject, new: str | None) -> None:
        known[subject] = new

    def _check(
        self, step: Step, call: ToolCall, objections: dict[_Subject, str | None]
    ) -> Iterator[Violation]:
        try:
            subject = _subject(call, list(self.same))
        except Unreadable as problem:
            yield unreadable(step, call, problem, None)
            return
        pairs = zip(self.same.values(), subject, strict=True)
        shared = " and ".join(f"{key} {printable(', '.join(own), 80)}" for key, own in pairs)
        needed = " or ".join(self._earlier_tools()) + (f" with {shared}" if shared else "")
        if objection := objections.get(subject, f"no earlier step called {needed}"):
            reason = f"{name_of(call)} was called, but {objection}"
            yield Violation.of(step, call, reason, f"{needed} first", name_of(call))


class OrderRule(_AfterCall):
    """A tool may be called only after another."""

    first: Texts
    """The tool that must be called earlier, or a list of which any will do."""

    def _earlier_tools(self) -> list[str]:
        return self.first

    def _objection(self, call: ToolCall, index: int) -> str | None:
        return _failed(call, index)

    def _note(self, known: dict[_Subject, str | None], subject: _Subject, new: str | None) -> None:
        known[subject] = known.get(subject, new) and new  # once done, it stays done


class EarlierResult(ValueLimits, _AfterCall):
    """A tool may be called only if the latest result of another is within limits."""

    result_of: Texts
    """The tool whose latest result is tested, or a list of which any will do."""
    field: Text | None = None
    """The key or path to test in a JSON result. Without it, the whole text is tested."""

    def prepare(self, context: BuildContext) -> None:
        super().prepare(context)
        self.require_some(context, "field")

    def _earlier_tools(self) -> list[str]:
        return self.result_of

    def _objection(self, call: ToolCall, index: int) -> str | None:
        source = f"{name_of(call)} in step {index + 1}"
        if call.result is None:
            return f"{source} has no result"
        asks_for_absence = cause_of(str(self.contains or self.equals), ()) is Cause.ABSENT
        if (failed := _failed(call, index)) and not asks_for_absence:
            return failed
        try:
            values = self._values(call.result.text.strip())
            for value in values:
                if expected := self.unmet(value):
                    gave = f"{self.field or 'the result'} {shown(value)}"
                    return f"{source} gave {gave}, which must be {expected}"
        except (Unreadable, RecursionError) as problem:
            return f"in the result of {source}, {problem}"
        return None

    def _values(self, text: str) -> list[Any]:
        if self.field is None:
            return [text]
        table = as_table(text)
        values = values_at(text if table is None else table, self.field)
        if not values or [] in values:
            raise Unreadable(f"{self.field} has no value")
        return values


class Confirmation(CallRule):
    """The user's latest turn must agree. The request that began the run is no confirmation."""

    phrases: Texts = _AGREEING
    """The phrases that count as consent, in place of the built-in English ones."""

    def check(self, trace: Trace) -> Outcomes:
        objection: str | None = "the user had not been asked to confirm"
        for index, step in enumerate(trace.steps):
            calls = self.calls_in(step)
            found = [
                Violation.of(
                    step,
                    call,
                    f"{name_of(call)} was called, but {objection}",
                    "consent",
                    name_of(call),
                )
                for call in calls
                if objection
            ]
            yield found if calls else None
            for reply in step.replies:
                if reply.role == "user":
                    said = f"the user's turn after step {index + 1} does not confirm"
                    objection = None if self._agrees(reply.text) else f"{said}: {shown(reply.text)}"

    def _agrees(self, text: str) -> bool:
        """Whichever comes first decides: "Yes, I don't need it" agrees; "Not sure" does not."""
        sentences = re.findall(r"[^.!?\n]+[.!?]?", text)
        stated = " ".join(sentence for sentence in sentences if not sentence.endswith("?"))
        found = (phrase_pattern(phrase).search(stated) for phrase in self.phrases)
        start = min((match.start() for match in found if match), default=None)
        if start is None or _TAKING_BACK.search(text):
            return False
        refusal = _REFUSING.search(stated)
        return refusal is None or refusal.start() >= start


def _subject(call: ToolCall, paths: list[str]) -> _Subject:
    return tuple(tuple(map(key_of, argument_values(call, path))) for path in paths)


def _failed(call: ToolCall, index: int) -> str | None:
    failure = failure_of(call)
    return None if failure is None else f"{name_of(call)} failed in step {index + 1}"


class FunctionRule(Rule):
    """The user's `function(step, before)`, which gives a reason or False for a violation."""

    module: Text
    """The module that holds the function. It is sought beside the rules file, then among installed
    packages."""
    function: Text
    """The function's name."""
    _call: Callable[[Step, Trace], Any]

    def prepare(self, context: BuildContext) -> None:
        with blaming(f"{context.source}, rule {self.name},", " to load"):
            module = import_module(self.module, context.folder)
        who = str(context.error("module" if module is None else "function", "")).removesuffix(": ")
        found, file = find_member(module, self.module, self.function, context.folder, who)
        if not callable(found):
            raise context.error("function", f"{self.function} is not a function")
        self._call = found
        if file is not None and file not in context.files:
            context.files.append(file)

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
