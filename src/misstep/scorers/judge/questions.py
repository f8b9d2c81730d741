"""Asking a judge: its options, reading its own words, and asking again if there is no verdict.

A judge may repeat a verdict that the trace wrote about itself, anywhere in its reply and with or
without quotation marks. So a verdict that also stands in the quoted text is not believed, unless it
follows the question's seal: a word derived from the whole prompt, which no trace contains.
"""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Generic, TypeVar

from pydantic import Field

from misstep.core import (
    INVISIBLE,
    QUOTED_REPLY,
    Abstention,
    Completion,
    Cost,
    Ending,
    LanguageModel,
    Message,
    Prompt,
    Verdict,
    current_meter,
    derive_seed,
    likely_prompt_tokens,
    printable,
)
from misstep.core.text import reply_of
from misstep.models import CachedModel, ModelOptions, open_model
from misstep.scorers.config import BuildContext, ScorerConfig, escape
from misstep.scorers.judge.prompts import QUOTATION, quoted_in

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


_AFTER_SEAL = re.compile(r"[\s*_#$]*(?:step ?\d+[\s*_:.]*)?(?:final )?[*_$]*", re.I)
_BARE = re.compile(r"[\w.]*")
_MIN_ECHO_CHARS = 40
"""A line of the prompt this long does not turn up in a reply by chance."""


_VOTING_TEMPERATURE = 0.7
# These change no score, so a run may be resumed with others. An address might hold a secret.
_NOT_IN_NAME = (ModelOptions.model_fields.keys() - {"dtype", "api", "tokenizer"}) | {"kind"}

_last_local: deque[LanguageModel] = deque(maxlen=1)
"""Keeps its weights loaded for the next call of `misstep.score`."""


@dataclass(frozen=True, slots=True)
class Judging:
    """A judge's model, and how it is sampled."""

    model: LanguageModel
    votes: int = 1
    temperature: float | None = None
    """By default 0 for one vote, and enough for several to differ."""
    max_tokens: int | None = None
    seed: int = 0

    def prompts(self, text: str, *, max_tokens: int) -> list[Prompt]:
        """A prompt for each vote. Seeds follow from `text`, so order changes nothing.

        `max_tokens` holds unless the user has set another.
        """
        usual = 0.0 if self.votes == 1 else _VOTING_TEMPERATURE
        return [
            Prompt(
                messages=(Message("user", text),),  # some chat templates refuse a system turn
                max_tokens=self.max_tokens or max_tokens,
                temperature=usual if self.temperature is None else self.temperature,
                seed=derive_seed(self.seed, text, vote),
            )
            for vote in range(self.votes)
        ]


class JudgingOptions(ModelOptions, ScorerConfig):
    """The keys of everything that has a judge: a scorer, a rubric or a comparison."""

    model: str = Field(min_length=1)
    """The judge's folder or hub id; or with `url`, the server's name for it."""
    temperature: float | None = Field(default=None, ge=0, le=10)
    """The sampling temperature. The default is 0, or 0.7 with several votes."""
    max_tokens: int | None = Field(default=None, gt=0, le=1_000_000)
    """The longest completion. The default is the style's; raise it for a model that thinks
    first."""
    votes: int = Field(default=1, gt=0, le=1024)
    """How many completions are sampled. The score is the mean of those that can be read."""
    seed: int = 0
    """Mixed with each question's text, so that order and batching change nothing."""

    def judging(self, context: BuildContext) -> Judging:
        """The judge of these options. It loads no weights and sends nothing yet."""
        if self.votes > 1 and self.temperature == 0:
            raise context.error("votes", "would all be the same at temperature 0")
        options = ModelOptions(**self.model_dump(include=set(ModelOptions.model_fields)))
        model = open_model(self.model, options, context.folder)
        if self.url is None:
            _last_local.append(model)
            folder = context.path(self.model)
            context.files.extend(
                sorted([*folder.glob("config.json"), *folder.glob("*.safetensors")])
            )
        return Judging(model, self.votes, self.temperature, self.max_tokens, self.seed)

    def scorer_name(self, argument: str = "model") -> str:
        """The spec with all that changes scores, which rows record and resuming compares."""
        given = self.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_IN_NAME)
        head = f"{self.kind}:{given.pop(argument)}"
        return ",".join([head, *(f"{key}={escape(str(value))}" for key, value in given.items())])


