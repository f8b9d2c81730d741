"""A prefix tree of token ids that keeps what the model computed, and attention over that tree."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from misstep.core import Descendant

Ids = tuple[int, ...]
IMPLEMENTATION = "misstep_tree"


@dataclass(eq=False, slots=True)
class PrefixNode(Descendant):
    """A run of tokens with no branch inside it. Its tensors share storage with no other node's."""

    ids: Ids
    start: int
    """The position of its first token in every request that passes through it."""
    parent: PrefixNode | None = field(repr=False)
    children: dict[int, PrefixNode] = field(default_factory=dict, repr=False)
    holders: int = 0
    tensors: tuple[Tensor, Tensor] | None = None
    """Keys and values (layer, 2, head, token, size), and final hidden states (token, size)."""

    @property
    def end(self) -> int:
        return self.start + len(self.ids)

    @property
    def computed(self) -> tuple[Tensor, Tensor]:
        if self.tensors is None:
            raise LookupError("a node was read before it was computed")
        return self.tensors


class PrefixTree:
    """Both the plan of a call and the cache between calls.

    A request *holds* every node on its path until it has been answered. Only nodes that nobody
    holds are evicted, least recently used first.
    """

    def __init__(self) -> None:
        self.bytes = 0
        self._root = PrefixNode((), 0, None)
        # A parent is released no earlier than its children, so the first here is always a leaf.
        self._unheld: OrderedDict[PrefixNode, None] = OrderedDict()

    def hold(self, ids: Ids) -> PrefixNode:
        """The node at which `ids` ends, added if need be. Later splits keep it that node."""
        node = self._root
        while node.end < len(ids):
            child = node.children.get(ids[node.end])
            if child is None:
                child = node.children[ids[node.end]] = PrefixNode(ids[node.end :], node.end, node)
            elif (shared := common_length(child.ids, ids[child.start : child.end])) < len(
                child.ids
            ):
                child = self.split(child, shared)
            child.holders += 1
            self._unheld.pop(child, None)
            node = child
        return node

    def release(self, last: PrefixNode) -> None:
        for node in last.upwards():
            node.holders -= 1
            if not node.holders:
                self._unheld[node] = None

    def split(self, node: PrefixNode, length: int) -> PrefixNode:
        """Move the first `length` tokens of `node` to a new parent, which is returned."""
        head = PrefixNode(node.ids[:length], node.start, node.parent, holders=node.holders)
        if node.tensors is not None:
            head.tensors = copy_tokens(*node.tensors, slice(0, length))
            node.tensors = copy_tokens(*node.tensors, slice(length, None))
        _siblings(node)[node.ids[0]] = head
        node.ids, node.start, node.parent = node.ids[length:], head.end, head
        head.children[node.ids[0]] = node
        return head

    def store(self, node: PrefixNode, tensors: tuple[Tensor, Tensor]) -> None:
        node.tensors = tensors
        self.bytes += sum(tensor.nbytes for tensor in tensors)

    def evict(self, down_to: int) -> None:
        while self.bytes > down_to and self._unheld:
            node, _ = self._unheld.popitem(last=False)
            self.bytes -= sum(tensor.nbytes for tensor in node.computed)
            node.tensors = None
            del _siblings(node)[node.ids[0]]

    def clear(self) -> None:
        """Free the tensors now: the nodes form cycles, which would wait for the collector."""
        nodes = [self._root]
        while nodes:
            node = nodes.pop()
            node.tensors = None
            nodes += node.children.values()
        self.bytes, self._root, self._unheld = 0, PrefixNode((), 0, None), OrderedDict()


def copy_tokens(keys_values: Tensor, states: Tensor, tokens: slice) -> tuple[Tensor, Tensor]:
    """A copy of some tokens' tensors. A view would keep the evicted ones in memory too."""
    return keys_values[..., tokens, :].clone(), states[tokens].clone()


def _siblings(node: PrefixNode) -> dict[int, PrefixNode]:
    return {} if node.parent is None else node.parent.children


def common_length(first: Ids, second: Ids) -> int:
    if first == second:
        return len(first)
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


@dataclass(frozen=True, slots=True)
class Blocking:
    """How finely to cut. Small blocks waste few masked pairs, but each costs a kernel call."""

    queries: int
    """The most tokens in a block."""
    call_cost: int
    """The query-key pairs that take as long as one more call."""


@dataclass(slots=True)
class _Draft:
    """Consecutive tokens of the row, as pieces of nodes, and how much of each node they see."""

    pieces: list[tuple[PrefixNode, int, int]] = field(default_factory=list)
    seen: dict[PrefixNode, int] = field(default_factory=dict)
    queries: int = 0
    keys: int = 0


@dataclass(slots=True)
class _Block:
    start: int
    stop: int
    keys: Tensor
    """Indices into the cached tokens followed by the row."""
    mask_QK: Tensor


