"""`searched-v1.jsonl` was written by `misstep search`. Every later release must read it."""

import gzip
import json
from pathlib import Path

import pytest

from misstep.core.errors import InputError
from misstep.data.stored.searches import read_searched

SEARCHED = Path(__file__).parent / "samples" / "searched-v1.jsonl"


def load():
    return [json.loads(line) for line in SEARCHED.read_text(encoding="utf-8").splitlines()]


def test_version_1_is_read_as_it_is_however_it_was_saved(tmp_path):
    assert list(read_searched(SEARCHED)) == load()
    saved = tmp_path / "saved.json.gz"
    saved.write_bytes(gzip.compress(json.dumps(load(), indent=2).encode("utf-16")))
    assert list(read_searched(saved)) == load()


def with_node(**fields):
    return {"tree": [{"parent": None, "text": "a", "state": "open", **fields}], "chosen": 0}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "format version 2 is not known"),
        ({"tokens": -1}, "tokens: input should be greater than or equal to 0"),
        ({"tokens": 10**400}, "tokens: input should be less than"),
        ({"correct": "yes"}, "correct: input should be a valid boolean"),
        ({"agreement": 50}, "agreement: input should be less than or equal to 1"),
        ({"chosen": 99}, "chosen: the tree has no node with the index 99"),
        ({"searched_by": "beam"}, "searched_by: input should be an object"),
        ({"curve": [{"n": 1}]}, "curve.0.tokens: field required"),
        (with_node(parent=0), "tree.0.parent: 0 is not an earlier node"),
        (with_node(parent=-1), "tree.0.parent: -1 is not an earlier node"),
        (with_node(state="lost"), "tree.0.state: input should be 'extended'"),
    ],
)
def test_a_bad_row_names_its_place_and_field(tmp_path, change, cause):
    path = tmp_path / "bad.jsonl"
    first = load()[0]
    path.write_text(f"{json.dumps(first)}\n{json.dumps(first | change)}\n")
    with pytest.raises(InputError, match=f"bad.jsonl:2: .*{cause}"):
        list(read_searched(path))


@pytest.mark.parametrize("name", ["scored-v1.jsonl", "traces.jsonl"])
def test_other_files_are_refused(name):
    with pytest.raises(InputError, match=f"{name}:1: this is not a search row"):
        list(read_searched(SEARCHED.with_name(name)))
