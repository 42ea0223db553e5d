"""Filters, mapped columns, rows that are left out and reports of bad cells, in the reader and in each command."""

import json

import numpy as np
import pytest

import emlopt
from emlopt.models import cargo, scc, seasonal
from emlopt.models.assortment.reading import read_items_and_history
from emlopt.models.cli import main
from emlopt.models.hotel import read_bookings
from emlopt.models.tables import Dialect, read_table

SALES = {
    "type": ["Organic", "organic", "Plain, loose", "Plain", "Plain"],
    "store": ["1", "2", "5", "10", "1.0"],
    "date": ["31/12/2022 14:00", "01/01/2023", "02/01/2023", "01/02/2023", ""],
    "price": ["9,5", "100", "20", "", "1.000,5"],
}


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        (["type=ORGANIC"], [1, 2]),
        (["Type != organic", "store=1,2,5"], [3, 5]),
        (["type=plain, loose"], [3]),
        (["store>2"], [3, 4]),
        (["store!=7"], [1, 2, 3, 4, 5]),
        (["price<100"], [1, 3]),
        (["price>=9.5", "price<=20,0"], [1, 3]),
        (["price!="], [1, 2, 3, 5]),
        (["date>=2023-01-01"], [2, 3, 4]),
        (["date<=2022-12-31"], [1]),
        (["date=2023-01"], [2, 3]),
        (["date>2022"], [2, 3, 4]),
        (["date>02/01/2023"], [4]),
    ],
)
def test_a_filter(where, rows):
    table = read_table(SALES, (), Dialect(where=where))
    assert (table.row_numbers, table.left_out) == (rows, {})


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (["tipe=organic"], "no column 'tipe'. Did you mean 'type'"),
        (["type!=organik"], "no 'organik' in the column 'type'.*Did you mean 'Organic'"),
        (["store=1,7"], "no '7' in the column 'store'"),
        (["type=organic", "store>2"], "no row that meets 'type=organic' and 'store>2'"),
        (["price"], "not understood"),
        (["price<cheap"], "compares numbers with 'cheap'"),
        (["date<soon"], "compares dates with 'soon'"),
        (["type>3"], "5 bad cells"),
    ],
)
def test_a_bad_filter(where, message):
    with pytest.raises(emlopt.InputError, match=message):
        read_table(SALES, (), Dialect(where=where))


def test_other_rows_tell_the_spelling_but_are_not_checked():
    cells = {"shop": list("abc"), "week": ["2024-05", "2024-20", "2024-21"], "price": ["1.250", "2,5", "ask"]}
    table = read_table(cells, (), Dialect(where=["shop=a", "price>1"]))
    assert (table.numbers("price")[0], table.dates("week")[0]) == (1250, np.datetime64("2024-01-29"))
    table = read_table({"shop": list("abc"), "price": ["$1", "$2", "3 €"]}, (), Dialect(where=["shop=c"]))
    assert table.numbers("price").tolist() == [3]


def test_mapped_columns():
    dialect = Dialect(columns={"price": "Net", "item": "SKU"}, where=["sku!=b"])
    table = read_table({"sku": list("abc"), "price": [9, 9, 9], "net": [1, 2, 3]}, ["item", "price"], dialect)
    assert table.columns == ["item", "price (unmapped)", "price"] and table.numbers("price").tolist() == [1, 3]
    assert "row 3, column 'net': '3' is odd" in str(table.error(1, "price", "is odd", "Even it."))
    with pytest.raises(emlopt.InputError, match=r"no column 'SKU'\. Did you mean 'skus'"):
        read_table({"skus": ["a"]}, ["item"], dialect)
    with pytest.raises(emlopt.InputError, match="names a column twice"):
        Dialect(columns={"price": "net", "cost": "Net"})


def test_rows_that_are_left_out_are_named():
    whole = read_table({"x": range(1, 13)})
    table = whole.without([0], "a total").without([], "nothing")
    table = table.without(table.numbers("x") % 2 == 0, "no price").without([0], "no price")
    assert table.numbers("x").tolist() == table.row_numbers == [5, 7, 9, 11]
    assert table.left_out_lines() == ["1 row with a total: 1", "7 rows with no price: 2, 3, 4, 6, 8 and 2 more"]
    assert (len(whole), whole.left_out) == (12, {})


