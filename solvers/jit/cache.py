"""Machine code on disk, in the folders that Numba would use.

Numba's own cache looks at the calling function's file alone, and reads no folder that it cannot write. This one has a
file for each kernel and signature, named after their content, so there is no index for processes to race on.
"""

import os
import pickle
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import config, sigutils
from numba.core.caching import InTreeCacheLocator, NullCache, UserProvidedCacheLocator, UserWideCacheLocator
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from emlopt.solvers.jit.key import code_digest, digest, signature_digest


def cache_folders(function: Any) -> list[Path]:
    """NUMBA_CACHE_DIR if that is set, the `__pycache__` beside the function's file, and the user's cache."""
    locators: list[Any] = [UserProvidedCacheLocator] if config.CACHE_DIR else []  # type: ignore[attr-defined]
    locators += [InTreeCacheLocator, UserWideCacheLocator]
    return [Path(locator(function, function.__code__.co_filename).get_cache_path()) for locator in locators]


def writable_folder(function: Any) -> Path | None:
    for folder in cache_folders(function):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


class KernelCache(NullCache):
    """Files are called `module.kernel-machine-code-signature.nbc`. Nothing is read or hashed before the first call."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._function = kernel.py_func
        self._module = Path(self._function.__code__.co_filename).stem

    def holds(self, signature: Any) -> bool:
        return any(os.access(path, os.R_OK) for path in self._paths(signature))

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        for path in self._paths(signature):
            # A file that a crash left short counts as none, and is written again.
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                stored = path.read_bytes()
                target_context.refresh()
                return CompileResult._rebuild(target_context, *pickle.loads(stored))  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        folder = writable_folder(self._function)
        # Dynamic globals are addresses in this process.
        if folder is None or result.library.has_dynamic_globals:
            return
        path = folder / self._file_name(signature)
        draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}.nbc")
        # A full disk must not fail the call.
        with suppress(OSError):
            try:
                self._remove_outdated(folder)
                draft.write_bytes(dumps(result._reduce()))  # type: ignore[no-untyped-call]
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _paths(self, signature: Any) -> list[Path]:
        name = self._file_name(signature)
        return [folder / name for folder in cache_folders(self._function)]

    def _machine(self) -> str:
        """Machines that share a folder keep their code side by side. Python's -O flags change the bytecode."""
        return digest(sys.implementation.cache_tag, sys.flags.optimize, self._kernel.targetctx.codegen().magic_tuple())

    def _file_name(self, signature: Any) -> str:
        arguments, _ = sigutils.normalize_signature(signature)  # type: ignore[no-untyped-call]
        versions = f"{self._machine()}-{code_digest(self._kernel)}-{signature_digest(arguments)}"
        return f"{self._module}.{self._function.__name__}-{versions}.nbc"

    def _remove_outdated(self, folder: Path) -> None:
        """Earlier code of this kernel, code of kernels that the module no longer has, and Numba's own files."""
        machine = self._machine()
        for path in folder.glob(f"{self._module}.*.nb[ci]"):
            kernel, *versions = path.stem.removeprefix(f"{self._module}.").split("-")
            if len(versions) != 3:
                outdated = True
            elif kernel == self._function.__name__:
                outdated = versions[0] == machine and versions[1] != code_digest(self._kernel)
            else:
                outdated = kernel not in self._function.__globals__
            if outdated:
                path.unlink(missing_ok=True)
