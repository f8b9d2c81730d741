"""The check of a Coq proof, whose sentences are given to Coq one at a time.

Coq runs in the sandbox and is driven through its editors' XML protocol, in which no text of a proof
can pass for an answer.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape, unescape
from pathlib import Path

from misstep.core import Abstention, ScorerError, Trace
from misstep.core.processes import Dialogue, Extras, Limits, Sandbox, Stopped
from misstep.scorers.checks.code.blocks import GIVEN, says_fix
from misstep.scorers.checks.code.coq_script import CoqScript, CoqSentence, shortcuts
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

LIMITS = Limits(cpu_seconds=60, wall_seconds=300, memory_mb=4096, output_bytes=8_000_000)
_TEXT = re.compile(r"<richpp>(.*?)</richpp>", re.DOTALL)
_NOTICE = re.compile(r'<message_level val="notice"/>.*?<richpp>(.*?)</richpp>', re.DOTALL)
_STATE = re.compile(r'<state_id val="(\d+)"/>')
_PROOF_NAME = re.compile(r'<option val="some"><string>([^<]*)</string>')

_HEADINGS = ("Axioms:", "Section Variables:", "Theory:", "Fetching opaque proofs")

_NO_LIBRARY = re.compile(r"Cannot find a physical path|Unable to locate library|Cannot load")
_OUT_OF_MEMORY = re.compile(r"Out of memory|Stack overflow")


class CoqError(Exception):
    """Coq's refusal of a sentence or a query, with its message."""


def find_coq() -> Path | None:
    program = shutil.which("coqidetop.opt") or shutil.which("coqidetop")
    return Path(program).resolve() if program else None


class Coq:
    """A session with one Coq process."""

    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue
        self.state = self._state_in(self._call("Init", '<option val="none"/>')[1])
        self.proof = ""
        """The name of the proof that is open."""

    def add(self, sentence: str) -> None:
        """Run one sentence. If Coq refuses it, the state stays as it was."""
        before = self.state
        text = f"<pair><string>{_escaped(sentence)} </string><int>0</int></pair>"
        at = f'<pair><state_id val="{before}"/><bool val="false"/></pair>'
        place = "<pair><int>0</int><int>0</int></pair>"
        try:
            added = f"<pair><pair><pair>{text}{at}</pair><int>0</int></pair>{place}</pair>"
            self.state = self._state_in(self._call("Add", added)[1])
            self._catch_up()
        except CoqError:
            self.go_back(before)
            raise

    def go_back(self, state: int) -> None:
        self._call("Edit_at", f'<state_id val="{state}"/>')
        self.state = state
        self._catch_up()

    def query(self, command: str, state: int | None = None) -> str:
        asked = f'<pair><string>{_escaped(command)}</string><state_id val="{state or self.state}"/>'
        feedback, _ = self._call("Query", f'<pair><route_id val="1"/>{asked}</pair></pair>')
        return "\n".join(map(_plain, _NOTICE.findall(feedback)))

    def goal(self) -> str:
        """The first goal that is left, focused or not, with its hypotheses."""
        goal = self._call("Goal", "<unit/>")[1].partition("<goal>")[2].partition("</goal>")[0]
        parts = [_plain(part) for part in _TEXT.findall(goal)]
        return f"{', '.join(parts[:-1])} ⊢ {parts[-1]}".strip() if parts else ""

    def _catch_up(self) -> None:
        found = _PROOF_NAME.search(self._call("Status", '<bool val="true"/>')[1])
        self.proof = _plain(found[1]) if found else ""

    def _call(self, name: str, argument: str) -> tuple[str, str]:
        reply = self._dialogue.ask(f'<call val="{name}">{argument}</call>', "</value>")
        feedback, _, value = reply.rpartition("<value ")
        if not value.startswith('val="good"'):
            raise CoqError(_plain("".join(_TEXT.findall(value))))
        return feedback, value

    @staticmethod
    def _state_in(value: str) -> int:
        return int(_STATE.findall(value)[0])


def _escaped(text: str) -> str:
    return escape(text, quote=False)


def _plain(markup: str) -> str:
    return unescape(re.sub(r"<[^<>]*+>", "", markup)).replace("\xa0", " ")


@contextmanager
def start_coq(program: Path, sandbox: Sandbox, limits: Limits) -> Iterator[Coq]:
    libraries = [str(Path(p).resolve()) for p in os.environ.get("COQPATH", "").split(":") if p]
    own = [str(program.parent), str(program.parent.parent / "lib"), "/etc/ocamlfind.conf"]
    extras = Extras([*own, *libraries], {"COQPATH": ":".join(libraries)} if libraries else {})
    command = [str(program), "-q", "-main-channel", "stdfds", "-async-proofs", "off"]
    with sandbox.talk(command, limits=limits, extras=extras) as dialogue:
        try:
            coq = Coq(dialogue)
            coq.add("Check nat.")
        except (Stopped, CoqError) as stop:
            cause = stop.outcome.output[-300:] if isinstance(stop, Stopped) else str(stop)
            raise ScorerError(f"Coq 8.15 or later is needed; {program} says: {cause}") from None
        yield coq


