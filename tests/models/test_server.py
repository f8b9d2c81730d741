"""The `/pooling` client against a mock on loopback, which runs the tiny checkpoint itself."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file

import misstep
from misstep import Abstention, MisstepError, Step, Trace
from misstep.scorers.specs import load_scorer

PROBLEM = "How many eggs?"
STEPS = ["Ann has 3 boxes of 4 eggs.", "So 3 * 4 = 12 eggs.", "The answer is 12."]
KEY = "made-up-key-123"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        status, reply = self.server.answer(body)
        data = reply.encode() if isinstance(reply, str) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    monkeypatch.setattr("misstep.models.remote.transport._FIRST_WAIT_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests, mock.option = [], f"url=http://127.0.0.1:{mock.server_port}"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


def answering(outputs):
    """Items come back in reverse, since only their index says which is which."""

    def answer(body):
        items = [{"index": i, "data": outputs(ids, body)} for i, ids in enumerate(body["input"])]
        return 200, {"data": items[::-1]}

    return answer


def running(kind, folder):
    tokenizer = hf.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    weights = load_file(folder / "model.safetensors")
    backbone = hf.AutoModel.from_pretrained(folder, trust_remote_code=False)

    def layer(name, states):
        return states @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    @torch.no_grad()
    def outputs(ids, body):
        ids = torch.tensor(ids)
        states = backbone(ids[None])[0][0]
        assert body["task"] == ("classify" if kind == "outcome" else "token_classify")
        if kind == "qwen":
            at_tags = states[ids == tokenizer.convert_tokens_to_ids("<extra_0>")]
            logits = layer("score.2", layer("score.0", at_tags).relu())
        elif kind == "shepherd":
            logits = layer("lm_head", states[ids == 12902])[:, [387, 648]]
        elif kind == "rlhflow":
            logits = layer("lm_head", states)[:, tokenizer.convert_tokens_to_ids(["-", "+"])]
        else:
            head = {"skywork": "v_head.summary", "trl encoder": "classifier"}.get(kind, "score")
            logits = layer(head, states[-1] if kind == "outcome" else states)
        if body.get("use_activation", True):
            logits = logits.softmax(-1) if logits.shape[-1] > 1 else logits.sigmoid()
        return logits.tolist()

    return answering(outputs)


def scores(spec, steps=STEPS):
    return [step.score for step in misstep.score(PROBLEM, steps, scorer=spec).steps]


def failure(spec):
    with pytest.raises(MisstepError) as caught:
        scores(spec)
    return str(caught.value)


@pytest.mark.parametrize(
    "kind", ["qwen", "skywork", "shepherd", "rlhflow", "trl", "trl encoder", "own", "outcome"]
)
def test_a_server_gives_the_local_scores_with_no_weights_here(tiny, server, kind, tmp_path):
    server.answer = running(kind, tiny(kind).folder)
    copy = tiny(kind).copy(tmp_path / tiny(kind).folder.name)
    (copy.folder / "model.safetensors").unlink()
    solutions = [STEPS, ["a ки <extra_0>\nb", ""], [], [STEPS[0], "7 " * 300], STEPS]
    traces = [Trace(PROBLEM, tuple(map(Step, steps))) for steps in solutions]
    served = load_scorer([copy.spec(server.option, "scope=prefix")]).scorer.score(traces)
    local = load_scorer([tiny(kind).spec("scope=prefix")]).scorer.score(traces)
    assert [v.score for verdicts in served for v in verdicts] == pytest.approx(
        [v.score for verdicts in local for v in verdicts], abs=1e-5
    )
    assert served[3][1].abstention == Abstention.TOO_LONG


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/pooling"])
def test_the_request(tiny, server, ending):
    server.answer = answering(lambda ids, body: [[0.25, 0.75]] * 3)
    assert scores(tiny("qwen").spec(server.option + ending, "model=a/b")) == [0.75] * 3
    [(path, authorization, body)] = server.requests
    assert (path, authorization) == ("/pooling", None)
    assert (body["model"], body["task"]) == ("a/b", "token_classify")
    assert all(isinstance(token, int) for token in body["input"][0])


@pytest.mark.parametrize("data", [[0.25, 0.75], [0.25, 0.75, 0.5, 0.5]])
def test_a_flattened_reply(tiny, server, data):
    server.answer = answering(lambda ids, body: data)
    assert scores(tiny("qwen").spec(server.option), STEPS[: len(data) // 2]) == data[1::2]


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ([[0.5, 0.5]] * 2, "gave 2 scores for 3 steps"),
        ([[0.5, 0.5]] * 4, "gave 4 scores for 3 steps"),
        ([], "gave 0 scores for 3 steps"),
        ([0.5] * 3, "did not give 2 outputs"),
        ([[0.5, 0.25, 0.25]] * 3, "did not give 2 outputs"),
        ([[0.5, None]] * 3, "not a finite number"),
        ([[0.5, float("nan")]] * 3, "not a finite number"),
        ([[-2.0, 0.3]] * 3, "not probabilities"),
        ({"data": []}, "gave 0 results for 1 inputs"),
        ({"error": "no"}, "not a pooling result"),
        ("<html>", "not a pooling result"),
    ],
)
def test_a_wrong_reply_is_an_error(tiny, server, reply, complaint):
    whole = not isinstance(reply, list)
    server.answer = (lambda body: (200, reply)) if whole else answering(lambda *_: reply)
    assert complaint in failure(tiny("qwen").spec(server.option))


def test_a_busy_server_is_asked_again(tiny, server):
    good = answering(lambda ids, body: [[0.25, 0.75]] * 3)
    server.answer = lambda body: good(body) if len(server.requests) == 3 else (503, "busy")
    assert scores(tiny("qwen").spec(server.option)) == [0.75] * 3


@pytest.mark.parametrize(("status", "requests"), [(500, 3), (429, 3), (400, 1), (307, 1), (401, 1)])
def test_retries_are_bounded_and_the_key_is_never_shown(
    tiny, server, status, requests, monkeypatch
):
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    server.answer = lambda body: (status, f"\x1b[2J you sent {KEY}")
    message = failure(tiny("qwen").spec(server.option, "retries=2"))
    assert str(status) in message
    assert KEY not in message
    assert "\x1b" not in message
    assert [request[1] for request in server.requests] == [f"Bearer {KEY}"] * requests


def test_a_server_that_does_not_answer(tiny, server):
    done = threading.Event()
    server.answer = lambda body: (done.wait(10), (500, ""))[1]
    server.handle_error = lambda *_: None
    assert "ReadTimeout" in failure(tiny("qwen").spec(server.option, "timeout=0.05", "retries=1"))
    done.set()


def test_requests_in_flight_are_bounded(tiny, server):
    pair, flying, counts = threading.Barrier(2, timeout=10), [], []

    def outputs(ids, body):
        flying.append(ids)
        pair.wait()
        time.sleep(0.01)
        counts.append(len(flying))
        flying.remove(ids)
        return [[0.5, 0.5]]

    server.answer = answering(outputs)
    scorer = load_scorer([tiny("qwen").spec(server.option, "concurrency=2", "batch_tokens=1")])
    scorer.score([Trace(PROBLEM, (Step(str(n)),)) for n in range(8)])
    assert (len(counts), max(counts)) == (8, 2)


@pytest.mark.parametrize(
    ("kind", "option", "complaint"),
    [
        ("qwen", "url=", "server's address"),
        ("qwen", "url=127.0.0.1:{port}", "server's address"),
        ("qwen", f"url=http://me:{KEY}@127.0.0.1:{{port}}", "VLLM_API_KEY"),
        ("qwen", f"url=http://127.0.0.1:{{port}}?key={KEY}", "VLLM_API_KEY"),
        ("qwen", f"url=http://127.0.0.1:{{port}},key={KEY}", "key: unknown key"),
        ("qwen", "url=http://127.0.0.1:{port},device=cpu", "the server's to choose"),
        ("eurus", "url=http://127.0.0.1:{port}", "no log-probabilities"),
        ("bert", "url=http://127.0.0.1:{port}", "no token type ids"),
    ],
)
def test_refused_before_any_request(tiny, server, kind, option, complaint):
    message = failure(tiny(kind).spec(option.format(port=server.server_port)))
    assert complaint in message
    assert KEY not in message
    assert server.requests == []
