"""TRL's GRPO with an advantage for each token, and its DPO for pairs of steps.

Both override private methods. If TRL renamed one, step credit would vanish silently, so they run
only with the version that they were tested on.
"""

from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from numpy.typing import NDArray
from trl import DPOTrainer, GRPOTrainer

from misstep.core import UsageError, install_command
from misstep.credit import (
    MethodSpec,
    Response,
    Rollout,
    ScoredResponse,
    assign,
    load_method,
    per_token,
    total,
)
from misstep.integrations.messages import Tools, as_tools
from misstep.integrations.scorer import ResponseScorer, logged_metrics, numbered
from misstep.integrations.trl.reward import Columns, fields_of, from_all_processes
from misstep.models.live import LivePolicy
from misstep.scorers import RuleFiles, Scorers

TESTED = "1.20"
_POLICY_STATE = "misstep_policy.pt"
_REFUSED = {
    ("importance_sampling_level", "sequence"): (
        "gives all of a completion's tokens the same gradient, which erases step credit; "
        "use 'token'"
    ),
    ("scale_rewards", "batch"): "would be ignored, since `method` decides how rewards are scaled",
    ("multi_objective_aggregation", "normalize_then_sum"): (
        "would be ignored, since the reward functions are summed into one outcome"
    ),
}


