"""`efficiency`: the share of a step's tokens that was not wasted. It needs no model.

A token here is a word, a number or a sign.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from misstep.core import BaseScorer, Evidence, ScorerInfo, Step, ToolCall, Trace, Verdict, counted
from misstep.data.answers import marked_answer
from misstep.scorers.checks.tools.arguments import identity, only_reads
from misstep.scorers.checks.tools.failures import Cause, failure_of
from misstep.scorers.config import BuildContext, ScorerConfig
from misstep.scorers.properties import sentences
from misstep.scorers.properties.base import place, too_long
from misstep.scorers.properties.premises import read_document
from misstep.scorers.properties.sentences import MAX_STEP_LENGTH, Role, keys_in, sentences_of

KINDS = ("repeated", "repeated_call", "unused_result", "filler", "after_answer")
_TOKEN = re.compile(r"\d+(?:[.,]\d+)+|\w+|[^\w\s]")
_LEAD = re.compile(r"(?:(?:so|thus|therefore|hence|again|now|and|then|okay|ok|well)\b[ ,]*)+")
_PUNCTUATION = frozenset(".,;:$`\"'")
_MIN_REPEAT_TOKENS = 3
_UNDER_WAY = re.compile(r"\b(?:pending|running|queued|in.progress|processing|not ready)\b", re.I)
_SHORT_RESULT = 500


@dataclass(frozen=True, slots=True)
class _Waste:
    kind: str
    span: tuple[int, int]
    why: str
    weight: float = 1.0


class Efficiency(BaseScorer):
    """Scores a step by the share of its tokens that was not wasted."""

    info = ScorerInfo("efficiency", sees_later_steps=True)

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [_judge(trace) for trace in traces]


def _judge(trace: Trace) -> list[Verdict]:
    wastes = defaultdict(list)
    for find in (_after_the_answer, _repeated_calls, _unused_results, _idle_sentences):
        for index, waste in find(trace):
            wastes[index].append(waste)
    return [_verdict(step, wastes[index]) for index, step in enumerate(trace.steps)]


def _is_too_long(step: Step) -> bool:
    return len(step.prose.strip()) > 10 * MAX_STEP_LENGTH


def _verdict(step: Step, found: list[_Waste]) -> Verdict:
    if _is_too_long(step):
        return too_long(f"a step may have at most {10 * MAX_STEP_LENGTH:,} characters")
    # No token is wasted twice: what covers the whole step leaves nothing for the rest.
    wastes = [w for w in found if w.kind == "after_answer"] or [
        w for w in found if w.kind != "unused_result" or not _is_repeated(w, found)
    ]
    total = _tokens(step.text)
    sizes = [_tokens(step.text[slice(*waste.span)]) for waste in wastes]
    parts = {"tokens": total, "wasted_tokens": sum(sizes)}
    parts |= {k: sum(n for w, n in zip(wastes, sizes, strict=True) if w.kind == k) for k in KINDS}
    if not total:
        return Verdict(0.0, reason="the step is empty", parts=parts)
    if not wastes:
        return Verdict(1.0, reason=f"none of {counted(total, 'token')} wasted", parts=parts)
    lost = sum(waste.weight * size for waste, size in zip(wastes, sizes, strict=True))
    score = max(1 - lost / total, 0.0)
    whys = "; ".join(list(dict.fromkeys(waste.why for waste in wastes))[:3])
    evidence = (Evidence(w.kind.replace("_", " "), w.span, "new work", w.why) for w in wastes)
    return Verdict(
        score,
        reason=f"{sum(sizes):,} of {counted(total, 'token')} wasted: {whys}",
        evidence=tuple(evidence) if score < 0.5 else (),
        parts=parts,
    )


def _is_repeated(waste: _Waste, found: list[_Waste]) -> bool:
    return any(other.kind == "repeated_call" and other.span == waste.span for other in found)


def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def _idle_sentences(trace: Trace) -> Iterator[tuple[int, _Waste]]:
    """Filler, and sentences that were written before in the same words."""
    first: dict[tuple[str, ...], int] = {}
    for index, step in enumerate(trace.steps):
        for sentence in () if _is_too_long(step) else sentences_of(step.prose):
            text = sentence.text.lower()
            lead = _LEAD.match(text)
            tokens = _TOKEN.findall(text, lead.end() if lead else 0)
            words = tuple(token for token in tokens if token not in _PUNCTUATION)
            if sentence.role == Role.FILLER:
                if any(map(str.isalpha, text)) or text == step.text.strip():
                    yield index, _Waste("filler", sentence.span, "filler")
            elif words in first:
                yield index, _Waste("repeated", sentence.span, f"repeats {place(first[words])}")
            elif len(words) >= _MIN_REPEAT_TOKENS and not sentence.is_bare:
                first[words] = index
        if step.replies:  # a user may ask for the same thing again
            first.clear()


def _repeated_calls(trace: Trace) -> Iterator[tuple[int, _Waste]]:
    """The same call with the same result, when nothing can have changed in between."""
    made: dict[tuple[str, str, str], int] = {}
    for index, step in enumerate(trace.steps):
        for call in step.calls:
            if call.result is None or _is_waiting(call):
                continue
            key = (*identity(call), call.result.text)
            if key in made:
                why = f"{call.name} gave the same result in {place(made[key])}"
                yield index, _Waste("repeated_call", call.span, why)
            elif only_reads(call):
                made[key] = index
            else:
                made = {key: index}
        if step.replies:
            made = {}


def _is_waiting(call: ToolCall) -> bool:
    failure, text = failure_of(call), call.result.text if call.result else ""
    is_passing = failure is not None and failure.cause is Cause.PASSING
    return is_passing or (len(text) < _SHORT_RESULT and _UNDER_WAY.search(text) is not None)


def _unused_results(trace: Trace) -> Iterator[tuple[int, _Waste]]:
    """A look-up of which nothing new appears in any later step.

    It counts half, since a result can settle a yes or no, or rule something out, unquoted.
    """
    if trace.is_open or not any(step.calls for step in trace.steps):
        return
    written = [keys_in(step.text) for step in trace.steps]
    last_use = {key: index for index, keys in enumerate(written) for key in keys}
    known = set(keys_in(trace.problem))
    for index, step in enumerate(trace.steps[:-1]):
        known |= written[index]
        for call in step.calls:
            if call.result is None or not only_reads(call) or failure_of(call) or _is_waiting(call):
                continue
            news = read_document(call.result.text).index.keys() - known
            if news and not any(last_use.get(key, index) > index for key in news):
                why = f"no later step uses the result of {call.name}"
                yield index, _Waste("unused_result", call.span, why, weight=0.5)


def _after_the_answer(trace: Trace) -> Iterator[tuple[int, _Waste]]:
    """Steps after an answer that then stood. One more statement of it, at the end, is free."""
    start = 0
    for index, step in enumerate(trace.steps):
        if step.replies or index == len(trace.steps) - 1:
            yield from _after_the_answer_in(trace.steps, range(start, index + 1))
            start = index + 1


def _after_the_answer_in(steps: Sequence[Step], turn: range) -> Iterator[tuple[int, _Waste]]:
    answer, given_in, last_given = None, turn.stop, turn.stop
    for index in turn:
        step = steps[index]
        stated = None if step.calls else marked_answer(step.prose)
        changes_things = not all(map(only_reads, step.calls))
        if stated is not None:
            tokens = [token for token in _TOKEN.findall(stated.lower()) if token not in "$*"]
            if tokens != answer:
                answer, given_in = tokens, index
            last_given = index
        elif changes_things or step.speaker != steps[index - 1].speaker or _retracts(step):
            answer, given_in = None, turn.stop
    for index in range(given_in + 1, turn.stop):
        if index != last_given or index != turn.stop - 1:
            why = f"the answer was given in {place(given_in)}"
            yield index, _Waste("after_answer", (0, len(steps[index].text)), why)


def _retracts(step: Step) -> bool:
    return sentences.corrects(step.prose) and not sentences.checks(step.prose)


class EfficiencyConfig(ScorerConfig):
    """`efficiency`."""

    def build(self, context: BuildContext) -> Efficiency:
        return Efficiency()
