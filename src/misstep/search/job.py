"""The `solve` job: problems in, and for each a row with its answer and its search tree out.

docs/reference/search.md has the format of the rows.
"""

import multiprocessing
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from misstep.core import (
    Cost,
    Example,
    InputError,
    Listener,
    Request,
    ScoredTrace,
    Step,
    Stop,
    Trace,
    UsageError,
    __version__,
    likely_tokens,
    refuse_references,
    setting,
    stored_failure,
)
from misstep.core.processes import usable_cores
from misstep.data import BadRow, describe, read_problems, to_plain
from misstep.data.answers import is_correct
from misstep.data.runner import (
    SECONDS_ALONE,
    Executor,
    Finished,
    Item,
    Numbered,
    Plan,
    ReportWriter,
    Row,
    Run,
    digest,
    encode_rows,
    in_order,
    keep_all_but,
    policy_weights,
    read_items,
    retry_failed,
    run_name,
    run_settings,
    worker_processes,
)
from misstep.data.stored import SEARCH_FORMAT_VERSION, error_row
from misstep.models import Scheduler, Work
from misstep.models.policies import OpenPolicy, restoring_global_rngs
from misstep.scorers import LoadedScorer
from misstep.search.config import SearchOptions, SolveConfig
from misstep.search.methods import METHODS, likely_demand, majority_for
from misstep.search.metrics import SearchTally
from misstep.search.session import OutcomeSoFar, SearchOutcome, Session, StepNode

_Scoring = Callable[[Sequence[Trace]], list[ScoredTrace]]
LIKELY_STEPS, LIKELY_STEP_TOKENS = 8, 50
"""The solution that a dry run assumes where it has no examples to go by."""


class SolveJob:
    """The `solve` job of one config."""

    def __init__(self, config: SolveConfig, listener: Listener) -> None:
        _refuse_texts(config.problems)
        self.run = config.run_over(
            config.problems,
            config.read_options(),
            listener,
            limit=config.limit,
            report=config.report,
        )
        self._searcher = _searcher(config)
        copy = partial(_searcher, config)
        self._executor = self.run.executor(copy, is_plain_program=False)
        if self._searcher.scorer is None:
            scoring = config.given("scorer", "ensemble", "outcome_scorer", "combine")
            for unused in (*["scorer"] * bool(scoring), *config.given("rules")):
                listener.warn(f"Majority vote scores nothing, so {setting(unused)} is not used.")

    def estimate(self) -> Cost:
        def cost_of(items: Sequence[Item]) -> Cost:
            problems = (item.example.trace for item in items if not isinstance(item, BadRow))
            return sum(map(self._searcher.likely_cost, problems), Cost())

        return _plan(self.run, self._searcher).likely_cost(cost_of, self.run.listener.warn)

    def solve(self, write_report: ReportWriter) -> SearchTally:
        tally = SearchTally()

        def on_row(row: Row) -> None:
            tally.add(row)
            self.run.report_row(row)

        with restoring_global_rngs():
            search_files(self.run, self._searcher, on_row, self._executor, write_report)
        return tally


def _refuse_texts(paths: Sequence[Path]) -> None:
    """Explain a problem that was given in place of a path. A text is never taken for a problem.

    Otherwise a misspelt file name would be solved.
    """
    for path in paths:
        is_prose = " " in str(path) and not path.suffix[1:].isalpha()
        if is_prose and not os.path.lexists(path):
            raise InputError(
                f"{describe(str(path))} is not a file. If it is a problem, put it in a row of the "
                'input, as in [{"problem": "What is 14 * 6?"}]'
            )


def _searcher(config: SolveConfig) -> "Searcher":
    policy = config.open_policy(config.policy)
    scorer = None if config.method == "majority" else config.load_scorer()
    if scorer is not None:
        refuse_references(scorer.scorer, "a search")
    return Searcher(policy=policy, scorer=scorer, options=config, vs_majority=config.vs_majority)


