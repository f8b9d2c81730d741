"""The `pairs` job: which traces or steps of a problem are preferred to which, as TRL's rows.

Candidates are ranked as in a search. Pairing by confidence follows RLSF (arXiv 2507.21931), as its
first author's library pairs decodings: a trace is preferred to any less confident one, if its own
confidence is at least 0.9. There, confidence is computed on the answer's tokens and is 0 without an
answer. Here it is read from the row, and a trace without one is left out.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, permutations
from typing import Any, NamedTuple

from misstep.core import (
    InputError,
    Listener,
    ScoredTrace,
    Status,
    UsageError,
    describe_step,
    prompt_key,
    setting,
)
from misstep.data.containers import suffix_of
from misstep.data.layouts import LayoutError
from misstep.data.runner import (
    Run,
    check_outputs,
    destination,
    group_by,
    passages_of,
    prompt_of,
    stream_sink,
)
from misstep.data.stored import BLANK_LINE, is_searched, read_results
from misstep.models import turns_of, with_passages
from misstep.search import is_idle, rank_traces
from misstep.training.pairs.candidates import (
    Candidate,
    Row,
    at_most,
    confidence_in,
    exchanges,
    forks,
    from_scored,
    from_searched,
    prompt_before,
    tools_cell,
    was_chat,
    written,
)
from misstep.training.pairs.config import PairsConfig

Bounds = tuple[float, float]

MAX_CANDIDATES = 1024
"""Every two candidates are compared, so of more than these a sample is taken."""
UNFINISHED = ("trace", "that did not finish")
_MARGIN = 0.1
_MIN_CONFIDENCE = 0.9


@dataclass(frozen=True, slots=True)
class Standing:
    """A candidate's number as the chosen side and as the rejected one. None rules a side out."""

    as_chosen: float | None
    as_rejected: float | None
    correct: bool | None = None


def _trace_standing(candidate: Candidate, bounds: Bounds) -> Standing:
    return _standing(candidate.scored, candidate.correct, bounds)


def _step_standing(candidate: Candidate, index: int, bounds: Bounds) -> Standing:
    """A step's standing, by its own score. The steps before it count as given."""
    scored = candidate.scored
    step, trace, earlier = scored.steps[index], scored.trace, candidate.texts[:index]
    told = "".join(turn.given for turn in turns_of(trace)[: index + 1]) + trace.problem
    given = "\n".join([told, *earlier])
    alone = ScoredTrace(trace=replace(trace, problem=given), steps=(step,), score=step.score)
    standing = _standing(alone, candidate.correct, bounds)
    if trace.steps[index].calls and step.status == Status.OK and step.text not in earlier:
        return replace(standing, as_chosen=step.score)  # the numbers in a call are no trivial sum
    so_far = replace(scored, trace=replace(trace, problem=told), steps=scored.steps[: index + 1])
    if step.status != Status.OK or is_idle(so_far):
        return replace(standing, as_chosen=None)
    return standing


def _standing(scored: ScoredTrace, correct: bool | None, bounds: Bounds) -> Standing:
    """A trace's standing, by its rank in a search.

    A score that a search borrows or makes up, for want of one, shows no preference. Nor does a
    trace with a fault win by its score, since padding raises a mean.
    """
    (rank,) = rank_traces([scored], bounds)
    has_fault = scored.first_uncorrected_error is not None
    if not rank.is_verified:
        return Standing(None, bounds[0] if has_fault else None, correct)
    wins = rank.is_earned and not has_fault
    return Standing(rank.score if wins else None, None if rank.is_borrowed else rank.score, correct)


def _merged(copies: Sequence[Standing]) -> Standing:
    """The standing of a text that was scored often: it wins by its worst, and loses by its best."""
    lows = [copy.as_chosen for copy in copies if copy.as_chosen is not None]
    highs = [copy.as_rejected for copy in copies if copy.as_rejected is not None]
    outcomes = {copy.correct for copy in copies} - {None}
    return Standing(
        min(lows) if len(lows) == len(copies) else None,
        max(highs, default=None),
        outcomes.pop() if len(outcomes) == 1 else None,
    )


class RankedCandidate(NamedTuple):
    """A candidate and its standing."""

    candidate: Candidate
    standing: Standing


class Pair(NamedTuple):
    chosen: RankedCandidate
    rejected: RankedCandidate
    step: int | None
    """The index of the step that is compared, if one is."""
    decided_by: str


