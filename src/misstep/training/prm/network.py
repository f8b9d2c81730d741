"""The model in training: a stock transformers model that gives one log-odds for each target.

Two losses therefore serve every objective. A two-class softmax is the sigmoid of the difference of
its logits. A Bradley-Terry pair is cross-entropy on the winner's margin. An implicit PRM (Yuan et
al., arXiv 2412.01981) is cross-entropy on beta times the summed log-probability ratio.
"""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from transformers.models.auto import modeling_auto as known
from transformers.pytorch_utils import Conv1D

from misstep.core import Meaning, UsageError, setting
from misstep.models import Checkpoint
from misstep.models.prm import Declaration, Encoded, write_declaration
from misstep.training.prm.config import TrainOptions

_RATE_TIMES_WIDTH, _LORA_RATE_FACTOR = 0.05, 5
_NEW_HEAD_SCALE = 0.1
_MAX_EAGER_TOKENS = 1024


def _lasting_name(base: str) -> str:
    """A Hub id, or a folder's absolute path: what still finds the base from elsewhere."""
    folder = Path(base).expanduser()
    return str(folder.resolve()) if folder.is_dir() else base


def default_rate(base: Checkpoint, options: TrainOptions) -> float:
    """The default learning rate. Adam's best one falls about in step with a model's width."""
    rate = _RATE_TIMES_WIDTH / base.config.get_text_config().hidden_size
    return float(f"{rate * (_LORA_RATE_FACTOR if options.lora else 1):.2g}")


def declaration_for(base: Checkpoint, options: TrainOptions) -> Declaration:
    """How the trained model is to be read, as its `misstep.json` will declare.

    An encoder reads both ways, so it gets each prefix alone and never sees a later step.
    """
    objective, is_whole = options.objective, options.objective in ("outcome", "trace-pairs")
    if options.max_length and options.max_length > base.context:
        raise UsageError(
            f"{setting('max_length')} is over the base's context of {base.context:,} tokens"
        )
    if objective == "implicit":
        if not base.is_causal:
            raise UsageError(
                f"{setting('objective', 'implicit')} needs a causal language model as its base"
            )
        if options.meaning == Meaning.VALIDITY:
            raise UsageError(f"an implicit PRM's scores are values; leave out {setting('meaning')}")
        return Declaration(
            separator=options.separator,
            readout="log-ratio",
            meaning=Meaning.VALUE,
            beta=options.beta,
            reference=_lasting_name(options.base),
        )
    return Declaration(
        layout="misstep" if base.is_causal else "pair",
        separator=options.separator,
        readout="softmax" if objective in ("hard", "soft") else "sigmoid",
        scope="trace" if is_whole else "step" if base.is_causal else "prefix",
        meaning=Meaning(options.meaning or (Meaning.VALUE if is_whole else Meaning.VALIDITY)),
    )


def summed_loss(values: Tensor, targets: Tensor, weights: Tensor, *, squared: bool) -> Tensor:
    """The weighted loss in fp32. It is a sum, which is 0 for no targets where a mean is NaN."""
    values, targets = values.float(), targets.float()
    if squared:
        losses = (values.sigmoid() - targets).square()
    else:
        losses = functional.binary_cross_entropy_with_logits(values, targets, reduction="none")
    return (losses * weights).sum()


def log_odds(logits: Tensor) -> Tensor:
    """The log-odds from a head with one output, or with two of which the second means good."""
    logits = logits.float()
    return logits[..., 0] if logits.shape[-1] == 1 else logits[..., 1] - logits[..., 0]


def implicit_reward(logprob: Tensor, reference: Tensor, beta: float) -> Tensor:
    return beta * (logprob.float() - reference.float())


def token_logprobs(logits: Tensor, ids: Tensor) -> Tensor:
    return -functional.cross_entropy(logits.to(torch.float32), ids, reduction="none")


