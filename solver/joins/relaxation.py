"""Quick proofs that conditions are unsatisfiable, by one LP in which integers and categories may be fractional."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction

from ...rules import Condition, Feature, Inequality, Linear, Member, Missing, Score, Slope, Sum, Threshold, Value
from ...rules.analysis.domains import Box, FeatureDomain
from ...rules.analysis.linear import expand_linear_scores, invert_link
from ...rules.common.floats import choose_shortest_bound
from ..engines.lp.checker import LinearChecker
from ..engines.lp.half_spaces import Bound, HalfSpace, Intervals, Rounding, to_fraction

type _VariableKey = tuple[str, int | None]
"""A feature's name with None for its number, or with the code of an indicator: a category's, or `_MISSING`."""

_MISSING = -1
_ZERO_INTERVAL = Bound(0.0), Bound(0.0)
_UNIT_INTERVAL = Bound(0.0), Bound(1.0)


class Relaxation:
    """The LP relaxation of conditions on `features`, and on the linear ones of `values`.

    A numeric feature is a variable, which is 0 if it is missing. Each category and missing value has an indicator
    variable from 0 to 1.
    """

    def __init__(self, features: Mapping[str, Feature], values: Mapping[str, Value] | None = None) -> None:
        self._features = features
        self._values = values or {}
        self._checker = LinearChecker()
        self._magnitudes: dict[str, tuple[Rounding, int]] = {}

    def is_infeasible(self, conditions: Iterable[Condition]) -> bool:
        """Return whether the linear and single-feature `conditions` are proved unsatisfiable. False proves nothing."""
        conditions = list(conditions)
        bounds = (condition for condition in conditions if isinstance(condition, Threshold | Member | Missing))
        box = Box(self._features, bounds)
        if not box.is_possible:
            return True
        inequalities = self._collect_inequalities(conditions)
        weights = {inequality: self._collect_weights(inequality) for inequality in inequalities}
        names = dict.fromkeys(term.feature for inequality in inequalities for term in inequality.form.terms)
        domains = {name: box.get_domain(name) for name in names}
        indicator_codes = _list_indicator_codes(domains, weights)
        if any(not indicator_codes[name] and domain.low > domain.high for name, domain in domains.items()):
            return True
        intervals: Intervals = {}
        spaces = []
        for name, domain in domains.items():
            intervals |= {(name, code): _UNIT_INTERVAL for code in indicator_codes[name]}
            intervals[name, None] = _get_number_interval(domain, allows_missing=bool(indicator_codes[name]))
            spaces += _iter_feature_constraints(name, domain, indicator_codes[name])
        for inequality, source in inequalities.items():
            row = {key: weight for key, weight in weights[inequality].items() if key in intervals}
            defined_row = {key: weight for key, weight in row.items() if weight is not None}
            # An inequality that is true where its form is undefined constrains nothing if that is possible.
            if len(defined_row) == len(row):
                space = self._build_half_space(inequality, source, defined_row)
                spaces.append(space if inequality.op in ("<", "<=") else -space)
        conflict = self._checker.find_conflict(spaces, intervals)
        return conflict is not None and not conflict.is_tie

    def _collect_inequalities(self, conditions: list[Condition]) -> dict[Inequality, Inequality | Score]:
        """Return the linear `conditions` as inequalities on features, each mapped to its original condition."""
        inequalities: dict[Inequality, Inequality | Score] = {}
        for condition in conditions:
            if isinstance(condition, Inequality | Score):
                expanded = expand_linear_scores(self._values, condition)
                if isinstance(expanded, Inequality):
                    inequalities[expanded] = condition
        return inequalities

    def _collect_weights(self, inequality: Inequality) -> dict[_VariableKey, float | None]:
        """Return each variable's weight in `inequality`. It is None for an indicator that makes the form undefined."""
        weights: dict[_VariableKey, float | None] = {}
        for term in inequality.form.terms:
            term_weights: dict[int | None, float | None] = {_MISSING: term.blank}
            if isinstance(term, Slope):
                term_weights[None] = term.weight
            else:
                points = dict(term.points)
                labels = self._features[term.feature].categories
                term_weights |= {code: points.get(label, term.other) for code, label in enumerate(labels)}
            for code, weight in term_weights.items():
                previous = weights.get((term.feature, code), 0.0)
                weights[term.feature, code] = None if weight is None or previous is None else previous + weight
        return weights

    def _build_half_space(
        self, inequality: Inequality, source: Inequality | Score, weights: Mapping[_VariableKey, float]
    ) -> HalfSpace:
        """Return the half-space below the bound of `inequality`, with the rounding error of evaluating `source`."""
        if isinstance(source, Inequality):
            operands = [(_measure_form(source.form), len(source.form.terms))]
        else:
            score = invert_link(self._values, source)
            operands = [self._measure_value(ref.value) for ref in (score.of, score.minus) if ref]
        magnitude = sum((operand_magnitude for operand_magnitude, _ in operands), Rounding(abs(inequality.bound)))
        operation_count = 4 + sum(count for _, count in operands)
        return HalfSpace(
            {key: to_fraction(weight) for key, weight in weights.items()},
            to_fraction(inequality.bound) - to_fraction(inequality.form.offset),
            strict=inequality.op in ("<", ">="),
            rounding=magnitude.scale(operation_count * 2.0**-51) + Rounding(1e-300),
        )

    def _measure_value(self, name: str) -> tuple[Rounding, int]:
        """Return `_measure_form` for the linear value `name`, and the length of its longest chain of operations."""
        if name not in self._magnitudes:
            value = self._values[name]
            if isinstance(value, Linear):
                self._magnitudes[name] = _measure_form(value), len(value.terms)
            else:
                assert isinstance(value, Sum)
                self._magnitudes[name] = self._measure_sum(value)
        return self._magnitudes[name]

    def _measure_sum(self, value: Sum) -> tuple[Rounding, int]:
        magnitude = Rounding(abs(value.offset))
        operation_counts = []
        for term, weight in value.get_weighted_terms():
            term_magnitude, operation_count = self._measure_value(term.value)
            magnitude += term_magnitude.scale(weight)
            operation_counts.append(operation_count)
        return magnitude.scale(1 / value.divisor), len(operation_counts) + 2 + max(operation_counts, default=0)


