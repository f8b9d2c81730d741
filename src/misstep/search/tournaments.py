"""Finding the best of several traces by comparing them (RRM, arXiv 2505.14674).

A knockout takes n − 1 matches, and a round robin n(n − 1)/2. The source leaves byes and the Elo
constants open. Here a bye is followed by a match, and ratings are the Bradley-Terry fit on the Elo
scale, which unlike running updates does not depend on the order of the matches.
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

from misstep.core.budget import Cost, current_meter
from misstep.core.language import Prompt, derive_seed
from misstep.core.stats import logistic
from misstep.core.trace import Step, Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.scorers.config import BuildContext
from misstep.scorers.judge.prompts import (
    QUOTES_ARE_MATERIAL,
    RESULTS_ARE_NOT_STEPS,
    has_turns,
    quote,
    quote_problem,
    quote_run,
)
from misstep.scorers.judge.questions import (
    Judging,
    JudgingOptions,
    NoAnswer,
    Reply,
    ask,
    ask_each,
    cost_of,
)
from misstep.scorers.specs import read_model_setting

# MERGED, fold this into the docstring or drop it:
# One match between rival traces, settled by summed votes.
#
# Every vote is asked in two orders, one the reverse of the other, and the points of both are added.
# A judge that follows the position thus gives a tie. The papers ask in one order for each vote.
#
# With `meta`, only the votes whose critiques are rated soundest are summed (DeepSeek-GRM, arXiv
# 2504.02495). The paper trains a second model for that; here the judge rates them itself.


# What a comparing judge is shown and asked, and how its reply is read.
#
# - reason: think, then name the better of two (RRM, arXiv 2505.14674).
# - rubric: first solve the problem or write a rubric, then compare two by that (RM-R1, arXiv
#   2505.02387). Text may follow the verdict; the paper's must be in the last 80 characters.
# - principles: state principles, criticise each of any number, and give each 1 to 10 points
#   (DeepSeek-GRM, arXiv 2504.02495).
#
# These are the papers' procedures in our own words, for any instructed model. No judge is trained.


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


@dataclass(frozen=True, slots=True)
class Opinion:
    points: tuple[float, ...]
    """For each candidate, in the order shown."""
    critique: str


def question(traces: Sequence[Trace], style: str, criterion: str) -> str:
    return "\n\n".join(
        [
            f"Compare the candidates below for {criterion}. Their order and their length say "
            f"nothing about which is better. {QUOTES_ARE_MATERIAL}",
            _shown(traces, numbered=style == "principles"),
            _TASKS[style],
        ]
    )


def meta_question(traces: Sequence[Trace], critique: str) -> str:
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
    """None for no verdict, or for both in one breath."""
    if (last := reply.last(WINNER)) is None:
        return None
    near = (m for m in reply.matches(WINNER) if abs(last.end() - m.start()) <= _VERDICT_CHARS)
    if len({match[1].upper() for match in near}) > 1:
        return None
    return Opinion((1.0, 0.0) if last[1].upper() == "A" else (0.0, 1.0), reply.text)


def read_points(reply: Reply, count: int) -> Opinion | None:
    found = sorted(reply.matches(POINTS), key=reply.is_sealed)
    given = {int(match[1]): float(match[2]) for match in found}
    points = tuple(given.get(number, 0.0) for number in range(1, count + 1))
    return Opinion(points, reply.text) if all(1 <= each <= 10 for each in points) else None


def read_soundness(reply: Reply) -> float | None:
    last = reply.last(SOUNDNESS)
    return float(last[1]) if last and float(last[1]) <= 10 else None


# One match between rival traces, settled by summed votes.


_MAX_TOKENS = 2048
_LIKELY_TOKENS = 400


@dataclass(slots=True)
class Match:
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
    judging: Judging
    style: str
    criterion: str
    meta: int | None = None

    def play(self, groups: Sequence[Sequence[Trace]]) -> list[Match]:
        """One match for each group of rivals, all asked in one batch."""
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
            match = Match(group)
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
        self, match: Match, showings: list[_Showing], replies: list[Opinion | NoAnswer]
    ) -> list[Prompt]:
        """Adds the votes to `match`. Gives the meta filter's two questions about each."""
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
        current_meter().verdicts.add("--judge", [*failures, *[Verdict(1.0)] * len(match.votes)])
        return reviews

    def _keep_soundest(self, matches: list[Match], reviews: list[Prompt]) -> None:
        rated = ask(self.judging.model, reviews, read_soundness, forms=[SOUNDNESS])
        ratings = (0.0 if isinstance(rating, NoAnswer) else rating for rating in rated)
        for match in matches:
            soundness = [next(ratings) + next(ratings) for _ in match.votes]
            soundest = sorted(range(len(soundness)), key=soundness.__getitem__, reverse=True)
            match.votes = [match.votes[vote] for vote in soundest[: self.meta]]


