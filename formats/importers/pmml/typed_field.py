"""A column with a PMML data type."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....rules import Label
from ..core.columns import Column, Encode, Lookup, Scale, Step, to_python_label
from .elements import make_unsupported_pmml_error, parse_label


@dataclass(frozen=True)
class Field:
    column: Column
    data_type: str
    values: tuple[Label, ...] = ()
    """The declared categories, in their order."""
    is_ordinal: bool = False
    """Whether comparisons follow the order of `values`."""
    passes_invalid: bool = False
    """Whether `column` may contain values that the DataField declares invalid."""

    def append_step(self, step: Step) -> Field:
        return replace(self, column=self.column.append_step(step))

    def parse_label(self, text: str) -> Label:
        """Parse the constant `text` in the field's data type, which rounds it if that is float."""
        if self.data_type == "float":
            return to_python_label(float(np.float32(text)))
        return parse_label(text, self.data_type)

    def parse_number(self, text: str) -> float:
        return float(self.parse_label(text))

    def build_indicator(self, labels: Sequence[Label], value_if_missing: float = math.nan) -> Column:
        """Return a column that is 1 for `labels`, `value_if_missing` for a missing value, and otherwise 0."""
        labels = tuple(dict.fromkeys(labels))
        codes = np.array([*range(len(labels)), len(labels) + 1])
        results = np.array([*[1.0] * len(labels), value_if_missing])
        return self.column.append_step(Encode(labels)).append_step(Lookup(codes, results))

    def cast_to(self, data_type: str) -> Field:
        """Return this field with `data_type`. Only casts from a numeric type to float or double are supported."""
        if data_type == self.data_type:
            return self
        if "string" in (data_type, self.data_type) or data_type not in ("float", "double"):
            raise make_unsupported_pmml_error(f"a cast from {self.data_type} to {data_type}")
        if self.is_ordinal and list(self.values) != sorted(self.values):
            raise make_unsupported_pmml_error(
                f"a cast to {data_type} of an ordinal field whose values are not in numeric order"
            )
        if data_type == "double":
            return replace(self, data_type=data_type)
        rounded = self.append_step(Scale(lambda numbers: numbers.astype(np.float32), 1.0, 0.0))
        values = tuple(to_python_label(float(np.float32(value))) for value in self.values)
        return replace(rounded, data_type=data_type, values=values)
