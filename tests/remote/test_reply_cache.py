"""Replies kept on disk."""

import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from misstep.core.budget import Cost, metering
from misstep.core.errors import ModelError, OutputError

SCRIPT = """
import sys
from misstep.core.language import Prompt
from misstep.models.loader import ModelOptions, open_model
model = open_model("mock", ModelOptions(url=sys.argv[1], cache=sys.argv[2], concurrency=1))
model.complete([Prompt(messages=(), max_tokens=1, seed=n) for n in range(*map(int, sys.argv[3:]))])
"""


@pytest.fixture
def server(language_server):
    return language_server


@pytest.fixture
def start(server, tmp_path):
    def run(*seeds):
        arguments = [server.url, tmp_path / "kept", *map(str, seeds)]
        return subprocess.Popen([sys.executable, "-c", SCRIPT, *arguments])

    return run


def kept(remote, prompt, count):
    prompts = [replace(prompt(max_tokens=1, seed=n), messages=()) for n in range(count)]
    return [reply.cached for reply in remote(cache="kept").complete(prompts)]


def test_a_second_run_sends_and_costs_nothing(server, remote, prompt):
    server.reply = lambda body: {"content": "Já", "logprobs": {"top_logprobs": [{"J": -0.25}]}}
    prompts = [prompt(top_tokens=1), prompt(seed=1), prompt(top_tokens=1, temperature=0)]
    with metering() as meter:
        first = remote(cache="kept").complete(prompts)
    assert (meter.spent.calls, meter.cached_calls) == (2, 1)
    calls = len(server.keys)
    with metering() as meter:
        second = remote(cache="kept", concurrency=2, timeout=9).complete(prompts)
    assert second == [replace(reply, cached=True) for reply in first]
    assert (meter.spent, meter.cached_calls, len(server.keys)) == (Cost(), 3, calls)


def test_all_that_decides_a_reply_is_in_the_key(server, remote, prompt):
    changes = {
        "prefill": "a",
        "max_tokens": 9,
        "temperature": 1,
        "top_p": 0.5,
        "stop": ("a",),
        "seed": 1,
    }
    prompts = [prompt(), prompt("Other."), prompt(system="a"), prompt(top_tokens=1)]
    prompts += [prompt(**{name: value}) for name, value in changes.items()]
    server.routes["/v2/chat/completions"] = server.complete
    for settings in [{}, {"name": "other"}, {"api": "chat"}, {"url": server.url[:-1] + "2"}]:
        assert not any(reply.cached for reply in remote(cache="kept", **settings).complete(prompts))


@pytest.mark.parametrize("failure", [(413, ""), ""])
def test_an_overflow_or_a_silence_is_not_kept(server, remote, prompt, failure):
    server.reply = lambda body: failure if len(server.requests) == 1 else "Fits."
    assert [remote(cache="kept").complete([prompt()])[0].text for _ in range(2)] == ["", "Fits."]


def test_a_damaged_row_is_replaced(server, remote, prompt, tmp_path):
    kept(remote, prompt, 1)
    with closing(sqlite3.connect(tmp_path / "kept/replies.sqlite")) as database, database:
        database.execute("UPDATE replies SET reply = '{}'")
    assert kept(remote, prompt, 1) + kept(remote, prompt, 1) == [False, True]


@pytest.mark.parametrize("file", ["kept", "kept/replies.sqlite"])
def test_another_file_in_the_way_is_left_alone(server, remote, prompt, tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("my notes " * 50)
    with pytest.raises(OutputError, match="cannot be used as a cache"):
        kept(remote, prompt, 1)
    assert ((tmp_path / file).read_text(), server.keys) == ("my notes " * 50, [])


def test_two_processes_share_a_folder(server, remote, prompt, start):
    in_step = threading.Barrier(2, timeout=60)
    server.reply = lambda body: (in_step.wait(), "Hi")[1]
    assert [child.wait() for child in [start(0, 10), start(10, 20)]] == [0, 0]
    assert all(kept(remote, prompt, 20))


def test_a_kill_keeps_what_had_arrived(server, remote, prompt, start):
    stuck, done = threading.Event(), threading.Event()
    server.reply = lambda body: (body["seed"] == 3 and (stuck.set(), done.wait(60)), "Hi")[1]
    with start(0, 5) as child:
        assert stuck.wait(60)
        server.reply = lambda body: (400, "not kept yet")
        for _ in range(600):
            with suppress(ModelError):
                kept(remote, prompt, 3)
                break
            time.sleep(0.1)
        child.kill()
    done.set()
    server.reply = lambda body: "Hi"
    assert kept(remote, prompt, 5) == [True, True, True, False, False]
