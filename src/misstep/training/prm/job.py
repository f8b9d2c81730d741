"""The `train` job: read labelled traces, encode them, train, and write the model's folder.

Torch is imported only once the settings, the output and the input have been checked.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from misstep.core import InputError, Listener, UsageError, __version__, counted, setting
from misstep.data.containers import name_of
from misstep.data.runner import STANDARD_STREAM, expand_folders, stored_key
from misstep.models import Checkpoint, locate, require_extra
from misstep.models.prm import Declaration, layout_for
from misstep.training.prm.config import PAIRED, PER_STEP, TrainConfig, is_launched
from misstep.training.prm.examples import WRONG_BELOW, choose_objective, make_examples, read_corpus
from misstep.training.prm.folder import CURVE, LOG, SUMMARY, Workspace, draw_curve, write_card
from misstep.training.prm.samples import (
    BatchSchedule,
    EncodedExample,
    class_weights,
    encode_examples,
    fingerprint_of,
    split_by_problem,
    weighted,
)

if TYPE_CHECKING:
    from misstep.training.prm.loop import History, ProcessGroup
    from misstep.training.prm.network import Network

_MAY_CHANGE = ("save_every", "skip_bad_rows", "device", "gradient_checkpointing", "batch_tokens")
"""The settings that a resumed run may set anew."""


class TrainingRecord(NamedTuple):
    """What a finished run writes beside its model."""

    summary: dict[str, Any]
    """The content of `training.json`."""
    log: list[dict[str, Any]]


class TrainJob:
    """A training run whose input is read. Each of several processes makes the same one."""

    def __init__(self, config: TrainConfig, listener: Listener) -> None:
        self.output, self._listener = config.output, listener
        self._workspace = Workspace(config.output)
        paths = list(dict.fromkeys(expand_folders(config.data)))
        if is_launched() and STANDARD_STREAM in paths:
            raise UsageError("several processes cannot share standard input; name a file")
        if config.output == STANDARD_STREAM:
            raise UsageError("a model is a folder, so it cannot go to standard output")
        require_extra("accelerate", "peft")
        self._workspace.check()
        corpus = read_corpus(paths, config.read_options(), config, listener.warn, config.limit)
        objective = choose_objective(corpus.traces, config.objective)
        is_own_base = Path(config.base).expanduser().resolve() == self._workspace.out
        if objective == "implicit" and is_own_base:
            raise UsageError("an implicit PRM needs its base as a reference; choose another folder")
        self._config = config.model_copy(update={"objective": objective})
        self._examples, left_out = make_examples(corpus.traces, objective, config)
        self._data: dict[str, Any] = {
            "files": [
                Path(name_of(path)).name if path != STANDARD_STREAM else "-" for path in paths
            ],
            "traces_read": len(corpus.traces),
            "bad_rows": corpus.bad_rows,
            "neutral_steps": corpus.neutral_steps,
            "left_out": dict(left_out),
        }

    def run(self) -> TrainingRecord:
        from misstep.models import quiet_transformers, training_state
        from misstep.training.prm.loop import ProcessGroup

        workspace = self._workspace
        try:
            with training_state(), quiet_transformers():
                processes = ProcessGroup(self._config.device)
                processes.on_main(workspace.claim)
                return self._train(processes)
        except BaseException as error:
            if workspace.can_resume and not isinstance(error, UsageError):
                error.add_note(
                    f"A checkpoint is kept in {workspace.partial}; "
                    f"{setting('resume', True)} goes on from it."
                )
            raise
        finally:
            workspace.release()

    def _train(self, processes: "ProcessGroup") -> TrainingRecord:
        from misstep.models import choose_dtype, saving_model
        from misstep.training.prm.loop import Learner, TrainingLoop
        from misstep.training.prm.network import Network, declaration_for, default_rate

        config, workspace = self._config, self._workspace
        dtype = choose_dtype(processes.device, config.dtype)
        base = Checkpoint(locate(config.base, Path()), config.base)
        declaration = declaration_for(base, config)
        chosen = {
            "learning_rate": config.learning_rate or default_rate(base, config),
            "dtype": str(dtype).removeprefix("torch."),
            "device": processes.device.type,
        }
        config = self._config = config.model_copy(update=chosen)
        samples = self._encode(base, declaration)
        schedule, held_out = self._split(samples)

        network = Network(base, declaration, config, processes.device)
        network.tune_attention(dtype, max(sample.width for sample in samples))
        fingerprint = {
            **{stored_key(k): v for k, v in config.stored().items() if k not in _MAY_CHANGE},
            stored_key("base"): network.fingerprint,
            "input": fingerprint_of(samples),
        }
        processes.on_main(lambda: workspace.begin(fingerprint, resume=config.resume))
        if config.resume and not workspace.checkpoint.exists():
            self._listener.note("There is no checkpoint to resume, so this run starts at update 1.")
        learner = Learner(network, processes, config, dtype)
        history = TrainingLoop(
            learner=learner,
            schedule=schedule,
            held_out=held_out,
            options=config,
            processes=processes,
            workspace=workspace,
            listener=self._listener,
        ).run()

        kept = history.best_update or len(history.entries)
        summary = {
            "format_version": 1,
            "misstep_version": __version__,
            "settings": config.stored(),
            "data": self._data,
            "processes": processes.size,
            "trained_weights": sum(weight.numel() for weight in learner.weights.values()),
            "updates": len(history.entries),
            "kept_update": kept,
            "scores": history.entries[kept - 1].get("validation"),
        }
        with saving_model(self.output):
            summary = processes.on_main(lambda: self._publish(network, summary, history))
        return TrainingRecord(summary, history.entries)

    def _encode(self, base: Checkpoint, declaration: Declaration) -> list[EncodedExample]:
        limit = self._config.max_length or base.context
        layout = layout_for(declaration, base.tokenizer)
        whole = self._config.objective not in PER_STEP
        samples, too_long = encode_examples(self._examples, layout, declaration, limit, whole=whole)
        self._data["too_long"] = {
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
                f"{base.name}: the tokenizer gives the id {highest}, "
                f"but the model has {known} tokens"
            )
        if too_long.labels_lost:
            self._listener.warn(
                f"Too long for {limit:,} tokens: {self._counted(too_long.left_out)} "
                f"left out whole, and {too_long.shortened:,} kept up to the last step that fits; "
                f"{counted(too_long.labels_lost, 'label')} lost. See {', '.join(too_long.places)}"
            )
        return samples

    def _split(self, samples: list[EncodedExample]) -> tuple[BatchSchedule, list[EncodedExample]]:
        """The training batches and the validation samples, with any class weights."""
        config = self._config
        training, held_out = split_by_problem(samples, config.validation, config.seed)
        self._data |= {"training": _counts(training), "validation": _counts(held_out)}
        self._announce()
        even_traces = config.balance in ("traces", "both")
        if config.balance in ("weights", "both"):
            good, wrong = class_weights(training, even_traces=even_traces)
            training, held_out = weighted(training, good, wrong), weighted(held_out, good, wrong)
            self._data["class_weights"] = {"good": good, "wrong": wrong}
        size, seed = config.batch_size, config.seed
        return BatchSchedule(
            training, batch_size=size, seed=seed, even_traces=even_traces
        ), held_out

    def _announce(self) -> None:
        config, data, listener = self._config, self._data, self._listener
        training, held_out = data["training"], data["validation"]
        for reason, count in data["left_out"].items():
            listener.warn(f"Left out {counted(count, 'trace')} {reason}.")
        if neutral := data["neutral_steps"]:
            how = setting("neutral", config.neutral)
            listener.note(f"{counted(neutral, 'neutral step')}: {how}.")
        listener.note(
            f"Objective {config.objective}: {self._counted(training['samples'])} of "
            f"{counted(training['problems'], 'problem')} ({training['tokens']:,} tokens) to train "
            f"on, {held_out['samples']:,} of {held_out['problems']:,} to validate; "
            f"{config.device}, {config.dtype}."
        )
        if config.validation and not held_out["samples"]:
            listener.warn(
                "There is only one problem, so none is held out and the last update is kept."
            )
        if config.objective not in PAIRED and training["wrong_labels"] in (0, training["labels"]):
            kind = "wrong" if training["wrong_labels"] else "good"
            listener.warn(
                f"Every training label is {kind}, so the model has nothing to tell apart."
            )

    def _counted(self, examples: int) -> str:
        return counted(examples, "pair" if self._config.objective in PAIRED else "trace")

    def _publish(
        self, network: "Network", summary: dict[str, Any], history: "History"
    ) -> dict[str, Any]:
        """Write the model's folder, and return the summary with the names of its files."""
        folder = self._workspace.staged
        network.save(folder)
        (folder / LOG).write_text(history.as_lines(), encoding="utf-8")
        (folder / CURVE).write_text(draw_curve(history.entries), encoding="utf-8")
        write_card(folder, summary, network.declaration, type(network.model).__name__)
        summary = {**summary, "files": sorted(path.name for path in folder.iterdir())}
        (folder / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        self._workspace.publish()
        return summary


def _counts(samples: Sequence[EncodedExample]) -> dict[str, int]:
    targets = [target for sample in samples for target in sample.targets]
    return {
        "problems": len({sample.problem_key for sample in samples}),
        "samples": len(samples),
        "labels": len(targets),
        "wrong_labels": sum(target < WRONG_BELOW for target in targets),
        "tokens": sum(sample.tokens for sample in samples),
    }
