"""`misstep rl` as it is typed: its recipe, its folder and its manual."""

import json
import re
import shutil
from pathlib import Path

import pytest

from misstep.data.outputs import try_lock
from misstep.training.rl.config import MAY_CHANGE, RLTable
from misstep.training.rl.job import RLRecipe
from misstep.training.rl.loop import PolicyLoop

MANUAL = (Path(__file__).parents[2] / "docs/reference/rl.md").read_text("utf-8")
COMMAND = "rl recipe.toml -o run"


def rows(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def contents(folder="run"):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_run_writes_what_its_manual_says(misstep, recipe):
    recipe(held_out="sums.jsonl", goal=1.0, algorithm="ppo", learning_rate=1e-9)
    result = misstep("rl recipe.toml")
    assert "4 held-out problems can also be trained on" in result.stderr
    first, last, spent, goal, wrote = result.stdout.splitlines()
    assert first.startswith("update 0/2  held out ") and last.startswith("update 2/2  reward ")
    assert spent.startswith("Spent: 40 calls")
    assert goal == "Did not reach the goal of 100.0% in 32 rollouts"
    assert "recipe-run" in wrote
    log, samples = rows("recipe-run/log.jsonl"), rows("recipe-run/samples.jsonl")
    assert [entry["rollouts"] for entry in log] == [0, 16, 32]
    files = [file.name for file in Path("recipe-run").glob("[!.]*")]
    keys = [field.alias or name for name, field in RLTable.model_fields.items()]
    assert len(files) == 6
    for name in *files, *keys, *log[-1], *samples[0]:
        assert f"`{name}`" in MANUAL
    assert (
        set(re.findall(r"`(\w+)`", re.search(r"may change (.*?)\.", MANUAL, re.S)[1])) == MAY_CHANGE
    )
    scored = misstep("score recipe-run/samples.jsonl -o -").stdout.splitlines()
    assert [json.loads(row)["correct"] for row in scored] == [row["outcome"] for row in samples]


def test_the_manuals_recipes_are_read(tmp_path):
    for text in re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL):
        (tmp_path / "recipe.toml").write_text(text)
        assert RLRecipe.read(tmp_path / "recipe.toml").method.table["rewards"]


def test_a_dry_run_checks_the_model_and_writes_nothing(misstep, recipe):
    recipe(held_out="sums.jsonl")
    assert "40 responses and 560 generated" in misstep(f"{COMMAND} --dry-run").stdout
    for settings, message in ({"model": "."}, "no config.json"), ({"device": "tpu"}, "no device"):
        recipe(**settings)
        assert message in misstep(f"{COMMAND} --dry-run", 2).stderr
    assert not Path("run").exists()


def test_the_budget_counts_the_policys_own_sampling(misstep, recipe):
    recipe(updates=3, save_every=1)
    said = misstep(f"{COMMAND} --budget 600", 2).stderr
    assert "--budget of 600 tokens" in said and "Spent: 32 calls" in said
    assert "Spent: 16 calls" in misstep(f"{COMMAND} --budget 600 --resume").stdout


def test_without_a_scorer_the_log_claims_nothing_about_faults(run):
    [entry] = run({"credit": {"advantage": "grpo"}}, updates=1)
    assert (entry["faults"], entry["coverage"]) == (None, None)
    tables = {"credit": {"advantage": "grpo"}, "scorer": {"kind": "checks"}}
    assert run(tables, updates=1, out="scored")[0]["faults"] > 0


