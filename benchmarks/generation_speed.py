"""The speed of a local model beside stock `generate`, on the calls that beam search makes.

    python benchmarks/generation_speed.py [--model ID] [--problems N] [--width N] [--rounds N]

In each round every problem gets `--width` sampled next steps, after worked examples that all share,
and the longest is kept. Stock `generate` is given the same prompts as one padded batch, and runs
for as many tokens as Misstep's longest reply. Both are loaded and warmed up first. On a CPU the
clock is the process's CPU time, with one thread. Exits 1 if greedy replies differ in fp32.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from misstep.core.language import Prompt, derive_seed
from misstep.core.trace import Message
from misstep.models.hardware import choose_device, choose_dtype
from misstep.models.language import ModelOptions
from misstep.models.local import open_local

EXAMPLES, STEP_TOKENS, TEMPERATURE, TOP_P = 3, 32, 0.8, 0.95
SELLERS = ("Ada", "Bruno", "Chen", "Dara", "Emil", "Farah", "Gus", "Hana")


def worked(number: int) -> tuple[Message, Message]:
    random, name = Random(number), SELLERS[number % len(SELLERS)]
    boxes, each, sold = random.randint(3, 9), random.randint(11, 19), random.randint(10, 30)
    total, left = boxes * each, boxes * each - sold
    problem = (
        f"{name} brings {boxes} boxes to the market, and each box holds {each} pears. "
        f"By noon {name} has sold {sold} of the pears. How many pears are left?"
    )
    steps = (
        f"The boxes hold {boxes} * {each} = {total} pears.",
        f"After the sales there are {total} - {sold} = {left} pears.",
        f"The answer is {left}.",
    )
    return Message("user", problem), Message("assistant", "\n\n".join(steps))


class Stock:
    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype).to(device)
        self.tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.prompt_tokens = 0

    def write(self, prompts: list[Prompt], lengths: list[int], **sampling: object) -> list[str]:
        chats = [[{"role": m.role, "content": m.text} for m in p.messages] for p in prompts]
        texts = self.tokenizer.apply_chat_template(
            chats, tokenize=False, add_generation_prompt=True
        )
        texts = [text + prompt.prefill for text, prompt in zip(texts, prompts, strict=True)]
        inputs = self.tokenizer(texts, padding=True, add_special_tokens=False, return_tensors="pt")
        self.prompt_tokens += int(inputs.attention_mask.sum())
        ids = self.model.generate(
            **inputs.to(self.model.device),
            max_new_tokens=max(lengths),
            repetition_penalty=1.0,
            **sampling,
        )[:, inputs.input_ids.shape[1] :]
        rows = [row[:length] for row, length in zip(ids, lengths, strict=True)]
        return self.tokenizer.batch_decode(rows, skip_special_tokens=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device")
    parser.add_argument("--dtype")
    parser.add_argument("--problems", type=int, default=2)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    device = choose_device(arguments.device)
    dtype = choose_dtype(device, arguments.dtype)
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    torch.set_num_threads(1)

    options = ModelOptions(device=arguments.device, dtype=arguments.dtype)
    ours, stock = (
        open_local(arguments.model, options, Path())[0],
        Stock(arguments.model, device, dtype),
    )
    greedy = [Prompt(messages=worked(-n)[:1], max_tokens=12) for n in (1, 2, 3)]
    replies = ours.complete(greedy)
    expected = stock.write(greedy, [reply.tokens for reply in replies], do_sample=False)
    agree = [reply.text for reply in replies] == expected

    examples = tuple(turn for number in range(EXAMPLES) for turn in worked(number))
    step = Prompt(
        messages=(), max_tokens=STEP_TOKENS, temperature=TEMPERATURE, top_p=TOP_P, stop=("\n\n",)
    )
    beams = [
        replace(step, messages=(*examples, worked(EXAMPLES + number)[0]))
        for number in range(arguments.problems)
    ]
    our_time = stock_time = 0.0
    computed = written = stock.prompt_tokens = 0
    for round_ in range(arguments.rounds):
        prompts = [
            replace(beam, seed=derive_seed(round_, number, sample))
            for number, beam in enumerate(beams)
            for sample in range(arguments.width)
        ]
        start = clock()
        replies = ours.complete(prompts)
        middle = clock()
        lengths = [reply.tokens for reply in replies]
        sampling = {"temperature": TEMPERATURE, "top_p": TOP_P, "top_k": 0}
        stock.write(prompts, lengths, do_sample=True, min_new_tokens=max(lengths), **sampling)
        our_time, stock_time = our_time + middle - start, stock_time + clock() - middle
        computed += sum(reply.prompt_tokens for reply in replies)
        written += sum(lengths)
        for number, beam in enumerate(beams):
            own = replies[number * arguments.width : (number + 1) * arguments.width]
            kept = max((reply.text for reply in own), key=len)
            beams[number] = replace(beam, prefill=f"{beam.prefill}{kept}\n\n")

    print(f"{arguments.model} on {device} in {dtype}: {written:,} tokens written")
    print(f"stock    {stock_time:6.1f} s, {stock.prompt_tokens:,} prompt tokens computed")
    print(f"Misstep  {our_time:6.1f} s, {computed:,} prompt tokens computed")
    print(f"{stock_time / our_time:.1f} times as fast; greedy replies equal: {agree}")
    return int(dtype == torch.float32 and not agree)


if __name__ == "__main__":
    sys.exit(main())
