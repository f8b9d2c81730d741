"""The reference loop: sample, score, assign credit, and take a gradient step.

The algorithms differ only in where advantages come from and in the loss. REINFORCE and GRPO take
them from the credit method; PPO takes only rewards from it, and learns a value for every token.
Tensors are completions by tokens.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from misstep.core import Example, ModelError, UsageError, derive_seed, setting
from misstep.credit import (
    GRAMS,
    TREE_COLUMN,
    Credit,
    Method,
    Response,
    ScoredResponse,
    assign,
    count_grams,
    gram_entropy,
    is_blamed,
    outcome_of,
    per_token,
    planning_tokens,
    score_responses,
    token_rewards,
    tokens_of,
    total,
)
from misstep.data import atomic_write
from misstep.data.runner import Row
from misstep.data.stored import setting_to_json
from misstep.models import is_out_of_memory, save_state, saving_model, training_state
from misstep.models.live import LivePolicy, causal_checkpoint
from misstep.scorers import LoadedScorer
from misstep.training.rl.actor import DIVERGED, Actor, SampledTokens, TokenStats, grow_trees
from misstep.training.rl.job import UNSCORED, RLJob, draw_curves, problems_of_update

_SHOWN = {
    "reward": "reward {:.3f}",
    "accuracy": "accuracy {:.1%}",
    "steps": "{:.1f} steps",
    "entropy": "entropy {:.3f}",
    "held_out_accuracy": "held out {:.1%}",
}
_MAX_GRADIENT_NORM = 1.0
_MAX_LOG_RATIO = 20.0
"""Past this the exponential would soon overflow, and the gradient is clipped long before."""


def reinforce(logprobs: Tensor, advantages: Tensor) -> Tensor:
    """Williams (1992): raise each token's log-probability in proportion to its advantage."""
    return -advantages * logprobs


