"""Dates and numbers as people write them, and as workbooks hold them."""

import re
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from zipfile import ZipFile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emlopt
from emlopt.models.scc import read_workload
from emlopt.models.tables import Dialect, read_table


def column(cells, name="x"):
    return read_table({name: cells})


def days(table, name="x"):
    return table.dates(name).astype("datetime64[D]").tolist()


def named(names, pattern):
    return lambda day: pattern.format(name=names.split()[day.month - 1], day=day)


def serial(day):
    return (day - date(1899, 12, 30)).days


GERMAN = "Jan Feb Mrz Apr Mai Jun Jul Aug Sep Okt Nov Dez"
FRENCH = "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc."
SPANISH = "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre"
MONTHS = [
    *(f"{{:{own}}}".format for own in ("%b-%y", "%b %y", "%b %Y", "%B %Y", "%Y-%m", "%m/%Y", "%m.%Y", "%m/%y")),
    *(f"{{:{own}}}".format for own in ("%YM%m", "%Y%m", "%Y %b", "%y-%b", "%Y%m%d", "%d-%m-%Y", "%m/%d/%Y")),
    serial,
    named(GERMAN, "{name} {day:%y}"),
    named(FRENCH, "{name}-{day:%y}"),
    named(SPANISH, "{name} de {day.year}"),
    named("gen feb mar apr mag giu lug ago set ott nov dic", "{name} {day.year}"),
    named("jan feb mrt apr mei jun jul aug sep okt nov dec", "{name} {day.year}"),
    named("jan fev março abr maio jun jul ago set out nov dez", "{name}/{day.year}"),
]
WEEKS = [
    *(f"{{:{own}}}".format for own in ("%G-W%V", "%GW%V", "W%V %G", "%G-%V", "%G%V", "KW %V/%G", "Week %V, %G")),
    *(f"{{:{own}}}".format for own in ("%Y%m%d", "%d-%b-%y", "%A, %B %d, %Y", "%Y/%m/%d", "%Y-%m-%dT00:00:00Z")),
    serial,
    named(GERMAN, "{day.day}. {name} {day.year}"),
    named(FRENCH, "{day.day} {name} {day.year}"),
    named(SPANISH, "{day.day} de {name} de {day.year}"),
]


@pytest.mark.parametrize("spell", MONTHS)
@given(st.integers(2005 * 12, 2026 * 12), st.integers(14, 40), st.sampled_from([1, -1]))
def test_months(spell, first, count, order):
    months = [date(month // 12, month % 12 + 1, 1) for month in range(first, first + count)][::order]
    table = column(list(map(spell, months)))
    assert table.kind("x") == "date" and days(table) == months


@pytest.mark.parametrize("spell", WEEKS)
@given(st.integers(0, 1000), st.integers(54, 70))
def test_weeks(spell, first, count):
    mondays = [date(2007, 1, 1) + timedelta(weeks=week) for week in range(first, first + count)]
    table = column(list(map(spell, mondays)))
    assert table.kind("x") == "date" and days(table) == mondays


@pytest.mark.parametrize(
    "cells", [["2023-Q4", "2024-Q1"], ["Q4 2023", "Q1 2024"], ["4Q23", "1Q24"], ["T4 23", "T1 24"]]
)
def test_quarters(cells):
    assert days(column(cells)) == [date(2023, 10, 1), date(2024, 1, 1)]


@pytest.mark.parametrize("pattern", ["%b-%d", "%d-%b", "%b %d", "%m/%d"])
@pytest.mark.parametrize(("step", "count"), [(1, 10), (1, 40), (1, 365), (7, 10), (7, 52)])
def test_a_day_with_no_year_is_no_date(pattern, step, count):
    table = column([f"{date(2023, 1, 2) + timedelta(step * day):{pattern}}" for day in range(count)])
    assert table.kind("x") == "text"
    with pytest.raises(emlopt.InputError, match="may be a day with no year"):
        table.dates("x")


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("id", range(45001, 45100), "number"),
        ("id", range(202401, 202450), "number"),
        ("id", range(20240101, 20240125), "number"),
        ("postcode", range(45000, 45600, 30), "number"),
        ("sales per week", [45120, 44870, 45333, 45001, 46210, 43999], "number"),
        ("sales to date", [45120, 45870, 46333], "number"),
        ("year", range(2015, 2025), "number"),
        ("week", range(1, 53), "number"),
        ("date", [20240101, 20241301], "number"),
        ("OrderDate", [45120, 44870], "date"),
        ("week ending", [20240107], "date"),
        ("code", ["1234-05", "1234-06"], "text"),
        ("oil", ["10W40", "15W-40", "20W50"], "text"),
        ("size", ["W32/34", "W30/32"], "text"),
        ("drill", ["1/32", "3/32", "5/32"], "text"),
        ("box", ["Set 12", "Set 24", "Set 50"], "text"),
    ],
)
def test_digits_are_dates_only_on_good_evidence(name, cells, kind):
    assert column(list(cells), name).kind(name) == kind


def test_digits_are_read_as_dates_when_asked():
    assert column([45444.5]).dates("x").tolist() == [datetime(2024, 6, 1, 12)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"01/{month:02}/2024" for month in range(1, 13)], "row 2.*day/month or month/day"),
        (["2023-11", "2023-12", "2023-13", "2024-01"], "row 3.*not a date"),
        (["2024-01-31", "2024-13-01"], "row 2.*not a date"),
        (["2024-01-30", "2024-01-31", "Jan 2024"], "row 3.*not a date"),
    ],
)
def test_dates_that_cannot_be_told(cells, message):
    with pytest.raises(emlopt.InputError, match=message):
        column(cells).dates("x")


