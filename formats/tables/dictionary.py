"""The data dictionary: the column names, types and codes that a study's sites share."""

import datetime
import re
import tomllib
from collections.abc import Collection
from functools import cached_property
from typing import Any, Literal, Self, get_args

import msgspec
from msgspec.structs import replace

from ...rules.bands import Band, describe_invalid_bands
from ...rules.common.errors import ConjoinError, suggest_name
from ...rules.common.files import FilePath, read_text
from ...rules.common.record import Record
from ...rules.features import EPOCH, Feature, Label
from ...rules.labels import normalize_name
from .limits import MAX_DICTIONARY_BYTES
from .normalization import as_label, normalize_value

ColumnType = Literal["real", "integer", "date", "category", "ordered", "id", "ignore"]

VERSION = 1
_TYPES = get_args(ColumnType)
_FRAME_ATTRIBUTE = "conjoin.dictionary"


class Column(Record, frozen=True):
    aliases: tuple[str, ...] = ()
    type: ColumnType | None = None
    range: tuple[float | datetime.date, float | datetime.date] | None = None
    unit: str | None = None
    display: str | None = None
    categories: tuple[Label, ...] = ()
    cuts: tuple[float, ...] = ()
    """The lowest number of each of `categories` but the first. They make the categories bands of a measurement."""
    missing: tuple[Label, ...] = ()
    recode: dict[str, Label] = {}
    names: dict[str, str] = {}
    groups: dict[str, tuple[Label, ...]] = {}
    split: bool = False
    """Whether the column contains sequences, which become the features NAME1, NAME2 and so on."""

    @property
    def ignored(self) -> bool:
        return self.type in ("id", "ignore")

    def build_bands(self) -> tuple[Band, ...]:
        """Return a band for each of `categories`, with `range` as the outer bounds. Empty without `cuts`."""
        if not self.cuts:
            return ()
        low, high = map(_encode_bound, self.range) if self.range else (None, None)
        return tuple(map(Band, map(str, self.categories), (low, *self.cuts), (*self.cuts, high), strict=True))


_EMPTY_COLUMN = Column()


class Layout(Record, frozen=True):
    """Reading options for what cannot always be inferred from a file."""

    header: tuple[str, ...] = ()
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    required: tuple[str, ...] = ()
    """Columns that must be present."""


class Dictionary(Record, frozen=True, dict=True):
    version: int = VERSION
    missing: tuple[Label, ...] = ()
    """Codes that mean missing in every column."""
    file: Layout = Layout()
    columns: dict[str, Column] = {}

    def get_canonical_name(self, spelling: str) -> str:
        """Return the name of the entry that `spelling` matches, or `spelling` itself if there is none."""
        if not self.columns or spelling in self.columns:
            return spelling
        return self._name_by_alias.get(spelling) or self._name_by_key.get(normalize_name(spelling), spelling)

    def get_column(self, name: str) -> Column:
        """Return the entry for `name`, or an empty one. The positions of a split column inherit that column's entry."""
        if (canonical_name := self.get_canonical_name(name)) in self.columns:
            return self.columns[canonical_name]
        for stem, entry in self.columns.items():
            if entry.split and (position := re.fullmatch(re.escape(stem) + "([0-9]+)", name)):
                return replace(
                    entry,
                    split=False,
                    type=entry.type or "category",
                    aliases=tuple(alias + position[1] for alias in entry.aliases),
                    display=entry.display and f"{entry.display} {position[1]}",
                )
        return _EMPTY_COLUMN

    def annotate_feature(self, feature: Feature) -> Feature:
        """Return `feature` with the declarations of its entry applied.

        Declared categories come first, in their order.
        """
        entry = self.get_column(feature.name)
        kind = feature.kind if entry.type in (None, "id", "ignore") else entry.type
        if entry.categories and kind != "ordered":
            kind = "category"
        low, high = map(_encode_bound, entry.range) if entry.range else (feature.low, feature.high)
        if entry.cuts:
            kind = "ordered"
            low = high = None
        categories = tuple(dict.fromkeys((*entry.categories, *feature.categories)))
        category_by_key = {normalize_value(category): category for category in categories}

        def match_category(value: Label) -> Label:
            return value if value in categories else category_by_key.get(normalize_value(value), value)

        recode = dict(feature.recode)
        recode.update((as_label(old), match_category(new)) for old, new in entry.recode.items())
        value_names = tuple((match_category(as_label(value)), name) for value, name in entry.names.items())
        groups = tuple((name, tuple(map(match_category, values))) for name, values in entry.groups.items())
        return replace(
            feature,
            kind=kind,
            categories=categories if kind in ("category", "ordered") else (),
            low=low,
            high=high,
            display=entry.display or feature.display,
            unit=entry.unit or feature.unit,
            aliases=tuple(dict.fromkeys((*feature.aliases, *entry.aliases))),
            missing_codes=tuple(dict.fromkeys((*feature.missing_codes, *entry.missing, *self.missing))),
            recode=tuple(recode.items()),
            bands=entry.build_bands() or feature.bands,
            value_names=value_names or feature.value_names,
            groups=groups or feature.groups,
        )

    def with_column_fields(self, *names: str, **fields: Any) -> Self:
        """Return a copy in which the entry of each of `names` has the values of `fields`."""
        updated_columns = {self.get_canonical_name(name): replace(self.get_column(name), **fields) for name in names}
        return replace(self, columns=self.columns | updated_columns)

    def with_options(self, split: Collection[str] = (), **layout: Any) -> Self:
        """Return a copy with the `split` columns marked as sequences, and the non-empty `layout` fields set."""
        overrides = {field: tuple(value) if field == "header" else value for field, value in layout.items() if value}
        split = (split,) if isinstance(split, str) else split
        updated = replace(self, file=replace(self.file, required=(*self.file.required, *split), **overrides))
        return updated.with_column_fields(*split, split=True)

    def attach_to_frame(self, frame: Any) -> None:
        """Store this dictionary in `frame.attrs`, from which `get_frame_dictionary` reads it."""
        # As text, because pandas copies `attrs` at every step, and writes them into Parquet files as JSON.
        frame.attrs[_FRAME_ATTRIBUTE] = msgspec.json.encode(self).decode()

    @cached_property
    def _name_by_key(self) -> dict[str, str]:
        names = {}
        for name, entry in self.columns.items():
            names.update(dict.fromkeys(map(normalize_name, (name, *entry.aliases)), name))
        return names

    @cached_property
    def _name_by_alias(self) -> dict[str, str]:
        return {alias: name for name, entry in self.columns.items() for alias in entry.aliases}


