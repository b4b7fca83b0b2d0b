"""Running the searches for exceptions, and adding their results to a model."""

import math

import numpy as np

from ...rules import Model
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.disclosure import count_people
from ..thresholds import round_probabilities
from .corrections import compute_log_loss, fit_shifts, get_decision_costs, shift_probabilities
from .discovery import MAX_FINDINGS, DiscoveredException, ExceptionSearch, LabelledRows, assign_folds
from .findings import Findings
from .general import AddedException, GeneralRule, GeneralRules
from .rates import RateDeviation, RateSearch, calibrate_classes, find_miscalibrated_classes, predict_risks
from .reporting import FindingsBuilder
from .search import order_conditions
from .settings import Settings

_MIN_CONSTANT_GAIN = 4.0
"""The log-likelihood by which constant probabilities must beat shifted ones."""


def find_and_add_exceptions(
    model: Model,
    general: GeneralRules,
    search_rows: LabelledRows,
    test_rows: LabelledRows | None,
    settings: Settings,
    random: np.random.RandomState,
    max_conditions: float = math.inf,
) -> Findings:
    """Search `search_rows` for exceptions to the `general` rules of `model`, and add them up to `max_conditions`.

    The statistics come from `test_rows`, or from `search_rows` if that is None.
    """
    # The paper's exceptions always change the class.
    risks = None if settings.raw_itemsets else predict_risks(model, search_rows)
    costs = get_decision_costs(model.decision)
    discoveries = _run_searches(model, general, search_rows, risks, settings, random)
    additions = []
    for discovery, _ in discoveries:
        if isinstance(discovery, DiscoveredException):
            additions.append(_build_class_addition(discovery, search_rows, model))
        elif risks is not None:
            additions.append(_build_rate_addition(discovery, search_rows, model, general, risks, costs))

    def add_exceptions(count: int) -> Model:
        if not count:
            return model
        rows = search_rows
        return general.with_exceptions(additions[:count], rows.parts, rows.labels, rows.groups, costs)

    count = len(additions)
    while max_conditions < math.inf and count and add_exceptions(count).size.conditions > max_conditions:
        count -= 1

    if test_rows is None:
        builder = FindingsBuilder(model, search_rows, risks, settings, None)
    else:
        test_risks = None if risks is None else model.probability_scorer.score_encoded(test_rows.matrix)
        builder = FindingsBuilder(model, test_rows, test_risks, settings, count)
    for (discovery, recurrence), addition in zip(discoveries[:count], additions, strict=False):
        builder.add_finding(discovery, addition, recurrence)
    return builder.build_findings(add_exceptions(count), general.rules)


def _run_searches(
    model: Model,
    general: GeneralRules,
    rows: LabelledRows,
    risks: FloatArray | None,
    settings: Settings,
    random: np.random.RandomState,
) -> list[tuple[DiscoveredException | RateDeviation, int]]:
    """Return the exceptions that change the class, then the deviations from `risks`, each with its recurrence."""
    remaining = np.ones(len(rows.labels), np.bool_)
    folds = assign_folds(rows, settings.fold_count, random)
    calibrations = {} if risks is None else calibrate_classes(risks, rows)
    # Within one rule the probability is constant, so Fisher's test already allows for miscalibration.
    needs_recalibration = not general.has_rules and find_miscalibrated_classes(
        calibrations, remaining, settings.significance
    )
    search = ExceptionSearch(
        model.features, general.rules, len(model.classes), rows, settings, calibrations if needs_recalibration else None
    )
    exceptions = _find_recurring_exceptions(search, folds, settings)
    discoveries: list[tuple[DiscoveredException | RateDeviation, int]] = [*exceptions]
    if not settings.significance:
        return discoveries
    for exception, _ in exceptions:
        remaining &= ~exception.mask
    rate_search = RateSearch(search.conjunction_search, calibrations, len(model.classes), rows, settings)
    for deviation in rate_search.find_all(remaining, MAX_FINDINGS - len(exceptions)):
        discoveries.append((deviation, rate_search.count_recurrences(deviation, folds)))
    return discoveries


def _find_recurring_exceptions(
    search: ExceptionSearch, folds: IntArray, settings: Settings
) -> list[tuple[DiscoveredException, int]]:
    """Return the exceptions of `search` that recur in as many `folds` as `settings` require, each with that count."""
    exceptions = search.find_all(np.ones(len(folds), np.bool_))
    recurring = []
    unstable_parts = set()
    for exception, recurrence in zip(exceptions, search.count_recurrences(exceptions, folds), strict=True):
        # A rule's later exceptions were evaluated without the rows of its earlier ones, so they are dropped with them.
        if recurrence >= settings.min_recurrence and unstable_parts.isdisjoint(exception.general.parts):
            recurring.append((exception, recurrence))
        else:
            unstable_parts.update(exception.general.parts)
    return recurring


def _build_class_addition(exception: DiscoveredException, rows: LabelledRows, model: Model) -> AddedException:
    """Return `exception` with its conditions in reading order, and its smoothed class probabilities on `rows`."""
    # A threshold or class weights shift the decision, but not the probabilities.
    is_decision_shifted = model.decision.threshold is not None or model.decision.class_weights is not None
    weights = None if is_decision_shifted else rows.weights[exception.mask]
    class_count = len(model.classes)
    totals = np.bincount(rows.labels[exception.mask], weights, class_count)[:class_count] + 1 / class_count
    conditions = order_conditions(exception.predicates, model.features)
    probabilities = round_probabilities(totals / totals.sum())
    return AddedException(exception.general, conditions, exception.label, probabilities, exception.mask)


def _build_rate_addition(
    deviation: RateDeviation,
    rows: LabelledRows,
    model: Model,
    general: GeneralRules,
    risks: FloatArray,
    costs: FloatArray,
) -> AddedException:
    """Return the correction of `risks` in the rows of `deviation`: a shift or, if that fits worse, a constant."""
    class_count = len(risks)
    mask = deviation.mask & (rows.labels < class_count)
    labels = rows.labels[mask]
    risks = risks[:, mask]
    rule = GeneralRule(deviation.label, general.all_parts, "any case is given")
    conditions = order_conditions(deviation.predicates, model.features)
    totals = np.bincount(labels, minlength=class_count) + 1 / class_count
    rates = totals / totals.sum()
    shifts = fit_shifts(risks, labels, len(labels) / count_people(rows.groups, mask))
    # A shift retains the model's ranking within the subgroup, so a constant must be better by more than chance.
    constant_loss = compute_log_loss(np.broadcast_to(rates[:, None], risks.shape), labels)
    shifted_loss = compute_log_loss(shift_probabilities(risks, shifts), labels)
    if len(labels) * (shifted_loss - constant_loss) > _MIN_CONSTANT_GAIN:
        shifts = None
    label = int((rates * costs).argmax())
    return AddedException(rule, conditions, label, round_probabilities(rates), deviation.mask, shifts)
