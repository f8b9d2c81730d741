"""The lock and the record of settings that every run which can be resumed keeps."""

import errno
import json
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from misstep import MisstepError
from misstep.app.flags import as_flag
from misstep.core.settings import spelling
from misstep.data.outputs import claimed
from misstep.data.runner.run_state import RunState, stored_key

VALUES = st.none() | st.integers() | st.text() | st.tuples(st.integers(), st.text())
SETTINGS = st.dictionaries(st.text("abc", min_size=1, max_size=2), VALUES, max_size=4)


def state_in(folder, **layout):
    return RunState(folder, record_suffix="/run.json", lock_suffix="/.lock", **layout)


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        ({}, '{\n "--run-code": true\n}'),
        (
            {"format_version": 1, "record_ending": "\n"},
            '{\n "format_version": 1,\n "settings": {\n  "--run-code": true\n }\n}\n',
        ),
    ],
)
def test_a_record_has_the_bytes_of_earlier_releases(tmp_path, layout, text):
    state = state_in(tmp_path, **layout)
    state.write_record({stored_key("run_code"): True})
    assert state.record.read_text() == text and state.read_record() == {"--run-code": True}


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(SETTINGS, SETTINGS)
def test_a_run_goes_on_only_with_the_same_settings(tmp_path_factory, first, second):
    state = state_in(tmp_path_factory.getbasetemp(), format_version=1)
    state.write_record(first)
    assert state.objection(first) is None
    differ = {key for key in first | second if first.get(key) != second.get(key)}
    assert (state.objection(second) is None) == (not differ)
    assert state.objection(second, differ.__contains__) is None


def test_a_changed_setting_is_named_as_the_user_writes_it(tmp_path):
    state = state_in(tmp_path)
    state.write_record({stored_key("batch_size"): 4, "input": "a"})
    now = {stored_key("batch_size"): 8, "input": "b"}
    assert state.objection(now) == "it was made with another `batch_size` (4) and input"
    with spelling(as_flag):
        assert state.objection(now) == "it was made with another --batch-size (4) and input"


def test_a_damaged_record_is_told_from_a_newer_one(tmp_path):
    state = state_in(tmp_path, format_version=1)
    for text in "", "[1]", "{}", '{"format_version": 1, "settings": 3}':
        state.record.write_text(text)
        assert "missing or damaged" in state.objection({})
    state.record.write_text(json.dumps({"format_version": 2}))
    with pytest.raises(MisstepError, match="newer Misstep; upgrade"):
        state.objection({})


def test_a_folder_is_held_by_one_run_at_a_time_also_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to("run")
    first, second = state_in(tmp_path / "run"), state_in(tmp_path / "link")
    with first.holding_folder({"n": 1}, lambda: None), pytest.raises(MisstepError, match="another"):
        second.holding_folder({"n": 2}, lambda: None).__enter__()
    assert first.read_record() == {"n": 1}
    with second.holding_folder({"n": 2}, lambda: None):
        assert first.read_record() == {"n": 2}


def test_a_disk_without_locks_stops_no_run_and_keeps_no_lock_file(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    monkeypatch.chdir(tmp_path)
    with claimed(Path("out")), claimed(Path("out")):
        Path("out").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
