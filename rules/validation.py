"""Checking that a model is well formed. Back ends rely on this and do no validation themselves."""

import math
from collections.abc import Iterable

import numpy as np

from .analysis.dependencies import collect_inputs
from .bands import describe_invalid_bands
from .common.arrays import IntArray
from .common.errors import ConjoinError
from .common.floats import MAX_FLOAT
from .conditions import AllOf, Condition, Inequality, Linear, Member, Missing, Ref, Same, Score, Slope, Threshold
from .features import Feature, Label
from .model_data import ModelData, Tuples
from .operations import OPERATIONS
from .outputs import Cut, Decision
from .site_statistics import Moments, Mostly, Site
from .values import (
    Clause,
    Counts,
    Function,
    Outputs,
    RuleSet,
    Sum,
    Tree,
    Value,
    count_columns,
    flatten_clauses,
    get_outputs,
)
lazy from .analysis.paths import list_alternatives

MAX_NESTING_DEPTH = 100
"""The limit on nested exceptions, conditions, formulas and integrations."""
MAX_TREE_DEPTH = 10_000
MAX_FEATURES = 200_000
MAX_CLASSES = 10_000


class MalformedModelError(ConjoinError):
    """A model violates an invariant of its types."""


def check_limit(count: int, max_count: int, noun: str) -> int:
    """Return `count`, or raise ConjoinError if it exceeds `max_count`. The plural `noun` says what is counted."""
    if count > max_count:
        raise ConjoinError(f"The model has {count:,} {noun}, and the limit is {max_count:,}. Use a smaller model.")
    return count


def validate_model(model: ModelData) -> None:
    """Raise MalformedModelError if `model` violates an invariant, or ConjoinError if it exceeds a size limit."""
    check_limit(len(model.features), MAX_FEATURES, "features")
    validator = _Validator(model.features)
    for name, value in model.values.items():
        try:
            validator.validate_value(value)
        except MalformedModelError as error:
            raise MalformedModelError(f"in the value {name!r}, {error}") from None
        validator.define_value(name, value)
    _require(bool(model.decisions), "there is no decision")
    _require(len(set(model.targets)) == len(model.targets), "two decisions have the same target")
    for decision in model.decisions:
        validator.validate_decision(decision)
    if model.tuples:
        _validate_tuple_indices(model, model.tuples)
        for conditions in model.tuples.simplified.values():
            validator.validate_conditions(conditions)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise MalformedModelError(message)


def _require_finite(*numbers: float | None) -> None:
    _require(all(number is None or math.isfinite(number) for number in numbers), "a number is not finite")


def _validate_feature(feature: Feature) -> None:
    name = feature.name
    _require(len(feature.codes) == len(feature.categories), f"{name!r} lists a category twice")
    _require(feature.categorical or not feature.categories, f"{name!r} is a number but has categories")
    _require_finite(feature.low, feature.high, *(label for label in feature.categories if isinstance(label, float)))
    _require(feature.low is None or feature.high is None or feature.low <= feature.high, f"{name!r} has an empty range")
    _require(all(band.label in feature.codes for band in feature.bands), f"a band of {name!r} is not a category")
    band_error = describe_invalid_bands(feature.bands)
    _require(band_error is None, f"in {name!r}, {band_error}")
    for scaling in feature.float32:
        _require(not feature.categorical, f"{name!r} is a category but has float32 bounds")
        _require(bool(np.isfinite(scaling.bounds).all()), f"a float32 bound of {name!r} is not finite")


def _validate_tuple_indices(model: ModelData, tuples: Tuples) -> None:
    decision_count = len(model.decisions)
    _require(len(tuples.positions) % (4 * decision_count) == 0, "the tuples are truncated")
    indices = tuples.get_index_matrix(decision_count)
    rule_counts = [len(list_alternatives(model.values, decision).classes) for decision in model.decisions]
    _require(bool(((indices >= 0) & (indices < rule_counts)).all()), "a tuple names a rule that does not exist")


def _validate_outputs(rows: tuple[Outputs | None, ...]) -> None:
    widths = set(map(len, filter(None, rows)))
    _require(len(widths) <= 1 and () not in rows, "outputs differ in length")
    check_limit(max(widths, default=0), 2 * MAX_CLASSES, "numbers in a leaf")


