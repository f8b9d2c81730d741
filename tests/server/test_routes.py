"""What each route answers, and what it refuses."""

import json
import socket
from pathlib import Path

import jsonschema
import pytest

import misstep as library
from misstep.scorers.specs import load_scorer

EXAMPLES = Path(__file__).parents[2] / "examples"
RIGHT = {"problem": "14 boxes of 6?", "steps": ["14 × 6 = 84", "So 84."], "answer": "84"}
WRONG = RIGHT | {"steps": ["14 × 6 = 86", "So 86."]}


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize("name", ["traces.jsonl", "runs.jsonl"])
def test_rows_are_those_of_the_command(checks, misstep, name):
    written = lines(
        misstep(["score", str(EXAMPLES / name), "-o", "-", "--threshold", "0.25"]).stdout
    )
    served = checks.post("/v1/score", json={"traces": lines((EXAMPLES / name).read_text())})
    assert served.json() == {"results": written}
    remote = lines(
        misstep(["score", str(EXAMPLES / name), "-o", "-", "--scorer", checks.url]).stdout
    )
    for row in (*written, *remote):
        assert row.pop("scored_by")["threshold"] == 0.25
    assert remote == written


def test_a_server_is_a_scorer_in_python(checks):
    assert library.score("p", ["14 × 6 = 86"], scorer=checks.url).first_error == 0
    assert load_scorer([checks.url]).score([library.Trace("p", ())])[0].steps == ()


def test_a_bad_row_keeps_its_place(checks):
    rows = checks.post("/v1/score", json={"traces": [{"x": 1}, WRONG]}).json()["results"]
    assert rows[0]["error"].startswith("traces[0]: ") and rows[1]["first_error"] == 0
    assert checks.post("/v1/score", json={"traces": []}).json() == {"results": []}


def test_the_spans_of_a_run_are_one_trace(checks, misstep):
    said = {"role": "assistant", "parts": [{"type": "text", "content": "2 + 2 = 5"}]}
    asked = {"role": "user", "parts": [{"type": "text", "content": "2 + 2?"}]}
    chat = {"gen_ai.input.messages": [asked], "gen_ai.output.messages": [said]}
    spans = [
        {
            "trace_id": "t",
            "span_id": str(number),
            "attributes": {"gen_ai.operation.name": name} | own,
        }
        for number, (name, own) in enumerate([("invoke_agent", {}), ("chat", chat)])
    ]
    stdin = "\n".join(map(json.dumps, spans))
    [written] = lines(misstep("score - -o - --threshold 0.25", stdin=stdin).stdout)
    assert checks.post("/v1/score", json={"traces": spans}).json() == {"results": [written]}


def test_a_scorer_keeps_within_the_servers_queue(checks):
    traces = [library.Trace("p", (library.Step(f"{n} + 1 = 8"),), n) for n in range(32)]
    scored = load_scorer([checks.url]).score(traces)
    assert [one.trace.id for one in scored if one.first_error is None] == [7]


def test_a_long_list_that_is_no_pool_is_not_held_to_the_queue(checks):
    rows = [{"steps": ["So 1."] * 21}, {"responses": ["So 1."] * 2, "token_ids": [1] * 21}]
    assert len(checks.post("/v1/score", json={"traces": rows}).json()["results"]) == 3


def test_advantages(checks):
    rows = checks.post("/v1/advantages", json={"traces": [RIGHT, WRONG]}).json()["results"]
    assert [row["advantages"] for row in rows] == [[0.5, 0.5], [-1.5, -0.5]]


def test_openrlhf(checks):
    prompt = "<|im_start|>user\nIs 2 + 2 = 5? 14 boxes of 6?<|im_end|>\n<|im_start|>assistant\n"
    replies = ["14 × 6 = 84\n\nSo 84.", "14 × 6 = 86\n\n<|im_start|>assistant\nSo 86.", ""]
    query = [f"{prompt}{reply}<|im_end|>" for reply in replies]
    for prompts in ([prompt] * 3, [], ["Is 2 + 2 = 5? 14 boxes of 6?"] * 3):
        body = {"query": query, "prompts": prompts, "labels": ["84", 84, "84"]}
        reply = checks.post("/get_reward", json=body).json()
        assert (reply["rewards"], reply["scores"]) == ([1, 0, 0], [1, 0, 0])
        assert reply["extra_logs"]["faults"] == [0, 1, 0]
    unlabelled = checks.post("/get_reward", json={"query": query, "labels": []}).json()
    assert (unlabelled["rewards"], unlabelled["scores"]) == ([0.5, 0.3, 0], [1, 0, 0])
    assert checks.post("/get_reward", json={"query": []}).json()["rewards"] == []


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        ("/v1/score", b"{", 400, "body: not valid JSON"),
        ("/v1/score", b"\xff\xfe\xfd", 400, "body"),
        ("/v1/score", b"[" * 100_000, 400, "body"),
        ("/v1/score", [], 422, "body: must be an object with `traces`"),
        ("/v1/score", {}, 422, "traces: "),
        ("/v1/score", {"traces": [RIGHT, 3]}, 422, "traces[1]: "),
        ("/v1/score", {"traces": [{"problem": "p"}]}, 422, "traces[0]: no solution"),
        ("/v1/score", {"traces": [RIGHT], "scorer": "py:os:system"}, 422, "scorer: "),
        ("/v1/score", {"traces": [RIGHT] * 21}, 413, "21 traces"),
        (
            "/v1/score",
            {"traces": [{"problem": "p", "responses": ["So 1."] * 21}]},
            413,
            "traces[0]: its solutions",
        ),
        ("/v1/score", {"traces": [{"responses": ["So 1."] * 11}] * 2}, 413, "traces: their"),
        ("/v1/score", b'{"traces": [%b]}' % (b"[" * 101 + b"]" * 101), 422, "traces[0]: lists"),
        ("/v1/score", b'{"traces": [{"steps": [NaN]}]}', 422, "traces[0]: step 1"),
        ("/v1/score", {"traces": [], "\ud800": 1}, 422, "\ufffd: "),
        ("/score", {}, 404, "Not Found"),
        ("/v1/advantages", {"traces": [RIGHT], "update": -1}, 422, "update: "),
        ("/get_reward", {"query": ["a"], "labels": [1, 2]}, 422, "labels: "),
        ("/get_reward", {"query": ["a"], "prompts": ["b"]}, 422, "prompts[0]: "),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_field(checks, path, body, status, named):
    reply = checks.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
    assert (reply.status_code, reply.json()["error"][: len(named)]) == (status, named)