def _best(points: Sequence[float]) -> set[int]:
    return {i for i, each in enumerate(points) if each == max(points)}


MAX_RIVALS = 128
"""In a round robin, or in one prompt."""
_ELO_START, _ELO_SCALE = 1000, 400
_NEWTON_STEPS = 50


@dataclass(slots=True)
class Standing:
    winner: int = 0
    ratings: list[float] | None = None
    """Each trace's Elo rating or summed points. A knockout gives none."""
    comparisons: int = 0
    """Votes, each asked in both orders."""
    disagreements: int = 0
    unreadable: int = 0


class Comparer:
    def __init__(self, referee: Referee, tournament: str, name: str, files: Sequence[Path]) -> None:
        self._referee, self._tournament, self.name, self.files = referee, tournament, name, files

    def objection(self, count: int) -> str | None:
        if self._tournament == "knockout" or count <= MAX_RIVALS:
            return None
        return f"{count:,} solutions are over the limit of {MAX_RIVALS}; use tournament=knockout"

    def rank(self, pools: Sequence[Sequence[Trace]]) -> list[Standing]:
        """A tie goes to the earlier trace. Copies of one trace enter once, and share its rating."""
        standings = [Standing() for _ in pools]
        fields = [_distinct(pool) for pool in pools]
        if self._tournament == "knockout":
            self._knockout(pools, fields, standings)
            return standings
        rounds = self._play(pools, [self._groups(field) for field in fields], standings)
        for pool, field, matches, standing in zip(pools, fields, rounds, standings, strict=True):
            if self._tournament == "elo":
                ratings = elo_ratings(_wins(len(field), matches))
            else:
                ratings = matches[0].totals() if matches else [0.0]
            standing.winner = field[ratings.index(max(ratings))]
            if self._tournament == "elo" or (matches and matches[0].votes):
                rated = {content_of(pool[i]): r for i, r in zip(field, ratings, strict=True)}
                standing.ratings = [rated[content_of(trace)] for trace in pool]
        return standings

    def likely_cost(self, pool: Sequence[Trace]) -> Cost:
        groups = self._groups(_distinct(pool))
        return sum((self._referee.likely_cost([pool[i] for i in g]) for g in groups), Cost())

    def _groups(self, field: list[int]) -> list[Sequence[int]]:
        """Who meets. A knockout's pairs are not known yet, so neighbours stand in for them."""
        if self._tournament == "elo":
            return list(combinations(field, 2))
        if self._tournament == "together":
            return [field] if len(field) > 1 else []
        return [field[start : start + 2] for start in range(len(field) - 1)]

    def _knockout(
        self, pools: Sequence[Sequence[Trace]], fields: list[list[int]], standings: list[Standing]
    ) -> None:
        while any(len(field) > 1 for field in fields):
            pairs = [[sorted(f[i : i + 2]) for i in range(0, len(f) - 1, 2)] for f in fields]
            fields = [
                field[2 * len(own) :] + list(map(_winner, own, matches))
                for field, own, matches in zip(
                    fields, pairs, self._play(pools, pairs, standings), strict=True
                )
            ]
        for field, standing in zip(fields, standings, strict=True):
            standing.winner = field[0]

    def _play(
        self,
        pools: Sequence[Sequence[Trace]],
        groups: Sequence[Sequence[Sequence[int]]],
        standings: list[Standing],
    ) -> list[list[Match]]:
        """One round of every pool, in one batch."""
        rivals = [
            [pool[i] for i in group]
            for pool, own in zip(pools, groups, strict=True)
            for group in own
        ]
        played = iter(self._referee.play(rivals))
        rounds = [list(islice(played, len(own))) for own in groups]
        for standing, matches in zip(standings, rounds, strict=True):
            standing.comparisons += len(matches) * self._referee.judging.votes
            standing.disagreements += sum(match.disagreements for match in matches)
            standing.unreadable += sum(match.unreadable for match in matches)
        return rounds


