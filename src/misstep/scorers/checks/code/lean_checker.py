"""The check of a Lean 4 proof. One file goes to Lean in the sandbox, and messages come back."""

import json
import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from misstep.core import Abstention, ScorerError, Trace
from misstep.core.processes import Extras, Limits, Outcome, Sandbox
from misstep.scorers.checks.code.blocks import GIVEN, CodeLine
from misstep.scorers.checks.code.findings import (
    MAX_PROOF_CHARS,
    PROOF_TOO_LONG,
    CodeFault,
    CodeFindings,
    blame_assumption,
    blame_open_goal,
    blame_other_statement,
    blame_shortcut,
    brief,
    note_no_proof,
    note_stray_tactics,
    past_limit,
)
from misstep.scorers.checks.code.lean_script import LeanCommand, LeanScript

# Lean reserves a gigabyte of addresses for each thread and maps its libraries, so it is told
# how much memory it may really use.
LIMITS = Limits(cpu_seconds=120, wall_seconds=600, memory_mb=32_768, output_bytes=2_000_000)
_MEMORY_MB = 8192

_STANDARD_AXIOMS = frozenset({"propext", "Classical.choice", "Quot.sound"})
_UNFINISHED = re.compile(r"unsolved goals|unexpected end of input|.*has not been provided")
_NO_LIBRARY = re.compile(r"unknown (?:module prefix|package)|object file .* does not exist")
_LIMIT = re.compile(r"\(deterministic\) timeout|maximum recursion depth|excessive memory")


@dataclass(frozen=True, slots=True)
class LeanMessage:
    text: str
    is_error: bool
    row: int
    """Counted from 0, as is the last row."""
    last_row: int


def find_lean() -> Path | None:
    program = shutil.which("lean")
    return _toolchain(program) if program else None


@cache
def _toolchain(program: str) -> Path:
    """The folder of Lean's toolchain. The program is asked, since it may be elan's stand-in."""
    asked = subprocess.run([program, "--print-prefix"], capture_output=True, text=True)
    if asked.returncode:
        raise ScorerError(f"{program} does not work as Lean 4: {asked.stderr.strip()[-300:]}")
    return Path(asked.stdout.strip())


def run_lean(toolchain: Path, source: str, sandbox: Sandbox) -> tuple[list[LeanMessage], Outcome]:
    libraries = [str(Path(p).resolve()) for p in os.environ.get("LEAN_PATH", "").split(":") if p]
    paths = [str(toolchain / "bin"), str(toolchain / "lib"), *libraries]
    extras = Extras(paths, {"LEAN_PATH": ":".join(libraries)} if libraries else {})
    command = [str(toolchain / "bin/lean"), "--json", "--stdin", "-j1", f"-M{_MEMORY_MB}"]
    outcome = sandbox.run(command, stdin=source, limits=LIMITS, extras=extras)
    return list(_messages(outcome.output)), outcome


def _messages(output: str) -> Iterator[LeanMessage]:
    for line in output.split("\n"):
        try:
            said = json.loads(line)
            start, end = said["pos"], said.get("endPos") or said["pos"]
            is_error = said["severity"] == "error"
            yield LeanMessage(said["data"], is_error, start["line"] - 1, end["line"] - 1)
        except (ValueError, KeyError, TypeError):
            continue  # not a message; the exit status tells whether Lean crashed


def check_lean(
    trace: Trace, script: LeanScript, findings: CodeFindings, sandbox: Sandbox | None
) -> None:
    """Record the findings on a Lean script. Without Lean, only its shortcuts are found."""
    lines = [line for command in script.steps for line in command.lines]
    note_stray_tactics(findings, script.strays)
    if not lines:
        note_no_proof(trace, findings, is_run=sandbox is not None)
        return
    if sum(len(line.text) for line in lines) > MAX_PROOF_CHARS:
        findings.abstain(lines, PROOF_TOO_LONG, Abstention.TOO_LONG)
        return
    faults = {c: blame_shortcut(findings, *found) for c in script.steps if (found := c.shortcut())}
    word = next(filter(None, (command.metaprogram() for command in script.steps)), "")
    if sandbox is None:
        findings.pass_over(lines, "a Lean proof is checked only with --run-code")
    elif script.is_lean_3:
        findings.abstain(lines, "this is Lean 3, and only Lean 4 is checked")
    elif word:
        findings.abstain(lines, f"the proof was not checked: `{word}` can change how Lean reads it")
    elif (toolchain := find_lean()) is None:
        findings.abstain(lines, "Lean 4 is not installed: put `lean` on the PATH")
    else:
        file = _File(script, is_open=trace.is_open)
        messages, outcome = run_lean(toolchain, file.source, sandbox)
        if outcome.status in (0, 1) and (messages or outcome.status == 0):
            _Reader(file, messages, faults, findings).read()
        else:
            findings.abstain(lines, *past_limit("Lean", outcome, LIMITS))
    last = {command.name: command for command in script.steps}
    for command, fault in faults.items():
        if command.name and last[command.name] not in faults:
            fault.correct(last[command.name].lines[-1].step)