@dataclass(slots=True)
class PairCounts:
    bad_rows: int = 0
    problems: int = 0
    paired_problems: int = 0
    pairs: Counter[str] = field(default_factory=Counter)
    """By what decided them."""
    against_scores: int = 0
    """Pairs that `correct` decided and that scores alone would have turned round."""
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By a noun and the reason."""


def _decider(chosen: Standing, rejected: Standing, config: PairsConfig) -> str | None:
    """What prefers the first to the second, if anything: `correct`, `score` or `confidence`."""
    if config.reads_answers:
        if chosen.correct and rejected.correct is False:
            return "correct"
        if chosen.correct is False or (rejected.correct and not chosen.correct):
            return None
    if config.rank_by == "correct" or not _leads(chosen, rejected, config):
        return None
    return "confidence" if config.rank_by == "confidence" else "score"


def _leads(one: Standing, other: Standing, config: PairsConfig) -> bool:
    if one.as_chosen is None or other.as_rejected is None:
        return False
    margin = _MARGIN
    if config.rank_by == "confidence":
        margin = 0.0
        least = _MIN_CONFIDENCE if config.min_confidence is None else config.min_confidence
        if one.as_chosen < least:
            return False
    margin = margin if config.margin is None else config.margin
    gap = one.as_chosen - other.as_rejected
    return gap > 0 and (gap >= margin or math.isclose(gap, margin))  # 0.7 - 0.6 < 0.1


def _pair_up(
    candidates: Sequence[Candidate],
    key: str,
    config: PairsConfig,
    bounds: Bounds,
    counts: PairCounts,
) -> list[Pair]:
    """The pairs of one problem. The order of `candidates` changes nothing."""
    ordered = sorted(candidates, key=lambda c: (c.texts, c.written.text, str(c.scored.trace.id)))
    found: list[Pair] = []
    has_sides = False
    comparisons: Iterable[tuple[int | None, list[RankedCandidate]]]
    if config.level == "step":
        comparisons = _next_steps(ordered, config, bounds)
    else:
        comparisons = [(None, _whole_traces(ordered, config, bounds, counts))]
    for step, sides in comparisons:
        has_sides |= len(sides) > 1
        if (extra := len(sides) - MAX_CANDIDATES) > 0:
            counts.left_out[config.level, f"over the limit of {MAX_CANDIDATES:,} rivals"] += extra
            sides = at_most(MAX_CANDIDATES, sides, seed=config.seed, problem_key=key)
        for one, other in permutations(sides, 2):
            if decider := _decider(one.standing, other.standing, config):
                found.append(Pair(one, other, step, decider))
    kept = at_most(config.pairs_per_problem, found, seed=config.seed, problem_key=key)
    counts.problems += 1
    counts.paired_problems += bool(kept)
    counts.pairs.update(pair.decided_by for pair in kept)
    if config.reads_scores:
        counts.against_scores += sum(
            _leads(pair.rejected.standing, pair.chosen.standing, config) for pair in kept
        )
    counts.left_out["pair", f"over {setting('pairs_per_problem')}"] += len(found) - len(kept)
    if not kept:
        alone = "with no fork" if config.level == "step" else "without two traces to compare"
        counts.left_out["problem", "with no clear preference" if has_sides else alone] += 1
    return kept


def _next_steps(
    candidates: Sequence[Candidate], config: PairsConfig, bounds: Bounds
) -> Iterator[tuple[int, list[RankedCandidate]]]:
    is_graded = config.reads_answers and any(one.correct is not None for one in candidates)
    for index, branches in _forks(candidates):
        sides = []
        for branch in branches:
            standing = _merged([_step_standing(one, index, bounds) for one in branch])
            if any(len(one.scored.steps) > index + 1 for one in branch):
                # An answer says nothing sure of the steps before the last.
                standing = replace(standing, correct=None)
            right = next((one for one in branch if one.correct), None) if is_graded else None
            if is_graded and right is None:
                # Right arithmetic on the wrong quantities passes the checks.
                standing = replace(standing, as_chosen=None)
            if branch[0].scored.steps[index].text.strip():
                sides.append(RankedCandidate(right or branch[0], standing))
        yield index, sides


def _forks(candidates: Sequence[Candidate]) -> Iterator[tuple[int, list[list[Candidate]]]]:
    """The places where steps differ. Turns that follow different results are not compared."""
    if not any(one.scored.trace.is_agent_run for one in candidates):
        return forks(candidates, lambda one: map(_words, one.texts))
    found = forks(candidates, lambda one: exchanges(one.scored.trace))
    return ((place // 2, branches) for place, branches in found if place % 2)


def _whole_traces(
    candidates: Sequence[Candidate], config: PairsConfig, bounds: Bounds, counts: PairCounts
) -> list[RankedCandidate]:
    copies = defaultdict(list)
    for candidate in candidates:
        if candidate.is_finished:
            copies[_words(candidate.written.text)].append(candidate)
        else:
            counts.left_out[UNFINISHED] += 1
    counts.left_out["trace", "with the text of another"] += sum(len(c) - 1 for c in copies.values())
    return [
        RankedCandidate(same[0], _merged([_whole_standing(one, config, bounds) for one in same]))
        for same in copies.values()
    ]


def _whole_standing(candidate: Candidate, config: PairsConfig, bounds: Bounds) -> Standing:
    if config.confidence_column is None:
        return _trace_standing(candidate, bounds)
    return Standing(candidate.confidence, candidate.confidence)


def _words(text: str) -> str:
    """The text without its spacing, which alone makes no other text."""
    return " ".join(text.split())


def pair_row(pair: Pair, *, as_chat: bool, lists_passages: bool) -> dict[str, Any]:
    """A pair in TRL's preference layout. No column is ever null, so each keeps its type."""
    chosen, rejected, step = pair.chosen.candidate, pair.rejected.candidate, pair.step
    trace = chosen.scored.trace
    if trace.is_agent_run and step is not None:
        return {
            "prompt": prompt_before(trace, step),
            "chosen": [written(trace.steps[step], step)],
            "rejected": [written(rejected.scored.trace.steps[step], step)],
            "tools": tools_cell(trace),
            **_origin(pair),
        }
    if step is None:
        shared, replies = "", (chosen.written.text, rejected.written.text)
        steps = (chosen.texts, rejected.texts)
    else:
        shared = chosen.written.text[: chosen.written.starts[step]]
        replies = (chosen.texts[step], rejected.texts[step])
        steps = (chosen.texts[: step + 1], [*chosen.texts[:step], replies[1]])
    turns = [*((turn.role, turn.text) for turn in trace.context), ("user", with_passages(trace))]
    prompt: object
    sides: list[object]
    if as_chat:
        # A chat template would end the turn after shared steps in the prompt, so they open both
        # replies instead. In DPO's loss their log-probabilities cancel.
        prompt = [{"role": role, "content": text} for role, text in turns]
        sides = [[{"role": "assistant", "content": shared + reply}] for reply in replies]
    else:
        prompt, sides = "".join(text + BLANK_LINE for _, text in turns) + shared, list(replies)
    return {
        "prompt": prompt,
        "chosen": sides[0],
        "rejected": sides[1],
        **_origin(pair),
        **({"passages": list(trace.passages)} if lists_passages else {}),
        "problem": trace.problem,
        "chosen_steps": steps[0],
        "rejected_steps": steps[1],
    }


