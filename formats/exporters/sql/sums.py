"""Compile trees, and sums of trees and other values, in the source model's order and precision."""

from collections.abc import Mapping, Sequence
from itertools import batched, groupby

import numpy as np
from numpy.typing import NDArray

from ....rules.common.arrays import FloatArray
from ....rules.ir.instructions import RuleListOp, SumOp, TreeOp
from . import array_loops
from .array_descent import ArrayDescentBuilder
from .case_expressions import CaseBuilder
from .dialects import Dialect
from .layers import Layers

type Tree = TreeOp | RuleListOp
type LeafTable = NDArray[np.floating]

MAX_TERMS_PER_EXPRESSION = 50
"""A longer sum continues in the next layer, in the same order."""
_MAX_TERMS_WITHOUT_FOLD = 16
_FIXED_POINT_SCALE = 2**30
"""Integers whose magnitudes add up to this cannot overflow 32 bits."""


class SumCompiler:
    """Compiles `sum_ops` into `layers`. `trees` has the tree that writes each slot, where one does."""

    def __init__(
        self, sum_ops: Sequence[SumOp], trees: Mapping[int, Tree], cases: CaseBuilder, layers: Layers, dialect: Dialect
    ) -> None:
        self._trees = trees
        self._cases = cases
        self._layers = layers
        self._dialect = dialect
        descent_trees = []
        if dialect.name == "duckdb":
            summed_trees = dict.fromkeys(trees.get(slot) for sum_op in sum_ops for slot in sum_op.slots)
            descent_trees = [tree for tree in summed_trees if isinstance(tree, TreeOp)]
        self._descents = ArrayDescentBuilder(descent_trees, cases, layers)

    def compile_outputs(self, tree: Tree, table: LeafTable) -> list[str]:
        """Return an expression for each column of `table`, which has a row for each leaf of `tree`."""
        if self._needs_loop([tree]):
            return self._add_loop_sums([self._dialect.format_number(0)] * table.shape[1], [tree], [table])
        return self._compile_tree(tree, table)

    def add_sum_column(self, initial: str, terms: Sequence[str], condition: str = "") -> str:
        """Return a column for `initial` plus each of `terms`. With a `condition`, it is NULL where that is not true."""
        fold = self._dialect.fold if len(terms) > _MAX_TERMS_WITHOUT_FOLD else None
        total = initial
        for batch in self._split_into_batches(terms):
            expression = fold.format(total, ",\n    ".join(batch)) if fold else "\n    + ".join((total, *batch))
            if condition:
                expression = f"CASE WHEN {condition} THEN {expression} END"
            total = self._layers.add_column(expression, "sum")
        return total

    def have_same_trees(self, first: SumOp, second: SumOp) -> bool:
        """Return whether `first` and `second` add outputs of the same trees, in the same order and precision."""
        if first.float32 != second.float32 or len(first.slots) != len(second.slots):
            return False
        return all(
            first_slot in self._trees and self._trees[first_slot] is self._trees.get(second_slot)
            for first_slot, second_slot in zip(first.slots, second.slots, strict=True)
        )

    def compile_sums(self, sum_ops: Sequence[SumOp]) -> list[str]:
        """Return an expression for each of `sum_ops`, which is one sum or several with the same trees."""
        dialect = self._dialect
        first = sum_ops[0]
        dtype = np.float32 if first.float32 else np.float64
        cast = f"CAST({{}} AS {dialect.single})" if first.float32 and dialect.single else "{}"
        totals = [cast.format(dialect.format_number(float(dtype(sum_op.offset)))) for sum_op in sum_ops]
        for are_trees, run in groupby(range(len(first.slots)), lambda index: first.slots[index] in self._trees):
            for indices in self._split_into_batches(list(run)):
                if are_trees:
                    trees = [self._trees[first.slots[index]] for index in indices]
                    tables = [self._compute_weighted_leaves(sum_ops, index).astype(dtype) for index in indices]
                    if self._needs_loop(trees):
                        totals = self._add_loop_sums(totals, trees, tables)
                        continue
                    terms_by_tree = [
                        self._compile_tree(tree, table, not_before=totals[0])
                        for tree, table in zip(trees, tables, strict=True)
                    ]
                    terms_by_sum = list(zip(*terms_by_tree, strict=True))
                else:
                    terms_by_sum = [
                        [self._build_product(first.weights[index], first.slots[index]) for index in indices]
                    ]
                totals = [
                    self.add_sum_column(total, list(map(cast.format, terms)))
                    for total, terms in zip(totals, terms_by_sum, strict=True)
                ]
        return [self._finalize_sum(sum_op, total, cast) for sum_op, total in zip(sum_ops, totals, strict=True)]

    def can_compare(self, first: SumOp, second: SumOp) -> bool:
        """Return whether `compile_comparison` applies. A tree with an undefined leaf makes the magnitude NaN."""
        return (
            bool(self._dialect.array_template and first.slots)
            and self.have_same_trees(first, second)
            and not first.float32
            and 1 <= first.divisor == second.divisor < 1e100
            and 1e-100 < self._bound_magnitude(first, second) < 1e100
        )

    def compile_comparison(self, first: SumOp, second: SumOp) -> str:
        """Return an expression that is 1 where `second` exceeds `first`, and 0 elsewhere.

        Each leaf yields its contribution to the difference in fixed point, with the leaf's index in the low bits.
        The exact sums are computed only for rows whose approximate margin is within the rounding error.
        """
        dialect = self._dialect
        sum_ops = (first, second)
        magnitude = self._bound_magnitude(first, second)
        tables = [self._compute_weighted_leaves(sum_ops, index) for index in range(len(first.slots))]
        margin = str(round((second.offset - first.offset) * _FIXED_POINT_SCALE / magnitude))
        error_bound = 1
        leaf_indices = []
        for indices in self._split_into_batches(range(len(tables))):
            leaf_columns = []
            for index in indices:
                table = tables[index]
                index_range = 1 << len(table).bit_length()
                differences = (table[:, 1] - table[:, 0]) * (_FIXED_POINT_SCALE / magnitude)
                codes = np.round(differences / index_range).astype(np.int32) * index_range
                codes += np.arange(1, len(table) + 1, dtype=np.int32)
                leaf_column = self._add_leaf_column(self._trees[first.slots[index]], codes, margin)
                leaf_columns.append(leaf_column)
                leaf_indices.append(f"{leaf_column} & {index_range - 1}")
                error_bound += 2 * index_range
            margin = self.add_sum_column(margin, leaf_columns)
        exact_sums = []
        for column, sum_op in enumerate(sum_ops):
            terms = [
                f"{dialect.format_array(table[:, column])}[{leaf_index}]"
                for table, leaf_index in zip(tables, leaf_indices, strict=True)
            ]
            total = self.add_sum_column(dialect.format_number(sum_op.offset), terms, f"abs({margin}) <= {error_bound}")
            exact_sums.append(self._finalize_sum(sum_op, total))
        return f"CASE WHEN COALESCE({exact_sums[1]} > {exact_sums[0]}, {margin} > 0) THEN 1 ELSE 0 END"

    def _bound_magnitude(self, *sum_ops: SumOp) -> float:
        """Return a bound on every partial sum of `sum_ops` and of their difference."""
        tables = (self._compute_weighted_leaves(sum_ops, index) for index in range(len(sum_ops[0].slots)))
        leaf_bound = sum(np.abs(table).sum(axis=1).max() for table in tables)
        return leaf_bound + sum(abs(sum_op.offset) for sum_op in sum_ops)

    def _finalize_sum(self, sum_op: SumOp, total: str, cast: str = "{}") -> str:
        """Return `total` divided by the divisor of `sum_op`, rounded by the template `cast`, as a double."""
        dialect = self._dialect
        if sum_op.float32:
            total = f"CAST({total} AS {dialect.double})"
        if sum_op.divisor != 1:
            quotient = cast.format(f"{total} / {dialect.format_number(sum_op.divisor)}")
            total = f"CAST({quotient} AS {dialect.double})"
        return total if all(slot in self._trees for slot in sum_op.slots) else dialect.without_nan.format(total)

    def _split_into_batches[T](self, terms: Sequence[T]) -> list[tuple[T, ...]]:
        """Split `terms` into the groups that are each added in one layer."""
        batch_size = len(terms) + 1 if self._dialect.fold else MAX_TERMS_PER_EXPRESSION
        return list(batched(terms, batch_size, strict=False))

    def _compile_tree(self, tree: Tree, table: LeafTable, not_before: str = "") -> list[str]:
        """Return an expression for each column of `table`. If the dialect has arrays, they share one traversal."""
        format_number = self._dialect.format_number
        if self._dialect.array_template is None:
            return [self._cases.build_case(tree, list(map(format_number, column))) for column in table.T.tolist()]
        if table.shape[1] == 1:
            return [self._add_leaf_column(tree, table[:, 0], not_before)]
        unique_rows, row_indices = np.unique(table, axis=0, return_inverse=True)
        row_number = self._add_leaf_column(tree, row_indices.ravel() + 1, not_before)
        return [f"{self._dialect.format_array(column)}[{row_number}]" for column in unique_rows.T]

    def _add_leaf_column(self, tree: Tree, results: NDArray[np.number], not_before: str) -> str:
        """Add a column for the leaf's entry of `results`. DuckDB plans a sum of columns faster than one of CASEs."""
        if isinstance(tree, TreeOp) and tree in self._descents:
            return self._descents.add_leaf_column(tree, results)
        format_result = str if results.dtype.kind == "i" else self._dialect.format_number
        expression = self._cases.build_case(tree, list(map(format_result, results.tolist())))
        return self._layers.add_column(expression, "leaf", not_before)

    def _needs_loop(self, trees: Sequence[Tree]) -> bool:
        return self._dialect.name == "spark" and array_loops.is_large(trees)

    def _add_loop_sums(self, totals: list[str], trees: Sequence[Tree], tables: Sequence[LeafTable]) -> list[str]:
        """Return a column for each of `totals` plus its column of `tables` at the leaves that `trees` reach."""
        leaves = array_loops.add_leaf_index_array(trees, self._cases.features, self._cases.columns, self._layers)
        return [
            self._layers.add_column(array_loops.build_leaf_sum(total, leaves, outputs), "sum")
            for total, outputs in zip(totals, np.concatenate(tables).T, strict=True)
        ]

    def _compute_weighted_leaves(self, sum_ops: Sequence[SumOp], term_index: int) -> FloatArray:
        """Return what each leaf of the tree at `term_index` adds to each of `sum_ops`."""
        tree = self._trees[sum_ops[0].slots[term_index]]
        columns = [sum_op.slots[term_index] - tree.output_slot for sum_op in sum_ops]
        return tree.table[:, columns] * [sum_op.weights[term_index] for sum_op in sum_ops]

    def _build_product(self, weight: float, slot: int) -> str:
        column = self._cases.columns[slot]
        return column if weight == 1 else f"{self._dialect.format_number(weight)} * {column}"
