"""Naming a policy whose probabilities are read: a folder or a hub id, with options."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from misstep.core.budget import Cost, current_meter
from misstep.core.errors import BudgetError, InputError, UsageError
from misstep.core.text.options import split_options
from misstep.core.trace import Message, Trace
from misstep.models.checkpoint import Checkpoint, locate, require_extra
from misstep.models.token_model import (
    Continuation,
    Ids,
    Logprobs,
    SampleRequest,
    TokenModel,
    TokenSpan,
)
from misstep.models.tokenizer import PromptEncoder, Vocabulary
from misstep.models.transcript import with_passages

# MERGED, fold this into the docstring or drop it:
# The half of a `TokenModel` that needs no weights: its tokens, its limits and its bill.


class ChatTokenizer:
    def __init__(self, checkpoint: Checkpoint, system: str | None) -> None:
        self._name, self._context, self._system = checkpoint.name, checkpoint.context, system
        self._wording, self._vocabulary = (
            PromptEncoder(checkpoint),
            Vocabulary(checkpoint.tokenizer),
        )
        ends, usual = self._wording.end_ids, checkpoint.tokenizer.eos_token_id
        self._end = (usual,) if usual in ends else tuple(sorted(ends)[-1:])

    def prompt_ids(self, trace: Trace) -> Ids:
        turns = (*trace.context, Message("user", with_passages(trace)))
        if self._system and turns[0].role != "system":
            turns = (Message("system", self._system), *turns)
        return self._wording.encode(turns, "")[0]

    def reply_ids(self, text: str, *, ended: bool) -> Ids:
        return (*self._vocabulary.plain(text), *self._end * ended)

    def encode(self, text: str) -> Ids:
        # SentencePiece puts a space before a text, so it is tokenized as a later line.
        line, ids = self._vocabulary.plain("\n"), self._vocabulary.plain(f"\n{text}")
        return tuple(ids[len(line) :] if ids[: len(line)] == line else self._vocabulary.plain(text))

    def decode(self, ids: Sequence[int], /) -> str:
        """Without the end of the turn, which for a model with no chat template is `User:`."""
        text = self._wording.text([i for i in ids if i not in self._wording.end_ids], opening=True)
        if (cue := self._wording.next_turn) is None:
            return text
        reply, found, rest = f"\n{text}".rpartition(cue)
        return reply[1:].rstrip("\n") if found and not any(map(str.isalnum, rest)) else text

    def has_ended(self, reply: Sequence[int]) -> bool:
        """Whether the newest token ends the turn."""
        if reply[-1] in self._wording.end_ids:
            return True
        if (cue := self._wording.next_turn) is None:
            return False
        prompts_end = "\n" * (len(reply) < len(cue))
        return cue in prompts_end + self._wording.text(reply[-len(cue) :])

    def _charge(self, passages: Sequence[TokenSpan], passes: int = 1) -> None:
        """Every token counts as read, though a shared beginning is computed only once."""
        read = passes * self._length(passages)
        afford(read)
        current_meter().spent += Cost(passes * len(passages), read)

    def _length(self, passages: Sequence[TokenSpan]) -> int:
        lengths = [len(one.before) + len(one.tokens) for one in passages]
        if (longest := max(lengths, default=0)) > self._context:
            raise InputError(
                f"policy {self._name}: it would have to read {longest:,} tokens at once, "
                f"but its context holds {self._context:,}"
            )
        if not all(one.before for one in passages):
            raise InputError(f"policy {self._name}: a prompt has no tokens to go on from")
        return sum(lengths)

    def _charge_draws(self, draws: Sequence[SampleRequest]) -> None:
        """For their prompts, if their longest replies too are within the budget."""
        read = self._length([TokenSpan(one.before, ()) for one in draws])
        afford(read + sum(one.max_tokens for one in draws))
        current_meter().spent += Cost(len(draws), read)


class Rehearsal(ChatTokenizer):
    """Answers with nothing, and charges what the policy would at most. It loads no weights."""

    def read(self, passages: Sequence[TokenSpan]) -> list[Logprobs]:
        return [Logprobs(zeros, zeros) for zeros in self._zeros(passages, 1)]

    def sample(self, draws: Sequence[SampleRequest]) -> list[Continuation]:
        self._charge_draws(draws)
        current_meter().spent += Cost(generated_tokens=sum(one.max_tokens for one in draws))
        return [Continuation((), cut_off=True)] * len(draws)

    def slopes(self, passages: Sequence[TokenSpan], update: int) -> list[Sequence[float]]:
        return self._zeros(passages, 2)

    def log_ratios(self, passages: Sequence[TokenSpan]) -> list[Sequence[float]]:
        return self._zeros(passages, 2)

    def learn_outcomes(self, passages: Sequence[TokenSpan], *_: object, **__: object) -> None:
        self._charge(passages, 2)

    def _zeros(self, passages: Sequence[TokenSpan], passes: int) -> list[Sequence[float]]:
        self._charge(passages, passes)
        return [[0.0] * len(one.tokens) for one in passages]


def afford(tokens: int) -> None:
    if tokens > (meter := current_meter()).tokens_left:
        raise BudgetError(
            f"stopped at the --budget of {meter.budget:,} tokens: {meter.spent.tokens:,} "
            f"are spent, and the next calls could take {tokens:,}"
        )


_OPTIONS = ("device", "dtype", "batch_size", "previous")
_MAX_AT_ONCE = 65_536


class NamedPolicy:
    """Its options and its tokenizer are checked at once, and its weights load when asked for."""

    def __init__(self, spec: str, system: str | None = None, *, weights: bool = True) -> None:
        """Without `weights`, only its tokenizer is wanted, and no more is downloaded."""
        name, options = split_options(spec, "policy ")
        if name.startswith("py:") or "url" in options:
            raise UsageError("credit reads the policy's probabilities, so it needs a local model")
        if not name.strip():
            raise UsageError("--policy needs a model's folder or hub id")
        if stray := options.keys() - set(_OPTIONS):
            known = ", ".join(_OPTIONS)
            raise UsageError(f"policy {name}: unknown option {min(stray)!r}; use {known}")
        size = options.get("batch_size", "64")
        if not (size.isdecimal() and len(size) < 9 and 1 <= int(size) <= _MAX_AT_ONCE):
            raise UsageError(f"policy {name}: batch_size must be from 1 to {_MAX_AT_ONCE:,}")
        require_extra()
        from misstep.models.hardware import choose_device, choose_dtype

        self._device = choose_device(options.get("device"))
        self._dtype = choose_dtype(self._device, options.get("dtype"))
        self._batch_size, self._system = int(size), system
        self._checkpoint = causal_checkpoint(name, Path(), weights=weights)
        previous = options.get("previous")
        self._previous = None if previous is None else causal_checkpoint(previous, Path())
        self.rehearsal = Rehearsal(self._checkpoint, system)
        self.settings: dict[str, Any] = {
            "model": name,
            "dtype": str(self._dtype).removeprefix("torch."),
            **({"previous": options["previous"]} if self._previous else {}),
            **({"system": system} if system else {}),
        }
        """What decides its answers, as rows record it."""

    def load(self) -> TokenModel:
        from transformers import AutoModelForCausalLM

        from misstep.models.live.policy import LivePolicy, copied

        how = AutoModelForCausalLM, self._device, self._dtype
        policy = LivePolicy(
            self._checkpoint.load(*how),
            self._checkpoint.tokenizer,
            system=self._system,
            batch_size=self._batch_size,
        )
        if self._previous is not None:
            policy.load_state_dict({"earlier": copied(self._previous.load(*how))})
        return policy


def causal_checkpoint(name: str, base: Path, *, weights: bool = True) -> Checkpoint:
    checkpoint = Checkpoint(locate(name, base, weights=weights), name, weights=weights)
    if not checkpoint.is_causal or checkpoint.architecture.endswith(
        ("Classification", "RewardModel")
    ):
        kind = checkpoint.architecture or checkpoint.config.model_type
        raise UsageError(
            f"policy {name}: a {kind} does not write text; name a causal language model"
        )
    return checkpoint
