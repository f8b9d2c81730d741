"""The command line, Chromium, and a mock server on loopback for a remote policy or judge."""

import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from misstep.app.cli.app import make_app

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Their few tests take long, and one that began last would keep the other cores waiting.
SLOW_FOLDERS = ("ray", "training", "release", "docs", "report", "server", "local", "rl")


def pytest_collection_modifyitems(items):
    order = {name: place for place, name in enumerate(SLOW_FOLDERS)}
    items.sort(key=lambda item: order.get(item.path.parent.name, len(order)))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(None)

    def do_POST(self):
        self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def answer(self, body):
        server = self.server
        server.keys.append(self.headers["Authorization"])
        route = server.routes.get(self.path)
        if route and body is not None:
            server.requests.append(body)
        reply = route(body) if route else (404, {"detail": "Not Found"})
        status, content, headers = (
            (*reply, {})[:3] if isinstance(reply, tuple) else (200, reply, {})
        )
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class LanguageServer(ThreadingHTTPServer):
    """A chat-only server unless `routes` is changed. One word is one token.

    Set `reply` to a function of the request's body. It returns the text, or the choice's fields
    with the text under `content`, or `(status, body)` or `(status, body, headers)` to fail.
    `requests` holds the bodies that were posted, and `keys` every Authorization header.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply = lambda body: "Hello."
        self.routes = {"/v1/chat/completions": self.complete}
        self.requests, self.keys = [], []

    def complete(self, body):
        reply = self.reply(body)
        if isinstance(reply, tuple):
            return reply
        choice = {"finish_reason": "stop"} | (
            reply if isinstance(reply, dict) else {"content": reply}
        )
        text = choice.pop("content")
        for stop in body.get("stop", ()):
            text = text and text.partition(stop)[0]
        if "messages" in body:
            read = " ".join(turn["content"] for turn in body["messages"])
            choice["message"] = {"role": "assistant", "content": text}
        else:
            read, choice["text"] = body["prompt"], text
        usage = {"prompt_tokens": len(read.split()), "completion_tokens": len((text or "").split())}
        return {"choices": [choice], "usage": usage}

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # a client may give up first
            super().handle_error(request, address)


@pytest.fixture
def language_server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr("misstep.models.remote.transport._FIRST_WAIT_SECONDS", 0)
    with LanguageServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def misstep():
    """Runs a command line in this process, and checks its exit status."""

    def run(command, status=0, stdin=None):
        result = CliRunner().invoke(
            make_app(*(command.split() if isinstance(command, str) else command)[:1]),
            command,
            input=stdin,
            catch_exceptions=False,
        )
        assert result.exit_code == status, result.output
        assert "internal error" not in result.stderr
        return result

    return run


@pytest.fixture(autouse=True, scope="module")
def one_thread(request):
    """Tiny models gain nothing from threads, which on a busy machine wait for each other."""
    if request.path.parent.name not in ("engine", "local"):
        yield
        return
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Chromium is missing: sudo apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()
