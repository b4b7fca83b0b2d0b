"""Disclosure control of an evaluation: from the exact estimates to those that may leave the site.

Every proportion is derived from the published confusion bounds, so no difference of two estimates is
narrower than those.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...rules import Label
from ...rules.common.arrays import IntArray
from ...rules.disclosure import MIN_PEOPLE, compute_count_bounds, round_count, round_estimate, round_to_error
from .count_metrics import derive_predictive_values, estimate_baseline
from .decision_curves import protect_decision_curve
from .estimates import bound_difference, bound_proportion, build_normal_estimate
from .histograms import protect_histogram
from .metric_keys import (
    CALIBRATION_METRICS,
    PER_CLASS_METRICS,
    RANKING_METRICS,
    Metric,
    index_evaluated_classes,
    list_metrics,
    sort_by_metric,
)
from .results import VERSION, Bounds, CalibrationBin, Difference, Estimate, Evaluation, Performance, split_confusion

_LOG_LOSS_RESOLUTION = 5.0
"""A person's term in the log loss has no upper bound, so its sum gets a wider minimum step than the Brier score's."""


class _Confusion(NamedTuple):
    """The inclusive bounds that are published for a confusion matrix."""

    low: IntArray
    high: IntArray
    class_sizes: IntArray
    """The rows of each class. A small class has the midpoint of its range, and the largest class has the rest."""
    size_error: IntArray
    """For each cell, how many rows it may have gained or lost by that adjustment."""


def protect_site_evaluation(evaluation: Evaluation) -> Evaluation:
    """Return the sendable version of one site's `evaluation`. A protected one is returned as it is."""
    if evaluation.protected:
        return evaluation
    rows_per_person = evaluation.rows_per_person
    hidden_labels = _find_hidden_labels(evaluation)
    class_rows = _bound_class_rows(evaluation)
    models = [_protect_performance(model, evaluation, hidden_labels, class_rows) for model in evaluation.models]
    by_name = {model.name: model for model in models}
    differences = [
        _protect_difference(difference, by_name[difference.model], by_name[difference.minus], rows_per_person)
        for difference in evaluation.differences
    ]
    shared_rows = evaluation.shared_rows
    if shared_rows and shared_rows != evaluation.rows:
        shared_rows = round_count(shared_rows, evaluation.rows, rows_per_person)
    classes = [
        f"(withheld {hidden_labels.index(label) + 1})" if label in hidden_labels else label
        for label in evaluation.classes
    ]
    return replace(
        evaluation,
        version=VERSION,
        protected=True,
        classes=tuple(classes),
        class_names=tuple(pair for pair in evaluation.class_names if pair[0] not in hidden_labels),
        shared_rows=shared_rows,
        class_rows=class_rows,
        models=tuple(models),
        differences=tuple(differences),
        notes=(*evaluation.public_notes, *_describe_protection(evaluation, models)),
        public_notes=(),
        class_people=None,
        unknown_classes=(),
    )


def _get_class_people(evaluation: Evaluation) -> IntArray:
    if evaluation.class_people is not None:
        return np.array(evaluation.class_people)
    return np.array(evaluation.models[0].confusion).sum(axis=1)


def _find_hidden_labels(evaluation: Evaluation) -> list[Label]:
    """Return the classes that no model has and that too few people have for their names to be published."""
    people = dict(zip(evaluation.classes, _get_class_people(evaluation), strict=True))
    return [label for label in evaluation.unknown_classes if people[label] < MIN_PEOPLE]


def _bound_class_rows(evaluation: Evaluation) -> tuple[Bounds, ...]:
    """Return the range of each class's rows. If any class is small, the others' sizes are as uncertain as its size."""
    class_sizes = np.array(evaluation.models[0].confusion).sum(axis=1)
    is_large = _get_class_people(evaluation) >= MIN_PEOPLE
    if not is_large.any():
        return ((0, evaluation.rows),) * len(class_sizes)
    bounds = np.column_stack([class_sizes, class_sizes])
    is_small = ~is_large & (class_sizes > 0)
    if not is_small.any():
        return tuple(map(tuple, bounds.tolist()))
    for index in np.flatnonzero(is_small):
        bounds[index] = compute_count_bounds(int(class_sizes[index]), evaluation.rows, evaluation.rows_per_person)
    # Only the joint size of the large classes is given, so that no difference with another figure is exact.
    large_total = evaluation.rows - bounds[is_small].sum(axis=0)[::-1]
    bounds[is_large] = large_total.clip(min=0) if np.count_nonzero(is_large) == 1 else (0, large_total[1])
    return tuple(map(tuple, bounds.tolist()))


