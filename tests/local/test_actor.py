"""The model of `misstep rl` in each layout: it must train the probabilities that it sampled by."""

import json
import shutil

import pytest
import torch

from misstep import MisstepError, Trace, rl
from misstep.core.trace import Example
from misstep.credit.responses import Response, score_responses
from misstep.models.checkpoint import Checkpoint
from misstep.training.rl.actor import Actor
from misstep.training.rl.config import RLTable
from misstep.training.rl.job import UNSCORED

PROMPTS = [[5, 6, 7], list(range(10, 32)), [9] * 9, [8, 7, 6]]


def actor_of(folder, **settings):
    usual = {"model": "m", "problems": "p", "max_tokens": 6, "dtype": "float32", "device": "cpu"}
    return Actor(Checkpoint(folder, "m"), RLTable(**usual | settings))


@pytest.mark.parametrize("name", ["llama", "mistral:window", "falcon", "mamba", "lfm2"])
def test_uneven_prompts_are_sampled_and_trained_as_each_would_be_alone(tiny, name):
    actor = actor_of(tiny(name).folder, temperature=0.7)
    drawn, choose = {}, actor._choose

    def choosing(logits, generator):
        tokens = choose(logits, generator)
        for token, row in zip(tokens[:, 0].tolist(), (logits / 0.7).log_softmax(-1), strict=True):
            drawn.setdefault(token, []).append(row)
        return tokens

    actor._choose = choosing
    samples = actor.sample(PROMPTS, 0)
    assert [one.prompt for one in samples] == PROMPTS
    for one, trained in zip(samples, actor.token_stats(samples).logprobs, strict=True):
        logits = tiny(name).model(torch.tensor([[*one.prompt, *one.tokens]])).logits
        alone = (logits[0, len(one.prompt) - 1 : -1] / 0.7).log_softmax(-1)
        for token, row, own in zip(one.tokens, alone, trained, strict=False):
            assert any(row.allclose(other, atol=1e-3) for other in drawn[token])
            assert own.item() == pytest.approx(row[token].item(), abs=1e-3)


def test_a_length_at_which_positions_would_be_encoded_anew_is_refused(tiny, tmp_path):
    shutil.copytree(tiny("phi3").folder, tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    limit = {"original_max_position_embeddings": 100}
    factors = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    config |= limit | {"rope_parameters": config["rope_parameters"] | factors | limit}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert actor_of(tmp_path, system="").prompt(Trace("a", ()))
    with pytest.raises(MisstepError, match="do not fit in the 100 that"):
        actor_of(tmp_path, system="", max_tokens=100).prompt(Trace("a", ()))


@pytest.mark.parametrize("reply", ["2 + 2 = 4\n\nSo 4", "Ask the User: 4", ""])
def test_a_base_models_turn_ends_where_it_writes_the_next(tiny, reply):
    made = tiny(template=False)
    actor = actor_of(made.folder, max_tokens=40)
    ending = made.tokenizer.encode(f"{reply}\n\nUser:".lstrip())
    wanted = iter(ending + made.tokenizer.encode(" 5 + 5 = 11"))
    actor._choose = lambda *_: torch.tensor([[next(wanted)]])
    [sample] = actor.sample([actor.prompt(Trace("p", ()))], 0)
    assert (sample.tokens, sample.cut_off) == (ending, False)
    response = Response(example=Example(Trace("p", ())), token_ids=sample.tokens)
    [judged] = score_responses([response], UNSCORED, actor.tokenizer.decode)
    steps, tokens = judged.rollout.scored.steps, judged.rollout.tokens
    assert "\n\n".join(step.text for step in steps) == made.tokenizer.decode(tokens.spelt) == reply
    assert judged.token_steps[-1] == max(len(steps) - 1, 0)


@pytest.mark.parametrize(("name", "template"), [("mamba", True), ("llama", False)])
def test_a_run_saves_a_model_that_keeps_its_generation_config(tiny, tmp_path, name, template):
    shutil.copytree(tiny(name, template=template).folder, tmp_path / "start")
    theirs = '{"do_sample": false, "temperature": 0.9}'  # transformers refuses to save this
    (tmp_path / "start/generation_config.json").write_text(theirs)
    (tmp_path / "p.jsonl").write_text('{"problem": "a"}\n{"problem": "a longer one"}\n')
    (tmp_path / "r.toml").write_text(
        'format_version = 1\ncredit.rewards = ["random"]\n[rl]\nmodel = "start"\nsystem = ""\n'
        'problems = "p.jsonl"\nupdates = 1\nproblems_per_update = 2\ngroup_size = 4\nbranches = 1\n'
        'max_tokens = 3\nalgorithm = "ppo"\nlearning_rate = 0.01\ndtype = "float32"\n'
    )
    [entry] = rl(tmp_path / "r.toml", output=tmp_path / "run").log
    assert entry["gradient_norm"] > 0 and entry["kl"] == pytest.approx(0, abs=1e-6)
    assert (tmp_path / "run/model/generation_config.json").read_text() == theirs
    before, after = (actor_of(tmp_path / folder).model for folder in ("start", "run/model"))
    assert not before.lm_head.weight.equal(after.lm_head.weight)
