"""The hotel's simulator, policies, fitting and command."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.special import lambertw
from scipy.stats import sem

import emlopt
from emlopt.models.cli import main
from emlopt.models.hotel import (
    Hotel,
    Market,
    best_constant,
    compare_policies,
    draw_seasons,
    fit_market,
    generate_bookings,
    read_bookings,
    tune,
)


def seasons(market, count):
    return draw_seasons(market, count, np.random.default_rng(0))


def agrees(sample, expected):
    return abs(sample.mean() - expected) < 3.5 * sem(sample)


def test_with_unlimited_rooms_revenue_has_a_closed_form_and_the_equilibrium_is_best():
    hotel = Hotel(2000)
    market, drawn = hotel.market, seasons(hotel.market, 100)
    volume = market.requests.sum() * (market.nights @ range(1, 8)) * (market.group @ range(1, 5)) * 0.85
    for price in (60, 100, 130):
        assert agrees(hotel.posted(price).revenue(drawn), volume * price / (1 + np.exp((price - 100) / 15)))
    best = 15 * (1 + lambertw(np.exp(100 / 15 - 1)).real)
    assert hotel.equilibrium().parameters["price"] == pytest.approx(best)
    assert best_constant(hotel, drawn).parameters["price"] == pytest.approx(best, abs=1.5)
    assert hotel.bound == pytest.approx(volume * (best - 15))


def test_the_dynamic_policy_earns_its_own_value_which_is_that_of_small_steps():
    hotel = Hotel(4, Market(requests=[3, 9, 20], advance=np.ones(6), nights=[1], group=[1], cancelled=0))
    values, value, prices = hotel.values.at_start()[:, -1], np.zeros(5), np.linspace(50, 200, 301)[:, None]
    assert agrees(hotel.dynamic().revenue(seasons(hotel.market, 6000)), values.sum())
    for _ in range(3000):
        value[1:] += 9 / 3000 * ((prices - np.diff(value)) / (1 + np.exp((prices - 100) / 15))).max(axis=0)
    assert values[1] == pytest.approx(value[-1], rel=1e-3) and values.sum() < hotel.bound


@pytest.fixture(scope="module")
def comparison():
    return compare_policies(Hotel(10), seasons=60, budget=120)


def test_each_richer_policy_earns_more(comparison):
    earnings = comparison.earnings
    assert earnings.gain("factored", "grid")[0] > 0
    assert all(earnings.gain("learned", name)[0] > 0 for name in earnings.samples if name != "learned")
    assert earnings.samples["learned"].mean() < earnings.bound


@pytest.mark.parametrize("name", ["median", "dynamic", "factored", "learned"])
def test_a_replay_by_quotes_gives_the_same_sales_and_never_oversells(comparison, name):
    policy = comparison.policies[name]
    season, free, total, booked = seasons(policy.market, 1), np.full(130, 10), 0.0, {}
    for event, (time, arrival, nights, rooms, willingness, before) in enumerate(zip(*season[1:], strict=True)):
        stay = slice(arrival, arrival + nights)
        if event - before in booked:
            free[stay] += rooms
            total -= booked[event - before]
        elif not before:
            price = policy.quote(arrival, max(arrival + 0.5 - time, 0), nights, rooms, free[stay])
            assert (price is None) == (free[stay].min() < rooms)
            if (paid := policy.play(season)[1][event] if time > arrival + 0.5 else price) and paid <= willingness:
                free[stay] -= rooms
                total += booked.setdefault(event, paid * nights * rooms)
        assert free.min() >= 0
    assert total == pytest.approx(policy.revenue(season)[0])


def test_a_quote_rises_as_rooms_run_out_and_refuses_nonsense(comparison):
    quote = comparison.policies["learned"].quote
    assert quote(60, 10, 2, 1, 1) > quote(60, 10, 2, 1, [8, 9]) > quote(2, 10, 2, 1, 9)
    for request in ((500, 1, 1, 1, 5), (5, -1, 1, 1, 5), (5, 1, 0, 1, 5), (5, 1, 2, 1, [1, 2, 3]), (5, 1, 1, 1, 11)):
        with pytest.raises(emlopt.InputError):
            quote(*request)


def test_refine_tunes_a_policy_too():
    hotel = Hotel(10)
    drawn, family = seasons(hotel.market, 4), hotel.factored(130)
    assert tune(family, drawn, "refine", 25).revenue(drawn).mean() > hotel.posted(130).revenue(drawn).mean()


def test_fitting_recovers_the_market_of_a_generated_file():
    true = Market(np.tile(Market().requests[:119], 3) * 2)
    prices = np.random.default_rng(0).uniform(55, 135, len(true.requests))
    market = fit_market(read_bookings(generate_bookings(Hotel(500, true).posted(prices)), 500), 500)
    assert any("dearer days" in caveat for caveat in market.caveats) and market.day_of(date(2026, 1, 12)) == 7
    assert [market.mu, market.eta, market.cancelled] == pytest.approx([100, 15, 0.15], rel=0.1)
    assert np.abs(market.requests[:350] / true.requests[:350] - 1).mean() < 0.08
    assert [*market.nights, *market.group] == pytest.approx([*true.nights, *true.group], abs=0.015)
    assert market.advance.cumsum() == pytest.approx(true.advance.cumsum(), abs=0.015)


@pytest.mark.parametrize(("rooms", "spread"), [(10, 0), (15, 30), (30, 30)])
def test_fitting_recovers_the_demand_that_found_the_hotel_full(rooms, spread):
    true = Market(np.tile(Market().requests[:119], 3), np.arange(1, 61) * np.exp(-np.arange(60) / 9), cancelled=0.25)
    prices = 100 + spread * np.random.default_rng(7).uniform(-1, 1, len(true.requests))
    market = fit_market(read_bookings(generate_bookings(Hotel(rooms, true).posted(prices), 7), rooms), rooms, (100, 15))
    assert market.rooms_wanted[:340].sum() == pytest.approx(true.rooms_wanted[:340].sum(), rel=0.12)
    assert market.nights.cumsum() == pytest.approx(true.nights.cumsum(), abs=0.05)
    assert any("sold out" in caveat for caveat in market.caveats)


@pytest.fixture(scope="module")
def bookings():
    return pd.DataFrame(generate_bookings(Hotel(20, Market(Market().requests / 4)).posted(90)))


def test_the_command_on_a_file_as_people_save_it_says_what_it_cannot_reveal(bookings, tmp_path, capsys):
    saved, answers = bookings.rename(columns=str.upper), []
    for column in ("BOOKING DATE", "ARRIVAL"):
        saved[column] = pd.to_datetime(saved[column]).dt.strftime("%d/%m/%Y")
    for table, options in ((bookings, {}), (saved, {"sep": ";", "decimal": ","})):
        table.to_csv(path := tmp_path / "bookings.csv", index=False, **options)
        assert (
            main(
                [
                    "hotel",
                    str(path),
                    "--rooms",
                    "20",
                    "--json",
                    "--budget",
                    "10",
                    "--seasons",
                    "20",
                    "--plot",
                    str(tmp_path / "a.png"),
                ]
            )
            == 0
        )
        answers.append(json.loads(capsys.readouterr().out))
    assert answers[0] == answers[1] and any("do not reveal" in caveat for caveat in answers[0]["caveats"])
    assert list(answers[0]["policies"]) == ["median", "equilibrium", "dynamic", "grid", "factored", "learned"]
    assert all(own["interval"][0] < own["mean_revenue"] < own["interval"][1] for own in answers[0]["policies"].values())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2025-03-05,2025-03-01,2,1,90,0", "row 3, column 'arrival': '2025-03-01' is an arrival before its booking"),
        ("2025-03-01,2025-03-05,0,1,90,0", "row 3, column 'nights': '0' is a stay of zero nights"),
        ("01/03/2025,05/03/2025,1,1,90,0", "row 3, column 'booking_date': '01/03/2025' may be day/month or month/day"),
        (
            "2025-03-02,2025-03-04,2,2,90,0",
            "row 3, column 'rooms': '2' makes more rooms sold for the night of 2025-03-05",
        ),
        ("2025-03-02,2025-03-04,2,2,90,1", "too few bookings"),
        ("2025-03-02,2025-03-04,2,1,90,maybe", "neither yes nor no"),
    ],
)
def test_bad_bookings_get_a_message(tmp_path, capsys, row, message):
    (path := tmp_path / "b.csv").write_text(
        f"booking_date,arrival,nights,rooms,price,cancelled\n2025-03-01,2025-03-05,1,2,90,0\n{row}\n"
    )
    assert main(["hotel", str(path), "--rooms", "3"]) == 1 and message in capsys.readouterr().err


@pytest.mark.parametrize("days_ahead", [0, 360])
def test_a_hotel_that_fills_at_once_gives_only_a_lower_bound(days_ahead):
    arrival = np.datetime64("2025-01-01") + np.arange(800).repeat(5)
    days = {"booking date": (arrival - days_ahead).astype(str), "arrival": arrival.astype(str)}
    table = pd.DataFrame(days).assign(nights=1, rooms=1, price=80, cancelled=0)
    market = fit_market(read_bookings(table, 5), 5, (100, 15))
    assert any("lower bound" in caveat for caveat in market.caveats) and 5 <= market.requests.mean() < 200
