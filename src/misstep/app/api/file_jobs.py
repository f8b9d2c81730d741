"""The functions of the jobs that filter scored rows, draw a report and draft a rubric."""

import html
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from misstep.app.api.job_results import Block, JobResult, RowsResult
from misstep.app.api.jobs import describe, job_function
from misstep.app.report.job import ReportConfig, ReportJob
from misstep.core import counted
from misstep.data import atomic_write
from misstep.scorers.jobs import FilterConfig, RubricConfig

if TYPE_CHECKING:
    from misstep.scorers.jobs import FilterJob, RubricJob
    from misstep.search import SearchComparison

_MAX_INLINE_BYTES = 20_000_000
"""A notebook stores what it shows, and a larger page would make it slow to open and save."""
_FRAME_STYLE = "width:100%;height:720px;border:1px solid #8b909866;resize:vertical"


class FilterResult(RowsResult):
    """The rows that were kept, in the layout that they were read from. It iterates over them."""

    traces: int
    """How many scored rows were read, bad rows aside."""
    kept: int
    """How many of those were kept. Each solution of a pool counts."""
    failed: int
    """How many of the others have no fault found, but a step that the scorer failed on."""

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("traces", "kept", "bad_rows", "failed")}

    def _blocks(self) -> list[str]:
        apart = [
            *[counted(self.bad_rows, "bad row")] * bool(self.bad_rows),
            *[f"{self.failed:,} that the scorer failed on"] * bool(self.failed),
        ]
        left_out = f"; left out {' and '.join(apart)}" if apart else ""
        return [f"Kept {self.kept:,} of {counted(self.traces, 'trace')}{left_out}"]


@job_function(FilterConfig)
def filter_scored(job: "FilterJob") -> FilterResult:
    """The scored rows that meet every condition, in their original layout.

    With no condition, a row must have no uncorrected fault.
    """
    return FilterResult(**asdict(job.run()), output=job.config.output)


class ReportResult(JobResult):
    """An HTML report. A notebook shows the page itself, in a sandboxed frame."""

    runs: Mapping[str, int]
    """The number of rows of each run, by its name."""
    _comparison: "SearchComparison | None"
    _page: bytes | Path

    @property
    def html(self) -> str:
        """The whole page, which needs no other file."""
        return self._bytes().decode()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to `path`, and return that. A name that ends like data is refused."""
        settings: dict[str, Any] = {"results": "-", "output": path}
        [out] = ReportConfig(**settings).outputs()  # by the rules for `output`
        page = self._bytes()
        with atomic_write(out) as file:
            file.write(page)
        return out

    def to_dict(self) -> dict[str, Any]:
        return {"runs": dict(self.runs), "bad_rows": self.bad_rows}

    def _bytes(self) -> bytes:
        return self._page.read_bytes() if isinstance(self._page, Path) else self._page

    def _blocks(self) -> list[Block]:
        if self._comparison is None:
            return []
        from misstep.app.tables.searches import comparison_table

        return [comparison_table(self._comparison)]

    def _written(self) -> Iterable[str]:
        rows = counted(sum(self.runs.values()), "row")
        return super()._written() or [f"A report of {rows}; .save(path) writes it as HTML"]

    def _repr_html_(self) -> str:
        page = self._page
        size = page.stat().st_size if isinstance(page, Path) else len(page)
        if size > _MAX_INLINE_BYTES:
            note = f"At {size / 1e6:,.0f} MB the page is too large for a notebook."
            return f"{super()._repr_html_()}<p>{note}</p>"
        # Without allow-same-origin, the page cannot reach the notebook or its kernel.
        return (
            f'<iframe sandbox="allow-scripts" title="Misstep report" style="{_FRAME_STYLE}" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )


@job_function(ReportConfig)
def draw_report(job: ReportJob) -> ReportResult:
    """`report`, with its runs in a list."""
    drawn, out = job.run(), job.config.output
    return ReportResult(
        runs=drawn.runs,
        bad_rows=drawn.bad_rows,
        output=out,
        _comparison=drawn.comparison,
        _page=drawn.page or b"" if out is None else out.absolute(),
    )


def report(results: Any, **settings: Any) -> ReportResult:
    """The HTML report of scored rows or of searches. Without `output` it writes no file.

    To compare runs, give a list of them, or a dict of them by name.
    """
    if isinstance(results, Mapping) and results and all(map(_may_be_run, results.values())):
        # As a setting, a name may be any text, such as a model's id with its slash.
        settings = {"name": list(map(str, results)), **settings}
        results = [iter(run) if isinstance(run, list) else run for run in results.values()]
    drawn: ReportResult = draw_report(results, **settings)
    return drawn


def _may_be_run(value: object) -> bool:
    return isinstance(value, os.PathLike | Iterable) and not isinstance(value, Mapping)


describe(report, ReportConfig, report.__doc__ or "", positional=("results",))


class RubricResult(JobResult):
    """A rubric that a model drafted. The file at `output` is for the scorer `rubric:FILE`."""

    checklists: Mapping[str, list[tuple[str, str]]]
    """For each problem, its items: a kind, such as `essential` or `pitfall`, and a criterion."""

    @property
    def problems(self) -> int:
        """How many problems got a checklist."""
        return len(self.checklists)

    @property
    def items(self) -> int:
        """How many items those have in all."""
        return sum(map(len, self.checklists.values()))

    def to_dict(self) -> dict[str, Any]:
        return {"problems": self.problems, "items": self.items, "bad_rows": self.bad_rows}

    def _written(self) -> Iterable[str]:
        if self.bad_rows:
            yield f"{counted(self.bad_rows, 'row')} got no draft"
        yield (
            f"Wrote {self.output}: {counted(self.items, 'model-written item')} for "
            f"{counted(self.problems, 'problem')}. Read them before you rely on them."
        )


@job_function(RubricConfig)
def rubric(job: "RubricJob") -> RubricResult:
    """Have a language model draft a checklist for each problem, and write them as a rubric."""
    drafts = job.run()
    return RubricResult(checklists=drafts.checklists, bad_rows=drafts.bad_rows, output=job.output)
