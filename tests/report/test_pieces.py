import pytest
from hypothesis import given, settings, strategies as st

from misstep.app.report.pieces import (
    MAX_FORMULA_LENGTH,
    MAX_NESTING,
    MAX_SHOWN_LENGTH,
    Mark,
    cut_into_pieces,
)


def cut(text, claim):
    start = text.index(claim)
    return cut_into_pieces(text, [Mark(start, start + len(claim), "84")])


def marked(pieces):
    return [run for each in pieces if isinstance(each, dict) for run in each.get("runs", [])[1::2]]


def source(piece):
    if isinstance(piece, str):
        return piece
    opener, closer = piece.get("ends", ["", ""])
    return opener + "".join(piece["runs"]) + closer


@pytest.mark.parametrize(
    ("text", "claim", "runs"),
    [
        ("😀𝑥 so 2+2=5.", "2+2=5", ["2+2=5"]),
        ("So $x = 2+2 = 5$.", "2+2 = 5", ["2+2 = 5"]),
        ("So $2+2=5$.", "$2+2=5$", ["2+2=5"]),
        ("$a=2$ gives $a^2=5$", "2$ gives $a^2=5", ["2", " gives ", "a^2=5"]),
        (r"\begin{align} a &= 1 \\[2pt] &= 2 \end{align}", r"1 \\[2pt] &= 2", ["1 ", "= 2"]),
        (r"$y=\left(1\right)=2$", r"\left(1\right)=2", [r"\left(1\right)=2"]),
        (r"$y=\left(1\right)=2$", r"(1\right)=2", [r"\left(1\right)=2"]),
        (r"$y=\frac{1}{2}=3$", "2}=3", [r"y=\frac{1}{2}=3"]),
        (r"$y=2\times 3=5$", "imes 3=5", [r"y=2\times 3=5"]),
        ("$x^2=5$", "2=5", ["x^2=5"]),
        (r"It is \boxed{41}.", "41", ["41"]),
        ("Run `2+2=5` now", "2+2=5", ["2+2=5"]),
    ],
)
def test_what_is_marked(text, claim, runs):
    pieces = cut(text, claim)
    assert marked(pieces) == runs
    assert [fix for p in pieces if isinstance(p, dict) for fix in p.get("fixes", [])] == ["84"]


def test_a_bare_box_is_a_formula_and_money_is_not():
    before, box, after = cut_into_pieces(r"$5 and $6 make \boxed{\frac{\{1}{2}} or \boxed{3")
    assert (before, after) == ("$5 and $6 make ", r" or \boxed{3")
    assert (box["kind"], box["runs"]) == ("inline", [r"\boxed{\frac{\{1}{2}}"])


@pytest.mark.parametrize(
    "tex",
    [
        r"\def\a#1{\a{#1#1}}\a{x}",
        "x" * (MAX_FORMULA_LENGTH + 1),
        "{" * (MAX_NESTING + 1) + "}" * (MAX_NESTING + 1),
        r"\begin{alignat}{999999999}a\end{alignat}",
        r"\color{red}" * (MAX_NESTING + 1),
    ],
    ids=["macro", "long", "deep", "columns", "colours"],
)
def test_a_formula_past_the_limits_stays_text(tex):
    [piece] = cut_into_pieces(f"$${tex}$$")
    assert (piece["kind"], source(piece)) == ("text", f"$${tex}$$")


def test_a_huge_step_shows_its_head_and_its_fault_and_counts_the_rest():
    text = "a " * 2_000_000 + "2+2=5" + " b" * 500_000
    pieces = cut(text, "2+2=5")
    gaps = [piece for piece in pieces if isinstance(piece, dict) and piece["kind"] == "gap"]
    shown = sum(len(source(piece)) for piece in pieces if piece not in gaps)
    assert marked(pieces) == ["2+2=5"]
    assert MAX_SHOWN_LENGTH < shown < MAX_SHOWN_LENGTH + 1_000
    assert shown + sum(gap["count"] for gap in gaps) == len(text)


PARTS = ["$", "$$", r"\(", r"\)", "`", "{", "}", r"\boxed{", "\\", "&", "x", " ", "😀", "2", "\n"]
PARTS += [r"\left", r"\right", r"\big", "$x", "x$"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from(PARTS), max_size=25).map("".join),
    st.lists(st.builds(Mark, st.integers(-2, 40), st.integers(-2, 40), st.just("1")), max_size=3),
)
def test_cutting_loses_no_text_whatever_the_spans(text, marks):
    assert "".join(map(source, cut_into_pieces(text, marks))) == text
