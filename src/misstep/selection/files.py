"""Running a selection over files."""

from collections.abc import Callable, Iterator
from itertools import islice

from misstep.core.contract import takes_batches
from misstep.core.spending import Cost
from misstep.runs.job import run_job
from misstep.runs.paths import digest
from misstep.runs.preparing import read_items, run_settings
from misstep.runs.run import Plan, Run
from misstep.runs.sinks import Row
from misstep.selection.job import Item, SelectionJob
from misstep.selection.pools import gather_pools
from misstep.selection.results import Selection

_BATCH_POOLS = 8


def select_files(
    run: Run, job: SelectionJob, on_row: Callable[[Row], None] = lambda row: None
) -> Selection:
    """The output changes only if all goes well."""
    plan, selection = _plan(run, job), Selection(job.selected_by)
    items = plan.read()
    batch = _BATCH_POOLS if takes_batches(job.recipe.scorer) else 1
    with plan.open_sink() as sink:
        for row in run_job(job, items, sink, batch_rows=batch, cost_of=job.likely_cost):
            selection.add(row)
            on_row(row)
    return selection


def likely_selection_cost(run: Run, job: SelectionJob, on_problem: Callable[[str], None]) -> Cost:
    return _plan(run, job).likely_cost(job.likely_cost, on_problem)


def _plan(run: Run, job: SelectionJob) -> Plan[Item]:
    def read() -> Iterator[Item]:
        """The limit counts problems."""
        return islice(gather_pools(read_items(run.files, run.options, None)), run.limit)

    def deciding() -> dict[str, object]:
        by = job.selected_by
        return run_settings(run.files, job.recipe, run.options, run.limit) | {
            "--method": by["method"],
            "--judge": [by["compare"], *map(digest, job.judge_files)],
            "--outcome-column": by["outcome_column"],
        }

    return Plan(run, protected=[*job.recipe.files, *job.judge_files], read=read, deciding=deciding)
