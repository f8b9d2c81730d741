"""Our part of verl's configuration, and the settings of its own that would erase step credit."""

import logging
from collections.abc import Mapping
from typing import Any

from misstep.core.errors import UsageError
from misstep.integrations.scorer import as_method
from misstep.integrations.verl.dense import DenseRewardManager

ESTIMATOR = "misstep"
_READ_TOKENS = (ESTIMATOR, "gae", "reinforce_plus_plus")
_READ_FORMATS = ("hermes", "qwen3_coder", "glm")
_KEYS = ("scorer", "rules", "method", "split", "run_code")


def manager_for(config: Mapping[str, Any]) -> DenseRewardManager:
    """Still without its tokenizer, which verl loads later."""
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
    method = as_method(options.pop("method", {}))  # an empty table is the default
    if estimator != ESTIMATOR and method.table["gates"]:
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
