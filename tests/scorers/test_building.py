"""Every way of naming a scorer gives one config tree, which builds the same scorer anywhere."""

import copy
import json
import pickle
from pathlib import Path

import cloudpickle
import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep import MisstepError, ScorerInfo, Step, Trace
from misstep.core.budget import Cost
from misstep.core.trace import Example
from misstep.scorers.config import BuildContext
from misstep.scorers.loaded import MAX_NESTING, ScorerTree
from misstep.scorers.recipe import Recipe, write_recipe
from misstep.scorers.specs import load_scorer

STEPS = ["14 × 6 = 86", "Please wait.", "So it goes."]
TRACE = Trace("p", tuple(map(Step, STEPS)), id=7)
RULES = 'format_version = 1\nrules = [{name = "r", kind = "forbidden-text", phrases = ["wait"]}]'


def high(problem, steps):
    return [0.9] * len(steps)


async def low(problem, steps):
    return [0.5] * len(steps)


class Choosy:
    """It has every optional member."""

    info = ScorerInfo("choosy")
    takes_batches = False

    def has_scores(self, trace):
        return trace.id != "lacking" and trace.reference is None

    def why_no_scores(self, trace):
        return f"no luck for {trace.id}"

    def likely_cost(self, traces):
        return Cost(calls=len(traces))

    def score(self, traces):
        return [[0.7] * len(trace.steps) for trace in traces]


@pytest.fixture
def files(folder):
    Path("rules.toml").write_text(RULES)
    Path("s.jsonl").write_text('{"id": 7, "scores": [0.6, 0.6, 0.6]}')
    Path("r.toml").write_text(
        'format_version = 1\nthreshold = 0.7\nscorer = {kind = "file", path = "s.jsonl"}'
    )


def scores(loaded):
    return [step.score for step in loaded.score([TRACE])[0].steps]


COMBINATIONS = {
    "alone": (lambda one: {"scorer": one}, lambda s: [s, s, s]),
    "veto": (lambda one: {"scorer": ["checks", one]}, lambda s: [0, s, s]),
    "rules": (lambda one: {"scorer": one, "rules": "rules.toml"}, lambda s: [s, 0, s]),
    "ensemble": (
        lambda one: {"scorer": [one, "checks", low], "ensemble": "mean", "rules": ["rules.toml"]},
        lambda s: [0, 0, (s + 0.5) / 2],
    ),
    "steps": (
        lambda one: {"scorer": one, "outcome_scorer": low, "combine": "sum", "threshold": 0.5},
        lambda s: [s, s, (s + 0.5) / 2],
    ),
    "outcome": (
        lambda one: {"scorer": low, "outcome_scorer": one, "combine": "sum,weight=1"},
        lambda s: [0.5, 0.5, s],
    ),
}
GIVEN = {
    "function": (lambda: high, 0.9),
    "lambda": (lambda: lambda problem, steps: [0.8] * len(steps), 0.8),
    "class": (lambda: Choosy, 0.7),
    "object": (Choosy, 0.7),
    "loaded function": (lambda: misstep.load_scorer(high), 0.9),
    "loaded spec": (lambda: misstep.load_scorer("file:s.jsonl"), 0.6),
    "recipe": (lambda: Path("r.toml"), 0.6),
}


@pytest.mark.parametrize("combination", COMBINATIONS)
@pytest.mark.parametrize("way", GIVEN)
def test_any_scorer_goes_in_any_combination_and_can_be_copied(files, way, combination):
    (make, score), (arguments, expected) = GIVEN[way], COMBINATIONS[combination]
    loaded = misstep.load_scorer(**arguments(make()))
    copied = pickle.loads(cloudpickle.dumps(loaded))
    assert scores(loaded) == scores(copied) == pytest.approx(expected(score))
    assert copied.settings() == loaded.settings()
    assert copy.deepcopy(loaded) is loaded


