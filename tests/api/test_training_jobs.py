"""`misstep.train`, `misstep.rl` and `misstep.flywheel`, on a tiny random model."""

import json
import logging
import random
import signal
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import misstep as api
from misstep import MisstepError
from misstep.training.prm.loop import Learner

ADDER = Path(__file__).parents[1] / "release/samples/0.1/adder"
ROWS = [
    {"prompt": f"Add {a} and 1?", "completions": [f"{a} + 1 = {a + n}"], "labels": [n == 1]}
    for a in range(6)
    for n in (1, 3)
]
QUICK = {"base": ADDER, "updates": 2, "dtype": "fp32", "device": "cpu", "validation": 0.3}
RECIPE = f"""format_version = 1
search = {{method = "best-of-n", n = 3}}
label.method = "scorer"
train = {{updates = 1, validation = 0}}
flywheel.rounds = 1
[rl]
model = {json.dumps(str(ADDER))}
problems = "sums.jsonl"
held_out = "held-out.jsonl"
system = ""
split = "line"
algorithm = "ppo"
updates = 1
problems_per_update = 2
group_size = 2
max_tokens = 14
dtype = "float32"
device = "cpu"
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    monkeypatch.setattr("misstep.core.stats.RESAMPLES", 20)
    sums = [{"problem": f"Add {a} and 1?", "answer": str(a + 1)} for a in range(5)]
    for name, rows in ("in", ROWS), ("sums", sums[:3]), ("held-out", sums[3:]):
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("recipe.toml").write_text(RECIPE)


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


def stored(name):
    return json.loads(Path(name).read_bytes())


def test_train_equals_the_command_from_any_input(misstep):
    flags = "--updates 2 --dtype fp32 --device cpu --validation 0.3 -o command"
    misstep(["train", "in.jsonl", "--base", str(ADDER), *flags.split()])
    result = api.train("in.jsonl", output="path", **QUICK)
    assert result.to_dict() == stored("command/training.json") == stored("path/training.json")
    assert (result.objective, result.updates, len(result.log)) == ("hard", 2, 2)
    assert result.metrics.loss == result.log[result.kept_update - 1]["validation"]["loss"]
    for source in ROWS, pd.DataFrame(ROWS), datasets.Dataset.from_list(ROWS):
        result = api.train(source, output="rows", **QUICK)
        assert weights("rows") == weights("command")
        assert "misstep-" not in Path("rows/README.md").read_text()


def test_a_trained_model_scores_from_any_folder(monkeypatch):
    result = api.train(ROWS, output="lr=1,seed=2", **QUICK | {"validation": 0})
    assert result.metrics is None and "scorer='prm:lr=1,seed=2'" in repr(result)
    monkeypatch.chdir(result.output)
    assert 0 < api.score("Add 1 and 1?", ["1 + 1 = 2"], scorer=result.scorer).score < 1


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (ROWS, {"lr": 1}, "unknown setting `lr`"),
        (ROWS, {"epochs": 0}, "`epochs` must be a whole number from 1"),
        (ROWS, {"max_length": 999}, "`max_length` is over the base's context"),
        (ROWS, {"objective": "step-pairs", "neutral": "x"}, "unknown `neutral` 'x'"),
        ([ROWS[0] | {"labels": [0.4]}], {"objective": "hard"}, "row 1: .* objective='hard' would"),
        ([*ROWS, {"prompt": "a"}], {}, "the first at row 13; .* skip_bad_rows=True"),
    ],
)
def test_errors_name_keywords_and_leave_nothing(rows, settings, message):
    with pytest.raises(MisstepError, match=message) as raised:
        api.train(rows, output="out", **QUICK | settings)
    assert "--" not in str(raised.value) and not list(Path().glob("*out.[!j]*"))


def test_an_interrupted_call_resumes_only_with_its_settings(monkeypatch):
    def interrupted(self, batch, number, rate, update=Learner.update):
        if number:
            raise KeyboardInterrupt
        return update(self, batch, number, rate)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as raised:
        patch.setattr(Learner, "update", interrupted)
        api.train(ROWS, output="out", **QUICK)
    assert "resume=True goes on" in raised.value.__notes__[0]
    with pytest.raises(MisstepError, match=r"another `seed` \(0\)"):
        api.train(ROWS, output="out", resume=True, seed=1, **QUICK)
    api.train(ROWS, output="out", resume=True, **QUICK)
    api.train(ROWS, output="unbroken", **QUICK)
    assert weights("out") == weights("unbroken")


def process_state():
    loggers = [logging.getLogger(name) for name in ("", "misstep", "misstep.reading")]
    return {
        "seeds": [random.getstate(), np.random.get_state()[1].tolist()],
        "torch": [torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()],
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "logging": [(log.level, log.disabled, list(log.handlers)) for log in loggers],
        "transformers": transformers.logging.get_verbosity(),
        "bars": transformers.logging.is_progress_bar_enabled(),
    }


@pytest.mark.parametrize(
    "job",
    [
        lambda: api.train(ROWS, output="out", lora=2, **QUICK),
        lambda: api.rl("recipe.toml"),
        lambda: api.flywheel("recipe.toml"),
    ],
    ids=["train", "rl", "flywheel"],
)
def test_a_job_leaves_the_process_as_it_was_and_prints_nothing(job, capsys):
    with torch.no_grad():  # as a notebook that has only run models so far may have it
        before = process_state()
        assert job().output.is_dir()
        assert process_state() == before
    assert not capsys.readouterr().out


def test_rl_equals_the_command(misstep):
    Path("recipe.toml").write_text(RECIPE + "goal = 1.0\n")
    most = api.rl("recipe.toml", dry_run=True)
    assert (most.calls, most.generated_tokens) == (8, 8 * 14) and not Path("recipe-run").exists()
    said = misstep("rl recipe.toml -o command").stdout
    result = api.rl("recipe.toml")
    assert result.model == Path("recipe-run/model")
    assert weights(result.model) == weights("command/model")
    assert said.replace("command", "recipe-run").endswith(f"{result!r}\n")
    assert result.log == list(
        map(json.loads, Path("recipe-run/log.jsonl").read_text().splitlines())
    )
    assert result.held_out_accuracy == result.log[-1]["held_out_accuracy"]
    assert (result.updates, result.rollouts, result.spent.calls) == (1, 4, 8)
    assert json.loads(json.dumps(result.to_dict()))["reached_goal"] is False
    with pytest.raises(MisstepError, match="holds a run; add resume=True"):
        api.rl("recipe.toml")


def test_a_recipes_problems_may_have_any_encoding():
    Path("sums.jsonl").write_bytes('{"problem": "一加一", "answer": "2"}'.encode("gbk"))
    Path("recipe.toml").write_text(RECIPE + 'encoding = "utf-8"\n')
    with pytest.raises(MisstepError, match=r"sums\.jsonl.*rl\.encoding"):
        api.rl("recipe.toml", dry_run=True)
    Path("recipe.toml").write_text(RECIPE + 'encoding = "gbk"\n')
    assert api.rl("recipe.toml", dry_run=True).calls == 8


def test_flywheel_equals_the_command_and_its_models_can_be_used(misstep):
    said = misstep("flywheel recipe.toml -o command").stdout
    result = api.flywheel("recipe.toml", output="run")
    assert result.to_dict() == stored("command/results.json") == stored("run/results.json")
    assert said.replace("command", "run").split()[-40:] == repr(result).split()[-40:]
    assert result._repr_html_().count("<table") == 2
    start, first = result.rounds
    assert start.search_accuracy is start.replaced is None and first.replaced is not None
    assert first.policy_accuracy == result.to_dict()["rounds"][1]["policy"]["accuracy"]["value"]
    sampling = {"system": "", "separator": "\n", "max_tokens": 14, "method": "best-of-n", "n": 2}
    solved = api.solve("held-out.jsonl", policy=result.policy, scorer=result.scorer, **sampling)
    assert len(solved.rows) == 2
    with pytest.raises(MisstepError, match="another `limit`"):
        api.flywheel("recipe.toml", output="run", resume=True, limit=1)


def test_a_flywheel_refuses_a_launcher_before_any_work(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(MisstepError, match="runs in one process"):
        api.flywheel("recipe.toml")
    assert not Path("recipe-run").exists()
