"""Conversion of a table, its labels and its weights to encoded training data. This does not import scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..formats.groups import Grouping, compact_groups
from ..formats.summaries import summarize_site
from ..formats.tables.dictionary import Dictionary
from ..formats.training import infer_features, infer_target, select_rows
from ..rules import ConjoinError, Cut, Decision, Feature, Label, Largest, Model, Ref, RuleSet, Tree, Value
from ..rules.builder import make_column_refs
from ..rules.common.arrays import BoolArray, FloatArray, IntArray
from ..rules.disclosure import (
    MIN_PEOPLE,
    Groups,
    count_people,
    count_people_by_code,
    limit_rows_per_person,
    resample_tiny_classes,
    select_groups,
)
from ..rules.runtime.rows import Table, encode_column
from ..rules.site_statistics import Site
from ..rules.text.formatting import format_count
from .decisions import DecisionOptions, DecisionRule
from .parameters import validate_weights

_LIKELIEST_CLASS = DecisionRule()


class InvalidValueTypeError(ConjoinError, TypeError):
    """Raised for a value such as a dict, for which scikit-learn expects a TypeError."""


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The encoded rows that a learner may use."""

    features: tuple[Feature, ...]
    columns: FloatArray
    """The encoded values, of shape (feature_count, row_count)."""
    target: Feature
    """Without the classes that are too rare to be named."""
    labels: IntArray
    """Indices into `target.categories`."""
    weights: FloatArray
    """The sample weights, all positive. Class weights are in `decision_rule`."""
    rows: IntArray
    """The index of each row in the user's table."""
    column_indices: list[int]
    """The index of each feature in the user's table."""
    classes: tuple[Label, ...]
    """All classes, including the rare ones."""
    site: Site
    notes: tuple[str, ...]
    groups: IntArray | None = None
    """Each row's person, as codes from 0 without gaps. None if every row is a different person."""
    decision_rule: DecisionRule = _LIKELIEST_CLASS
    """It is applied to the learned model, whose probabilities do not depend on it."""

    def build_model(
        self, values: Mapping[str, Value], choice: Largest | Cut, probabilities: tuple[Ref, ...] | None, method: str
    ) -> Model:
        """Return a model of `values` over these features and this target, with the site's statistics."""
        decision = Decision(self.target, choice, probabilities, method=method, sites=(self.site,), notes=self.notes)
        return Model(self.features, dict(values), (decision,))

    def build_probability_model(self, name: str, value: Tree | RuleSet, method: str) -> Model:
        """Return a model of one `value` with the given `name`, whose outputs are the class probabilities."""
        probabilities = make_column_refs(name, len(self.target.categories))
        return self.build_model({name: value}, Largest(probabilities), probabilities, method)


def prepare_training_data(
    table: Table,
    target_name: str,
    y: Any,
    dictionary: Dictionary,
    *,
    sample_weight: Any = None,
    decision_options: DecisionOptions | None = None,
    categorical: Any = None,
    allow_infinity: bool = False,
    grouping: Grouping | None = None,
) -> TrainingData:
    """Encode `table` and `y`, excluding rows of zero weight, classes of too few people and a person's excess rows.

    `grouping` comes from `resolve_groups`, and its dictionary replaces `dictionary`. Without it, rows are people.
    """
    grouping = grouping or Grouping(None, None, dictionary, ())
    dictionary = grouping.dictionary
    full_target, labels = infer_target(target_name, y, dictionary)
    classes = full_target.categories
    if (labels < 0).any():
        raise ConjoinError(
            f"Row {labels.argmin() + 1}: {full_target.name!r} is missing (NaN). Remove the rows without a label."
        )
    is_within_limit = np.True_ if grouping.codes is None else limit_rows_per_person(grouping.codes)
    sample_weights = validate_weights("sample_weight", sample_weight, table.row_count) * is_within_limit
    has_weight = sample_weights > 0
    _validate_sample_size(has_weight, grouping)

    class_sizes = count_people_by_code(labels[has_weight], len(classes), select_groups(grouping.codes, has_weight))
    is_common = class_sizes >= MIN_PEOPLE
    is_modelled = is_common if len(classes) > 2 and is_common.any() else np.ones_like(is_common)
    rows = np.flatnonzero(has_weight & is_modelled[labels])
    target = replace(full_target, categories=tuple(classes[index] for index in np.flatnonzero(is_modelled)))
    labels = (is_modelled.cumsum() - 1)[labels[rows]]
    weights = sample_weights[rows]
    groups = compact_groups(grouping.codes, rows)

    categorical = () if categorical is None else categorical
    column_indices, features, matrix = _encode_features(select_rows(table, rows), dictionary, categorical, groups)
    if not allow_infinity:
        _reject_infinite_values(features, matrix, rows)
    site = summarize_site(features, matrix, target, labels, groups)
    hides_class_size = len(classes) == 2 and class_sizes.all() and not is_common.all()
    if hides_class_size:
        # The model is constant, so only the class counts depend on which rows are sampled.
        sample = resample_tiny_classes(labels, groups)
        rows = rows[sample]
        labels = labels[sample]
        matrix = matrix[:, sample]
        groups = compact_groups(groups, sample)
        weights = sample_weights[rows]
        site = replace(site, class_counts=tuple(np.bincount(labels).tolist()))
    class_totals = np.bincount(labels, weights, len(target.categories)).astype(np.float64)
    omitted_classes = tuple(label for label in classes if label not in target.codes)
    rule = (decision_options or DecisionOptions()).build_rule(target, class_totals, omitted_classes)
    if np.ptp(weights):
        proportions = class_totals / weights.sum()
        site = replace(site, shares=tuple(float(f"{proportion:.2g}") for proportion in proportions))

    notes = []
    unit = "rows" if groups is None else "people"
    if is_common.sum() < 2:
        matrix[:] = np.nan
        notes.append(f"Fewer than two classes had {MIN_PEOPLE} {unit}, so every case gets the same prediction.")
    elif len(rows) < np.count_nonzero(has_weight):
        notes.append(f"Classes with fewer than {MIN_PEOPLE} {unit} were left out, and are never predicted.")
    if hides_class_size:
        notes.append("Its counts are approximate, so that they do not give the size of the rare class.")
    if not is_within_limit.all():
        notes.append("Where one person had many times more rows than the others, only a sample of those rows was used.")
    notes += grouping.notes
    return TrainingData(
        features, matrix, target, labels, weights, rows, column_indices, classes, site, tuple(notes), groups, rule
    )


