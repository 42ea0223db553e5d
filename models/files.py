"""Output files: refused before the work starts if they cannot be written, and written whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import emlopt

PLOT_FORMATS = (".png", ".svg", ".pdf", ".jpg")


def require_plot_file(path: Path) -> None:
    if path.suffix.lower() not in PLOT_FORMATS:
        raise emlopt.InputError(
            f"The plot file '{path}' has no known format. End its name with one of {', '.join(PLOT_FORMATS)}."
        )
    require_output_file(path)


def require_output_file(path: Path, others: Iterable[Path | None] = ()) -> None:
    """It must be writable, and none of the command's `others`."""
    if any(other and os.path.realpath(other) == os.path.realpath(path) for other in others):
        raise emlopt.InputError(f"Writing '{path}' would overwrite another file of this command. Choose another path.")
    with _draft_and_target(path) as (draft, _):
        draft.touch()


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` only if the block ends without an error."""
    with _draft_and_target(path) as (draft, target):
        yield draft
        draft.replace(target)


@contextmanager
def _draft_and_target(path: Path) -> Iterator[tuple[Path, Path]]:
    def refusal(cause: str) -> Exception:
        return emlopt.InputError(f"Cannot write '{path}': {cause}. Choose another path.")

    target = Path(os.path.realpath(path))
    try:
        if not target.parent.is_dir():
            raise refusal(f"there is no folder '{target.parent}'")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise refusal("it exists, and is not a writable file")
        # Beside the target, because a rename is atomic only within one file system.
        with TemporaryDirectory(prefix=".emlopt-", dir=target.parent) as folder:
            yield Path(folder, path.name), target
    except OSError as error:
        raise refusal((error.strerror or str(error)).lower()) from error
