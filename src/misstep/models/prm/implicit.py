"""An implicit PRM: beta times the running sum of log-probability ratios against a reference model.

From Yuan et al., "Free Process Rewards without Process Labels" (arXiv 2412.01981). The sum runs
from the first step's first token through a step's last, leaving out what the policy did not write.
It is no probability.
"""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from misstep.core.errors import UsageError
from misstep.models.checkpoint import Checkpoint
from misstep.models.engine import Engine
from misstep.models.prm.layouts import Encoded
from misstep.models.prm.networks import language_head

_LOGIT_ROWS = 256
"""Logits are as wide as the vocabulary, so only this many rows exist at a time."""
_ROUND_TOKENS = 32_768
"""The most hidden states that are asked for at once, unless one input has more."""
_REMEMBERED_TOKENS = 250_000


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

    def log_probabilities(self, questions: Sequence[_Question]) -> Tensor:
        requests = [(q.ids[: q.indices[-1]], [i - 1 for i in q.indices]) for q in questions]
        states = torch.cat(self.engine.hidden_states(requests))
        tokens = torch.tensor([[q.ids[i]] for q in questions for i in q.indices]).to(states.device)
        chunks = (torch.split(rows, _LOGIT_ROWS) for rows in (states, tokens))
        pieces = zip(*chunks, strict=True)
        return torch.cat([self._head(rows).log_softmax(-1).gather(1, ids) for rows, ids in pieces])


class ImplicitModel:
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
        self._room = 0 if cache_bytes == 0 else _REMEMBERED_TOKENS
        # A prefix tree of tokens, so that the output layer too sees a shared prefix only once.
        self._nodes: dict[tuple[int, int], int] = {}
        self._ratios: dict[int, float] = {}
        self._lock = threading.Lock()

    @property
    def tokens_computed(self) -> int:
        return self._model.engine.tokens_computed + self._reference.engine.tokens_computed

    def scores(self, inputs: Sequence[Encoded]) -> list[list[float]]:
        with self._lock:
            if len(self._nodes) > self._room:
                self._nodes.clear()
                self._ratios.clear()
            paths = [self._path(one.ids) for one in inputs]
            for questions in self._rounds(inputs, paths):
                ratios = self._model.log_probabilities(questions)
                ratios = ratios - self._reference.log_probabilities(questions)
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
