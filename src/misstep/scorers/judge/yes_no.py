"""The chance that a judge's first token is Yes rather than No: one generated token a step."""

from collections.abc import Sequence
from dataclasses import replace

from misstep.core.errors import ModelError
from misstep.core.language import LanguageModel, Prompt
from misstep.core.verdict import Abstention, Verdict
from misstep.scorers.judge.asking import NoAnswer, ask, forget
from misstep.scorers.judge.opinions import vote_in_groups
from misstep.scorers.judge.reply import Reply
from misstep.scorers.judge.style import Style
from misstep.scorers.judge.verdicts import chance_of_yes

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
        chances = ask_for_chances(model, prompts)
        if bare := [p for p, c in zip(prompts, chances, strict=True) if c == NO_PROBABILITIES]:
            forget(model, _for_one_token(bare), _REMINDER)
            raise ModelError(
                f"{NO_PROBABILITIES.cause}, which style=yes-no needs; "
                "use style=rating, or a server that gives them"
            )
        return vote_in_groups([c if isinstance(c, NoAnswer) else Verdict(c) for c in chances], 1)


def ask_for_chances(model: LanguageModel, prompts: Sequence[Prompt]) -> list[float | NoAnswer]:
    """`NO_PROBABILITIES` where the server gave none."""
    return ask(model, _for_one_token(prompts), _chance, reminder=_REMINDER)


def _for_one_token(prompts: Sequence[Prompt]) -> list[Prompt]:
    return [replace(p, max_tokens=1, top_tokens=_TOP_TOKENS, temperature=0.0) for p in prompts]


def _chance(reply: Reply) -> float | NoAnswer | None:
    if reply.completion.top_tokens is None:
        return NO_PROBABILITIES
    return chance_of_yes(reply.completion.top_tokens)
