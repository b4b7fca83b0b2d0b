"""Identification of the people in a table that models are applied to."""

from collections.abc import Iterable
from typing import Any

from ..formats.groups import Grouping, resolve_groups
from ..formats.tables.dictionary import get_frame_dictionary
from ..rules import Feature
from ..rules.runtime.rows import Rows, as_table


def resolve_people(rows: Rows, features: Iterable[Feature], groups: Any = None, labels: Any = None) -> Grouping:
    """Return `resolve_groups` of `rows` for `groups` and `labels`. None of `features` is taken for an identifier."""
    table = as_table(rows)
    feature_names = {name for feature in features for name in (feature.name, *feature.aliases)}
    categorical = feature_names if table.has_names else table.keys
    return resolve_groups(table, get_frame_dictionary(rows), groups, categorical=categorical, labels=labels)
