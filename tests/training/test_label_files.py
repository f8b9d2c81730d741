"""Training on what `misstep label` writes."""

from pathlib import Path

import pytest

from misstep.core.trace import Step, Trace
from misstep.data.records import ReadOptions
from misstep.data.stored.labels import LabelledTrace
from misstep.training.labels.rows import write_labels
from misstep.training.prm.config import TrainOptions
from misstep.training.prm.examples import make_examples, read_corpus


def write_variants(wrong):
    rows = []
    for number in range(12):
        for variant, last, label in [("", "so fine", 1.0), ("slip", "so oops", wrong)]:
            trace = Trace(f"sum {number}", tuple(map(Step, ["think", "fine", last])), number)
            rows.append(LabelledTrace(trace, (None, 1.0, label), variant=variant))
    write_labels(rows, Path("in.jsonl"), method="mine", soft=wrong > 0)


@pytest.mark.parametrize(("wrong", "objective"), [(0.0, "hard"), (0.25, "soft")])
def test_train_reads_a_label_file(train, summary, wrong, objective):
    write_variants(wrong)
    train()
    assert summary()["settings"]["objective"] == objective


def test_the_variants_of_a_row_are_one_problem_and_make_step_pairs():
    write_variants(0.0)
    settings = TrainOptions(base="base")
    traces = read_corpus(["in.jsonl"], ReadOptions(), settings, pytest.fail).traces
    assert len({one.problem_key for one in traces}) == 12
    assert traces[1].labels == (None, 1, 0)
    examples, _ = make_examples(traces, "step-pairs", settings)
    sides = [[trace.steps[-1].text for trace in example.traces] for example in examples]
    assert sides == [["so fine", "so oops"]] * 12
