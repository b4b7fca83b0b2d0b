"""The information that a user supplies on import, because the source model does not store it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

lazy import pandas

from ....rules import ConjoinError, Label
from ....rules.runtime.rows import Rows, as_table

type Dummies = Sequence[str] | Mapping[str, Mapping[Label, str | None]]

SURROGATE_HINT = "conjoin.learners.surrogate can approximate it with rules instead."
MULTI_TARGET_HINT = "Fit one model for each target, and join them."


@dataclass(frozen=True)
class ImportOptions:
    """The arguments of `from_estimator` and `load`."""

    data: Rows = None
    target: str | None = None
    threshold: float | None = None
    positive: Label | None = None
    classes: Sequence[Label] | None = None
    dummies: Dummies = ()
    missing: float | None = None
    dictionary: Any = None
    has_training_dtypes: bool = True
    """Whether `data` has the dtypes that the source was fitted on. Rows that were read from a file may not."""
    float32_features: Collection[str] = ()
    """The features that the source is assumed to receive in float32, regardless of `data`."""
    assumes_float64: bool = False
    """Whether to read the source for float64 rows even if it was fitted on float32."""

    @property
    def has_typed_data(self) -> bool:
        return self.data is not None and self.has_training_dtypes

    def __post_init__(self) -> None:
        if self.target is not None and not isinstance(self.target, str):
            raise ConjoinError(
                f"`target` must be the name of the predicted column, got {type(self.target).__name__}. "
                "Put its values in `data`."
            )
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise ConjoinError(f"`threshold` must be a probability above 0, such as 0.3, got {self.threshold}.")
        if self.positive is not None and self.threshold is None:
            raise ConjoinError(f"positive={self.positive!r} requires `threshold`. Pass both or neither.")

    @cached_property
    def frame(self) -> pandas.DataFrame | None:
        """`data` as a pandas frame. If its columns have names, they are strings."""
        data = self.data
        if data is None:
            return None
        table = as_table(data.toarray() if hasattr(data, "toarray") else data)
        if not table.row_count:
            raise ConjoinError("`data` has no rows. Pass the training rows, or omit `data`.")
        if isinstance(data, pandas.DataFrame):
            frame = data
        elif hasattr(table.source, "to_pandas"):
            # scikit-learn converts the float32 of any library but NumPy to float64.
            frame = table.source.to_pandas()
            frame = frame.astype(dict.fromkeys(frame.select_dtypes("float32"), float))
        else:
            frame = pandas.DataFrame({key: table.get_column(key) for key in table.keys}).infer_objects()
        if frame.columns.has_duplicates:
            duplicate_name = frame.columns[frame.columns.duplicated()][0]
            raise ConjoinError(f"`data` has two columns named {duplicate_name!r}. Rename or drop one.")
        return frame.rename(columns=str) if table.has_names else frame


def make_unsupported_error(subject: str, hint: str = SURROGATE_HINT) -> ConjoinError:
    """Return the error that `subject` has no exact import, followed by `hint`."""
    return ConjoinError(f"{subject} cannot be imported exactly. {hint}")
