"""Tables that are saved with semicolons."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from misstep.formats.reading import BadRow

DOUBT = "in doubt"


def table(*rows, solution="So it is as I said"):
    return "id;response;answer;reward\n" + "".join(f"1.10;{solution};{row}\n" for row in rows)


def answers(files, *rows, **more):
    items = files.read(table(*rows, **more), "in.csv")
    assert all("decimal comma" in item.message for item in items if isinstance(item, BadRow))
    return [DOUBT if isinstance(item, BadRow) else item.example.answer for item in items]


@pytest.mark.parametrize(
    ("rows", "meant"),
    [
        (["1.234", "7,5", "1,234"], ["1234", "7.5", "1.234"]),
        (["1.234,5", "-0,25", "1 234,5", "1,5E+03"], ["1234.5", "-0.25", "1234.5", "1500"]),
        (["7,50 €", "12,5 %", "2, 3", "(1,5)"], ["7.50 €", "12.5 %", "2, 3", "(1,5)"]),
        (["2.500", "1.250.000"], ["2500", "1250000"]),
        (["1.234;0,5"], ["1234"]),
        (["1.234", "2.5", "1,234"], ["1.234", "2.5", "1234"]),
        (["1.234;0.5"], ["1.234"]),
        (["0.125", "1234.567"], ["0.125", "1234.567"]),
        (["1.234", "12"], [DOUBT, "12"]),
        (["1.234", "2.5", "7,5"], [DOUBT, "2.5", DOUBT]),
        (["2,3;0.5"], [DOUBT]),
        (["1,2,3", "2,3"], ["1,2,3", DOUBT]),
    ],
)
def test_references_are_read_as_the_table_means_them(files, rows, meant):
    assert answers(files, *rows) == meant


def test_a_solution_that_ends_on_the_same_digits_may_mean_either(files):
    assert answers(files, "1.234;0,5", solution="So it is 1.234") == [DOUBT]


def test_other_numbers_get_points_and_ids_stay(files):
    [example] = files.examples(table("7;0,75"), "in.csv")
    assert (example.trace.id, example.fields["reward"]) == ("1.10", "0.75")


def test_a_table_with_commas_is_left_alone(files):
    examples = files.examples('response,answer\nSo it is,1.234\nSo it is,"2,3"\n', "in.csv")
    assert [example.answer for example in examples] == ["1.234", "2,3"]


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(-(10**7), 10**7), st.integers(0, 4)), min_size=1, max_size=5),
    st.sampled_from([",.", ".,"]),
    st.sampled_from([",f", "f"]),
)
def test_no_number_is_silently_read_as_another(files, drawn, marks, form):
    numbers = [Decimal(digits).scaleb(-places) for digits, places in drawn]
    cells = [format(number, form).translate(str.maketrans(",.", marks)) for number in numbers]
    for number, answer in zip(numbers, answers(files, *cells), strict=True):
        assert answer == DOUBT or Decimal(answer) == number
