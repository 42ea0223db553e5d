"""One learned model of efficiency for each core: training, saving and loading them."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from joblib import Parallel, delayed
from sklearn.tree import DecisionTreeRegressor

import emlopt
from emlopt.models.files import written_whole
from emlopt.models.scc.chip import FEATURES, Chip
from emlopt.models.scc.experiments import Runs
from emlopt.solvers.arrays import Floats

KINDS = ("network", "tree")
HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class CoreModels:
    """For each core, anything that `Predictor` takes, from the four features to the efficiency.

    `error` is the mean absolute error on held-out runs, and `naive_error` that of each core's mean, where they are
    known.
    """

    models: list[Any]
    error: float | None = None
    naive_error: float | None = None

    def save(self, folder: str | os.PathLike[str]) -> None:
        """As `core_00.onnx`, `core_01.onnx` and so on. No file is replaced until all are written."""
        Path(folder).mkdir(exist_ok=True)
        with ExitStack() as drafts:
            for core, model in enumerate(self.models):
                onnx.save(
                    emlopt.to_onnx(model, len(FEATURES)), drafts.enter_context(written_whole(_file(folder, core)))
                )


def _file(folder: str | os.PathLike[str], core: int) -> Path:
    return Path(folder, f"core_{core:02d}.onnx")


def load_models(folder: str | os.PathLike[str], chip: Chip) -> CoreModels:
    paths = [_file(folder, core) for core in range(chip.cores)]
    for path in (path for path in paths if not path.is_file()):
        raise emlopt.InputError(
            f"The net '{path}' is missing. Give a folder with one for each of the {chip.cores} cores."
        )
    if _file(folder, chip.cores).exists():
        raise emlopt.InputError(
            f"'{folder}' has nets for more than {chip.cores} cores. Give the grid that they are for."
        )
    return CoreModels([*paths])


def train_models(runs: Runs, kind: str = "network", seed: int = 0) -> CoreModels:
    """In parallel: a ReLU network of 10 neurons, or a tree of 64 leaves."""
    if kind not in KINDS:
        raise emlopt.InputError(f"There is no kind of model {kind!r}. Choose among {', '.join(KINDS)}.")
    models, errors = zip(
        *Parallel(-1 if len(runs) > 12 else 1)(delayed(_fit)(own, kind, seed) for own in runs), strict=True
    )
    return CoreModels(list(models), *np.mean(errors, axis=0).tolist())


def _fit(lines: Floats, kind: str, seed: int) -> tuple[Any, list[float]]:
    held_out, known = np.split(np.random.default_rng(seed).permutation(lines), [round(HELD_OUT_SHARE * len(lines))])
    if kind == "tree":
        model = DecisionTreeRegressor(max_leaf_nodes=64, random_state=seed).fit(known[:, :-1], known[:, -1])
    else:
        model = emlopt.fit_network(known[:, :-1], known[:, -1], (10,), penalty=0.01, seed=seed)
    guesses = model.predict(held_out[:, :-1]), known[:, -1].mean()
    return model, [float(np.abs(guess - held_out[:, -1]).mean()) for guess in guesses]
