"""`misstep watch` inside a training run."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from misstep.app import watch_verdict, write_watch_report
from misstep.core import Example, UsageError
from misstep.core.text import check_rule, split_steps
from misstep.evaluation import MARGIN, WatchedRollout, Watcher, update_metrics, verify, write_review
from misstep.integrations.messages import read_completions, steps_of_messages
from misstep.integrations.scorer import ResponseScorer
from misstep.integrations.trl.reward import Columns, from_all_processes
from misstep.integrations.trl.trainers import require_tested_trl
from misstep.scorers import Scorers


class WatchCallback(TrainerCallback):
    """Compares a GRPO trainer's reward with a verifier, and warns when they part.

    Add it with `trainer.add_callback(WatchCallback(trainer))`. At each save and at the end it
    writes `watch.html` and `review.jsonl` to the trainer's `output_dir`.

    Args:
        trainer: A `GRPOTrainer` or a `StepGRPOTrainer`.
        verifier: A scorer, as for `misstep.score`. By default, whether the answer is right.
        margin: A rollout is flagged if its reward is higher than the verifier's by more.
        reward_range: The rewards that match the verifier's 0 and 1.
        stop: End the training at the warning.
        answer_column: Holds the reference answer. By default, one with a usual name for that.
        problem_column: Holds the problem that the verifier sees, in place of the prompt.
        split: The rule by which a completion is split into steps.
        run_code: Let the verifier run programs, in a bubblewrap sandbox.
    """

    def __init__(
        self,
        trainer: Any,
        *,
        verifier: Scorers | None = None,
        margin: float = MARGIN,
        reward_range: tuple[float, float] = (0.0, 1.0),
        stop: bool = False,
        answer_column: str | None = None,
        problem_column: str | None = None,
        split: str = "auto",
        run_code: bool = False,
    ) -> None:
        require_tested_trl("WatchCallback")
        check_rule(split, 0)
        if not hasattr(trainer, "_calculate_rewards"):
            raise UsageError("WatchCallback needs a GRPOTrainer or a StepGRPOTrainer")
        if not reward_range[0] < reward_range[1]:
            raise UsageError(f"reward_range must be (low, high), not {reward_range!r}")
        self._trainer, self._range, self._stop, self._split = trainer, reward_range, stop, split
        self._scorer = None if verifier is None else ResponseScorer.load(verifier, split, run_code)
        self._columns = Columns(problem_column, answer_column)
        self._watcher, self._has_warned = Watcher(margin=margin), False
        # TRL tells callbacks nothing of completions, so they are taken where they are rewarded.
        self._calculate, trainer._calculate_rewards = trainer._calculate_rewards, self._watched

    def _watched(
        self, inputs: list[dict[str, Any]], prompts: list[Any], completions: list[Any], *others: Any
    ) -> torch.Tensor:
        trainer = self._trainer
        by_function: torch.Tensor = self._calculate(inputs, prompts, completions, *others)
        if not trainer.model.training:
            return by_function
        if self._scorer is None:
            self._columns.require_answers(inputs[0])
        sums = (by_function.cpu() * trainer.reward_weights.cpu()).nansum(1).tolist()
        rewards: Sequence[float] = getattr(trainer, "_total_rewards", None) or sums

        def verified() -> list[tuple[Example, float | None]]:
            texts = read_completions(prompts, completions, others[0], trainer)
            examples = list(map(self._example, inputs, prompts, completions, texts))
            scorer = self._scorer.scorer if self._scorer else None
            return list(zip(examples, verify(examples, scorer), strict=True))

        (low, high), update = self._range, trainer.state.global_step + 1
        rollouts = [
            WatchedRollout(example, update, (reward - low) / (high - low), true)
            for (example, true), reward in zip(
                from_all_processes(verified)[0], rewards, strict=True
            )
        ]
        self._watcher.add(rollouts)
        found = update_metrics(rollouts)
        for name in ("reward", "verifier", "gap"):
            if found[name] is not None:
                trainer._metrics["train"][f"watch/{name}"].append(found[name])
        return by_function

    def _example(self, row: dict[str, Any], prompt: Any, completion: Any, text: str) -> Example:
        trace = self._columns.trace(prompt, row, None)
        turns = steps_of_messages(completion, trace.tools)
        steps = turns or tuple(split_steps(text, rule=self._split))
        trace = replace(trace, steps=steps, is_agent_run=bool(turns), id="rollout")
        answer = self._columns.reference(row)
        if self._scorer is None:
            return Example(trace, answer)
        return self._scorer.example(trace, answer, self._columns.others(row))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._watcher.warning and not self._has_warned:
            self._has_warned = True
            warnings.warn(watch_verdict(self._watcher.to_json()), RuntimeWarning, stacklevel=1)
            self.on_save(args, state, control)
            control.should_training_stop |= self._stop

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero and self._watcher.curve:
            folder = Path(args.output_dir)
            folder.mkdir(parents=True, exist_ok=True)
            write_watch_report(self._watcher, folder / "watch.html", folder.name)
            write_review(self._watcher, folder / "review.jsonl")

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._watcher.flush()
        self.on_step_end(args, state, control)
        self.on_save(args, state, control)
