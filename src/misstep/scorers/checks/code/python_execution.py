"""Running a trace's Python, and finding the step to blame for what goes wrong.

The cells run in order in one sandboxed process, which keeps its state. What they print is compared
with what the trace claims, apart from what differs between runs or versions.
"""

import ast
import json
import re
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from functools import cache
from importlib.resources import files

from pydantic import BaseModel, ValidationError

from misstep.core import Abstention, ScorerError, Trace
from misstep.core.processes import Dialogue, Extras, Limits, Outcome, Sandbox, Stopped
from misstep.scorers.checks.code.blocks import GIVEN, CodeLine
from misstep.scorers.checks.code.findings import CodeFault, CodeFindings, brief, past_limit
from misstep.scorers.checks.code.python_cells import (
    CodeCell,
    OutputClaim,
    claims_in_comments,
    parse,
)
from misstep.scorers.checks.code.python_static import (
    DEFINITIONS,
    AnalysedCell,
    bound_names,
    changed_names,
    meant_to_bind,
    used_names,
)

LIMITS = Limits(cpu_seconds=10, wall_seconds=60, output_bytes=1_000_000)
TESTS = "<tests>"

_NUMBER = r"-?\d++(?:\.\d++)?(?:[eE][-+]?\d{1,3}(?!\d))?"
_TOKEN = re.compile(rf"\.\.\.|…|{_NUMBER}|[^\W\d]++|[^\s\"']")
_IS_NUMBER = re.compile(_NUMBER)
_VARIES = re.compile(r"(?<=at )0x[0-9a-fA-F]++|<BLANKLINE>|__main__\.|(?<=\d)\.(?=[\s,\]])")
_NUMPY_SCALAR = re.compile(r"np\.(?:float|int|str_)\d*+\(([^()]*+)\)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_ELLIPSES = ("...", "…")
_FLOAT_NOISE = Decimal("1e-9")

_NONDETERMINISTIC = re.compile(
    r"\b(?:random|secrets|uuid|timeit|tempfile|platform|threading|multiprocessing|concurrent|locale"
    r"|socket|subprocess|getpass|cProfile|tracemalloc|psutil|stdin|argv|environ|__version__"
    r"|import time|from time|sys\.(?:version|path|platform|executable|getsizeof|getrefcount))"
    r"|\bos\.(?!path\.(?:join|split|basename|dirname))|\b(?:id|hash|now|utcnow|today|cwd|home"
    r"|rand\w{0,8}|rvs|sample|empty|fromtimestamp|astimezone)\("
)
_UNORDERED = re.compile(r"\b(?:frozen)?set\(|(?<![\"'])\{[^{}:]++\}(?![^\n\"']{0,200}+[\"'])")

Cause = CodeFault | str
"""Why a name lacks its right value: a fault, or the reason for an abstention."""

_LIMITS = {"memory": "memory", "processes": "processes and threads", "space": "files"}
_LACKS = {"input": "standard input", "file": "a file or program", "network": "the network"}
_ARGUMENTS = re.compile(r"\bargv\b|\bstdin\b|\bparse_args\b|\benviron\b|\bgetenv\b|__file__")


class Raised(BaseModel):
    """An exception that a cell raised."""

    kind: str
    message: str
    frames: list[tuple[str, int]]
    """The cells and lines on the way to it, outermost first."""
    lack: str
    """What the sandbox did not give, if that was the cause."""
    name: str
    """The name or module that was not found."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}".removesuffix(": ")


class CellResult(BaseModel):
    """What running a cell printed, gave and raised."""

    output: str
    warnings: str
    printed: dict[int, str]
    values: list[str] = []
    error: Raised | None = None


class Interpreter:
    """One Python process in the sandbox."""

    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue

    def run(
        self, name: str, source: str, *, watch: Sequence[int] = (), shows_value: bool = False
    ) -> CellResult:
        """Run one cell. Raises `Stopped` if the process ends or passes a limit."""
        word = secrets.token_hex(16)
        request = {"name": name, "source": source, "watch": watch, "shows_value": shows_value}
        reply = self._dialogue.ask(json.dumps({**request, "word": word}) + "\n", f"{word}.")
        output, _, answer = reply.partition(word)
        try:
            return CellResult.model_validate({**json.loads(answer), "output": output})
        except (ValidationError, ValueError, TypeError):
            raise Stopped(Outcome(output, 1)) from None


@cache
def _harness() -> str:
    return files(__package__).joinpath("python_harness.py").read_text(encoding="utf-8")


@contextmanager
def start_interpreter(sandbox: Sandbox, limits: Limits) -> Iterator[Interpreter]:
    command, extras = [sandbox.python, "-c", _harness()], Extras((), {"MPLBACKEND": "agg"})
    with sandbox.talk(command, limits=limits, extras=extras) as dialogue:
        interpreter = Interpreter(dialogue)
        try:
            interpreter.run("<start>", "")
        except Stopped as stop:
            cause = stop.outcome.output[-300:].strip() or "it gave no output"
            raise ScorerError(f"Python does not start in the sandbox: {cause}") from None
        yield interpreter


def agrees(claimed: str, real: str, *, any_order: bool = False) -> bool:
    """Whether claimed output matches the real one.

    Spacing and quotes are ignored, `...` skips, and a decimal may be rounded or cut off.
    """
    found = _tokens(real)
    for wanted in (_tokens(claimed), _tokens(_THOUSANDS.sub("", claimed))):
        if _matches(wanted, found) or (any_order and _same(sorted(wanted), sorted(found))):
            return True
    return False


def is_comparable(claimed: str, real: str) -> bool:
    """Whether words that may only describe the output do state it: as a value, or in its form."""
    if _is_literal(claimed) and _is_literal(real):
        return True
    wanted, found = (
        ["0" if _IS_NUMBER.fullmatch(token) else token for token in _tokens(text)]
        for text in (claimed, real)
    )
    is_string = _is_literal(claimed) and claimed.strip()[0] in "\"'"
    return wanted == found or (is_string and "\n" not in real.strip())


def _is_literal(text: str) -> bool:
    tree = parse(text.strip()) if len(text) < 5000 else None
    if not isinstance(tree, ast.Module) or len(tree.body) != 1:
        return False
    plain = ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict | ast.UnaryOp | ast.USub
    is_series = "," in text and text.strip()[0] not in "([{\"'"
    return not is_series and all(
        isinstance(node, plain | ast.Expr | ast.Load) for node in ast.walk(tree.body[0])
    )


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(_NUMPY_SCALAR.sub(r"\1", _VARIES.sub("", text)))


def _matches(wanted: list[str], found: list[str]) -> bool:
    gaps = [i for i, token in enumerate(wanted) if token in _ELLIPSES]
    if not gaps:
        return _same(wanted, found)
    head, tail = wanted[: gaps[0]], wanted[gaps[-1] + 1 :]
    return _same(head, found[: len(head)]) and _same(tail, found[len(found) - len(tail) :])


def _same(wanted: Sequence[str], found: Sequence[str]) -> bool:
    return len(wanted) == len(found) and all(map(_same_token, wanted, found))


def _same_token(claimed: str, real: str) -> bool:
    if claimed == real or not (_IS_NUMBER.fullmatch(claimed) and _IS_NUMBER.fullmatch(real)):
        return claimed == real
    if claimed.lstrip("-").isdigit() and real.lstrip("-").isdigit():
        return False
    try:
        said, value = Decimal(claimed), Decimal(real)
        unit = Decimal(1).scaleb(int(said.as_tuple().exponent))
        gap = abs(said - value)
        is_shortened = "." in claimed and len(claimed) < len(real) and gap < unit
        return is_shortened or gap <= max(abs(value) * _FLOAT_NOISE, Decimal("1e-14"))
    except (InvalidOperation, OverflowError):
        return False


class OutputComparer:
    """Holds the claims about each cell's output against what it did print."""

    def __init__(self, findings: CodeFindings) -> None:
        self._findings = findings
        self._varies = self._has_sets = False

    def note(self, cell: CodeCell) -> None:
        self._varies = self._varies or _NONDETERMINISTIC.search(cell.source) is not None
        self._has_sets = self._has_sets or _UNORDERED.search(cell.source) is not None

    def compare(
        self, cell: CodeCell, claims: Sequence[OutputClaim], result: CellResult
    ) -> list[CodeFault]:
        faults = []
        for claim in claims:
            if not claim.text.strip(".… \n"):
                continue
            real = _possible_outputs(claim, cell, result)
            lines = claim.text.split("\n")
            said = "\n".join(x for x in lines if x.strip() not in result.warnings.split("\n"))
            any_order = self._has_sets or real[0].lstrip().startswith("{")
            if any(agrees(said, one, any_order=any_order) for one in real):
                self._findings.held(claim.lines, "the code prints what is claimed")
            elif not claim.is_exact and not is_comparable(said, real[0]):
                continue
            elif self._varies:
                self._findings.abstain(claim.lines, "the output may differ from run to run")
            elif cell.doubt or not (real[0].strip() or cell.is_prompt):
                why = cell.doubt or "it prints nothing"
                self._findings.abstain(claim.lines, f"the code's output was not compared: {why}")
            else:
                faults.append(self._refute(claim, real[0]))
        return faults

    def _refute(self, claim: OutputClaim, real: str) -> CodeFault:
        """The fault, placed at the first line that differs where the lines can be paired."""
        lines = [line for line in claim.lines if line.text.strip()]
        printed = [line for line in real.split("\n") if line.strip()]
        at, said = lines[0], claim.text
        if len(lines) == len(printed):
            pairs = zip(lines, printed, strict=True)
            at, real = next((p for p in pairs if not agrees(p[0].text, p[1])), (at, real))
            said = at.text
        reason = f"the code prints {brief(real, 150) or 'nothing'}, not {brief(said, 150)}"
        return self._findings.fault(at, "output", reason, real, said)


def _possible_outputs(claim: OutputClaim, cell: CodeCell, result: CellResult) -> list[str]:
    """All that the claim may rightly be, the likeliest first."""
    if claim.of_line is not None:
        return [result.printed.get(claim.of_line, "")]
    echoed = [result.output + value for value in result.values]
    outputs = [*echoed, result.output] if cell.is_prompt else [result.output, *echoed]
    if not claim.is_exact:
        outputs += result.output.strip().split("\n")[-1:]
    return [one for one in outputs if one.strip()] or [""]


class PythonRun:
    """One run of the cells and tests of a trace, which records what it finds."""

    def __init__(
        self, trace: Trace, python: Interpreter, limits: Limits, findings: CodeFindings
    ) -> None:
        self._trace, self._python, self._limits, self._findings = trace, python, limits, findings
        self._comparer = OutputComparer(findings)
        self._ran: dict[str, AnalysedCell] = {}
        self._broken_names: dict[str, Cause] = {}
        self._definers: dict[str, CodeCell] = {}

    def all(self, analyses: Sequence[AnalysedCell], tests: Sequence[str]) -> None:
        for index, analysed in enumerate(analyses):
            try:
                self._cell(analysed)
            except Stopped as stop:
                reason, why = past_limit("the code", stop.outcome, self._limits)
                for later in analyses[index:]:
                    later.is_sound = False
                    self._findings.abstain(later.cell.lines, reason, why)
                    reason = "not run, since earlier code was stopped"
                return
        last = analyses[-1].cell
        try:
            if tests and all(self._passes(source, last) for source in tests):
                self._findings.held(last.lines, "the code passes the tests")
        except Stopped as stop:
            self._findings.abstain(last.lines, *past_limit("a test", stop.outcome, self._limits))

    def _cell(self, analysed: AnalysedCell) -> None:
        cell, name = analysed.cell, f"<cell {len(self._ran)}>"
        binds = meant_to_bind(cell)
        if cell.step != GIVEN:
            self._definers.update(dict.fromkeys(binds, cell))
        is_invalid = any(fault.evidence.kind == "syntax" for fault in analysed.faults)
        if cell.tree is None or analysed.doubt or is_invalid:
            self._mark_broken(binds, analysed.faults[0] if analysed.faults else analysed.doubt)
            if not analysed.faults and not cell.is_prompt:  # or a `...` would shield a false output
                self._pass_on([x for claim in cell.claims for x in claim.lines], analysed.doubt)
            return
        self._ran[name] = analysed
        self._comparer.note(cell)
        cause = self._cause(_needs(cell.tree))
        claims = [*cell.claims, *claims_in_comments(cell.lines, cell.tree)]
        watch = [claim.of_line for claim in claims if claim.of_line]
        shows_value = cell.is_prompt or bool(cell.claims)
        result = self._python.run(name, cell.source, watch=watch, shows_value=shows_value)
        for rebound in binds:
            self._broken_names.pop(rebound, None)
        error = result.error
        if error and not (error.kind == "SystemExit" and error.message in ("", "0", "None")):
            first_line = error.frames[0][1] if error.frames else 1
            unrun = [node for node in cell.tree.body if (node.end_lineno or 0) >= first_line]
            if cell.is_prompt and any(error.kind in claim.text for claim in claims):
                self._findings.held(cell.lines, f"the code raises {error.kind}, as shown")
                return
            analysed.is_sound = False
            self._mark_broken(changed_names(unrun), self._failed(analysed, error, cause))
            return
        self._findings.held(cell.lines, "the code runs")
        if cause is not None:
            self._mark_broken(binds, cause)
        elif faults := self._comparer.compare(cell, claims, result):
            analysed.faults += faults
            analysed.is_sound = False
        if cause is not None and claims:
            self._pass_on([line for claim in claims for line in claim.lines], cause)

    def _failed(self, analysed: AnalysedCell, error: Raised, cause: Cause | None) -> Cause:
        cell = analysed.cell
        assert cell.tree is not None
        lines = [*cell.lines, *(line for claim in cell.claims for line in claim.lines)]
        inner, at = self._place(error) or (analysed, cell.lines[-1])
        if error.kind == "NameError":
            cause = self._broken_names.get(error.name) or cause
        cause = self._lack(error, cell.lines) or _known(inner, error, at) or cause
        if not cause and (excuse := self._excuse(analysed, inner, error)):
            self._findings.pass_over(cell.lines, excuse)
            for claim in (*cell.claims, *claims_in_comments(cell.lines, cell.tree)):
                if error.kind not in claim.text:
                    self._findings.abstain(claim.lines, excuse)
            return excuse
        if not cause and any(_ARGUMENTS.search(one.cell.source) for one in (analysed, inner)):
            cause = f"the code reads input that the sandbox lacks, and raises {error}"
        if not cause:
            is_refusal = at.text.lstrip().startswith(("raise", "assert"))
            if inner is not analysed and (is_refusal or at.step == GIVEN or inner.cell.doubt):
                inner, at = analysed, cell.line(error.frames[0][1])
            if at.step == GIVEN:
                cause = f"the problem's own code raises {error}"
            else:
                reason = f"`{at.text.strip()}` raises {error}"
                reason += f", when step {cell.step + 1} calls it" if at.step < cell.step else ""
                cause = self._findings.fault(at, "exception", reason, "no exception", str(error))
                inner.faults.append(cause)
                inner.is_sound = False
        self._pass_on(lines, cause)
        return cause

    def _place(self, error: Raised) -> tuple[AnalysedCell, CodeLine] | None:
        """The innermost line of the trace's own code."""
        for name, number in reversed(error.frames):
            if analysed := self._ran.get(name):
                return analysed, analysed.cell.line(number)
        return None

    def _lack(self, error: Raised, lines: Sequence[CodeLine]) -> str:
        if error.lack in _LIMITS:
            reason = f"the code ran past the sandbox's limit on {_LIMITS[error.lack]}"
            self._findings.abstain(lines, reason, Abstention.TOO_LONG)
            return reason
        if error.lack == "module":
            return f"the code needs a module that is not installed ({error})"
        if error.kind == "ImportError" and error.name.split(".")[0] not in sys.stdlib_module_names:
            return f"the code may need another version of a package ({error})"
        lack = _LACKS.get(error.lack)
        return f"the code needs {lack}, which the sandbox lacks ({error})" if lack else ""

    def _excuse(self, analysed: AnalysedCell, inner: AnalysedCell, error: Raised) -> str:
        """Why the step never offered it as code that runs."""
        cell = analysed.cell
        if error.kind == "NameError" and error.name in inner.excused | analysed.excused:
            return f"the code uses `{error.name}`, which may be defined elsewhere"
        if cell.doubt:
            return f"the code raises {error.kind}, but {cell.doubt}"
        step = self._trace.steps[cell.step].prose if cell.step != GIVEN else ""
        said = cell.lead_in + step + "".join(claim.text for claim in cell.claims)
        if said.count(error.kind) > cell.source.count(error.kind):
            return f"the code raises {error.kind}, as the step says"
        return ""

    def _passes(self, source: str, last: CodeCell) -> bool:
        """Whether the tests pass.

        A fault's reason gives only the test's line, since a search may show reasons to the policy.
        """
        if (error := self._python.run(TESTS, source).error) is None:
            return True
        numbers = [number for name, number in error.frames if name == TESTS]
        lines = source.split("\n")
        called = [
            word
            for number in reversed(numbers)
            for word in re.findall(r"\w+", "".join(lines[number - 1 : number]))
        ]
        cause = self._cause(set(called))
        if error.lack in (*_LIMITS, "module") or (isinstance(cause, str) and "needs" in cause):
            self._lack(error, last.lines)
            self._findings.abstain(last.lines, "the tests need something that the sandbox lacks")
            return False
        if isinstance(cause, CodeFault):
            self._findings.depends(last.lines, cause)
        cell = next((self._definers[word] for word in called if word in self._definers), last)
        place = self._place(error)
        at = place[1] if place and place[1].step != GIVEN else _definition(cell, called)
        test = f"the test on line {numbers[-1]}" if numbers else "the tests"
        self._findings.fault(
            at, "test", f"fails {test}: {error.kind}", f"passes {test}", error.kind
        )
        return False

    def _cause(self, needed: set[str]) -> Cause | None:
        return next(
            (self._broken_names[name] for name in sorted(needed & self._broken_names.keys())), None
        )

    def _mark_broken(self, names: set[str], cause: Cause) -> None:
        self._broken_names.update(dict.fromkeys(names, cause))

    def _pass_on(self, lines: Sequence[CodeLine], cause: Cause) -> None:
        if isinstance(cause, CodeFault):
            self._findings.depends(lines, cause)
        else:
            self._findings.abstain(lines, cause)


def _needs(tree: ast.Module) -> set[str]:
    """The names that a cell takes from earlier cells."""
    own, needed = set[str](), set[str]()
    for node in tree.body:
        binds, parts = bound_names([node]), list(ast.walk(node))
        if isinstance(node, DEFINITIONS):
            own |= binds
            local = {part.arg for part in parts if isinstance(part, ast.arg)}
            needed |= used_names([node]) - own - local - bound_names(node.body)
        else:
            reads = (x for x in parts if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load))
            updates = (part.target for part in parts if isinstance(part, ast.AugAssign))
            needed |= used_names([*reads, *updates]) - own
            own |= binds
    return needed


def _known(analysed: AnalysedCell, error: Raised, at: CodeLine) -> CodeFault | None:
    """The fault that was already found there."""
    for fault in analysed.faults:
        start, end = fault.evidence.span
        is_here = fault.step == at.step and at.span[0] <= start and end <= at.span[1]
        if is_here or (error.kind == "NameError" and fault.evidence.found == error.name):
            return fault
    return None


def _definition(cell: CodeCell, called: Sequence[str]) -> CodeLine:
    body = cell.tree.body if cell.tree else []
    found = (node for node in body if isinstance(node, DEFINITIONS) and node.name in called)
    node = next(found, None)
    if node is None:
        return cell.lines[-1]
    first, last = cell.line(node.lineno), cell.line(node.end_lineno)
    return first if first.step == last.step else last
