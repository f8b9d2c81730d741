"""One match between rival traces, settled by summed votes.

Every vote is asked in two orders, one the reverse of the other, and the points of both are added.
A judge that follows the position thus gives a tie. The papers ask in one order for each vote.

With `meta`, only the votes whose critiques are rated soundest are summed (DeepSeek-GRM, arXiv
2504.02495). The paper trains a second model for that; here the judge rates them itself.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from misstep.core.language import Prompt, derive_seed
from misstep.core.spending import Cost, current_meter
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.scorers.comparing import questions
from misstep.scorers.comparing.questions import Opinion
from misstep.scorers.judge.asking import NoAnswer, ask, ask_each, cost_of
from misstep.scorers.judge.judging import Judging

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
            partial(questions.read_points, count=len(showing.order))
            if self.style == "principles"
            else questions.read_winner
            for showing in flat
        ]
        form = questions.POINTS if self.style == "principles" else questions.WINNER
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
                text = questions.question([group[i] for i in shown], self.style, self.criterion)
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
                text = questions.meta_question([match.traces[i] for i in order], reply.critique)
                reviews += replace(self.judging, votes=1).prompts(text, max_tokens=_MAX_TOKENS)
        current_meter().verdicts.add("--judge", [*failures, *[Verdict(1.0)] * len(match.votes)])
        return reviews

    def _keep_soundest(self, matches: list[Match], reviews: list[Prompt]) -> None:
        rated = ask(
            self.judging.model, reviews, questions.read_soundness, forms=[questions.SOUNDNESS]
        )
        ratings = (0.0 if isinstance(rating, NoAnswer) else rating for rating in rated)
        for match in matches:
            soundness = [next(ratings) + next(ratings) for _ in match.votes]
            soundest = sorted(range(len(soundness)), key=soundness.__getitem__, reverse=True)
            match.votes = [match.votes[vote] for vote in soundest[: self.meta]]


def _best(points: Sequence[float]) -> set[int]:
    return {i for i, each in enumerate(points) if each == max(points)}
