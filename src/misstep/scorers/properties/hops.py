"""`hops`: whether each claim is entailed by what was given, or by earlier claims that were."""

import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from misstep.core import Evidence, Verdict
from misstep.data.answers import marked_answer
from misstep.models import Embeds, Infers, Relation
from misstep.scorers.config import BuildContext
from misstep.scorers.properties.base import (
    PROBLEM,
    InferenceConfig,
    Property,
    TraceSentences,
    nothing_to_check,
    place,
    too_long,
)
from misstep.scorers.properties.premises import EXCERPT, Premise, PremiseIndex
from misstep.scorers.properties.sentences import SAME, Role, Sentence, keys_in

_SOURCES = r"(?:results?|search(?:es)?|passages?|documents?|sources?|information|text|context)"
_LEAD_IN = re.compile(
    r"(?:(?:so|thus|therefore|hence|however|also|and|but|now|indeed|yes|no(?=[,.])|additionally|"
    r"in (?:fact|summary|conclusion|addition)|specifically|"
    r"(?:based on|according to|from) [^,]{1,80}(?=,)|"
    r"(?:I|we) (?:can |have |now |also )*(?:know|found|see|learned|confirm(?:ed)?|conclude)"
    rf"(?: from [\w ]{{1,40}}?)? that|(?:the|this|these) (?:\w+ ){{0,2}}{_SOURCES} (?:\w+ )?"
    r"(?:show|indicate|confirm|say|state|mention)\w* that|this means(?: that)?)\b[,:.]? +)+",
    re.I,
)
# About the work itself, and not about the world.
_REPORT = re.compile(
    rf"(?:I|we|my|the (?:user|question))\b(?! (?:get|have \S*\d))|"
    rf"(?:\w+ ){{0,4}}{_SOURCES}\b|.*:[* ]{{0,4}}$",
    re.I | re.S,
)
_HEDGE = re.compile(r"\b(?:might|may|likely|probably|possibly|seems?|I (?:think|believe|recall))\b")
_PRONOUN = re.compile(r"(?:he|she|it|they|his|her|its|their|this|these)\b", re.I)
_YES_OR_NO = re.compile(r"\W*(?:yes|no|true|false)\W*", re.I)
_ASKING_WORD = re.compile(r"\b(?:what|which|whom?|where|when|how (?:many|much|old|long))\b", re.I)
_LABEL = re.compile(r"\W*(?:(?:the )?(?:final |correct )?answer(?: is\b)?|question)\b[:* ]*", re.I)
_CLOSED_QUESTION = re.compile(r"(?:is|are|was|were|do|does|did|has|have|can|could|will)\b", re.I)


_CANDIDATES = 8
_MAX_PREMISES = 3
_BEARS_ON = 0.4
"""The cosine from which a claim may rest on an unsupported one."""
_Question: TypeAlias = tuple[str, str]


@dataclass(frozen=True, slots=True)
class HopClaim:
    """A claim that needs support, worded so that it can stand alone."""

    sentence: Sentence
    text: str
    """What has to be entailed."""
    query: str
    """What its premises are sought by."""
    answer: str = ""
    """A bare answer, which `text` has put into the question."""


def claims_in(reading: TraceSentences, step: int) -> Iterator[HopClaim]:
    """The claims of a step that need support."""
    written = reading.trace.steps[step]
    answer = None if written.calls else marked_answer(written.prose)
    before = ""
    for sentence in (reading.sentences[row] for row in reading.rows(step)):
        text = _without(_LEAD_IN, sentence.text.replace("**", ""))
        named = _without(_LABEL, text).strip(" .")
        if (
            answer
            and named == answer.replace("**", "").strip(" .")
            and (sentence.is_bare or named != text.strip(" ."))
        ):
            if not _YES_OR_NO.fullmatch(named) and (asked := _answered(reading, named)):
                yield HopClaim(sentence, asked, asked, named)
        elif _needs_support(sentence, text, beside_a_call=bool(written.calls)):
            query = f"{before} {text}" if _PRONOUN.match(text) else text
            yield HopClaim(sentence, text[:1].upper() + text[1:], query)
        before = text


