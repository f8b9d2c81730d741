"""The log-probabilities of passages' tokens, under the model's weights or others in their place."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import binary_cross_entropy_with_logits

from misstep.core.token_model import Logprobs, TokenSpan
from misstep.models.engine import Engine
from misstep.models.engine.exactness import exactness_of
from misstep.models.prm.networks import language_head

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
