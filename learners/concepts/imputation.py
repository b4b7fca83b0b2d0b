"""Insertion of predicted values into a copy of the user's table, for each supported container."""

from collections.abc import Hashable, Mapping
from typing import Any

import narwhals
import numpy as np
import pandas
from numpy.typing import NDArray
lazy import pyarrow

from ...rules.common.arrays import IntArray
from ...rules.runtime.rows import Rows, Table

type Imputations = Mapping[Hashable, tuple[IntArray, NDArray[Any]]]


def apply_imputations(rows: Rows, table: Table, imputations: Imputations) -> Any:
    """Return a copy of `rows`, of the same type, with `imputations` applied. `table` is the column view of `rows`."""
    if isinstance(rows, pandas.DataFrame):
        frame = rows.copy()
        for key, (normalized_values, values) in imputations.items():
            frame[key] = _fill_series(rows[key], normalized_values, values)
        return frame
    if hasattr(rows, "schema"):
        native = narwhals.from_native(rows, eager_only=True)
        columns = (_fill_column(native[str(key)], *imputation) for key, imputation in imputations.items())
        return native.with_columns(*columns).to_native()
    if isinstance(table.source, np.ndarray):
        matrix = table.source.copy()
        for key, (normalized_values, values) in imputations.items():
            matrix[normalized_values, table.keys.index(key)] = values
        return matrix
    is_single_row = not isinstance(rows, list | tuple)
    records = [dict(record) for record in ([rows] if is_single_row else rows)]
    for key, (normalized_values, values) in imputations.items():
        for row_index, value in zip(normalized_values.tolist(), values.tolist(), strict=True):
            records[row_index][key] = value
    if isinstance(rows, pandas.Series):
        return pandas.Series(records[0], name=rows.name)
    return records[0] if is_single_row else records


def _fill_series(column: Any, normalized_values: IntArray, values: NDArray[Any]) -> Any:
    """Return a copy of the pandas `column` with `values` at `row_indices`, keeping its dtype if they fit."""
    cells = column.to_numpy(object, copy=True)
    cells[normalized_values] = values
    result = pandas.Series(cells, column.index, object)
    dtype = column.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = pandas.Index(dict.fromkeys([*dtype.categories, *values]), tupleize_cols=False)
        return result.astype(pandas.CategoricalDtype(categories, dtype.ordered))
    if dtype.kind in "iu" and values.dtype.kind == "f" and (values % 1).any():
        return result.astype("Float64")
    try:
        return result.astype(dtype)
    except TypeError, ValueError, NotImplementedError:  # A column that is entirely missing may have any dtype.
        return result


def _fill_column(column: Any, normalized_values: IntArray, values: NDArray[Any]) -> Any:
    """Like `_fill_series`, for a narwhals `column`. It goes through pandas, which accepts values of any type."""

    series = _fill_series(column.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype), normalized_values, values)
    return narwhals.from_arrow(pyarrow.table({column.name: series}), backend=column.implementation)[column.name]
