"""A program's trees and rule lists on one grid, packed for the search kernel."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ....rules import Feature
from ....rules.common.arrays import FloatArray
from ....rules.common.jit import Kernel
from ....rules.ir.decision_diagram import DecisionDiagram, build_decision_diagram
from ....rules.ir.instructions import RuleListOp, TreeOp
from ..lp.affine import Affine, Choice
from . import search_kernel
from .grid import PackedRegion
from .nodes import NODE, index_nodes
from .sums import SumTranslator
from .workspace import LEAF_OFFSET, PackedSums, PackedTrees, WorkspacePool


class Term(NamedTuple):
    """The tree of `choice`, with the leaf values `table`."""

    choice: Choice
    table: FloatArray
    side: int = 0
    """The index of the initial region that the tree is pruned to. A search for a pair of samples has two."""


class SumConstraint(NamedTuple):
    """`offset` plus `terms` is positive, to within `error`. Unlike a `PositiveSum`, it can refer to two samples."""

    offset: float
    error: float
    terms: Sequence[Term]

    @classmethod
    def from_affine(cls, value: Affine, side: int = 0) -> SumConstraint:
        """Return the constraint `value > 0` on the sample `side`."""
        terms = [Term(choice, table, side) for choice, table in value.tables.items()]
        return cls(value.constant, value.error, terms)


class Ensemble:
    """The tables of `sums` as decision diagrams, on the grid that their thresholds make of `features`."""

    def __init__(self, features: Sequence[Feature], sums: SumTranslator) -> None:
        self.sums = sums
        self.diagrams = {choice: build_decision_diagram(instruction) for choice, instruction in sums.tables.items()}
        self.node_offsets: dict[Choice, int] = {}
        """The index in `trees.nodes` of each diagram's first node."""
        self.shared_choices = {
            choice for choice, diagram in self.diagrams.items() if _has_shared_nodes(diagram, sums.tables[choice])
        }
        """The diagrams in which a node has several parents."""
        node_counts = [len(diagram.slot) for diagram in self.diagrams.values()]
        nodes = np.zeros(sum(node_counts), NODE)
        code_sets = {}
        offset = 0
        for choice, diagram in self.diagrams.items():
            self.node_offsets[choice] = offset
            diagram_nodes = nodes[offset : offset + len(diagram.slot)]
            diagram_nodes["feature"] = diagram.slot
            diagram_nodes["set"] = diagram.result_if_missing
            diagram_nodes["yes"] = np.where(diagram.yes < 0, diagram.yes, diagram.yes + offset)
            diagram_nodes["no"] = np.where(diagram.no < 0, diagram.no, diagram.no + offset)
            code_sets |= {offset + node: codes for node, codes in diagram.sets.items()}
            offset += len(diagram.slot)
        bounds = np.concatenate([[], *(diagram.bound for diagram in self.diagrams.values())])
        self.grid, sets, self.nodes_by_feature = index_nodes(features, nodes, bounds, code_sets)
        self.trees = PackedTrees(
            nodes,
            sets,
            missing_cells=np.array(self.grid.missing_cells, np.int64),
            first_cells=np.array(self.grid.first, np.int64),
            has_shared_nodes=bool(self.shared_choices),
            max_depth=max(node_counts, default=0) + 1,
        )
        self.zero_costs = np.zeros(len(self.grid.low))
        self.workspace_pool = WorkspacePool(self.trees)

    def pack_sums(self, constraints: Iterable[SumConstraint]) -> PackedSums:
        """Return `constraints` as the arrays that the kernels read."""
        term_rows = []
        tables = []
        starts = [0]
        offsets = []
        errors = []
        node_count = 0
        leaf_count = 0
        for constraint in constraints:
            for choice, table, side in constraint.terms:
                diagram = self.diagrams[choice]
                root = diagram.root if diagram.root < 0 else diagram.root + self.node_offsets[choice]
                term_rows.append((root, leaf_count, side))
                tables.append(table)
                node_count += len(diagram.slot)
                leaf_count += len(table)
            starts.append(len(term_rows))
            offsets.append(constraint.offset)
            errors.append(constraint.error)
        leaves = np.concatenate([[], *tables])
        terms = np.array(term_rows, np.int64).reshape(-1, 3)
        term_magnitudes = np.maximum.reduceat(np.abs(leaves), terms[:, LEAF_OFFSET])
        scales = np.diff(np.cumsum([0.0, *term_magnitudes])[starts]) + 1e-100
        return PackedSums(
            terms, leaves, np.array(starts), np.array(offsets, float), np.array(errors, float), scales, node_count
        )

    def trim_box(self, region: PackedRegion, costs: FloatArray, max_cost: float) -> PackedRegion | None:
        """Return `region` without its outer cells whose `costs` exceed `max_cost`, or None if nothing is left."""
        trimmed = region.copy()
        trim_region = select_kernel(search_kernel.trim_region, len(costs))
        return trimmed if trim_region(self.trees.missing_cells, trimmed, costs, max_cost) else None


def select_kernel[**P, R](kernel: Kernel[P, R], step_count: int) -> Callable[P, R]:
    """Return `kernel` for a job of `step_count` steps: compiled if the search kernel is, and otherwise interpreted."""
    search_cells = search_kernel.search_cells
    if search_cells.select_implementation(step_count) == search_cells.run_interpreted:
        return kernel.run_interpreted
    return kernel.compiled


def _has_shared_nodes(diagram: DecisionDiagram, instruction: TreeOp | RuleListOp) -> bool:
    # A tree's splits on other predicates than thresholds are still listed, although the diagram bypasses them.
    bypassed = list(instruction.other_predicates) if isinstance(instruction, TreeOp) else []
    children = np.delete(np.column_stack([diagram.yes, diagram.no]), bypassed, axis=0).ravel()
    parent_counts = np.bincount(children + len(instruction.table))
    return bool(parent_counts.max(initial=0) > 1)