def test_missing_dates_and_dates_from_elsewhere():
    table = column(["Dec-23", "-", "Jan-24", "n/a"])
    assert np.isnat(table.dates("x", optional=True)).tolist() == [False, True, False, True]
    assert table.date_like("x", "Feb-24") == table.date_like("x", "2024-02-01") == np.datetime64("2024-02-01")
    assert table.date_like("x", "soon") is None


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,"]),
    st.sampled_from(["{}", "{} EUR", "CHF {}", "{} zł", "R$ {}", "${}", "{}€", "Fr. {}", "{} kr.", "USD{}"]),
    st.sampled_from(["-{}", "({})", "{}-", "\u2212{}"]),
    st.booleans(),
)
def test_money(cents, marks, currency, minus, minus_inside):
    def spelled(amount):
        digits, sign = f"{abs(amount) / 100:,.2f}".translate(str.maketrans(",.", marks)), minus if amount < 0 else "{}"
        return currency.format(sign.format(digits)) if minus_inside else sign.format(currency.format(digits))

    assert column(list(map(spelled, cents))).numbers("x").tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["\uff16\uff0e\uff15"], [6.5]),
        (["12,-", "3,50"], [12, 3.5]),
        (["1,23,456.5"], [123456.5]),
        (["$5", "6 USD", "7", "$.50"], [5, 6, 7, 0.5]),
    ],
)
def test_other_numbers(cells, values):
    assert column(cells).numbers("x").tolist() == values


@pytest.mark.parametrize(
    "cell", ["12 kg", "12k", "3 ft", "1€50", "5% EUR", "(-5)", "-5-", "$5 EUR", "EUR", "$6", "1e999"]
)
def test_no_unit_and_no_second_currency_is_dropped(cell):
    with pytest.raises(emlopt.InputError, match="row 3"):
        column(["1 EUR", "2 €", cell]).numbers("x")


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("stored", [float, np.float32, Decimal])
def test_a_stored_number_is_not_read_again(stored, decimal):
    table = read_table(
        {"x": [stored("1.125"), "1.125", "0,5"], "y": [stored("2.375")] * 3}, (), Dialect(decimal=decimal)
    )
    assert table.numbers("x").tolist() == [1.125, 1125, 0.5] and table.numbers("y").tolist() == [2.375] * 3


def test_a_workbook_as_its_user_sees_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["item", "low", "high"])
    book.active.append(["old", 99, 99])
    sheet = book.create_sheet()
    for row in (["Limits"], ["item", "low", "high", "twice"], ["a", 1.125, "2,5", "=B3*2"], ["b", None, 3], ["c", 4]):
        sheet.append(row)
    for area in ("A1:D1", "B3:B4", "B5:C5"):
        sheet.merge_cells(area)
    book.worksheets[0].sheet_state, book.active = "hidden", 1
    book.save(path := tmp_path / "limits.xlsx")
    table = read_table(path)
    assert (table.numbers("low").tolist(), table.numbers("high").tolist()) == ([1.125, 1.125, 4], [2.5, 3, 4])
    with pytest.raises(emlopt.InputError, match="row 3, column 'twice': the formula in D3 was saved without its value"):
        table.numbers("twice", optional=True)


def test_a_formula_with_its_value_is_read(tmp_path):
    book = openpyxl.Workbook()
    for row in (["item", "x"], ["a", "=1+1"], ["b", "=T(0)"]):
        book.active.append(row)
    book.save(draft := tmp_path / "draft.xlsx")
    # openpyxl computes nothing, so the values go in as a spreadsheet program writes them.
    with ZipFile(draft) as old, ZipFile(path := tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            xml = re.sub(rb"1\+1</f><v ?(/>|></v>)", b"1+1</f><v>2</v>", old.read(name))
            new.writestr(name, xml.replace(b'<c r="B3"', b'<c r="B3" t="str"'))
    np.testing.assert_equal(read_table(path).numbers("x", optional=True), [2, np.nan])


def test_labels_that_look_alike_are_one():
    cells = ["Café", "Cafe\u0301", " CAFÉ.", "\uff23afé", "Caf\u200bé\x00", "Cafe", "1", "1."]
    assert column(cells).text("x") == ["Café"] * 5 + cells[5:]


def test_unicode_text_is_read_once_its_encoding_is_named(tmp_path):
    (path := tmp_path / "items.txt").write_text("item\trevenue\nThé\t5\n", "utf-16")
    with pytest.raises(emlopt.InputError, match="--encoding utf-16"):
        read_table(path)
    assert read_table(path, (), Dialect("utf-16")).text("item") == ["Thé"]


@pytest.mark.parametrize(
    "saved", ["Cafe\u0301 cre\u0300me", "Café\u00a0crème", "Café\u202fcrème", "Café crème\x00", "\u200b Café crème"]
)
def test_a_label_is_read_as_it_would_be_typed(saved):
    assert column([saved, "Box 2 m²"]).text("x") == ["Café crème", "Box 2 m²"]


def test_an_id_of_invisible_characters_is_missing():
    with pytest.raises(emlopt.InputError, match=r"row 2.*missing value"):
        column(["a", "\u200b"]).ids("x")


@pytest.mark.parametrize("name", ["job 1", "job\u00a01"])
def test_a_job_is_pinned_by_its_name_as_typed_or_as_saved(name):
    workload = read_workload({"job": ["job\u00a01", "job 2"], "cpi": [1.5, 2]})
    assert replace(workload, pinned={name: 3}).pinned == {"job 1": 3}
