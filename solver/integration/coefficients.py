"""A linear model's coefficients with their standard errors, each site's own estimates, and their heterogeneity."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...rules import ConjoinError, Label, Linear, Model, Slope
from ...rules.analysis.linear import add_linear_forms, get_linear_form
from ...rules.analysis.source_sums import assume_usual_case
from ...rules.common.arrays import FloatArray
from .compatibility import report_implausible_means
from .heterogeneity import Heterogeneity, estimate_heterogeneity
from .information import fit_by_information
from .integration import list_named_sites
from .joint_fit import JointFit
from .likelihoods import SiteLikelihood, read_likelihood
from .scores import extract_linear_margins, extract_link_margins


class SiteEstimate(NamedTuple):
    """One site's estimate of a coefficient, corrected for the features that the site did not measure."""

    site: str
    coefficient: float
    standard_error: float


@dataclass(frozen=True)
class CoefficientEstimate:
    """The change in the log-odds of `label`, against the first class, for one unit or against `reference`.

    `standard_error` is NaN for the reference category itself, and if the model has no likelihood's information.
    """

    label: Label
    feature: str
    category: Label | None
    reference: Label | None
    coefficient: float
    standard_error: float = math.nan
    sites: tuple[SiteEstimate, ...] = ()
    heterogeneity: Heterogeneity | None = None
    """None with under two `sites`."""


def estimate_coefficients(model: Model) -> list[CoefficientEstimate]:
    """Return an estimate for each numeric feature and each category of the linear `model`, class by class.

    Raises:
        ConjoinError: If `model` is not linear.
    """
    estimates = list(_iter_point_estimates(model))
    fit, likelihoods = _refit_model(model)
    if fit is None:
        return estimates
    return list(map(_ErrorEstimator(model, fit, likelihoods).add_errors, estimates))


def has_log_odds(model: Model) -> bool:
    """Return whether the scores of `model` are log-odds, so that its coefficients give odds ratios."""
    return extract_link_margins(model.values, model.decision) is not None


def _iter_point_estimates(model: Model) -> Iterator[CoefficientEstimate]:
    for label, form in zip(model.classes[1:], _extract_log_odds_forms(model), strict=True):
        for term in form.terms:
            if isinstance(term, Slope):
                yield CoefficientEstimate(label, term.feature, None, None, term.weight)
                continue
            points = dict(term.points)
            categories = [category for category in model.feature(term.feature).categories if category in points]
            for category in categories:
                coefficient = points[category] - points[categories[0]]
                yield CoefficientEstimate(label, term.feature, category, categories[0], coefficient)


def _extract_log_odds_forms(model: Model) -> list[Linear]:
    """Return the score of each class of `model` but the first, less that of the first."""
    values = assume_usual_case(model.values).values
    margins = extract_link_margins(values, model.decision) or extract_linear_margins(values, model.decision)
    refs = margins.inputs if margins and isinstance(margins.inputs, tuple) else ()
    forms = [form for ref in refs if (form := get_linear_form(values, ref))]
    if margins is None or len(forms) < max(len(refs), 1):
        raise ConjoinError(
            f"Only a linear model has coefficients, and this {model.decision.method} is not linear. Learn with "
            "--method logistic, at every site if you integrate."
        )
    differences = margins.matrix[1:] - margins.matrix[0]
    return [add_linear_forms(zip(weights.tolist(), forms, strict=True)) for weights in differences]


def _refit_model(model: Model) -> tuple[JointFit | None, dict[str, SiteLikelihood]]:
    """Return the fit that `model` resulted from and its sites' likelihoods by name, if it has their information."""
    decision = model.decision
    if likelihood := read_likelihood(model.values, decision):
        fit = JointFit(model.features, decision.classes, [likelihood], [1.0])
        return fit, {likelihood.site.name or "model": likelihood}
    if decision.integration_method == "auto":
        suspect_features = report_implausible_means(model.features, list_named_sites(decision.sources))
        result = fit_by_information(model.features, model.values, decision.classes, decision.sources, suspect_features)
        if result is not None:
            return result.fit, result.likelihoods
    return None, {}


