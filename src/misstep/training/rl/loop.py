"""The reference loop: sample, score, assign credit, and take a gradient step.

The algorithms differ only in where advantages come from and in the loss. REINFORCE and GRPO take
them from the credit method; PPO takes only rewards from it, and learns a value for every token.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from misstep.core.errors import ModelError
from misstep.core.language import derive_seed
from misstep.core.text.splitting import split_steps
from misstep.core.trace import Example
from misstep.credit import Credit, Method, Tokens
from misstep.credit.advantages import TREE_COLUMN
from misstep.credit.responses import (
    Response,
    ScoredResponse,
    assign,
    per_token,
    score_responses,
    token_rewards,
)
from misstep.models.live import LivePolicy
from misstep.models.token_model import Ids, SampleRequest, TokenModel
from misstep.scorers.loaded import LoadedScorer
from misstep.training.rl.actor import DIVERGED, Actor, Reading, Sample
from misstep.training.rl.config import Settings

# The formulas of policy-gradient training. Tensors are responses by tokens.


_LARGEST_LOG_RATIO = 20.0
"""Past this the exponential would soon overflow, and the gradient is clipped long before."""


def reinforce(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Williams (1992): raise each token's log-probability in proportion to its advantage."""
    return -advantages * log_probs


def clipped(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's objective (arXiv 1707.06347), which GRPO shares: moving a ratio far earns no more."""
    ratio = (log_probs - old_log_probs).clamp(max=_LARGEST_LOG_RATIO).exp()
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def kl_estimate(log_probs: Tensor, reference_log_probs: Tensor) -> Tensor:
    """u − log u − 1 for u = π_ref / π, as in GRPO (arXiv 2402.03300). It is never negative."""
    log_u = (reference_log_probs - log_probs).clamp(max=_LARGEST_LOG_RATIO)
    return log_u.expm1() - log_u


def gae(rewards: Tensor, values: Tensor, gamma: float, lambda_: float) -> Tensor:
    """Generalised advantages (arXiv 1506.02438). Both inputs are 0 after a response's end."""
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


# Tree-GRPO's sampling (arXiv 2509.21240): rollouts that branch off those already sampled.
#
# Each chain is a tree. In every round, some of its nodes are picked at random and rolled out to the
# end. A node is the text before a step, the empty one included; the paper's are an agent's turns.
# Rivals then share their beginnings, which are sampled once and tell where they went apart.


def grow(
    chains: Sequence[Sample], policy: TokenModel, settings: Settings, update: int
) -> list[Sample]:
    """The leaves of the first chain's tree, then those of the second, and so on."""
    trees = [[chain] for chain in chains]
    for round_ in range(settings.branch_rounds or 1):
        chance = random.Random(derive_seed("trees", settings.seed, update, round_))
        picked = [
            (tree, node)
            for tree in trees
            for node in _pick(_nodes(tree, policy, settings.split), settings.branches or 0, chance)
        ]
        draws = [
            SampleRequest(
                before=(*tree[0].prompt, *node),
                max_tokens=settings.max_tokens - len(node),
                temperature=settings.temperature,
                seed=chance.getrandbits(31),
            )
            for tree, node in picked
        ]
        for (tree, node), rest in zip(picked, policy.sample(draws), strict=True):
            tree.append(Sample(tree[0].prompt, [*node, *rest.tokens], rest.cut_off))
    return [leaf for tree in trees for leaf in tree]


def _nodes(tree: Sequence[Sample], policy: TokenModel, split: str) -> list[Ids]:
    """Each counts once, however many leaves lie under it. Each has a token after it."""
    nodes: dict[Ids, None] = {(): None}
    for leaf in tree:
        steps = split_steps(policy.decode(leaf.tokens), rule=split)
        tokens = Tokens(leaf.tokens, steps, policy.decode)
        befores = map(tokens.before, range(len(steps)))
        nodes |= dict.fromkeys(one for one in befores if len(one) < len(tokens.spelt))
    return list(nodes)


def _pick(nodes: list[Ids], count: int, chance: random.Random) -> list[Ids]:
    """No node comes again before all have come."""
    whole, rest = divmod(count, len(nodes))
    return nodes * whole + chance.sample(nodes, rest)


# The reference loop: sample, score, assign credit, and take a gradient step.


_LARGEST_GRADIENT = 1.0


@dataclass(frozen=True, slots=True)
class Batch:
    """One update's rollouts. `groups` numbers the problem of each."""

    samples: list[Sample]
    judged: list[ScoredResponse]
    credits: list[Credit]
    groups: list[int]


@dataclass(frozen=True, slots=True)
class Learnt:
    entropy: Tensor
    """Of each token, before the update."""
    figures: dict[str, float]


class Loop:
    def __init__(self, actor: Actor, scorer: LoadedScorer, method: Method) -> None:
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
        self, problems: Sequence[Example], scorer: LoadedScorer, update: int | None
    ) -> tuple[list[Sample], list[ScoredResponse]]:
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
        self, problems: Sequence[Example], samples: Sequence[Sample], scorer: LoadedScorer
    ) -> list[ScoredResponse]:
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
        return score_responses(
            responses, scorer, self.actor.spelling.decode, split=self.settings.split
        )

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
            advantages = gae(rewards, old.values, settings.gamma, settings.lambda_)
            returns, advantages = advantages + old.values, whitened(advantages, mask)
        else:
            advantages = torch.from_numpy(per_token(batch.judged, batch.credits)).to(device)

        entropy, figures = torch.zeros_like(advantages), dict[str, float]()
        for epoch in range(settings.epochs):
            self.optimiser.zero_grad()
            for rows in _slices(len(samples), settings.batch_size):
                new = self.actor.read(samples[rows])
                part = rows, slice(new.log_probs.shape[1])
                if settings.algorithm == "reinforce":
                    loss = reinforce(new.log_probs, advantages[part])
                else:
                    before = new.log_probs.detach() if old is None else old.log_probs[part]
                    loss = clipped(new.log_probs, before, advantages[part], settings.clip)
                terms = {"policy_loss": (1.0, loss)}
                if settings.algorithm == "ppo":
                    terms["value_loss"] = settings.value_weight, (new.values - returns[part]) ** 2
                if reference is not None:
                    terms["kl"] = settings.kl, kl_estimate(new.log_probs, reference[part])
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
