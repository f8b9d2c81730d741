import io
import random

import pytest
from hypothesis import given, settings, strategies as st
from rich.console import Console

from misstep.app.report.search import plot_lines
from misstep.app.tables.searches import comparison_table, search_summary
from misstep.search.metrics import SearchComparison, SearchTally, mean_by_problem


def row(problem, correct, tokens=100, *, method="beam", n=4, settings=(), **fields):
    searched_by = {"method": method, "n": n, "policy": "small", "scorer": "checks", "seed": 0}
    return {
        "id": problem,
        "problem": f"Problem {problem}",
        "finished": True,
        "tokens": tokens,
        **({} if correct == "unknown" else {"correct": correct}),
        "searched_by": searched_by | dict(settings),
        **fields,
    }


def curve(*points):
    return [{"n": n, "tokens": tokens, "correct": correct} for n, tokens, correct in points]


def vote(correct, tokens=120, **fields):
    return {"answer": "1", "correct": correct, "tokens": tokens, "samples": 3, **fields}


def summarise(rows):
    summary = SearchTally()
    for one in rows:
        summary.add(one)
    return summary


def summary_lines(rows):
    return search_summary(summarise(rows).metrics())


def compare(**sources):
    comparison = SearchComparison()
    for name, rows in sources.items():
        for one in rows:
            comparison.add(name, one)
    return comparison


def drawn(comparison):
    return {
        line.label: [(point.n, point.tokens, point.accuracy.value) for point in line.points]
        for line in plot_lines(comparison)
    }


def test_a_worked_summary():
    rows = [
        row(1, True, 100, agreement=1.0, majority=vote(False, 110)),
        row(2, True, 200, agreement=0.5, majority=vote(True, 210)),
        row(3, None, 300, majority=vote(False, 310)),
        row(4, False, 400, finished=False, majority=vote(None, 410)),
        {"id": 5, "error": "no problem"},
    ]
    assert summary_lines(rows) == [
        "4 problems: 75.0% finished, 250 tokens a problem, mean agreement 75%",
        "Accuracy 50.0% (95% interval 0.0 to 100.0): 2 of 4 right, 1 undecided",
        "Majority vote: accuracy 25.0% with 260 tokens a problem",
        "Gain over majority vote: +25.0 points (paired 95% interval +0.0 to +75.0)",
        "1 bad row left out",
    ]


def test_an_interval_of_no_width_claims_no_certainty():
    assert "no sign of certainty" in summary_lines([row("a", True)])[-1]
    assert "certainty" not in summary_lines([row("a", True), row("b", False)])[-1]


def test_without_references_there_is_no_accuracy():
    assert summary_lines([row(1, "unknown", majority=vote(None))]) == [
        "1 problem: 100.0% finished, 100 tokens a problem",
        "Majority vote: 120 tokens a problem",
    ]
    assert summary_lines([]) == ["No problem was searched"]
    assert drawn(compare(a=[row(1, "unknown")])) == {}


def test_the_interval_matches_the_normal_one_and_the_gain_is_paired():
    figures = summarise(row(i, i < 200, majority=vote(i < 196)) for i in range(400)).metrics()
    assert figures.accuracy == pytest.approx((0.5, 0.451, 0.549), abs=0.008)
    # Unpaired, the interval would be 14 points wide.
    assert figures.majority.gain == pytest.approx((0.01, 0.002, 0.02), abs=0.003)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.booleans(), min_size=1, max_size=20), st.integers(2, 4))
def test_repeating_or_reordering_problems_adds_no_certainty(rights, copies):
    values = [(bytes([index]), right) for index, right in enumerate(rights)]
    repeated = values * copies
    random.Random(0).shuffle(repeated)
    assert mean_by_problem(repeated) == pytest.approx(mean_by_problem(values))


def test_a_row_keeps_its_nearest_lower_point_or_else_its_first():
    rows = [
        row(1, True, curve=curve((1, 10, False), (2, 20, False), (4, 40, True), (6, 60, True))),
        row(2, True, curve=curve((2, 30, False), (3, 50, True))),
    ]
    assert drawn(compare(a=rows)) == {"beam": [(1, 20, 0), (2, 25, 0), (4, 45, 1), (6, 55, 1)]}


def test_files_of_one_method_join_and_baselines_get_a_line():
    long = vote(False, 90, curve=curve((1, 30, True), (2, 60, True), (3, 90, False)))
    comparison = compare(
        wide=[row(1, True, 80, n=8, settings={"width": 2}, majority=long)],
        narrow=[row(1, False, 40, settings={"width": 1}, majority=vote(False, 45))],
        reseeded=[row(1, True, 50, settings={"width": 1, "seed": 1})],
        hotter=[row(1, True, 44, settings={"width": 1, "temperature": 2})],
        judged=[row(1, True, 70, settings={"scorer": "judge"})],
    )
    assert drawn(comparison) == {
        "beam · checks · wide": [(4, 45, 0.5), (8, 80, 1)],
        "beam · checks · hotter": [(4, 44, 1)],
        "beam · judge": [(4, 70, 1)],
        "majority baseline": [(1, 30, 1), (None, 45, 0), (2, 60, 1), (None, 90, 0)],
    }
    [caveat] = comparison.caveats()
    assert "interval of no width" in caveat


def test_searches_joined_in_one_file_are_not_averaged():
    bad = {"id": 0, "error": "no problem"}
    comparison = compare(all=[bad, row(1, True), row(1, False, method="mcts"), row(2, True)])
    assert comparison.names == ["all", "all (2)"]
    assert [tally.metrics().accuracy.value for tally in comparison.tallies] == [1, 0]
    assert "different problems" in comparison.caveats()[0]
    assert "1 of 2 problems is in all" in comparison.caveats()[0]


def test_the_table_fits_the_terminal_and_prints_names_as_text():
    rows = [row(i, i % 2 == 0, 12_345, majority=vote(i == 0, 13_000)) for i in range(4)]
    output = io.StringIO()
    table = comparison_table(compare(**{"[red]a\x1b[2J": rows, "b": [row(1, "unknown")]}))
    Console(file=output, width=80).print(table)
    lines = [" ".join(line.split()) for line in output.getvalue().splitlines()]
    assert lines[1:5] == [
        r"[red]a\x1b[2J 4 12,345 100.0 50.0 0.0 to 100.0",
        "beam, n=4",
        "majority vote 4 13,000 25.0 0.0 to 75.0",
        "paired gain +25.0 +0.0 to +75.0",
    ]
    assert "Accuracy leaves out 1 row with no reference answer." in lines
