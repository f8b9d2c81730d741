"""A run that left its method to the default of its day goes on with that one."""

import json
import shutil
from pathlib import Path

import pytest

from misstep import MisstepError
from misstep.app.flywheel.config import FlywheelConfig
from misstep.core.events import Listener
from misstep.credit import Method
from misstep.training.rl.config import RLConfig

SAMPLES = Path(__file__).parents[1] / "release" / "samples" / "0.1"


@pytest.fixture(autouse=True)
def without_credit_tables(tmp_path, monkeypatch):
    """The samples' recipes spell out what was then the default."""
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))
    for recipe in Path("rl.toml"), Path("flywheel.toml"):
        text = recipe.read_text("utf-8").replace('[credit]\nrewards = ["outcome", "faults"]', "")
        recipe.write_text(text, "utf-8")


def resumed(folder):
    return RLConfig(recipe="rl.toml", output=folder, resume=True).build(Listener())


def test_rl_resumes_with_its_own_method_and_starts_with_the_default():
    assert resumed("rl-run").recipe.method.table == Method("direct").table
    assert resumed("new").recipe.method.table == Method().table


def test_the_flywheel_does_too():
    def method(folder):
        job = FlywheelConfig(recipe="flywheel.toml", output=folder, resume=True).build(Listener())
        return job.models.recipe.rl.method.table

    assert (method("flywheel-run"), method("new")) == (Method("direct").table, Method().table)


def test_a_run_with_any_other_method_is_still_refused():
    record = json.loads(Path("rl-run/run.json").read_bytes())
    record["settings"]["credit"] = Method("grpo").table
    Path("rl-run/run.json").write_text(json.dumps(record), "utf-8")
    with pytest.raises(MisstepError, match="another credit"):
        resumed("rl-run")
