"""Rows may end in any order, and the run may break at any moment."""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings, strategies as st

from misstep.data.runner import row_order
from misstep.data.runner.job import in_order, open_sink

ROWS = [{"n": n, "text": "é" * n} for n in range(24)]


def run(out, order, *, breaks_after=None, resume=False, items=ROWS):
    """The rows, and the indices of those that had to be made."""
    made = []

    def finish(left):
        left = dict(left)
        for index in (index for index in order if index in left):
            if len(made) == breaks_after:
                raise KeyboardInterrupt
            made.append(index)
            yield [(index, left[index])]

    with open_sink(out, {}, resume=resume) as sink:
        return list(in_order(sink, items, lambda row, item: row == item, finish)), made


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.permutations(range(24)), st.integers(0, 23), st.sampled_from([0, 10**9]))
def test_no_finished_row_is_lost_or_made_twice(order, done, most_spent):
    compacting = patch.object(row_order, "_MAX_SPENT_BYTES", most_spent)
    with tempfile.TemporaryDirectory() as folder, compacting:
        out = Path(folder, "out")
        assert run(None, order) == (ROWS, order)
        with pytest.raises(KeyboardInterrupt):
            run(out, order, breaks_after=done)
        assert run(out, order, resume=True) == (ROWS, order[done:])
        assert list(map(json.loads, out.read_bytes().splitlines())) == ROWS
        assert list(Path(folder).iterdir()) == [out]


def test_a_row_that_waited_is_made_again_if_its_item_has_changed(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "out", [3, 2, 1, 0], breaks_after=2)
    items = [*ROWS[:3], {"n": "other"}]
    assert run(tmp_path / "out", range(4), resume=True, items=items) == (items, [0, 1, 3])


def test_written_rows_leave_the_file_of_those_that_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(row_order, "_MAX_SPENT_BYTES", 0)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "out", [23, *reversed(range(20)), 20], breaks_after=21)
    [line] = (tmp_path / "out.partial.ahead").read_bytes().splitlines()
    assert json.loads(line)["row"] == ROWS[23]
