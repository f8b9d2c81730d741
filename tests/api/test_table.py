"""The table that every job's metrics are shown in."""

import io
from xml.etree import ElementTree

import pytest
from rich.console import Console

from misstep.app.tables.table import DECIMAL, PERCENT, Column, Format, Table
from misstep.core.stats import Estimate

ESTIMATE = Estimate(0.5, (0.25,) * 20 + (0.75,) * 20)


def lines(table, width=80):
    screen = io.StringIO()
    Console(file=screen, width=width, color_system=None).print(table)
    return [line.rstrip() for line in screen.getvalue().splitlines()]


def html_rows(table):
    return [[c.text or "" for c in row] for row in ElementTree.XML(table.to_html()).iter("tr")]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (PERCENT(ESTIMATE), ("50.0", "25.0 to 75.0")),
        (PERCENT(Estimate(None)), ("n/a", "")),
        (PERCENT(None), ("n/a", "")),
        (PERCENT.signed(-0.0001, (-0.02, 0.013)), ("+0.0", "-2.0 to +1.3")),
        (DECIMAL(1), ("1.000", "")),
        (Format(1, scale=100, unit="%", interval_places=0)(ESTIMATE), ("50.0%", "25% to 75%")),
    ],
)
def test_a_number_and_its_interval_have_one_spelling(cell, expected):
    assert cell == expected


def test_intervals_stand_beside_their_values_or_below_them():
    table = Table("Rule", "Rows", Column("A", interval="Interval"), "B", interval_label="  from")
    table.add("best", 1200, PERCENT(ESTIMATE), DECIMAL(ESTIMATE))
    table.add("other", None)
    assert lines(table) == [
        "Rule     Rows     A      Interval               B",
        "best    1,200  50.0  25.0 to 75.0           0.500",
        "  from                             0.250 to 0.750",
        "other     n/a",
    ]
    assert html_rows(table) == [["Rule", "Rows", "A", "Interval", "B"], *table.rows]


def test_a_table_that_shares_a_terminals_header_has_its_own_in_html():
    table = Table("", "Rows", show_header=False)
    assert table.to_html() == ""
    table.add("one", 1)
    assert (lines(table), html_rows(table)) == (["one  1"], [["", "Rows"], ["one", "1"]])


def test_text_is_never_markup():
    text = "[red]<b>&$x$\x1b[2J"
    table = Table(text, "n")
    table.add(text, text)
    shown = text.replace("\x1b", "\\x1b")
    assert html_rows(table) == [[shown, "n"], [shown, shown]]
    assert lines(table)[1].split() == [shown, shown]


def test_a_long_label_is_folded_and_the_numbers_stay_whole():
    table = Table("", Column("Accuracy", interval="Interval"))
    table.add("x" * 100, PERCENT(ESTIMATE))
    shown = lines(table, width=50)
    assert "".join(shown).count("x") == 100
    assert shown[1].endswith("50.0  25.0 to 75.0")


def test_a_cell_too_many_is_a_bug():
    with pytest.raises(ValueError, match="longer"):
        Table("", "one").add("label", 1, 2)
