import json

import pytest

from misstep.app.flags import as_flag
from misstep.core.scored import ScoredStep, ScoredTrace, Status
from misstep.core.settings import spelling
from misstep.data.reader import read_examples
from misstep.data.records import BadRow, ReadOptions
from misstep.data.stored.scored import error_row, to_row


class Files:
    """Writes files in a scratch folder, and reads and scores them."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name="in.jsonl"):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, content, name="in.jsonl", **options):
        return list(read_examples(self.write(content, name), ReadOptions(**options)))

    def examples(self, content, name="in.jsonl", **options):
        items = self.read(content, name, **options)
        assert not [str(item) for item in items if isinstance(item, BadRow)]
        return [item.example for item in items]

    def score(self, content, name="in.jsonl", **options):
        """Scored rows in which every step is ok, as they come back from JSON."""
        rows = [
            error_row(item)
            if isinstance(item, BadRow)
            else to_row(item, _all_ok(item.example.trace), scored_by={"scorer": "ok"}, correct=None)
            for item in self.read(content, name, **options)
        ]
        return json.loads(json.dumps(rows, allow_nan=False))


def _all_ok(trace):
    steps = tuple(
        ScoredStep(
            text=step.text,
            start=step.start,
            end=step.end,
            score=1.0,
            status=Status.OK,
            reason="",
            abstention=None,
            evidence=(),
            depends_on=(),
            corrected_in=None,
            parts={},
        )
        for step in trace.steps
    )
    return ScoredTrace(trace=trace, steps=steps, score=1.0)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("formats"))


@pytest.fixture(autouse=True, scope="module")
def _as_on_the_command_line():
    with spelling(as_flag):
        yield
