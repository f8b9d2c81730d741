"""`LivePolicy`: a transformers model in memory as a `TokenModel`.

It answers from the weights as they are now, and leaves the model as it was. Two methods keep copies
of the trained weights, which the policy's own modules run. So a frozen base is never copied: with
LoRA, only the adapters are. Copies are in fp32, since bf16 would round small updates away.
"""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import binary_cross_entropy_with_logits

from misstep.core import Cost, Ending, ModelError, Prompt, UsageError, current_meter
from misstep.models.checkpoint import Checkpoint
from misstep.models.engine import Engine
from misstep.models.engine.engine import usual_batch_tokens
from misstep.models.engine.generator import SharedWriting, write_plainly
from misstep.models.engine.shortcuts import exactness_of
from misstep.models.engine.tree import PrefixTree
from misstep.models.hardware import is_out_of_memory
from misstep.models.live.loader import ChatTokenizer, Rehearsal, policy_settings
from misstep.models.prm.networks import language_head
from misstep.models.token_model import Continuation, Logprobs, SampleRequest, TokenSpan
from misstep.models.tokenizer import Generation, PromptEncoder

Weights: TypeAlias = Mapping[str, Tensor]

_MAX_LOGITS = 1 << 25
"""Logits are as wide as the vocabulary, so only about this many exist at a time."""
_BATCH_TOKENS = 4096
_MAX_GRADIENT_NORM = 10.0
_NUDGE = 2**-5
"""The share of an update that a central difference spans in fp32. Lower precisions need it all."""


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
        self._checkpoint = _InMemory(self._model, tokenizer)
        super().__init__(self._checkpoint, system)
        if (ends := self._model.generation_config.eos_token_id) is not None:
            self._encoder.end_ids |= {ends} if isinstance(ends, int) else set(ends)
        self._last_update = _LastUpdate()
        self._implicit: _RewardModel | None = None
        self.learning_steps = 0
        """How many steps the implicit reward model has begun."""

    def logprobs(self, spans: Sequence[TokenSpan]) -> list[Logprobs]:
        self._charge(spans)
        with self._running(spans):
            return _logprobs(self._model, spans, self._name) if spans else []

    def sample(self, requests: Sequence[SampleRequest]) -> list[Continuation]:
        self._charge_requests(requests)
        with self._running([TokenSpan(one.before, ()) for one in requests]):
            limits = {"context": self._context, "batch_size": self._batch_size}
            sampled = _continuations(self._model, self._encoder, requests, **limits)
        current_meter().spent += Cost(generated_tokens=sum(len(one.tokens) for one in sampled))
        return sampled

    def logprob_jvp(self, spans: Sequence[TokenSpan], update: int) -> list[Sequence[float]]:
        self._charge(spans, 2)
        with self._running(spans):
            return self._last_update.logprob_jvp(self._model, spans, update)

    def log_ratios(self, spans: Sequence[TokenSpan]) -> list[Sequence[float]]:
        self._charge(spans, 2)
        with self._running(spans):
            implicit = self._reward_model()
            return _log_ratios(self._model, spans, implicit.weights, implicit.reference)

    def learn_outcomes(
        self,
        spans: Sequence[TokenSpan],
        right: Sequence[bool],
        counted: Sequence[Sequence[bool]],
        *,
        beta: float,
        rate: float,
    ) -> None:
        self._charge(spans, 2)
        self.learning_steps += 1
        with self._running(spans):
            self._reward_model().learn(self._model, spans, right, counted, beta=beta, rate=rate)

    def state_dict(self) -> dict[str, Any]:
        """What methods have kept between updates, to be saved with a checkpoint."""
        state: dict[str, Any] = {}
        if self._last_update.earlier is not None:
            state["earlier"] = dict(self._last_update.earlier)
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

        self._last_update = _LastUpdate(placed("earlier") if "earlier" in state else None)
        self._implicit = None
        if "implicit" in state:
            self._implicit = _RewardModel(placed("implicit"), placed("reference"))
            self._implicit.optimiser.load_state_dict(state["optimiser"])

    def save_learned(self, file: BinaryIO) -> None:
        """Write the implicit reward model's state, for a policy that is not being trained."""
        state = self.state_dict()
        try:
            torch.save({key: state[key] for key in state.keys() & {"implicit", "optimiser"}}, file)
        except RuntimeError as error:  # torch's word for a failed write
            raise OSError(str(error.__context__ or error)) from error

    def rehearsal(self) -> Rehearsal:
        return Rehearsal(self._checkpoint, self._system)

    def settings(self) -> dict[str, Any]:
        """What decides its answers, as rows record it."""
        return policy_settings(self._name, self._model.dtype, self._system)

    def _reward_model(self) -> "_RewardModel":
        if self._implicit is None:
            self._implicit = _RewardModel(copied(self._model), copied(self._model))
        return self._implicit

    @contextmanager
    def _running(self, spans: Sequence[TokenSpan]) -> Iterator[None]:
        """Run the model with dropout off, and name its failures."""
        model, name = self._model, f"policy {self._name}"
        known = model.get_input_embeddings().weight.shape[0]
        for ids in (one.before + one.tokens for one in spans):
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
    """What the tokenizer reads of a checkpoint, for a model that may have no files."""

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


