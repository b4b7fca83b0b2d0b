"""Report the exceptions of a file reader as errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from ....rules import ConjoinError
from ....rules.validation import MalformedModelError

_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, StopIteration)
"""What a reader raises on content that violates its format."""


@contextmanager
def report_file_errors(source_name: str, format_name: str) -> Iterator[None]:
    """Convert exceptions from reading `source_name`, a file in the format `format_name`, to ConjoinError."""
    try:
        yield
    except RecursionError:
        raise ConjoinError(
            f"{source_name}: this {format_name} file is nested too deeply, or refers to itself."
        ) from None
    except _PARSE_ERRORS as error:
        if isinstance(error, ConjoinError) and not isinstance(error, MalformedModelError):
            raise ConjoinError(f"{source_name}: {error}") from None
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ConjoinError(f"{source_name}: invalid {format_name} file ({cause}). Save the model again.") from None
