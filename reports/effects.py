"""A model's effects in the dictionary's names and units, and the features on which its sites disagree."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist, median
from typing import NamedTuple

from ..rules import ConjoinError, Feature, Model
from ..rules.site_statistics import Moments, Site
from ..rules.text.formatting import ConditionFormatter, format_count, format_list
from ..solver.integration.coefficients import CoefficientEstimate, estimate_coefficients, has_log_odds
from ..solver.integration.unadjusted import estimate_unadjusted_effects

SIGNIFICANCE = 0.05
Z_95 = NormalDist().inv_cdf(0.975)
_MAX_LOG_ODDS = 700.0
"""The exponential of a larger number is near the limit of float64."""


class Interval(NamedTuple):
    """Log-odds with their 95% bounds, which are NaN if there is no standard error."""

    value: float
    low: float
    high: float

    def to_odds_ratios(self) -> tuple[float, ...]:
        return tuple(math.inf if number > _MAX_LOG_ODDS else math.exp(number) for number in self)

    def format_odds_ratio(self) -> str:
        value, low, high = map(format_odds_ratio, self.to_odds_ratios())
        return value if math.isnan(self.low) else f"{value} ({low} to {high})"


@dataclass(frozen=True)
class Effect:
    """An `estimate` for a change of `step` units, which `term` describes."""

    estimate: CoefficientEstimate
    term: str
    step: float

    @property
    def is_reference(self) -> bool:
        return self.estimate.category is not None and self.estimate.category == self.estimate.reference

    @property
    def interval(self) -> Interval:
        return self.scale_interval(self.estimate.coefficient, self.estimate.standard_error)

    @property
    def random_effects_interval(self) -> Interval | None:
        heterogeneity = self.estimate.heterogeneity
        if heterogeneity is None:
            return None
        return self.scale_interval(heterogeneity.random_effects_mean, heterogeneity.random_effects_error)

    def scale_interval(self, coefficient: float, standard_error: float) -> Interval:
        """Return the interval for `step` units, given the `coefficient` and `standard_error` for one."""
        value = coefficient * self.step
        margin = Z_95 * standard_error * self.step
        return Interval(value, value - margin, value + margin)


class EffectTable:
    """The `estimates` of `model` as effects. With `is_adjusted`, they are coefficients, and else univariable."""

    def __init__(self, model: Model, estimates: Sequence[CoefficientEstimate], *, is_adjusted: bool) -> None:
        self.model = model
        self.is_adjusted = is_adjusted
        self.has_odds_ratios = not is_adjusted or has_log_odds(model)
        self._formatter = ConditionFormatter(model.features)
        self.effects = list(map(self._build_effect, estimates))

    @property
    def has_errors(self) -> bool:
        return any(not math.isnan(effect.estimate.standard_error) for effect in self.effects)

    @cached_property
    def adjusted_p_values(self) -> dict[str, float]:
        """For each feature that can be compared, the p-value of its sites' disagreement, lowest first.

        Cochran's Q is adjusted by Bonferroni's method for a feature's terms, and by Holm's for the features.
        """
        p_values = defaultdict(list)
        for effect in self.effects:
            if effect.estimate.heterogeneity:
                p_values[effect.estimate.feature].append(effect.estimate.heterogeneity.p_value)
        feature_p_values = {name: min(values) * len(values) for name, values in p_values.items()}
        adjusted = {}
        running_maximum = 0.0
        for rank, name in enumerate(sorted(feature_p_values, key=feature_p_values.__getitem__)):
            running_maximum = max(running_maximum, feature_p_values[name] * (len(feature_p_values) - rank))
            adjusted[name] = min(running_maximum, 1.0)
        return adjusted

    @property
    def disputed_features(self) -> list[str]:
        """The features on which the sites disagree beyond chance, most first."""
        return [name for name, p_value in self.adjusted_p_values.items() if p_value < SIGNIFICANCE]

    def format_title(self) -> str:
        """Return what the effects are effects on."""
        target = self.model.decision.target
        first_class, *other_classes = (self._formatter.format_value(target, label) for label in target.categories)
        measure = "Odds ratios" if self.has_odds_ratios else "Coefficients"
        if not self.is_adjusted:
            measure = "Unadjusted odds ratios"
        outcome = other_classes[0] if len(other_classes) == 1 else "each class"
        return f"{measure} for {self._formatter.format_name(target)}: {outcome} against {first_class}"

    def describe_disagreement(self) -> str | None:
        """Return a sentence that names `disputed_features`, or None if no feature can be compared."""
        if not self.adjusted_p_values:
            return None
        allowance = f"allowing for {format_count(len(self.adjusted_p_values), 'feature')} compared"
        if not self.disputed_features:
            return (
                f"The sites disagree on no feature beyond chance, {allowance}. "
                "That does not show that they agree: small sites can hide large differences."
            )
        descriptions = []
        for name in self.disputed_features:
            p_text = format_p_value(self.adjusted_p_values[name])
            relation = "" if p_text.startswith("<") else "= "
            descriptions.append(f"{self._formatter.format_name(name)} (p {relation}{p_text})")
        return f"The sites disagree beyond chance on {format_list(descriptions)}, {allowance}."

    def describe_method(self) -> str:
        """Return how to read the effects."""
        if not self.has_odds_ratios:
            return "The model's score is not a log-odds, so it has no odds ratios."
        if not self.is_adjusted:
            return (
                "Each odds ratio is for one feature alone, from the sites' rounded statistics, with a 95% interval. "
                "Sites can also differ in it because their patients differ in other features."
            )
        if not self.has_errors:
            return (
                "There are no intervals: they need logistic models that Conjoin learned or integrated by information."
            )
        return "Each odds ratio is adjusted for the other features, and has a 95% Wald interval."

    def _build_effect(self, estimate: CoefficientEstimate) -> Effect:
        feature = self._formatter.features[estimate.feature]
        name = self._formatter.format_name(feature)
        step = 1.0
        if estimate.category is None:
            step = _choose_step(self.model, feature, estimate.coefficient)
            term = f"{name}, per {_format_step(feature, step)}"
        else:
            term = f"{name}: {self._formatter.format_value(feature, estimate.category)}"
            if estimate.category != estimate.reference:
                term += f" against {self._formatter.format_value(feature, estimate.reference)}"
        decision = self.model.decision
        if len(decision.classes) > 2:
            term += f" (for {self._formatter.format_value(decision.target, estimate.label)})"
        return Effect(estimate, term, step)


def build_coefficient_table(model: Model) -> EffectTable:
    """Return the coefficients of `model`, or raise ConjoinError if it is not linear."""
    return EffectTable(model, estimate_coefficients(model), is_adjusted=True)


def build_interval_table(model: Model) -> EffectTable | None:
    """Return the coefficients of `model` if they have errors, or else its sites' unadjusted effects, or else None."""
    if any(site.information for site in _list_source_sites(model)):
        try:
            table = build_coefficient_table(model)
        except ConjoinError:
            table = None  # Another source is not linear.
        if table and table.has_errors:
            return table
    estimates = estimate_unadjusted_effects(model)
    return EffectTable(model, estimates, is_adjusted=False) if estimates else None


