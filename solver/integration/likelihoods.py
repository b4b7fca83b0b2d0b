"""A linear source's coefficients and stored information, read as a quadratic log-likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...rules import Decision, Linear, Points, Slope, Value
from ...rules.analysis.linear import get_linear_form
from ...rules.common.arrays import FloatArray
from ...rules.information import DesignTerm, Information
from ...rules.site_statistics import Site
from .links import compute_softmax
from .scores import extract_link_margins


@dataclass(frozen=True, eq=False)
class SiteLikelihood:
    """A site's log-likelihood for its slopes, with its intercepts profiled out and its prior removed.

    Arrays follow the columns of `terms`. Scores are the log-odds of each of the site's classes against its first.
    """

    site: Site
    terms: tuple[DesignTerm, ...]
    penalty: float
    slopes: FloatArray
    """The fitted slopes, with shape (column_count, score_count)."""
    hessian: FloatArray
    prior_precision: FloatArray
    """Both are square, over the flattened slopes."""
    anchor: FloatArray
    """The information-weighted mean of the columns, where the scores are least sensitive to the slopes."""
    anchor_scores: FloatArray
    intercept_curvature: FloatArray
    means: FloatArray
    covariance: FloatArray
    """The unweighted moments of the columns."""

    @property
    def row_count(self) -> int:
        return sum(self.site.class_counts)

    def compute_anchor_scores(self, slopes: FloatArray) -> FloatArray:
        """Return the scores at `anchor` with which the site's mean risk stays as fitted, under other `slopes`.

        A change of slopes spreads the scores around the anchor, which to second order raises the risk of a rare class.
        """
        column_count, score_count = self.slopes.shape
        blocks = self.hessian.reshape(column_count, score_count, column_count, score_count)
        weighted_covariance = np.einsum("ikjk->ij", blocks) / max(np.trace(self.intercept_curvature), 1e-9)
        score_variance = np.einsum("ik,ij,jk->", self.slopes, weighted_covariance, self.slopes) / score_count
        probit_scale = np.sqrt(1 + np.pi / 8 * score_variance)
        mean_probabilities = compute_softmax(np.append(0.0, self.anchor_scores) / probit_scale)
        changes = slopes - self.slopes
        change_covariance = changes.T @ weighted_covariance @ changes
        return self.anchor_scores - change_covariance.diagonal() / 2 + change_covariance @ mean_probabilities[1:]

    @property
    def gradient(self) -> FloatArray:
        """The gradient of the log-likelihood where all slopes are 0."""
        return (self.hessian + self.prior_precision) @ self.slopes.ravel()


def read_likelihood(values: Mapping[str, Value], decision: Decision) -> SiteLikelihood | None:
    """Return the likelihood of `decision`, or None unless it is one site's linear model with stored information."""
    if len(decision.sites) != 1 or decision.sources:
        return None
    site = decision.sites[0]
    information = site.information
    if information is None or site.classes != decision.classes or len(site.classes) < 2:
        return None
    coefficients = _read_coefficients(values, decision, information)
    if coefficients is None:
        return None

    column_count, score_count = coefficients.shape
    hessian = information.hessian.to_matrix(coefficients.size)
    intercept_block = hessian[:score_count, :score_count]
    cross_block = hessian[:score_count, score_count:]
    regression = np.linalg.solve(intercept_block + 1e-9 * np.eye(score_count), cross_block)
    class_sums = np.einsum("kjk->j", cross_block.reshape(score_count, -1, score_count))
    anchor = class_sums / max(np.trace(intercept_block), 1e-9)

    moments = information.moments.to_matrix(column_count)
    moments /= max(moments[0, 0], 1e-9)
    means = moments[0, 1:]
    unit_precision = np.kron(build_contrast_precision(information.terms), build_class_precision(score_count + 1))
    return SiteLikelihood(
        site=site,
        terms=information.terms,
        penalty=information.penalty,
        slopes=coefficients[1:],
        hessian=hessian[score_count:, score_count:] - cross_block.T @ regression,
        prior_precision=information.penalty * unit_precision.astype(np.float64),
        anchor=anchor,
        anchor_scores=coefficients[0] + anchor @ coefficients[1:],
        intercept_curvature=intercept_block,
        means=means,
        covariance=moments[1:, 1:] - np.outer(means, means),
    )


def build_class_precision(class_count: int) -> FloatArray:
    """Return the precision of the scores' slopes under a unit prior on each class's own slope, or on the only score."""
    if class_count == 2:
        return np.ones((1, 1))
    return np.eye(class_count - 1) - 1 / class_count


def build_contrast_precision(terms: tuple[DesignTerm, ...]) -> FloatArray:
    """Return the precision of the columns of `terms` under a unit prior on each slope and each category's points."""
    precision = np.eye(sum(term.column_count for term in terms))
    start = 0
    for term in terms:
        columns = slice(start, start + term.column_count)
        if term.categories:
            precision[columns, columns] -= 1 / len(term.categories)
        start = columns.stop
    return precision


def _read_coefficients(values: Mapping[str, Value], decision: Decision, information: Information) -> FloatArray | None:
    """Return the intercepts and slopes of `decision` in the columns of `information`, if it is linear in them."""
    margins = extract_link_margins(values, decision)
    if margins is None or not isinstance(margins.inputs, tuple):
        return None
    columns = []
    for ref in margins.inputs:
        form = get_linear_form(values, ref)
        coefficients = None if form is None else _convert_form(form, information.terms)
        if coefficients is None:
            return None
        columns.append(coefficients)
    class_coefficients = np.array(columns).T @ margins.matrix.T
    return class_coefficients[:, 1:] - class_coefficients[:, :1]


def _convert_form(form: Linear, terms: tuple[DesignTerm, ...]) -> list[float] | None:
    """Return the intercept and slopes of `form` in the columns of `terms`, or None if its terms are different ones."""
    form_terms = {term.feature: term for term in form.terms}
    if form_terms.keys() != {term.feature for term in terms}:
        return None
    intercept = form.offset
    slopes = []
    for term in terms:
        form_term = form_terms[term.feature]
        if isinstance(form_term, Slope) and not term.categories:
            intercept += form_term.weight * term.center
            slopes.append(form_term.weight * term.scale)
        elif isinstance(form_term, Points) and term.categories and dict(form_term.points).keys() >= {*term.categories}:
            points = dict(form_term.points)
            reference_points = points[term.categories[0]]
            intercept += reference_points
            slopes += [points[label] - reference_points for label in term.categories[1:]]
        else:
            return None
    return [intercept, *slopes]
