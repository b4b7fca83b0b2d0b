"""Hints from HiGHS, which works in floating point. Its points and multipliers prove nothing until they are verified."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from highspy import Highs, SolutionStatus

from ....rules.common.arrays import BoolArray, FloatArray
from ...problem import Deadline
from .half_spaces import HalfSpace, Intervals

type VariableStatistics = Mapping[Any, tuple[float, float]]
"""The location and the scale of some variables."""

_TOLERANCE = 1e-9
_MAX_SECONDS_PER_RUN = 5.0
"""Ctrl-C has to wait for the end of a run."""
_MAX_OPTIMIZATION_NODES = 2000
_MAX_FEASIBILITY_NODES = 30
"""On thin regions with unbounded integers, the certified branch and bound finds a point sooner than HiGHS."""
_MAX_INTEGER_UNIT = 1e6
"""An integer variable with a larger unit is solved as a real one, and rounded afterwards."""
_MAX_PRESOLVE_ENTRY = 1e7
"""The MIP presolve of HiGHS can crash the process on entries near 1e13, so it is skipped far below that."""


class ScaledSystem:
    """Half-spaces as a matrix that is independent of the variables' units and origins. Open ends count as closed."""

    def __init__(
        self, spaces: Sequence[HalfSpace], box: Intervals, statistics: VariableStatistics, *, integral: bool
    ) -> None:
        self.variables = list(dict.fromkeys(variable for space in spaces for variable in space.weights))
        self.strict = np.array([space.strict for space in spaces])
        self.defining = np.array([space.defining for space in spaces])
        columns = {variable: column for column, variable in enumerate(self.variables)}
        matrix = np.zeros((len(spaces), len(columns)))
        for row, space in zip(matrix, spaces, strict=True):
            row[[columns[variable] for variable in space.float_weights]] = list(space.float_weights.values())
        intervals = [box[variable] for variable in columns]
        low, high = np.array([(lower.value, upper.value) for lower, upper in intervals]).reshape(-1, 2).T
        column_statistics = [statistics.get(variable, (0.0, np.inf)) for variable in columns]
        locations, scales = np.array(column_statistics).reshape(-1, 2).T
        is_integer = np.array([integral and variable.is_integer for variable in columns], bool)
        self.origin = np.clip(np.where(is_integer, locations.round(), locations), low, high)
        bounds = np.array([space.float_bound for space in spaces])
        with np.errstate(all="ignore"):
            magnitudes = np.abs(bounds) + np.abs(matrix) @ np.abs(self.origin)
            bounds = bounds - matrix @ self.origin
            matrix[:, low == high] = 0.0
            self.units, self.row_scales = _compute_scaling(matrix, bounds, np.minimum(scales, high - low))
            is_relaxed = is_integer & (self.units > _MAX_INTEGER_UNIT)
            self.integer_columns = np.flatnonzero(is_integer & ~is_relaxed).astype(np.int32)
            self.units[self.integer_columns] = 1.0
            self.rounding_slack = np.abs(matrix[:, is_relaxed]).sum(axis=1) / self.row_scales / 2
            """How much rounding the relaxed integer variables can change each row."""
            self.matrix = matrix * self.units / self.row_scales[:, None]
            self.bounds = bounds / self.row_scales
            self.low = (low - self.origin) / self.units
            self.high = (high - self.origin) / self.units
            self.tolerance = 4 * _TOLERANCE + 1e-14 * min((magnitudes / self.row_scales).max(), 1e12)

    def unscale_point(self, values: FloatArray) -> dict[Any, float]:
        """Return each variable's value in its original unit, given the scaled `values`."""
        return dict(zip(self.variables, (self.origin + values * self.units).tolist(), strict=True))


class SlackSolution(NamedTuple):
    slack: float
    """Negative if the system appears infeasible."""
    values: FloatArray
    multipliers: dict[int, float]
    """For the unscaled rows."""


