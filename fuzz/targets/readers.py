"""Every reader of files, and the checks of the agent runs that they find.

An input's first line is a file name and some of `_FLAGS`, and the rest is the file's content.
Only an `InputError` or a bad row may come of a bad file.
"""

import gzip
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from misstep.core.errors import InputError
from misstep.core.scored import ScoredTrace
from misstep.core.scoring import score_traces, unjudged
from misstep.core.trace import Trace
from misstep.data.answers.extraction import trace_answer
from misstep.data.containers.shards import pack
from misstep.data.containers.writer import encode_row, write_rows
from misstep.data.reader import read_examples, read_problems
from misstep.data.records import BadRow, ReadOptions, SourcedExample
from misstep.data.stored.scored import error_row, from_row, read_scored, to_row, to_scored_trace
from misstep.data.stored.searches import read_results
from misstep.data.stored.source import restore
from misstep.data.values import to_plain
from misstep.scorers import patterns
from misstep.scorers.checks.tools import calls, validation
from misstep.scorers.checks.tools.results import Results
from misstep.scorers.rules import rule
from misstep.scorers.specs import load_scorer
from targets.material import ROOT, literals, to_bytes, to_text, words
from targets.mutating import JsonMutator, TextMutator

MAX_BYTES = 12_000
_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt", ".parquet")
_FLAGS = {
    "converted": "JSON Lines are written in the container that the name gives",
    "utf-16": "the content is encoded so",
    "gzip": "the content is compressed",
    "cut": "the file loses its last third",
}
_COLUMNS = ("problem_column", "solution_column", "answer_column", "id_column", "label_column")
"""These are flags too, as in `id_column=a.b`."""
_FILES = ("fuzz/seeds/rows.jsonl", "examples/runs.jsonl", "tests/formats/samples/*.jsonl")
_ROW = '{"id": 7, "problem": "p", "steps": ["a, b", "c"], "label": 1, "a": {"b": ["c"]}}\n'
_SEEDS = (
    *(f"in{suffix} converted\n{_ROW * 2}" for suffix in _SUFFIXES),
    f"in.jsonl gzip cut\n{_ROW * 9}",
    f"in.jsonl utf-16 solution_column=a.b:pool id_column=a.b.0 answer_column=id\n{_ROW}",
    f"in.jsonl label_column=label problem_column=a.b.0\n{_ROW}",
    f'in.json\n{{"about": 1, "data": [\n{_ROW},{_ROW}]}}',
    'in.json\n{"problem": {"0": "p", "1": "q"}, "solution": {"0": "a", "1": "b"}}',
    "in.csv\nsep=;\nTitle\nid;problem;steps;labels\n1;\"p\nq\";['a' 'b'];\"[True, None]\"\n",
    "in.tsv\nquestion\tStep 1\tStep 2\tmistake_index\np\ta\tb\t1\n",
    "in.txt\nThought: Look.\nAction: Search[Oslo]\nObservation: Cold.\nAction: Finish[cold]",
)


