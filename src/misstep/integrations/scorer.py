"""What the adapters for TRL and verl share: scoring what the policy wrote, and metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean
from typing import Any, Self

import numpy as np

from misstep.core import UNVERIFIED, Example, ScoredTrace, Status, Step, Trace, UsageError
from misstep.core.text import check_rule, decoder, split_steps
from misstep.credit import (
    Credit,
    Method,
    Response,
    Rollout,
    ScoredResponse,
    score_distinct,
    score_responses,
)
from misstep.data import ReadOptions, example_from_row
from misstep.integrations.messages import BLANK_LINE, steps_of_tokens
from misstep.scorers import LoadedScorer, RuleFiles, Scorers, load_scorer

# Stand-ins for the tokens that the policy did not write. No vocabulary has negative ids.
_BREAK, _HIDDEN = -1, -2


def without_policy(method: Method, who: str) -> Method:
    """The method, unless it asks the policy, which `who` cannot reach."""
    if method.needs_policy:
        raise UsageError(
            f"this method asks the policy, which {who} cannot reach; use TRL's StepGRPOTrainer"
        )
    return method


@dataclass(frozen=True, slots=True)
class ResponseScorer:
    """A scorer, and the rule that splits a response into steps for it."""

    scorer: LoadedScorer
    split: str

    @classmethod
    def load(cls, scorer: Scorers, split: str, run_code: bool, rules: RuleFiles = ()) -> Self:
        check_rule(split, 0)
        return cls(load_scorer(scorer, rules=rules, run_code=run_code), split)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy gives the same rewards wherever it goes, whatever becomes of the files."""
        return type(self), (replace(self.scorer, tree=None), self.split)

    def example(self, trace: Trace, answer: str | None, row: Mapping[str, Any]) -> Example:
        """A problem with its answer, and the passages and the gold trace that its row holds."""
        cells = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in row.items()}
        return replace(example_from_row(cells, trace, ReadOptions(split=self.split)), answer=answer)

    def score_texts(
        self, examples: Sequence[Example], completions: Sequence[str | tuple[Step, ...]]
    ) -> list[ScoredTrace]:
        """The scored traces of completions, each of which is a text or the turns of a run."""
        filled = []
        for example, completion in zip(examples, completions, strict=True):
            steps = (
                tuple(split_steps(completion, rule=self.split))
                if isinstance(completion, str)
                else completion
            )
            trace = replace(
                example.trace, steps=steps, is_agent_run=not isinstance(completion, str)
            )
            filled.append(replace(example, trace=trace))
        return score_distinct(filled, self.scorer)

    def score_tokens(
        self, responses: Sequence[Response], tokenizer: Any, parsed: Sequence[Any] | None = None
    ) -> list[ScoredResponse]:
        """The responses, scored from their sampled tokens.

        A tool's output is in no step, since its faults and answers are not the policy's. `parsed`
        has each response's messages, if the trainer has read the calls.
        """
        spell = decoder(tokenizer)

        def decode(ids: list[int]) -> str:
            pieces = []
            for is_written, run in groupby(ids, lambda token: token >= 0):
                tokens = list(run)
                if is_written:
                    pieces.append(spell(tokens))
                elif _BREAK in tokens:
                    pieces.append(BLANK_LINE)
            return "".join(pieces)

        read = [
            _hidden(replace(one, turns=steps_of_tokens(one, spell, messages)))
            for one, messages in zip(responses, parsed or [None] * len(responses), strict=True)
        ]
        scored = score_responses(read, self.scorer, decode, split=self.split)
        for response, one in zip(responses, scored, strict=True):
            if (tokens := one.rollout.tokens) is not None:  # the policy does read its tools' output
                tokens.ids = tuple(response.token_ids[: len(tokens.ids)])
        return scored


def _hidden(response: Response) -> Response:
    """The response with stand-ins for the tokens that the policy did not write."""
    if (mask := response.mask) is None:
        return response
    ids = [
        token if written else _BREAK if index == 0 or mask[index - 1] else _HIDDEN
        for index, (token, written) in enumerate(zip(response.token_ids, mask, strict=True))
    ]
    return replace(response, token_ids=ids)


def metrics_of(rollouts: Sequence[Rollout]) -> dict[str, float]:
    """Metrics of responses whose outcome, if they have one, is still that of the answer alone."""
    steps = [step for rollout in rollouts for step in rollout.scored.steps]
    blamed = sum(step.status in (Status.FAULT, Status.CORRECTED) for step in steps)
    found = {
        "steps": len(steps) / len(rollouts),
        "faults": blamed / len(rollouts),
        "unreadable": sum(step.abstention in UNVERIFIED for step in steps) / len(rollouts),
        "coverage": sum(step.score is not None for step in steps) / max(len(steps), 1),
    }
    right = [bool(one.outcome) and not one.cut_off for one in rollouts if one.outcome is not None]
    return found | ({"accuracy": fmean(right)} if right else {})


def logged_metrics(rollouts: Sequence[Rollout], credits: Sequence[Credit]) -> dict[str, float]:
    """A batch's metrics, under the names that a trainer logs."""
    dropped = fmean(credit.dropped_by is not None for credit in credits)
    found = metrics_of(rollouts) | {"dropped": dropped}
    return {f"misstep/{name}": value for name, value in found.items()}


def numbered(rollout: Rollout, number: int) -> Rollout:
    """The rollout with its place in the batch as its id, for messages and for `random`'s seed."""
    scored = rollout.scored
    return replace(rollout, scored=replace(scored, trace=replace(scored.trace, id=number)))