DictionaryLike = Dictionary | FilePath | dict[str, Any] | None


def read_dictionary(source: DictionaryLike) -> Dictionary:
    """Return the dictionary in `source`: a TOML file, or a dict of the same structure.

    None gives an empty dictionary.
    """
    if source is None or isinstance(source, Dictionary):
        return source or Dictionary()
    try:
        document = source if isinstance(source, dict) else tomllib.loads(read_text(source, MAX_DICTIONARY_BYTES))
        dictionary = _parse_document(document)
        _check_names(dictionary)
        for name, entry in dictionary.columns.items():
            _check_column(name, entry, dictionary.missing)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConjoinError(f"{source}: this is not TOML: {error}. Correct the syntax there.") from None
    except _InvalidDictionaryError as error:
        raise ConjoinError(f"{'The dictionary' if isinstance(source, dict) else source}: {error}") from None
    return dictionary


def get_frame_dictionary(rows: object, overrides: DictionaryLike = None) -> Dictionary:
    """Return the dictionary that `read_table` attached to `rows`, with the entries of `overrides` taking precedence."""
    dictionary = read_dictionary(overrides)
    encoded = getattr(rows, "attrs", {}).get(_FRAME_ATTRIBUTE)
    if encoded is None:
        return dictionary
    attached = msgspec.json.decode(encoded, type=Dictionary)
    inherited_columns = {
        name: entry for name, entry in attached.columns.items() if dictionary.get_column(name) == _EMPTY_COLUMN
    }
    return replace(
        dictionary, missing=dictionary.missing or attached.missing, columns=inherited_columns | dictionary.columns
    )


class _InvalidDictionaryError(Exception):
    """A validation error, to which `read_dictionary` adds the file name."""


def _parse_document(document: dict[str, Any]) -> Dictionary:
    """Convert the TOML `document`. Sections are validated separately first, so that errors name their section."""
    if isinstance(version := document.get("version"), int) and version != VERSION:
        raise _InvalidDictionaryError(f"it has version {version}, and this Conjoin reads {VERSION}. Upgrade Conjoin.")
    columns = document.get("columns")
    if isinstance(columns, dict):
        columns = {name: _normalize_entry_type(entry) for name, entry in columns.items()}
        for name, entry in columns.items():
            _parse_section(entry, Column, f"[columns.{name}]")
        document = document | {"columns": columns}
    _parse_section(document.get("file", {}), Layout, "[file]")
    return _parse_section(document, Dictionary, "the top level")


def _normalize_entry_type(entry: Any) -> Any:
    written = entry.get("type") if isinstance(entry, dict) else None
    return entry | {"type": written.strip().lower()} if isinstance(written, str) else entry


