"""One logistic model from the sum of the sites' quadratic log-likelihoods."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...rules import Feature, Label, Linear, Points, Slope
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.disclosure import MIN_PEOPLE
from ...rules.information import project_to_semidefinite
from ...rules.site_statistics import Site
from .attenuation import compute_attenuation, compute_class_deviations, compute_secant_slope, find_conditional_log_odds
from .design import CommonDesign, Embedding, Imputation
from .likelihoods import SiteLikelihood, build_class_precision
from .links import compute_log_expit, compute_softmax
from .scores import build_class_mapping

_ATTENUATION_ITERATIONS = 3
_MAX_NEWTON_ITERATIONS = 100
_SECANT_ITERATIONS = 2
_CENSORING_ITERATIONS = 3
_CURVATURE_VARIANCE = 2.5
"""As a function of the log-odds, p(1 - p) is no narrower than a normal density with this variance."""


class _SiteInput(NamedTuple):
    likelihood: SiteLikelihood
    weight: float
    embedding: Embedding
    imputation: Imputation
    class_mapping: FloatArray
    """From the site's classes to all classes."""

    @property
    def prevalences(self) -> FloatArray:
        return np.array(self.likelihood.site.class_counts) / self.likelihood.row_count

    @property
    def score_mapping(self) -> FloatArray:
        """From the common scores to the site's. Each is a class's log-odds against the first class."""
        return (self.class_mapping[:, 1:] - self.class_mapping[:, :1])[1:]


class _RiskCurve(NamedTuple):
    """Mean probabilities under intercepts `c`: `compute_softmax(log_prevalences + slope * (c - intercepts))`."""

    class_counts: FloatArray
    log_prevalences: FloatArray
    intercepts: FloatArray
    slope: float

    def impute_small_counts(self, common_intercepts: FloatArray) -> FloatArray:
        """Return `class_counts`, with each censored count of under `MIN_PEOPLE` set to its Poisson expectation."""
        probabilities = compute_softmax(self.log_prevalences + self.slope * (common_intercepts - self.intercepts))
        rates = (self.class_counts.sum() * probabilities).clip(min=1e-9)
        candidates = np.arange(1, MIN_PEOPLE)
        posteriors = compute_softmax(np.outer(np.log(rates), candidates) - np.log(candidates).cumsum())
        is_censored = (self.class_counts > 0) & (self.class_counts < MIN_PEOPLE)
        return np.where(is_censored, posteriors @ candidates, self.class_counts)

    def fit_secant(self, common_intercepts: FloatArray) -> _RiskCurve:
        """Return the curve whose slope is right at `common_intercepts`, given one that is right at `intercepts`."""
        is_present = self.class_counts > 0
        shifts = (common_intercepts - self.intercepts)[is_present]
        return self._replace(slope=compute_secant_slope(np.exp(self.log_prevalences[is_present]), self.slope, shifts))


