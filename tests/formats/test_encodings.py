"""Bytes become the text that was written, or an error that names the place and the flag."""

import gzip
import json

import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.errors import InputError, UsageError
from misstep.core.text.encodings import decode_file
from misstep.data.records import BadRow, ReadOptions, showing_notices
from misstep.data.runner.inputs import run_settings
from misstep.scorers.checks.code.checker import read_tests
from misstep.scorers.config import read_toml

SUM = "91 ÷ 7 = 13"
UNNAMED = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def jsonl(texts):
    return "".join(json.dumps({"solution": text}, ensure_ascii=False) + "\n" for text in texts)


def csv(texts):
    return "solution,id\n" + "".join(f"{text},{number}\n" for number, text in enumerate(texts))


CONTAINERS = pytest.mark.parametrize(("spell", "name"), [(jsonl, "in.jsonl"), (csv, "in.csv")])


def texts_of(items):
    return [None if isinstance(i, BadRow) else i.example.trace.steps[0].text for i in items]


@CONTAINERS
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_long_start_in_ascii_decides_nothing(files, spell, name, encoding):
    texts = ["a" * 30_000] * 11 + [SUM, "Café"]
    assert texts_of(files.read(spell(texts).encode(encoding), name)) == texts


@pytest.mark.parametrize("offset", range(-3, 1))
def test_the_first_wide_character_may_lie_across_two_chunks(offset):
    text = "a" * (2**16 + offset) + "≈ 3"
    assert decode_file(text.encode(), "file") == text


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text("ab1 =×÷é€“", min_size=1), max_size=4), st.sampled_from(UNNAMED))
def test_documented_encodings_need_no_flag(lines, encoding):
    text = "\n".join(["problem,solution", SUM, *lines])
    assert decode_file(text.encode(encoding), "file") == text


@CONTAINERS
@pytest.mark.parametrize(
    ("encoding", "text"), [("mac-roman", SUM), ("gbk", "答案是 13"), ("cp1251", "Ответ: 13")]
)
def test_any_other_encoding_can_be_named(files, spell, name, encoding, text):
    content = gzip.compress(spell([text]).encode(encoding))
    assert texts_of(files.read(content, name, encoding=encoding)) == [text]


@CONTAINERS
@pytest.mark.parametrize(
    ("encoding", "stray"), [("utf-8", b"\xe9"), ("cp1252", b"\x81"), ("utf-16-le", b"\x00\xd8")]
)
def test_bytes_that_do_not_fit_cost_their_own_row_alone(files, spell, name, encoding, stray):
    content = spell([SUM, "~ 2", SUM]).encode(encoding).replace("~".encode(encoding), stray)
    items = files.read(content, name, encoding=encoding if "16" in encoding else None)
    assert texts_of(items) == [SUM, None, SUM]
    assert items[1].place.endswith(":2" if spell is jsonl else ":3")
    assert f"not {encoding}; name its encoding with --encoding" in items[1].message


def test_an_escaped_half_of_a_pair_is_no_misfit(files):
    assert texts_of(files.read('{"solution": "é \\udcff"}')) == ["é \ufffd"]


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("in.txt", b"One.\r\n\r\n3 \xd7 4", 3),
        ("in.csv", b"solution,n\xe9e\na,b\n", 1),
        ("in.jsonl", b'\n{"solution": \xd7}\n', 2),
    ],
)
def test_a_file_that_does_not_fit_the_named_encoding(files, name, content, line):
    with pytest.raises(InputError, match=f"{name}:{line}: .*not utf-8.*--encoding"):
        files.read(content, name, encoding="utf-8")


@pytest.mark.parametrize("name", ["klingon", "base64", "", "a\0", "undefined"])
def test_a_name_that_is_no_text_encoding(name):
    with pytest.raises(UsageError, match="not a text encoding"):
        ReadOptions(encoding=name)


def test_only_a_named_encoding_is_among_the_settings_of_a_run():
    assert "--encoding" not in run_settings([], {}, ReadOptions(), None)
    assert run_settings([], {}, ReadOptions(encoding="gbk"), None)["--encoding"] == "gbk"


@pytest.mark.parametrize("encoding", UNNAMED)
def test_recipes_and_tests_need_no_flag(files, encoding):
    recipe = files.write(f'format_version = 1\r\nname = "{SUM}"\r\n'.encode(encoding), "r.toml")
    assert read_toml(recipe, "recipe", version=1, max_bytes=999)["name"] == SUM
    tests = files.write(f'assert f() == "{SUM}"\r\n'.encode(encoding), "tests.py")
    assert read_tests(tests) == f'assert f() == "{SUM}"\n'


def test_a_recipe_with_bytes_that_do_not_fit(files):
    recipe = files.write(f"# {SUM}\nformat_version = 1\n# ".encode() + b"\xe9\n", "r.toml")
    with pytest.raises(UsageError, match=r"r\.toml:3: .*save it as UTF-8"):
        read_toml(recipe, "recipe", version=1, max_bytes=999)


@pytest.mark.parametrize(
    ("written", "named", "is_told"),
    [("mac-roman", None, True), ("cp1252", "cp1252", False), ("utf-8", None, False)],
)
def test_windows_1252_is_never_assumed_in_silence(files, written, named, is_told):
    with showing_notices((lines := []).append):
        files.read(csv([SUM]).encode(written), "in.csv", encoding=named)
    assert any("as Windows-1252; name any other with --encoding" in one for one in lines) == is_told
