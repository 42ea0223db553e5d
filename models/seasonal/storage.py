"""A seller in a file: NumPy's npz, of plain arrays and one JSON text. Nothing in it is pickled."""

import json
import os
from dataclasses import astuple
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

import emlopt
from emlopt.models.files import written_whole
from emlopt.models.seasonal.demand import Demand
from emlopt.models.seasonal.season import MOVES, Season
from emlopt.models.seasonal.seller import Seller
from emlopt.solvers.pomdp import Policy
from emlopt.solvers.pomdp.array_space import ArraySpace
from emlopt.solvers.pomdp.perseus import represent

FORMAT, VERSION, MOST_BYTES = "emlopt-seasonal", 1, 2**31
DEMAND = ("prices", "a", "b", "prior")


def save_seller(seller: Seller, path: str | os.PathLike[str]) -> None:
    """The season, the vectors that solving added, and the rounds so far. A block is known by its lowest state code."""
    season, space = seller.season, seller.policy.space
    assert isinstance(space, ArraySpace)
    added = [(block, own) for block, own in seller.policy.blocks.items() if len(own.values) > own.first]
    header = {
        **{"format": FORMAT, "version": VERSION, "season": [season.stock, season.rounds, season.competitors]},
        **{name: getattr(season.demand, name).tolist() for name in DEMAND},
        "history": [astuple(own) for own in seller.history],
        "blocks": [(int(space.codes[space.edges[block]]), own.actions[own.first :]) for block, own in added],
    }
    values = np.concatenate([np.zeros(0), *(own.values[own.first :] for _, own in added)], axis=None)
    with written_whole(Path(path)) as draft, draft.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), values=values)


def load_seller(path: str | os.PathLike[str]) -> Seller:
    """The seller that `save_seller` stored, after the rounds that it had recorded."""
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise ValueError(f"it is over the limit of {MOST_BYTES // 2**30} GiB")
        with np.load(path, allow_pickle=False) as file:
            header, values = json.loads(file["header"].tobytes()), np.asarray_chkfinite(file["values"], dtype=float)
        if (header["format"], header["version"]) != (FORMAT, VERSION):
            raise ValueError(
                f"it has the format {header['format']} {header['version']}, and this emlopt reads {FORMAT} {VERSION}"
            )
        stock, rounds, competitors = header["season"]
        season = Season(stock, rounds, competitors, Demand(*(header[name] for name in DEMAND)))
        space = represent(season.pomdp(), "arrays")
        assert isinstance(space, ArraySpace)
        seller, blocks = (
            Seller(season, Policy(space)),
            {code: block for block, code in enumerate(space.codes[space.edges[:-1]].tolist())},
        )
        for code, actions in header["blocks"]:
            own = seller.policy.vectors(blocks[code])
            lines, values = np.split(values, [len(actions) * own.values.shape[1]])
            own.restore(
                lines.reshape(len(actions), own.values.shape[1]),
                [range(len(MOVES)).index(action) for action in actions],
            )
        for _, buyer, prices in header["history"]:
            seller.record(buyer == 0, prices, buyer or None)
    except (OSError, BadZipFile, ValueError, LookupError, TypeError, EOFError, MemoryError, RecursionError) as error:
        raise emlopt.InputError(
            f"The policy '{path}' cannot be read: {error}. Give a file that `save_seller` wrote."
        ) from None
    return seller
