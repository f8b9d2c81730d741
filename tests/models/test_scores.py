"""Every layout against a plain computation, and the faults that users of other libraries met."""

import math

import pytest
import transformers as hf
from hypothesis import given, settings, strategies as st

import misstep
from misstep import Abstention, Meaning, Step, Trace
from misstep.models.tokenizer import Vocabulary
from misstep.scorers.specs import load_scorer

PROBLEM = "How many eggs?"
STEPS = ["Ann has 3 boxes of 4 eggs.", "So 3 * 4 = 12 eggs.", "The answer is 12."]
CAUSAL = ["qwen", "skywork", "shepherd", "rlhflow", "eurus", "trl", "trl with BOS", "own"]
PER_STEP = [*CAUSAL, "trl encoder"]
WHOLE = ["outcome", "outcome without template", "qwen outcome", "bert", "roberta", "modernbert"]
MARKERS = "a <extra_0> b\n\nки + ки\n<|im_end|><|eot_id|></s>[SEP]<|start_header_id|>"


def tokens_computed(backend):
    """By its engine, or by both engines of an implicit PRM."""
    parts = [backend] if hasattr(backend, "engine") else [backend._model, backend._reference]
    return sum(part.engine.tokens_computed for part in parts)


def scores(spec, steps=STEPS, problem=PROBLEM):
    return [step.score for step in misstep.score(problem, steps, scorer=spec).steps]


def trace(steps, problem=PROBLEM):
    return Trace(problem, tuple(map(Step, steps)))


def close(expected):
    return pytest.approx(expected, abs=1e-5)


def each_step(tiny, kind):
    return tiny(kind).spec(*["scope=prefix"] * (kind in WHOLE))


@pytest.mark.parametrize("kind", PER_STEP)
class TestPerStep:
    def test_equals_the_plain_computation(self, tiny, kind):
        expected = tiny(kind).plain(PROBLEM, STEPS)
        assert len({round(score, 3) for score in expected}) == len(STEPS)
        assert scores(tiny(kind).spec()) == close(expected)

    def test_a_trailing_newline_adds_no_step_and_moves_no_score(self, tiny, kind):
        steps = [f"{step}\n" for step in STEPS]
        assert scores(tiny(kind).spec(), steps) == close(tiny(kind).plain(PROBLEM, steps))
        assert scores(tiny(kind).spec(), "\n".join(STEPS) + "\n") == close(
            scores(tiny(kind).spec())
        )

    def test_an_empty_step_keeps_its_place(self, tiny, kind):
        steps = [STEPS[0], "", STEPS[2]]
        found = scores(tiny(kind).spec(), steps)
        if kind == "trl encoder":  # where TRL gave an empty step no token at all
            assert len(set(found) - {None}) == 3
        else:
            assert found == close(tiny(kind).plain(PROBLEM, steps))

    def test_steps_past_the_context_abstain(self, tiny, kind):
        result = misstep.score(PROBLEM, [*STEPS, "7 " * 300, "Done."], scorer=tiny(kind).spec())
        assert [step.score for step in result.steps[:3]] == close(tiny(kind).plain(PROBLEM, STEPS))
        assert [step.abstention for step in result.steps[3:]] == [Abstention.TOO_LONG] * 2
        assert "256 tokens" in result.steps[3].reason
        assert result.score is None


@pytest.mark.parametrize("kind", WHOLE)
class TestWholeTrace:
    def test_the_last_step_carries_the_score(self, tiny, kind):
        result = misstep.score(PROBLEM, STEPS, scorer=tiny(kind).spec())
        [expected] = tiny(kind).plain(PROBLEM, STEPS)
        assert [step.score for step in result.steps] == [None, None, close(expected)]
        assert result.score == close(expected)

    def test_a_trace_past_the_context_has_no_score(self, tiny, kind):
        result = misstep.score(PROBLEM, [*STEPS, "7 " * 300], scorer=tiny(kind).spec())
        assert [step.abstention for step in result.steps] == [Abstention.TOO_LONG] * 4

    def test_each_prefix_in_turn(self, tiny, kind):
        expected = [tiny(kind).plain(PROBLEM, STEPS[:n])[0] for n in (1, 2, 3)]
        result = misstep.score(PROBLEM, [*STEPS, "7 " * 300], scorer=each_step(tiny, kind))
        assert [step.score for step in result.steps[:3]] == close(expected)
        assert result.steps[3].abstention == Abstention.TOO_LONG


