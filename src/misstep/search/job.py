"""The `search` job: files of problems in, one row for each with its answer and its tree out."""

import sys
import time
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Any

from misstep.core.budget import Cost
from misstep.core.contract import likely_cost
from misstep.core.errors import UsageError
from misstep.core.language import likely_tokens
from misstep.core.policy import Request, Stop
from misstep.core.processes.pool import usable_cores
from misstep.core.scored import ScoredTrace
from misstep.core.trace import Example, Step, Trace
from misstep.core.version import __version__
from misstep.data.answers.correctness import is_correct
from misstep.data.reader import read_problems
from misstep.data.records import BadRow
from misstep.data.runner.batches import Finished, Numbered
from misstep.data.runner.executors import SECONDS_ALONE, Executor, crew
from misstep.data.runner.inputs import Item, policy_weights, read_items, run_name, run_settings
from misstep.data.runner.job import in_order
from misstep.data.runner.paths import digest
from misstep.data.runner.row_order import keep_all_but
from misstep.data.runner.run import Plan, ReportWriter, Run
from misstep.data.runner.sinks import Row, encode_rows
from misstep.data.stored.scored import error_row
from misstep.data.stored.searches import FORMAT_VERSION
from misstep.data.values import to_plain
from misstep.models.policies.loader import OpenPolicy
from misstep.models.scheduler import Scheduler, Work
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.portable import Portable, is_plain_program
from misstep.search.config import SearchOptions
from misstep.search.methods import METHODS, likely_demand, majority_for
from misstep.search.session import Node, Outcome, Point, Session

# One problem's search as a row. docs/reference/search.md has the format.


def search_row(
    example: Example, session: Session, outcome: Outcome, searched_by: Mapping[str, Any]
) -> Row:
    chosen, graded = outcome.chosen, _graded(example, session, outcome)
    if chosen is not None and chosen.scored is not None:
        for node, verdict in zip(chosen.path(), chosen.scored.steps, strict=True):
            node.verdict = verdict  # a later step may have changed the verdict on an earlier one
    finished = chosen is not None and chosen.finished
    return {
        "format_version": FORMAT_VERSION,
        "id": example.trace.id,
        "problem": example.trace.problem,
        "answer": chosen.answer if chosen else None,
        "steps": [node.step.text for node in chosen.path()] if chosen else [],
        "finished": finished,
        "stopped": None if finished else why_unfinished(session, chosen).value,
        "tokens": session.tokens,
        **graded,
        **({} if example.answer is None else {"reference_answer": example.answer}),
        "score": chosen.scored.score if chosen and chosen.scored else None,
        "agreement": outcome.agreement,
        "chosen": chosen.index if chosen else None,
        "tree": [_node_to_json(node) for node in session.tree.nodes],
        "searched_by": dict(searched_by),
        "input": dict(example.fields),
    }


def baseline_entry(example: Example, session: Session, outcome: Outcome) -> dict[str, Any]:
    return {
        "answer": outcome.chosen.answer if outcome.chosen else None,
        "tokens": outcome.curve[-1].tokens,
        "samples": outcome.curve[-1].n,
        **_graded(example, session, outcome),
    }


def why_unfinished(session: Session, chosen: Node | None) -> Stop:
    if chosen is not None and chosen.stop is not None:
        return chosen.stop
    if session.tokens_left <= 0 or not session.stops:
        return Stop.TOKENS
    return session.stops.most_common(1)[0][0]


def _graded(example: Example, session: Session, outcome: Outcome) -> dict[str, Any]:
    """Here, after the search, is the only place where the reference answer is read."""
    if (reference := example.answer) is None:
        return {}
    points = outcome.curve or [Point(session.options.n, session.tokens, outcome.chosen)]
    correct = {
        node: node is not None and node.finished and is_correct(session.trace_of(node), reference)
        for node in {outcome.chosen, *(point.chosen for point in points)}
    }
    curve = [{"n": p.n, "tokens": p.tokens, "correct": correct[p.chosen]} for p in points]
    return {"correct": correct[outcome.chosen], "curve": curve}


