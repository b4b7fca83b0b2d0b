"""OneHotEncoder, OrdinalEncoder and TargetEncoder, as lookup tables."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas
from scipy import sparse

from ....rules import Label
from ..core.builder import ModelBuilder
from ..core.columns import Column, Encode, Lookup, is_nan, make_unseen_label, to_python_label
from ..core.options import make_unsupported_error


def apply_encoder(encoder: Any, columns: Sequence[Column], builder: ModelBuilder) -> list[Column]:
    """Tabulate `encoder` on `columns` by calling it on each category, on an unseen one and on a missing value."""
    rejects_unseen = getattr(encoder, "handle_unknown", None) == "error"
    for column, categories in zip(columns, encoder.categories_, strict=True):
        _register_categories(f"{type(encoder).__name__} on {column.feature!r}", categories, builder)
    table, is_sparse = _tabulate_encoder(encoder, rejects_unseen)
    if type(encoder).__name__ == "OneHotEncoder":
        output_counts = encoder._n_features_outs
    else:
        output_counts = [table.shape[1] // len(columns)] * len(columns)

    output_columns = []
    for column, categories, output_count in zip(columns, encoder.categories_, output_counts, strict=True):
        labels = tuple(to_python_label(value) for value in categories if not _is_missing(value))
        missing_is_none = any(value is None for value in categories)
        accepts_missing = len(categories) > len(labels)
        encoded = column.append_step(Encode(labels, missing_is_none, accepts_missing))
        unseen_code = len(labels)
        missing_code = unseen_code + 1
        if rejects_unseen:
            rejected_codes = np.array([unseen_code] if accepts_missing else [unseen_code, missing_code])
            builder.guards.append(encoded.append_step(Lookup(rejected_codes, np.full(len(rejected_codes), np.nan))))
        for _ in range(output_count):
            output_index = len(output_columns)
            entries = slice(table.indptr[output_index], table.indptr[output_index + 1])
            codes = table.indices[entries]
            is_code = codes <= missing_code  # Later rows are padding.
            step = Lookup(codes[is_code], table.data[entries][is_code])
            output_columns.append(encoded.append_step(step, dtype=table.dtype, sparse=is_sparse))
    return output_columns


def _tabulate_encoder(encoder: Any, rejects_unseen: bool) -> tuple[Any, bool]:
    """Return the output of `encoder` as a CSC matrix with a row for each code, and whether that output is sparse."""
    inputs = [_list_inputs(categories, rejects_unseen) for categories in encoder.categories_]
    row_count = max(map(len, inputs))
    padded_inputs = [pandas.Series(np.resize(values, row_count), dtype=values.dtype) for values in inputs]
    frame = pandas.DataFrame(dict(enumerate(padded_inputs)))
    frame = frame.set_axis(getattr(encoder, "feature_names_in_", frame.columns), axis=1)
    with warnings.catch_warnings(action="ignore"):
        output = encoder.transform(frame)
    is_sparse = sparse.issparse(output)
    return sparse.csc_array(output if is_sparse else np.asarray(output)), is_sparse


def _is_missing(value: object) -> bool:
    return value is None or is_nan(value)


def _register_categories(description: str, categories: Any, builder: ModelBuilder) -> None:
    """Reject unsupported `categories` of the encoder in `description`, and record pandas intervals in `builder`."""
    values = [value for value in categories if not _is_missing(value)]
    for value in values:
        if not isinstance(to_python_label(value), str | int | float) or isinstance(value, np.datetime64):
            raise make_unsupported_error(f"{description}, which contains {value!r},", "Use strings or numbers.")
    if len(categories) > len(values) + 1:
        raise make_unsupported_error(
            f"{description}, which distinguishes None from NaN,", "Use only one of them for missing values."
        )
    builder.inputs.pandas_intervals |= {str(value): value for value in values if isinstance(value, pandas.Interval)}


def _list_inputs(categories: Any, rejects_unseen: bool) -> Any:
    """Return a value for each code of `Encode`. If `rejects_unseen`, one of `categories` replaces rejected values."""
    values = categories.tolist()
    labels = [value for value in values if not _is_missing(value)]
    unseen: Label = values[0] if rejects_unseen else make_unseen_label(list(map(to_python_label, labels)))
    missing = next(filter(_is_missing, values), unseen)
    needs_objects = categories.dtype == object or any(isinstance(label, str) for label in labels)
    return np.array([*labels, unseen, missing], object if needs_objects else np.float64)
