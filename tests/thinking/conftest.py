"""Real chat templates, as TRL ships them, and what each family's model writes after one."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

TEMPLATES = Path(find_spec("trl").origin).parent / "chat_templates"
HARMONY = ("<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>")


@dataclass(frozen=True)
class Family:
    name: str
    opening: str
    """What the model itself writes before it thinks."""
    closing: str
    special: tuple[str, ...] = ()
    """The markers that decoding drops by default."""

    @property
    def template(self):
        return (TEMPLATES / f"{self.name}.jinja").read_text(encoding="utf-8")

    def render(self, turns, **options):
        from transformers.utils.chat_template_utils import render_jinja_template

        options = {"add_generation_prompt": True, "bos_token": "", "eos_token": "</s>"} | options
        return render_jinja_template([turns], chat_template=self.template, **options)[0][0]

    def writes(self, thinking, reply=None):
        return self.opening + thinking + ("" if reply is None else self.closing + reply)


FAMILIES = [
    Family("qwen3", "<think>\n", "\n</think>\n\n"),
    Family("qwen3_5_think", "", "\n</think>\n\n"),
    Family("deepseek_r1_distill", "", "\n</think>\n\n"),
    Family("glm4_7", "", "</think>"),
    Family("mistral_medium_3_5", "[THINK]", "[/THINK]", ("[THINK]", "[/THINK]")),
    Family("gemma4_v5", "<|channel>thought\n", "\n<channel|>", ("<|channel>", "<channel|>")),
    Family(
        "gptoss",
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        HARMONY,
    ),
]


@pytest.fixture(params=FAMILIES, ids=lambda family: family.name)
def family(request):
    return request.param


@pytest.fixture
def templates():
    return [Family(path.stem, "", "") for path in sorted(TEMPLATES.glob("*.jinja"))]


@pytest.fixture
def tokenizer(family):
    """One token a byte, with the family's template and markers."""
    import transformers as hf
    from tokenizers import pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    made = hf.GPT2Tokenizer(vocab={token: i for i, token in enumerate(alphabet)}, merges=[])
    made.add_tokens(list(family.special), special_tokens=True)
    made.add_tokens(["<think>", "</think>"])
    made.add_special_tokens({"pad_token": "<pad>"})
    made.chat_template = family.template
    return made


@pytest.fixture
def model(tokenizer):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = hf.LlamaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=1, eos_token_id=tokenizer.eos_token_id, **sizes
    )
    return hf.LlamaForCausalLM(config)
