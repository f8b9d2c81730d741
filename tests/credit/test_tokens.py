"""Steps onto sampled tokens, with the two families of real tokenizer decoders."""

import math
from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from tokenizers import Tokenizer, decoders, models

from misstep import MisstepError, Step
from misstep.credit import token_advantages, token_steps

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def by_bytes(pieces, steps, **options):
    """As byte-level BPE decodes. An empty piece is a special token that is skipped."""
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]

    def decode(ids):
        return b"".join(pieces[i] for i in ids).decode(errors="replace")

    return token_steps(range(len(pieces)), steps, decode, **options).tolist()


def by_sentencepiece(pieces, steps, *, skip=True):
    """It drops a text's first space, and spoils a whole run of byte tokens if one is missing."""
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys(["</s>", *pieces]))}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    ids = [vocabulary[piece] for piece in pieces]
    return token_steps(ids, steps, lambda ids: tokenizer.decode(ids, skip)).tolist()


def spelt(text):
    return [f"<0x{byte:02X}>" for byte in text.encode()]


def test_gaps_and_the_end_go_to_the_step_before():
    pieces = ["\n", "A", ".", "\n\n", "B.", " C", ".\n", ""]
    assert by_bytes(pieces, ["A.", "B.", "C."]) == [0, 0, 0, 0, 1, 2, 2, 2]


def test_a_token_across_a_boundary_goes_to_the_earlier_step():
    assert by_bytes(["A", ".\nB", "."], ["A.", "B."]) == [0, 0, 1]
    assert by_bytes(["A", ".\nB\nC", "."], ["A.", "B", "C."]) == [0, 0, 2]


def test_characters_that_are_spread_over_tokens():
    data = "é\n你🙂".encode()
    assert (
        by_bytes([bytes([byte]) for byte in data], ["é", "你", "🙂"]) == [0] * 3 + [1] * 3 + [2] * 4
    )
    pieces = ["▁a", *spelt("你好\n🙂"), "▁b"]
    assert by_sentencepiece(pieces, ["a你", "好", "🙂 b"]) == [0] * 4 + [1] * 4 + [2] * 5


def test_broken_and_cut_off_characters():
    pieces = ["a", b"\xff", "\n", b"\xff", "b", b"\xe4", b"\xbd"]
    assert by_bytes(pieces, ["a�", "�b�"]) == [0, 0, 0, 1, 1, 1, 1]


@quick
@given(st.lists(st.sampled_from([*spelt("你A\n"), "<0xFF>", "</s>", "▁", "▁x"]), max_size=12))
def test_garbage_does_not_shift_the_steps_after_it(garbage):
    pieces = ["▁a", *garbage, "▁b", "▁c", "."]
    assert by_sentencepiece(pieces, ["a", "b", "c."]) == [0] * (1 + len(garbage)) + [1, 2, 2]


def test_a_decoder_that_trims():
    pieces = [" ", "a", "\n", "\n", "b", " ", "\n"]
    steps = token_steps(range(7), ["a", "b"], lambda ids: "".join(pieces[i] for i in ids).strip())
    assert steps.tolist() == [0, 0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("skip", [True, False])
def test_special_tokens_and_leading_spaces(skip):
    pieces = ["▁", "▁A", ".", "</s>", "▁B", ".", "</s>", "</s>"]
    assert by_sentencepiece(pieces, ["A.", "B."], skip=skip) == [0, 0, 0, 0, 1, 1, 1, 1]


def test_what_the_policy_did_not_write_is_masked():
    pieces, mask = ["call", "\n", "<tool>7</tool>", "\n", "7", "", ""], [1, 1, 0, 0, 1, 1, 0]
    steps = by_bytes(pieces, [Step("call", 0, 4), Step("7", 20, 21)], mask=mask)
    assert steps == [0, 0, -1, -1, 1, 1, -1]
    assert token_advantages([[2, -1]], [steps]).tolist() == [[2, 2, 0, 0, -1, -1, 0]]


def test_repeated_steps_and_offsets_into_another_text():
    assert by_bytes([" ", "a", " a", " a"], [Step("a", 0, 1), Step("a", 2, 3), "a"]) == [0, 0, 1, 2]


def test_a_response_with_no_steps_is_one_blank_step():
    assert by_bytes([""], []) == [0]
    assert by_bytes([], []) == []
    assert token_advantages([[0.5]], [[]]).shape == (1, 0)
    assert token_advantages([], []).shape == (0, 0)


@quick
@given(st.lists(st.text("aé你🙂�", min_size=1, max_size=4), min_size=1, max_size=4), st.data())
def test_any_way_of_cutting_the_bytes(steps, data):
    gap = data.draw(st.sampled_from(["", " ", "\n\n"]))
    whole = gap.join(steps).encode()
    cuts = sorted({0, len(whole), *data.draw(st.sets(st.integers(0, len(whole))))})
    starts = list(accumulate((len((step + gap).encode()) for step in steps), initial=0))
    spans = [
        (start, start + len(step.encode())) for start, step in zip(starts, steps, strict=False)
    ]

    def owner(start, end):
        overlapped = [i for i, (low, high) in enumerate(spans) if low < end and start < high]
        return overlapped[0] if overlapped else sum(high <= start for _, high in spans) - 1

    found = by_bytes([whole[start:end] for start, end in pairwise(cuts)], steps)
    if "�" in "".join(steps):  # half of it decodes like the whole, so only order is certain
        assert found == sorted(found)
    else:
        assert found == [owner(*token) for token in pairwise(cuts)]


@quick
@given(st.lists(st.lists(st.integers(-1, 2), max_size=6), min_size=1, max_size=4))
def test_spreading_is_a_look_up_for_each_token(rows):
    advantages = [[10 * number + 1, 2, -3, *[9] * number] for number in range(len(rows))]
    padded = [row + [-1] * (max(map(len, rows)) - len(row)) for row in rows]
    expected = [[[*own, 0][i] for i in row] for own, row in zip(advantages, padded, strict=True)]
    assert token_advantages(advantages, rows).tolist() == expected
    spread = token_advantages(advantages, np.array(padded, dtype=np.int64))
    assert (spread.tolist(), spread.dtype) == (expected, np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: by_bytes(["a", "b"], ["b", "a"]), "step 2, 'a', is not in what the tokens spell"),
        (lambda: by_bytes(["a"], "a"), "as a list"),
        (lambda: by_bytes(["a"], ["a"], mask=[1, 1]), "there are 1 tokens"),
        (lambda: token_steps([[1]], ["a"], str), "one response's ids"),
        (lambda: token_advantages([[1], [1]], [[0], [0, 1]]), "response 1: a token is in step 1"),
        (lambda: token_advantages([[1]], [[-100]]), "a token is in step -100"),
        (lambda: token_advantages([[1], [math.nan]], [[0], [0]]), "response 1: an advantage is no"),
        (lambda: token_advantages([[1e300]], [[0]]), "not a finite 32-bit number"),
        (lambda: token_advantages([1.0], [[0]]), "a list of advantages for each"),
        (lambda: token_advantages([[1]], [[0.5]]), "the index of its step"),
        (lambda: token_advantages([[1]], []), "tokens for 0"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(MisstepError, match=message):
        call()