class Examiner:
    """Asks Coq what a finished proof proves, and which assumptions it rests on.

    It is made once the problem has been read, so that no step can change what its statement means.
    """

    def __init__(self, coq: Coq, asked: CoqSentence | None) -> None:
        self._coq, self._asked = coq, f"asked_{secrets.token_hex(8)}"
        if asked is not None:
            copy = f"{self._asked}_copy"
            coq.add(asked.renamed(copy))
            coq.add("Admitted.")
            coq.add(f"Definition {self._asked} := ltac:(let t := type of @{copy} in exact t).")
        self._given_state = coq.state

    def assumed_for_asked(self, name: str) -> list[str] | None:
        """What `name` newly assumes as a proof of the problem's theorem, or None if it is none."""
        before = self._coq.state
        try:
            self._coq.add(f"Definition {self._asked}_proof : {self._asked} := @{name}.")
        except CoqError:
            return None
        assumed = self.assumed(f"{self._asked}_proof")
        self._coq.go_back(before)
        return assumed

    def assumed(self, name: str) -> list[str]:
        """The assumptions of `name`, except those that the problem or a library gives."""
        said = self._coq.query(f"Print Assumptions {name}.")
        if said.strip().endswith("Closed under the global context"):
            return []
        names = list(_listed(said)) or [name]  # what cannot be read does not pass
        return [one for one in names if not self._is_given(one)]

    def is_variable(self, name: str) -> bool:
        return self._coq.query(f"Locate {name}.").startswith("Variable")

    def _is_given(self, name: str) -> bool:
        if name.startswith(self._asked):
            return False
        try:
            kind, full = self._coq.query(f"Locate {name}.").split()[:2]
            if kind == "Variable":
                asking = f"Check {name}."
                return self._coq.query(asking) == self._coq.query(asking, self._given_state)
            if kind not in ("Constant", "Inductive") or full.endswith(".proof_admitted"):
                return False
            if full.startswith("Top."):
                return self._coq.query(f"Locate {full}.", self._given_state).startswith(kind)
        except (CoqError, ValueError):
            return False
        return True


def _listed(said: str) -> Iterator[str]:
    for line in said.split("\n"):
        if line[:1] not in ("", " ", ":") and not line.startswith(_HEADINGS):
            yield line.split()[0]


class _CannotCheck(Exception):
    """Raised when nothing from this sentence on can be checked."""

    def __init__(self, reason: str, why: Abstention = Abstention.UNREADABLE) -> None:
        self.reason, self.why = reason, why


@dataclass(frozen=True, slots=True)
class _Done:
    sentence: CoqSentence
    state_before: int
    proves_asked: bool = False


