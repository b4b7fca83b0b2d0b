"""Recalibration of any model's probabilities on the labelled rows of a new site."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import softmax

from ..formats.groups import resolve_groups
from ..formats.tables.dictionary import get_frame_dictionary
from ..rules import ConjoinError, Cut, Decision, Function, Largest, Linear, Model, Ref, RuleSet, Sum, Tree, Value
from ..rules.analysis.decisions import find_logistic_link
from ..rules.analysis.dependencies import select_required_values
from ..rules.analysis.linear import add_linear_forms
from ..rules.builder import ValueBuilder, add_link, make_column_refs
from ..rules.calibration import MIN_PROBABILITY, Calibration, fit_calibration, round_prior
from ..rules.common.arrays import FloatArray, IntArray
from ..rules.disclosure import (
    MIN_PEOPLE,
    Groups,
    count_people,
    count_people_by_code,
    limit_rows_per_person,
    round_count,
    round_to_error,
    select_groups,
    winsorize,
)
from ..rules.model import as_model
from ..rules.runtime.rows import Rows, as_table, encode_column
from ..rules.text.formatting import format_list, format_number
from ..rules.values import Clause, Outputs, map_outputs
from .base import validate_labels
from .decisions import DecisionRule
from .thresholds import round_probabilities


class _Scores(NamedTuple):
    """The class scores, on the scale of log-probabilities, are `matrix @ refs`."""

    refs: tuple[Ref, ...]
    matrix: FloatArray
    needs_logarithm: bool = False
    """Whether `refs` are probabilities, whose logarithms are taken first."""

    def convert_columns(self, columns: FloatArray) -> FloatArray:
        """Return the class scores for `columns`, which has the values of `refs` along its last axis."""
        if self.needs_logarithm:
            columns = np.log(np.maximum(columns, MIN_PROBABILITY))
        return columns @ self.matrix.T


def recalibrate_model(
    model: Any, X: Rows, y: Any, *, slope: bool = False, groups: Any = None, dictionary: Any = None
) -> Model:
    """Return `model` with its log-odds shifted, so that its mean risk on the rows `X` is the rate of the labels `y`.

    Its threshold or class weights apply to the new probabilities. Rows without a label or a prediction are skipped.

    Args:
        slope: Also rescale the log-odds, for risks that are too extreme or too moderate. A model without
            probabilities always gets a slope.
        groups: Each row's person, as a column name or an array. By default, an identifier column with repeats.
        dictionary: A data dictionary, which may declare that column.
    """
    model = as_model(model)
    decision = model.decision
    if len(decision.classes) < 2:
        raise ConjoinError(f"Recalibration requires two or more classes, but the model has only {decision.classes}.")
    scores = _find_scores(model)
    row_scores, labels, codes = _prepare_rows(model, scores, X, y, groups, dictionary)
    rows_per_person = len(labels) / count_people(codes, np.arange(len(labels)))
    has_slope = slope or decision.probabilities is None
    calibration = _fit_rounded_calibration(row_scores, labels, codes, has_slope, rows_per_person)

    builder = ValueBuilder[Value](dict(model.values))
    choice, probabilities = _add_calibrated_values(builder, scores, calibration, decision)
    class_counts = [round_count(count, 2 * count, rows_per_person) or 1 for count in np.bincount(labels).tolist()]
    calibrated_decision = replace(
        decision,
        choice=choice,
        probabilities=probabilities,
        # The stored information and the sources describe the previous coefficients.
        sites=tuple(replace(site, information=None) for site in decision.sites),
        sources=(),
        integration_method=None,
        reweighted_by=(),
        implied_prior=round_prior(np.array(class_counts, np.float64)),
        notes=(*decision.notes, _describe_calibration(calibration, decision, sum(class_counts))),
    )
    values = select_required_values(builder.values, (*calibrated_decision.scores, *probabilities))
    positive_index = decision.choice.above if isinstance(decision.choice, Cut) else 1
    rule = DecisionRule(decision.threshold, positive_index, decision.class_weights)
    return rule.apply_to_model(Model(model.features, values, (calibrated_decision,)))


def _find_scores(model: Model) -> _Scores:
    """Return the margins behind the probabilities of `model`, else those probabilities, else what it compares."""
    decision = model.decision
    identity = np.eye(len(decision.classes))
    refs = decision.probabilities
    if refs is None:
        if isinstance(decision.choice, Cut):
            return _Scores(decision.scores, identity[:, [decision.choice.above]])
        return _Scores(decision.scores, identity)
    if len(refs) == 2:
        for class_index, ref in enumerate(refs):
            if link := find_logistic_link(model.values, [ref]):
                return _Scores((link[0],), identity[:, [class_index]])
    source = model.values[refs[0].value]
    if isinstance(source, Function) and source.operation == "softmax" and len({ref.value for ref in refs}) == 1:
        return _Scores(tuple(source.arguments[ref.column] for ref in refs), identity)
    return _Scores(refs, identity, needs_logarithm=True)


def _prepare_rows(
    model: Model, scores: _Scores, X: Rows, y: Any, groups: Any, dictionary: Any
) -> tuple[FloatArray, IntArray, Groups]:
    """Return the class scores, the class indices and the people of the usable rows of `X` and `y`."""
    target = model.decision.target
    table = as_table(X)
    raw_labels = validate_labels(y, table.row_count, "recalibrate_model")
    labels = encode_column(replace(target, rejects_blank=False, rejects_unseen=False), raw_labels)
    is_unknown = labels == len(target.categories)
    if is_unknown.any():
        raise ConjoinError(
            f"Row {is_unknown.argmax() + 1}: {raw_labels.tolist()[is_unknown.argmax()]!r} is not one of the model's "
            f"classes {list(target.categories)}. Remove such rows, or recode them in a data dictionary."
        )
    refs = scores.refs * len(target.categories) if len(scores.refs) == 1 else scores.refs
    scoring_model = Model(model.features, model.values, (Decision(target, Largest(refs), refs),))
    row_scores = scores.convert_columns(scoring_model.predict_proba(X)[:, : len(scores.refs)])

    feature_names = [feature.name for feature in model.features]
    dictionary = get_frame_dictionary(X, dictionary)
    codes = resolve_groups(table, dictionary, groups, categorical=feature_names, labels=raw_labels).codes
    is_usable = ~np.isnan(labels) & np.isfinite(row_scores).all(axis=1)
    if codes is not None:
        is_usable &= limit_rows_per_person(codes)
    class_indices = labels[is_usable].astype(np.intp)
    codes = select_groups(codes, is_usable)
    class_sizes = count_people_by_code(class_indices, len(target.categories), codes)
    if class_sizes.min() < MIN_PEOPLE:
        raise ConjoinError(
            f"Recalibration needs {MIN_PEOPLE} people with a prediction in each class, so that it discloses no "
            f"individual, but {target.categories[class_sizes.argmin()]!r} has {class_sizes.min()}. Add rows."
        )
    return row_scores[is_usable], class_indices, codes


def _fit_rounded_calibration(
    scores: FloatArray, labels: IntArray, groups: Groups, has_slope: bool, rows_per_person: float
) -> Calibration:
    """Return the calibration of `scores`, rounded to a quarter of a standard error as linear weights are."""
    step_factor = math.sqrt(rows_per_person) / 4
    slope = 1.0
    if has_slope:
        # One extreme score would determine the slope, which would then disclose it.
        contrasts = np.column_stack([winsorize(column, groups) for column in (scores - scores[:, :1]).T])
        fit = fit_calibration(contrasts, labels)
        if fit.slope <= 0:
            raise ConjoinError(
                "The model's scores do not rise with the outcome in these rows, so no slope can be fitted. Check "
                "that the labels have the model's meaning, or omit slope."
            )
        slope = round_to_error(fit.slope, min(step_factor * fit.errors[-1], fit.slope / 2))
    fit = fit_calibration(scores, labels, slope)
    steps = np.minimum(step_factor * fit.errors, 1.0).tolist()
    intercepts = map(round_to_error, fit.intercepts[1:].tolist(), steps, strict=True)
    return fit._replace(intercepts=np.array([0.0, *intercepts]))


def _add_calibrated_values(
    builder: ValueBuilder[Value], scores: _Scores, calibration: Calibration, decision: Decision
) -> tuple[Largest | Cut, tuple[Ref, ...]]:
    """Add the calibrated probabilities to `builder`, and return them after the choice of the likeliest class."""
    name = scores.refs[0].value
    source = builder.values[name]
    if isinstance(source, Tree | RuleSet) and all(ref.value == name for ref in scores.refs):

        def calibrate_outputs(outputs: Outputs) -> Outputs:
            class_scores = scores.convert_columns(np.array([outputs[ref.column] for ref in scores.refs]))
            return round_probabilities(softmax(calibration.intercepts + calibration.slope * class_scores))

        table = builder.add_value(f"recalibrated {name}", _remove_counts(map_outputs(source, calibrate_outputs)))
        probabilities = make_column_refs(table.value, len(decision.classes))
        return Largest(probabilities), probabilities

    refs = tuple(_add_logarithm(builder, ref) for ref in scores.refs) if scores.needs_logarithm else scores.refs
    weights = calibration.slope * scores.matrix
    if len(decision.classes) == 2:
        margin = _build_sum(builder, refs, weights[1] - weights[0], calibration.intercepts[1])
        margins = (builder.add_value("recalibrated score", margin),)
        return Cut(margins[0]), add_link(builder.values, margins, "recalibrated probability")
    margins = tuple(
        builder.add_value(f"recalibrated score of {label!r}", _build_sum(builder, refs, class_weights, intercept))
        for label, class_weights, intercept in zip(decision.classes, weights, calibration.intercepts, strict=True)
    )
    return Largest(margins), add_link(builder.values, margins, "recalibrated probability")


def _add_logarithm(builder: ValueBuilder[Value], probability: Ref) -> Ref:
    minimum = builder.add_value("minimum probability", Sum((), offset=MIN_PROBABILITY))
    raised = builder.add_value("raised probability", Function("max", (probability, minimum)))
    return builder.add_value("log-probability", Function("log", (raised,)))


def _build_sum(builder: ValueBuilder[Value], refs: tuple[Ref, ...], weights: FloatArray, offset: float) -> Linear | Sum:
    """Return `offset + weights @ refs`, as one linear form if every term is one."""
    terms = {ref: weight for ref, weight in zip(refs, weights.tolist(), strict=True) if weight}
    forms = [(weight, form) for ref, weight in terms.items() if isinstance(form := builder.values[ref.value], Linear)]
    if len(forms) == len(terms):
        return add_linear_forms(forms, float(offset))
    return Sum(tuple(terms), tuple(terms.values()), float(offset))


def _remove_counts(table: Tree | RuleSet) -> Tree | RuleSet:
    """Return `table` without the training counts, which would be shown in place of the new probabilities."""
    if isinstance(table, Tree):
        return replace(table, counts=None)

    def clear_clause(clause: Clause) -> Clause:
        return replace(clause, counts=None, exceptions=tuple(map(clear_clause, clause.exceptions)))

    return replace(table, clauses=tuple(map(clear_clause, table.clauses)))


def _describe_calibration(calibration: Calibration, decision: Decision, row_count: int) -> str:
    shifts = [
        f"{format_number(intercept)} for {label}"
        for label, intercept in zip(decision.classes[1:], calibration.intercepts[1:].tolist(), strict=True)
    ]
    scaling = "" if calibration.slope == 1 else f"multiplied by {format_number(calibration.slope)} and "
    return f"It was recalibrated on about {row_count:,} rows: log-odds were {scaling}shifted by {format_list(shifts)}."
