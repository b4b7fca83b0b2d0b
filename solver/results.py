"""The base class of results whose attributes are computed on first access."""

from functools import cached_property
from inspect import getmembers_static
from typing import Any, ClassVar, Self


class LazyResult:
    """A result that pickles as plain data.

    Each `cached_property` is evaluated before pickling, except those named in `_transient_attributes`. These contain
    solver state and are not pickled. One that is needed after unpickling is a `cached_property` that rebuilds it.
    """

    _transient_attributes: ClassVar[tuple[str, ...]] = ()

    def __getstate__(self) -> dict[str, Any]:
        self._evaluate_lazy_attributes()
        return {name: value for name, value in vars(self).items() if name not in self._transient_attributes}

    def __copy__(self) -> Self:
        """Return a shallow copy that shares the solver state, without evaluating any attribute."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def _evaluate_lazy_attributes(self) -> None:
        for name, member in getmembers_static(type(self)):
            if isinstance(member, cached_property) and name not in self._transient_attributes:
                getattr(self, name)
