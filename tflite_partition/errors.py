"""The errors that the library raises. Each message is one sentence that names the cause."""

from collections.abc import Iterable


class Error(Exception):
    """The base of every error that tflite_partition raises."""


class ModelError(Error):
    """A model could not be read, written or verified."""


class ConfigError(Error):
    """A delegate, an option or a configuration file is wrong."""


class NoAnswer(ModelError):
    """A rule of an op cannot answer for this node. It raises one of the two kinds below."""


class NotKnown(NoAnswer):
    """Only the running model has the sizes or values that the answer depends on."""


class Rejected(NoAnswer):
    """The op's kernel would reject these operands or options."""


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """Return a suffix for a message, such as ` (did you mean 'gpu'?)`, or nothing."""
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(typed.casefold(), by_folded, n=1)
    return f" (did you mean {by_folded[close[0]]!r}?)" if close else ""
