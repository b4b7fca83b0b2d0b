"""`integrate`: from models to weighted sources, and from those to one model with its notes and warnings."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from ...rules import ConjoinError, Cut, Decision, Feature, Model, Ref, Source, as_model
from ...rules.analysis.dependencies import select_required_values
from ...rules.analysis.merge import merge_models
from ...rules.common.errors import suggest_name
from ...rules.site_statistics import Site
from ...rules.text.formatting import format_list
from . import compatibility
from .decision import DecisionBuilder, ProbabilityThreshold
from .scores import Values, get_class_counts

_METHOD_DESCRIPTIONS = {"auto": "integrated model", "average": "average of models"}


class IntegrationWarning(UserWarning):
    """The sources may not describe the same things. The model's notes contain the same text."""


def integrate(
    models: Iterable[Any] | Mapping[str, Any], weights: Iterable[Any] | None = None, method: str = "auto"
) -> Model:
    """Return one model from several `models` of any kind that predict the same target. A dict gives them names.

    Args:
        weights: One for each model. By default `auto` weights them by their training rows, and `average` equally.
        method: `auto` adds the information of learned linear models, which approximates a fit to the pooled rows. For
            other models it adds their evidence. `average` is the weighted mean of their scores.
    """
    if method not in _METHOD_DESCRIPTIONS:
        raise ConjoinError(f"There is no method {method!r}. {suggest_name(method, _METHOD_DESCRIPTIONS)}")
    names, selected_models, weights = _select_models(models, weights)
    target = compatibility.find_common_target(selected_models, names)
    if len(selected_models) == 1:
        return selected_models[0]
    features, values, merged_decisions = merge_models(selected_models, names)
    decisions = [decision for (decision,) in merged_decisions]
    sources, notes = _build_sources(values, names, decisions, weights, method)
    sites = list_named_sites(sources)
    implausible_means = compatibility.report_implausible_means(features, sites)
    threshold, threshold_warnings = _find_common_threshold(target, names, decisions)
    messages = [
        *compatibility.report_class_differences(target, sources),
        *compatibility.report_category_differences(selected_models, names),
        *compatibility.describe_differing_codes(features, selected_models, names),
        *compatibility.report_repeated_sites(sites),
        *implausible_means.values(),
        *threshold_warnings,
    ]
    for message in messages:
        warnings.warn(message, IntegrationWarning, stacklevel=2)

    builder = DecisionBuilder(features, values, target, sources, threshold)
    if method == "average":
        decision = builder.build_average_decision()
    else:
        decision = builder.build_information_decision(implausible_means)
        decision = decision or builder.build_evidence_decision(implausible_means)
    notes += [f"{source.name}: {note}" for source in sources for note in source.decision.notes]
    decision = replace(
        decision,
        method=_METHOD_DESCRIPTIONS[method],
        imported=any(source_decision.imported for source_decision in decisions),
        mimics=tuple(mimicry for source_decision in decisions for mimicry in source_decision.mimics),
        sites=tuple(replace(site, information=None) for site in sites),  # The sources keep theirs.
        sources=tuple(sources),
        notes=(*notes, *messages),
        formulas=tuple(f"{source.name}: {formula}" for source in sources for formula in source.decision.formulas),
        integration_method=method,
        reweighted_by=_collect_remaining_reweighting(sources, method),
    )
    return Model(features, select_required_values(values, _iter_root_refs(decision)), (decision,))


def list_named_sites(sources: Iterable[Source]) -> list[Site]:
    """Return the sites of `sources`. One without a name gets that of its source."""
    return [replace(site, name=site.name or source.name) for source in sources for site in source.decision.sites]


def _select_models(models: Any, weights: Iterable[Any] | None) -> tuple[list[str], list[Model], list[float] | None]:
    """Return the names, models and weights of those `models` whose weight is not 0."""
    if isinstance(models, str) or not isinstance(models, Iterable):
        raise ConjoinError(f"models must be a list or a dict, as in integrate([a, b, c]), got {type(models).__name__}.")
    if not isinstance(models, Mapping):
        models = {f"model {number}": model for number, model in enumerate(models, 1)}
    if not models:
        raise ConjoinError("models is empty. Pass at least one model to integrate.")
    numbers = [1.0] * len(models) if weights is None else _parse_weights(weights, len(models))
    names = []
    selected_models = []
    relative_weights = []
    for (name, model), weight in zip(models.items(), numbers, strict=True):
        model = as_model(model)
        if weight:
            names.append(str(name))
            selected_models.append(model)
            relative_weights.append(weight / max(numbers))
    return names, selected_models, None if weights is None else relative_weights


