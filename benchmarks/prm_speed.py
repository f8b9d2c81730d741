"""The speed of a `prm:` scorer beside stock transformers, and the equality of their scores.

    python benchmarks/prm_speed.py DATA [--model ID] [--device NAME] [--random [1.5b|7b]]

DATA holds `processbench/*.json`, or is that folder. The model gets a random two-class head, which
changes no timing. Both sides are loaded and warmed up before the clock starts, and Misstep starts
each workload with an empty cache. Its time includes tokenizing, and for a file reading and writing;
the stock side is handed token ids. Exits 1 if a target is missed.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import transformers
from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

import misstep
from misstep.core.trace import Step, Trace
from misstep.models.hardware import choose_device, choose_dtype, release_memory
from misstep.models.prm.declaration import Declaration, layout_for, write_declaration
from misstep.models.prm.layouts import Encoded, Layout
from misstep.scorers.specs import load_scorer

PROBLEM_TOKENS, ROUNDS, CANDIDATES, STEP_TOKENS = 150, 8, 16, 40
STOCK_BATCH = 8
BEAM_TARGET, UNRELATED_TARGET, FP32_TARGET, TOLERANCE = 6.0, 1.3, 3.0, 1e-4
SHAPE_KEYS = ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
QWEN_SHAPES = {"1.5b": (1536, 8960, 12, 2), "7b": (3584, 18944, 28, 4)}

Scores = list[list[float]]


def save_model(folder: Path, name: str, shape: str | None, device: torch.device) -> Layout:
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(name)
    if shape is None:
        model = AutoModelForTokenClassification.from_pretrained(name, num_labels=2)
    else:
        if shape == "same":
            config = AutoConfig.from_pretrained(name, num_labels=2)
        else:
            sizes = dict(zip(SHAPE_KEYS, QWEN_SHAPES[shape], strict=True))
            config = AutoConfig.for_model(
                "qwen2", vocab_size=len(tokenizer), num_hidden_layers=28, num_labels=2, **sizes
            )
        with device:
            model = AutoModelForTokenClassification.from_config(config, dtype=torch.bfloat16)
    declaration = Declaration(layout="misstep", readout="softmax")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_declaration(folder, declaration)
    return layout_for(declaration, AutoTokenizer.from_pretrained(folder))  # as the scorer sees it


def beam_rounds(layout: Layout, seed: int) -> list[list[Trace]]:
    """Texts of one-token words, so that the sizes are exact. Candidates differ from the start."""
    rng, plain = random.Random(seed), layout.vocabulary.plain
    texts = (layout.vocabulary.tokenizer.decode([id_]) for id_ in range(1000, 6000))
    words = sorted({f" {text.strip()}" for text in texts if text.strip().isalpha()})
    words = [word for word in words if word.isascii() and len(plain(word)) == 1]
    blank = layout.encode(Trace("", (Step(""),)))
    around_problem, after_step = blank.starts[0], len(blank.ids) - blank.starts[0]
    survivor, rounds = Trace("".join(rng.sample(words, PROBLEM_TOKENS - around_problem)), ()), []
    for _ in range(ROUNDS):
        steps = [
            Step(first + "".join(rng.sample(words, STEP_TOKENS - after_step - 1)))
            for first in rng.sample(words, CANDIDATES)
        ]
        rounds.append([Trace(survivor.problem, (*survivor.steps, step)) for step in steps])
        survivor = rng.choice(rounds[-1])
    if len(layout.encode(survivor).ids) != PROBLEM_TOKENS + ROUNDS * STEP_TOKENS:
        sys.exit("this tokenizer does not keep words apart, so the beam's sizes would be wrong")
    return rounds


def processbench_batches(data: Path) -> list[list[Trace]]:
    folder = data / "processbench" if (data / "processbench").is_dir() else data
    batches = []
    for file in sorted(folder.glob("*.json")):
        rows = json.loads(file.read_bytes())
        traces = [Trace(row["problem"], tuple(map(Step, row["steps"]))) for row in rows]
        batches += [traces[i : i + STOCK_BATCH] for i in range(0, len(traces), STOCK_BATCH)]
    if not batches:
        sys.exit(f"no ProcessBench .json files in {folder}")
    return batches


def padded_tokens(batches: Sequence[Sequence[Encoded]]) -> int:
    return sum(len(batch) * max(len(one.ids) for one in batch) for batch in batches)


def padding_ratio(batches: Sequence[Sequence[Encoded]]) -> float:
    return padded_tokens(batches) / sum(len(one.ids) for batch in batches for one in batch)


class Stock:
    """One pass a batch, with fused attention, no gradients and no key-value cache to fill."""

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.model = AutoModelForTokenClassification.from_pretrained(folder, dtype=dtype).to(device)

    @torch.inference_mode()
    def score(self, batches: Sequence[Sequence[Encoded]]) -> Scores:
        scores = []
        for batch in batches:
            ids = torch.zeros(len(batch), max(len(one.ids) for one in batch), dtype=torch.long)
            mask = torch.zeros_like(ids)
            for row, one in enumerate(batch):
                ids[row, : len(one.ids)], mask[row, : len(one.ids)] = torch.tensor(one.ids), 1
            ids, mask = ids.to(self.model.device), mask.to(self.model.device)
            logits = self.model(input_ids=ids, attention_mask=mask, use_cache=False).logits
            good = logits.float().softmax(-1)[..., 1].cpu()
            scores += [good[row, list(one.positions)].tolist() for row, one in enumerate(batch)]
        return scores


class Ours:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.recipe = load_scorer([f"prm:{folder},device={device},dtype={name_of(dtype)}"])
        self.engine = self.recipe.scorer.model.backend.engine
        self.scratch = folder.parent

    def calls(self, batches: Sequence[Sequence[Trace]]) -> Scores:
        self.engine.tree.clear()
        scored = [trace for batch in batches for trace in self.recipe.score(batch)]
        return [[step.score for step in trace.steps] for trace in scored]

    def file(self, batches: Sequence[Sequence[Trace]]) -> Scores:
        """The job that `misstep score IN -o OUT` runs."""
        self.engine.tree.clear()
        source, out, rows = self.scratch / "in.jsonl", self.scratch / "out.jsonl", []
        with source.open("w", encoding="utf-8") as file:
            for trace in (trace for batch in batches for trace in batch):
                row = {"problem": trace.problem, "steps": [step.text for step in trace.steps]}
                print(json.dumps(row), file=file)
        rows = misstep.score_many(source, self.recipe, output=out)
        return [[step.score for step in row.steps] for row in rows]


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def timed(score: Callable[..., Scores], batches: Sequence, repeats: int) -> tuple[float, Scores]:
    """The best of `repeats`. The scores are Python floats, so the device has finished."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        scores = score(batches)
        best = min(best, time.perf_counter() - start)
    return best, scores


