"""An outcome scorer together with a step scorer."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from misstep import Step, Trace, Verdict
from misstep.core.scorer import Abstention
from misstep.scorers.combine.outcome import Combined
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.specs import load_scorer

# Steps and outcome. The last two are the best on one side, but fail the other's gate.
PAIRS = [(0.9, 0.55), (0.8, 0.8), (0.55, 0.9), (1.0, 0.4), (0.4, 1.0)]
SHORTHAND = "--scorer column:s --outcome-scorer column:o"


def combined(how, steps, outcome, **more):
    """The scored trace, where the two scorers say `steps` and `outcome`."""
    whole = load_scorer([lambda *_: [None] * (len(steps) - 1) + [outcome]])
    recipe = LoadedScorer.of(Combined(load_scorer([lambda *_: steps]), whole, how, 0.5))
    return recipe.score([Trace("p", (Step("x"),) * len(steps), **more)])[0]


@pytest.fixture
def best(misstep, write):
    def best(options, pairs=PAIRS):
        solutions = [f"\\boxed{{{i}}}" for i in range(len(pairs))]
        s, o = zip(*pairs, strict=True)
        write("pool.jsonl", [{"problem": "p", "solutions": solutions, "s": s, "o": o}])
        picks = json.loads(misstep(f"select pool.jsonl {options} -o -").stdout)["picks"]
        assert picks["best_of_n"] == picks["weighted"]
        return picks["best_of_n"]

    return best


@pytest.mark.parametrize(
    ("how", "index"),
    [("filter", 0), ("sum", 1), ("cascade", 2), ("filter,threshold=0.3", 3), ("sum,weight=1", 4)],
)
def test_each_way_has_its_own_winner(best, how, index):
    assert best(f"{SHORTHAND} --combine {how}") == index


def test_the_threshold_is_the_step_scorers(best):
    assert best(f"{SHORTHAND} --threshold 0.85") == 0


def test_when_nothing_passes_the_second_scorer_decides(best):
    pairs = [(0.3, 0.3), (0.4, 0.1), (0.1, 0.4)]
    assert best(f"{SHORTHAND} --combine filter", pairs) == 1
    assert best(f"{SHORTHAND} --combine cascade", pairs) == 2


def test_a_recipe_works_in_score_and_select(best, misstep, read):
    Path("r.toml").write_text(
        'format_version = 1\n[scorer]\nkind = "combine"\nhow = "sum"\nweight = 0.25\n'
        'steps = {kind = "column", name = "s"}\noutcome = {kind = "column", name = "o"}\n'
    )
    assert best("--scorer r.toml") == 3
    misstep("score pool.jsonl --scorer r.toml -o out.jsonl")
    rows = read("out.jsonl")
    assert [row["score"] for row in rows] == pytest.approx([0.75 * s + 0.25 * o for s, o in PAIRS])
    assert rows[0]["steps"][-1]["parts"] == {"steps": 0.9, "outcome": 0.55}


def test_search_asks_the_outcome_scorer_only_about_ended_traces(misstep, read, write):
    Path("both.py").write_text(
        "import itertools\n"
        "answers = itertools.cycle([1, 1, 2, 1])\n"
        "def policy(problem, steps):\n"
        "    return '\\\\boxed{%d}' % next(answers) if steps else 'Think.'\n"
        "def outcome(problem, steps):\n"
        "    assert 'boxed' in steps[-1]\n"
        "    return [0.9 if '2' in steps[-1] else 0.1] * len(steps)\n"
    )
    write("problems.jsonl", [{"problem": "p"}])
    misstep(
        "search problems.jsonl --policy py:both:policy --outcome-scorer py:both:outcome "
        "--method beam -n 4 -o out.jsonl"
    )
    assert read("out.jsonl")[0]["answer"] == "2"


def test_an_open_trace_cannot_bury_an_earlier_fault():
    assert combined("cascade", [0.2, 0.9], None, is_open=True).score == 0.2


def test_the_first_error_stays_where_the_step_scorer_put_it():
    scored = combined("cascade", [0.9, 0.2, 0.9], 1.0)
    assert scored.first_error == 1
    assert scored.steps[-1].reason == "step 2 has a fault, outcome 1"


@pytest.mark.parametrize("how", ["filter", "sum", "cascade"])
def test_a_trivially_true_step_gains_nothing_over_prose(how):
    prose = Verdict(None, abstention=Abstention.NOTHING_TO_CHECK)
    assert combined(how, [prose, prose], 0.8).score == combined(how, [1.0, prose], 0.8).score


UNIT = st.floats(0, 1)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["filter", "sum", "cascade"]), UNIT, UNIT)
def test_abstaining_never_pays(how, s, o):
    full = combined(how, [s, s], o).score
    assert combined(how, [s, s], None).score <= full
    assert combined(how, [Verdict(None, abstention=Abstention.UNREADABLE), s], o).score == 0
    assert combined(how, [s, Verdict(None, abstention=Abstention.TOO_LONG)], o).score is None
    assert s < 0.5 or combined(how, [None, None], o).score <= full


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("product", "'filter', 'sum' or 'cascade'"),
        ("sum,weight=2", "weight: must be less than or equal to 1"),
        ("filter,weight=0.3", "goes with sum"),
        ("filter,threshold=3", "from 0 to 1"),
    ],
)
def test_refuses_wrong_settings(misstep, how, message):
    assert message in misstep(f"select in.jsonl {SHORTHAND} --combine {how}", status=2).stderr
