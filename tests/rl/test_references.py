"""What a scorer is given of a problem in `misstep rl`."""

import json
from pathlib import Path

import pytest

from misstep import MisstepError, ScorerInfo
from misstep.core.trace import Example, Reference, Trace
from misstep.credit.responses import Response, score_responses
from misstep.scorers.loaded import LoadedScorer

GOLD = ["1 + 1 = 2", "\\boxed{2}"]


def test_gold_traces_reward_a_run_and_its_samples_keep_the_passages(run):
    row = {"problem": "Add 1 and 1?", "answer": "2", "gold_steps": GOLD, "passages": ["1"]}
    Path("gold.jsonl").write_text(json.dumps(row))
    tables = {"scorer": {"kind": "gold"}, "credit": {"rewards": ["aggregate"]}}
    [entry] = run(tables, problems="gold.jsonl", updates=1)
    assert entry["coverage"] == 1
    sample = json.loads(Path("run/samples.jsonl").read_text().splitlines()[0])
    assert sample["passages"] == ["1"]


def test_a_problem_with_no_gold_trace_is_refused_before_the_run(run):
    with pytest.raises(
        MisstepError, match=r"sums\.jsonl: scorer gold on trace 0: there is no gold"
    ):
        run({"scorer": {"kind": "gold"}})
    assert not Path("run").exists()


@pytest.mark.parametrize("reads", [False, True])
def test_only_a_scorer_that_declares_it_gets_the_reference(reads):
    seen = []

    class Watcher:
        info = ScorerInfo("watcher", reads_references=reads)

        def score(self, traces):
            seen.extend(trace.reference for trace in traces)
            return [[1.0]] * len(traces)

    response = Response(example=Example(Trace("p", ()), "2", gold=tuple(GOLD)), token_ids=[65])
    [judged] = score_responses(
        [response], LoadedScorer.of(Watcher()), lambda ids: bytes(ids).decode()
    )
    assert seen == [Reference("2", tuple(GOLD)) if reads else None]
    assert judged.rollout.scored.trace.reference is None
