"""What was found in the code of each step, and the verdicts that follow.

The faults that Coq and Lean proofs have in common are worded here too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from misstep.core import NO_FAULT, UNFINISHED, Abstention, Evidence, Trace, Verdict, printable
from misstep.core.processes import Limits, Outcome
from misstep.scorers.checks.code.blocks import GIVEN, CodeLine, joined

_MAX_EVIDENCE = 20

MAX_PROOF_CHARS = 500_000
PROOF_TOO_LONG = f"the proof is past the limit of {MAX_PROOF_CHARS:,} characters"


@dataclass(slots=True, eq=False)
class CodeFault:
    step: int
    reason: str
    evidence: Evidence
    corrected_in: int | None = None

    def correct(self, step: int) -> None:
        if self.corrected_in is None:
            self.corrected_in = max(step, self.step)


def brief(text: str, width: int = 200) -> str:
    return printable(" ".join(text[: 20 * width].split()), width)


def past_limit(what: str, outcome: Outcome, limits: Limits) -> tuple[str, Abstention]:
    """The reason and the abstention for a program that was stopped or that died."""
    if outcome.stopped == "time":
        limit = f"{limits.cpu_seconds} s of processor time, or {limits.wall_seconds:g} s in all"
        return f"{what} ran past the limit of {limit}", Abstention.TIMED_OUT
    if outcome.stopped == "output":
        return f"{what} wrote more than {limits.output_bytes:,} bytes", Abstention.TOO_LONG
    return f"{what} ended its process early, with status {outcome.status}", Abstention.TOO_LONG


class CodeFindings:
    """The faults, passes and abstentions of one trace's code, by step."""

    def __init__(self) -> None:
        self._faults: dict[int, list[CodeFault]] = defaultdict(list)
        self._held: dict[int, dict[CodeLine, str]] = defaultdict(dict)
        self._passed_over: dict[int, str] = {}
        self._doubts: dict[int, tuple[str, Abstention]] = {}
        self._causes: dict[int, set[int]] = defaultdict(set)

    def fault(self, at: CodeLine, kind: str, reason: str, expected: str, found: str) -> CodeFault:
        evidence = Evidence(kind, at.span, brief(expected, 1000), brief(found, 1000))
        fault = CodeFault(at.step, brief(reason, 380), evidence)
        self._faults[at.step].append(fault)
        return fault

    def held(self, lines: Iterable[CodeLine], claim: str) -> None:
        """Record that these lines passed. A later claim about a step replaces an earlier one."""
        for line in lines:
            self._held[line.step].pop(line, None)
            self._held[line.step][line] = claim

    def pass_over(self, lines: Iterable[CodeLine], reason: str) -> None:
        """Record code that claims nothing that could be checked. It counts as prose does."""
        for line in lines:
            self._held[line.step].pop(line, None)
            self._passed_over.setdefault(line.step, brief(reason, 380))

    def abstain(
        self, lines: Iterable[CodeLine], reason: str, why: Abstention = Abstention.UNREADABLE
    ) -> None:
        """Record code that could not be checked.

        It counts as unreadable by default, since escaping a check must not do better than a fault.
        """
        for step in {line.step for line in lines}:
            known = self._doubts.get(step)
            if known is None or (why in UNFINISHED and known[1] not in UNFINISHED):
                self._doubts[step] = brief(reason, 380), why

    def depends(self, lines: Iterable[CodeLine], cause: CodeFault) -> None:
        for step in {line.step for line in lines if line.step > cause.step > GIVEN}:
            self._causes[step].add(cause.step)

    def is_unchecked(self, lines: Iterable[CodeLine]) -> bool:
        return any(line.step in self._doubts for line in lines)

    def verdict(self, step: int) -> Verdict | None:
        causes = tuple(sorted(self._causes.get(step, ())))
        faults = sorted(self._faults.get(step, ()), key=lambda f: f.corrected_in is not None)
        reason, why = self._doubts.get(step, ("", None))
        if faults and not (faults[0].corrected_in is not None and why in UNFINISHED):
            fixes = [fault.corrected_in for fault in faults if fault.corrected_in is not None]
            return Verdict(
                0.0,
                reason=faults[0].reason,
                evidence=tuple(fault.evidence for fault in faults[:_MAX_EVIDENCE]),
                depends_on=causes,
                corrected_in=max(fixes) if len(fixes) == len(faults) else None,
            )
        if causes and why not in UNFINISHED:
            steps = " and step ".join(str(cause + 1) for cause in causes)
            reason, why = f"rests on the fault in step {steps}", Abstention.UNREADABLE
        if why is not None:
            return Verdict(None, reason=reason, abstention=why, depends_on=causes)
        if claims := self._held.get(step):
            return Verdict(1.0, reason=f"{NO_FAULT}: {next(reversed(claims.values()))}")
        if reason := self._passed_over.get(step, ""):
            return Verdict(None, reason=reason, abstention=Abstention.NOTHING_TO_CHECK)
        return None


def blanked(
    lines: Sequence[CodeLine], spans: Callable[[str], Iterable[tuple[int, int]]]
) -> list[CodeLine]:
    """The lines with spaces in place of `spans`, which are found in their joined text."""
    text, pieces, position = joined(lines), [], 0
    for start, end in spans(text):
        blank = "\n".join(" " * len(row) for row in text[start:end].split("\n"))
        pieces += [text[position:start], blank]
        position = end
    rows = "".join([*pieces, text[position:]]).split("\n") if lines else []
    return [CodeLine(row, line.step, line.offset) for row, line in zip(rows, lines, strict=True)]


def note_no_proof(trace: Trace, findings: CodeFindings, *, is_run: bool) -> None:
    """Abstain on a trace without a proof. It is no fault, since one may have gone unrecognised."""
    if is_run and not trace.is_open:
        last = CodeLine("", len(trace.steps) - 1, 0)
        findings.abstain([last], "no formal proof of a theorem was found in the steps")


def note_stray_tactics(findings: CodeFindings, lines: Sequence[CodeLine]) -> None:
    findings.pass_over(lines, "the tactic was not run: it belongs to no theorem")


def blame_shortcut(findings: CodeFindings, at: CodeLine, word: str, does: str) -> CodeFault:
    return findings.fault(at, "unproved", f"`{word}` {does}", "a proof", word)


def blame_assumption(findings: CodeFindings, at: CodeLine, name: str) -> CodeFault:
    reason = f"the proof assumes `{name}`, which the problem does not give"
    return findings.fault(at, "unproved", reason, "no new assumption", name)


def blame_other_statement(findings: CodeFindings, at: CodeLine, asked: str) -> CodeFault:
    reason = f"does not prove what was asked: {brief(asked)}"
    return findings.fault(at, "statement", reason, asked, at.text)


def blame_open_goal(findings: CodeFindings, at: CodeLine, goal: str) -> CodeFault:
    reason = f"the proof ends with a goal left: {goal}"
    return findings.fault(at, "unproved", reason, "no goals", goal)
