"""A training run, from files to a model's folder."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from misstep.core.errors import InputError, UsageError
from misstep.core.printable import counted
from misstep.core.version import __version__
from misstep.data.records import ReadOptions
from misstep.data.runner.paths import expand_folders
from misstep.models.checkpoint import (
    Checkpoint,
    locate,
    quiet_transformers,
    require_extra,
    saving_model,
)
from misstep.models.hardware import choose_dtype
from misstep.models.prm.declaration import Declaration, layout_for
from misstep.training.prm.config import Listener, Settings, flag
from misstep.training.prm.examples import (
    PAIRED,
    PER_STEP,
    TrainingExample,
    choose_objective,
    make_lessons,
    read_corpus,
)
from misstep.training.prm.folder import (
    CURVE,
    LOG,
    SUMMARY,
    Workspace,
    draw_curve,
    is_follower,
    write_card,
)
from misstep.training.prm.loop import History, Learner, Loop, ProcessGroup
from misstep.training.prm.network import Network, declare_result, default_rate, lasting_name
from misstep.training.prm.samples import (
    Sample,
    Schedule,
    class_weights,
    make_samples,
    split_by_problem,
    weighted,
)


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

    return fit(lessons, data, replace(settings, objective=objective), workspace, resume, listener)


# MERGED, fold this into the docstring or drop it:
# The part of a run that needs torch: encode, split, learn and save.


_FREE_ON_RESUME = (
    "save_every",
    "skip_bad_rows",
    "device",
    "gradient_checkpointing",
    "batch_tokens",
)


def fit(
    lessons: Sequence[TrainingExample],
    data: dict[str, Any],
    settings: Settings,
    workspace: Workspace,
    resume: bool,
    listener: Listener,
) -> dict[str, Any] | None:
    team = ProcessGroup(settings.device)
    try:
        team.by_leader(workspace.claim)
        with quiet_transformers():
            return _fit(lessons, data, settings, workspace, resume, listener, team)
    except BaseException as error:
        if workspace.can_resume and not isinstance(error, UsageError):
            error.add_note(
                f"A checkpoint is kept in {workspace.partial}; --resume goes on from it."
            )
        raise
    finally:
        workspace.release()
        team.close()


def _fit(
    lessons: Sequence[TrainingExample],
    data: dict[str, Any],
    settings: Settings,
    workspace: Workspace,
    resume: bool,
    listener: Listener,
    team: ProcessGroup,
) -> dict[str, Any] | None:
    dtype = choose_dtype(team.device, settings.dtype)
    base = Checkpoint(locate(settings.base, Path()), settings.base)
    declaration = declare_result(base, settings)
    settings = replace(
        settings,
        learning_rate=settings.learning_rate or default_rate(base, settings),
        dtype=str(dtype).removeprefix("torch."),
        device=team.device.type,
    )
    samples = _encode(lessons, base, declaration, settings, data, listener)
    training, held_out = split_by_problem(samples, settings.validation, settings.seed)
    data |= {"training": _describe(training), "validation": _describe(held_out)}
    _announce(data, settings, listener)
    even_traces = settings.balance in ("traces", "both")
    if settings.balance in ("weights", "both"):
        good, wrong = class_weights(training, even_traces=even_traces)
        training, held_out = weighted(training, good, wrong), weighted(held_out, good, wrong)
        data["class_weights"] = {"good": good, "wrong": wrong}

    network = Network(base, declaration, settings, team.device)
    network.tune_attention(dtype, max(sample.width for sample in samples))
    fixed = {flag(k): v for k, v in asdict(settings).items() if k not in _FREE_ON_RESUME}
    fixed |= {
        "--base": [lasting_name(settings.base), network.fingerprint],
        "input": _digest(samples),
    }
    team.by_leader(lambda: workspace.begin(fixed, resume=resume))
    if resume and not workspace.checkpoint.exists():
        listener.note("There is no checkpoint to resume, so this run starts at update 1.")
    learner = Learner(network, team, settings, dtype)
    history = Loop(
        learner=learner,
        schedule=Schedule(
            training, batch_size=settings.batch_size, seed=settings.seed, even_traces=even_traces
        ),
        held_out=held_out,
        settings=settings,
        team=team,
        workspace=workspace,
        listener=listener,
    ).run()

    kept = history.best_update or len(history.entries)
    summary = {
        "format_version": 1,
        "misstep_version": __version__,
        "settings": asdict(settings),
        "data": data,
        "processes": team.size,
        "trained_weights": sum(weight.numel() for weight in learner.weights.values()),
        "updates": len(history.entries),
        "kept_update": kept,
        "scores": history.entries[kept - 1].get("validation"),
    }
    with saving_model(workspace.shown):
        team.by_leader(lambda: _publish(network, declaration, summary, history, workspace))
    return summary if team.leads else None


def _encode(
    lessons: Sequence[TrainingExample],
    base: Checkpoint,
    declaration: Declaration,
    settings: Settings,
    data: dict[str, Any],
    listener: Listener,
) -> list[Sample]:
    limit = settings.max_length or base.context
    layout = layout_for(declaration, base.tokenizer)
    whole = settings.objective not in PER_STEP
    samples, too_long = make_samples(lessons, layout, declaration, limit, whole=whole)
    data["too_long"] = {
        "limit": limit,
        "left_out": too_long.left_out,
        "shortened": too_long.shortened,
        "labels_lost": too_long.labels_lost,
    }
    if not samples:
        raise InputError(f"every trace is too long: no labelled step fits in {limit:,} tokens")
    known = base.config.get_text_config().vocab_size
    if (highest := max(max(row.ids) for sample in samples for row in sample.rows)) >= known:
        raise UsageError(
            f"{base.name}: the tokenizer gives the id {highest}, but the model has {known} tokens"
        )
    if too_long.labels_lost:
        listener.warn(
            f"Too long for {limit:,} tokens: {counted(too_long.left_out, _unit(settings))} "
            f"left out whole, and {too_long.shortened:,} kept up to the last step that fits; "
            f"{counted(too_long.labels_lost, 'label')} lost. See {', '.join(too_long.places)}"
        )
    return samples


def _unit(settings: Settings) -> str:
    return "pair" if settings.objective in PAIRED else "trace"


def _describe(samples: Sequence[Sample]) -> dict[str, int]:
    targets = [target for sample in samples for target in sample.targets]
    return {
        "problems": len({sample.problem_key for sample in samples}),
        "samples": len(samples),
        "labels": len(targets),
        "wrong_labels": sum(target < 0.5 for target in targets),
        "tokens": sum(sample.tokens for sample in samples),
    }


def _announce(data: dict[str, Any], settings: Settings, listener: Listener) -> None:
    training, held_out = data["training"], data["validation"]
    for reason, count in data["left_out"].items():
        listener.warn(f"Left out {counted(count, 'trace')} {reason}.")
    if data["neutral_steps"]:
        listener.note(
            f"{counted(data['neutral_steps'], 'neutral step')}: --neutral {settings.neutral}."
        )
    listener.note(
        f"Objective {settings.objective}: {counted(training['samples'], _unit(settings))} of "
        f"{counted(training['problems'], 'problem')} ({training['tokens']:,} tokens) to train on, "
        f"{held_out['samples']:,} of {held_out['problems']:,} to validate; "
        f"{settings.device}, {settings.dtype}."
    )
    if settings.validation and not held_out["samples"]:
        listener.warn("There is only one problem, so none is held out and the last update is kept.")
    if settings.objective not in PAIRED and training["wrong_labels"] in (0, training["labels"]):
        kind = "wrong" if training["wrong_labels"] else "good"
        listener.warn(f"Every training label is {kind}, so the model has nothing to tell apart.")


def _digest(samples: Sequence[Sample]) -> str:
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(repr(sample).encode())
    return digest.hexdigest()


def _publish(
    network: Network,
    declaration: Declaration,
    summary: dict[str, Any],
    history: History,
    workspace: Workspace,
) -> None:
    folder: Path = workspace.staged
    network.save(folder)
    (folder / LOG).write_text(history.as_lines(), encoding="utf-8")
    (folder / CURVE).write_text(draw_curve(history.entries), encoding="utf-8")
    write_card(folder, summary, declaration, type(network.model).__name__)
    summary["files"] = sorted(path.name for path in folder.iterdir())
    (folder / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    workspace.publish()
