"""The styles of judging one step: a rating, a critique, or the probability of Yes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from misstep.core.budget import Cost
from misstep.core.errors import ModelError
from misstep.core.language import LanguageModel, Prompt
from misstep.core.trace import Message
from misstep.core.verdict import Abstention, Verdict
from misstep.scorers.judge.questions import NoAnswer, ask, cost_of, forget
from misstep.scorers.judge.reply import Reply
from misstep.scorers.judge.settings import Judging
from misstep.scorers.judge.verdicts import (
    ASK_FOR_FIX,
    RATING_FORMS,
    WORD_FORMS,
    opinion,
    probability_of_yes,
    read_rating,
    read_word,
    vote_in_groups,
)

# What the styles of judging have in common.


class Style:
    sees_later_steps: ClassVar[bool] = False
    max_tokens: ClassVar[int]
    likely_reply: ClassVar[int]
    """A guess at a reply's tokens, for `--dry-run`."""

    def __init__(self, judging: Judging) -> None:
        self.judging = judging

    def for_agents(self) -> "Style":
        """The style in which an agent's run is judged."""
        return self

    def request(self, step: int) -> str:
        """What a question ends with, once it has shown the steps up to this one, counted from 1."""
        raise NotImplementedError

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        """Scores from 0 to 1: on the last step that each question shows, or on all of them."""
        raise NotImplementedError

    def likely_cost(self, questions: Sequence[str]) -> Cost:
        return cost_of(self.prompts(questions), self.likely_reply)

    def prompts(self, questions: Sequence[str]) -> list[Prompt]:
        """Each question's votes, side by side."""
        sample = self.judging.prompts
        return [prompt for text in questions for prompt in sample(text, max_tokens=self.max_tokens)]


def follow_up(prompt: Prompt, reply: str, question: str) -> Prompt:
    turns = (*prompt.messages, Message("assistant", reply), Message("user", question))
    return replace(prompt, messages=turns)


def with_follow_ups(cost: Cost) -> Cost:
    """`cost` and a second turn for each call, which reads the first and adds one token."""
    return cost + Cost(cost.calls, cost.tokens, cost.calls)


# Judging a step in one reply: a rating, or a critique and then a verdict.
#
# The critique follows StepWiser (arXiv 2508.19229): the judge reads the problem, the earlier steps
# and the new one, writes an analysis, and ends with Positive or Negative. Departures: the judge is
# any instruction-following model, not one trained for the task; the prompt is ours; and several
# votes give the share of Positive, which at the threshold of 0.5 is their majority.


ASK_FOR_WORD = 'a line that starts with "Verdict:" and has one more word, Positive or Negative'


class Rating(Style):
    max_tokens = 256
    likely_reply = 60

    def request(self, step: int) -> str:
        return (
            f"Judge step {step} alone. Say in one sentence whether it passes. {ASK_FOR_FIX} "
            'End with a line that starts with "Score:" and gives a number between zero (it surely '
            "fails) and one (it surely passes), in digits."
        )

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        opinions = ask(self.judging.model, self.prompts(questions), _rated, forms=RATING_FORMS)
        return vote_in_groups(opinions, self.judging.votes)


class Critique(Style):
    max_tokens = 1024
    likely_reply = 300

    def request(self, step: int) -> str:
        return (
            f"Judge step {step} alone. First analyse it: say what it claims, and check that "
            f"yourself. {ASK_FOR_FIX} End with {ASK_FOR_WORD}."
        )

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        opinions = ask(self.judging.model, self.prompts(questions), criticised, forms=WORD_FORMS)
        return vote_in_groups(opinions, self.judging.votes)


def _rated(reply: Reply) -> Verdict | None:
    found = read_rating(reply)
    return found and opinion(found[0], reply.text, found[1].span())


def criticised(reply: Reply) -> Verdict | None:
    found = read_word(reply)
    return found and opinion(found[0], reply.text, found[1].span())


# The chance that a judge's first token is Yes rather than No: one generated token a step.


ASK_FOR_YES = "Answer with one word, Yes or No."
NO_PROBABILITIES = NoAnswer(Abstention.NO_SCORE, "the judge's server gives no log-probabilities")
_TOP_TOKENS = 20
_REMINDER = "Your first word must be Yes or No."


class YesNo(Style):
    max_tokens = likely_reply = 1

    def request(self, step: int) -> str:
        return f"Does step {step} pass? {ASK_FOR_YES}"

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        model, prompts = self.judging.model, self.prompts(questions)
        chances = ask_for_probabilities(model, prompts)
        if bare := [p for p, c in zip(prompts, chances, strict=True) if c == NO_PROBABILITIES]:
            forget(model, _for_one_token(bare), _REMINDER)
            raise ModelError(
                f"{NO_PROBABILITIES.cause}, which style=yes-no needs; "
                "use style=rating, or a server that gives them"
            )
        return vote_in_groups([c if isinstance(c, NoAnswer) else Verdict(c) for c in chances], 1)


def ask_for_probabilities(
    model: LanguageModel, prompts: Sequence[Prompt]
) -> list[float | NoAnswer]:
    """`NO_PROBABILITIES` where the server gave none."""
    return ask(model, _for_one_token(prompts), _chance, reminder=_REMINDER)


def _for_one_token(prompts: Sequence[Prompt]) -> list[Prompt]:
    return [replace(p, max_tokens=1, top_tokens=_TOP_TOKENS, temperature=0.0) for p in prompts]


def _chance(reply: Reply) -> float | NoAnswer | None:
    if reply.completion.top_tokens is None:
        return NO_PROBABILITIES
    return probability_of_yes(reply.completion.top_tokens)
