"""Deciding a problem with clingo: find a witness and check it by scoring, or prove that there is none."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ....rules import Condition, OutOfBudget
from ....rules.common.arrays import BoolArray, FloatArray
from ....rules.ir.instructions import (
    LessEqual,
    LinearOp,
    Predicate,
    Program,
    RuleListOp,
    TreeOp,
    select_required_instructions,
)
from ....rules.ir.lowering import Lowering
from ....rules.runtime.predicates import PredicateEvaluator
from ...problem import Deadline, GroundRule, Point, Problem, Verdict
from ...witnesses.simplification import choose_point_in_box
from ...witnesses.statistics import FeatureStatistics, estimate_feature_statistics
from ..lp.affine import collect_sloped_features
from ..lp.propagator import ActiveConstraints, collect_active_constraints
from ..lp.variables import IsTrue, LinkedVariable
from .arithmetic import ArithmeticEncoder
from .cell_search import CellSearch
from .grounded import GroundedProgram

type Goal = Condition | int
"""A condition, or an atom of the problem's logic, negative for its negation."""

_MAX_CANDIDATES = 2000
"""Rejected candidates in one search, after which the verdict is unknown."""
_TIE_BUDGET = 256
"""Cells of one search in which a tie between several half-spaces is scored. Later ones are left undecided."""
_OPEN_TIE_COST = 32
"""A tie with too many points to enumerate counts as this many cells."""


class Outcome(NamedTuple):
    """The result of one search, with a verified `point` if the verdict is FOUND."""

    verdict: Verdict
    point: Point | None = None
    atoms: frozenset[int] = frozenset()
    """The watched atoms that are true in the answer set."""


class _Candidate(NamedTuple):
    """An answer set that is not yet verified. Its cell extends from `low` to `high`."""

    low: Point
    high: Point
    constraints: ActiveConstraints
    truth_values: list[bool]
    """For each inexact predicate."""
    atoms: frozenset[int]
    selected_rows: dict[TreeOp | RuleListOp, int]
    """The literal of the selected row, for each tree or rule list that an inexact predicate depends on."""


