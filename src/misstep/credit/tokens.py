"""From steps to the tokens that were sampled.

Text is never tokenized again, since a policy may sample tokens that its tokenizer would not choose.
The sampled ids are decoded one after another, each behind its predecessor, because what a token
spells can depend on the one before it, and a character can be spread over several.
"""

import operator
import reprlib
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misstep.core import InputError, ScoredStep, Step
from misstep.credit.signals import Flags, Indices
from misstep.models import Ids

Decode: TypeAlias = Callable[[list[int]], str]

MASKED = -1
_BROKEN = "\N{REPLACEMENT CHARACTER}"


class Tokens:
    """One response as it was sampled, with each token placed in the text and in a step.

    The arguments are those of `token_steps`, and `prompt`, the ids that the policy went on from.
    """

    def __init__(
        self,
        token_ids: ArrayLike,
        steps: Sequence[str | Step | ScoredStep],
        decode: Decode,
        *,
        mask: ArrayLike | None = None,
        prompt: ArrayLike | None = None,
    ) -> None:
        ids = _ids(token_ids, "token_ids must be one response's ids")
        written = np.ones(len(ids), dtype=bool) if mask is None else np.asarray(mask, dtype=bool)
        if written.shape != (len(ids),):
            shape = written.shape
            raise InputError(f"the mask has the shape {shape}, but there are {len(ids)} tokens")
        self.prompt: Ids = () if prompt is None else tuple(_ids(prompt, "prompt must be its ids"))
        self.text = text = decode(ids)
        step_starts, step_ends = _step_spans(steps, text)
        self.step_starts = step_starts
        starts, ends = (np.array(one, np.intp) for one in _token_spans(ids, decode, text))
        first_open = np.searchsorted(step_ends, starts, side="right")
        overlaps = np.array([*step_starts, len(text) + 1])[first_open] < ends
        owners = np.maximum(np.where(overlaps, first_open, first_open - 1), 0)
        self.steps: NDArray[np.int32] = np.where(written, owners, MASKED).astype(np.int32)
        """For every token that was given, the index of its step, or −1."""
        # The rest leaves out the padding, which no model should read.
        size = int(np.flatnonzero(written).max(initial=-1)) + 1
        self.ids: Ids = tuple(ids[:size])
        self.written: Flags = written[:size]
        self.starts, self.ends, self._owners = starts[:size], ends[:size], owners[:size]

    @property
    def spelt(self) -> Ids:
        """The ids without the end of the turn, so that more can follow."""
        return self.ids[: np.flatnonzero(self.ends > self.starts).max(initial=-1) + 1]

    def before(self, step: int) -> Ids:
        """The ids of the steps before this one, with the gap after them."""
        return self.spelt[: np.count_nonzero(self._owners < step)]

    def within(self, spans: Iterable[tuple[int, int]]) -> Flags:
        """Which tokens have a part in one of these stretches of the text."""
        inside = np.zeros(len(self.text) + 1, dtype=np.intp)
        for start, end in spans:
            inside[start + 1 : end + 1] = 1
        counts = inside.cumsum()
        marked: Flags = counts[self.ends] > counts[self.starts]
        return marked


def token_steps(
    token_ids: ArrayLike,
    steps: Sequence[str | Step | ScoredStep],
    decode: Decode,
    *,
    mask: ArrayLike | None = None,
) -> NDArray[np.int32]:
    """For each token of one response, the index of its step, or −1 where `mask` is false.

    A token belongs to the first step that it overlaps. One that overlaps none, such as a line
    break or the end-of-text token, belongs to the step before it, or else to the first.

    Args:
        token_ids: The response as it was sampled, without the prompt.
        steps: Its steps, in order. Each must stand in the decoded text.
        decode: From a list of ids to text, just as the text for scoring was made.
        mask: True for each token that the policy wrote: not padding, nor a tool's output.
    """
    return Tokens(token_ids, steps, decode, mask=mask).steps


def token_advantages(
    advantages: Sequence[ArrayLike], steps: Sequence[ArrayLike]
) -> NDArray[np.float32]:
    """An array of responses by tokens, with each token's step's advantage, or 0 if it is masked.

    Args:
        advantages: For each response, one number for each step.
        steps: For each response, what `token_steps` gave. Shorter ones are padded on the right,
            unless they come as one array already.
    """
    if len(advantages) != len(steps):
        raise InputError(f"advantages for {len(advantages)} responses, but tokens for {len(steps)}")
    grid = _padded(steps)
    table, counts = _joined(advantages)
    if not grid.size:
        return np.zeros(grid.shape, dtype=np.float32)
    # Neighbours mostly share a step, so runs are looked up and checked, and not single tokens.
    flat, width = grid.ravel(), grid.shape[1]
    begins = np.empty(flat.size, dtype=bool)
    np.not_equal(flat[1:], flat[:-1], out=begins[1:])
    begins[::width] = True
    starts = np.flatnonzero(begins)
    responses, indices = starts // width, flat[starts]
    if (strays := np.flatnonzero((indices < MASKED) | (indices >= counts[responses]))).size:
        response = responses[strays[0]]
        raise InputError(
            f"response {response}: a token is in step {indices[strays[0]]}, counted from 0, "
            f"but there are {counts[response]} advantages"
        )
    places = np.where(indices == MASKED, -1, (np.cumsum(counts) - counts)[responses] + indices)
    return np.repeat(table[places], np.diff(starts, append=flat.size)).reshape(grid.shape)


