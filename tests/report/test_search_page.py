"""The report on searches in a real browser."""

import random
from functools import partial
from itertools import combinations

import pytest
from playwright.sync_api import expect

from misstep.app.report.search import MAX_NODES, problem_record, tree_record, write_search_report


@pytest.fixture
def show(show):
    return partial(show, write=write_search_report)


def node(parent, text, state="extended", status="ok", score=1.0, **fields):
    verdict = {"status": status, "score": score}
    return {"parent": parent, "text": text, "state": state, **verdict, **fields}


def searched(id, correct=True, *, tokens=100, method="beam", n=4, **fields):
    return {
        "format_version": 1,
        "id": id,
        "problem": f"How many in {id}?",
        "answer": "84",
        "steps": [r"So \boxed{84}"],
        "finished": True,
        "tokens": tokens,
        **({} if correct == "unknown" else {"correct": correct}),
        "searched_by": {"method": method, "n": n, "policy": "small", "scorer": "checks"},
        **fields,
    }


def vote(answer, correct=None):
    return {"answer": answer, "correct": correct, "tokens": 120, "samples": 3}


def ids(page):
    return expect(page.locator("summary .id"))


TREE = [
    node(None, "A dead end"),
    node(None, r"Take $14 \times 6$", score=0.75, visits=7, samples=2),
    node(0, "It is 86", "pruned", "fault", 0.0, reason="14 × 6 is 84", feedback="Multiply again"),
    node(1, "Maybe", "open", None, None),
    node(1, r"So \boxed{84}", "finished", answer="84"),
]


def test_the_tree_shows_scores_the_chosen_trace_and_pruned_branches(show):
    page = show([searched("one", tree=TREE, chosen=4)])
    expect(page.locator(".canvas .chosen .node-score")).to_have_text(["0.75", "1.00"])
    expect(page.locator(".canvas .dropped .node-text")).to_have_text(["A dead end", "It is 86"])
    expect(page.locator(".canvas .pruned.fault")).to_have_css("border-top-style", "dashed")
    expect(page.locator(".canvas .node-answer")).to_have_text("84")
    expect(page.locator(".path .katex")).to_have_count(2)
    page.locator(".canvas .pruned").click()
    expect(page.locator(".selected .reason")).to_have_text("14 × 6 is 84")
    expect(page.locator(".selected .feedback")).to_contain_text("Multiply again")
    expect(page.locator(".path .prose")).to_have_text(["A dead end", "It is 86"])


def test_the_keyboard_walks_the_tree(show):
    page = show([searched("one", tree=TREE, chosen=4)])
    page.keyboard.press("j")
    for key, text in [
        ("Tab", "finished"),
        ("ArrowDown", "left open"),
        ("ArrowLeft", "branches 2 ways · written 2 times · 7 visits"),
        ("ArrowLeft", "7 visits"),
        ("ArrowDown", "A dead end"),
        ("ArrowRight", "It is 86"),
        ("Home", "7 visits"),
        ("End", "finished"),
    ]:
        page.keyboard.press(key)
        expect(page.locator(".selected")).to_contain_text(text)
        expect(page.locator("[aria-selected=true]")).to_be_focused()


def test_the_plot_and_the_table(show):
    def rows(right, **settings):
        return [searched(i, i < right, majority=vote("7", i < 1), **settings) for i in range(4)]

    page = show(
        {
            "small": rows(1, tokens=10, n=2),
            "large": rows(3, tokens=1000, n=8),
            "middle": rows(2, tokens=100),
            "short": rows(2, method="mcts")[:2],
        }
    )
    expect(page.locator("#plot .key")).to_have_text(["beam", "mcts", "majority baseline"])
    markers = page.locator(".chart .colour-0 .marker").all()
    first, second, third = (marker.bounding_box() for marker in markers)
    # Tenfold tokens are equally far apart, and so are equal gains in accuracy.
    assert third["x"] - second["x"] == pytest.approx(second["x"] - first["x"], abs=0.5)
    assert second["y"] - third["y"] == pytest.approx(first["y"] - second["y"], abs=0.5)
    assert third["x"] > first["x"] + 100
    assert third["y"] < first["y"] - 50
    expect(page.locator("#comparison tbody tr").nth(1).locator("td")).to_have_text(
        ["4", "75.0%25.0–100.0%", "1,000", "100.0%", "25.0%120 tokens", "+50.0+0.0 to +100.0"]
    )
    expect(page.locator("#caveats")).to_contain_text("2 of 4 problems are in all of them")
    page.click("#points summary")
    expect(page.locator("#points tbody tr").first).to_contain_text("beam21025.0%")
    page.get_by_role("button", name="short").click()
    ids(page).to_have_text(["0", "1"])
    expect(page.locator(".trace").first).to_contain_text("small 84 is right · 10 tokens")


