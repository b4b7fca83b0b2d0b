"""The criteria for an exception, by default and under the paper's preset."""

from dataclasses import dataclass
from numbers import Real

from ...rules import ConjoinError
from ..parameters import check_number


@dataclass(frozen=True)
class Settings:
    """The criteria that an exception must meet."""

    significance: float
    min_support: float = 0.05
    """Apriori's minimum support among the rule's misclassified rows."""
    fold_count: int = 5
    min_recurrence: int = 0
    """The number of folds in which an exception must be found again."""
    raw_itemsets: bool = False
    """Whether itemsets are left unrefined, with one category per item and one general rule per exception."""


PAPER = Settings(significance=1.0, min_support=0.5, fold_count=3, min_recurrence=2, raw_itemsets=True)


def get_settings(preset: str | None, significance: float) -> Settings:
    """Return the settings of `preset`, or the defaults with `significance` if it is None."""
    if preset not in (None, "paper"):
        raise ConjoinError(f"preset must be 'paper' or None, got {preset!r}.")
    check_number("significance", significance, Real, 0, 1)
    return PAPER if preset else Settings(significance)