class StepGRPOTrainer(GRPOTrainer):  # type: ignore[misc]
    """`GRPOTrainer`, in which each token gets its own advantage from the step scores.

    The outcome is the weighted sum of `reward_funcs`. Without any, it is whether the final answer
    is the reference answer. TRL samples and computes the loss as ever. Only its advantages are
    replaced, before it shuffles the rows and so breaks up the groups. Other arguments are TRL's.

    Args:
        scorer: As for `misstep.score`.
        rules: Files of rules, which veto the scorer.
        method: A name as for `misstep credit --method`, a recipe file, a `[credit]` table or a
            `misstep.credit.Method`. Its schedules follow the trainer's global step.
        answer_column: Holds the reference answer. By default, one with a usual name for that.
        problem_column: Holds the problem that the scorer sees, in place of the prompt.
        split: The rule by which a completion is split into steps.
        run_code: Let the scorer run programs, in a bubblewrap sandbox.
    """

    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: Any = None,
        *others: Any,
        scorer: Scorers = "checks",
        rules: RuleFiles = (),
        method: MethodSpec | None = None,
        answer_column: str | None = None,
        problem_column: str | None = None,
        split: str = "auto",
        run_code: bool = False,
        **named: Any,
    ) -> None:
        require_tested_trl("StepGRPOTrainer")
        for (option, value), why in _REFUSED.items():
            if getattr(args, option, None) == value:
                raise UsageError(f"{option}={value!r} {why}")
        self._method = load_method(method)
        self._columns = Columns(problem_column, answer_column)
        self._scorer = ResponseScorer.load(scorer, split, run_code, rules)
        self._prompt_ids: Sequence[Sequence[int]] = ()
        self._written: Sequence[Sequence[int]] | None = None
        self._graded: list[float | None] = []
        self._total_rewards: list[float] = []
        """Of all processes' completions, for `WatchCallback`."""
        self._per_token: NDArray[np.float32] = np.zeros((0, 0), np.float32)

        def outcome(**_: Any) -> list[float]:
            # A lone None would make TRL warn in every batch of a method that needs no outcome.
            return [one or 0.0 for one in self._graded]

        self._grades = not reward_funcs
        super().__init__(model, reward_funcs or [outcome], args, *others, **named)
        if self._grades and len(self.reward_funcs) > 1:  # an environment gives its own reward
            self._grades = False
            del self.reward_funcs[0], self.reward_func_names[0], self.reward_processing_classes[0]
            self.reward_weights: torch.Tensor = self.reward_weights[1:]
        by_environment = self._env_tools if self.environment_factories else {None: self.tools}
        self._offered = {name: as_tools(tools) for name, tools in by_environment.items()}
        self._policies: dict[str, LivePolicy] = {}
        if self._method.needs_policy:
            if self.is_fsdp_enabled or self.is_deepspeed_enabled:
                raise UsageError("this method asks the policy, which FSDP and DeepSpeed split up")
            # Some methods learn as they go, and must not learn from the evaluation set.
            modes = ("train", "eval")
            self._policies = {mode: LivePolicy(self.model, self._tokenizer) for mode in modes}

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self._policies and self.args.should_save:
            torch.save(self._policies["train"].state_dict(), Path(output_dir, _POLICY_STATE))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if self._policies and checkpoint and (file := Path(checkpoint, _POLICY_STATE)).exists():
            self._policies["train"].load_state_dict(torch.load(file, "cpu", weights_only=True))

    def _generate(self, prompts: list[Any]) -> Any:
        generated = super()._generate(prompts)
        # The mask is None without tools or an environment.
        self._prompt_ids, _, self._written, *_ = generated
        return generated

    def _calculate_rewards(
        self,
        inputs: list[dict[str, Any]],
        prompts: list[Any],
        completions: list[Any],
        completion_ids_list: list[list[int]],
    ) -> torch.Tensor:
        scored: list[ScoredResponse] = []
        parsed = completions if self.tools else None

        def score() -> list[Rollout]:
            masks: Sequence[Sequence[int] | None] = self._written or [None] * len(inputs)
            names = self._batch_environments if self.environment_factories else [None] * len(inputs)
            tools = [self._offered[name] for name in names]
            columns = zip(
                inputs, prompts, self._prompt_ids, completion_ids_list, masks, tools, strict=True
            )
            responses = [self._response(*one) for one in columns]
            scored.extend(self._scorer.score_tokens(responses, self._tokenizer, parsed))
            return [one.rollout for one in scored]

        gathered, own = from_all_processes(score)
        graded = [numbered(rollout, number) for number, rollout in enumerate(gathered)]
        self._graded = [rollout.outcome for rollout in graded[own]]
        rewards: torch.Tensor = super()._calculate_rewards(
            inputs, prompts, completions, completion_ids_list
        )
        mode = "train" if self.model.training else "eval"
        size = self.num_generations if mode == "train" else self.num_generations_eval
        groups = [number // size for number in range(len(graded))]
        rollouts = graded if self._grades else self._with_outcomes(graded, rewards)
        policy = self._policies.get(mode)
        credits = assign(self._method, rollouts, groups, self.state.global_step, policy)
        self._total_rewards = [total(credit) or 0.0 for credit in credits]
        self._per_token = per_token(scored, credits[own])
        for name, value in logged_metrics(graded, credits).items():
            self._metrics[mode][name].append(value)
        return rewards

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        if self._grades and self._method.reads_outcomes:
            self._columns.require_answers(inputs[0])
        batch: dict[str, Any] = super()._generate_and_score_completions(inputs)
        mask = batch["completion_mask"] * batch.get("tool_mask", 1)
        advantages = torch.zeros_like(mask, dtype=torch.float32)
        advantages[:, : self._per_token.shape[1]] = torch.from_numpy(self._per_token)
        batch["advantages"] = advantages = advantages * mask
        # TRL's table of completions would show its own advantages, which nothing is trained on.
        means = gather_object((advantages.sum(1) / mask.sum(1).clamp(min=1)).tolist())
        shown = self._logs["advantages"]
        for _ in range(min(len(means), len(shown))):
            shown.pop()
        shown.extend(means)
        return batch

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Any:
        # TRL trims each accumulated batch to its longest completion, but not its advantages.
        advantages = inputs["advantages"][:, : inputs["completion_ids"].size(1)]
        return super()._compute_loss(model, inputs | {"advantages": advantages})

    def _response(
        self,
        row: dict[str, Any],
        prompt: Any,
        prompt_ids: Sequence[int],
        ids: list[int],
        written: Sequence[int] | None,
        tools: Tools,
    ) -> Response:
        columns = self._columns
        trace = columns.trace(prompt, row, tools)
        example = self._scorer.example(trace, columns.reference(row), columns.others(row))
        # A rollout function may also stop at a string, or after its environment's last turn.
        has_ended = not ids or ids[-1] in (*self.eos_token_ids, self._tokenizer.pad_token_id)
        is_writing = not has_ended and (written is None or bool(written[-1]))
        return Response(
            example=replace(example, fields=fields_of(row)),
            token_ids=ids,
            prompt_ids=prompt_ids,
            mask=None if written is None else [bool(flag) for flag in written],
            cut_off=is_writing and len(ids) >= (self.max_completion_length or 0),
        )

    def _with_outcomes(self, graded: list[Rollout], rewards: torch.Tensor) -> list[Rollout]:
        """`rewards` is completions by functions, with NaN where a function gave None."""
        sums = (rewards.cpu() * self.reward_weights).nansum(1).tolist()
        missing = rewards.isnan().all(1).tolist()
        return [
            replace(rollout, outcome=None if is_missing else outcome)
            for rollout, outcome, is_missing in zip(graded, sums, missing, strict=True)
        ]


class StepDPOTrainer(DPOTrainer):  # type: ignore[misc]
    """`DPOTrainer` for `misstep pairs --level step`: each side stops at its step's last token.

    `DPOTrainer` closes both sides of a pair with an end token. After a step in mid-trace, that
    trains the policy to stop as soon as it has written a good one.
    """

    def __init__(self, *args: Any, **named: Any) -> None:
        require_tested_trl("StepDPOTrainer")
        super().__init__(*args, **named)

    def _prepare_dataset(self, dataset: Any, processing_class: Any, *others: Any) -> Any:
        tokenized = super()._prepare_dataset(dataset, processing_class, *others)
        return tokenized.map(_left_open, fn_kwargs={"tokenizer": self._tokenizer})


def _left_open(row: dict[str, Any], tokenizer: Any) -> dict[str, list[int]]:
    """A pair's ids without their end tokens, or the white space that a template puts by them."""
    sides = {name: list(row[name]) for name in ("chosen_ids", "rejected_ids")}
    for ids in sides.values():
        while len(ids) > 1 and not tokenizer.decode(ids[-1:], skip_special_tokens=True).strip():
            ids.pop()
    return sides


def require_tested_trl(trainer: str) -> None:
    if not (found := metadata.version("trl")).startswith(f"{TESTED}."):
        raise UsageError(f"{trainer} needs TRL {TESTED}, not {found}: {install_command('trl')}")
