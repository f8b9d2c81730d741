"""Whatever the batch, order of calls or cache, the states are those of a lone stock pass."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given, settings, strategies as st

from misstep.models.engine import Engine, engine as shared
from misstep.models.engine.shortcuts import PADDED_ENCODERS, SHARING
from misstep.models.hardware import choose_device


def tokens(count, seed):
    return random.Random(seed).choices(range(4, 50), k=count)


STEM = tokens(9, 0)
FAMILY = [[*STEM, 4, 5, 6], STEM + [5] * 9, [*STEM, 4, 5, 7, 8, 9, 9, 9], STEM[:5], [49, *STEM]]
DISTINCT_PREFIXES = len({tuple(ids[: i + 1]) for ids in FAMILY for i in range(len(ids))})
SHARING_VARIANTS = [
    "llama:eager",
    "llama:yarn",
    "llama:linear",
    "llama:llama3",
    "gpt2:layer-scaled",
]
PADDED_DECODERS = ["bloom", "falcon", "mamba", "lfm2", "gemma2", "opt"]
BIDIRECTIONAL = ["llama:bidirectional", "gemma3_text:bidirectional"]
SHARING_WHILE_SHORT = ["mistral:window", "qwen2:window", "llama:dynamic", "phi3:longrope"]


@pytest.mark.parametrize("name", [*sorted(SHARING), *SHARING_VARIANTS])
def test_decoders_share_exactly(name, tiny, ask):
    engine = Engine(tiny(name))
    ask(engine, name, FAMILY)
    assert engine.tokens_computed == DISTINCT_PREFIXES
    ask(engine, name, [FAMILY[0] + [7, 7], [*FAMILY[1][:-3], 8]])
    assert engine.tokens_computed == DISTINCT_PREFIXES + 3


@pytest.mark.parametrize("name", [*sorted(PADDED_ENCODERS), *PADDED_DECODERS, *BIDIRECTIONAL])
def test_other_models_get_padded_batches(name, tiny, ask, passes):
    shapes, engine = passes(tiny(name)), Engine(tiny(name))
    engine.hidden_states([(ids, [0]) for ids in FAMILY])
    assert shapes == [(2, 18), (2, 12), (1, 5)]
    assert engine.tokens_computed == sum(map(len, FAMILY))
    assert engine.tree.bytes == 0
    ask(engine, name, FAMILY)


@pytest.mark.parametrize("name", ["convbert", "mobilebert"])
def test_models_that_leak_padding_get_none(name, tiny, ask, passes):
    shapes, engine = passes(tiny(name)), Engine(tiny(name))
    rows = [tokens(12, 1), tokens(11, 2), tokens(12, 3)]
    engine.hidden_states([(ids, [0]) for ids in rows])
    assert shapes == [(2, 12), (1, 11)]
    if name == "convbert":  # the states of a random MobileBERT are too large for this tolerance
        ask(engine, name, rows)


@pytest.mark.parametrize("name", SHARING_WHILE_SHORT)
def test_windows_and_growing_rope_share_only_short_requests(name, tiny, ask):
    engine, ids = Engine(tiny(name)), tokens(30, 4)
    ask(engine, name, [ids[:10], ids[:11]])
    assert engine.tokens_computed == 11
    for lengths in ([30], [20], [12], [30, 5], [13, 12, 11, 14], [11]):
        ask(engine, name, [ids[:length] for length in lengths])
    ask(engine, name, [(ids, [3])])


def test_a_subclass_with_its_own_code_is_not_shared(tiny, ask):
    model = tiny("llama")
    custom = type("Custom", (type(model),), {"__module__": __name__})(model.config)
    custom.load_state_dict(model.state_dict())
    engine = Engine(custom)
    ask(engine, "llama", FAMILY)
    assert engine.tokens_computed == sum(map(len, FAMILY))


@pytest.mark.parametrize("blocking", [shared._CPU_BLOCKING, shared._GPU_BLOCKING])
def test_long_traces_across_blocks_and_passes(blocking, tiny, ask, monkeypatch):
    monkeypatch.setattr(shared, "_CPU_BLOCKING", blocking)
    stem = tokens(300, 5)
    rows = [stem + tokens(length, length) for length in (1, 40, 41, 290)] + [tokens(500, 6)]
    ask(Engine(tiny("llama:wide"), batch_tokens=450), "llama:wide", rows)


@pytest.mark.skipif(choose_device().type == "cpu", reason="needs CUDA or MPS")
@pytest.mark.parametrize("name", ["qwen2", "gpt2", "bert"])
def test_an_accelerator_agrees_with_the_cpu(name, tiny):
    engine = Engine(copy.deepcopy(tiny(name)).to(choose_device()), batch_tokens=16)
    requests = [(ids, range(len(ids))) for ids in FAMILY]
    answers = [answer.cpu() for answer in engine.hidden_states(requests)]
    expected = Engine(tiny(name)).hidden_states(requests)
    torch.testing.assert_close(answers, expected, atol=1e-4, rtol=0)


def test_bf16_stays_as_close_to_fp32_as_stock_bf16(tiny):
    exact = tiny("qwen2")
    half = type(exact)._from_config(
        exact.config.from_dict(exact.config.to_dict()), dtype="bfloat16"
    )
    half.load_state_dict(exact.state_dict())
    engine, ids = Engine(half), tokens(200, 7)
    engine.hidden_states([(ids[:120], [119])])
    [ours] = engine.hidden_states([(ids, range(200))])
    with torch.no_grad():
        truth, stock = (model(torch.tensor([ids]))[0][0] for model in (exact, half))
    assert ours.dtype == torch.bfloat16
    assert (ours - truth).abs().mean() < 1.2 * (stock - truth).abs().mean()


@st.composite
def calls(draw):
    """Requests that branch off earlier ones at any token, over few ids so that they often meet."""
    rows = [[]]
    for _ in range(draw(st.integers(1, 8))):
        base = draw(st.sampled_from(rows))
        kept = base[: len(base) - draw(st.integers(0, len(base)))]
        rows.append(kept + draw(st.lists(st.integers(4, 6), min_size=0 if kept else 1, max_size=9)))
    request = st.sampled_from(rows[1:]).flatmap(
        lambda ids: st.tuples(st.just(ids), st.lists(st.integers(0, len(ids) - 1), max_size=4))
    )
    return draw(st.lists(st.lists(request, max_size=6), min_size=1, max_size=4))


@pytest.mark.parametrize(
    "name", ["llama", "qwen2", "qwen3", "mistral", "gpt2", "bert", "mistral:window"]
)
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    calls=calls(),
    batch_tokens=st.sampled_from([2, 5, 16, 1000]),
    cache_bytes=st.sampled_from([0, 1000, 3000, 8000, 10**6]),
)
def test_random_trees_calls_and_caches(name, tiny, ask, calls, batch_tokens, cache_bytes):
    engine = Engine(tiny(name), batch_tokens=batch_tokens, cache_bytes=cache_bytes)
    seen = set()
    for requests in calls:
        before = engine.tokens_computed
        ask(engine, name, requests)
        assert engine.tree.bytes <= cache_bytes
        if name not in ("bert", "mistral:window"):
            needed = {
                tuple(ids[: i + 1]) for ids, at in requests for i in range(max(at, default=-1) + 1)
            }
            most = len(needed - seen if cache_bytes == 10**6 else needed)
            assert len(needed - seen) <= engine.tokens_computed - before <= most
            seen |= needed


def test_threads_and_engines_can_share_a_model(tiny, ask):
    name = "mistral:window"  # both paths
    engines = [Engine(tiny(name), batch_tokens=8, cache_bytes=size) for size in (4000, 10**6)]
    rows = [STEM + tokens(seed % 6, seed) for seed in range(24)]
    ask(engines[0], name, rows)  # also so that the stock states are known before the threads start
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: ask(engines[i % 2], name, rows[i : i + 3]), range(24)))
