"""Replies are those of stock transformers, whatever the batch, the cache or the memory."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest
import torch

from misstep.core.errors import ModelError
from misstep.core.language import Ending, Prompt
from misstep.core.trace import Message
from misstep.models.engine import generator
from misstep.models.engine.shortcuts import SHARING

EXAMPLES = Message("system", "Ann has 3 boxes of 4 eggs, so she has 12 eggs.")
PLAIN = ["mistral:window", "gemma2", "falcon", "mamba", "lfm2"]


def ask(problem, *, system=EXAMPLES, **settings):
    return Prompt(messages=(system, Message("user", problem)), **{"max_tokens": 8} | settings)


def beam(problems=3, width=4, **settings):
    """Rows share at three depths and end at different times, and one shares next to nothing."""
    prompts = [
        ask(
            f"{problem}: how many eggs are in {'these ' * problem}boxes?",
            prefill=f"{row % 2} boxes, or so it seems to one who has counted all of them twice."
            * (problem > 0)
            + "x" * (row // 2),
            max_tokens=2 + (3 * row + problem) % 9,
            seed=problem * width + row,
            **settings,
        )
        for problem in range(problems)
        for row in range(width)
    ]
    return [*prompts, ask("Why?", system=Message("user", "Hi"), **settings)]


def written(completions):
    return [(completion.text, completion.tokens) for completion in completions]


@pytest.mark.parametrize("name", [*sorted(SHARING), "llama:wide", "llama:dynamic", *PLAIN])
def test_greedy_replies_and_first_tokens_are_those_of_stock_transformers(tiny, name):
    made, prompts = tiny(name), beam(2, 3, top_tokens=1)
    completions = made.open().complete(prompts)
    assert written(completions) == [made.greedy(prompt) for prompt in prompts]
    with torch.no_grad():
        logits = made.model(torch.tensor([made.ids(prompts[0])])).logits[0, -1]
    expected = {made.tokenizer.decode(logits.argmax()): logits.log_softmax(-1).max().item()}
    assert completions[0].top_tokens == pytest.approx(expected, abs=1e-4)
    computed = sum(completion.prompt_tokens for completion in completions)
    assert (computed == sum(len(made.ids(prompt)) for prompt in prompts)) == (name in PLAIN)


def test_a_reply_longer_than_a_round_is_that_of_stock_transformers(tiny):
    made, prompts = tiny(), [ask(str(number), max_tokens=140) for number in range(3)]
    completions = made.open().complete(prompts)
    assert max(completion.tokens for completion in completions) == 140
    assert written(completions) == [made.greedy(prompt) for prompt in prompts]


@pytest.mark.parametrize("name", ["llama", "mistral:window"])
def test_a_sample_is_the_same_alone_in_a_batch_and_from_the_cache(tiny, name):
    prompts = beam(temperature=1.0, top_p=0.9)
    alone = tiny(name).open(batch_size=1, cache_mb=0).complete(prompts)
    model = tiny(name).open()
    assert written(model.complete(prompts)) == written(alone)
    assert written(model.complete(prompts[::-1])) == written(alone)[::-1]
    reseeded = model.complete([replace(prompt, seed=-1 - prompt.seed) for prompt in prompts])
    assert sum(a.text != b.text for a, b in zip(alone, reseeded, strict=True)) > len(prompts) / 2


@pytest.mark.parametrize("seed", range(4))
def test_random_trees_of_prompts_get_the_replies_that_they_get_alone(tiny, seed, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(generator, "_ROUND_TOKENS", random.choice([3, 64]))
    alone = tiny().open(batch_size=1, cache_mb=0)
    model = tiny().open(batch_size=random.choice([5, 30]), cache_mb=random.choice([0, 0.1, 9]))
    prefills = [""]
    for _ in range(2):
        for _ in range(12):
            piece = random.choice("xyz") * random.choice([1, 9, 40])
            prefills.append((random.choice(prefills[-4:]) + piece)[:250])
        prompts = [
            ask(
                "?",
                prefill=random.choice(prefills),
                max_tokens=random.randint(1, 7),
                temperature=random.choice([0, 1]),
                seed=random.randrange(3),
            )
            for _ in range(24)
        ]
        assert written(model.complete(prompts)) == written(alone.complete(prompts))


@pytest.mark.parametrize("options", [{}, {"cache_mb": 0}, {"cache_mb": 0, "batch_size": 2}])
def test_each_distinct_prefix_is_computed_once_and_counted(tiny, watch, options):
    made, prompts = tiny(), beam(temperature=1.0)
    model = made.open(**options)
    passes = watch(model)
    completions = model.complete(prompts)
    rows = [made.ids(prompt) for prompt in prompts]
    distinct = len({tuple(ids[:end]) for ids in rows for end in range(1, len(ids) + 1)})
    assert sum(completion.prompt_tokens for completion in completions) == distinct
    # A reply's last token is never read, and a row that has ended is not in the batch.
    assert sum(map(len, passes)) == distinct + sum(one.tokens - 1 for one in completions)


def test_a_kept_step_is_not_computed_again(tiny, watch, script):
    made = tiny()
    model, prompt = made.open(), ask("How many?", stop=("\n\n",))
    script(model, made.tokenizer, ["3", "Ġ", "egg", "s", "Ċ", "Ċ", "b", "<|im_end|>"])
    (step,) = model.complete([prompt])
    passes = watch(model)
    (rest,) = model.complete([replace(prompt, prefill=f"{step.text}\n\n")])
    assert (step.text, step.ending, step.tokens) == ("3 eggs", Ending.STOP, 6)
    assert (rest.text, rest.ending, rest.prompt_tokens) == ("b", Ending.END, 1)
    assert passes[0] == made.tokenizer.convert_tokens_to_ids(["Ċ"])


def test_the_cache_holds_the_stock_hidden_states_of_every_reply(tiny, watch):
    made = tiny()
    model = made.open(cache_mb=5)
    prompts = [ask(f"{row}?", max_tokens=2 + 3 * row % 7) for row in range(7)]
    passes = watch(model)
    model.complete(prompts)
    nodes = model._loaded().tree._unheld
    assert sum(len(node.ids) for node in nodes) == sum(map(len, passes))
    ends = [node for node in nodes if not node.children]
    assert len(ends) == len(prompts)
    for path in (end.path() for end in ends):
        with torch.no_grad():
            expected = made.model.base_model(torch.tensor([sum((n.ids for n in path), ())]))[0][0]
        kept = torch.cat([node.computed[1] for node in path])
        torch.testing.assert_close(kept, expected, atol=1e-4, rtol=0)


def test_waiting_prompts_take_the_places_of_finished_ones(tiny, watch):
    model = tiny().open(batch_size=4)
    prompts = [ask("?", max_tokens=2 if seed else 20, seed=seed) for seed in range(13)]
    model.complete(prompts[1:2])
    passes = watch(model)
    model.complete(prompts)
    assert list(map(len, passes)) == [4] * 4 + [1] * 15


def test_the_cache_keeps_within_its_bound(tiny):
    model = tiny().open(cache_mb=0.1)
    for number in range(3):
        model.complete(beam(temperature=1.0 + number))
        assert 0 < model._loaded().tree.bytes <= 0.1 * 2**20


def test_long_unrelated_prompts_make_smaller_batches(tiny, watch, monkeypatch):
    prompts = [ask(letter * 100, max_tokens=3) for letter in "klmnopqr"]
    expected = written(tiny().open(cache_mb=0).complete(prompts))
    monkeypatch.setattr(generator, "_PROMPT_BYTES", 200_000)
    model = tiny().open()
    passes = watch(model)
    assert written(model.complete(prompts)) == expected
    assert max(map(len, passes)) < 400


@pytest.mark.parametrize("name", ["llama", "mistral:window"])
def test_a_shortage_of_memory_shrinks_the_batch_and_changes_no_reply(tiny, watch, name):
    prompts = beam(temperature=1.0)
    expected = written(tiny(name).open(cache_mb=0).complete(prompts))
    refused = []

    def refuse(ids):
        if 3 < len(ids) <= len(prompts) and len(refused) < 2:  # in the middle of the replies
            refused.append(ids)
            raise torch.OutOfMemoryError("out of memory")

    model = tiny(name).open(batch_size=12)
    passes = watch(model, refuse)
    assert written(model.complete(prompts)) == expected
    assert len(refused) == 2
    assert len(passes[-1]) <= 3


@pytest.mark.parametrize(
    ("error", "raised", "words"),
    [(MemoryError, ModelError, "one prompt at a time"), (KeyboardInterrupt,) * 2 + (None,)],
)
def test_the_model_works_again_after_a_failure(tiny, watch, error, raised, words):
    made, failing = tiny(), [True]

    def fail(ids):
        if failing:
            raise error

    model = made.open()
    watch(model, fail)
    with pytest.raises(raised, match=words):
        model.complete(beam())
    failing.clear()
    assert written(model.complete(beam()[:2])) == [made.greedy(prompt) for prompt in beam()[:2]]


@pytest.mark.parametrize("name", ["llama", "falcon"])
def test_logits_that_are_not_numbers_are_an_error(tiny, name):
    model = tiny(name).open(batch_size=7)
    head = model._loaded().model.get_output_embeddings()
    hook = head.register_forward_hook(lambda module, arguments, logits: logits * torch.nan)
    with pytest.raises(ModelError, match="logits are NaN"):
        model.complete([ask("?")])
    hook.remove()


def test_threads_get_the_replies_that_they_would_get_in_turn(tiny):
    model, prompts = tiny().open(), beam(temperature=1.0)
    with ThreadPoolExecutor(4) as pool:
        apart = [one for (one,) in pool.map(lambda prompt: model.complete([prompt]), prompts)]
    assert written(apart) == written(model.complete(prompts))


def test_bf16_gives_nearly_the_same_first_tokens_and_goes_on(tiny):
    prompts = beam(top_tokens=1)
    exact, rough = (tiny().open(dtype=dtype).complete(prompts) for dtype in ("fp32", "bf16"))
    alike = [a.text[:2] == b.text[:2] for a, b in zip(exact, rough, strict=True)]
    assert sum(alike) > len(prompts) / 2
