"""Users' text on a terminal."""


def printable(text: str) -> str:
    """Names come from a file, and a control character in one could drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
