"""The clingo propagator that calls the LP checker, and turns its conflicts into nogoods."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import clingo

from ....rules import OutOfBudget
from .certificates import Conflict, is_violated
from .checker import LinearChecker
from .half_spaces import Bound, HalfSpace, Intervals, get_minimizing_corner, has_unbounded_error
from .variables import IsTrue, Variable


class GuardedHalfSpace(NamedTuple):
    """The constraint `space`, which is active if `literal` is true."""

    literal: int
    space: HalfSpace


class ActiveConstraints(NamedTuple):
    """The half-spaces that an assignment activates, with the cell and the interval of each of their variables."""

    rows: list[GuardedHalfSpace]
    cell_indices: dict[Variable, int]
    box: Intervals

    @property
    def spaces(self) -> list[HalfSpace]:
        return [row.space for row in self.rows]

    def collect_reasons(self, rows: Iterable[GuardedHalfSpace]) -> list[int]:
        """Return the guards of `rows`, and the literals that bound their variables."""
        literals = []
        for row in rows:
            literals.append(row.literal)
            for variable in row.space.weights:
                literals += [bound.reason for bound in self.box[variable]]
        return [literal for literal in literals if literal]

    def build_nogood(self, conflict: Conflict) -> list[int]:
        """Return the literals of the rows and bounds that `conflict` depends on."""
        guards = [self.rows[index].literal for index in conflict.row_indices]
        return guards + self._find_weakest_bounds(conflict)

    def _find_weakest_bounds(self, conflict: Conflict) -> list[int]:
        """Return the literals of the weakest bounds that preserve `conflict`. A weaker nogood prunes more."""
        space = conflict.combined
        weights = space.float_weights
        beyond_rounding = not conflict.is_tie or conflict.is_unbounded
        corner: dict[Variable, Bound] = get_minimizing_corner(space, self.box)
        # The rounding error of a variable that cancels is taken from its declared range if that keeps the conflict.
        cancelled = [
            variable for variable, error in space.rounding.relative.items() if abs(weights.get(variable, 0.0)) <= error
        ]
        box = {variable: (Bound(variable.low), Bound(variable.high)) for variable in cancelled}
        reasons = []
        needs_cell_bounds = not conflict.is_tie and has_unbounded_error(space, box)
        if needs_cell_bounds or not is_violated(space, corner, box, beyond_rounding=beyond_rounding):
            box = self.box
            reasons = [bound.reason for variable in cancelled for bound in box[variable]]

        def compute_removal_cost(variable: Variable) -> float:
            declared_bound = variable.high if weights[variable] < 0 else variable.low
            return abs(weights[variable] * (declared_bound - corner[variable].value))

        bounded = [variable for variable in corner if corner[variable].reason]
        for variable in sorted(bounded, key=compute_removal_cost):
            for bound in variable.iter_bounds(self.cell_indices[variable], upper=weights[variable] < 0):
                if not is_violated(space, corner | {variable: bound}, box, beyond_rounding=beyond_rounding):
                    break
                corner[variable] = bound
        reasons += [bound.reason for bound in corner.values()]
        return [reason for reason in reasons if reason]


def collect_active_constraints(rows: Sequence[GuardedHalfSpace], is_true: IsTrue) -> ActiveConstraints:
    """Return those of `rows` whose guards are true in the assignment `is_true`."""
    active_rows = [row for row in rows if is_true(row.literal)]
    variables: dict[Variable, None] = {variable: None for row in active_rows for variable in row.space.weights}
    cell_indices = {variable: variable.get_cell_index(is_true) for variable in variables}
    box = {variable: variable.get_interval(cell_index) for variable, cell_index in cell_indices.items()}
    return ActiveConstraints(active_rows, cell_indices, box)


class LinearPropagator:
    """Checks each total assignment against `rows`, and adds a nogood if they are infeasible."""

    def __init__(
        self, rows: Sequence[GuardedHalfSpace], checker: LinearChecker, get_program_literal: Callable[[int], int]
    ) -> None:
        self.unmapped_propositions: list[int] = []
        """Propositions that the rows depend on and that have no solver literal yet."""
        self.exception: BaseException | None = None
        """An exception from `check`, which the caller raises outside clingo."""
        self.interrupts: list[int] = []
        """Nonempty after Ctrl-C. Nothing is checked then, so that clingo soon returns a model, which is discarded."""
        self._rows = rows
        self._checker = checker
        self._get_program_literal = get_program_literal
        self._solver_literals: dict[int, int] = {}

    def init(self, init: clingo.PropagateInit) -> None:
        """Map the new propositions to solver literals. Clingo calls this before each search."""
        init.check_mode = clingo.PropagatorCheckMode.Total
        for proposition in self.unmapped_propositions:
            solver_literal = init.solver_literal(self._get_program_literal(proposition))
            init.freeze_literal(solver_literal)
            self._solver_literals[proposition] = solver_literal
            self._solver_literals[-proposition] = -solver_literal
        self.unmapped_propositions = []

    def check(self, control: clingo.PropagateControl) -> None:
        """Check the assignment of `control`. Clingo calls this for each total assignment."""
        if self.interrupts:
            return
        try:
            self._checker.deadline.check()
            self._check_assignment(control)
        except OutOfBudget:
            pass  # This is safe: a witness is checked again, and a failure there counts as unknown.
        except BaseException as error:  # Raised through clingo, it would lose its type or abort the process.
            self.exception = error

    def _check_assignment(self, control: clingo.PropagateControl) -> None:
        is_true = control.assignment.is_true
        solver_literals = self._solver_literals
        constraints = collect_active_constraints(self._rows, lambda literal: is_true(solver_literals[literal]))
        conflict = self._checker.find_conflict(constraints.spaces, constraints.box)
        # A tie is left to the session, which scores its points.
        if conflict and not conflict.is_tie:
            control.add_nogood([solver_literals[literal] for literal in constraints.build_nogood(conflict)])
