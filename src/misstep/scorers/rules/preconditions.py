"""Rules on what must come before a call: another call, a certain result, or the user's consent.

Calls of one step run side by side, so none of them comes before another.
"""

import re
from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator

from misstep.core.printable import printable
from misstep.core.trace import Step, ToolCall, Trace
from misstep.scorers.checks.tools.failures import Cause, as_table, cause_of, failure_of
from misstep.scorers.config import BuildContext
from misstep.scorers.rules.limits import unreadable
from misstep.scorers.rules.rule import CallRule, Outcomes, Violation, is_named, name_of
from misstep.scorers.rules.text import phrase_pattern
from misstep.scorers.rules.values import (
    Limits,
    Text,
    Texts,
    Unreadable,
    argument_values,
    key_of,
    shown,
    values_at,
)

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


def _paired(given: Any) -> Any:
    names = [given] if isinstance(given, str) else given
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: name for name in names}
    if not isinstance(given, dict):
        raise ValueError("must be an argument's name, a list of them, or a table of pairs")
    return given


class _AfterCall(CallRule):
    same: Annotated[dict[str, Text], BeforeValidator(_paired)] = {}  # noqa: RUF012
    """Arguments of the call, each with the earlier call's argument that it must equal."""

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


class Order(_AfterCall):
    first: Texts

    def _earlier_tools(self) -> list[str]:
        return self.first

    def _objection(self, call: ToolCall, index: int) -> str | None:
        return _failed(call, index)

    def _note(self, known: dict[_Subject, str | None], subject: _Subject, new: str | None) -> None:
        known[subject] = known.get(subject, new) and new  # once done, it stays done


class EarlierResult(Limits, _AfterCall):
    """The latest result counts."""

    result_of: Texts
    field: Text | None = None

    def prepare(self, site: BuildContext) -> None:
        super().prepare(site)
        self.require_some(site, "field")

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