@pytest.mark.parametrize("kind", PER_STEP + WHOLE)
class TestEveryLayout:
    def test_batch_neighbours_change_nothing(self, tiny, kind):
        traces = [trace(STEPS), trace(STEPS[:1]), trace([]), trace(["x " * 30, "y"], "Why?")]
        traces += [trace([STEPS[0], "No."]), trace(STEPS), trace([""], ""), trace(["\ud800"])]
        alone = load_scorer([f"{each_step(tiny, kind)},cache_mb=0,batch_tokens=64"]).scorer
        together = load_scorer([each_step(tiny, kind)]).scorer.score(traces)
        for one, verdicts in zip(traces, together, strict=True):
            assert [v.score for v in verdicts] == close([v.score for v in alone.score([one])[0]])

    def test_a_step_cannot_write_a_special_token(self, tiny, kind):
        layout = load_scorer([each_step(tiny, kind)]).scorer.model.layout
        tokenizer = layout.vocabulary.tokenizer
        special = set(tokenizer.added_tokens_decoder) - {tokenizer.unk_token_id}
        clean, marked = (layout.encode(trace([text, text], text)) for text in ("a", MARKERS))
        assert [i for i in marked.ids if i in special] == [i for i in clean.ids if i in special]
        assert len(marked.positions) == len(clean.positions)

    def test_a_huge_step_is_refused_before_it_is_tokenized(self, tiny, kind, monkeypatch):
        sizes, encode = [0], Vocabulary._encode
        framed = Vocabulary.framed
        monkeypatch.setattr(
            Vocabulary, "_encode", lambda v, t: sizes.append(len(t)) or encode(v, t)
        )
        monkeypatch.setattr(
            Vocabulary, "framed", lambda v, *t: sizes.append(len(t[-1])) or framed(v, *t)
        )
        result = misstep.score(
            PROBLEM, ["A new step.", "x" * 5_000_000], scorer=each_step(tiny, kind)
        )
        assert [step.abstention for step in result.steps] == [None, Abstention.TOO_LONG]
        assert 0 < max(sizes) < 1000

    def test_a_problem_past_the_context(self, tiny, kind):
        result = misstep.score("7 " * 300, STEPS, scorer=each_step(tiny, kind))
        assert {step.abstention for step in result.steps} == {Abstention.TOO_LONG}

    def test_half_precision_is_near(self, tiny, kind):
        found = scores(tiny(kind).spec("dtype=bfloat16"))
        assert found == pytest.approx(scores(tiny(kind).spec()), abs=0.08)


@pytest.mark.parametrize("kind", CAUSAL)
def test_a_step_that_holds_the_tag_or_separator_has_one_score(tiny, kind):
    steps = [STEPS[0], MARKERS, STEPS[2]]
    prefixes = [scores(tiny(kind).spec(), steps[:n])[-1] for n in (1, 2, 3)]
    assert None not in prefixes
    assert scores(tiny(kind).spec(), steps) == close(prefixes)


def test_the_tag_inside_a_step_is_read_as_text(tiny):
    first, _, second = tiny("shepherd").plain(PROBLEM, ["a", "b ки c"])
    assert scores(tiny("shepherd").spec(), ["a", "b ки c"]) == close([first, second])


