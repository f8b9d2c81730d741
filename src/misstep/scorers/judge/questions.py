"""Putting questions to a judge, and asking again when a reply cannot be read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Generic, TypeVar

from misstep.core.budget import Cost, current_meter
from misstep.core.failures import QUOTED_REPLY
from misstep.core.language import (
    Completion,
    Ending,
    LanguageModel,
    Prompt,
    derive_seed,
    likely_prompt_tokens,
)
from misstep.core.printable import printable
from misstep.core.text.thinking import reply_of
from misstep.core.trace import Message
from misstep.core.verdict import Abstention, Verdict
from misstep.models.language.cache import CachedModel
from misstep.scorers.judge.prompts import quoted_in
from misstep.scorers.judge.reply import Reply

T = TypeVar("T")

ATTEMPTS = 3
_REASONS = {
    Abstention.UNREADABLE: f"the judge gave no readable verdict in {ATTEMPTS} tries",
    Abstention.TOO_LONG: "too long: it does not fit in the judge's context",
}
_QUOTED_CHARS = 120
_REMINDER = "Be brief, and give your verdict in exactly the form that was asked for."
_RETRY_TEMPERATURE = 0.7
_SEAL_LETTERS = str.maketrans("0123456789", "BCDFGHJKLM")  # digits might be read as a rating


@dataclass(frozen=True, slots=True)
class NoAnswer:
    """In the place of an answer that a model did not give."""

    abstention: Abstention
    cause: str
    """What went wrong, and what the user can change."""

    @property
    def verdict(self) -> Verdict:
        reason = _REASONS.get(self.abstention, self.cause)
        return Verdict(None, abstention=self.abstention, reason=reason, failure=self.cause)


def ask(
    model: LanguageModel,
    prompts: Sequence[Prompt],
    read: Callable[[Reply], T | None],
    *,
    forms: Sequence[re.Pattern[str]] = (),
    reminder: str = _REMINDER,
) -> list[T | NoAnswer]:
    """What `read` makes of the reply to each prompt, or why it could make nothing of it.

    Equal prompts are sent once. `read` gives None for a reply that it cannot read, and never sees
    one that was cut off, unless the prompt asks for `top_tokens`. A cache keeps only replies that
    were read.

    Args:
        forms: What verdicts look like. If quoted text holds one, the judge is asked to seal its
            own from the first try, and not only from the second.
    """
    return ask_each(model, prompts, [read] * len(prompts), forms=forms, reminder=reminder)


def ask_each(
    model: LanguageModel,
    prompts: Sequence[Prompt],
    readers: Sequence[Callable[[Reply], T | None]],
    *,
    forms: Sequence[re.Pattern[str]] = (),
    reminder: str = _REMINDER,
) -> list[T | NoAnswer]:
    """As `ask`, with a reader for each prompt. Equal prompts must be read alike."""
    meter = current_meter()
    waiting = dict(zip(prompts, readers, strict=True))
    answers: dict[Prompt, T | NoAnswer] = {}

    def tries(attempt: int) -> list[_Try[T]]:
        return [
            _Try(p, *_attempt(p, attempt, forms, reminder), read) for p, read in waiting.items()
        ]

    def settle(one: _Try[T], answer: T | NoAnswer) -> None:
        answers[one.question] = answer
        del waiting[one.question]

    if isinstance(model, CachedModel):
        # An earlier run may have got its verdict at a later try, and kept none of the failed ones.
        for batch in map(tries, range(ATTEMPTS)):
            for one, kept in zip(batch, model.kept([one.sent for one in batch]), strict=True):
                if kept is not None and (answer := one.answer_in(kept)) is not None:
                    meter.cached_calls += 1
                    settle(one, answer)
    for attempt in range(ATTEMPTS):
        if not waiting:
            break
        batch = tries(attempt)
        meter.asked_again += len(batch) if attempt else 0
        for one, completion in zip(batch, _completions(model, batch), strict=True):
            if (answer := one.answer_in(completion)) is not None:
                settle(one, answer)
            elif completion.ending == Ending.OVERFLOW:
                settle(one, NoAnswer(Abstention.TOO_LONG, _cause(one.sent, completion)))
            elif completion.ending == Ending.LENGTH or one.question not in answers:
                answers[one.question] = NoAnswer(
                    Abstention.UNREADABLE, _cause(one.sent, completion)
                )
    meter.unreadable += len(waiting)
    return [answers[prompt] for prompt in prompts]


def forget(model: LanguageModel, prompts: Sequence[Prompt], reminder: str = _REMINDER) -> None:
    """Drop from any cache the replies that `ask`, given no `forms`, read but that led nowhere."""
    if isinstance(model, CachedModel):
        model.forget([_attempt(p, n, (), reminder)[0] for p in prompts for n in range(ATTEMPTS)])


@dataclass(frozen=True, slots=True)
class _Try(Generic[T]):
    question: Prompt
    sent: Prompt
    seal: str | None
    read: Callable[[Reply], T | None]

    def answer_in(self, completion: Completion) -> T | None:
        is_cut_off = completion.ending == Ending.LENGTH and not self.sent.top_tokens
        if is_cut_off or completion.ending in (Ending.OVERFLOW, Ending.REFUSED):
            return None
        return self.read(Reply(completion, self.sent, self.seal))


def _completions(model: LanguageModel, batch: Sequence[_Try[T]]) -> list[Completion]:
    if isinstance(model, CachedModel):
        by_prompt = {one.sent: one for one in batch}
        model = model.keeping_only(lambda sent, reply: by_prompt[sent].answer_in(reply) is not None)
    return model.complete([one.sent for one in batch])


def _cause(prompt: Prompt, completion: Completion) -> str:
    if completion.ending == Ending.OVERFLOW:
        return (
            "the question and the reply do not fit in the model's context; use a model or a "
            "server with a longer one"
        )
    if completion.ending == Ending.REFUSED:
        cause, said = "the server refused the question; use another model", completion.refusal
    elif prompt.top_tokens:
        cause = (
            "the first token was neither Yes nor No; if the model thinks first, use style=rating"
        )
        said = completion.text
    elif completion.ending == Ending.LENGTH:
        return f"the reply was cut off at {prompt.max_tokens:,} tokens; raise max_tokens"
    elif not (said := reply_of(completion.text).strip()):
        return "the reply was empty, or held only thinking; check the model and its chat template"
    else:
        cause = "the reply was not in the form that was asked for; use a more able model"
    return f"{cause}{QUOTED_REPLY}{printable(said, _QUOTED_CHARS)!r}"


def cost_of(prompts: Sequence[Prompt], likely_reply: int) -> Cost:
    """What `ask` is likely to spend, if replies have about `likely_reply` tokens and are read."""
    distinct = set(prompts)
    written = sum(min(likely_reply, prompt.max_tokens) for prompt in distinct)
    return Cost(len(distinct), sum(map(likely_prompt_tokens, distinct)), written)


def _seal(prompt: Prompt) -> str:
    """A word that is nowhere in the prompt. A hash this short could be found by trial."""
    texts = [turn.text for turn in prompt.messages]
    letters = re.sub("[^A-Z]", "", "".join(texts).upper())
    numbers = (derive_seed("seal", texts, draw) for draw in count())
    seals = (f"{number:010}"[-8:].translate(_SEAL_LETTERS) for number in numbers)
    return next(seal for seal in seals if seal not in letters)


def _attempt(
    prompt: Prompt, attempt: int, forms: Sequence[re.Pattern[str]], reminder: str
) -> tuple[Prompt, str | None]:
    """The prompt to send, and its seal. Additions go last, where they spoil no cached prefix."""
    additions, seal = [reminder] if attempt else [], None
    planted = any(form.search(text) for text in quoted_in(prompt) for form in forms)
    if (attempt or planted) and not prompt.top_tokens:
        seal = _seal(prompt)
        additions.append(f"Begin each line that holds a verdict of your own with [{seal}]")
    *earlier, last = prompt.messages
    turn = Message(last.role, "\n\n".join([last.text, *additions]))
    sent = replace(prompt, messages=(*earlier, turn))
    if attempt:
        temperature = max(prompt.temperature, _RETRY_TEMPERATURE)
        sent = replace(sent, seed=derive_seed(prompt.seed, attempt), temperature=temperature)
    return sent, seal
