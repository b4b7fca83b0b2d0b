"""Combination of the evaluations that sites made on their own rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from ...rules import ConjoinError, Label
from ...rules.common.arrays import IntArray
from ...rules.text.formatting import format_count, format_list
from .calibration import build_calibration_bins, tabulate_bins
from .count_metrics import derive_predictive_values, estimate_baseline
from .decision_curves import combine_decision_curves
from .estimates import combine_estimates
from .leave_one_out import is_same_model, validate_leave_one_out
from .metric_keys import Metric, index_evaluated_classes, list_metrics, sort_by_metric
from .pooling import pool_estimates, rescale_difference
from .protection import protect_site_evaluation
from .results import VERSION, Bounds, Difference, Estimate, Evaluation, Performance, split_confusion
from .site_comparison import compare_sites, describe_disagreements


def combine(evaluations: Sequence[Evaluation] | Mapping[str, Evaluation]) -> Evaluation:
    """Combine several sites' `evaluations` as if their rows were pooled. A dict gives the sites names.

    Each site has evaluated the same models in the same order or, for leave-one-site-out validation, a model that was
    integrated from the other sites. If any evaluation is protected, the others are protected first: otherwise the
    result minus that one would expose them.
    """
    sites = _list_named_sites(evaluations)
    _validate_compatible(sites)
    is_protected = any(site.protected for site in sites)
    if is_protected:
        sites = [protect_site_evaluation(site) for site in sites]
    first = sites[0]
    classes = tuple(dict.fromkeys(label for site in sites for label in site.classes))
    shared_counts = [site.shared_rows for site in sites if site.shared_rows is not None]
    is_grouped = any(site.people for site in sites)
    combined = replace(
        first,
        version=VERSION,
        people=sum(site.people or site.rows for site in sites) if is_grouped else None,
        class_people=None,
        unknown_classes=tuple(dict.fromkeys(label for site in sites for label in site.unknown_classes)),
        classes=classes,
        class_rows=_sum_class_rows(sites, classes),
        rows=sum(site.rows for site in sites),
        shared_rows=sum(shared_counts) if shared_counts else None,
        site_name=None,
        sites=tuple(sites),
        public_notes=(),
    )
    pooled_estimates = [pool_estimates([site.models[index] for site in sites]) for index in range(len(first.models))]
    models = [_combine_performances(combined, index, pooled) for index, pooled in enumerate(pooled_estimates)]
    combined = replace(combined, models=tuple(models))
    combined = replace(combined, differences=tuple(_combine_differences(combined)))
    notes = [
        *_describe_omitted_sites(sites, combined),
        *_describe_worst_cases(combined),
        *describe_disagreements(combined),
        *_describe_method(combined, pooled_estimates),
    ]
    for site in sites:
        notes += [f"{site.site_name}: {note}" for note in site.notes]
    return replace(combined, notes=tuple(notes))


def _list_named_sites(evaluations: Sequence[Evaluation] | Mapping[str, Evaluation]) -> list[Evaluation]:
    """Return `evaluations`, each with a distinct `site_name`. A combined one is replaced by its sites."""
    if isinstance(evaluations, Mapping):
        evaluations = [replace(evaluation, site_name=str(name)) for name, evaluation in evaluations.items()]
    sites: dict[str, Evaluation] = {}
    for evaluation in evaluations:
        for site in evaluation.sites or (evaluation,):
            number = len(sites) + 1
            name = site.site_name or f"Site {number}"
            while name in sites:
                name += f" ({number})"
            sites[name] = replace(site, site_name=name)
    return list(sites.values())


def _validate_compatible(sites: Sequence[Evaluation]) -> None:
    """Raise `ConjoinError` unless `sites` are distinct, and have corresponding models and the same positive class."""
    if not sites:
        raise ConjoinError("evaluations must contain at least one evaluation, got none.")
    first = sites[0]
    for site_index, site in enumerate(sites[1:], 1):
        if len(site.models) != len(first.models):
            raise ConjoinError(
                f"{first.site_name} and {site.site_name} evaluated different models. Each site must evaluate the same "
                "files in the same order."
            )
        if site.positive != first.positive:
            raise ConjoinError(
                f"{first.site_name} and {site.site_name} have different positive classes, {first.positive!r} and "
                f"{site.positive!r}. Each site must pass the same --positive."
            )
        # Small sites send only ranges of counts, so their files may be identical.
        has_continuous_estimates = any(estimate.kind != "share" for estimate in site.models[0].figures.values())
        is_repeated = any(replace(other, site_name=site.site_name) == site for other in sites[:site_index])
        if is_repeated and (has_continuous_estimates or not site.protected):
            raise ConjoinError(f"{site.site_name} repeats an earlier evaluation. Pass each site's evaluation once.")
    for model_index in range(len(first.models)):
        if not is_same_model([site.models[model_index] for site in sites]):
            validate_leave_one_out(sites, model_index)


def _describe_method(combined: Evaluation, pooled_estimates: Sequence[dict[str, Estimate]]) -> Iterator[str]:
    """Yield how `combined` was made. `pooled_estimates` has the result of `pool_estimates` for each of its models."""
    site_count = len(combined.sites)
    averaged_keys: list[str] = []
    for model, pooled in zip(combined.models, pooled_estimates, strict=True):
        if model.origin == "leave-one-site-out":
            yield f"In {model.name}, each site evaluated a model that was integrated without that site."
        for key, estimate in model.figures.items():
            if estimate.kind in ("area", "distance", "coefficient") and key not in (*pooled, "auc_within_sites"):
                averaged_keys.append(key)
    text = f"Combined from {format_count(site_count, 'site')}. The figures are those of all rows together"
    if averaged_keys and site_count > 1:
        names = {metric.key: metric.name for metric in list_metrics(combined.classes, combined.positive)}
        titles = combined.format_metric_titles(names.get(key, key) for key in averaged_keys)
        text += f", except for weighted means of the sites' own {format_list(list(titles.values()))}"
    yield f"{text}."


def _describe_omitted_sites(evaluations: Sequence[Evaluation], combined: Evaluation) -> Iterator[str]:
    """Yield a warning for each set of sites in `evaluations` that withheld the same metrics."""
    derived_keys = _list_derived_keys(combined)
    withheld_by_site = [_collect_withheld_keys(site.models) - derived_keys for site in evaluations]
    titles_by_sites: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for key, title in combined.format_metric_titles(sorted(set().union(*withheld_by_site))).items():
        site_indices = tuple(index for index, withheld in enumerate(withheld_by_site) if key in withheld)
        titles_by_sites[site_indices].append(title)
    for site_indices, titles in titles_by_sites.items():
        sites = f"{format_count(len(site_indices), 'site')} of {len(evaluations)}"
        rows = format_count(sum(evaluations[index].rows for index in site_indices), "row")
        effect = "No site gave those figures."
        if len(site_indices) < len(evaluations):
            effect = (
                "Those figures describe only the other sites. They may be biased, since a site is omitted for having "
                "few people in a class."
            )
        yield f"Warning: {sites}, with {rows}, withheld {format_list(titles)}. {effect}"


def _describe_worst_cases(combined: Evaluation) -> Iterator[str]:
    """Yield the range over all sites of each sensitivity and specificity in `combined` that omits some site.

    The ranges follow from the published confusion bounds, so they disclose nothing more.
    """
    class_names = dict(combined.class_names)
    for model in combined.models:
        bounds = model.get_confusion_bounds()
        for label, class_index in index_evaluated_classes(combined.classes, combined.positive).items():
            for metric in (Metric("sensitivity", label), Metric("specificity", label)):
                estimate = model.figures.get(metric.key)
                if estimate is None or not estimate.omitted_sites:
                    continue
                in_rows = np.arange(len(combined.classes)) == class_index
                if metric.name == "specificity":
                    in_rows = ~in_rows
                # The last column, for no prediction, is never correct.
                is_correct = np.append(in_rows, False)
                min_correct, max_correct = bounds[in_rows][:, is_correct].sum(axis=(0, 1)).tolist()
                min_wrong, max_wrong = bounds[in_rows][:, ~is_correct].sum(axis=(0, 1)).tolist()
                low = min_correct / max(min_correct + max_wrong, 1)
                high = max_correct / max(max_correct + min_wrong, 1)
                yield (
                    f"With the omitted sites, the {metric.format_title(class_names)} of {model.name} lies between "
                    f"{low:.1%} and {high:.1%}, whatever their results were."
                )


def _collect_withheld_keys(models: Iterable[Performance]) -> set[str]:
    return {key for model in models for key in model.withheld}


def _sum_class_rows(sites: Sequence[Evaluation], classes: tuple[Label, ...]) -> tuple[Bounds, ...]:
    totals = np.zeros((len(classes), 2), np.intp)
    for site in sites:
        totals[list(map(classes.index, site.classes))] += site.get_class_rows()
    return tuple((minimum, maximum) for minimum, maximum in totals.tolist())


def _combine_performances(combined: Evaluation, model_index: int, pooled: dict[str, Estimate]) -> Performance:
    """Return the performance of the model at `model_index` over the sites of `combined`, with `pooled` estimates."""
    classes = combined.classes
    performances = [site.models[model_index] for site in combined.sites]
    bounds = np.zeros((len(classes), len(classes) + 1, 2), np.intp)
    for site, performance in zip(combined.sites, performances, strict=True):
        class_indices = list(map(classes.index, site.classes))
        bounds[np.ix_(class_indices, [*class_indices, len(classes)])] += performance.get_confusion_bounds()
    confusion, confusion_bounds = split_confusion(bounds[..., 0], bounds[..., 1])
    withheld_counts = Counter(key for performance in performances for key in performance.withheld)
    # Files of version 1 lack the newer metrics.
    withheld_counts.update(key for performance in performances for key in _list_unreported_keys(performance))
    estimates = _combine_by_key(performances, withheld_counts)
    if "auc" in pooled and "auc" in estimates:
        estimates["auc_within_sites"] = estimates["auc"]
    for key, estimate in pooled.items():
        estimates[key] = replace(estimate, omitted_sites=withheld_counts[key])
    estimates = _rederive_count_metrics(estimates, bounds, combined)
    withheld_keys = dict.fromkeys(key for performance in performances for key in performance.withheld)
    decision_curve = combine_decision_curves([performance.decision_curve for performance in performances])
    if decision_curve is not None:
        withheld_keys.pop("net_benefit", None)
    bins = [bin_ for performance in performances for bin_ in performance.calibration]
    result = replace(
        performances[0],
        figures=sort_by_metric(estimates, classes, combined.positive),
        withheld=tuple(key for key in withheld_keys if key not in estimates),
        confusion=confusion,
        confusion_bounds=confusion_bounds,
        confusion_people=None,
        calibration=build_calibration_bins(tabulate_bins(bins)),
        decision_curve=decision_curve,
        histograms=None,
        heterogeneity=compare_sites(performances),
    )
    if not is_same_model(performances):
        name = "leave-one-site-out" if len(combined.models) == 1 else f"leave-one-site-out model {model_index + 1}"
        return replace(result, name=name, origin="leave-one-site-out", fingerprint=None, sources=())
    if any(performance.origin == "training" for performance in performances):
        return replace(result, origin="training")
    return result


def _list_unreported_keys(performance: Performance) -> tuple[str, ...]:
    """Return the keys that `performance` lacks because it was read from a file of version 1."""
    keys = ()
    if "auc" in performance.figures and "ks" not in performance.figures:
        keys += ("average_precision", "ks")
    if "brier" in performance.figures and "log_loss" not in performance.figures:
        keys += ("log_loss", "observed_expected")
    return keys


def _rederive_count_metrics(
    estimates: dict[str, Estimate], confusion_bounds: IntArray, combined: Evaluation
) -> dict[str, Estimate]:
    """Return `estimates` with the predictive values and the baseline of the summed counts of all sites."""
    design_effects = {key: estimate.design_effect for key, estimate in estimates.items()}
    derived_keys = _list_derived_keys(combined)
    result = {key: estimate for key, estimate in estimates.items() if key not in derived_keys}
    result |= derive_predictive_values(confusion_bounds, combined.classes, combined.positive, design_effects)
    if "accuracy" in estimates:
        design_effect = design_effects.get("baseline_accuracy", design_effects["accuracy"])
        result["baseline_accuracy"] = estimate_baseline(combined.get_class_rows(), combined.rows, design_effect)
    return result


def _list_derived_keys(combined: Evaluation) -> set[str]:
    """Return the keys of the estimates that include every site, since they follow from the summed counts."""
    metrics = list_metrics(combined.classes, combined.positive)
    return {metric.key for metric in metrics if metric.name in ("ppv", "npv", "baseline_accuracy")}


def _combine_differences(combined: Evaluation) -> Iterator[Difference]:
    """Yield the difference of each pair of the models of `combined`, over all of its sites."""
    for difference_index, (baseline, model) in enumerate(combinations(combined.models, 2)):
        differences = [site.differences[difference_index] for site in combined.sites]
        withheld_counts = Counter[str]()
        for site, difference in zip(combined.sites, differences, strict=True):
            missing_keys = _collect_withheld_keys(site.models).union(*map(_list_unreported_keys, site.models))
            withheld_counts.update(missing_keys - difference.figures.keys())
        estimates = _combine_by_key(differences, withheld_counts)
        pair = (model.figures, baseline.figures)
        if "auc" in estimates and any("auc_within_sites" in figures for figures in pair):
            within_difference = estimates["auc_within_sites"] = estimates.pop("auc")
            if all("auc_within_sites" in figures for figures in pair):
                within_sites = [figures["auc_within_sites"] for figures in pair]
                pooled = rescale_difference(within_difference, within_sites, [figures["auc"] for figures in pair])
                estimates["auc"] = replace(pooled, omitted_sites=within_difference.omitted_sites)
        yield Difference(model.name, baseline.name, sort_by_metric(estimates, combined.classes, combined.positive))


def _combine_by_key(results: Iterable[Performance | Difference], withheld_counts: Counter[str]) -> dict[str, Estimate]:
    """Combine the estimates of `results`. `withheld_counts` has the number of sites that withheld each key."""
    estimates_by_key: dict[str, list[Estimate]] = defaultdict(list)
    for result in results:
        for key, estimate in result.figures.items():
            estimates_by_key[key].append(estimate)
    combined = {}
    for key, estimates in estimates_by_key.items():
        omitted_count = withheld_counts[key] + sum(estimate.omitted_sites for estimate in estimates)
        combined[key] = replace(combine_estimates(estimates), omitted_sites=omitted_count)
    return combined