class Session:
    """Incremental searches on `problem`. It is grounded once, and clingo keeps what it learns.

    Args:
        problem: The features, values and logic, with all conditions on computed values that goals will use.
        deadline: The time limit for grounding.
        feature_statistics: Witnesses are chosen near these. By default they are estimated from the thresholds.
        extend: Adds further facts, and returns the program text that uses them.

    Raises:
        OutOfBudget: If grounding could not finish before `deadline`.
    """

    def __init__(
        self,
        problem: Problem,
        deadline: Deadline,
        feature_statistics: FeatureStatistics | None = None,
        extend: Callable[[Lowering, ArithmeticEncoder], str] | None = None,
    ) -> None:
        self.problem = problem
        self._lowering = Lowering(problem.features, problem.values)
        conditions = (*problem.conditions, *problem.logic.inputs.values())
        predicates = [self._lowering.lower_condition(condition) for condition in conditions]
        self.program: Program = self._lowering.build_program()
        self.feature_statistics = feature_statistics or estimate_feature_statistics(self.program, (), predicates)
        self.facts = ArithmeticEncoder(self.program, deadline)
        literals = [self.facts.encode_predicate(predicate) for predicate in predicates]
        extra_program = extend(self._lowering, self.facts) if extend else ""
        self.engine = GroundedProgram(self.facts, extra_program)
        self._add_logic(literals[len(problem.conditions) :])
        locations, scales = (statistic.tolist() for statistic in self.feature_statistics)
        self.engine.checker.statistics = {
            variable: (locations[slot], scales[slot]) for slot, variable in self.facts.numbers.items()
        }
        self.point_filter: Callable[[FloatArray], BoolArray] | None = None
        """Returns which points satisfy the half-spaces that `extend` added, if it added any."""

    def get_literal(self, goal: Goal) -> int:
        """Return the literal that is true exactly when `goal` is."""
        if not isinstance(goal, int):
            return self.facts.encode_predicate(self._lowering.lower_condition(goal))
        return goal + self._atom_offset if goal > 0 else goal - self._atom_offset

    def solve_goals(self, goals: Sequence[Goal], deadline: Deadline, watched: Sequence[int] = ()) -> Outcome:
        """Search for a point that satisfies all `goals`, and report which of the atoms `watched` are true there."""
        return self.solve_literals([self.get_literal(goal) for goal in goals], deadline, watched)

    def solve_literals(self, assumptions: Sequence[int], deadline: Deadline, watched: Sequence[int] = ()) -> Outcome:
        """As `solve_goals`, for the literals `assumptions`. The verdict is UNKNOWN if `deadline` expires."""
        try:
            return self._search_candidates(assumptions, deadline, watched)
        except OutOfBudget:
            return Outcome(Verdict.UNKNOWN)

    def is_unsatisfiable(self, assumptions: Sequence[int], deadline: Deadline) -> bool:
        """Return whether `assumptions` are proved to have no witness. Raises `OutOfBudget` if `deadline` expires."""
        if not self.facts.inexact:
            return self.engine.find_first_model(assumptions, deadline, lambda _: True) is None
        verdict = self.solve_literals(assumptions, deadline).verdict
        deadline.check()
        return verdict == Verdict.NONE

    def lower_condition(self, condition: Condition) -> Predicate:
        """Return `condition` as a predicate on the slots of `program`."""
        return self._lowering.lower_condition(condition)

    def is_continuous_slot(self, slot: int) -> bool:
        """Return whether `slot` can vary within a cell of the thresholds."""
        return bool(collect_sloped_features(*select_required_instructions(self.program.instructions, {slot})))

    def _add_logic(self, input_literals: Sequence[int]) -> None:
        """Add the problem's ground program, with its input atoms defined by `input_literals`."""
        logic = self.problem.logic
        atom_count = logic.last_atom
        self._atom_offset = self.facts.allocate_propositions(atom_count + 1)
        rules = []
        for atom, literal in zip(logic.inputs, input_literals, strict=True):
            rules.append(GroundRule((self.get_literal(atom),), (literal,)))
        for rule in logic.rules:
            head = tuple(map(self.get_literal, rule.head))
            body = tuple(map(self.get_literal, rule.body))
            rules.append(rule._replace(head=head, body=body))
        self.engine.add_rules(rules, map(self.get_literal, range(1, atom_count + 1)))

    def _search_candidates(self, assumptions: Sequence[int], deadline: Deadline, watched: Sequence[int]) -> Outcome:
        """Verify answer sets of `assumptions` one by one, and exclude each that has no witness by a nogood."""
        # A cell that has no certificate stays excluded only while this guard is assumed, so only for this search.
        guard: list[int] = []
        verdict_if_exhausted = Verdict.NONE
        tie_budget = _TIE_BUDGET
        read_candidate = partial(self._read_candidate, watched)
        for _ in range(_MAX_CANDIDATES):
            candidate = self.engine.find_first_model([*assumptions, *guard], deadline, read_candidate)
            if candidate is None:
                return Outcome(verdict_if_exhausted)
            constraints = candidate.constraints
            point, search = self._search_cell(candidate)
            if point is not None:
                mismatch = self._find_mismatch(point, candidate)
                is_confirmed = search is None or search.unconfirmed_point is not point
                if mismatch is None and is_confirmed:
                    return Outcome(Verdict.FOUND, point, candidate.atoms)
                if mismatch is not None and self._refine_encoding(mismatch, candidate):
                    continue
                verdict_if_exhausted = Verdict.UNKNOWN
                nogood = constraints.collect_reasons(constraints.rows)
                if mismatch is not None:
                    nogood += self._collect_input_literals(mismatch, candidate)
            else:
                assert search is not None
                nogood = self._explain_refutation(search, candidate)
                if not search.used_scoring:
                    self.engine.add_nogood(nogood)
                    continue
                has_open_tie = search.has_open_tie
                if search.joint_tie:
                    tie_budget -= _OPEN_TIE_COST if has_open_tie else max(search.batch_count, 1)
                    if tie_budget < 0 or search.joint_tie.is_unbounded:
                        nogood = constraints.build_nogood(search.joint_tie)
                        has_open_tie = True
                if has_open_tie and not self.problem.tolerates_rounding:
                    verdict_if_exhausted = Verdict.UNKNOWN
            guard = guard or [self.facts.add_free_proposition()]
            self.engine.add_nogood([*guard, *nogood])
        return Outcome(Verdict.UNKNOWN)

    def _read_candidate(self, watched: Sequence[int], is_true: IsTrue) -> _Candidate:
        facts = self.facts
        low, high = facts.get_cell_bounds(is_true)
        return _Candidate(
            low,
            high,
            constraints=collect_active_constraints(facts.guarded, is_true),
            truth_values=[is_true(literal) for literal in facts.inexact.values()],
            atoms=frozenset(atom for atom in watched if is_true(self.get_literal(atom))),
            selected_rows={table: facts.find_selected_row(table, is_true) for table in self._inexact_tables},
        )

    def _search_cell(self, candidate: _Candidate) -> tuple[Point | None, CellSearch | None]:
        """Return a point of `candidate` that is still to be checked, or None if the search refutes the cell."""
        point = choose_point_in_box(self.problem.features, candidate.low, candidate.high, self.feature_statistics)
        constraints = candidate.constraints
        if not constraints.rows:
            return point, None
        slots = {
            variable: slot
            for slot, variable in self.facts.numbers.items()
            if variable in constraints.box and not math.isnan(point[slot])
        }
        checker = self.engine.checker
        verify = partial(self._verify_points, candidate)
        search = CellSearch(checker, slots, point, candidate.low, candidate.high, verify)
        # If a predicate that is constant in the cell is wrong, the half-spaces may be the wrong ones.
        has_constant_predicates = len(self._continuous_predicates) < len(self.facts.inexact)
        if has_constant_predicates and self._find_mismatch(point, candidate, include_continuous=False):
            return point, None
        solution = checker.suggest_point(constraints.spaces, constraints.box)
        if solution is not None:
            points = search.round_solution(solution, constraints.box)
            if (witness := search.select_witness(points)) is not None:
                return witness, None
            if self._get_coarse_links(candidate) and self._find_mismatch(points[:, 0], candidate):
                return points[:, 0].copy(), None
        witness = search.find_witness(constraints.spaces, constraints.box)
        if witness is None:
            return search.unconfirmed_point, search
        return witness, search

    def _verify_points(
        self, candidate: _Candidate, points: FloatArray, predicates: Collection[LessEqual] | None
    ) -> BoolArray:
        """Return which `points` agree with `candidate` on `predicates`, or for None on all and on `point_filter`."""
        is_valid = np.ones(points.shape[1], np.bool_)
        if predicates is None and self.point_filter:
            is_valid &= self.point_filter(points)
        results = self._evaluator.evaluate_points(points)
        for predicate, actual, expected in zip(self.facts.inexact, results, candidate.truth_values, strict=True):
            if predicates is None or predicate in predicates:
                is_valid &= actual == expected
        return is_valid

    def _explain_refutation(self, search: CellSearch, candidate: _Candidate) -> list[int]:
        """Return the literals of `candidate` on which the unsuccessful `search` depends."""
        constraints = candidate.constraints
        rows = [constraints.rows[index] for index in sorted(search.used_rows)]
        nogood = constraints.collect_reasons(rows)
        if search.used_scoring:
            if len(rows) == len(constraints.rows):
                predicates = list(self._continuous_predicates)
            else:
                predicates = [row.space.predicate for row in rows if row.space.predicate]
            for predicate in predicates:
                nogood += self._collect_input_literals(predicate, candidate)
        return nogood

    @cached_property
    def _continuous_predicates(self) -> dict[LessEqual, None]:
        """The inexact predicates that can vary within a cell, as an ordered set."""
        return dict.fromkeys(predicate for predicate in self.facts.inexact if self.is_continuous_slot(predicate.slot))

    @cached_property
    def _inexact_tables(self) -> list[TreeOp | RuleListOp]:
        """The trees and rule lists that inexact predicates depend on."""
        slots = {predicate.slot for predicate in self.facts.inexact}
        instructions = select_required_instructions(self.program.instructions, slots)
        return [instruction for instruction in instructions if isinstance(instruction, TreeOp | RuleListOp)]

    @cached_property
    def _evaluator(self) -> PredicateEvaluator:
        return PredicateEvaluator(self.program, list(self.facts.inexact))

    def _find_mismatch(self, point: Point, candidate: _Candidate, include_continuous: bool = True) -> LessEqual | None:
        """Return an inexact predicate whose truth value at `point` differs from that in `candidate`, or None.

        Predicates that are constant in the cell take precedence. The others count only if `include_continuous`.
        """
        results = self._evaluator.evaluate_points(point[:, None])
        comparisons = zip(self.facts.inexact, results, candidate.truth_values, strict=True)
        mismatches = [predicate for predicate, actual, expected in comparisons if actual[0] != expected]
        for predicate in mismatches:
            if predicate not in self._continuous_predicates:
                return predicate
        return mismatches[0] if mismatches and include_continuous else None

    def _refine_encoding(self, mismatch: LessEqual, candidate: _Candidate) -> bool:
        """Exclude `mismatch` permanently, if that loses no witness. Return whether the encoding has changed."""
        if mismatch not in self._continuous_predicates:
            self.engine.add_nogood(self._collect_input_literals(mismatch, candidate))
            return True
        links = self._get_coarse_links(candidate)
        for link, low, high in links:
            start = low if low > -1e300 else high - 2 - abs(high)
            stop = high if high < 1e300 else low + 2 + abs(low)
            for threshold in np.linspace(start, stop, 9)[1:-1].tolist():
                self.facts.encode_threshold(link.argument, threshold)
        return bool(links)

    def _get_coarse_links(self, candidate: _Candidate) -> list[tuple[LinkedVariable, float, float]]:
        """Return the links of `candidate` whose bounds can be refined, each with its argument's interval."""
        cell_indices = candidate.constraints.cell_indices
        links = []
        for link in self.facts.links:
            if link in cell_indices:
                low, high = link.argument.get_float_range(cell_indices[link])
                if link.function(high) - link.function(low) > 1e-7 and max(low, -high) < 1e3:
                    links.append((link, low, high))
        return links

    def _collect_input_literals(self, predicate: LessEqual, candidate: _Candidate) -> list[int]:
        """Return the literal of `predicate` in `candidate`, and those of the leaves and categories behind its slot."""
        inexact = self.facts.inexact
        is_true = candidate.truth_values[list(inexact).index(predicate)]
        literals = [inexact[predicate] if is_true else -inexact[predicate]]
        for instruction in select_required_instructions(self.program.instructions, {predicate.slot}):
            if isinstance(instruction, TreeOp | RuleListOp):
                literals.append(candidate.selected_rows[instruction])
            elif isinstance(instruction, LinearOp):
                literals += [self._get_value_literal(term.slot, candidate.low[term.slot]) for term in instruction.terms]
        return literals

    def _get_value_literal(self, slot: int, value: float) -> int:
        """Return the literal that the feature in `slot` is missing, has the category `value`, or has a number."""
        if math.isnan(value):
            return self.facts.missing_literals[slot]
        if slot in self.facts.categories:
            return self.facts.categories[slot].literals[int(value)]
        return -self.facts.missing_literals[slot]