class _LastUpdate:
    """How far the weights moved at the last update, and what that did to each token."""

    def __init__(self, earlier: Weights | None = None) -> None:
        self.earlier = earlier
        self._move: Weights = {}
        self._update: int | None = None

    def logprob_jvp(
        self, model: Any, spans: Sequence[TokenSpan], update: int
    ) -> list[Sequence[float]]:
        """A central difference along the move: two passes for all tokens, and no gradients."""
        if update != self._update or self.earlier is None:
            now = copied(model)
            self._move = {name: now[name] - one for name, one in (self.earlier or {}).items()}
            self.earlier, self._update = now, update
        if not self._move:
            return [[0.0] * len(one.tokens) for one in spans]
        size = _NUDGE if model.dtype == torch.float32 else 1.0
        ahead, behind = (
            {name: self.earlier[name].add(move, alpha=way) for name, move in self._move.items()}
            for way in (size, -size)
        )
        return _log_ratios(model, spans, ahead, behind, 0.5 / size)


class _RewardModel:
    """A reward model that learns from outcomes, and the frozen reference that it began as."""

    def __init__(self, weights: dict[str, Tensor], reference: Weights) -> None:
        self.weights, self.reference = weights, reference
        self.optimiser = torch.optim.Adam(one.requires_grad_() for one in weights.values())

    def learn(
        self,
        model: Any,
        spans: Sequence[TokenSpan],
        right: Sequence[bool],
        counted: Sequence[Sequence[bool]],
        *,
        beta: float,
        rate: float,
    ) -> None:
        self.optimiser.zero_grad()
        for batch in _batches(model, spans):
            with torch.enable_grad():
                ratios = _differences(model, spans, batch, self.weights, self.reference)
                pairs = zip(ratios, batch, strict=True)
                sums = torch.stack([own @ own.new_tensor(counted[index]) for own, index in pairs])
                labels = sums.new_tensor([right[index] for index in batch])
                loss: Any = binary_cross_entropy_with_logits(beta * sums, labels, reduction="sum")
                (loss / len(spans)).backward()
        _finite(torch.nn.utils.clip_grad_norm_(self.weights.values(), _MAX_GRADIENT_NORM))
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()


def copied(model: Any) -> dict[str, Tensor]:
    """Copies of the trained weights, or of all if none is marked for training."""
    every = {name: one for name, one in model.named_parameters() if one.is_floating_point()}
    trained = {name: one for name, one in every.items() if one.requires_grad} or every
    return {name: one.detach().to(torch.float32, copy=True) for name, one in trained.items()}


def read_learned(file: Path, model: Any) -> dict[str, Any]:
    """The state that `save_learned` wrote, with this unchanged model as its reference."""
    learned: dict[str, Any] = torch.load(file, "cpu", weights_only=True)
    return learned and learned | {"reference": copied(model)}


