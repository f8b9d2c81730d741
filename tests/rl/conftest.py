import json
from pathlib import Path

import pytest

PIECES = [*"0123456789", " + ", " = ", "\n", "\\boxed{", "}", "Add ", " and ", "?", "notice that "]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


@pytest.fixture(scope="session")
def adder(tmp_path_factory):
    """A tiny model that knows the form of a solution, and gets about half of its sums right."""
    import random
    import re

    import torch
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    vocabulary = {piece: n for n, piece in enumerate([*PIECES, "<end>", "<unknown>"])}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="<unknown>"))
    backend.pre_tokenizer = pre_tokenizers.Split(
        Regex("|".join(map(re.escape, PIECES))), "isolated"
    )
    backend.decoder = decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token="<end>",
        unk_token="<unknown>",
        chat_template="{% for m in messages %}{{ m.content }}"
        "{{ eos_token if m.role == 'assistant' else '' }}{% endfor %}",
    )
    torch.manual_seed(0)
    config = GPT2Config(
        vocab_size=len(vocabulary),
        n_positions=64,
        n_embd=32,
        n_layer=1,
        n_head=2,
        bos_token_id=None,
        eos_token_id=vocabulary["<end>"],
    )
    model, rng = GPT2LMHeadModel(config).eval(), random.Random(0)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(150):
        sums = [(a, rng.choice([a + 1, a + 3])) for a in rng.choices(range(4), k=16)]
        texts = [f"Add {a} and 1?{a} + 1 = {c}\n\\boxed{{{c}}}<end>" for a, c in sums]
        ids = tokenizer(texts, return_tensors="pt")["input_ids"]
        optimiser.zero_grad()
        logits = model(ids[:, :-1]).logits[:, 4:]
        torch.nn.functional.cross_entropy(logits.mT, ids[:, 5:]).backward()
        optimiser.step()
    folder = tmp_path_factory.mktemp("adder")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def recipe(adder, tmp_path, monkeypatch):
    """Writes `recipe.toml` for the adder. `tables` go beside `[rl]`, and None drops a setting."""
    monkeypatch.chdir(tmp_path)
    rows = [{"problem": f"Add {a} and 1?", "answer": str(a + 1)} for a in range(4)]
    Path("sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def write(tables=None, **settings):
        usual = {
            "model": str(adder),
            "problems": "sums.jsonl",
            "system": "",
            "split": "line",
            "updates": 2,
            "problems_per_update": 4,
            "group_size": 4,
            "max_tokens": 14,
            "learning_rate": 1e-3,
            "batch_size": 16,
            "dtype": "float32",
            "device": "cpu",
        }
        table = {key: value for key, value in (usual | settings).items() if value is not None}
        whole = {"format_version": 1, "rl": table, **(tables or {})}
        Path("recipe.toml").write_text("\n".join(f"{k} = {toml(v)}" for k, v in whole.items()))
        return Path("recipe.toml")

    return write


@pytest.fixture
def run(recipe):
    """Runs a recipe into the folder `out`, and gives the log."""
    import misstep

    def start(tables=None, *, out="run", resume=False, **settings):
        return misstep.rl(recipe(tables, **settings), output=out, resume=resume).log

    return start
