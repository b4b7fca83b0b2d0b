"""Heterogeneity of a model's performance between sites."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...rules.text.formatting import format_list
from .results import Estimate, Evaluation, Performance, SiteHeterogeneity
lazy from ...solver.integration.heterogeneity import estimate_heterogeneity

_COMPARED_KEYS = (
    "accuracy",
    "sensitivity",
    "specificity",
    "auc",
    "observed_expected",
    "calibration_slope",
    "calibration_intercept",
)
_SIGNIFICANCE_LEVEL = 0.05


def compare_sites(performances: Sequence[Performance]) -> dict[str, SiteHeterogeneity]:
    """Return, by key, the heterogeneity of each main metric that two or more of `performances` have."""
    results = {}
    for key in _COMPARED_KEYS:
        estimates = [performance.figures[key] for performance in performances if key in performance.figures]
        transformed = [pair for pair in map(_transform_estimate, estimates) if pair is not None]
        if len(transformed) < 2:
            continue
        result = estimate_heterogeneity(*np.array(transformed).T)
        results[key] = SiteHeterogeneity(
            len(transformed), result.q, result.p_value, result.i_squared, result.tau_squared
        )
    return results


def describe_disagreements(combined: Evaluation) -> Iterator[str]:
    """Yield a sentence for each model of `combined` on which the sites disagree, with Bonferroni's correction."""
    for model_index, model in enumerate(combined.models):
        descriptions = []
        for key, title in combined.format_metric_titles(model.heterogeneity).items():
            if model.heterogeneity[key].p * len(model.heterogeneity) >= _SIGNIFICANCE_LEVEL:
                continue
            figures_by_site = {site.site_name: site.models[model_index].figures for site in combined.sites}
            estimates = {name: figures[key] for name, figures in figures_by_site.items() if key in figures}
            names = sorted(estimates, key=lambda name: estimates[name].value)
            lowest, highest = (f"{estimates[name].format_value()} at {name}" for name in (names[0], names[-1]))
            descriptions.append(f"{title} (from {lowest} to {highest})")
        if descriptions:
            yield (
                f"For {model.name}, the sites disagree beyond chance on {format_list(descriptions)}. A combined "
                "figure may describe none of them."
            )


def _transform_estimate(estimate: Estimate) -> tuple[float, float] | None:
    """Return the value and error of `estimate` on the scale where it is about normal, or None if they are infinite."""
    value = estimate.value
    if estimate.kind == "share":
        # Half a row on each side keeps the log-odds of 0% and 100% finite.
        successes = value * estimate.weight / estimate.design_effect + 0.5
        failures = (1 - value) * estimate.weight / estimate.design_effect + 0.5
        return math.log(successes / failures), math.sqrt(1 / successes + 1 / failures)
    if estimate.error <= 0:
        return None
    if estimate.kind == "area":
        return (math.log(value / (1 - value)), estimate.error / (value * (1 - value))) if 0 < value < 1 else None
    if estimate.kind == "ratio":
        return (math.log(value), estimate.error / value) if value > 0 else None
    return value, estimate.error
