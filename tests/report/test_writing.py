import tracemalloc
from html.parser import HTMLParser

import pytest

import misstep
from misstep.app.report.notebook import trace_html
from misstep.app.report.scored import write_report
from misstep.core.errors import UsageError
from misstep.core.scorer import Evidence, ScorerInfo, Verdict
from misstep.core.scoring import score_traces
from misstep.core.trace import Message, Step, Tool, ToolCall, ToolResult, Trace

MARKUP = "</script><!--<script><img src=x onerror=alert(1)>\ud83d"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_markup_in_any_field_adds_no_element(tmp_path, row, step):
    def tags(text):
        steps = step(text, "fault", claim=text, kind=text, expected=text, parts={text: 1})
        rows = [
            row(text, steps, problem=text, input={text: text}, scored_by={"scorer": text}),
            {"id": text, "error": text, "input": text},
        ]
        write_report({text: rows}, tmp_path / "r.html", by=text)
        return Parsed((tmp_path / "r.html").read_text(encoding="utf-8")).tags

    assert tags(MARKUP) == tags("plain")


def test_an_unknown_field_lists_the_valid_ones_and_keeps_the_old_report(tmp_path, row, step):
    out = tmp_path / "r.html"
    out.write_text("old")
    rows = [row(1, step("a"), input={"generator": "g"}), row(2, step("a"), input={"label": 0})]
    with pytest.raises(UsageError, match=r"'model'.*choose from 'generator', 'label'"):
        write_report({"run": rows}, out, by="model")
    assert out.read_text() == "old"
    assert list(tmp_path.iterdir()) == [out]


def test_memory_stays_flat_at_ten_times_the_rows(tmp_path, row, step):
    def peak(count):
        rows = (row(i, step(f"{i} " + "word " * 2_000)) for i in range(count))
        tracemalloc.start()
        try:
            write_report({"run": rows}, tmp_path / "r.html")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1_000) < 1.2 * peak(100)


def notebook(problem, steps, verdicts, **setting):
    class Scripted:
        info = ScorerInfo("scripted")

        def score(self, traces):
            return [verdicts]

    steps = tuple(Step(step) if isinstance(step, str) else step for step in steps)
    [scored] = score_traces([Trace(problem, steps, **setting)], Scripted())
    return trace_html(scored)


def test_notebook_view_marks_the_fault_and_names_what_depends_on_it():
    evidence = (Evidence("arithmetic", (2, 13), "84", "86"),)
    html = notebook(
        "How many?",
        ["😀 14 × 6 = 86.", "86 + 1 = 87", "1 + 1 = 2", "Done."],
        [
            Verdict(0.0, reason="14 × 6 is 84, not 86", evidence=evidence),
            Verdict(1.0, depends_on=(0,)),
            Verdict(1.0),
            Verdict(None),
        ],
    )
    assert ">14 × 6 = 86</mark> <b>[expected 84]</b>" in html
    for words in ("step 1: 14 × 6 is 84, not 86", "depends on step 1", "no fault found", "75%"):
        assert words in Parsed(html).text


def test_notebook_view_keeps_text_as_text():
    evidence = (Evidence(MARKUP, (0, 20), MARKUP, MARKUP),)
    html = notebook(MARKUP, [MARKUP], [Verdict(0.0, reason=MARKUP, evidence=evidence)])
    parsed = Parsed(html.encode().decode())
    assert set(parsed.tags) == {"div", "b", "span", "mark"}
    assert MARKUP[:-1] in parsed.text


def test_notebook_view_of_a_huge_step_is_small():
    html = notebook("p", ["x" * 5_000_000], [Verdict(None)])
    assert len(html) < 25_000
    assert "4,980,000 characters not shown" in html


def test_notebook_view_folds_a_critique_under_its_step():
    verdicts = [Verdict(0.0, critique="<i>Too many</i>", suggestion="Write 84."), Verdict(1.0)]
    html = notebook("p", ["86", "Plain."], verdicts)
    assert html.count("<details ") == 2
    assert "Critique<i>Too many</i>Suggested fixWrite 84.Plain." in Parsed(html).text


def run_in_notebook(name, results, verdict):
    text = f"{name}(9)"
    calls = tuple(ToolCall(name, "9", span=(0, len(text)), result=each) for each in results)
    step = Step(text, speaker=name, calls=calls, replies=(Message("user", f"Stop {name}"),))
    return notebook("p", [step], [verdict], tools=(Tool(name, name),), passages=(name,))


def test_notebook_view_shows_a_run():
    broken = Evidence("rule", (4, 5), "at most 5", "9", rule="limit")
    verdict = Verdict(0.0, evidence=(broken,), parts={f"part {n}": 0.5 for n in range(9)})
    results = [ToolResult("x" * 10_000_000), ToolResult("Error: denied"), None]
    html = run_in_notebook("pay", results, verdict)
    assert ">9</mark>)</span> <b>[rule limit: expected at most 5]</b>" in html
    text = Parsed(html).text
    for words in ("Offered tools", "Passages", "result of pay", "⚠ failed: payError: denied"):
        assert words in text
    for words in ("⚠ no result: pay", "user Stop pay", "9 parts", "9,992,000 characters not"):
        assert words in text
    assert len(html) < 15_000


def test_notebook_view_keeps_the_text_of_a_run_as_text():
    def tags(text):
        verdict = Verdict(0.0, evidence=(Evidence("rule", (0, 1), text, text, rule=text),))
        return Parsed(run_in_notebook(text, [ToolResult(text)], verdict)).tags

    assert tags(MARKUP) == tags("plain")


def test_a_report_works_in_a_notebooks_frame_and_cannot_reach_the_notebook(browser):
    hostile = '"></iframe><script>document.title = "lost"</script>'
    rows = [
        {"problem": hostile, "steps": ["14 × 6 = 86"]},
        {"problem": "q", "steps": ["1 + 1 = 2"]},
    ]
    shown = misstep.report({hostile: misstep.score_many(rows, workers=1)})._repr_html_()
    with browser.new_context(offline=True) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.set_content(f"<title>notebook</title>{shown}")
        frame = page.frame_locator("iframe")
        frame.locator("#search").fill("iframe")
        frame.get_by_text("1 of 2 rows").wait_for()
        assert hostile in frame.locator("#list").inner_text()
        assert page.frames[1].evaluate("window.origin") == "null"
        assert (page.title(), errors) == ("notebook", [])
