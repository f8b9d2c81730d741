"""Tiny random language models, and what stock transformers writes with them."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import pytest
import torch
import transformers as hf
from tokenizers import pre_tokenizers

from misstep.models.language import ModelOptions
from misstep.models.local import open_local

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
NO_SYSTEM = (
    "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no system role') }}"
    "{% elif m.role == 'user' %}[{{ m.content }}]{% else %}{{ m.content }}</s>{% endif %}"
    "{% endfor %}"
)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 400,
    "initializer_range": 0.3,  # large enough for one wrong key or position to change a reply
    "tie_word_embeddings": False,
    **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id")),
}
GROUPED = {"num_key_value_heads": 2}
EXPERTS = GROUPED | {"num_experts_per_tok": 2}
DYNAMIC = {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0}
VARIANTS = {
    **dict.fromkeys(("llama", "mistral", "qwen2", "phi3", "olmo2", "smollm3"), GROUPED),
    **dict.fromkeys(("qwen3", "gemma", "gemma2"), GROUPED | {"head_dim": 16}),
    "gemma3_text": GROUPED | {"head_dim": 8, "final_logit_softcapping": 3.0},
    "granite": GROUPED | {"attention_multiplier": 0.1, "logits_scaling": 4.0},
    "mixtral": EXPERTS | {"num_local_experts": 3},
    "qwen3_moe": EXPERTS | {"num_experts": 3, "moe_intermediate_size": 16},
    "llama:wide": GROUPED | {"hidden_size": 128, "intermediate_size": 256, "mlp_bias": True},
    "llama:dynamic": GROUPED | {"rope_parameters": DYNAMIC},
    "mistral:window": GROUPED | {"sliding_window": 12},
    "falcon": {"alibi": True},
    "mamba": {"state_size": 4},
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention"]},
}


def byte_tokenizer():
    """GPT-2's way of splitting: a blank line is one token at the end, and two before a word."""
    merges = [("Ċ", "Ċ"), ("Ġ", "a"), ("Ġ", "A"), ("Ġ", "b"), ("e", "g"), ("eg", "g"), ("!", "?")]
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = hf.GPT2Tokenizer(vocab={t: i for i, t in enumerate(tokens)}, merges=merges)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.chat_template = CHATML
    return tokenizer


def piece_tokenizer():
    merges = [("▁", "a"), ("▁", "b"), ("▁", "A")]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += [*"▁abA", *map("".join, merges)]
    vocab = {token: index for index, token in enumerate(tokens)}
    tokenizer = hf.LlamaTokenizer(vocab=vocab, merges=merges, add_bos_token=True)
    tokenizer.chat_template = NO_SYSTEM
    return tokenizer


@dataclass
class Tiny:
    folder: Path
    model: object
    tokenizer: object

    def open(self, **options):
        options = ModelOptions(**{"device": "cpu", "dtype": "float32"} | options)
        return open_local(self.folder.name, options, self.folder.parent)[0]

    def ids(self, prompt):
        chat = [{"role": turn.role, "content": turn.text} for turn in prompt.messages]
        text = self.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        return self.tokenizer.encode(text + prompt.prefill, add_special_tokens=False)

    def greedy(self, prompt):
        """The text and the number of tokens from stock `generate`, on the prompt alone."""
        ids = torch.tensor([self.ids(prompt)])
        ends = self.tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|endoftext|>"])
        new = self.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=prompt.max_tokens,
            eos_token_id=ends,
        )[0, ids.shape[1] :].tolist()
        text = self.tokenizer.decode(new, skip_special_tokens=True)
        return text if new[-1] in ends else text.rstrip("\ufffd"), len(new)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the checkpoint `MODEL_TYPE` or `MODEL_TYPE:VARIANT`."""

    @cache
    def build(name="llama", pieces=False, template=True):
        tokenizer = piece_tokenizer() if pieces else byte_tokenizer()
        if not template:
            tokenizer.chat_template = None
        settings = SIZES | {"vocab_size": len(tokenizer)} | VARIANTS.get(name, {})
        torch.manual_seed(0)
        config = hf.AutoConfig.for_model(name.partition(":")[0], **settings)
        model = hf.AutoModelForCausalLM.from_config(config).eval()
        for key, weight in model.named_parameters():
            if key.endswith("bias"):
                weight.data.normal_(std=0.2)
        folder = tmp_path_factory.mktemp("model")
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return Tiny(folder, model, hf.AutoTokenizer.from_pretrained(folder))

    return build


@pytest.fixture
def watch():
    """Gives a function that starts a list of the ids in each forward pass of an open model."""
    hooks = []

    def watch(model, on_pass=lambda ids: None):
        passes = []

        def note(module, arguments):
            on_pass(arguments[0].flatten().tolist())
            passes.append(arguments[0].flatten().tolist())

        hooks.append(model._loaded().model.get_input_embeddings().register_forward_pre_hook(note))
        return passes

    yield watch
    for hook in hooks:
        hook.remove()


@pytest.fixture
def script():
    """Gives a function that makes an open model want these tokens next, one in each pass."""
    hooks = []

    def script(model, tokenizer, tokens):
        ids = iter(tokenizer.convert_tokens_to_ids(tokens))

        def favour(module, arguments, logits):
            logits[..., next(ids)] += 1000

        while hooks:
            hooks.pop().remove()
        hooks.append(model._loaded().model.get_output_embeddings().register_forward_hook(favour))

    yield script
    for hook in hooks:
        hook.remove()