def _logprobs(model: Any, spans: Sequence[TokenSpan], name: str) -> list[Logprobs]:
    found = [Logprobs([], [])] * len(spans)
    is_plain = type(model.get_output_embeddings()) is torch.nn.Linear
    if not (is_plain and exactness_of(model.base_model).shared_up_to):
        for batch in _batches(model, spans):
            for index, rows in zip(batch, _logits(model, spans, batch, {}), strict=True):
                found[index] = Logprobs(*_ranked(rows, spans[index].tokens).T.tolist())
        return found
    # The engine computes shared beginnings once. It keeps nothing, as the weights may change.
    head = language_head(model, name)
    asked = [index for index, one in enumerate(spans) if one.tokens]
    requests = []
    for one in (spans[index] for index in asked):
        ids = one.before + one.tokens[:-1]
        requests.append((ids, range(len(one.before) - 1, len(ids))))
    states = Engine(model.base_model, cache_bytes=0).hidden_states(requests)
    for index, own in zip(asked, states, strict=True):
        tokens, pieces = (
            iter(spans[index].tokens),
            torch.split(own, max(_MAX_LOGITS // head.outputs, 1)),
        )
        ranked = [_ranked(head(piece), list(islice(tokens, len(piece)))) for piece in pieces]
        found[index] = Logprobs(*torch.cat(ranked).T.tolist())
    return found


def _log_ratios(
    model: Any, spans: Sequence[TokenSpan], these: Weights, those: Weights, scale: float = 1.0
) -> list[Sequence[float]]:
    found: list[Sequence[float]] = [[]] * len(spans)
    for batch in _batches(model, spans):
        for index, own in zip(batch, _differences(model, spans, batch, these, those), strict=True):
            found[index] = _finite(own * scale).tolist()
    return found


def _differences(
    model: Any, spans: Sequence[TokenSpan], batch: list[int], these: Weights, those: Weights
) -> list[Tensor]:
    """Each token's log-probability under `these` weights, less that under `those`."""

    def chosen(weights: Weights) -> list[Tensor]:
        pairs = zip(_logits(model, spans, batch, weights), batch, strict=True)
        return [_chosen(rows.log_softmax(-1), spans[index].tokens) for rows, index in pairs]

    with torch.no_grad():
        others = chosen(those)
    return [own - other for own, other in zip(chosen(these), others, strict=True)]


def _batches(model: Any, spans: Sequence[TokenSpan]) -> Iterator[list[int]]:
    """The indices of the spans that have tokens, with those of like length together."""
    lengths = [len(one.before) + len(one.tokens) for one in spans]
    room = min(_MAX_LOGITS // model.get_input_embeddings().weight.shape[0], _BATCH_TOKENS)
    padded_up_to = exactness_of(model.base_model).padded_up_to
    batch: list[int] = []
    for index in sorted(range(len(spans)), key=lambda index: -lengths[index]):
        width = lengths[batch[0]] if batch else 0
        if batch and ((len(batch) + 1) * width > room or width > padded_up_to):
            yield batch
            batch = []
        if spans[index].tokens:
            batch.append(index)
    if batch:
        yield batch


def _logits(
    model: Any, spans: Sequence[TokenSpan], batch: list[int], weights: Weights
) -> list[Tensor]:
    rows = [spans[index].before + spans[index].tokens[:-1] for index in batch]
    width, own = max(map(len, rows)), dict(model.named_parameters()) if weights else {}
    # Any id can pad on the right, since no token sees those after it.
    ids = torch.tensor([row + (0,) * (width - len(row)) for row in rows], device=model.device)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "use_cache": False}
    converted = {name: tensor.to(own[name].dtype) for name, tensor in weights.items()}
    logits = functional_call(model, converted, (), inputs).logits
    return [
        logits[place, len(spans[index].before) - 1 : len(row)].float()
        for place, (index, row) in enumerate(zip(batch, rows, strict=True))
    ]


def _chosen(logs_TV: Tensor, tokens: Sequence[int]) -> Tensor:
    return logs_TV.gather(1, torch.tensor(tokens, device=logs_TV.device)[:, None])[:, 0]


def _ranked(logits_TV: Tensor, tokens: Sequence[int]) -> Tensor:
    """Tokens by two: the log-probability of each, and of the second likeliest in its place."""
    logs_TV = logits_TV.log_softmax(-1)
    return _finite(torch.stack([_chosen(logs_TV, tokens), logs_TV.topk(2).values[:, 1]], 1))


def _finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise FloatingPointError
    return values


def _continuations(
    model: Any,
    encoder: PromptEncoder,
    requests: Sequence[SampleRequest],
    *,
    context: int,
    batch_size: int,
) -> list[Continuation]:
    """Sample from token ids, by the same paths as a local model's completions."""
    generations = [_generation(request, encoder, context) for request in requests]
    unwritten, exactness = (
        [r for r in generations if r.ending is None],
        exactness_of(model.base_model),
    )
    sizes = {"batch_size": batch_size, "batch_tokens": usual_batch_tokens(model.device)}
    # The tree lasts for one call, as the weights may change before the next.
    SharedWriting(model, PrefixTree(), cache_bytes=0, **sizes).write(
        [one for one in unwritten if one.longest <= exactness.shared_up_to]
    )
    theirs = model.generation_config
    try:
        plain = [one for one in unwritten if one.longest > exactness.shared_up_to]
        write_plainly(model, exactness, plain, batch_size)
    finally:
        model.generation_config = theirs
    return [
        Continuation(tuple(one.ids[len(request.before) :]), one.ending != Ending.END)
        for request, one in zip(requests, generations, strict=True)
    ]


def _generation(request: SampleRequest, encoder: PromptEncoder, context: int) -> Generation:
    given = copy.copy(encoder)
    given.encode = lru_cache(0)(lambda *_: (request.before, ""))  # the prompt is tokens already
    prompt = Prompt(
        messages=(),
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        seed=request.seed,
    )
    return Generation(prompt, given, context)