def test_one_error_names_all_bad_cells():
    table = read_table({"price": ["1", "ask", "", "4"], "day": ["2024-01-01", "", "2024-01-03", "soon"]})
    with pytest.raises(emlopt.InputError) as raised:
        table.require_cells(["price"], ["day"], optional=True)
    assert str(raised.value).startswith(
        "The table has 2 bad cells: row 2, column 'price': 'ask' is not a number; "
        "row 4, column 'day': 'soon' is not a date like the others. Write"
    )
    with pytest.raises(emlopt.InputError, match="4 bad cells"):
        table.require_cells(["price"], ["day"])
    with pytest.raises(
        emlopt.InputError, match=r"101 bad cells.*row 100, column 'b': 'x' is not a number; and 81 more"
    ):
        read_table({"a": ["x"] * 100, "b": [1] * 99 + ["x"]}).require_cells(["a", "b"])


def test_assort_maps_filters_and_names_its_totals(tmp_path, capsys):
    (path := tmp_path / "items.csv").write_text(
        "Artikel;Umsatz;satisfaction\nTee;100 EUR;95%\nKaffee;200 EUR;85%\nMilch;50 EUR;97%\nGesamt;350 EUR;92%\n"
    )
    command = ["assort", str(path), "--column", "item=Artikel", "--column", "revenue=Umsatz"]
    assert main([*command, "--json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert (plan["revenue"], plan["left_out"]) == (350, {"items": {"a total": [5]}})
    assert main([*command, "--where", "Umsatz<200"]) == 0
    assert "2 of 2 items: Tee, Milch" in capsys.readouterr().out
    assert main(command) == 0
    assert "1 row with a total: 5" in capsys.readouterr().out
    for pair, words in (("space=Platz", "no column 'Platz'"), ("spice=satisfaction", "'spice', which is not read")):
        assert main([*command, "--column", pair]) == 1
        assert words in capsys.readouterr().err


def test_a_condition_applies_to_the_items_or_else_to_the_history():
    items = {"item": ["a", "b"], "brand": ["x", "y"]}
    history = {"brand": list("xyy"), "year": [2020, 2024, 2024], "sales": [5, 7, 9], "satisfaction": [1, 1, 1]}
    dialect = Dialect(columns={"revenue": "sales"}, where=["brand=x", "year>2020"])
    items, past = read_items_and_history(items, history, None, dialect)
    assert (items.text("item"), past.numbers("revenue").tolist()) == (["a"], [7, 9])


@pytest.mark.parametrize("command", ["assort", "hotel", "cargo", "map-jobs", "seasonal"])
def test_a_filter_with_no_table_is_refused(command, capsys):
    assert main([command, "--where", "a=1"]) == 1
    assert "--where needs a table" in capsys.readouterr().err


def read_episodes(source):
    instance = cargo.generate_instance()
    return cargo.read_episodes({f"t{period}": [1, 2, 3] for period in range(instance.periods)} | source, instance)


BOOKINGS = {"booked": ["2024-01-01"] * 2 + ["Total"], "arrival": ["2024-02-01"] * 2 + [""], "cancelled": [0, 0, ""]}


@pytest.mark.parametrize(
    ("read", "labels", "amounts"),
    [
        (scc.read_workload, {"job": ["a", "b", "Summe"]}, ["cpi"]),
        (seasonal.fit_demand, {"price": [5, 6, "Total"]}, ["sold", "customers"]),
        (read_episodes, {"episode": ["1", "2", "Total"]}, ["t0", "t1"]),
        (lambda source: read_bookings(source, 9), BOOKINGS, ["nights", "rooms", "price"]),
    ],
)
def test_the_other_readers_name_totals_and_all_bad_cells(read, labels, amounts):
    with pytest.raises(emlopt.InputError, match="1 row with a total: 3"):
        read(labels | dict.fromkeys(amounts, (1, 2, 3)))
    labels = {name: [*cells[:2], cells[0]] if name != "job" else list("abc") for name, cells in labels.items()}
    with pytest.raises(emlopt.InputError, match=f"{2 * len(amounts)} bad cells"):
        read(labels | dict.fromkeys(amounts, ("x", 2, "y")))
