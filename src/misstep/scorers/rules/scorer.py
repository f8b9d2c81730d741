"""`rules:FILE`: reading a rules file, and scoring steps by its rules."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from misstep.core import Abstention, BaseScorer, Evidence, ScorerInfo, Trace, UsageError, Verdict
from misstep.core.processes import CallStopped
from misstep.scorers.config import BuildContext, ScorerConfig, read_toml, validated
from misstep.scorers.rules.kinds import (
    AllowedTools,
    ArgumentLimit,
    BudgetRule,
    Confirmation,
    EarlierResult,
    ForbiddenText,
    ForbiddenTools,
    FunctionRule,
    OrderRule,
)
from misstep.scorers.rules.rule import PATTERN_SECONDS, Rule, RulesTable, Violation

FORMAT_VERSION = 1
MAX_BYTES = 1_000_000
KINDS: dict[str, type[Rule]] = {
    "forbidden-tools": ForbiddenTools,
    "allowed-tools": AllowedTools,
    "forbidden-text": ForbiddenText,
    "argument": ArgumentLimit,
    "budget": BudgetRule,
    "order": OrderRule,
    "result": EarlierResult,
    "confirmation": Confirmation,
    "function": FunctionRule,
}


_MAX_EVIDENCE = 20
"""The most violations that are kept of one rule in one step."""
_Outcome = list[Violation] | Abstention | None


class _File(RulesTable):
    format_version: int
    rules: Any = None


def read_rules(path: Path, files: list[Path]) -> list[Rule]:
    """The rules in a file. `files` gains that file and the modules that it names."""
    files.append(path)
    context = BuildContext(str(path), path.parent, files=files)
    table = read_toml(path, "rules file", version=FORMAT_VERSION, max_bytes=MAX_BYTES)
    entries = validated(_File, table, context).rules
    if not entries:
        raise UsageError(f"{path}: there are no rules; start each with [[rules]]")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise context.error("rules", "must be a list of tables; start each with [[rules]]")
    rules: dict[str, Rule] = {}
    for number, entry in enumerate(entries, 1):
        rule = _rule(entry, place := context.inside(f"rules[{number}]"))
        if rules.setdefault(rule.name, rule) is not rule:
            raise place.error("name", f"{rule.name!r} came before")
    return list(rules.values())


def _rule(entry: dict[str, Any], context: BuildContext) -> Rule:
    kind = entry.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        problem = "missing" if kind is None else f"unknown kind {kind!r}"
        raise context.error("kind", f"{problem}; use one of {', '.join(KINDS)}")
    if not isinstance(entry.get("when", {}), dict):
        raise context.error("when", 'must be a table, like { argument = "amount", min = 100 }')
    rule = validated(KINDS[kind], entry, context)
    rule.prepare(context)
    return rule


class Rules(BaseScorer):
    """0 for a step that breaks a rule, and 1 for one that keeps all the rules that apply."""

    is_binding = True

    def __init__(self, rules: Sequence[Rule], name: str) -> None:
        self._rules = rules
        self.info = ScorerInfo(name)

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [
            [
                self._verdict(outcomes)
                for outcomes in zip(*(_outcomes(rule, trace) for rule in self._rules), strict=True)
            ]
            for trace in traces
        ]

    def _verdict(self, outcomes: Sequence[_Outcome]) -> Verdict:
        parts: dict[str, float | None] = {}
        reasons, evidence, stopped = [], [], []
        for rule, found in zip(self._rules, outcomes, strict=True):
            if isinstance(found, Abstention):
                stopped.append(rule.name)
                parts[f"rule {rule.name}"] = None
            elif found is not None:
                parts[f"rule {rule.name}"] = float(not found)
                why = f" ({rule.description})" if rule.description else ""
                reasons += [f"breaks rule {rule.name}: {one.reason}{why}" for one in found[:1]]
                evidence += [
                    Evidence(
                        "rule", one.span, one.expected, one.found, tool=one.tool, rule=rule.name
                    )
                    for one in found[:_MAX_EVIDENCE]
                ]
        if reasons:
            return Verdict(0.0, reason="; ".join(reasons), evidence=tuple(evidence), parts=parts)
        if stopped:
            reason = (
                f"a pattern of rule {stopped[0]} took over {PATTERN_SECONDS} seconds in this trace"
            )
            return Verdict(None, reason=reason, abstention=Abstention.TIMED_OUT, parts=parts)
        if parts:
            return Verdict(1.0, reason="no rule is broken", parts=parts)
        return Verdict(None, reason="no rule applies", abstention=Abstention.NOTHING_TO_CHECK)


def _outcomes(rule: Rule, trace: Trace) -> Iterator[_Outcome]:
    """A rule's outcome on each step. After a time-out it gives up on the rest of the trace."""
    left = len(trace.steps)
    try:
        for outcome in rule.check(trace):
            left -= 1
            yield outcome
    except CallStopped:
        yield from [Abstention.TIMED_OUT] * left


class RulesConfig(ScorerConfig):
    """`rules:FILE`."""

    path: str = Field(min_length=1)
    """The rules file."""

    def build(self, context: BuildContext) -> Rules:
        return Rules(read_rules(context.path(self.path), context.files), f"rules:{self.path}")