def _protect_performance(
    model: Performance, evaluation: Evaluation, hidden_labels: Sequence[Label], class_rows: Sequence[Bounds]
) -> Performance:
    confusion = _bound_confusion(model, evaluation)
    low = (confusion.low - confusion.size_error).clip(min=0)
    high = confusion.high + confusion.size_error
    proportion_bounds = dict(_bound_proportions(confusion, evaluation))
    supported_keys = set(_list_supported_estimates(model, evaluation))
    estimates = _derive_predictive_values(model, evaluation, np.stack([low, high], axis=-1))
    if "accuracy" in proportion_bounds:
        estimates["baseline_accuracy"] = _bound_baseline(model, evaluation, confusion, class_rows)
    for name, estimate in model.figures.items():
        if name in proportion_bounds:
            estimates[name] = bound_proportion(*proportion_bounds[name], _round_design_effect(estimate))
        elif name in supported_keys:
            estimates[name] = _round_continuous_estimate(name, estimate, evaluation.rows, evaluation.rows_per_person)

    # Whether a regression converged, or anybody was flagged, would tell of the withheld counts too.
    all_metrics = list_metrics(evaluation.classes, evaluation.positive)
    expected_keys = set(model.figures)
    expected_names = ["ppv", "npv"]
    if "brier" in model.figures and "brier" not in estimates:
        expected_names += CALIBRATION_METRICS
    for metric in all_metrics:
        if not estimates or metric.name in expected_names:
            expected_keys.add(metric.key)
    hidden_keys = {Metric(name, label).key for label in hidden_labels for name in PER_CLASS_METRICS}
    expected_keys -= {"auc_within_sites", *hidden_keys, *estimates}
    estimates = {key: estimate for key, estimate in estimates.items() if key not in hidden_keys}
    cells, bounds = split_confusion(low, high)
    protected = replace(
        model,
        figures=sort_by_metric(estimates, evaluation.classes, evaluation.positive),
        withheld=tuple(metric.key for metric in all_metrics if metric.key in expected_keys),
        confusion=cells,
        confusion_bounds=bounds,
        confusion_people=None,
        calibration=_protect_bins(model.calibration, evaluation) if "brier" in estimates else (),
    )
    return _protect_threshold_counts(protected, evaluation)


def _protect_threshold_counts(model: Performance, evaluation: Evaluation) -> Performance:
    """Return `model`, whose estimates are protected, with its decision curve and histograms protected too."""
    curve = model.decision_curve
    if curve is None or model.histograms is None:
        return model
    # With more classes, the false positives are a sum of cells, whose range could narrow the range of one.
    if "brier" not in model.figures or len(evaluation.classes) > 2:
        return replace(model, decision_curve=None, histograms=None, withheld=(*model.withheld, "net_benefit"))
    positive, negative = model.histograms
    rows_per_person = evaluation.rows_per_person
    histograms = (
        protect_histogram(positive, curve.events, rows_per_person),
        protect_histogram(negative, curve.rows - curve.events, rows_per_person),
    )
    return replace(model, decision_curve=protect_decision_curve(curve, rows_per_person), histograms=histograms)


def _derive_predictive_values(model: Performance, evaluation: Evaluation, bounds: IntArray) -> dict[str, Estimate]:
    """Return the predictive values that follow from the published confusion `bounds` of `model`."""
    classes = evaluation.classes
    design_effects = {}
    for key, estimate in derive_predictive_values(bounds, classes, evaluation.positive, {}).items():
        # The design effect of a few people would give their numbers of rows.
        design_effect = evaluation.rows_per_person
        if estimate.value_bounds is None and key in model.figures:
            design_effect = model.figures[key].design_effect
        design_effects[key] = round_to_error(design_effect, design_effect / 8)
    return derive_predictive_values(bounds, classes, evaluation.positive, design_effects)


def _bound_baseline(
    model: Performance, evaluation: Evaluation, confusion: _Confusion, class_rows: Sequence[Bounds]
) -> Estimate:
    """Return the majority-class baseline from the published class sizes."""
    if all(minimum == maximum for minimum, maximum in class_rows):
        exact = model.figures.get("baseline_accuracy", model.figures["accuracy"])
        return estimate_baseline(class_rows, evaluation.rows, _round_design_effect(exact))
    size_errors = confusion.size_error.sum(axis=1)
    sizes = np.column_stack([confusion.class_sizes - size_errors, confusion.class_sizes + size_errors])
    design_effect = round_to_error(evaluation.rows_per_person, evaluation.rows_per_person / 8)
    return estimate_baseline(sizes.tolist(), evaluation.rows, design_effect)


