import csv
import datetime
import decimal
import gzip
import io
import json
import pickle
import sys
import time
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.errors import InputError
from misstep.data.reader import read_examples
from misstep.data.records import BadRow

ROWS = [
    {"id": 7, "problem": "Zoë has 2×½ €; “why”?", "steps": ["a, 'b'", 'c\n"d" \\frac'], "label": 1},
    {"id": 8, "problem": "Two\nlines", "steps": ["3 + 4 = 7"], "label": -1},
]
GOOD = '{"problem": "p", "steps": ["s"]}'


def lines(rows=ROWS):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(delimiter=",", spell=json.dumps, header=tuple(ROWS[0])):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([spell(v) if isinstance(v, list) else v for v in r.values()] for r in ROWS)
    return text.getvalue()


def parquet(content, **options):
    file = io.BytesIO()
    pq.write_table(
        pa.Table.from_pylist(content) if isinstance(content, list) else content, file, **options
    )
    return file.getvalue()


def numpy_repr(items):
    return "[" + "\n ".join(map(repr, items)) + "]"


SAME_ROWS = {
    "lines.json": lines(),
    "array.jsonl": json.dumps(ROWS),
    "pretty.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"about": {"n": [2]}, "test": ROWS, "after": 1}, indent=1),
    "two-lists.json": json.dumps({"train": ROWS[:1], "test": ROWS[1:]}),
    "concatenated.json": "".join(json.dumps(row, indent=2) for row in ROWS),
    "fenced.json": f"```json\n{json.dumps(ROWS)}\n```\n",
    "comment.jsonl": "// problem, steps\n" + lines(),
    "blank-rows.jsonl": "\n" + lines().replace("\n", "\r\n \r\n"),
    "bom.jsonl": lines().encode("utf-8-sig"),
    "joined-boms.jsonl": lines(ROWS[:1]).encode("utf-8-sig") + lines(ROWS[1:]).encode("utf-8-sig"),
    "utf-16.jsonl": lines().encode("utf-16"),
    "utf-16-be.jsonl": lines().encode("utf-16-be"),
    "utf-32.jsonl": lines().encode("utf-32"),
    "windows.jsonl": lines().encode("cp1252"),
    "unnamed-gzip.jsonl": gzip.compress(lines().encode()),
    "plain.csv": table(),
    "plain.tsv": table("\t"),
    "no-extension": table(),
    "excel-unicode.txt": table("\t").encode("utf-16"),
    "utf-16-le.csv": table().encode("utf-16-le"),
    "windows.csv": table(";").replace("\n", "\r\n").encode("cp1252"),
    "python-lists.csv": table(spell=repr),
    "numpy-lists.csv": table(spell=numpy_repr),
    "title.csv": "Solutions\nMarch, second run,,\n,,,\n" + table() + ",,,\n\n",
    "sep.csv": "sep=|\n" + table("|"),
    "headers.csv": table(header=[" ID", "Problem ", "STEPS", "Label"]),
    "packed.CSV.gz": gzip.compress(table().encode()),
    "plain.parquet": parquet(ROWS),
    "packed.parquet.gz": gzip.compress(parquet(ROWS)),
}


def summary(examples):
    return [(e.trace, e.labels, list(e.fields.values())) for e in examples]


@pytest.mark.parametrize("name", SAME_ROWS)
def test_every_way_of_saving_reads_like_a_clean_file(files, name):
    clean = files.examples(ROWS)
    assert [step.text for step in clean[0].trace.steps] == ROWS[0]["steps"]
    assert summary(files.examples(SAME_ROWS[name], name)) == summary(clean)


@pytest.mark.parametrize("name", SAME_ROWS)
def test_standard_input_needs_no_name(files, monkeypatch, name):
    content = files.write(SAME_ROWS[name], name).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    items = list(read_examples("-"))
    assert summary(item.example for item in items) == summary(files.examples(ROWS))
    assert items[0].place.startswith("<stdin>")


@pytest.mark.parametrize(
    "text",
    [
        "2 + 2 = 4",
        "[1] 2 + 2 = 4",
        "{1, 2} has 2 members",
        "| Input | Output |\n|--|--|\n| 1 | 2 |",
    ],
)
@pytest.mark.parametrize("name", ["one.txt", "one"])
def test_plain_text_is_one_solution(files, text, name):
    [example] = files.examples(f"{text}\r\n\r\nDone.", name)
    assert (example.trace.id, example.trace.problem) == (0, "")
    assert [step.text for step in example.trace.steps] == [text, "Done."]


