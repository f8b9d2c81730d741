"""`misstep flywheel` as it is typed, on the tiny model that adds."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from misstep.app.cli.training import FlywheelCommand
from misstep.app.flywheel import config, metrics
from misstep.app.flywheel.metrics import beats, greedy_accuracy
from misstep.app.flywheel.round_models import FlywheelRecipe
from misstep.core.config import settings_of
from misstep.core.events import Listener
from misstep.data.outputs import try_lock
from misstep.training.rl.actor import Actor
from misstep.training.rl.job import RLRecipe

MANUAL = (Path(__file__).parents[2] / "docs/reference/flywheel.md").read_text("utf-8")
COMMAND = "flywheel recipe.toml -o run"
GULLIBLE = {"kind": "py", "module": "gullible", "name": "score"}


def rows(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def built(recipe):
    return config.FlywheelConfig(recipe=recipe, output="run").build(Listener())


def rounds(folder="run"):
    return json.loads(Path(folder, "results.json").read_bytes())["rounds"]


def products(folder):
    """Data and weights. Logs are left out, since they hold times."""
    files = [*Path(folder).rglob("*.jsonl"), *Path(folder).rglob("*.safetensors")]
    files = [file for file in files if not file.name.endswith("log.jsonl")]
    return {file.relative_to(folder): file.read_bytes() for file in files}


@pytest.fixture
def wheel(recipe, monkeypatch):
    """Writes a small recipe. Of the four sums, that of 3 is also held out.

    Two updates teach nothing, so every PRM and policy is taken to pass its test.
    """
    monkeypatch.setattr(metrics, "beats", lambda prm, baseline: True)
    monkeypatch.setattr(metrics, "greedy_accuracy", lambda answers: 0.5)
    monkeypatch.setattr("misstep.core.stats.RESAMPLES", 20)
    monkeypatch.setattr(sys, "path", list(sys.path))
    held_out = [{"problem": f"Add {a} and 1?", "answer": str(a + 1)} for a in range(3, 9)]
    held_out[0]["problem"] = "Add 3 and  1?"
    Path("held-out.jsonl").write_text("\n".join(map(json.dumps, held_out)))
    Path("gullible.py").write_text("def score(problem, steps):\n    return [0.9] * len(steps)\n")

    def write(rl=None, **tables):
        usual = {
            "flywheel": {"rounds": 1},
            "search": {"method": "best-of-n", "n": 6},
            "label": {"method": "scorer"},
            "train": {"updates": 2, "save_every": 1, "validation": 0},
        }
        for name, table in tables.items():
            is_table = isinstance(table, dict) and name in usual
            usual[name] = usual[name] | table if is_table else table
        return recipe(usual, **{"held_out": "held-out.jsonl", "save_every": 1} | (rl or {}))

    return write


def test_two_rounds_write_what_the_manual_says(misstep, wheel, monkeypatch):
    wheel(flywheel={"rounds": 2, "adversarial": True}, search={"method": "beam", "width": 2})
    prompted, prompt = set(), Actor.prompt
    monkeypatch.setattr(Actor, "prompt", lambda me, t: prompted.add(t.problem) or prompt(me, t))
    result = misstep("flywheel recipe.toml")
    run = Path("recipe-run")

    assert "Not trained on: 1 problem also in rl.held_out" in result.stderr
    trained = {row["prompt"] for file in run.glob("round-*/**/labels.jsonl") for row in rows(file)}
    assert prompted == trained == {f"Add {a} and 1?" for a in range(3)}

    ends = {row["completions"][-1][:6] for row in rows(run / "round-1/labels.jsonl")}
    assert r"\boxed" in ends

    start, first, second = rounds(run)
    assert start["search"] is start["prm"] is first["fooled"] is None
    assert second["fooled"] == len(rows(run / "round-2/fooled.jsonl"))
    training = json.loads((run / "round-2/prm/training.json").read_bytes())
    assert Path(training["settings"]["base"]) == run / "round-1/prm"
    read = training["data"]["traces_read"]
    assert read == first["labelled"] + second["labelled"] + second["fooled"]
    made_by = rows(run / "round-2/search.jsonl")[0]["searched_by"]
    assert made_by["policy"] == "round-1/policy" and made_by["scorer"].startswith("prm:round-1/")
    weights = {file.read_bytes() for file in run.glob("round-*/policy/model.safetensors")}
    assert len(weights) == 2

    searched = rows(run / "round-2/held-out-search.jsonl")
    assert len(searched) == 6 and searched[0]["searched_by"]["policy"] == "round-2/policy"
    assert all(row["majority"]["tokens"] >= row["tokens"] for row in searched)
    assert second["search"]["accuracy"]["value"] == sum(row["correct"] for row in searched) / 6
    asked = f"evaluate {run}/held-out/labels.jsonl --scorer prm:{run}/round-2/prm,dtype=fp32 --json"
    [evaluated] = json.loads(misstep(asked).stdout)["files"]
    assert second["prm"]["step_auroc"]["value"] == evaluated["step_auroc"] is not None

    table = (run / "results.txt").read_text()
    assert table in re.sub(r" +\n", "\n", result.stdout)
    assert max(map(len, table.splitlines())) <= 80
    assert re.findall(r"^(\d|Position) ", table, re.M) == [*"012", *"012", "Position"]
    files = [file.name for part in ("", "round-2") for file in (run / part).glob("[!.]*")]
    for name in {*files, *second, *second["prm"], *second["policy"]} - {"round-2"}:
        assert f"`{name}`" in MANUAL


def weights_of(folder):
    return Path(folder, "model.safetensors").read_bytes()


def test_a_prm_that_does_not_beat_position_trains_no_policy(misstep, wheel, adder, monkeypatch):
    monkeypatch.setattr(metrics, "beats", beats)
    wheel(train={"learning_rate": 1e-9})
    said = " ".join(misstep(COMMAND).stdout.split())
    assert "the policy was not trained and the starting model is kept" in said
    start, first = rounds()
    assert first["decision"]["trained_accuracy"] is None and first["policy"] == start["policy"]
    assert weights_of("run/round-1/policy") == weights_of(adder)
    assert not Path("run/round-1/rl").exists()


def test_a_policy_that_rl_ruins_replaces_nothing(misstep, wheel, adder, monkeypatch):
    monkeypatch.setattr(metrics, "greedy_accuracy", greedy_accuracy)
    sums = [{"problem": f"Add {a} and 1?", "answer": str(a + n)} for a in range(3) for n in (1, 3)]
    Path("held-out.jsonl").write_text("\n".join(map(json.dumps, sums)))
    wheel({"learning_rate": 1.0}, search={"n": 3})
    assert "the new policy is worse" in misstep(COMMAND).stdout
    start, first = rounds()
    assert first["policy"] == start["policy"] and start["policy"]["accuracy"]["value"] > 0
    assert weights_of("run/round-1/policy") == weights_of(adder)
    assert weights_of("run/round-1/rl/model") != weights_of(adder)


def test_a_round_goes_on_from_the_best_policy_on_validation_problems(misstep, wheel, monkeypatch):
    sums = [{"problem": f"Add {a} and 0?", "answer": str(a)} for a in range(10)]
    Path("sums.jsonl").write_text("\n".join(map(json.dumps, sums)))
    accuracies = {"round-0": 0.5, "round-1": 0.6, "round-2": 0.55}
    monkeypatch.setattr(metrics, "greedy_accuracy", lambda file: accuracies[file.parent.name])
    Path("held-out.jsonl").write_text('{"problem": "Add 3 and 1?", "answer": "4"}')
    wheel({"updates": 1}, flywheel={"rounds": 2}, search={"n": 2})
    misstep(COMMAND)
    made = [one["decision"] for one in rounds()[1:]]
    assert [(one["best_round"], one["replaced"]) for one in made] == [(0, True), (1, False)]
    assert weights_of("run/round-2/policy") == weights_of("run/round-1/policy")

    def problems(name):
        return {row["problem"] for row in rows(f"run/{name}.jsonl")}

    aside = problems("validation/problems")
    assert len(aside) == 2 and problems("round-1/trained-greedy") == aside
    assert len(problems("round-1/problems") - aside) == len(problems("round-1/problems")) == 8


def test_what_fooled_the_starting_scorer_is_added_to_the_training_data(misstep, wheel):
    few = {"traces_per_problem": 1, "adversarial": True}
    wheel(flywheel=few, scorer=GULLIBLE, label={"method": "rollouts", "n": 6}, search={"n": 12})
    misstep(f"{COMMAND} --limit 2")
    fooled, drawn = rows("run/round-1/fooled.jsonl"), rows("run/round-1/labels.jsonl")
    wrong = {
        f"{row['id']}#{index}"
        for row in rows("run/round-1/search.jsonl")
        for index, node in enumerate(row["tree"])
        if node.get("answer") not in (None, row["reference_answer"])
    }
    assert {row["id"] for row in fooled} >= wrong
    assert wrong - {row["id"] for row in drawn}
    assert all(min(row["labels"]) < 0.5 for row in fooled)
    read = json.loads(Path("run/round-1/prm/training.json").read_bytes())["data"]["traces_read"]
    assert read == len(drawn) + len(fooled)
    assert rounds()[0]["search"] is not None
    assert json.loads(Path("run/round-1/prm/misstep.json").read_bytes())["meaning"] == "value"
    assert len(rows("run/round-1/problems.jsonl")) == len(rows("run/held-out/search.jsonl")) == 2


def test_a_run_that_is_broken_in_every_stage_ends_as_an_unbroken_one(misstep, wheel, monkeypatch):
    wheel(flywheel={"rounds": 2, "adversarial": True})
    misstep("flywheel recipe.toml -o whole --limit 3")
    stage, broken = [], []

    def working(display, status):
        if stage[-1] not in broken and status[:1] != "1" and " 1/" not in status:
            broken.append(stage[-1])
            raise KeyboardInterrupt

    monkeypatch.setattr(
        FlywheelCommand, "note", lambda _, said: said[0] == "R" and stage.append(said)
    )
    monkeypatch.setattr(FlywheelCommand, "status", working)
    for count, stages in (1, 7), (2, 5):
        wheel(flywheel={"rounds": count, "adversarial": True})
        for _ in range(stages):
            assert "--resume goes on" in misstep(f"{COMMAND} --limit 3 --resume", 130).stderr
        misstep(f"{COMMAND} --limit 3 --resume")
    assert products("run") == products("whole") and rounds() == rounds("whole")

    stage.clear()
    assert "Spent" not in misstep(f"{COMMAND} --limit 3 --resume").stdout and not stage
    assert "0 calls" in misstep(f"{COMMAND} --limit 3 --resume --dry-run").stdout
    wheel(flywheel={"rounds": 1, "adversarial": True})
    assert "has finished more" in misstep(f"{COMMAND} --limit 3 --resume", 2).stderr


def test_a_killed_run_goes_on_in_a_moved_folder(misstep, wheel, monkeypatch):
    def kill(display, status):
        """The copy has what SIGKILL would leave: nothing is flushed or cleaned up."""
        if status.startswith("update 2/2  reward") and not Path("moved").exists():
            shutil.copytree("run", "moved")
            raise KeyboardInterrupt

    wheel()
    monkeypatch.setattr(FlywheelCommand, "status", kill)
    misstep(f"{COMMAND} --limit 2", 130)
    shutil.rmtree("run")
    said = misstep("flywheel recipe.toml -o moved --limit 2 --resume").stdout
    assert re.findall("Round 1: (.*)", said) == ["improve the policy", "evaluate"]
    assert [entry["update"] for entry in rows("moved/round-1/rl/log.jsonl")] == [1, 2]


def test_a_spent_budget_stops_it_and_only_the_same_recipe_resumes(misstep, wheel):
    wheel(scorer=GULLIBLE)
    assert "--budget of 50 tokens" in misstep(f"{COMMAND} --budget 50", 2).stderr
    before = products("run")
    assert "add --resume" in misstep(COMMAND, 2).stderr
    assert "another --limit" in misstep(f"{COMMAND} --resume --limit 1", 2).stderr
    changes = {
        "search.n": {"search": {"n": 2}},
        "rl.updates": {"rl": {"updates": 9}},
        "label.threshold": {"label": {"threshold": 0.2}},
        "flywheel.adversarial": {"flywheel": {"adversarial": True}},
        "credit": {"credit": {"advantage": "local"}},
    }
    for key, change in changes.items():
        wheel(scorer=GULLIBLE, **change)
        assert f"another {key};" in misstep(f"{COMMAND} --resume", 2).stderr
    wheel({"batch_size": 2}, scorer=GULLIBLE, flywheel={"rounds": 5}, train={"batch_tokens": 64})
    misstep(f"{COMMAND} --resume --dry-run")
    with Path("run/.misstep-flywheel").open("ab") as lock:
        assert try_lock(lock)
        assert "another run is writing" in misstep(f"{COMMAND} --resume", 2).stderr
    for file, key in ("gullible.py", "file of a scorer"), ("sums.jsonl", "content of rl.problems"):
        Path(file).write_text(Path(file).read_text() + "\n")
        assert key in misstep(f"{COMMAND} --resume", 2).stderr
    assert products("run") == before


def test_train_may_change_until_a_prm_is_kept_and_no_search_wins_by_length(misstep, wheel):
    """Each step fits in `max_tokens`, and no whole solution does."""
    beam = {"method": "beam", "n": 1, "width": 1, "max_tokens": 8, "temperature": 0}
    command = f"{COMMAND} --limit 1 --resume"
    wheel({"updates": 1}, search=beam, train={"objective": "step-pairs"})
    assert "[train] may still change" in misstep(command, 2).stderr
    wheel({"updates": 1}, search=beam)
    result = misstep(command)
    assert "label" not in result.stdout and "No AUROC" in result.stderr
    start, first = rounds()
    assert first["search"]["tokens"] > beam["max_tokens"]
    columns = start["policy"], start["majority"], first["policy"], first["majority"]
    assert all(column == first["search"] for column in columns)
    wheel({"updates": 1}, search=beam, train={"epochs": 2})
    assert "another train.epochs;" in misstep(command, 2).stderr


def test_a_round_without_labels_does_not_advise_resuming(misstep, wheel):
    wheel(search={"n": 1, "max_tokens": 2}, label={"method": "bisect", "n": 1})
    said = misstep(f"{COMMAND} --limit 1", 2).stderr
    assert "nothing to train on" in said and "--resume" not in said


def test_a_prm_means_what_its_labels_do(wheel):
    for label, train, meaning in [
        ({"method": "rollouts", "labels": "hard"}, {}, "value"),
        ({"method": "rollouts"}, {"meaning": "validity"}, "validity"),
        ({"method": "rollouts", "labels": "relative"}, {}, None),
        ({"method": "bisect", "labels": "soft"}, {}, "value"),
        ({"method": "bisect"}, {}, None),
    ]:
        assert FlywheelRecipe.read(wheel(label=label, train=train)).train.meaning == meaning


def test_a_dry_run_labels_no_longer_traces_than_the_policy_may_write(wheel):
    def read_per_call(**label):
        cost = built(wheel(label=label)).estimate()
        return cost.prompt_tokens / cost.calls

    assert 0 < read_per_call(method="rollouts") - read_per_call() < 14 * 2


def test_a_dry_run_counts_every_round_and_writes_nothing(misstep, wheel):
    def calls(count, **label):
        wheel(flywheel={"rounds": count}, label=label)
        said = misstep(f"{COMMAND} --dry-run").stdout
        return int(re.search(r"about ([\d,]+) calls", said)[1].replace(",", ""))

    start, searching, learning, evaluating = 6 * 6 + 6, 3 * 6, 2 * 16 + 6, 6 + 6 * 6 * 2
    assert calls(1) == start + searching + learning + evaluating
    assert calls(3) == start + 3 * (searching + learning + evaluating)
    assert calls(1, method="rollouts") > calls(1, method="bisect") > calls(1)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"serch": {}}, "serch: unknown key"),
        ({"search": 3}, "search: must be a table"),
        ({"flywheel": {"rounds": 0}}, "flywheel: rounds must be a whole number from 1"),
        ({"flywheel": {"adversarial": "yes"}}, "flywheel: adversarial must be True or False"),
        ({"rl": {"held_out": None}}, "rl.held_out: missing"),
        ({"rl": {"held_out": "sums.jsonl"}}, "every problem is also in rl.held_out"),
        ({"rl": {"goal": 0.9}}, "rl.goal: would let the held-out problems steer"),
        ({"rl": {"model": "no/such/folder"}}, "rl: there is no folder"),
        ({"rl": {"max_tokens": 63}}, "do not fit in the model's 64"),
        ({"search": {"n": 2.5}}, "search: n must be a whole number, not 2.5"),
        ({"search": {"n": 0}}, "search: n must be from 1"),
        ({"search": {"width": 2}}, "search: width goes with method beam"),
        ({"search": {"top_p": 2}}, "search: top_p must be above 0"),
        ({"search": {"method": "majority"}}, "search.method: majority vote is the baseline"),
        ({"label": {"method": "given"}}, "label: unknown method 'given'; use one of"),
        ({"label": {"n": 4}}, "label: n goes with method"),
        ({"label": {"temperature": 1}}, "label.temperature: is for a policy"),
        ({"label": {"method": "bisect", "labels": "relative"}}, 'has no labels = "relative"'),
        ({"label": {"method": "consensus"}}, "label.scorer: missing"),
        ({"label": {"scorer": "checks"}}, "label.scorer: must be a table"),
        ({"label": {"scorer": {"kind": "cheks"}}}, "label.scorer.kind: unknown kind"),
        ({"label": {"method": "bisect", "policy": "no/such/folder"}}, "label: there is no folder"),
        ({"train": {"lr": 1}}, "train: unknown setting lr"),
        ({"train": {"skip_bad_rows": True}}, "train: unknown setting skip_bad_rows"),
        ({"label": {"method": "bisect", "policy": 3}}, "label.policy: must name a model"),
        ({"train": {"epochs": 0}}, "train: epochs must be a whole number from 1"),
        ({"train": {"base": "no/such/folder"}}, "train: there is no folder"),
        ({"train": {"device": "tpu"}}, "train: there is no device"),
        ({"train": {"max_length": 999}}, "train: max_length is over"),
        ({"train": {"freeze_layers": 2}}, "train: freeze_layers can be at most 1"),
        ({"train": {"objective": "hard"}, "label": {"method": "rollouts"}}, "cannot learn soft"),
        ({"credit": {"advantage": "best"}}, "credit: "),
        ({"scorer": {"kind": "gold"}}, "scorer: scorer gold reads references"),
        ({"threshold": 2}, "the threshold must be a number from 0 to 1"),
        ({"threshold": True}, "threshold: must be a valid number"),
        ({"weights": 3}, "weights: must be a valid list"),
        ({"aggregate": "weighted", "weights": [1, 2]}, "or lower max_steps"),
    ],
)
def test_a_mistake_anywhere_is_refused_before_the_first_stage(misstep, wheel, tables, message):
    wheel(**tables)
    assert message in misstep(COMMAND, 2).stderr
    assert not Path("run").exists()


def test_a_folder_of_other_files_is_refused(misstep, wheel):
    wheel()
    assert "choose a new folder" in misstep("flywheel recipe.toml -o . --resume", 2).stderr
    assert "it is a file" in misstep("flywheel recipe.toml -o sums.jsonl", 2).stderr


@pytest.mark.parametrize(
    ("label", "asks"),
    [
        ({"method": "inject"}, False),
        ({"method": "consensus", "scorer": {"kind": "checks"}, "n": 2}, True),
        ({"method": "consensus", "scorer": [{"kind": "checks"}, GULLIBLE]}, False),
    ],
)
def test_the_policy_labels_only_where_the_method_needs_one(wheel, label, asks):
    job = built(wheel(label=label)).models.labeller(0, 0)
    assert job.made_by["method"] == label["method"]
    assert ('"policy"' in json.dumps(job.made_by)) == asks


def test_the_manual_has_every_key_and_its_recipe_is_read(tmp_path):
    for table in config.FlywheelTable, config.SearchTable, config.LabelTable:
        assert all(f"`{key}`" in MANUAL for key in settings_of(table))
    assert all(f"`{key}`" in MANUAL for key in config.MAY_CHANGE)
    path = tmp_path / "recipe.toml"
    path.write_text(re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1])
    assert FlywheelRecipe.read(path).flywheel.rounds == 3
    assert RLRecipe.read(path).table.updates == 200
