"""Servers that are dead, slow, busy or wrong; keys; and the bound on requests in flight."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest

from misstep import MisstepError
from misstep.core.budget import Cost, metering
from misstep.core.errors import BudgetError, ModelError
from misstep.core.language import Ending

KEY = "made-up/key-123"


@pytest.fixture
def server(language_server):
    return language_server


@pytest.fixture
def failure(remote, prompt):
    def fail(name="mock", **options):
        with pytest.raises(MisstepError) as caught:
            remote(name, **options).complete([prompt()])
        return str(caught.value)

    return fail


@pytest.fixture
def waits(monkeypatch):
    """The pauses before requests, which are noted and not made."""
    noted, wait = [], threading.Event.wait

    def note(event, seconds=None):
        if sys._getframe(1).f_globals["__name__"] != "misstep.models.remote.transport":
            return wait(event, seconds)
        noted.extend([seconds] if seconds > 0 else [])
        return event.is_set()

    monkeypatch.setattr(threading.Event, "wait", note)
    return noted


@pytest.mark.parametrize(
    ("reply", "requests", "complaint"),
    [
        ((500, "oops\x1b[2J"), 3, r"answered 500: oops\x1b[2J (tried 3 times)"),
        ((429, {"error": {"message": "slow down"}}), 3, "lower concurrency: slow down"),
        ((429, "later", {"Retry-After": 86400}), 1, "asks to wait 86,400 s"),
        ((400, {"error": {"message": "bad"}}), 2, "answered 400: bad"),
        ((307, "", {"Location": "/v1/chat/completions"}), 1, "answered 307"),
        ((401, ""), 1, "name that with key_env=NAME"),
        ((200, "<html>"), 3, "not JSON: <html>"),
        ((200, ""), 3, "it is empty"),
        ((200, {"choices": []}), 3, "not what was asked for"),
        ((200, {"choices": [{"message": {"content": 5}}]}), 3, "not what was asked for"),
        ((200, {"error": {"message": "upstream failed"}}), 3, "upstream failed"),
        ((200, '{"choi', {"Content-Length": 99}), 3, "RemoteProtocolError"),
    ],
)
def test_bounded_retries_and_a_clear_message(server, failure, reply, requests, complaint):
    server.reply = lambda body: reply
    message = failure(retries=2)
    assert message.startswith(f"model mock: the server at {server.url} ")
    assert complaint in message
    assert len(server.requests) == requests


def test_an_unknown_model_lists_the_known_ones(server, failure):
    server.routes["/v1/models"] = lambda _: {"data": [{"id": "big"}, {"id": "small"}]}
    server.reply = lambda body: (404, {"error": {"message": "The model `mock` does not exist"}})
    assert failure().endswith("The model `mock` does not exist; it lists big, small")


def test_a_wrong_path(server, failure):
    assert "404: Not Found; check the model's name and the url" in failure(url=server.url + "/x")


def test_a_dead_server(failure):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "could not be reached" in failure(url=f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_a_slow_server(server, failure):
    done = threading.Event()
    server.reply = lambda body: (done.wait(30), "Late.")[1]
    assert "timed out after 0.2 s" in failure(timeout=0.2, retries=1)
    done.set()


def test_waits_double_with_jitter(server, failure, waits, monkeypatch):
    monkeypatch.setattr("misstep.models.remote.transport._FIRST_WAIT_SECONDS", 4)
    server.reply = lambda body: (503, "busy")
    failure(retries=5)
    assert len(waits) == 5
    for wait, most in zip(waits, [4, 8, 16, 30, 30], strict=True):
        assert most / 2 <= wait < most


@pytest.mark.parametrize(
    "header", [lambda: "200", lambda: formatdate(time.time() + 200, usegmt=True)]
)
def test_retry_after_holds_back_every_request(server, remote, prompt, waits, header):
    busy = 429, "", {"Retry-After": header()}
    server.reply = lambda body: busy if len(server.requests) == 1 else "Hi"
    assert len(remote(concurrency=1).complete([prompt(), prompt()])) == 2
    assert len(waits) == 2
    assert all(150 < wait <= 200 for wait in waits)


@pytest.mark.parametrize("header", ["soon", "-1", "nan", "Mon, 01 Jan 2001 00:00:00 GMT"])
def test_a_useless_retry_after(server, ask, waits, header):
    server.reply = lambda b: (
        (429, "", {"Retry-After": header}) if len(server.requests) == 1 else "Hi"
    )
    assert (ask().text, waits) == ("Hi", [])


def test_a_rate_limit_does_not_stop_a_run_that_is_being_served(server, remote, prompt):
    """One at a time, and the first is held until the other has been refused five times."""
    slot, refusals = threading.Lock(), threading.Semaphore(0)

    def reply(body):
        if not slot.acquire(blocking=False):
            refusals.release()
            return 429, "one at a time"
        if len(server.requests) <= 2:
            assert all(refusals.acquire(timeout=5) for _ in range(5))
        slot.release()
        return "Hi"

    server.reply = reply
    replies = remote(concurrency=2, retries=2).complete([prompt(seed=i) for i in range(6)])
    assert [each.text for each in replies] == ["Hi"] * 6


def test_a_rate_limit_on_every_request_stops_the_run(server, remote, prompt):
    server.reply = lambda body: (429, "no quota")
    with pytest.raises(ModelError, match="no quota"):
        remote(concurrency=4, retries=2).complete([prompt(seed=i) for i in range(40)])
    assert len({body["seed"] for body in server.requests}) <= 4


def test_requests_are_concurrent_bounded_and_answered_in_order(server, remote, prompt):
    three, flying, counts = threading.Barrier(3, timeout=20), [], []

    def reply(body):
        flying.append(body)
        counts.append(len(flying))
        three.wait()
        time.sleep(0.01 * (2 - body["seed"] % 3))
        flying.remove(body)
        return str(body["seed"])

    server.reply = reply
    replies = remote(concurrency=3).complete([prompt(seed=n) for n in range(9)])
    assert ([reply.text for reply in replies], max(counts)) == (list("012345678"), 3)


def test_an_interrupt_does_not_wait_for_the_server(server):
    asked, done = threading.Event(), threading.Event()
    server.reply = lambda body: (asked.set(), done.wait(120), "Late.")[2]
    code = f"""