def _measure_form(form: Linear) -> Rounding:
    """Return a bound on the sum of the absolute terms of `form`."""
    constant = abs(form.offset)
    slopes: dict[_VariableKey, float] = {}
    for term in form.terms:
        constant += abs(term.blank or 0.0)
        if isinstance(term, Slope):
            slopes[term.feature, None] = slopes.get((term.feature, None), 0.0) + abs(term.weight)
        else:
            constant += max(abs(points or 0.0) for points in (term.other, *dict(term.points).values()))
    return Rounding(constant, slopes)


def _list_indicator_codes(
    domains: Mapping[str, FeatureDomain], weights: Mapping[Inequality, Mapping[_VariableKey, float | None]]
) -> dict[str, set[int]]:
    """Return the codes in each of `domains`, except those that make an inequality undefined and thereby false."""
    indicator_codes = {name: set(domain.codes) for name, domain in domains.items()}
    for name, domain in domains.items():
        if domain.allows_missing:
            indicator_codes[name].add(_MISSING)
    for inequality, row in weights.items():
        if inequality.blank:
            continue
        for (name, code), weight in row.items():
            if weight is None:
                indicator_codes[name].discard(code)
    return indicator_codes


def _get_number_interval(domain: FeatureDomain, allows_missing: bool) -> tuple[Bound, Bound]:
    """Return the interval of the numeric variable of `domain`. It includes 0 if `allows_missing`."""
    if domain.low > domain.high:
        return _ZERO_INTERVAL
    if allows_missing:
        return Bound(min(domain.low, 0.0)), Bound(max(domain.high, 0.0))
    if domain.low == domain.high:
        return Bound(domain.low), Bound(domain.high)
    negated_low, is_open = choose_shortest_bound(-domain.low)
    return Bound(-negated_low, is_open), Bound(*choose_shortest_bound(domain.high))


def _iter_feature_constraints(name: str, domain: FeatureDomain, codes: set[int]) -> Iterator[HalfSpace]:
    """Yield the constraints among the variables of the feature `name`, whose indicators have `codes`."""
    if domain.low > domain.high:
        # With no number, the indicators sum to 1.
        for sign in (Fraction(1), Fraction(-1)):
            yield HalfSpace({(name, code): sign for code in sorted(codes)}, sign)
    elif codes:
        # The number's bounds are scaled by 1 minus the indicator of the missing value.
        for sign, limit in ((Fraction(-1), domain.low), (Fraction(1), domain.high)):
            if abs(limit) < 1e300:
                # A subnormal limit stands for a strict bound at 0, which is a valid and well-scaled bound too.
                is_subnormal = -1e-300 < sign * limit < 0
                bound = Fraction(0) if is_subnormal else sign * to_fraction(limit)
                yield HalfSpace({(name, None): sign, (name, _MISSING): bound}, bound)
