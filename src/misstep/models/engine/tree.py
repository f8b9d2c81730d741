"""A prefix tree of token ids whose nodes keep what the model computed for them.

It is both the plan of a call and the cache between calls. A request *holds* every node on its path
until it has been answered. Only nodes that nobody holds are evicted, least recently used first.
"""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass, field

from torch import Tensor

from misstep.core.policy import Descendant

Ids = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Node(Descendant):
    """A run of tokens with no branch inside it. Its tensors share storage with no other node's."""

    ids: Ids
    start: int
    """The position of its first token in every request that passes through it."""
    parent: Node | None = field(repr=False)
    children: dict[int, Node] = field(default_factory=dict, repr=False)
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
    def __init__(self) -> None:
        self.bytes = 0
        self._root = Node((), 0, None)
        # A parent is released no earlier than its children, so the first here is always a leaf.
        self._unheld: OrderedDict[Node, None] = OrderedDict()

    def hold(self, ids: Ids) -> Node:
        """The node at which `ids` ends, added if need be. Later splits keep it that node."""
        node = self._root
        while node.end < len(ids):
            child = node.children.get(ids[node.end])
            if child is None:
                child = node.children[ids[node.end]] = Node(ids[node.end :], node.end, node)
            elif (shared := common_length(child.ids, ids[child.start : child.end])) < len(
                child.ids
            ):
                child = self.split(child, shared)
            child.holders += 1
            self._unheld.pop(child, None)
            node = child
        return node

    def release(self, last: Node) -> None:
        for node in last.upwards():
            node.holders -= 1
            if not node.holders:
                self._unheld[node] = None

    def split(self, node: Node, length: int) -> Node:
        """Move the first `length` tokens of `node` to a new parent, which is returned."""
        head = Node(node.ids[:length], node.start, node.parent, holders=node.holders)
        if node.tensors is not None:
            head.tensors = copy_tokens(*node.tensors, slice(0, length))
            node.tensors = copy_tokens(*node.tensors, slice(length, None))
        _siblings(node)[node.ids[0]] = head
        node.ids, node.start, node.parent = node.ids[length:], head.end, head
        head.children[node.ids[0]] = node
        return head

    def store(self, node: Node, tensors: tuple[Tensor, Tensor]) -> None:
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
        self.bytes, self._root, self._unheld = 0, Node((), 0, None), OrderedDict()


def copy_tokens(keys_values: Tensor, states: Tensor, tokens: slice) -> tuple[Tensor, Tensor]:
    """Copies, since a view would keep all the other tokens in memory after their eviction."""
    return keys_values[..., tokens, :].clone(), states[tokens].clone()


def _siblings(node: Node) -> dict[int, Node]:
    return {} if node.parent is None else node.parent.children


def common_length(first: Ids, second: Ids) -> int:
    if first == second:
        return len(first)
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
