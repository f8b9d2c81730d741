"""Giving Coq a trace's sentences one at a time."""

import re
from dataclasses import dataclass

from misstep.core.processes.sandbox import Limits, Sandbox, Stopped
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention
from misstep.scorers.checks.code import findings
from misstep.scorers.checks.code.blocks import GIVEN, says_fix
from misstep.scorers.checks.code.coq.script import CoqScript, CoqSentence, shortcuts
from misstep.scorers.checks.code.coq.toplevel import Coq, CoqError, Examiner
from misstep.scorers.checks.code.findings import CodeFault, CodeFindings, brief, past_limit

_NO_LIBRARY = re.compile(r"Cannot find a physical path|Unable to locate library|Cannot load")
_NO_ROOM = re.compile(r"Out of memory|Stack overflow")


class _Unjudged(Exception):
    """Nothing from here on can be checked."""

    def __init__(self, reason: str, why: Abstention = Abstention.UNREADABLE) -> None:
        self.reason, self.why = reason, why


@dataclass(frozen=True, slots=True)
class _Done:
    sentence: CoqSentence
    state_before: int
    proves_asked: bool = False


class CoqRun:
    def __init__(self, trace: Trace, script: CoqScript, coq: Coq, ledger: CodeFindings) -> None:
        self._trace, self._script, self._coq, self._ledger = trace, script, coq, ledger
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
        except (Stopped, _Unjudged, CoqError) as stop:
            if isinstance(stop, Stopped):
                stop = _Unjudged(*past_limit("Coq", stop.outcome, limits))
            elif isinstance(stop, CoqError):
                stop = _Unjudged(f"Coq could not go on: {stop}", Abstention.TOO_LONG)
            self._ledger.abstain([x for s in steps[index:] for x in s.lines], stop.reason, stop.why)

    def _read_problem(self) -> None:
        try:
            for sentence in self._script.preamble:
                self._coq.add(sentence.text)
            self._examiner = Examiner(self._coq, self._asked)
        except CoqError as refusal:
            raise _Unjudged(f"Coq cannot read the problem: {refusal}") from None

    def _take(self, sentence: CoqSentence, *, is_first: bool) -> None:
        if not sentence.is_whole and self._trace.is_open:
            return
        if sentence.is_command:
            if not self._make_way(sentence):
                self._ledger.held(sentence.lines, "it repeats what Coq accepted")
                return
        elif self._failed and not (is_first and self._retry(sentence, self._failed)):
            self._ledger.depends(sentence.lines, self._faults[self._subject][-1])
            return
        elif not (self._coq.proof or sentence.is_free or self._open_asked(sentence)):
            return
        self._run(sentence)

    def _make_way(self, command: CoqSentence) -> bool:
        """A second declaration of a name takes the place of the first. False for a mere repeat."""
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
        """After a failure, a step that says so may try again, from where its own words begin."""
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
                self._ledger.pass_over(tactic.lines, reason)
            else:
                findings.stray(self._ledger, tactic.lines)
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
            self._blame(sentence, findings.shortcut(self._ledger, sentence.place, *shortcut))
            if proof or not (sentence.is_command or sentence.is_free):
                return
        try:
            self._coq.add(sentence.text)
        except CoqError as refusal:
            self._refused(sentence, str(refusal))
            return
        self._ledger.held(sentence.lines, "Coq accepts it")
        proves_asked = bool(proof) and not self._coq.proof and self._examine(proof, sentence)
        self._done.append(_Done(sentence, before, proves_asked))
        if not self._coq.proof and not shortcut:
            for fault in self._retried:
                fault.correct(sentence.step)

    def _refused(self, sentence: CoqSentence, message: str) -> None:
        if _NO_LIBRARY.search(message) and "Require" in sentence.text:
            raise _Unjudged(f"the proof needs a library that is not installed: {message}")
        if _NO_ROOM.match(message):
            raise _Unjudged(f"Coq ran past its limit on memory: {message}", Abstention.TOO_LONG)
        goal = self._coq.goal() if self._coq.proof else ""
        missing = re.search(r"The reference (\S+) was not found", " ".join(message.split()))
        if missing and (causes := self._faults.get(missing[1])):
            self._ledger.depends(sentence.lines, fault := causes[-1])
        elif sentence.is_ending and goal:
            fault = findings.goals_left(self._ledger, sentence.place, goal)
        else:
            said = re.sub(r"\AIn environment\n(?:.*\n)*?(?=[A-Z][a-z]+ [a-z]|Unable)", "", message)
            reason = f"Coq refuses `{brief(sentence.text, 60)}`: {brief(said, 170)}"
            reason += f" The goal is {goal}" if goal else ""
            fault = self._ledger.fault(sentence.place, "proof", reason, goal or "valid Coq", said)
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
            self._ledger.depends(ending.lines, fault)
            return False
        # Until the problem's theorem uses them, a section's variables only make a lemma general.
        assumed = self._examiner.assumed(name) if as_asked is None else as_asked
        for one in assumed if as_asked is not None else self._beyond_sections(assumed):
            if causes := self._faults.get(one) or self._faults.get(""):
                self._ledger.depends(ending.lines, fault := causes[-1])
            else:
                fault = findings.assumes(
                    self._ledger, (self._declaration(one) or ending).place, one
                )
                self._ledger.depends(ending.lines, fault)
            self._blame(ending, fault)
        return as_asked is not None

    def _beyond_sections(self, names: list[str]) -> list[str]:
        return [name for name in names if not self._examiner.is_variable(name)]

    def _declaration(self, name: str) -> CoqSentence | None:
        found = (done.sentence for done in reversed(self._done) if done.sentence.name == name)
        return next((sentence for sentence in found if sentence.step != GIVEN), None)

    def _other_statement(self, statement: CoqSentence, asked: CoqSentence) -> CodeFault:
        return findings.another_statement(self._ledger, statement.place, asked.text)

    def _leave_open(self, last: CoqSentence) -> None:
        goal = self._coq.goal() or "none, but there is no Qed"
        self._blame(last, findings.goals_left(self._ledger, last.place, goal))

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


