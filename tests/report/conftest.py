import pytest

from misstep.app.report.scored import write_report


@pytest.fixture
def step():
    def build(text, status="ok", *, claim=None, kind="arithmetic", expected="84", **fields):
        """A scored step. `claim` is the part of its text that was refuted."""
        start = text.index(claim) if claim else 0
        refuted = {"kind": kind, "span": [start, start + len(claim or "")]}
        return {
            "text": text,
            "status": status,
            "score": {"fault": 0.0, "corrected": 0.0, "abstained": None}.get(status, 1.0),
            "reason": f"it is {expected}, not 86" if claim else "",
            "evidence": [{**refuted, "expected": expected, "found": "86"}] if claim else [],
            **fields,
        }

    return build


@pytest.fixture
def turn(step):
    def build(*calls, after="", **fields):
        """A step of calls, each a name, its arguments and its result: text, fields or None."""
        text, made = "", []
        for name, arguments, result in calls:
            start, text = len(text), f"{text}{name}({arguments})"
            result = {"text": result} if isinstance(result, str) else result
            span = [start, len(text)]
            made.append({"name": name, "arguments": arguments, "span": span, "result": result})
        return step(text + after, calls=made, **fields)

    return build


@pytest.fixture
def row():
    def build(id, *steps, **fields):
        scores = [step["score"] for step in steps if step["score"] is not None]
        return {
            "format_version": 1,
            "id": id,
            "problem": f"How many in {id}?",
            "steps": list(steps),
            "score": min(scores, default=None),
            "scored_by": {"scorer": "checks", "aggregate": "min", "threshold": 0.5},
            "input": {},
            **fields,
        }

    return build


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if the page logs an error or asks for anything."""
    path = tmp_path / "report.html"
    context = browser.new_context(offline=True)
    page = context.new_page()
    trouble = []
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_report(rows, *, write=write_report, **options):
        write(rows if isinstance(rows, dict) else {"run": rows}, path, **options)
        page.goto(path.as_uri())
        page.locator("#list:not([aria-busy=true])").wait_for()
        return page

    yield open_report
    context.close()
    assert trouble == []
