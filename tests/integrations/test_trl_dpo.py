"""What `misstep pairs` writes, through real steps of TRL's DPO."""

import json
import math

import datasets
import pytest
from trl import DPOConfig, DPOTrainer
from typer.testing import CliRunner

from misstep.app.cli.app import make_app
from misstep.integrations.trl import StepDPOTrainer

PROBLEM, OPEN = "How many pens are in 14 boxes of 6?", "Multiply.\n\n"
GOOD, SLIP = "14 × 6 = 84", "14 × 6 = 86"
RIGHT, WRONG = f"{OPEN}{GOOD}\n\nThe answer is 84.", f"{OPEN}{SLIP}\n\nThe answer is 86."
PROMPTS = {
    "text": f"{PROBLEM}\n\n",
    "chat": f"<|im_start|>user\n{PROBLEM}<|im_end|>\n<|im_start|>assistant\n",
}
ENDS = {"text": "<|im_end|>", "chat": "<|im_end|>\n"}


def run(*command):
    result = CliRunner().invoke(make_app(), list(map(str, command)))
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    rows = [{"problem": PROBLEM, "solution": text, "answer": "84"} for text in (RIGHT, WRONG)]
    (folder / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run("score", folder / "in.jsonl", "-o", folder / "scored.jsonl")
    return folder / "scored.jsonl"


@pytest.fixture
def trainer_on(scored, tmp_path, model, tokenizer, quiet):
    def trainer_on(kind, level, layout, extension="jsonl"):
        out = tmp_path / f"pairs.{extension}"
        run("pairs", scored, "--level", level, "--format", layout, "-o", out)
        read = datasets.Dataset.from_json if extension == "jsonl" else datasets.Dataset.from_parquet
        model.save_pretrained(tmp_path / "model")
        return kind(
            str(tmp_path / "model"),
            args=DPOConfig(**quiet, max_steps=3, learning_rate=0.01),
            train_dataset=read(str(out), cache_dir=str(tmp_path / "cache")),
            processing_class=tokenizer,
        )

    return trainer_on


def sides(trainer):
    [row] = trainer.train_dataset
    decode = trainer.processing_class.decode
    return [decode(row["prompt_ids"] + row[side]) for side in ("chosen_ids", "rejected_ids")]


def assert_learns(trainer):
    trainer.train()
    first, _, last = trainer.state.log_history[:3]
    assert first["loss"] == pytest.approx(math.log(2), abs=1e-4)
    assert last["loss"] < first["loss"]
    assert last["rewards/chosen"] > last["rewards/rejected"]


@pytest.mark.parametrize(("layout", "extension"), [("text", "jsonl"), ("chat", "parquet")])
def test_trace_pairs_train_whole_in_trls_own_trainer(trainer_on, layout, extension):
    trainer = trainer_on(DPOTrainer, "trace", layout, extension)
    assert sides(trainer) == [PROMPTS[layout] + text + ENDS[layout] for text in (RIGHT, WRONG)]
    assert_learns(trainer)


@pytest.mark.parametrize("layout", ["text", "chat"])
def test_step_pairs_train_with_no_end_token(trainer_on, layout):
    expected = [PROMPTS[layout] + OPEN + step for step in (GOOD, SLIP)]
    closed = sides(trainer_on(DPOTrainer, "step", layout))
    assert closed == [text + ENDS[layout] for text in expected]
    trainer = trainer_on(StepDPOTrainer, "step", layout)
    assert sides(trainer) == expected
    assert_learns(trainer)
