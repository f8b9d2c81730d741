"""The check of tool calls: an unknown tool, arguments that break its schema, or a futile repeat."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from misstep.core import Abstention, Evidence, Step, Tool, ToolCall, Trace, Verdict, printable
from misstep.core.processes import CallStopped, Worker
from misstep.scorers.checks.tools.arguments import (
    NotJson,
    TooLarge,
    identity,
    name_words,
    only_reads,
    read_arguments,
    span_of,
)
from misstep.scorers.checks.tools.failures import Cause, Failure, failure_of

_POLLING = re.compile(
    r"\b(?:poll(?:s|ing)?|wait(?:ing)? (?:for|until|on|a)|not (?:\w+ ){0,2}(?:yet|ready))\b", re.I
)

SCHEMA_SECONDS = 2
MAX_EVIDENCE = 20
FLAWED_SCHEMA = re.compile(r"the schema of .{1,100} is invalid or incomplete: .*")
"""How a step's reason says so, for summaries to find."""
_MAX_SHOWN_CHARS = 80

# The limit is on processor time, so a busy machine changes no verdict.
_schemas = Worker("misstep.scorers.checks.tools.validation:validate", cpu_seconds=SCHEMA_SECONDS)


def futile_repeats(trace: Trace) -> Iterator[tuple[int, ToolCall, int, Failure]]:
    """The calls made again unchanged, straight after a failure that a retry cannot mend.

    Each comes as its step, the call, the earlier step and that step's failure.
    """
    refused: dict[tuple[str, str], Failure] = {}
    last = 0
    for index, step in enumerate(trace.steps):
        if step.speaker != trace.steps[last].speaker:
            refused = {}
        for call in step.calls if refused else ():
            failure = refused.get(identity(call))
            if failure is None and _may_change_things(call):
                break
            if failure and not (failure.cause is Cause.ABSENT and _polls(step, call)):
                yield index, call, last, failure
        if step.calls or step.replies:
            last, refused = index, {} if step.replies else _refusals(step)


def _refusals(step: Step) -> dict[tuple[str, str], Failure]:
    failures = [(call, failure_of(call)) for call in step.calls]
    refused = {identity(call): one for call, one in failures if one and one.is_refusal}
    if not refused or any(map(_may_change_things, step.calls)):
        return {}
    for call, failure in failures:
        if not (failure and failure.is_refusal):  # a twin that fared better
            refused.pop(identity(call), None)
    return refused


def _may_change_things(call: ToolCall) -> bool:
    failure = failure_of(call)
    return not only_reads(call) and not (failure and failure.is_refusal)


def _polls(step: Step, call: ToolCall) -> bool:
    by_name = {"poll", "wait", "await"} & {*name_words(call.name)}
    return bool(by_name or _POLLING.search(step.prose) or re.search(r"\bsleep\b", call.arguments))


def check_calls(trace: Trace) -> list[Verdict | None]:
    """A verdict for each step, or None for one without calls."""
    toolbox = _Toolbox(trace.tools)
    findings = [_Findings(step) for step in trace.steps]
    for found in findings:
        for call in found.step.calls:
            toolbox.check(call, found)
    for index, call, earlier, failure in futile_repeats(trace):
        reason = f"repeats the call of {_name(call)} that failed in step {earlier + 1}"
        findings[index].fault(
            call, "repeated call", f"{reason}: {failure.message}", "a changed call", _name(call)
        )
    return [found.verdict() for found in findings]


@dataclass(slots=True)
class _Findings:
    step: Step
    faults: list[tuple[str, Evidence]] = field(default_factory=list)
    unchecked: list[Verdict] = field(default_factory=list)
    skips_schema: bool = False

    def fault(
        self, call: ToolCall, kind: str, reason: str, expected: str, found: str, *path: object
    ) -> None:
        if len(self.faults) < MAX_EVIDENCE:
            span = span_of(self.step, call, *path)
            self.faults.append((reason, Evidence(kind, span, expected, found, tool=call.name)))

    def abstain(self, abstention: Abstention, reason: str) -> None:
        self.unchecked.append(Verdict(None, abstention=abstention, reason=reason))

    def verdict(self) -> Verdict | None:
        if self.faults:
            reasons, evidence = zip(*self.faults, strict=True)
            return Verdict(0.0, reason=reasons[0], evidence=evidence)
        if self.unchecked:  # a flawed schema, which costs nothing, must not hide what does
            return min(self.unchecked, key=lambda one: one.abstention == Abstention.NO_SCORE)
        if not self.step.calls:
            return None
        names = printable(", ".join(dict.fromkeys(map(_name, self.step.calls))), _MAX_SHOWN_CHARS)
        skipped = "; no schema applies to arguments in plain text" if self.skips_schema else ""
        return Verdict(1.0, reason=f"no fault found: the call of {names}{skipped}")


