"""Parser for Weka's ARFF format, dense or sparse."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...rules.common.errors import ConjoinError, suggest_name
from ...rules.features import Label
from ...rules.runtime.categories import MISSING_TEXTS
from .declared_dates import compile_date_format
from .limits import check_cells, check_width
from .normalization import as_label, normalize_value
from .source import CellBatch, Declaration, FormatHints, TableSource

START = re.compile(rb"(\s*+%[^\r\n]*+)*+\s*@relation\b", re.IGNORECASE)

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_VALUE = rf"""(?:{_QUOTED}|[^\s,{{}}'"%][^,{{}}%\t]*+)"""
"""Weka ends an unquoted value at a space, but other programs write such values between commas."""
_TOKEN = rf"""(?:{_QUOTED}|[^\s,{{}}'"%][^\s,{{}}%]*+)"""
_TOKENS = re.compile(rf"(?:[\s,]*+{_TOKEN})*+")
_SPARSE_ENTRY = re.compile(rf"[\s,]*+([0-9]{{1,9}})\s++({_TOKEN}(?=\s++[0-9]++\s++[^,}}])|{_VALUE})")
_WEIGHT = re.compile(r"[\s,]\{\s*[0-9.]+\s*\}\s*(%.*)?$")
_ATTRIBUTE = re.compile(r"""@attribute\s+('(?:[^'\\]|\\.)*+'|"[^"]*+"|[^\s{]++)\s*(.+)""", re.IGNORECASE)
_CELL = re.compile(rf"\s*({_VALUE}?) *(?:[,\t]|$|(?=[%}}]))")
_SPECIAL_CHARACTER = re.compile(r"""['"%}\t]""")
_NUMERIC_TYPES = ("numeric", "real", "integer")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_CELLS_PER_BATCH = 500_000


class _Attribute(NamedTuple):
    name: str
    declaration: Declaration
    categories: tuple[str, ...] = ()


def open_arff(blocks: Iterator[bytes], file_name: str) -> TableSource:
    """Parse the @attribute lines in the UTF-8 `blocks`, and return a source that parses the data rows lazily."""
    head = next(blocks)
    raw_lines = (line for block in chain([head], blocks) for line in block.splitlines())
    numbered_lines = enumerate((line.decode().strip() for line in raw_lines), 1)
    lines = ((line_number, line) for line_number, line in numbered_lines if line and not line.startswith("%"))
    attributes = []
    for line_number, line in islice(lines, 1, None):
        if line.lower().startswith("@data"):
            break
        attributes.append(_parse_attribute(line, f"{file_name}, row {line_number}"))
        check_width(len(attributes), file_name)
    if not attributes:
        raise ConjoinError(f"{file_name}: it declares no columns. Add an @attribute line for each.")
    check_cells((head.count(b"\n") - len(attributes)) * len(attributes), file_name)  # A sparse row may be just {}.
    names = [attribute.name for attribute in attributes]
    declarations = {index: attribute.declaration for index, attribute in enumerate(attributes)}
    return TableSource(names, _iter_batches(lines, attributes, file_name), FormatHints("."), declarations=declarations)


def _parse_attribute(line: str, location: str) -> _Attribute:
    """Parse one @attribute `line`. `location` is the prefix of error messages."""
    match = _ATTRIBUTE.match(line)
    name = _remove_quotes(match[1]) if match else ""
    type_text = match[2] if match else ""
    if type_text.startswith("{"):
        values = _split_on_commas(type_text[1:])
        if values is None or len(values) == 1:
            values = _split_on_whitespace(type_text[1:])
        if values is None:
            raise _make_quoting_error(line, location)
        categories = tuple(_remove_quotes(value) for value in values if value.strip())
        labels = set(map(as_label, categories))
        is_textual = len(labels) < len(set(categories)) or any(isinstance(label, str) for label in labels)
        return _Attribute(name, Declaration("category", verbatim=True, textual=is_textual), categories)
    if type_text.lower().startswith(_NUMERIC_TYPES):
        return _Attribute(name, Declaration("number"))
    if type_text.lower().startswith("date"):
        date_format = re.match(rf"\s*({_VALUE})", type_text[len("date") :])
        if not date_format:
            return _Attribute(name, Declaration("date"))
        if date_pattern := compile_date_format(_remove_quotes(date_format[1])):
            return _Attribute(name, Declaration("date", date_pattern=date_pattern))
    if type_text.lower().startswith(("string", "date")):  # A date format without a year is a time of day.
        return _Attribute(name, Declaration("category", verbatim=True, textual=True))
    raise ConjoinError(f"{location}: {line[:60]!r} is not an @attribute of type numeric, string, date or {{a, b}}.")


def _iter_batches(
    lines: Iterator[tuple[int, str]], attributes: list[_Attribute], file_name: str
) -> Iterator[CellBatch]:
    """Yield batches of cells from `lines`, which are pairs of a line number and a data row."""
    defaults: list[str | None] = [attribute.categories[0] if attribute.categories else "0" for attribute in attributes]
    while batch := list(islice(lines, _CELLS_PER_BATCH // len(attributes))):
        rows = [_parse_row(line, defaults, f"{file_name}, row {line_number}") for line_number, line in batch]
        row_numbers = [line_number for line_number, _ in batch]
        columns = [
            pa.array(_match_declared_values(cells, attribute, row_numbers, file_name), pa.string())
            for attribute, cells in zip(attributes, zip(*rows, strict=True), strict=True)
        ]
        yield CellBatch(columns, np.array(row_numbers))


def _match_declared_values(
    cells: Sequence[str | None], attribute: _Attribute, row_numbers: list[int], file_name: str
) -> Sequence[str | None]:
    """Return the `cells` of a nominal attribute in their declared spelling, and raise for an undeclared value."""
    if not attribute.categories or not (undeclared := set(cells) - {None, *attribute.categories}):
        return cells
    candidates: dict[Label, list[str]] = {}
    for category in attribute.categories:
        candidates.setdefault(normalize_value(category), []).append(category)
    matched = list(cells)
    for index, cell in enumerate(cells):
        if cell is None or cell not in undeclared:
            continue
        spellings = candidates.get(normalize_value(cell), [])
        if len(spellings) != 1 and cell not in MISSING_TEXTS:
            raise ConjoinError(
                f"{file_name}, row {row_numbers[index]}, column {attribute.name!r}: {cell[:80]!r} is not among the "
                f"values that its @attribute line declares. {suggest_name(cell, attribute.categories)}"
            )
        matched[index] = spellings[0] if len(spellings) == 1 else None
    return matched


def _parse_row(line: str, defaults: list[str | None], location: str) -> list[str | None]:
    """Return the cells of the data row `line`. `defaults` has each attribute's value if a sparse row omits it."""
    if "{" in line and (weight := _WEIGHT.search(line)) and _ends_outside_comment(line[: weight.start()]):
        raise ConjoinError(f"{location}: the row has a weight, which is not read. Make the weights a column.")
    if line.startswith("{"):
        return _parse_sparse_row(line, defaults, location)
    values = _split_on_commas(line)
    if values and len(values) == len(defaults) + 1 and not values[-1]:
        values.pop()
    if values is None or len(values) != len(defaults):
        tokens = _split_on_whitespace(line)
        if values is None or len(values) == 1 or (tokens and len(tokens) == len(defaults) and all(values)):
            values = tokens or values
    if values is None:
        raise _make_quoting_error(line, location)
    if len(values) != len(defaults):
        raise ConjoinError(f"{location}: it has {len(values)} cells for {len(defaults)} attributes. Correct the row.")
    return list(map(_parse_value, values))


def _parse_sparse_row(line: str, defaults: list[str | None], location: str) -> list[str | None]:
    """Return a copy of `defaults` with the entries of `line`, which has the form "{index value, ...}"."""
    cells = defaults.copy()
    offset = 1
    while entry := _SPARSE_ENTRY.match(line, offset):
        if int(entry[1]) >= len(cells):
            raise ConjoinError(f"{location}: there is no attribute {entry[1]}. They count from 0.")
        cells[int(entry[1])] = _parse_value(entry[2])
        offset = entry.end()
    if not re.fullmatch(r"[\s,]*\}[\s,]*(%.*)?", line[offset:]):
        raise ConjoinError(f"{location}: expected an index and a value, or }}, at {line[offset:][:60]!r}. Correct it.")
    return cells


def _ends_outside_comment(prefix: str) -> bool:
    return re.fullmatch(rf"""(?:{_QUOTED}|[^%'"])*+""", prefix) is not None


def _split_on_commas(line: str) -> list[str] | None:
    """Return the values of `line` with their quotes, or None if a quote or brace is misplaced."""
    if not _SPECIAL_CHARACTER.search(line):
        return line.split(",")
    values = []
    offset = 0
    while match := _CELL.match(line, offset):
        values.append(match[1])
        offset = match.end()
        if not match[0].endswith((",", "\t")):
            return values
    return None


def _split_on_whitespace(line: str) -> list[str] | None:
    """As `_split_on_commas`, but spaces separate values too, as in Weka."""
    match = _TOKENS.match(line)
    if not match or line[match.end() :].lstrip(" \t,")[:1] not in ("", "%", "}"):
        return None
    return re.findall(_TOKEN, match[0])


def _make_quoting_error(line: str, location: str) -> ConjoinError:
    return ConjoinError(f"{location}: a quote or brace is out of place in {line[:60]!r}. Correct it.")


def _parse_value(value: str) -> str | None:
    """Return `value` without quotes, or None if it is empty or an unquoted question mark."""
    value = value.strip()
    return None if value in ("", "?") else _remove_quotes(value)


def _remove_quotes(token: str) -> str:
    """Return `token` without its quotes, and with backslash escapes resolved."""
    if not token.startswith(("'", '"')):
        return token.strip()
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
