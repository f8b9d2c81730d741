"""What every scorer must do. A new kind of scorer adds a line to `SPECS`."""

import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from misstep import Meaning, Scorer, Step, Trace, Verdict
from misstep.app.server.app import about, read_traces
from misstep.core.contract import checked_verdicts
from misstep.core.trace import Reference
from misstep.data.records import ReadOptions
from misstep.scorers.jobs.score import ScoringJob
from misstep.scorers.kinds import KINDS
from misstep.scorers.specs import load_scorer

SPECS = {
    "checks": ["checks"],
    "circularity": ["circularity"],
    "coherence": ["coherence"],
    "column": ["column:reward"],
    "combine": ["combine.toml"],
    "contradiction": ["contradiction,model=model,dtype=float32"],
    "efficiency": ["efficiency"],
    "file": ["file:scores.jsonl"],
    "gold": ["gold"],
    "hops": ["hops,model=model,dtype=float32"],
    "http": ["{url}"],
    "judge": ["judge:m,url={url}"],
    "prm": ["prm:model,dtype=float32"],
    "py": ["py:own:by_length"],
    "py class": ["py:own:ByLength"],
    "redundancy": ["redundancy"],
    "results": ["results"],
    "rollouts": ["rollouts:py:own:finish,n=2,max_steps=1"],
    "rubric": ["rubric:rubric.toml"],
    "rules": ["rules:rules.toml"],
    "veto": ["file:scores.jsonl", "checks"],
    "ensemble": ["ensemble.toml"],
    "calibrated": ["calibrated.toml"],
    "escalate": ["escalate.toml"],
    "recipe": ["recipe.toml"],
}
SOLUTIONS = [
    ["14 × 6 = 86", "86 + 1 = 87", "Wait, 14 × 6 = 84."],
    ["Let us think.", "$2 + 2 = 4$"],
    ["", " ", "\x00\x1b[2J 数学 \U0001f600 \\frac{"],
    ["9^9^9^9 = 1", "(" * 10_000],
    [],
]
GOLD = Reference("85", steps=("14 × 6 = 84", "84 + 1 = 85"))
TRACES = [
    Trace("p", tuple(map(Step, steps)), id=i, reference=GOLD) for i, steps in enumerate(SOLUTIONS)
]
MODULE = """
import misstep

def by_length(problem, steps):
    return [1 / len(step) if step else None for step in steps]

def finish(problem, steps):
    return "#### 87" if "14 × 6 = 86" in steps else "#### 85"

class ByLength:
    info = misstep.ScorerInfo("by length")

    def score(self, traces):
        return [[misstep.Verdict(1 / (1 + len(s.text))) for s in t.steps] for t in traces]
"""
RECIPE = """
format_version = 1
[scorer]
kind = "veto"
scorer = { kind = "py", module = "own", name = "by_length" }
"""
RULES = """
format_version = 1
rules = [{ name = "no-doubt", kind = "forbidden-text", phrases = ["wait"] }]
"""
ENSEMBLE = """
format_version = 1
[scorer]
kind = "ensemble"
parts = [{ scorer = { kind = "checks" } }, { weight = 2, scorer = { kind = "efficiency" } }]
"""
NEURAL = ("prm:", "circularity", "coherence", "contradiction", "hops", "redundancy")


def save_classifier(folder, kind, **settings):
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import torch
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    vocab = {byte: index for index, byte in enumerate(sorted(ByteLevel.alphabet()))}
    transformers.GPT2Tokenizer(vocab=vocab, merges=[], pad_token="<|endoftext|>").save_pretrained(
        folder
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=257, num_hidden_layers=1, **sizes, **settings)
    torch.manual_seed(0)
    getattr(transformers, f"LlamaFor{kind}Classification")(config).save_pretrained(folder)


def same_as(scorer, results):
    """Exactly, but for a neural model, whose sums are rounded in an order that the batch sets."""
    if not scorer.info.name.startswith(NEURAL):
        return results
    return [
        [replace(v, score=v.score and pytest.approx(v.score, abs=1e-5)) for v in result]
        for result in results
    ]


@pytest.fixture(params=SPECS)
def loaded(request, folder, language_server):
    rows = [{"id": t.id, "scores": [0.75] * (len(t.steps) // 2)} for t in TRACES]
    (folder / "scores.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "own.py").write_text(MODULE)
    (folder / "recipe.toml").write_text(RECIPE)
    (folder / "combine.toml").write_text(
        RECIPE.replace('"veto"\nscorer', '"combine"\nhow = "sum"\noutcome')
    )
    (folder / "rubric.toml").write_text("format_version = 1\nitems = [{pattern = '='}]")
    (folder / "rules.toml").write_text(RULES)
    (folder / "ensemble.toml").write_text(ENSEMBLE)
    (folder / "calibrated.toml").write_text(
        RECIPE.replace('"veto"', '"calibrated"\nmethod = "temperature"\ntemperature = 2')
    )
    (folder / "escalate.toml").write_text(
        RECIPE.replace('"veto"\nscorer', '"escalate"\ncheap = {kind = "checks"}\ncostly')
    )
    if request.param == "prm":
        save_classifier(folder / "model", "Token")
    if request.param in ("contradiction", "hops"):
        labels = dict(enumerate(["contradiction", "neutral", "entailment"]))
        save_classifier(folder / "model", "Sequence", id2label=labels, pad_token_id=256)
    language_server.reply = lambda body: f"Score: 0.{len(body['messages'][0]['content'])}"
    checks = ScoringJob(load_scorer())
    language_server.routes["/v1/scorer"] = lambda _: about(load_scorer())
    language_server.routes["/v1/score"] = lambda body: {
        "results": checks.process(read_traces(body["traces"], ReadOptions()))
    }
    specs = [spec.format(url=language_server.url) for spec in SPECS[request.param]]
    return load_scorer(specs)


@pytest.fixture
def scorer(loaded):
    return loaded.scorer


@pytest.fixture
def traces(loaded):
    return [loaded.scorer.with_cells(trace, {"reward": 0.75}) for trace in TRACES]


def test_every_kind_is_held_to_the_contract():
    assert set(KINDS) <= set(SPECS)


def test_declares_itself(scorer):
    assert isinstance(scorer, Scorer)
    assert scorer.info.name
    assert scorer.info.meaning in Meaning
    assert scorer.info.range[0] < scorer.info.range[1]


def test_gives_a_valid_verdict_for_every_step(scorer, traces):
    results = scorer.score(traces)
    assert [len(result) for result in results] == [len(steps) for steps in SOLUTIONS]
    assert all(isinstance(verdict, Verdict) for result in results for verdict in result)
    assert checked_verdicts(scorer, traces) == same_as(scorer, [list(r) for r in results])


def test_takes_an_empty_batch(scorer):
    assert list(scorer.score([])) == []


def test_batching_order_and_threads_change_nothing(scorer, traces):
    together = same_as(scorer, list(scorer.score(traces)))
    assert list(scorer.score(traces[::-1])) == together[::-1]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda trace: scorer.score([trace])[0], traces)) == together


def test_a_pickled_copy_is_the_same_scorer(loaded, traces):
    loaded = loaded.with_settings(aggregate="mean", threshold=0.25)
    copy = pickle.loads(pickle.dumps(loaded))
    assert copy.settings() == loaded.settings()
    assert list(copy.scorer.score(traces[:2])) == same_as(
        loaded.scorer, list(loaded.scorer.score(traces[:2]))
    )
