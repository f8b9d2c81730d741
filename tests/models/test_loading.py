"""Finding, recognising and declaring checkpoints, and refusing those that would score at random."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file
from typer.testing import CliRunner

import misstep
from misstep import MisstepError
from misstep.app.cli.app import make_app
from misstep.core.errors import install_command
from misstep.models import checkpoint
from misstep.models.prm.declaration import Declaration, declare, read_declared, write_declaration
from misstep.scorers.prm import Prm
from misstep.scorers.specs import load_scorer

PROBLEM = "How many eggs?"
STEPS = ["Ann has 3 boxes of 4 eggs.", "So 3 * 4 = 13 eggs."]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scores(spec):
    return [step.score for step in misstep.score(PROBLEM, STEPS, scorer=spec).steps]


def expected(model):
    return pytest.approx(model.plain(PROBLEM, STEPS), abs=1e-5)


def refusal(spec):
    with pytest.raises(MisstepError) as caught:
        load_scorer([spec])
    return str(caught.value)


@pytest.mark.parametrize(
    ("kind", "weight"),
    [
        ("qwen", "score."),
        ("qwen", "score.2.weight"),
        ("qwen", "score.0.bias"),
        ("qwen", "model.layers.1.mlp.up_proj.weight"),
        ("skywork", "v_head."),
        ("skywork", "v_head.summary.bias"),
        ("shepherd", "lm_head."),
        ("eurus", "model.norm.weight"),
        ("trl", "score."),
        ("trl", "score.bias"),
        ("trl encoder", "classifier."),
        ("outcome", "score."),
        ("bert", "classifier."),
        ("bert", "bert.pooler."),
        ("roberta", "classifier.dense."),
    ],
)
def test_a_missing_weight_is_an_error(tiny, kind, weight):
    copy = tiny(kind).copy(Path(tiny(kind).folder.name))
    copy.edit_weights(lambda all: [all.pop(name) for name in list(all) if name.startswith(weight)])
    message = refusal(copy.spec())
    assert "missing from the weights" in message
    assert weight.removeprefix("model.") in message


def test_a_weight_of_another_shape_is_an_error(tiny):
    copy = tiny("bert").copy(Path("copy"))
    copy.edit_json("config.json", id2label={"0": "only"}, label2id={"only": 0})
    assert "classifier.bias has another shape" in refusal(copy.spec())


def test_a_head_with_more_layers_is_not_half_read(tiny):
    copy = tiny("qwen").copy(Path("copy"))
    copy.edit_weights(lambda weights: weights.update({"score.4.weight": torch.ones(2, 2)}))
    assert "cannot place score.4.weight" in refusal(copy.spec())


@pytest.mark.parametrize("name", ["model", "math-shepherd-mistral-7b-rl", "Eurus-2-7B-PRIME"])
def test_a_language_model_is_not_guessed_at(tiny, name):
    message = refusal(tiny("shepherd").copy(Path(name)).spec())
    assert all(words in message for words in ("unknown layout", "layout=NAME", "misstep.json"))


@pytest.mark.parametrize("how", ["option", "file", "config", "tokenizer"])
def test_declaring_a_layout(tiny, how):
    copy = tiny("shepherd").copy(Path("my-prm" if how == "tokenizer" else "model"))
    if how == "file":
        declared = '\ufeff{"format_version": 1, "layout": "math-shepherd"}'
        Path("model/misstep.json").write_text(declared, encoding="utf-8")
    if how == "config":
        copy.edit_json("config.json", _name_or_path="peiyi9979/math-shepherd-mistral-7b-prm")
    assert scores(copy.spec(*["layout=math-shepherd"] * (how == "option"))) == expected(copy)


def test_declaring_a_head_by_name(tiny):
    copy = tiny("trl").copy(Path("copy"))
    copy.edit_json("config.json", architectures=["Mine"])
    copy.edit_weights(
        lambda w: w.update({f"r.{k}": w.pop(f"score.{k}") for k in ("weight", "bias")})
    )
    assert "missing from the weights" in refusal(copy.spec("layout=trl"))
    assert scores(copy.spec("layout=trl", "head=r")) == expected(copy)


@pytest.mark.parametrize("kind", ["qwen", "skywork"])
def test_a_head_is_known_by_its_weights_under_another_architecture(tiny, kind):
    copy = tiny(kind).copy(Path("copy"))
    changes = {"architectures": ["Qwen2ForRewardModel"], "attn_implementation": "flash_attention_2"}
    copy.edit_json("config.json", **changes)
    assert scores(copy.spec()) == expected(copy)


@pytest.mark.parametrize("names", [("correct", "incorrect"), ("no_error", "ERROR")])
def test_the_labels_say_which_class_is_good(tiny, names):
    copy = tiny("trl").copy(Path("copy"))
    copy.edit_json("config.json", id2label=dict(enumerate(names)))
    assert [1 - score for score in scores(copy.spec())] == expected(copy)
    assert scores(copy.spec("good_class=1")) == expected(copy)


def test_a_declaration_reads_back_as_it_was_written(tmp_path):
    written = Declaration(readout="log-ratio", meaning="value", beta=0.05, reference="a/b")
    write_declaration(tmp_path, written)
    assert declare(read_declared(tmp_path), "it") == written


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("{", "cannot be read as JSON"),
        ("[]", "must hold a JSON object"),
        ('{"layout": "trl"}', "format_version is missing"),
        ('{"format_version": 2}', "2 is not known"),
        ('{"format_version": 1, "seperator": ""}', "unknown key 'seperator'"),
        ('{"format_version": 1, "layout": ["trl"]}', "layout: must be a valid string"),
        ('{"format_version": 1, "max_tokens": 0}', "max_tokens: must be greater"),
    ],
)
def test_a_wrong_declaration(tiny, text, complaint):
    copy = tiny("trl").copy(Path("copy"))
    Path("copy/misstep.json").write_text(text)
    assert complaint in refusal(copy.spec())


@pytest.mark.parametrize(
    ("kind", "option", "complaint"),
    [
        ("trl", "layout=nope", "use one of misstep, trl, qwen"),
        ("trl", "colour=red", "colour: unknown key"),
        ("trl", "path=x", "path is not an option"),
        ("trl", "scope=step,scope=trace", "scope is given twice"),
        ("trl", "device=abacus", "no device 'abacus'"),
        ("trl", "dtype=int3", "unknown precision"),
        ("trl", "batch-tokens=0", "batch_tokens: must be greater"),
        ("trl", "readout=sigmoid", "a head with 2 outputs"),
        ("trl", "good_class=2", "a head with 2 outputs"),
        ("trl", "beta=1", "go with log-ratio"),
        ("trl", "retries=1", "goes with the url"),
        ("own", "layout=qwen", "<extra_0> is not a token"),
        ("shepherd", "layout=rlhflow", "needs a chat template"),
        ("shepherd", "bad_token=+", "must be two tokens"),
        ("bert", "scope=step", "marks no steps"),
        ("eurus", "meaning=validity", "no probability"),
        ("eurus", "reference=./absent", "name it with the option reference"),
    ],
)
def test_a_wrong_option(tiny, kind, option, complaint):
    assert complaint in refusal(tiny(kind).spec(option))


@pytest.mark.parametrize(
    ("pattern", "complaint"),
    [("config.json", "no config.json"), ("token*", "no tokenizer"), ("model.*", "no weights")],
)
def test_a_missing_file(tiny, pattern, complaint):
    copy = tiny("trl").copy(Path("copy"))
    for file in copy.folder.glob(pattern):
        file.unlink()
    assert complaint in refusal(copy.spec())


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_file_that_was_cut_short(tiny, name):
    copy = tiny("trl").copy(Path("copy"))
    (copy.folder / name).write_bytes((copy.folder / name).read_bytes()[:200])
    assert "copy: cannot load" in refusal(copy.spec())


@pytest.mark.parametrize("spec", ["prm:./absent", "prm:absent", "prm:a/b/c", "prm:runs/absent"])
def test_a_mistyped_folder_is_not_sought_on_the_hub(spec, monkeypatch):
    def only_downloaded(name, *, local_files_only, **_):
        assert local_files_only
        raise FileNotFoundError(name)

    monkeypatch.setattr("huggingface_hub.snapshot_download", only_downloaded)
    Path("runs").mkdir()
    message = refusal(spec)
    assert "there is no folder" in message
    assert "hub" not in message


def test_a_hub_id_fetches_no_code(tiny, monkeypatch):
    asked = []

    def download(name, *, allow_patterns, local_files_only):
        asked.extend(allow_patterns)
        return tiny("qwen").folder

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert scores("prm:someone/tiny,dtype=fp32") == expected(tiny("qwen"))
    assert not any(Path("own.py").match(pattern) for pattern in asked)
    assert "generation_config.json" in asked  # it names the tokens at which a model stops writing


def test_an_architecture_that_needs_its_own_code_is_refused(tiny):
    copy = tiny("qwen").copy(Path("copy"))
    copy.edit_json("config.json", model_type="invented")
    assert "never runs" in refusal(copy.spec())


def test_a_tokenizers_own_code_is_not_run(tiny):
    copy = tiny("qwen").copy(Path("copy"))
    copy.edit_json("tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Slow", "own.Fast"]})
    assert scores(copy.spec()) == expected(copy)


@pytest.mark.parametrize("kind", ["qwen", "shepherd"])
@pytest.mark.parametrize(
    ("name", "shards"),
    [("model.safetensors", 2), ("pytorch_model.bin", 1), ("pytorch_model.bin", 2)],
)
def test_sharded_and_pickled_weights(tiny, kind, name, shards):
    from safetensors.torch import save_file

    copy = tiny(kind).copy(Path(tiny(kind).folder.name))
    weights = load_file(tiny(kind).folder / "model.safetensors")
    (copy.folder / "model.safetensors").unlink()
    stem, suffix = name.split(".")
    files = [name] if shards == 1 else [f"{stem}-0000{n}-of-00002.{suffix}" for n in (1, 2)]
    places = {key: files[i % shards] for i, key in enumerate(weights)}
    for file in files:
        save = torch.save if suffix == "bin" else save_file
        save({key: weights[key] for key in weights if places[key] == file}, copy.folder / file)
    if shards > 1:
        index = {"metadata": {}, "weight_map": places}
        (copy.folder / f"{name}.index.json").write_text(json.dumps(index))
    assert scores(copy.spec()) == expected(copy)
    (copy.folder / files[-1]).unlink()
    assert (files[-1] if shards > 1 else "no weights") in refusal(copy.spec())


def test_a_pickle_that_holds_code_is_refused(tiny):
    class Touches:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    copy = tiny("trl").copy(Path("copy"))
    Path("copy/model.safetensors").unlink()
    torch.save({"score.weight": Touches()}, "copy/pytorch_model.bin")
    assert "more than tensors" in refusal(copy.spec())
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Gemma2", {"final_logit_softcapping": 0.5, "head_dim": 8}),
        ("Granite", {"logits_scaling": 4.0}),
    ],
)
def test_a_language_models_own_scaling_and_tied_head_are_kept(tiny, kind, settings):
    copy = tiny("rlhflow").copy(Path("copy"))
    old = json.loads(Path("copy/config.json").read_text())
    sizes = {key: old[key] for key in old if key.startswith("num_") or key.endswith("_size")}
    config = getattr(transformers, f"{kind}Config")(
        **sizes, **settings, tie_word_embeddings=True, initializer_range=0.2
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained("copy")
    scorer = load_scorer([copy.spec("layout=rlhflow")]).scorer
    encoded = scorer.model.layout.encode(misstep.Trace(PROBLEM, tuple(map(misstep.Step, STEPS))))
    verdicts = scorer.model.layout.vocabulary.tokenizer.convert_tokens_to_ids(["-", "+"])
    logits = model(torch.tensor([encoded.ids])).logits[0, list(encoded.positions)]
    stock = logits[:, verdicts].softmax(-1)[:, 1].tolist()
    assert scores(scorer) == pytest.approx(stock, abs=1e-5)


def test_a_reference_with_another_vocabulary_is_refused(tiny):
    assert "other vocabularies" in refusal(
        tiny("eurus").spec(f"reference={tiny('shepherd').folder}")
    )


def test_a_model_is_loaded_once_and_again_when_it_changes(tiny):
    copy = tiny("trl").copy(Path("lr=1,seed=2"))
    first, second = (load_scorer([copy.spec()]).scorer.model for _ in range(2))
    assert first is second
    Path("lr=1,seed=2/misstep.json").write_text('{"format_version": 1, "good_class": 0}')
    assert [1 - score for score in scores(copy.spec())] == expected(copy)
    copy.edit_weights(lambda weights: [weights[f"score.{k}"].neg_() for k in ("weight", "bias")])
    assert scores(copy.spec()) == expected(copy)


def test_a_recipe_finds_the_model_and_its_reference_beside_it(tiny):
    tiny("eurus").copy(Path("here/model"))
    shutil.move("here/model/Qwen/Qwen2.5-Math-7B-Instruct", "here/base")
    part = 'kind = "prm"\npath = "model"\nreference = "base"\ndtype = "float32"\ncache_mb = 8'
    Path("here/recipe.toml").write_text(f"format_version = 1\n[scorer]\n{part}")
    assert scores("here/recipe.toml") == expected(tiny("eurus"))
    assert Path("here/base/model.safetensors").absolute() in load_scorer(["here/recipe.toml"]).files


def test_the_checks_veto_it(tiny):
    first, _ = tiny("qwen").plain(PROBLEM, STEPS)
    assert scores([tiny("qwen").spec(), "checks"]) == pytest.approx([first, 0], abs=1e-5)


@pytest.mark.parametrize("change", ["nothing", "weights", "option"])
def test_resume_notices_another_model(tiny, change, monkeypatch):
    copy = tiny("trl").copy(Path("copy"))
    rows = [json.dumps({"problem": PROBLEM, "steps": STEPS})] * 1100
    Path("in.jsonl").write_text("\n".join(rows))
    command = ["score", "in.jsonl", "-o", "out.jsonl", "--resume", "--scorer"]
    score, calls = Prm.score, []
    with monkeypatch.context() as patch:
        patch.setattr(Prm, "score", lambda *a: 1 / 0 if calls else calls.append(1) or score(*a))
        assert CliRunner().invoke(make_app(), [*command, copy.spec()]).exit_code == 2
    if change == "weights":
        copy.edit_weights(lambda weights: weights["score.bias"].add_(1))
    spec = copy.spec(*["separator=;"] * (change == "option"))
    result = CliRunner().invoke(make_app(), [*command, spec])
    if change == "nothing":
        last = json.loads(Path("out.jsonl").read_text().splitlines()[len(rows) - 1])
        assert [step["score"] for step in last["steps"]] == expected(copy)
    else:
        assert "another scorer" in " ".join(result.stderr.split())


def test_a_missing_extra_prints_its_install_command(monkeypatch):
    monkeypatch.setattr(checkpoint, "find_spec", lambda name: None)
    assert install_command("torch") in refusal("prm:anything")


def test_layouts_and_specs_import_no_torch():
    code = (
        "import sys, misstep.scorers.specs, misstep.scorers.prm; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
