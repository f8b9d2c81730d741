"""Coq in the sandbox, through its editors' XML protocol, where no text can pose as an answer."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape, unescape
from pathlib import Path

from misstep.core.errors import ScorerError
from misstep.core.processes.sandbox import Dialogue, Extras, Limits, Sandbox, Stopped
from misstep.scorers.checks.code.coq.script import CoqSentence

LIMITS = Limits(cpu_seconds=60, wall_seconds=300, memory_mb=4096, output_bytes=8_000_000)
_TEXT = re.compile(r"<richpp>(.*?)</richpp>", re.DOTALL)
_NOTICE = re.compile(r'<message_level val="notice"/>.*?<richpp>(.*?)</richpp>', re.DOTALL)
_STATE = re.compile(r'<state_id val="(\d+)"/>')
_PROOF_NAME = re.compile(r'<option val="some"><string>([^<]*)</string>')


class CoqError(Exception):
    """Coq's message."""


def find_coq() -> Path | None:
    program = shutil.which("coqidetop.opt") or shutil.which("coqidetop")
    return Path(program).resolve() if program else None


class Coq:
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


# Asking Coq what a finished proof proves, and what it rests on.


_HEADINGS = ("Axioms:", "Section Variables:", "Theory:", "Fetching opaque proofs")


class Examiner:
    """Made once the problem has been read, so that no step can change what its statement means."""

    def __init__(self, coq: Coq, asked: CoqSentence | None) -> None:
        self._coq, self._asked = coq, f"asked_{secrets.token_hex(8)}"
        if asked is not None:
            copy = f"{self._asked}_copy"
            coq.add(asked.renamed(copy))
            coq.add("Admitted.")
            coq.add(f"Definition {self._asked} := ltac:(let t := type of @{copy} in exact t).")
        self._given_state = coq.state

    def assumed_for_asked(self, name: str) -> list[str] | None:
        """What `name` newly assumes as a proof of the problem's theorem; None if it is no such."""
        before = self._coq.state
        try:
            self._coq.add(f"Definition {self._asked}_proof : {self._asked} := @{name}.")
        except CoqError:
            return None
        assumed = self.assumed(f"{self._asked}_proof")
        self._coq.go_back(before)
        return assumed

    def assumed(self, name: str) -> list[str]:
        """All that it rests on, but for what the problem or a library gives."""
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
