"""Rewards and advantages for each token of one of verl's batches.

verl gives an advantage estimator only a tensor of rewards, which no longer shows where the steps
are. So the estimator is a method of the manager, and reads what that found in the last batch.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from misstep.core import InputError, Trace, UsageError
from misstep.credit import (
    OPENING_TOKENS,
    MethodSpec,
    Response,
    assign,
    load_method,
    per_token,
    token_rewards,
)
from misstep.data.layouts import to_reference
from misstep.integrations.messages import offered_in, read_prompt
from misstep.integrations.scorer import ResponseScorer, logged_metrics, without_policy
from misstep.scorers import RuleFiles, Scorers

if TYPE_CHECKING:
    from torch import Tensor

ESTIMATOR = "misstep"
_READ_TOKENS = (ESTIMATOR, "gae", "reinforce_plus_plus")
_READ_FORMATS = ("hermes", "qwen3_coder", "glm")
_KEYS = ("scorer", "rules", "method", "split", "run_code")


class DenseRewardManager:
    """Scores a `DataProto`, and puts each step's reward on the step's last token.

    Args:
        tokenizer: The policy's.
        scorer: As for `misstep.score`.
        rules: Files of rules, which veto the scorer.
        method: A name as for `misstep credit --method`, a recipe file, a `[credit]` table or a
            `misstep.credit.Method`.
        split: The rule by which a response is split into steps.
        run_code: Let the scorer run programs, in a bubblewrap sandbox.
        max_length: A response of this many tokens that does not end in a special one was cut off.
    """

    def __init__(
        self,
        tokenizer: Any = None,
        *,
        scorer: Scorers = "checks",
        rules: RuleFiles = (),
        method: MethodSpec | None = None,
        split: str = "auto",
        run_code: bool = False,
        max_length: int | None = None,
    ) -> None:
        self.tokenizer, self._max_length = tokenizer, max_length
        self._method = without_policy(load_method(method), "verl's trainer process")
        self._scorer = ResponseScorer.load(scorer, split, run_code, rules)
        self._last: tuple[Tensor, Tensor] | None = None
        self.metrics: dict[str, float] = {}
        """Of the last batch."""

    def __call__(self, data: Any, *, update: int = 0) -> Tensor:
        """The rewards, as responses by tokens. The outcome is `rm_scores`, or the graded answer."""
        import torch

        mask = data.batch["response_mask"]
        rewards, advantages = np.zeros((2, *mask.shape), np.float32)
        # verl evens out a batch with rows in which nothing is written.
        rows = mask.any(dim=1).nonzero().flatten().tolist()
        self._last, self.metrics = None, {}
        if rows:
            scored = self._scorer.score_tokens(
                [self._response(data, row) for row in rows], self.tokenizer
            )
            rollouts = graded = [one.rollout for one in scored]
            if "rm_scores" in data.batch:
                outcomes = data.batch["rm_scores"][rows].sum(dim=1).tolist()
                rollouts = [replace(r, outcome=o) for r, o in zip(graded, outcomes, strict=True)]
            elif self._method.reads_outcomes and all(one.outcome is None for one in graded):
                raise InputError("this method needs outcomes: rm_scores, or a ground_truth")
            groups = [data.non_tensor_batch["uid"][row] for row in rows]
            credits = assign(self._method, rollouts, groups, update)
            filled = per_token(scored, credits)
            advantages[rows, : filled.shape[1]] = filled
            rewards[rows, : filled.shape[1]] = token_rewards(scored, credits)
            self.metrics = logged_metrics(graded, credits)
        self._last = torch.from_numpy(rewards), torch.from_numpy(advantages)
        return self._last[0].to(mask.device, copy=True)

    def estimate_advantages(
        self, token_level_rewards: Tensor, response_mask: Tensor, **_: Any
    ) -> tuple[Tensor, Tensor]:
        """An estimator for `register_adv_est`: the method's advantages, twice, as verl's GRPO."""
        if self._last is None or not self._last[0].equal(token_level_rewards.cpu()):
            raise UsageError(
                "these are not the rewards that the manager last gave; between the two, leave the "
                "rows in their order and algorithm.use_kl_in_reward off"
            )
        advantages = self._last[1].to(response_mask.device) * response_mask
        return advantages, advantages

    def _response(self, data: Any, row: int) -> Response:
        def cell(column: str) -> Mapping[str, Any]:
            cells = data.non_tensor_batch.get(column)
            return {} if cells is None else cells[row] or {}

        written = data.batch["response_mask"][row].bool().tolist()
        length = len(written) - written[::-1].index(True)
        ids = data.batch["responses"][row, :length].tolist()
        problem, context = read_prompt(data.non_tensor_batch["raw_prompt"][row])
        is_full = self._max_length is not None and length >= self._max_length
        truth, fields = cell("reward_model").get("ground_truth"), cell("extra_info")
        columns = {**fields, "ground_truth": truth}
        example = self._scorer.example(Trace(problem, ()), to_reference(truth), columns)
        prompts = [turn.text for turn in context if turn.role == "system"]
        prompt_end = None
        if "prompts" in data.batch:  # verl's tools are only in what the chat template wrote
            prompts = [self.tokenizer.decode(data.batch["prompts"][row], skip_special_tokens=True)]
            prompt_end = data.batch["prompts"][row, -OPENING_TOKENS:].tolist()
        tools = offered_in(example.fields, prompts)
        trace = replace(example.trace, id=row, context=context, tools=tools)
        return Response(
            example=replace(example, trace=trace, fields=fields),
            token_ids=ids,
            prompt_ids=prompt_end,
            mask=written[:length],
            cut_off=is_full and bool(self.tokenizer.decode(ids[-1:], skip_special_tokens=True)),
        )


def manager_for(config: Mapping[str, Any]) -> DenseRewardManager:
    """The manager that verl's configuration asks for, still without its tokenizer.

    It refuses those of verl's own settings that would erase step credit.
    """
    options, algorithm = dict(config.get("misstep") or {}), config["algorithm"]
    if strays := options.keys() - set(_KEYS):
        raise UsageError(f"misstep.{min(strays)}: unknown key; the keys are {', '.join(_KEYS)}")
    estimator, actor = algorithm["adv_estimator"], config["actor_rollout_ref"]["actor"]
    if estimator not in _READ_TOKENS:
        raise UsageError(
            f"algorithm.adv_estimator={estimator} cannot carry step credit; "
            f"use one of {', '.join(_READ_TOKENS)}"
        )
    if actor["policy_loss"]["loss_mode"] == "geo_mean":
        raise UsageError(
            "policy_loss.loss_mode=geo_mean averages a response's advantages, which erases step "
            "credit; use another loss"
        )
    if estimator == ESTIMATOR and algorithm["use_kl_in_reward"]:
        raise UsageError(
            "algorithm.use_kl_in_reward would be ignored; use actor_rollout_ref.actor.use_kl_loss"
        )
    method = load_method(options.pop("method", {}))  # an empty table is the default
    if estimator != ESTIMATOR and method.gates:
        raise UsageError(f"gates need algorithm.adv_estimator={ESTIMATOR}, not {estimator}")
    rollout = config["actor_rollout_ref"]["rollout"]
    multi_turn = rollout.get("multi_turn") or {}
    if (form := multi_turn.get("format", "hermes")) not in _READ_FORMATS:
        unread = f"the calls of multi_turn.format={form}; only {', '.join(_READ_FORMATS)} are read"
        if options.get("rules"):
            raise UsageError(f"misstep.rules cannot see {unread}")
        logging.getLogger("misstep").warning(
            "No tool call is checked: Misstep cannot see %s", unread
        )
    return DenseRewardManager(method=method, max_length=rollout["response_length"], **options)
