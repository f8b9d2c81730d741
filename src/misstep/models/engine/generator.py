"""A loaded model that writes each reply by the fastest exact path, within the memory there is."""

import gc
import math
from collections import deque
from collections.abc import Sequence
from itertools import groupby, islice, pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, GenerationConfig

from misstep.core.errors import ModelError
from misstep.models.checkpoint import Checkpoint
from misstep.models.engine.decoding import Decoding
from misstep.models.engine.engine import (
    Request,
    answer_shared,
    usual_batch_tokens,
    usual_cache_bytes,
)
from misstep.models.engine.shortcuts import (
    SHARING,
    Exactness,
    exactness_of,
    fast_products,
    speed_up_decoding,
)
from misstep.models.engine.tree import Node, PrefixTree, common_length
from misstep.models.hardware import is_out_of_memory, release_memory
from misstep.models.tokenizer import Generation

# Choosing the next token of each reply, by its own temperature, top-p and chance.
#
# A token is found by inverting the cumulative distribution at the reply's own random number, so
# neighbours in a batch do not matter. Axes: R replies, V vocabulary, K candidates.


_COLDEST = 1e-5
"""A temperature below this is greedy; dividing by it could overflow."""
_FIRST_CANDIDATES, _WIDENING = 64, 16


def extend(replies: Sequence[Generation], logits_RV: Tensor) -> None:
    """Add a token to each reply. Raises `FloatingPointError` if the logits are not numbers."""
    logits_RV = logits_RV.float()
    for row, reply in enumerate(replies):
        if reply.owed:
            allowed = [t for t in reply.wording.beginning_with(reply.owed) if t < len(logits_RV[0])]
            kept = logits_RV[row, allowed]
            logits_RV[row] = -torch.inf
            logits_RV[row, allowed] = kept
    if not logits_RV.amax(-1).isfinite().all():
        raise FloatingPointError
    prompts = [reply.prompt for reply in replies]
    settings = [(prompt.temperature, prompt.top_p) for prompt in prompts]
    tokens = [0] * len(replies)
    for setting in set(settings):
        rows = [row for row, own in enumerate(settings) if own == setting]
        chosen = logits_RV if len(rows) == len(replies) else logits_RV[rows]
        chance_R = chosen.new_tensor([replies[row].chance for row in rows])
        for row, token in zip(rows, sample(chosen, chance_R, *setting).tolist(), strict=True):
            tokens[row] = token
    for row, reply in enumerate(replies):
        if reply.prompt.top_tokens > 0 and not reply.written:
            reply.top_tokens = _likeliest(reply, logits_RV[row])
        reply.add(tokens[row])


def sample(logits_RV: Tensor, chance_R: Tensor, temperature: float, top_p: float) -> Tensor:
    if temperature < _COLDEST:
        return logits_RV.argmax(-1)
    shares_RV = (logits_RV / temperature).softmax(-1)
    if top_p >= 1:
        sums_RV = shares_RV.cumsum(-1)
        return _invert(sums_RV, sums_RV[:, -1], chance_R)
    return _from_nucleus(shares_RV, chance_R, top_p, _FIRST_CANDIDATES)


def _from_nucleus(shares_RV: Tensor, chance_R: Tensor, top_p: float, count: int) -> Tensor:
    """The nucleus is nearly always among a few candidates; only other rows look at more."""
    count = min(count, shares_RV.shape[1])
    shares_RK, tokens_RK = shares_RV.topk(count)
    sums_RK = shares_RK.cumsum(-1)
    edge_R1 = (sums_RK < top_p).sum(-1, keepdim=True).clamp(max=count - 1)
    chosen_R = _invert(sums_RK, sums_RK.gather(1, edge_R1)[:, 0], chance_R)
    tokens_R = tokens_RK.gather(1, chosen_R[:, None])[:, 0]
    if count < shares_RV.shape[1] and (wide_R := sums_RK[:, -1] < top_p).any():
        wider = count * _WIDENING
        tokens_R[wide_R] = _from_nucleus(shares_RV[wide_R], chance_R[wide_R], top_p, wider)
    return tokens_R


