"""One learned model of efficiency for each core: training, saving and loading them."""

import json
import os
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from joblib import Parallel, delayed
from sklearn.tree import DecisionTreeRegressor

import emlopt
from emlopt.models.files import written_whole
from emlopt.models.scc.chip import FEATURES, Chip
from emlopt.models.scc.experiments import Runs
from emlopt.models.scc.thermal import Thermal
from emlopt.solvers.arrays import Floats
from emlopt.solvers.options import require_choice

KINDS = ("network", "tree")
HELD_OUT_SHARE = 0.2
# A saved model that was trained on the simulator has its chip and constants, as JSON, under this metadata key.
ORIGIN_KEY, MOST_OWN_BYTES = "emlopt.simulator", 2**20


@dataclass(frozen=True, eq=False)
class CoreModels:
    """For each core, anything that `Predictor` takes, from the four features to the efficiency.

    Attributes:
        models: By core.
        error: The mean absolute error on held-out runs, if it is known.
        naive_error: That of each core's mean.
        origin: The chip and the constants of the simulator, if the models were trained on it.
    """

    models: list[Any]
    error: float | None = None
    naive_error: float | None = None
    origin: tuple[Chip, Thermal] | None = None

    def thermal_for(self, chip: Chip) -> Thermal | None:
        """The simulator's constants, if the models were trained on it for this chip."""
        return self.origin[1] if self.origin and self.origin[0] == chip else None

    def save(self, folder: str | os.PathLike[str]) -> None:
        """As `core_00.onnx`, `core_01.onnx` and so on. No file is replaced until all are written."""
        Path(folder).mkdir(exist_ok=True)
        with ExitStack() as drafts:
            for core, model in enumerate(self.models):
                saved = emlopt.to_onnx(model, len(FEATURES))
                if self.origin:
                    onnx.helper.set_model_props(
                        saved, {ORIGIN_KEY: json.dumps([asdict(self.origin[0]), asdict(self.origin[1])])}
                    )
                onnx.save(saved, drafts.enter_context(written_whole(_file(folder, core))))


def _file(folder: str | os.PathLike[str], core: int) -> Path:
    return Path(folder, f"core_{core:02d}.onnx")


def load_models(folder: str | os.PathLike[str], chip: Chip) -> CoreModels:
    """The files `core_00.onnx` onward, one for each core."""
    paths = [_file(folder, core) for core in range(chip.cores)]
    for path in (path for path in paths if not path.is_file()):
        raise emlopt.InputError(
            f"The net '{path}' is missing. Give a folder with one for each of the {chip.cores} cores."
        )
    if _file(folder, chip.cores).exists():
        raise emlopt.InputError(
            f"'{folder}' has nets for more than {chip.cores} cores. Give the grid that they are for."
        )
    origins = set(map(_origin_of, paths))
    return CoreModels([*paths], origin=origins.pop() if len(origins) == 1 else None)


def _origin_of(path: Path) -> tuple[Chip, Thermal] | None:
    """A file that is no ONNX gets its message when a Predictor reads it."""
    with suppress(OSError, DecodeError, KeyError, ValueError, TypeError, emlopt.InputError):
        if path.stat().st_size <= MOST_OWN_BYTES:
            notes = {own.key: own.value for own in onnx.load(path, load_external_data=False).metadata_props}
            chip, stored = map(dict, json.loads(notes[ORIGIN_KEY]))
            constants: dict[str, Any] = {
                name: tuple(map(float, own)) if isinstance(own, list) else float(own) for name, own in stored.items()
            }
            return Chip(**chip), Thermal(**constants)
    return None


def train_models(runs: Runs, kind: str = "network", seed: int = 0) -> CoreModels:
    """In parallel: a ReLU network of 10 neurons, or a tree of 64 leaves."""
    require_choice("kind of model", kind, KINDS)
    fits = Parallel(-1 if len(runs.by_core) > 12 else 1)(delayed(_fit)(own, kind, seed) for own in runs.by_core)
    models, errors = zip(*fits, strict=True)
    error, naive_error = np.mean(errors, axis=0).tolist()
    return CoreModels(list(models), error, naive_error, runs.origin)


def _fit(lines: Floats, kind: str, seed: int) -> tuple[Any, list[float]]:
    held_out, known = np.split(np.random.default_rng(seed).permutation(lines), [round(HELD_OUT_SHARE * len(lines))])
    if kind == "tree":
        model = DecisionTreeRegressor(max_leaf_nodes=64, random_state=seed).fit(known[:, :-1], known[:, -1])
    else:
        model = emlopt.fit_network(known[:, :-1], known[:, -1], (10,), penalty=0.01, seed=seed)
    guesses = model.predict(held_out[:, :-1]), known[:, -1].mean()
    return model, [float(np.abs(guess - held_out[:, -1]).mean()) for guess in guesses]