class _File:
    """The file for Lean: the problem, then the steps, with questions after each theorem."""

    def __init__(self, script: LeanScript, *, is_open: bool) -> None:
        self.script, self.is_open = script, is_open
        self.rows: dict[LeanCommand, range] = {}
        self.questions: dict[LeanCommand, tuple[int, int | None]] = {}
        """The rows that ask for a theorem's axioms, as it stands and as the problem's theorem."""
        self._lines: list[str] = []
        # Tactics that search for a lemma pass over names that begin with an underscore.
        self._asked = f"_asked_{secrets.token_hex(8)}"
        commands = [*script.preamble, *script.steps]
        imports = [command for command in commands if command.text.startswith("import ")]
        for command in (*imports, *(one for one in script.preamble if one not in imports)):
            self._add(command, command.as_axiom() if command.is_assumed else command.source)
        self.given = {command.name for command in script.preamble}
        self.axioms = {command.name for command in script.preamble if command.is_assumed}
        if script.asked:
            head = LeanCommand((CodeLine(script.asked.statement, GIVEN, 0),))
            self._write(f"{head.renamed(self._asked)} := sorry")
        self.first_step_row = len(self._lines)
        last = {command.name: command for command in script.steps}
        for index, command in enumerate(script.steps):
            if command not in imports:
                self._add_step(command, index, is_last=last[command.name] is command)

    @property
    def source(self) -> str:
        return "\n".join(self._lines) + "\n"

    def _add_step(self, command: LeanCommand, index: int, *, is_last: bool) -> None:
        if not command.is_theorem:
            self._add(command, command.source)
            return
        name = command.name if is_last and command.name != "example" else f"_attempt_{index}"
        self._add(command, command.source if name == command.name else command.renamed(name))
        if self.is_open and command is self.script.steps[-1]:
            return  # a question after half a tactic would read as a syntax error
        own, as_asked = self._write(f"#print axioms {name}"), None
        if self.script.asked:
            self._write(f"theorem {self._asked}_{index} : type_of% @{self._asked} := @{name}")
            as_asked = self._write(f"#print axioms {self._asked}_{index}")
        self.questions[command] = own, as_asked

    def _add(self, command: LeanCommand, source: str) -> None:
        start = len(self._lines)
        self.rows[command] = range(start, self._write(source) + 1)

    def _write(self, source: str) -> int:
        self._lines += source.split("\n")
        return len(self._lines) - 1


