"""Validation of the target column, for the commands that read true classes from a table."""

lazy from msgspec.structs import replace
lazy from pandas import DataFrame

from .output import print_stderr
lazy from ..rules import ConjoinError, Feature
lazy from ..rules.disclosure import MIN_PEOPLE
lazy from ..rules.text.formatting import format_count

_MAX_UNCHECKED_CLASSES = 20


def rename_target(target: Feature, column: str | None) -> Feature:
    """Return `target` under the name `column`, so that the column is parsed as its classes. None keeps the name."""
    return target if column in (None, target.name) else replace(target, name=column, aliases=())


def validate_target_role(target: str | None, role: str, column: str | None, drop: list[str] | None) -> None:
    """Raise `ConjoinError` if `target` is in `drop`, or is the `column` that has another `role`."""
    if target and target in (*(drop or ()), column):
        raise ConjoinError(f"{target!r} is the target, so it can be neither dropped nor the {role}. Choose another.")


def reject_continuous_target(frame: DataFrame, target: str, source_name: str) -> None:
    """Raise `ConjoinError` if the column `target` of `frame` has many values, and most rows have a rare one."""
    class_sizes = frame[target].value_counts()
    class_count = int((class_sizes > 0).sum())
    rows_in_large_classes = class_sizes[class_sizes >= MIN_PEOPLE].sum()
    if class_count > _MAX_UNCHECKED_CLASSES and 2 * rows_in_large_classes < class_sizes.sum():
        raise ConjoinError(
            f"{source_name}: {target!r} has {class_count:,} values, and most rows have one that under {MIN_PEOPLE} "
            "rows share. A target must contain classes: choose another, or group its values."
        )


def select_labelled_rows(frame: DataFrame, target: str, source_name: str) -> DataFrame:
    """Return the rows of `frame` in which `target` is not missing, and print how many are dropped."""
    labelled = frame.dropna(subset=[target])
    if not len(labelled):
        raise ConjoinError(f"{source_name}: {target!r} is missing in every row. Choose another target.")
    reject_continuous_target(labelled, target, source_name)
    if len(labelled) < len(frame):
        print_stderr(f"Left out: {format_count(len(frame) - len(labelled), 'row')} in which {target} is missing.")
    return labelled