def _invert(sums_RK: Tensor, total_R: Tensor, chance_R: Tensor) -> Tensor:
    """The target is above 0 and at most the total, so a token with no share is never chosen."""
    target_R = (total_R * chance_R).clamp(min=torch.finfo(total_R.dtype).tiny)
    return torch.searchsorted(sums_RK, target_R[:, None])[:, 0]


def _likeliest(reply: Generation, logits_V: Tensor) -> dict[str, float]:
    """Tokens that are spelt alike are added up."""
    logs, tokens = logits_V.log_softmax(-1).topk(min(reply.prompt.top_tokens, len(logits_V)))
    found: dict[str, float] = {}
    for token, log in zip(tokens.tolist(), logs.tolist(), strict=True):
        if log > -math.inf:
            text = reply.wording.spelling(token).removeprefix(reply.owed)
            larger = found.get(text)
            found[text] = log if larger is None else larger + math.log1p(math.exp(log - larger))
    return found


# Writing with stock `generate`, for a model or a length at which sharing would not be exact.
#
# Transformers runs the model and its own kind of cache; the tokens are still chosen here.


_PADDED = SHARING | {"gemma2"}
"""Decoders known to ignore padding on the left. Others batch only prompts of one length."""
_BATCH_TOKENS = 16_384


def write_plainly(
    model: Any, exactness: Exactness, replies: Sequence[Generation], batch_size: int
) -> None:
    def kind(reply: Generation) -> int:
        pads = model.config.model_type in _PADDED and exactness.padded_up_to == torch.inf
        return 0 if pads else len(reply.ids)

    for _, alike in groupby(sorted(replies, key=lambda reply: -len(reply.ids)), kind):
        waiting = list(alike)
        while waiting:
            count = max(1, min(batch_size, _BATCH_TOKENS // len(waiting[0].ids)))
            if exactness.rope_remembers:  # a short input makes it forget
                model(input_ids=torch.tensor([[0]], device=model.device), use_cache=False)
            _generate(model, waiting[:count])
            del waiting[:count]


def _generate(model: Any, replies: Sequence[Generation]) -> None:
    lengths = [len(reply.ids) for reply in replies]
    width, device = max(lengths), model.device

    def choose(ids: Tensor, logits_RV: Tensor) -> Tensor:
        rows = [row for row, reply in enumerate(replies) if reply.ending is None]
        if rows:
            extend([replies[row] for row in rows], logits_RV[rows])
        chosen_R1 = ids.new_tensor([reply.ids[-1:] for reply in replies])
        return torch.zeros_like(logits_RV).scatter_(1, chosen_R1, 1)

    def ended(ids: Tensor, *_: object, **__: object) -> Tensor:
        return torch.tensor([reply.ending is not None for reply in replies], device=ids.device)

    # In place of the checkpoint's own, whose penalties and end tokens `generate` would apply.
    model.generation_config = GenerationConfig(  # type: ignore[no-untyped-call]
        do_sample=False, pad_token_id=0, use_cache=True
    )
    ids = [[0] * (width - len(reply.ids)) + reply.ids for reply in replies]
    mask = torch.arange(width) >= width - torch.tensor(lengths)[:, None]
    model.generate(
        input_ids=torch.tensor(ids, device=device),
        attention_mask=mask.long().to(device),
        max_new_tokens=max(reply.longest - len(reply.ids) for reply in replies),
        logits_processor=[choose],
        stopping_criteria=[ended],
    )
    for reply, length in zip(replies, lengths, strict=True):
        reply.prompt_tokens += length


# Writing replies on a prefix tree, which keeps prompts and replies alike for the next call.
#
# Work goes in rounds. A round admits waiting prompts, computes what the tree lacks of them, and
# decodes until enough rows have ended or its room is used. Then every row's tokens go to the tree.


_ROUND_TOKENS = 64
"""A round's room for each row. Memory is taken as replies grow, not for `max_tokens` at once."""
_FEW_ROWS = 8
_PROMPT_BYTES = 2 << 30
"""What a batch's prompts may take outside CUDA, where a shortage can kill rather than raise."""


class SharedWriting:
    """One call. After an exception the tree is half built, and has to be cleared."""

    def __init__(
        self, model: Any, tree: PrefixTree, *, batch_size: int, batch_tokens: int, cache_bytes: int
    ) -> None:
        self._model, self._tree = model, tree
        self._batch_size, self._batch_tokens = batch_size, batch_tokens
        self._cache_bytes = cache_bytes
        self._writing: dict[Generation, Node] = {}
        """Each holds the node before its latest token."""

    def write(self, replies: Sequence[Generation]) -> None:
        waiting = deque(sorted(replies, key=lambda reply: reply.ids))
        bridge: Node | None = None
        while waiting or self._writing:
            if admitted := self._admit(waiting):
                # Held until the next prompts are, so that their prefix outlasts even a cache of 0.
                before, bridge = bridge, self._tree.hold(tuple(admitted[-1].ids))
                self._begin(admitted)
                if before is not None:
                    self._tree.release(before)
            if self._writing:
                self._decode(refill=bool(waiting))
            self._tree.evict(self._cache_bytes)
        if bridge is not None:
            self._tree.release(bridge)
        self._tree.evict(self._cache_bytes)

    def _admit(self, waiting: deque[Generation]) -> list[Generation]:
        count = min(self._batch_size - len(self._writing), len(waiting))
        while count and len(batch := [*self._writing, *islice(waiting, count)]) > 1:
            if self._model.device.type == "cuda" or self._bytes_of(batch) <= _PROMPT_BYTES:
                break
            count //= 2
        return [waiting.popleft() for _ in range(count)]

    def _bytes_of(self, batch: list[Generation]) -> int:
        """About what the tree holds of these, and their tails padded to one length."""
        config, rows = self._model.config, sorted(tuple(reply.ids) for reply in batch)
        shared = [0, *(common_length(*pair) for pair in pairwise(rows)), 0]
        tail = max(len(row) - max(shared[i : i + 2]) for i, row in enumerate(rows))
        tokens = sum(map(len, rows)) - sum(shared) + tail * len(rows)
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        return int(
            tokens * config.num_hidden_layers * 2 * heads * size * self._model.dtype.itemsize
        )

    def _begin(self, replies: list[Generation]) -> None:
        requests = [Request(tuple(reply.ids), [len(reply.ids) - 1]) for reply in replies]
        lasts = [self._tree.hold(request.ids) for request in requests]
        counted: set[Node] = set()
        lacking = []
        for last in lasts:
            new = {node for node in last.upwards() if node.tensors is None} - counted
            lacking.append(sum(len(node.ids) for node in new))
            counted |= new
        sizes = {"batch_tokens": self._batch_tokens, "cache_bytes": self._cache_bytes}
        for _ in answer_shared(self._model.base_model, self._tree, requests, **sizes):
            pass
        for reply, tokens in zip(replies, lacking, strict=True):
            reply.prompt_tokens += tokens
        distinct = {last: index for index, last in enumerate(dict.fromkeys(lasts))}
        logits = self._logits(torch.stack([last.computed[1][-1] for last in distinct]))
        extend(replies, logits[[distinct[last] for last in lasts]])
        for reply, last in zip(replies, lasts, strict=True):
            self._note(reply, last)

    def _decode(self, *, refill: bool) -> None:
        replies, lasts = list(self._writing), list(self._writing.values())
        room = min(_ROUND_TOKENS, max(reply.longest - len(reply.ids) for reply in replies))
        # Laying a batch out costs about one step, and drops the padding that others left behind.
        few = len(replies) // 2 if len(replies) > _FEW_ROWS else 0
        fewest = len(replies) * 3 // 4 if refill else few
        batch = Decoding(self._model.base_model, self._tree, lasts, room)
        self._writing = {}
        while batch.rows:
            going = [replies[row] for row in batch.rows]
            extend(going, self._logits(batch.step([reply.ids[-1] for reply in going])))
            over = batch.steps == room or sum(r.ending is None for r in going) <= fewest
            for row in batch.rows[::-1]:
                if over or replies[row].ending is not None:
                    self._note(replies[row], batch.leave(row, tuple(replies[row].ids[:-1])))

    def _note(self, reply: Generation, last: Node) -> None:
        if reply.ending is None:
            self._writing[reply] = last
        else:
            self._tree.release(last)

    def _logits(self, states_RE: Tensor) -> Tensor:
        """All that the architectures which share do after their last layer."""
        config = self._model.config
        logits_RV: Tensor = self._model.get_output_embeddings()(states_RE)
        if config.model_type == "granite":
            logits_RV = logits_RV / config.logits_scaling
        if config.model_type == "gemma3_text" and (cap := config.final_logit_softcapping):
            logits_RV = (logits_RV / cap).tanh() * cap
        return logits_RV


# A loaded model that writes each reply by the fastest exact path, within the memory there is.


_SMALLEST_PASS = 16
_CALLS_BEFORE_GROWING = 16
"""A shortage may pass, as when another process frees the device, so the limits creep back."""


class Generator:
    """For one thread at a time."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        dtype: torch.dtype,
        *,
        batch_size: int,
        cache_bytes: int | None,
    ) -> None:
        self._checkpoint = checkpoint
        self.model = checkpoint.load(AutoModelForCausalLM, device, dtype)
        speed_up_decoding(self.model)
        self._exactness = exactness_of(self.model.base_model)
        self.tree = PrefixTree()
        self._batch_size, self._batch_tokens = batch_size, usual_batch_tokens(device)
        self._cache_bytes = usual_cache_bytes(device) if cache_bytes is None else cache_bytes
        self._halvings = self._calls_that_fitted = 0

    def write(self, replies: Sequence[Generation]) -> None:
        """After a shortage of memory, replies go on from where they were, with smaller limits."""
        model, before = self.model, self._halvings
        known = model.get_input_embeddings().weight.shape[0]
        if (token := max(max(reply.ids) for reply in replies)) >= known:
            raise self._error(
                f"token id {token} is not among its {known:,} embeddings; "
                "the tokenizer does not belong to these weights"
            )
        while (cause := self._try_to_write(replies)) is not None:
            gc.collect()
            release_memory(model.device)
            self._calls_that_fitted = 0
            if self._is_smallest:
                self._halvings = before  # the prompt is to blame, not the limits
                longest = max(len(reply.ids) for reply in replies if reply.ending is None)
                raise self._error(
                    f"out of memory on {model.device} with one prompt at a time (the longest has "
                    f"{longest:,} tokens); free some memory, or use a lower precision, another "
                    f"device or shorter prompts. Cause: {cause}"
                )
            self._halvings += 1
        self._calls_that_fitted += 1
        if self._halvings and self._calls_that_fitted % _CALLS_BEFORE_GROWING == 0:
            self._halvings -= 1

    @property
    def _is_smallest(self) -> bool:
        return max(self._batch_size, self._batch_tokens // _SMALLEST_PASS) >> self._halvings <= 1

    def _try_to_write(self, replies: Sequence[Generation]) -> str | None:
        """What the allocator said, if it failed. The error itself would keep the tensors alive."""
        try:
            with torch.inference_mode(), fast_products(self.model.device, self.model.dtype):
                self._write([reply for reply in replies if reply.ending is None])
        except BaseException as error:  # Ctrl-C too: a half-built tree must not serve a later call
            self.tree.clear()
            if isinstance(error, FloatingPointError):
                fp16 = self.model.dtype == torch.float16
                advice = "use dtype=bfloat16 or float32" if fp16 else "its weights may be damaged"
                raise self._error(f"its logits are NaN or infinite; {advice}") from None
            if not is_out_of_memory(error):
                raise
            return str(error).partition("\n")[0] or type(error).__name__
        return None

    def _write(self, replies: list[Generation]) -> None:
        limit, batch_size = self._exactness.shared_up_to, max(self._batch_size >> self._halvings, 1)
        SharedWriting(
            self.model,
            self.tree,
            batch_size=batch_size,
            batch_tokens=max(self._batch_tokens >> self._halvings, _SMALLEST_PASS),
            cache_bytes=0 if self._is_smallest else self._cache_bytes >> self._halvings,
        ).write([reply for reply in replies if reply.longest <= limit])
        plain = [reply for reply in replies if reply.longest > limit]
        write_plainly(self.model, self._exactness, plain, batch_size)

    def _error(self, cause: str) -> ModelError:
        return ModelError(f"model {self._checkpoint.name}: {cause}")