def test_an_object_with_a_list_of_its_own_is_one_row(files):
    row = {"examples": [{"question": "q", "solution": "s"}], "problem": "p", "solution": "mine"}
    [example] = files.examples(json.dumps(row, indent=2), "in.json")
    assert example.trace.steps[0].text == "mine"


def test_a_line_may_be_a_bare_list_of_messages(files):
    chat = [{"role": "user", "content": "p"}, {"role": "assistant", "content": "s"}]
    assert [e.trace.problem for e in files.examples([chat, chat])] == ["p", "p"]


def test_values_that_json_or_utf8_cannot_hold(files):
    [example] = files.examples('{"solution": "a \\ud83d b", "x": [NaN, -Infinity, 1e999]}')
    assert example.trace.steps[0].text == "a \ufffd b"
    assert example.fields == {"x": [None, None, None]}


def test_parquet_values_become_json_values(files):
    columns = {
        "solution": ["s"],
        "day": [datetime.date(2024, 2, 1)],
        "moment": pa.array([1], pa.timestamp("ns")),
        "price": [decimal.Decimal("1.50")],
        "blob": [b"\xff"],
        "reward": [float("nan")],
    }
    [example] = files.examples(parquet(pa.table(columns)), "in.parquet")
    assert example.fields.pop("moment").endswith("00:00:00.000000001")
    assert example.fields == {"day": "2024-02-01", "price": "1.50", "blob": "/w==", "reward": None}


@pytest.mark.parametrize("name", ["big.csv", "big.json"])
def test_a_five_megabyte_step_is_read_whole(files, name):
    step = "1 + 1 = 2. " * 500_000 + "End"
    content = f'solution\n"{step}"\n' if name == "big.csv" else json.dumps([{"steps": [step]}])
    [example] = files.examples(content, name)
    assert [s.text for s in example.trace.steps] == [step]


def test_tab_separated_text_without_quoting(files):
    examples = files.examples('problem\tsolution\n"A" said\tb\nc\t"d\ne\tf\n', "in.tsv")
    assert [(e.trace.problem, e.trace.steps[0].text) for e in examples] == [
        ('"A" said', "b"),
        ("c", '"d'),
        ("e", "f"),
    ]


def outcome(items):
    """For each row, the line of a bad one or None."""
    return [i.place.rpartition(":")[2] if isinstance(i, BadRow) else None for i in items]


BAD_ROWS = {
    "cut.jsonl": (f'{GOOD}\n\n{{"problem": "p", "steps": ["s\n  {GOOD}\n', [None, "3", None]),
    "first.jsonl": (f"not json\n{{broken\n42\n[1]\n{GOOD}\n", ["1", "2", "3", "4", None]),
    "open.jsonl": (f'{{"steps": [\n{GOOD}\n{GOOD}\n', ["1", None, None]),
    "deep.jsonl": (
        f'{{"a": {"[" * 200}{"]" * 200}}}\n{{"a": {"[" * 9999}\n{GOOD}',
        ["1", "2", None],
    ),
    "digits.jsonl": (f'{{"a": {"9" * 5000}}}\n{GOOD}', ["1", None]),
    "array.json": (
        f'[\n {GOOD},\n {{\n  "steps": ["a" "b"]\n }},\n {GOOD},\n 4\n]',
        [None, "3", None, "7"],
    ),
    "pretty.json": (f'{{\n "steps": [\n  {{"text": oops}}\n ]\n}}\n{GOOD}', ["1", None]),
    "one-line.json": (f'[{GOOD}, {{"problem": "p}}, {GOOD}]', [None, "1 (row 2)", None]),
    "unfinished.json": (f"[\n{GOOD},\n", [None, "3"]),
    "cells.csv": ('problem,solution\n"a\nb",c\n\nd,e,f\ng,h\n', [None, "5", None]),
    "quote.csv": ('problem,solution\na,"b\nc,d\ne,"f"\n', ["2", None, None]),
    "inner-quote.csv": ('problem,solution\na,"b\nso "x" it\nis"\nc,d\n', ["2", None]),
    "list.csv": ("problem,steps\na,\"['b', 'c\"\nd,['e']\n", ["2", None]),
}


@pytest.mark.parametrize("name", BAD_ROWS)
def test_a_bad_row_is_named_by_its_line_and_the_rest_go_on(files, name):
    content, expected = BAD_ROWS[name]
    items = files.read(content, name)
    assert outcome(items) == expected
    assert pickle.loads(pickle.dumps(items)) == items


