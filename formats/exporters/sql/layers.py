"""Named intermediate results, and the SELECT that computes each of them once per row."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from .dialects import Dialect

TABLE_ALIAS = "_cj_table"
_ALL_COLUMNS = f"{TABLE_ALIAS}.*"
_ROW_STRUCT = "_cj_row"
_COLUMN_NAME = re.compile(r"\b_cj[0-9]\w*")


class _Column(NamedTuple):
    expression: str
    dependencies: frozenset[str]
    layer: int


class OutputColumn(NamedTuple):
    """A result column. Its `expression` contains users' text, so its `dependencies` cannot be parsed from it."""

    expression: str
    dependencies: frozenset[str]


def find_column_names(expression: str) -> frozenset[str]:
    """Return the names of the intermediate results in `expression`."""
    return frozenset(_COLUMN_NAME.findall(expression))


class Layers:
    """Intermediate results, each in a later layer of the query than those that it reads."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._columns: dict[str, _Column] = {}

    def add_input(self, expression: str, name_hint: str) -> str:
        """Add an `expression` that reads only the table, and return its column name."""
        return self._register_column(_Column(expression, frozenset(), 0), name_hint)

    def add_column(self, expression: str, name_hint: str, not_before: str = "") -> str:
        """Add `expression` and return its column name. Its layer is at least that of each column in `not_before`."""
        if expression in self._columns:
            return expression
        dependencies = find_column_names(expression)
        min_layers = [self._columns[name].layer + 1 for name in dependencies]
        min_layers += [self._columns[name].layer for name in find_column_names(not_before)]
        return self._register_column(_Column(expression, dependencies, max([1, *min_layers])), name_hint)

    def build_select(self, table: str, outputs: Mapping[str, OutputColumn], hide_intermediates: bool = True) -> str:
        """Return a query for the columns of `table` and `outputs`, which are keyed by quoted name."""
        source = f"{table} AS {TABLE_ALIAS}"
        name_table, name_check = _build_collision_check(outputs)
        if self._dialect.shape == "scalars":
            scalars = [f"{self._build_row_subquery({name: output})} AS {name}" for name, output in outputs.items()]
            return f"SELECT {_join_items(_ALL_COLUMNS, *scalars)}\nFROM {source}, {name_table}\n{name_check}"
        source = f"(SELECT {_ALL_COLUMNS} FROM {source}, {name_table}\n{name_check}) AS {TABLE_ALIAS}"
        if self._dialect.shape == "lateral":
            subquery = self._build_row_subquery(outputs)
            return f"SELECT {_ALL_COLUMNS}, _cj_results.*\nFROM {source}, LATERAL {subquery} AS _cj_results"
        layers = self._collect_layers(outputs)
        # What each layer, and then the final SELECT, passes on from its source.
        forwarded = [_ALL_COLUMNS] * (len(layers) + 1)
        if self._dialect.name == "spark":  # It has had EXCEPT only since version 4.
            forwarded[0] = f"struct({_ALL_COLUMNS}) AS {_ROW_STRUCT}"
            forwarded[-1] = f"{_ROW_STRUCT}.*"
        elif hide_intermediates:
            for index, names in enumerate(self._find_last_reads(layers, outputs)):
                if names:
                    forwarded[index] = f"* EXCLUDE ({', '.join(names)})"
        for layer, star in zip(layers, forwarded[:-1], strict=True):
            source = f"(SELECT {_join_items(star, *self._format_definitions(layer))}\nFROM {source}) AS {TABLE_ALIAS}"
        return f"SELECT {_join_items(forwarded[-1], *_format_outputs(outputs))}\nFROM {source}"

    def _find_last_reads(self, layers: list[list[str]], outputs: Mapping[str, OutputColumn]) -> list[list[str]]:
        """Return, for each of `layers` and then for `outputs`, the columns that it is the last to read."""
        reads = [_collect_dependencies(self._columns[name] for name in layer) for layer in layers]
        reads.append(_collect_dependencies(outputs.values()))
        last_reader = {name: index for index, names in enumerate(reads) for name in names}
        return [sorted(name for name in names if last_reader[name] == index) for index, names in enumerate(reads)]

    def _build_row_subquery(self, outputs: Mapping[str, OutputColumn]) -> str:
        """Return a correlated subquery for `outputs`, for dialects that cannot exclude columns from a star."""
        required = _collect_dependencies(outputs.values())
        select_lists = []
        for layer in reversed(self._collect_layers(outputs)):
            forwarded = required.difference(layer)
            select_lists.append([*sorted(forwarded), *self._format_definitions(layer)])
            required = forwarded | _collect_dependencies(self._columns[name] for name in layer)
        common_tables = []
        from_clause = ""
        for index, items in enumerate(reversed(select_lists)):
            # Without the OFFSET, the engine would inline each expression wherever it is read.
            common_tables.append(f"_cj_layer{index} AS (SELECT {_join_items(*items)}{from_clause} LIMIT 1 OFFSET 0)")
            from_clause = f"\n  FROM _cj_layer{index}"
        return f"(WITH {_join_items(*common_tables)}\n  SELECT {_join_items(*_format_outputs(outputs))}{from_clause})"

    def _register_column(self, column: _Column, name_hint: str) -> str:
        suffix = re.sub("[^a-z0-9]+", "_", name_hint.lower())[:20]
        name = f"_cj{len(self._columns)}_{suffix}"
        self._columns[name] = column
        return name

    def _collect_layers(self, outputs: Mapping[str, OutputColumn]) -> list[list[str]]:
        """Return the names of the columns that `outputs` require, grouped by layer."""
        required = _collect_dependencies(outputs.values())
        names_by_layer = defaultdict[int, list[str]](list)
        for name, column in reversed(self._columns.items()):
            if name in required:
                required |= column.dependencies
                names_by_layer[column.layer].append(name)
        return [names_by_layer[layer][::-1] for layer in sorted(names_by_layer)]

    def _format_definitions(self, names: list[str]) -> list[str]:
        return [f"{self._columns[name].expression} AS {name}" for name in names]


def _build_collision_check(names: Collection[str]) -> tuple[str, str]:
    """Return a FROM item and a WHERE clause that make a query fail to compile if its table has one of `names`.

    The table's columns are unknown here, and most engines would silently resolve a duplicate name to the table's
    column. The clause is always true, but its references are then ambiguous, by the engine's own rules for names.
    """
    columns = ", ".join(f"0 AS {name}" for name in names)
    comment = "/* An ambiguous column here means that the table already has it. Export again with --prefix. */"
    return f"(SELECT {columns}) AS _cj_export_with_a_prefix", f"WHERE {comment} 0 IN ({', '.join(names)}, 0)"


def _collect_dependencies(columns: Iterable[_Column | OutputColumn]) -> set[str]:
    return set().union(*(column.dependencies for column in columns))


def _format_outputs(outputs: Mapping[str, OutputColumn]) -> list[str]:
    return [f"{output.expression} AS {name}" for name, output in outputs.items()]


def _join_items(*items: str) -> str:
    return ",\n  ".join(items)
