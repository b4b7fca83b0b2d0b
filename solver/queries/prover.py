"""Deciding, for each atom of a rule file, whether some sample makes it true and whether some makes it false."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from ...rules import AllOf, Condition, Member, Missing, OutOfBudget, Threshold
from ...rules.analysis.domains import Box
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.ir.instructions import TreeOp
from ...rules.runtime.predicates import PredicateEvaluator
from ..context import QueryContext
from ..engines.asp.session import Session
from ..engines.branch_and_bound.grid import Region
from ..engines.goals import Goal, is_empty_region
from ..engines.portfolio import run_engines
from ..engines.protocol import NO_WITNESS, TIMED_OUT, SearchResult
from ..engines.sampling import sample_points
from ..engines.selection import EngineEntry, ProblemSize, select_engines
from ..language.answer_sets import iter_input_patterns
from ..language.compiler import GroundProgram
from ..language.symbolic import ConditionAlgebra
from ..problem import Deadline, Logic, Point, UnknownReason, Verdict
from ..witnesses.examples import build_example
from ..witnesses.exclusions import Exclusions
from ..witnesses.simplification import simplify_witness
from ..witnesses.statistics import FeatureStatistics, estimate_feature_statistics
from .row_evaluation import ArrayAlgebra, ProgramEvaluator

_BATCH_ENGINES = "sampling", "clingo"
"""The engines that the prover runs on all literals at once. Any other engine gets one goal per literal."""
_SMALL_SAMPLE_COUNT = 64
"""Few enough to be scored without waiting for Numba."""
_LARGE_SAMPLE_COUNT = 4096
_FIRST_BATCH_SIZE = 3
_MAX_INPUTS_WITHOUT_SLICING = 200
"""With more input atoms, it pays to build an evaluator for only those that one literal depends on."""


class Prover:
    """Searches for a witness of each literal of `program`. A literal is an atom, or its negative for the negation."""

    def __init__(self, program: GroundProgram, evaluator: ProgramEvaluator, timeout: float | None) -> None:
        self._program = program
        self._evaluator = evaluator
        self._problem = evaluator.problem
        self._timeout = timeout
        self._deadline = Deadline(timeout)
        self._exclusions = Exclusions(self._problem.features)
        self._results: dict[int, SearchResult] = {}
        self._examples: dict[int, Point | None] = {}
        self._is_solved = False

    def solve_atoms(self, atoms: Iterable[int], deadline: Deadline) -> None:
        """Compute the verdicts on `atoms` and their negations. Later calls do nothing."""
        if self._is_solved:
            return
        self._deadline = deadline
        false_atom = self._program.false
        atoms = list(dict.fromkeys([*(abs(self._canonicalize_literal(atom)) for atom in atoms), false_atom]))
        # Only the timeout keeps a literal from reaching an engine.
        self._results = {literal: TIMED_OUT for atom in atoms for literal in (atom, -atom)}
        self._results[false_atom] = NO_WITNESS
        self._sample_witnesses(atoms, _SMALL_SAMPLE_COUNT)
        goals = self._build_goals()
        # Either engine may be faster, and clingo declines at once a problem that it could not ground in time.
        self._solve_goals(goals, Deadline(deadline.remaining / 2))
        self._sample_witnesses(atoms, _LARGE_SAMPLE_COUNT)
        if "clingo" in self._engines:
            with suppress(OutOfBudget):
                # In the first pass each literal gets a fraction of the time, so that a hard one cannot starve the rest.
                for time_divisor in (len(self._results), 1):
                    for literal in self._iter_undecided_literals():
                        deadline.check()
                        self._solve_with_clingo(literal, atoms, time_divisor)
        self._solve_goals(goals, deadline)
        self._is_solved = True

    def get_verdict(self, literal: int) -> Verdict:
        literal = self._canonicalize_literal(literal)
        return Verdict.FOUND if literal == -self._program.false else self._results[literal].verdict

    def get_unknown_reason(self, literal: int) -> UnknownReason | None:
        """Return why the verdict on `literal` is unknown, or None if it is known."""
        if self.get_verdict(literal) != Verdict.UNKNOWN:
            return None
        return self._results[self._canonicalize_literal(literal)].unknown_reason

    def get_example(self, literal: int) -> Point | None:
        """Return a simplified witness of `literal`, or None if none was found."""
        literal = self._canonicalize_literal(literal)
        if literal not in self._examples:
            witness = self._results[literal].point
            self._examples[literal] = None if witness is None else self._simplify_witness(literal, witness)
        return self._examples[literal]

    @cached_property
    def feature_statistics(self) -> FeatureStatistics:
        decisions = self._program.vocabulary.predictors.values()
        return estimate_feature_statistics(self._evaluator.program, decisions, [*self._evaluator.predicates.values()])

    @cached_property
    def session(self) -> Session:
        return Session(self._exclusions.constrain_problem(self._problem), self._deadline, self.feature_statistics)

    def get_brave_literal(self, atom: int) -> int:
        """Return a literal of `session` that is true for the samples on which `atom` is in some answer set."""
        deadline = Deadline(self._timeout)
        self._deadline = deadline
        session = self.session
        if self._program.strata.is_stratified:
            return session.get_literal(atom)
        pattern_literals = []
        for pattern in list(iter_input_patterns(session, self._evaluator.inputs, deadline)):
            if atom in (self._evaluator.answer_sets.compute_brave_consequences(pattern, deadline) or ()):
                literals = [input_atom if is_true else -input_atom for input_atom, is_true in pattern.items()]
                pattern_literals.append(session.facts.encode_conjunction(map(session.get_literal, literals)))
        return session.facts.encode_disjunction(pattern_literals)

    @cached_property
    def _engines(self) -> dict[str, EngineEntry]:
        trees = [instruction for instruction in self._evaluator.program.instructions if isinstance(instruction, TreeOp)]
        engines = select_engines("atom", ProblemSize(leaf_count=sum(len(tree.table) for tree in trees)))
        # Only clingo can search the answer sets of a program that is not stratified.
        return engines if self._program.strata.is_stratified else {"clingo": engines["clingo"]}

    @cached_property
    def _goal_engines(self) -> list[EngineEntry]:
        return [entry for name, entry in self._engines.items() if name not in _BATCH_ENGINES]

    def _canonicalize_literal(self, literal: int) -> int:
        """Map all facts to one literal, because a lookup table may have very many."""
        if not self._program.strata.is_fact(abs(literal)):
            return literal
        return -self._program.false if literal > 0 else self._program.false

    def _iter_undecided_literals(self) -> Iterator[int]:
        """Yield the undecided literals, skipping those that become decided during the iteration."""
        return (literal for literal in self._results if self._results[literal].verdict == Verdict.UNKNOWN)

    def _solve_with_clingo(self, literal: int, atoms: Sequence[int], time_divisor: int) -> None:
        """Search for a witness of `literal`, and record it for each of `atoms` or its negation too."""
        session = self.session
        deadline = Deadline(self._deadline.remaining / time_divisor)
        outcome = session.solve_goals([literal], deadline, atoms)
        if outcome.verdict == Verdict.UNKNOWN:
            if deadline.get_unknown_reason() == UnknownReason.PRECISION:
                self._results[literal] = SearchResult.from_deadline(deadline)
            return
        result = SearchResult(outcome.verdict, outcome.point)
        self._results[literal] = result
        if outcome.verdict == Verdict.FOUND:
            for atom in atoms:
                true_literal = atom if atom in outcome.atoms else -atom
                if self._results[true_literal].verdict == Verdict.UNKNOWN:
                    self._results[true_literal] = result

    def _sample_witnesses(self, atoms: Sequence[int], sample_count: int) -> None:
        literals = list(self._iter_undecided_literals())
        if not literals or "sampling" not in self._engines:
            return
        points = sample_points(self._problem.features, self.feature_statistics, np.linspace(0.5, 3, sample_count))
        predicate_evaluator = self._evaluator.evaluator
        input_masks = predicate_evaluator.evaluate_points(points)
        atom_masks, has_answer_set = self._evaluator.evaluate_atoms(input_masks, sample_count, atoms, self._deadline)
        is_valid = has_answer_set & (predicate_evaluator.count_ties(points) == 0)
        is_valid &= self._exclusions.compute_valid_mask(points)
        for literal in literals:
            is_witness = is_valid & (atom_masks[abs(literal)] == (literal > 0))
            if is_witness.any():
                self._results[literal] = SearchResult(Verdict.FOUND, points[:, is_witness.argmax()].copy())

    def _build_goals(self) -> dict[int, tuple[Goal, Region]]:
        """Return each undecided literal as a goal, with its conditions on single features split off as a region."""
        literals = list(self._iter_undecided_literals())
        if not literals or not self._goal_engines:
            return {}
        values = dict(self._problem.values)
        features = {feature.name: feature for feature in self._problem.features}
        algebra = ConditionAlgebra(features, values, "atom {}".format)
        atom_conditions, has_answer_set = self._program.strata.evaluate(
            self._problem.logic.inputs, map(abs, literals), algebra
        )
        boxes = {}
        conditions = {}
        for literal in literals:
            condition = atom_conditions[literal] if literal > 0 else ~atom_conditions[-literal]
            conjuncts = [*_iter_conjuncts(has_answer_set), *_iter_conjuncts(condition)]
            boxes[literal] = Box(features, filter(_is_feature_condition, conjuncts))
            conditions[literal] = AllOf(tuple(part for part in conjuncts if not _is_feature_condition(part)))
        context = QueryContext(self._problem.features, values, (), Logic(), list(conditions.values()))
        context.feature_statistics = self.feature_statistics
        goals = {}
        for literal, box in boxes.items():
            region = {context.feature_indices[name]: box.get_domain(name) for name in box.domains}
            goals[literal] = Goal(context, conditions[literal]), region
        return goals

    def _solve_goals(self, goals: dict[int, tuple[Goal, Region]], deadline: Deadline) -> None:
        """Run the goal engines on the undecided literals. `goals` loses those that no engine can decide."""
        literals = [literal for literal in self._iter_undecided_literals() if literal in goals]
        for index, literal in enumerate(literals):
            goal, region = goals[literal]
            goal_deadline = Deadline(deadline.remaining / (len(literals) - index))
            result = NO_WITNESS
            if not is_empty_region(region):
                result = run_engines(self._goal_engines, goal, region, goal_deadline)
            if result.point is not None:
                self._results[literal] = SearchResult(Verdict.FOUND, build_example(goal, result.point, region))
            elif result.verdict == Verdict.NONE:
                self._results[literal] = result
            elif result.unknown_reason == UnknownReason.INCOMPLETE:
                del goals[literal]

    def _simplify_witness(self, literal: int, witness: Point) -> Point:
        """Return a more plausible witness of `literal`. Each change to `witness` is verified by scoring."""
        strata = self._program.strata
        inputs = self._evaluator.inputs
        evaluator = self._evaluator.evaluator
        if strata.is_stratified and len(inputs) > _MAX_INPUTS_WITHOUT_SLICING:
            predicates = self._evaluator.predicates
            inputs = [atom for atom in strata.collect_required_atoms([literal]) if atom in predicates]
            evaluator = PredicateEvaluator(self._evaluator.program, [predicates[atom] for atom in inputs])
        witness_masks = evaluator.evaluate_points(witness[:, None])
        witness_tie_count = evaluator.count_ties(witness[:, None])

        def accept_points(points: FloatArray) -> BoolArray:
            input_masks = evaluator.evaluate_points(points)
            is_valid = evaluator.count_ties(points) <= witness_tie_count
            is_valid &= self._exclusions.compute_valid_mask(points)
            if not strata.is_stratified:
                # Equal inputs give equal answer sets.
                for witness_mask, input_mask in zip(witness_masks, input_masks, strict=True):
                    is_valid &= witness_mask == input_mask
                return is_valid
            masks_by_input = dict(zip(inputs, input_masks, strict=True))
            atom_masks, has_answer_set = strata.evaluate(masks_by_input, [abs(literal)], ArrayAlgebra(len(is_valid)))
            return is_valid & has_answer_set & (atom_masks[abs(literal)] == (literal > 0))

        def accept_in_batches(points: FloatArray) -> BoolArray:
            # Only the first accepted candidate matters, and it is usually early. Uncompiled scoring is slow per point.
            first_mask = accept_points(points[:, :_FIRST_BATCH_SIZE])
            if first_mask.any() or points.shape[1] <= _FIRST_BATCH_SIZE:
                return first_mask
            return np.concatenate([first_mask, accept_points(points[:, _FIRST_BATCH_SIZE:])])

        return simplify_witness(self._problem.features, witness, self.feature_statistics, accept_in_batches)


def _is_feature_condition(condition: Condition) -> bool:
    return isinstance(condition, Threshold | Member | Missing)


def _iter_conjuncts(condition: Condition) -> Iterator[Condition]:
    if isinstance(condition, AllOf) and not condition.negated:
        for part in condition.conditions:
            yield from _iter_conjuncts(part)
    else:
        yield condition