@pytest.mark.parametrize(
    ("tables", "settings", "message"),
    [
        ({"format_version": 2}, {}, "format_version: 2 is not known"),
        ({"rl": 3}, {}, "rl: missing; add an [rl] table"),
        ({"reward": {}}, {}, "recipe.toml: reward: unknown key"),
        ({}, {"lambda_": 0.5}, "gamma, lambda, value_weight"),
        ({}, {"model": None}, "rl.model: missing"),
        ({}, {"model": "./absent/model"}, "there is no folder"),
        ({}, {"model": ""}, "rl.model: "),
        ({}, {"updates": "10"}, "rl.updates: must be a valid integer"),
        ({}, {"updates": True}, "rl.updates: must be a valid integer"),
        ({}, {"temperature": 1e-300}, "rl.temperature: must be greater than or equal to 0.01"),
        ({}, {"learning_rate": 1e300}, "rl.learning_rate: must be less than or equal to 1"),
        ({}, {"group_size": 10_000, "problems_per_update": 11}, "at most 100,000 rollouts"),
        ({}, {"algorithm": "dpo"}, "rl.algorithm: must be 'grpo', 'reinforce' or 'ppo'"),
        ({}, {"split": "words"}, "rl.split: unknown splitting rule"),
        ({}, {"goal": 0.9}, "rl.goal: is an accuracy on held-out problems"),
        ({}, {"lambda": 0.5}, 'rl.lambda: goes with algorithm = "ppo"'),
        ({}, {"algorithm": "reinforce", "epochs": 2}, "rl.epochs: REINFORCE takes one"),
        ({"credit": {"advantage": "grpo"}}, {"algorithm": "ppo"}, "name only rewards and gates"),
        ({"credit": {"rewards": "outcome"}}, {}, "credit: rewards must be a list"),
        ({"threshold": 0.5}, {}, "threshold: goes with a [scorer] table"),
        ({}, {"problems": "absent.jsonl"}, "absent.jsonl"),
        ({}, {"problems": "unnamed.jsonl"}, "Name its column with rl.problem_column"),
        ({}, {"answer_column": "key"}, "rl.answer_column"),
        ({}, {"held_out": "open.jsonl"}, "open.jsonl:1: no reference answer"),
        (
            {"credit": {"rewards": ["faults"], "gates": ["accuracy"]}},
            {"problems": "open.jsonl"},
            "no reference answer",
        ),
    ],
)
def test_a_bad_recipe_is_refused_before_any_folder_is_made(
    misstep, recipe, tables, settings, message
):
    Path("unnamed.jsonl").write_text('{"a": 1, "b": 2}\n')
    Path("open.jsonl").write_text('{"problem": "Add 1 and 1?"}\n')
    recipe(tables, **settings)
    assert message in misstep(COMMAND, 2).stderr
    assert not Path("run").exists()


def test_a_prompt_with_no_room_for_its_response_is_refused(misstep, recipe):
    recipe(max_tokens=60)
    assert "do not fit in the 64 that" in misstep(COMMAND, 2).stderr


def test_a_folder_of_other_files_is_left_alone(misstep, recipe):
    recipe()
    Path("run").mkdir()
    for name in ".lock", "log.jsonl", "run.json":
        Path("run", name).write_text("{}")
    before = contents()
    assert "did not write" in misstep(f"{COMMAND} --resume", 2).stderr
    assert "it is a file" in misstep("rl recipe.toml -o sums.jsonl", 2).stderr
    assert "needs a folder" in misstep("rl recipe.toml -o -", 2).stderr
    assert contents() == before


def test_a_finished_run_is_never_written_over(misstep, recipe):
    recipe(updates=1)
    misstep(COMMAND)
    before = contents()
    assert "add --resume" in misstep(COMMAND, 2).stderr
    recipe(seed=1, kl=0)
    assert "another kl and seed" in misstep(f"{COMMAND} --resume", 2).stderr
    recipe(model="run/model")
    assert "is the starting model" in misstep(COMMAND, 2).stderr
    recipe()
    with Path("run/.misstep-rl").open("ab") as lock:
        assert try_lock(lock)
        assert "another run is writing" in misstep(f"{COMMAND} --resume", 2).stderr
    assert contents() == before
    for name, text in ("checkpoint.pt", "x"), ("run.json", "[]"), ("log.jsonl", "3\n"):
        Path("run", name).write_text(text)
        assert re.search(f"{name} is .*damaged", misstep(f"{COMMAND} --resume", 2).stderr)
        Path("run", name).write_bytes(before[Path("run", name)])
    shutil.copytree("run", "copy", ignore=shutil.ignore_patterns(".*"))
    misstep("rl recipe.toml -o copy --resume")
    assert len(rows("copy/log.jsonl")) == 2
    Path("run/checkpoint.pt").unlink()
    for flags in "", "--resume":
        assert "holds a trained model" in misstep(f"{COMMAND} {flags}", 2).stderr
    assert contents().items() <= before.items()


@pytest.mark.parametrize("broken_at", [0, 3])
def test_an_interrupted_run_goes_on_from_its_last_checkpoint(
    misstep, recipe, monkeypatch, broken_at
):
    def interrupting(self, problems, update, collect=PolicyLoop.collect):
        if update == broken_at:
            raise KeyboardInterrupt
        return collect(self, problems, update)

    recipe(updates=4, save_every=2, held_out="sums.jsonl", kl=0)
    misstep("rl recipe.toml -o whole")
    with monkeypatch.context() as patch:
        patch.setattr(PolicyLoop, "collect", interrupting)
        misstep(COMMAND, 130)
    Path("run/.checkpoint.pt.0a1b2c3d.tmp").write_text("what a kill leaves")
    misstep(f"{COMMAND} --resume")
    assert not list(Path("run").glob(".*.tmp"))
    for name in "model/model.safetensors", "samples.jsonl", "curves.svg":
        assert Path("run", name).read_bytes() == Path("whole", name).read_bytes()
