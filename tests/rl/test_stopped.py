"""A run that a full disk, an interrupt or another run stops."""

import io
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from misstep import MisstepError
from misstep.core.events import Listener
from misstep.models import checkpoint
from misstep.training.rl.actor import Actor
from misstep.training.rl.config import RLConfig

COMMAND = "rl recipe.toml -o run --resume"


@contextmanager
def room_for(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def hidden():
    return [path.name for path in Path().rglob(".*")]


def test_a_full_disk_is_named_and_the_run_goes_on(misstep, recipe, monkeypatch):
    recipe(updates=1)
    misstep(COMMAND)
    recipe(updates=2)
    with room_for(50_000):
        said = misstep(COMMAND, 2).stderr
    assert "cannot write run/checkpoint.pt: File too large" in said and "--resume goes on" in said

    with monkeypatch.context() as patch:
        patch.setattr(Actor, "save_model", room_for(20_000)(Actor.save_model))
        assert "cannot write run/model: File too large" in misstep(COMMAND, 2).stderr
    assert hidden() == [".misstep-rl"]

    misstep(COMMAND)
    misstep("rl recipe.toml -o unbroken")
    ours, unbroken = (Path(run, "model/model.safetensors") for run in ("run", "unbroken"))
    assert ours.read_bytes() == unbroken.read_bytes()


def test_a_tokenizer_on_a_full_disk(adder, tmp_path):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(adder / "tokenizer.json"))
    with (
        pytest.raises(MisstepError, match="too large"),
        room_for(9),
        checkpoint.saving_model(tmp_path),
    ):
        tokenizer.save(str(tmp_path / "tokenizer.json"))


def test_an_interrupt_inside_torch_stays_one(monkeypatch):
    class Interrupted(io.BytesIO):
        def write(self, data):
            if len(data) > 10_000:
                raise KeyboardInterrupt
            return super().write(data)

    monkeypatch.setattr(checkpoint, "atomic_write", lambda path: Interrupted())
    with pytest.raises(KeyboardInterrupt):
        checkpoint.save_state({"weights": torch.zeros(100_000)}, Path("checkpoint.pt"))


def test_a_run_that_was_slow_to_start_does_not_write_over_a_quick_one(recipe):
    slow, quick = (
        RLConfig(recipe=recipe(updates=1, seed=seed), output="run").build(Listener())
        for seed in (1, 2)
    )
    quick.run()
    before = Path("run/run.json").read_bytes()
    with pytest.raises(MisstepError, match="holds a run"):
        slow.run()
    assert Path("run/run.json").read_bytes() == before
