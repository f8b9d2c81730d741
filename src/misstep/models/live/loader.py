"""A policy before its weights load: its tokenizer, its limits, a rehearsal, and its loading.

Nothing here imports torch until a model is named.
"""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from misstep.core import (
    BudgetError,
    Cost,
    InputError,
    Message,
    Trace,
    UsageError,
    current_meter,
    setting,
    split_options,
)
from misstep.models.checkpoint import Checkpoint, locate, require_extra
from misstep.models.token_model import (
    Continuation,
    Ids,
    Logprobs,
    SampleRequest,
    TokenSpan,
)
from misstep.models.tokenizer import PromptEncoder, Vocabulary
from misstep.models.transcript import with_passages

if TYPE_CHECKING:
    from misstep.models.live.policy import LivePolicy

_OPTIONS = ("device", "dtype", "batch_size", "previous")
_MAX_BATCH_SIZE = 65_536


class ChatTokenizer:
    """The half of a `TokenModel` that needs no weights: tokens, the context and the budget."""

    def __init__(self, checkpoint: Checkpoint, system: str | None) -> None:
        self._name, self._context, self._system = checkpoint.name, checkpoint.context, system
        self._encoder, self._vocabulary = (
            PromptEncoder(checkpoint),
            Vocabulary(checkpoint.tokenizer),
        )
        ends, usual = self._encoder.end_ids, checkpoint.tokenizer.eos_token_id
        self._end = (usual,) if usual in ends else tuple(sorted(ends)[-1:])

    def prompt_ids(self, trace: Trace) -> Ids:
        turns = (*trace.context, Message("user", with_passages(trace)))
        if self._system and turns[0].role != "system":
            turns = (Message("system", self._system), *turns)
        return self._encoder.encode(turns, "")[0]

    def reply_ids(self, text: str, *, ended: bool) -> Ids:
        return (*self._vocabulary.plain(text), *self._end * ended)

    def encode(self, text: str) -> Ids:
        # SentencePiece puts a space before a text, so it is tokenized as a later line.
        line, ids = self._vocabulary.plain("\n"), self._vocabulary.plain(f"\n{text}")
        return tuple(ids[len(line) :] if ids[: len(line)] == line else self._vocabulary.plain(text))

    def decode(self, ids: Sequence[int], /) -> str:
        """A completion's text, without the end of the turn (`User:`, with no chat template)."""
        text = self._encoder.text([i for i in ids if i not in self._encoder.end_ids], opening=True)
        if (cue := self._encoder.next_turn) is None:
            return text
        reply, found, rest = f"\n{text}".rpartition(cue)
        return reply[1:].rstrip("\n") if found and not any(map(str.isalnum, rest)) else text

    def has_ended(self, reply: Sequence[int]) -> bool:
        """Whether the newest token ends the turn."""
        if reply[-1] in self._encoder.end_ids:
            return True
        if (cue := self._encoder.next_turn) is None:
            return False
        prompts_end = "\n" * (len(reply) < len(cue))
        return cue in prompts_end + self._encoder.text(reply[-len(cue) :])

    def _charge(self, spans: Sequence[TokenSpan], passes: int = 1) -> None:
        """Add the spans to the meter. All tokens count, though a shared prefix is read once."""
        read = passes * self._length(spans)
        afford(read)
        current_meter().spent += Cost(passes * len(spans), read)

    def _length(self, spans: Sequence[TokenSpan]) -> int:
        lengths = [len(one.before) + len(one.tokens) for one in spans]
        if (longest := max(lengths, default=0)) > self._context:
            raise InputError(
                f"policy {self._name}: it would have to read {longest:,} tokens at once, "
                f"but its context holds {self._context:,}"
            )
        if not all(one.before for one in spans):
            raise InputError(f"policy {self._name}: a prompt has no tokens to go on from")
        return sum(lengths)

    def _charge_requests(self, requests: Sequence[SampleRequest]) -> None:
        """Add their prompts to the meter, if their longest completions fit in the budget too."""
        read = self._length([TokenSpan(one.before, ()) for one in requests])
        afford(read + sum(one.max_tokens for one in requests))
        current_meter().spent += Cost(len(requests), read)


class Rehearsal(ChatTokenizer):
    """A `TokenModel` with no weights. It answers with zeros, and charges the most it could."""

    def logprobs(self, spans: Sequence[TokenSpan]) -> list[Logprobs]:
        return [Logprobs(zeros, zeros) for zeros in self._zeros(spans, 1)]

    def sample(self, requests: Sequence[SampleRequest]) -> list[Continuation]:
        self._charge_requests(requests)
        current_meter().spent += Cost(generated_tokens=sum(one.max_tokens for one in requests))
        return [Continuation((), cut_off=True)] * len(requests)

    def logprob_jvp(self, spans: Sequence[TokenSpan], update: int) -> list[Sequence[float]]:
        return self._zeros(spans, 2)

    def log_ratios(self, spans: Sequence[TokenSpan]) -> list[Sequence[float]]:
        return self._zeros(spans, 2)

    def learn_outcomes(self, spans: Sequence[TokenSpan], *_: object, **__: object) -> None:
        self._charge(spans, 2)

    def _zeros(self, spans: Sequence[TokenSpan], passes: int) -> list[Sequence[float]]:
        self._charge(spans, passes)
        return [[0.0] * len(one.tokens) for one in spans]


