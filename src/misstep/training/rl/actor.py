"""The policy in training: it samples rollouts, and gives their logprobs with gradients.

It has a decoding loop of its own, which draws a whole batch from one generator. A run's seed and
its checkpoints rest on that order of draws, and `models.local` seeds each completion apart.
"""

import inspect
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, GenerationConfig

from misstep.core import Cost, InputError, ModelError, Trace, current_meter, derive_seed
from misstep.core.text import split_steps
from misstep.credit import Tokens
from misstep.models import (
    SHARING,
    Checkpoint,
    Ids,
    SampleRequest,
    TokenModel,
    choose_device,
    choose_dtype,
    exactness_of,
    quiet_transformers,
)
from misstep.models.live import ChatTokenizer, afford
from misstep.training.rl.config import RLTable

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
"""transformers is renaming the others to the first."""
DIVERGED = "lower rl.learning_rate, and train into a new folder"


@dataclass(frozen=True, slots=True)
class SampledTokens:
    """A prompt and its completion, as token ids."""

    prompt: Sequence[int]
    tokens: Sequence[int]
    """They include the end of the turn, if the model came to one."""
    cut_off: bool


@dataclass(frozen=True, slots=True)
class TokenStats:
    """What the model gives each token: completions by tokens, and 0 after a completion's end."""

    logprobs: Tensor
    entropy: Tensor
    values: Tensor
    """The value of the state before each token. All 0 without a value head."""


class Actor(torch.nn.Module):
    """A causal model with all its weights trainable, and for PPO a value head."""

    def __init__(self, checkpoint: Checkpoint, table: RLTable) -> None:
        super().__init__()
        self.checkpoint, self.table = checkpoint, table
        self.tokenizer = ChatTokenizer(checkpoint, table.system)
        self.device = choose_device(table.device)
        self._dtype = choose_dtype(self.device, table.dtype)
        # Weights stay in fp32, since bf16 rounds small updates away. Dropout stays off, or the
        # probabilities that are trained would not be those that were sampled from.
        self.model: Any = checkpoint.load(AutoModelForCausalLM, self.device, torch.float32)
        self.model.requires_grad_(True)
        self._accepted = inspect.signature(self.model.forward).parameters.keys()
        self._cache_name = next((name for name in _CACHE_NAMES if name in self._accepted), None)
        # Padding on the left seeps into a recurrent state, and shifts some models' positions.
        self._pads_left = checkpoint.config.model_type in SHARING
        # Past this length some models encode even the earlier positions anew.
        steady = exactness_of(self.model.base_model).padded_up_to or checkpoint.context
        self._context = int(min(checkpoint.context, steady))
        self.value_head = self._new_value_head() if table.algorithm == "ppo" else None

    def prompt(self, trace: Trace) -> Sequence[int]:
        ids = self.tokenizer.prompt_ids(trace)
        if not ids:
            raise InputError(f"problem {trace.id}: the model's tokenizer gives it no tokens")
        if len(ids) + self.table.max_tokens > self._context:
            raise InputError(
                f"problem {trace.id}: its {len(ids):,} tokens and the {self.table.max_tokens:,} "
                f"of max_tokens do not fit in the {self._context:,} that the model can train on"
            )
        return ids

    def sample(self, prompts: Sequence[Sequence[int]], seed: int | None) -> list[SampledTokens]:
        """A completion of each prompt, or without a seed the greedy one.

        Tokens are drawn from the whole distribution, whatever the generation config says.
        """
        read = sum(map(len, prompts))
        afford(read + len(prompts) * self.table.max_tokens)
        generator = None if seed is None else torch.Generator(self.device).manual_seed(seed)
        kinds = [0 if self._pads_left else len(prompt) for prompt in prompts]
        samples: dict[int, SampledTokens] = {}
        for _, alike in groupby(
            sorted(range(len(kinds)), key=kinds.__getitem__), kinds.__getitem__
        ):
            rows = list(alike)
            written = self._generate([prompts[row] for row in rows], generator)
            samples.update(zip(rows, written, strict=True))
        generated = sum(len(one.tokens) for one in samples.values())
        current_meter().spent += Cost(len(prompts), read, generated)
        return [samples[row] for row in range(len(prompts))]

    def token_stats(self, samples: Sequence[SampledTokens]) -> TokenStats:
        ids, mask = self._padded([[*one.prompt, *one.tokens] for one in samples], side="right")
        tokens, real = self._padded([one.tokens for one in samples], side="right")
        kept = ids.shape[1] - min(len(one.prompt) for one in samples) + 1
        output = self._run(
            ids,
            attention_mask=mask,
            use_cache=False,
            logits_to_keep=kept,
            output_hidden_states=self.value_head is not None,
        )
        # Counted from the right, since some models keep the logits of all positions.
        first = torch.tensor([len(one.prompt) - 1 - ids.shape[1] for one in samples])
        places = (first[:, None] + torch.arange(tokens.shape[1])).clamp(max=-1).to(self.device)
        rows = torch.arange(len(samples), device=self.device)[:, None]
        every = (output.logits[rows, places].float() / self.table.temperature).log_softmax(-1)
        logprobs = every.gather(-1, tokens[..., None])[..., 0]
        entropy = torch.special.entr(every.detach().exp()).sum(-1)
        values = torch.zeros_like(logprobs)
        if self.value_head is not None:
            values = self.value_head(output.hidden_states[-1][rows, places].float())[..., 0]
        return TokenStats(*(torch.where(real > 0, one, 0) for one in (logprobs, entropy, values)))

    def save_model(self, folder: Path) -> None:
        """Save the model. The generation config is copied, as transformers refuses to save some."""
        self.model.generation_config = GenerationConfig.from_model_config(self.model.config)
        with quiet_transformers():
            self.model.save_pretrained(folder)
            self.checkpoint.tokenizer.save_pretrained(folder)
        if (theirs := self.checkpoint.folder / "generation_config.json").is_file():
            (folder / theirs.name).write_bytes(theirs.read_bytes())

    @torch.no_grad()
    def _generate(
        self, prompts: Sequence[Sequence[int]], generator: torch.Generator | None
    ) -> list[SampledTokens]:
        ids, mask = self._padded(prompts, side="left")
        written: list[list[int]] = [[] for _ in prompts]
        writing, cache = list(range(len(prompts))), None
        while writing and len(written[writing[0]]) < self.table.max_tokens:
            new = ids.shape[1] if cache is None else 1  # with no cache, all is read again
            inputs: dict[str, Any] = {self._cache_name: cache} if self._cache_name else {}
            if self._pads_left:
                positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -new:]
                inputs |= {"attention_mask": mask, "position_ids": positions}
            output = self._run(ids[:, -new:], use_cache=True, logits_to_keep=1, **inputs)
            cache = output.get(self._cache_name)
            chosen = self._choose(output.logits[:, -1].float(), generator)
            tokens = chosen[:, 0].tolist()
            for row in writing:
                written[row].append(tokens[row])
            writing = [row for row in writing if not self.tokenizer.has_ended(written[row])]
            ids, mask = torch.cat([ids, chosen], 1), torch.cat([mask, torch.ones_like(chosen)], 1)
        return [
            SampledTokens(prompts[row], tokens, row in writing)
            for row, tokens in enumerate(written)
        ]

    def _new_value_head(self) -> torch.nn.Linear:
        width = self.model.get_output_embeddings().weight.shape[1]
        head = torch.nn.Linear(width, 1, device=self.device)
        for weights in head.parameters():
            torch.nn.init.zeros_(weights)
        return head

    def _run(self, ids: Tensor, *, logits_to_keep: int, **given: Any) -> Any:
        if "logits_to_keep" in self._accepted:
            given["logits_to_keep"] = logits_to_keep
        with torch.autocast(self.device.type, torch.bfloat16, self._dtype != torch.float32):
            return self.model(input_ids=ids, **given)

    def _choose(self, logits: Tensor, generator: torch.Generator | None) -> Tensor:
        logits = logits if generator is None else logits / self.table.temperature
        if not logits.amax(-1).isfinite().all():
            raise ModelError(f"the model's probabilities are not finite numbers; {DIVERGED}")
        if generator is None:
            return logits.argmax(-1, keepdim=True)
        return torch.multinomial(logits.softmax(-1), 1, generator=generator)

    def _padded(self, rows: Sequence[Sequence[int]], side: str) -> tuple[Tensor, Tensor]:
        tensors = [torch.tensor(row) for row in rows]
        ids = pad_sequence(tensors, True, -1, side).to(self.device)
        return ids.clamp(min=0), (ids >= 0).long()


