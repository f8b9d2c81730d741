"""`rollouts:POLICY`: a step scores the share of rollouts after it that reach the reference answer.

This is Math-Shepherd's soft estimate (arXiv 2312.08935). Departures: the problem alone is rolled
out first, and if nothing succeeds the scorer abstains; and a rollout that cannot be graded counts
neither way.
"""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from misstep.core.budget import Cost
from misstep.core.scorer import Meaning, Scorer, ScorerInfo
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.models.language.options import ModelOptions
from misstep.models.policies.loader import open_named
from misstep.models.scheduler import Work
from misstep.scorers.config import BuildContext, ScorerConfig, escape
from misstep.scorers.rollouts.completer import (
    MAX_STEPS,
    ROLLOUTS,
    TOO_LONG,
    Completer,
    Probe,
    objection,
    objection_to_every_prefix,
    open_lengths,
)

_SAMPLING = {"system", "separator", "temperature", "top_p", "max_tokens"}
# These change no score, and an address might hold a secret.
_NOT_IN_NAME = ModelOptions.model_fields.keys() - {"dtype", "api", "tokenizer"}


class RolloutScorer:
    def __init__(self, name: str, completer: Completer) -> None:
        self.info = ScorerInfo(name, meaning=Meaning.VALUE, reads_references=True)
        self._completer = completer

    def has_scores(self, trace: Trace) -> bool:
        return objection(trace, _answer(trace)) is None

    def why_no_scores(self, trace: Trace) -> str:
        return f"rollouts cannot score a trace {objection(trace, _answer(trace))}"

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        usable = (t for t in traces if not objection_to_every_prefix(t, _answer(t)))
        return sum((self._completer.likely_cost(t, open_lengths(t)) for t in usable), Cost())

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return self._completer.run(map(self._verdicts, traces))

    def _verdicts(self, trace: Trace) -> Work[list[Verdict]]:
        why = objection_to_every_prefix(trace, _answer(trace))
        if not trace.steps:
            return []
        probes = why or (yield from self._completer.every_prefix(trace, _answer(trace)))
        if isinstance(probes, str):
            kind = Abstention.TOO_LONG if probes == TOO_LONG else Abstention.NO_SCORE
            why = f"a trace {probes}"
            failed = Verdict(
                None, abstention=kind, reason=why, failure=f"rollouts cannot score {why}"
            )
            return [failed] * len(trace.steps)
        return list(map(_verdict, probes[1:]))


def _answer(trace: Trace) -> str:
    return (trace.reference and trace.reference.answer) or ""


def _verdict(probe: Probe) -> Verdict:
    abstention = None if probe.tries else Abstention.UNREADABLE
    return Verdict(probe.share, abstention=abstention, reason=probe.reason)


class RolloutsConfig(ModelOptions, ScorerConfig):
    argument = "policy"
    escaped = ("system", "separator")

    policy: str = Field(min_length=1)
    n: int = Field(default=ROLLOUTS, gt=0, le=4096)
    seed: int = 0
    max_steps: int = Field(default=MAX_STEPS, gt=0)
    examples: str | None = None
    system: str | None = None
    separator: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = Field(default=None, gt=0)

    def build(self, site: BuildContext) -> Scorer:
        given = self.model_dump(exclude_defaults=True, exclude={"kind", "policy"})
        policy = open_named(
            self.policy,
            {key: given[key] for key in ModelOptions.model_fields if key in given},
            {key: given[key] for key in _SAMPLING if key in given},
            examples=site.folder / Path(self.examples).expanduser() if self.examples else None,
            folder=site.folder,
        )
        site.files.extend(policy.files)
        deciding = (f"{k}={escape(str(v))}" for k, v in given.items() if k not in _NOT_IN_NAME)
        name = ",".join([f"rollouts:{self.policy}", *deciding])
        return RolloutScorer(name, Completer(policy, self.n, self.seed, self.max_steps))
