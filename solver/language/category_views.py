"""Features that expose the value of an unseen category, for a back end that reads the table itself.

All unseen categories of a feature share one code, so a comparison of codes cannot tell them apart. In Python, the
table's categories are added to the feature. Exported SQL does not know them in advance, and computes these views.
"""

from ...rules import Feature


class NumericView(Feature, frozen=True, dict=True):
    """The number that the categorical feature `source` contains, seen or unseen. It is missing for text."""

    source: str = ""


class UnseenMatchView(Feature, frozen=True, dict=True):
    """1 where the two categorical features `sources` have the same value and it is unseen for one of them, else 0."""

    sources: tuple[str, ...] = ()