def _validate_counts(counts: Iterable[Counts | None]) -> None:
    rows = [row for row in counts if row is not None]
    _require(len(set(map(len, rows))) <= 1, "class counts differ in length")
    _require(min(map(min, filter(None, rows)), default=0) >= 0, "a class count is negative")


def _validate_site(site: Site) -> None:
    lengths = {len(site.classes), len(site.class_counts), *map(len, site.features.values())}
    _require(len(lengths) == 1, "a site's statistics do not match its classes")
    _require(site.shares is None or len(site.shares) == len(site.classes), "a site's shares do not match its classes")
    _validate_counts([site.class_counts])
    for summaries in site.features.values():
        for summary in filter(None, summaries):
            _require(summary.count > 0, "a statistic has a row count below 1")
            if isinstance(summary, Moments):
                _require_finite(summary.mean, summary.variance)
                _require(summary.variance >= 0, "a variance is negative")
            elif isinstance(summary, Mostly):
                _require_finite(summary.value)


def _validate_tree_structure(tree: Tree) -> None:
    split_count = len(tree.tests)
    leaf_count = len(tree.leaves)
    _require(len(tree.yes) == len(tree.no) == split_count == leaf_count - 1, "splits and leaves do not match")
    _require(tree.counts is None or len(tree.counts) == leaf_count, "counts and leaves do not match")
    if not split_count:
        return
    children = np.array([tree.yes, tree.no])
    _require(bool(-leaf_count <= children.min() and children.max() < split_count), "a child index is out of range")
    children_follow_parents = ((children < 0) | (children > np.arange(split_count))).all()
    has_unique_parents = np.bincount(children.ravel() + leaf_count).max() == 1
    _require(bool(children_follow_parents and has_unique_parents), "the child indices do not form a tree")
    if split_count > MAX_TREE_DEPTH:
        check_limit(_compute_tree_depth(children), MAX_TREE_DEPTH, "levels in a tree")


def _compute_tree_depth(children: IntArray) -> int:
    """Return the depth of the tree with `children`, of shape (2, split_count), by pointer jumping."""
    ancestors = np.zeros(children.shape[1], np.intp)
    ancestors[children[children >= 0]] = np.nonzero(children >= 0)[1]
    distances = (np.arange(len(ancestors)) > 0).astype(np.intp)
    while ancestors.any():
        distances = distances + distances[ancestors]
        ancestors = ancestors[ancestors]
    return int(distances.max()) + 1


