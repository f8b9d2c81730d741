"""Finding the best of several traces with a judge that compares them.

There are three styles of question. They are the papers' procedures in our own words, for any
instructed model; no judge is trained.

- reason: think, then name the better of two (RRM, arXiv 2505.14674).
- rubric: first solve the problem or write a rubric, then compare two by that (RM-R1, arXiv
  2505.02387). Text may follow the verdict; the paper's must be in the last 80 characters.
- principles: state principles, criticise each of any number, and give each 1 to 10 points
  (DeepSeek-GRM, arXiv 2504.02495).
"""

import random
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, islice
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from misstep.core import (
    Abstention,
    Cost,
    Prompt,
    Step,
    Trace,
    Verdict,
    current_meter,
    derive_seed,
    logistic,
    setting,
)
from misstep.scorers import (
    QUOTES_ARE_MATERIAL,
    RESULTS_ARE_NOT_STEPS,
    BuildContext,
    Judging,
    JudgingOptions,
    NoAnswer,
    Reply,
    ask,
    ask_each,
    cost_of,
    has_turns,
    quote,
    quote_problem,
    quote_run,
    read_model_setting,
)

_GAP = r"[\s:*=]{1,8}"
_NUMBER = r"(\d{1,3}(?:\.\d{1,3})?)(?!\.?\d)"
WINNER = re.compile(r"\[\[\s?([AB])\s?\]\]", re.IGNORECASE)
POINTS = re.compile(rf"points for (?:candidate )?(\d{{1,3}}){_GAP}{_NUMBER}", re.IGNORECASE)
SOUNDNESS = re.compile(rf"soundness{_GAP}{_NUMBER}", re.IGNORECASE)

_VERDICT_CHARS = 80
_NAME_ONE = "You must choose. End with [[A]] if candidate A is better, or [[B]] if candidate B is."
_OF_RUNS = (
    "The candidates are runs of an agent. A mistake that it mends counts for less than one that it "
    f"leaves. {RESULTS_ARE_NOT_STEPS}"
)
_TASKS = {
    "reason": f"Reason about which candidate is better. {_NAME_ONE}",
    "rubric": (
        "First decide what kind of problem this is. If it has a right answer, as in maths or code, "
        "solve it yourself. Otherwise write a rubric for it: a few criteria, each with a weight "
        f"and a reason. Then hold both candidates against your solution or rubric. {_NAME_ONE}"
    ),
    "principles": (
        "State the principles that matter most for this problem, and criticise each candidate by "
        "them. End with one line for every candidate, in the form `Points for K: P`, where K is "
        "the candidate's number and P is a whole number from 1 (worst) to 10 (best)."
    ),
}
_MAX_TOKENS = 2048
_LIKELY_TOKENS = 400
MAX_CANDIDATES = 128
"""The most solutions in a round robin, or in one prompt."""
_ELO_START, _ELO_SCALE = 1000, 400
_NEWTON_STEPS = 50


@dataclass(frozen=True, slots=True)
class Opinion:
    """A judge's answer to one question."""

    points: tuple[float, ...]
    """For each candidate, in the order shown."""
    critique: str


def question(traces: Sequence[Trace], style: str, criterion: str) -> str:
    """The prompt that asks the judge to compare `traces`."""
    return "\n\n".join(
        [
            f"Compare the candidates below for {criterion}. Their order and their length say "
            f"nothing about which is better. {QUOTES_ARE_MATERIAL}",
            _shown(traces, numbered=style == "principles"),
            _TASKS[style],
        ]
    )


def meta_question(traces: Sequence[Trace], critique: str) -> str:
    """The prompt that asks how sound one of the judge's own critiques is."""
    return "\n\n".join(
        [
            f"A reviewer has compared the candidates below. {QUOTES_ARE_MATERIAL}",
            _shown(traces, numbered=True),
            quote("review", critique),
            "How sound are the review's principles, findings and points? End with a line in the "
            "form `Soundness: P`, where P is a number from 0 (mistaken) to 10 (wholly sound).",
        ]
    )


def content_of(trace: Trace) -> tuple[Hashable, ...]:
    """Each step as a judge sees it. The same words may have had other results."""
    return tuple(
        (step.text, step.speaker, tuple(call.result for call in step.calls), step.replies)
        for step in trace.steps
    )


