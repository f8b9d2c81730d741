"""Tool results, user turns and passages are context: read before a step, and never scored."""

from dataclasses import replace

import pytest

from misstep import Step, Trace
from misstep.core.trace import Message, Tool, ToolCall, ToolResult
from misstep.scorers.specs import load_scorer

KINDS = ["qwen", "skywork", "shepherd", "rlhflow", "eurus", "trl", "own", "outcome", "bert"]


def run(result="3 boxes", reply="eggs?", passage="4 eggs"):
    def calling(text, **more):
        call = ToolCall("f", "", span=(0, 3), result=ToolResult(text))
        return Step("f()", calls=(call,), **more)

    steps = calling(result), Step("So?", replies=(Message("user", reply),)), calling(result)
    return Trace("How many?", steps, is_agent_run=True, passages=(passage,))


def scorer(tiny, kind):
    return load_scorer([tiny(kind).spec(*["scope=prefix"] * (kind in ("outcome", "bert")))]).scorer


def scores(scorer, trace):
    return [verdict.score for verdict in scorer.score([trace])[0]]


@pytest.mark.parametrize("kind", KINDS)
def test_context_moves_only_the_scores_after_it(tiny, kind):
    prm = scorer(tiny, kind)
    usual = scores(prm, run())
    for change, first in (("passage", 0), ("result", 1), ("reply", 2)):
        other = scores(prm, run(**{change: "answer 9"}))
        assert other[:first] == pytest.approx(usual[:first], abs=1e-6)
        assert other[first] != pytest.approx(usual[first], abs=1e-6)
    prefix = replace(run(), steps=run().steps[:2])
    assert scores(prm, prefix) == pytest.approx(usual[:2], abs=1e-5)


def test_the_layout_that_training_saves(tiny):
    layout = scorer(tiny, "own").model.layout
    steps = (replace(run().steps[0], speaker="Ann"), *run().steps[1:])
    trace = replace(run(), steps=steps, tools=(Tool("f"),), context=(Message("system", "Be"),))
    encoded, decode = layout.encode(trace), layout.vocabulary.tokenizer.decode
    assert decode(encoded.ids, skip_special_tokens=True) == layout.separator.join(
        [
            "Tools: f\n[system] Be\nPassage 1: 4 eggs\n\nHow many?",
            "Ann: f()",
            "[result of f] 3 boxes\nSo?",
            "[user] eggs?\nf()",
            "",
        ]
    )
    assert encoded.positions[-1] == len(encoded.ids) - 1


@pytest.mark.parametrize("kind", ["own", "eurus", "shepherd"])
def test_a_log_ratio_counts_only_the_policys_tokens(tiny, kind):
    layout = scorer(tiny, kind).model.layout
    encoded = layout.encode(run())
    written = layout.vocabulary.tokenizer.decode([encoded.ids[i] for i in encoded.written()])
    assert (written.count("f()"), written.count("So?")) == (2, 1)
    assert not any(word in written for word in ("boxes", "eggs?", "[", "]"))


def test_an_implicit_score_leaves_out_the_results(tiny):
    model = scorer(tiny, "eurus").model
    encoded = model.layout.encode(run())
    edges = [edge for span in encoded.given for edge in (span.start - 1, span.stop - 1)]
    counting_all = replace(encoded, positions=(*edges, *encoded.positions), given=())
    [[a, b, c, d, total]] = model.backend.scores([counting_all])
    assert model.scores([run()])[0][-1] == pytest.approx(total - (b - a) - (d - c), abs=1e-7)


def test_a_huge_result_is_not_cut(tiny):
    first, *later = scorer(tiny, "own").score([run("x" * 10_000_000)])[0]
    assert first.score is not None
    assert [verdict.abstention for verdict in later] == ["too_long"] * 2
