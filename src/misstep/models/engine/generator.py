"""Generating text with a local model, by the fastest exact path and within the memory there is.

Axes: R rows, V vocabulary, K candidates, E size of a hidden state.
"""

import gc
import math
from collections import deque
from collections.abc import Sequence
from itertools import groupby, islice, pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, GenerationConfig

from misstep.core import ModelError
from misstep.models.checkpoint import Checkpoint
from misstep.models.engine.decoding import Decoding
from misstep.models.engine.engine import (
    StateRequest,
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
from misstep.models.engine.tree import PrefixNode, PrefixTree, common_length
from misstep.models.hardware import is_out_of_memory, release_memory
from misstep.models.tokenizer import Generation

_MIN_TEMPERATURE = 1e-5
"""A temperature below this is greedy; dividing by it could overflow."""
_FIRST_CANDIDATES, _WIDENING = 64, 16
_PADDED = SHARING | {"gemma2"}
"""Decoders known to ignore padding on the left. Others batch only prompts of one length."""
_BATCH_TOKENS = 16_384
_ROUND_TOKENS = 64
"""A round's room for each row. Memory is taken as rows grow, not for `max_tokens` at once."""
_FEW_ROWS = 8
_PROMPT_BYTES = 2 << 30
"""What a batch's prompts may take outside CUDA, where a shortage can kill rather than raise."""
_MIN_PASS_TOKENS = 16
_CALLS_BEFORE_GROWING = 16
"""A shortage may pass, as when another process frees the device, so the limits creep back."""


class TextGenerator:
    """A loaded causal model that writes completions. It is for one thread at a time."""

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

    def write(self, generations: Sequence[Generation]) -> None:
        """Write each to its end. After a shortage of memory they go on with smaller limits."""
        model, before = self.model, self._halvings
        known = model.get_input_embeddings().weight.shape[0]
        if (token := max(max(one.ids) for one in generations)) >= known:
            raise self._error(
                f"token id {token} is not among its {known:,} embeddings; "
                "the tokenizer does not belong to these weights"
            )
        while (cause := self._try_to_write(generations)) is not None:
            gc.collect()
            release_memory(model.device)
            self._calls_that_fitted = 0
            if self._is_smallest:
                self._halvings = before  # the prompt is to blame, not the limits
                longest = max(len(one.ids) for one in generations if one.ending is None)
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
        return max(self._batch_size, self._batch_tokens // _MIN_PASS_TOKENS) >> self._halvings <= 1

    def _try_to_write(self, generations: Sequence[Generation]) -> str | None:
        """What the allocator said, if it failed. The error itself would keep the tensors alive."""
        try:
            with torch.inference_mode(), fast_products(self.model.device, self.model.dtype):
                self._write([one for one in generations if one.ending is None])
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

    def _write(self, generations: list[Generation]) -> None:
        limit, batch_size = self._exactness.shared_up_to, max(self._batch_size >> self._halvings, 1)
        SharedWriting(
            self.model,
            self.tree,
            batch_size=batch_size,
            batch_tokens=max(self._batch_tokens >> self._halvings, _MIN_PASS_TOKENS),
            cache_bytes=0 if self._is_smallest else self._cache_bytes >> self._halvings,
        ).write([one for one in generations if one.longest <= limit])
        plain = [one for one in generations if one.longest > limit]
        write_plainly(self.model, self._exactness, plain, batch_size)

    def _error(self, cause: str) -> ModelError:
        return ModelError(f"model {self._checkpoint.name}: {cause}")


class SharedWriting:
    """One call that writes on a prefix tree, which keeps all its tokens for the next call.

    Work goes in rounds. A round admits waiting prompts, computes what the tree lacks of them, and
    decodes until enough rows have ended or its room is used. Then every row's tokens go to the
    tree. After an exception the tree is half built, and has to be cleared.
    """

    def __init__(
        self, model: Any, tree: PrefixTree, *, batch_size: int, batch_tokens: int, cache_bytes: int
    ) -> None:
        self._model, self._tree = model, tree
        self._batch_size, self._batch_tokens = batch_size, batch_tokens
        self._cache_bytes = cache_bytes
        self._writing: dict[Generation, PrefixNode] = {}
        """Each holds the node before its latest token."""

    def write(self, generations: Sequence[Generation]) -> None:
        waiting = deque(sorted(generations, key=lambda one: one.ids))
        bridge: PrefixNode | None = None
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
        config, rows = self._model.config, sorted(tuple(one.ids) for one in batch)
        shared = [0, *(common_length(*pair) for pair in pairwise(rows)), 0]
        tail = max(len(row) - max(shared[i : i + 2]) for i, row in enumerate(rows))
        tokens = sum(map(len, rows)) - sum(shared) + tail * len(rows)
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        return int(
            tokens * config.num_hidden_layers * 2 * heads * size * self._model.dtype.itemsize
        )

    def _begin(self, generations: list[Generation]) -> None:
        requests = [StateRequest(tuple(one.ids), [len(one.ids) - 1]) for one in generations]
        lasts = [self._tree.hold(request.ids) for request in requests]
        counted: set[PrefixNode] = set()
        lacking = []
        for last in lasts:
            new = {node for node in last.upwards() if node.tensors is None} - counted
            lacking.append(sum(len(node.ids) for node in new))
            counted |= new
        sizes = {"batch_tokens": self._batch_tokens, "cache_bytes": self._cache_bytes}
        for _ in answer_shared(self._model.base_model, self._tree, requests, **sizes):
            pass
        for one, tokens in zip(generations, lacking, strict=True):
            one.prompt_tokens += tokens
        distinct = {last: index for index, last in enumerate(dict.fromkeys(lasts))}
        logits = self._logits(torch.stack([last.computed[1][-1] for last in distinct]))
        extend(generations, logits[[distinct[last] for last in lasts]])
        for one, last in zip(generations, lasts, strict=True):
            self._note(one, last)

    def _decode(self, *, refill: bool) -> None:
        generations, lasts = list(self._writing), list(self._writing.values())
        room = min(_ROUND_TOKENS, max(one.longest - len(one.ids) for one in generations))
        # Laying a batch out costs about one step, and drops the padding that others left behind.
        few = len(generations) // 2 if len(generations) > _FEW_ROWS else 0
        fewest = len(generations) * 3 // 4 if refill else few
        batch = Decoding(self._model.base_model, self._tree, lasts, room)
        self._writing = {}
        while batch.rows:
            going = [generations[row] for row in batch.rows]
            extend(going, self._logits(batch.step([one.ids[-1] for one in going])))
            over = batch.steps == room or sum(r.ending is None for r in going) <= fewest
            for row in batch.rows[::-1]:
                if over or generations[row].ending is not None:
                    self._note(generations[row], batch.leave(row, tuple(generations[row].ids[:-1])))

    def _note(self, one: Generation, last: PrefixNode) -> None:
        if one.ending is None:
            self._writing[one] = last
        else:
            self._tree.release(last)

    def _logits(self, states_RE: Tensor) -> Tensor:
        """The logits, with all that the sharing architectures do after their last layer."""
        config = self._model.config
        logits_RV: Tensor = self._model.get_output_embeddings()(states_RE)
        if config.model_type == "granite":
            logits_RV = logits_RV / config.logits_scaling
        if config.model_type == "gemma3_text" and (cap := config.final_logit_softcapping):
            logits_RV = (logits_RV / cap).tanh() * cap
        return logits_RV


def write_plainly(
    model: Any, exactness: Exactness, generations: Sequence[Generation], batch_size: int
) -> None:
    """Write with stock `generate`, for a model or a length at which sharing is not exact.

    Transformers runs the model and its own kind of cache; the tokens are still chosen here.
    """

    def kind(one: Generation) -> int:
        pads = model.config.model_type in _PADDED and exactness.padded_up_to == torch.inf
        return 0 if pads else len(one.ids)

    for _, alike in groupby(sorted(generations, key=lambda one: -len(one.ids)), kind):
        waiting = list(alike)
        while waiting:
            count = max(1, min(batch_size, _BATCH_TOKENS // len(waiting[0].ids)))
            if exactness.rope_remembers:  # a short input makes it forget
                model(input_ids=torch.tensor([[0]], device=model.device), use_cache=False)
            _generate(model, waiting[:count])
            del waiting[:count]


def _generate(model: Any, generations: Sequence[Generation]) -> None:
    lengths = [len(one.ids) for one in generations]
    width, device = max(lengths), model.device

    def choose(ids: Tensor, logits_RV: Tensor) -> Tensor:
        rows = [row for row, one in enumerate(generations) if one.ending is None]
        if rows:
            extend([generations[row] for row in rows], logits_RV[rows])
        chosen_R1 = ids.new_tensor([one.ids[-1:] for one in generations])
        return torch.zeros_like(logits_RV).scatter_(1, chosen_R1, 1)

    def ended(ids: Tensor, *_: object, **__: object) -> Tensor:
        return torch.tensor([one.ending is not None for one in generations], device=ids.device)

    # In place of the checkpoint's own, whose penalties and end tokens `generate` would apply.
    model.generation_config = GenerationConfig(  # type: ignore[no-untyped-call]
        do_sample=False, pad_token_id=0, use_cache=True
    )
    ids = [[0] * (width - len(one.ids)) + one.ids for one in generations]
    mask = torch.arange(width) >= width - torch.tensor(lengths)[:, None]
    model.generate(
        input_ids=torch.tensor(ids, device=device),
        attention_mask=mask.long().to(device),
        max_new_tokens=max(one.longest - len(one.ids) for one in generations),
        logits_processor=[choose],
        stopping_criteria=[ended],
    )
    for one, length in zip(generations, lengths, strict=True):
        one.prompt_tokens += length


def extend(generations: Sequence[Generation], logits_RV: Tensor) -> None:
    """Add a token to each row. Raises `FloatingPointError` if the logits are not numbers."""
    logits_RV = logits_RV.float()
    for row, one in enumerate(generations):
        if one.owed:
            allowed = [t for t in one.encoder.beginning_with(one.owed) if t < len(logits_RV[0])]
            kept = logits_RV[row, allowed]
            logits_RV[row] = -torch.inf
            logits_RV[row, allowed] = kept
    if not logits_RV.amax(-1).isfinite().all():
        raise FloatingPointError
    prompts = [one.prompt for one in generations]
    settings = [(prompt.temperature, prompt.top_p) for prompt in prompts]
    tokens = [0] * len(generations)
    for setting in set(settings):
        rows = [row for row, own in enumerate(settings) if own == setting]
        chosen = logits_RV if len(rows) == len(generations) else logits_RV[rows]
        uniform_R = chosen.new_tensor([generations[row].uniform for row in rows])
        for row, token in zip(rows, sample(chosen, uniform_R, *setting).tolist(), strict=True):
            tokens[row] = token
    for row, one in enumerate(generations):
        if one.prompt.top_tokens > 0 and not one.written:
            one.top_tokens = _top_logprobs(one, logits_RV[row])
        one.add(tokens[row])


def sample(logits_RV: Tensor, uniform_R: Tensor, temperature: float, top_p: float) -> Tensor:
    """A token for each row, by inverting the cumulative distribution at the row's `uniform`.

    Each row has its own random number, so its neighbours in a batch do not matter.
    """
    if temperature < _MIN_TEMPERATURE:
        return logits_RV.argmax(-1)
    probabilities_RV = (logits_RV / temperature).softmax(-1)
    if top_p >= 1:
        sums_RV = probabilities_RV.cumsum(-1)
        return _invert(sums_RV, sums_RV[:, -1], uniform_R)
    return _from_nucleus(probabilities_RV, uniform_R, top_p, _FIRST_CANDIDATES)


def _from_nucleus(probabilities_RV: Tensor, uniform_R: Tensor, top_p: float, count: int) -> Tensor:
    """Top-p sampling among `count` candidates. Only rows with a wider nucleus look at more."""
    count = min(count, probabilities_RV.shape[1])
    probabilities_RK, tokens_RK = probabilities_RV.topk(count)
    sums_RK = probabilities_RK.cumsum(-1)
    edge_R1 = (sums_RK < top_p).sum(-1, keepdim=True).clamp(max=count - 1)
    chosen_R = _invert(sums_RK, sums_RK.gather(1, edge_R1)[:, 0], uniform_R)
    tokens_R = tokens_RK.gather(1, chosen_R[:, None])[:, 0]
    if count < probabilities_RV.shape[1] and (wide_R := sums_RK[:, -1] < top_p).any():
        wider = count * _WIDENING
        tokens_R[wide_R] = _from_nucleus(probabilities_RV[wide_R], uniform_R[wide_R], top_p, wider)
    return tokens_R


def _invert(sums_RK: Tensor, total_R: Tensor, uniform_R: Tensor) -> Tensor:
    """The index at which each row's sum passes its target. A probability of 0 is never chosen."""
    target_R = (total_R * uniform_R).clamp(min=torch.finfo(total_R.dtype).tiny)
    return torch.searchsorted(sums_RK, target_R[:, None])[:, 0]


def _top_logprobs(one: Generation, logits_V: Tensor) -> dict[str, float]:
    """The logprobs of the likeliest tokens, by text. Tokens that are spelt alike are added up."""
    logprobs, tokens = logits_V.log_softmax(-1).topk(min(one.prompt.top_tokens, len(logits_V)))
    found: dict[str, float] = {}
    for token, logprob in zip(tokens.tolist(), logprobs.tolist(), strict=True):
        if logprob > -math.inf:
            text = one.encoder.spelling(token).removeprefix(one.owed)
            larger = found.get(text)
            found[text] = (
                logprob if larger is None else larger + math.log1p(math.exp(logprob - larger))
            )
    return found