class CoqRun:
    """One pass of a trace's sentences through Coq, which records what it finds."""

    def __init__(self, trace: Trace, script: CoqScript, coq: Coq, findings: CodeFindings) -> None:
        self._trace, self._script, self._coq, self._findings = trace, script, coq, findings
        self._shortcuts = shortcuts(script)
        self._asked = script.asked[0] if script.asked else None
        self._done: list[_Done] = []
        self._faults: dict[str, list[CodeFault]] = {}
        """By the theorem or definition that they spoil."""
        self._failed: CoqSentence | None = None
        """The sentence at which the present proof broke off."""
        self._subject = ""
        self._retried: list[CodeFault] = []

    def all(self, limits: Limits) -> None:
        steps, index = self._script.steps, 0
        try:
            self._read_problem()
            for index, sentence in enumerate(steps):
                self._take(sentence, is_first=not index or steps[index - 1].step < sentence.step)
            self._finish(steps[-1])
        except (Stopped, _CannotCheck, CoqError) as stop:
            if isinstance(stop, Stopped):
                stop = _CannotCheck(*past_limit("Coq", stop.outcome, limits))
            elif isinstance(stop, CoqError):
                stop = _CannotCheck(f"Coq could not go on: {stop}", Abstention.TOO_LONG)
            self._findings.abstain(
                [x for s in steps[index:] for x in s.lines], stop.reason, stop.why
            )

    def _read_problem(self) -> None:
        try:
            for sentence in self._script.preamble:
                self._coq.add(sentence.text)
            self._examiner = Examiner(self._coq, self._asked)
        except CoqError as error:
            raise _CannotCheck(f"Coq cannot read the problem: {error}") from None

    def _take(self, sentence: CoqSentence, *, is_first: bool) -> None:
        if not sentence.is_whole and self._trace.is_open:
            return
        if sentence.is_command:
            if not self._make_way(sentence):
                self._findings.held(sentence.lines, "it repeats what Coq accepted")
                return
        elif self._failed and not (is_first and self._retry(sentence, self._failed)):
            self._findings.depends(sentence.lines, self._faults[self._subject][-1])
            return
        elif not (self._coq.proof or sentence.is_free or self._open_asked(sentence)):
            return
        self._run(sentence)

    def _make_way(self, command: CoqSentence) -> bool:
        """Prepare Coq for a command, and return False if that is a mere repeat.

        A second declaration of a name takes the place of the first.
        """
        earlier = [d for d in self._done if command.name and d.sentence.name == command.name]
        is_repeat = any(done.sentence.text == command.text for done in self._done)
        if is_repeat and not command.is_statement and not command.text.startswith("End "):
            return False
        if earlier and (is_repeat or command.name != "Unnamed_thm"):
            self._go_back(earlier[-1])
        elif self._coq.proof and (self._failed or command.is_statement):
            if not self._failed:
                self._leave_open(self._done[-1].sentence)
            self._coq.add("Admitted.")  # so that what follows is still checked
        self._failed = None
        if not self._coq.proof:
            self._subject = command.name
            self._retried = list(self._faults.get(command.name, ()))
        return True

    def _retry(self, first: CoqSentence, failed: CoqSentence) -> bool:
        """Whether a step tries the failed proof again. Coq then goes back to where it begins."""
        is_anew = first.text == "Proof."
        if not self._coq.proof or not (is_anew or says_fix(self._trace.steps[first.step].prose)):
            return False
        start = max((i for i, d in enumerate(self._done) if d.sentence.is_command), default=0)
        proof = self._done[start + 1 :]
        tactics = [done for done in proof if done.sentence.text != "Proof."]
        begins = [done for done in tactics if done.sentence.step == failed.step][:1] + tactics[:1]
        if same := proof[:1] if is_anew else [d for d in begins if d.sentence.text == first.text]:
            self._go_back(same[0])
        self._failed, self._retried = None, list(self._faults[self._subject])
        return True

    def _go_back(self, done: _Done) -> None:
        self._coq.go_back(done.state_before)
        del self._done[self._done.index(done) :]

    def _open_asked(self, tactic: CoqSentence) -> bool:
        if self._asked is None or self._is_proved:
            if self._done:
                reason = "the tactic was not run: the proof is already closed"
                self._findings.pass_over(tactic.lines, reason)
            else:
                note_stray_tactics(self._findings, tactic.lines)
            return False
        self._make_way(self._asked)
        for sentence in self._script.asked:
            before = self._coq.state
            self._coq.add(sentence.text)
            self._done.append(_Done(sentence, before))
        return True

    @property
    def _is_proved(self) -> bool:
        return any(done.proves_asked for done in self._done)

    def _run(self, sentence: CoqSentence) -> None:
        before, proof = self._coq.state, self._coq.proof
        if shortcut := self._shortcuts.get(sentence):
            self._blame(sentence, blame_shortcut(self._findings, sentence.place, *shortcut))
            if proof or not (sentence.is_command or sentence.is_free):
                return
        try:
            self._coq.add(sentence.text)
        except CoqError as error:
            self._refused(sentence, str(error))
            return
        self._findings.held(sentence.lines, "Coq accepts it")
        proves_asked = bool(proof) and not self._coq.proof and self._examine(proof, sentence)
        self._done.append(_Done(sentence, before, proves_asked))
        if not self._coq.proof and not shortcut:
            for fault in self._retried:
                fault.correct(sentence.step)

    def _refused(self, sentence: CoqSentence, message: str) -> None:
        if _NO_LIBRARY.search(message) and "Require" in sentence.text:
            raise _CannotCheck(f"the proof needs a library that is not installed: {message}")
        if _OUT_OF_MEMORY.match(message):
            raise _CannotCheck(f"Coq ran past its limit on memory: {message}", Abstention.TOO_LONG)
        goal = self._coq.goal() if self._coq.proof else ""
        missing = re.search(r"The reference (\S+) was not found", " ".join(message.split()))
        if missing and (causes := self._faults.get(missing[1])):
            self._findings.depends(sentence.lines, fault := causes[-1])
        elif sentence.is_ending and goal:
            fault = blame_open_goal(self._findings, sentence.place, goal)
        else:
            said = re.sub(r"\AIn environment\n(?:.*\n)*?(?=[A-Z][a-z]+ [a-z]|Unable)", "", message)
            reason = f"Coq refuses `{brief(sentence.text, 60)}`: {brief(said, 170)}"
            reason += f" The goal is {goal}" if goal else ""
            fault = self._findings.fault(sentence.place, "proof", reason, goal or "valid Coq", said)
        self._blame(sentence, fault)

    def _blame(self, sentence: CoqSentence, fault: CodeFault) -> None:
        self._faults.setdefault(self._subject, []).append(fault)
        self._retried = []
        self._failed = sentence if self._coq.proof or sentence.is_statement else None

    def _examine(self, name: str, ending: CoqSentence) -> bool:
        """Whether the proof that has just been closed is of the problem's theorem."""
        as_asked = self._examiner.assumed_for_asked(name) if self._asked else None
        if self._asked and as_asked is None and name == self._asked.name:
            statement = self._declaration(name) or ending
            self._blame(ending, fault := self._other_statement(statement, self._asked))
            self._findings.depends(ending.lines, fault)
            return False
        # Until the problem's theorem uses them, a section's variables only make a lemma general.
        assumed = self._examiner.assumed(name) if as_asked is None else as_asked
        for one in assumed if as_asked is not None else self._beyond_sections(assumed):
            if causes := self._faults.get(one) or self._faults.get(""):
                self._findings.depends(ending.lines, fault := causes[-1])
            else:
                fault = blame_assumption(
                    self._findings, (self._declaration(one) or ending).place, one
                )
                self._findings.depends(ending.lines, fault)
            self._blame(ending, fault)
        return as_asked is not None

    def _beyond_sections(self, names: list[str]) -> list[str]:
        return [name for name in names if not self._examiner.is_variable(name)]

    def _declaration(self, name: str) -> CoqSentence | None:
        found = (done.sentence for done in reversed(self._done) if done.sentence.name == name)
        return next((sentence for sentence in found if sentence.step != GIVEN), None)

    def _other_statement(self, statement: CoqSentence, asked: CoqSentence) -> CodeFault:
        return blame_other_statement(self._findings, statement.place, asked.text)

    def _leave_open(self, last: CoqSentence) -> None:
        goal = self._coq.goal() or "none, but there is no Qed"
        self._blame(last, blame_open_goal(self._findings, last.place, goal))

    def _finish(self, last: CoqSentence) -> None:
        if self._coq.proof and not self._failed:
            if not self._coq.goal():  # Qed checks more than the tactics did
                self._run(CoqSentence(last.lines, "Qed."))
            elif not self._trace.is_open:
                self._leave_open(last)
            else:
                for fault in self._retried:
                    fault.correct(last.step)
        faults = (fault for found in self._faults.values() for fault in found)
        is_blamed = any(fault.corrected_in is None for fault in faults)
        if self._asked and not (self._is_proved or is_blamed or self._trace.is_open):
            stated = [sentence for sentence in self._script.steps if sentence.is_statement]
            self._other_statement(stated[-1] if stated else last, self._asked)


