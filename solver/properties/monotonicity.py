"""The property that an output is monotone in a feature."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ...rules import AllOf, Condition, Function, Inequality, Linear, Member, Ref, Score, Slope, Sum, Value
from ...rules.common.arrays import FloatArray
from ...rules.conditions import build_disjunction
from ...rules.operations import OPERATIONS
from ...rules.runtime.scorer import Scorer
from ..context import QueryContext
from ..engines.branch_and_bound.ensemble import SumConstraint
from ..engines.branch_and_bound.pairs import build_any_tree_greater, build_difference_sum
from ..engines.branch_and_bound.sums import build_threshold_sum
from ..engines.lp.affine import Affine, add_affines, scale_affine
from ..engines.protocol import NO_WITNESS, SearchResult
from ..problem import Deadline, Point, Verdict
from ..witnesses.plausibility import get_plausible_domains
from ..witnesses.simplification import find_round_number
from .base import Property
from .paired_search import Forks, PairGoal, build_side_constraints
from .self_composition import SelfComposition

type Component = tuple[tuple[float, Ref], ...]
"""A weighted sum of values."""

_MAX_CANDIDATE_PAIRS = 8
"""The number of thresholds with a decrease that are compared, to report a large violation."""
_MAX_CELLS_PER_FEATURE = 24


class Monotonicity(Property):
    """`sign` times the output `quantity` never decreases as the feature increases. Missing values are unordered."""

    is_quantitative = True

    def __init__(self, context: QueryContext, feature_index: int, quantity: Ref, sign: float) -> None:
        super().__init__(context, feature_index)
        self._quantity = quantity
        self._sign = sign
        self._scorer = Scorer(context.lowered.program, [context.lowered.lowering.get_slot(quantity)])
        labels = self.feature.categories if self.feature.categorical else ()
        self._sorted_codes = list(range(len(labels)))
        if self.feature.kind == "category":
            # Only an excluded code can be text here, so its rank does not matter.
            ranks = [math.inf if isinstance(label, str) else float(label) for label in labels]
            self._sorted_codes.sort(key=ranks.__getitem__)

    def compute_quantities(self, points: FloatArray) -> FloatArray:
        return self._scorer.score_encoded(points)[0]

    def compute_violation_margin(self, first: FloatArray, second: FloatArray) -> FloatArray:
        is_increase = self._rank_values(first[self.feature_index]) < self._rank_values(second[self.feature_index])
        decreases = self._sign * (self.compute_quantities(first) - self.compute_quantities(second))
        return np.where(is_increase, decreases, np.nan)

    def search_violation(self, deadline: Deadline) -> SearchResult:
        # The quantity decreases only if a component does. Components are faster to refute, and give good candidates.
        decreasing_components = []
        for component in _decompose_value(self.context.values, self._quantity, self._sign):
            component = self._drop_constant_terms(component)
            if all(self._is_nondecreasing(weight, ref) for weight, ref in component):
                continue
            results = self._find_decreases(component, lambda _: True, deadline, _MAX_CANDIDATE_PAIRS)
            if results[0].verdict == Verdict.UNKNOWN:
                return results[0]
            pairs = [self._maximize_margin(result.point, deadline) for result in results if result.point is not None]
            violations = [pair for pair in pairs if self.is_violation(pair)]
            if violations:
                return SearchResult(Verdict.FOUND, max(violations, key=self.compute_pair_margin))
            if pairs:
                decreasing_components.append(component)
        result = self._search_whole_quantity(decreasing_components, deadline)
        if result.point is None:
            return result
        return SearchResult(Verdict.FOUND, self._maximize_margin(result.point, deadline))

    def _search_whole_quantity(self, components: Sequence[Component], deadline: Deadline) -> SearchResult:
        """Search for a pair on which the quantity decreases together with one of `components`."""
        if not components:
            return NO_WITNESS
        is_additive = self.context.size.is_additive and all(map(self._build_affine, components))
        if not (is_additive and self.context.compiled.encodes_constraints and "branch_and_bound" in self._engines):
            return self._find_decrease_with_clingo(components, deadline, include_quantity=True)
        for component in components:
            (result,) = self._find_decreases(component, self.is_violation, deadline, 1)
            if result.verdict != Verdict.NONE:
                return result
        return NO_WITNESS

    def _rank_values(self, values: FloatArray) -> FloatArray:
        """Return the feature's `values` as numbers that sort in the feature's order."""
        if not self._sorted_codes:
            return values
        return np.interp(values, range(len(self._sorted_codes)), np.argsort(self._sorted_codes))

    def _drop_constant_terms(self, component: Component) -> Component:
        """Return `component` without the linear forms that ignore the feature. Their rounding would blur every tie."""
        terms: list[tuple[float, Ref]] = []
        for weight, ref in component:
            value = self.context.values[ref.value]
            if isinstance(value, Sum) and self._build_affine(((weight, ref),)) is None:
                terms += self._drop_constant_terms(_expand_sum(value, weight))
            elif not isinstance(value, Linear) or self._depends_on_feature(value):
                terms.append((weight, ref))
        return tuple(terms)

    def _depends_on_feature(self, form: Linear) -> bool:
        terms = (term for term in form.terms if term.feature == self.feature.name)
        return any(not isinstance(term, Slope) or term.weight for term in terms)

    def _is_nondecreasing(self, weight: float, ref: Ref) -> bool:
        """Return whether `weight` times `ref` is a linear form with no negative slope. Rounding preserves order."""
        value = self.context.values[ref.value]
        if not isinstance(value, Linear):
            return False
        terms = (term for term in value.terms if term.feature == self.feature.name)
        return all(isinstance(term, Slope) and weight * term.weight >= 0 for term in terms)

    def _build_affine(self, component: Component) -> Affine | None:
        """Return `component` as a sum of trees, or None if it is not one."""
        lowered = self.context.lowered
        weighted_slots = [(weight, lowered.lowering.get_slot(ref)) for weight, ref in component]
        if not all(slot in lowered.sums.additive for _, slot in weighted_slots):
            return None
        return add_affines(scale_affine(lowered.sums.get_affine(slot), weight) for weight, slot in weighted_slots)

    def _find_decreases(
        self, component: Component, confirm_pair: Callable[[Point], bool], deadline: Deadline, max_count: int
    ) -> list[SearchResult]:
        """Return up to `max_count` pairs on which `component` decreases, or else one result without a pair."""
        affine = self._build_affine(component)
        if affine is None or "branch_and_bound" not in self._engines:
            return [self._find_decrease_with_clingo([component], deadline, include_quantity=False)]
        (is_defined,) = self.context.lowered.sums.build_defined_dnf(affine)
        both_defined = [*build_side_constraints(is_defined, 0), *build_side_constraints(is_defined, 1)]
        margin = build_threshold_sum(Affine(tables=affine.tables, error=affine.error), 0.0, 1)

        def iter_conjunctions(forks: Forks) -> Iterator[list[SumConstraint]]:
            any_tree_decreases = build_any_tree_greater(affine, forks)
            if any_tree_decreases.terms:
                sum_decreases = build_difference_sum(affine, forks, margin.constant, 2 * margin.error)
                yield [sum_decreases, any_tree_decreases, *both_defined]

        goal = PairGoal(iter_conjunctions, confirm_pair, self.region)
        return self._paired_search.find_pairs(goal, self._list_ordered_cells(), deadline, max_count)

    def _list_ordered_cells(self) -> list[int]:
        grid = self.context.compiled.ensemble.grid
        if self._sorted_codes:
            return [grid.locate_value(self.feature_index, code) for code in self._sorted_codes]
        missing_cell = grid.locate_value(self.feature_index, math.nan)
        return [cell for cell in self._paired_search.list_cells(self.region) if cell != missing_cell]

    def _find_decrease_with_clingo(
        self, components: Sequence[Component], deadline: Deadline, *, include_quantity: bool
    ) -> SearchResult:
        """Search for a decrease in one of `components` and, with `include_quantity`, in the quantity too."""
        sums = {}
        for index, component in enumerate(components):
            weights, refs = zip(*component, strict=True)
            sums[f"(part {index})"] = Sum(refs, weights)
        composition = SelfComposition(self.context, self.feature_index, {**self.context.values, **sums})
        any_decrease = build_disjunction(*(_build_decrease(composition, Ref(name), 1.0) for name in sums))
        conditions = [self._build_feature_increase(composition), any_decrease]
        if include_quantity:
            conditions.append(_build_decrease(composition, self._quantity, self._sign))
        return self._search_with_clingo(composition, AllOf(tuple(conditions)), deadline)

    def _build_feature_increase(self, composition: SelfComposition) -> Condition:
        """Return the condition that the feature is higher in the second sample."""
        first_name = composition.original_name
        second_name = composition.copy_name
        if not self._sorted_codes:
            return Inequality(Linear((Slope(first_name, 1.0), Slope(second_name, -1.0))), "<")
        labels = tuple(self.feature.categories[code] for code in self._sorted_codes)
        alternatives = [
            AllOf((Member(first_name, labels[:split_index]), Member(second_name, labels[split_index:])))
            for split_index in range(1, len(labels))
        ]
        return build_disjunction(*alternatives)

    def _maximize_margin(self, pair: Point, deadline: Deadline) -> Point:
        """Hill-climb from `pair`, changing the one entry that increases the margin most, until none does."""
        entry_indices, values = self._moves
        margin = np.nan_to_num(self.compute_pair_margin(pair), nan=-np.inf)
        while deadline.remaining:
            candidates = np.repeat(pair[:, None], len(values), axis=1)
            candidates[entry_indices, np.arange(len(values))] = values
            margins = np.nan_to_num(self.compute_pair_margins(candidates), nan=-np.inf)
            required_margin = margin * 1.001 if margin > 0 else margin
            if not margins.max(initial=-np.inf) > required_margin:
                break
            pair = candidates[:, margins.argmax()]
            margin = margins.max()
        return pair

    @cached_property
    def _moves(self) -> tuple[list[int], list[float]]:
        """Parallel lists of an index into a pair, and a plausible value to try there."""
        entry_indices = []
        values = []
        for entry_index, feature_index in enumerate(self._pair_feature_indices):
            feature_values = self._list_move_values(feature_index)
            entry_indices += [entry_index] * len(feature_values)
            values += feature_values
        return entry_indices, values

    def _list_move_values(self, feature_index: int) -> list[float]:
        feature = self.context.features[feature_index]
        full_domain = self.context.domains[feature_index]
        if feature.categorical:
            return sorted(full_domain.codes)
        grid = self.context.compiled.ensemble.grid
        location = float(self.context.feature_statistics.location[feature_index])
        scale = float(self.context.feature_statistics.scale[feature_index])
        is_integer = feature.is_integer
        cells = range(grid.first[feature_index], grid.missing_cells[feature_index])
        values = set()
        for cell in cells[:: len(cells) // _MAX_CELLS_PER_FEATURE + 1]:
            domain = grid.get_domain(feature_index, cell) & full_domain
            if domain.allows_non_missing:
                values.add(find_round_number(domain.low, domain.high, location, scale, is_integer))
        if not self.context.size.is_additive:
            low, high, _, _ = get_plausible_domains(self.context)[feature_index]
            offsets = (-2, -1, 0, 1, 2) if feature_index == self.feature_index else (-1, 0, 1)
            for offset in offsets:
                values.add(find_round_number(low, high, location + offset * scale, scale, is_integer))
        return sorted(values)


def _build_decrease(composition: SelfComposition, ref: Ref, sign: float) -> Condition:
    """Return the condition that `sign` times `ref` is lower in the second sample."""
    copied_ref = composition.rename_for_copy(ref)
    if copied_ref == ref:
        return AllOf((), negated=True)
    return Score(ref, ">" if sign > 0 else "<", minus=copied_ref)


def _decompose_value(values: Mapping[str, Value], ref: Ref, sign: float) -> list[Component]:
    """Return components such that `sign` times `ref` can decrease only if one of them does."""
    components: list[Component] = []
    match values[ref.value]:
        case Function(operation, arguments) if OPERATIONS[operation].is_increasing:
            for argument in arguments:
                components += _decompose_value(values, argument, sign)
        case Function("softmax", margins):
            class_margin = margins[ref.column]
            components += [((sign, class_margin), (-sign, margin)) for margin in margins if margin != class_margin]
        case Sum() as total if _contains_function(values, ref):
            terms = _expand_sum(total, sign)
            linear_terms = tuple((weight, term) for weight, term in terms if not _contains_function(values, term))
            if linear_terms:
                components.append(linear_terms)
            for weight, term in terms:
                if weight and (weight, term) not in linear_terms:
                    components += _decompose_value(values, term, math.copysign(1.0, weight))
        case _:
            components.append(((sign, ref),))
    return components


def _expand_sum(total: Sum, factor: float) -> Component:
    """Return the terms of `total`, with their weights multiplied by `factor`."""
    weights = total.weights or (1.0,) * len(total.terms)
    return tuple((factor * weight / total.divisor, term) for weight, term in zip(weights, total.terms, strict=True))


def _contains_function(values: Mapping[str, Value], ref: Ref) -> bool:
    value = values[ref.value]
    if isinstance(value, Sum):
        return any(_contains_function(values, term) for term in value.terms)
    return isinstance(value, Function)
