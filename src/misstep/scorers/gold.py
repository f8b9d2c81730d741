"""`gold`: each step's similarity to the step of a gold trace that it stands for.

Steps are matched to gold steps in order, so that the total similarity is highest. That is Needleman
and Wunsch's alignment with two more moves, two steps for one and one for two, as in Gale and
Church's alignment of sentences.

A missing gold step has no step of its own to score. So that a gap cannot pay, the step next to the
gap gets 0, which settles the minimum and the product, and the mean is held to what it would be with
a 0 for each missing step.
"""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from rapidfuzz.distance import Indel, Levenshtein
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics.bleu import BLEU

from misstep.core import (
    Abstention,
    BaseScorer,
    Evidence,
    ScorerError,
    ScorerInfo,
    Step,
    Tool,
    Trace,
    Verdict,
    counted,
    on_trace,
    printable,
)
from misstep.data.layouts import react_calls, tagged_calls, with_json_arguments
from misstep.scorers.config import BuildContext, ScorerConfig

MAX_CHARS = 100_000
"""The limit on a trace, and on its gold trace."""
MAX_PAIRS = 20_000
"""The limit on steps times gold steps."""

_FAULT_BELOW = 0.5
_REASON_CHARS, _EVIDENCE_CHARS = 100, 1_000
_NO_GOLD = "there is no gold trace to compare with; give its steps in a column named gold_steps"
_TOO_LONG = Verdict(
    None,
    abstention=Abstention.TOO_LONG,
    reason=f"too long: gold compares at most {MAX_PAIRS:,} pairs of steps, and {MAX_CHARS:,} "
    "characters on each side",
)


_OPENING = re.compile(r"(?<![\w.:/-])([A-Za-z_][\w.:/-]{0,127})\(\s{0,80}")
_CLOSING = re.compile(r"\s{0,80}\)")
_LINE_END = re.compile(r"\)[. \t\r]{0,8}$", re.MULTILINE)
_DECODER = json.JSONDecoder(strict=False)
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


# The libraries' own tokenisers are not used. ROUGE's keeps only a to z and digits, so `3 + 4` would
# equal `3 - 4`, and Russian would equal nothing; some of BLEU's download a model.
# Thai, Lao, Myanmar, Khmer, kana and Han put no space between words, so each sign is a token.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_TOKEN = re.compile(rf"\d++(?:[.,]\d++)*+|[^\W\d_{_UNSPACED}]++|\S")
# A step's own number, and the calculator notes in GSM8K's solutions.
_NOT_CONTENT = re.compile(
    r"\A\W{0,6}step ?\d{1,6}[*:.)]{1,3}|<<[-+*/().,\d ]{1,80}=[^<>]{1,40}>>", re.I
)
_RIGHT_TOOL, _LIKE_ARGUMENTS = 0.25, 0.2
"""Together below the threshold: one wrong digit in one of its calls makes a step wrong."""

_unigrams = RougeScorer(["rouge1"], tokenizer=SimpleNamespace(tokenize=str.split))
_bleu = BLEU(tokenize="none", effective_order=True)


_GAP_COST = 0.1
"""Without it an open trace would skip ahead to any gold step that fits a little better."""
_JOINING_GAIN = 0.05
"""Two steps joined must fit better by this than either alone, or a gap could hide in a join."""
_MERGED_SHARE = 2 / 3
"""Of the tokens that set each of two gold steps apart, a step that merges them has this many."""


class CanonicalCall(NamedTuple):
    """A tool call in a form that ignores how it was spelt. A gold step has calls only as text."""

    name: str
    arguments: str

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


def calls_of(
    step: Step, tools: Collection[str], offered: Sequence[Tool] = ()
) -> tuple[CanonicalCall, ...]:
    """A step's calls, sorted since they have no order. `tools` are names known to be tools."""
    written = step.calls or tagged_calls(step.text) or react_calls(step.text)
    marked = [with_json_arguments(call, offered) for call in written]
    found = [(call.name, call.arguments) for call in marked] or _written(step.text, tools)
    return tuple(sorted(CanonicalCall(name, _canonical(arguments)) for name, arguments in found))