def check(data: bytes) -> int:
    """Returns the number of traces that were read."""
    first_line, _, content = data.partition(b"\n")
    name, *flags = to_text(first_line).split() or [""]
    named = dict(flag.partition("=")[::2] for flag in flags)
    options = ReadOptions(**{key: to_plain(named[key]) for key in _COLUMNS if key in named})
    suffix = next((suffix for suffix in _SUFFIXES if name.endswith(suffix)), "")
    path = Path(_scratch().name, f"in{suffix}")
    _write(path, content, flags)
    items = _until_refused(read_examples(path, options))
    rows = [_row_of(item) for item in items]
    _until_refused(restore(rows))
    _until_refused(read_problems(path, options))
    if b"format_version" in content:
        _until_refused(read_results(path))
        rows = _until_refused(read_scored(path))
        for row in rows:
            if "error" not in row:
                to_scored_trace(row)
        _until_refused(restore(rows))
    return sum(isinstance(item, SourcedExample) for item in items)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _write(path: Path, content: bytes, flags: list[str]) -> None:
    if "converted" in flags and (rows := _objects(content)):
        write_rows(rows, path)
        content = path.read_bytes()
    path.unlink(missing_ok=True)  # overwriting waits for the disk
    if "utf-16" in flags:
        content = to_text(content).encode("utf-16", "surrogatepass")
    if "gzip" in flags:
        content = gzip.compress(content, mtime=0)
    path.write_bytes(content[: len(content) * 2 // 3] if "cut" in flags else content)


def _objects(content: bytes) -> list[dict[str, Any]]:
    try:
        rows = [to_plain(json.loads(line)) for line in content.splitlines()]
    except (ValueError, RecursionError):
        return []
    return [row for row in rows if isinstance(row, dict)]


def _until_refused(items: Iterator[Any]) -> list[Any]:
    read = []
    with suppress(InputError):
        for item in items:
            read.append(item)
    return read


def _row_of(item: SourcedExample | BadRow) -> dict[str, Any]:
    """Whatever is read can be written as a scored row, which reads back as the same trace."""
    if isinstance(item, BadRow):
        return _through_json(error_row(item))
    trace, labels = item.example.trace, item.example.labels
    assert labels is None or len(labels) == len(trace.steps)
    blank = ScoredTrace(trace=trace, steps=tuple(map(unjudged, trace.steps)), score=None)
    row = _through_json(to_row(item, blank, scored_by={}, correct=None))
    again = from_row(row, item.place, ReadOptions())
    assert isinstance(again, SourcedExample) and again.example.trace == trace
    if trace.is_agent_run:
        _check_run(trace)
    return row


def _through_json(row: dict[str, Any]) -> dict[str, Any]:
    json.dumps(row, allow_nan=False, ensure_ascii=False).encode()  # strict JSON, in UTF-8
    return dict(json.loads(encode_row(row)))


def _check_run(trace: Trace) -> None:
    with _without_workers():
        calls.check_calls(trace)
        score_traces([trace], Results())
        _rules().score([trace])
    trace_answer(trace)


@cache
def _rules() -> Any:
    return load_scorer([f"rules:{ROOT / 'examples/rules.toml'}"])


@contextmanager
def _without_workers() -> Iterator[None]:
    """In this process they are faster, and their coverage is seen."""
    limit = sys.getrecursionlimit()
    with (
        patch.object(calls._schemas, "call", validation.validate),
        patch.object(rule.patterns, "call", patterns.spans),
    ):
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def seeds() -> list[bytes]:
    return [*map(to_bytes, _SEEDS), *(b"in.jsonl\n" + line for line in _lines())]


def borrowed_seeds() -> list[bytes]:
    names = (b"in.csv converted\n", b"in.parquet converted\n")
    converted = [name + line for line in _lines() for name in names]
    stored = [line for line in _lines() if b"format_version" in line]
    framed = [json.loads(line, parse_int=float) for line in stored]  # as a data frame leaves them
    converted += [b"in.jsonl\n" + encode_row(row) for row in framed]
    converted += [names[1] + encode_row(row) for row in pack(lambda: framed)]
    return [*converted, *(to_bytes(f"in\n{text}") for text in literals("tests/formats/*.py"))]


def mutator() -> JsonMutator:
    found = [
        *words(
            "data/containers/*.py",
            "data/layouts/**/*.py",
            "data/stored/*.py",
            "scorers/checks/tools/*.py",
        ),
        *_FLAGS,
        *_SUFFIXES,
    ]
    text = TextMutator(found, literals("tests/formats/*.py", "tests/agent/*.py"))
    return JsonMutator(text, list(map(json.loads, _lines())))


def _lines() -> list[bytes]:
    paths = sorted(path for pattern in _FILES for path in ROOT.glob(pattern))
    return [line for path in paths for line in path.read_bytes().splitlines()]
