"""Finding the best of several traces by comparing them (RRM, arXiv 2505.14674).

A knockout takes n − 1 matches, and a round robin n(n − 1)/2. The source leaves byes and the Elo
constants open. Here a bye is followed by a match, and ratings are the Bradley-Terry fit on the Elo
scale, which unlike running updates does not depend on the order of the matches.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from misstep.core.budget import Cost
from misstep.core.stats import logistic
from misstep.core.trace import Trace
from misstep.scorers.config import BuildContext
from misstep.scorers.judge.settings import JudgingPart
from misstep.scorers.specs import read_model_flag
from misstep.search.comparison.matches import Match, Referee, content_of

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


class ComparePart(JudgingPart):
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
    part, site = read_model_flag("judge", spec.removeprefix("judge:"), ComparePart)
    return part.comparer(site)