def test_without_references_there_are_only_tokens_and_agreement(show):
    page = show([searched("one", "unknown", agreement=0.5)])
    expect(page.locator("#plot")).to_be_hidden()
    expect(page.locator("#comparison thead th")).to_have_text(
        ["Search", "Problems", "Tokens", "Finished", "Agreement"]
    )
    expect(page.locator(".headline")).to_have_text("84")


def test_filters(show):
    page = show(
        [
            searched("gained", majority=vote("86", False)),
            searched("agreed", majority=vote("84.0", True)),
            searched("lost", False, answer=None, finished=False, majority=vote("84", True)),
            searched("unsure", None, input={"animal": "giraffe"}),
            {"format_version": 1, "id": "broken", "error": "problems.jsonl:5: no problem"},
        ]
    )
    for control, value, listed in [
        ("#outcome", "right", ["gained", "agreed"]),
        ("#outcome", "wrong", ["lost"]),
        ("#outcome", "undecided", ["unsure"]),
        ("#outcome", "unfinished", ["lost"]),
        ("#outcome", "bad", ["broken"]),
        ("#versus", "differs", ["gained", "lost"]),
        ("#versus", "gained", ["gained"]),
        ("#versus", "lost", ["lost"]),
    ]:
        page.select_option(control, value)
        ids(page).to_have_text(listed)
        page.click("#clear")
    page.fill("#search", "GIRAFFE")
    page.reload()
    ids(page).to_have_text(["unsure"])


def test_text_stays_text(show):
    text = '</script><img src=x onerror="alert(1)"><!-- {{ 7*7 }}\n\u2028'
    fields = dict.fromkeys(("answer", "reason", "feedback"), text)
    row = searched(text, method=text, tree=[node(None, text, "finished", **fields)], chosen=0)
    row |= dict.fromkeys(("problem", "answer", "reference_answer", "stopped"), text)
    page = show({text: [row | {"finished": False, "majority": vote(text), "input": {text: text}}]})
    for part in ("h1", "#plot", "#comparison", ".headline", ".node-text", ".feedback"):
        expect(page.locator(part).last).to_contain_text("<img src=x")
    expect(page.locator("img")).to_have_count(0)


def test_large_and_deep_trees_are_drawn_whole_without_overlap(show):
    chance = random.Random(0)
    tree = [node(index - 1 if index else None, f"deep {index}") for index in range(200)]
    tree += [node(chance.randrange(index), "side", "pruned") for index in range(200, 2_000)]
    page = show([searched("large", tree=tree, chosen=199), *map(searched, range(60))])
    boxes = page.locator(".canvas .node").evaluate_all(
        "nodes => nodes.map(n => [n.offsetLeft, n.offsetTop, n.offsetWidth, n.offsetHeight])"
    )
    assert len(boxes) == 2_000
    columns = {}
    for left, top, *_ in boxes:
        columns.setdefault(left, []).append(top)
    _, _, width, height = boxes[0]
    assert all(abs(a - b) > width for a, b in combinations(columns, 2))
    assert all(abs(a - b) > height for tops in columns.values() for a, b in combinations(tops, 2))
    page.get_by_text("Show all 200 steps").click()
    expect(page.locator(".path .step")).to_have_count(200)
    expect(page.locator(".trace")).to_have_count(25)


def test_a_tree_past_the_limit_keeps_its_chosen_trace():
    tree = [node(None, "side", "pruned")] * MAX_NODES
    tree += [node(None, "first"), node(MAX_NODES, "last", "finished")]
    record = tree_record(searched("large", tree=tree, chosen=MAX_NODES + 1))
    last = record["nodes"][record["chosen"]]
    assert (len(record["nodes"]), record["leftOut"]) == (MAX_NODES, 2)
    assert record["nodes"][last["parent"]]["text"] + last["text"] == ["first", "last"]


@pytest.mark.parametrize(
    ("own", "other", "differs"),
    [("0.5", "1/2", False), ("2", "3", True), (None, None, False), (None, "3", True)],
)
def test_answers_differ_from_the_majority_as_mathematics(own, other, differs):
    row = searched("one", "unknown", answer=own, majority=vote(other))
    assert problem_record(row)["majority"]["differs"] is differs


def test_searches_with_nothing_to_plot_or_no_tokens(show):
    page = show({"failed": [{"id": 1, "error": "the server is dead"}], "empty": []})
    expect(page.locator("#comparison")).to_contain_text("1 bad row")
    expect(page.locator(".headline")).to_have_text("the server is dead")
    page = show([searched("free", False, tokens=0, steps=[], answer=None)])
    expect(page.locator(".chart .marker")).to_be_visible()
