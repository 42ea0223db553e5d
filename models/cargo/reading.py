"""The files of an instance and of its episodes."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import emlopt
from emlopt.models.cargo.instance import Instance
from emlopt.models.tables import Dialect, read_table
from emlopt.models.tables.reading import require_mapping_used
from emlopt.solvers.arrays import Ints

MOST_BYTES, MOST_LOCATIONS, MOST_PERIODS, LARGEST = 2**20, 200, 1000, 1e9
KEYS = {"periods", "vehicles", "capacity", "outsourcing_cost", "depot", "locations", "max_accepted", "max_pickup"}
LOCATION_KEYS = {"xy", "revenue", "probability", "drift"}


class _Fields:
    def __init__(self, given: Any, name: str, known: set[str]) -> None:
        if not isinstance(given, Mapping):
            raise emlopt.InputError(f"{name} is not a JSON object. Give one with the keys {sorted(known)}.")
        self.given, self.name, self.unknown = given, name, sorted(set(given) - known - {"name"}, key=str)

    def __getitem__(self, key: str) -> Any:
        if key not in self.given:
            raise emlopt.InputError(f"{self.name} is missing the key {key!r}. Add it.")
        return self.given[key]

    def _checked(self, key: str, value: Any, least: float, most: float, whole: bool) -> float:
        if (
            isinstance(value, bool)
            or not (isinstance(value, int | float) and least <= value <= most)
            or (whole and value % 1)
        ):
            kind = "a whole number" if whole else "a number"
            raise emlopt.InputError(
                f"{self.name} has {key!r} of {repr(value)[:40]}. Give {kind} from {least:g} to {most:g}."
            )
        return float(value)

    def number(self, key: str, least: float = -LARGEST) -> float:
        return self._checked(key, self[key], least, LARGEST, False)

    def count(self, key: str, least: int, most: int = 10**6, default: int | None = None) -> int:
        absent = default is not None and self.given.get(key) is None
        return int(self._checked(key, default if absent else self[key], least, most, True))

    def point(self, key: str) -> list[float]:
        if not (isinstance(pair := self[key], list | tuple) and len(pair) == 2):
            raise emlopt.InputError(f"{self.name} has {key!r} of {repr(pair)[:40]}. Give two coordinates.")
        return [self._checked(key, value, -LARGEST, LARGEST, False) for value in pair]


def read_instance(source: str | os.PathLike[str] | Mapping[str, Any]) -> Instance:
    """From a JSON file, or from the dict that one would hold."""
    name = "The instance" if isinstance(source, Mapping) else f"The instance '{source}'"
    top = _Fields(source if isinstance(source, Mapping) else _json(Path(source), name), name, KEYS)
    if not (isinstance(top["locations"], list) and 1 <= len(top["locations"]) <= MOST_LOCATIONS):
        raise emlopt.InputError(f"{name} has no usable 'locations'. Give a list of 1 to {MOST_LOCATIONS} objects.")
    sites = [
        _Fields(own, f"{name}, location {number},", LOCATION_KEYS) for number, own in enumerate(top["locations"], 1)
    ]
    periods, capacity = top.count("periods", 1, MOST_PERIODS), top.count("capacity", 1)
    revenue, first, drift = (
        np.array([site.number(key) for site in sites]) for key in ("revenue", "probability", "drift")
    )
    chances = first + np.arange(periods)[:, None] * drift
    for period, site in np.argwhere(chances < -1e-9).tolist():
        raise emlopt.InputError(
            f"{sites[site].name} has the negative probability {chances[period, site]:.4g} in period {period}. "
            "Correct it or its drift."
        )
    for period in np.flatnonzero(chances.sum(axis=1) > 1 + 1e-9).tolist():
        raise emlopt.InputError(
            f"{name} has probabilities that sum past 1 in period {period}, to {chances[period].sum():.10g}. Lower them."
        )
    instance = Instance(
        np.array([top.point("depot"), *(site.point("xy") for site in sites)]),
        revenue,
        chances.clip(0),
        top.count("vehicles", 0),
        capacity,
        top.number("outsourcing_cost", 0),
        min(top.count("max_accepted", 0, default=periods), periods),
        min(top.count("max_pickup", 1, capacity, default=capacity), periods),
    )
    for fields in (fields for fields in (top, *sites) if fields.unknown):
        raise emlopt.InputError(f"{fields.name} has the unknown key {fields.unknown[0]!r}. Correct or remove it.")
    return instance


def _json(path: Path, name: str) -> Any:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is over the limit of {MOST_BYTES // 2**20} MiB")
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise emlopt.InputError(f"{name} cannot be read: {error}. Give a JSON file.") from None


def read_episodes(source: Any, instance: Instance, dialect: Dialect | None = None) -> Ints:
    """A table with the columns t0, t1, ... and a row for each episode: the location of each request, or 0 for none."""
    columns = [f"t{period}" for period in range(instance.periods)]
    table = read_table(source, columns, dialect)
    if table.has(f"t{instance.periods}") or not len(table):
        raise emlopt.InputError(
            f"{table.name} has no episodes of {instance.periods} periods. Give those of this instance."
        )
    require_mapping_used([table], columns)
    table.without_totals(columns[:1]).require_none_left_out()
    table.require_cells(numbers=columns)
    requests = np.transpose([table.numbers(column) for column in columns])
    for row, period in np.argwhere(~np.isin(requests, np.arange(instance.locations + 1))).tolist():
        remedy = f"Give one from 1 to {instance.locations}, or 0 for no request."
        raise table.error(row, columns[period], "is an unknown location", remedy)
    return requests.astype(np.int64) - 1
