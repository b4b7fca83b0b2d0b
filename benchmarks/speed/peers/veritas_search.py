"""Reachability, reasons and L-infinity distances with Veritas, for a binary classifier of real features.

Veritas has no Python 3.15 build. The objects here are created under 3.15 and unpickled under 3.14, so this module
must stay valid Python 3.14, and imports `veritas` only in the methods that the peer's interpreter runs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

FOCAL_EPS_VALUES = (0.1, 0.001, 0.5, 0.9)
"""`focal_eps` determines Veritas's speed. Each job runs with each value, and the minimum time counts."""
BOX_RADII = (0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)

type Bounds = tuple[float, float]


def build_box(row: np.ndarray, radius: float) -> list[Bounds]:
    return [(value - radius, value + radius) for value in row.tolist()]


def build_boxes(row: np.ndarray) -> list[list[Bounds]]:
    """Return the box around `row` for each of BOX_RADII."""
    return [build_box(row, radius) for radius in BOX_RADII]


class TreeArrays(NamedTuple):
    """A tree, indexed by node. A split goes left if `value < threshold`; a leaf has a negative left child."""

    left_children: list[int]
    right_children: list[int]
    feature_indices: list[int]
    thresholds: list[float]
    leaf_values: list[float]

    def copy_into(self, veritas_tree: Any) -> None:
        """Build this tree in the empty `veritas_tree`."""
        stack = [(0, veritas_tree.root())]
        while stack:
            node, veritas_node = stack.pop()
            if self.left_children[node] < 0:
                veritas_tree.set_leaf_value(veritas_node, 0, self.leaf_values[node])
                continue
            veritas_tree.split(veritas_node, self.feature_indices[node], self.thresholds[node])
            stack.append((self.left_children[node], veritas_tree.left(veritas_node)))
            stack.append((self.right_children[node], veritas_tree.right(veritas_node)))


@dataclass
class VeritasSearch:
    """Searches `base_margin` plus the sum of `trees`, which is positive for class 1.

    Before the first search, that sum is compared on `check_rows` with the source's `expected_margins`.
    """

    trees: list[TreeArrays]
    base_margin: float
    check_rows: np.ndarray
    expected_margins: np.ndarray

    @cached_property
    def _ensembles_by_label(self) -> tuple[Any, Any]:
        import veritas

        ensemble = veritas.AddTree(1, veritas.AddTreeType.REGR)
        ensemble.set_base_score(0, self.base_margin)
        for tree in self.trees:
            tree.copy_into(ensemble.add_tree())
        # Veritas compares dtypes by identity, which rejects an unpickled array.
        margins = ensemble.eval(np.array(self.check_rows.tolist())).ravel()
        max_error = np.abs(margins - self.expected_margins).max()
        if not max_error <= 1e-4:
            raise ValueError(f"Veritas's margins differ from the source model's by up to {max_error:g}")
        return ensemble.negate_leaf_values(), ensemble

    @cached_property
    def config(self) -> Any:
        import veritas

        config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
        config.ignore_state_when_worse_than = 0.0
        config.stop_when_num_solutions_exceeds = 1
        config.max_focal_size = 1000
        return config

    def find_solution(self, label: int, box: dict[int, Bounds]) -> Any:
        """Return a solution with class `label` in `box`, the closed bounds by feature index, or None."""
        import veritas

        intervals = [
            (feature_index, veritas.Interval(low, math.nextafter(high, math.inf)))
            for feature_index, (low, high) in box.items()
        ]
        search = self.config.get_search(self._ensembles_by_label[label], intervals)
        while search.steps(100) == veritas.StopReason.NONE:
            pass
        if search.num_solutions():
            return search.get_solution(0)
        if search.num_open():
            raise TimeoutError
        return None

    def search_boxes(self, row: np.ndarray, label: int) -> list[bool]:
        """Return whether each box around `row` contains a sample whose class is not `label`."""
        return [self.find_solution(1 - label, dict(enumerate(box))) is not None for box in build_boxes(row)]

    def find_reason(self, row: np.ndarray, label: int) -> list[int]:
        """Return a minimal set of feature indices whose values in `row` imply `label`. No value is widened."""
        box = dict(enumerate(build_box(row, 0.0)))
        for feature_index in list(box):
            bounds = box.pop(feature_index)
            if self.find_solution(1 - label, dict(sorted(box.items()))) is not None:
                box[feature_index] = bounds
        return sorted(box)

    def compute_linf_distance(self, row: np.ndarray, label: int, tolerance: float = 1e-3) -> float:
        """Bisect, to `tolerance`, the L-infinity distance from `row` to the class that is not `label`."""
        lower_bound = 0.0
        upper_bound = math.inf
        radius = 1.0
        while upper_bound - lower_bound > tolerance:
            solution = self.find_solution(1 - label, dict(enumerate(build_box(row, radius))))
            if solution is None:
                lower_bound = radius
            else:
                distance = max(
                    max(interval.lo - row[feature_index], row[feature_index] - interval.hi)
                    for feature_index, interval in solution.box().items()
                )
                upper_bound = min(radius, float(distance))
            radius = (lower_bound + upper_bound) / 2 if upper_bound < math.inf else 2 * radius
        return upper_bound


def run_queries(
    method: Callable[..., Any], queries: list[tuple[VeritasSearch, np.ndarray, int]], focal_eps: float
) -> list[Any]:
    """Return `method(search, row, label)` for each of `queries`, searching with `focal_eps`."""
    answers = []
    for search, row, label in queries:
        search.config.focal_eps = focal_eps
        answers.append(method(search, row, label))
    return answers
