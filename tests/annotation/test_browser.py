import json
import signal

import pytest
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'


@pytest.fixture
def join(browser):
    """Opens a tab. The test fails if its script fails, or it asks another server for anything."""
    context, trouble = browser.new_context(), []

    def open_tab(address, name):
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(address) or trouble.append(sent.url))
        page.goto(address)
        page.get_by_label("Your name").fill(name)
        return press(page, "Enter")

    yield open_tab
    context.close()
    assert trouble == []


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)
        page.locator("body[aria-busy=false]").wait_for()
    return page


def click(page, name):
    page.get_by_role("button", name=name).click()
    page.locator("body[aria-busy=false]").wait_for()


def test_two_annotators_and_an_adjudicator(launch, join, write, agent_run, exported, misstep):
    steps = [r"So $x = \frac{1}{2}$.", MARKUP, "Third.", "Fourth."]
    write("in.jsonl", [{"id": "m", "problem": MARKUP, "steps": steps}, agent_run("r")])
    write("known.jsonl", [{"problem": "K", "steps": ["Right.", "Wrong."], "label": 1}])
    server, address = launch("in.jsonl --annotators 2 --practice known.jsonl --adjudicator cy")

    ada = press(join(address, "ada"), "+ +")
    expect(ada.locator("#question")).to_contain_text("Not quite. Known error at step 2.")
    press(ada, "Enter")
    expect(ada.locator(".current .katex")).to_have_count(1)
    expect(ada.locator(".step")).to_have_count(1)
    # The second click of a double click, and a held key, come after the next step has appeared.
    click(ada, "Correct")
    ada.get_by_role("button", name="Correct").dispatch_event("click", {"detail": 2})
    ada.locator("body").dispatch_event("keydown", {"key": "+", "repeat": True})
    press(ada, "n")
    ada.keyboard.type(f"1 + 1 - {MARKUP}")
    ada.reload()
    expect(ada.get_by_label("Note")).to_have_value(f"1 + 1 - {MARKUP}")
    expect(ada.locator(".current .prose")).to_have_text(MARKUP)
    press(ada, "-")
    expect(ada.locator("#saved")).to_contain_text("error at step 2; the rest are neutral")
    press(ada, "u")
    expect(ada.get_by_label("Note")).to_have_value(f"1 + 1 - {MARKUP}")
    expect(press(ada, "_").get_by_label("Note")).to_have_value("")
    expect(ada.locator(".current .call")).to_contain_text('search({"query": "capital"})')
    expect(ada.locator(".received")).to_have_count(0)
    expect(press(ada, "-").locator(".received")).to_contain_text("first finding")
    expect(press(ada, "+ =").locator("#list")).to_contain_text("Nothing is left")

    bo = join(address, "bo")
    click(bo, "Label")
    stale = join(address, "bo")
    press(bo, "1 2")
    expect(press(stale, "n x Enter -").get_by_role("alert")).to_contain_text("out of date")
    expect(stale.get_by_label("Note")).to_have_value("")  # it was about another step
    bo.reload()
    expect(bo.locator(".current")).to_contain_text("Third.")
    press(bo, "- - + =")

    cy = join(address, "cy")
    click(cy, "Disagreements (1)")
    expect(cy.locator(".current .opinion").first).to_contain_text(MARKUP)
    assert cy.locator("#list img").count() == 0 and cy.evaluate("window.ran") is None
    expect(press(cy, "+ -").locator("#list")).to_contain_text("No disagreement")

    assert [row["labels"] for row in exported()] == [[True, True, False, True], [False, True, True]]
    result = json.loads(misstep("agreement in.labels.sqlite --json").stdout)
    assert (result["steps"], result["step_agreement"]) == (5, 0.8)
    server.send_signal(signal.SIGINT)
    assert "2 finished by 2 annotators" in server.stdout.read() and server.wait() == 0
    expect(press(cy, "u").get_by_role("alert")).to_contain_text("did not answer")


def test_comparing(launch, join, write, exported):
    write("in.jsonl", [{"problem": "P", "steps": ["Shared.", end]} for end in ("Good.", "Bad.")])
    _, address = launch("in.jsonl --pairs step")
    ada = join(address, "ada")
    expect(ada.locator("#question")).to_have_text("Which is the better step 2?")
    ada.route("**/api/act", lambda route: None, times=1)  # never answered
    ada.evaluate("() => { AbortSignal.timeout = AbortSignal.timeout.bind(AbortSignal, 50); }")
    expect(press(ada, "=").get_by_role("alert")).to_contain_text("did not answer")
    ada.reload()
    ada.locator(".side").first.wait_for()
    press(ada, "a" if "Good." in ada.locator(".side").first.inner_text() else "b")
    assert [row["chosen"] for row in exported("--pairs step")] == ["Good."]