def test_a_large_body_is_refused_before_it_is_sent(checks):
    with socket.create_connection(("127.0.0.1", checks.base_url.port)) as client:
        client.sendall(
            b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000000\r\n\r\n"
        )
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_a_large_body_of_no_stated_length_is_refused_before_it_ends(checks):
    head = b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    with socket.create_connection(("127.0.0.1", checks.base_url.port)) as client:
        client.sendall(head + b"%x\r\n%b" % (2_000_000, b" " * 1_000_001))
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_other_sites_pages_are_refused(checks):
    for header in {"Origin": "http://example.invalid"}, {"Host": "example.invalid"}:
        assert checks.post("/v1/score", json={"traces": []}, headers=header).status_code == 403


def test_health_metrics_and_the_schema(checks):
    checks.post("/v1/score", json={"traces": [WRONG]})
    assert checks.get("/health").json() == {"status": "ok"}
    assert 'misstep_requests_total{route="/v1/score",status="200"}' in checks.get("/metrics").text
    schema = checks.get("/openapi.json").json()["paths"]["/v1/score"]["post"]["requestBody"]
    assert schema["content"]["application/json"]["schema"]["required"] == ["traces"]


@pytest.mark.parametrize("path", ["/v1/score", "/v1/advantages", "/get_reward", "/v1/scorer"])
def test_the_schemas_examples_get_replies_that_fit_it(checks, path):
    page = checks.get("/openapi.json").json()
    [(verb, route)] = page["paths"][path].items()
    body = None
    if verb == "post":
        fields = route["requestBody"]["content"]["application/json"]["schema"]["properties"]
        body = {name: one["examples"][0] for name, one in fields.items() if "examples" in one}
    reply = checks.request(verb, path, json=body).raise_for_status()
    schema = route["responses"]["200"]["content"]["application/json"]["schema"]
    assert schema
    jsonschema.validate(reply.json(), schema | {"components": page["components"]})


def test_a_key_and_the_servers_own_flags(serve, misstep, monkeypatch):
    monkeypatch.delenv("MISSTEP_API_KEY", raising=False)
    assert "needs an API key" in misstep("serve --host 0.0.0.0", 2).stderr
    flags = "--scorer py:own:gated --answer-column truth --outcome-column won --method grpo"
    with serve(*flags.split(), key="open-sesame") as server:
        assert (server.get("/health").status_code, server.get("/metrics").status_code) == (200, 401)
        assert server.get("/v1/scorer", auth=("", "wrong")).status_code == 401
        assert server.get("/v1/scorer", auth=("", "open-sesame")).status_code == 200
        with pytest.raises(library.MisstepError, match="needs a key in MISSTEP_API_KEY"):
            library.score("p", ["a"], scorer=server.url)
        monkeypatch.setenv("MISSTEP_API_KEY", "open-sesame")
        assert library.score("p", ["a"], scorer=server.url).score == 0.75
        [step] = library.score("p", ["a"], scorer=server.url, threshold=0.9).steps
        assert step.reason == "scored 0.75, below the threshold of 0.9"

        server.auth = ("anyone", "open-sesame")
        assert server.get("/openapi.json").json()["paths"]["/v1/score"]["post"]["security"]
        body = {"query": ["So the answer is 2.", ""], "labels": ["2", "2"]}
        assert server.post("/get_reward", json=body).json()["rewards"] == [1, 0]
        unlabelled = server.post("/get_reward", json=body | {"labels": ["2", ""]})
        assert unlabelled.json()["error"].startswith("labels[1]: ")
        traces = [RIGHT | {"truth": "84", "won": won} for won in (False, True)]
        rows = server.post("/v1/advantages", json={"traces": traces}).json()["results"]
        assert [row["trace_reward"] for row in rows] == [0, 1]
