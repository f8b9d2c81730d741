import gzip
import json
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from misstep import MisstepError
from misstep.data.runner.batches import BATCH_ROWS
from misstep.data.runner.job import open_sink, run_job
from misstep.data.runner.row_order import Reordering
from misstep.data.runner.sinks import encode_rows

ITEMS = range(BATCH_ROWS * 2 + 5)


class Squares:
    def __init__(self, fails_at=None):
        self.fails_at, self.seen = fails_at, []

    def process(self, items):
        if self.fails_at in items:
            raise KeyboardInterrupt
        self.seen += items
        return [{"n": n, "text": f"{n}² = {n * n}"} for n in items]

    def made_from(self, row, item):
        return row["n"] == item


def run(out, job, items=ITEMS, *, resume=False, power=2):
    with open_sink(out, {"power": power}, resume=resume) as sink:
        return list(run_job(job, items, sink))


def break_a_run(out):
    with pytest.raises(KeyboardInterrupt):
        run(out, Squares(fails_at=ITEMS[-1]))
    return Path(f"{out}.partial")


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.floats(0, 1), st.sampled_from([b"", b"\0\0\0\n"]))
def test_resuming_from_any_byte_gives_the_unbroken_result(share, debris):
    with tempfile.TemporaryDirectory() as folder:
        whole, out = Path(folder, "whole"), Path(folder, "out")
        expected = run(whole, Squares())
        partial = break_a_run(out)
        left = partial.read_bytes()[: int(share * partial.stat().st_size)]
        partial.write_bytes(left + debris)
        job = Squares()
        assert run(out, job, resume=True) == expected
        assert job.seen == list(ITEMS[left.count(b"\n") :])
        assert out.read_bytes() == whole.read_bytes()
        assert sorted(Path(folder).iterdir()) == [out, whole]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"power": 3}, "another power"), ({"items": range(3)}, "row 4"), ({"items": [0, 5]}, "row 2")],
)
def test_a_refusal_to_resume_loses_nothing(tmp_path, change, message):
    out = tmp_path / "out"
    partial = break_a_run(out)
    before = partial.read_bytes()
    with pytest.raises(MisstepError, match=message):
        run(out, Squares(), resume=True, **change)
    assert partial.read_bytes() == before
    assert len(run(out, Squares(), resume=True)) == len(ITEMS)


def test_a_run_with_other_settings_sets_the_rows_aside_for_their_own_command(tmp_path):
    out = tmp_path / "out"
    before = break_a_run(out).read_bytes()
    assert len(run(out, Squares(), [7], power=3)) == 1
    assert json.loads(out.read_bytes())["n"] == 7
    assert (tmp_path / "out.partial.earlier-1").read_bytes() == before
    run(out, job := Squares())
    assert job.seen == list(ITEMS[before.count(b"\n") :])
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("items", [[0, 1, 9, 3], [0, 1], [9]])
def test_rows_of_another_input_are_set_aside_though_the_settings_agree(tmp_path, items):
    before = break_a_run(tmp_path / "out").read_bytes()
    assert [row["n"] for row in run(tmp_path / "out", Squares(), items)] == items
    assert (tmp_path / "out").read_bytes().count(b"\n") == len(items)
    assert (tmp_path / "out.partial.earlier-1").read_bytes() == before


def break_with_rows_ahead(out):
    with pytest.raises(KeyboardInterrupt), open_sink(out, {}, resume=False) as sink:
        with closing(Reordering(sink, 0)) as order:
            assert not list(order.add([(1, {"n": 1}), (2, {"n": 2})]))
        raise KeyboardInterrupt


def test_a_new_setting_that_is_unset_costs_no_row(tmp_path):
    break_with_rows_ahead(tmp_path / "out")
    with open_sink(tmp_path / "out", {"--new": None}, resume=False) as sink:
        list(run_job(job := Squares(), range(4), sink))
    assert job.seen == [0, 3]


@pytest.mark.parametrize("items", [[0, 9, 2], [0, 1]])
def test_rows_ahead_of_their_turn_are_set_aside_too(tmp_path, items):
    break_with_rows_ahead(tmp_path / "out")
    with open_sink(tmp_path / "out", {}, resume=False) as sink:
        assert [row["n"] for row in run_job(Squares(), items, sink)] == items
    assert (tmp_path / "out.partial.earlier-1.ahead").read_bytes().count(b"\n") == 2


@pytest.mark.parametrize("record", [None, "", "[1]"])
def test_rows_of_unknown_settings_are_set_aside(tmp_path, record):
    before = break_a_run(tmp_path / "out").read_bytes()
    (tmp_path / "out.partial.settings").unlink()
    if record is not None:
        (tmp_path / "out.partial.settings").write_text(record)
    (tmp_path / "out.partial.earlier-1.ahead").write_text("precious")
    run(tmp_path / "out", job := Squares())
    assert job.seen == list(ITEMS)
    assert (tmp_path / "out.partial.earlier-2").read_bytes() == before


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(2, 4), st.sampled_from(ITEMS), st.booleans()), max_size=8))
def test_no_row_is_made_twice_however_runs_break_and_alternate(attempts):
    made = {power: [] for power in (2, 3, 4)}
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        for power, at, resume in attempts:
            job = Squares(fails_at=at) if at not in made[power] else Squares(fails_at=ITEMS[-1])
            with pytest.raises((KeyboardInterrupt, MisstepError)):
                run(out, job, power=power, resume=resume)
            made[power] += job.seen
        for power, seen in made.items():
            run(out, job := Squares(), power=power)
            assert seen + job.seen == list(ITEMS)
        assert list(Path(folder).iterdir()) == [out]


def test_two_runs_do_not_mix(tmp_path):
    out = tmp_path / "out"
    with open_sink(out, {}, resume=False) as first:
        first.append([{"n": -1}])
        with pytest.raises(MisstepError, match="another run is writing"):
            run(out, Squares())
    assert out.read_text() == '{"n": -1}\n'


def test_a_linked_output_stays_a_link_and_keeps_its_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    run(link, Squares(), [1])
    assert link.is_symlink()
    assert (json.loads(real.read_bytes())["n"], real.stat().st_mode & 0o777) == (1, 0o600)


def test_a_gz_name_is_compressed(tmp_path):
    rows = run(tmp_path / "out.jsonl.gz", Squares())
    [out] = tmp_path.iterdir()
    assert gzip.decompress(out.read_bytes()) == encode_rows(rows)


def test_a_row_is_one_line_whatever_it_holds():
    row = {"text": "a\u2028b\x85c\x9b\u202e\ud83d ×"}
    [line] = encode_rows([row]).decode().splitlines()
    assert line.isprintable()
    assert json.loads(line) == row
