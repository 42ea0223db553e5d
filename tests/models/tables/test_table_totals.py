"""Totals are found by their sums, and ordinary rows that happen to add up are kept."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emlopt
from emlopt.models.tables import Dialect, read_table


def items(text, where=()):
    """From "Tea 100, Coffee 200"."""
    names, revenue = zip(*(part.rsplit(" ", 1) for part in text.split(", ")), strict=True)
    table = read_table({"item": names, "revenue": revenue}, (), Dialect(where=where))
    return table.without_totals(["revenue"], ["item"])


def sales(products=4, periods=9, seed=0):
    random = np.random.default_rng(seed)
    dates = pd.date_range("2024-01-01", periods=periods, freq="W-MON").strftime("%Y-%m-%d")
    frame = pd.MultiIndex.from_product([[f"p{n}" for n in range(products)], dates]).to_frame(False, ["product", "date"])
    level = np.outer(random.uniform(30, 90, products), random.uniform(0.5, 2, periods)).ravel()
    return frame.assign(price=random.uniform(2, 9, len(frame)).round(2), units=random.poisson(level))


def total(group, **cells):
    return pd.DataFrame([{"product": "", "date": "", "price": None, "units": group.units.sum()} | cells])


def with_totals(frame, by, make, above=False):
    blocks = [[group, make(key, group)][:: -1 if above else 1] for key, group in frame.groupby(by)]
    return pd.concat([part for block in blocks for part in block])


def cleaned(frame, where=(), labels=("product",)):
    return read_table(frame, (), Dialect(where=where)).without_totals(["units"], labels, "date")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Tea 100, Coffee 200, Milk 50, Total 350", [4]),
        ("Gesamtergebnis 350, Tea 100, Coffee 200, Milk 50", [1]),
        ("Tea 100, Coffee 200, Итого 300", [3]),
        ("Tea 100, Total 100", [2]),
        ("Tea 100, Coffee 200, Hot Total 300, Milk 50, Dairy Total 50", [3, 5]),
        ("Milk 50, Dairy Total 50, Tea 100, Coffee 100, Hot Total 200, Grand Total 250", [2, 5, 6]),
        ("Tea 101.37, Coffee 212.55, Milk 48.21, Jumla 362.13", [4]),
        ("Tea 101.37, Coffee 212.55, Milk 48.21, Total 362.14", [4]),
        ("Hot 313.92, Tea 101.37, Coffee 212.55, Dairy 48.21, Milk 48.21, Jumla 362.13", [1, 4, 6]),
        (
            "Drinks 1621, Hot 1139, Tea 412, Coffee 727, Cold 482, Cola 301, Water 181, Food 77, Cake 77, Bun 77",
            [1, 2, 5, 8, 9],
        ),
        (
            "a 13, b 24, A Total 37, c 5, d 9, B Total 14, North Total 51, e 7, C Total 7, South Total 7, Total 58",
            [3, 6, 7, 9, 10, 11],
        ),
        ("Tea 113, Coffee 224, Hot Total 337, Milk 50, Cake 61", [3]),
        ("Tea 100, Refund -30, Coffee 200, Total 270", [4]),
        ("Tea 100, Colgate Total 35, Coffee 200, Total 335", [4]),
        ("Total 300, Tea 100, Coffee 200, Total 300", [1, 4]),
    ],
)
def test_totals_in_a_list(text, rows):
    assert items(text).left_out == {"a total": rows}


@pytest.mark.parametrize(
    "text",
    [
        "Tea 100, Coffee 200, Cake 300",
        "Cake 300, Tea 100, Coffee 200",
        "Tea 123.45, Coffee 123.45",
        "a 1, b 1, c 2, d 4, e 8",
        "a 5, b 5, c 7, d 7, e 9, f 9",
        "a 0, b 0, c 0",
        "Tea 100, Colgate Total 100",
        "Colgate Total 900, Tea 100, Coffee 200",
        "Tea 100, Colgate Total 35, Total Care 20, All Bran 7",
        "load 3, sum 4, store 9",
        "Tea cheap, Coffee , Cake 3",
    ],
)
def test_ordinary_rows_stay(text):
    assert items(text).left_out == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Tea 100, Coffee 200, Total 350", "row 3, column 'item': 'Total' marks a row of totals, but"),
        ("Tea 100, Coffee 200, Total sales 350", "row 3, column 'item': 'Total sales' marks"),
        ("Summe 900, Tea 100, Coffee 200", "row 1, column 'item': 'Summe' marks"),
        ("Tea 100, Coffee 200, Average 150", "row 3, column 'item': 'Average' marks"),
        ("Tea 113, Coffee 224, Hot Total 337, Milk 50, Dairy Total 61", "row 5, column 'item': 'Dairy Total' marks"),
        ("Milk 50, Dairy Total 61, Tea 113, Coffee 224, Hot Total 400", r"row 2, .* those like it \(5\)"),
        ("Tea 413, Coffee 224, Milk 57, Jumla 694", "1 row with what may be a total: 4"),
    ],
)
def test_a_total_that_is_not_sure_is_an_error(text, message):
    with pytest.raises(emlopt.InputError, match=message):
        items(text)


def test_a_filter_hides_no_total():
    assert items("Tea 101.37, Coffee 212.55, Milk 48.21, Jumla 362.13", ["item!=Tea"]).text("item") == [
        "Coffee",
        "Milk",
    ]
    assert items("Tea 100, Coffee 200, Total 350", ["item!=Total"]).text("item") == ["Tea", "Coffee"]


def by_product(key, group):
    return total(group, product=key)


LAYOUTS = {
    "a last row with no label": lambda t: pd.concat([t, total(t)]),
    "a first row with a word for its date": lambda t: pd.concat([total(t, date="Jumla"), t]),
    "below each product": lambda t: with_totals(t, "product", by_product),
    "above each product, and below all": lambda t: pd.concat([with_totals(t, "product", by_product, True), total(t)]),
    "below each date": lambda t: with_totals(t, "date", lambda key, group: total(group, date=key)),
    "below each month": lambda t: with_totals(
        t, t.date.str[:7], lambda key, group: total(group, date=f"{pd.Timestamp(key):%b %Y}")
    ),
    "below each product's months": lambda t: with_totals(
        t, [t["product"], t.date.str[:7]], lambda key, group: total(group, product=key[0], date="Monat")
    ),
    "a summary by product at the end": lambda t: pd.concat([t, *(by_product(*own) for own in t.groupby("product"))]),
    "a summary with its own total": lambda t: pd.concat(
        [t, *(by_product(*own) for own in t.groupby("product")), total(t, product="Total")]
    ),
    "a label among the others": lambda t: with_totals(
        t, "date", lambda key, group: total(group, date=key, product="USA", price=5.0)
    ).sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(st.integers(2, 6), st.integers(6, 14), st.integers(0, 1000))
def test_totals_in_a_sales_file(layout, products, periods, seed):
    frame = sales(products, periods, seed)
    table = cleaned(LAYOUTS[layout](frame))
    assert sorted(zip(table.text("product"), table.text("date"), table.numbers("units"), strict=True)) == sorted(
        zip(frame["product"], frame.date, frame.units, strict=True)
    )


def test_a_total_label_within_a_second_label_and_beyond_the_parts_in_the_file():
    def nation(key, group):
        return total(group, date=key, product="Total_US", price=5.0).assign(units=1.18 * group.units.sum())

    frame = pd.concat([with_totals(sales(seed=seed), "date", nation).assign(type=f"t{seed}") for seed in (0, 1)])
    labels = ["product", "type"]
    assert set(cleaned(frame, (), labels).text("product")) == {"p0", "p1", "p2", "p3"}
    assert set(cleaned(frame, ["product=p1,Total_US"], labels).text("product")) == {"p1"}
    assert len(cleaned(frame, ["product=Total_US"], labels)) == 18


def test_the_avocado_total(data_dir):
    table = read_table(data_dir / "avocado" / "HABdata_2019_2022.csv")
    kept = table.without_totals(["units_sold"], ["region", "type"], "date")
    assert set(table.text("region")) - set(kept.text("region")) == {"Total_US"} and len(kept) == 8 * 344


def test_small_counts_lose_no_row():
    random = np.random.default_rng(0)
    for _ in range(150):
        frame = sales(3, int(random.integers(1, 12))).sort_values("date")
        assert not cleaned(frame.assign(units=random.geometric(0.6, len(frame)))).left_out
    frame = sales(3, 40).sort_values("date")
    assert not cleaned(frame.assign(units=[1, 1, 2] * 40)).left_out
    twins = sales(2, 40)
    assert not cleaned(twins.assign(units=np.tile(twins.units[:40], 2))).left_out