class _Toolbox:
    def __init__(self, tools: Sequence[Tool] | None) -> None:
        self._is_known = tools is not None
        self._schemas: dict[str, list[str | None]] = {}
        for tool in tools or ():
            self._schemas.setdefault(tool.name, []).append(tool.schema)
        self._too_slow: set[str] = set()

    def check(self, call: ToolCall, found: _Findings) -> None:
        name = _name(call)
        if not call.name:
            reason = "the call cannot be read: it names no tool, or is not JSON"
            found.fault(call, "unreadable call", reason, "a tool and its arguments", _shown(call))
            return
        if not self._offers(call):
            offered = printable(", ".join(self._schemas), 2 * _MAX_SHOWN_CHARS)
            choice = f"the tools are {offered}" if offered else "no tool was"
            found.fault(call, "unknown tool", f"{name} was not offered; {choice}", offered, name)
            return
        try:
            arguments = read_arguments(call)
        except NotJson as error:
            if call.takes_json:
                reason = f"the arguments of {name} are not JSON: {error}"
                found.fault(call, "unreadable call", reason, "JSON", _shown(call))
            else:
                self._leave_unread(call, found)
        except TooLarge as error:
            found.abstain(Abstention.TOO_LONG, f"the arguments of {name} are {error}")
        else:
            if call.takes_json or (arguments and isinstance(arguments, dict)):
                self._check_schema(call, json.dumps(arguments), found)
            else:
                self._leave_unread(call, found)

    def _leave_unread(self, call: ToolCall, found: _Findings) -> None:
        """Note unread arguments. Plain text is fine where the format takes it, but tags are not."""
        name = _name(call)
        if found.step.text.startswith(("<tool_call>", "<function="), call.span[0]):
            reason = f"the arguments of {name} cannot be read from their tags"
            found.abstain(Abstention.UNREADABLE, reason)
        elif None not in self._schemas.get(call.name, [None]):
            found.skips_schema = True

    def _offers(self, call: ToolCall) -> bool:
        if not self._is_known or call.name in self._schemas:
            return True
        # Prompts that take plain text write `Search[...]` for search, and end with `Finish[...]`.
        known = {"finish", "final answer", *map(str.lower, self._schemas)}
        return not call.takes_json and call.name.lower() in known

    def _check_schema(self, call: ToolCall, arguments: str, found: _Findings) -> None:
        name, schemas = _name(call), self._schemas.get(call.name, [None])
        if None in schemas:
            return
        try:
            if call.name in self._too_slow:  # the trace has lost its score already
                raise CallStopped
            reports: list[dict[str, Any]] = [_schemas.call(one, arguments) for one in schemas]
        except CallStopped:
            self._too_slow.add(call.name)
            reason = (
                f"the schema of {name} took over {SCHEMA_SECONDS} seconds on a call in this run"
            )
            found.abstain(Abstention.TIMED_OUT, reason)
            return
        # Of several tools with one name, any may have been meant.
        report = min(reports, key=lambda one: (len(one["errors"]), bool(one["flaw"])))
        for error in report["errors"]:
            reason = f"the arguments of {name} break its schema: {error['message']}"
            found.fault(call, "schema", reason, error["expected"], error["found"], *error["path"])
        if report["flaw"]:
            reason = f"the schema of {name} is invalid or incomplete: {report['flaw']}"
            found.abstain(Abstention.NO_SCORE, reason)


def _name(call: ToolCall) -> str:
    return printable(call.name, _MAX_SHOWN_CHARS)


def _shown(call: ToolCall) -> str:
    return printable(call.arguments, _MAX_SHOWN_CHARS)