def largest_gap(first: Scores, second: Scores) -> float:
    rows = zip(first, second, strict=True)
    return max(abs(a - b) for one, other in rows for a, b in zip(one, other, strict=True))


class Comparison:
    def __init__(self, folder: Path, layout: Layout, device: torch.device, repeats: int) -> None:
        self.folder, self.layout, self.device, self.repeats = folder, layout, device, repeats
        self.missed = False

    def load(self, dtype: torch.dtype, warm_up: Sequence[Sequence[Trace]]) -> None:
        self.stock = self.ours = None
        release_memory(self.device)
        self.stock = Stock(self.folder, self.device, dtype)
        self.ours = Ours(self.folder, self.device, dtype)
        self.stock.score(self.encoded(warm_up))
        self.ours.file(warm_up)

    def encoded(self, batches: Sequence[Sequence[Trace]]) -> list[list[Encoded]]:
        return [[self.layout.encode(trace) for trace in batch] for batch in batches]

    def time_stock(self, batches: Sequence[Sequence[Trace]]) -> tuple[float, Scores, int]:
        encoded = self.encoded(batches)
        return *timed(self.stock.score, encoded, self.repeats), padded_tokens(encoded)

    def time_ours(self, how: str, batches: Sequence[Sequence[Trace]]) -> tuple[float, Scores, int]:
        before = self.ours.engine.tokens_computed
        seconds, scores = timed(getattr(self.ours, how), batches, self.repeats)
        return seconds, scores, (self.ours.engine.tokens_computed - before) // self.repeats

    def report(self, name: str, stock: tuple, ours: tuple, target: float | None) -> None:
        ratio, gap = stock[0] / ours[0], largest_gap(stock[1], ours[1])
        verdict = "" if target is None else f"  target {target:g}: {self.judge(ratio >= target)}"
        print(
            f"{name:<42} stock {stock[0]:6.2f} s {stock[2]:>7,} tokens  Misstep {ours[0]:6.2f} s "
            f"{ours[2]:>7,} tokens  gap {gap:.0e}  {ratio:5.2f}x{verdict}",
            flush=True,
        )

    def judge(self, met: bool) -> str:
        self.missed |= not met
        return "met" if met else "MISSED"

    def check_equality(self, rounds: Sequence[Sequence[Trace]]) -> None:
        batches = [candidates[:2] for candidates in rounds[::2]]
        traces = [trace for batch in batches for trace in batch]
        stock = self.stock.score(self.encoded([[trace] for trace in traces]))
        ways = {
            "alone": [self.ours.calls([[trace]])[0] for trace in traces],
            "in one batch": self.ours.calls([traces[::-1]])[::-1],
            "from the cache": self.ours.calls(batches),
        }
        for name, scores in ways.items():
            gap = max(largest_gap(scores, other) for other in (stock, *ways.values()))
            print(f"float32 scores {name}: gap {gap:.1e}, {self.judge(gap <= TOLERANCE)}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--device")
    parser.add_argument("--dtype", help="by default, what the device does fast")
    parser.add_argument(
        "--random",
        nargs="?",
        const="same",
        choices=["same", *QWEN_SHAPES],
        help="random weights, in the shape of --model or of Qwen2.5; --model gives the tokenizer",
    )
    parser.add_argument("--batches", type=int, default=5, help="of 8 ProcessBench traces")
    parser.add_argument("--repeats", type=int, default=1, help="keep the best time, on both sides")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["beam", "unrelated", "equality"])
    arguments = parser.parse_args()
    if min(arguments.batches, arguments.repeats) < 1:
        parser.error("--batches and --repeats must be at least 1")
    return arguments


