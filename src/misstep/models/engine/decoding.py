"""Extending many paths of a prefix tree by one token each, reading what they share only once.

A row's keys fall into a few shared stretches, such as a few-shot prefix and then a problem, and a
tail of its own. The queries of all rows on a stretch attend to it in one product, and the parts
are merged by their softmax denominators, which is exact. The idea is that of Hydragen (arXiv
2402.05099); here the stretches come from the tree, and all at one depth form one padded batch.

Axes: L layers, R rows, S stretches, M rows on a stretch, H key-value heads, G query heads for each
of them, Q queries, K keys, D size of a head, E size of a hidden state, P parts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from misstep.models.engine.engine import attending_by_tree
from misstep.models.engine.tree import Ids, PrefixNode, PrefixTree

_MAX_LEVELS = 4
_MIN_STRETCH, _MIN_SAVING = 8, 64
"""In tokens. Below these, a copy for each row is cheaper than another product."""


@dataclass(frozen=True, slots=True)
class _Stretch:
    rows: list[int]
    first: int
    last: int
    """It is the nodes `first:last` on the path of each row."""


class _Level:
    """Stretches with no row in common."""

    def __init__(self, stretches: Sequence[_Stretch], paths: Sequence[list[PrefixNode]]) -> None:
        self._stretches = stretches
        runs = [paths[one.rows[0]][one.first : one.last] for one in stretches]
        self._kept_L2SHKD, self._mask_S11K = _packed(runs, paths[0][0], room=0)

    def seat(self, places: dict[int, int]) -> None:
        """Lay the rows out anew. `places` has the batch index of each row that is left."""
        seated = [[places[row] for row in one.rows if row in places] for one in self._stretches]
        width = max(map(len, seated))
        self.is_used = width > 0
        stretch_R, seat_R, absent_R = [0] * len(places), [0] * len(places), [True] * len(places)
        for stretch, rows in enumerate(seated):
            for seat, row in enumerate(rows):
                stretch_R[row], seat_R[row], absent_R[row] = stretch, seat, False
        device = self._mask_S11K.device
        padded = [rows + [0] * (width - len(rows)) for rows in seated]
        self._rows_SM = torch.tensor(padded, device=device)
        self._stretch_R, self._seat_R = torch.tensor([stretch_R, seat_R], device=device)
        self.absent_R = torch.tensor(absent_R, device=device)

    def attend(self, layer: int, query_RHGD: Tensor, scale: float) -> tuple[Tensor, Tensor]:
        query_SHMGD = query_RHGD[self._rows_SM].transpose(1, 2)
        output, weight = _attention(
            query_SHMGD.flatten(2, 3), self._kept_L2SHKD[layer], self._mask_S11K, scale
        )
        seats, shape = (self._stretch_R, slice(None), self._seat_R), query_SHMGD.shape
        return output.view(shape)[seats], weight.view(shape[:-1])[seats]


class Decoding:
    """A batch that goes on for at most `room` tokens from `lasts`, which are computed and held.

    A row is known by its index in `lasts`. It leaves with its new tokens stored in the tree.
    """

    def __init__(
        self, backbone: Any, tree: PrefixTree, lasts: Sequence[PrefixNode], room: int
    ) -> None:
        self._backbone, self._tree, self._lasts = backbone, tree, lasts
        paths = [last.path() for last in lasts]
        levels, covered = _levels(paths)
        self._levels = [_Level(stretches, paths) for stretches in levels]
        tails = [path[first:] for path, first in zip(paths, covered, strict=True)]
        self._own_L2RHKD, self._mask_R11K = _packed(tails, lasts[0], room)
        self._width = self._mask_R11K.shape[-1] - room
        states = lasts[0].computed[1]
        self._states_RKE = states.new_empty(len(lasts), room, states.shape[1])
        self._layer = self.steps = 0
        self.rows = list(range(len(lasts)))
        """Those still in the batch, in the order in which `step` takes and gives them."""
        self._seated = False

    def step(self, tokens: Sequence[int]) -> Tensor:
        """The final hidden states after one more token in each row."""
        device = self._states_RKE.device
        if not self._seated:
            self._seat()
        positions = [self._lasts[row].end + self.steps for row in self.rows]
        self._layer = 0
        with attending_by_tree(self._backbone.config):
            states_RE: Tensor = self._backbone(
                input_ids=torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                use_cache=False,
                tree_attention=self,
            )[0][0]
        self._states_RKE[: len(self.rows), self.steps] = states_RE
        self.steps += 1
        return states_RE

    def leave(self, row: int, ids: Ids) -> PrefixNode:
        """Take a row out, and store its tokens. Its hold moves to the node where `ids` ends."""
        place, before = self.rows.index(row), self._lasts[row]
        last = self._tree.hold(ids)
        if last.tensors is None:  # or else another row has written the same tokens
            first, stop = last.start - before.end, last.end - before.end
            kept = self._own_L2RHKD[:, :, place, :, self._width + first : self._width + stop]
            self._tree.store(last, (kept.clone(), self._states_RKE[place, first:stop].clone()))
        self._tree.release(before)
        moved = self.rows.pop()
        if (end := len(self.rows)) != place:
            self.rows[place] = moved
            used = self._own_L2RHKD[..., : self._width + self.steps, :]
            used[:, :, place] = used[:, :, end]
            self._mask_R11K[place] = self._mask_R11K[end]
            self._states_RKE[place] = self._states_RKE[end]
        self._seated = False
        return last

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        layer, self._layer = self._layer, self._layer + 1
        _, query_heads, rows, size = query.shape
        scale = size**-0.5 if scale is None else scale
        length = self._width + self.steps + 1
        own_2RHKD = self._own_L2RHKD[layer, :, :rows, :, :length]
        own_2RHKD[:, :, :, -1] = torch.cat([key, value]).transpose(1, 2)
        query_RHGD = query[0].transpose(0, 1).reshape(rows, key.shape[1], -1, size)
        parts = [_attention(query_RHGD, own_2RHKD, self._mask_R11K[:rows, ..., :length], scale)]
        parts += [level.attend(layer, query_RHGD, scale) for level in self._levels]
        output = parts[0][0]
        if self._levels:
            output_PRHGD, weight_PRHG = map(torch.stack, zip(*parts, strict=True))
            share_PRHG = weight_PRHG.masked_fill_(self._absent_PR11, -torch.inf).softmax(0)
            output = (output_PRHGD * share_PRHG[..., None]).sum(0).to(query.dtype)
        return output.reshape(1, rows, query_heads, size)

    def _seat(self) -> None:
        places = {row: place for place, row in enumerate(self.rows)}
        for level in self._levels:
            level.seat(places)
        self._levels = [level for level in self._levels if level.is_used]
        never_R = self._mask_R11K.new_zeros(len(places), dtype=torch.bool)
        absent_PR = torch.stack([never_R, *(level.absent_R for level in self._levels)])
        self._absent_PR11, self._seated = absent_PR[..., None, None], True


def _attention(query: Tensor, kept: Tensor, mask: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """The output, and the logarithm of the softmax's denominator."""
    keys, values = kept
    scores = (((query * scale) @ keys.transpose(2, 3)) + mask).float()
    probabilities = scores.softmax(-1)
    return probabilities.to(values.dtype) @ values, scores.amax(-1) - probabilities.amax(-1).log()


