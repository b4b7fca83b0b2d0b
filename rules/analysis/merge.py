"""Merging several models into one list of features and one dictionary of values."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import filterfalse
from operator import add
from typing import NamedTuple

from msgspec.structs import replace

from ..bands import Band
from ..common.errors import ConjoinError
from ..features import Feature, FeatureKind, Label
from ..labels import normalize_name
from ..model import Model
from ..outputs import Decision
from ..runtime.precision import merge_scalings
from ..values import Value
from .dependencies import rename_decision, rename_values
from .missing_codes import find_overrides, is_accepted, list_codes, merge_codes, strip_codes
from .overrides import OverrideRewriter

type Declarations = list[tuple[str, Feature]]
"""For one feature: the name of each model that has it, and that model's version of it."""

_KIND_NAMES = {
    "real": "a number",
    "integer": "a number",
    "date": "a date",
    "category": "a category",
    "ordered": "a category",
}
_DICTIONARY_HINT = "Agree on it in a data dictionary, and learn each model with --dictionary"


class MergedModels(NamedTuple):
    features: tuple[Feature, ...]
    values: dict[str, Value]
    decisions: list[tuple[Decision, ...]]
    """Each model's decisions, over the merged values."""


def merge_models(models: Sequence[Model], names: Sequence[str], *, common_inputs: bool = False) -> MergedModels:
    """Return the features, values and decisions of `models` in one namespace.

    Args:
        names: For each model, the prefix of its value names and its name in error messages.
        common_inputs: Restrict each feature's domain to the values that every model's `predict` accepts, as a proof
            about the separate models requires. The default is the union, for building a new model.
    """
    features = merge_feature_lists([model.features for model in models], names, common_inputs=common_inputs)
    features_by_name = {feature.name: feature for feature in features}
    values: dict[str, Value] = {}
    decisions = []
    for model, name in zip(models, names, strict=True):
        _ = model.program  # Validates the model.
        model_values = _apply_private_codes(model, features_by_name)
        prefix = f"{name}: "
        copy_number = 1
        while any(prefix + value_name in values for value_name in model_values):
            copy_number += 1
            prefix = f"{name} ({copy_number}): "
        add_prefix = partial(add, prefix)
        values |= rename_values(model_values, add_prefix)
        decisions.append(tuple(rename_decision(decision, add_prefix) for decision in model.decisions))
    return MergedModels(features, values, decisions)


def merge_feature_lists(
    feature_lists: Sequence[Iterable[Feature]], names: Sequence[str], *, common_inputs: bool = False
) -> tuple[Feature, ...]:
    """Return one feature for each name in `feature_lists`. `names` and `common_inputs` are as in `merge_models`.

    Raises:
        ConjoinError: If two features of one name conflict, or two names differ only in spelling.
    """
    merged: dict[str, Feature] = {}
    declarations: dict[str, Declarations] = {}
    for features, model_name in zip(feature_lists, names, strict=True):
        model_features = {feature.name: feature for feature in features}
        _reject_similar_names(model_features, model_name, merged, declarations)
        for name, feature in model_features.items():
            declarations.setdefault(name, []).append((model_name, feature))
            if merged.setdefault(name, feature) != feature:
                first_model_name = declarations[name][0][0]
                merged[name] = merge_features(
                    strip_codes(merged[name]), strip_codes(feature), first_model_name, model_name
                )
    for name, feature_declarations in declarations.items():
        if all(feature == merged[name] for _, feature in feature_declarations):
            continue
        merged[name] = merge_codes(merged[name], feature_declarations)
        if common_inputs:
            merged[name] = _restrict_to_common_inputs(merged[name], feature_declarations)
    return tuple(merged.values())


