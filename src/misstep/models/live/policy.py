"""`LivePolicy`: it answers from the weights as they are now, and leaves the model as it was."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import binary_cross_entropy_with_logits

from misstep.core.budget import Cost, current_meter
from misstep.core.errors import ModelError, UsageError
from misstep.core.language import Ending, Prompt
from misstep.models.checkpoint import Checkpoint
from misstep.models.engine import Engine
from misstep.models.engine.engine import usual_batch_tokens
from misstep.models.engine.generator import SharedWriting, write_plainly
from misstep.models.engine.shortcuts import exactness_of
from misstep.models.engine.tree import PrefixTree
from misstep.models.hardware import is_out_of_memory
from misstep.models.live.loader import ChatTokenizer
from misstep.models.prm.networks import language_head
from misstep.models.token_model import Continuation, Logprobs, SampleRequest, TokenSpan
from misstep.models.tokenizer import Generation, PromptEncoder

# MERGED, fold this into the docstring or drop it:
# The log-probabilities of passages' tokens, under the model's weights or others in their place.


Weights: TypeAlias = Mapping[str, Tensor]

_LOGITS = 1 << 25
"""Logits are as wide as the vocabulary, so only about this many exist at a time."""
_BATCH_TOKENS = 4096


def readings(model: Any, passages: Sequence[TokenSpan], name: str) -> list[Logprobs]:
    found = [Logprobs([], [])] * len(passages)
    is_plain = type(model.get_output_embeddings()) is torch.nn.Linear
    if not (is_plain and exactness_of(model.base_model).shared_up_to):
        for batch in batches(model, passages):
            for index, rows in zip(batch, _logits(model, passages, batch, {}), strict=True):
                found[index] = Logprobs(*_ranked(rows, passages[index].tokens).T.tolist())
        return found
    # The engine computes shared beginnings once. It keeps nothing, as the weights may change.
    head = language_head(model, name)
    asked = [index for index, one in enumerate(passages) if one.tokens]
    requests = []
    for one in (passages[index] for index in asked):
        ids = one.before + one.tokens[:-1]
        requests.append((ids, range(len(one.before) - 1, len(ids))))
    states = Engine(model.base_model, cache_bytes=0).hidden_states(requests)
    for index, own in zip(asked, states, strict=True):
        tokens, pieces = (
            iter(passages[index].tokens),
            torch.split(own, max(_LOGITS // head.outputs, 1)),
        )
        ranked = [_ranked(head(piece), list(islice(tokens, len(piece)))) for piece in pieces]
        found[index] = Logprobs(*torch.cat(ranked).T.tolist())
    return found


def batches(model: Any, passages: Sequence[TokenSpan]) -> Iterator[list[int]]:
    """The indices of the passages that have tokens, with those of like length together."""
    lengths = [len(one.before) + len(one.tokens) for one in passages]
    room = min(_LOGITS // model.get_input_embeddings().weight.shape[0], _BATCH_TOKENS)
    padded_up_to = exactness_of(model.base_model).padded_up_to
    batch: list[int] = []
    for index in sorted(range(len(passages)), key=lambda index: -lengths[index]):
        width = lengths[batch[0]] if batch else 0
        if batch and ((len(batch) + 1) * width > room or width > padded_up_to):
            yield batch
            batch = []
        if passages[index].tokens:
            batch.append(index)
    if batch:
        yield batch


def differences(
    model: Any, passages: Sequence[TokenSpan], batch: list[int], these: Weights, those: Weights
) -> list[Tensor]:
    """Each token's log-probability under `these` weights, less that under `those`."""

    def chosen(weights: Weights) -> list[Tensor]:
        pairs = zip(_logits(model, passages, batch, weights), batch, strict=True)
        return [_chosen(rows.log_softmax(-1), passages[index].tokens) for rows, index in pairs]

    with torch.no_grad():
        others = chosen(those)
    return [own - other for own, other in zip(chosen(these), others, strict=True)]


