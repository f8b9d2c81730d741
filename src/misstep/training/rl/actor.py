"""The model in training: it samples responses, and gives their probabilities with gradients."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, GenerationConfig

from misstep.core.budget import Cost, current_meter
from misstep.core.errors import InputError, ModelError
from misstep.core.trace import Trace
from misstep.models.checkpoint import Checkpoint, quiet_transformers
from misstep.models.engine.shortcuts import SHARING, exactness_of
from misstep.models.hardware import choose_device, choose_dtype
from misstep.models.live.loader import ChatTokenizer, afford
from misstep.training.rl.config import Settings

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
"""transformers is renaming the others to the first."""
DIVERGED = "lower rl.learning_rate, and train into a new folder"


@dataclass(frozen=True, slots=True)
class Sample:
    prompt: Sequence[int]
    tokens: Sequence[int]
    """With the end of the turn, if the model came to one."""
    cut_off: bool


@dataclass(frozen=True, slots=True)
class Reading:
    """Each is responses by tokens, and 0 after a response's end."""

    log_probs: Tensor
    entropy: Tensor
    values: Tensor
    """Of the state before each token. All 0 without a value head."""


class Actor(torch.nn.Module):
    def __init__(self, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__()
        self.checkpoint, self.settings = checkpoint, settings
        self.spelling = ChatTokenizer(checkpoint, settings.system)
        self.device = choose_device(settings.device)
        self._dtype = choose_dtype(self.device, settings.dtype)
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
        self.value_head = self._new_value_head() if settings.algorithm == "ppo" else None

    def prompt(self, trace: Trace) -> Sequence[int]:
        ids = self.spelling.prompt_ids(trace)
        if not ids:
            raise InputError(f"problem {trace.id}: the model's tokenizer gives it no tokens")
        if len(ids) + self.settings.max_tokens > self._context:
            raise InputError(
                f"problem {trace.id}: its {len(ids):,} tokens and the {self.settings.max_tokens:,} "
                f"of max_tokens do not fit in the {self._context:,} that the model can train on"
            )
        return ids

    def sample(self, prompts: Sequence[Sequence[int]], seed: int | None) -> list[Sample]:
        """From the whole distribution, whatever the model's generation config says.

        Without a seed, the likeliest tokens are taken.
        """
        read = sum(map(len, prompts))
        afford(read + len(prompts) * self.settings.max_tokens)
        generator = None if seed is None else torch.Generator(self.device).manual_seed(seed)
        kinds = [0 if self._pads_left else len(prompt) for prompt in prompts]
        samples: dict[int, Sample] = {}
        for _, alike in groupby(
            sorted(range(len(kinds)), key=kinds.__getitem__), kinds.__getitem__
        ):
            rows = list(alike)
            written = self._write([prompts[row] for row in rows], generator)
            samples.update(zip(rows, written, strict=True))
        generated = sum(len(one.tokens) for one in samples.values())
        current_meter().spent += Cost(len(prompts), read, generated)
        return [samples[row] for row in range(len(prompts))]

    def read(self, samples: Sequence[Sample]) -> Reading:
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
        every = (output.logits[rows, places].float() / self.settings.temperature).log_softmax(-1)
        log_probs = every.gather(-1, tokens[..., None])[..., 0]
        entropy = torch.special.entr(every.detach().exp()).sum(-1)
        values = torch.zeros_like(log_probs)
        if self.value_head is not None:
            values = self.value_head(output.hidden_states[-1][rows, places].float())[..., 0]
        return Reading(*(torch.where(real > 0, one, 0) for one in (log_probs, entropy, values)))

    def save_model(self, folder: Path) -> None:
        """Its generation config is copied, since transformers loads some that it will not save."""
        self.model.generation_config = GenerationConfig.from_model_config(self.model.config)
        with quiet_transformers():
            self.model.save_pretrained(folder)
            self.checkpoint.tokenizer.save_pretrained(folder)
        if (theirs := self.checkpoint.folder / "generation_config.json").is_file():
            (folder / theirs.name).write_bytes(theirs.read_bytes())

    @torch.no_grad()
    def _write(
        self, prompts: Sequence[Sequence[int]], generator: torch.Generator | None
    ) -> list[Sample]:
        ids, mask = self._padded(prompts, side="left")
        written: list[list[int]] = [[] for _ in prompts]
        writing, cache = list(range(len(prompts))), None
        while writing and len(written[writing[0]]) < self.settings.max_tokens:
            new = ids.shape[1] if cache is None else 1  # with no cache, all is read again
            wishes: dict[str, Any] = {self._cache_name: cache} if self._cache_name else {}
            if self._pads_left:
                positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -new:]
                wishes |= {"attention_mask": mask, "position_ids": positions}
            output = self._run(ids[:, -new:], use_cache=True, logits_to_keep=1, **wishes)
            cache = output.get(self._cache_name)
            chosen = self._choose(output.logits[:, -1].float(), generator)
            tokens = chosen[:, 0].tolist()
            for row in writing:
                written[row].append(tokens[row])
            writing = [row for row in writing if not self.spelling.has_ended(written[row])]
            ids, mask = torch.cat([ids, chosen], 1), torch.cat([mask, torch.ones_like(chosen)], 1)
        return [Sample(prompts[row], tokens, row in writing) for row, tokens in enumerate(written)]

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
        logits = logits if generator is None else logits / self.settings.temperature
        if not logits.amax(-1).isfinite().all():
            raise ModelError(f"the model's probabilities are not finite numbers; {DIVERGED}")
        if generator is None:
            return logits.argmax(-1, keepdim=True)
        return torch.multinomial(logits.softmax(-1), 1, generator=generator)

    def _padded(self, rows: Sequence[Sequence[int]], side: str) -> tuple[Tensor, Tensor]:
        tensors = [torch.tensor(row) for row in rows]
        ids = pad_sequence(tensors, True, -1, side).to(self.device)
        return ids.clamp(min=0), (ids >= 0).long()