class Network:
    """The base model with a new head, and with any layers frozen or adapted."""

    def __init__(
        self,
        base: Checkpoint,
        declaration: Declaration,
        options: TrainOptions,
        device: torch.device,
    ) -> None:
        self._base, self.declaration, self._device = base, declaration, device
        self._pad = getattr(base.config.get_text_config(), "pad_token_id", None) or 0
        torch.manual_seed(options.seed % 2**63)
        self.model, new = _load(base, declaration)
        self.fingerprint = [_lasting_name(options.base), _hash_of_weights(self.model)]
        self._reference: Any = None
        self._adapted: Any = None
        if declaration.beta and not options.lora:
            self._reference = copy.deepcopy(self.model).requires_grad_(False).to(device)
        if options.freeze_layers is not None:
            _freeze(self.model, options.freeze_layers)
        if options.lora:
            self._adapted = _adapt(self.model, options.lora, trains_head=not declaration.beta)
        for weight in new:
            weight.requires_grad_(True)
        if options.gradient_checkpointing:
            if not self.model.supports_gradient_checkpointing:
                raise UsageError(
                    f"{base.config.model_type} has no {setting('gradient_checkpointing')}"
                )
            self.model.activation_checkpointing_enable({"use_reentrant": False})
            self.model.disable_input_require_grads()  # or gradients pass through frozen layers
        self.model.to(device)

    def tune_attention(self, dtype: torch.dtype, longest: int) -> None:
        """Use eager attention on short inputs where it is faster: on a CPU, in low precision."""
        if self._device.type == "cpu" and dtype != torch.float32 and longest <= _MAX_EAGER_TOKENS:
            for model in filter(None, [self.model, self._reference]):
                model.set_attn_implementation("eager")

    def values(self, rows: Sequence[Encoded]) -> Tensor:
        """The log-odds at the positions of all rows, end to end, in fp32."""
        inputs = self._padded(rows)
        if self.declaration.beta:
            return self._implicit(rows, inputs, self.declaration.beta)
        if not self._base.is_causal:
            return log_odds(self.model(**inputs).logits)
        at = (
            [index for index, row in enumerate(rows) for _ in row.positions],
            [position for row in rows for position in row.positions],
        )
        if type(self.model).__name__.endswith("ForTokenClassification"):
            return log_odds(self.model(**inputs).logits[at])
        # The stock model would look for the last token by the pad id, which a trace may hold.
        return log_odds(self.model.score(self.model.base_model(**inputs)[0][at]))

    def _padded(self, rows: Sequence[Encoded]) -> dict[str, Any]:
        width = max(len(row.ids) for row in rows)

        def stack(lines: list[tuple[int, ...]], pad: int = 0) -> Tensor:
            padded = [line + (pad,) * (width - len(line)) for line in lines]
            return torch.tensor(padded, device=self._device)

        inputs: dict[str, Any] = {
            "input_ids": stack([row.ids for row in rows], self._pad),
            "attention_mask": stack([(1,) * len(row.ids) for row in rows]),
        }
        if rows[0].segments and getattr(self._base.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = stack([row.segments for row in rows])
        if self._base.is_causal:
            inputs["use_cache"] = False
        return inputs

    def _implicit(self, rows: Sequence[Encoded], inputs: dict[str, Any], beta: float) -> Tensor:
        def logprob(model: Any) -> Tensor:
            logits, ids = model(**inputs).logits, inputs["input_ids"]
            written = [torch.tensor(row.written(), device=self._device) for row in rows]
            return torch.stack(
                [
                    token_logprobs(line[own - 1], tokens[own]).sum()
                    for line, tokens, own in zip(logits, ids, written, strict=True)
                ]
            )

        with torch.no_grad(), self._untrained() as reference:
            before = logprob(reference)
        return implicit_reward(logprob(self.model), before, beta)

    @contextmanager
    def _untrained(self) -> Iterator[Any]:
        if self._adapted is None:
            yield self._reference
        else:
            with self._adapted.disable_adapter():
                yield self.model

    def save(self, folder: Path) -> None:
        """Save the model with any adapters merged in, after which it cannot be trained further."""
        model = self._adapted.merge_and_unload() if self._adapted else self.model
        if model.config.get_text_config().pad_token_id is None and not self.declaration.beta:
            model.config.get_text_config().pad_token_id = self._base.tokenizer.pad_token_id
        model.save_pretrained(folder)
        self._base.tokenizer.save_pretrained(folder)
        write_declaration(folder, self.declaration)


def _load(base: Checkpoint, declaration: Declaration) -> tuple[Any, list[nn.Parameter]]:
    """The model, and those of its weights that the base did not have."""
    config = copy.deepcopy(base.config)
    vars(config).pop("auto_map", None)
    kind: Any = transformers.AutoModelForCausalLM
    if not declaration.beta:
        names = ["wrong", "good"] if declaration.readout == "softmax" else ["good"]
        config.id2label = dict(enumerate(names))
        config.label2id = {name: index for index, name in enumerate(names)}
        config.problem_type = None
        if base.is_causal:  # the stock head adds dropout to a model that was trained without any
            config.classifier_dropout = 0.0
        kind = _classifier(base, declaration)
    with base.reading("its weights"):
        model, report = kind.from_pretrained(
            base.folder,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            weights_only=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    absent = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    inner = f"{model.base_model_prefix}."
    lacking = {k for k in absent if declaration.beta or (k.startswith(inner) and "pooler" not in k)}
    if lacking:
        raise UsageError(
            f"{setting('base', base.name)} lacks weights that it needs, such as {min(lacking)}"
        )
    new = {name: weight for name, weight in model.named_parameters() if name in absent}
    with torch.no_grad():
        for weight in new.values():
            if weight.ndim == 2 and len(weight) <= 2:  # start undecided, not confidently random
                weight.mul_(_NEW_HEAD_SCALE)
    if declaration.beta:  # dropout would show up as a log-ratio against the reference
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
    return model, list(new.values())


def _classifier(base: Checkpoint, declaration: Declaration) -> Any:
    """The model's class. A sequence head can read any token, where there is no token classifier."""
    family = base.config.model_type
    if declaration.scope == "step" and family in known.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES:
        return transformers.AutoModelForTokenClassification
    if family in known.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES:
        return transformers.AutoModelForSequenceClassification
    raise UsageError(
        f"{setting('base', base.name)}: transformers has no classifier of the type {family}, so "
        "it could not load the result; choose another base"
        + f", or {setting('objective', 'implicit')}"
        * base.is_causal
    )


def _hash_of_weights(model: Any) -> str:
    """A hash of a sample of each tensor, which is enough to notice that a base was replaced."""
    digest = hashlib.sha256()
    for name, weight in model.base_model.named_parameters():
        if "pooler" not in name:  # it may be new, and so depend on the seed
            digest.update(weight.detach().flatten()[:: weight.numel() // 256 + 1].numpy().tobytes())
    return digest.hexdigest()[:16]


def _freeze(model: Any, count: int) -> None:
    """Freeze the embeddings and the first `count` layers."""
    depth = model.config.get_text_config().num_hidden_layers
    stacks = [m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth]
    if not stacks or count > depth:
        most = depth if stacks else 0
        raise UsageError(f"{setting('freeze_layers')} can be at most {most} for this base")
    stacks[0][:count].requires_grad_(False)
    for name, module in model.base_model.named_modules():
        if isinstance(module, nn.Embedding) or name == "embeddings":
            module.requires_grad_(False)


def _adapt(model: Any, rank: int, *, trains_head: bool) -> Any:
    """Put LoRA on each linear layer of the backbone that is not frozen. `model` itself changes."""
    from peft import LoraConfig, get_peft_model

    inner = f"{model.base_model_prefix}."
    layers = {
        name: module
        for name, module in model.named_modules()
        if name.startswith(inner) and "pooler" not in name
        if isinstance(module, nn.Linear | Conv1D) and module.weight.requires_grad
    }
    if not layers:
        raise UsageError(
            f"{setting('lora')} has no layer left to adapt; lower {setting('freeze_layers')}"
        )
    head = [weight for name, weight in model.named_parameters() if not name.startswith(inner)]
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=list(layers),
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
    )
    adapted = get_peft_model(model, config)
    for weight in head if trains_head else ():
        weight.requires_grad_(True)
    return adapted
