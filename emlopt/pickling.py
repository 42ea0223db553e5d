"""Pickles that name only `emlopt.X`, and so outlast changes to the modules behind those names."""

from collections.abc import Callable
from typing import Any, TypeVar

from emlopt.solvers.errors import InputError

# Raise this with any change to what a pickle holds, and keep reading the earlier versions.
FORMAT_VERSION = 1
VERSION_KEY = "emlopt_format"

Kind = TypeVar("Kind", bound=type)


def public(kind: Kind) -> Kind:
    """Makes pickles name the class as `emlopt.X`."""
    kind.__module__ = "emlopt"
    return kind


def require_known_version(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"This {what} was pickled by a newer emlopt, in format {version}, and this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade emlopt."
        )


def outcome(**parts: type) -> Callable[[Kind], Kind]:
    """Makes a public dataclass pickle as its fields and a version.

    `parts` has the class of each field, at any depth, that holds records with no public name, alone or in a list or
    tuple. Those are pickled as dicts.
    """

    def packed(record: Any) -> Any:
        fields = record._asdict() if hasattr(record, "_asdict") else vars(record)
        return {
            name: _each(packed, value, parts[name]) if name in parts else value
            for name, value in fields.items()
            if name in getattr(record, "__dataclass_fields__", fields)
        }

    def unpacked(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: rebuilt(value, parts[name]) if name in parts else value for name, value in fields.items()}

    def rebuilt(value: Any, kind: type) -> Any:
        if type(value) in (list, tuple):
            return type(value)(rebuilt(item, kind) for item in value)
        if value is None or isinstance(value, kind):
            return value
        # Before there were versions a pickle held the record itself, whose class may have moved since.
        return kind(**unpacked(value if isinstance(value, dict) else vars(value)))

    def get_state(self: Any) -> dict[str, Any]:
        return {VERSION_KEY: FORMAT_VERSION, **packed(self)}

    def set_state(self: Any, state: dict[str, Any]) -> None:
        fields = dict(state)
        require_known_version(fields.pop(VERSION_KEY, 0), type(self).__name__)
        vars(self).update(unpacked(fields))

    def decorate(kind: Kind) -> Kind:
        kind.__getstate__ = get_state  # type: ignore[method-assign, assignment]
        kind.__setstate__ = set_state  # type: ignore[attr-defined]
        return public(kind)

    return decorate


def _each(change: Callable[[Any], Any], value: Any, kind: type) -> Any:
    if type(value) in (list, tuple):
        return type(value)(change(item) for item in value)
    return change(value) if isinstance(value, kind) else value