class Reply:
    """A judge's own words: its completion without its thinking and its echoes of the trace."""

    def __init__(self, completion: Completion, prompt: Prompt, seal: str | None = None) -> None:
        self.completion, self.prompt = completion, prompt
        self.said = _said(completion.text)
        """The completion without thinking and repeated quotations."""
        shown = {line.strip() for turn in prompt.messages for line in turn.text.splitlines()}
        lines: list[str] = []
        self._sealed: list[tuple[int, int]] = []
        start = 0
        for line in _without_echoes(self.said.splitlines(), shown):
            kept = line
            if seal is not None and seal in line:
                before, after = re.split(rf"[\[(]?{seal}[\])]?:? *", line, maxsplit=1)
                kept = before + after
                lead = len(after) - len(_AFTER_SEAL.sub("", after, count=1))
                self._sealed.append((start + len(before), start + len(before) + lead))
            lines.append(kept)
            start += len(kept) + 1
        self.text = "\n".join(lines)
        """`said` without the seal and long lines of the prompt. Search it with `matches`."""

    def matches(self, form: re.Pattern[str]) -> list[re.Match[str]]:
        """The matches in `text` that are the judge's own. The groups of `form` hold the verdict."""
        found = list(form.finditer(self.text))
        if not found:
            return []
        if _BARE.fullmatch(whole := self.text.strip()):
            # A judge that says only `1` has not taken that out of a step's `\boxed{1}`.
            lines = (line for text in self._quoted for line in text.splitlines())
            is_echo = _undotted(whole) in map(_undotted, lines)
            return [match for match in found if self.is_sealed(match) or not is_echo]
        planted = {_verdict(match) for text in self._quoted for match in form.finditer(text)}
        return [
            match
            for match in found
            if self.is_sealed(match) or not (_verdict(match) in planted or self._is_copied(match))
        ]

    def last(
        self, *forms: re.Pattern[str], unless: Callable[[re.Match[str]], bool] = lambda _: False
    ) -> re.Match[str] | None:
        """The judge's last word in the first of `forms` that it used. A sealed verdict wins."""
        by_form = [self.matches(form) for form in forms]
        sealed = [[match for match in found if self.is_sealed(match)] for found in by_form]
        others = [[match for match in found if not unless(match)] for found in by_form]
        return next((found[-1] for found in (*sealed, *others) if found), None)

    def is_sealed(self, match: re.Match[str]) -> bool:
        """Whether a match comes right after the seal. The rest of that line may be an echo."""
        return any(match.start() <= last and first < match.end() for first, last in self._sealed)

    def _is_copied(self, match: re.Match[str]) -> bool:
        """Word for word. A bare number or word is too common in a trace to count."""
        written = match[0].strip().rstrip(".")
        if _BARE.fullmatch(written):
            return False
        copy = re.compile(rf"{re.escape(written)}(?!(?<=\d)\.?\d)")  # `Score: 0` is not in `0.95`
        return any(map(copy.search, self._quoted))

    @cached_property
    def _quoted(self) -> list[str]:
        # A judge that repeats a verdict may put it on one line, or drop its emphasis and escapes.
        texts = ["\n".join(text.splitlines()) for text in quoted_in(self.prompt)]  # as in `text`
        plain = [" ".join(re.sub("[*_`]", "", INVISIBLE.sub("", t)).split()) for t in texts]
        return [*texts, *map(_said, texts), *plain, " ".join(plain)]


def _said(text: str) -> str:
    return QUOTATION.sub("", reply_of(text)).strip()


def _without_echoes(lines: Sequence[str], shown: set[str]) -> Iterator[str]:
    """A mark is left between two lines, or a trace could have `Score:` and `1` joined."""
    has_begun = has_gap = False
    for line in lines:
        if len(line.strip()) >= _MIN_ECHO_CHARS and line.strip() in shown:
            has_gap = has_begun
            continue
        if line.strip():
            yield from ["…"] * has_gap
            has_begun, has_gap = True, False
        yield line


def _undotted(line: str) -> str:
    return line.strip().rstrip(".").casefold()


def _verdict(match: re.Match[str]) -> Hashable:
    return tuple(_plain(group) for group in match.groups() or [match[0]])


def _plain(text: str | None) -> Hashable:
    try:
        return text and float(text)
    except ValueError:
        return text and " ".join(text.casefold().split())


@dataclass(frozen=True, slots=True)
class NoAnswer:
    """Why a model gave no answer that could be read."""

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


def cost_of(prompts: Sequence[Prompt], likely_tokens: int) -> Cost:
    """What `ask` is likely to spend, if replies have about `likely_tokens` tokens and are read."""
    distinct = set(prompts)
    written = sum(min(likely_tokens, prompt.max_tokens) for prompt in distinct)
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