def _packed(
    runs: Sequence[Sequence[PrefixNode]], like: PrefixNode, room: int
) -> tuple[Tensor, Tensor]:
    """The keys and values of runs of nodes, padded on the left, with `room` after; and a mask."""
    model_L2HKD = like.computed[0]
    layers, _, heads, _, size = model_L2HKD.shape
    lengths = [sum(len(node.ids) for node in run) for run in runs]
    width = max(lengths)
    packed = model_L2HKD.new_empty(layers, 2, len(runs), heads, width + room, size)
    mask = model_L2HKD.new_zeros(len(runs), 1, 1, width + room)
    for index, run in enumerate(runs):
        first = width - lengths[index]
        packed[:, :, index, :, :first] = 0  # a mask would not hide a NaN left in the memory
        mask[index, ..., :first] = -torch.inf
        for node in run:
            tokens = slice(first, first := first + len(node.ids))
            packed[:, :, index, :, tokens] = node.computed[0]
    return packed, mask


def _levels(paths: Sequence[list[PrefixNode]]) -> tuple[list[list[_Stretch]], list[int]]:
    """The stretches at each depth, and how many nodes of each path they cover."""
    levels: list[list[_Stretch]] = []
    covered, above = [0] * len(paths), [_Stretch(list(range(len(paths))), 0, 0)]
    while len(levels) < _MAX_LEVELS:
        above = [new for one in above for new in _stretches(paths, one.rows, one.last, one.last)]
        if not above:
            break
        levels.append(above)
        for stretch in above:
            for row in stretch.rows:
                covered[row] = stretch.last
    return levels, covered


def _stretches(
    paths: Sequence[list[PrefixNode]], rows: list[int], first: int, depth: int
) -> Iterator[_Stretch]:
    """The stretches from node `first`, among rows that agree on the nodes before `depth`."""
    branches: dict[PrefixNode, list[int]] = {}
    for row in rows:
        if depth < len(paths[row]):
            branches.setdefault(paths[row][depth], []).append(row)
    for together in (branch for branch in branches.values() if len(branch) > 1):
        path, last = paths[together[0]], depth + 1
        while last < len(path) and all(paths[r][last : last + 1] == [path[last]] for r in together):
            last += 1
        tokens = path[last - 1].end - path[first].start
        if tokens >= _MIN_STRETCH and tokens * (len(together) - 1) >= _MIN_SAVING:
            yield _Stretch(together, first, last)
        else:
            yield from _stretches(paths, together, first, last)
