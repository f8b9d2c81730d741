"""Each objective learns, and what it learnt is what scoring and stock transformers then read."""

import json
import math
from pathlib import Path

import pytest
import torch
import transformers

from misstep.training.prm.network import implicit_reward, log_odds, summed_loss

STEP_OBJECTIVES = ["hard", "soft", "regression", "step-pairs"]


def mean_loss(values, targets, squared=False):
    targets = torch.tensor(targets)
    return float(summed_loss(values, targets, torch.ones(len(targets)), squared=squared)) / len(
        targets
    )


def test_worked_cross_entropies():
    chances = torch.tensor([0.9, 0.6, 0.2])
    two_classes = log_odds(torch.stack([1 - chances, chances], -1).log())
    assert mean_loss(two_classes, [1.0, 1.0, 0.0]) == pytest.approx(0.2798, abs=1e-4)
    assert mean_loss(two_classes, [0.75, 0.25, 0.0]) == pytest.approx(0.5642, abs=1e-4)


def test_worked_squared_error():
    values = torch.tensor([0.9, 0.6, 0.2]).logit()
    assert mean_loss(values, [0.75, 0.25, 0.0], squared=True) == pytest.approx(0.185 / 3)


def test_worked_implicit_reward():
    rewards = implicit_reward(torch.tensor([1.0, -2, -4, 5]), torch.full((4,), -1.0), 0.05)
    assert rewards.tolist() == pytest.approx([0.1, -0.05, -0.15, 0.3])
    assert mean_loss(rewards.sum()[None], [1.0]) == pytest.approx(0.5981, abs=1e-4)


def test_no_target_gives_no_nan():
    values = torch.zeros(0, requires_grad=True)
    assert summed_loss(values, torch.zeros(0), torch.zeros(0), squared=False) == 0


def test_fp16_logits_cannot_overflow_the_loss():
    logits = torch.tensor([[60_000, -60_000]] * 4, dtype=torch.float16)
    assert mean_loss(log_odds(logits), [1.0] * 4) == 120_000


@pytest.mark.parametrize(
    ("base", "objective", "flags"),
    [
        *(("llama", name, "") for name in [*STEP_OBJECTIVES, "trace-pairs", "outcome", "implicit"]),
        ("llama", "hard", "--lora 4 --freeze-layers 1 --gradient-checkpointing"),
        ("llama", "hard", "--dtype bf16 --balance both"),
        ("llama", "implicit", "--lora 4"),
        ("gpt2", "hard", "--lora 4"),
        ("gpt2", "outcome", ""),
        ("bert", "hard", "--lr 0.004 --max-steps 50 --balance weights"),
        ("bert", "trace-pairs", "--lora 4"),
    ],
)
def test_it_learns_and_loads(train, scores, misstep, base, objective, flags):
    train(f"--objective {objective} --max-steps 25 --batch-size 8 {flags}", base=base)
    last = [trace[-1] for trace in scores()]
    assert all(clean > flawed for clean, flawed in zip(last[::2], last[1::2], strict=True))
    architecture = json.loads(Path("out/config.json").read_text())["architectures"][0]
    _, report = getattr(transformers, architecture).from_pretrained("out", output_loading_info=True)
    assert not any(report.values())
    evaluation = json.loads(misstep("evaluate in.jsonl --scorer prm:out --json").stdout)
    assert evaluation["files"]


@pytest.mark.parametrize(
    ("base", "objective", "flags"),
    [
        ("llama", "hard", "--lora 2"),
        ("llama", "regression", ""),
        ("llama", "trace-pairs", ""),
        ("llama", "implicit", ""),
        ("gpt2", "implicit", "--lora 2 --beta 0.5"),
        ("gpt2", "outcome", ""),
        ("bert", "soft", ""),
        ("bert", "step-pairs", ""),
    ],
)
def test_the_validation_loss_follows_from_the_saved_models_scores(
    train, write, rows, scores, summary, base, objective, flags
):
    # The tokenizer knows neither name, so the held-out problem reads just like the other.
    write([row | {"prompt": name} for name in ("one", "other") for row in rows[4:6]])
    train(f"--objective {objective} --max-steps 6 --lr 0.01 {flags}", base=base)
    clean, flawed = scores()[:2]
    if objective == "implicit":
        clean, flawed = ([1 / (1 + math.exp(-s)) for s in trace] for trace in (clean, flawed))
    right = [clean[-1], 1 - flawed[-1]]
    if objective.endswith("pairs"):
        odds = clean[-1] / (1 - clean[-1]) * (1 - flawed[-1]) / flawed[-1]
        right = [odds / (1 + odds)]
    elif objective in STEP_OBJECTIVES:
        right += clean[:-1] + flawed[:-1]
    losses = [(1 - p) ** 2 if objective == "regression" else -math.log(p) for p in right]
    assert summary()["scores"]["loss"] == pytest.approx(sum(losses) / len(losses), abs=1e-4)


def test_stock_transformers_gives_the_same_scores(train, scores, rows):
    train("--max-steps 10")
    model = transformers.AutoModelForTokenClassification.from_pretrained("out")
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    text = "<s>" + "".join(f"{part}\n" for part in [rows[5]["prompt"], *rows[5]["completions"]])
    ids = tokenizer(text, return_tensors="pt").input_ids
    good = model(ids).logits.softmax(-1)[ids == tokenizer.convert_tokens_to_ids("\n")][1:, 1]
    assert scores()[5] == pytest.approx(good.tolist(), abs=1e-4)


@pytest.mark.parametrize("flags", ["", "--objective regression"])
def test_soft_labels_are_not_rounded(train, write, scores, flags):
    write([{"problem": "sum", "steps": ["maybe", "oops"], "labels": [0.7, 0.3]}])
    train(f"--max-steps 50 --lr 0.01 {flags}")
    assert scores()[0] == pytest.approx([0.7, 0.3], abs=0.03)


def test_an_encoders_score_ignores_later_steps(train, write, scores):
    train(base="bert")
    write([{"problem": "sum", "steps": ["add 1", last]} for last in ("so fine", "oops")], "b.jsonl")
    one, other = scores("b.jsonl")
    assert one[0] == other[0] and one[1] != other[1]


def test_an_encoder_is_no_implicit_prm(train):
    assert "needs a causal" in train("--objective implicit", 2, base="bert").stderr


def test_frozen_layers_stay_as_they_were(train, weights, bases):
    train("--freeze-layers 1")
    before, after = weights(bases / "llama"), weights()
    changed = {k for k in before.keys() & after.keys() if not torch.equal(before[k], after[k])}
    assert "model.layers.1.mlp.up_proj.weight" in changed
    assert not any("embed" in name or "layers.0" in name for name in changed)


def test_a_model_that_overflows_fp16_still_learns(train, bases, log, folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(bases / "llama")
    model.model.layers[0].mlp.up_proj.weight.data *= 1e7
    model.save_pretrained("loud")
    transformers.AutoTokenizer.from_pretrained(bases / "llama").save_pretrained("loud")
    assert not model.half()(torch.tensor([[5, 6]])).logits.isfinite().all()
    train("--dtype fp16 --max-steps 4", base=folder / "loud")
    train("--max-steps 4", base=folder / "loud", out="exact")
    assert [e["loss"] for e in log()] == pytest.approx([e["loss"] for e in log("exact")], abs=1e-4)


def test_fp16_follows_fp32(train, log):
    train("--dtype fp16 --max-steps 4")
    train("--max-steps 4", out="exact")
    assert [e["loss"] for e in log()] == pytest.approx([e["loss"] for e in log("exact")], abs=5e-3)