def clipped(logprobs: Tensor, old_logprobs: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's objective (arXiv 1707.06347), which GRPO shares: moving a ratio far earns no more."""
    ratio = (logprobs - old_logprobs).clamp(max=_MAX_LOG_RATIO).exp()
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def kl_estimate(logprobs: Tensor, reference_logprobs: Tensor) -> Tensor:
    """u − log u − 1 for u = π_ref / π, as in GRPO (arXiv 2402.03300). It is never negative."""
    log_u = (reference_logprobs - logprobs).clamp(max=_MAX_LOG_RATIO)
    return log_u.expm1() - log_u


def gae(rewards: Tensor, values: Tensor, gamma: float, lambda_: float) -> Tensor:
    """Generalised advantages (arXiv 1506.02438). Both inputs are 0 after a completion's end."""
    following = torch.nn.functional.pad(values[:, 1:], (0, 1))
    advantages = rewards + gamma * following - values
    for place in reversed(range(advantages.shape[1] - 1)):
        advantages[:, place] += gamma * lambda_ * advantages[:, place + 1]
    return advantages


def whitened(advantages: Tensor, mask: Tensor) -> Tensor:
    kept = advantages[mask]
    if kept.numel() < 2:
        return torch.zeros_like(advantages)
    return (advantages - kept.mean()) / (kept.std() + 1e-8) * mask


@dataclass(frozen=True, slots=True)
class RolloutBatch:
    """One update's rollouts. `groups` numbers the problem of each."""

    samples: list[SampledTokens]
    scored: list[ScoredResponse]
    credits: list[Credit]
    groups: list[int]


@dataclass(frozen=True, slots=True)
class UpdateStats:
    """What a gradient step gives for the log."""

    entropy: Tensor
    """The entropy at each token, before the update."""
    metrics: dict[str, float]


class PolicyLoop:
    """The two halves of an update: `collect` a batch of rollouts, and `learn` from it."""

    def __init__(self, actor: Actor, scorer: LoadedScorer, method: Method) -> None:
        self.actor, self.scorer, self.method = actor, scorer, method
        self.table = table = actor.table
        self.optimiser = torch.optim.Adam(actor.parameters(), table.learning_rate)
        self._reference = Actor(actor.checkpoint, table) if table.kl else None
        self.policy: LivePolicy | None = None
        """The actor as credit methods and tree sampling ask it, if any does."""
        if method.needs_policy or table.branches:
            self.policy = LivePolicy(
                actor.model,
                actor.checkpoint.tokenizer,
                system=table.system,
                batch_size=table.sampled_at_once,
            )

    def collect(self, problems: Sequence[Example], update: int) -> RolloutBatch:
        groups = [n for n in range(len(problems)) for _ in range(self.table.group_size)]
        asked, leaves = [problems[n] for n in groups], self.table.leaves
        samples = self._sample(asked[::leaves], update)
        if self.policy is not None and leaves > 1:
            samples = grow_trees(samples, self.policy, self.table, update)
            asked = [
                replace(one, fields={**one.fields, TREE_COLUMN: number // leaves})
                for number, one in enumerate(asked)
            ]
        scored = self._score(asked, samples, self.scorer)
        credits = assign(self.method, [one.rollout for one in scored], groups, update, self.policy)
        return RolloutBatch(samples, scored, credits, groups)

    def attempt(
        self, problems: Sequence[Example], scorer: LoadedScorer, update: int | None
    ) -> tuple[list[SampledTokens], list[ScoredResponse]]:
        """One scored completion of each problem, which is greedy if no `update` seeds it."""
        samples = self._sample(problems, update)
        return samples, self._score(problems, samples, scorer)

    def _sample(self, problems: Sequence[Example], update: int | None) -> list[SampledTokens]:
        samples: list[SampledTokens] = []
        for rows in _slices(len(problems), self.table.sampled_at_once):
            seed = None if update is None else derive_seed(self.table.seed, update, rows.start)
            samples += self.actor.sample([self.actor.prompt(p.trace) for p in problems[rows]], seed)
        return samples

    def _score(
        self, problems: Sequence[Example], samples: Sequence[SampledTokens], scorer: LoadedScorer
    ) -> list[ScoredResponse]:
        responses = [
            Response(
                example=problem,
                token_ids=sample.tokens,
                prompt_ids=sample.prompt,
                cut_off=sample.cut_off,
            )
            for problem, sample in zip(problems, samples, strict=True)
        ]
        return score_responses(
            responses, scorer, self.actor.tokenizer.decode, split=self.table.split
        )

    def learn(self, batch: RolloutBatch) -> UpdateStats:
        table, device = self.table, self.actor.device
        samples = batch.samples
        pairs = zip(samples, batch.credits, strict=True)
        kept = [len(sample.tokens) * (credit.dropped_by is None) for sample, credit in pairs]
        width = max(len(sample.tokens) for sample in samples)
        mask = torch.arange(width, device=device) < torch.tensor(kept, device=device)[:, None]
        start = self._reference
        reference = None if start is None else self._stats(start, samples).logprobs
        # With one pass and no critic, the pass that trains is also the one that sampled.
        needs_old = table.algorithm == "ppo" or table.epochs > 1
        old = self._stats(self.actor, samples) if needs_old else None
        if table.algorithm == "ppo" and old is not None:
            rewards = torch.from_numpy(token_rewards(batch.scored, batch.credits)).to(device)
            advantages = gae(rewards, old.values, table.gamma, table.lambda_)
            returns, advantages = advantages + old.values, whitened(advantages, mask)
        else:
            advantages = torch.from_numpy(per_token(batch.scored, batch.credits)).to(device)

        entropy, metrics = torch.zeros_like(advantages), dict[str, float]()
        for epoch in range(table.epochs):
            self.optimiser.zero_grad()
            for rows in _slices(len(samples), table.batch_size):
                new = self.actor.token_stats(samples[rows])
                part = rows, slice(new.logprobs.shape[1])
                if table.algorithm == "reinforce":
                    loss = reinforce(new.logprobs, advantages[part])
                else:
                    before = new.logprobs.detach() if old is None else old.logprobs[part]
                    loss = clipped(new.logprobs, before, advantages[part], table.clip)
                terms = {"policy_loss": (1.0, loss)}
                if table.algorithm == "ppo":
                    terms["value_loss"] = table.value_weight, (new.values - returns[part]) ** 2
                if reference is not None:
                    terms["kl"] = table.kl, kl_estimate(new.logprobs, reference[part])
                # Every token of the batch counts the same, so no length of completion is favoured.
                means = {k: v[mask[part]].sum() / max(sum(kept), 1) for k, (_, v) in terms.items()}
                weighted: Any = sum(terms[name][0] * mean for name, mean in means.items())
                weighted.backward()
                if epoch == 0:
                    entropy[part] = new.entropy
                    metrics = {k: metrics.get(k, 0) + mean.item() for k, mean in means.items()}
            norm = torch.nn.utils.clip_grad_norm_(self.actor.parameters(), _MAX_GRADIENT_NORM)
            if not norm.isfinite():
                raise ModelError(f"the gradient is not a finite number; {DIVERGED}")
            if norm > 0:  # or Adam's momentum would move the weights on no evidence
                self.optimiser.step()
            metrics.setdefault("gradient_norm", norm.item())
        return UpdateStats(entropy.cpu(), metrics)

    @torch.no_grad()
    def _stats(self, actor: Actor, samples: Sequence[SampledTokens]) -> TokenStats:
        shape = len(samples), max(len(sample.tokens) for sample in samples)
        whole = TokenStats(*(torch.zeros(shape, device=actor.device) for _ in range(3)))
        for rows in _slices(len(samples), self.table.batch_size):
            read = actor.token_stats(samples[rows])
            part = rows, slice(read.logprobs.shape[1])
            whole.logprobs[part], whole.values[part] = read.logprobs, read.values
        return whole


def _slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def pass_at_k(samples: int, right: int, k: int) -> float:
    """The probability that k of the samples hold a right one (arXiv 2107.03374)."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


def accuracy(scored: Sequence[ScoredResponse]) -> float | None:
    outcomes = [outcome_of(one.rollout) for one in scored]
    return _mean([outcome for outcome in outcomes if outcome is not None])


def batch_metrics(
    batch: RolloutBatch, entropy: NDArray[np.float32], method: Method
) -> dict[str, Any]:
    """What the log says about one update's rollouts."""
    reward, right = fmean(total(one) or 0.0 for one in batch.credits), accuracy(batch.scored)
    steps = [step for one in batch.scored for step in one.rollout.scored.steps]
    entropies = np.concatenate([entropy[i, : len(s.tokens)] for i, s in enumerate(batch.samples)])
    grams = method.table["advantage"].get("grams", GRAMS)
    sampled = [tokens_of(one.rollout) for one in batch.scored]
    planning = np.concatenate([planning_tokens(tokens, grams) for tokens in sampled])
    return {
        "reward": reward,
        "accuracy": right,
        "gap": None if right is None else reward - right,
        "pass_at": _pass_rates(batch),
        "steps": len(steps) / len(batch.samples),
        "tokens": entropies.size / len(batch.samples),
        "faults": _mean([is_blamed(step) for step in steps]),
        "coverage": _mean([step.score is not None for step in steps]),
        "cut_off": fmean(one.cut_off for one in batch.samples),
        "dropped": fmean(one.dropped_by is not None for one in batch.credits),
        "entropy": _mean(entropies.tolist()),
        "planning_entropy": _mean(entropies[planning].tolist()),
        "execution_entropy": _mean(entropies[~planning].tolist()),
        "gram_entropy": gram_entropy(count_grams((tokens.text for tokens in sampled), grams)),
    }


def _pass_rates(batch: RolloutBatch) -> dict[str, float]:
    """pass@k for k = 1, 2, 4 and so on, and for the whole group."""
    groups: dict[int, list[bool]] = {}
    for group, one in zip(batch.groups, batch.scored, strict=True):
        if (outcome := outcome_of(one.rollout)) is not None:
            groups.setdefault(group, []).append(outcome > 0)
    size = min(map(len, groups.values()), default=0)
    sizes = sorted({size, *(2**power for power in range(size.bit_length()))} - {0})
    return {str(k): fmean(pass_at_k(len(g), sum(g), k) for g in groups.values()) for k in sizes}


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def run_updates(job: RLJob) -> list[Row]:
    """Run the loop to its end, with evaluations and checkpoints, and return the whole log."""
    try:
        with training_state():
            return _Run(job).run()
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        resuming = setting("resume", True)
        raise ModelError(f"out of memory; lower rl.batch_size, and add {resuming}") from None


class _Run:
    def __init__(self, job: RLJob) -> None:
        self._job, self._folder = job, job.folder
        self._table = table = job.recipe.table
        source = causal_checkpoint(table.model, job.recipe.folder)
        self._actor = Actor(source, table)
        for example in (*job.problems, *job.held_out):
            self._actor.prompt(example.trace)  # one that is too long is refused now, not hours in
        self._loop = PolicyLoop(self._actor, job.scorer, job.recipe.method)
        self._update = self._rollouts = 0
        self._restore()
        self._log = self._folder.read_log()

    def run(self) -> list[Row]:
        table = self._table
        if self._update == 0 and not self._log and self._job.held_out:
            self._record({"update": 0, "rollouts": 0, "held_out_accuracy": self._evaluate()})
        while self._update < table.updates and not self._is_at_goal():
            self._record(self._step())
            if self._update % table.save_every == 0:
                self._save()
        self._save()
        with self._folder.replacing_model() as staged, saving_model(self._folder.model):
            self._actor.save_model(staged)
        return self._log

    def _step(self) -> Row:
        table, started = self._table, time.monotonic()
        taken = problems_of_update(
            self._job.problems, self._update, table.problems_per_update, table.seed
        )
        batch = self._loop.collect(taken, self._update)
        stats = self._loop.learn(batch)
        self._update += 1
        self._rollouts += len(batch.samples)
        entry = {
            "update": self._update,
            "rollouts": self._rollouts,
            **batch_metrics(batch, stats.entropy.numpy(), self._job.recipe.method),
            **stats.metrics,
        }
        if self._job.scorer is UNSCORED:  # or it would say that there are no faults
            entry |= {"faults": None, "coverage": None}
        evaluates = self._update % table.eval_every == 0 or self._update == table.updates
        if evaluates or table.all_samples:
            self._folder.append(self._folder.samples, self._samples(batch))
        if evaluates and self._job.held_out:
            entry["held_out_accuracy"] = self._evaluate()
        return entry | {"seconds": round(time.monotonic() - started, 3)}

    def _evaluate(self) -> float | None:
        return accuracy(self._loop.attempt(self._job.held_out, UNSCORED, None)[1])

    def _is_at_goal(self) -> bool:
        goal, reached = self._table.goal, self._log and self._log[-1].get("held_out_accuracy")
        return goal is not None and isinstance(reached, float) and reached >= goal

    def _samples(self, batch: RolloutBatch) -> Iterator[Row]:
        count = len(batch.groups) if self._table.all_samples else batch.groups.count(0)
        for number in range(count):
            rollout, credit = batch.scored[number].rollout, batch.credits[number]
            yield {
                "id": f"{self._update}/{number}",
                "update": self._update,
                "problem": rollout.scored.trace.problem,
                **setting_to_json(rollout.scored.trace),
                "steps": [step.text for step in rollout.scored.steps],
                "answer": rollout.reference,
                "cut_off": rollout.cut_off,
                "outcome": rollout.outcome,
                "trace_reward": credit.trace_reward,
                "step_rewards": list(credit.step_rewards[: len(rollout.scored.steps)]),
            }

    def _record(self, entry: Row) -> None:
        self._log.append(entry)
        self._folder.append(self._folder.log, [entry])
        shown = [
            text.format(entry[key]) for key, text in _SHOWN.items() if entry.get(key) is not None
        ]
        line = "  ".join([f"update {entry['update']:,}/{self._table.updates:,}", *shown])
        is_kept = entry["update"] % self._table.eval_every == 0 or "held_out_accuracy" in entry
        self._job.listener.row(entry)
        (self._job.listener.note if is_kept else self._job.listener.status)(line)

    def _save(self) -> None:
        state = {
            "update": self._update,
            "rollouts": self._rollouts,
            "sizes": self._folder.sizes(),
            "actor": self._actor.state_dict(),
            "optimiser": self._loop.optimiser.state_dict(),
            "policy": self._loop.policy and self._loop.policy.state_dict(),
        }
        save_state(state, self._folder.checkpoint)
        with atomic_write(self._folder.curves) as file:
            file.write(draw_curves(self._log).encode())

    def _restore(self) -> None:
        folder = self._folder
        if not folder.checkpoint.exists():
            folder.rewind({})
            return
        try:
            state: dict[str, Any] = torch.load(folder.checkpoint, "cpu", weights_only=True)
            self._actor.load_state_dict(state["actor"])
            self._loop.optimiser.load_state_dict(state["optimiser"])
            if self._loop.policy is not None:
                self._loop.policy.load_state_dict(state["policy"])
            self._update, self._rollouts = state["update"], state["rollouts"]
        except Exception as error:  # torch raises many kinds for a damaged file
            if is_out_of_memory(error):
                raise
            raise UsageError(
                f"cannot resume: {folder.checkpoint} is damaged, or is of another model"
            ) from None
        folder.rewind(state["sizes"])
