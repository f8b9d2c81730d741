"""Short ways to call the mock server, and a real llama-server with SmolLM2 on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from misstep.core.language import Prompt
from misstep.core.trace import Message
from misstep.models.language import ModelOptions
from misstep.models.loader import open_model

TOOLS = Path(__file__).parents[2] / ".tools"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
INSTALL = "micromamba create -p ./.tools/llama -c conda-forge 'llama.cpp=*=cpu*'"
SHAPE = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "layer_norm_rms_eps": "rms_norm_eps",
    "rope_freq_base": "rope_theta",
}


@pytest.fixture
def prompt():
    def build(text="Count.", *, system=None, **fields):
        turns = [Message("system", system)] if system else []
        return Prompt(messages=(*turns, Message("user", text)), **{"max_tokens": 50} | fields)

    return build


@pytest.fixture
def remote(language_server, tmp_path):
    def build(name="mock", **options):
        return open_model(name, ModelOptions(**{"url": language_server.url} | options), tmp_path)

    return build


@pytest.fixture
def ask(remote, prompt):
    """One reply from a model with default options."""
    return lambda *text, **fields: remote().complete([prompt(*text, **fields)])[0]


def write_gguf(folder, target):
    """A Llama checkpoint with SmolLM's tokenizer, in 8 bits."""
    import gguf
    import numpy as np
    from safetensors import safe_open

    config = json.loads((folder / "config.json").read_text())
    out = gguf.GGUFWriter(target, "llama")
    for field, key in SHAPE.items():
        getattr(out, f"add_{field}")(config[key])

    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    spelling = {id_: text for text, id_ in tokenizer["model"]["vocab"].items()}
    out.add_token_list([spelling[id_] for id_ in range(len(spelling))])
    kinds = [gguf.TokenType.NORMAL] * len(spelling)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    out.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out, quiet=True)

    # llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves.
    width = config["hidden_size"] // config["num_attention_heads"]
    neighbours = np.arange(width).reshape(2, -1).T.ravel()
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(folder / "model.safetensors", "pt") as tensors:
        for key in list(tensors.keys()):
            name = names.get_name(key.removesuffix(".weight"))
            values = tensors.get_tensor(key).float().numpy()
            if name.endswith(("attn_q", "attn_k")):
                values = values[np.add.outer(range(0, len(values), width), neighbours).ravel()]
            kind = gguf.GGMLQuantizationType["Q8_0" if values.ndim > 1 else "F32"]
            out.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


@pytest.fixture(scope="session")
def smollm():
    """The folder with its tokenizer and weights."""
    from huggingface_hub import hf_hub_download

    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    return {Path(hf_hub_download(SMOLLM, name)).parent for name in names}.pop()


@pytest.fixture(scope="module")
def llama_url(request, tmp_path_factory):
    program = shutil.which("llama-server") or shutil.which(TOOLS / "llama/bin/llama-server")
    if program is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"llama-server is missing: {INSTALL}")
    model = TOOLS / "smollm2-135m-instruct.gguf"
    if not model.exists():
        TOOLS.mkdir(exist_ok=True)
        partial = TOOLS / f"{os.getpid()}.partial"
        write_gguf(request.getfixturevalue("smollm"), partial)
        partial.replace(model)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("llama") / "log"
    flags = f"--host 127.0.0.1 --port {port} -c 2048 -np 2 -t 1 --offline --no-webui".split()
    with (
        log.open("w") as output,
        subprocess.Popen([program, "-m", model, *flags], stdout=output, stderr=output) as server,
    ):
        try:
            for _ in range(1200):
                if server.poll() is not None or is_up(url):
                    break
                time.sleep(0.1)
            assert server.poll() is None and is_up(url), log.read_text()
            yield url
        finally:
            server.kill()


def is_up(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
