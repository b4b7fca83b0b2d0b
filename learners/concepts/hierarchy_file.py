"""The file format of a hierarchy: versioned JSON that, unlike a model file, contains every case."""

from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from ...rules import Label
from ...rules.common.arrays import IntArray
from ...rules.common.files import FilePath, open_atomic_writer, read_bytes
from ...rules.common.record import Record
from ...rules.common.versioned_json import JsonFormat
from .attributes import MAX_MAGNITUDE, Attribute, CategorySets
from .cases import Batch, CaseStore
from .tree import Outline, is_valid_outline

FORMAT = "conjoin-concepts"
VERSION = 1
WARNING = "This file holds every case in full. Guard it as you guard the data. To share rules, save a model instead."

_JSON_FORMAT = JsonFormat(FORMAT, VERSION, "a concept hierarchy", "`conjoin concepts build`")
_DAY_RANGE = -719162, 2932896
"""The years 1 to 9999."""

type Cells = list[float | tuple[int, ...] | int | None]


class HierarchyFile(Record, frozen=True):
    format: Literal["conjoin-concepts"]
    version: int
    warning: str
    target: str | None
    id_column: str | None
    ignored: tuple[str, ...]
    added: int
    """The number of cases ever added, so that no serial number is reused."""
    attributes: list[Attribute]
    ids: list[Label]
    columns: list[Cells]
    """For each attribute and case: a number, days since 1970, a category index, a list of those, or null."""
    concepts: Outline
    group_column: str | None = None
    """The column that identifies each case's person."""
    groups: dict[str, str] = {}
    """The person of each case that has one, by the case's id."""


def pack_cases(cases: CaseStore, case_indices: IntArray) -> tuple[list[Attribute], list[Cells]]:
    """Return the attributes, without unused categories, and the serializable columns of the cases `case_indices`."""
    attributes = []
    columns = []
    for attribute, column in zip(cases.attributes, cases.values[case_indices].T, strict=True):
        distinct, first_rows, codes = np.unique(column, return_index=True, return_inverse=True)
        cells: Cells = distinct[~np.isnan(distinct)].tolist()
        if attribute.feature.categorical:
            category_lists = [cases.sets.get_category_indices(cell) for cell in distinct[: len(cells)]]
            # The old order would disclose which categories a forgotten case had introduced.
            codes_by_occurrence = (
                code for index in np.argsort(first_rows[: len(category_lists)]) for code in category_lists[index]
            )
            used_codes = list(dict.fromkeys([*range(attribute.declared), *codes_by_occurrence]))
            new_code_by_code = {code: new_code for new_code, code in enumerate(used_codes)}
            cells = []
            for category_list in category_lists:
                new_codes = sorted(new_code_by_code[code] for code in category_list)
                cells.append(tuple(new_codes) if len(new_codes) > 1 else new_codes[0])
            categories = tuple(attribute.feature.categories[code] for code in used_codes)
            attribute = replace(attribute, feature=replace(attribute.feature, categories=categories))
        attributes.append(attribute)
        columns.append(np.fromiter([*cells, None], object)[codes].tolist())
    return attributes, columns


def unpack_cases(record: HierarchyFile) -> Batch:
    """Return the cases of `record` as a batch. Raises ValueError if its fields are inconsistent."""
    case_count = len(record.ids)
    names = [attribute.name for attribute in record.attributes]
    if len(set(map(str, record.ids))) < case_count or record.added < case_count:
        raise ValueError("its ids are not unique, or outnumber the cases added")
    if len(set(names)) < len(names) or record.target not in (None, *names):
        raise ValueError("its attribute names are not unique, or omit the target")
    if len(record.columns) != len(names) or any(len(column) != case_count for column in record.columns):
        raise ValueError("its columns do not have a cell for each case")
    if not is_valid_outline(record.concepts, case_count):
        raise ValueError("its concepts do not form a tree over its cases")
    values = np.zeros((case_count, len(names)))
    sets = CategorySets()
    for attribute_index, (attribute, column) in enumerate(zip(record.attributes, record.columns, strict=True)):
        distinct = [cell for cell in dict.fromkeys(column) if cell is not None]
        category_lists: list[Any] = [cell if isinstance(cell, tuple) else (cell,) for cell in distinct]
        categorical = attribute.feature.categorical
        if not (
            _are_valid_categories(attribute, category_lists) if categorical else _are_valid_numbers(attribute, distinct)
        ):
            raise ValueError(f"{attribute.name!r} contains an invalid value")
        if categorical:
            sets, cells = sets.add_combinations(category_lists)
            column = list(map(dict[object, float](zip(distinct, cells, strict=True)).get, column))
        elif attribute.name == record.target:
            raise ValueError("its target is a number")
        values[:, attribute_index] = np.array(column, np.float64)
    return Batch(values, record.attributes, sets)


def _are_valid_categories(attribute: Attribute, category_lists: list[tuple[Any, ...]]) -> bool:
    count = len(attribute.feature.categories)
    return len(attribute.feature.codes) == count >= attribute.declared >= 0 and all(
        type(code) is int and 0 <= code < count for category_list in category_lists for code in category_list
    )


def _are_valid_numbers(attribute: Attribute, cells: list[Any]) -> bool:
    low, high = _DAY_RANGE if attribute.feature.kind == "date" else (-MAX_MAGNITUDE, MAX_MAGNITUDE)
    within = all(not isinstance(cell, tuple) and low <= cell <= high for cell in cells)
    return within and not attribute.feature.categories


def write_hierarchy(record: HierarchyFile, path: FilePath) -> None:
    data = msgspec.json.encode(record)
    with open_atomic_writer(path) as stream:
        stream.write(data + b"\n")


def read_hierarchy(path: FilePath) -> tuple[HierarchyFile, Batch]:
    record = _JSON_FORMAT.decode(read_bytes(path), HierarchyFile, path)
    with _JSON_FORMAT.report_damage(path):
        return record, unpack_cases(record)
