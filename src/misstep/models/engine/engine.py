"""The engine: hidden states by the fastest exact path, within the memory there is."""

import gc
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from misstep.core import ScorerError, UsageError
from misstep.models.engine.shortcuts import Exactness, exactness_of, fast_products
from misstep.models.engine.tree import (
    IMPLEMENTATION,
    Blocking,
    Ids,
    PrefixNode,
    PrefixTree,
    TreeAttention,
)
from misstep.models.hardware import is_out_of_memory, release_memory

_MIN_ROW_SHARE = 0.75
"""A row shorter than this share of a batch's width starts a new batch: padding is wasted work."""
_CPU_BLOCKING = Blocking(queries=128, call_cost=4_000)
_GPU_BLOCKING = Blocking(queries=1024, call_cost=1_000_000)
_CONTEXT_PER_TOKEN = 32
"""Cached tokens that a pass may read for each token of its size. Each layer copies them once."""
_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
_OTHER_BATCH_TOKENS = 4096
_CACHE_BYTES = 1 << 30
_MIN_BATCH_TOKENS = 16
"""Passes smaller than this would save next to no memory."""
_CALLS_BEFORE_GROWING = 16
"""A shortage may pass, as when another process frees the device, so the limits creep back."""
_LOCKS: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()
"""One for each model, not each engine: a pass switches the model's attention while it runs."""


@dataclass(slots=True)
class StateRequest:
    """Token ids, the positions whose hidden states are wanted, and a place for those."""

    ids: Ids
    positions: Sequence[int]
    answer: Tensor | None = None

    def is_finite(self) -> bool:
        return self.answer is not None and bool(self.answer.isfinite().all())


class Engine:
    """Runs `backbone`, a transformers base model without a head. Safe to call from any thread.

    Args:
        backbone: Is put in evaluation mode. Its weights must not change afterwards.
        batch_tokens: The most tokens in one forward pass, but a plain batch has at least one row.
        cache_bytes: The most memory kept between calls. With 0, only one call's requests share.

    Attributes:
        tokens_computed: How many tokens have gone through the model, not counting padding.
        tree: The cache.
    """

    def __init__(
        self, backbone: Any, *, batch_tokens: int | None = None, cache_bytes: int | None = None
    ) -> None:
        device = backbone.device
        if batch_tokens is None:
            batch_tokens = usual_batch_tokens(device)
        if cache_bytes is None:
            cache_bytes = usual_cache_bytes(device)
        if batch_tokens < 1:
            raise UsageError(f"a batch must hold at least 1 token, not {batch_tokens}")
        if cache_bytes < 0:
            raise UsageError(f"the size of the cache must be 0 or more, not {cache_bytes}")
        self.batch_tokens, self.cache_bytes = self._limits = batch_tokens, cache_bytes
        self._calls_that_fitted = 0
        self.tokens_computed = 0
        self._backbone = backbone.eval()
        self._exactness = exactness_of(backbone)
        self._vocabulary = getattr(backbone.get_input_embeddings(), "num_embeddings", sys.maxsize)
        self.tree = PrefixTree()
        self._lock = _LOCKS.setdefault(backbone, threading.Lock())

    def hidden_states(
        self, requests: Sequence[tuple[Sequence[int], Sequence[int]]]
    ) -> list[Tensor]:
        """For each `(ids, positions)`, the final hidden states there, on the model's device.

        Raises:
            ScorerError: If one request alone does not fit in memory, or has an unknown token.
        """
        checked = [
            _checked_request(ids, positions, self._vocabulary) for ids, positions in requests
        ]
        device, dtype = self._backbone.device, self._backbone.dtype
        with self._lock, torch.no_grad(), fast_products(device, dtype):
            self._answer_within_memory([request for request in checked if request.positions])
        size = self._backbone.config.get_text_config().hidden_size
        nothing = torch.empty(0, size, device=device, dtype=dtype)
        return [nothing if request.answer is None else request.answer for request in checked]

    def _answer_within_memory(self, requests: list[StateRequest]) -> None:
        """Halve the batch and the cache until they fit, and keep them so for the next calls."""
        before = self.batch_tokens, self.cache_bytes
        while (cause := self._try_to_answer(requests)) is not None:
            gc.collect()
            release_memory(self._backbone.device)
            self._calls_that_fitted = 0
            requests = [request for request in requests if request.answer is None]
            lengths = [len(request.ids) for request in requests]
            if self.batch_tokens <= _MIN_BATCH_TOKENS and self.cache_bytes == 0:
                self.batch_tokens, self.cache_bytes = before  # the trace is to blame, not these
                raise ScorerError(
                    f"out of memory on {self._backbone.device} with one trace at a time (the "
                    f"longest has {max(lengths, default=0):,} tokens); free some memory, or use a "
                    f"lower precision, another device or shorter traces. Cause: {cause}"
                )
            half = min(self.batch_tokens, sum(lengths)) // 2
            self.batch_tokens = max(half, min(self.batch_tokens, _MIN_BATCH_TOKENS))
            self.cache_bytes = self.cache_bytes // 2 if half > _MIN_BATCH_TOKENS else 0
        self._calls_that_fitted += 1
        if self._calls_that_fitted % _CALLS_BEFORE_GROWING == 0:
            most_tokens, most_bytes = self._limits
            self.batch_tokens = min(2 * self.batch_tokens, most_tokens)
            self.cache_bytes = most_bytes * self.batch_tokens // most_tokens

    def _try_to_answer(self, requests: list[StateRequest]) -> str | None:
        """What the allocator said, if it failed. The error itself would keep the tensors alive."""
        try:
            self._answer(requests)
        except BaseException as error:  # Ctrl-C too: a half-built tree must not serve a later call
            self.tree.clear()
            if not is_out_of_memory(error):
                raise
            return str(error).partition("\n")[0] or type(error).__name__
        return None

    def _answer(self, requests: list[StateRequest]) -> None:
        backbone, exactness, size = self._backbone, self._exactness, self.batch_tokens
        shared = [request for request in requests if len(request.ids) <= exactness.shared_up_to]
        plain = [request for request in requests if len(request.ids) > exactness.shared_up_to]
        for tokens in answer_shared(
            backbone, self.tree, shared, batch_tokens=size, cache_bytes=self.cache_bytes
        ):
            self.tokens_computed += tokens
        # A mask does not stop infinity or NaN, so one request's overflow can reach its neighbours.
        if spoilt := [request for request in shared if not request.is_finite()]:
            self.tree.clear()
        for request in spoilt:
            request.answer = None
        for tokens in _answer_plainly(backbone, exactness, plain + spoilt, batch_tokens=size):
            self.tokens_computed += tokens


