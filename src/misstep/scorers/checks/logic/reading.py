"""The reader of a trace, which lists what it asserts and where earlier claims lapse.

It goes through the trace once. A clause is read whole or not at all.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from misstep.core import Trace
from misstep.core.maths import MAX_STEP_CHARS, NAMES_A_STEP, RECONSIDERS, WITHDRAWS
from misstep.scorers.checks.logic import scope
from misstep.scorers.checks.logic.claims import (
    NEGATED,
    PROBLEM,
    SIZE,
    ClaimKind,
    Constraint,
    Lapse,
    LogicClaim,
    constrain,
)
from misstep.scorers.checks.logic.language import (
    ENDS,
    HIDDEN,
    LEAD,
    PLACES,
    SOURCE,
    ProseSentence,
    name_of,
    naming_words,
    sentences_of,
    spelled_out,
    undelimited,
)
from misstep.scorers.checks.logic.scope import OPTION, Scope, SentenceScope
from misstep.scorers.checks.logic.statements import (
    AUXILIARY,
    INEQUALITY,
    OPPOSITES,
    ORDINAL,
    parts_of,
    read_formula,
    read_listing,
    read_ordering,
    read_state,
)

_MAX_SENTENCE_LENGTH = 1_000
_MAX_CLAUSE_LENGTH = 200
_JOINT = re.compile(
    r"(?P<firm>;|, (?:and|but)(?= (?:we|so) )"
    r"|,? (?=(?:so|thus|hence|therefore|because|since|which (?:means|implies))\b)(?!so that))"
    r"|,? (?:and(?! \w+ (?:are|have) (?:not )?(?:the same|equally))|but|yet|while|whereas) "
    r"|,(?= )|(?= \((?:from|by|see|given|step))"
)
_DENIES = re.compile(r"it is (?:not (?:true|the case)|false) that ", re.IGNORECASE)
_MAKES = re.compile(r"^(?:[Tt]hat|[Tt]his|which) makes (.+?) (?=\w+er than |the \w+est$)")
_ASIDE = re.compile(rf"\(?(?:(?:from|by|see) {SOURCE}|given|step \d+|as \w+(?: \w+)?)\)?$")
_GOES_ON = re.compile(r"(?:we|he|she|they|which is (?:the|our|what)) ")
_RELATIVE = re.compile(r"(?:who|which) (?=is |are |was |has )")
_HAS_VERB = re.compile(r"[=<>≤≥≠]|\\[lgn]e| than ")


@dataclass(frozen=True, slots=True)
class Clause:
    text: str
    span: tuple[int, int]
    constraints: list[Constraint]


def clauses_of(sentence: ProseSentence, start: int, *, reads_formulas: bool) -> list[Clause]:
    """Those from `start` on. Without `reads_formulas`, an equation is passed over unread."""
    if len(sentence.text) > _MAX_SENTENCE_LENGTH:
        return []
    end = len(sentence.masked.rstrip(".! "))
    if "from " in sentence.lower and (listed := _listed(sentence, start, end)):
        return listed
    clauses: list[Clause] = []
    for group in _groups(sentence, start, end):
        clauses += _read_group(sentence, group, reads_formulas)
    return clauses


def _listed(sentence: ProseSentence, start: int, end: int) -> list[Clause]:
    start = _after_lead(sentence, start)
    written, offset = sentence.text[start:end], sentence.start + start
    clauses = []
    for item, constraints in read_listing(text := undelimited(written)):
        place = written.find(item)
        first, last = (place, place + len(item)) if place >= 0 else (0, len(written))
        said = item if item == text else f"{text.partition(':')[0]}, {item}"
        clauses.append(Clause(said, (offset + first, offset + last), constraints))
    return clauses


def _after_lead(sentence: ProseSentence, start: int) -> int:
    lead = LEAD.match(sentence.masked, start)
    return lead.end() if lead else start


def _groups(sentence: ProseSentence, start: int, end: int) -> Iterator[list[tuple[int, int]]]:
    """The pieces between commas and "and"s, in groups that "so" or "because" hold apart."""
    group: list[tuple[int, int]] = []
    while (start := _after_lead(sentence, start)) < end:
        joint = _JOINT.search(sentence.masked, start + 1, end)
        group.append((start, joint.start() if joint else end))
        if joint is None or joint["firm"]:
            yield group
            group = []
        start = joint.end() if joint else end
    yield group


def _read_group(
    sentence: ProseSentence, group: list[tuple[int, int]], reads_formulas: bool
) -> list[Clause]:
    """A piece that is no clause may narrow the others, as in "On Mondays, the door is locked"."""
    clauses: list[Clause] = []
    previous = ""
    for start, end in group:
        written = sentence.text[start:end].rstrip()
        if _ASIDE.match(written):
            continue
        if clauses and _GOES_ON.match(written):
            break
        if len(written) > _MAX_CLAUSE_LENGTH or HIDDEN in written:
            return []
        said = " ".join(written.split())
        text = _completed(_MAKES.sub(r"\1 is ", spelled_out(said)), previous)
        constraints = _read(text, reads_formulas)
        is_state = bool(constraints and constraints[0].kind is ClaimKind.STATE)
        may_lack_a_verb = is_state and not (AUXILIARY.search(text) or _HAS_VERB.search(text))
        if constraints is None or (may_lack_a_verb and len(group) > 1):
            return []
        span = sentence.start + start, sentence.start + start + len(written)
        clauses.append(
            Clause(undelimited(said if text == spelled_out(said) else text), span, constraints)
        )
        previous = text
    return clauses


def _completed(piece: str, previous: str) -> str:
    """After "Ann is older than Bob": "Cy", "younger than Di" and "who is older than Ed"."""
    parts = parts_of(previous) if previous else None
    if parts is None:
        return piece
    head, up_to_object, last = parts
    if relative := _RELATIVE.match(piece):
        return f"{last} {piece[relative.end() :]}"
    if re.match(r"(?:not )?(?:\w+er|(?:more|less)(?: \w+)?) than |before |after |to the ", piece):
        return f"{head} {piece}"
    is_a_name = name_of(piece, is_object=True) and (piece.istitle() or piece.startswith("the "))
    return up_to_object + piece if is_a_name and not read_ordering(piece) else piece


def _read(text: str, reads_formulas: bool) -> list[Constraint] | None:
    if denial := _DENIES.match(text):
        constraints = _read(text[denial.end() :], reads_formulas) or []
        if len({constraint.scale for constraint in constraints}) < len(constraints):
            return []  # to deny a chain is to deny only one of its links
        return [
            constrain(one.kind, dict(one.terms), NEGATED[one.relation], one.bound)
            for one in constraints
        ]
    if not reads_formulas and "=" in text:
        return []
    formulas = read_formula(text) if reads_formulas else None
    plain = undelimited(text)
    if formulas is not None:
        return formulas or (read_ordering(plain) if " than " in plain else [])
    return read_ordering(plain) or read_state(plain) or None


_OFFERS_OPTIONS = re.compile(
    r"\b(?:options|choices|which of|which (?:one|statement)|conclusions?|hypothesis|candidates|"
    r"claims?|says?|said|prove|show that|decide|evaluate)\b|\?$"
)
_UNTRUSTED = re.compile(
    r"\b(?:liars?|lying|lies(?! [a-z])|knaves?|true or false|false|disprove|inconsistent|"
    r"(?:is|are) (?:wrong|mistaken)|(?:one|two|three) of (?:\w+ ){1,3}(?:is|are) true|"
    r"(?:is|are) (?:\w+ ){1,2}(?:true|correct|consistent)\?)"
)
_MAY_OPPOSE = re.compile(
    r"[<>≤≥≠⩽⩾](?<!<<)(?<!>>)(?![<>])|!=|\\(?:[lgn]eq?|[lg]t|[lg]eqslant|not)(?![a-z])|n['’]t\b"
    r"|st\b(?<!cost)(?<!must)(?<!just)(?<![Ff]irst)|[ *](?:than|[Nn]ot?|NOT|cannot|exceeds?|same|"
    r"equally|precedes?|"
    r"as \w+ (?:\w+ )?as|zero|non-?\w+|"
    rf"(?:is|are|be|\w+ed|came|in) (?:the )?(?:{ORDINAL})|from (?:the )?(?:{'|'.join(ENDS)})|"
    rf"{'|'.join([*PLACES, *OPPOSITES, 'positive'])})\b|^[Nn]ot? |¬|\\neg|\\lnot"
)
_PASSIVE = re.compile(
    r"(?:ed|en) (?:by|with|to)\b|(?:halv|doubl|crement|creas|swapp|updat|chang)ed"
)
_ROUND = re.compile(r"\b(?:circle|circular|round table|around (?:a|the)|ring|globe)\b")
_GOES_IN_CIRCLES = re.compile(
    r"\b(?:scissors|(?:non-?|in|not )transitiv|condorcet|beats\b|defeats\b|majority|"
    r"cyclic(?:al)? (?:pref|dom|order|rel)|(?:preferences?|relation) (?:is|are) c(?:ycl|ircul)|"
    r"grass (?:>|is str))",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(r"\b(?:so|thus|hence|therefore|then|means|implies|follows|conclude)\b")
_ASSIGNMENT = re.compile(
    r"(?<![\w^*/+-])(?<![*/+-] )([A-Za-z])(?:_\{?\w{1,4}\}?)? ?= ?((?:(?! and | or )[^,;\n]){1,80})"
)
_VALUE = re.compile(r"(?:^|=) ?(-?[\d.]*\d|-?\\frac\{\d+\}\{\d+\})(?![\w^(/]| ?[-+*/×=\\])")
_TAKES_BACK = re.compile(
    r"\b(?:misread|misspoke|retract|take (?:that|it) back|on (?:second thought|reflection)|"
    r"backwards|i meant|revis(?:e|ed|ing|ion)|reconsider\w*|in fact,? no|instead|error|typo|"
    r"(?:was|were|is) (?:wrong|incorrect|mistaken)|(?:to|me|let's) (?:correct|fix)|apolog\w+|"
    r"erred|mistakenly|(?:wrong|incorrect|erroneous)ly|wrong (?:way|order)|mixed (?:\w+ )?up|"
    r"never mind|re-?(?:read|examin|visit)\w*|mis(?:interpret|underst|stat|cop)\w+|"
    r"i (?:had|got) (?:\w+ ){1,3}(?:wrong|reversed))\b"
)
_STEPS_TO_REVISE = 3


def read_trace(trace: Trace) -> Iterator[LogicClaim | Lapse]:
    texts = [trace.problem, *(step.prose for step in trace.steps)]
    texts = [text if len(text) <= MAX_STEP_CHARS else "" for text in texts]
    if not any(map(_may_conflict, texts)):
        return
    reader = _Reader("\n".join(texts))
    yield from reader.read_problem(texts[0])
    for index, text in enumerate(texts[1:]):
        before = trace.steps[index - 1] if index else None
        if before and (
            before.calls or before.replies or before.speaker != trace.steps[index].speaker
        ):
            yield scope.every_claim  # a result or another speaker may rightly change a mind
        yield from reader.read_step(text, index)


def _may_conflict(text: str) -> bool:
    """Equations and plain statements alone never do, and most traces have nothing else."""
    if not _MAY_OPPOSE.search(text):
        return False
    return any(
        _opposes(constraint)
        for sentence in sentences_of(text)
        if _MAY_OPPOSE.search(sentence.text)
        for clause in clauses_of(sentence, 0, reads_formulas=bool(INEQUALITY.search(sentence.text)))
        for constraint in clause.constraints
    )


def _opposes(constraint: Constraint) -> bool:
    if constraint.kind is ClaimKind.STATE:
        return constraint.terms[0][1] < 0
    return constraint.relation != "=" or constraint.kind in (ClaimKind.ORDER, ClaimKind.RANK)


def reconsiders(text: str) -> bool:
    return bool(RECONSIDERS.search(text) or _TAKES_BACK.search(text.lower()))


def withdrawn_steps(text: str, step: int) -> set[int]:
    """The steps that `text` admits to be wrong: those that it names, or else the latest."""
    if not WITHDRAWS.search(text) or text.rstrip().endswith("?"):
        return set()
    named = {int(number) - 1 for number in NAMES_A_STEP.findall(" " + text)}
    return named or {step - 1, step}


def _reused_letters(text: str) -> set[str]:
    """Those that are given several values, and so name no one quantity."""
    values: dict[str, set[str]] = {}
    for letter, rest in _ASSIGNMENT.findall(undelimited(text.replace("\n", ";"))):
        values.setdefault(letter, set()).update(_VALUE.findall(rest)[-1:])
    return {letter for letter, seen in values.items() if len(seen) > 1}


class _Reader:
    def __init__(self, whole: str) -> None:
        # Equations alone are left to the other checks, so most traces need no formula parsed.
        self._reads_formulas = INEQUALITY.search(whole) is not None
        self._reused = _reused_letters(whole)
        self._is_round = _ROUND.search(whole) is not None
        self._is_transitive = _GOES_IN_CIRCLES.search(whole) is None
        self._since_an_event: set[LogicClaim] = set()
        self._scope = Scope()
        self._branched_in: int | None = None
        self._revising_until = self._reconsidered_in = PROBLEM - 1

    def read_problem(self, text: str) -> Iterator[LogicClaim | Lapse]:
        is_trusted = not _UNTRUSTED.search(text.lower())
        for sentence in sentences_of(text):
            if _OFFERS_OPTIONS.search(sentence.lower) or OPTION.match(sentence.lower):
                is_trusted = False
            standing = self._scope.read(sentence, PROBLEM, ends_step=False)
            self._scope.reset()
            if is_trusted:
                yield from self._read(sentence, PROBLEM, standing)

    def read_step(self, text: str, step: int) -> Iterator[LogicClaim | Lapse]:
        sentences = list(sentences_of(text))
        for sentence in sentences:
            standing = self._scope.read(sentence, step, ends_step=sentence is sentences[-1])
            if reconsiders(sentence.text):
                # "Wait, let me check that." is often a step of its own.
                self._reconsidered_in, self._revising_until = step, step + _STEPS_TO_REVISE
                if steps := withdrawn_steps(sentence.text, step):
                    yield _made_in(steps - {PROBLEM})
            if standing.branches:
                yield self._branch(step, sentence, standing)
            yield from self._read(sentence, step, standing)

    def _branch(self, step: int, sentence: ProseSentence, standing: SentenceScope) -> Lapse:
        since, self._branched_in = self._branched_in, step
        if sentence.lower.startswith(("or ", "or,", "alternatively", "otherwise")):
            since = min(max(step - 1, 0), step if since is None else since)
        return lambda claim: (
            (since is not None and claim.step >= since)
            or (standing.has_values and claim.constraint.kind is ClaimKind.ALGEBRA)
        )

    def _read(
        self, sentence: ProseSentence, step: int, standing: SentenceScope
    ) -> Iterator[LogicClaim | Lapse]:
        start = standing.asserted_from
        if clauses := self._after_a_bare_now(sentence, start):
            recent = self._since_an_event
            yield lambda claim: claim not in recent and not scope.is_timeless(claim.constraint)
        else:
            yield from scope.fresh_starts(sentence.lower)
            if start is not None and not scope.is_dated(sentence.lower):
                clauses = clauses_of(sentence, start, reads_formulas=self._reads_formulas)
        stated = [clause for clause in clauses if _is_no_event(clause)]
        before, after = _around(sentence, stated)
        yield from scope.lapses_at(before)
        if "=" in sentence.text:
            yield self._assignments(sentence, clauses)
        revises = step <= self._revising_until
        is_concluded = _CONCLUDES.search(sentence.lower) is not None
        for clause in clauses:
            for constraint in clause.constraints:
                about = _about(constraint)
                if self._is_fixed(constraint, about):
                    claim = LogicClaim(
                        constraint, step, clause.span, clause.text, about, revises, is_concluded
                    )
                    self._since_an_event.add(claim)
                    yield claim
        kinds = {clause.constraints[0].kind for clause in stated}
        is_all_read = not after and LEAD.fullmatch(before.removeprefix("Now "))
        only_compares = is_all_read and kinds and kinds <= {ClaimKind.COMPARISON, ClaimKind.ORDER}
        if "=" in sentence.text or not (only_compares or scope.only_thinks(sentence.lower)):
            self._since_an_event = set()
        if after:
            yield from scope.lapses_at(after)
        if kinds - {ClaimKind.STATE} or (kinds and step == self._reconsidered_in):
            self._revising_until = min(step, self._revising_until)  # the correction is made

    def _after_a_bare_now(self, sentence: ProseSentence, start: int | None) -> list[Clause]:
        """In "Now B > A", the word tells of a change only if something may have happened."""
        first, _, rest = sentence.lower.partition(" ")
        if start != 0 or first != "now" or scope.is_dated(rest):
            return []
        clauses = clauses_of(sentence, len(first), reads_formulas=self._reads_formulas)
        firsts = [clause.constraints[0] for clause in clauses if clause.constraints]
        is_plain = all(one.kind is ClaimKind.COMPARISON or scope.is_timeless(one) for one in firsts)
        return clauses if firsts and is_plain and scope.is_dated(sentence.lower) else []

    def _assignments(self, sentence: ProseSentence, clauses: list[Clause]) -> Lapse:
        """`x = …` binds `x` anew, unless it is read as a claim about a letter with one value."""
        assigned = {found[1] for found in _ASSIGNMENT.finditer(undelimited(sentence.text))}
        claimed = {name for clause in clauses for one in clause.constraints for name in _about(one)}
        return scope.claims_about(assigned - (claimed - self._reused))

    def _is_fixed(self, constraint: Constraint, about: frozenset[str]) -> bool:
        if constraint.kind is ClaimKind.ALGEBRA:
            is_reused = constraint.relation == "=" and about & self._reused
            return not is_reused and about.isdisjoint(self._scope.unsettled)
        if not self._is_transitive and constraint.kind in (ClaimKind.COMPARISON, ClaimKind.ORDER):
            return scope.is_timeless(constraint)
        return not (self._is_round and constraint.scale.endswith(("right", "east", "early")))


def _around(sentence: ProseSentence, clauses: list[Clause]) -> tuple[str, str]:
    """The words before the first of `clauses`, and those between and after them."""
    edges = [0, *(edge - sentence.start for clause in clauses for edge in clause.span), None]
    first, *rest = (sentence.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
    return first, " ".join(rest).strip(" .,")


def _is_no_event(clause: Clause) -> bool:
    if not clause.constraints:
        return False
    verb = AUXILIARY.search(clause.text)
    is_state = verb is not None and verb[1] in ("is", "are") and not _PASSIVE.search(clause.text)
    return is_state or clause.constraints[0].kind is not ClaimKind.STATE


def _about(constraint: Constraint) -> frozenset[str]:
    names = [name for _, name in constraint.variables if name != SIZE]
    short = {name for name in names if name.isalpha()} | {name.split()[0] for name in names}
    return naming_words(" , ".join(names)) | short


def _made_in(steps: set[int]) -> Lapse:
    first = min(steps, default=None)
    return lambda claim: (
        claim.step in steps or (claim.is_concluded and first is not None and claim.step > first)
    )