def format_odds_ratio(ratio: float) -> str:
    """Return `ratio` with two decimals if it is near 1, and else with three significant digits at most."""
    if 0.1 <= ratio < 10:
        return f"{ratio:.2f}"
    return f"{ratio:.3g}" if ratio > 1 else f"{ratio:.2g}"


def format_p_value(p_value: float) -> str:
    if p_value < 0.001:
        return "< 0.001"
    return f"{p_value:.3f}" if p_value < 0.1 else f"{p_value:.2f}"


def _list_source_sites(model: Model) -> list[Site]:
    decisions = [model.decision, *(source.decision for source in model.decision.sources)]
    return [site for decision in decisions for site in decision.sites]


def _choose_step(model: Model, feature: Feature, coefficient: float) -> float:
    """Return the power of ten nearest to the deviation of `feature` or, if unknown, to 0.5 / `coefficient`."""
    summaries = [summary for site in model.decision.sites for summary in site.features.get(feature.name, ())]
    deviations = [math.sqrt(summary.variance) for summary in summaries if isinstance(summary, Moments)]
    deviation = median(deviations) if deviations else 0.0
    if not deviation > 0:
        is_legible = coefficient == 0 or 0.05 < abs(coefficient) < 5
        deviation = 1.0 if is_legible else min(0.5 / abs(coefficient), 1e300)
    step = 10.0 ** round(math.log10(deviation))
    return max(step, 1.0) if feature.is_integer else step


def _format_step(feature: Feature, step: float) -> str:
    number = f"{step:,.0f}" if 1 <= step < 1e16 else f"{step:g}"
    if feature.kind == "date":
        return "day" if step == 1 else f"{number} days"
    if feature.unit:
        return f"{number} {feature.unit}"
    return "unit" if step == 1 else number
