"""Slow, failing and abandoned requests, a full queue, and stopping."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from misstep.app.server.queue import Batching, Dispatcher


def post(server, *steps):
    return server.post(
        "/v1/score", json={"traces": [{"problem": "p", "steps": [s]} for s in steps]}
    )


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


def is_closed(server):
    try:
        httpx.get(f"{server.url}/health", trust_env=False)
    except httpx.TransportError:
        return True
    return False


@pytest.mark.parametrize("flags", ["py:own:gated", "py:own:Batched", "py:own:gated --workers 2"])
def test_a_slow_trace_holds_up_nothing_and_is_finished_at_sigterm(serve, tmp_path, flags):
    with (
        ThreadPoolExecutor() as threads,
        serve("--queue", "3", "--scorer", *flags.split()) as server,
    ):
        slow = threads.submit(post, server, "wait for go")
        until((tmp_path / "waiting").exists)
        assert post(server, "a", "b").status_code == 200
        full = post(server, "a", "b", "c")
        assert (full.status_code, full.headers["Retry-After"]) == (429, "1")
        failed = post(server, "fail")
        assert failed.status_code == 500 and "ValueError: no" in failed.json()["error"]
        server.process.terminate()
        until(lambda: is_closed(server))
        (tmp_path / "go").touch()
        assert (slow.result().status_code, server.process.wait()) == (200, 0)


def test_workers_take_a_models_batches_and_a_dead_one_is_replaced(serve):
    with serve("--scorer", "py:own:Batched", "--workers", "2") as server:
        assert post(server, *"abcdefgh").json()["results"][0]["score"] == 8
        assert "exited with status 7" in post(server, "die").json()["error"]
        assert [post(server, "a").status_code for _ in range(3)] == [200] * 3


def test_requests_share_a_batch_but_not_a_failure():
    batches = []

    def lane(items):
        batches.append(items)
        if "bad" in items:
            raise ValueError("bad")
        return items

    async def run(*requests):
        dispatcher = Dispatcher([lane], Batching(4, merges=True))
        return await asyncio.gather(*map(dispatcher.score, requests), return_exceptions=True)

    assert asyncio.run(run("a", "bcdef")) == [["a"], list("bcdef")]
    assert batches == [list("abcd"), list("ef")]
    good, failure, other = asyncio.run(run("a", ["bad"], "b"))
    assert (good, str(failure), other) == (["a"], "bad", ["b"])


def test_an_abandoned_request_is_not_scored_further():
    seen, go = [], threading.Event()

    def lane(items):
        go.wait()
        seen.extend(items)
        return items

    async def run():
        dispatcher = Dispatcher([lane], Batching(1))
        abandoned = asyncio.ensure_future(dispatcher.score(range(9)))
        await asyncio.sleep(0)
        abandoned.cancel()
        await asyncio.wait([abandoned])
        go.set()
        return await dispatcher.score(["next"])

    assert (asyncio.run(run()), seen) == (["next"], [0, "next"])
