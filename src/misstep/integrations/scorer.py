"""What TRL's and verl's adapters share: the user's settings, and scoring what the policy wrote."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean
from typing import Any, Self, TypeAlias

import numpy as np

from misstep.core.aggregation import UNVERIFIED
from misstep.core.errors import UsageError
from misstep.core.scored import ScoredTrace, Status
from misstep.core.text.splitting import check_rule, split_steps
from misstep.core.text.thinking import decoder
from misstep.core.trace import Example, Step, Trace
from misstep.credit import Credit, Method, Rollout
from misstep.credit.job import load_method
from misstep.credit.parts import READ_OUTCOMES
from misstep.credit.responses import Response, ScoredResponse, score_distinct, score_responses
from misstep.data.reader import example_from_row
from misstep.data.records import ReadOptions
from misstep.integrations.messages import BLANK_LINE, steps_of_tokens
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.specs import ScorerSpec, load_scorer, with_rules

Scorers: TypeAlias = ScorerSpec | Sequence[ScorerSpec]
RuleFiles: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
MethodSpec: TypeAlias = Method | str | os.PathLike[str] | Mapping[str, Any]

# Stand-ins for the tokens that the policy did not write. No vocabulary has negative ids.
_BREAK, _HIDDEN = -1, -2


def as_method(given: MethodSpec | None) -> Method:
    """From a name, a recipe file or a `[credit]` table. None gives the default."""
    if given is None:
        return Method()
    if isinstance(given, Method):
        return given
    if isinstance(given, str | os.PathLike):
        return load_method(os.fspath(given))
    if not isinstance(given, Mapping) or given.keys() - {"advantage", "rewards", "gates"}:
        raise UsageError(
            "a method is a name, a recipe file, a Method, or a table of advantage, rewards and "
            f"gates, not {given!r}"
        )
    return Method(**given)


def without_policy(method: Method, who: str) -> Method:
    if method.needs_policy:
        raise UsageError(
            f"this method asks the policy, which {who} cannot reach; use TRL's StepGRPOTrainer"
        )
    return method


def reads_outcomes(method: Method) -> bool:
    return any(part["kind"] in READ_OUTCOMES for part in method.table["rewards"])


@dataclass(frozen=True, slots=True)
class ResponseScorer:
    """A scorer, and the rule that splits a response into steps for it."""

    recipe: LoadedScorer
    split: str

    @classmethod
    def load(cls, scorer: Scorers, split: str, run_code: bool, rules: RuleFiles = ()) -> Self:
        check_rule(split, 0)
        specs = [scorer] if isinstance(scorer, str) or not isinstance(scorer, Sequence) else scorer
        files = [rules] if isinstance(rules, str | os.PathLike) else rules or ()
        return cls(with_rules(load_scorer(list(specs), run_code=run_code), files), split)

    def posed(self, trace: Trace, answer: str | None, row: Mapping[str, Any]) -> Example:
        """With the passages and the gold trace that a dataset's row holds."""
        cells = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in row.items()}
        return replace(example_from_row(cells, trace, ReadOptions(split=self.split)), answer=answer)

    def replies(
        self, examples: Sequence[Example], replies: Sequence[str | tuple[Step, ...]]
    ) -> list[ScoredTrace]:
        """Each reply is a text, or the turns of a run."""
        filled = []
        for example, reply in zip(examples, replies, strict=True):
            steps = tuple(split_steps(reply, rule=self.split)) if isinstance(reply, str) else reply
            trace = replace(example.trace, steps=steps, is_agent_run=not isinstance(reply, str))
            filled.append(replace(example, trace=trace))
        return score_distinct(filled, self.recipe)

    def tokens(
        self, responses: Sequence[Response], tokenizer: Any, parsed: Sequence[Any] | None = None
    ) -> list[ScoredResponse]:
        """A tool's output is in no step: its faults and answers are not the policy's.

        `parsed` has each response's messages, if the trainer has read the calls.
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
        judged = score_responses(read, self.recipe, decode, split=self.split)
        for response, one in zip(responses, judged, strict=True):
            if (tokens := one.rollout.tokens) is not None:  # the policy does read its tools' output
                tokens.ids = tuple(response.token_ids[: len(tokens.ids)])
        return judged


def _hidden(response: Response) -> Response:
    if (mask := response.mask) is None:
        return response
    ids = [
        token if written else _BREAK if index == 0 or mask[index - 1] else _HIDDEN
        for index, (token, written) in enumerate(zip(response.token_ids, mask, strict=True))
    ]
    return replace(response, token_ids=ids)


def figures(rollouts: Sequence[Rollout]) -> dict[str, float]:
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


def logged(rollouts: Sequence[Rollout], credits: Sequence[Credit]) -> dict[str, float]:
    """Under the names that a trainer logs."""
    dropped = fmean(credit.dropped_by is not None for credit in credits)
    found = figures(rollouts) | {"dropped": dropped}
    return {f"misstep/{name}": value for name, value in found.items()}


def numbered(rollout: Rollout, number: int) -> Rollout:
    """With its place in the batch as its id, for messages and for the `random` control's seed."""
    scored = rollout.scored
    return replace(rollout, scored=replace(scored, trace=replace(scored.trace, id=number)))
