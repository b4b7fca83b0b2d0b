"""What calamine does not report about a workbook: its date system, and formulas that have no stored value."""

import posixpath
import re
import zipfile
from functools import reduce

from defusedxml.ElementTree import fromstring

_WORKBOOK_PATH = "xl/workbook.xml"
_TRUE_VALUES = ("1", "true")
_XLS_1904_RECORDS = b"\x22\0\2\0\1\0\x0e\0\2\0"
"""A Date1904 record that is set, and the header of the CalcPrecision record that follows it."""
_FORMULA_TAG = re.compile(rb"[<:]f[ >/]")
_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c\b(?P<attributes>[^<>]*+)(?<!/)>\s*+"
    rb"<(?:\w+:)?f\b[^<>]*+>(?:(?<=/>)|[^<]*+</[\w:]++>)\s*+"
    rb"(?:<(?:\w+:)?(?P<value_tag>v|is)\b[^<>]*+>(?P<value>[^<]*+))?"
)
_REFERENCE = re.compile(rb"""\br=["']([A-Z]{1,3})([1-9][0-9]{0,8})""")
_STRING_TYPE = re.compile(rb"""\bt=["'](str|inlineStr)""")


def uses_1904_dates(content: bytes, archive: zipfile.ZipFile | None) -> bool:
    """Return whether serial numbers count from 1904. `archive` is None for an xls file."""
    if archive is None:
        return _XLS_1904_RECORDS in content
    return _is_flag_set(archive, "workbookPr", "date1904")


def find_uncalculated_cells(archive: zipfile.ZipFile, sheet_name: str) -> list[tuple[int, int]]:
    """Return the zero-based (row, column) of each formula that no spreadsheet program has calculated.

    Raises:
        ValueError: If such a cell does not state its reference.
    """
    if _WORKBOOK_PATH not in archive.namelist():
        return []
    sheet_xml = archive.read(_get_sheet_path(archive, sheet_name))
    if not _FORMULA_TAG.search(sheet_xml):
        return []
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet program to calculate on load.
    has_placeholders = _is_flag_set(archive, "calcPr", "fullCalcOnLoad") and all(
        cell["value"] == b"0" for cell in _FORMULA_CELL.finditer(sheet_xml)
    )
    positions = []
    for cell in _FORMULA_CELL.finditer(sheet_xml):
        has_value = cell["value"] or (cell["value_tag"] and _STRING_TYPE.search(cell["attributes"]))
        if has_value and not has_placeholders:
            continue
        reference = _REFERENCE.search(cell["attributes"])
        if not reference:
            raise ValueError("a formula has no stored value")
        positions.append((int(reference[2]) - 1, parse_column_letters(reference[1]) - 1))
    return positions


def parse_column_letters(letters: bytes) -> int:
    """Return the one-based number of a column: 1 for A, 27 for AA."""
    return reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0)


def _is_flag_set(archive: zipfile.ZipFile, tag: str, attribute: str) -> bool:
    if _WORKBOOK_PATH not in archive.namelist():
        return False
    element = fromstring(archive.read(_WORKBOOK_PATH)).find(f"{{*}}{tag}")
    return element is not None and element.get(attribute) in _TRUE_VALUES


def _get_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = fromstring(archive.read(_WORKBOOK_PATH)).iterfind(".//{*}sheet")
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[sheet_name]
    relationship_id = {name.rpartition("}")[2]: value for name, value in attributes.items()}["id"]
    relationships = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in relationships}[relationship_id]
    path = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
    return {name.lower(): name for name in archive.namelist()}[path.lower()]  # Part names ignore letter case.
