"""Building the values of a model, with unique names."""

from collections.abc import Container, Sequence

from .conditions import Ref
from .values import Function, Sum, Value


class ValueBuilder[Pending = Value]:
    """Adds values to the dictionary `values`, in place. A name that is already used gets a suffix: "score (2)".

    `Pending` is the type of any placeholders that the caller stores, and converts to values later.

    Args:
        values: The existing values. The default is a new dictionary.
        reserved_names: Further names that new values must not have.
    """

    def __init__(self, values: dict[str, Value | Pending] | None = None, reserved_names: Container[str] = ()) -> None:
        self.values: dict[str, Value | Pending] = {} if values is None else values
        self._reserved_names = reserved_names
        # Avoids a quadratic search when thousands of trees request one name.
        self._last_suffixes: dict[str, int] = {}

    def make_unique_name(self, name: str) -> str:
        """Return `name` if it is unused, or else `name` with the next unused numeric suffix."""
        unique_name = name
        suffix = self._last_suffixes.get(name, 2)
        while unique_name in self.values or unique_name in self._reserved_names:
            unique_name = f"{name} ({suffix})"
            self._last_suffixes[name] = suffix
            suffix += 1
        return unique_name

    def add_value(self, name: str, value: Value | Pending) -> Ref:
        """Add `value` under a unique name based on `name`, and return a reference to its first column."""
        unique_name = self.make_unique_name(name)
        self.values[unique_name] = value
        return Ref(unique_name)


def make_column_refs(name: str, count: int) -> tuple[Ref, ...]:
    """Return references to the first `count` columns of the value `name`."""
    return tuple(Ref(name, column) for column in range(count))


def add_link(values: dict[str, Value], margins: Sequence[Ref], name: str = "probability") -> tuple[Ref, ...]:
    """Add class probabilities to `values`, under unique names based on `name`, and return a reference for each class.

    `margins` has one margin for each class, or only the log-odds of the second of two classes.
    """
    builder = ValueBuilder[Value](values)
    if len(margins) > 1:
        softmax = builder.add_value(name, Function("softmax", tuple(margins)))
        return make_column_refs(softmax.value, len(margins))
    positive = builder.add_value(name, Function("logistic", tuple(margins)))
    negative = builder.add_value(f"1 - {positive.value}", Sum((positive,), weights=(-1.0,), offset=1.0))
    return negative, positive
