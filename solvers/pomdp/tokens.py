"""The words of a model file, with their lines."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

from emlopt.solvers.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class FileError(InputError):
    """It names its line already."""


class Tokens:
    """`pattern` matches one word, and `comment` ends a line."""

    def __init__(self, text: str, name: str, pattern: str, comment: str) -> None:
        self._name, self._position, find = name, 0, re.compile(pattern).findall
        self._words: list[str] = []
        self._lines: list[int] = []
        for number, line in enumerate(text.split("\n"), 1):
            self._words += (words := find(line.partition(comment)[0]))
            self._lines += [number] * len(words)

    def peek(self, ahead: int = 0) -> str:
        """An empty word past the end."""
        return self._words[at] if (at := self._position + ahead) < len(self._words) else ""

    def take(self) -> str:
        if not (word := self.peek()):
            raise self.error("the file ends too early", "Complete it.")
        self._position += 1
        return word

    def skip(self, word: str) -> bool:
        self._position += (found := self.peek() == word)
        return found

    def expect(self, word: str) -> None:
        if (found := self.take()) != word:
            raise self.error(f"{found[:40]!r} stands where {word!r} should")

    def at_number(self, ahead: int = 0) -> bool:
        return bool(_NUMBER.fullmatch(self.peek(ahead)))

    def number(self) -> float:
        if not (_NUMBER.fullmatch(word := self.take()) and math.isfinite(float(word)) and abs(float(word)) < 1e100):
            raise self.error(f"{word[:40]!r} stands where a number should")
        return float(word)

    @property
    def line(self) -> int:
        """That of the last word taken."""
        return self._lines[max(self._position - 1, 0)] if self._lines else 1

    def error(self, cause: str, remedy: str = "Correct it.", line: int | None = None) -> FileError:
        return FileError(f"{self._name}, line {line or self.line}: {cause}. {remedy}")

    @contextmanager
    def naming_the_line(self) -> Iterator[None]:
        try:
            yield
        except FileError:
            raise
        except InputError as error:
            raise FileError(f"{self._name}, line {self.line}: {error}") from None
