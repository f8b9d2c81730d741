"""A damaged row of a label file is a bad row, and never a trace of the wrong types."""

import json

import pytest

CALL = {"name": "f", "arguments": "", "span": [0, 3], "result": {"text": "4"}}


def row(call=CALL, **whole):
    steps = [{"text": "f()", "calls": [call]}, {"text": "Done."}]
    original = {"problem": "p", "is_agent_run": True, "steps": steps, "labelled": [1], **whole}
    cells = {"prompt": "p", "completions": ["Done."], "labels": [True], "labelled_by": {}}
    return cells | {"original": json.dumps(original), "format_version": 1}


def test_the_original_gives_the_whole_trace_in_valid_unicode(files):
    [example] = files.examples([row(problem="p\ud800")])
    assert (example.trace.problem, example.labels) == ("p\ufffd", (None, 1))
    assert example.trace.steps[0].calls[0].result.text == "4"


@pytest.mark.parametrize(
    "damaged",
    [
        row(CALL | {"result": {"text": 7}}),
        row(CALL | {"span": [0, 25]}),
        row(tools=[{"name": "f", "schema": 7}]),
        row(is_agent_run=7),
        row(labelled=[2]),
    ],
)
def test_an_original_of_the_wrong_shape_is_damaged(files, damaged):
    [bad] = files.read([damaged])
    assert bad.message.startswith("'original' is damaged")


@pytest.mark.parametrize("version", ["9" * 5_000, None], ids=["long", "null"])
def test_a_version_that_is_no_number_does_not_ask_for_an_upgrade(files, version):
    [bad] = files.read([row() | {"format_version": version}])
    assert bad.message.startswith("format_version must be the number 1, but is")