def _parse_weights(weights: Iterable[Any], model_count: int) -> list[float]:
    try:
        numbers = [float(weight) for weight in weights]
    except TypeError, ValueError:
        raise ConjoinError(f"weights must contain a number for each model, got {weights!r}.") from None
    if len(numbers) != model_count:
        raise ConjoinError(f"There are {model_count} models but {len(numbers)} weights. Pass one for each model.")
    if not all(0 <= weight < math.inf for weight in numbers) or not any(numbers):
        raise ConjoinError(f"weights must be finite and non-negative, with at least one above 0, got {numbers}.")
    return numbers


def _build_sources(
    values: Values, names: list[str], decisions: list[Decision], weights: list[float] | None, method: str
) -> tuple[list[Source], list[str]]:
    """Return the sources, with weights that add up to 1, and the notes that describe them.

    `auto` expands its own earlier results, so that integrating stepwise equals integrating at once.
    """
    groups: list[tuple[Source, ...]] = []
    for name, decision in zip(names, decisions, strict=True):
        if method == "auto" and decision.integration_method == "auto" and decision.sources:
            groups.append(decision.sources)
        else:
            groups.append((Source(name, 1.0, decision),))
    notes = []
    if method == "auto":
        undescribed_names = [source.name for group in groups for source in group if not source.decision.sites]
        if undescribed_names:
            notes.append(f"There are no statistics of the training rows of {format_list(undescribed_names)}.")
            if not weights:
                notes[-1] += " A model whose size is unknown counts as much as the others do on average."
        weights = weights or _count_training_rows(values, groups)
    weights = weights or [1.0] * len(groups)

    sources: dict[str, Source] = {}
    for group, weight in zip(groups, weights, strict=True):
        for source in group:
            name = source.name
            copy_number = 1
            while name in sources:
                copy_number += 1
                name = f"{source.name} ({copy_number})"
            sources[name] = Source(name, source.weight * weight / sum(weights), source.decision)
    descriptions = [f"{source.name} ({source.decision.method}, {source.weight:.0%})" for source in sources.values()]
    return list(sources.values()), [f"It is made from {format_list(descriptions)}.", *notes]


def _count_training_rows(values: Values, groups: list[tuple[Source, ...]]) -> list[float]:
    """Return the training rows of each of `groups`. A source of unknown size gets the mean of the known sizes."""
    group_sizes = []
    for group in groups:
        class_counts = (get_class_counts(values, source.decision) for source in group)
        group_sizes.append([None if counts is None else float(counts.sum()) for counts in class_counts])
    known_sizes = [size for sizes in group_sizes for size in sizes if size is not None]
    default_size = sum(known_sizes) / len(known_sizes) if known_sizes else 1.0
    return [sum(default_size if size is None else size for size in sizes) for sizes in group_sizes]


def _collect_remaining_reweighting(sources: list[Source], method: str) -> tuple[str, ...]:
    """Return the options that reweighted `sources`, except where `method` "auto" knows their effect and undoes it."""
    options = []
    for source in sources:
        decision = source.decision
        is_effect_known = decision.implied_prior is not None or any(site.shares for site in decision.sites)
        if method != "auto" or not is_effect_known:
            options += decision.reweighted_by
    return tuple(dict.fromkeys(options))


def _find_common_threshold(
    target: Feature, names: list[str], decisions: list[Decision]
) -> tuple[ProbabilityThreshold | None, list[str]]:
    """Return the probability threshold that all `decisions` share, or else None and a warning."""
    thresholds = [_get_threshold(target, decision) for decision in decisions]
    if not any(thresholds):
        return None, []
    first = thresholds[0]
    if first and len(set(thresholds)) == 1 and len(target.categories) == 2 and 0 < first.probability < 1:
        return first, []
    owners = format_list([name for name, threshold in zip(names, thresholds, strict=True) if threshold])
    return None, [
        f"The threshold of {owners} is not shared by all, so the likeliest class is predicted. To set one, pass the "
        "result through `conjoin import --threshold`."
    ]


def _get_threshold(target: Feature, decision: Decision) -> ProbabilityThreshold | None:
    if decision.threshold is None or not isinstance(decision.choice, Cut):
        return None
    return ProbabilityThreshold(decision.threshold, target.codes[decision.classes[decision.choice.above]])


def _iter_root_refs(decision: Decision) -> Iterator[Ref]:
    yield from decision.scores
    yield from decision.probabilities or ()
    for source in decision.sources:
        yield from _iter_root_refs(source.decision)