def check_coq(
    trace: Trace, script: CoqScript, findings: CodeFindings, sandbox: Sandbox | None
) -> None:
    """Record the findings on a Coq script. Without Coq, only its shortcuts are found."""
    lines = [line for sentence in script.steps for line in sentence.lines]
    if not lines:
        note_no_proof(trace, findings, is_run=sandbox is not None)
    elif sum(len(line.text) for line in lines) > MAX_PROOF_CHARS:
        findings.abstain(lines, PROOF_TOO_LONG, Abstention.TOO_LONG)
    elif sandbox is not None and (program := find_coq()):
        with start_coq(program, sandbox, LIMITS) as coq:
            CoqRun(trace, script, coq, findings).all(LIMITS)
    else:
        if sandbox is None:
            findings.pass_over(lines, "a Coq proof is checked only with --run-code")
        else:
            findings.abstain(lines, "Coq is not installed: sudo apt-get install coq")
        _name_shortcuts(script, findings)


def _name_shortcuts(script: CoqScript, findings: CodeFindings) -> None:
    found, subject = shortcuts(script), script.asked[0].name if script.asked else ""
    present: CodeFault | None = None
    earlier: dict[str, list[CodeFault]] = {}
    for sentence in script.steps:
        if sentence.is_command:
            subject, present = sentence.name or subject, None
        if sentence in found and present and sentence.is_ending:
            findings.depends(sentence.lines, present)
        elif sentence in found:
            present = blame_shortcut(findings, sentence.place, *found[sentence])
            earlier.setdefault("" if sentence.is_free else subject, []).append(present)
        elif sentence.is_ending and present is None and subject:
            for fault in earlier.pop(subject, ()):
                fault.correct(sentence.step)