def afford(tokens: int) -> None:
    """Raise BudgetError unless the budget has room for so many tokens."""
    if tokens > (meter := current_meter()).tokens_left:
        raise BudgetError(
            f"stopped at the {setting('budget')} of {meter.budget:,} tokens: "
            f"{meter.spent.tokens:,} are spent, and the next calls could take {tokens:,}"
        )


class NamedPolicy:
    """A policy in a folder or on the hub. It is checked at once, and loaded when first used."""

    is_named = True
    learned: Path | None = None
    """What `LivePolicy.save_learned` wrote, to be loaded with the model."""

    def __init__(self, spec: str, system: str | None = None, *, weights: bool = True) -> None:
        """Without `weights`, only its tokenizer is wanted, and no more is downloaded."""
        name, options = split_options(spec, "policy ")
        if name.startswith("py:") or "url" in options:
            raise UsageError("credit reads the policy's probabilities, so it needs a local model")
        if not name.strip():
            raise UsageError(f"{setting('policy')} needs a model's folder or hub id")
        if stray := options.keys() - set(_OPTIONS):
            known = ", ".join(_OPTIONS)
            raise UsageError(f"policy {name}: unknown option {min(stray)!r}; use {known}")
        size = options.get("batch_size", "64")
        if not (size.isdecimal() and len(size) < 9 and 1 <= int(size) <= _MAX_BATCH_SIZE):
            raise UsageError(f"policy {name}: batch_size must be from 1 to {_MAX_BATCH_SIZE:,}")
        require_extra()
        from misstep.models.hardware import choose_device, choose_dtype

        self._device = choose_device(options.get("device"))
        self._dtype = choose_dtype(self._device, options.get("dtype"))
        self._batch_size, self._system = int(size), system
        self._checkpoint = causal_checkpoint(name, Path(), weights=weights)
        previous = options.get("previous")
        self._previous = None if previous is None else causal_checkpoint(previous, Path())
        self.rehearsal = Rehearsal(self._checkpoint, system)
        self.settings = policy_settings(name, self._dtype, system, previous)
        self.folders = [one.folder for one in (self._checkpoint, self._previous) if one]

    @cached_property
    def model(self) -> "LivePolicy":
        from transformers import AutoModelForCausalLM

        from misstep.models.live.policy import LivePolicy, copied, read_learned

        how = AutoModelForCausalLM, self._device, self._dtype
        model, tokenizer = self._checkpoint.load(*how), self._checkpoint.tokenizer
        policy = LivePolicy(model, tokenizer, system=self._system, batch_size=self._batch_size)
        state = {} if self.learned is None else read_learned(self.learned, model)
        if self._previous is not None:
            state["earlier"] = copied(self._previous.load(*how))
        policy.load_state_dict(state)
        return policy


class GivenPolicy:
    """A `LivePolicy` that the caller has made, with the attributes of a `NamedPolicy`."""

    is_named = False
    learned: Path | None = None
    folders: Sequence[Path] = ()

    def __init__(self, model: "LivePolicy") -> None:
        self.model, self.rehearsal, self.settings = model, model.rehearsal(), model.settings()


PolicySource: TypeAlias = NamedPolicy | GivenPolicy


def policy_source(given: object, system: str | None, *, weights: bool) -> PolicySource:
    """The policy of `credit`, from `MODEL,key=value,...` or from a `LivePolicy`."""
    if isinstance(given, str | os.PathLike):
        return NamedPolicy(os.fspath(given), system, weights=weights)
    require_extra()
    from misstep.models.live.policy import LivePolicy

    if not isinstance(given, LivePolicy):
        raise UsageError(
            f"credit reads the policy's probabilities, so {setting('policy')} is a folder, a hub "
            f"id or a LivePolicy(model, tokenizer), not a {type(given).__name__}"
        )
    if system is not None:
        raise UsageError(f"give {setting('system')} to the LivePolicy itself")
    return GivenPolicy(given)


def policy_settings(
    name: str, dtype: object, system: str | None, previous: str | None = None
) -> dict[str, Any]:
    """What decides a policy's answers, as credited rows record it."""
    return {
        "model": name,
        "dtype": str(dtype).removeprefix("torch."),
        **({} if previous is None else {"previous": previous}),
        **({"system": system} if system else {}),
    }


def causal_checkpoint(name: str, base: Path, *, weights: bool = True) -> Checkpoint:
    """The checkpoint in a folder or under a hub id, which must be a causal language model."""
    checkpoint = Checkpoint(locate(name, base, weights=weights), name, weights=weights)
    if not checkpoint.is_causal or checkpoint.architecture.endswith(
        ("Classification", "RewardModel")
    ):
        kind = checkpoint.architecture or checkpoint.config.model_type
        raise UsageError(
            f"policy {name}: a {kind} does not write text; name a causal language model"
        )
    return checkpoint