def _node_to_json(node: Node) -> dict[str, Any]:
    verdict = node.verdict
    return {
        "parent": None if node.parent is None or node.depth == 1 else node.parent.index,
        "text": node.step.text,
        "score": None if verdict is None else verdict.score,
        "status": None if verdict is None else verdict.status.value,
        "reason": "" if verdict is None else to_plain(verdict.reason),
        "abstention": str(verdict.abstention) if verdict and verdict.abstention else None,
        "samples": node.samples,
        "state": _state(node),
        **({"answer": node.answer} if node.finished else {}),
        **({} if node.visits is None else {"visits": node.visits}),
        **({"feedback": to_plain(node.feedback)} if node.feedback else {}),
    }


def _state(node: Node) -> str:
    if node.finished:
        return "finished"
    if node.stop is not None:
        return "cut_off"
    if node.children:
        return "extended"
    return "pruned" if node.is_pruned else "open"


# The scorer of a search on every core, while one process drives the policy.


Score = Callable[[Sequence[Trace]], list[ScoredTrace]]


@contextmanager
def scoring_on_cores(recipe: LoadedScorer, workers: int) -> Iterator[Score]:
    """`recipe.score`, which moves to worker processes once it has been busy for a while."""
    busy = 0.0

    def score(traces: Sequence[Trace]) -> list[ScoredTrace]:
        nonlocal busy
        if busy < SECONDS_ALONE:
            started = time.monotonic()
            scored = recipe.score(traces)
            busy += time.monotonic() - started
            return scored
        hands, submit = hire()
        # A problem stays with one worker, which remembers the steps that it has checked.
        owners = [zlib.crc32(ascii(trace.id).encode()) % workers for trace in traces]
        shares: dict[int, list[Trace]] = {}
        for owner, trace in zip(owners, traces, strict=True):
            shares.setdefault(owner, []).append(trace)
        futures = {owner: submit(hands[owner], share) for owner, share in shares.items()}
        results = {owner: iter(future.result()) for owner, future in futures.items()}
        return [next(results[owner]) for owner in owners]

    with ExitStack() as stack:
        build = partial(_score_in_a_worker, Portable.of(recipe))
        hire = cache(lambda: stack.enter_context(crew(build, workers)))
        yield score


def _score_in_a_worker(recipe: Portable) -> Score:
    return recipe.build().score