def merge_features(first: Feature, second: Feature, first_owner: str, second_owner: str) -> Feature:
    """Return the feature or target that accepts the values of both `first` and `second`.

    Raises:
        ConjoinError: If their types, units, spellings or recodings conflict. It names `first_owner` and `second_owner`.
    """
    if first == second:
        return first
    conflict = f"{first.name!r} differs between {first_owner} and {second_owner}"
    _validate_types(first, second, conflict)
    categories = _merge_categories(first, second, conflict)
    return replace(
        first,
        kind=_merge_kinds(first, second, categories),
        categories=categories,
        optional=first.optional or second.optional,
        low=None if first.low is None or second.low is None else min(first.low, second.low),
        high=None if first.high is None or second.high is None else max(first.high, second.high),
        rejects_blank=first.rejects_blank and second.rejects_blank,
        rejects_unseen=first.rejects_unseen and second.rejects_unseen,
        declared=first.declared and second.declared,
        exact_spelling=first.exact_spelling or second.exact_spelling,
        integer_codes=first.integer_codes or second.integer_codes,
        float32=merge_scalings(first.float32, second.float32),
        rejected_markers=tuple(dict.fromkeys(first.rejected_markers + second.rejected_markers)),
        display=first.display or second.display,
        unit=first.unit or second.unit,
        aliases=tuple(dict.fromkeys(first.aliases + second.aliases)),
        missing_codes=tuple(dict.fromkeys(first.missing_codes + second.missing_codes)),
        recode=_merge_recodings(first, second, conflict),
        bands=_merge_bands(first, second, conflict),
        value_names=tuple((dict(second.value_names) | dict(first.value_names)).items()),
        groups=tuple((dict(second.groups) | dict(first.groups)).items()),
    )


def _apply_private_codes(model: Model, merged_features: dict[str, Feature]) -> dict[str, Value]:
    """Return the values of `model`, rewritten to decode those of its codes that `merged_features` do not."""
    overrides = {}
    for feature in model.features:
        if not (feature.bands or list_codes(feature)):
            continue
        if feature_overrides := find_overrides(feature, merged_features[feature.name]):
            overrides[feature.name] = feature_overrides
    if not overrides:
        return model.values
    return OverrideRewriter(merged_features, overrides).rewrite_values(model.values)


def _restrict_to_common_inputs(merged: Feature, declarations: Declarations) -> Feature:
    """Return `merged` with a proof domain that has only the values that all `declarations` accept."""
    features = [feature for _, feature in declarations]
    if any(feature.rejects_blank for feature in features):
        merged = replace(merged, optional=False)
    if merged.categorical:
        return _restrict_categories(merged, declarations)
    low = max((feature.low for feature in features if feature.low is not None), default=None)
    high = min((feature.high for feature in features if feature.high is not None), default=None)
    if low is not None and high is not None and low > high:
        raise _make_disjoint_error("ranges", declarations)
    merged = replace(merged, low=low, high=high)
    if any(feature.rejects_fractions for feature in features):
        merged = replace(merged, kind="integer", declared=True)
    # One model's missing code, such as 999, can lie outside the common range and still be valid for every model.
    valid_codes = dict(merged.partial_recode)
    for feature in features:
        for code, decoded in find_overrides(feature, merged).items():
            is_outside = not (-math.inf if low is None else low) <= float(code) <= (math.inf if high is None else high)
            if is_outside and all(is_accepted(other, code) for other in features):
                valid_codes.setdefault(code, decoded)
    return replace(merged, partial_recode=tuple(valid_codes.items()))


def _restrict_categories(merged: Feature, declarations: Declarations) -> Feature:
    """Return `merged` with each category that one of `declarations` rejects excluded from proofs."""
    excluded = dict(merged.partial_recode)
    for label in merged.categories:
        if not all(is_accepted(feature, label) for _, feature in declarations):
            excluded.setdefault(label, label)
    if merged.categories and len(excluded) == len(merged.categories):
        raise _make_disjoint_error("categories", declarations)
    return replace(merged, partial_recode=tuple(excluded.items()))


def _make_disjoint_error(subject: str, declarations: Declarations) -> ConjoinError:
    model_names = " and ".join(model_name for model_name, _ in declarations)
    feature_name = declarations[0][1].name
    return ConjoinError(
        f"The declared {subject} of {feature_name!r} in {model_names} do not overlap, so no row is valid for every "
        f"model. {_DICTIONARY_HINT}."
    )


