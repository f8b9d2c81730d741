import sqlite3
import tracemalloc

import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.errors import InputError, OutputError
from misstep.data.runner.groups import group_by, ungrouped


def by_name(row, position):
    return row["name"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.sampled_from(["a", "b", "", "0", "1", None])), st.text(max_size=3))
def test_groups_come_as_a_dict_would_give_them_and_go_back_in_order(names, text):
    rows = [{"name": name, "n": n, "text": text} for n, name in enumerate(names)]
    expected = {}
    for n, name in enumerate(names):
        expected.setdefault(n if name is None else name, []).append((n, rows[n]))
    with group_by(rows, by_name) as groups:
        found = [(key, size, list(members)) for key, size, members in groups]
        assert found == [(own[0][1]["name"], len(own), own) for own in expected.values()]
        assert list(ungrouped(one for group in groups for one in group.members)) == rows


def test_no_row_comes_back_from_work_that_fails():
    def members():
        yield 0, {}
        raise InputError("bad")

    with pytest.raises(InputError, match="bad"):
        next(ungrouped(members()))


@pytest.mark.parametrize("size", [1, 5_000])
def test_memory_holds_neither_the_keys_nor_a_whole_group(size):
    tracemalloc.start()
    try:
        with group_by(({"name": str(n // size)} for n in range(5_000)), by_name) as groups:
            assert sum(1 for group in groups for _ in group.members) == 5_000
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()


def test_a_full_disk_is_an_error_that_says_where(monkeypatch):
    def small(*args, connect=sqlite3.connect, **options):
        database = connect(*args, **options)
        database.execute("PRAGMA max_page_count = 4")
        return database

    monkeypatch.setattr(sqlite3, "connect", small)
    rows = [{"name": "a", "text": "x" * 100_000}]
    with pytest.raises(OutputError, match=r"TMPDIR.*full"), group_by(rows, by_name):
        pass
