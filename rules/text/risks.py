"""The risk of a rule as text, beside the overall rate of the outcome."""

from typing import NamedTuple

from ..outputs import Cut, Decision

_POSITIVE_LABELS = frozenset({"yes", "y", "true", "positive", "1"})


class Outcome(NamedTuple):
    """The class whose probability is called the risk, and its rate in the training rows."""

    class_index: int
    overall_rate: float

    def format_comparison(self, probabilities: tuple[float, ...]) -> str:
        """Return the risk in a rule's class `probabilities`, followed by the overall rate."""
        return f"{format_risk(probabilities[self.class_index])} against {format_risk(self.overall_rate)} overall"


def find_outcome(decision: Decision) -> Outcome | None:
    """Return the outcome of `decision`, or None unless it has two classes and was learned from one site's labels.

    It is the class that a threshold is for, else the second if that is a number or means "yes", else the rarer class.
    """
    if len(decision.classes) != 2 or decision.mimics or len(decision.sites) != 1:
        return None
    (site,) = decision.sites
    totals = site.shares or site.class_counts
    if site.classes != decision.classes or not sum(totals):
        return None
    second_label = decision.classes[1]
    if decision.threshold is not None and isinstance(decision.choice, Cut):
        class_index = decision.choice.above
    elif not isinstance(second_label, str) or second_label.casefold() in _POSITIVE_LABELS:
        class_index = 1
    else:
        class_index = int(totals[1] <= totals[0])
    return Outcome(class_index, totals[class_index] / sum(totals))


def format_risk(probability: float) -> str:
    """Return `probability` in percent, with a decimal near 0 and 1. Only exactly 0 and 1 are printed as such."""
    if 0 < probability < 0.001:
        return "under 0.1%"
    if 0.999 < probability < 1:
        return "over 99.9%"
    has_decimal = 0 < probability < 0.0995 or 0.99 < probability < 1
    return f"{probability:.{int(has_decimal)}%}"