class HintSolver:
    """Each method returns None if HiGHS finds no solution in a short run."""

    def __init__(self) -> None:
        self.deadline = Deadline(None)

    def maximize_slack(self, system: ScaledSystem, row_mask: BoolArray) -> SlackSolution | None:
        """Maximize the slack, up to 1, that all rows of `system` in `row_mask` have."""
        matrix = np.column_stack([system.matrix, row_mask.astype(np.float64)])
        cost = np.append(np.zeros(len(system.variables)), -1.0)
        low = np.append(system.low, -np.inf)
        high = np.append(system.high, 1.0)
        if (solution := self._run_highs(cost, matrix, system.bounds, low, high, system)) is None:
            return None
        values, duals = solution
        multipliers = {
            row: float(-duals[row] / system.row_scales[row]) for row in np.flatnonzero(duals < -1e-12).tolist()
        }
        return SlackSolution(float(values[-1]), values[:-1], multipliers)

    def minimize_variable(self, system: ScaledSystem, bounds: FloatArray, variable: Any) -> FloatArray | None:
        """Minimize `variable` subject to the rows of `system` with the given `bounds`."""
        cost = np.array([other is variable for other in system.variables], float)
        solution = self._run_highs(cost, system.matrix, bounds, system.low, system.high, system, optimize=True)
        return None if solution is None else solution[0]

    def minimize_deviation(
        self, system: ScaledSystem, bounds: FloatArray, statistics: VariableStatistics
    ) -> FloatArray | None:
        """Minimize the largest deviation from `statistics`, so that no feature is extreme, and then their sum."""
        columns = [column for column, variable in enumerate(system.variables) if variable in statistics]
        if not columns:
            return None
        locations, scales = np.array([statistics[system.variables[column]] for column in columns]).T
        count = len(columns)
        scales = np.maximum(scales, system.units[columns] / _MAX_PRESOLVE_ENTRY)
        selection = np.eye(len(system.variables))[columns] * (system.units[columns] / scales)[:, None]
        targets = (locations - system.origin[columns]) / scales
        identity = np.eye(count)
        zeros = np.zeros((count, 1))
        matrix = np.block(
            [
                [system.matrix, np.zeros((len(bounds), count + 1))],
                [selection, -identity, zeros],
                [-selection, -identity, zeros],
                [0 * selection, identity, zeros - 1],
            ]
        )
        cost = np.r_[np.zeros(len(system.variables)), np.full(count, 0.3 / count), 1.0]
        limits = np.r_[bounds, targets, -targets, np.zeros(count)]
        low = np.r_[system.low, np.zeros(count + 1)]
        high = np.r_[system.high, np.full(count + 1, np.inf)]
        solution = self._run_highs(cost, matrix, limits, low, high, system)
        return None if solution is None else solution[0][: len(system.variables)]

    def _run_highs(
        self,
        cost: FloatArray,
        matrix: FloatArray,
        bounds: FloatArray,
        low: FloatArray,
        high: FloatArray,
        system: ScaledSystem,
        optimize: bool = False,
    ) -> tuple[FloatArray, FloatArray] | None:
        """Minimize `cost @ x` where `matrix @ x <= bounds` and `low <= x <= high`. Return `x` and the duals."""
        # HiGHS rejects larger entries, and reads a bound of 1e20 as infinite.
        max_entry = np.abs(matrix).max(initial=0.0)
        if not (max_entry < 1e15 and bounds.min() > -1e19 and low.max() < 1e19 and high.min() > -1e19):
            return None
        highs = self._highs
        rows, columns = np.nonzero(matrix)
        integers = system.integer_columns
        highs.clearModel()
        highs.addVars(len(cost), low, high)
        highs.changeColsCost(len(cost), np.arange(len(cost)), cost)
        starts = np.searchsorted(rows, np.arange(len(bounds)))
        highs.addRows(
            len(bounds), np.full(len(bounds), -np.inf), bounds, len(rows), starts, columns, matrix[rows, columns]
        )
        highs.changeColsIntegrality(len(integers), integers, np.ones(len(integers), np.uint8))
        highs.setOptionValue("presolve", "on" if len(integers) and max_entry <= _MAX_PRESOLVE_ENTRY else "off")
        # The simplex time limit counts all runs so far. The MIP time limit counts only this run.
        elapsed = 0.0 if len(integers) else highs.getRunTime()
        highs.setOptionValue("time_limit", elapsed + min(self.deadline.remaining, _MAX_SECONDS_PER_RUN))
        highs.setOptionValue("mip_rel_gap", 1e-7 if optimize else 0.5)
        highs.setOptionValue("mip_max_nodes", _MAX_OPTIMIZATION_NODES if optimize else _MAX_FEASIBILITY_NODES)
        highs.run()
        if highs.getInfo().primal_solution_status != SolutionStatus.kSolutionStatusFeasible:
            return None
        solution = highs.getSolution()
        return np.array(solution.col_value), np.array(solution.row_dual)

    @cached_property
    def _highs(self) -> Any:
        highs = Highs()
        highs.silent()
        for option in ("primal_feasibility_tolerance", "dual_feasibility_tolerance", "mip_feasibility_tolerance"):
            highs.setOptionValue(option, _TOLERANCE)
        highs.setOptionValue("small_matrix_value", 1e-12)
        highs.setOptionValue("mip_abs_gap", _TOLERANCE)
        highs.setOptionValue("mip_heuristic_run_feasibility_jump", False)
        return highs


def _compute_scaling(matrix: FloatArray, bounds: FloatArray, ranges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return column units and row scales that bring `matrix` near 1, with the median of `ranges` at one unit."""
    is_nonzero = matrix != 0
    exponents = np.log2(np.abs(matrix), out=np.zeros_like(matrix), where=is_nonzero)
    row_counts = np.maximum(is_nonzero.sum(axis=1), 1)
    column_counts = is_nonzero.sum(axis=0)
    has_range = (column_counts > 0) & np.isfinite(ranges)
    unit_exponents = np.log2(ranges, out=np.zeros_like(ranges), where=has_range)
    for _ in range(3):
        scale_exponents = (exponents.sum(axis=1) + is_nonzero @ unit_exponents) / row_counts
        unit_exponents = (scale_exponents @ is_nonzero - exponents.sum(axis=0)) / np.maximum(column_counts, 1)
    units = np.exp2(unit_exponents.clip(-900, 900))
    scales = np.abs(matrix * units).max(axis=1, initial=0.0)
    scales[scales == 0] = 1.0
    ratios = np.sort((ranges / units)[has_range])
    factor = max(ratios[(len(ratios) - 1) // 2] if len(ratios) else 1.0, -1e-4 * (bounds / scales).min())
    return np.where(column_counts > 0, units * factor, 1.0), scales * factor
