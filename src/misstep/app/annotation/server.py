"""The annotation page's web server. It answers a write only after the store has committed it.

All that it tells a page is a view, which is built from the steps up to the one in question. A view
has no id, reference answer or score, since even an id can give a label away.
"""

import json
import socket
import time
from collections.abc import Callable
from importlib.resources import files
from typing import Annotated, Any, Literal

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from jinja2 import Environment
from pydantic import BaseModel, Field
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from misstep.app.annotation import actions
from misstep.app.annotation.actions import ActionRefused, AnnotatorActions
from misstep.app.report import scored
from misstep.app.report.page import page_scripts, page_style, read_asset, security_policy
from misstep.app.report.pieces import cut_into_pieces
from misstep.app.report.scored import written_by_step
from misstep.core import MisstepError, UsageError
from misstep.training.annotation import (
    ERROR,
    MAX_NAME_LENGTH,
    AnnotationItem,
    ItemSide,
    Queue,
    Sheet,
    Store,
    votes_on,
)

PRACTICE_ROUND = 5
MAX_BODY_BYTES = 64_000
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
MAX_NOTE_LENGTH = 4_000
# They share one scope, and each uses only those before it.
_REPORT_SCRIPTS = ("dom.js", "maths.js", "pieces.js", "turns.js")
_OWN_SCRIPTS = ("task.js", "controls.js", "app.js")
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_RATINGS = {"+": 1, "=": 0, "-": -1}
_STALE = "That was not saved, because this tab was out of date. It now shows where you are."

View = dict[str, Any]


class LoopbackGuard:
    """Middleware that refuses requests from other sites' pages, and large bodies."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_request = scope["type"] == "http"
        if refusal := is_request and _objection(scope["method"], Headers(scope=scope)):
            status, cause = refusal
            await JSONResponse({"error": cause}, status)(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _objection(method: str, headers: Headers) -> tuple[int, str] | None:
    host = headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    # A site that points its own name at loopback is same-origin to the browser. The port is
    # free, since a tunnel may change it.
    if (name if port.isdecimal() else host) not in _LOOPBACK_NAMES:
        return 403, "This server answers only to 127.0.0.1 and localhost."
    if method in ("GET", "HEAD"):
        return None
    is_foreign = headers.get("origin", f"http://{host}").lower() != f"http://{host}"
    if is_foreign or headers.get("sec-fetch-site", "same-origin") != "same-origin":
        return 403, "Only this server's own page may post to it."
    # No form can send this type, and another site's script would first have to ask leave.
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        return 415, "The body must be application/json."
    length = headers.get("content-length", "")
    if "transfer-encoding" in headers or not length.isdecimal():
        return 411, "The request must state its Content-Length."
    if int(length) > MAX_BODY_BYTES:
        return 413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes."
    return None


def build_page() -> tuple[str, str]:
    """The page's HTML, which holds no trace, and the content security policy for it."""
    katex, _ = page_scripts(())
    own = "\n".join([*map(read_asset, _REPORT_SCRIPTS), *map(_asset, _OWN_SCRIPTS)])
    scripts = [katex, f'"use strict";\n{{\n{own}}}']
    template = Environment(autoescape=True).from_string(_asset("page.html.jinja"))
    html = template.render(
        style=f"{page_style(['turns.css'])}\n{_asset('page.css')}",
        scripts=scripts,
        longest_name=MAX_NAME_LENGTH,
        longest_note=MAX_NOTE_LENGTH,
    )
    return html, f"{security_policy(scripts)}; connect-src 'self'; frame-ancestors 'none'"


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


class _ViewRequest(BaseModel):
    annotator: str


class _ActionRequest(_ViewRequest):
    token: str
    action: Literal["+", "=", "-", "undo", "skip", "next", "work", "practice", "disputes"]
    note: Annotated[str, Field(max_length=MAX_NOTE_LENGTH)] = ""


def make_app(store: Store, clock: Callable[[], float] = time.time) -> FastAPI:
    """The web application for an open store."""
    app = FastAPI(openapi_url=None)
    app.add_middleware(LoopbackGuard)
    html, policy = build_page()

    @app.get("/")
    def page() -> Response:
        headers = _HEADERS | {"Content-Security-Policy": policy}
        return Response(html, media_type="text/html", headers=headers)

    @app.post("/api/view")  # a post, since looking hands out an item
    def view(visit: _ViewRequest) -> Response:
        with store.transaction():
            shown = view_of(AnnotatorActions(store, visit.annotator, clock()))
        return _json_response({"view": shown})

    @app.post("/api/act")
    def act(asked: _ActionRequest) -> Response:
        with store.transaction():
            person, status = AnnotatorActions(store, asked.annotator, clock()), 200
            try:
                result = {"note": _do(person, asked)}
            except ActionRefused as refusal:
                result, status = {"error": str(refusal)}, 409
            shown = view_of(person)
        return _json_response({**result, "view": shown}, status)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _json_response({"error": f"{first['loc'][-1]}: {first['msg']}"}, 422)

    @app.exception_handler(MisstepError)
    def failed(_: Request, error: MisstepError) -> Response:
        status = 422 if isinstance(error, UsageError) else 503
        return _json_response({"error": f"Nothing was saved: {error}."}, status)

    return app


