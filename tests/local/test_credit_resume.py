"""A `credit` that asks a policy goes on after a stop or a kill, and ends as an unbroken one."""

import shutil
from pathlib import Path

import pytest

import misstep
from misstep import MisstepError
from misstep.core.errors import BudgetError
from misstep.integrations.transformers import LivePolicy

ROWS = [
    {"problem": f"{a} + {a}?", "solution": f"{a} + {a} = {said}\n\n#### {said}", "answer": 2 * a}
    for off in (0, 1)
    for a in range(1, 5)
    for said in [2 * a + off]
]
LEARNER = {"method": "prime", "reward": ["outcome", "implicit,learning_rate=0.001"]}


@pytest.fixture
def credit(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    misstep.score_many(ROWS, output="s.jsonl")
    Path("run").mkdir()

    def credit(output="run/c.jsonl", **settings):
        settings = {"policy": f"{tiny().folder},dtype=fp32"} | settings
        return misstep.assign_credit("s.jsonl", output=output, **settings)

    return credit


@pytest.mark.parametrize("method", [{"method": "r3"}, LEARNER])
def test_a_budget_for_each_run_gets_there_and_pays_for_no_problem_twice(credit, method):
    whole = credit("whole.jsonl", **method)
    each = whole.spent.tokens // 4
    for left in (3, 2):
        with pytest.raises(BudgetError, match="`budget`"):
            credit(**method, budget=each * 8 // 5, resume=True)
        assert not Path("run/c.jsonl").exists()
        assert credit(**method, dry_run=True).calls == whole.spent.calls * left // 4
    resumed = credit(**method, resume=True)
    assert resumed.spent.calls == whole.spent.calls // 2
    assert Path("run/c.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert resumed.to_dict() == whole.to_dict()
    assert list(Path("run").iterdir()) == [Path("run/c.jsonl")]


@pytest.mark.parametrize(("work", "asked_again"), [(0, 1), (10**9, 3)])
def test_a_kill_goes_back_to_the_last_checkpoint(credit, monkeypatch, work, asked_again):
    """A copy of the folder from the middle of the last problem is what a kill would leave."""
    monkeypatch.setattr("misstep.credit.job._WORK_PER_CHECKPOINT", work)
    learn = LivePolicy.learn_outcomes

    def copying(policy, *args, **named):
        if policy.learning_steps == 3:
            shutil.copytree("run", "killed")
        learn(policy, *args, **named)

    with monkeypatch.context() as patch:
        patch.setattr(LivePolicy, "learn_outcomes", copying)
        whole = credit(**LEARNER)
    resumed = credit("killed/c.jsonl", **LEARNER, resume=True)
    assert resumed.spent.calls == whole.spent.calls * asked_again // 4
    assert Path("killed/c.jsonl").read_bytes() == Path("run/c.jsonl").read_bytes()


def test_a_stop_after_learning_from_an_unfinished_problem_saves_none_of_that(credit, monkeypatch):
    whole, learn = credit("whole.jsonl", **LEARNER), LivePolicy.learn_outcomes
    monkeypatch.setattr("misstep.credit.job._WORK_PER_CHECKPOINT", 10**9)

    def stopping(policy, *args, **named):
        learn(policy, *args, **named)
        if policy.learning_steps == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(LivePolicy, "learn_outcomes", stopping)
        with pytest.raises(KeyboardInterrupt):
            credit(**LEARNER)
    assert credit(**LEARNER, resume=True).rows == whole.rows


def test_other_settings_or_rows_are_not_resumed(credit):
    each = credit(method="r3", dry_run=True).tokens // 4
    with pytest.raises(BudgetError):
        credit(method="r3", budget=2 * each)
    with pytest.raises(MisstepError, match="made with another method"):
        credit(method="r3,power=2", resume=True)
    misstep.score_many(ROWS[::-1], output="s.jsonl")
    with pytest.raises(MisstepError, match="made with another input"):
        credit(method="r3", resume=True)
    Path("run/c.jsonl.partial.settings").unlink()
    with pytest.raises(MisstepError, match="row 1 came from another input"):
        credit(method="r3", resume=True)


def test_a_policy_in_memory_gives_the_same_credit_and_is_never_resumed(credit, tiny):
    policy = LivePolicy(tiny().model, tiny().tokenizer)
    named, given = credit("whole.jsonl", method="r3"), credit(method="r3", policy=policy)
    for one, other in zip(named, given, strict=True):
        assert one["trace_reward"] == pytest.approx(other["trace_reward"], abs=1e-4)
    assert credit(method="r3", policy=policy, dry_run=True) == named.spent
    with pytest.raises(MisstepError, match="a model in memory may have changed"):
        credit(method="r3", policy=policy, resume=True)
    with pytest.raises(MisstepError, match="or a LivePolicy"):
        credit(method="r3", policy=tiny().model)


def test_rows_from_python_resume_with_their_bad_and_blank_rows(credit, tiny):
    rows = [{"id": "bad"}, *ROWS, ROWS[0] | {"solution": ""}]
    settings = {"policy": f"{tiny().folder},dtype=fp32", **LEARNER}
    whole = misstep.assign_credit(misstep.score_many(rows), **settings)
    settings |= {"output": "run/c.jsonl", "resume": True}
    with pytest.raises(BudgetError):
        misstep.assign_credit(misstep.score_many(rows), budget=whole.spent.tokens - 1, **settings)
    resumed = misstep.assign_credit(misstep.score_many(rows), **settings)
    assert (resumed.rows, resumed.to_dict()) == (whole.rows, whole.to_dict())
    assert (resumed.bad_rows, resumed.spent.calls) == (2, 8)


def test_a_checkpoint_that_cannot_be_written_does_not_stop_the_run(credit, monkeypatch, caplog):
    def full(state, file):
        raise RuntimeError("unexpected pos")

    whole = credit("whole.jsonl", **LEARNER)
    monkeypatch.setattr("torch.save", full)
    assert credit(**LEARNER).rows == whole.rows
    assert ["cannot write" in message for message in caplog.messages] == [True]
    assert list(Path("run").iterdir()) == [Path("run/c.jsonl")]
