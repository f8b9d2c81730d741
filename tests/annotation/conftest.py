import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from misstep.app.annotation.server import make_app
from misstep.training.annotation.store import Store

TRACES = [
    {"id": "a", "problem": "First?", "steps": ["a one", "a two", "a three"], "label": 1},
    {"id": "b", "problem": "Second?", "steps": ["b one", "b two"], "label": -1},
]


class Person:
    """Does what a tab of the page does."""

    def __init__(self, client, name):
        self.client, self.name = client, name
        self.look()

    def look(self):
        return self._keep(self.client.post("/api/view", json={"annotator": self.name}), 200)

    def do(self, actions, note="", status=200):
        for action in actions.split():
            body = {"annotator": self.name, "token": self.view["token"], "action": action}
            self._keep(self.client.post("/api/act", json=body | {"note": note}), status)
        return self

    def _keep(self, response, status):
        assert response.status_code == status, response.text
        self.text, self.reply = response.text, response.json()
        self.view = self.reply["view"]
        self.task = self.view["task"]
        self.problem = self.task and self.task["problem"][0]
        return self


@pytest.fixture
def person():
    return Person


@pytest.fixture
def write():
    return lambda name, rows: Path(name).write_text("".join(json.dumps(r) + "\n" for r in rows))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MISSTEP_DEBUG", raising=False)
    write("in.jsonl", TRACES)


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def serve(misstep, monkeypatch, clock):
    """Runs the command up to where it would serve, and answers requests in this process."""
    monkeypatch.setattr("misstep.app.annotation.server.serve", lambda app, listener: None)

    def start(flags="in.jsonl", status=0):
        result = misstep(f"annotate {flags} --port 0", status)
        path = Path(re.search(r"annotate (\S+) --export", result.stdout)[1])
        app = make_app(stack.enter_context(Store(path)), lambda: clock.now)
        client = stack.enter_context(TestClient(app, base_url="http://127.0.0.1:8765"))

        def join(name):
            return Person(client, name)

        join.client, join.said = client, result.output
        return join

    with ExitStack() as stack:
        yield start


@pytest.fixture
def exported(misstep):
    def export(flags="", source="in.jsonl"):
        misstep(f"annotate {source} --export out.jsonl {flags}")
        return [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]

    return export


@pytest.fixture
def launch():
    """The real command in a process of its own, and its address."""
    started = []

    def start(flags):
        command = [sys.executable, "-m", "misstep", "annotate", "--port", "0", *shlex.split(flags)]
        started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        found = next(filter(None, (re.search(r"http://\S+", line) for line in process.stdout)))
        return process, found[0]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def agent_run():
    def build(id, second="Paris"):
        def call(query):
            function = {"name": "search", "arguments": json.dumps({"query": query})}
            return {"role": "assistant", "tool_calls": [{"id": "c", "function": function}]}

        messages = [
            {"role": "user", "content": "Where?"},
            call("capital"),
            {"role": "tool", "tool_call_id": "c", "content": "first finding"},
            call(second),
            {"role": "tool", "tool_call_id": "c", "content": "second finding"},
            {"role": "assistant", "content": "closing words"},
        ]
        return {"id": id, "messages": messages}

    return build
