"""A language model as a policy: the steps so far are its prefill, and it writes the next."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from misstep.core import (
    Completion,
    Cost,
    Ending,
    Extension,
    LanguageModel,
    Message,
    Prompt,
    Request,
    Stop,
    Trace,
    UsageError,
    derive_seed,
    likely_prompt_tokens,
    setting,
)
from misstep.core.text import added_replies
from misstep.data.answers import has_boxed_answer, marked_answer
from misstep.models.transcript import with_passages

SYSTEM = (
    "Solve the problem step by step. Leave a blank line between steps, "
    "and put the final answer in \\boxed{}."
)
_TRIES_WHEN_EMPTY = 3
_MAX_PIECES = 12
"""Calls that one step may take, when it has separators inside a formula or a code block."""
_BLOCKS = (("\\[", "\\]"), ("\\begin{", "\\end{"))
_ROW_BREAK = re.compile(r"\\\\")


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompting:
    """How a model is prompted for steps, and how it samples them."""

    system: str | None = None
    """None means the row's own system prompt, or else `SYSTEM`."""
    examples: tuple[Trace, ...] = ()
    separator: str = "\n\n"
    temperature: float = 0.8
    top_p: float = 1.0
    max_tokens: int = 2048
    max_step_tokens: int = 512

    def __post_init__(self) -> None:
        if not self.separator:
            raise UsageError(f"{setting('separator')} cannot be empty: a step ends there")
        if not 0 <= self.temperature <= 100:
            raise UsageError(
                f"{setting('temperature')} must be from 0 to 100, not {self.temperature}"
            )
        if not 0 < self.top_p <= 1:
            raise UsageError(f"{setting('top_p')} must be above 0 and at most 1, not {self.top_p}")


@dataclass(slots=True)
class _Draft:
    request: Request
    text: str = ""
    tokens: int = 0
    calls: int = 0
    ending: Ending = Ending.STOP
    refusal: str = ""


class LanguagePolicy:
    """A `Policy` that asks a language model, and cuts what it writes into steps."""

    takes_batches = True

    def __init__(self, model: LanguageModel, prompting: Prompting) -> None:
        self._model, self._prompting = model, prompting

    @property
    def batch_size(self) -> int:
        return self._model.batch_size

    def extend(self, requests: Sequence[Request]) -> list[Extension]:
        drafts = waiting = [_Draft(request) for request in requests]
        while waiting:
            completions = self._model.complete([self._prompt(draft) for draft in waiting])
            pairs = zip(waiting, completions, strict=True)
            waiting = [draft for draft, completion in pairs if self._goes_on(draft, completion)]
        return [self._extension(draft) for draft in drafts]

    def likely_cost(self, request: Request, step_tokens: int) -> Cost:
        draft = _Draft(request)
        written = min(request.steps * step_tokens, self._room(draft))
        return Cost(1, likely_prompt_tokens(self._prompt(draft)), written)

    def _prompt(self, draft: _Draft) -> Prompt:
        request, how = draft.request, self._prompting
        kept = "".join(step.text + how.separator for step in request.trace.steps)
        return Prompt(
            messages=self._messages(request),
            prefill=kept + draft.text,
            max_tokens=self._room(draft),
            temperature=how.temperature,
            top_p=how.top_p,
            stop=(how.separator,) if request.steps == 1 else (),
            seed=derive_seed(request.seed, draft.calls),
        )

    def _messages(self, request: Request) -> tuple[Message, ...]:
        how, trace = self._prompting, request.trace
        own = [turn.text for turn in trace.context if turn.role == "system"]
        system = "\n\n".join(own or [SYSTEM]) if how.system is None else how.system
        turns = [Message("system", system)] if system else []
        for example in how.examples:
            solution = how.separator.join(step.text for step in example.steps)
            turns += [Message("user", with_passages(example)), Message("assistant", solution)]
        turns += [turn for turn in trace.context if turn.role != "system"]
        # Feedback goes in the user's turn, so that the trace holds only the policy's own words.
        problem = with_passages(trace)
        asked = f"{problem}\n\n{request.feedback}" if request.feedback else problem
        return (*turns, Message("user", asked))

    def _limit(self, request: Request) -> int:
        how = self._prompting
        return min(how.max_step_tokens, how.max_tokens) if request.steps == 1 else how.max_tokens

    def _room(self, draft: _Draft) -> int:
        limit = self._limit(draft.request)
        return min(limit, draft.request.max_tokens or limit) - draft.tokens

    def _goes_on(self, draft: _Draft, completion: Completion) -> bool:
        """Take in a completion, and say whether the step needs another call."""
        draft.text += completion.text
        draft.tokens += completion.tokens
        draft.calls += 1
        draft.ending, draft.refusal = completion.ending, completion.refusal
        if draft.ending in (Ending.LENGTH, Ending.OVERFLOW, Ending.REFUSED):
            return False
        if not draft.text.strip():
            draft.text = ""
            has_ended = draft.ending == Ending.END and bool(draft.request.trace.steps)
            return not has_ended and draft.calls < _TRIES_WHEN_EMPTY and self._room(draft) > 0
        is_inside = draft.request.steps == 1 and draft.ending != Ending.END and _is_open(draft.text)
        if is_inside and draft.calls < _MAX_PIECES and self._room(draft) > 0:
            draft.text += self._prompting.separator
            return True
        return False

    def _extension(self, draft: _Draft) -> Extension:
        request, ending = draft.request, draft.ending
        steps, stop = _split(draft.text, self._prompting.separator), None
        if ending == Ending.OVERFLOW:
            stop = Stop.CONTEXT
        elif ending == Ending.REFUSED:
            stop = Stop.REFUSED
        elif ending == Ending.LENGTH:
            is_budget = (request.max_tokens or float("inf")) < self._limit(request)
            stop = Stop.TOKENS if is_budget else Stop.CUT_OFF
        made = Extension(steps=tuple(steps[: request.steps]), tokens=draft.tokens)
        said = added_replies(request.trace, steps)[: request.steps]
        for count, reply in enumerate(said, 1):
            if has_boxed_answer(reply):
                return replace(made, steps=made.steps[:count], finished=True)
        if len(steps) > request.steps:
            return made
        if stop is not None:
            return replace(made, stop=stop, refusal=draft.refusal)
        if not steps:
            # Asked to go on from a prefix, a model that has nothing to add has finished.
            is_whole = bool(request.trace.steps) and ending != Ending.STOP
            return replace(made, finished=is_whole, stop=None if is_whole else Stop.EMPTY)
        if request.steps == 1 and ending == Ending.STOP_OR_END:
            return replace(made, finished=marked_answer(said[-1]) is not None)
        return replace(made, finished=ending != Ending.STOP)


def _split(text: str, separator: str) -> list[str]:
    """The steps of `text`, cut at the separator but never inside a formula or a code block."""
    steps: list[list[str]] = []
    for piece in text.split(separator):
        if steps and len(steps[-1]) < _MAX_PIECES and _is_open(separator.join(steps[-1])):
            steps[-1].append(piece)
        elif piece.strip():
            steps.append([piece])
    return [separator.join(pieces).strip("\r\n").rstrip() for pieces in steps]


def _is_open(text: str) -> bool:
    text = _ROW_BREAK.sub("", text)  # `\\[2pt]` opens nothing
    unclosed = any(text.count(opener) > text.count(closer) for opener, closer in _BLOCKS)
    return unclosed or text.count("```") % 2 == 1 or text.count("$$") % 2 == 1