def compare(arguments: argparse.Namespace, folder: Path) -> bool:
    device = choose_device(arguments.device)
    dtype = choose_dtype(device, arguments.dtype)
    batches = processbench_batches(arguments.data)
    layout = save_model(folder, arguments.model, arguments.random, device)
    sides = Comparison(folder, layout, device, arguments.repeats)
    rounds, warm_up = beam_rounds(layout, arguments.seed), [beam_rounds(layout, -1)[1][:3]]
    # Whole batches at even strides: neighbours in a file are alike, which helps the stock side.
    count, offset = min(arguments.batches, len(batches)), random.Random(arguments.seed).random()
    sample = [batches[int((i + offset) * len(batches) / count)] for i in range(count)]
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(
        f"{arguments.model}{f' (random, {arguments.random})' if arguments.random else ''} on "
        f"{where}, {torch.get_num_threads()} threads, torch {torch.__version__}, transformers "
        f"{transformers.__version__}; gap is the largest difference between two scores"
    )
    sides.load(dtype, warm_up)
    precision = name_of(dtype)
    if arguments.only in (None, "beam"):
        calls, stock = sides.time_ours("calls", rounds), sides.time_stock(rounds)
        sides.report(f"beam search, 8 calls, {precision}", stock, calls, BEAM_TARGET)
        file = sides.time_ours("file", rounds)
        sides.report(f"beam search, one file, {precision}", stock, file, BEAM_TARGET)
    if unrelated := arguments.only in (None, "unrelated"):
        print(
            f"padding multiplies the tokens by {padding_ratio(sides.encoded(sample)):.2f} in these "
            f"{sum(map(len, sample))} traces, and by {padding_ratio(sides.encoded(batches)):.2f} "
            f"in all {sum(map(len, batches)):,}"
        )
        fast = sides.time_ours("file", sample)
        sides.report(f"unrelated, {precision}", sides.time_stock(sample), fast, UNRELATED_TARGET)
    if dtype != torch.float32 and arguments.only != "beam":
        sides.load(torch.float32, warm_up)
        if unrelated:
            stock, same = sides.time_stock(sample), sides.time_ours("file", sample)
            sides.report(f"unrelated, {precision} against stock float32", stock, fast, FP32_TARGET)
            sides.report("unrelated, float32", stock, same, UNRELATED_TARGET)
    if arguments.only in (None, "equality"):
        sides.check_equality(rounds)
    return not sides.missed


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if compare(parse_arguments(), Path(scratch) / "model") else 1)