class _Validator:
    """Validates the parts of a model against `features` and the values that are defined so far."""

    def __init__(self, features: tuple[Feature, ...]) -> None:
        self._features = {feature.name: feature for feature in features}
        self._column_counts: dict[str, int] = {}
        self._depths: dict[str, int] = {}
        _require(len(self._features) == len(features), "two features have the same name")
        for feature in features:
            _validate_feature(feature)

    def define_value(self, name: str, value: Value) -> None:
        """Allow later values to refer to `value` by `name`."""
        inputs = collect_inputs(value) if isinstance(value, Sum | Function) else ()
        depth = 1 + max((self._depths[ref.value] for ref in inputs), default=0)
        self._depths[name] = check_limit(depth, MAX_NESTING_DEPTH, "nested formulas")
        self._column_counts[name] = count_columns(value)

    def validate_value(self, value: Value) -> None:
        match value:
            case Tree():
                self._validate_tree(value)
            case RuleSet():
                self._validate_clauses(value.clauses, 0)
                outputs = get_outputs(value)
                _validate_outputs(outputs)
                _require_finite(*(number for row in outputs for number in row or ()))
                _validate_counts(clause.counts for clause in flatten_clauses(value.clauses))
            case Linear():
                self._validate_linear(value)
            case Sum(terms, weights, offset, divisor):
                self._validate_refs(terms)
                _require(weights is None or len(weights) == len(terms), "terms and weights differ in number")
                _require(divisor != 0, "a sum is divided by 0")
                _require_finite(offset, divisor, *(weights or ()))
            case Function(operation, arguments):
                self._validate_refs(arguments)
                _require(operation in OPERATIONS, f"the operation {operation!r} is unknown")
                arity = OPERATIONS[operation].arity
                is_valid_count = bool(arguments) and arity in (None, len(arguments))
                _require(is_valid_count, f"{operation} has {len(arguments)} arguments, expected {arity or '1 or more'}")

    def validate_decision(self, decision: Decision, depth: int = 0) -> None:
        check_limit(depth, MAX_NESTING_DEPTH, "nested integrations")
        _validate_feature(decision.target)
        _require(decision.target.categorical, f"the target {decision.target.name!r} is not categorical")
        class_count = check_limit(len(decision.classes), MAX_CLASSES, "classes")
        self._validate_refs((*decision.scores, *(decision.probabilities or ())))
        choice = decision.choice
        if isinstance(choice, Cut):
            _require(class_count == 2 and choice.above in (0, 1), "a cut needs two classes")
            _require_finite(choice.bound, decision.threshold)
        else:
            _require(0 < class_count == len(choice.scores), "scores and classes differ in number")
        if decision.probabilities is not None:
            _require(len(decision.probabilities) == class_count, "probabilities and classes differ in number")
        if decision.class_weights is not None:
            _require(len(decision.class_weights) == class_count, "class weights and classes differ in number")
            _require_finite(*decision.class_weights)
            _require(min(decision.class_weights) >= 0, "a class weight is negative")
        for site in decision.sites:
            _validate_site(site)
        for source in decision.sources:
            self.validate_decision(source.decision, depth + 1)

    def validate_conditions(self, conditions: Iterable[Condition], depth: int = 0) -> None:
        _require(depth <= MAX_NESTING_DEPTH, f"conditions are nested more than {MAX_NESTING_DEPTH} deep")
        for condition in conditions:
            match condition:
                case Threshold():
                    self._require_numeric(condition.feature)
                case Member():
                    self._require_categories(condition.feature, condition.values)
                case Missing():
                    self._get_feature(condition.feature)
                case Same():
                    self._require_categories(condition.feature, condition.values)
                    self._require_categories(condition.other, condition.values)
                case Inequality():
                    self._validate_linear(condition.form)
                case Score():
                    self._validate_refs(filter(None, (condition.of, condition.minus)))
                case AllOf():
                    self.validate_conditions(condition.conditions, depth + 1)
            _require_finite(getattr(condition, "bound", None))

    def _validate_tree(self, tree: Tree) -> None:
        _validate_tree_structure(tree)
        _validate_counts(tree.counts or ())
        _validate_outputs(tree.leaves)
        # Thresholds and leaves are screened as arrays, since a forest has millions of them.
        arrays = tree.arrays
        for name in arrays.names:
            self._require_numeric(name)
        non_finite_leaves = np.flatnonzero(~np.isfinite(arrays.leaves).all(axis=1)).tolist()
        _require(all(tree.leaves[leaf] is None for leaf in non_finite_leaves), "a number is not finite")
        extreme_splits = np.flatnonzero(~(np.abs(arrays.bound) < MAX_FLOAT)).tolist()
        self.validate_conditions(tree.tests[split] for split in extreme_splits)
        self.validate_conditions(arrays.get_distinct_conditions().values())

    def _validate_clauses(self, clauses: tuple[Clause, ...], depth: int) -> None:
        _require(depth <= MAX_NESTING_DEPTH, f"exceptions are nested more than {MAX_NESTING_DEPTH} deep")
        for clause in clauses:
            self.validate_conditions(clause.conditions)
            self._validate_clauses(clause.exceptions, depth + 1)

    def _validate_linear(self, form: Linear) -> None:
        _require_finite(form.offset)
        for term in form.terms:
            if isinstance(term, Slope):
                self._require_numeric(term.feature)
                _require_finite(term.weight, term.blank)
            else:
                self._require_categories(term.feature, [label for label, _ in term.points])
                _require_finite(term.other, term.blank, *(points for _, points in term.points))

    def _validate_refs(self, refs: Iterable[Ref]) -> None:
        for ref in refs:
            if not 0 <= ref.column < self._column_counts.get(ref.value, 0):
                raise MalformedModelError(f"column {ref.column} of {ref.value!r} is used before it is defined")

    def _get_feature(self, name: str) -> Feature:
        _require(name in self._features, f"{name!r} is not a feature")
        return self._features[name]

    def _require_numeric(self, name: str) -> None:
        _require(not self._get_feature(name).categorical, f"{name!r} is a category but is used as a number")

    def _require_categories(self, name: str, labels: Iterable[Label]) -> None:
        feature = self._get_feature(name)
        _require(feature.categorical, f"{name!r} is a number but is used as a category")
        _require(all(label in feature.codes for label in labels), f"{name!r} is tested for a category that it lacks")