def _ids(given: ArrayLike, wanted: str) -> list[int]:
    ids = np.asarray(given)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise InputError(f"{wanted}, not {reprlib.repr(given)}")
    return list(ids.tolist())


def _padded(steps: Sequence[ArrayLike]) -> NDArray[np.signedinteger]:
    if isinstance(steps, np.ndarray) and steps.ndim == 2 and steps.dtype.kind == "i":
        return steps
    rows = [np.asarray(row) for row in steps]
    width = max((row.size for row in rows), default=0)
    grid = np.full((len(rows), width), MASKED, dtype=np.int32)
    for number, row in enumerate(rows):
        if row.ndim != 1 or (row.size and row.dtype.kind != "i"):
            raise InputError(f"response {number}: give each token the index of its step, or -1")
        grid[number, : row.size] = row
    return grid


def _joined(advantages: Sequence[ArrayLike]) -> tuple[NDArray[np.float32], Indices]:
    """All in one array that ends in a 0 for masked tokens, and how many each response has."""
    rows = [np.asarray(row) for row in advantages]
    try:
        with np.errstate(over="ignore"):
            table = np.concatenate([*rows, [0]], dtype=np.float32)
    except (TypeError, ValueError):
        raise InputError("give a list of advantages for each response") from None
    counts = np.array([row.size for row in rows], dtype=np.intp)
    if (strays := np.flatnonzero(~np.isfinite(table))).size:
        response = np.searchsorted(np.cumsum(counts), strays[0], side="right")
        raise InputError(f"response {response}: an advantage is not a finite 32-bit number")
    return table, counts


def _step_spans(steps: Sequence[str | Step | ScoredStep], text: str) -> tuple[list[int], list[int]]:
    """Where each step starts and ends: at its own offset, or else at its text's next place."""
    if isinstance(steps, str):
        raise InputError("give the steps as a list, not as one text")
    starts, ends, position = [], [], 0
    for number, given in enumerate(steps, 1):
        step = Step(given) if isinstance(given, str) else given
        start = step.start
        if start is None or start < position or not text.startswith(step.text, start):
            start = text.find(step.text, position)
        if start < 0:
            raise InputError(
                f"step {number}, {reprlib.repr(step.text)}, is not in what the tokens spell; "
                "score the text that this same `decode` gives"
            )
        position = start + len(step.text)
        starts.append(start)
        ends.append(position)
    return starts, ends


def _token_spans(ids: list[int], decode: Decode, text: str) -> tuple[list[int], list[int]]:
    """The characters that each token has a part in."""
    starts, ends = [], []
    behind: list[int] = []  # the tokens that last ended on a whole character
    pending: list[int] = []  # and those since
    known: str | None = ""  # what `behind` spells, once that is needed
    spellings: dict[int, str] = {}  # decoding is slow, and most tokens come more than once
    settled = reached = 0
    for count, token in enumerate(ids, 1):
        starts.append(reached)
        if not pending and (piece := spellings.get(token)) and text.startswith(piece, settled):
            behind, known, settled = [token], None, settled + len(piece)
            reached = max(reached, settled)
            ends.append(reached)
            continue
        known = decode(behind) if known is None else known
        pending.append(token)
        spelt = decode(behind + pending)
        if spelt == known:
            if behind and len(pending) == 1:
                pending.clear()  # a special token that `decode` skips
            ends.append(reached)
            continue
        origin, piece = settled, spelt[len(known) :]
        fits = spelt.startswith(known) and text.startswith(piece, origin)
        if fits and behind and len(pending) == 1 and _BROKEN not in spelt:
            spellings[token] = piece
        if not fits and not spelt.endswith(_BROKEN):
            # More than the last character matters, as after bytes that spell none.
            origin, piece = 0, decode(ids[:count])
            fits = text.startswith(piece)
        if fits:
            behind, pending, known = pending, [], None
            settled = origin + len(piece)
            reached = max(reached, settled)
            ends.append(reached)
        else:
            agreeing = map(operator.eq, piece, text[origin : origin + len(piece)])
            reached = max(reached, origin + sum(takewhile(bool, agreeing)))
            ends.append(min(reached + 1, len(text)))
    return starts, ends
