"""Reader for spreadsheets: xlsx, xls and ods."""

import fnmatch
import io
import re
import zipfile
from collections.abc import Collection, Container, Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from ...rules.common.errors import ConjoinError, suggest_name
from ...rules.labels import normalize_name
from .cells import UNCALCULATED
from .header import HEAD_ROWS, find_header, infer_format_hints
from .limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from .normalization import to_int_if_integral
from .source import CellBatch, Declaration, TableSource
from .workbook_xml import find_uncalculated_cells, parse_column_letters, uses_1904_dates

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The zero-based (row, column) of the first and the last cell."""

_DIMENSION_TAG = re.compile(rb'<dimension ref="[A-Z0-9]+:([A-Z]{1,3})([0-9]{1,9})"')
_NONEMPTY_CELL_TAG = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,9})"[^<>/]*+><[fvi]')


def open_sheet(
    content: bytes, file_name: str, sheet: str | None, column_names: Collection[str], expected_names: Collection[str]
) -> TableSource:
    """Return a source for `sheet` of the workbook `content`, by default the first that contains a table."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive:
            _check_size(archive, file_name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name, *other_sheets = _find_sheet_names(workbook, sheet, file_name)
        rows, merged_ranges = _read_sheet(workbook, name, archive)
        if archive:
            _mark_uncalculated_cells(rows, find_uncalculated_cells(archive, name), file_name)
        dates_from_1904 = uses_1904_dates(content, archive)
    except ConjoinError:
        raise
    except (CalamineError, zipfile.BadZipFile, RuntimeError, ParseError, LookupError, ValueError) as error:
        raise ConjoinError(
            f"{file_name}: cannot be read as a spreadsheet ({error}). Save it again, or as CSV."
        ) from None
    # A title that is merged across the table must stay one cell, so ranges are filled sideways only below the header.
    for (top, left), (bottom, _) in merged_ranges:
        _fill_range(rows, ((top, left), (bottom, left)), range(left, left + 1))
    header = find_header(
        [list(map(_format_cell, row)) for row in rows[:HEAD_ROWS]], column_names, expected_names, file_name
    )
    named_columns = {index for index, column_name in enumerate(header.names) if column_name}
    for merged_range in merged_ranges:
        if merged_range[0][0] >= header.body_start:
            _fill_range(rows, merged_range, named_columns)
    body = rows[header.body_start :]
    columns = []
    declarations = {}
    for index, cells in enumerate(zip(*body, strict=True)):
        columns.append(_build_array(cells))
        if pa.types.is_string(columns[-1].type):
            stored_numbers = frozenset(_format_cell(cell) for cell in cells if type(cell) is float)
            declarations[index] = Declaration(stored_numbers=stored_numbers)
    batches = iter([CellBatch(columns, np.arange(header.body_start, len(rows)) + 1)] if body else [])
    hints = infer_format_hints([[cell for cell in row if isinstance(cell, str)] for row in body[:HEAD_ROWS]])
    hints = hints._replace(dates_from_1904=dates_from_1904)
    notes = [f"Read the sheet {name!r}. For another, such as {other_sheets[0]!r}, say --sheet."] if other_sheets else []
    return TableSource(
        header.names, batches, hints, header.has_names, text_rows=True, declarations=declarations, notes=notes
    )


def _read_sheet(
    workbook: CalamineWorkbook, name: str, archive: zipfile.ZipFile | None
) -> tuple[list[list[Any]], list[CellRange]]:
    """Return the rows of the sheet `name`, and its merged ranges."""
    is_ods = archive is not None and "content.xml" in archive.namelist()
    if archive and is_ods and re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
        raise ValueError("cells merged over several rows are read from xlsx and xls, but not from ods")
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return rows, [] if is_ods else sheet.merged_cell_ranges


def _fill_range(rows: list[list[Any]], cell_range: CellRange, column_indices: Container[int]) -> None:
    """Copy the first cell of `cell_range` to its other cells in `column_indices`."""
    (top, left), (bottom, right) = cell_range
    if top >= len(rows) or left >= len(rows[top]):
        return
    for index in range(left, min(right + 1, len(rows[top]))):
        if index in column_indices:
            for row in rows[top : bottom + 1]:
                row[index] = rows[top][left]


def _mark_uncalculated_cells(rows: list[list[Any]], positions: list[tuple[int, int]], file_name: str) -> None:
    """Write `UNCALCULATED` at each (row, column), which is an error only in a column that is used."""
    if not positions:
        return
    height = max(len(rows), 1 + max(row_index for row_index, _ in positions))
    width = max(len(rows[0]) if rows else 0, 1 + max(column_index for _, column_index in positions))
    _check_area(height * width, file_name)
    rows += ([] for _ in range(height - len(rows)))
    for row in rows:
        row += [""] * (width - len(row))
    for row_index, column_index in positions:
        rows[row_index][column_index] = UNCALCULATED


def _check_size(archive: zipfile.ZipFile, file_name: str) -> None:
    """Raise ConjoinError if `archive` is too large. Calamine allocates each sheet densely, and aborts if that fails."""
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise ConjoinError(f"{file_name}: it unpacks to over {MAX_WORKBOOK_BYTES:,} bytes, the limit. Save it as CSV.")
    for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
        with archive.open(name) as sheet:
            dimension = _DIMENSION_TAG.findall(sheet.read(4096))
        if dimension and _compute_area(dimension) <= MAX_SHEET_CELLS:
            continue
        # Cells that have only a format count towards what is declared.
        _check_area(
            _compute_area(match.groups() for match in _NONEMPTY_CELL_TAG.finditer(archive.read(name))), file_name
        )


def _check_area(cell_count: int, file_name: str) -> None:
    if cell_count > MAX_SHEET_CELLS:
        raise ConjoinError(
            f"{file_name}: a sheet spans over {MAX_SHEET_CELLS:,} cells, the limit. "
            "Delete any stray cell far from the table, or save it as CSV."
        )


def _compute_area(references: Iterable[tuple[bytes, ...]]) -> int:
    """Return the cell count of the range from A1 that includes all `references`, as (column letters, row) pairs."""
    height = 0
    last_column = b""
    for letters, row in references:
        height = max(height, int(row))
        last_column = max(last_column, letters.rjust(3))
    return height * parse_column_letters(last_column.strip())


def _find_sheet_names(workbook: CalamineWorkbook, requested_name: str | None, file_name: str) -> list[str]:
    """Return the sheet that matches `requested_name` or, if that is None, the visible sheets that contain a table."""
    if requested_name is not None:
        if matches := [name for name in workbook.sheet_names if normalize_name(name) == normalize_name(requested_name)]:
            return [requested_name] if requested_name in matches else matches[:1]
        raise ConjoinError(
            f"{file_name}: there is no sheet {requested_name!r}. {suggest_name(requested_name, workbook.sheet_names)}"
        )
    visible_names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if len(visible_names) > 1:
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in visible_names)
        visible_names = [sheet.name for sheet in sheets if sheet.height > 1 and sheet.width > 1] or visible_names
    if not visible_names:
        raise ConjoinError(f"{file_name}: no sheet is visible. Name one with --sheet.")
    return visible_names


def _build_array(cells: Sequence[Any]) -> pa.Array:
    """Return `cells` as a float array if all are numbers or empty, or else as a string array."""
    if {type(cell) for cell in cells if cell != ""} <= {int, float}:
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    return pa.array(map(_format_cell, cells), pa.string())


def _format_cell(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(to_int_if_integral(cell) if isinstance(cell, float) else cell)
