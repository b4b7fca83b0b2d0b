"""The common design matrix of several sites, and how each site's own columns map to it."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...rules import Feature, Label
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.information import project_to_semidefinite
from ...rules.site_statistics import Frequencies, Moments, Mostly, Site
from .likelihoods import SiteLikelihood

_EM_TOLERANCE = 1e-4
_MIN_EM_ITERATIONS = 8
_MAX_EM_ITERATIONS = 300
_EM_OPERATION_BUDGET = 1e9
"""Limits the iterations if there are many patterns of unmeasured columns, in which case the start is already good."""
_REGRESSION_PENALTY = 3.0
"""The prior precision of the coefficients with which an unmeasured column is predicted from the measured ones."""


class Embedding(NamedTuple):
    """The common columns at a site, `matrix @ site_columns + offset`. Those that it did not measure have their mean."""

    matrix: FloatArray
    offset: FloatArray
    is_measured: BoolArray


class Imputation(NamedTuple):
    """The linear prediction of all common columns from the measured ones."""

    matrix: FloatArray
    residual_covariance: FloatArray
    coefficient_covariance: FloatArray
    """The sampling covariance of a row of `matrix`, for a residual variance of 1."""


class CommonDesign:
    """A standardized column for each numeric feature that any site fitted, and an indicator for each category.

    Args:
        features: The merged features.
        likelihoods: The sites that have information.
        suspect_features: Features whose means are implausibly far apart. A constant one counts as not measured.
    """

    def __init__(
        self, features: Sequence[Feature], likelihoods: Sequence[SiteLikelihood], suspect_features: Collection[str]
    ) -> None:
        self._suspect_features = suspect_features
        self.columns: dict[str, dict[Label | None, int]] = {}
        """For each feature, the column of each category. A numeric feature's column has the key None."""
        self.column_count = 0
        self._add_columns(features, likelihoods)
        self.centers, self.scales = self._pool_scales(likelihoods)
        self.embeddings = [self._build_embedding(likelihood) for likelihood in likelihoods]

        self._row_counts = np.array([likelihood.row_count for likelihood in likelihoods], np.float64)
        self._measured_counts = self._row_counts[:, None] * [embedding.is_measured for embedding in self.embeddings]
        site_means = [
            embedding.matrix @ likelihood.means + embedding.offset
            for embedding, likelihood in zip(self.embeddings, likelihoods, strict=True)
        ]
        self.means = (self._measured_counts * site_means).sum(axis=0) / self._measured_counts.sum(axis=0)
        for embedding in self.embeddings:
            embedding.offset[~embedding.is_measured] = self.means[~embedding.is_measured]
        self.covariance = self._pool_covariances(likelihoods)
        """Within sites."""

    def build_imputation(self, is_measured: BoolArray) -> Imputation:
        """Return the regression of all columns on those marked in `is_measured`."""
        return self._regress_columns(self.covariance, is_measured)

    def estimate_site_means(self, site: Site) -> FloatArray:
        """Return the means of the columns from the summaries of `site`, or the pooled means where it has none."""
        means = self.means.copy()
        for name in self.columns:
            self._fill_summary_means(means, site, name)
        return means

    def _add_columns(self, features: Sequence[Feature], likelihoods: Sequence[SiteLikelihood]) -> None:
        categories: dict[str, set[Label]] = {}
        for likelihood in likelihoods:
            for term in likelihood.terms:
                categories.setdefault(term.feature, set()).update(term.categories)
        for feature in features:
            if feature.name in categories:
                keys = [label for label in feature.categories if label in categories[feature.name]] or [None]
                self.columns[feature.name] = {key: index for index, key in enumerate(keys, self.column_count)}
                self.column_count += len(keys)

    def _pool_scales(self, likelihoods: Sequence[SiteLikelihood]) -> tuple[FloatArray, FloatArray]:
        """Return each column's center and scale over all sites. An indicator's are 0 and 1."""
        samples: dict[int, list[tuple[int, float, float]]] = {}
        for likelihood in likelihoods:
            for term in likelihood.terms:
                if not term.categories:
                    column = self.columns[term.feature][None]
                    samples.setdefault(column, []).append((likelihood.row_count, term.center, term.scale))
        centers = np.zeros(self.column_count)
        scales = np.ones(self.column_count)
        for column, sample in samples.items():
            row_counts, site_centers, site_scales = np.array(sample).T
            proportions = row_counts / row_counts.sum()
            centers[column] = proportions @ site_centers
            deviations = np.sqrt(proportions) * np.hypot(site_scales, site_centers - centers[column])
            scales[column] = math.hypot(*deviations)
        return centers, scales

    def _build_embedding(self, likelihood: SiteLikelihood) -> Embedding:
        matrix = np.zeros((self.column_count, len(likelihood.means)))
        offset = np.zeros(self.column_count)
        is_measured = np.ones(self.column_count, np.bool_)
        site_column = 0
        for term in likelihood.terms:
            columns = self.columns[term.feature]
            if not term.categories:
                column = columns[None]
                matrix[column, site_column] = term.scale / self.scales[column]
                offset[column] = (term.center - self.centers[column]) / self.scales[column]
                site_column += 1
                continue
            reference_column = columns[term.categories[0]]
            offset[reference_column] = 1.0
            for label in term.categories[1:]:
                matrix[columns[label], site_column] = 1.0
                matrix[reference_column, site_column] = -1.0
                site_column += 1
        # A feature that has summaries but no term was measured, and is constant or nearly so.
        for name in self.columns.keys() - {term.feature for term in likelihood.terms}:
            if name in self._suspect_features or not self._fill_summary_means(offset, likelihood.site, name):
                is_measured[list(self.columns[name].values())] = False
        return Embedding(matrix, offset, is_measured)

    def _fill_summary_means(self, means: FloatArray, site: Site, name: str) -> bool:
        """Write the means of feature `name` at `site` into `means`, and return whether the site has any."""
        columns = self.columns[name]
        totals = dict.fromkeys(columns, 0.0)
        count = 0
        for summary in site.features.get(name, ()):
            if isinstance(summary, Frequencies):
                for label, label_count in summary.categories:
                    if label in totals:
                        totals[label] += label_count
                        count += label_count
            elif isinstance(summary, Moments | Mostly) and None in totals:
                totals[None] += summary.count * (summary.mean if isinstance(summary, Moments) else summary.value)
                count += summary.count
        if count <= 0:
            return False
        for key, column in columns.items():
            means[column] = (totals[key] / count - self.centers[column]) / self.scales[column]
        return True

    def _pool_covariances(self, likelihoods: Sequence[SiteLikelihood]) -> FloatArray:
        """Estimate the columns' covariance by expectation maximization, from the blocks that the sites measured."""
        scatters: dict[bytes, FloatArray] = {}
        row_counts: dict[bytes, float] = {}
        for likelihood, embedding in zip(likelihoods, self.embeddings, strict=True):
            pattern = embedding.is_measured.tobytes()
            scatter = likelihood.row_count * embedding.matrix @ likelihood.covariance @ embedding.matrix.T
            scatters[pattern] = scatters.get(pattern, 0.0) + scatter
            row_counts[pattern] = row_counts.get(pattern, 0.0) + likelihood.row_count
        pair_counts = self._measured_counts.T @ (self._measured_counts > 0)
        covariance = project_to_semidefinite(sum(scatters.values()) / pair_counts.clip(min=1))
        if self._measured_counts.all():
            return covariance
        affordable_iterations = _EM_OPERATION_BUDGET / (len(scatters) * self.column_count**3)
        for _ in range(int(np.clip(affordable_iterations, _MIN_EM_ITERATIONS, _MAX_EM_ITERATIONS))):
            total = np.zeros_like(covariance)
            for pattern, scatter in scatters.items():
                imputation = self._regress_columns(covariance, np.frombuffer(pattern, np.bool_))
                total += imputation.matrix @ scatter @ imputation.matrix.T
                total += row_counts[pattern] * imputation.residual_covariance
            previous_covariance = covariance
            covariance = total / self._row_counts.sum()
            if abs(covariance - previous_covariance).max() < _EM_TOLERANCE:
                break
        return covariance

    def _regress_columns(self, covariance: FloatArray, is_measured: BoolArray) -> Imputation:
        matrix = np.diag(is_measured.astype(np.float64))
        residual_covariance = np.zeros_like(covariance)
        coefficient_covariance = np.zeros_like(covariance)
        if not is_measured.all():
            measured = np.ix_(is_measured, is_measured)
            unmeasured = np.ix_(~is_measured, ~is_measured)
            cross = np.ix_(~is_measured, is_measured)
            row_count = self._measured_counts[:, ~is_measured].sum(axis=0).mean()
            penalty = _REGRESSION_PENALTY * np.eye(np.count_nonzero(is_measured))
            coefficient_covariance[measured] = np.linalg.inv(row_count * covariance[measured] + penalty)
            matrix[cross] = row_count * covariance[cross] @ coefficient_covariance[measured]
            residual_covariance[unmeasured] = covariance[unmeasured] - matrix[cross] @ covariance[cross].T
        return Imputation(matrix, residual_covariance, coefficient_covariance)
