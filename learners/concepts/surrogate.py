"""Rules that mimic a hierarchy's predictions of one attribute, and can be shared, joined and questioned."""

import dataclasses
from typing import Any

import numpy as np
import pandas
from msgspec.structs import replace

from ...formats.groups import Grouping, compact_groups, split_groups
from ...formats.summaries import summarize_site
from ...formats.tables import read_dictionary
from ...rules import ConjoinError, Feature, Mimicry, Model
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE, Groups, count_people_by_code, select_groups
from ...rules.runtime.rows import as_table
from ..decisions import DecisionOptions
from ..training import TrainingData, prepare_training_data
from ..tree.growing import grow_tree
from .storage import subsample_evenly
from .tree import ConceptTree
from .voting import Voter

_MIN_CASES = 20
_MAX_CASES = 20_000
_COUNTS_NOTE = "A rule's counts are of the hierarchy's predictions, not of recorded outcomes."


def learn_surrogate_rules(
    tree: ConceptTree,
    attribute_index: int,
    voter: Voter,
    groups: Groups = None,
    decision_options: DecisionOptions | None = None,
) -> Model:
    """Return a decision tree that mimics the leave-one-out predictions of `voter` for `attribute_index`."""
    cases = tree.cases
    features = [attribute.feature for attribute in cases.attributes]
    target = features[attribute_index]
    if not target.categorical or voter.is_multivalued:
        description = "several values at once" if voter.is_multivalued else "numbers"
        raise ConjoinError(
            f"{target.name!r} contains {description}, but rules predict one class. Choose another attribute."
        )
    rows = subsample_evenly(np.arange(cases.count), _MAX_CASES)
    outcomes = np.nan_to_num(cases.values[rows, attribute_index], nan=-1).astype(np.intp)
    is_labelled = outcomes >= 0
    labelled_groups = select_groups(groups, rows[is_labelled])
    is_common = count_people_by_code(outcomes[is_labelled], len(target.categories), labelled_groups) >= MIN_PEOPLE
    if np.count_nonzero(is_common[outcomes] | (outcomes < 0)) < _MIN_CASES or not is_common.any():
        raise ConjoinError(
            f"Rules that mimic a hierarchy need {_MIN_CASES} cases, in classes of at least {MIN_PEOPLE}. Add more."
        )
    multivalued_indices = [
        index for index, attribute in enumerate(cases.attributes) if attribute.separator or cases.is_multivalued(index)
    ]
    used_indices = [
        index for index in range(len(features)) if index != attribute_index and index not in multivalued_indices
    ]
    if not used_indices:
        raise ConjoinError(f"Besides {target.name!r} there is no attribute with one value a case, so no rule to make.")

    normalized_values = tree.normalized_values[rows]
    normalized_values[:, attribute_index] = np.nan
    probabilities = voter.predict_probabilities(normalized_values, cases.sets, rows)
    # A case without a label is learned from too, as one of the likeliest class that may be named.
    likeliest_classes = (probabilities * is_common).argmax(axis=1)
    labels = np.fromiter(target.categories, object)[np.where(is_labelled, outcomes, likeliest_classes)]
    frame = pandas.DataFrame(
        {features[index].name: _decode_column(features[index], cases.values[rows, index]) for index in used_indices}
    )
    grouping = Grouping(compact_groups(groups, rows), None, read_dictionary(None), ())
    training = prepare_training_data(
        as_table(frame), target.name, labels, grouping.dictionary, grouping=grouping, decision_options=decision_options
    )
    notes = [
        f"Rules cannot test {features[index].name}, of which a case may have several values."
        for index in multivalued_indices
    ]
    training = dataclasses.replace(
        training,
        features=tuple(
            _restore_metadata(learned, features[index])
            for learned, index in zip(training.features, used_indices, strict=True)
        ),
        target=_restore_metadata(training.target, target),
        notes=(*training.notes, _COUNTS_NOTE, *notes),
    )
    if (is_unlabelled := outcomes[training.rows] < 0).any():
        true_labels = np.where(is_unlabelled, -1, training.labels)
        site = summarize_site(training.features, training.columns, training.target, true_labels, training.groups)
        training = dataclasses.replace(training, site=site)
    return _fit_surrogate(
        training, probabilities[training.rows], [target.codes[label] for label in training.target.categories]
    )


def _fit_surrogate(training: TrainingData, probabilities: FloatArray, class_codes: list[int]) -> Model:
    """Fit to three quarters of the rows of `probabilities`, in the columns `class_codes`, and measure on the rest."""
    held_out, training_rows = split_groups(
        training.groups, len(probabilities), round(len(probabilities) / 4), np.random.RandomState(0)
    )
    rule = training.decision_rule
    class_probabilities = probabilities[:, class_codes]
    class_probabilities /= class_probabilities.sum(axis=1, keepdims=True)
    labels = rule.choose_classes(class_probabilities)
    training_subset = dataclasses.replace(
        training,
        columns=training.columns[:, training_rows],
        labels=labels[training_rows],
        weights=training.weights[training_rows],
        groups=compact_groups(training.groups, training_rows),
    )
    model = grow_tree(
        training_subset,
        pruning=0.2,
        row_probabilities=class_probabilities[training_rows],
        strata=_assign_risk_strata(class_probabilities[training_rows]),
    )
    model = rule.apply_to_model(model)
    predicted = model.class_scorer.score_encoded(training.columns[:, held_out])[0]
    # The hierarchy may also predict a class that is too rare for the model.
    is_modelled = np.isin(probabilities[held_out].argmax(axis=1), class_codes)
    agreement = float(np.mean(is_modelled & (predicted == labels[held_out])))
    decision = replace(model.decision, mimics=(Mimicry("a concept hierarchy", agreement, len(held_out)),))
    return Model(model.features, model.values, (decision,))


def _assign_risk_strata(probabilities: FloatArray) -> IntArray:
    """Return a code for each row of `probabilities`: its likeliest class, and whether another one is more enriched.

    A rare class is seldom the likeliest, so a tree that separates only the predicted classes would not rank its risk.
    """
    likeliest_classes = probabilities.argmax(axis=1)
    enriched_classes = (probabilities / probabilities.mean(axis=0)).argmax(axis=1)
    codes = 2 * likeliest_classes + (enriched_classes != likeliest_classes)
    return np.unique(codes, return_inverse=True)[1]


def _decode_column(feature: Feature, cells: FloatArray) -> Any:
    if feature.categorical:
        codes = np.nan_to_num(cells, nan=-1).astype(np.intp)
        categories = pandas.Index(feature.categories, object)
        return pandas.Categorical.from_codes(codes, categories, ordered=feature.kind == "ordered")
    return np.fromiter(map(feature.decode, cells), object) if feature.kind == "date" else cells


def _restore_metadata(learned: Feature, original: Feature) -> Feature:
    """Return `original`, with its dictionary metadata, but with the kind and the common categories of `learned`."""
    # A rare category that was left out is still a valid input.
    declared = original.declared and set(learned.categories) == set(original.categories)
    return replace(
        original, kind=learned.kind, categories=learned.categories, optional=learned.optional, declared=declared
    )