class _SiteEstimator:
    """Reads single coefficients of one site's `likelihood`, less `bias`."""

    def __init__(self, name: str, likelihood: SiteLikelihood, bias: FloatArray) -> None:
        self._name = name
        self._classes = likelihood.site.classes
        self._slopes = likelihood.slopes - bias
        self._covariance = np.asarray(np.linalg.inv(likelihood.hessian + likelihood.prior_precision), np.float64)
        self.terms = {term.feature: term for term in likelihood.terms}
        starts = np.cumsum([0, *(term.column_count for term in likelihood.terms)]).tolist()
        self._starts = dict(zip(self.terms, starts, strict=False))

    def estimate_coefficient(self, estimate: CoefficientEstimate, first_class: Label) -> SiteEstimate | None:
        """Return the site's version of `estimate`, or None if it lacks the feature, a category or a class."""
        term = self.terms.get(estimate.feature)
        if term is None or not {estimate.label, first_class} <= set(self._classes):
            return None
        start = self._starts[term.feature]
        if not term.categories:
            column_contrast = np.array([1 / term.scale])
        elif {estimate.category, estimate.reference} <= set(term.categories):
            column_contrast = _build_contrast(term.categories, estimate.category, estimate.reference)[1:]
        else:
            return None
        class_contrast = _build_contrast(self._classes, estimate.label, first_class)[1:]
        coefficient = column_contrast @ self._slopes[start : start + term.column_count] @ class_contrast
        error = _compute_contrast_error(self._covariance, start, column_contrast, class_contrast)
        return SiteEstimate(self._name, float(coefficient), error * math.sqrt(term.variance_inflation))


class _ErrorEstimator:
    """Adds standard errors and site estimates to the coefficients of `model`, which resulted from `fit`."""

    def __init__(self, model: Model, fit: JointFit, likelihoods: dict[str, SiteLikelihood]) -> None:
        self._classes = model.decision.classes
        self._design = fit.design
        self._covariance = fit.compute_covariance()
        self._sites = [
            _SiteEstimator(name, likelihood, fit.compute_omission_bias(index))
            for index, (name, likelihood) in enumerate(likelihoods.items())
        ]

    def add_errors(self, estimate: CoefficientEstimate) -> CoefficientEstimate:
        """Return `estimate` with its standard error, its site estimates and their heterogeneity."""
        columns = self._design.columns.get(estimate.feature)
        if columns is None or (estimate.category is not None and estimate.category == estimate.reference):
            return estimate
        start = min(columns.values())
        if estimate.category is None:
            column_contrast = np.array([1 / self._design.scales[start]])
        else:
            column_contrast = _build_contrast(tuple(columns), estimate.category, estimate.reference)
        class_contrast = _build_contrast(self._classes, estimate.label, self._classes[0])[1:]
        error = _compute_contrast_error(self._covariance, start, column_contrast, class_contrast)

        site_estimates = []
        inflations = []
        for site in self._sites:
            if site_estimate := site.estimate_coefficient(estimate, self._classes[0]):
                site_estimates.append(site_estimate)
                inflations.append(site.terms[estimate.feature].variance_inflation)
        coefficients = np.array([site_estimate.coefficient for site_estimate in site_estimates])
        errors = np.array([site_estimate.standard_error for site_estimate in site_estimates])
        if site_estimates:
            # Each site contributes to the variance in proportion to its model-based information.
            information = np.array(inflations) * (errors.min() / errors) ** 2
            error *= math.sqrt(np.average(inflations, weights=information))
        heterogeneity = None
        if len(site_estimates) > 1:
            heterogeneity = estimate_heterogeneity(coefficients, errors)
            # The sites' own errors omit the uncertainty of the correction for unmeasured features.
            fixed_effect_error = errors.min() / math.sqrt(((errors.min() / errors) ** 2).sum())
            random_effects_error = heterogeneity.random_effects_error * max(error / float(fixed_effect_error), 1.0)
            heterogeneity = heterogeneity._replace(random_effects_error=random_effects_error)
        return replace(estimate, standard_error=error, sites=tuple(site_estimates), heterogeneity=heterogeneity)


def _build_contrast(labels: tuple[Label | None, ...], label: Label | None, reference: Label | None) -> FloatArray:
    """Return a vector over `labels` that is 1 at `label`, -1 at `reference`, and 0 elsewhere."""
    contrast = np.zeros(len(labels))
    contrast[labels.index(label)] += 1
    contrast[labels.index(reference)] -= 1
    return contrast


def _compute_contrast_error(
    covariance: FloatArray, start: int, column_contrast: FloatArray, class_contrast: FloatArray
) -> float:
    """Return the standard error of a contrast between the columns from `start` on, given the slopes' `covariance`."""
    magnitude = float(abs(column_contrast).max())
    contrast = np.outer(column_contrast / magnitude, class_contrast).ravel()
    indices = slice(start * len(class_contrast), start * len(class_contrast) + len(contrast))
    return magnitude * math.sqrt(contrast @ covariance[indices, indices] @ contrast)