@dataclass(frozen=True, slots=True, kw_only=True)
class Searcher:
    """A policy, a scorer and a method, which together make a row of each problem."""

    policy: OpenPolicy
    scorer: LoadedScorer | None
    """None for majority vote, which scores nothing."""
    options: SearchOptions
    vs_majority: bool = False

    def __post_init__(self) -> None:
        if self.scorer and (why := self.scorer.aggregation.objection(self.options.max_steps)):
            raise UsageError(f"a trace may have {why}, or lower {setting('max_steps')}")

    @property
    def searched_by(self) -> dict[str, Any]:
        """The settings, as each row records them."""
        scoring: dict[str, Any] = {"scorer": None}
        if scorer := self.scorer:
            scoring = {
                "scorer": scorer.info.name,
                "aggregate": scorer.aggregation.name,
                "threshold": scorer.threshold,
            }
        return {
            **self.options.fingerprint(),
            **self.policy.settings,
            **scoring,
            "misstep": __version__,
        }

    def search(self, item: Item) -> Work[Row]:
        """One problem's search, which the scheduler drives. It returns the row."""
        if isinstance(item, BadRow):
            return error_row(item)
        example, options = item.example, self.options
        bounds = self.scorer.info.range if self.scorer else (0.0, 1.0)
        session = Session(example.trace, options, bounds)
        outcome = yield from METHODS[options.method](session)
        stop = None if outcome.chosen else _why_unfinished(session, None)
        if stop and (why := _why_no_step(stop, session.refusal)):
            fields = {"problem": example.trace.problem, **example.fields}
            bad = BadRow(example.trace.id, item.place, why, fields)
            return error_row(bad) | {"stopped": stop.value}
        row = _search_row(example, session, outcome, self.searched_by)
        if self.vs_majority:
            unbounded = SearchOptions(n=options.n, seed=options.seed, max_steps=options.max_steps)
            baseline = Session(example.trace, unbounded, bounds)
            length = likely_tokens("\n\n".join(row["steps"]))
            voted = yield from majority_for(baseline, session.tokens, length)
            row["majority"] = _baseline_entry(example, baseline, voted)
        return row

    def finish(
        self, problems: Iterable[Numbered], score: _Scoring, *, eager: bool
    ) -> Generator[Finished, None, None]:
        """Each problem's row, as its search ends."""

        def work(index: int, item: Item) -> Work[tuple[int, Row]]:
            return index, (yield from self.search(item))

        scheduler = Scheduler[tuple[int, Row]](self.policy.policy, score, eager=eager)
        for result in scheduler.run(work(*pair) for pair in problems):
            yield [result]

    def process(self, items: Sequence[Item]) -> list[Row]:
        rows = dict(chain.from_iterable(self.finish(enumerate(items), self.score, eager=True)))
        return [rows[index] for index in range(len(items))]

    def score(self, traces: Sequence[Trace]) -> list[ScoredTrace]:
        return self.scorer.score(traces) if self.scorer else []

    def made_from(self, row: Row, item: Item) -> bool:
        if _may_do_better(row):
            return False
        if isinstance(item, BadRow):
            return bool(row.get("error") == error_row(item)["error"])
        trace = item.example.trace
        wanted = {"id": trace.id, "problem": trace.problem, "searched_by": self.searched_by}
        return encode_rows([{key: row.get(key) for key in wanted}]) == encode_rows([wanted])

    def likely_cost(self, problem: Trace) -> Cost:
        """A dry run's estimate for one problem."""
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
            scoring = self.scorer.likely_cost([replace(problem, steps=steps)])
            cost += scoring.times(solutions + single_steps / len(steps))
        return cost.times(share)

    def likely_steps(self) -> tuple[Step, ...]:
        """The solution that a dry run assumes."""
        filler = "word " * (LIKELY_STEP_TOKENS * 3 // 5 - 1)
        usual = tuple(Step(f"{number}. {filler}") for number in range(LIKELY_STEPS))
        examples = [example.steps for example in self.policy.examples]
        return max(examples, key=len, default=usual)[: self.options.max_steps]


def search_files(
    run: Run,
    searcher: Searcher,
    on_row: Callable[[Row], None] = lambda row: None,
    executor: Executor | None = None,
    write_report: ReportWriter | None = None,
) -> None:
    """Search each problem of the input. The outputs change only if all goes well."""
    plan, has_gaps = _plan(run, searcher), False
    items = plan.read()
    with plan.open_sink() as sink:
        retry_failed(sink, _may_do_better)
        finish = (
            partial(executor.finish, sink=sink)
            if executor
            else partial(_in_this_process, searcher, run.workers)
        )
        with closing(in_order(sink, items, searcher.made_from, finish)) as rows:
            for row in rows:
                has_gaps |= _may_do_better(row)
                on_row(row)
        if has_gaps:
            keep_all_but(sink, _may_do_better)
        if run.report is not None and write_report is not None:
            write_report({run_name(run.inputs): sink.rows()}, run.report)


def _plan(run: Run, searcher: Searcher) -> Plan[Item]:
    def fingerprint() -> dict[str, object]:
        chosen = {
            **searcher.options.fingerprint(),
            **searcher.policy.settings,
            "vs_majority": searcher.vs_majority,
        }
        return {
            **run_settings(
                run.files,
                searcher.scorer.settings() if searcher.scorer else {},
                run.options,
                run.limit,
            ),
            **{name.replace("_", " "): value for name, value in chosen.items()},
            **policy_weights(searcher.policy.settings),
            "file of the policy": [digest(file) for file in searcher.policy.files],
        }

    return Plan(
        run,
        protected=[*searcher.policy.files, *(searcher.scorer.files if searcher.scorer else ())],
        read=lambda: read_items(run.files, run.options, run.limit, read_problems),
        fingerprint=fingerprint,
        checks_whole_items=False,
    )


def _in_this_process(
    searcher: Searcher, workers: int | None, problems: Iterator[Numbered]
) -> Generator[Finished, None, None]:
    """Each row, with the policy in this process. A scorer with no model may use every core."""
    is_local, scorer = searcher.policy.is_local, searcher.scorer
    # A local model needs the cores for itself, and a pool's worker may start no processes.
    stays = is_local or multiprocessing.current_process().daemon
    cores = workers or (1 if stays else usable_cores())
    with ExitStack() as stack:
        score: _Scoring = searcher.score
        if cores > 1 and scorer and scorer.is_plain_program:
            score = stack.enter_context(_scoring_on_cores(scorer, cores))
        yield from searcher.finish(problems, score, eager=is_local)


@contextmanager
def _scoring_on_cores(scorer: LoadedScorer, workers: int) -> Iterator[_Scoring]:
    """`scorer.score`, which moves to worker processes once it has been busy for a while."""
    busy = 0.0

    def score(traces: Sequence[Trace]) -> list[ScoredTrace]:
        nonlocal busy
        if busy < SECONDS_ALONE:
            started = time.monotonic()
            scored = scorer.score(traces)
            busy += time.monotonic() - started
            return scored
        processes, submit = start_workers()
        needed = enumerate(processes[: len(traces)])
        futures = [submit(process, traces[first::workers]) for first, process in needed]
        shares = [future.result() for future in futures]
        return [shares[index % workers][index // workers] for index in range(len(traces))]

    with ExitStack() as stack:
        build = partial(_score_in_a_worker, scorer)
        start_workers = cache(lambda: stack.enter_context(worker_processes(build, workers)))
        yield score


def _score_in_a_worker(scorer: LoadedScorer) -> _Scoring:
    return scorer.score


def _may_do_better(row: Row) -> bool:
    """Whether resuming should try again: the policy wrote nothing, or a scorer's model failed."""
    return "stopped" in row if "error" in row else any(map(stored_failure, row.get("tree", ())))


def _why_no_step(stop: Stop, refusal: str) -> str | None:
    """The error for a problem with no step, unless a limit of the search itself is the cause."""
    most, most_a_step = setting("max_tokens"), setting("max_step_tokens")
    return {
        Stop.CONTEXT: "the prompt and its reply do not fit in the policy's context; shorten the "
        f"problem or the examples, lower {most}, or give the model a longer context",
        Stop.EMPTY: "the policy gave only empty replies, though each was asked for three times",
        Stop.CUT_OFF: f"the policy wrote no step within {most} or {most_a_step}; raise them",
        Stop.REFUSED: f"the prompt was refused: {refusal}",
    }.get(stop)


def _search_row(
    example: Example, session: Session, outcome: SearchOutcome, searched_by: Mapping[str, Any]
) -> Row:
    chosen, graded = outcome.chosen, _graded(example, session, outcome)
    if chosen is not None and chosen.scored is not None:
        for node, verdict in zip(chosen.path(), chosen.scored.steps, strict=True):
            node.verdict = verdict  # a later step may have changed the verdict on an earlier one
    finished = chosen is not None and chosen.finished
    return {
        "format_version": SEARCH_FORMAT_VERSION,
        "id": example.trace.id,
        "problem": example.trace.problem,
        "answer": chosen.answer if chosen else None,
        "steps": [node.step.text for node in chosen.path()] if chosen else [],
        "finished": finished,
        "stopped": None if finished else _why_unfinished(session, chosen).value,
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


def _baseline_entry(example: Example, session: Session, outcome: SearchOutcome) -> dict[str, Any]:
    return {
        "answer": outcome.chosen.answer if outcome.chosen else None,
        "tokens": outcome.curve[-1].tokens,
        "samples": outcome.curve[-1].n,
        **_graded(example, session, outcome),
    }


def _why_unfinished(session: Session, chosen: StepNode | None) -> Stop:
    if chosen is not None and chosen.stop is not None:
        return chosen.stop
    if session.tokens_left <= 0 or not session.stops:
        return Stop.TOKENS
    return session.stops.most_common(1)[0][0]


def _graded(example: Example, session: Session, outcome: SearchOutcome) -> dict[str, Any]:
    """A row's `correct` and `curve`. The reference is read only here, after the search."""
    if (reference := example.answer) is None:
        return {}
    points = outcome.curve or [OutcomeSoFar(session.options.n, session.tokens, outcome.chosen)]
    correct = {
        node: node is not None and node.finished and is_correct(session.trace_of(node), reference)
        for node in {outcome.chosen, *(point.chosen for point in points)}
    }
    curve = [{"n": p.n, "tokens": p.tokens, "correct": correct[p.chosen]} for p in points]
    return {"correct": correct[outcome.chosen], "curve": curve}


def _node_to_json(node: StepNode) -> dict[str, Any]:
    verdict = node.verdict
    return {
        "parent": None if node.parent is None or node.depth == 1 else node.parent.index,
        "text": node.step.text,
        "score": None if verdict is None else verdict.score,
        "status": None if verdict is None else verdict.status.value,
        "reason": "" if verdict is None else to_plain(verdict.reason),
        "abstention": str(verdict.abstention) if verdict and verdict.abstention else None,
        **({"failure": to_plain(verdict.failure)} if verdict and verdict.failure else {}),
        "samples": node.samples,
        "state": _state(node),
        **({"answer": node.answer} if node.finished else {}),
        **({} if node.visits is None else {"visits": node.visits}),
        **({"feedback": to_plain(node.feedback)} if node.feedback else {}),
    }


def _state(node: StepNode) -> str:
    if node.finished:
        return "finished"
    if node.stop is not None:
        return "cut_off"
    if node.children:
        return "extended"
    return "pruned" if node.is_pruned else "open"
