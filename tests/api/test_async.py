"""`ascore`, and scorers that are `async def`."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

import misstep

ROWS = [{"problem": "?", "steps": [f"step {n}"]} for n in range(5)]


class Batches:
    info = misstep.ScorerInfo("batches")

    def __init__(self):
        self.sizes, self.entered, self.free = [], threading.Event(), threading.Event()
        self.free.set()

    def score(self, traces):
        self.sizes.append(len(traces))
        self.entered.set()
        assert self.free.wait(60)
        if any(trace.problem == "poison" for trace in traces):
            raise ValueError("poisoned")
        return [[misstep.Verdict(1.0, reason=step.text) for step in t.steps] for t in traces]


class AsyncBatches(Batches):
    async def score(self, traces):
        await asyncio.sleep(0)
        return Batches.score(self, traces)


async def low(problem, steps):
    await asyncio.sleep(0)
    return [0.1] * len(steps)


def together(*calls):
    async def main():
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(main())


def test_ascore_gives_what_score_gives():
    call = {"problem": "14 × 6?", "steps_or_text": "14 × 6 = 86", "answer": 84, "id": 3}
    assert asyncio.run(misstep.ascore(**call)).to_dict() == misstep.score(**call).to_dict()


@pytest.mark.parametrize("kind", [Batches, AsyncBatches])
def test_calls_at_the_same_time_share_batches(kind):
    scorer = kind()
    results = together(*(misstep.ascore("?", [str(n)], scorer=scorer) for n in range(40)))
    assert [result.steps[0].reason for result in results] == list(map(str, range(40)))
    assert scorer.sizes == [32, 8]


def test_other_settings_are_kept_apart():
    calls = (misstep.ascore("?", ["a"], scorer=low, threshold=t) for t in (0.05, 0.5, 7))
    lenient, strict, wrong = together(*calls)
    assert (lenient.first_error, strict.first_error) == (None, 0)
    assert "threshold" in str(wrong)


def test_one_bad_call_spoils_no_other():
    scorer = Batches()
    given = [("?", iter(["a"])), ("?", [5]), ("poison", ["c"]), ("?", ["d"])]
    a, b, c, d = together(*(misstep.ascore(*one, scorer=scorer) for one in given))
    assert (a.steps[0].reason, d.steps[0].reason) == ("a", "d")
    assert "step 1 must be text" in str(b)
    assert "poisoned" in str(c)


def test_the_loop_goes_on_and_a_cancelled_call_spoils_no_other(capsys):
    scorer = Batches()
    scorer.free.clear()

    async def main():
        calls = [asyncio.create_task(misstep.ascore("?", [s], scorer=scorer)) for s in "abc"]
        await asyncio.sleep(0)
        calls[0].cancel()  # while the scorer loads
        await asyncio.to_thread(scorer.entered.wait, 60)
        calls[1].cancel()  # in the batch
        print("mine")
        scorer.free.set()
        return await calls[2]

    assert asyncio.run(main()).steps[0].reason == "c"
    assert capsys.readouterr().out == "mine\n"


def test_an_async_scorer_runs_on_the_callers_loop():
    async def main():
        loop, barrier = asyncio.get_running_loop(), asyncio.Barrier(40)

        async def scorer(problem, steps):
            await asyncio.wait_for(barrier.wait(), 60)
            return [asyncio.get_running_loop() is loop]

        return await asyncio.gather(*(misstep.ascore("?", "a", scorer=scorer) for _ in range(40)))

    assert [result.score for result in asyncio.run(main())] == [1] * 40


def test_the_calls_for_a_batch_overlap_and_keep_one_loop():
    barrier, loops = asyncio.Barrier(len(ROWS)), set()

    async def scorer(problem, steps):
        loops.add(asyncio.get_running_loop())
        await asyncio.wait_for(barrier.wait(), 60)
        return [1]

    for _ in range(2):
        assert all(result.is_clean for result in misstep.score_many(ROWS, scorer))
    assert len(loops) == 1


async def nested(problem, steps):
    return [misstep.score(problem, steps, scorer=low).score]


@pytest.mark.parametrize("scorer", [low, lambda *given: low(*given), ["checks", low], nested])
def test_async_scorers_work_inside_a_running_loop(scorer):
    async def main():
        return [
            misstep.score("?", ["a"], scorer=scorer),
            next(misstep.score_many(ROWS, scorer)),
            await misstep.ascore("?", ["a"], scorer=scorer),
        ]

    assert [result.first_error for result in asyncio.run(main())] == [0, 0, 0]


@pytest.mark.parametrize("error", [KeyError("k"), SystemExit(3)])
def test_an_async_scorer_that_raises_is_blamed(error):
    async def broken(problem, steps):
        raise error

    with pytest.raises(misstep.MisstepError, match="scorer broken failed on trace 0"):
        list(misstep.score_many(ROWS, broken))
    assert misstep.score("?", ["a"], scorer=low).score == 0.1


def test_the_command_takes_an_async_scorer(tmp_path):
    (tmp_path / "mine.py").write_text("async def low(problem, steps):\n    return [0.1]\n")
    command = [sys.executable, "-m", "misstep", "score", "-", "--scorer", "py:mine:low", "-o", "-"]
    given = json.dumps(ROWS[0])
    out = subprocess.check_output(command, input=given, cwd=tmp_path, text=True, timeout=120)
    assert json.loads(out)["score"] == 0.1


def test_cancelling_a_call_cancels_its_coroutine():
    async def main():
        begun, ended = asyncio.Event(), asyncio.Event()

        async def stuck(problem, steps):
            try:
                begun.set()
                await asyncio.Event().wait()
            finally:
                ended.set()

        call = asyncio.create_task(misstep.ascore("?", "a", scorer=stuck))
        await begun.wait()
        call.cancel()
        return await asyncio.wait_for(ended.wait(), 60)

    assert asyncio.run(main())
