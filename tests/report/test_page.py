"""The report in a real browser. The `show` fixture also checks that it asks for nothing."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def rows(row, step):
    slip = r"So $x = 14 \times 6 = 86$."
    claim = r"14 \times 6 = 86"
    return [
        row(
            "lucky",
            step("Read the problem.", "abstained", abstention="nothing_to_check"),
            step(slip, "fault", claim=claim),
            step("Then 86 + 1 = 87.", "dependent", depends_on=[1]),
            correct=True,
            input={"model": "small"},
        ),
        row(
            "recovers",
            step("221 is prime", "corrected", claim="is prime", kind="primes", corrected_in=1),
            step("Wait, 221 = 13 × 17."),
            correct=True,
            input={"model": "large"},
        ),
        row("clean", step("Giraffes: 2 + 2 = 4"), correct=False, input={"model": "large"}),
        row("prose", step("Think.", "abstained")),
        {"format_version": 1, "id": "broken", "error": "traces.jsonl:5: no steps"},
    ]


def expect_listed(page, ids):
    expect(page.locator("summary .id")).to_have_text(ids)


def test_totals_and_bottlenecks(show, rows):
    page = show(rows)
    totals = {"traces": "4", "fault": "1", "corrected": "1", "ok": "2", "bad": "1"}
    for name, value in {**totals, "lucky": "1", "coverage": "71%"}.items():
        expect(page.locator(f"[data-total={name}] .value")).to_have_text(value)
    expect(page.locator("#bottlenecks tfoot td")).to_have_text(["29%", "25%", "50%", "0%"])
    expect(page.locator("[data-verdict=bad] summary")).to_contain_text("traces.jsonl:5: no steps")
    assert "correct" not in page.inner_text("body").lower().split()
    page.get_by_label("arithmetic at step 2: 1").click()
    expect_listed(page, ["lucky"])
    page.select_option("#axis", "fifths")
    expect(page.get_by_label("arithmetic at 40–60% of the trace: 1")).to_be_visible()


def test_filters(show, rows):
    page = show(rows, by="model")
    for control, value, ids in [
        ("#verdict", "faulty", ["lucky", "recovers"]),
        ("#verdict", "ok", ["clean", "prose"]),
        ("#verdict", "abstained", ["prose"]),
        ("#verdict", "dependent", ["lucky"]),
        ("#verdict", "bad", ["broken"]),
        ("#kind", "primes", ["recovers"]),
        ("#position", "1", ["lucky"]),
        ("#answer", "false", ["clean"]),
        ("#group", "large", ["recovers", "clean"]),
        ("#group", "(none)", ["prose", "broken"]),
    ]:
        page.select_option(control, value)
        expect_listed(page, ids)
        page.click("#clear")
    page.fill("#search", "GIRAFFE")
    expect_listed(page, ["clean"])
    page.reload()
    expect_listed(page, ["clean"])


def test_steps_link_to_their_cause_and_their_correction(show, rows):
    page = show(rows)
    for relation, target in [
        ("depends on", "So"),
        ("carried into", "Then 86"),
        ("corrected in", "Wait"),
        ("corrects", "221 is prime"),
    ]:
        page.locator(".links", has_text=relation).get_by_role("button").click()
        expect(page.locator(".step:focus .prose")).to_contain_text(target)


def test_the_faulty_span_is_marked_with_its_correction(show, row, step):
    aligned = r"\begin{align} a &= 14 \cdot 6 \\ &= 86 \end{align}"
    page = show(
        [
            row(
                "marks",
                step("😀😀𝑥 so 14 × 6 = 86, then", "fault", claim="14 × 6 = 86"),
                step(r"😀 $x = 14 \times 6 = 86$", "fault", claim=r"14 \times 6 = 86"),
                step(aligned, "fault", claim=r"14 \cdot 6 \\ &= 86"),
                step(r"$\frac{172}{2} = 85$", "fault", claim="2} = 85"),
                step(r"$\nosuch 1 = 86$", "fault", claim="1 = 86"),
            )
        ]
    )
    plain, part, lines, torn, failed = page.locator(".step").all()
    expect(plain.locator("mark")).to_have_text("14 × 6 = 86")
    expect(part.locator(".katex .marked")).to_have_text("14×6=86")
    expect(lines.locator(".katex .marked")).to_have_text(["14⋅6", "=86"])
    expect(torn.locator("mark .katex")).to_be_visible()
    expect(failed.locator(".source")).to_have_text(r"$\nosuch 1 = 86$")
    expect(failed.locator("mark")).to_have_text("1 = 86")
    expect(page.locator("ins")).to_have_text(["84"] * 5)


def test_maths_is_typeset_in_embedded_fonts_and_can_be_shown_as_written(show, row, step):
    text = r"\(50% + 1\) and \[\sqrt{2}\] give \boxed{$8}."
    page = show([row("maths", step(text))])
    expect(page.locator(".katex")).to_have_count(3)
    expect(page.locator(".katex-html").first).to_have_text("50%+1")
    assert page.evaluate("document.fonts.load('1em KaTeX_Main').then((fonts) => fonts.length)")
    page.uncheck("#typeset")
    expect(page.locator(".step .prose")).to_have_text(text)


def test_trace_text_stays_text(show, row, step):
    texts = [
        "</script><script>window.ran = 1</script>",
        "<!--<script> <img src=x onerror='window.ran = 1'>",
        r"$\href{javascript:window.ran=1}{x}$",
        r"$\includegraphics{x.png}$",
        r"$\htmlClass{marked}{x}$",
        r"$\def\a#1{\a{#1#1}}\a{x}$",
        "$$" + "{" * 10_000 + "$$",
        "{{ 7 * 7 }} __proto__",
    ]
    markup = texts[0] + texts[1]
    fault = step("x", "fault", claim="x", kind=markup, expected=markup)
    rows = [row(markup, *map(step, texts), fault, problem=markup, input={markup: markup})]
    page = show({markup: rows}, by=markup)
    expect(page.locator(".step.ok .prose")).to_have_text(texts)
    expect(page.locator("body :is(img, a, .marked)")).to_have_count(0)
    assert page.evaluate("window.ran") is None
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    assert policy.startswith("default-src 'none'; script-src 'sha256-")


def test_learned_scores_and_their_parts_are_shown(show, row, step):
    page = show([row("prm", step("a", "fault", score=0.31, parts={"prm": 0.31, "checks": None}))])
    expect(page.locator(".step-score")).to_have_text("0.31")
    expect(page.locator(".part")).to_have_text(["prm 0.31", "checks –"])
    expect(page.locator("#bottlenecks tbody th")).to_have_text("low score")


def test_runs_are_compared(show, rows, row, step):
    page = show({"before": rows, "after": [row("lucky", step("Fine."), correct=True)]})
    before, after = page.locator("#comparison tbody tr").all()
    expect(before.locator("td")).to_have_text(
        ["4", "50%", "15–85%", "1", "67%", "1", "0.33", "71%", "arithmetic"]
    )
    after.get_by_role("button").click()
    expect(page.locator("[data-total=traces] .value")).to_have_text("1")
    expect(page.locator(".labelled", has_text="Other runs")).to_contain_text("before step 2")


def test_groups_may_be_nested_fields(show, row, step):
    rows = [row(i, step("a"), input={"meta": {"epoch": i}}) for i in (10, 0, 2)]
    page = show(rows, by="meta.epoch")
    expect(page.locator("#comparison tbody th")).to_have_text(["0", "2", "10"])


def test_five_thousand_traces_are_paged(show, row, step):
    page = show(row(f"t{i}", step(f"$x = {i}$"), step(f"needle{i}.")) for i in range(5_000))
    assert page.locator("*").count() < 1_000
    page.click("#next")
    expect_listed(page, [f"t{i}" for i in range(25, 50)])
    page.fill("#search", "needle4999.")
    expect_listed(page, ["t4999"])
    expect(page.locator(".katex")).to_have_count(1)


def test_huge_steps_and_long_traces_are_drawn_in_part(show, row, step):
    huge = step("$x$ " * 500 + "y" * 5_000_000, "dependent", depends_on=[1_100])
    page = show([row("long", huge, *(step(f"line {i}") for i in range(1, 1_200)))])
    expect(page.locator(".gap")).to_contain_text("4,982,000 characters not shown")
    expect(page.locator(".step")).to_have_count(1_000)
    page.locator(".links button").click()
    expect(page.locator(".step:focus .prose")).to_have_text("line 1100")


def test_an_empty_report_says_so(show):
    expect(show([]).locator("#list")).to_have_text("There are no rows.")


def test_keyboard(show, rows):
    page = show(rows)
    for key in ("j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("details:not([open]) .id")).to_have_text("recovers")
    page.keyboard.type("/jk")
    expect(page.locator("#search")).to_have_value("jk")


def test_narrow_screens_and_themes(show, rows, row, step):
    wide = row("w" * 100, step("$$" + "x+" * 200 + "x$$ " + "y" * 300), input={"model": "m" * 100})
    page = show([*rows[:3], wide], by="model")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.click("#theme")
    assert background() == light


def test_a_trace_that_is_too_long_is_counted_apart(show, row, step):
    padded = row("padded", step("2 + 2 = 4"), step("…", "abstained", abstention="too_long"))
    page = show([padded, row("clean", step("2 + 2 = 4"))])
    expect(page.locator("[data-total=ok] .value")).to_have_text("1")
    page.click("[data-total=unfinished]")
    expect_listed(page, ["padded"])
    expect(page.locator("summary .headline")).to_have_text("too long to score")


def test_a_step_that_the_scorer_failed_on_gets_no_tick(show, row, step):
    hidden = row("hidden", step("2 + 2 = 4") | {"failure": "judge: the reply was empty"})
    unread = row("unread", step("2 + 2 = 4"), step("…", "abstained", abstention="unreadable"))
    page = show([hidden, unread, row("clean", step("2 + 2 = 4"))])
    expect(page.locator("[data-total=ok] .value")).to_have_text("1")
    page.click("[data-total=failed]")
    expect_listed(page, ["hidden", "unread"])
    page.locator("summary .headline", has_text="the reply was empty").click()
    expect(page.locator(".step.failed .state")).to_have_text("! no verdict")
    expect(page.locator("summary .sign.ok")).to_have_count(0)


def test_groups_by_a_field_of_the_scored_row(show, rows):
    page = show(rows, by="correct")
    page.select_option("#group", "true")
    expect_listed(page, ["lucky", "recovers"])


def test_a_critique_is_folded_under_its_step(show, row, step):
    judged = step("86", "fault", critique=r"<b>No:</b> $14 \times 6$", suggestion="Write 84.")
    page = show([row("first", judged, step("Plain.")), row("second", step("Plain."))])
    expect(page.locator(".critique")).to_have_text("Critique and suggested fix")
    page.click(".critique summary")
    expect(page.locator(".critique .prose")).to_contain_text(["<b>No:</b>", "Write 84."])
    expect(page.locator(".critique .katex")).to_be_visible()
    page.keyboard.press("j")
    expect(page.locator("summary:focus .id")).to_have_text("second")
