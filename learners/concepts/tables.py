"""Output batches: a file's original cells, with a hierarchy's predictions appended or imputed."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...formats.tables import Batch
from ...formats.tables.normalization import normalize_value
from ...formats.training import as_category
from ...rules import ConjoinError, Feature
from ...rules.labels import normalize_name
from .hierarchy import ConceptHierarchy


def get_required_features(hierarchy: ConceptHierarchy, predicted: str | None) -> list[Feature]:
    """Return the features that a file must have. The target and `predicted` are excluded, so that they cannot leak."""
    excluded_names = hierarchy.target, predicted and hierarchy.attribute(predicted).name
    return [attribute.feature for attribute in hierarchy.attributes if attribute.name not in excluded_names]


def normalize_labels(hierarchy: ConceptHierarchy, frame: Any) -> bool:
    """Respell the labels in `frame` in place, as `hierarchy` spells them.

    Returns whether `frame` has a target column.
    """
    target = next(attribute.feature for attribute in hierarchy.attributes if attribute.name == hierarchy.target)
    label_by_key = {
        normalize_value(old): new
        for old, new in (*zip(target.categories, target.categories, strict=True), *target.recode)
    }
    names = [name for name in (target.name, *target.aliases) if name in frame]
    for name in names:
        labels = frame[name].astype("category").cat
        categories = [
            label if label in target.codes else label_by_key.get(normalize_value(label), label)
            for label in labels.categories
        ]
        frame[name] = np.array([*categories, None], object)[labels.codes]
    return bool(names)


def append_predictions(
    hierarchy: ConceptHierarchy, batch: Batch, predicted: str | None, level: int, prefix: str
) -> pa.RecordBatch:
    """Return the cells of `batch` followed by the prediction of `predicted`, the concept at `level` and the
    unusualness.
    """
    rows = batch.frame
    added = {}
    if predicted or hierarchy.target:
        feature = hierarchy.attribute(predicted).feature
        values, confidence, low, high = hierarchy.predict(rows, predicted)
        added = {"prediction": _to_arrow_array(feature, values), "confidence": pa.array(confidence.round(4))}
        if low is not None and high is not None:
            added |= {"low": _to_arrow_array(feature, low), "high": _to_arrow_array(feature, high)}
        if predicted:
            rows = rows.assign(**{feature.name: np.nan})
    added["concept"] = pa.array(hierarchy.clusters(rows, level), pa.string())
    added["unusualness"] = pa.array(hierarchy.unusualness(rows).round(4))
    names = [prefix + name for name in added]
    if conflicts := [name for name in names if name in batch.cells.schema.names]:
        raise ConjoinError(f"The table already has a column {conflicts[0]!r}. Name the new ones with --prefix new_.")
    return pa.RecordBatch.from_arrays([*batch.cells.columns, *added.values()], [*batch.cells.schema.names, *names])


def append_imputations(
    hierarchy: ConceptHierarchy, batch: Batch, min_confidence: float, counts: Counter[str]
) -> pa.RecordBatch:
    """Return the cells of `batch` with missing values imputed, and add the number imputed by attribute to `counts`.

    Attribute columns are written in normalized form, so that imputed and original values are spelled alike.
    """
    names = list(batch.cells.schema.names)
    columns = list(batch.cells.columns)
    if "imputed" in names:
        raise ConjoinError("The table already has a column 'imputed'. Use the original table, or rename that column.")
    imputations = hierarchy.compute_imputations(batch.frame, min_confidence)
    index_by_key = {normalize_name(name): index for index, name in enumerate(names)}
    index_by_name = {name: index for index, name in enumerate(names)}
    imputed_names: list[list[str]] = [[] for _ in range(len(batch.frame))]
    for name, column in batch.frame.items():
        feature = hierarchy.attribute(str(name)).feature
        cells = column.to_numpy(object, copy=True, na_value=None)
        if name in imputations:
            rows, values = imputations[feature.name]
            cells[rows] = values
            counts[feature.name] += len(rows)
            for row in rows.tolist():
                imputed_names[row].append(feature.name)
        spellings = (feature.name, *feature.aliases)
        # An exact name takes precedence, since "x_1" and "x1" may be two columns with one normalized name.
        indices = [index_by_name[spelling] for spelling in spellings if spelling in index_by_name]
        indices += [index_by_key[key] for key in map(normalize_name, spellings) if key in index_by_key]
        if indices:
            columns[indices[0]] = _to_arrow_array(feature, cells)
        else:  # One position of a sequence.
            names.append(feature.name)
            columns.append(_to_arrow_array(feature, cells))
    return pa.RecordBatch.from_arrays(
        [*columns, pa.array(map("; ".join, imputed_names), pa.string())], [*names, "imputed"]
    )


def _to_arrow_array(feature: Feature, cells: NDArray[Any]) -> pa.Array:
    """Return `cells` as an Arrow array whose type depends only on `feature`, so that all batches have one schema."""
    if feature.categorical:
        return pa.array([None if cell is None else _format_category(cell) for cell in cells], pa.string())
    if feature.kind == "date":
        return pa.array([cell.date() if hasattr(cell, "date") else cell for cell in cells], pa.date32())
    return pa.array(cells.astype(np.float64), from_pandas=True)


def _format_category(cell: Any) -> str:
    return "; ".join(map(str, cell)) if isinstance(cell, tuple) else str(as_category(cell))