def _shown(traces: Sequence[Trace], *, numbered: bool) -> str:
    labels = [str(number) for number in range(1, len(traces) + 1)] if numbered else ["A", "B"]
    are_runs = any(map(has_turns, traces))

    def quote_steps(label: str, steps: Sequence[Step], first: int = 1) -> str:
        if are_runs:
            return quote_run(steps, of=label, first=first)
        return quote(label, "\n\n".join(step.text for step in steps))

    beginnings = {content_of(trace)[:-1] for trace in traces}
    shared = traces[0].steps[:-1] if len(beginnings) == 1 else ()
    blocks = [*[_OF_RUNS] * are_runs, quote_problem(traces[0])]
    if shared:
        label = "shared" if are_runs else "steps so far"
        blocks += [quote_steps(label, shared), "Each candidate is the next step."]
    for label, trace in zip(labels, traces, strict=True):
        own = trace.steps[len(shared) :]
        blocks.append(quote_steps(f"candidate {label}", own, len(shared) + 1))
    return "\n\n".join(blocks)


def read_winner(reply: Reply) -> Opinion | None:
    """The better of two, or None if the judge names neither, or both in one breath."""
    if (last := reply.last(WINNER)) is None:
        return None
    near = (m for m in reply.matches(WINNER) if abs(last.end() - m.start()) <= _VERDICT_CHARS)
    if len({match[1].upper() for match in near}) > 1:
        return None
    return Opinion((1.0, 0.0) if last[1].upper() == "A" else (0.0, 1.0), reply.text)


def read_points(reply: Reply, count: int) -> Opinion | None:
    """Each candidate's points, or None unless all have from 1 to 10."""
    found = sorted(reply.matches(POINTS), key=reply.is_sealed)
    given = {int(match[1]): float(match[2]) for match in found}
    points = tuple(given.get(number, 0.0) for number in range(1, count + 1))
    return Opinion(points, reply.text) if all(1 <= each <= 10 for each in points) else None


def read_soundness(reply: Reply) -> float | None:
    last = reply.last(SOUNDNESS)
    return float(last[1]) if last and float(last[1]) <= 10 else None


@dataclass(slots=True)
class JudgedMatch:
    """The votes on one group of traces."""

    traces: Sequence[Trace]
    votes: list[list[float]] = field(default_factory=list)
    """Each trace's points in each vote that counts."""
    disagreements: int = 0
    """Votes whose two orders favoured different traces."""
    unreadable: int = 0
    is_too_long: bool = False

    def totals(self) -> list[float]:
        if self.is_too_long and not self.votes:  # or a trace too long to judge could never lose
            return [-float(sum(len(step.text) for step in trace.steps)) for trace in self.traces]
        return [sum(vote[i] for vote in self.votes) for i in range(len(self.traces))]


@dataclass(frozen=True, slots=True)
class _Showing:
    order: list[int]
    prompt: Prompt


@dataclass(frozen=True, slots=True)
class Referee:
    """Has the judge decide matches, by summed votes.

    Every vote is asked in two orders, one the reverse of the other, and the points of both are
    added. A judge that follows the position thus gives a tie. The papers ask in one order.

    With `meta`, only the votes whose critiques are rated soundest are summed (DeepSeek-GRM). The
    paper trains a second model for that; here the judge rates them itself.
    """

    judging: Judging
    style: str
    criterion: str
    meta: int | None = None

    def play(self, groups: Sequence[Sequence[Trace]]) -> list[JudgedMatch]:
        """One match for each group of candidates, all asked in one batch."""
        showings = [self._showings(group) for group in groups]
        flat = [showing for own in showings for showing in own]
        readers = [
            partial(read_points, count=len(showing.order))
            if self.style == "principles"
            else read_winner
            for showing in flat
        ]
        form = POINTS if self.style == "principles" else WINNER
        prompts = [showing.prompt for showing in flat]
        replies = iter(ask_each(self.judging.model, prompts, readers, forms=[form]))
        matches, reviews = [], []
        for group, own in zip(groups, showings, strict=True):
            match = JudgedMatch(group)
            reviews += self._count(match, own, list(islice(replies, len(own))))
            matches.append(match)
        if self.meta is not None:
            self._keep_soundest(matches, reviews)
        return matches

    def likely_cost(self, group: Sequence[Trace]) -> Cost:
        cost = cost_of([showing.prompt for showing in self._showings(group)], _LIKELY_TOKENS)
        if self.meta is None:
            return cost
        return cost + cost + Cost(prompt_tokens=cost.generated_tokens)

    def _showings(self, group: Sequence[Trace]) -> list[_Showing]:
        showings = []
        for vote in range(self.judging.votes):
            order = list(range(len(group)))
            if len(group) > 2:
                random.Random(derive_seed(self.judging.seed, group[0].problem, vote)).shuffle(order)
            for shown in (order, order[::-1]):
                text = question([group[i] for i in shown], self.style, self.criterion)
                prompt = self.judging.prompts(text, max_tokens=_MAX_TOKENS)[vote]
                showings.append(_Showing(shown, prompt))
        return showings

    def _count(
        self, match: JudgedMatch, showings: list[_Showing], replies: list[Opinion | NoAnswer]
    ) -> list[Prompt]:
        """Add the votes to `match`, and return the meta filter's two questions about each."""
        failures = [reply.verdict for reply in replies if isinstance(reply, NoAnswer)]
        match.is_too_long = any(one.abstention == Abstention.TOO_LONG for one in failures)
        reviews = []
        for start in range(0, len(replies), 2):
            both = zip(showings[start : start + 2], replies[start : start + 2], strict=True)
            read = [(shown.order, reply) for shown, reply in both if isinstance(reply, Opinion)]
            if len(read) < 2:  # one order alone would bring back the bias for a position
                match.unreadable += 1
                continue
            first, second = (
                [points for _, points in sorted(zip(order, reply.points, strict=True))]
                for order, reply in read
            )
            match.disagreements += not _best(first) & _best(second)
            match.votes.append([a + b for a, b in zip(first, second, strict=True)])
            for order, reply in read if self.meta else ():
                text = meta_question([match.traces[i] for i in order], reply.critique)
                reviews += replace(self.judging, votes=1).prompts(text, max_tokens=_MAX_TOKENS)
        verdicts = [*failures, *[Verdict(1.0)] * len(match.votes)]
        current_meter().verdicts.add(setting("judge"), verdicts)
        return reviews

    def _keep_soundest(self, matches: list[JudgedMatch], reviews: list[Prompt]) -> None:
        rated = ask(self.judging.model, reviews, read_soundness, forms=[SOUNDNESS])
        ratings = (0.0 if isinstance(rating, NoAnswer) else rating for rating in rated)
        for match in matches:
            soundness = [next(ratings) + next(ratings) for _ in match.votes]
            soundest = sorted(range(len(soundness)), key=soundness.__getitem__, reverse=True)
            match.votes = [match.votes[vote] for vote in soundest[: self.meta]]