def _reject_similar_names(
    features: dict[str, Feature], model_name: str, merged: dict[str, Feature], declarations: dict[str, Declarations]
) -> None:
    """Raise ConjoinError if one of `features` is new, but its name or alias normalizes to one in `merged`."""
    unmatched_names = {}
    for name in filterfalse(features.__contains__, merged):
        for alias in (*merged[name].aliases, name):
            unmatched_names[normalize_name(alias)] = name
    for name, feature in features.items():
        if name in merged:
            continue
        for alias in (name, *feature.aliases):
            similar_name = unmatched_names.get(normalize_name(alias))
            if similar_name is not None:
                raise ConjoinError(
                    f"{declarations[similar_name][0][0]} has a feature {similar_name!r} and {model_name} has {name!r}, "
                    f"which look like one feature. If they are, agree on a data dictionary that lists {name!r} among "
                    f"the other names of {similar_name!r}, and learn with --dictionary; or rename the column. If they "
                    "are not, use more distinct names."
                )


def _validate_types(first: Feature, second: Feature, conflict: str) -> None:
    first_kind = _KIND_NAMES[first.kind]
    second_kind = _KIND_NAMES[second.kind]
    if first_kind != second_kind:
        option = f" or --categorical {first.name}" if first.categorical or second.categorical else ""
        raise ConjoinError(
            f"The type of {conflict}: it is {first_kind} in one and {second_kind} in the other. "
            f"{_DICTIONARY_HINT}{option}."
        )
    if first.unit and second.unit and normalize_name(first.unit) != normalize_name(second.unit):
        raise ConjoinError(
            f"The unit of {conflict}: {first.unit!r} and {second.unit!r}. Convert one of them. {_DICTIONARY_HINT}."
        )


def _merge_categories(first: Feature, second: Feature, conflict: str) -> tuple[Label, ...]:
    first_only = {normalize_name(str(label)): label for label in first.categories if label not in second.codes}
    second_only = tuple(label for label in second.categories if label not in first.codes)
    for label in second_only:
        key = normalize_name(str(label))
        if key in first_only:
            raise ConjoinError(
                f"The spelling of a value of {conflict}: {first_only[key]!r} and {label!r}. "
                f"Recode one as the other. {_DICTIONARY_HINT}."
            )
    if set(first.categories) < set(second.categories):
        return second.categories
    return first.categories + second_only


def _merge_recodings(first: Feature, second: Feature, conflict: str) -> tuple[tuple[Label, Label], ...]:
    recode = dict(first.recode) | dict(second.recode)
    has_conflict = any(recode[recorded] != decoded for recorded, decoded in first.recode)
    has_chain = any(recode.get(decoded, decoded) != decoded for decoded in recode.values())
    if has_conflict or has_chain:
        raise ConjoinError(f"The recoding of {conflict}. {_DICTIONARY_HINT}.")
    return tuple(recode.items())


def _merge_bands(first: Feature, second: Feature, conflict: str) -> tuple[Band, ...]:
    """Return the bands of either feature. If both have them, only their outer bounds may differ."""
    if not (first.bands and second.bands):
        return first.bands or second.bands
    labels = [[band.label for band in feature.bands] for feature in (first, second)]
    cuts = [[band.low for band in feature.bands[1:]] for feature in (first, second)]
    if labels[0] != labels[1] or cuts[0] != cuts[1]:
        raise ConjoinError(f"The banding of {conflict}: the cuts are {cuts[0]} and {cuts[1]}. {_DICTIONARY_HINT}.")
    merged = []
    for pair in zip(first.bands, second.bands, strict=True):
        lowest = min(pair, key=lambda band: band.bounds[0])
        highest = max(pair, key=lambda band: band.bounds[1])
        merged.append(replace(lowest, high=highest.high))
    return tuple(merged)


def _merge_kinds(first: Feature, second: Feature, categories: tuple[Label, ...]) -> FeatureKind:
    """Return the merged kind. An order survives only if one feature's `categories` include the other's in order."""
    if not first.categorical:
        return first.kind if first.kind == second.kind else "real"
    if not first.kind == second.kind == "ordered" or categories not in (first.categories, second.categories):
        return "category"
    for feature in (first, second):
        if tuple(label for label in categories if label in feature.codes) != feature.categories:
            return "category"
    return "ordered"