def _checked_request(ids: Sequence[int], positions: Sequence[int], vocabulary: int) -> StateRequest:
    """A request with valid indices. On CUDA a bad one would break every later call."""
    request = StateRequest(tuple(map(int, ids)), list(map(int, positions)))
    for position in request.positions:
        if not 0 <= position < len(ids):
            raise ValueError(f"position {position} is outside a request of {len(ids)} tokens")
    for token in (min(request.ids, default=0), max(request.ids, default=0)):
        if not 0 <= token < vocabulary:
            raise ScorerError(
                f"token id {token} is not among the model's {vocabulary:,} embeddings; "
                "the tokenizer does not belong to these weights"
            )
    return request


def _answer_plainly(
    backbone: Any, exactness: Exactness, requests: Sequence[StateRequest], *, batch_tokens: int
) -> Iterator[int]:
    """Answer in padded batches, and yield the tokens of each forward pass, without padding."""
    askers: dict[Ids, list[StateRequest]] = {}
    for request in requests:
        askers.setdefault(request.ids, []).append(request)
    device = backbone.device
    for rows in _batches(list(askers), batch_tokens, exactness.padded_up_to):
        width = len(rows[0])
        if exactness.rope_remembers and width > exactness.padded_up_to:
            backbone(input_ids=torch.tensor([rows[0][:1]], device=device), use_cache=False)
        # Any id can pad, since the mask hides it; many checkpoints have no pad id.
        ids = torch.tensor([row + (0,) * (width - len(row)) for row in rows], device=device)
        mask = torch.arange(width) < torch.tensor([len(row) for row in rows])[:, None]
        no_cache = {"use_cache": False} if getattr(backbone.config, "use_cache", False) else {}
        states = backbone(input_ids=ids, attention_mask=mask.long().to(device), **no_cache)[0]
        for index, row in enumerate(rows):
            for request in askers[row]:
                request.answer = states[index, list(request.positions)]
        del states
        yield sum(map(len, rows))


