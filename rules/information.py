"""What a linear model's file holds so that sites can add their likelihoods: a rounded Hessian and second moments."""

import numpy as np

from .common.arrays import FloatArray
from .common.errors import ConjoinError
from .common.record import Record
from .features import Label

FACTOR_RIDGE = 1.0
"""Added to a matrix's diagonal before it is factored, so that a near-dependence of columns exposes no single row."""


class RoundedFactor(Record, frozen=True):
    """The rounded Cholesky factor of a symmetric matrix plus `FACTOR_RIDGE` times the identity."""

    diagonal: tuple[float, ...]
    multiples: tuple[int, ...]
    """The strict lower triangle, row by row, in units of `compute_factor_steps`."""
    relative_step: float
    min_step: float

    def to_matrix(self, size: int) -> FloatArray:
        """Return the positive semidefinite matrix of shape (`size`, `size`) that the factor approximates.

        Raises:
            ConjoinError: If the factor has another size, or a number out of range.
        """
        diagonal = np.array(self.diagonal, np.float64)
        multiples = np.array(self.multiples, np.float64)
        has_size = len(diagonal) == size and len(multiples) == size * (size - 1) // 2
        magnitudes = np.concatenate([diagonal, [self.relative_step, self.min_step]])
        if not has_size or not ((magnitudes > 1e-30) & (magnitudes < 1e30)).all() or (abs(multiples) > 1e30).any():
            raise ConjoinError("The model's stored information matrix is invalid. Learn the model again.")
        factor = np.zeros((size, size))
        factor[np.tri(size, k=-1, dtype=np.bool_)] = multiples
        factor *= compute_factor_steps(diagonal, self.relative_step, self.min_step)
        np.fill_diagonal(factor, diagonal)
        return project_to_semidefinite(factor @ factor.T - FACTOR_RIDGE * np.eye(size))


class DesignTerm(Record, frozen=True):
    """The columns of one feature in a site's design matrix."""

    feature: str
    center: float = 0.0
    scale: float = 1.0
    """A numeric feature has one column, `(value - center) / scale`."""
    categories: tuple[Label, ...] = ()
    """A categorical feature has an indicator column for each of these but the first, which is the reference."""
    variance_inflation: float = 1.0
    """The cluster-robust variance of its coefficients over the model-based one, if rows are grouped or weighted."""

    @property
    def column_count(self) -> int:
        return len(self.categories) - 1 if self.categories else 1


class Information(Record, frozen=True):
    """With the model's own coefficients, a quadratic approximation of a site's logistic log-likelihood.

    The design matrix has a column of ones, followed by the columns of `terms`.
    """

    terms: tuple[DesignTerm, ...]
    hessian: RoundedFactor
    """Of the negative log-likelihood. For each column, it has a row for each class but the first."""
    moments: RoundedFactor
    """The sums of the columns' products, from which the regression of one column on others follows."""
    penalty: float
    """The precision of the Gaussian prior under which the coefficients were fitted, `1 / C`."""


def compute_factor_steps(diagonal: FloatArray, relative_step: float, min_step: float) -> FloatArray:
    """Return the rounding step of each entry of a Cholesky factor that has this `diagonal`.

    One step moves the factored matrix's entry by `relative_step` of its scale, or by `min_step` if that is more.
    """
    return np.maximum(relative_step * diagonal[:, None], min_step / diagonal)


def project_to_semidefinite(matrix: FloatArray) -> FloatArray:
    """Return the symmetric `matrix` with its negative eigenvalues set to 0."""
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
        return (eigenvectors * eigenvalues.clip(min=0)) @ eigenvectors.T
    return matrix
