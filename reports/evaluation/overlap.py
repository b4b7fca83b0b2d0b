"""Detection of test rows that a model was trained on."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
lazy import pandas

from ...formats.summaries import summarize_site
from ...formats.training import as_category, select_rows
from ...rules import Feature, Label, Model
from ...rules.common.arrays import BoolArray, IntArray
from ...rules.disclosure import Groups, limit_rows_per_person
from ...rules.runtime.rows import (
    Rows,
    Table,
    as_table,
    encode_rows,
    factorize_column,
    is_missing_value,
    match_column_keys,
)
from ...rules.site_statistics import Site

_MIN_AGREEMENT = 0.8


def find_shared_rows(features: Sequence[Feature], rows: Rows, training: Rows) -> BoolArray:
    """Return which of `rows` equal some row of `training` in all `features`."""
    tables = [as_table(rows), as_table(training)]
    # Categories that the model does not list must still be distinguished.
    for table in tables:
        features = _add_observed_categories(features, table)
    encoded = pandas.DataFrame(np.hstack([encode_rows(features, table) for table in tables]).T)
    row_codes = encoded.groupby(list(encoded.columns), dropna=False, sort=False).ngroup().to_numpy()
    row_count = tables[0].row_count
    return np.isin(row_codes[:row_count], row_codes[row_count:])


def is_trained_on(model: Model, rows: Rows, target: Feature, labels: IntArray, groups: Groups = None) -> bool:
    """Return whether `rows` and `labels` match the statistics of a site of `model`, or the class counts of all."""
    if groups is not None:
        retained_rows = np.flatnonzero(limit_rows_per_person(groups))
        rows = select_rows(as_table(rows), retained_rows)
        labels = labels[retained_rows]
        groups = groups[retained_rows]
    class_sizes = np.bincount(labels, minlength=len(target.categories)).tolist()
    class_counts = dict(zip(target.categories, class_sizes, strict=True))
    sites = model.decision.sites
    if len(sites) > 1:
        totals = {label: sum(_get_class_counts(site).get(label, 0) for site in sites) for label in model.classes}
        if totals.items() <= class_counts.items():
            return True
    candidate_sites = [site for site in sites if _get_class_counts(site).items() <= class_counts.items()]
    if not candidate_sites:
        return False
    observed = summarize_site(model.features, encode_rows(model.features, rows), target, labels, groups)
    return any(_compute_agreement(site, observed) > _MIN_AGREEMENT for site in candidate_sites)


def _add_observed_categories(features: Sequence[Feature], table: Table) -> list[Feature]:
    """Return `features` with the categories that occur in `table` appended."""
    extended_features = []
    for feature, key in zip(features, match_column_keys(features, table), strict=True):
        if feature.categorical:
            _, values = factorize_column(table.get_column(key))
            observed = [as_category(value) for value in values if not is_missing_value(value)]
            feature = replace(feature, categories=tuple(dict.fromkeys((*feature.categories, *observed))))
        extended_features.append(feature)
    return extended_features


def _get_class_counts(site: Site) -> dict[Label, int]:
    """Return the row count of each class that `site` learned from. A class that was too rare has none."""
    return {label: count for label, count in zip(site.classes, site.class_counts, strict=True) if count}


def _compute_agreement(site: Site, observed: Site) -> float:
    """Return the proportion of the summaries of `site` that are equal in `observed`."""
    matches = []
    for name, summaries in site.features.items():
        observed_summaries = dict(zip(observed.classes, observed.features.get(name, ()), strict=False))
        for label, summary in zip(site.classes, summaries, strict=True):
            if summary:
                matches.append(observed_summaries.get(label) == summary)
    return sum(matches) / len(matches) if matches else 1.0
