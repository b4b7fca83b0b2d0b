"""Reading of a table, at once or in batches."""

import pickle
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ...rules.common.errors import ConjoinError
from ...rules.common.files import FilePath
from ...rules.features import Feature
from ...rules.labels import normalize_name
from .column_lookup import make_names_unique
from .columns import convert_categories, convert_classes, convert_inferred, convert_inferred_or_text
from .dictionary import Dictionary, DictionaryLike, read_dictionary
from .identifiers import format_identifier_note, is_identifier, is_named_id
from .limits import check_cells
from .normalization import normalize_text
from .opening import get_display_name, open_table
from .planning import AmbiguousTableError, ColumnPlan, Planner, merge_features_by_name
from .source import CellBatch

_NOTES_ATTRIBUTE = "conjoin.notes"


class Batch(NamedTuple):
    frame: pd.DataFrame
    """The features, typed and under the model's names. Its index is each row's number in the file."""
    cells: pa.RecordBatch
    """All columns, as they were written."""
    progress: float | None
    """The fraction of the file that has been read, if that is known."""

    def with_columns(self, added: Mapping[str, pa.Array], remedy: str = "Rename it.") -> pa.RecordBatch:
        """Return `cells` followed by the `added` columns. `remedy` ends the error message for a name conflict."""
        names = self.cells.schema.names
        added_keys = set(map(normalize_name, added))
        if conflicts := [name for name in names if normalize_name(name) in added_keys]:
            raise ConjoinError(f"The table already has a column {conflicts[0]!r}. {remedy}")
        return pa.RecordBatch.from_arrays([*self.cells.columns, *added.values()], [*names, *added])