@pytest.mark.parametrize("kind", ["qwen", "skywork", "shepherd", "rlhflow", "trl", "own"])
def test_a_prefix_is_encoded_as_a_prefix(tiny, kind):
    layout = load_scorer([tiny(kind).spec()]).scorer.model.layout
    pieces = st.sampled_from([" ", "\n", ".", "ки", "<extra_0>", "<|eot_id|>", "+", "eggs", "数"])
    texts = st.lists(pieces, max_size=5).map("".join)

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(texts, st.lists(texts, min_size=2, max_size=4))
    def holds(problem, steps):
        whole = layout.encode(trace(steps, problem))
        assert len(set(whole.positions)) == len(steps)
        assert whole.first(len(steps) - 1) == layout.encode(trace(steps[:-1], problem))

    holds()


@pytest.mark.parametrize("ending", ["", " ", "  ", "\n", "к"])
def test_the_tag_is_the_token_with_the_space(tiny, ending):
    layout = load_scorer([tiny("shepherd").spec()]).scorer.model.layout
    assert layout.vocabulary.plain("aки")[-1] != 12902
    encoded = layout.encode(trace([f"a{ending}", f"b{ending}"]))
    assert [encoded.ids[position] for position in encoded.positions] == [12902, 12902]


@pytest.mark.parametrize("kind", ["shepherd", "eurus"])
def test_steps_are_not_numbered_twice(tiny, kind):
    numbered = [f"Step {k}: {step}" for k, step in enumerate(STEPS, 1)]
    assert scores(tiny(kind).spec(), numbered) == close(tiny(kind).plain(PROBLEM, STEPS))


@pytest.mark.parametrize("kind", ["trl", "qwen", "bert"])
def test_saved_padding_and_truncation_change_nothing(tiny, kind, tmp_path):
    copy = tiny(kind).copy(tmp_path / "copy")
    copy.edit_json("tokenizer_config.json", padding_side="left", model_max_length=8)
    padding = {"strategy": {"Fixed": 99}, "direction": "Left", "pad_to_multiple_of": None}
    copy.edit_json(
        "tokenizer.json",
        padding=padding | {"pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"},
        truncation={"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0},
    )
    verdicts, _ = load_scorer([copy.spec()]).scorer.score([trace(STEPS), trace(["x " * 40])])
    assert [verdict.score for verdict in verdicts] == close(scores(tiny(kind).spec()))


def test_the_context_is_used_to_its_last_token(tiny):
    length = len(load_scorer([tiny("trl").spec()]).scorer.model.layout.encode(trace(STEPS)).ids)
    assert None not in scores(tiny("trl").spec(f"max_tokens={length}"))
    assert scores(tiny("trl").spec(f"max_tokens={length - 1}")).index(None) == 2


def test_roberta_has_fewer_positions_than_its_table(tiny):
    found = [scores(tiny("roberta").spec(), ["7 " * n], "")[0] for n in (252, 253)]
    assert [score is None for score in found] == [False, True]


@pytest.mark.parametrize("kind", ["trl", "bert"])
def test_a_head_whose_logits_overflow_fp16(tiny, kind, tmp_path, caplog):
    copy = tiny(kind).copy(tmp_path / "copy")
    name = "score.weight" if kind == "trl" else "classifier.weight"
    copy.edit_weights(lambda weights: weights[name].mul_(6e4 / weights[name].abs().max()))
    assert scores(copy.spec("dtype=float16")) == scores(copy.spec())
    assert "overflows" not in caplog.text


def test_a_backbone_that_overflows_fp16_moves_to_fp32(tiny, tmp_path, caplog):
    copy = tiny("trl").copy(tmp_path / "copy")
    copy.edit_weights(lambda weights: weights["model.layers.0.mlp.down_proj.weight"].mul_(5e4))
    assert scores(copy.spec("dtype=float16")) == close(scores(copy.spec()))
    assert "overflows fp16" in caplog.text


def test_broken_weights_never_give_a_score(tiny, tmp_path):
    copy = tiny("skywork").copy(tmp_path / "copy")
    copy.edit_weights(lambda weights: weights["v_head.summary.bias"].fill_(math.inf))
    with pytest.raises(misstep.MisstepError, match="NaN or infinity"):
        scores(copy.spec())


def test_another_separator(tiny):
    expected = tiny("trl").plain(PROBLEM, STEPS, ",\n\n")
    assert scores(tiny("trl").spec(r"separator=,\n\n")) == close(expected)


def test_a_raw_readout_gives_the_logit(tiny):
    logit = scores(tiny("outcome").spec("readout=raw"))[-1]
    assert [1 / (1 + math.exp(-logit))] == close(tiny("outcome").plain(PROBLEM, STEPS))


def test_an_implicit_prm_can_give_each_steps_own_reward(tiny):
    a, b, c = (50 * total for total in tiny("eurus").plain(PROBLEM, STEPS))
    found = scores(tiny("eurus").spec("beta=0.05", "meaning=progress"))
    assert found == pytest.approx([a, b - a, c - b], abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "meaning", "bounds", "sees_later"),
    [
        ("qwen", Meaning.VALIDITY, (0, 1), False),
        ("trl encoder", Meaning.VALIDITY, (0, 1), True),
        ("bert", Meaning.VALUE, (0, 1), False),
        ("eurus", Meaning.VALUE, (-math.inf, math.inf), False),
    ],
)
def test_declares_what_its_number_is(tiny, kind, meaning, bounds, sees_later):
    info = load_scorer([tiny(kind).spec()]).scorer.info
    assert (info.meaning, info.range, info.sees_later_steps) == (meaning, bounds, sees_later)


