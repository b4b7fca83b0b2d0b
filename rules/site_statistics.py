"""The summary statistics that a site stores about its training rows, for `integrate`.

Every statistic but the class counts is rounded by `disclosure`, so that no difference gives one person's value.
"""

from .common.record import Record
from .features import Label
from .information import Information


class Moments(Record, frozen=True, tag="moments"):
    """A numeric feature's non-missing values in one class. Mean and deviation are rounded to a standard error."""

    count: int
    mean: float
    variance: float


class Mostly(Record, frozen=True, tag="mostly"):
    """A numeric feature has this value in all but a few of a class's rows. Its moments would disclose those rows."""

    count: int
    value: float


class Frequencies(Record, frozen=True, tag="frequencies"):
    """A categorical feature's non-missing values in one class. A category whose count rounds to 0 is omitted."""

    count: int
    categories: tuple[tuple[Label, int], ...]


Summary = Moments | Mostly | Frequencies
"""Each `count` in a summary is rounded to a multiple of `MIN_PEOPLE`."""


class Site(Record, frozen=True):
    """The rows that one model was learned from. A summary that would be based on too few rows is None."""

    classes: tuple[Label, ...]
    class_counts: tuple[int, ...]
    features: dict[str, tuple[Summary | None, ...]]
    """For each feature, one entry for each of `classes`."""
    name: str | None = None
    shares: tuple[float, ...] | None = None
    """The weighted class proportions, if the learner weighted the rows."""
    winsorized: bool = False
    """Whether the summaries come from winsorized values. False in files of release 0.1.0."""
    rows_per_person: float = 1.0
    """The mean row count of a row's person, rounded. It bounds the design effect of the summaries."""
    information: Information | None = None
    """Only a learned linear model has it."""