class _Reader:
    def __init__(
        self,
        file: _File,
        messages: Sequence[LeanMessage],
        faults: dict[LeanCommand, CodeFault],
        findings: CodeFindings,
    ) -> None:
        self._file, self._faults, self._findings = file, faults, findings
        self._errors = [message for message in messages if message.is_error]
        self._answers = {message.row: message.text for message in messages if not message.is_error}
        self._steps, self._asked = file.script.steps, file.script.asked

    def read(self) -> None:
        lines = [line for command in self._steps for line in command.lines]
        if early := next((e for e in self._errors if e.row < self._file.first_step_row), None):
            is_missing = any(_NO_LIBRARY.search(error.text) for error in self._errors)
            reason = "the proof needs a library that LEAN_PATH does not give" * is_missing
            said = early.text.partition("\n")[0]
            self._findings.abstain(lines, f"{reason or 'Lean cannot read the problem'}: {said}")
            return
        is_proved = False
        for command in self._steps:
            self._findings.held(command.lines, "Lean accepts it")
            if self._is_accepted(command) and command in self._file.questions:
                is_proved |= self._examine(command)
        last = {command.name: command for command in self._steps}
        is_blamed = any(last[command.name] is command for command in self._faults)
        if self._asked and not (is_proved or is_blamed or self._file.is_open):
            command = next((c for c in reversed(self._steps) if c.is_theorem), self._steps[-1])
            if not self._findings.is_unchecked(command.lines):
                self._other_statement(command, self._asked)

    def _is_accepted(self, command: LeanCommand) -> bool:
        rows = self._file.rows[command]
        # A command that breaks off is noticed only on the row after it.
        errors = [
            error
            for error in self._errors
            if error.row in rows or (error.row == rows.stop and "unexpected" in error.text)
        ]
        if self._file.is_open and command is self._steps[-1]:
            errors = [e for e in errors if not _UNFINISHED.match(e.text) or e.last_row < rows[-1]]
        if not errors:
            return command not in self._faults
        # Lean also reports the goals that an error left, so those come second.
        error = min(errors, key=lambda e: (_row(e), e.text.startswith("unsolved goals")))
        at = command.lines[min(_row(error), rows[-1]) - rows.start]
        at = command.lines[-1] if at.step == GIVEN else at
        if _LIMIT.search(error.text):
            reason = f"Lean ran past a limit: {error.text}"
            self._findings.abstain(command.lines, reason, Abstention.TOO_LONG)
        elif "already been declared" in error.text and command.name not in self._file.given:
            self._findings.abstain(command.lines, f"`{command.name}` is defined a second time")
        elif cause := self._faults.get(command) or self._cause(error):
            self._faults[command] = cause
            self._findings.depends([at], cause)
        else:
            self._faults[command] = self._blame(at, error)
            self._findings.depends(command.lines, self._faults[command])
        return False

    def _cause(self, error: LeanMessage) -> CodeFault | None:
        missing = re.match(r"[Uu]nknown (?:identifier|constant) .(\S+?).$", error.text)
        return next((f for c, f in self._faults.items() if missing and c.name == missing[1]), None)

    def _blame(self, at: CodeLine, error: LeanMessage) -> CodeFault:
        if error.text.startswith("unsolved goals"):
            return blame_open_goal(self._findings, at, error.text.removeprefix("unsolved goals"))
        reason = f"Lean refuses `{brief(at.text, 60)}`: {error.text}"
        return self._findings.fault(at, "proof", reason, "a step that Lean accepts", error.text)

    def _examine(self, command: LeanCommand) -> bool:
        """Whether it proves the problem's theorem, from nothing but what is given."""
        own, as_asked = self._file.questions[command]
        is_asked = as_asked is not None and not any(e.row == as_asked - 1 for e in self._errors)
        if self._asked and not is_asked and command.name == self._asked.name != "example":
            self._faults[command] = self._other_statement(command, self._asked)
            return False
        answer = self._answers.get(as_asked if as_asked and is_asked else own, "")
        if " depends on axioms" not in answer and "does not depend on any axioms" not in answer:
            reason = "Lean did not say what the proof rests on"
            self._findings.abstain(command.lines, reason, Abstention.TOO_LONG)
            return False
        axioms = set(re.findall(r"[^\s,\[\]]+", answer.partition(" depends on axioms:")[2]))
        if not (new := sorted(axioms - _STANDARD_AXIOMS - self._file.axioms)):
            return is_asked
        words = set(re.findall(r"[\w']+", command.source)) | set(new)
        causes = (f for c, f in self._faults.items() if c.name in words and c.name != command.name)
        if cause := next(causes, None):
            self._findings.depends(command.lines, cause)
        self._faults[command] = cause or blame_assumption(self._findings, command.lines[-1], new[0])
        return False

    def _other_statement(self, command: LeanCommand, asked: LeanCommand) -> CodeFault:
        at = next(line for line in command.lines if line.step != GIVEN)
        return blame_other_statement(self._findings, at, asked.statement)


def _row(error: LeanMessage) -> int:
    """The row to blame. Goals are reported where their block begins, but were left at its end."""
    return error.last_row if error.text.startswith("unsolved goals") else error.row
