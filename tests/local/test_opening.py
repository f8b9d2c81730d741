import json
import os
import shutil
from dataclasses import replace

import pytest

from misstep.core.errors import UsageError
from misstep.core.language import Prompt
from misstep.core.trace import Message
from misstep.models import local
from misstep.models.language import ModelOptions
from misstep.models.loader import open_model

ASK = Prompt(messages=(Message("user", "b"),), max_tokens=2)


@pytest.fixture
def copy(tiny, tmp_path):
    return replace(tiny(), folder=shutil.copytree(tiny().folder, tmp_path / "copy"))


def test_the_weights_are_not_read_before_the_first_call(copy):
    (copy.folder / "model.safetensors").write_bytes(b"damaged")
    model = open_model("copy", ModelOptions(), copy.folder.parent)
    assert model.complete([]) == []
    with pytest.raises(UsageError, match="cannot load its weights"):
        model.complete([ASK])


def test_a_model_that_is_open_is_shared_unless_a_setting_differs(tiny):
    model = tiny().open()
    assert tiny().open(cache="replies") is model
    assert tiny().open(dtype="bf16") is not model
    assert tiny().open(batch_size=3).batch_size == 3


def test_the_identity_changes_with_what_decides_replies_and_only_that(tiny, copy):
    first = json.dumps(copy.open().identity)
    assert json.dumps(tiny().open(batch_size=2, cache_mb=1).identity) == first
    seen = {first, json.dumps(copy.open(dtype="bf16").identity)}
    os.utime(copy.folder / "model.safetensors", ns=(0, 0))
    seen.add(json.dumps(copy.open().identity))
    for name, text in (("generation_config.json", "{}"), ("chat_template.jinja", "a")):
        (copy.folder / name).write_text(text)
        seen.add(json.dumps(copy.open().identity))
    assert len(seen) == 5


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"architectures": ["LlamaForTokenClassification"]}, "does not write text"),
        ({"model_type": "bert", "architectures": ["BertModel"]}, "does not write text"),
    ],
)
def test_a_model_that_cannot_write_is_refused_at_once(copy, change, words):
    path = copy.folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UsageError, match=words):
        copy.open()


def test_a_wrong_name_or_a_missing_extra_is_refused_at_once(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="there is no folder"):
        open_model("./no/such/model", ModelOptions(), tmp_path)
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"any,url=URL.*needs torch and transformers: .*pip inst"):
        open_model("any", ModelOptions(), tmp_path)