import signal
from misstep.core.language import Prompt
from misstep.models.loader import ModelOptions, open_model
signal.signal(signal.SIGINT, signal.default_int_handler)
open_model("m", ModelOptions(url="{server.url}")).complete([Prompt(messages=(), max_tokens=1)])
"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as child:
        try:
            assert asked.wait(60)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            done.set()


@pytest.mark.parametrize("status", [400, 401, 500, 200])
def test_an_echoed_key_is_never_shown(server, failure, monkeypatch, status):
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    server.reply = lambda body: (status, json.dumps({"error": KEY}).replace("/", "\\/"))
    message = failure(key_env="MY_KEY", retries=0)
    assert "key-123" not in message
    assert set(server.keys) == {f"Bearer {KEY}"}


def test_a_key_in_a_reply_reaches_no_cache(server, remote, prompt, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.reply = lambda body: f"You sent {KEY}."
    assert remote(cache="kept").complete([prompt()])[0].text == "You sent [key]."
    [file] = (tmp_path / "kept").iterdir()
    assert KEY.encode() not in file.read_bytes()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"url": ""}, "server's address"),
        ({"url": "127.0.0.1:{port}"}, "server's address"),
        ({"url": "http://me:key-123@127.0.0.1:{port}"}, "name that with key_env"),
        ({"url": "http://127.0.0.1:{port}/?key=key-123"}, "name that with key_env"),
        ({"key_env": KEY}, "must name an environment variable"),
        ({"key_env": "NOT_A_SET_VARIABLE"}, "NOT_A_SET_VARIABLE is not set"),
        ({"tokenizer": "./nowhere"}, "not a folder or a hub id"),
        ({"tokenizer": "a/b", "api": "chat"}, "not api=chat"),
        ({"device": "cpu"}, "the server's to choose"),
    ],
)
def test_refused_before_any_request(server, failure, options, complaint):
    message = failure(**{k: v.format(port=server.server_port) for k, v in options.items()})
    assert complaint in message
    assert "key-123" not in message
    assert server.keys == []


