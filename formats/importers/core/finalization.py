"""Build the final model from an importer's outputs and the user's options."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
lazy from pandas import DataFrame

from ....rules import ConjoinError, Cut, Decision, Feature, Label, Model
from ....rules.analysis.dependencies import select_required_values
from ....rules.calibration import MIN_PROBABILITY, fit_calibration, round_prior
from ....rules.features import with_source_spelling
from ....rules.labels import get_class_index
from ....rules.runtime.rows import as_table, encode_column, encode_rows
from ...groups import resolve_groups
from ...summaries import summarize_site
from ...tables.dictionary import get_frame_dictionary
from .builder import ClassifierOutputs, ModelBuilder
from .options import ImportOptions, make_unsupported_error


def build_model(builder: ModelBuilder, outputs: ClassifierOutputs, classes: Sequence[Label]) -> Model:
    """Return the model in which `outputs` choose among `classes`, with the options of `builder` applied."""
    options = builder.options
    if len(classes) == 1 and (isinstance(outputs.choice, Cut) or len(outputs.choice.scores) > 1):
        raise make_unsupported_error("A model that was fitted on one class", "Fit it on two or more classes.")
    if options.classes is not None:
        if not len(classes) == len(options.classes) == len(set(options.classes)):
            raise ConjoinError(
                f"The model's classes are {list(classes)}. `classes` must have one distinct name for each, "
                f"in that order, got {list(options.classes)}."
            )
        classes = options.classes
    target = Feature(options.target or "class", "category", tuple(classes))
    if options.threshold is not None:
        outputs = builder.apply_threshold(outputs, options.threshold, get_positive_index(target, options.positive))
    features, values = builder.fold_values()
    notes = tuple(dict.fromkeys(builder.notes))
    decision = Decision(
        target, outputs.choice, outputs.probabilities, outputs.threshold, outputs.method, True, notes=notes
    )
    decision = replace(decision, reweighted_by=tuple(dict.fromkeys(builder.reweighted_by)))
    values = select_required_values(values, (*decision.scores, *(decision.probabilities or ())))
    return Model(with_source_spelling(features), values, (decision,))


def get_positive_index(target: Feature, positive: Label | None) -> int:
    """Return the index of the class `positive` of `target`. The default is the second class."""
    return 1 if positive is None else get_class_index(target, positive, parameter="positive")


def attach_metadata(model: Model, builder: ModelBuilder) -> Model:
    """Return `model` with the data dictionary's annotations and the training statistics that `builder` provides."""
    options = builder.options
    data = builder.inputs.data
    features = tuple(_mark_declared(_annotate_feature(feature, options), options) for feature in model.features)
    decision = replace(model.decision, target=_annotate_feature(model.decision.target, options))
    if data is not None and decision.target.name in data:
        decision = _attach_site_statistics(decision, features, data, options)
        if decision.reweighted_by and decision.sites and decision.probabilities:
            decision = replace(decision, implied_prior=_estimate_implied_prior(model, data))
    return replace(model, features=features, decisions=(decision,))


def _attach_site_statistics(
    decision: Decision, features: tuple[Feature, ...], data: DataFrame, options: ImportOptions
) -> Decision:
    """Return `decision` with summary statistics of `data`, or with a note if `data` has an unknown class."""
    target = decision.target
    class_indices = np.nan_to_num(encode_column(target, data[target.name]), nan=-1).astype(np.intp)
    is_unknown = class_indices == len(target.categories)
    if is_unknown.any():
        unknown_label = data[target.name].tolist()[is_unknown.argmax()]
        note = (
            f"It has no statistics of its training rows, because their {target.name!r} contains "
            f"{unknown_label!r}, which is none of its classes. Name its classes on import."
        )
        return replace(decision, notes=(*decision.notes, note))
    declared_names = [target.name, *(feature.name for feature in features)]
    dictionary = get_frame_dictionary(options.data, options.dictionary)
    groups = resolve_groups(as_table(data), dictionary, categorical=declared_names, labels=class_indices)
    site = summarize_site(features, encode_rows(features, data), target, class_indices, groups.codes)
    return replace(decision, sites=(site,))


def _estimate_implied_prior(model: Model, data: DataFrame) -> tuple[float, ...] | None:
    """Return the class proportions for which `model` is calibrated, from its training rows `data`, if they tell."""
    target = model.decision.target
    probabilities = model.probability_scorer.score_encoded(encode_rows(model.features, data)).T
    labels = encode_column(target, data[target.name])
    is_usable = (labels < len(target.categories)) & ~np.isnan(probabilities).any(axis=1)
    class_indices = labels[is_usable].astype(np.intp)
    class_counts = np.bincount(class_indices, minlength=len(target.categories))
    if not class_counts.all():
        return None
    scores = np.log(np.maximum(probabilities[is_usable], MIN_PROBABILITY))
    return round_prior(
        np.asarray(np.exp(-fit_calibration(scores, class_indices, 1.0).intercepts) * class_counts, np.float64)
    )


def _mark_declared(feature: Feature, options: ImportOptions) -> Feature:
    """Set `feature.declared` if the dictionary states the integer type, or lists exactly the source's categories."""
    entry = get_frame_dictionary(options.data, options.dictionary).get_column(feature.name)
    if feature.categorical:
        is_declared = bool(entry.categories) and set(entry.categories) == set(feature.categories)
    else:
        is_declared = entry.type == "integer" and feature.kind == "integer"
    return replace(feature, declared=True) if is_declared else feature


def _annotate_feature(feature: Feature, options: ImportOptions) -> Feature:
    """Apply the data dictionary to `feature`, but keep the kind and the categories that the source determines."""
    annotated = get_frame_dictionary(options.data, options.dictionary).annotate_feature(feature)
    if feature.name == options.target:
        has_same_categories = annotated.categories == feature.categories
    else:
        has_same_categories = set(annotated.categories) == set(feature.categories)
    if has_same_categories and annotated.categorical == feature.categorical and annotated.kind != "date":
        return annotated
    return replace(annotated, kind=feature.kind, categories=feature.categories, value_names=(), groups=())