def _bound_confusion(model: Performance, evaluation: Evaluation) -> _Confusion:
    counts = np.array(model.confusion, np.intp)
    people = np.array(model.confusion_people or model.confusion, np.intp)
    class_sizes = counts.sum(axis=1)
    is_large = _get_class_people(evaluation) >= MIN_PEOPLE
    # No prediction and an unknown class are impossible outcomes for most models, and so reveal nothing.
    is_possible = np.array([*(label not in evaluation.unknown_classes for label in evaluation.classes), False])
    is_possible |= counts.any(axis=0)
    low = np.zeros_like(counts)
    high = np.zeros_like(counts)
    size_error = np.zeros_like(counts)
    largest_cell = np.unravel_index((counts * is_large[:, None]).argmax(), counts.shape)
    for index in np.flatnonzero(~is_large & (class_sizes > 0)):
        min_size, max_size = compute_count_bounds(int(class_sizes[index]), evaluation.rows, evaluation.rows_per_person)
        nominal_size = (min_size + max_size) // 2
        counts[largest_cell] += class_sizes[index] - nominal_size
        class_sizes[largest_cell[0]] += class_sizes[index] - nominal_size
        size_error[largest_cell] += max_size - nominal_size
        class_sizes[index] = nominal_size
        high[index] = max_size * is_possible
    if not is_large.any() or counts[largest_cell] <= 0:
        return _Confusion(low, np.full_like(high, evaluation.rows), class_sizes * 0, size_error * 0)
    for index in np.flatnonzero(is_large):
        low[index] = high[index] = counts[index]
        if (people[index, is_possible] < MIN_PEOPLE).any():
            for column in np.flatnonzero(is_possible):
                low[index, column], high[index, column] = compute_count_bounds(
                    int(counts[index, column]), int(class_sizes[index]), evaluation.rows_per_person
                )
    return _Confusion(low, high, class_sizes, size_error)


def _bound_proportions(confusion: _Confusion, evaluation: Evaluation) -> Iterator[tuple[str, tuple[Bounds, int]]]:
    """Yield the key, the numerator bounds and the denominator of each proportion that `confusion` constrains."""
    low, high, class_sizes, size_error = confusion
    slack = int(size_error.sum())
    proportions = {"accuracy": (low.trace() - slack, high.trace() + slack, class_sizes.sum())}
    for label, index in index_evaluated_classes(evaluation.classes, evaluation.positive).items():
        proportions[Metric("sensitivity", label).key] = (low[index, index], high[index, index], class_sizes[index])
        rows = np.flatnonzero(np.arange(len(class_sizes)) != index)
        sizes = class_sizes[rows]
        # Each class's true negatives are bounded both by their own cells and by the other cells.
        min_correct = np.maximum(low[np.ix_(rows, rows)].sum(axis=1), sizes - high[rows, index] - high[rows, -1])
        max_correct = np.minimum(high[np.ix_(rows, rows)].sum(axis=1), sizes - low[rows, index] - low[rows, -1])
        proportions[Metric("specificity", label).key] = (min_correct.sum(), max_correct.sum(), sizes.sum())
    for name, (min_correct, max_correct, total) in proportions.items():
        bounds = max(int(min_correct), 0), int(min(max_correct, total))
        if bounds != (0, total):
            yield name, (bounds, int(total))


def _list_supported_estimates(model: Performance, evaluation: Evaluation) -> Iterator[str]:
    """Yield the names of the continuous estimates in which every class has enough people with a prediction."""
    unpredicted = np.array(model.confusion_people or model.confusion)[:, -1]
    class_people = _get_class_people(evaluation)
    is_large = class_people - unpredicted >= MIN_PEOPLE
    is_safe = is_large | (class_people == 0)
    supports_calibration = is_safe.all()
    for label, index in index_evaluated_classes(evaluation.classes, evaluation.positive).items():
        if is_large[index] and np.delete(is_large, index).any():
            yield Metric("auc", label).key
            yield from RANKING_METRICS
            supports_calibration |= evaluation.positive is not None
    if supports_calibration:
        yield from CALIBRATION_METRICS


def _round_design_effect(estimate: Estimate) -> float:
    return round_to_error(estimate.design_effect, estimate.design_effect / 8)