class TreeAttention:
    """The attention of one forward pass over `nodes`, packed in one row, parents first.

    One mask over the whole row would cost the square of its length. Here the row is cut into
    blocks, and each attends only to the tokens on its own paths, so a token costs about what it
    would alone. The stock model does everything else, and calls `_attend` through transformers'
    attention interface.

    Axes: L layers, H key-value heads, G query heads for each of them, Q queries, K keys, D size.
    """

    def __init__(
        self,
        nodes: Sequence[PrefixNode],
        blocking: Blocking,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        ancestors = dict.fromkeys(above for node in nodes for above in node.path())
        cached = [node for node in ancestors if node.tensors is not None]
        self._cached_L2HKD = [node.computed[0] for node in cached]
        offsets, total = {}, 0
        for node in (*cached, *nodes):
            offsets[node], total = total, total + len(node.ids)
        self._blocks: list[_Block] = []
        first = 0
        for draft in _drafts(nodes, blocking):
            keys = [torch.arange(offsets[n], offsets[n] + seen) for n, seen in draft.seen.items()]
            mask, stop = _mask(draft, device, dtype), first + draft.queries
            self._blocks.append(_Block(first, stop, torch.cat(keys).to(device), mask))
            first = stop
        self.new_2HKD: list[Tensor] = []
        """The keys and values of `nodes`, for each layer that has run."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        layer = len(self.new_2HKD)
        self.new_2HKD.append(torch.cat([key, value]))
        all_2HKD = torch.cat([*(kept[layer] for kept in self._cached_L2HKD), self.new_2HKD[-1]], 2)
        _, query_heads, length, size = query.shape
        heads = key.shape[1]
        group = query_heads // heads
        # The query heads of a group become extra rows, so that keys are neither repeated nor read
        # twice. `enable_gqa` is slower on CPUs, and with a mask leaves CUDA its slowest kernel.
        rows = query.reshape(heads, group, length, size).transpose(1, 2).reshape(1, heads, -1, size)
        outputs = []
        for block in self._blocks:
            if layer == 0:
                block.mask_QK = block.mask_QK.repeat_interleave(group, dim=0)
            queries = rows[:, :, block.start * group : block.stop * group]
            keys, values = all_2HKD.index_select(2, block.keys).chunk(2)
            outputs.append(
                scaled_dot_product_attention(queries, keys, values, block.mask_QK, scale=scale)
            )
        output_HQGD = torch.cat(outputs, dim=2).reshape(heads, length, group, size)
        return output_HQGD.transpose(0, 1).reshape(1, length, query_heads, size)


def _drafts(nodes: Sequence[PrefixNode], blocking: Blocking) -> Iterator[_Draft]:
    """Add pieces to a block for as long as the pairs that this masks cost less than a call."""
    draft = _Draft()
    for node in nodes:
        above = {ancestor: len(ancestor.ids) for ancestor in node.path()[:-1]}
        count = -(-len(node.ids) // blocking.queries)
        for piece in range(count):
            start, stop = (len(node.ids) * edge // count for edge in (piece, piece + 1))
            seen, alone = above | {node: stop}, node.start + stop
            keys = draft.keys + sum(length - draft.seen.get(n, 0) for n, length in seen.items())
            queries = draft.queries + stop - start
            apart = draft.queries * draft.keys + (stop - start) * alone + blocking.call_cost
            if draft.pieces and (queries > blocking.queries or queries * keys > apart):
                yield draft
                draft, queries, keys = _Draft(), stop - start, alone
            draft.pieces.append((node, start, stop))
            draft.seen |= seen
            draft.queries, draft.keys = queries, keys
    yield draft


def _mask(draft: _Draft, device: torch.device, dtype: torch.dtype) -> Tensor:
    """The mask by which a query sees the keys of its own path, up to its own position."""
    column = {node: index for index, node in enumerate(draft.seen)}
    on_path = torch.zeros(len(draft.pieces), len(column), dtype=torch.bool)
    for row, (node, _, _) in enumerate(draft.pieces):
        on_path[row, [column[ancestor] for ancestor in node.upwards()]] = True
    queries = [(node.start + start, node.start + stop) for node, start, stop in draft.pieces]
    keys = [(node.start, node.start + length) for node, length in draft.seen.items()]
    (piece_Q, position_Q), (node_K, position_K) = (
        _unrolled(queries, device),
        _unrolled(keys, device),
    )
    visible_QK = on_path.to(device)[:, node_K][piece_Q] & (position_K <= position_Q[:, None])
    hidden_QK = torch.full(visible_QK.shape, -torch.inf, device=device, dtype=dtype)
    return hidden_QK.masked_fill_(visible_QK, 0)


def _unrolled(ranges: Sequence[tuple[int, int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """For every number in `ranges`, the index of its range, and the number."""
    indices = torch.repeat_interleave(torch.tensor([stop - start for start, stop in ranges]))
    return indices.to(device), torch.cat([torch.arange(*pair) for pair in ranges]).to(device)


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    tree_attention: TreeAttention,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    return tree_attention.attend(query, key, value, scaling), None


AttentionInterface.register(IMPLEMENTATION, _attend)