# The `search` job: files of problems in, one row for each with its answer and its tree out.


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
class Searcher:
    policy: OpenPolicy
    scorer: LoadedScorer | None
    """None for majority vote, which scores nothing."""
    options: SearchOptions
    vs_majority: bool = False

    def __post_init__(self) -> None:
        if self.scorer and (why := self.scorer.aggregation.objection(self.options.max_steps)):
            raise UsageError(f"a trace may have {why}, or lower --max-steps")

    @property
    def searched_by(self) -> dict[str, Any]:
        scoring: dict[str, Any] = {"scorer": None}
        if recipe := self.scorer:
            scoring = {
                "scorer": recipe.scorer.info.name,
                "aggregate": recipe.aggregation.name,
                "threshold": recipe.threshold,
            }
        return {
            **self.options.fingerprint(),
            **self.policy.settings,
            **scoring,
            "misstep": __version__,
        }

    def search(self, item: Item) -> Work[Row]:
        if isinstance(item, BadRow):
            return error_row(item)
        example, settings = item.example, self.options
        bounds = self.scorer.scorer.info.range if self.scorer else (0.0, 1.0)
        session = Session(example.trace, settings, bounds)
        outcome = yield from METHODS[settings.method](session)
        if outcome.chosen is None and (stop := why_unfinished(session, None)) in _NOTHING_WRITTEN:
            why = _NOTHING_WRITTEN[stop] + (f": {session.refusal}" if stop is Stop.REFUSED else "")
            fields = {"problem": example.trace.problem, **example.fields}
            bad = BadRow(example.trace.id, item.place, why, fields)
            return error_row(bad) | {"stopped": stop.value}
        row = search_row(example, session, outcome, self.searched_by)
        if self.vs_majority:
            rival = Session(
                example.trace,
                SearchOptions(n=settings.n, seed=settings.seed, max_steps=settings.max_steps),
                bounds,
            )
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
        return self.scorer.score(traces) if self.scorer else []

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
        solutions, single_steps = likely_demand(self.options, len(steps))
        half = replace(problem, steps=steps[: len(steps) // 2])
        whole = self.policy.policy.likely_cost(
            Request(trace=problem, seed=0, steps=len(steps)), length
        )
        one = self.policy.policy.likely_cost(Request(trace=half, seed=0), length)
        cost = whole.times(solutions) + one.times(single_steps)
        if (most := self.options.tokens_per_problem) and most < cost.generated_tokens:
            share = most / cost.generated_tokens
        else:
            share = 1.0
        if self.vs_majority:
            cost += whole.times(cost.generated_tokens / max(whole.generated_tokens, 1))
        if self.scorer:
            scoring = likely_cost(self.scorer.scorer, [replace(problem, steps=steps)])
            cost += scoring.times(solutions + single_steps / len(steps))
        return cost.times(share)

    def likely_steps(self) -> tuple[Step, ...]:
        filler = "word " * (LIKELY_STEP_TOKENS * 3 // 5 - 1)
        usual = tuple(Step(f"{number}. {filler}") for number in range(LIKELY_STEPS))
        examples = [example.steps for example in self.policy.examples]
        return max(examples, key=len, default=usual)[: self.options.max_steps]


def search_files(
    run: Run,
    job: Searcher,
    on_row: Callable[[Row], None] = lambda row: None,
    spread: Executor | None = None,
    write_report: ReportWriter | None = None,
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
        if run.report is not None and write_report is not None:
            write_report({run_name(run.inputs): sink.rows()}, run.report)


def likely_search_cost(run: Run, job: Searcher, on_problem: Callable[[str], None]) -> Cost:
    def cost_of(items: Sequence[Item]) -> Cost:
        problems = (item.example.trace for item in items if not isinstance(item, BadRow))
        return sum(map(job.likely_cost, problems), Cost())

    return _plan(run, job).likely_cost(cost_of, on_problem)


def _plan(run: Run, job: Searcher) -> Plan[Item]:
    def deciding() -> dict[str, object]:
        flags = {**job.options.fingerprint(), **job.policy.settings, "vs_majority": job.vs_majority}
        return {
            **run_settings(
                run.files, job.scorer.settings() if job.scorer else {}, run.options, run.limit
            ),
            **{name.replace("_", " "): value for name, value in flags.items()},
            **policy_weights(job.policy.settings),
            "file of the policy": [digest(file) for file in job.policy.files],
        }

    return Plan(
        run,
        protected=[*job.policy.files, *(job.scorer.files if job.scorer else ())],
        read=lambda: read_items(run.files, run.options, run.limit, read_problems),
        deciding=deciding,
        checks_whole_items=False,
    )


def _here(
    job: Searcher, workers: int | None, problems: Iterator[Numbered]
) -> Generator[Finished, None, None]:
    """With the policy in this process. A local model needs the cores for itself."""
    cores = workers or (1 if job.policy.is_local else usable_cores())
    with ExitStack() as stack:
        score: Score = job.score
        if cores > 1 and job.scorer and is_plain_program(job.scorer):
            score = stack.enter_context(scoring_on_cores(job.scorer, cores))
        yield from job.finish(problems, score, eager=job.policy.is_local)


def _is_unanswered(row: Row) -> bool:
    """Whether the policy wrote nothing, which a mended server may change."""
    return "error" in row and "stopped" in row


def SearchJob(*, policy, recipe, settings, vs_majority=False):  # type: ignore
    return Searcher(policy=policy, scorer=recipe, options=settings, vs_majority=vs_majority)
