"""Each fuzzing target still runs, and its seeds get past the parser's first refusals."""

import importlib
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["maths", "splitter", "readers", "replies"])
def test_the_seeds_are_read(monkeypatch, name):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "fuzz")
    target = importlib.import_module(f"targets.{name}")
    found = [target.check(seed) > 0 for seed in target.seeds()]
    assert sum(found) > len(found) / 2
