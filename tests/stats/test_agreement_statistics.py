import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.stats import cohen_kappa, fleiss_kappa, krippendorff_alpha


def counts_of(units):
    return np.array([[unit.count(value) for value in "12345"] for unit in units], dtype=float)


@pytest.mark.parametrize(
    ("confusion", "kappa"),
    [([[20, 5], [10, 15]], 0.4), ([[45, 15], [25, 15]], 0.1304), ([[25, 35], [5, 35]], 0.2593)],
)
def test_cohen(confusion, kappa):
    assert cohen_kappa(np.array(confusion, dtype=float)) == pytest.approx(kappa, abs=5e-5)


def test_fleiss_on_the_usual_example_of_fourteen_raters():
    rows = "0000e 02642 00356 03920 22811 77000 32630 25322 65210 02237"
    counts = np.array([[int(digit, 16) for digit in row] for row in rows.split()], dtype=float)
    assert fleiss_kappa(counts, np.ones(10)) == pytest.approx(0.2099, abs=5e-5)


def test_alpha_on_krippendorffs_example_with_missing_ratings():
    units = "111 2232 3333 3333 2222 1234 4444 1121 2222 555 11"
    alpha = krippendorff_alpha(counts_of(units.split()), np.ones(11))
    assert alpha == pytest.approx(0.743, abs=5e-4)


def test_one_category_or_no_unit_is_undefined():
    assert cohen_kappa(np.array([[4.0, 0], [0, 0]])) is cohen_kappa(np.zeros((2, 2))) is None
    for statistic in (fleiss_kappa, krippendorff_alpha):
        assert statistic(counts_of(["11", "111"]), np.ones(2)) is None
        assert statistic(counts_of(["12"]), np.zeros(1)) is None


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.text("123", min_size=3, max_size=3), st.integers(1, 3))))
def test_alpha_is_fleiss_corrected_for_the_sample_and_weights_repeat_units(drawn):
    units, weights = zip(("112", 1), *drawn, strict=True)
    repeated = np.repeat(counts_of(units), weights, axis=0)
    kappa, ratings = fleiss_kappa(repeated, np.ones(len(repeated))), repeated.sum()
    alpha = krippendorff_alpha(counts_of(units), np.array(weights, dtype=float))
    assert 1 - alpha == pytest.approx((1 - kappa) * (ratings - 1) / ratings)
