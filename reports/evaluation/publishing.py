"""The version of an evaluation that may be sent to others."""

from .combining import combine
from .protection import protect_site_evaluation
from .results import Evaluation


def protect_evaluation(evaluation: Evaluation) -> Evaluation:
    """Return `evaluation` with only the estimates that may be sent to others. A protected one is returned as it is."""
    if evaluation.protected or not evaluation.sites:
        return protect_site_evaluation(evaluation)
    # Totals of the exact figures, less the other sites' figures, would give those that one site withholds.
    return combine([protect_site_evaluation(site) for site in evaluation.sites])
