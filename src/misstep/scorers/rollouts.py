"""Monte Carlo rollouts: how often a policy reaches the reference answer from a prefix.

`Completer` samples and grades them, for labelling too. The scorer `rollouts:POLICY` gives each step
the share that succeed after it, which is Math-Shepherd's soft estimate (arXiv 2312.08935).
Departures: the problem alone is rolled out first, and if nothing succeeds the scorer abstains; and
a rollout that cannot be graded counts neither way.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

from pydantic import Field

from misstep.core import (
    Abstention,
    BaseScorer,
    Cost,
    Extension,
    Meaning,
    Request,
    Scorer,
    ScorerInfo,
    Step,
    Stop,
    Trace,
    UsageError,
    Verdict,
    counted,
    derive_seed,
    likely_tokens,
)
from misstep.core.text import added_replies, step_replies
from misstep.data.answers import is_correct, marked_answer
from misstep.models import ModelOptions, SampleCall, Scheduler, Work
from misstep.models.policies import OpenPolicy, open_named
from misstep.scorers.config import BuildContext, ScorerConfig, escape

ROLLOUTS, MAX_STEPS = 8, 40
_MAX_TRACE_STEPS = 1_000
"""Each prefix is read again by every rollout, so cost grows as the square."""
TOO_LONG = f"of more than {_MAX_TRACE_STEPS:,} steps"
NO_ANSWER = "with no reference answer"
AGENT_RUN = "of an agent, whose tools a rollout cannot call"
UNSOLVED = "on which every rollout fails from the start"
UNGRADED = "with a prefix of which no rollout could be graded"

_SAMPLING = {"system", "separator", "temperature", "top_p", "max_tokens"}
# These change no score, and an address might hold a secret.
_NOT_IN_NAME = ModelOptions.model_fields.keys() - {"dtype", "api", "tokenizer"}


_Result = TypeVar("_Result")


@dataclass(frozen=True, slots=True)
class RolloutCounts:
    """How the rollouts of one prefix ended. Those that could not be graded are not `tries`."""

    successes: int
    tries: int
    cut_off: int = 0
    """Tries that reached a limit with no answer, and so failed."""
    wrong: tuple[Extension, ...] = ()
    """Tries that ended in a wrong answer."""
    is_end: bool = False
    """The prefix gives the final answer, so it was graded as it is, as the one try."""

    @property
    def share(self) -> float | None:
        return self.successes / self.tries if self.tries else None

    @property
    def reason(self) -> str:
        if not self.tries:
            return "the answer cannot be graded" if self.is_end else "no rollout could be graded"
        if self.is_end:
            return f"the final answer is {'right' if self.successes else 'wrong'}"
        cut = f" ({self.cut_off} cut off)" if self.cut_off else ""
        return f"{self.successes} of {counted(self.tries, 'rollout')} reached the answer{cut}"


@dataclass(frozen=True, slots=True)
class Completer:
    """Finishes prefixes with a policy, `n` times each, and grades what it wrote."""

    policy: OpenPolicy
    n: int = ROLLOUTS
    seed: int = 0
    max_steps: int = MAX_STEPS

    def __post_init__(self) -> None:
        if self.n > 1 and self.policy.settings.get("temperature") == 0:
            raise UsageError(
                f"at temperature 0 a prefix's {self.n} rollouts would all be the same; "
                "raise it, or ask for one"
            )

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.policy.settings, "n": self.n, "seed": self.seed, "max_steps": self.max_steps}

    def run(self, works: Iterable[Work[_Result]]) -> list[_Result]:
        """The results in order. The works' requests share the policy's batches."""

        def numbered(index: int, work: Work[_Result]) -> Work[tuple[int, _Result]]:
            return index, (yield from work)

        scheduler = Scheduler[tuple[int, _Result]](self.policy.policy, lambda _: [], eager=True)
        results = dict(scheduler.run(numbered(*pair) for pair in enumerate(works)))
        return [results[index] for index in range(len(results))]

    def probe(self, trace: Trace, answer: str, lengths: Sequence[int]) -> Work[list[RolloutCounts]]:
        """Roll out the prefix of each length. Its seeds depend on no other prefix or row."""
        requests = [request for length in lengths for request in self._requests(trace, length)]
        extensions = iter((yield from self._finish(requests)))
        return [
            _graded(_prefix(trace, length), answer, list(islice(extensions, self.n)))
            for length in lengths
        ]

    def every_prefix(self, trace: Trace, answer: str) -> Work[list[RolloutCounts] | str]:
        """The counts of each prefix from the empty one on, or why they would say nothing."""
        [start] = yield from self.probe(trace, answer, [0])
        if not start.successes:
            return UNSOLVED if start.tries else UNGRADED
        later = yield from self.probe(trace, answer, open_lengths(trace)[1:])
        return [start, *later, *filter(None, [ending_of(trace, answer)])]

    def likely_cost(self, trace: Trace, lengths: Iterable[int]) -> Cost:
        """The cost of rolling out these prefixes, if each rollout is as long as the rest."""
        steps = trace.steps
        size = max(sum(likely_tokens(step.text) for step in steps) // max(len(steps), 1), 1)
        cost = Cost()
        for length in lengths:
            left = min(max(len(steps) - length, 1), self.max_steps)
            request = Request(trace=_prefix(trace, length), seed=0, steps=left)
            cost += self.policy.policy.likely_cost(request, size)
        return cost.times(self.n)

    def _finish(self, requests: list[Request]) -> Work[Sequence[Extension]]:
        if str(self.policy.settings.get("policy")).startswith("py:"):
            return (yield from _step_by_step(requests))
        return (yield SampleCall(requests)) if requests else ()

    def _requests(self, trace: Trace, length: int) -> list[Request]:
        prefix = _prefix(trace, length)
        base = derive_seed(self.seed, trace.id, trace.problem, [step.text for step in prefix.steps])
        return [
            Request(trace=prefix, seed=derive_seed(base, draw), steps=self.max_steps)
            for draw in range(self.n)
        ]


def objection(trace: Trace, answer: str | None) -> str | None:
    """Why a trace cannot be rolled out, in words that follow "a trace"."""
    if trace.is_agent_run:
        return AGENT_RUN
    return None if answer and answer.strip() else NO_ANSWER


def objection_to_every_prefix(trace: Trace, answer: str | None) -> str | None:
    """As `objection`, but also for a trace with too many prefixes."""
    return objection(trace, answer) or (TOO_LONG if len(trace.steps) > _MAX_TRACE_STEPS else None)


def open_lengths(trace: Trace) -> range:
    """The lengths of the prefixes that leave the policy something to do, 0 included."""
    return range(len(trace.steps) + (not _has_ended(trace)))


def ending_of(trace: Trace, answer: str) -> RolloutCounts | None:
    """The grade of the trace's own answer as one try; None if its last step marks none."""
    if not _has_ended(trace):
        return None
    correct = is_correct(trace, answer)
    return RolloutCounts(int(bool(correct)), int(correct is not None), is_end=True)