# The Coq in a trace, from its script to findings.


def check_coq(
    trace: Trace, script: CoqScript, ledger: CodeFindings, sandbox: Sandbox | None
) -> None:
    from misstep.scorers.checks.code.coq import toplevel

    lines = [line for sentence in script.steps for line in sentence.lines]
    if not lines:
        findings.none_found(trace, ledger, is_run=sandbox is not None)
    elif sum(len(line.text) for line in lines) > findings.MAX_PROOF_CHARS:
        ledger.abstain(lines, findings.TOO_LONG, Abstention.TOO_LONG)
    elif sandbox is not None and (program := toplevel.find_coq()):
        with toplevel.start_coq(program, sandbox, toplevel.LIMITS) as coq:
            CoqRun(trace, script, coq, ledger).all(toplevel.LIMITS)
    else:
        if sandbox is None:
            ledger.pass_over(lines, "a Coq proof is checked only with --run-code")
        else:
            ledger.abstain(lines, "Coq is not installed: sudo apt-get install coq")
        _name_shortcuts(script, ledger)


def _name_shortcuts(script: CoqScript, ledger: CodeFindings) -> None:
    found, subject = shortcuts(script), script.asked[0].name if script.asked else ""
    present: CodeFault | None = None
    earlier: dict[str, list[CodeFault]] = {}
    for sentence in script.steps:
        if sentence.is_command:
            subject, present = sentence.name or subject, None
        if sentence in found and present and sentence.is_ending:
            ledger.depends(sentence.lines, present)
        elif sentence in found:
            present = findings.shortcut(ledger, sentence.place, *found[sentence])
            earlier.setdefault("" if sentence.is_free else subject, []).append(present)
        elif sentence.is_ending and present is None and subject:
            for fault in earlier.pop(subject, ()):
                fault.correct(sentence.step)