def _batches(rows: list[Ids], batch_tokens: int, padded_up_to: float) -> Iterator[list[Ids]]:
    """Batches of similar length, longest first, so that a row that cannot fit is found early."""
    batch: list[Ids] = []
    for row in sorted(rows, key=len, reverse=True):
        if batch:
            width = len(batch[0])
            shortest = width * _MIN_ROW_SHARE if width <= padded_up_to else width
            if len(row) < shortest or (len(batch) + 1) * width > batch_tokens:
                yield batch
                batch = []
        batch.append(row)
    if batch:
        yield batch


def answer_shared(
    backbone: Any,
    tree: PrefixTree,
    requests: Sequence[StateRequest],
    *,
    batch_tokens: int,
    cache_bytes: int,
) -> Iterator[int]:
    """Answer from the prefix tree, computing only what it lacks. Yield each pass's tokens.

    Sorted requests walk the tree depth first. So beyond the cache's bound, only one path has to be
    kept from one pass to the next, and a call shares all its prefixes even with no cache at all.
    """
    ordered = sorted(requests, key=_needed)
    waiting = deque((request, tree.hold(_needed(request))) for request in ordered)
    while waiting:
        if nodes := _next_pass(tree, waiting, batch_tokens):
            _compute(backbone, tree, nodes)
            yield sum(len(node.ids) for node in nodes)
        while waiting and waiting[0][1].tensors is not None:
            request, last = waiting.popleft()
            states = torch.cat([node.computed[1] for node in last.path()])
            request.answer = states[list(request.positions)]
            tree.release(last)
        tree.evict(cache_bytes)


def _needed(request: StateRequest) -> tuple[int, ...]:
    return request.ids[: max(request.positions) + 1]


def _next_pass(
    tree: PrefixTree, waiting: deque[tuple[StateRequest, PrefixNode]], room: int
) -> list[PrefixNode]:
    """The next uncomputed nodes, parents first, with the last one split to fit."""
    chosen: dict[PrefixNode, None] = {}
    context: set[PrefixNode] = set()
    context_room = room * _CONTEXT_PER_TOKEN
    for _, last in waiting:
        if last.tensors is not None:
            continue
        for node in last.path():
            if node.tensors is None and node not in chosen:
                fitting = node if len(node.ids) <= room else tree.split(node, room)
                chosen[fitting] = None
                if not (room := room - len(fitting.ids)):
                    return list(chosen)
            elif node.tensors is not None and node not in context:
                context.add(node)
                context_room -= len(node.ids)
        if context_room <= 0:
            break
    return list(chosen)


def _compute(backbone: Any, tree: PrefixTree, nodes: Sequence[PrefixNode]) -> None:
    device = backbone.device
    blocking = _CPU_BLOCKING if device.type == "cpu" else _GPU_BLOCKING
    attention = TreeAttention(nodes, blocking, device, backbone.dtype)
    ids = [token for node in nodes for token in node.ids]
    positions = [position for node in nodes for position in range(node.start, node.end)]
    with attending_by_tree(backbone.config):
        states: Tensor = backbone(
            input_ids=torch.tensor([ids], device=device),
            position_ids=torch.tensor([positions], device=device),
            use_cache=False,
            tree_attention=attention,
        )[0][0]
    if len(attention.new_2HKD) != backbone.config.num_hidden_layers:
        raise RuntimeError(f"{type(backbone).__name__} did not attend by the prefix tree")
    first = 0
    for node in nodes:
        tokens = slice(first, first := first + len(node.ids))
        keys_values = torch.stack([layer[:, :, tokens] for layer in attention.new_2HKD])
        tree.store(node, (keys_values, states[tokens].clone()))


@contextmanager
def attending_by_tree(config: Any) -> Iterator[None]:
    """Use tree attention for one pass only, so that the model otherwise stays stock."""
    own = config._attn_implementation
    config._attn_implementation = IMPLEMENTATION
    try:
        yield
    finally:
        config._attn_implementation = own


def usual_batch_tokens(device: torch.device) -> int:
    return _BATCH_TOKENS.get(device.type, _OTHER_BATCH_TOKENS)


def usual_cache_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else _CACHE_BYTES