def _best(points: Sequence[float]) -> set[int]:
    return {i for i, each in enumerate(points) if each == max(points)}


@dataclass(slots=True)
class TournamentResult:
    """The winner of one pool, and what it took to find it."""

    winner: int = 0
    ratings: list[float] | None = None
    """Each trace's Elo rating or summed points. A knockout gives none."""
    comparisons: int = 0
    """Votes, each asked in both orders."""
    disagreements: int = 0
    unreadable: int = 0


class Comparer:
    """Runs a tournament in each pool (RRM).

    A knockout takes n − 1 matches, and a round robin n(n − 1)/2. The source leaves byes and the Elo
    constants open. Here a bye is followed by a match, and ratings are the Bradley-Terry fit on the
    Elo scale, which unlike running updates does not depend on the order of the matches.
    """

    def __init__(self, referee: Referee, tournament: str, name: str, files: Sequence[Path]) -> None:
        self._referee, self._tournament, self.name, self.files = referee, tournament, name, files

    def objection(self, count: int) -> str | None:
        """Why a pool of `count` solutions cannot be played, if it cannot."""
        if self._tournament == "knockout" or count <= MAX_CANDIDATES:
            return None
        return (
            f"{count:,} solutions are over the limit of {MAX_CANDIDATES}; use tournament=knockout"
        )

    def rank(self, pools: Sequence[Sequence[Trace]]) -> list[TournamentResult]:
        """Each pool's result. A tie goes to the earlier trace, and copies of a trace enter once."""
        results = [TournamentResult() for _ in pools]
        entries = [_distinct(pool) for pool in pools]
        if self._tournament == "knockout":
            self._knockout(pools, entries, results)
            return results
        rounds = self._play(pools, [self._groups(entrants) for entrants in entries], results)
        for pool, entrants, matches, result in zip(pools, entries, rounds, results, strict=True):
            if self._tournament == "elo":
                ratings = elo_ratings(_wins(len(entrants), matches))
            else:
                ratings = matches[0].totals() if matches else [0.0]
            result.winner = entrants[ratings.index(max(ratings))]
            if self._tournament == "elo" or (matches and matches[0].votes):
                rated = {content_of(pool[i]): r for i, r in zip(entrants, ratings, strict=True)}
                result.ratings = [rated[content_of(trace)] for trace in pool]
        return results

    def likely_cost(self, pool: Sequence[Trace]) -> Cost:
        groups = self._groups(_distinct(pool))
        return sum((self._referee.likely_cost([pool[i] for i in g]) for g in groups), Cost())

    def _groups(self, entrants: list[int]) -> list[Sequence[int]]:
        """Who meets. A knockout's pairs are not known yet, so neighbours stand in for them."""
        if self._tournament == "elo":
            return list(combinations(entrants, 2))
        if self._tournament == "together":
            return [entrants] if len(entrants) > 1 else []
        return [entrants[start : start + 2] for start in range(len(entrants) - 1)]

    def _knockout(
        self,
        pools: Sequence[Sequence[Trace]],
        entries: list[list[int]],
        results: list[TournamentResult],
    ) -> None:
        while any(len(entrants) > 1 for entrants in entries):
            pairs = [[sorted(f[i : i + 2]) for i in range(0, len(f) - 1, 2)] for f in entries]
            entries = [
                entrants[2 * len(own) :] + list(map(_winner, own, matches))
                for entrants, own, matches in zip(
                    entries, pairs, self._play(pools, pairs, results), strict=True
                )
            ]
        for entrants, result in zip(entries, results, strict=True):
            result.winner = entrants[0]

    def _play(
        self,
        pools: Sequence[Sequence[Trace]],
        groups: Sequence[Sequence[Sequence[int]]],
        results: list[TournamentResult],
    ) -> list[list[JudgedMatch]]:
        """One round of every pool, in one batch."""
        candidates = [
            [pool[i] for i in group]
            for pool, own in zip(pools, groups, strict=True)
            for group in own
        ]
        played = iter(self._referee.play(candidates))
        rounds = [list(islice(played, len(own))) for own in groups]
        for result, matches in zip(results, rounds, strict=True):
            result.comparisons += len(matches) * self._referee.judging.votes
            result.disagreements += sum(match.disagreements for match in matches)
            result.unreadable += sum(match.unreadable for match in matches)
        return rounds