def extended(trace: Trace, extension: Extension) -> Trace:
    """`trace` with a rollout's steps added, as a finished trace."""
    return replace(trace, steps=(*trace.steps, *map(Step, extension.steps)), is_open=False)


def _step_by_step(requests: list[Request]) -> Work[list[Extension]]:
    """A function has no turn to end, so its rollout ends as a row does, at any marked answer."""
    made = [Extension(steps=(), tokens=0)] * len(requests)
    going = list(range(len(requests)))
    while going:
        sent = {i: _next_request(requests[i], made[i]) for i in going}
        extensions = yield SampleCall(list(sent.values()))
        for i, extension in zip(going, extensions, strict=True):
            made[i] = replace(
                extension,
                steps=made[i].steps + extension.steps,
                tokens=made[i].tokens + extension.tokens,
                finished=extension.finished or _marks_answer(sent[i].trace, extension),
            )
        going = [
            i
            for i in going
            if not (made[i].finished or made[i].stop) and len(made[i].steps) < requests[i].steps
        ]
    return made


def _next_request(request: Request, so_far: Extension) -> Request:
    trace = replace(request.trace, steps=(*request.trace.steps, *map(Step, so_far.steps)))
    return Request(trace=trace, seed=derive_seed(request.seed, len(so_far.steps)))


