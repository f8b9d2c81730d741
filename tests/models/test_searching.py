"""Search with a neural reward model."""

import json
import random

import pytest

from misstep.data.runner.run import Run
from misstep.models.policies.function import FunctionPolicy
from misstep.models.policies.loader import OpenPolicy
from misstep.scorers.specs import load_scorer
from misstep.search.config import SearchOptions
from misstep.search.job import Searcher, search_files


@pytest.mark.parametrize("kind", ["qwen", "skywork", "shepherd", "rlhflow", "trl"])
def test_a_beam_scores_each_token_once(tiny, tmp_path, monkeypatch, kind):
    def policy(problem, steps):
        words = " ".join(random.choices(["eggs", "boxes", "of", "so", "12"], k=4))
        return rf"\boxed{{{words}}}" if len(steps) == 3 else words

    recipe = load_scorer([tiny(kind).spec("cache_mb=64")])
    engine, asked = recipe.scorer.model.backend.engine, []
    answer = engine.hidden_states
    monkeypatch.setattr(engine, "hidden_states", lambda batch: asked.extend(batch) or answer(batch))
    engine.tree.clear()
    before = engine.tokens_computed
    problems = tmp_path / "problems.jsonl"
    problems.write_text("".join(json.dumps({"problem": f"{n} eggs?"}) + "\n" for n in range(4)))
    job = Searcher(
        policy=OpenPolicy(FunctionPolicy(policy, "words"), {"policy": "words"}),
        scorer=recipe,
        options=SearchOptions(method="beam", n=8),
    )
    search_files(Run([problems]), job)
    distinct = {tuple(ids[: end + 1]) for ids, at in asked for end in range(max(at) + 1)}
    assert engine.tokens_computed - before == len(distinct)
    assert sum(len(ids) for ids, _ in asked) > 3 * len(distinct)