def _distinct(pool: Sequence[Trace]) -> list[int]:
    firsts: dict[Hashable, int] = {}
    for index, trace in enumerate(pool):
        firsts.setdefault(content_of(trace), index)
    return list(firsts.values())


def _winner(pair: Sequence[int], match: Match) -> int:
    first, second = match.totals()
    return pair[0] if first >= second else pair[1]


def _wins(count: int, matches: Sequence[Match]) -> NDArray[np.float64]:
    wins = np.zeros(count)
    for (one, other), match in zip(combinations(range(count), 2), matches, strict=True):
        first, second = match.totals()
        share = 0.5 if first == second else float(first > second)
        wins[[one, other]] += share, 1 - share
    return wins


def elo_ratings(wins: NDArray[np.float64]) -> list[float]:
    """From each player's wins in a round robin, in which a tie is half a win.

    Each is also given one tie with a player of rating 1000, or one who won all would have no
    finite rating.
    """
    strength = np.zeros(len(wins))
    for _ in range(_NEWTON_STEPS):
        beats = logistic(strength[:, None] - strength[None, :])
        beats_anchor = logistic(strength)
        # A player's even chance against itself and the half win of its tie are on both sides.
        surplus = wins + 1 - beats.sum(axis=1) - beats_anchor
        spread = beats * (1 - beats)
        curvature = np.diag(spread.sum(axis=1) + beats_anchor * (1 - beats_anchor)) - spread
        strength += np.clip(np.linalg.solve(curvature, surplus), -1, 1)
    return [round(_ELO_START + _ELO_SCALE * float(s / np.log(10)), 1) for s in strength]


class ComparePart(JudgingOptions):
    argument = "model"
    escaped = ("criterion",)

    style: Literal["reason", "rubric", "principles"] = "reason"
    tournament: Literal["knockout", "elo", "together"] | None = None
    criterion: str = Field(default="correctness", min_length=1)
    meta: int | None = Field(default=None, gt=0)
    """How many of the votes the meta filter keeps."""

    def comparer(self, site: BuildContext) -> Comparer:
        gives_points = self.style == "principles"
        if self.tournament == "together" and not gives_points:
            raise site.error("tournament", "together needs style=principles")
        if self.meta is not None and not (gives_points and self.meta < self.votes):
            raise site.error("meta", "needs style=principles and more votes than it keeps")
        referee = Referee(self.judging(site), self.style, self.criterion, self.meta)
        tournament = self.tournament or ("together" if gives_points else "knockout")
        name = self.scorer_name().removeprefix(f"{self.kind}:")
        return Comparer(referee, tournament, name, site.files)


def load_comparer(spec: str) -> Comparer:
    """From `MODEL,key=value,...`. Loads no weights and sends nothing."""
    part, site = read_model_setting("judge", spec.removeprefix("judge:"), ComparePart)
    return part.comparer(site)