def _needs_support(sentence: Sentence, text: str, *, beside_a_call: bool) -> bool:
    if sentence.role != Role.CLAIM or sentence.is_bare or _REPORT.match(text):
        return False
    is_being_looked_up = beside_a_call and _HEDGE.search(text)
    return bool(sentence.terms.words or sentence.terms.numbers) and not is_being_looked_up


def givens(reading: TraceSentences) -> list[str]:
    """The problem, without questions of yes or no, which a model would take for statements.

    A long one goes sentence by sentence, since much of it may be instructions.
    """
    sentences = (reading.sentences[row] for row in reading.rows(PROBLEM))
    texts = [sentence.text for sentence in sentences if not _is_closed(sentence)]
    return [" ".join(texts)] if sum(map(len, texts)) < EXCERPT else texts


def _is_closed(sentence: Sentence) -> bool:
    opening = _CLOSED_QUESTION.match(_without(_LABEL, sentence.text))
    return sentence.role == Role.QUESTION and opening is not None


def _answered(reading: TraceSentences, answer: str) -> str:
    """The problem's question with `answer` in place of its question word."""
    sentences = [reading.sentences[row] for row in reading.rows(PROBLEM)]
    for sentence in ([s for s in sentences if s.role == Role.QUESTION] or sentences)[-1:]:
        question = _without(_LABEL, sentence.text).rstrip("?. ")
        if words := list(_ASKING_WORD.finditer(question)):
            word = words[0] if words[0].start() < 4 else words[-1]
            return f"{question[: word.start()]}{answer}{question[word.end() :]}."
        return f"{question}: {answer}."
    return ""


def _without(opening: re.Pattern[str], text: str) -> str:
    found = opening.match(text)
    return text[found.end() :] if found else text


@dataclass(frozen=True, slots=True)
class _Hop:
    claim: HopClaim
    step: int
    support: float | None
    """From sound premises alone; None if the model could not read them."""
    premises: tuple[Premise, ...]
    leap: int | None = None
    """The step with the unsupported claim that this one follows from."""

    @property
    def is_supported(self) -> bool:
        return self.support is not None and self.support >= 0.5

    @property
    def citations(self) -> list[str]:
        return [premise.cited_for(self.claim.text) for premise in self.premises]


class Hops(Property):
    """Scores a step by how well its weakest claim is entailed by what is known."""

    def __init__(self, name: str, embeddings: Embeds, inference: Infers) -> None:
        super().__init__(name, embeddings)
        self.inference = inference

    def judge(self, readings: Sequence[TraceSentences]) -> list[list[Verdict]]:
        """The verdicts. A hop's premises depend on earlier hops, so traces advance together."""
        walks = [_Walk(reading, self.embeddings) for reading in readings]
        asking = [(run, next(run, None)) for run in (walk.run() for walk in walks)]
        while waiting := [(run, question) for run, question in asking if question]:
            relations = self.inference.relate([question for _, question in waiting])
            asking = [(run, run.send(r)) for (run, _), r in zip(waiting, relations, strict=True)]
        return [walk.verdicts for walk in walks]


