"""The local networks that score steps: a causal model, an encoder, or an implicit PRM.

Heads always run in fp32: a logit can overflow fp16, and bf16 rounds it.
"""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor
from torch.nn.functional import linear
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)

from misstep.core import UsageError
from misstep.models.checkpoint import Checkpoint
from misstep.models.engine import Engine
from misstep.models.engine.shortcuts import PADDED_ENCODERS
from misstep.models.hardware import is_out_of_memory, release_memory
from misstep.models.prm.declaration import Declaration, find_head, is_pooled
from misstep.models.prm.layouts import Encoded

_LAYOUT_HEADS = {"qwen": "score", "skywork": "v_head.summary"}
_BATCH_TOKENS = 4096
_LOGIT_ROWS = 256
"""Logits are as wide as the vocabulary, so only this many rows exist at a time."""
_ROUND_TOKENS = 32_768
"""The most hidden states that are asked for at once, unless one input has more."""
_MAX_CACHED_TOKENS = 250_000


@dataclass(frozen=True, slots=True)
class Head:
    """Linear layers with a ReLU between them; for a language model, also its scale and cap."""

    layers: Sequence[tuple[Tensor, Tensor | None]]
    scale: float = 1.0
    cap: float | None = None

    def __call__(self, states: Tensor) -> Tensor:
        values = states.float()
        for depth, (weight, bias) in enumerate(self.layers):
            values = linear(values.relu() if depth else values, weight, bias)
        if self.scale != 1:
            values = values * self.scale
        return values if self.cap is None else (values / self.cap).tanh() * self.cap

    @property
    def outputs(self) -> int:
        return len(self.layers[-1][0])


def read_head(checkpoint: Checkpoint, declaration: Declaration, device: torch.device) -> Head:
    """The reward head, straight from the weights, at the precision in which it was saved."""
    head = declaration.head or find_head(checkpoint) or _LAYOUT_HEADS.get(declaration.layout)
    if declaration.head is None:
        checkpoint.refuse_missing(_stock_head(checkpoint) - checkpoint.shapes.keys())
    head = head or "score"
    saved = {name for name in checkpoint.shapes if name.startswith(f"{head}.")}
    deep = f"{head}.weight" not in saved and (
        declaration.layout == "qwen" or bool(saved & {f"{head}.0.weight", f"{head}.2.weight"})
    )
    layers = [f"{head}.0", f"{head}.2"] if deep else [head]
    weights, biases = ({f"{layer}.{kind}" for layer in layers} for kind in ("weight", "bias"))
    if others := saved - weights - biases:
        raise UsageError(
            f"{checkpoint.name}: cannot place {min(others)}: a head is one linear layer, or two "
            "with a ReLU between them"
        )
    needs_bias = deep or head == "v_head.summary"
    checkpoint.refuse_missing((weights | biases if needs_bias else weights) - saved)
    config = checkpoint.config.get_text_config()
    width = getattr(config, "word_embed_proj_dim", config.hidden_size)  # OPT narrows its output
    if checkpoint.shapes[f"{layers[0]}.weight"][1:] != (width,):
        raise UsageError(f"{checkpoint.name}: the head {head} does not take {width} inputs")
    tensors = {name: checkpoint.tensor(name).to(device) for name in saved}
    return Head([(tensors[f"{layer}.weight"], tensors.get(f"{layer}.bias")) for layer in layers])


def _stock_head(checkpoint: Checkpoint) -> set[str]:
    """The weights that stock transformers would expect outside the backbone of a classifier."""
    name = checkpoint.architecture
    if not name.endswith("Classification") or not hasattr(transformers, name):
        return set()
    with checkpoint.reading("its architecture"), torch.device("meta"):
        model = getattr(transformers, name)(checkpoint.config)
    return {key for key in model.state_dict() if not key.startswith(f"{model.base_model_prefix}.")}


def language_head(model: Any, name: str, tokens: Sequence[int] | None = None) -> Head:
    """A language model's output layer: for all tokens, or only the rows of `tokens`."""
    layer, config = model.get_output_embeddings(), model.config.get_text_config()
    rows = slice(None) if tokens is None else list(tokens)
    bias = None if layer.bias is None else layer.bias[rows].float()
    scale = (getattr(config, "logit_scale", None) or 1) / getattr(config, "logits_scaling", 1)
    cap = getattr(config, "final_logit_softcapping", None)
    head = Head([(layer.weight[rows].float(), bias)], scale, cap)
    # An architecture may do more to its logits than is known here, so compare on two tokens.
    probe = torch.tensor([[1, 2]], device=model.device)
    with torch.no_grad():
        stock = model(input_ids=probe).logits[0].float()
        ours = head(model.base_model(input_ids=probe)[0][0])
    if (ours - stock[:, rows]).abs().max() > 0.05 * stock.abs().max():
        raise UsageError(f"{name}: the output layer of {type(model).__name__} is not supported")
    return head


