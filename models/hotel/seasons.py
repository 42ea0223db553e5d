"""Drawing seasons. All chance is drawn beforehand, so every policy meets the same guests."""

from typing import NamedTuple

import numpy as np

import emlopt
from emlopt.models.hotel.market import Market
from emlopt.solvers.arrays import Floats, Ints

MOST_EVENTS = 30_000_000


class Seasons(NamedTuple):
    """Requests and cancellations in the order of time. Season s has the events from `starts[s]` to `starts[s + 1]`."""

    starts: Ints
    # In days. Day d lasts from d to d + 1.
    time: Floats
    arrival: Ints
    nights: Ints
    rooms: Ints
    # The highest price that the guest accepts.
    willingness: Floats
    # For a cancellation, how many events earlier its request came. For a request, 0.
    request_before: Ints


def draw_seasons(market: Market, count: int, random: np.random.Generator) -> Seasons:
    """So many seasons of requests and cancellations."""
    if not 1 <= count <= MOST_EVENTS / max(market.requests.sum(), 100):
        raise emlopt.InputError(f"{count} seasons are none, or over the limit of {MOST_EVENTS:,} requests. Give fewer.")
    seasons = [_one_season(market, random) for _ in range(count)]
    return Seasons(np.cumsum([0, *(len(own[0]) for own in seasons)]), *map(np.concatenate, zip(*seasons, strict=True)))


def _one_season(market: Market, random: np.random.Generator) -> list[np.ndarray]:
    arrival = np.repeat(np.arange(len(market.requests)), random.poisson(market.requests))
    count = len(arrival)
    advance, nights, rooms = (
        random.permutation(np.repeat(np.arange(len(shares)), random.multinomial(count, shares)))
        for shares in (market.advance, market.nights, market.group)
    )
    booked, undone = arrival - advance + random.random(count), np.flatnonzero(random.random(count) < market.cancelled)
    time = np.append(booked, random.uniform(booked[undone], arrival[undone] + 1))
    order, position = time.argsort(), np.empty(len(time), dtype=np.int64)
    position[order] = np.arange(len(time))
    request = np.append(np.arange(count), undone)[order]
    details = arrival, nights + 1, rooms + 1, random.logistic(market.mu, market.eta, count)
    return [time[order], *(own[request] for own in details), np.arange(len(time)) - position[request]]
