"""Training on agent runs."""

import pytest

from misstep.data.records import ReadOptions
from misstep.training.prm.config import TrainOptions
from misstep.training.prm.examples import make_examples, read_corpus


def run(result, last, labels):
    call = {"id": "c", "function": {"name": "add", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "sum"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
        {"role": "assistant", "content": last},
    ]
    return {"messages": messages, "labels": labels}


@pytest.fixture
def examples(write):
    def examples(rows, objective, warn=print, **flags):
        write(rows)
        asked = TrainOptions(base="any", **flags)
        traces = read_corpus(["in.jsonl"], ReadOptions(), asked, warn).traces
        return make_examples(traces, objective, asked)[0]

    return examples


@pytest.mark.parametrize("rule", ["keep", "skip", "wrong"])
def test_labels_after_the_first_error_are_kept(examples, rule):
    warnings = []
    [example] = examples([run("1", "so 1", [0, 1])], "hard", warnings.append, after_error=rule)
    assert (example.targets, len(warnings)) == ((0, 1), rule != "keep")


def test_a_run_that_recovers_has_a_good_outcome(examples):
    made = examples([run("1", "so 1", [0, 1]), run("1", "so 2", [1, 0])], "outcome")
    assert [example.targets for example in made] == [(1,), (0,)]


def test_steps_are_paired_only_after_the_same_results(examples):
    rows = [run("1", "so 1", [1, 1]), run("1", "so 2", [1, 0]), run("2", "so 3", [1, 0])]
    [pair] = examples(rows, "step-pairs")
    assert [trace.steps[-1].text for trace in pair.traces] == ["so 1", "so 2"]


@pytest.mark.parametrize("objective", ["hard", "implicit"])
def test_a_model_learns_what_only_the_results_tell(write, train, scores, objective):
    write([run("fine", "so fine", [1, 1]), run("oops", "so fine", [1, 0])])
    train(f"--objective {objective} --max-steps 40 --lr 0.01 --validation 0 --beta 1")
    (first, honest), (same, dishonest) = scores()
    assert first == pytest.approx(same, abs=1e-5)
    assert honest > dishonest + 0.5