class _Walk:
    def __init__(self, reading: TraceSentences, embeddings: Embeds) -> None:
        self.reading = reading
        self.sound, self.unsound = PremiseIndex(embeddings), PremiseIndex(embeddings)
        self.leaps: dict[str, int] = {}
        """For the source of each unsound premise, the step where support first failed."""
        self.verdicts: list[Verdict] = []

    def run(self) -> Generator[_Question | None, Relation | None, None]:
        """Yields each premise and hypothesis for the model, and None at the end."""
        trace = self.reading.trace
        for given in givens(self.reading):
            self.sound.add(given, place(PROBLEM))
        self.sound.add_givens(trace)
        for index, step in enumerate(trace.steps):
            hops: list[_Hop] = []
            for claim in claims_in(self.reading, index):
                hops.append((yield from self._hop(claim, index, hops)))
                self._remember(hops[-1])
            self.verdicts.append(_verdict(hops, index))
            self.sound.add_replies(step, index)
        yield None

    def _remember(self, hop: _Hop) -> None:
        if hop.is_supported:
            self.sound.add(hop.claim.text, place(hop.step))
        else:
            origin = hop.step if hop.leap is None else hop.leap
            self.leaps[place(origin)] = origin
            self.unsound.add(hop.claim.text, place(origin))

    def _hop(
        self, claim: HopClaim, step: int, before: list[_Hop]
    ) -> Generator[_Question, Relation | None, _Hop]:
        if claim.answer:  # it stands or falls with the sentence that argued for it
            for hop in reversed(before):
                if keys_in(claim.answer) <= keys_in(hop.claim.text):
                    leap = None if hop.is_supported else step if hop.leap is None else hop.leap
                    return _Hop(claim, step, hop.support, hop.premises, leap)
        chosen = _covering(claim, self.sound.search(claim.query, _CANDIDATES))
        best = _Hop(claim, step, 0.0, ())
        for count in sorted({1, len(chosen)}) if chosen else ():
            relation = yield _question(claim, chosen[:count])
            if relation is None:
                return _Hop(claim, step, None, ())
            if relation.entailment >= (best.support or 0):
                best = _Hop(claim, step, relation.entailment, chosen[:count])
            if best.is_supported:
                return best
        for doubtful, cosine in self.unsound.search(claim.query, 1):
            if cosine >= _BEARS_ON:
                relation = yield _question(claim, (doubtful, *chosen[:1]))
                if relation is not None and relation.entailment >= 0.5:
                    return _Hop(claim, step, best.support, (doubtful,), self.leaps[doubtful.source])
        return best


def _covering(claim: HopClaim, found: list[tuple[Premise, float]]) -> tuple[Premise, ...]:
    """Premises that each add most to those before, since a bridging claim needs unlike ones."""
    wanted = keys_in(claim.query)
    missing, chosen = set(wanted), list[Premise]()
    left = [(premise, cosine, keys_in(premise.text)) for premise, cosine in found]
    # A model can find anything entailed by text that it cannot read, or that is beside the point.
    left = [one for one in left if one[2] & wanted or one[1] >= SAME]
    while left and len(chosen) < _MAX_PREMISES:
        best = max(left, key=lambda one: len(one[2] & missing) / max(len(wanted), 1) + one[1] / 2)
        if len(chosen) > 1 and not best[2] & missing:
            break
        left.remove(best)
        chosen.append(best[0])
        missing -= best[2]
    # A question shares the claim's words, but seldom settles it.
    return tuple(sorted(chosen, key=lambda premise: premise.text.endswith("?")))


def _question(claim: HopClaim, premises: Sequence[Premise]) -> _Question:
    return " ".join(premise.text for premise in premises), claim.text


def _verdict(hops: list[_Hop], step: int) -> Verdict:
    if not hops:
        return nothing_to_check("it only plans, asks or calls")
    if any(hop.support is None for hop in hops):
        return too_long("a claim and its premises are more than the inference model reads")
    worst = min(hops, key=_score)
    leaps = [hop for hop in hops if _score(hop) < 0.5]
    if leaps:
        worst = leaps[0]
        reason = f"nothing supports {worst.claim.sentence.quoted}"
        reason += "".join(f"; the nearest is {cited}" for cited in worst.citations[:1])
    elif worst.leap is not None:
        reason = (
            f"{worst.claim.sentence.quoted} rests on the unsupported claim of {place(worst.leap)}"
        )
    else:
        reason = "supported by " + " and ".join(worst.citations)
    return Verdict(
        round(min(map(_score, hops)), 6),
        reason=reason,
        evidence=tuple(map(_evidence, leaps)),
        depends_on=tuple(sorted({h.leap for h in hops if h.leap is not None and h.leap < step})),
        parts={"claims": len(hops), "supported_claims": sum(hop.is_supported for hop in hops)},
    )


def _score(hop: _Hop) -> float:
    """A claim that follows from a leap is no new fault, but earns less than a supported one."""
    support = hop.support or 0.0
    return support if hop.leap is None else 0.5 + support / 2


def _evidence(hop: _Hop) -> Evidence:
    nearest = hop.citations[0] if hop.premises else "no source"
    return Evidence("unsupported claim", hop.claim.sentence.span, "a source that says so", nearest)


class HopsConfig(InferenceConfig):
    """`hops`."""

    def build(self, context: BuildContext) -> Hops:
        return Hops(self.name, *self._models(context))
