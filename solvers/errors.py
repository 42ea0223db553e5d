"""The errors of emlopt. Each message names the object, the cause and the remedy."""


class EmloptError(Exception):
    """The base of every error that emlopt raises."""


class InputError(EmloptError):
    """A model, file or argument is wrong."""


class UnsupportedError(EmloptError):
    """The input is valid, but emlopt or the chosen back-end does not take it."""


class MissingExtraError(EmloptError):
    """An optional dependency is not installed."""


class SolverError(EmloptError):
    """A back-end failed, or its answer did not pass the check."""
