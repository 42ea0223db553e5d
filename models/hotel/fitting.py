"""A market from a hotel's bookings, with what they cannot reveal."""

from datetime import date

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

import emlopt
from emlopt.models.hotel.bookings import Bookings
from emlopt.models.hotel.exposure import estimate_guests
from emlopt.models.hotel.market import Market
from emlopt.solvers.arrays import Floats

DAYS_A_KNOT, SEASON_DAYS, FITTED_DAYS, FEWEST_DAYS = 21, 364, 3 * 364, 14
# The response to price counts as learned if the standard errors of log mu and log eta are below these.
MOST_DOUBT = (0.15, 0.3)
# Under a response that was not learned, a dear day would otherwise imply a crowd that refused.
LEAST_ACCEPTANCE = 0.2


class _Days:
    """For each day of arrival: its bookings, their mean price, and the share of its requests that the file can show."""

    def __init__(self, bookings: Bookings, rooms: int) -> None:
        # A later arrival was still being booked when the file was saved.
        last = int(min(bookings.arrival.max(), bookings.booked.max()))
        self.first = int(max(bookings.arrival.min(), last - FITTED_DAYS + 1))
        self.rows = (bookings.arrival >= self.first) & (bookings.arrival <= last)
        day = bookings.arrival[self.rows] - self.first
        if len(np.unique(day)) < FEWEST_DAYS:
            raise emlopt.InputError(
                f"The bookings have fewer than {FEWEST_DAYS} days of arrival up to the last booking date. "
                "Give a longer past."
            )
        days = np.arange(last - self.first + 1)
        sold, booked = np.unique(day, return_counts=True)
        self.price = np.interp(days, sold, np.bincount(day, bookings.price[self.rows])[sold] / booked)
        self.guests = estimate_guests(bookings, rooms, self.first, self.price, self.rows)
        self.count, self.seen = self.guests.count, self.guests.seen
        self.full = bookings.occupancy()[days + self.first - bookings.arrival.min()] >= rooms
        knots = np.linspace(0, len(days), len(days) // DAYS_A_KNOT + 2)
        self.season = np.hstack([np.maximum(1 - np.abs(days[:, None] - knots) / knots[1], 0), np.eye(7)[days % 7]])

    def fit(self, mu: float, eta: float, free: bool) -> tuple[Floats, Floats, Floats]:
        """The requests of each day, mu and eta, and the standard errors of their logarithms."""
        size, floor = self.season.shape[1], 0.0 if free else LEAST_ACCEPTANCE
        accepting = max(expit((mu - self.price) / eta).mean(), LEAST_ACCEPTANCE)
        level = np.log(max(self.count.sum(), 1) / max(self.seen.sum(), 1) / accepting)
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
        return *parts(solved.x), np.sqrt(dispersion * np.diag(np.linalg.pinv(solved.jac.T @ solved.jac))[:2])


def fit_market(bookings: Bookings, rooms: int, response: tuple[float, float] | None = None) -> Market:
    """Fit the daily bookings to a smooth season, the weekday and the day's price.

    `response` gives mu and eta instead. The market is that of the last year of arrivals at most, and its `caveats` say
    what the bookings could not reveal.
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
    if days.full.any() and days.guests.lower_bound:
        caveats.append(
            f"{days.full.sum()} of {len(days.full)} nights sold out, too early or too suddenly to tell how many more "
            "would have come. The demand is a lower bound."
        )
    elif days.full.any():
        caveats.append(
            f"{days.full.sum()} of {len(days.full)} nights sold out. Demand is inferred from the "
            f"{days.seen @ requests / requests.sum():.0%} of it that came while there was surely room."
        )
    rows, season, guests = days.rows, requests[-SEASON_DAYS:], days.guests
    first_day = date.fromordinal(days.first + len(requests) - len(season))
    cancelled = min(float(bookings.cancelled[rows].mean()), 0.99)
    return Market(season, guests.advance, guests.nights, guests.group, cancelled, mu, eta, first_day, tuple(caveats))
