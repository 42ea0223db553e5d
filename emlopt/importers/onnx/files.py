"""ONNX files and their external data. A file is data from anywhere: it is never run or unpickled."""

import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from emlopt.importers.onnx.source import export_proto, stored_tensors
from emlopt.importers.source import Export, Request
from emlopt.solvers.errors import InputError

# Of a model with its external data.
MOST_BYTES = 256 * 2**20
# Pickle protocols 2 to 5, and the zip archive of torch.save. No ONNX writer starts a file so.
_PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"PK\x03\x04")
_PICKLE_SUFFIXES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib")


class _MissingFileError(InputError):
    """The model's file, or one of its external data, is not there."""


class FileSource:
    def __init__(self, request: Request) -> None:
        self._path = Path(os.fsdecode(request.model)).absolute()
        self.name = f"The file {os.fsdecode(request.model)[:300]!r}"

    def fingerprint(self, quick: bool) -> int | None:
        try:
            if quick:
                status = _status(self._path, self.name)
                return hash((status.st_ino, status.st_size, status.st_mtime_ns))
            return zlib.crc32(self.load().SerializeToString())
        except _MissingFileError:
            return None

    def export(self) -> Export:
        return export_proto(self.load(), self.name)

    def load(self) -> onnx.ModelProto:
        size = _status(self._path, self.name).st_size
        self._check_size(size)
        model = self._parse(_read(self._path, 0, size, self.name))
        for _, tensor in stored_tensors(model):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                size += self._load_external(tensor, size)
        return model

    def _parse(self, content: bytes) -> onnx.ModelProto:
        if not content.startswith(_PICKLE_STARTS):
            with suppress(DecodeError):
                return onnx.ModelProto.FromString(content)
            if self._path.suffix.lower() not in _PICKLE_SUFFIXES:
                raise InputError(f"{self.name} is cut short or is not ONNX. Export the model to ONNX again.")
        raise InputError(
            f"{self.name} is a pickle or an archive, not ONNX, and loading one can run any code. "
            "If you trust it, load it yourself and give the model object, or export that to ONNX."
        )

    def _load_external(self, tensor: onnx.TensorProto, loaded: int) -> int:
        """Moves the tensor's data into it, and returns how many bytes that was."""
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        what = f"{self.name} has external data at {location!r}, which"
        path = self._inside_folder(location, what)
        size = _status(path, what).st_size
        try:
            offset = int(fields.get("offset", 0))
            length = int(fields.get("length", size - offset))
        except ValueError:
            offset = length = -1
        if min(offset, length) < 0 or offset + length > size:
            raise InputError(f"{what} does not hold all of the tensor {tensor.name!r}. Export the model again.")
        self._check_size(loaded + length)
        tensor.raw_data = _read(path, offset, length, what)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
        return length

    def _inside_folder(self, location: str | bytes, what: str) -> Path:
        # protobuf gives bytes for a string that is not UTF-8.
        if isinstance(location, str) and "\0" not in location:
            folder = Path(os.path.realpath(self._path)).parent
            path = Path(os.path.realpath(folder / location))
            if path.is_relative_to(folder):
                return path
        raise InputError(
            f"{what} is outside the model's folder. Keep the data beside the model, as a file and not a link."
        )

    def _check_size(self, size: int) -> None:
        if size > MOST_BYTES:
            raise InputError(
                f"{self.name} is larger than the limit of {MOST_BYTES // 2**20} MiB, counting external data. "
                "Use a smaller model."
            )


def _status(path: Path, what: str) -> os.stat_result:
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise _MissingFileError(f"{what} cannot be found ({reason}). Put it there, or correct the path.") from None
    # Reading a pipe or a device might never end.
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{what} is not a regular file. Give the path of a file.")
    return status


def _read(path: Path, offset: int, length: int, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise InputError(f"{what} cannot be read ({error.strerror}). Check its permissions.") from None
