"""A completion that is cut off in its thinking earns nothing for its draft, on every route."""

from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from misstep.app.server.openrlhf import parted
from misstep.core.text.splitting import split_steps
from misstep.core.trace import Trace
from misstep.data.answers.extraction import trace_answer
from misstep.integrations.messages import read_completions
from misstep.integrations.trl import StepGRPOTrainer, reward_function
from misstep.integrations.verl import compute_score

CHAT = [{"role": "user", "content": "How many days have 9 weeks?"}]
ATTEMPTS = [
    ("Maybe \\boxed{56}.", "It is 63."),
    ("Maybe \\boxed{63}.", "It is 56."),
    ("Surely \\boxed{63}.", None),
]


@pytest.fixture
def outcomes(family, tokenizer, model, tmp_path):
    """Gives the first reward function's values for `ATTEMPTS`, from a real trainer's batch."""
    texts = [family.writes(*attempt) for attempt in ATTEMPTS]
    written = [tokenizer.encode(text, add_special_tokens=False) for text in texts]
    written = [[*ids, tokenizer.eos_token_id] for ids in written]
    width = max(map(len, written))
    rows = torch.tensor([ids + [tokenizer.pad_token_id] * (width - len(ids)) for ids in written])
    model.generate = lambda input_ids, **_: torch.cat([input_ids, rows], dim=1)
    config = GRPOConfig(
        str(tmp_path),
        num_generations=3,
        per_device_train_batch_size=3,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        report_to="none",
    )

    def run(trainer_class, rewards):
        data = Dataset.from_list([{"prompt": CHAT, "answer": "63"}])
        trainer = trainer_class(model, rewards, config, data, processing_class=tokenizer)
        model.train()
        trainer._generate_and_score_completions([data[0]] * 3)
        return list(next(iter(trainer._logs["rewards"].values())))

    return run


def test_trls_reward_function(outcomes):
    assert outcomes(GRPOTrainer, reward_function()) == [1, 0, 0]


def test_a_prompt_with_earlier_tool_calls(family, tokenizer):
    call = {"type": "function", "function": {"name": "days", "arguments": {"weeks": 1}}}
    earlier = [
        {"role": "user", "content": "How many days has a week?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "7"},
        {"role": "assistant", "content": "Seven."},
    ]
    trainer = SimpleNamespace(
        _tokenizer=tokenizer, chat_template=family.template, chat_template_kwargs={}
    )
    written = family.writes("Surely \\boxed{63}.")
    ids = tokenizer.encode(written, add_special_tokens=False)
    [text] = read_completions([earlier + CHAT], [written], [ids], trainer)
    assert text == ("" if family.opening else "<think>") + written


def test_the_step_trainer(outcomes):
    assert outcomes(StepGRPOTrainer, None) == [1, 0, 0]


@pytest.mark.parametrize("is_rendered", [True, False])
def test_openrlhfs_query(family, is_rendered):
    prompt, answers = family.render(CHAT), []
    for attempt in ATTEMPTS:
        problem, response = parted(prompt + family.writes(*attempt), prompt * is_rendered)
        assert problem == CHAT[0]["content"]
        answers.append(trace_answer(Trace(problem, tuple(split_steps(response)))))
    assert answers == ["63", "56", None]


def test_verls_reward_function_is_told():
    def score(text):
        return compute_score("sums", text, "63", opens_thinking=True)["score"]

    assert [score("Is it 56?</think>It is 63."), score("Surely \\boxed{63}.")] == [1, 0]
