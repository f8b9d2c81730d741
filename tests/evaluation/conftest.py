import json

import pytest

from misstep.core.events import Listener
from misstep.evaluation.config import EvaluateConfig


def scores_as_written(problem, steps):
    """Each step of a test trace is its own score, or `none`."""
    return [None if step == "none" else float(step) for step in steps]


@pytest.fixture
def write(tmp_path):
    def write_rows(name, rows):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path

    return write_rows


@pytest.fixture
def labelled():
    def rows(*cases):
        """Each case is the steps' scores in one string, and the first wrong step or -1."""
        return [
            {"id": f"t{i}", "problem": f"Problem {i}", "steps": steps.split(), "label": label}
            for i, (steps, label) in enumerate(cases)
        ]

    return rows


@pytest.fixture
def evaluate():
    def run(*paths, scorers=(scores_as_written,), on_problem=print, **settings):
        listener = Listener()
        listener.warn = on_problem
        return EvaluateConfig(data=paths, scorer=scorers, **settings).build(listener).run()

    return run


@pytest.fixture
def worked(write, labelled):
    """Four flawed traces, of which one is located exactly, and two clean, of which one passes."""
    return write(
        "worked.jsonl",
        labelled(
            ("0.9 0.2 0.1", 1),
            ("0.4 0.3", 1),
            ("0.8 0.1", 0),
            ("0.7 none", 1),
            ("0.9 none", -1),
            ("0.3", -1),
        ),
    )