def _logits(
    model: Any, passages: Sequence[TokenSpan], batch: list[int], weights: Weights
) -> list[Tensor]:
    rows = [passages[index].before + passages[index].tokens[:-1] for index in batch]
    width, own = max(map(len, rows)), dict(model.named_parameters()) if weights else {}
    # Any id can pad on the right, since no token sees those after it.
    ids = torch.tensor([row + (0,) * (width - len(row)) for row in rows], device=model.device)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "use_cache": False}
    cast = {name: tensor.to(own[name].dtype) for name, tensor in weights.items()}
    logits = functional_call(model, cast, (), inputs).logits
    return [
        logits[place, len(passages[index].before) - 1 : len(row)].float()
        for place, (index, row) in enumerate(zip(batch, rows, strict=True))
    ]


def _chosen(logs_TV: Tensor, tokens: Sequence[int]) -> Tensor:
    return logs_TV.gather(1, torch.tensor(tokens, device=logs_TV.device)[:, None])[:, 0]


def _ranked(logits_TV: Tensor, tokens: Sequence[int]) -> Tensor:
    """Tokens by two: the log-probability of each, and of the second likeliest in its place."""
    logs_TV = logits_TV.log_softmax(-1)
    return finite(torch.stack([_chosen(logs_TV, tokens), logs_TV.topk(2).values[:, 1]], 1))


def finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise FloatingPointError
    return values


# Copies of a policy's trained weights, which the policy's own modules run.
#
# So a frozen base is never copied: with LoRA, only the adapters are. Copies are in fp32, since bf16
# would round small updates away.


_LARGEST_GRADIENT = 10.0
_NUDGE = 2**-5
"""The share of an update over which a slope is taken, in fp32. Lower precisions need all of it."""


def copied(model: Any) -> dict[str, Tensor]:
    """Of a model in which nothing is marked for training, all the weights."""
    every = {name: one for name, one in model.named_parameters() if one.is_floating_point()}
    trained = {name: one for name, one in every.items() if one.requires_grad} or every
    return {name: one.detach().to(torch.float32, copy=True) for name, one in trained.items()}


def compared(
    model: Any, passages: Sequence[TokenSpan], these: Weights, those: Weights, scale: float = 1.0
) -> list[Sequence[float]]:
    found: list[Sequence[float]] = [[]] * len(passages)
    for batch in batches(model, passages):
        for index, own in zip(
            batch, differences(model, passages, batch, these, those), strict=True
        ):
            found[index] = finite(own * scale).tolist()
    return found


class Movement:
    """How far the weights moved at the last update, and what that did to each token."""

    def __init__(self, earlier: Weights | None = None) -> None:
        self.earlier = earlier
        self._move: Weights = {}
        self._update: int | None = None

    def slopes(
        self, model: Any, passages: Sequence[TokenSpan], update: int
    ) -> list[Sequence[float]]:
        """A central difference along the move: two passes for all tokens, and no gradients."""
        if update != self._update or self.earlier is None:
            now = copied(model)
            self._move = {name: now[name] - one for name, one in (self.earlier or {}).items()}
            self.earlier, self._update = now, update
        if not self._move:
            return [[0.0] * len(one.tokens) for one in passages]
        size = _NUDGE if model.dtype == torch.float32 else 1.0
        ahead, behind = (
            {name: self.earlier[name].add(move, alpha=way) for name, move in self._move.items()}
            for way in (size, -size)
        )
        return compared(model, passages, ahead, behind, 0.5 / size)


class ImplicitRewards:
    """A reward model that learns from outcomes, and the frozen reference that it began as."""

    def __init__(self, weights: dict[str, Tensor], reference: Weights) -> None:
        self.weights, self.reference = weights, reference
        self.optimiser = torch.optim.Adam(one.requires_grad_() for one in weights.values())

    def learn(
        self,
        model: Any,
        passages: Sequence[TokenSpan],
        right: Sequence[bool],
        counted: Sequence[Sequence[bool]],
        *,
        beta: float,
        rate: float,
    ) -> None:
        self.optimiser.zero_grad()
        for batch in batches(model, passages):
            with torch.enable_grad():
                ratios = differences(model, passages, batch, self.weights, self.reference)
                pairs = zip(ratios, batch, strict=True)
                sums = torch.stack([own @ own.new_tensor(counted[index]) for own, index in pairs])
                labels = sums.new_tensor([right[index] for index in batch])
                loss: Any = binary_cross_entropy_with_logits(beta * sums, labels, reduction="sum")
                (loss / len(passages)).backward()
        finite(torch.nn.utils.clip_grad_norm_(self.weights.values(), _LARGEST_GRADIENT))
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()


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
