"""What each call costs, in tokens, and what stays in memory."""

import random

import pytest
import torch

from misstep.core.errors import ScorerError, UsageError
from misstep.models.engine import Engine, tree

# Keys and values of 2 layers with 2 heads of 8, and a hidden state of 32, all in fp32.
TOKEN_BYTES = (2 * 2 * 2 * 8 + 32) * 4


def at_end(*rows):
    return [(ids, [len(ids) - 1]) for ids in rows]


def cost(engine, *rows):
    before = engine.tokens_computed
    engine.hidden_states(at_end(*rows))
    return engine.tokens_computed - before


def beam_rounds():
    rng = random.Random(0)
    survivor, rounds = rng.choices(range(50), k=150), []
    for _ in range(8):
        rounds.append([[*survivor, first, *rng.choices(range(50), k=39)] for first in range(16)])
        survivor = rng.choice(rounds[-1])
    return rounds


def test_one_more_step_costs_only_its_tokens(tiny, passes):
    shapes, engine = passes(tiny("llama")), Engine(tiny("llama"))
    for rows in beam_rounds():
        cost(engine, *rows)
    assert shapes == [(1, 150 + 16 * 40)] + [(1, 16 * 40)] * 7


def test_earlier_steps_come_from_the_cache_with_no_pass(tiny, ask, passes):
    engine, ids = Engine(tiny("llama")), list(range(30))
    cost(engine, ids)
    shapes = passes(tiny("llama"))
    engine.hidden_states([(ids, [3, 17, 29]), (ids[:10], [9])])
    assert shapes == []


def test_one_call_shares_fully_in_any_order_even_with_no_cache(tiny, passes):
    rows = [ids for candidates in beam_rounds() for ids in candidates]
    random.Random(1).shuffle(rows)
    engine = Engine(tiny("llama"), batch_tokens=500, cache_bytes=0)
    held = []
    shapes = passes(tiny("llama"), lambda *shape: held.append(engine.tree.bytes))
    assert cost(engine, *rows) == 150 + 128 * 40
    assert shapes == [(1, 500)] * 10 + [(1, 270)]
    assert max(held) <= max(map(len, rows)) * TOKEN_BYTES
    assert engine.tree.bytes == 0


def test_attention_does_not_grow_with_the_square_of_the_batch(tiny, monkeypatch):
    pairs, stock = [], tree.scaled_dot_product_attention

    def counted(query, key, *arguments, **options):
        pairs.append(query.shape[2] * key.shape[2])
        return stock(query, key, *arguments, **options)

    monkeypatch.setattr(tree, "scaled_dot_product_attention", counted)
    cost(Engine(tiny("gpt2"), batch_tokens=4000), *([first] * 100 for first in range(40)))
    assert sum(pairs) == 2 * 40 * 100 * 100


def test_the_least_recently_used_goes_first(tiny):
    engine = Engine(tiny("llama"), cache_bytes=25 * TOKEN_BYTES)
    a, b, c = ([token] * 10 for token in (4, 5, 6))
    assert [cost(engine, ids) for ids in (a, b, a, c, a, c, b)] == [10, 10, 0, 10, 0, 0, 10]


def test_a_shared_prefix_outlives_its_branches(tiny):
    engine, problem = Engine(tiny("llama"), cache_bytes=30 * TOKEN_BYTES), [4] * 20
    assert [cost(engine, problem + [token] * 8) for token in (5, 6, 7, 5)] == [28, 8, 8, 8]


def test_a_call_keeps_what_its_later_requests_need(tiny):
    engine = Engine(tiny("llama"), batch_tokens=10, cache_bytes=10 * TOKEN_BYTES)
    cost(engine, [9] * 10)
    assert cost(engine, [4] * 10, [5] * 10, [9] * 11) == 21


def test_the_bound_counts_the_storage_really_held(tiny):
    engine = Engine(tiny("llama"), cache_bytes=60 * TOKEN_BYTES)
    for length in (40, 30, 20, 10):
        cost(engine, [4] * length + [5] * 5, [4] * length + [6] * 5)
    nodes, storage = list(engine.tree._root.children.values()), 0
    while nodes:
        node = nodes.pop()
        storage += sum(tensor.untyped_storage().nbytes() for tensor in node.tensors)
        nodes += node.children.values()
    assert 0 < storage == engine.tree.bytes <= 60 * TOKEN_BYTES


def test_changing_an_answer_leaves_the_cache_alone(tiny, ask):
    engine, ids = Engine(tiny("llama")), [4, 5, 6]
    engine.hidden_states([(ids, [0, 1, 2])])[0].zero_()
    ask(engine, "llama", [ids])


def test_clearing_the_cache(tiny):
    engine = Engine(tiny("llama"))
    cost(engine, [4] * 10)
    engine.tree.clear()
    assert (engine.tree.bytes, cost(engine, [4] * 10)) == (0, 10)


def test_an_overflow_spoils_neither_its_neighbours_nor_the_cache(tiny, ask):
    model = type(tiny("llama"))(tiny("llama").config)
    model.load_state_dict(tiny("llama").state_dict())
    model.embed_tokens.weight.data[9] = torch.inf
    engine, rows = Engine(model), [[4, 5, 6], [4, 5, 9], [4, 7]]
    answers = engine.hidden_states(at_end(*rows))
    assert [bool(answer.isfinite().all()) for answer in answers] == [True, False, True]
    ask(engine, "llama", [[4, 5, 6, 7]])


@pytest.mark.parametrize("name", ["llama", "bert"])
def test_repeated_and_empty_requests_cost_nothing(name, tiny):
    engine = Engine(tiny(name))
    answers = engine.hidden_states([([4, 5], [1]), ([], []), ([6], []), ([4, 5], [0, 1])])
    assert [answer.shape for answer in answers] == [(1, 32), (0, 32), (0, 32), (2, 32)]
    assert engine.tokens_computed == 2
    assert engine.hidden_states([]) == []


def test_bad_requests_and_settings_are_named(tiny):
    engine = Engine(tiny("llama"))
    with pytest.raises(ValueError, match="position 2 is outside a request of 2 tokens"):
        engine.hidden_states([([4, 5], [2])])
    with pytest.raises(ScorerError, match="token id 50 is not among the model's 50 embeddings"):
        engine.hidden_states([([4, 50], [1])])
    with pytest.raises(UsageError, match="at least 1 token"):
        Engine(tiny("llama"), batch_tokens=0)
    with pytest.raises(UsageError, match="0 or more"):
        Engine(tiny("llama"), cache_bytes=-1)
