"""An agent's run in a real browser."""

import hashlib
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from misstep.app.cli.app import make_app
from misstep.data.stored.scored import read_scored

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The example runs under their rules, scored and drawn both ways."""
    folder = tmp_path_factory.mktemp("runs")
    # The page is titled after its file, so the input and the scored file get one name.
    (folder / "runs").write_bytes((EXAMPLES / "runs.jsonl").read_bytes())
    scored, rules = folder / "runs.jsonl", EXAMPLES / "rules.toml"
    for words in (
        ["score", folder / "runs", "--rules", rules, "-o", scored, "--report", folder / "1.html"],
        ["report", scored, "-o", folder / "2.html"],
    ):
        assert CliRunner().invoke(make_app(), list(map(str, words))).exit_code == 0
    return folder


def test_a_stored_file_gives_the_same_page(folder):
    assert (folder / "1.html").read_bytes() == (folder / "2.html").read_bytes()


def test_faults_by_tool_and_rule_lead_to_the_marked_call(show, folder):
    rows = list(read_scored(folder / "runs.jsonl"))
    page = show(rows)
    refund = page.locator("#by-tool tr[title=refund]")
    expect(refund.locator("td")).to_have_text(["1", "4", "2", "0"])
    expect(page.locator("#by-rule tr[title=identify-first] td")).to_have_text(["2", "1"])
    expect(page.locator("#references")).to_be_hidden()

    page.locator("#by-rule").get_by_role("button", name="identify-first").click()
    expect(page.locator("summary .id")).to_have_text(["stubborn"])
    expect(page.locator(".headline")).to_contain_text("2 faults · step 1")
    expect(page.locator(".step-label b")).to_have_text(["wrong"] * 3)

    refund.get_by_role("button").click()
    page.reload()
    expect(page.locator("summary .id")).to_have_text(["wrong-type"])
    expect(page.locator(".call[open]")).to_have_count(1)
    expect(page.locator(".call mark mark")).to_have_text('"amount": "18 euros"')
    limit = page.locator(".breach", has=page.locator(".rule", has_text="refund-limit"))
    expect(limit.locator(".place")).to_have_text('"amount": "18 euros"')
    expect(page.locator(".step.fault > .received .tag")).to_have_text("⚠ failed")

    # This row has its tools and its scorer from the one before it.
    expect(page.locator(".given", has_text="4 offered tools")).to_contain_text("cancel_order")
    rules = hashlib.sha256((EXAMPLES / "rules.toml").read_bytes()).hexdigest()
    page.click(".trace .audit summary")
    expect(page.locator(".trace .hash")).to_have_text([rows[1]["trace_sha256"], rules])
    page.click("#audit summary")
    expect(page.locator("#audit")).to_contain_text(f"Misstep {rows[1]['scored_by']['misstep']}")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_what_the_policy_did_not_write_stands_apart_and_is_not_typeset(show, row, step, turn):
    calls = ("price", "$a$", "$5 + x$7 $b$"), ("read", "{}", "é" * 20_000), ("wait", "{}", None)
    replies = [{"role": "tool", "text": "late"}, {"role": "user", "text": "Why $c$?"}]
    first = turn(*calls, after=" So $d$.", speaker="Pricer", replies=replies)
    source = {"labels": [0.0, 1.0, 1.0, None], "neutral": [2]}
    steps = first, step("b"), step("c"), step("d")
    scored_by = {"scorer": "gold", "reads_references": True}
    page = show([row("run", *steps, source=source, scored_by=scored_by, passages=["$e$"])])
    expect(page.locator(".speaker")).to_have_text("Pricer")
    tags = ["result", "result", "⚠ no result", "⚠ result with no call", "user"]
    expect(page.locator(".step .received .tag")).to_have_text(tags)
    expect(page.locator(".step details[open]")).to_have_count(0)
    page.click(".given summary")
    page.locator(".given .entry").wait_for()
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.setOpen(true))")
    expect(page.locator(".step .verbatim").first).to_have_text("$5 + x$7 $b$")
    expect(page.locator(".katex-html")).to_have_text(["d"])
    expect(page.locator(".content").first).not_to_contain_text("$5")
    expect(page.locator(".gap")).to_contain_text("12,000 characters not shown")
    expect(page.locator(".gap")).to_contain_text("steps[0].calls[1].result")
    expect(page.locator(".size")).to_have_text("20,000 characters, cut")
    expect(page.locator(".step-label b")).to_have_text(["wrong", "good", "neutral"])
    expect(page.locator("#references")).to_contain_text("read the reference answers")
    page.fill("#search", "why $c$")
    expect(page.locator("#count")).to_have_text("1 of 1 row")


@pytest.mark.parametrize("text", ["</script><img src=x onerror='window.ran = 1'>", "__proto__"])
def test_names_and_results_stay_text(show, row, turn, text):
    broken = {"kind": "rule", "span": [0, 3], "expected": text, "found": text}
    fault = turn(
        (text, text, text),
        status="fault",
        speaker=text,
        evidence=[{**broken, "tool": text, "rule": text}],
        replies=[{"role": text, "text": text}],
        parts={text: 0.0},
    )
    tools = [{"name": text, "description": text, "schema": text}]
    scored_by = {"scorer": text, "misstep": text, "files": {text: text}}
    page = show([row(1, fault, tools=tools, trace_sha256=text, scored_by=scored_by)])
    for _ in range(2):
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.setOpen(true))")
    for place in (".speaker", ".rule", ".call .name", "#by-tool tbody th", "#by-rule tbody th"):
        expect(page.locator(place)).to_have_text(text)
    expect(page.locator(".step .verbatim")).to_have_text([text, text])
    expect(page.locator("body img")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_of_many_parts_the_telling_ones_stand_beside_the_step(show, row, step):
    recipe = {"gold": 0.9, "efficiency": 1.0, "gold.edit": 0.2, "efficiency.wasted_tokens": 0.0}
    rules = {f"rule {number}": float(number != 20) for number in range(30)}
    counts = {"tokens": 7.0, "wasted_tokens": 2.0, "repeated": 1.0, "filler": 0.0}
    page = show([row(1, *(step("a", parts=parts) for parts in (recipe, rules, counts)))])
    beside = ["gold", "efficiency", "rule 20", "tokens", "wasted_tokens", "repeated"]
    expect(page.locator(".part .name")).to_have_text(beside)
    page.get_by_role("button", name="all 30 parts").click()
    expect(page.locator(".all-parts .name")).to_have_text(list(rules))