def check_outputs(outputs: int, declaration: Declaration, name: str) -> None:
    if declaration.readout == "softmax":
        fits = outputs > max(declaration.good_class, 1)
    else:
        fits = declaration.readout == "tokens" or outputs == 1
    if not fits:
        wanted = f" of class {declaration.good_class}" if declaration.readout == "softmax" else ""
        raise UsageError(
            f"{name}: the readout {declaration.readout}{wanted} does not suit a head with "
            f"{outputs} outputs; softmax takes two or more, sigmoid and raw take one"
        )


def read_out(logits: Tensor, declaration: Declaration) -> list[float]:
    """One score a row. A row that overflowed gives NaN, never a confident 0 or 1."""
    if declaration.readout in ("softmax", "tokens"):
        scores = logits.softmax(-1)[:, declaration.good_class]
    else:
        scores = logits[:, 0].sigmoid() if declaration.readout == "sigmoid" else logits[:, 0]
    return scores.where(logits.isfinite().all(-1), torch.nan).tolist()


class CausalModel:
    """A causal model with a head. The engine gives the hidden states that the head reads."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        declaration: Declaration,
        *,
        device: torch.device,
        dtype: torch.dtype,
        batch_tokens: int | None,
        cache_bytes: int | None,
    ) -> None:
        self._declaration = declaration
        if declaration.readout == "tokens":
            tokens = _verdict_tokens(checkpoint.tokenizer, declaration)
            model = checkpoint.load(AutoModelForCausalLM, device, dtype)
            self._head, backbone = language_head(model, checkpoint.name, tokens), model.base_model
        else:
            self._head = read_head(checkpoint, declaration, device)
            check_outputs(self._head.outputs, declaration, checkpoint.name)
            backbone = checkpoint.load(AutoModel, device, dtype)
        self.engine = Engine(backbone, batch_tokens=batch_tokens, cache_bytes=cache_bytes)

    def scores(self, inputs: Sequence[Encoded]) -> list[list[float]]:
        states = self.engine.hidden_states([(one.ids, one.positions) for one in inputs])
        scores = iter(read_out(self._head(torch.cat(states)), self._declaration))
        return [list(islice(scores, len(one.positions))) for one in inputs]


def _verdict_tokens(tokenizer: Any, declaration: Declaration) -> list[int]:
    """The bad token and then the good one, each as the tokenizer writes it alone."""
    texts = (declaration.bad_token, declaration.good_token)
    ids = [id_ for text in texts for id_ in tokenizer.encode(text, add_special_tokens=False)[-1:]]
    if len(set(ids) - {tokenizer.unk_token_id}) != 2:
        raise UsageError(f"{texts[1]!r} and {texts[0]!r} must be two tokens of the tokenizer")
    return ids


class EncoderModel:
    """An encoder with a token or `[CLS]` head, run as the stock model in padded batches.

    Every token sees every other, so prefixes share nothing. The stock class is used whole because
    encoders pool and project in many ways.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        declaration: Declaration,
        *,
        device: torch.device,
        dtype: torch.dtype,
        batch_tokens: int | None,
    ) -> None:
        if declaration.readout in ("tokens", "log-ratio"):
            raise UsageError(
                f"{checkpoint.name}: the readout {declaration.readout} needs a causal model"
            )
        self._pooled = is_pooled(checkpoint)
        if self._pooled and declaration.scope == "step":
            raise UsageError(
                f"{checkpoint.name}: a [CLS] head scores no single steps; use scope=prefix"
            )
        kind = (
            AutoModelForSequenceClassification if self._pooled else AutoModelForTokenClassification
        )
        self._model = checkpoint.load(kind, device, dtype)
        check_outputs(checkpoint.config.num_labels, declaration, checkpoint.name)
        _widen_head(self._model)
        self._declaration, self._config = declaration, checkpoint.config
        self._batch_tokens = batch_tokens or _BATCH_TOKENS
        self._lock = threading.Lock()

    def scores(self, inputs: Sequence[Encoded]) -> list[list[float]]:
        waiting = sorted(dict.fromkeys(inputs), key=lambda one: -len(one.ids))
        found: dict[Encoded, list[float]] = {}
        with self._lock, torch.no_grad():
            while len(found) < len(waiting):
                width = len(waiting[len(found)].ids)
                batch = waiting[len(found) : len(found) + max(self._batch_tokens // width, 1)]
                if self._config.model_type not in PADDED_ENCODERS:
                    batch = [one for one in batch if len(one.ids) == width]
                try:
                    found |= zip(batch, self._run(batch), strict=True)
                except (RuntimeError, MemoryError) as error:
                    if len(batch) == 1 or not is_out_of_memory(error):
                        raise
                    self._batch_tokens = len(batch) // 2 * width
                    release_memory(self._model.device)
        return [found[one] for one in inputs]

    def _run(self, batch: Sequence[Encoded]) -> list[list[float]]:
        def padded(rows: Sequence[Sequence[int]], filler: int = 0) -> Tensor:
            tensors = [torch.tensor(row) for row in rows]
            return pad_sequence(tensors, True, filler).to(self._model.device)

        tensors = {
            "input_ids": padded([one.ids for one in batch], self._config.pad_token_id or 0),
            "attention_mask": padded([[1] * len(one.ids) for one in batch]),
        }
        if batch[0].segments and getattr(self._config, "type_vocab_size", 0) > 1:
            tensors["token_type_ids"] = padded([one.segments for one in batch])
        logits = self._model(**tensors).logits
        return [
            read_out(row[None] if self._pooled else row[list(one.positions)], self._declaration)
            for one, row in zip(batch, logits, strict=True)
        ]


def _widen_head(model: Any) -> None:
    heads = [module for module in model.children() if module is not model.base_model]
    for module in filter(None, [*heads, getattr(model.base_model, "pooler", None)]):
        module.float().register_forward_pre_hook(lambda _, given: (given[0].float(), *given[1:]))


class _Question(NamedTuple):
    """The tokens of one input whose ratios are not yet known."""

    ids: Sequence[int]
    indices: list[int]
    nodes: list[int]


class _LanguageModel:
    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        dtype: torch.dtype,
        batch_tokens: int | None,
        cache_bytes: int | None,
    ) -> None:
        if not checkpoint.is_causal:
            raise UsageError(f"{checkpoint.name}: an implicit PRM needs a causal language model")
        model = checkpoint.load(AutoModelForCausalLM, device, dtype)
        self._head = language_head(model, checkpoint.name)
        self.engine = Engine(model.base_model, batch_tokens=batch_tokens, cache_bytes=cache_bytes)

    def logprobs(self, questions: Sequence[_Question]) -> Tensor:
        requests = [(q.ids[: q.indices[-1]], [i - 1 for i in q.indices]) for q in questions]
        states = torch.cat(self.engine.hidden_states(requests))
        tokens = torch.tensor([[q.ids[i]] for q in questions for i in q.indices]).to(states.device)
        chunks = (torch.split(rows, _LOGIT_ROWS) for rows in (states, tokens))
        pieces = zip(*chunks, strict=True)
        return torch.cat([self._head(rows).log_softmax(-1).gather(1, ids) for rows, ids in pieces])


class ImplicitModel:
    """An implicit PRM: beta times the running sum of logprob ratios to a reference model.

    From Yuan et al., "Free Process Rewards without Process Labels" (arXiv 2412.01981). The sum runs
    from the first step's first token through a step's last, leaving out what the policy did not
    write. It is no probability.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        reference: Checkpoint,
        *,
        beta: float,
        device: torch.device,
        dtype: torch.dtype,
        batch_tokens: int | None,
        cache_bytes: int | None,
    ) -> None:
        if reference.has_tokenizer:
            ours, theirs = checkpoint.tokenizer.get_vocab(), reference.tokenizer.get_vocab()
            if not (ours.items() <= theirs.items() or theirs.items() <= ours.items()):
                raise UsageError(
                    f"{checkpoint.name} and its reference {reference.name} have other vocabularies"
                )
        each = None if cache_bytes is None else cache_bytes // 2
        self._model, self._reference = (
            _LanguageModel(one, device, dtype, batch_tokens, each)
            for one in (checkpoint, reference)
        )
        self._beta = beta
        self._room = 0 if cache_bytes == 0 else _MAX_CACHED_TOKENS
        # A prefix tree of tokens, so that the output layer too sees a shared prefix only once.
        self._nodes: dict[tuple[int, int], int] = {}
        self._ratios: dict[int, float] = {}
        self._lock = threading.Lock()

    def scores(self, inputs: Sequence[Encoded]) -> list[list[float]]:
        with self._lock:
            if len(self._nodes) > self._room:
                self._nodes.clear()
                self._ratios.clear()
            paths = [self._path(one.ids) for one in inputs]
            for questions in self._rounds(inputs, paths):
                ratios = self._model.logprobs(questions)
                ratios = ratios - self._reference.logprobs(questions)
                nodes = (node for question in questions for node in question.nodes)
                self._ratios.update(zip(nodes, ratios[:, 0].tolist(), strict=True))
            return [self._sums(one, path) for one, path in zip(inputs, paths, strict=True)]

    def _path(self, ids: Sequence[int]) -> list[int]:
        node, path = -1, []
        for token in ids:
            node = self._nodes.setdefault((node, token), len(self._nodes))
            path.append(node)
        return path

    def _rounds(
        self, inputs: Sequence[Encoded], paths: Sequence[list[int]]
    ) -> Iterator[list[_Question]]:
        questions: list[_Question] = []
        asked: set[int] = set()
        for one, path in zip(inputs, paths, strict=True):
            counted = one.written()
            if new := [i for i in counted if path[i] not in self._ratios and path[i] not in asked]:
                questions.append(_Question(one.ids, new, [path[i] for i in new]))
                asked.update(questions[-1].nodes)
            if len(asked) >= _ROUND_TOKENS:
                yield questions
                questions, asked = [], set()
        if questions:
            yield questions

    def _sums(self, one: Encoded, path: list[int]) -> list[float]:
        counted = one.written()
        sums = list(accumulate((self._ratios[path[i]] for i in counted), initial=0.0))
        return [self._beta * sums[bisect_right(counted, position)] for position in one.positions]
