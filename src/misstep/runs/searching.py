"""The `search` job: files of problems in, one row for each with its answer and its tree out."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from misstep.core.contract import likely_cost
from misstep.core.errors import UsageError
from misstep.core.language import likely_tokens
from misstep.core.policy import Request, Stop
from misstep.core.scored import ScoredTrace
from misstep.core.spending import Cost
from misstep.core.trace import Step, Trace
from misstep.core.version import __version__
from misstep.formats.problems import read_problems
from misstep.formats.reading import BadRow
from misstep.formats.scored import error_row
from misstep.models.policies.opening import OpenPolicy
from misstep.runs.job import in_order
from misstep.runs.numbered import Finished, Numbered
from misstep.runs.paths import digest
from misstep.runs.preparing import Item, policy_weights, read_items, run_name, run_settings
from misstep.runs.reordering import keep_all_but
from misstep.runs.run import Plan, Run
from misstep.runs.scoring_on_cores import Score, scoring_on_cores
from misstep.runs.search_rows import baseline_entry, search_row, why_unfinished
from misstep.runs.sinks import Row, encode_rows
from misstep.runs.spreading import Spread
from misstep.scorers.portable import is_plain_program
from misstep.scorers.recipe import Recipe
from misstep.search.methods import METHODS, likely_demand
from misstep.search.sampling import majority_for
from misstep.search.scheduler import Scheduler
from misstep.search.session import Session, Work
from misstep.search.settings import Settings
from misstep.workers.hand import usable_cores

LIKELY_STEPS, LIKELY_STEP_TOKENS = 8, 50
"""The solution that a dry run assumes where it has no examples to go by."""

_NOTHING_WRITTEN = {
    Stop.CONTEXT: "the prompt and its reply do not fit in the policy's context; shorten the "
    "problem or the examples, lower --max-tokens, or give the model a longer context",
    Stop.EMPTY: "the policy gave only empty replies, though each was asked for three times",
    Stop.CUT_OFF: "the policy wrote no step within --max-tokens or --max-step-tokens; raise them",
    Stop.REFUSED: "the prompt was refused",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchJob:
    policy: OpenPolicy
    recipe: Recipe | None
    """None for majority vote, which scores nothing."""
    settings: Settings
    vs_majority: bool = False

    def __post_init__(self) -> None:
        if self.recipe and (why := self.recipe.aggregation.objection(self.settings.max_steps)):
            raise UsageError(f"a trace may have {why}, or lower --max-steps")

    @property
    def searched_by(self) -> dict[str, Any]:
        scoring: dict[str, Any] = {"scorer": None}
        if recipe := self.recipe:
            scoring = {
                "scorer": recipe.scorer.info.name,
                "aggregate": recipe.aggregation.name,
                "threshold": recipe.threshold,
            }
        return {
            **self.settings.deciding(),
            **self.policy.settings,
            **scoring,
            "misstep": __version__,
        }

    def search(self, item: Item) -> Work[Row]:
        if isinstance(item, BadRow):
            return error_row(item)
        example, settings = item.example, self.settings
        bounds = self.recipe.scorer.info.range if self.recipe else (0.0, 1.0)
        session = Session(example.trace, settings, bounds)
        outcome = yield from METHODS[settings.method](session)
        if outcome.chosen is None and (stop := why_unfinished(session, None)) in _NOTHING_WRITTEN:
            why = _NOTHING_WRITTEN[stop] + (f": {session.refusal}" if stop is Stop.REFUSED else "")
            fields = {"problem": example.trace.problem, **example.fields}
            bad = BadRow(example.trace.id, item.place, why, fields)
            return error_row(bad) | {"stopped": stop.value}
        row = search_row(example, session, outcome, self.searched_by)
        if self.vs_majority:
            rival = Session(example.trace, replace(settings, tokens_per_problem=None), bounds)
            length = likely_tokens("\n\n".join(row["steps"]))
            voted = yield from majority_for(rival, session.tokens, length)
            row["majority"] = baseline_entry(example, rival, voted)
        return row

    def finish(
        self, problems: Iterable[Numbered], score: Score, *, eager: bool
    ) -> Generator[Finished, None, None]:
        """Each row as its search ends."""

        def work(index: int, item: Item) -> Work[tuple[int, Row]]:
            return index, (yield from self.search(item))

        scheduler = Scheduler[tuple[int, Row]](self.policy.policy, score, eager=eager)
        results = scheduler.run(work(*pair) for pair in problems)
        while True:
            with redirect_stdout(sys.stderr):  # what a policy prints must not land among the rows
                result = next(results, None)
            if result is None:
                return
            yield [result]

    def process(self, items: Sequence[Item]) -> list[Row]:
        rows = dict(chain.from_iterable(self.finish(enumerate(items), self.score, eager=True)))
        return [rows[index] for index in range(len(items))]

    def score(self, traces: Sequence[Trace]) -> list[ScoredTrace]:
        return self.recipe.score(traces) if self.recipe else []

    def made_from(self, row: Row, item: Item) -> bool:
        if isinstance(item, BadRow):
            return bool(row.get("error") == error_row(item)["error"])
        trace = item.example.trace
        if "error" in row:
            return bool(row.get("id") == trace.id)
        wanted = {"id": trace.id, "problem": trace.problem, "searched_by": self.searched_by}
        return encode_rows([{key: row.get(key) for key in wanted}]) == encode_rows([wanted])

    def likely_cost(self, problem: Trace) -> Cost:
        steps = self.likely_steps()
        length = max(sum(likely_tokens(step.text) for step in steps) // len(steps), 1)
        solutions, single_steps = likely_demand(self.settings, len(steps))
        half = replace(problem, steps=steps[: len(steps) // 2])
        whole = self.policy.policy.likely_cost(
            Request(trace=problem, seed=0, steps=len(steps)), length
        )
        one = self.policy.policy.likely_cost(Request(trace=half, seed=0), length)
        cost = whole.times(solutions) + one.times(single_steps)
        if (most := self.settings.tokens_per_problem) and most < cost.generated_tokens:
            share = most / cost.generated_tokens
        else:
            share = 1.0
        if self.vs_majority:
            cost += whole.times(cost.generated_tokens / max(whole.generated_tokens, 1))
        if self.recipe:
            scoring = likely_cost(self.recipe.scorer, [replace(problem, steps=steps)])
            cost += scoring.times(solutions + single_steps / len(steps))
        return cost.times(share)

    def likely_steps(self) -> tuple[Step, ...]:
        filler = "word " * (LIKELY_STEP_TOKENS * 3 // 5 - 1)
        usual = tuple(Step(f"{number}. {filler}") for number in range(LIKELY_STEPS))
        examples = [example.steps for example in self.policy.examples]
        return max(examples, key=len, default=usual)[: self.settings.max_steps]


def search_files(
    run: Run,
    job: SearchJob,
    on_row: Callable[[Row], None] = lambda row: None,
    spread: Spread | None = None,
) -> None:
    """Search each problem of the input. The outputs change only if all goes well."""
    plan, has_gaps = _plan(run, job), False
    items = plan.read()
    with plan.open_sink() as sink:
        finish = partial(spread.finish, sink=sink) if spread else partial(_here, job, run.workers)
        with closing(in_order(sink, items, job.made_from, finish)) as rows:
            for row in rows:
                has_gaps |= _is_unanswered(row)
                on_row(row)
        if has_gaps:
            keep_all_but(sink, _is_unanswered)
        if run.report is not None:
            from misstep.report.search import write_search_report

            write_search_report({run_name(run.inputs): sink.rows()}, run.report)


def likely_search_cost(run: Run, job: SearchJob, on_problem: Callable[[str], None]) -> Cost:
    def cost_of(items: Sequence[Item]) -> Cost:
        problems = (item.example.trace for item in items if not isinstance(item, BadRow))
        return sum(map(job.likely_cost, problems), Cost())

    return _plan(run, job).likely_cost(cost_of, on_problem)


def _plan(run: Run, job: SearchJob) -> Plan[Item]:
    def deciding() -> dict[str, object]:
        flags = {**job.settings.deciding(), **job.policy.settings, "vs_majority": job.vs_majority}
        return {
            **run_settings(run.files, job.recipe, run.options, run.limit),
            **{name.replace("_", " "): value for name, value in flags.items()},
            **policy_weights(job.policy.settings),
            "file of the policy": [digest(file) for file in job.policy.files],
        }

    return Plan(
        run,
        protected=[*job.policy.files, *(job.recipe.files if job.recipe else ())],
        read=lambda: read_items(run.files, run.options, run.limit, read_problems),
        deciding=deciding,
        checks_whole_items=False,
    )


def _here(
    job: SearchJob, workers: int | None, problems: Iterator[Numbered]
) -> Generator[Finished, None, None]:
    """With the policy in this process. A local model needs the cores for itself."""
    cores = workers or (1 if job.policy.is_local else usable_cores())
    with ExitStack() as stack:
        score: Score = job.score
        if cores > 1 and job.recipe and is_plain_program(job.recipe):
            score = stack.enter_context(scoring_on_cores(job.recipe, cores))
        yield from job.finish(problems, score, eager=job.policy.is_local)


def _is_unanswered(row: Row) -> bool:
    """Whether the policy wrote nothing, which a mended server may change."""
    return "error" in row and "stopped" in row