def read_table(
    path: FilePath,
    dictionary: DictionaryLike = None,
    features: Iterable[Feature] | None = None,
    categorical: Collection[str] = (),
    *,
    target: str | None = None,
    drop: Collection[str] = (),
    columns: Sequence[str] = (),
    split: Collection[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read the CSV, TSV, xlsx, Parquet or ARFF file at `path`, gzipped or not, as a typed frame. "-" is standard input.

    Each of a model's `features` must be present, and comes back with the model's spelling of its name and values.
    `target` must be present too, and is read as categories. `columns` names the columns of a file without a header,
    and `split` those whose sequences become a column for each position. `encoding` is that of a text file, if it is not
    UTF-8, UTF-16 or Windows-1252.
    """
    dictionary = read_dictionary(dictionary).with_options(header=columns, split=split, encoding=encoding)
    model_features = merge_features_by_name(features or ())
    categorical = _as_name_list(categorical)
    drop = _as_name_list(drop)
    targets = [] if target is None else [target]
    file_name = get_display_name(path)
    with open_table(
        path, dictionary.file, [*_collect_expected_names(dictionary, model_features), *targets, *categorical, *drop]
    ) as source:
        cells = _concatenate_batches(source.batches, file_name)
    planner = Planner(source, dictionary, file_name)
    names = planner.names.names
    find_column = planner.names.require_column
    requested_names = {find_column(name): dictionary.get_canonical_name(name) for name in (*categorical, *targets)}
    converters = {find_column(name): convert_classes for name in targets}
    converters |= {find_column(name): convert_categories for name in categorical}
    dropped_columns = {column for name in drop for column in planner.names.require_all(name)}
    unique_names = make_names_unique(names)
    feature_plans: dict[int, list[ColumnPlan]] = {}
    for plan in planner.plan_features(model_features, cells):
        feature_plans.setdefault(plan.reference.column, []).append(plan)

    plans = []
    for column, name in enumerate(names):
        if column in feature_plans:
            plans += feature_plans[column]
            continue
        is_unnamed = not normalize_text(source.header[column])
        if column in dropped_columns or (is_unnamed and _is_empty(cells.columns[column])):
            continue
        converter = convert_inferred_or_text if features is not None or is_named_id(name) else convert_inferred
        is_ignored = dictionary.get_column(name).ignored
        if name != unique_names[column] and (features is not None or is_ignored):
            name = unique_names[column]
            converter = convert_inferred_or_text
            if is_ignored:
                dictionary = dictionary.with_column_fields(name, type="ignore")
        name = requested_names.get(column, name)
        plans += planner.plan_column(column, name, cells, converters.get(column, converter))
    frame = planner.build_frame(plans, cells)
    # Arrow's pool would retain the memory of the text, which is several times that of the frame.
    del cells
    pa.default_memory_pool().release_unused()

    feature_names = {*(feature.name for feature in model_features), *requested_names.values()}
    identifiers = _find_identifiers(frame, dictionary, feature_names)
    notes = planner.collect_notes(plans)
    if features is None:
        notes += map(format_identifier_note, identifiers)
    dictionary = _declare_categorical(frame, dictionary, categorical, targets)
    dictionary.with_column_fields(*identifiers, type="id").attach_to_frame(frame)
    frame.attrs[_NOTES_ATTRIBUTE] = notes
    return frame


def read_batches(
    path: FilePath,
    features: Iterable[Feature],
    dictionary: DictionaryLike = None,
    also: Collection[str] = (),
    like: Iterable[Feature] = (),
) -> Generator[Batch]:
    """Read the table at `path` for a model's `features`, a few megabytes at a time.

    Another column is typed too if a word in `also` names it: as the feature of that name in `like`, if there is one.
    """
    dictionary = read_dictionary(dictionary)
    model_features = merge_features_by_name(features)
    with open_table(path, dictionary.file, _collect_expected_names(dictionary, model_features)) as source:
        planner = Planner(source, dictionary, get_display_name(path))
        first_batch = next(source.batches)
        plans = planner.plan_features(model_features, first_batch)
        plans += planner.plan_named_columns(also, like, {plan.reference.column for plan in plans}, first_batch)
        for cells, frame in _iter_frames(chain([first_batch], source.batches), partial(planner.build_frame, plans)):
            frame.index = pd.Index(cells.rows)
            frame.attrs[_NOTES_ATTRIBUTE] = planner.collect_notes(plans)
            yield Batch(frame, pa.RecordBatch.from_arrays(cells.columns, source.header), cells.progress)


def get_reader_notes(frame: pd.DataFrame) -> list[str]:
    """Return the notes on what the reader inferred for `frame`, which should be shown to the user."""
    return list(frame.attrs.get(_NOTES_ATTRIBUTE, ()))


def _as_name_list(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _declare_categorical(
    frame: pd.DataFrame, dictionary: Dictionary, names: list[str], targets: list[str]
) -> Dictionary:
    """Return `dictionary` with the type "category" for those of `names` that a learner could take for something else.

    Those are identifiers, and `targets`, whose integers could be taken for counts.
    """
    undeclared = [name for name in map(dictionary.get_canonical_name, names) if not dictionary.get_column(name).type]
    identifiers = [name for name in undeclared if name in frame and is_identifier(name, frame[name])]
    target_names = [name for name in map(dictionary.get_canonical_name, targets) if name in undeclared]
    return dictionary.with_column_fields(*identifiers, *target_names, type="category")


def _is_empty(cells: pa.Array) -> bool:
    return not any(normalize_text(str(cell)) for cell in cells.drop_null().unique().to_pylist())


def _collect_expected_names(dictionary: Dictionary, features: Sequence[Feature]) -> list[str]:
    return [
        *(name for feature in features for name in (feature.name, *feature.aliases)),
        *(name for column, entry in dictionary.columns.items() for name in (column, *entry.aliases)),
    ]


def _concatenate_batches(batches: Iterator[CellBatch], file_name: str) -> CellBatch:
    """Return `batches` as one. Fails early if the cell count, extrapolated from the progress, exceeds the limit."""
    loaded_batches = []
    cell_count = 0
    for cells in batches:
        loaded_batches.append(cells)
        cell_count += len(cells.rows) * len(cells.columns)
        check_cells(cell_count / (cells.progress or 1), file_name)
    try:
        columns = [
            pa.concat_arrays(chunks) for chunks in zip(*(cells.columns for cells in loaded_batches), strict=True)
        ]
    except pa.ArrowInvalid, pa.ArrowCapacityError:
        raise ConjoinError(
            f"{file_name}: a column has over 2 GB of text, the limit. Remove it, or use a sample."
        ) from None
    return CellBatch(columns, np.concatenate([cells.rows for cells in loaded_batches]))


def _iter_frames(
    batches: Iterator[CellBatch], build_frame: Callable[[CellBatch], pd.DataFrame]
) -> Iterator[tuple[CellBatch, pd.DataFrame]]:
    """Yield each of `batches` with its frame. While one is ambiguous, later ones are scanned and spilled to a file."""
    for cells in batches:
        try:
            frame = build_frame(cells)
        except AmbiguousTableError:
            with TemporaryFile() as spill_file:
                for spilled_count, later_cells in enumerate(batches, 1):  # noqa: B007
                    pickle.dump(later_cells, spill_file)
                    with suppress(AmbiguousTableError):
                        build_frame(later_cells)
                    with suppress(AmbiguousTableError):
                        frame = build_frame(cells)
                        break
                else:
                    raise
                yield cells, frame
                spill_file.seek(0)
                yield from _iter_frames(
                    chain((pickle.load(spill_file) for _ in range(spilled_count)), batches), build_frame
                )
            return
        yield cells, frame


def _find_identifiers(frame: pd.DataFrame, dictionary: Dictionary, feature_names: set[str]) -> list[str]:
    """Return the identifier columns of `frame`, among those outside `feature_names` that have no declared type."""
    candidates = {
        str(name): column
        for name, column in frame.items()
        if name not in feature_names and not dictionary.get_column(str(name)).type
    }
    return [name for name, column in candidates.items() if is_identifier(name, column, len(candidates) == 1)]