def _origin(pair: Pair) -> dict[str, str]:
    return {
        "decided_by": pair.decided_by,
        "fault": _fault(pair.rejected.candidate, pair.step),
        "chosen_id": str(pair.chosen.candidate.scored.trace.id),
        "rejected_id": str(pair.rejected.candidate.scored.trace.id),
    }


def _fault(rejected: Candidate, step: int | None) -> str:
    index = rejected.scored.first_uncorrected_error if step is None else step
    if index is None or rejected.scored.steps[index].status not in (Status.FAULT, Status.CORRECTED):
        return ""
    return describe_step(index, Status.FAULT, rejected.scored.steps[index].reason, None)


class PairsJob:
    """`misstep pairs`, with its output checked. Rows wait on disk until their problem is whole."""

    def __init__(self, config: PairsConfig, listener: Listener) -> None:
        self.output = destination(config.output)
        self._run = Run(config.results, out=self.output, listener=listener)
        check_outputs({setting("output"): self.output}, protected=self._run.files)
        self.config, self.counts = config, PairCounts()
        self._bounds = (0.0, 1.0)
        """No file records its scorer's range, so this grows to hold every score."""
        self._first_scored: tuple[str, list[Any]] | None = None
        self._has_chat = self._has_passages = self._has_answers = self._has_column = False
        self._has_rows = self._has_runs = False
        self._no_column = ""

    def run(self) -> PairCounts:
        rows = chain.from_iterable(map(read_results, self._run.files))
        with stream_sink(None, keep=False) as sink:
            self._run.write(self._pairs(self._run.listener.tracking(rows)), sink)
        return self.counts

    def _pairs(self, rows: Iterable[tuple[str, Row]]) -> Iterator[dict[str, Any]]:
        """The rows of the pairs. Problems come in the order of their first rows."""
        with group_by(self._admitted(rows), _pair_key) as groups:
            config = self.config
            as_chat = self._has_chat if config.format == "auto" else config.format == "chat"
            for key, size, members in groups:
                own = (row for _, row in members)
                first = next(own)
                if self._has_runs and not first.get("is_agent_run"):
                    self.counts.left_out["row", "to pair apart from the runs"] += size
                    continue
                candidates = [one for row in chain([first], own) for one in self._candidates(row)]
                for pair in _pair_up(candidates, str(key), config, self._bounds, self.counts):
                    yield pair_row(pair, as_chat=as_chat, lists_passages=self._has_passages)

    def _admitted(self, rows: Iterable[tuple[str, Row]]) -> Iterator[Row]:
        for place, row in rows:
            if "error" in row:
                self._report(row["error"])
            elif self._admits(place, row):
                self._has_rows = True
                if row.get("is_agent_run"):
                    self._check_run(place)
                    self._has_runs = True
                yield row
        if self._no_column and not self._has_column:
            raise UsageError(self._no_column)
        if self.config.rank_by == "correct" and self._has_rows and not self._has_answers:
            raise UsageError(
                "cannot pair by correctness: no row has a reference answer; "
                f"score or search again with {setting('answer_column')}"
            )

    def _admits(self, place: str, row: Row) -> bool:
        if not row["problem"].strip():
            self.counts.left_out["row", "without a problem"] += 1
            return False
        if not is_searched(row) and not any(step["text"].strip() for step in row["steps"]):
            self.counts.left_out["row", "without steps"] += 1
            return False
        if self.config.rank_by == "confidence" and not self._has_confidence(place, row):
            return False
        if self.config.reads_scores:
            self._see_scores(place, row)
        self._has_chat |= was_chat(row)
        self._has_passages |= bool(passages_of(row))
        self._has_answers |= "correct" in row
        return True

    def _check_run(self, place: str) -> None:
        if self.config.level != "step":
            raise UsageError(
                f"{place} is an agent's run, and DPO on whole runs would train the policy to write "
                "its tools' results and the user's turns; pair its turns with "
                + setting("level", "step")
            )
        if self.config.format == "text":
            raise UsageError(
                f"{place} is an agent's run, which needs messages; use {setting('format', 'chat')}"
            )
        if self.output is not None and suffix_of(self.output) == ".parquet":
            raise UsageError(
                f"{place} is an agent's run, and only JSON keeps the arguments of each call as "
                "they are; end the output's name in .jsonl"
            )

    def _has_confidence(self, place: str, row: Row) -> bool:
        if is_searched(row):
            raise UsageError(
                f"{place}: a search has no confidence for each trace; "
                f"use {setting('rank_by', 'score')}"
            )
        column = self.config.confidence_column
        try:
            confidence = row["score"] if column is None else confidence_in(row, column)
            self._has_column = True
        except LayoutError as error:
            confidence, self._no_column = None, self._no_column or f"{place}: {error}"
        except InputError as error:
            self._has_column = True
            self._report(f"{place}: {error}")
            return False
        if confidence is None:
            self.counts.left_out["row", "without a confidence"] += 1
        elif not 0 <= confidence <= 1:
            raise UsageError(
                f"{place}: the score {confidence:g} is not a confidence from 0 to 1; "
                f"use {setting('rank_by', 'score')}, or name a {setting('confidence_column')}"
            )
        return confidence is not None

    def _see_scores(self, place: str, row: Row) -> None:
        settings = row["searched_by" if is_searched(row) else "scored_by"]
        steps = row["tree" if is_searched(row) else "steps"]
        scores = [score for one in (row, *steps) if (score := one.get("score")) is not None]
        if not scores:
            return
        self._bounds = min(self._bounds[0], *scores), max(self._bounds[1], *scores)
        own = [settings.get(name) for name in ("scorer", "aggregate", "weights", "threshold")]
        first, expected = self._first_scored = self._first_scored or (place, own)
        if own != expected:
            raise UsageError(
                f"{place} was scored in another way than {first}, so their scores cannot be "
                "compared; score them again together, or pair each file alone"
            )

    def _candidates(self, row: Row) -> list[Candidate]:
        if is_searched(row):
            cut = sum(node["state"] == "cut_off" for node in row["tree"])
            self.counts.left_out["step", "cut off"] += cut
            return list(from_searched(row, grades=self.config.reads_answers))
        candidate, column = from_scored(row), self.config.confidence_column
        if column is not None:
            candidate = replace(candidate, confidence=confidence_in(row, column))
        return [candidate]

    def _report(self, message: str) -> None:
        self.counts.bad_rows += 1
        self._run.listener.warn(message)


def _pair_key(row: Row, position: int) -> str:
    """A row's group. Runs need other columns and trainers, so they are kept from plain replies."""
    prompt = prompt_of(row)
    return prompt_key(prompt, "run") if prompt.is_agent_run else prompt_key(prompt)
