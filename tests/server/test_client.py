"""`--scorer http://...` against a server that is busy, changed or refusing."""

import pytest

import misstep
from misstep.app.server.app import about, read_traces
from misstep.data.records import ReadOptions
from misstep.scorers.jobs.score import ScoringJob
from misstep.scorers.specs import load_scorer

BUSY = (429, {"error": "the queue is full"}, {"Retry-After": 0})
TRACES = [misstep.Trace("p", (misstep.Step("1 + 1 = 3"),), name) for name in ("first", "second")]


def half(problem, steps):
    return [0.5] * len(steps)


def scored(body, scorer=half):
    job = ScoringJob(load_scorer([scorer]))
    return {"results": job.process(read_traces(body["traces"], ReadOptions()))}


@pytest.fixture
def ask(language_server):
    def ask(route, options=""):
        language_server.routes["/v1/scorer"] = lambda _: about(load_scorer([half]))
        language_server.routes["/v1/score"] = route
        return load_scorer([f"{language_server.url},retries=0{options}"]).score(TRACES)

    return ask


def test_a_full_queue_costs_no_retry(ask):
    replies = [BUSY, BUSY]
    results = ask(lambda body: replies.pop() if replies else scored(body))
    assert ([one.score for one in results], replies) == ([0.5, 0.5], [])


def test_a_queue_that_stays_full_is_an_error(ask):
    with pytest.raises(misstep.MisstepError, match="no room in its queue for 60 s"):
        ask(lambda _: (*BUSY[:2], {"Retry-After": 100}), ",timeout=60")


def test_a_server_that_came_back_with_another_scorer_is_an_error(ask):
    with pytest.raises(misstep.MisstepError, match="now serves checks, and no longer half"):
        ask(lambda body: scored(body, "checks"))


def test_a_trace_that_is_too_large_alone_is_named(ask):
    def route(body):
        is_large = any(row["id"] == "second" for row in body["traces"])
        return (413, {"error": "too large"}) if is_large else scored(body)

    with pytest.raises(misstep.MisstepError, match="too large, on trace second"):
        ask(route)