def _marks_answer(prefix: Trace, extension: Extension) -> bool:
    return marked_answer("\n\n".join(added_replies(prefix, extension.steps))) is not None


def _has_ended(trace: Trace) -> bool:
    last = step_replies(trace.steps)[-1] if trace.steps else ""
    return not trace.is_open and marked_answer(last) is not None


def _prefix(trace: Trace, length: int) -> Trace:
    return replace(trace, steps=trace.steps[:length], is_open=True, reference=None)


def _graded(prefix: Trace, answer: str, extensions: list[Extension]) -> RolloutCounts:
    successes, cut_off, wrong = 0, 0, []
    for extension in extensions:
        stop = extension.stop
        if stop in (Stop.CONTEXT, Stop.REFUSED) or (stop == Stop.EMPTY and not extension.steps):
            continue  # that is no fault of the prefix
        has_ended = extension.finished or stop == Stop.EMPTY
        if not has_ended and not _marks_answer(prefix, extension):
            cut_off += 1  # or a number that it happened to stop at would be graded
        elif correct := is_correct(extended(prefix, extension), answer):
            successes += 1
        elif correct is not None:
            wrong.append(extension)
    return RolloutCounts(successes, successes + cut_off + len(wrong), cut_off, tuple(wrong))


class RolloutScorer(BaseScorer):
    """For each step, the share of the rollouts after it that reach the reference answer."""

    def __init__(self, name: str, completer: Completer) -> None:
        self.info = ScorerInfo(name, meaning=Meaning.VALUE, reads_references=True)
        self._completer = completer

    def why_no_scores(self, trace: Trace) -> str | None:
        why = objection(trace, _answer(trace))
        return why and f"rollouts cannot score a trace {why}"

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


def _verdict(probe: RolloutCounts) -> Verdict:
    abstention = None if probe.tries else Abstention.UNREADABLE
    return Verdict(probe.share, abstention=abstention, reason=probe.reason)


class RolloutsConfig(ModelOptions, ScorerConfig):
    """`rollouts:POLICY`."""

    escaped = ("system", "separator")

    policy: str = Field(min_length=1)
    """The model that finishes each prefix, as a folder, a hub id or a server's name for it; or
    `py:MODULE:NAME`."""
    n: int = Field(default=ROLLOUTS, gt=0, le=4096)
    """The rollouts of each prefix."""
    seed: int = 0
    """Mixed with each prefix's text, so that order and batching change nothing."""
    max_steps: int = Field(default=MAX_STEPS, gt=0)
    """The most steps that a rollout adds."""
    examples: str | None = None
    """A file of solved problems to show the policy first."""
    system: str | None = None
    """The policy's system prompt."""
    separator: str | None = None
    """What stands between steps. The default is a blank line."""
    temperature: float | None = None
    """The sampling temperature. The default is 0.8."""
    top_p: float | None = None
    """Sample from the likeliest tokens that have this much probability. The default is 1."""
    max_tokens: int | None = Field(default=None, gt=0)
    """The most tokens in a rollout. The default is 2,048."""

    def build(self, context: BuildContext) -> Scorer:
        given = self.model_dump(exclude_defaults=True, exclude={"kind", "policy"})
        policy = open_named(
            self.policy,
            {key: given[key] for key in ModelOptions.model_fields if key in given},
            {key: given[key] for key in _SAMPLING if key in given},
            examples=context.path(self.examples) if self.examples else None,
            folder=context.folder,
        )
        context.files.extend(policy.files)
        named = (f"{k}={escape(str(v))}" for k, v in given.items() if k not in _NOT_IN_NAME)
        name = ",".join([f"rollouts:{self.policy}", *named])
        return RolloutScorer(name, Completer(policy, self.n, self.seed, self.max_steps))
