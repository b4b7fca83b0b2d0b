"""The property that the prediction does not depend on a feature."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from ...rules import AllOf, Condition
from ...rules.common.arrays import FloatArray
from ...rules.conditions import build_disjunction
from ..engines.branch_and_bound.ensemble import SumConstraint
from ..engines.branch_and_bound.pairs import build_any_tree_differs, build_difference_sum
from ..engines.branch_and_bound.sums import Conjunction
from ..engines.protocol import INCONCLUSIVE, SearchResult
from ..engines.sampling import bisect_boundary
from ..problem import Deadline, Point
from .base import Property
from .paired_search import Forks, PairGoal, build_side_constraints
from .self_composition import SelfComposition


class Invariance(Property):
    """The prediction is the same for every value of the feature."""

    def compute_violation_margin(self, first: FloatArray, second: FloatArray) -> FloatArray:
        return (self._predict_classes(first) != self._predict_classes(second)).astype(np.float64)

    def search_violation(self, deadline: Deadline) -> SearchResult:
        class_indices = [*range(len(self.context.decisions[0].classes)), None]
        outcomes = [self.context.lowered.get_class_condition(class_index) for class_index in class_indices]
        if "branch_and_bound" in self._engines:
            result = self._search_on_grid(outcomes, deadline)
            if result is not INCONCLUSIVE:
                return result
        composition = SelfComposition(self.context, self.feature_index, self.context.values)
        changes = [AllOf((outcome, ~composition.rename_for_copy(outcome))) for outcome in outcomes]
        return self._search_with_clingo(composition, build_disjunction(*changes), deadline)

    def _search_on_grid(self, outcomes: Sequence[Condition], deadline: Deadline) -> SearchResult:
        """Search for a pair in which one of `outcomes` holds for the first sample only."""
        lowered = self.context.lowered
        conjunction_pairs = []
        for outcome in outcomes:
            first_dnf = lowered.sums.to_dnf(lowered.lower_condition(outcome))
            second_dnf = lowered.sums.to_dnf(lowered.lower_condition(~outcome))
            if first_dnf is None or second_dnf is None:
                return INCONCLUSIVE
            conjunction_pairs += product(first_dnf, second_dnf)

        def iter_conjunctions(forks: Forks) -> Iterator[list[SumConstraint]]:
            for first, second in conjunction_pairs:
                implied_constraints = _iter_implied_constraints(first, second, forks)
                yield [*implied_constraints, *build_side_constraints(first, 0), *build_side_constraints(second, 1)]

        def confirm_pair(pair: Point) -> bool:
            return bool(self.compute_violation_margin(*self.split_pair(pair[:, None]))[0])

        goal = PairGoal(iter_conjunctions, confirm_pair, self.region)
        (result,) = self._paired_search.find_pairs(goal, self._paired_search.list_cells(self.region), deadline)
        # The pair may violate constraints that branch and bound relaxed.
        return result if result.point is None or self.is_violation(result.point) else INCONCLUSIVE

    def _predict_classes(self, points: FloatArray) -> FloatArray:
        """Return the class index of each column of `points`, or -1 for no prediction."""
        return np.nan_to_num(self.context.lowered.predict_class_indices(points)[0], nan=-1)

    def _iter_sample_batches(self) -> Iterator[FloatArray]:
        (pairs,) = super()._iter_sample_batches()
        yield pairs
        # A weak feature changes the prediction only near the decision boundary.
        boundary_pairs = bisect_boundary(self._pair_features, pairs, lambda batch: self._predict_classes(batch[:-1]))
        boundary_pairs[-1] = pairs[-1, : boundary_pairs.shape[1]]
        yield boundary_pairs


def _iter_implied_constraints(first: Conjunction, second: Conjunction, forks: Forks) -> Iterator[SumConstraint]:
    """Yield constraints on the samples' difference that follow if they satisfy `first` and `second` respectively."""
    for first_sum, second_sum in product(first, second):
        if not first_sum.predicate or not second_sum.predicate:
            continue
        if first_sum.predicate.slot == second_sum.predicate.slot and first_sum.sign != second_sum.sign:
            offset = first_sum.value.constant + second_sum.value.constant
            error = first_sum.value.error + second_sum.value.error
            # A forest's tables include their own rounding bands, which must not cancel.
            yield build_difference_sum(first_sum.value, forks, offset, 2 * error)
    yield build_any_tree_differs(forks)
