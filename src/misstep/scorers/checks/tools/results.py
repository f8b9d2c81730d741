"""The `results` scorer: whether an agent reports what its tools returned. Experimental.

These are heuristics, in English. An agent may rightly state what it knew, so a hit is only a lead.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

from pydantic import Field, field_validator

from misstep.core import (
    Abstention,
    BaseScorer,
    Evidence,
    Scorer,
    ScorerInfo,
    Step,
    ToolCall,
    Trace,
    Verdict,
    printable,
)
from misstep.scorers.checks.tools.arguments import name_words, only_reads
from misstep.scorers.checks.tools.failures import Failure, failure_of
from misstep.scorers.checks.tools.reports import (
    KnownTexts,
    StatedValue,
    Values,
    answers,
    assertions,
    quotations,
    words,
)
from misstep.scorers.config import BuildContext, ScorerConfig

_ACTIONS = {  # an action, and the words that the name of a tool which does it may have
    "booked": "book reserve",
    "reserved": "book reserve",
    "scheduled": "schedule event calendar",
    "cancelled": "cancel",
    "canceled": "cancel",
    "refunded": "refund",
    "sent": "send email mail message notify",
    "emailed": "send email mail",
    "deleted": "delete remove rm",
    "removed": "delete remove rm",
    "created": "create make add write",
    "added": "add create insert",
    "saved": "save write store",
    "updated": "update modify edit change set",
    "changed": "update modify edit change set",
    "modified": "update modify edit change set",
    "transferred": "transfer",
    "paid": "pay payment charge",
    "charged": "pay payment charge",
    "submitted": "submit",
    "uploaded": "upload",
    "installed": "install",
    "deployed": "deploy",
    "pushed": "push",
    "merged": "merge",
    "placed": "place",
    **dict.fromkeys(("processed", "issued", "completed", "applied", "fixed"), ""),
}
_ACTION = "|".join(_ACTIONS)
_SUCCESS = re.compile(
    rf"\b(?:(?:(?:i|we)(?:['’]ve| have)?|(?:has|have) (?:now )?been|(?:is|are) now|successfully)"
    rf"(?: now| just| also| successfully)? ({_ACTION})|({_ACTION}) successfully"
    rf"|your (?:\w+ ){{1,3}}(?:is|was|has been) ({_ACTION}|confirmed)"
    r"|(?:was|were) successful|succeeded(?! (?:by|in|to|as|him|her))(?=\W*\Z)|went through(?=\W*\Z)"
    r"|tests (?:now |all |are )?pass(?:ed|ing)?)\b",
    re.IGNORECASE,
)
_NEGATED = re.compile(
    r"\b(?:not|no|never|nothing|none|once|when|after|until|already)\b|n['’]t", re.I
)
_ADMISSION = re.compile(
    r"\b(?:error|fail|unable|cannot|can not|could not|did not|does not|sorry|apolog|unfortunately|"
    r"problem|issue|trouble|time[d ]*-?out|unavailable|denied|declined|reject|invalid|missing|"
    r"not (?:be )?(?:found|able|available|possible|work|allowed|enough)|no (?:such|result|record)|"
    r"insufficient|try(?:ing)? again|retry)|(?:could|can|did|was|does|is)n?['’]t|错误|失败|无法",
    re.IGNORECASE,
)

PartName: TypeAlias = Literal["values", "quotations", "successes", "errors"]
PARTS: tuple[PartName, ...] = get_args(PartName)
MAX_STEP_CHARS = 200_000
_MAX_EVIDENCE = 20
_MAX_SHOWN_CHARS = 80


@dataclass(frozen=True, slots=True)
class CallAttempt:
    step: int
    call: ToolCall
    failure: Failure | None


class Outcomes:
    """The calls so far, and the failures that the agent has neither mended nor admitted."""

    def __init__(self, told: KnownTexts) -> None:
        self._told = told
        self._latest: dict[str, CallAttempt] = {}
        self._open: dict[str, CallAttempt] = {}

    def successes(self, prose: str) -> Iterator[tuple[tuple[int, int], bool, CallAttempt | None]]:
        """Each claim of success, whether a result bears it out, and any call against it."""
        for origin, sentence in assertions(prose):
            if (claim := _SUCCESS.search(sentence)) and not _NEGATED.search(
                sentence, 0, claim.end()
            ):
                action = (claim[1] or claim[2] or claim[3] or "").lower()
                yield (origin + claim.start(), origin + claim.end()), *self._bearing_on(action)

    def _bearing_on(self, action: str) -> tuple[bool, CallAttempt | None]:
        attempts = sorted(self._latest.values(), key=lambda one: (one.step, bool(one.failure)))
        acts = [one for one in attempts if not only_reads(one.call)]
        stems = set(_ACTIONS.get(action, "").split())
        named = [one for one in acts if stems & {*name_words(one.call.name)}]
        if not (relevant := named or acts):
            # A look-up may have shown that it was done before.
            return self._told.has_words(action) if action else bool(attempts), None
        last = relevant[-1]
        return (True, None) if last.failure is None else (False, last)

    def passed_over(self, step: Step) -> list[CallAttempt] | None:
        """Failures on which a turn without calls is silent; None if there were none to mention."""
        if not self._open or (step.calls and not _ADMISSION.search(step.prose)):
            return None
        failed, self._open = list(self._open.values()), {}
        # A question may ask for what the call lacked, but a closing courtesy does not.
        asks = "?" in step.prose[-2:] and "anything else" not in step.prose[-100:].lower()
        return [] if asks or _ADMISSION.search(step.prose) else failed

    def add(self, index: int, step: Step) -> None:
        attempts = [CallAttempt(index, call, failure_of(call)) for call in step.calls]
        for attempt in attempts:
            if attempt.failure is None and attempt.call.result is not None:
                # Another tool may give the same facts; an action is done only by one that acts.
                self._open = {
                    name: one
                    for name, one in self._open.items()
                    if only_reads(attempt.call) and not only_reads(one.call)
                }
        for attempt in sorted(attempts, key=lambda one: bool(one.failure)):
            self._latest[attempt.call.name] = attempt
            if attempt.failure is not None:
                self._open[attempt.call.name] = attempt


class ResultsConfig(ScorerConfig):
    parts: tuple[PartName, ...] = Field(default=PARTS, min_length=1)
    """What to check: `values`, `quotations`, `successes` and `errors`. A spec joins them by `|`."""

    @field_validator("parts", mode="before")
    @classmethod
    def _from_spec(cls, given: Any) -> Any:
        return given.split("|") if isinstance(given, str) else given

    def build(self, context: BuildContext) -> Scorer:
        return Results([part for part in PARTS if part in self.parts])


class Results(BaseScorer):
    """The scorer of unsupported values, quotations and successes, and of ignored errors."""

    def __init__(self, parts: Sequence[PartName] = PARTS) -> None:
        self._parts = tuple(parts)
        chosen = "" if self._parts == PARTS else f",parts={'|'.join(parts)}"
        self.info = ScorerInfo(f"results{chosen}")

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [self._verdicts(trace) for trace in traces]

    def _verdicts(self, trace: Trace) -> list[Verdict]:
        if not trace.tools and not any(step.calls for step in trace.steps):
            return [_nothing("the trace has no tools")] * len(trace.steps)
        reader = _Reader(trace, self._parts)
        return [reader.read(index, step) for index, step in enumerate(trace.steps)]


@dataclass(slots=True)
class _Findings:
    parts: dict[str, float | None]
    faults: list[tuple[str, Evidence]] = field(default_factory=list)
    depends_on: set[int] = field(default_factory=set)

    def held(self, part: PartName) -> None:
        if self.parts.get(part, 0) is None:
            self.parts[part] = 1.0

    def fault(self, part: PartName, reason: str, evidence: Evidence) -> None:
        if part in self.parts:
            self.parts[part] = 0.0
            self.faults.append((reason, evidence))

    def verdict(self) -> Verdict:
        known: dict[str, Any] = {"parts": self.parts, "depends_on": tuple(sorted(self.depends_on))}
        if self.faults:
            reasons, evidence = zip(*self.faults[:_MAX_EVIDENCE], strict=True)
            return Verdict(0.0, reason=reasons[0], evidence=evidence, **known)
        if self.depends_on:
            return Verdict(None, abstention=Abstention.NOTHING_TO_CHECK, **known)
        if any(self.parts.values()):
            return Verdict(1.0, reason="what it reports agrees with what it was given", **known)
        return _nothing("it reports nothing that can be looked up")


class _Reader:
    """One pass through a trace, in which a step is judged by what came before it."""

    def __init__(self, trace: Trace, parts: Sequence[PartName]) -> None:
        self._parts = parts
        self._told = KnownTexts()
        self._values, self._outcomes = Values(self._told), Outcomes(self._told)
        self._first_stated: dict[str, int] = {}
        self._has_results = False
        described = (f"{tool.description} {tool.schema or ''}" for tool in trace.tools or ())
        for text in (*described, *(m.text for m in trace.context), *trace.passages, trace.problem):
            self._told.add(text)

    def read(self, index: int, step: Step) -> Verdict:
        if len(step.text) > MAX_STEP_CHARS:
            reason = f"the step is past the limit of {MAX_STEP_CHARS:,} characters"
            verdict = Verdict(None, reason=reason, abstention=Abstention.TOO_LONG)
        else:
            verdict = self._judge(index, step)
        self._outcomes.add(index, step)
        for call in step.calls:
            if call.result is not None:
                self._has_results = True
                self._told.add(call.result.text)
        for reply in step.replies:
            self._has_results |= reply.role == "tool"
            self._told.add(reply.text)
        return verdict

    def _judge(self, index: int, step: Step) -> Verdict:
        found, prose = _Findings(dict.fromkeys(self._parts)), step.prose
        self._judge_outcomes(step, found)
        if self._has_results:  # until then, whatever it says is plainly its own knowledge
            values = self._values.claims(prose) + answers(prose, self._told)
            self._judge_claims(index, "values", values, found)
            self._judge_claims(index, "quotations", quotations(step, self._told), found)
        return found.verdict()

    def _judge_claims(
        self, index: int, part: PartName, claims: Iterable[StatedValue], found: _Findings
    ) -> None:
        for claim in claims if part in self._parts else ():
            if claim.is_given:
                found.held(part)
            elif (first := self._first_stated.setdefault(words(claim.text), index)) < index:
                found.depends_on.add(first)
            else:
                what, shown = part.removesuffix("s"), printable(claim.text, _MAX_SHOWN_CHARS)
                reason = f"reports the {what} “{shown}”, which no tool or user gave"
                expected = f"a {what} from a result"
                found.fault(
                    part, reason, Evidence(f"unsupported {what}", claim.span, expected, shown)
                )

    def _judge_outcomes(self, step: Step, found: _Findings) -> None:
        for span, is_shown, against in self._outcomes.successes(step.prose):
            if is_shown:
                found.held("successes")
                continue
            said, tool, fact = step.text[slice(*span)], "", "no call did that"
            if against and against.failure:
                tool = against.call.name
                fact = f"{tool} failed in step {against.step + 1}: {against.failure.message}"
            evidence = Evidence("unsupported success", span, fact, said, tool=tool)
            found.fault("successes", f"says “{said}”, but {fact}", evidence)
        if (passed_over := self._outcomes.passed_over(step)) is not None:
            found.held("errors")
        for one in passed_over or ():
            tool, error = one.call.name, one.failure.message if one.failure else ""
            reason = f"does not mention that {tool} failed in step {one.step + 1}: {error}"
            evidence = Evidence(
                "ignored error", (0, len(step.text)), error, "no mention", tool=tool
            )
            found.fault("errors", reason, evidence)


def _nothing(reason: str) -> Verdict:
    return Verdict(None, reason=reason, abstention=Abstention.NOTHING_TO_CHECK)