def test_a_combination_of_python_objects_runs_on_workers(files):
    rows = [{"id": 7, "problem": "p", "steps": STEPS}] * 3
    loaded = misstep.load_scorer(
        [lambda problem, steps: [0.8] * len(steps), misstep.load_scorer("r.toml"), "checks"],
        ensemble="min",
        outcome_scorer=lambda problem, steps: [0.25] * len(steps),
        combine="sum",
    )
    alone, spread = (
        [one.to_dict() for one in misstep.score_many(rows, loaded, workers=n)] for n in (1, 2)
    )
    assert alone == spread and alone[0]["score"] == 0.125


@pytest.mark.parametrize("combination", COMBINATIONS)
def test_a_users_optional_members_hold_at_any_depth(files, combination):
    loaded = misstep.load_scorer(**COMBINATIONS[combination][0](Choosy()))
    assert loaded.may_refuse and not loaded.takes_batches
    assert loaded.why_no_scores(Trace("p", (), id="lacking")) == "no luck for lacking"
    assert loaded.why_no_scores(Example(TRACE, answer="84").with_reference()) is None
    assert loaded.likely_cost([TRACE] * 2).calls == 2


def test_an_optional_member_that_raises_is_blamed_on_its_scorer():
    class Broken(Choosy):
        def has_scores(self, trace):
            raise KeyError("gone")

    with pytest.raises(MisstepError, match="scorer choosy failed on trace 7: KeyError"):
        load_scorer(Broken).why_no_scores(TRACE)


def test_the_checks_are_known_by_their_kind_and_not_by_a_name():
    def checks(problem, steps):
        return [0.8] * len(steps)

    assert scores(load_scorer([checks, "checks"])) == [0, 0.8, 0.8]
    assert load_scorer(["checks", high, "checks"]).info.name == "high vetoed by checks"


@pytest.mark.parametrize(
    ("arguments", "is_plain", "is_stored"),
    [
        ({"rules": "rules.toml"}, True, False),
        ({"specs": ["column:a", "efficiency", "checks"], "ensemble": "min"}, True, True),
        ({"specs": ["checks", high]}, False, False),
        ({"specs": ["r.toml", high], "ensemble": "min"}, False, True),
    ],
)
def test_traits_come_from_every_part(files, arguments, is_plain, is_stored):
    loaded = load_scorer(**arguments)
    assert (loaded.is_plain_program, loaded.is_stored) == (is_plain, is_stored)


def test_a_changed_file_is_noticed_inside_a_combination(files):
    both = load_scorer(["efficiency", misstep.load_scorer("rules:rules.toml")])
    assert both.is_plain_program
    Path("rules.toml").write_text(RULES.replace("wait", "go"))
    assert not both.is_plain_program
    with pytest.raises(MisstepError, match="changed since it was loaded"):
        pickle.dumps(both)


def test_a_table_writes_the_same_scorer_as_a_recipe(files):
    loaded = load_scorer(["r.toml", "efficiency", "checks"], ensemble="min", rules="rules.toml")
    Path("out").mkdir()
    write_recipe(loaded.table, {}, Path("out/r.toml"))
    again = load_scorer("out/r.toml")
    assert again.score([TRACE]) == loaded.score([TRACE])
    assert load_scorer(["r.toml", high], ensemble="min").table is None
    assert load_scorer("r.toml", outcome_scorer="efficiency").table is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome_scorer": "cheks"}, "unknown scorer 'cheks'"),
        ({"outcome_scorer": "checks", "combine": "sum,threshold=1"}, "`combine`: threshold: goes"),
        ({"outcome_scorer": "checks", "combine": "sum,steps=1"}, "steps: unknown key"),
        ({"combine": "sum"}, "`combine` needs an `outcome_scorer`"),
        ({"ensemble": "max"}, "unknown `ensemble` 'max'"),
        ({"ensemble": "min"}, "`ensemble` needs 2 to 64 of `scorer`"),
    ],
)
def test_a_mistake_is_found_before_anything_loads(arguments, message):
    class Costly:
        def __init__(self):
            pytest.fail("it was loaded")

    with pytest.raises(MisstepError, match=message):
        misstep.load_scorer(Costly, **arguments)


