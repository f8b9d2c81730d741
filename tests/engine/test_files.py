"""Commands hand a scorer a few rows at a time, and a file's prefixes are still computed once."""

import json
import random

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForTokenClassification, PreTrainedTokenizerFast

import misstep
from misstep.data.runner.run import Run
from misstep.models.prm.declaration import Declaration, write_declaration
from misstep.scorers.jobs.score import score_files
from misstep.scorers.specs import load_scorer

WORDS = [f"w{number}" for number in range(48)]


@pytest.fixture
def recipe(tiny, tmp_path):
    words = Tokenizer(models.WordLevel({w: i for i, w in enumerate(["?", ";", *WORDS])}, "?"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    folder = tmp_path / "model"
    PreTrainedTokenizerFast(tokenizer_object=words, unk_token="?").save_pretrained(folder)
    config = tiny("llama").config
    torch.manual_seed(0)
    model = AutoModelForTokenClassification.from_config(config.from_dict(config.to_dict()))
    model.save_pretrained(folder)
    write_declaration(folder, Declaration(layout="misstep", readout="softmax", separator=";"))
    return load_scorer([f"prm:{folder}"])


def score(file, recipe):
    score_files(Run([file], out=file.with_name("out.jsonl")), recipe)


def evaluate(file, recipe):
    misstep.evaluate(file, scorer=recipe)


@pytest.mark.parametrize(("command", "shuffled"), [(score, False), (score, True), (evaluate, True)])
def test_a_file_of_beam_search_traces_shares_fully(command, shuffled, recipe, tmp_path):
    rng = random.Random(0)
    problem, survivor, rows = " ".join(rng.choices(WORDS, k=149)), [], []
    for _ in range(8):
        steps = [" ".join([first, *rng.choices(WORDS, k=38)]) for first in WORDS[:16]]
        rows += [{"problem": problem, "steps": [*survivor, step], "label": -1} for step in steps]
        survivor.append(rng.choice(steps))
    if shuffled:
        rng.shuffle(rows)
    file = tmp_path / "beam.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    command(file, recipe)
    assert recipe.scorer.model.backend.engine.tokens_computed == 150 + 128 * 40
