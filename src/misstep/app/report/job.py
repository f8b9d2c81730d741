"""The `report` job: scored files or search files in, one HTML page out."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from misstep.core import InputError, JobConfig, Listener, Option, UsageError, counted, setting
from misstep.data import Report, input_option
from misstep.data.runner import check_outputs, distinct_names, expand_folders, is_standard_output

if TYPE_CHECKING:
    from misstep.search import SearchComparison

_Row: TypeAlias = dict[str, Any]
_PlacedRows: TypeAlias = Iterator[tuple[str, _Row]]
Runs = Annotated[
    tuple[Path, ...],
    input_option(
        "RESULTS", "Files from `misstep score` or `misstep search`, one for each run, or folders."
    ),
]


class ReportConfig(JobConfig):
    results: Runs
    output: Report = None
    by: Annotated[
        str | None, Option("Compare scored rows by this column of the input.", "FIELD")
    ] = None
    name: Annotated[
        tuple[str, ...],
        Option("The name of a run: one for each input, in order. By default, its file's.", "NAME"),
    ] = ()

    def check(self) -> None:
        super().check()
        if self.output is not None and is_standard_output(self.output):
            raise UsageError(f"the report needs a file, such as {setting('output', 'report.html')}")
        if self.name and not len(self.results) == len(self.name) == len(set(self.name)):
            raise UsageError(
                f"{setting('name')} must give a different name to each of the "
                f"{counted(len(self.results), 'input')}"
            )

    def build(self, listener: Listener) -> "ReportJob":
        return ReportJob(self, listener)


@dataclass(frozen=True, slots=True)
class DrawnReport:
    runs: dict[str, int]
    """The number of rows of each run, by its name."""
    bad_rows: int
    comparison: "SearchComparison | None"
    """The metrics of the runs, if they are searches."""
    page: bytes | None
    """The HTML, if it went to no file."""


class ReportJob:
    def __init__(self, config: ReportConfig, listener: Listener) -> None:
        self.config, self._listener = config, listener
        files = expand_folders(config.results)
        check_outputs({setting("output"): config.output}, protected=files)
        if config.name:  # a folder that has a name is one run
            named = zip(config.name, config.results, strict=True)
            self._files = {name: expand_folders([path]) for name, path in named}
        else:
            self._files = {n: [file] for n, file in zip(distinct_names(files), files, strict=True)}
        self._rows, self._bad_rows = dict.fromkeys(self._files, 0), 0

    def run(self) -> DrawnReport:
        out, by, comparison = self.config.output, self.config.by, None
        are_searches, streams = _open_runs(self._files)
        runs = {name: self._counting(name, rows) for name, rows in streams.items()}
        page = io.BytesIO()
        if not are_searches:
            from misstep.app.report.scored import write_report

            write_report(runs, out or page, by=by)
        elif by is not None:
            raise UsageError(
                f"{setting('by')} groups scored rows; searches are compared file by file"
            )
        else:
            from misstep.app.report.search import write_search_report

            comparison = write_search_report(runs, out or page)
        return DrawnReport(self._rows, self._bad_rows, comparison, None if out else page.getvalue())

    def _counting(self, name: str, rows: Iterable[_Row]) -> Iterator[_Row]:
        for row in self._listener.tracking(rows):
            self._rows[name] += 1
            self._bad_rows += "error" in row
            yield row


def _open_runs(files: Mapping[str, Sequence[Path]]) -> tuple[bool, dict[str, Iterator[_Row]]]:
    """Whether the runs are searches, and the rows of each.

    The first row that is no error row decides. Each file is read once, so pipes work.
    """
    from misstep.data.stored import is_searched, read_results

    def of_one_kind(searches: bool, rows: _PlacedRows, first: str) -> Iterator[_Row]:
        for place, row in rows:
            if "error" not in row and is_searched(row) != searches:
                one, other = ("score", "search") if searches else ("search", "score")
                raise InputError(
                    f"{place} is from `misstep {one}` but {first} is from `misstep {other}`; "
                    "a report holds one kind, so make one for each"
                )
            yield row

    streams: dict[str, _PlacedRows] = {
        name: chain.from_iterable(map(read_results, own)) for name, own in files.items()
    }
    for name, stream in streams.items():
        seen = []
        for place, row in stream:
            seen.append((place, row))
            if "error" not in row:
                streams[name] = chain(seen, stream)
                kind = is_searched(row)
                return kind, {n: of_one_kind(kind, rows, place) for n, rows in streams.items()}
        streams[name] = iter(seen)
    return False, {name: (row for _, row in rows) for name, rows in streams.items()}
