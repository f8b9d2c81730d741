"""GRPO in TRL, with a penalty on the tokens of each step that the checks refute.

    pip install '.[trl]'
    python examples/trl_grpo.py --steps 2

It shows the wiring, on made-up problems. Its settings are not tuned.
"""

import argparse
import random

from datasets import Dataset
from trl import GRPOConfig

from misstep.integrations.trl import StepGRPOTrainer


def problem(rng):
    boxes, each, lost = rng.randint(11, 19), rng.randint(3, 9), rng.randint(5, 30)
    question = (
        f"A shop has {boxes} boxes of {each} pens and sells {lost} pens. How many are left? "
        "Write one equation on each line, then the answer."
    )
    return {"prompt": [{"role": "user", "content": question}], "answer": boxes * each - lost}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--tokens", type=int, default=96, help="the most in a completion")
    parser.add_argument("--output", default="out/trl-grpo")
    flags = parser.parse_args()

    rng = random.Random(0)
    trainer = StepGRPOTrainer(
        flags.model,
        args=GRPOConfig(
            flags.output,
            max_steps=flags.steps,
            max_completion_length=flags.tokens,
            num_generations=4,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            learning_rate=1e-5,
            logging_steps=1,
            bf16=False,
            save_strategy="no",
            report_to="none",
        ),
        train_dataset=Dataset.from_list([problem(rng) for _ in range(200)]),
        scorer="checks",
    )
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
