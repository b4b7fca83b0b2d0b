"""Random-effects meta-analysis of several sites' estimates of one quantity."""

import math
from typing import NamedTuple

from scipy.special import chdtrc

from ...rules.common.arrays import FloatArray


class Heterogeneity(NamedTuple):
    """How far estimates differ beyond their standard errors, by DerSimonian and Laird's method."""

    q: float
    """Cochran's Q."""
    p_value: float
    """The probability of so large a Q if all estimates have one true value."""
    i_squared: float
    """The proportion of the estimates' variance that is not sampling error, from 0 to 1."""
    tau_squared: float
    """The variance of the true values between sites."""
    random_effects_mean: float
    random_effects_error: float


def estimate_heterogeneity(estimates: FloatArray, standard_errors: FloatArray) -> Heterogeneity:
    """Return the heterogeneity of two or more independent `estimates`, whose `standard_errors` are positive."""
    weights = standard_errors**-2.0
    fixed_effect_mean = weights @ estimates / weights.sum()
    q = float(weights @ (estimates - fixed_effect_mean) ** 2)
    degrees_of_freedom = len(estimates) - 1
    excess = max(q - degrees_of_freedom, 0.0)
    proportions = weights / weights.sum()
    tau_squared = excess / max(float(weights @ (1 - proportions)), 1e-300)
    random_weights = 1 / (standard_errors**2 + tau_squared)
    return Heterogeneity(
        q=q,
        p_value=float(chdtrc(degrees_of_freedom, q)),
        i_squared=excess / q if excess else 0.0,
        tau_squared=tau_squared,
        random_effects_mean=float(random_weights @ estimates / random_weights.sum()),
        random_effects_error=1 / math.sqrt(random_weights.sum()),
    )
