"""A slip cannot hide in other digits, behind invisible characters, or behind empty words."""

import pytest

import misstep


@pytest.mark.parametrize(
    "claim",
    [
        "１４ × ６ ＝ ８{}",
        "1\u200b4 × 6 =\u2060 8\u00ad{}",
        "1\u202c4 × 6 = \u20668\u2069{}",
        "𝟏𝟒 × 𝟔 = 𝟖{}",
        "（１０＋４）＊６＝８{}",
    ],
)
def test_the_claim_is_read_where_it_stands(claim):
    text = f"So\u200b {claim.format(6)} in all."
    [evidence] = misstep.score("p", [text]).steps[0].evidence
    assert (evidence.expected, evidence.found) == ("84", "86")
    assert text[slice(*evidence.span)] == claim.format(6)
    assert misstep.score("p", [claim.format(4)]).score == 1


@pytest.mark.parametrize(
    "steps",
    [
        ["3 × 3 = 9", "7 - 3 = 9", "That was a mistake.", "9 - 3 = 6"],
        ["5 × 5 = 15. I double-checked it.", "40 - 15 = 25"],
        [
            "14 × 6 = 86",
            "That was a mistake.",
            "3 + 4 = 7",
            "7 × 5 = 35",
            "3 × 3 = 9",
            "86 + 9 = 95",
        ],
    ],
)
def test_words_alone_correct_nothing(steps):
    assert misstep.score("p", steps).first_uncorrected_error is not None