def _round_continuous_estimate(key: str, estimate: Estimate, row_count: int, rows_per_person: float) -> Estimate:
    assert estimate.kind != "share"
    if estimate.kind == "coefficient":
        value, error = round_estimate(estimate.value, estimate.error, 1e-6)
        return build_normal_estimate("coefficient", value, error, 1 / error**2)
    weight = estimate.weight if estimate.weight == row_count else round_to_error(estimate.weight, estimate.weight / 10)
    resolution = min(0.5 * rows_per_person / weight, 0.1)
    if key == "log_loss":
        resolution = _LOG_LOSS_RESOLUTION * rows_per_person / weight
    elif key == "observed_expected":
        resolution = rows_per_person / weight
    value, error = round_estimate(estimate.value, estimate.error, resolution)
    if estimate.kind == "area":
        # At exactly 0 or 1, an interval on the logit scale would have no width.
        margin = float(f"{resolution / 2:.1g}")
        value = min(max(value, margin), 1 - margin)
    elif estimate.kind == "distance":
        value = min(value, 1.0)
    return build_normal_estimate(estimate.kind, value, error, weight)


def _protect_difference(
    difference: Difference, model: Performance, baseline: Performance, rows_per_person: float
) -> Difference:
    row_count = max((estimate.weight for estimate in model.figures.values() if estimate.kind == "share"), default=0)
    proportions = {name: estimate for name, estimate in difference.figures.items() if estimate.discordant}
    is_exact = model.confusion_bounds is None and baseline.confusion_bounds is None
    for proportion in proportions.values():
        is_exact &= min(proportion.discordant_people or proportion.discordant or ()) >= MIN_PEOPLE
    estimates = {}
    for name, estimate in difference.figures.items():
        if name not in model.figures or name not in baseline.figures:
            continue
        if estimate.discordant is None:
            estimates[name] = _round_continuous_estimate(name, estimate, round(row_count), rows_per_person)
            continue
        total = round(model.figures[name].weight)
        min_correct, max_correct = model.figures[name].get_count_bounds()
        min_baseline_correct, max_baseline_correct = baseline.figures[name].get_count_bounds()
        # The net gain follows from the two proportions. Only the rows that cancel out are new information.
        cancelling_count = min(estimate.discordant)
        if not is_exact:
            cancelling_count = sum(compute_count_bounds(min(cancelling_count, total), total, rows_per_person)) // 2
        net_bounds = min_correct - max_baseline_correct, max_correct - min_baseline_correct
        estimates[name] = bound_difference(net_bounds, cancelling_count, total, _round_design_effect(estimate))
    return replace(difference, figures=estimates)


def _protect_bins(bins: Sequence[CalibrationBin], evaluation: Evaluation) -> tuple[CalibrationBin, ...]:
    """Merge adjacent bins until each has enough people with and without the outcome, and round their counts."""
    is_grouped = evaluation.people is not None
    # An outcome that nobody has cannot be disclosed.
    occurs = np.array([any(bin_.observed for bin_ in bins), any(bin_.observed < bin_.rows for bin_ in bins)])
    runs: list[list[CalibrationBin]] = []
    is_complete = True
    for bin_ in bins:
        if is_complete:
            runs.append([])
        runs[-1].append(bin_)
        is_complete = (_count_bin_people(runs[-1], is_grouped)[occurs] >= MIN_PEOPLE).all()
    if not is_complete:
        remainder = runs.pop()
        if runs:
            runs[-1] += remainder
    return tuple(_round_bin(run, evaluation.rows_per_person) for run in runs)


def _count_bin_people(bins: Sequence[CalibrationBin], is_grouped: bool) -> IntArray:
    """Return lower bounds on the people in `bins` who have the outcome, and on those who do not."""
    if is_grouped:
        # One person's rows may fall in several bins.
        return np.max([bin_.people or (0, 0) for bin_ in bins], axis=0)
    return np.sum([(bin_.observed, bin_.rows - bin_.observed) for bin_ in bins], axis=0)


def _round_bin(bins: Sequence[CalibrationBin], rows_per_person: float) -> CalibrationBin:
    row_count = sum(bin_.rows for bin_ in bins)
    event_count = sum(bin_.observed for bin_ in bins)
    predicted = sum(bin_.predicted * bin_.rows for bin_ in bins) / row_count
    step = max(min(predicted, 1 - predicted) / 20, 1e-4)
    counts = [
        max(round_count(count, 2 * row_count, rows_per_person), MIN_PEOPLE) if count else 0
        for count in (event_count, row_count - event_count)
    ]
    return CalibrationBin(sum(counts), round_to_error(predicted, min(step, 0.01)), counts[0])


def _describe_protection(evaluation: Evaluation, models: Sequence[Performance]) -> Iterator[str]:
    withheld = evaluation.format_metric_titles(key for model in models for key in model.withheld).values()
    if withheld:
        yield f"Withheld, since they would rest on too few people: {', '.join(withheld)}."
