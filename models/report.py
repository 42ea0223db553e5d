"""What every ready-made model returns."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from emlopt.text import Printed

if TYPE_CHECKING:
    from emlopt.plots import Picture


class Report(Printed, ABC):
    """One outcome in the three forms that its command gives."""

    @abstractmethod
    def __str__(self) -> str:
        """What the command prints."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""

    @abstractmethod
    def plot(self) -> "Picture":
        """What `--plot` draws."""