def _parse_section(section: Any, record_type: type[Record], location: str) -> Any:
    """Convert `section` to a `record_type`. `location` is the prefix of error messages."""
    if record_type is Column and isinstance(section, dict) and section.get("type") not in (None, *_TYPES):
        raise _InvalidDictionaryError(
            f"{location}: there is no type {section['type']!r}. Choose from {', '.join(_TYPES)}."
        )
    for key in section if isinstance(section, dict) else ():
        if key not in record_type.__struct_fields__:
            raise _InvalidDictionaryError(
                f"{location} has the unknown key {key!r}. {suggest_name(key, record_type.__struct_fields__)}"
            )
    try:
        return msgspec.convert(msgspec.to_builtins(section, str_keys=True), record_type)
    except (msgspec.ValidationError, TypeError) as error:
        raise _InvalidDictionaryError(f"{location}: {str(error).replace('$.', '')}. Correct that entry.") from None


def _check_names(dictionary: Dictionary) -> None:
    """Raise if an alias belongs to two columns of `dictionary`."""
    name_by_alias: dict[str, str] = {}
    for name, entry in dictionary.columns.items():
        for alias in entry.aliases:
            existing_name = alias if alias in dictionary.columns else name_by_alias.setdefault(alias.casefold(), name)
            if existing_name != name:
                raise _InvalidDictionaryError(
                    f"{alias!r} names both {existing_name!r} and {name!r}. Keep it for one of them."
                )


def _check_column(name: str, entry: Column, missing: tuple[Label, ...]) -> None:
    """Raise if `entry` is inconsistent. `missing` lists the missing codes that apply to all columns."""
    location = f"[columns.{name}]"
    if entry.cuts:
        _check_bands(location, entry)
    if entry.type == "ordered" and not entry.categories:
        raise _InvalidDictionaryError(
            f"{location} is ordered but gives no order. Add categories = [...], lowest first."
        )
    if entry.categories and entry.type in ("real", "integer", "date"):
        raise _InvalidDictionaryError(
            f"{location} lists categories, but its type is {entry.type}. Remove one of the two."
        )
    if entry.range and not entry.cuts and (entry.categories or entry.type == "category"):
        raise _InvalidDictionaryError(f"{location} is a category, so it has no range. Remove the range.")
    if entry.range and not _encode_bound(entry.range[0]) <= _encode_bound(entry.range[1]):
        raise _InvalidDictionaryError(f"{location} has a range that ends before it starts. Write [lowest, highest].")
    if len(set(entry.categories)) < len(entry.categories):
        raise _InvalidDictionaryError(f"{location} lists a category twice. List each once.")
    missing_keys = set(map(normalize_value, (*entry.missing, *missing)))
    recoded = {normalize_value(old): new for old, new in entry.recode.items()}
    for old, new in entry.recode.items():
        if normalize_value(new) in missing_keys or recoded.get(normalize_value(new), new) != new:
            raise _InvalidDictionaryError(
                f"{location} recodes {old} as {new!r}, which is itself recoded or missing, so a table that was read "
                f"twice would change twice. Recode to values that the files don't use, such as words."
            )
    category_keys = set(map(normalize_value, entry.categories))
    grouped_values = [value for group in entry.groups.values() for value in group]
    for value in (*entry.recode.values(), *entry.names, *grouped_values):
        if category_keys and normalize_value(value) not in category_keys:
            raise _InvalidDictionaryError(
                f"{location} uses {value!r}, which is not in its categories. {suggest_name(value, category_keys)}"
            )


def _check_bands(location: str, entry: Column) -> None:
    """Raise unless the `cuts` of `entry` divide a number into its categories."""
    if entry.type not in (None, "ordered"):
        raise _InvalidDictionaryError(
            f"{location} has cuts, so its type is ordered, not {entry.type}. Remove the type."
        )
    if len(entry.categories) != len(entry.cuts) + 1:
        raise _InvalidDictionaryError(
            f"{location}: cuts = {list(entry.cuts)} makes {len(entry.cuts) + 1} bands, but categories has "
            f"{len(entry.categories)}. List a label for each band, and the lowest number of each band but the first."
        )
    reason = describe_invalid_bands(entry.build_bands())
    if reason or not all(isinstance(label, str) and label for label in entry.categories):
        raise _InvalidDictionaryError(
            f'{location}: {reason or "a band label is not text"}. Use labels such as "10-14", and increasing cuts '
            "inside the range."
        )


def _encode_bound(bound: float | datetime.date) -> float:
    return float((bound - EPOCH).days if isinstance(bound, datetime.date) else bound)