class JointFit:
    """The slopes that maximize the sites' summed likelihood, with an intercept for each site and one prior.

    Args:
        features: The merged features.
        classes: All classes.
        likelihoods: The sites that have information.
        weights: For each of `likelihoods`, how many times its rows count.
        suspect_features: As in `CommonDesign`.

    Attributes:
        slopes: With shape (column_count, class_count - 1), for the log-odds of each class against the first.
        precision: The inverse covariance of the flattened `slopes`.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        classes: Sequence[Label],
        likelihoods: Sequence[SiteLikelihood],
        weights: Sequence[float],
        suspect_features: Collection[str] = (),
    ) -> None:
        self._classes = classes
        self.design = CommonDesign(features, likelihoods, suspect_features)
        self._sites: list[_SiteInput] = []
        self._sites_by_pattern: dict[bytes, list[_SiteInput]] = {}
        for likelihood, weight, embedding in zip(likelihoods, weights, self.design.embeddings, strict=True):
            sites = self._sites_by_pattern.setdefault(embedding.is_measured.tobytes(), [])
            imputation = sites[0].imputation if sites else self.design.build_imputation(embedding.is_measured)
            class_mapping = build_class_mapping(likelihood.site.classes, classes)
            sites.append(_SiteInput(likelihood, weight, embedding, imputation, class_mapping))
            self._sites.append(sites[-1])

        penalty = float(np.median([likelihood.penalty for likelihood in likelihoods]))
        self._prior_precision = penalty * np.kron(np.eye(self.design.column_count), build_class_precision(len(classes)))
        self.slopes = np.zeros((self.design.column_count, len(classes) - 1))
        self.precision = self._prior_precision
        self._omitted_covariances = dict.fromkeys(self._sites_by_pattern, np.zeros((len(classes) - 1,) * 2))
        is_complete = all(embedding.is_measured.all() for embedding in self.design.embeddings)
        self._update_slopes()
        for _ in range(0 if is_complete else _ATTENUATION_ITERATIONS):
            self._update_omitted_covariances()
            self._update_slopes()

    def build_forms(self, other_sites: Sequence[tuple[float, Site]]) -> list[Linear]:
        """Return the log-odds of the second of two classes, or else a score for each class, in the features' units.

        The intercepts make the mean risk over all rows equal the overall prevalence. That includes the rows of
        `other_sites`, which are pairs of a weight and a site that has no information.
        """
        intercepts = self._fit_intercepts(other_sites)
        slopes = np.column_stack([np.zeros(len(self.slopes)), self.slopes])
        if len(self._classes) == 2:
            return [self._build_form(slopes[:, 1], intercepts[1] - intercepts[0])]
        slopes -= slopes.mean(axis=1, keepdims=True)
        intercepts -= intercepts.mean()
        return list(map(self._build_form, slopes.T, intercepts, strict=True))

    def compute_covariance(self) -> FloatArray:
        """Return the covariance of the flattened `slopes`."""
        return np.asarray(np.linalg.inv(self.precision), np.float64)

    def compute_omission_bias(self, site_index: int) -> FloatArray:
        """Return by how much the slopes of the site at `site_index` differ because of the columns that it lacks."""
        site = self._sites[site_index]
        return self._predict_site_slopes(site) - site.embedding.matrix.T @ self.slopes @ site.score_mapping

    def _predict_site_slopes(self, site: _SiteInput) -> FloatArray:
        """Return the slopes that the common ones imply for the columns and classes of `site`."""
        marginal_slopes = site.imputation.matrix.T @ self.slopes @ site.score_mapping
        return self._compute_attenuation(site) * site.embedding.matrix.T @ marginal_slopes

    def _update_slopes(self) -> None:
        """Solve for the slopes, with the attenuation and the imputation error that follow from the current ones."""
        precision = self._prior_precision.copy()
        gradient = np.zeros(self.slopes.size)
        for pattern, sites in self._sites_by_pattern.items():
            imputation = sites[0].imputation
            pattern_hessian = np.zeros_like(precision)
            pattern_gradient = np.zeros_like(gradient)
            for site in sites:
                column_mapping = imputation.matrix @ site.embedding.matrix
                mapping = self._compute_attenuation(site) * np.kron(column_mapping, site.score_mapping)
                pattern_hessian += site.weight * mapping @ site.likelihood.hessian @ mapping.T
                pattern_gradient += site.weight * mapping @ site.likelihood.gradient
            omitted_covariance = self._omitted_covariances[pattern]
            if omitted_covariance.any():
                # The imputation is itself estimated, and its error is common to all sites that lack these columns.
                error_covariance = np.kron(imputation.coefficient_covariance, omitted_covariance)
                discount = np.linalg.inv(np.eye(len(gradient)) + pattern_hessian @ error_covariance)
                pattern_hessian = discount @ pattern_hessian
                pattern_gradient = discount @ pattern_gradient
            precision += pattern_hessian
            gradient += pattern_gradient
        self.precision = (precision + precision.T) / 2
        self.slopes = np.linalg.solve(self.precision, gradient).reshape(self.slopes.shape)

    def _update_omitted_covariances(self) -> None:
        """Estimate, for each pattern of unmeasured columns, the covariance of the scores' unpredictable parts."""
        column_count, score_count = self.slopes.shape
        slope_covariance = self.compute_covariance().reshape(column_count, score_count, column_count, score_count)
        for pattern, sites in self._sites_by_pattern.items():
            residual_covariance = sites[0].imputation.residual_covariance
            covariance = self.slopes.T @ residual_covariance @ self.slopes
            # Sampling error in the slopes would count as variance of the score.
            covariance -= np.einsum("ij,ikjl->kl", residual_covariance, slope_covariance)
            covariance = project_to_semidefinite(covariance)
            if score_count == 1 and covariance.any():
                is_omitted = ~sites[0].embedding.is_measured
                covariance = covariance.clip(max=self._bound_omitted_variance(is_omitted, slope_covariance[:, 0, :, 0]))
            self._omitted_covariances[pattern] = covariance

    def _bound_omitted_variance(self, is_omitted: BoolArray, slope_covariance: FloatArray) -> float:
        """Return the largest variance of a normal omitted score that fits its variance near the decision boundary.

        A skewed feature, such as an amount, has most of its variance in rows whose risk is already 0 or 1. Those rows
        do not attenuate the other slopes.
        """
        slopes = self.slopes[is_omitted, 0]
        information = slopes @ np.linalg.solve(slope_covariance[np.ix_(is_omitted, is_omitted)], slopes)
        curvatures = sum(
            site.weight * site.likelihood.intercept_curvature[0, 0] * site.embedding.is_measured[is_omitted]
            for site in self._sites
        )
        weighted_variance = float(information / max(np.min(curvatures), 1e-9))
        return weighted_variance / max(1 - weighted_variance / _CURVATURE_VARIANCE, 1 / 3)

    def _compute_omitted_deviations(self, site: _SiteInput) -> FloatArray:
        """Return, for each class of `site`, the deviation of the part of its score that the site cannot predict."""
        covariance = self._omitted_covariances[site.embedding.is_measured.tobytes()]
        return compute_class_deviations(site.score_mapping.T @ covariance @ site.score_mapping, site.prevalences)

    def _compute_attenuation(self, site: _SiteInput) -> float:
        omitted_deviations = self._compute_omitted_deviations(site)
        if not omitted_deviations.any():
            return 1.0
        slopes = site.embedding.matrix.T @ (site.imputation.matrix.T @ self.slopes @ site.score_mapping)
        measured_deviations = compute_class_deviations(slopes.T @ site.likelihood.covariance @ slopes, site.prevalences)
        return compute_attenuation(site.prevalences, measured_deviations, omitted_deviations)

    def _build_risk_curve(self, site: _SiteInput) -> _RiskCurve:
        """Return how the mean risk at `site` depends on the intercepts, under the common slopes."""
        likelihood = site.likelihood
        prevalences = site.prevalences
        fitted_prevalences = np.array(likelihood.site.shares or prevalences).clip(min=1e-9)
        scores = np.append(0.0, likelihood.compute_anchor_scores(self._predict_site_slopes(site)))
        omitted_deviations = self._compute_omitted_deviations(site)
        if omitted_deviations.any():
            scores = compute_log_expit(find_conditional_log_odds(compute_softmax(scores), omitted_deviations))
        scores += np.log(prevalences.clip(min=1e-9) / fitted_prevalences)

        means = self.design.means
        measured_anchor = site.embedding.matrix @ likelihood.anchor + site.embedding.offset
        anchor = means + site.imputation.matrix @ (measured_anchor - means)
        intercepts = site.class_mapping @ scores - np.append(0.0, anchor @ self.slopes)

        max_curvature = likelihood.row_count * (fitted_prevalences * (1 - fitted_prevalences))[1:].sum()
        slope = np.trace(likelihood.intercept_curvature) / max_curvature * self._compute_attenuation(site)
        class_counts = site.class_mapping @ likelihood.site.class_counts
        with np.errstate(divide="ignore"):
            log_prevalences = np.log(class_counts / likelihood.row_count)
        return _RiskCurve(site.weight * class_counts, log_prevalences, intercepts, float(np.clip(slope, 0.02, 1.0)))

    def _fit_intercepts(self, other_sites: Sequence[tuple[float, Site]]) -> FloatArray:
        """Return an intercept for each class, with which the expected count of each class is the observed one."""
        tangents = [self._build_risk_curve(site) for site in self._sites]
        curves = tangents
        intercepts = _match_class_counts(curves)
        for _ in range(_SECANT_ITERATIONS):
            curves = [tangent.fit_secant(intercepts) for tangent in tangents]
            intercepts = _match_class_counts(curves)
        if not other_sites:
            return intercepts
        # The risk at a site without information is that of the others, shifted by the difference in column means.
        row_counts = [curve.class_counts.sum() for curve in curves]
        log_prevalences = np.log(sum(curve.class_counts for curve in curves) / sum(row_counts))
        slope = float(np.average([tangent.slope for tangent in tangents], weights=row_counts))
        other_curves = []
        for _, site in other_sites:
            shift = np.append(0.0, (self.design.estimate_site_means(site) - self.design.means) @ self.slopes)
            class_counts = build_class_mapping(site.classes, self._classes) @ site.class_counts
            other_curves.append(_RiskCurve(class_counts, log_prevalences, intercepts - shift, slope))
        for _ in range(_CENSORING_ITERATIONS):
            imputed_curves = [
                curve._replace(class_counts=weight * curve.impute_small_counts(intercepts))
                for curve, (weight, _) in zip(other_curves, other_sites, strict=True)
            ]
            intercepts = _match_class_counts([*curves, *imputed_curves])
        return intercepts

    def _build_form(self, slopes: FloatArray, intercept: float) -> Linear:
        """Return the score with these standardized `slopes`. A missing value or unseen category counts as the mean."""
        design = self.design
        score_at_means = intercept + slopes @ design.means
        terms: list[Slope | Points] = []
        offset = round(float(score_at_means), 4)
        for name, columns in design.columns.items():
            if None in columns:
                column = columns[None]
                weight = float(f"{slopes[column] / design.scales[column]:.4g}")
                mean = design.centers[column] + design.means[column] * design.scales[column]
                score_if_missing = round(float(weight * mean), 4)
                terms.append(Slope(name, weight + 0.0, score_if_missing + 0.0))
                offset -= score_if_missing
            else:
                indices = list(columns.values())
                points = (slopes[indices] - slopes[indices] @ design.means[indices]).round(4) + 0.0
                labels = [label for label in columns if label is not None]
                terms.append(Points(name, tuple(zip(labels, points.tolist(), strict=True)), 0.0, 0.0))
        return Linear(tuple(terms), round(offset, 4) + 0.0)


def _match_class_counts(curves: Sequence[_RiskCurve]) -> FloatArray:
    """Return the intercepts under which the mean probabilities of `curves` add up to their class counts."""
    class_counts = np.array([curve.class_counts for curve in curves])
    class_counts /= class_counts.sum()
    site_weights = class_counts.sum(axis=1)
    observed = class_counts.sum(axis=0)
    slopes = np.array([curve.slope for curve in curves])
    offsets = np.array([curve.log_prevalences - curve.slope * curve.intercepts for curve in curves])
    intercepts = site_weights @ [curve.intercepts for curve in curves]
    for _ in range(_MAX_NEWTON_ITERATIONS):
        probabilities = compute_softmax(offsets + np.outer(slopes, intercepts))
        weighted = (site_weights * slopes)[:, None] * probabilities
        hessian = np.diag(weighted.sum(axis=0)) - weighted.T @ probabilities
        step = np.linalg.solve(hessian + 1e-9 * np.eye(len(observed)), observed - site_weights @ probabilities)
        step_size = abs(step).max()
        intercepts += step / max(step_size, 1.0)
        if step_size < 1e-6:
            break
    return intercepts
