"""A training run, from files to a model's folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from misstep.core.errors import UsageError
from misstep.data.records import ReadOptions
from misstep.data.runner.paths import expand_folders
from misstep.models.checkpoint import require_extra
from misstep.training.prm.corpus import read_corpus
from misstep.training.prm.examples import choose_objective, make_lessons
from misstep.training.prm.settings import Listener, Settings
from misstep.training.prm.workspace import Workspace, is_follower


def train_files(
    paths: Sequence[str | Path],
    out: Path,
    settings: Settings,
    *,
    options: ReadOptions | None = None,
    limit: int | None = None,
    resume: bool = False,
    listener: Listener | None = None,
) -> dict[str, Any] | None:
    """Returns what `training.json` holds; None in all but the first of several processes.

    Whatever can be refused without torch is refused before it is imported.
    """
    is_one_of_several = int(os.environ.get("WORLD_SIZE", "1")) > 1
    if listener is None or is_follower():
        listener = Listener()
    paths, workspace = list(dict.fromkeys(expand_folders(list(map(Path, paths))))), Workspace(out)
    if is_one_of_several and Path("-") in paths:
        raise UsageError("several processes cannot share standard input; name a file")
    if out == Path("-"):
        raise UsageError("a model is a folder, so it cannot go to standard output")
    require_extra("accelerate", "peft")
    workspace.check()
    corpus = read_corpus(paths, options or ReadOptions(), settings, listener.warn, limit)
    objective = choose_objective(corpus.traces, settings.objective)
    if objective == "implicit" and Path(settings.base).expanduser().resolve() == workspace.out:
        raise UsageError("an implicit PRM needs its base as a reference; choose another folder")
    lessons, left_out = make_lessons(corpus.traces, objective, settings)
    data = {
        "files": [Path(path).name for path in paths],
        "traces_read": len(corpus.traces),
        "bad_rows": corpus.bad_rows,
        "neutral_steps": corpus.neutral_steps,
        "left_out": dict(left_out),
    }

    from misstep.training.prm.fit import fit

    return fit(lessons, data, replace(settings, objective=objective), workspace, resume, listener)
