"""A linear model's coefficients as a table for a results section."""

import math
from typing import Any

import pandas as pd

from ..rules import as_model
from .effects import Z_95, Effect, EffectTable, Interval, build_coefficient_table, format_p_value

_HETEROGENEITY_COLUMNS = ("i_squared", "q", "heterogeneity_p", "tau_squared", "random_low", "random_high")
_ESTIMATE_COLUMNS = ("coefficient", "standard_error", "low", "high", "odds_ratio", "p_value")
_STEP_COLUMNS = ("term", "step", "step_odds_ratio", "step_low", "step_high")
_HETEROGENEITY_HEADER = ("Q", "p of Q", "I²", "τ²", "random effects (95% CI)")


def summarize_coefficients(model: Any, *, by_site: bool = False) -> pd.DataFrame:
    """Return a frame with a row for each numeric feature and each category of a learned or integrated linear `model`.

    `coefficient`, `standard_error`, `low` and `high` (95%) are log-odds for one unit, or for `category` against
    `reference`. `step_odds_ratio`, `step_low` and `step_high` are odds ratios for `step` units, as `term` says.
    `site_count` sites estimate the coefficient. With two or more, `q`, `heterogeneity_p`, `i_squared` (0 to 1) and
    `tau_squared` describe their disagreement, `random_low` and `random_high` allow for it, and `disagreement_p` tests
    it, adjusted for the number of features. A model of over two classes has rows for each `label` against the first.

    Args:
        by_site: Return a row for each `site`'s own estimate instead.

    Raises:
        ConjoinError: If `model` is not linear.
    """
    return build_coefficient_frame(build_coefficient_table(as_model(model)), by_site=by_site)


def build_coefficient_frame(table: EffectTable, *, by_site: bool) -> pd.DataFrame:
    """Return `table` as the frame that `summarize_coefficients` describes."""
    rows = []
    for effect in table.effects:
        estimate = effect.estimate
        keys = [estimate.label, estimate.feature, estimate.category, estimate.reference]
        if by_site:
            for site, coefficient, standard_error in estimate.sites:
                rows.append([*keys, site, *_list_estimate_values(table, effect, coefficient, standard_error)])
            continue
        values = _list_estimate_values(table, effect, estimate.coefficient, estimate.standard_error)
        disagreement_p = table.adjusted_p_values.get(estimate.feature, math.nan)
        rows.append([*keys, *values, len(estimate.sites), *_list_heterogeneity_values(effect), disagreement_p])
    columns = ["label", "feature", "category", "reference"]
    if by_site:
        columns += ["site", *_ESTIMATE_COLUMNS, *_STEP_COLUMNS]
    else:
        columns += [*_ESTIMATE_COLUMNS, *_STEP_COLUMNS, "site_count", *_HETEROGENEITY_COLUMNS, "disagreement_p"]
    frame = pd.DataFrame(rows, columns=columns)
    # Inference would turn integer categories beside None into floats.
    for name in ("category", "reference"):
        frame[name] = pd.Series([row[columns.index(name)] for row in rows], dtype=object)
    return frame if len(table.model.classes) > 2 else frame.drop(columns="label")


def format_coefficient_rows(table: EffectTable, *, by_site: bool = False) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of `table` as text. With `by_site`, each term is followed by its sites."""
    effects = [effect for effect in table.effects if not effect.is_reference]
    if not table.has_odds_ratios:
        return ["term", "coefficient"], [[effect.term, f"{effect.interval.value:.3g}"] for effect in effects]
    if not table.has_errors:
        return ["term", "odds ratio"], [[effect.term, effect.interval.format_odds_ratio()] for effect in effects]
    header = ["term", "odds ratio (95% CI)", "p"]
    if table.model.decision.sources:
        header.append("sites")
    if table.adjusted_p_values:
        header += _HETEROGENEITY_HEADER
    rows = []
    for effect in effects:
        estimate = effect.estimate
        texts = _format_estimate(effect, estimate.coefficient, estimate.standard_error)
        rows.append([effect.term, *texts, str(len(estimate.sites)), *_format_heterogeneity(effect)])
        if by_site:
            for site, coefficient, standard_error in estimate.sites:
                rows.append([f"  at {site}", *_format_estimate(effect, coefficient, standard_error)])
    return header, [(row + [""] * len(header))[: len(header)] for row in rows]


def _compute_p_value(coefficient: float, standard_error: float) -> float:
    """Return the two-sided p-value of the Wald test that the true coefficient is 0."""
    return math.erfc(abs(coefficient / standard_error) / math.sqrt(2))


def _list_estimate_values(table: EffectTable, effect: Effect, coefficient: float, standard_error: float) -> list[Any]:
    """Return the values of `_ESTIMATE_COLUMNS` and `_STEP_COLUMNS`."""
    interval = Interval(coefficient, coefficient - Z_95 * standard_error, coefficient + Z_95 * standard_error)
    odds_ratio = interval.to_odds_ratios()[0]
    step_ratios = effect.scale_interval(coefficient, standard_error).to_odds_ratios()
    if not table.has_odds_ratios:
        odds_ratio = math.nan
        step_ratios = (math.nan,) * 3
    p_value = _compute_p_value(coefficient, standard_error)
    unit_values = [coefficient, standard_error, interval.low, interval.high, odds_ratio, p_value]
    return [*unit_values, effect.term, effect.step, *step_ratios]


def _list_heterogeneity_values(effect: Effect) -> list[float]:
    """Return the values of `_HETEROGENEITY_COLUMNS`."""
    heterogeneity = effect.estimate.heterogeneity
    if heterogeneity is None:
        return [math.nan] * len(_HETEROGENEITY_COLUMNS)
    margin = Z_95 * heterogeneity.random_effects_error
    return [
        heterogeneity.i_squared,
        heterogeneity.q,
        heterogeneity.p_value,
        heterogeneity.tau_squared,
        heterogeneity.random_effects_mean - margin,
        heterogeneity.random_effects_mean + margin,
    ]


def _format_estimate(effect: Effect, coefficient: float, standard_error: float) -> list[str]:
    p_text = "" if math.isnan(standard_error) else format_p_value(_compute_p_value(coefficient, standard_error))
    return [effect.scale_interval(coefficient, standard_error).format_odds_ratio(), p_text]


def _format_heterogeneity(effect: Effect) -> list[str]:
    """Return the cells under `_HETEROGENEITY_HEADER`, or none if under two sites estimate `effect`."""
    heterogeneity = effect.estimate.heterogeneity
    random_effects = effect.random_effects_interval
    if heterogeneity is None or random_effects is None:
        return []
    return [
        f"{heterogeneity.q:.1f}",
        format_p_value(heterogeneity.p_value),
        f"{heterogeneity.i_squared:.0%}",
        f"{heterogeneity.tau_squared * effect.step * effect.step:.2g}",
        random_effects.format_odds_ratio(),
    ]
