"""A market from a hotel's bookings, with what they cannot reveal."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

import emlopt
from emlopt.models.hotel.bookings import Bookings
from emlopt.models.hotel.market import Market
from emlopt.solvers.arrays import Floats

DAYS_A_KNOT, SEASON_DAYS, FITTED_DAYS, FEWEST_DAYS = 21, 364, 3 * 364, 14
# The response to price counts as learned if the standard errors of log mu and log eta are below these.
MOST_DOUBT = (0.15, 0.3)
# Under a response that was not learned, a dear day would otherwise imply a crowd that refused.
LEAST_ACCEPTANCE = 0.2


@dataclass(frozen=True, eq=False)
class Fit:
    """The `market` of the last year of arrivals at most. `caveats` says what the bookings could not reveal."""

    market: Market
    caveats: list[str]
    price_response_learned: bool


class _Days:
    """For each day of arrival: its bookings, their mean price, and the share of its requests that the file can show."""

    def __init__(self, bookings: Bookings, rooms: int) -> None:
        # A later arrival was still being booked when the file was saved.
        last = int(min(bookings.arrival.max(), bookings.booked.max()))
        self.first = int(max(bookings.arrival.min(), last - FITTED_DAYS + 1))
        self.rows = (bookings.arrival >= self.first) & (bookings.arrival <= last)
        day, ahead = bookings.arrival[self.rows] - self.first, (bookings.arrival - bookings.booked)[self.rows]
        if len(np.unique(day)) < FEWEST_DAYS:
            raise emlopt.InputError(
                f"The bookings have fewer than {FEWEST_DAYS} days of arrival up to the last booking date. "
                "Give a longer past."
            )
        days = np.arange(last - self.first + 1)
        self.count = np.bincount(day, minlength=len(days))
        sold = self.count > 0
        self.price = np.interp(
            days, days[sold], np.bincount(day, bookings.price[self.rows], len(days))[sold] / self.count[sold]
        )
        self.full = bookings.occupancy()[days + self.first - bookings.arrival.min()] >= rooms
        # Sold-out days lack their late bookings, so only the others tell how far ahead guests ask.
        self.advance = np.bincount(ahead, np.where(self.full[day], 0.01, 1.0)).astype(float)
        within, latest = np.cumsum([0, *self.advance]) / self.advance.sum(), np.full(len(days), len(self.advance) - 1)
        np.minimum.at(latest, day, ahead)
        recorded = within[np.minimum(days + self.first - bookings.booked.min() + 1, len(self.advance))]
        self.seen = np.maximum(recorded - np.where(self.full, within[latest], 0.0), 0.05)
        knots = np.linspace(0, len(days), len(days) // DAYS_A_KNOT + 2)
        self.season = np.hstack([np.maximum(1 - np.abs(days[:, None] - knots) / knots[1], 0), np.eye(7)[days % 7]])

    def fit(self, mu: float, eta: float, free: bool) -> tuple[Floats, Floats, Floats]:
        """The requests of each day, mu and eta, and the standard errors of their logarithms."""
        size, floor = self.season.shape[1], 0.0 if free else LEAST_ACCEPTANCE
        level = np.log(self.count.mean() / max(expit((mu - self.price) / eta).mean(), LEAST_ACCEPTANCE))
        steady = np.vstack([np.diff(np.eye(size)[:-7], axis=0), np.eye(size)[-7:]])

        def parts(x: Floats) -> tuple[Floats, Floats]:
            return np.exp((level + self.season @ x[2:]).clip(-30, 30)), np.array([mu, eta]) * np.exp(
                x[:2].clip(-5, 5) * free
            )

        def residuals(x: Floats) -> Floats:
            requests, (own_mu, own_eta) = parts(x)
            mean = requests * np.maximum(expit((own_mu - self.price) / own_eta), floor) * self.seen + 1e-9
            # The squares of these sum to the Poisson deviance.
            deviance = 2 * (self.count * np.log(np.maximum(self.count, 1e-9) / mean) - self.count + mean)
            return np.concatenate(
                [np.sign(self.count - mean) * np.sqrt(np.maximum(deviance, 0)), steady @ x[2:], 0.5 * x[:2]]
            )

        solved = least_squares(residuals, np.zeros(2 + size), max_nfev=50)
        dispersion = max(2 * solved.cost / max(len(self.count) - size, 1), 1.0)
        return *parts(solved.x), np.sqrt(dispersion * np.diag(np.linalg.inv(solved.jac.T @ solved.jac))[:2])


def fit_market(bookings: Bookings, rooms: int, response: tuple[float, float] | None = None) -> Fit:
    """Fit the daily bookings to a smooth season, the weekday and the day's price.

    `response` gives mu and eta instead.
    """
    days, usual = _Days(bookings, rooms), Market()
    scale = float(np.median(bookings.price) / usual.best_price())
    mu, eta = response or (scale * usual.mu, scale * usual.eta)
    Market(mu=mu, eta=eta)
    caveats = [
        "Guests who refused the price, or found no room, left no row. The requests are inferred from the bookings.",
        "The file does not say when a booking was cancelled. Any time up to arrival is taken as equally likely.",
    ]
    learned = False
    if response is None:
        requests, fitted, doubt = days.fit(mu, eta, True)
        if learned := bool((doubt < MOST_DOUBT).all() and days.price.std() > 0.02 * days.price.mean()):
            mu, eta = fitted.tolist()
            caveats.append(
                f"mu (±{2 * doubt[0]:.0%}) and eta (±{2 * doubt[1]:.0%}) come from how bookings fell on dearer days. "
                "Prices that were raised for events, which the file does not show, make guests look too willing."
            )
        else:
            caveats.append(
                "The prices do not reveal how guests respond to them. mu and eta are assumed, such that the median "
                "price is the best one with rooms to spare, and every revenue rests on that. "
                "Give your own if you know them."
            )
    if not learned:
        requests = days.fit(mu, eta, False)[0]
        if dear := int((expit((mu - days.price) / eta) < LEAST_ACCEPTANCE).sum()):
            caveats.append(
                f"{dear} days sold at prices that few would pay at this mu, so their revenue is understated."
            )
    if days.full.any():
        caveats.append(f"{days.full.sum()} of {len(days.full)} nights sold out. Demand around them is likely too low.")
    rows, season = days.rows, requests[-SEASON_DAYS:]
    nights, group = (np.bincount(own[rows])[1:].astype(float) for own in (bookings.nights, bookings.rooms))
    first_day = date.fromordinal(days.first + len(requests) - len(season))
    market = Market(
        season, days.advance, nights, group, min(float(bookings.cancelled[rows].mean()), 0.99), mu, eta, first_day
    )
    return Fit(market, caveats, learned)