def _written(text: str, tools: Collection[str]) -> Iterator[tuple[str, str]]:
    """`name({…})` with a JSON object anywhere, or a known tool with any arguments on a new line."""
    position, last_end = 0, max((end.start() for end in _LINE_END.finditer(text)), default=-1)
    while opening := _OPENING.search(text, position):
        name, start = opening[1], opening.end()
        end = _object_end(text, start)
        starts_line = text[opening.start() - 1 : opening.start()] in ("", "\n")
        if end is None and name in tools and starts_line and start <= last_end:
            end = next(_LINE_END.finditer(text, start)).start()
        if end is not None:
            yield name, text[start:end]
        position = end or start


def _object_end(text: str, start: int) -> int | None:
    if text.startswith("{", start):
        with suppress(*_UNREADABLE):
            _, end = _DECODER.raw_decode(text, start)
            return end if _CLOSING.match(text, end) else None
    return None


def _canonical(arguments: str) -> str:
    for read in (_DECODER.decode, _python_arguments):
        with suppress(*_UNREADABLE):
            value = _whole_numbers(read(arguments))
            if isinstance(value, str):
                return " ".join(value.split())
            return json.dumps(value, sort_keys=True, ensure_ascii=False)
    return " ".join(arguments.split())


def _python_arguments(arguments: str) -> Any:
    """`city='Paris', days=2`, or one literal. It is only parsed."""
    if "\\" in arguments:
        raise ValueError("Python's parser would warn of an unknown escape")
    match ast.parse(f"f({arguments})", mode="eval").body:
        case ast.Call(func=ast.Name(), args=[], keywords=keywords):
            return {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
        case ast.Call(func=ast.Name(), args=[only], keywords=[]):
            return ast.literal_eval(only)
    raise ValueError("the arguments have no names")


def _whole_numbers(value: Any) -> Any:
    """JSON does not tell 2.0 from 2."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True, slots=True)
class Comparable:
    """One step, or two in a row, made ready to compare."""

    text: str
    tokens: tuple[str, ...]
    calls: tuple[CanonicalCall, ...] = ()

    @classmethod
    def of(cls, text: str, calls: tuple[CanonicalCall, ...] = ()) -> "Comparable":
        text = " ".join(_NOT_CONTENT.sub("", unicodedata.normalize("NFC", text)).split())
        return cls(text, tuple(_TOKEN.findall(text.casefold())), calls)

    def __add__(self, other: "Comparable") -> "Comparable":
        calls = tuple(sorted(self.calls + other.calls))
        return Comparable(f"{self.text} {other.text}".strip(), self.tokens + other.tokens, calls)


def _edit(own: Comparable, gold: Comparable) -> float:
    return Levenshtein.normalized_similarity(own.text, gold.text)


def _overlap(own: Comparable, gold: Comparable) -> float:
    return float(_unigrams.score(" ".join(gold.tokens), " ".join(own.tokens))["rouge1"].fmeasure)


def _rouge(own: Comparable, gold: Comparable) -> float:
    """ROUGE-L's F1 is 2·LCS / (m + n), and so is this. rouge-score finds the LCS in pure Python."""
    return Indel.normalized_similarity(own.tokens, gold.tokens)


def _sentence_bleu(own: Comparable, gold: Comparable) -> float:
    return min(_bleu.sentence_score(" ".join(own.tokens), [" ".join(gold.tokens)]).score / 100, 1)


MEASURES: Mapping[str, Callable[[Comparable, Comparable], float]] = {
    "edit": _edit,
    "overlap": _overlap,
    "rouge": _rouge,
    "bleu": _sentence_bleu,
}


def similarity(own: Comparable, gold: Comparable, measure: str) -> float:
    """How alike two steps are, from 0 to 1. If either calls a tool, only the calls count."""
    if own.text == gold.text:
        return 1.0
    if not own.calls and not gold.calls:
        return MEASURES[measure](own, gold)
    made, wanted = unmatched_calls(own, gold)
    if not made and not wanted:
        return 1.0
    total = (len(own.calls) - len(made)) * (_RIGHT_TOOL + _LIKE_ARGUMENTS)
    for call in made:
        if other := next((one for one in wanted if one.name == call.name), None):
            wanted.remove(other)
            alike = MEASURES[measure](Comparable.of(call.arguments), Comparable.of(other.arguments))
            total += _RIGHT_TOOL + _LIKE_ARGUMENTS * alike
    return total / max(len(own.calls), len(gold.calls))


def unmatched_calls(
    own: Comparable, gold: Comparable
) -> tuple[list[CanonicalCall], list[CanonicalCall]]:
    """The calls that only the step makes, and those that only the gold step makes."""
    made, wanted = Counter(own.calls), Counter(gold.calls)
    return list((made - wanted).elements()), list((wanted - made).elements())


class StepMatch(NamedTuple):
    """Steps with their gold steps. With no `own` one is missing, and with no `gold`, extra."""

    own: range
    gold: range
    similarity: float = 0.0


def joined(pieces: Sequence[Comparable], which: range) -> Comparable:
    return sum((pieces[i] for i in which[1:]), pieces[which[0]])


def _holds_both(step: Comparable, first: Comparable, second: Comparable) -> bool:
    """A wordy step fits two terse gold steps better than one, even if it does the work of one."""
    if step.calls:
        return len(step.calls) > 1 or not (first.calls and second.calls)
    held, one, other = set(step.tokens), set(first.tokens), set(second.tokens)
    return all(len(own & held) >= _MERGED_SHARE * len(own) for own in (one - other, other - one))


def align(
    own: Sequence[Comparable],
    gold: Sequence[Comparable],
    compare: Callable[[Comparable, Comparable], float],
    *,
    is_open: bool,
) -> list[StepMatch]:
    """The best matching, in order. An open trace's missing last steps are left out."""

    @cache
    def link(steps: range, golds: range) -> StepMatch:
        return StepMatch(steps, golds, compare(joined(own, steps), joined(gold, golds)))

    def links_ending_at(i: int, j: int) -> Iterator[StepMatch]:
        step, gold_step = range(i - 1, i), range(j - 1, j)
        # Gaps come first, so that among equals they fall last: the repeat is the extra step.
        if i:
            yield StepMatch(step, range(j, j))
        if j:
            yield StepMatch(range(i, i), gold_step)
        if i and j:
            yield (single := link(step, gold_step))
            merges = j > 1 and _holds_both(own[i - 1], gold[j - 2], gold[j - 1])
            joins = [(range(i - 2, i), gold_step)] * (i > 1) + [(step, range(j - 2, j))] * merges
            for steps, golds in joins:
                alone = max(single.similarity, link(steps[:1], golds[:1]).similarity)
                least = min(alone + _JOINING_GAIN, (alone + 1) / 2)
                if alone < 1 and (both := link(steps, golds)).similarity >= least:
                    yield both

    best, last = {(0, 0): 0.0}, dict[tuple[int, int], StepMatch]()

    def best_with(one: StepMatch) -> float:
        size = len(one.own) + len(one.gold)
        gain = one.similarity * size / 2 if one.own and one.gold else -_GAP_COST
        return round(best[one.own.start, one.gold.start] + gain, 9)  # so that ties are ties

    for i in range(len(own) + 1):
        for j in range(i == 0, len(gold) + 1):
            last[i, j] = max(links_ending_at(i, j), key=best_with)
            best[i, j] = best_with(last[i, j])
    ends = [(len(own), j) for j in range(0 if is_open else len(gold), len(gold) + 1)]
    place, links = max(ends, key=best.__getitem__), []
    while place != (0, 0):
        links.append(last[place])
        place = last[place].own.start, last[place].gold.start
    return links[::-1]


class Gold(BaseScorer):
    """Each step's similarity to the gold step that it is aligned with."""

    def __init__(self, measure: str, name: str) -> None:
        self._measure = measure
        self.info = ScorerInfo(name, sees_later_steps=True, reads_references=True)

    def why_no_scores(self, trace: Trace) -> str | None:
        # A trace that comes without its reference may yet have a gold trace.
        if trace.reference is None or _gold_steps(trace):
            return None
        return f"scorer {self.info.name}{on_trace(trace)}: {_NO_GOLD}"

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        for trace in traces:
            if trace.reference is None:
                raise ScorerError(
                    f"scorer {self.info.name}{on_trace(trace)}: the trace came without a "
                    "reference, so there is no gold trace; `score` and `evaluate` pass one on"
                )
        return [self._score_one(trace) if trace.steps else [] for trace in traces]

    def _score_one(self, trace: Trace) -> list[Verdict]:
        sides = trace.steps, _gold_steps(trace)
        if not sides[1]:
            return [Verdict(None, reason=_NO_GOLD)] * len(trace.steps)
        longest = max(sum(len(step.text) for step in side) for side in sides)
        if longest > MAX_CHARS or len(sides[0]) * len(sides[1]) > MAX_PAIRS:
            return [_TOO_LONG] * len(trace.steps)
        offered = trace.tools or ()
        tools = {tool.name for tool in offered}
        tools |= {call.name for step in trace.steps for call in step.calls}
        own, gold = (
            [Comparable.of(s.text, calls_of(s, tools, offered)) for s in side] for side in sides
        )
        links = align(own, gold, partial(similarity, measure=self._measure), is_open=trace.is_open)
        verdicts = [
            self._matched(trace.steps[i], link, joined(own, link.own), joined(gold, link.gold))
            if link.gold
            else _extra(trace.steps[i])
            for link in links
            for i in link.own
        ]
        return _with_gaps(verdicts, [link for link in links if not link.own], trace, gold)

    def _matched(self, step: Step, link: StepMatch, own: Comparable, gold: Comparable) -> Verdict:
        parts = {name: similarity(own, gold, name) for name in MEASURES}
        which = _numbers("gold step", link.gold)
        if len(link.own) > 1:
            which += f", which is split over {_numbers('step', link.own)}"
        if link.similarity >= _FAULT_BELOW:
            return Verdict(link.similarity, reason=f"matches {which}", parts=parts)
        expected, found = _shown(gold), _shown(own)
        evidence = Evidence("different step", (0, len(step.text)), expected, found)
        if step.calls and gold.calls:
            made, wanted = unmatched_calls(own, gold)
            expected = _shown(replace(gold, calls=tuple(wanted))) if wanted else "no further call"
            names = {call.name for call in made}
            call = next((call for call in step.calls if call.name in names), step.calls[0])
            evidence = replace(evidence, span=call.span, expected=expected, tool=call.name)
        reason = f"differs from {which}: expected {printable(expected, _REASON_CHARS)}"
        return Verdict(link.similarity, reason=reason, evidence=(evidence,), parts=parts)


def _gold_steps(trace: Trace) -> list[Step]:
    texts = trace.reference.steps if trace.reference else None
    return [Step(text) for text in texts or () if text.strip()]


def _extra(step: Step) -> Verdict:
    found = printable(step.text, _EVIDENCE_CHARS)
    return Verdict(
        0.0,
        reason="extra step: the gold trace has none in its place",
        evidence=(Evidence("extra step", (0, len(step.text)), "no step", found),),
        parts=dict.fromkeys(MEASURES, 0.0),
    )


def _with_gaps(
    verdicts: list[Verdict], gaps: Sequence[StepMatch], trace: Trace, gold: Sequence[Comparable]
) -> list[Verdict]:
    count = len(verdicts)
    allowed = _total(verdicts) * count / (count + len(gaps))
    missing: dict[int, list[int]] = {}
    for gap in gaps:
        missing.setdefault(gap.own.start, []).append(gap.gold.start)
    for place, indices in missing.items():
        index, which = min(place, count - 1), _numbers("gold step", indices)
        edge = 0 if place < count else len(trace.steps[index].text)
        where = "before this step" if place < count else "at the end"
        reason = f"missing {which} {where}: {printable(_shown(gold[indices[0]]), _REASON_CHARS)}"
        evidence = [
            Evidence("missing step", (edge, edge), _shown(gold[i]), "no step") for i in indices
        ]
        verdicts[index] = replace(
            verdicts[index],
            score=0.0,
            reason=f"{reason}; {verdicts[index].reason}",
            evidence=(*evidence, *verdicts[index].evidence),
        )
    if not gaps or _total(verdicts) <= allowed:
        return verdicts
    share, note = allowed / _total(verdicts), f"lowered for {counted(len(gaps), 'missing step')}"
    return [
        replace(one, score=one.score * share, reason=f"{one.reason}; {note}") if one.score else one
        for one in verdicts
    ]


def _total(verdicts: Sequence[Verdict]) -> float:
    return sum(verdict.score or 0.0 for verdict in verdicts)


def _numbers(noun: str, indices: Sequence[int]) -> str:
    first, last = indices[0] + 1, indices[-1] + 1
    joint = "and" if len(indices) == 2 else "to"
    return f"{noun} {first}" if first == last else f"{noun}s {first} {joint} {last}"


def _shown(piece: Comparable) -> str:
    return printable(", ".join(map(str, piece.calls)) or piece.text, _EVIDENCE_CHARS)


class GoldConfig(ScorerConfig):
    """`gold`."""

    measure: Literal["edit", "overlap", "rouge", "bleu"] = "rouge"
    """The similarity that aligns and scores the steps: `edit`, `overlap`, `rouge` or `bleu`."""

    def build(self, context: BuildContext) -> Gold:
        return Gold(self.measure, "gold" + f",measure={self.measure}" * (self.measure != "rouge"))