def test_lines_that_each_leave_a_quote_open_are_passed_in_linear_time(files):
    began = time.process_time()
    items = files.read("problem,solution\n" + 'x",a,"b\n' * 10_000 + "c,d\n", "in.csv")
    assert outcome(items) == ["2", None]
    assert items[0].message.endswith("by line 10002")
    assert time.process_time() - began < 2


def test_a_row_that_is_not_json_keeps_its_text_and_says_why(files):
    bad = files.read(f'{GOOD}\n{{"solution": "\\sqrt 2"}}\n')[1]
    assert "backslash must be doubled" in bad.message
    assert (bad.id, bad.fields) == (1, {"unread": '{"solution": "\\sqrt 2"}'})


def test_a_bad_parquet_row_is_named_by_number(files):
    items = files.read(
        parquet([{"solution": "a"}, {"solution": None}], row_group_size=1), "x.parquet"
    )
    assert items[1].place.endswith("x.parquet, row 2")


def test_rows_before_the_cut_in_a_gzip_file_are_kept(files):
    packed = gzip.compress(lines([{"solution": f"s{n * 7919}"} for n in range(500)]).encode())
    *good, last = files.read(packed[: len(packed) // 2], "in.jsonl.gz")
    assert len(good) > 100
    assert not any(outcome(good))
    assert "gzip data is cut off" in last.message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.jsonl", f'{{"solution": "{"a" * 300_000}"}}\n{GOOD}\n'),
        ("in.csv", f"problem,solution\np,{'a' * 300_000}\np,s\n"),
    ],
    ids=["json", "csv"],
)
def test_a_row_past_the_limit_is_refused_alone(files, monkeypatch, name, content):
    for module in "detection", "json_rows", "table_rows":
        monkeypatch.setattr(f"misstep.data.containers.{module}.MAX_ROW_CHARS", 1000)
    bad, good = files.read(content, name)
    assert "limit of 1,000" in bad.message
    assert good.example.trace.steps[0].text == "s"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.jsonl", "", "has no rows"),
        ("header.csv", "problem,solution\n", "has no rows"),
        ("prose.json", "Hello\nthere\n", r"prose\.json:1: not valid JSON"),
        ("other.jsonl", '{"city": "a", "size": 1}\n' * 3, "'city', 'size'.*--solution-column"),
        ("other.csv", "Report\ncity;size\na;1\n", "'city', 'size'"),
        ("other", "city,size\na,1\n", "'city', 'size'"),
        ("long.jsonl", '{"city": "a"}\n' * 1001 + GOOD, "first 1,000 rows"),
        ("twice.csv", "problem,solution,solution\na,b,c\n", "two columns are named 'solution'"),
        ("book.csv", b"PK\x03\x04abc", "Excel workbook"),
        ("noise.txt", bytes(range(256)) * 9, "not text"),
        ("cut.parquet", parquet(ROWS)[:-20], "as Parquet"),
        ("cut.gz", b"\x1f\x8b\x08", "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 15 else "",
)
def test_a_file_that_cannot_be_read_at_all(files, name, content, message):
    with pytest.raises(InputError, match=message):
        next(read_examples(files.write(content, name)))


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        next(read_examples(tmp_path / "absent.jsonl"))
    with pytest.raises(InputError, match="is a folder"):
        next(read_examples(tmp_path))


@pytest.mark.parametrize(
    "wrap", [lambda rows: rows, lambda rows: {"data": rows}], ids=["array", "wrapped"]
)
def test_memory_does_not_grow_with_a_json_array(files, wrap):
    def peak(rows):
        path = files.write(json.dumps(wrap([{"steps": ["a" * 20_000]}] * rows)), "in.json")
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_examples(path)) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1500) < 1.5 * peak(150)


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(
    st.sampled_from(list(SAME_ROWS)), st.integers(0, 400), st.integers(0, 9), st.binary(max_size=3)
)
def test_damage_never_raises_anything_but_an_input_error(files, name, start, length, noise):
    content = files.write(SAME_ROWS[name], name).read_bytes()
    start %= len(content)
    try:
        rows = files.score(content[:start] + noise + content[start + length :], name)
    except InputError as error:
        assert name in str(error)
    else:
        assert json.dumps(rows, ensure_ascii=False).encode()


def test_json_by_column_reads_like_json_by_row(files):
    columns = {"problem": {"0": "p", "7": "q"}, "steps": {"0": ["a"], "7": ["b", "c"]}}
    rows = [{"problem": "p", "steps": ["a"]}, {"problem": "q", "steps": ["b", "c"]}]
    assert files.score(json.dumps(columns), "in.json") == files.score(rows)
