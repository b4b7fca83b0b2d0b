"""Locking of a concept hierarchy's file, and addition of a table's rows to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from pandas import DataFrame

from ..formats.tables import get_frame_dictionary, read_dictionary
from ..learners.concepts import ConceptHierarchy
from ..learners.concepts.tables import normalize_labels
from ..rules import ConjoinError
from ..rules.text.formatting import format_count, format_list
from .inputs import read_input_table
from .output import print_json, print_stderr, print_stdout
from .target_column import reject_continuous_target


class ColumnOptions(NamedTuple):
    """The values of --drop, --categorical, --several and --separator."""

    dropped: Sequence[str]
    categorical: Sequence[str]
    multi_valued: Sequence[str]
    separator: str


@contextmanager
def lock_hierarchy(path: Path, *, must_exist: bool = True) -> Iterator[None]:
    """Hold an exclusive lock on `path`, so that each command that changes it starts from the previous one's result."""
    resolved = path.resolve()
    required_path = resolved if must_exist else resolved.parent
    if not required_path.exists():
        raise ConjoinError(f"{required_path} does not exist. Check the path.")
    lock = FileLock(resolved.with_name(f".{resolved.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print_stderr(f"Another command is changing {path}. Waiting for it to end.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def add_table(
    hierarchy: ConceptHierarchy, data: str, dictionary: Any, options: ColumnOptions, output: Path, json: bool
) -> None:
    """Add the rows of the table `data` to `hierarchy`, save it to `output`, and print a summary."""
    old_attribute_count = len(hierarchy.attributes)
    old_size = len(hierarchy)
    frame, dictionary = _read_new_rows(hierarchy, data, dictionary, options)
    separators = dict.fromkeys(map(dictionary.get_canonical_name, options.multi_valued), options.separator)
    hierarchy.add(frame, dictionary=dictionary, separators=separators)
    hierarchy.ignored += tuple(name for name in options.dropped if name not in hierarchy.ignored)
    hierarchy.save(output)

    new_columns = [attribute.name for attribute in hierarchy.attributes[old_attribute_count:]]
    new_ids = hierarchy.ids[old_size:]
    if old_attribute_count and new_columns:
        print_stderr(f"New, and missing in all earlier cases: {format_list(new_columns)}.")
    if json:
        counts = {"added": len(new_ids), "cases": len(hierarchy)}
        print_json({"output": str(output), **counts, "ids": new_ids, "new_columns": new_columns})
        return
    summary = f"Added {format_count(len(new_ids), 'case')}"
    if new_ids and not hierarchy.id_column:
        summary += f", numbered {new_ids[0]} to {new_ids[-1]}"
    print_stdout(f"{summary}. {output} now holds {len(hierarchy):,}.")


def _read_new_rows(
    hierarchy: ConceptHierarchy, data: str, dictionary: Any, options: ColumnOptions
) -> tuple[DataFrame, Any]:
    """Return the table `data`, parsed with the column types that `hierarchy` already has, and its dictionary."""
    is_new = not hierarchy.attributes
    dictionary = read_dictionary(dictionary)
    features = []
    for attribute in hierarchy.attributes:
        if attribute.name in options.dropped:
            raise ConjoinError(
                f"The hierarchy has already learned from {attribute.name!r}. To drop it, build the hierarchy anew."
            )
        # A column without any value so far takes its type from this table. The target column may be absent.
        if hierarchy.count_non_missing(attribute.name) and attribute.name != hierarchy.target:
            features.append(attribute.feature)
    for name in hierarchy.ignored:
        dictionary = dictionary.with_column_fields(name, type="ignore")
    if not is_new and hierarchy.target and not dictionary.get_column(hierarchy.target).type:
        dictionary = dictionary.with_column_fields(hierarchy.target, type="category")
    categorical = [*options.categorical, *options.multi_valued]
    if hierarchy.id_column:
        categorical.append(hierarchy.id_column)
    required_target = hierarchy.target if is_new else None
    frame = read_input_table(
        data,
        dictionary,
        features=features or None,
        target=required_target,
        categorical=categorical,
        drop=options.dropped,
    )
    if required_target:
        reject_continuous_target(frame, required_target, data)
    if not is_new and hierarchy.target and not normalize_labels(hierarchy, frame):
        print_stderr(f"There is no column {hierarchy.target!r}, so these cases have no labels.")
    return frame, get_frame_dictionary(frame, dictionary)