def _distinct(pool: Sequence[Trace]) -> list[int]:
    firsts: dict[Hashable, int] = {}
    for index, trace in enumerate(pool):
        firsts.setdefault(content_of(trace), index)
    return list(firsts.values())


def _winner(pair: Sequence[int], match: JudgedMatch) -> int:
    first, second = match.totals()
    return pair[0] if first >= second else pair[1]


def _wins(count: int, matches: Sequence[JudgedMatch]) -> NDArray[np.float64]:
    wins = np.zeros(count)
    for (one, other), match in zip(combinations(range(count), 2), matches, strict=True):
        first, second = match.totals()
        share = 0.5 if first == second else float(first > second)
        wins[[one, other]] += share, 1 - share
    return wins


def elo_ratings(wins: NDArray[np.float64]) -> list[float]:
    """Ratings from each player's wins in a round robin, in which a tie is half a win.

    Each player is also given one tie against a rating of 1000, or one who won every match would
    have no finite rating.
    """
    strength = np.zeros(len(wins))
    for _ in range(_NEWTON_STEPS):
        beats = logistic(strength[:, None] - strength[None, :])
        beats_anchor = logistic(strength)
        # A player's even odds against itself and the half win of its tie are on both sides.
        surplus = wins + 1 - beats.sum(axis=1) - beats_anchor
        variance = beats * (1 - beats)
        curvature = np.diag(variance.sum(axis=1) + beats_anchor * (1 - beats_anchor)) - variance
        strength += np.clip(np.linalg.solve(curvature, surplus), -1, 1)
    return [round(_ELO_START + _ELO_SCALE * float(s / np.log(10)), 1) for s in strength]


class ComparePart(JudgingOptions):
    """The options of `select`'s judge."""

    escaped = ("criterion",)

    style: Literal["reason", "rubric", "principles"] = "reason"
    """With `reason` the judge reasons, and names the better of two (RRM). With `rubric` it first
    solves the problem or writes a rubric, and compares two by that (RM-R1). With `principles` it
    states principles, and gives each solution 1 to 10 points (DeepSeek-GRM)."""
    tournament: Literal["knockout", "elo", "together"] | None = None
    """`knockout` plays n - 1 matches. `elo` plays all pairs, and rates each solution. `together`
    puts all solutions in one prompt, shuffled for each vote; it needs `principles`, and is its
    default. Otherwise the default is `knockout`. The other two take up to 128 solutions."""
    criterion: str = Field(default="correctness", min_length=1)
    """What makes a solution better."""
    meta: int | None = Field(default=None, gt=0)
    """With `principles`: the judge rates its own critiques, and only this many of the soundest
    votes count. It doubles the calls."""

    def comparer(self, context: BuildContext) -> Comparer:
        gives_points = self.style == "principles"
        if self.tournament == "together" and not gives_points:
            raise context.error("tournament", "together needs style=principles")
        if self.meta is not None and not (gives_points and self.meta < self.votes):
            raise context.error("meta", "needs style=principles and more votes than it keeps")
        referee = Referee(self.judging(context), self.style, self.criterion, self.meta)
        tournament = self.tournament or ("together" if gives_points else "knockout")
        name = self.scorer_name().removeprefix(f"{self.kind}:")
        return Comparer(referee, tournament, name, context.files)


def load_comparer(spec: str) -> Comparer:
    """The comparer that `MODEL,key=value,...` names. It loads no weights and sends nothing."""
    part, context = read_model_setting("judge", spec.removeprefix("judge:"), ComparePart)
    return part.comparer(context)
