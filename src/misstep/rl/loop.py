"""The reference loop: sample, score, assign credit, and take a gradient step.

The algorithms differ only in where advantages come from and in the loss. REINFORCE and GRPO take
them from the credit method; PPO takes only rewards from it, and learns a value for every token.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from misstep.core.errors import ModelError
from misstep.core.language import derive_seed
from misstep.core.trace import Example
from misstep.credit import Credit, Method
from misstep.credit.advantages.tree import TREE_COLUMN
from misstep.models.live import LivePolicy
from misstep.rl import losses
from misstep.rl.actor import DIVERGED, Actor, Reading, Sample
from misstep.rl.responses import Judged, Response, assign, judge, per_token, token_rewards
from misstep.rl.trees import grow
from misstep.scorers.recipe import Recipe

_LARGEST_GRADIENT = 1.0


@dataclass(frozen=True, slots=True)
class Batch:
    """One update's rollouts. `groups` numbers the problem of each."""

    samples: list[Sample]
    judged: list[Judged]
    credits: list[Credit]
    groups: list[int]


@dataclass(frozen=True, slots=True)
class Learnt:
    entropy: Tensor
    """Of each token, before the update."""
    figures: dict[str, float]


class Loop:
    def __init__(self, actor: Actor, scorer: Recipe, method: Method) -> None:
        self.actor, self.scorer, self.method = actor, scorer, method
        self.settings = settings = actor.settings
        self.optimiser = torch.optim.Adam(actor.parameters(), settings.learning_rate)
        self._reference = Actor(actor.checkpoint, settings) if settings.kl else None
        self.policy: LivePolicy | None = None
        """The actor as credit methods and tree sampling ask it, if any does."""
        if method.needs_policy or settings.branches:
            self.policy = LivePolicy(
                actor.model,
                actor.checkpoint.tokenizer,
                system=settings.system,
                batch_size=settings.sampled_at_once,
            )

    def collect(self, problems: Sequence[Example], update: int) -> Batch:
        groups = [n for n in range(len(problems)) for _ in range(self.settings.group_size)]
        asked, leaves = [problems[n] for n in groups], self.settings.leaves
        samples = self._sample(asked[::leaves], update)
        if self.policy is not None and leaves > 1:
            samples = grow(samples, self.policy, self.settings, update)
            asked = [
                replace(one, fields={**one.fields, TREE_COLUMN: number // leaves})
                for number, one in enumerate(asked)
            ]
        judged = self._judge(asked, samples, self.scorer)
        credits = assign(self.method, [one.rollout for one in judged], groups, update, self.policy)
        return Batch(samples, judged, credits, groups)

    def attempt(
        self, problems: Sequence[Example], scorer: Recipe, update: int | None
    ) -> tuple[list[Sample], list[Judged]]:
        """One response to each problem; the likeliest one if there is no `update` to seed it."""
        samples = self._sample(problems, update)
        return samples, self._judge(problems, samples, scorer)

    def _sample(self, problems: Sequence[Example], update: int | None) -> list[Sample]:
        samples: list[Sample] = []
        for rows in _slices(len(problems), self.settings.sampled_at_once):
            seed = None if update is None else derive_seed(self.settings.seed, update, rows.start)
            samples += self.actor.sample([self.actor.prompt(p.trace) for p in problems[rows]], seed)
        return samples

    def _judge(
        self, problems: Sequence[Example], samples: Sequence[Sample], scorer: Recipe
    ) -> list[Judged]:
        responses = [
            Response(
                problem=problem.trace.problem,
                token_ids=sample.tokens,
                prompt_ids=sample.prompt,
                cut_off=sample.cut_off,
                reference=problem.answer,
                context=problem.trace.context,
                id=problem.trace.id,
                fields=problem.fields,
                passages=problem.trace.passages,
                gold=problem.gold,
            )
            for problem, sample in zip(problems, samples, strict=True)
        ]
        return judge(responses, scorer, self.actor.spelling.decode, split=self.settings.split)

    def learn(self, batch: Batch) -> Learnt:
        settings, device = self.settings, self.actor.device
        samples = batch.samples
        pairs = zip(samples, batch.credits, strict=True)
        kept = [len(sample.tokens) * (credit.dropped_by is None) for sample, credit in pairs]
        width = max(len(sample.tokens) for sample in samples)
        mask = torch.arange(width, device=device) < torch.tensor(kept, device=device)[:, None]
        start = self._reference
        reference = None if start is None else self._read(start, samples).log_probs
        # With one pass and no critic, the pass that trains is also the one that sampled.
        needs_old = settings.algorithm == "ppo" or settings.epochs > 1
        old = self._read(self.actor, samples) if needs_old else None
        if settings.algorithm == "ppo" and old is not None:
            rewards = torch.from_numpy(token_rewards(batch.judged, batch.credits)).to(device)
            advantages = losses.gae(rewards, old.values, settings.gamma, settings.lambda_)
            returns, advantages = advantages + old.values, losses.whitened(advantages, mask)
        else:
            advantages = torch.from_numpy(per_token(batch.judged, batch.credits)).to(device)

        entropy, figures = torch.zeros_like(advantages), dict[str, float]()
        for epoch in range(settings.epochs):
            self.optimiser.zero_grad()
            for rows in _slices(len(samples), settings.batch_size):
                new = self.actor.read(samples[rows])
                part = rows, slice(new.log_probs.shape[1])
                if settings.algorithm == "reinforce":
                    loss = losses.reinforce(new.log_probs, advantages[part])
                else:
                    before = new.log_probs.detach() if old is None else old.log_probs[part]
                    loss = losses.clipped(new.log_probs, before, advantages[part], settings.clip)
                terms = {"policy_loss": (1.0, loss)}
                if settings.algorithm == "ppo":
                    terms["value_loss"] = settings.value_weight, (new.values - returns[part]) ** 2
                if reference is not None:
                    terms["kl"] = settings.kl, losses.kl_estimate(new.log_probs, reference[part])
                # Every token of the batch counts the same, so no length of response is favoured.
                means = {k: v[mask[part]].sum() / max(sum(kept), 1) for k, (_, v) in terms.items()}
                total: Any = sum(terms[name][0] * mean for name, mean in means.items())
                total.backward()
                if epoch == 0:
                    entropy[part] = new.entropy
                    figures = {k: figures.get(k, 0) + mean.item() for k, mean in means.items()}
            norm = torch.nn.utils.clip_grad_norm_(self.actor.parameters(), _LARGEST_GRADIENT)
            if not norm.isfinite():
                raise ModelError(f"the gradient is not a finite number; {DIVERGED}")
            if norm > 0:  # or Adam's momentum would move the weights on no evidence
                self.optimiser.step()
            figures.setdefault("gradient_norm", norm.item())
        return Learnt(entropy.cpu(), figures)

    @torch.no_grad()
    def _read(self, actor: Actor, samples: Sequence[Sample]) -> Reading:
        shape = len(samples), max(len(sample.tokens) for sample in samples)
        whole = Reading(*(torch.zeros(shape, device=actor.device) for _ in range(3)))
        for rows in _slices(len(samples), self.settings.batch_size):
            read = actor.read(samples[rows])
            part = rows, slice(read.log_probs.shape[1])
            whole.log_probs[part], whole.values[part] = read.log_probs, read.values
        return whole


def _slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))