@pytest.mark.parametrize("kind", ["veto", "ensemble"])
def test_nesting_has_a_limit(kind):
    def nested(depth):
        table = {"kind": "checks"}
        for _ in range(depth):
            inside = {"scorer": table}
            table = {"kind": kind, **(inside if kind == "veto" else {"parts": [inside]})}
        return ScorerTree.parse(table, BuildContext("deep", Path()))

    assert nested(MAX_NESTING).kind == kind
    with pytest.raises(MisstepError, match=f"deep: scorers nest deeper than .* {MAX_NESTING}"):
        nested(MAX_NESTING + 1)


def test_a_path_may_look_like_options(folder):
    (home := Path("lr=1,seed=2")).mkdir()
    (home / "s.jsonl").write_text('{"id": 7, "scores": [-3, 4, 0]}')
    (home / "odd_place.py").write_text("def f(problem, steps): return [-3, 4, 0]")
    for spec in (f"file:{home}/s.jsonl", f"py:{home}/odd_place.py:f"):
        loaded = load_scorer(f"{spec},range=-inf:inf,meaning=value")
        assert (loaded.info.name, loaded.info.meaning, scores(loaded)) == (
            spec,
            "value",
            [-3, 4, 0],
        )
        with pytest.raises(MisstepError, match="meaning is given twice"):
            load_scorer(f"{spec},meaning=value,meaning=value")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["checks", "column", "file", ":", ",", "=", "a", "kind"])))
def test_any_text_is_a_scorer_or_an_error_of_ours(pieces):
    try:
        name = load_scorer("".join(pieces)).info.name
    except MisstepError as error:
        assert "scorer" in str(error)
    else:
        assert name == "checks" or name.startswith("column:")


def test_a_module_may_name_a_loaded_scorer(files):
    Path("kept_scorer.py").write_text("import misstep\nstrict = misstep.load_scorer('r.toml')")
    loaded = load_scorer("py:kept_scorer:strict")
    assert (loaded.threshold, scores(loaded)) == (0.7, [0.6] * 3)
    assert [file.name for file in loaded.files] == ["kept_scorer.py", "r.toml", "s.jsonl"]


def test_rows_that_differ_only_in_their_scores_are_told_apart():
    loaded = load_scorer(["column:a", "column:b"], ensemble="mean")
    rows = [{"a": [0.2, 0.2, 0.2], "b": json.dumps([b] * 3), "label": 0} for b in (0.4, 0.8)]
    traces = [loaded.trace_of(Example(TRACE, fields=row)) for row in rows]
    assert len(set(traces)) == 2 and "label" not in repr(traces)
    assert [one.score for one in loaded.score(traces)] == pytest.approx([0.3, 0.5])
    with pytest.raises(MisstepError, match="column:a reads the rows of a file"):
        loaded.score([TRACE])
    with pytest.raises(MisstepError, match="column:b on trace 7: it names 'b', but"):
        loaded.trace_of(Example(TRACE, fields={"a": 1}))


def test_a_recipe_gives_each_package_its_table(folder):
    Path("r.toml").write_text("format_version = 1\nrl = 3\ntreshold = 1\n[credit]\ngates = []")
    recipe = Recipe.read(Path("r.toml"))
    assert (recipe.table("credit"), recipe.table("train")) == ({"gates": []}, {})
    with pytest.raises(MisstepError, match=r"r.toml: rl: must be a table, like \[rl\]"):
        recipe.table("rl")
    with pytest.raises(MisstepError, match=r"r.toml: treshold: unknown key; .*threshold"):
        recipe.check_keys()
