"""Tables that are saved with semicolons."""

from decimal import Decimal

import pytest
from hypothesis import given, settings, strategies as st

from misstep.data.answers.correctness import same_answer
from misstep.data.records import BadRow
from misstep.data.stored.source import original_row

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
        (["1.234", "7,5", "1,234", "1,05"], ["1234", "7.5", "1.234", "1.05"]),
        (["1.234", "7,5"], [DOUBT, "7,5"]),
        (["x = 7,5", "EUR 1.234", "7,5 square feet"], ["x = 7.5", "EUR 1234", "7.5 square feet"]),
        (["1.234,5", "-0,25", "1 234,5", "1,5E+03"], ["1234.5", "-0.25", "1234.5", "1500"]),
        (["7,50 €", "12,5 %", "2, 3", "(1,5)"], ["7.50 €", "12.5 %", "2, 3", "(1,5)"]),
        (["2.500", "1.250.000"], ["2500", "1250000"]),
        (["1.234;0,5"], ["1234"]),
        (["1.234", "2.5", "1,234"], ["1.234", "2.5", "1,234"]),
        (["1.234;0.5"], ["1.234"]),
        (["0.125", "1234.567"], ["0.125", "1234.567"]),
        (["1.234", "12"], [DOUBT, "12"]),
        (["1.234", "2.5", "7,05"], [DOUBT, "2.5", "7.05"]),
        (["2,3;0.5"], ["2,3"]),
        (["1,2,3", "2,3"], ["1,2,3", "2,3"]),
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
        assert answer == DOUBT or same_answer(answer, format(number, "f")) is not False


@pytest.mark.parametrize("delimiter", ";\t")
def test_a_solution_shows_whether_a_pair_is_a_list(files, delimiter):
    for said, meant in (("2.3", ["2.3", "3125"]), ("2, 3", ["2,3", "3.125"])):
        text = f"response;answer\nIt is {said};2,3\nIt is that;3.125\n".replace(";", delimiter)
        assert [example.answer for example in files.examples(text, "in.csv")] == meant


def test_other_columns_settle_nothing_and_every_cell_comes_back(files):
    row = {"response": "So 7.5", "answer": "7,5", "reward": "0,5", "chapter": "4.120"}
    [scored] = files.score(f"{';'.join(row)}\n{';'.join(row.values())}\n", "in.csv")
    assert (scored["source"]["answer"], original_row(scored)) == ("7.5", row)
    [bad] = files.read("response;answer;tags;temperature\nSo it is;1.234;3,4;0.7\n", "in.csv")
    assert "decimal comma" in bad.message
