"""Combine the indicator columns of `pandas.get_dummies` into the categorical feature that they encode."""

from collections.abc import Mapping, Sequence

import numpy as np
lazy import pandas

from ....rules import ConjoinError, Feature, Label
from ....rules.common.errors import suggest_name
from ....rules.runtime.rows import as_table, match_column_keys
from ...tables.normalization import as_label
from .columns import Column, Encode, Lookup, to_python_label
from .options import Dummies

type DummyGroup = dict[Label | None, str | None]
"""The indicator column of each label. The label None is the missing value; a dropped label has the column None."""

_DEFAULT_REFERENCE_LABEL = "other"
"""The category whose indicators are all 0, if the data does not name it."""


def build_dummy_features(dummies: Dummies, column_names: Sequence[str], data: pandas.DataFrame | None) -> list[Feature]:
    """Return a categorical feature for each group of `column_names` that `dummies` describes."""
    if isinstance(dummies, Mapping):
        groups: Mapping[str, Mapping] = dummies
    else:
        prefixes = [dummies] if isinstance(dummies, str) else list(dummies)
        groups = {prefix: _infer_group(prefix, prefixes, column_names, data) for prefix in prefixes}
    features = []
    assigned_names: set[str] = set()
    for feature_name, group in groups.items():
        if feature_name in column_names:
            raise ConjoinError(f"dummies: {feature_name!r} is already a column of the model. Choose another name.")
        for name in filter(None, group.values()):
            if name not in column_names or name in assigned_names:
                hint = suggest_name(name, column_names)
                raise ConjoinError(f"dummies: the model has no unassigned column {name!r} for {feature_name!r}. {hint}")
            assigned_names.add(name)
        categories = tuple(label for label in group if label is not None)
        features.append(Feature(feature_name, "category", categories, dummies=tuple(group.items())))
    return features


def _infer_group(
    prefix: str, all_prefixes: list[str], column_names: Sequence[str], data: pandas.DataFrame | None
) -> DummyGroup:
    """Return the group of the `column_names` that start with `prefix`, but with no longer one of `all_prefixes`."""
    longer_prefixes = tuple(f"{other}_" for other in all_prefixes if len(other) > len(prefix))
    names = [name for name in column_names if name.startswith(f"{prefix}_") and not name.startswith(longer_prefixes)]
    if not names:
        hint = suggest_name(prefix, column_names)
        raise ConjoinError(f"dummies: no column of the model starts with '{prefix}_'. {hint}")
    observed_values = []
    if data is not None and prefix in data:
        observed_values = data[prefix].dropna().unique().tolist()
    labels_by_suffix = {"nan": None, "True": True, "False": False}
    labels_by_suffix |= {str(value): to_python_label(value) for value in observed_values}
    group: DummyGroup = {}
    for name in names:
        suffix = name.removeprefix(f"{prefix}_")
        group[labels_by_suffix.get(suffix, as_label(suffix))] = name

    if observed_values:
        for value in observed_values:
            group.setdefault(to_python_label(value), None)
        return group
    has_indicators = data is not None and set(names) <= set(data)
    if data is not None and has_indicators and data[names].to_numpy().any(axis=1).all():
        return group  # Every row sets an indicator, so no category was dropped.
    reference_label = f"none of {prefix}" if _DEFAULT_REFERENCE_LABEL in group else _DEFAULT_REFERENCE_LABEL
    return group | {reference_label: None}


def decode_dummies(feature: Feature, data: pandas.DataFrame) -> pandas.Series:
    """Return the labels of `feature` in `data`, which has either its original column or its indicators."""
    table = as_table(data)
    (key,) = match_column_keys([feature], table)
    return pandas.Series(table.get_column(key), index=data.index)


def build_dummy_columns(feature: Feature) -> dict[str, Column]:
    """Return the indicator columns of `feature` by name. As in `get_dummies`, an unseen label sets none of them."""
    encoded = Column(feature.name).append_step(Encode(feature.categories))
    missing_code = len(feature.categories) + 1
    columns = {}
    for label, name in feature.dummies:
        if name is not None:
            code = missing_code if label is None else feature.codes[label]
            columns[name] = encoded.append_step(Lookup(np.array([code]), np.ones(1)), dtype=np.dtype(bool))
    return columns