def _do(person: AnnotatorActions, asked: _ActionRequest) -> str:
    """Do the action. Returns the note of a rating that was undone."""
    if asked.token != person.token:
        raise ActionRefused(_STALE)
    if asked.action == "undo":
        return person.undo()
    if asked.action in _RATINGS:
        person.rate(_RATINGS[asked.action], asked.note.strip())
    elif asked.action == "skip":
        person.skip()
    elif asked.action == "next":
        person.go_on()
    else:
        person.switch(Queue(asked.action))
    return ""


def _json_response(content: object, status: int = 200) -> Response:
    """A response in ASCII, since a trace may hold half of a surrogate pair."""
    return Response(json.dumps(content), status, _HEADERS, "application/json")


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Serve until a signal, which is raised again once the requests under way are answered."""
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=5
    )
    uvicorn.Server(config).run([listener])


def view_of(person: AnnotatorActions) -> View:
    """What this person's page shows now. It hands them an item if they have none."""
    sheet, store = person.take(), person.store
    view: View = {
        "annotator": person.name,
        "token": person.token,
        "mode": store.settings.mode,
        "queue": person.queue,
        "queues": person.queues,
        "done": person.count_done(),
        "previous": (previous := _previous(person)),
        "canUndo": bool(previous or (sheet and sheet.state == "open" and sheet.judged)),
        "task": sheet and _task(person, sheet),
    }
    if Queue.DISPUTES in person.queues:
        view["disputes"] = actions.waiting_disputes(store, person.id, person.now)
    if person.queue == Queue.PRACTICE:
        view["round"] = _round(person)
    return view


def _task(person: AnnotatorActions, sheet: Sheet) -> View:
    item = person.store.item(sheet.item)
    side, sign = item.sides[0], -1 if sheet.swapped and item.is_pair else 1
    task: View = {
        "number": sheet.item,
        "isAgentRun": bool(side.get("is_agent_run")),
        "problem": cut_into_pieces(side["problem"]),
        "context": scored.context_entries(side["source"]["context"]) or None,
        "tools": scored.tool_entries(side.get("tools", ())) or None,
        "passages": scored.numbered_entries("passage", side.get("passages", ()), "passages")
        or None,
        "ratings": [sign * rating for rating in sheet.ratings],
        "notes": sheet.notes,
    }
    shown = len(sheet.ratings) + 1
    if sheet.state == "feedback":
        known = (item.known or [])[: (shown := _shown_in_feedback(item, sheet))]
        task["known"] = [rating and sign * rating for rating in known]
        task["isRight"] = _is_right(item, sheet)
    if person.queue == Queue.DISPUTES:
        task["votes"] = [
            {"ratings": [sign * r for r in vote.ratings[:shown]], "notes": vote.notes[:shown]}
            for vote in votes_on(person.store, sheet.item)
        ]
    if not item.is_pair:
        return task | {"steps": _steps(side, shown)}
    sides = [_steps(each, len(each["steps"])) for each in item.sides[::sign]]
    shared = item.fork or 0
    return task | {"steps": sides[0][:shared], "sides": [steps[shared:] for steps in sides]}


def _steps(side: ItemSide, count: int) -> list[View]:
    """The first steps. The last comes without its results, which its writer had not seen."""
    steps = side["steps"][:count]
    written = written_by_step(steps, is_agent_run=bool(side.get("is_agent_run")))
    received = [*scored.received_by_step(steps[:-1]), []]
    return [
        {"text": text, "speaker": step.get("speaker"), "received": results or None}
        for step, text, results in zip(steps, written, received, strict=True)
    ]


def _shown_in_feedback(item: AnnotationItem, sheet: Sheet) -> int:
    """How many steps the feedback shows: after a false alarm, up to the real error."""
    known = item.known or []
    real = known.index(ERROR) + 1 if item.ends_at_error and ERROR in known else 0
    return max(len(sheet.ratings), real)


def _is_right(item: AnnotationItem, sheet: Sheet) -> bool:
    """Whether a practice sheet agrees on the errors. Most known labels have no neutral."""
    compared = [
        (a, b) for a, b in zip(sheet.ratings, item.known or [], strict=False) if b is not None
    ]
    if item.is_pair:
        return all(own == known for own, known in compared)
    return all((own == ERROR) == (known == ERROR) for own, known in compared)


def _round(person: AnnotatorActions) -> View:
    """The practice round so far: which of its finished items were right."""
    seen = person.sheets("state IN ('done', 'feedback')")
    done = sum(sheet.state == "done" for sheet in seen)
    sheets = seen[done - done % PRACTICE_ROUND :]
    results = [_is_right(person.store.item(sheet.item), sheet) for sheet in sheets]
    has_more = actions.next_item(person.store, Queue.PRACTICE, person.id, person.now) is not None
    return {"results": results, "size": PRACTICE_ROUND, "hasMore": has_more}


def _previous(person: AnnotatorActions) -> View | None:
    """What became of the last item, which has left the screen."""
    sheet = person.previous()
    if sheet is None or (person.queue == Queue.PRACTICE and sheet.state == "done"):
        return None
    item = person.store.item(sheet.item)
    errors = [] if item.is_pair else [i for i, r in enumerate(sheet.ratings) if r == ERROR]
    return {
        "number": sheet.item,
        "skipped": sheet.state == "skipped",
        "errors": errors,
        "restNeutral": sheet.state == "done" and len(sheet.ratings) < item.questions,
    }