def get_target_name(y: Any) -> str:
    """Return the name of the series `y`, or "class" if it has none."""
    name = getattr(y, "name", None)
    return name if name and isinstance(name, str) else "class"


def make_random_state(seed: Any) -> np.random.RandomState:
    """Return a generator for `seed`, or `seed` itself if it is one."""
    return seed if isinstance(seed, np.random.RandomState) else np.random.RandomState(seed)


def extract_columns(table: Table) -> Table:
    """Return `table` with each column extracted once. Indexing a frame costs as much as encoding a short column."""
    return Table(table.keys, table.row_count, {key: _unwrap_series(table.get_column(key)) for key in table.keys})


def _unwrap_series(column: Any) -> Any:
    """Return the NumPy array of `column` if it is a pandas series of 64-bit numbers, else `column` itself."""
    return column.to_numpy() if hasattr(column, "iloc") and column.dtype in (np.float64, np.int64) else column


def _validate_sample_size(has_weight: BoolArray, grouping: Grouping) -> None:
    """Raise unless the rows in `has_weight` belong to at least `MIN_PEOPLE` groups of `grouping`."""
    row_count = int(np.count_nonzero(has_weight))
    if not row_count:
        raise ConjoinError("Every row's weight is zero. sample_weight must leave some positive.")
    if row_count < MIN_PEOPLE:
        raise ConjoinError(
            f"A model needs at least {MIN_PEOPLE} rows so that it discloses no individual, got "
            f"{format_count(row_count, 'sample')}."
        )
    person_count = count_people(grouping.codes, has_weight)
    if person_count < MIN_PEOPLE:
        source = "the groups" if grouping.column is None else repr(grouping.column)
        raise ConjoinError(
            f"According to {source}, the {row_count:,} rows are of {format_count(person_count, 'group')}. A model "
            f"needs at least {MIN_PEOPLE} people so that it discloses no individual. Add rows, or group by another "
            "column."
        )


def _reject_infinite_values(features: tuple[Feature, ...], matrix: FloatArray, rows: IntArray) -> None:
    """Raise if `matrix` contains an infinity. `rows` has each row's index in the user's table."""
    is_infinite = np.isinf(matrix)
    if is_infinite.any():
        feature_index, row_index = np.argwhere(is_infinite)[0]
        raise ConjoinError(
            f"Row {rows[row_index] + 1}: {features[feature_index].name!r} is infinite. Replace it with a finite or "
            "missing value."
        )


def _encode_features(
    table: Table, dictionary: Dictionary, categorical: Any, groups: Groups
) -> tuple[list[int], tuple[Feature, ...], FloatArray]:
    """Return the indices of the feature columns in `table`, their inferred features and their encoded values."""
    table = extract_columns(table)
    try:
        features_by_key = infer_features(table, dictionary, categorical, groups)
    except ConjoinError as error:
        if isinstance(error.__context__, TypeError):
            raise InvalidValueTypeError(*error.args) from None
        raise
    matrix = np.empty((len(features_by_key), table.row_count))
    for feature_index, (key, feature) in enumerate(features_by_key.items()):
        matrix[feature_index] = encode_column(feature, table.get_column(key))
    column_indices = [index for index, key in enumerate(table.keys) if key in features_by_key]
    return column_indices, tuple(features_by_key.values()), matrix
