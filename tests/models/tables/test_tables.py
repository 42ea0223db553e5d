"""The table reader and writer."""

import csv
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emlopt
from emlopt.models.tables import Dialect, read_table, write_csv

CLEAN = "item,unit price,day\n007,1234.5,2024-01-31\n=1+1,0.25,2024-02-01\n"
SAVED = {
    "clean": CLEAN,
    "semicolons": "item;unit price;day\n007;1.234,5;31.01.2024\n=1+1;0,25;01.02.2024\n",
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "header case and spaces": CLEAN.replace("item,unit price,day", " ITEM , Unit_Price,Day "),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title rows": "Sales by item, all shops\nsep=,\n\n" + CLEAN,
    "American": 'item,unit price,day\n007,"$1,234.50",1/31/24 0:00\n=1+1,$0.25,2/1/24 0:00\n',
    "month names": 'item,unit price,day,\n007,1 234.5,31 Jan 2024,\n\'=1+1,2.5e-1,"February 1, 2024"\n',
}


def saved(tmp_path, content, dialect=None):
    (path := tmp_path / "sales.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ["item", "unit price"], dialect)


def assert_clean(table):
    assert table.text("item") == ["007", "=1+1"]
    assert table.numbers("unit price").tolist() == [1234.5, 0.25]
    assert table.dates("day").tolist() == [datetime(2024, 1, 31), datetime(2024, 2, 1)]
    assert [table.kind(column) for column in table.columns] == ["text", "number", "date"]


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it(name, tmp_path):
    assert_clean(saved(tmp_path, SAVED[name]))


def test_a_workbook_and_a_data_frame(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Sales"],
        [],
        ["Item", "Unit price", "Day"],
        [7, 1234.5, datetime(2024, 1, 31)],
        ["=1+1", 0.25, datetime(2024, 2, 1)],
    ):
        sheet.append(row)
    sheet["A4"].number_format, sheet["A5"].data_type = "000", "s"
    book.save(path := tmp_path / "sales.xlsx")
    assert_clean(read_table(path, ["item"]))
    assert_clean(
        read_table(
            pd.DataFrame(
                {
                    "item": ["007", "=1+1"],
                    "unit price": [1234.5, 0.25],
                    "day": pd.to_datetime(["2024-01-31", "2024-02-01"]),
                }
            )
        )
    )
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(emlopt.EmloptError, match="not a readable xlsx"):
        read_table(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.25", "cheap"), "row 3, column 'unit price': 'cheap' is not a number"),
        (CLEAN.replace("0.25", "inf"), "row 3, column 'unit price': 'inf' is not a number"),
        (CLEAN.replace("0.25", ""), "row 3, column 'unit price': the empty cell"),
        (CLEAN.replace("0.25", "0,25"), "row 3, has 4 cells"),
        (CLEAN.replace("unit price", "unit prize"), "no column 'unit price'. Did you mean 'unit prize'"),
        (CLEAN.replace("day", "Unit Price"), "2 columns called"),
        (CLEAN.replace("2024-02-01", "2024-02-31"), "row 3, column 'day'.*not a date"),
        (CLEAN.replace("007", '"007'), "row 2, is not CSV"),
        ("item;unit price;day\na;1.234;2024-01-01\n", "'1.234' may have decimals or thousands.*--decimal"),
        ("item,unit price,day\na,1,01/02/2024\n", "day/month or month/day.*--dates"),
        ("item,unit price\nBrötchen,1\n".encode("cp1252"), "--encoding cp1252"),
        ("\n \n", "is empty"),
    ],
)
def test_a_bad_or_ambiguous_file_is_named(content, message, tmp_path):
    with pytest.raises(emlopt.EmloptError, match=message):
        table = saved(tmp_path, content)
        table.numbers("unit price"), table.dates("day")


def test_the_dialect_settles_what_the_file_leaves_open(tmp_path):
    table = saved(tmp_path, "item;unit price;day\nö;1.234;01/02/2024\n".encode("cp1252"), Dialect("cp1252", ",", False))
    assert (table.text("item"), table.numbers("unit price")[0], table.dates("day")[0]) == (
        ["ö"],
        1234,
        np.datetime64("2024-01-02"),
    )


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_survive_any_pair_of_marks(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert read_table({"a": cells}).numbers("a").tolist() == [amount / 100 for amount in cents]


def test_text_stays_text_and_a_failed_write_leaves_the_old_file(tmp_path):
    write_csv(path := tmp_path / "plan.csv", [{"=name": "=1+1", "change": -0.5}, {"=name": "007", "change": 1.0}])
    assert list(csv.reader(path.read_text().splitlines())) == [["'=name", "change"], ["'=1+1", "-0.5"], ["007", "1"]]
    before = path.read_bytes()
    with pytest.raises(UnicodeError):
        write_csv(path, [{"name": "fine"}, {"name": "\ud800"}])
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