def grow_trees(
    chains: Sequence[SampledTokens], policy: TokenModel, table: RLTable, update: int
) -> list[SampledTokens]:
    """Tree-GRPO's sampling (arXiv 2509.21240): the leaves of each chain's tree, in turn.

    In every round, some of a tree's nodes are picked at random and rolled out to the end. A node is
    the text before a step, the empty one included; the paper's are an agent's turns.
    """
    trees = [[chain] for chain in chains]
    for round_ in range(table.branch_rounds or 1):
        rng = random.Random(derive_seed("trees", table.seed, update, round_))
        picked = [
            (tree, node)
            for tree in trees
            for node in _pick(_nodes(tree, policy, table.split), table.branches or 0, rng)
        ]
        requests = [
            SampleRequest(
                before=(*tree[0].prompt, *node),
                max_tokens=table.max_tokens - len(node),
                temperature=table.temperature,
                seed=rng.getrandbits(31),
            )
            for tree, node in picked
        ]
        for (tree, node), rest in zip(picked, policy.sample(requests), strict=True):
            tree.append(SampledTokens(tree[0].prompt, [*node, *rest.tokens], rest.cut_off))
    return [leaf for tree in trees for leaf in tree]


def _nodes(tree: Sequence[SampledTokens], policy: TokenModel, split: str) -> list[Ids]:
    """The distinct nodes of a tree that have a token after them."""
    nodes: dict[Ids, None] = {(): None}
    for leaf in tree:
        steps = split_steps(policy.decode(leaf.tokens), rule=split)
        tokens = Tokens(leaf.tokens, steps, policy.decode)
        befores = map(tokens.before, range(len(steps)))
        nodes |= dict.fromkeys(one for one in befores if len(one) < len(tokens.spelt))
    return list(nodes)


def _pick(nodes: list[Ids], count: int, rng: random.Random) -> list[Ids]:
    """`count` random nodes, of which none comes again before all have come."""
    whole, rest = divmod(count, len(nodes))
    return nodes * whole + rng.sample(nodes, rest)
