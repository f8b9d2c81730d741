"""Loading and running sentence models, on tiny random checkpoints."""

import json
import string

import numpy as np
import pytest
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from misstep.core.errors import ModelError, UsageError
from misstep.models.sentences import open_embeddings, open_inference
from misstep.scorers.specs import load_scorer

NLI = ["contradiction", "neutral", "entailment"]
PAIR = ("a cat", "a dog")


def save_encoder(folder, files=()):
    letters = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    transformers.BertTokenizer(vocab={v: i for i, v in enumerate(letters)}).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 18}
    config = transformers.BertConfig(
        vocab_size=31, num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    torch.manual_seed(0)
    model = transformers.BertModel(config, add_pooling_layer=False).eval()
    model.save_pretrained(folder)
    for name, content in dict(files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return model


def save_bart(folder, labels=NLI):
    symbols = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    tokenizer = transformers.BartTokenizer(vocab={v: i for i, v in enumerate(symbols)}, merges=[])
    tokenizer.save_pretrained(folder)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    config = transformers.BartConfig(
        vocab_size=len(symbols),
        d_model=8,
        init_std=0.5,
        max_position_embeddings=30,
        id2label=dict(enumerate(labels)),
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
    )
    torch.manual_seed(0)
    model = transformers.BartForSequenceClassification(config).eval()
    model.save_pretrained(folder)
    return model(**tokenizer(*PAIR, return_tensors="pt")).logits.softmax(1)[0].tolist()


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        (None, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.amax(0)),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": "weightedmean"}, lambda states: torch.arange(1.0, 6) @ states),
        (
            {"pooling_mode": ["cls", "mean_sqrt_len_tokens"]},
            lambda states: torch.cat([states[0], states.sum(0) / 5**0.5]),
        ),
    ],
)
def test_pools_as_the_folder_says(tmp_path, settings, pool):
    model = save_encoder(tmp_path, {"1_Pooling/config.json": settings} if settings else {})
    expected = pool(model(torch.tensor([[2, 5, 6, 7, 3]])).last_hidden_state[0]).detach()
    found = open_embeddings(str(tmp_path), tmp_path).embed(["a b c", "a b c d e f"])[0]
    assert found == pytest.approx((expected / expected.norm()).numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"modules.json": [{"type": "models.Dense", "path": "2"}]},
            "Dense module is not supported",
        ),
        ({"modules.json": [{"type": "models.Pooling", "path": "p"}]}, "p/config.json is missing"),
        ({"1_Pooling/config.json": {"pooling_mode": "median"}}, "must be one of cls, max"),
        ({"modules.json": 3}, "cannot load its pooling settings"),
    ],
)
def test_refuses_pooling_that_it_cannot_honour(tmp_path, files, message):
    save_encoder(tmp_path, files)
    with pytest.raises(UsageError, match=message):
        open_embeddings(str(tmp_path), tmp_path)


def test_the_end_of_a_long_text_counts(tmp_path):
    save_encoder(tmp_path)
    one, other = open_embeddings(str(tmp_path), tmp_path).embed(["a " * 40 + end for end in "bc"])
    assert not np.allclose(one, other)


def test_the_hub_model_comes_with_its_pooling(minilm):
    assert any(file.parent.name == "1_Pooling" for file in minilm.files)


@pytest.mark.parametrize("labels", [NLI, ["ENTAILMENT", "CONTRADICTION", "NEUTRAL"]])
def test_reads_the_order_of_labels_from_the_config(tmp_path, labels):
    chances = dict(zip(map(str.lower, labels), save_bart(tmp_path, labels), strict=True))
    model = open_inference(str(tmp_path), tmp_path, dtype="float32")
    found, marked, long = model.relate([PAIR, ("</s>", "\ud800 dogs"), ("a" * 30, "b")])
    assert found == pytest.approx((chances["entailment"], chances["contradiction"]), abs=1e-5)
    assert marked is not None and long is None


def test_refuses_a_classifier_of_something_else(tmp_path):
    save_bart(tmp_path, ["good", "bad"])
    with pytest.raises(UsageError, match=r"no inference model.*but has good, bad"):
        load_scorer([f"contradiction,model={tmp_path}"])


def test_scorers_share_their_models_until_one_is_saved_again(tmp_path):
    save_bart(tmp_path / "nli")
    save_encoder(tmp_path / "small")
    options = f"model={tmp_path / 'nli'},embeddings={tmp_path / 'small'}"
    hops, other = (load_scorer([f"{kind},{options}"]).scorer for kind in ("hops", "contradiction"))
    coherence = load_scorer([f"coherence,model={tmp_path / 'small'}"]).scorer
    assert hops.inference is other.inference and hops.embeddings is coherence.embeddings
    assert hops.info.name == f"hops,{options}"
    save_bart(tmp_path / "nli", NLI[::-1])
    assert load_scorer([f"hops,{options}"]).scorer.inference is not hops.inference


def test_runs_each_text_once_and_halves_a_batch_that_does_not_fit(tmp_path, monkeypatch):
    save_encoder(tmp_path)
    model, sizes, forward = (
        open_embeddings(str(tmp_path), tmp_path),
        [],
        transformers.BertModel.forward,
    )

    def cramped(self, input_ids, **others):
        sizes.append(len(input_ids))
        if input_ids.numel() > 8:
            raise RuntimeError("CUDA out of memory")
        return forward(self, input_ids, **others)

    monkeypatch.setattr(transformers.BertModel, "forward", cramped)
    first = model.embed(["a", "b", "a", "c", "d"])
    assert (model.embed(["d", "a"]) == first[[4, 0]]).all()
    assert sizes == [4, 2, 2]
    with pytest.raises(ModelError, match="out of memory"):
        model.embed(["a " * 10])