def test_replies_paid_for_are_charged_and_kept_when_another_fails(server, remote, prompt):
    together = threading.Barrier(3, timeout=20)

    def reply(body):
        together.wait()
        return (402, "no") if body["seed"] == 0 else (time.sleep(0.05), "Two words.")[1]

    server.reply, prompts = reply, [prompt(seed=n) for n in range(3)]
    with metering() as meter, pytest.raises(ModelError, match="402: no"):
        remote(cache="kept").complete(prompts)
    assert meter.spent == Cost(2, 2, 4)
    server.reply = lambda body: "Now."
    assert [r.cached for r in remote(cache="kept").complete(prompts)] == [False, True, True]


def filtering(body):
    return (400, {"error": {"message": "flagged"}}) if "rude" in str(body) else "Two words."


def test_a_refused_text_fails_alone_and_is_not_cached(server, remote, prompt):
    server.reply = filtering
    prompts = [prompt("rude", prefill="So", seed=n) for n in range(5)] + [prompt()]
    with metering() as meter:
        *refused, answered = remote(cache="kept").complete(prompts)
    assert answered.text == "Two words."
    assert all(r.ending is Ending.REFUSED and "400: flagged" in r.refusal for r in refused)
    assert len(server.requests) == meter.spent.calls == len(prompts) + 1
    assert meter.spent.generated_tokens == 4
    server.reply = lambda body: "Now."
    assert remote(cache="kept").complete(prompts[:1])[0].text == "Now."


def test_a_refusal_of_every_prompt_stops_at_once(server, remote, prompt):
    server.reply = filtering
    with pytest.raises(ModelError, match="400: flagged"):
        remote(concurrency=4).complete([prompt(system="rude", seed=n) for n in range(50)])
    assert len(server.requests) <= 5


def test_refusals_after_the_server_has_answered(server, remote, prompt):
    server.reply, model = filtering, remote()
    model.complete([prompt()])
    assert model.complete([prompt(system="rude")])[0].ending is Ending.REFUSED
    server.reply = lambda body: (400, "no credit is left")
    with pytest.raises(ModelError, match="no credit"):
        model.complete([prompt()])


def test_a_refused_text_does_not_change_how_others_are_continued(server, remote, prompt):
    server.routes["/v1/models"] = lambda _: {"data": [{"id": "mock", "owned_by": "sglang"}]}
    server.reply, model = filtering, remote(api="chat")
    model.complete([prompt(prefill="A rude start.")])
    model.complete([prompt(prefill="A kind start.")])
    assert server.requests[-1]["continue_final_message"]


def test_nothing_more_is_sent_after_a_failure(server, remote, prompt):
    server.reply = lambda body: (401, "")
    with pytest.raises(ModelError, match="401"):
        remote(concurrency=2).complete([prompt(seed=n) for n in range(50)])
    assert len(server.requests) <= 2


def test_the_budget_stops_before_a_call_that_could_pass_it(server, remote, prompt):
    server.reply = lambda body: "word " * 39
    prompts = [prompt(seed=n) for n in range(5)]
    with metering(150) as meter, pytest.raises(BudgetError, match="120 are spent"):
        remote(cache="kept").complete(prompts)
    assert (meter.spent.calls, len(server.requests)) == (3, 3)
    with metering(0) as meter:
        assert all(reply.cached for reply in remote(cache="kept").complete(prompts[:3]))
