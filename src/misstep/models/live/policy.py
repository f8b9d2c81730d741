"""`LivePolicy`: it answers from the weights as they are now, and leaves the model as it was."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from misstep.core.budget import Cost, current_meter
from misstep.core.errors import ModelError, UsageError
from misstep.core.language import Ending, Prompt
from misstep.core.token_model import Continuation, Logprobs, SampleRequest, TokenSpan
from misstep.models.checkpoint import Checkpoint
from misstep.models.engine.engine import usual_batch_tokens
from misstep.models.engine.exactness import exactness_of
from misstep.models.engine.tree import PrefixTree
from misstep.models.hardware import is_out_of_memory
from misstep.models.live.logprobs import ImplicitRewards, Movement, compared, copied, readings
from misstep.models.live.tokenizer import ChatTokenizer
from misstep.models.local.generator import SharedWriting, write_plainly
from misstep.models.local.tokenizer import Generation, PromptEncoder

# Going on from token ids, by the same paths as a local model's replies.


def continuations(
    model: Any,
    wording: PromptEncoder,
    draws: Sequence[SampleRequest],
    *,
    context: int,
    batch_size: int,
) -> list[Continuation]:
    replies = [_reply(draw, wording, context) for draw in draws]
    unwritten, exactness = [r for r in replies if r.ending is None], exactness_of(model.base_model)
    sizes = {"batch_size": batch_size, "batch_tokens": usual_batch_tokens(model.device)}
    # The tree lasts for one call, as the weights may change before the next.
    SharedWriting(model, PrefixTree(), cache_bytes=0, **sizes).write(
        [reply for reply in unwritten if reply.longest <= exactness.shared_up_to]
    )
    theirs = model.generation_config
    try:
        plain = [reply for reply in unwritten if reply.longest > exactness.shared_up_to]
        write_plainly(model, exactness, plain, batch_size)
    finally:
        model.generation_config = theirs
    return [
        Continuation(tuple(reply.ids[len(draw.before) :]), reply.ending != Ending.END)
        for draw, reply in zip(draws, replies, strict=True)
    ]


def _reply(draw: SampleRequest, wording: PromptEncoder, context: int) -> Generation:
    given = copy.copy(wording)
    given.encode = lru_cache(0)(lambda *_: (draw.before, ""))  # the prompt is tokens already
    prompt = Prompt(
        messages=(), max_tokens=draw.max_tokens, temperature=draw.temperature, seed=draw.seed
    )
    return Generation(prompt, given, context)


# `LivePolicy`: it answers from the weights as they are now, and leaves the model as it was.


class LivePolicy(ChatTokenizer):
    """A causal transformers model and its tokenizer, for the credit methods that ask the policy.

    Args:
        model: May have a PEFT adapter, and may be in training between calls.
        system: The system prompt for a trace that has none.
        batch_size: The most continuations that are sampled at once.
    """

    def __init__(
        self, model: Any, tokenizer: Any, *, system: str | None = None, batch_size: int = 64
    ) -> None:
        if batch_size < 1:
            raise UsageError(f"batch_size must be at least 1, not {batch_size}")
        self._model, self._batch_size = _unwrapped(model), batch_size
        super().__init__(_InMemory(self._model, tokenizer), system)
        if (ends := self._model.generation_config.eos_token_id) is not None:
            self._wording.end_ids |= {ends} if isinstance(ends, int) else set(ends)
        self._movement = Movement()
        self._implicit: ImplicitRewards | None = None

    def read(self, passages: Sequence[TokenSpan]) -> list[Logprobs]:
        self._charge(passages)
        with self._running(passages):
            return readings(self._model, passages, self._name) if passages else []

    def sample(self, draws: Sequence[SampleRequest]) -> list[Continuation]:
        self._charge_draws(draws)
        with self._running([TokenSpan(one.before, ()) for one in draws]):
            limits = {"context": self._context, "batch_size": self._batch_size}
            sampled = continuations(self._model, self._wording, draws, **limits)
        current_meter().spent += Cost(generated_tokens=sum(len(one.tokens) for one in sampled))
        return sampled

    def slopes(self, passages: Sequence[TokenSpan], update: int) -> list[Sequence[float]]:
        self._charge(passages, 2)
        with self._running(passages):
            return self._movement.slopes(self._model, passages, update)

    def log_ratios(self, passages: Sequence[TokenSpan]) -> list[Sequence[float]]:
        self._charge(passages, 2)
        with self._running(passages):
            implicit = self._reward_model()
            return compared(self._model, passages, implicit.weights, implicit.reference)

    def learn_outcomes(
        self,
        passages: Sequence[TokenSpan],
        right: Sequence[bool],
        counted: Sequence[Sequence[bool]],
        *,
        beta: float,
        rate: float,
    ) -> None:
        self._charge(passages, 2)
        with self._running(passages):
            self._reward_model().learn(self._model, passages, right, counted, beta=beta, rate=rate)

    def state_dict(self) -> dict[str, Any]:
        """What methods have kept between updates, to be saved with a checkpoint."""
        state: dict[str, Any] = {}
        if self._movement.earlier is not None:
            state["earlier"] = dict(self._movement.earlier)
        if (implicit := self._implicit) is not None:
            state["implicit"] = {name: one.detach() for name, one in implicit.weights.items()}
            state["reference"] = dict(implicit.reference)
            state["optimiser"] = implicit.optimiser.state_dict()
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        own = dict(self._model.named_parameters())

        def placed(key: str) -> dict[str, torch.Tensor]:
            for name, one in state[key].items():
                if name not in own or own[name].shape != one.shape:
                    raise UsageError(f"policy {self._name}: {name} is another model's weight")
            return {name: one.to(own[name].device, copy=True) for name, one in state[key].items()}

        self._movement = Movement(placed("earlier") if "earlier" in state else None)
        self._implicit = None
        if "implicit" in state:
            self._implicit = ImplicitRewards(placed("implicit"), placed("reference"))
            self._implicit.optimiser.load_state_dict(state["optimiser"])

    def _reward_model(self) -> ImplicitRewards:
        if self._implicit is None:
            self._implicit = ImplicitRewards(copied(self._model), copied(self._model))
        return self._implicit

    @contextmanager
    def _running(self, passages: Sequence[TokenSpan]) -> Iterator[None]:
        """With dropout off, and with failures named."""
        model, name = self._model, f"policy {self._name}"
        known = model.get_input_embeddings().weight.shape[0]
        for ids in (one.before + one.tokens for one in passages):
            if stray := [token for token in (min(ids), max(ids)) if not 0 <= token < known]:
                raise ModelError(f"{name}: token id {stray[0]} is not among its {known:,}")
        training = [module for module in model.modules() if module.training]
        model.eval()
        try:
            with torch.inference_mode(False), torch.no_grad():
                yield
        except FloatingPointError:
            raise ModelError(
                f"{name}: its probabilities are not finite numbers; lower the learning rate, "
                "or use a higher precision"
            ) from None
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise ModelError(
                f"{name}: out of memory on {model.device}; use a lower batch_size or precision"
            ) from None
        finally:
            for module in training:
                module.training = True


class _InMemory(Checkpoint):
    """What wording reads of a checkpoint, for a model that may have no files."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.config, self.folder = model.config, Path(os.devnull)
        self.name = model.config.name_or_path or type(model).__name__
        self.tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a processor holds one


def _unwrapped(model: Any) -> Any:
    """The transformers model inside DDP, `torch.compile` or PEFT, whose adapters stay in it."""
    while (
        inner := getattr(model, "_orig_mod", None) or getattr(model, "module", None)
    ) is not None:
        model = inner
    if hasattr(model, "get_base_model"):
        if model.active_peft_config.is_prompt_learning:
            raise UsageError("a policy with a learned prompt is not supported; use LoRA")
        model = model.get_base_model()
    writes = hasattr(model, "can_generate") and model.can_generate()
    if not writes or model.config.is_encoder_decoder:
        raise UsageError(f"a policy is a causal language model, not a {type(model).__name__}")
    return model