def test_an_encoder_reading_each_prefix_sees_no_later_step(tiny):
    expected = [tiny("trl encoder").plain(PROBLEM, STEPS[:n])[-1] for n in (1, 2, 3)]
    assert scores(tiny("trl encoder").spec("scope=prefix")) == close(expected)


def test_an_encoder_that_leaks_padding_gets_none(tiny, tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config = hf.CanineConfig(
        **sizes, num_hidden_layers=1, initializer_range=0.3, num_hash_buckets=128, vocab_size=128
    )
    hf.set_seed(0)
    model = hf.CanineForSequenceClassification(config).eval()
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny("bert").folder)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    inputs = tokenizer(PROBLEM, STEPS[0], return_tensors="pt")
    scorer = load_scorer([f"prm:{tmp_path},dtype=float32"]).scorer
    [verdict], _ = scorer.score([trace(STEPS[:1]), trace(STEPS)])
    assert verdict.score == close(model(**inputs).logits.softmax(-1)[0, 1].item())


def test_an_encoder_shrinks_a_batch_that_runs_out_of_memory(tiny):
    scorer = load_scorer([tiny("bert").spec("scope=prefix", "batch_tokens=4000")]).scorer
    refused = []

    def one_row_only(_, __, inputs):
        if len(inputs["input_ids"]) > 1:
            refused.append(len(inputs["input_ids"]))
            raise RuntimeError("CUDA out of memory")

    with scorer.model.backend._model.register_forward_pre_hook(one_row_only, with_kwargs=True):
        [verdicts] = scorer.score([trace(STEPS)])
    assert refused[0] == 3
    assert [verdict.score for verdict in verdicts] == close(scores(each_step(tiny, "bert")))


@pytest.mark.parametrize(("kind", "models"), [("qwen", 1), ("shepherd", 1), ("eurus", 2)])
def test_one_more_step_in_a_later_call_costs_only_its_tokens(tiny, kind, models):
    spec, problem = tiny(kind).spec(), "A problem that no other test asks?"
    scores(spec, STEPS[:2], problem)
    model = load_scorer([spec]).scorer.model
    before = tokens_computed(model.backend)
    assert scores(spec, STEPS, problem) == close(tiny(kind).plain(problem, STEPS))
    shorter, longer = (len(model.layout.encode(trace(STEPS[:n], problem)).ids) for n in (2, 3))
    assert 0 < tokens_computed(model.backend) - before <= models * (longer - shorter + 1)
