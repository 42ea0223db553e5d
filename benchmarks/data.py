"""The third-party data that some benchmarks read. docs/benchmarks.md lists it."""

import os
from pathlib import Path


def data_folder(name: str) -> Path:
    folder = Path(os.environ.get("EMLOPT_DATA", ""), name)
    if not (os.environ.get("EMLOPT_DATA") and folder.is_dir()):
        raise SystemExit(f"This benchmark needs third-party data. Set EMLOPT_DATA to the folder that holds {name}/.")
    return folder
