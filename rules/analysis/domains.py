"""Feature domains, and simplifying a conjunction of conditions by intersecting them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..common.floats import choose_shortest_bound, get_next_float, get_previous_float
from ..conditions import AllOf, Condition, Inequality, Member, Missing, Points, Slope, Threshold
from ..features import Feature

_NO_CODES: frozenset[int] = frozenset()
_MERGER_CACHE_SIZE = 2**16


class FeatureDomain(NamedTuple):
    """The allowed values of a feature: numbers from `low` to `high`, the category `codes`, and possibly missing."""

    low: float
    high: float
    codes: frozenset[int]
    allows_missing: bool

    def __and__(self, other: FeatureDomain) -> FeatureDomain:
        return FeatureDomain(
            max(self.low, other.low),
            min(self.high, other.high),
            self.codes & other.codes,
            self.allows_missing and other.allows_missing,
        )

    @property
    def allows_non_missing(self) -> bool:
        """Whether it contains a number or a category."""
        return self.low <= self.high or bool(self.codes)

    @property
    def is_empty(self) -> bool:
        """Whether it contains no value, not even a missing one."""
        return not (self.low <= self.high or self.codes or self.allows_missing)


def get_feature_domain(feature: Feature) -> FeatureDomain:
    """Return the values of `feature` that a proof covers."""
    if feature.categorical:
        return FeatureDomain(math.inf, -math.inf, frozenset(range(len(feature.categories))), feature.optional)
    low = -math.inf if feature.low is None else feature.low
    high = math.inf if feature.high is None else feature.high
    return _round_inward(feature, FeatureDomain(low, high, _NO_CODES, feature.optional))


def convert_domain_to_conditions(feature: Feature, domain: FeatureDomain) -> list[Condition]:
    """Return conditions on `feature` whose conjunction is true exactly on `domain`."""
    name = feature.name
    if not domain.allows_non_missing:
        return [Missing(name)] if domain.allows_missing else [Missing(name), Missing(name, negated=True)]
    conditions: list[Condition] = []
    if feature.categorical:
        negated = len(feature.categories) in domain.codes  # Only a negated set includes unseen categories.
        labels = tuple(label for code, label in enumerate(feature.categories) if (code in domain.codes) != negated)
        if labels:
            conditions.append(Member(name, labels, negated, domain.allows_missing))
    if math.isfinite(domain.low):
        bound, is_strict = choose_shortest_bound(get_previous_float(domain.low))
        conditions.append(Threshold(name, ">=" if is_strict else ">", bound, domain.allows_missing))
    if math.isfinite(domain.high):
        bound, is_strict = choose_shortest_bound(domain.high)
        conditions.append(Threshold(name, "<" if is_strict else "<=", bound, domain.allows_missing))
    if not conditions and not domain.allows_missing:
        conditions.append(Missing(name, negated=True))
    return conditions


def _round_inward(feature: Feature, domain: FeatureDomain) -> FeatureDomain:
    """Return `domain` with integer bounds if `feature` is an integer or a date."""
    if not feature.is_integer:
        return domain
    low = -(-domain.low // 1) if math.isfinite(domain.low) else domain.low
    high = domain.high // 1 if math.isfinite(domain.high) else domain.high
    return FeatureDomain(low, high, domain.codes, domain.allows_missing)


def _convert_condition_to_domain(feature: Feature, condition: Threshold | Member | Missing) -> FeatureDomain:
    all_codes = frozenset(range(len(feature.categories) + 1)) if feature.categorical else _NO_CODES
    match condition:
        case Threshold(_, "<" | "<=" as op, bound, allows_missing):
            high = get_previous_float(bound) if op == "<" else bound
            return FeatureDomain(-math.inf, high, _NO_CODES, allows_missing)
        case Threshold(_, op, bound, allows_missing):
            low = get_next_float(bound) if op == ">" else bound
            return FeatureDomain(low, math.inf, _NO_CODES, allows_missing)
        case Member(_, labels, negated, allows_missing):
            codes = frozenset(feature.codes[label] for label in labels)
            return FeatureDomain(math.inf, -math.inf, all_codes - codes if negated else codes, allows_missing)
        case Missing(_, True):
            if feature.categorical:
                return FeatureDomain(math.inf, -math.inf, all_codes, False)
            return FeatureDomain(-math.inf, math.inf, _NO_CODES, False)
        case Missing():
            return FeatureDomain(math.inf, -math.inf, _NO_CODES, True)


class Box:
    """A conjunction of `conditions`, as a domain for each feature and the undecided `other_conditions`."""

    def __init__(self, features: Mapping[str, Feature], conditions: Iterable[Condition]) -> None:
        self._features = features
        self.domains: dict[str, FeatureDomain] = {}
        self.other_conditions: list[Condition] = list(conditions)
        self._proof_domains: dict[str, FeatureDomain] = {}
        self._has_contradiction = False
        # A narrower domain can simplify another condition, so iterate to a fixed point.
        while True:
            previous_domains = dict(self.domains)
            pending = self.other_conditions
            self.other_conditions = []
            for condition in pending:
                self._add_condition(condition)
            self.other_conditions = list(dict.fromkeys(self.other_conditions))
            if not self.other_conditions or self.domains == previous_domains:
                break

    @property
    def is_possible(self) -> bool:
        """False only if the conditions are unsatisfiable in the proof domain. With `is_exact`, the converse holds."""
        return not self._has_contradiction and not any(self.get_domain(name).is_empty for name in self.domains)

    @property
    def is_exact(self) -> bool:
        """Whether `is_possible` decides satisfiability."""
        match self.other_conditions:
            case [] | [Inequality()]:
                return True
            case _:
                return False

    def get_domain(self, name: str) -> FeatureDomain:
        """Return the values of the feature `name` that are in the box and that a proof covers."""
        if name not in self._proof_domains:
            feature = self._features[name]
            domain = get_feature_domain(feature)
            if name in self.domains:
                domain = _round_inward(feature, self.domains[name] & domain)
            self._proof_domains[name] = domain
        return self._proof_domains[name]

    def to_conditions(self) -> tuple[Condition, ...]:
        """Return the conditions of each domain, followed by `other_conditions`."""
        conditions: list[Condition] = []
        for name, domain in self.domains.items():
            conditions += convert_domain_to_conditions(self._features[name], domain)
        return (*conditions, *self.other_conditions)

    def _add_condition(self, condition: Condition) -> None:
        if isinstance(condition, Threshold | Member | Missing):
            domain = _convert_condition_to_domain(self._features[condition.feature], condition)
            self.domains[condition.feature] = self.domains.get(condition.feature, domain) & domain
            self._proof_domains.pop(condition.feature, None)
            return
        truth_value = self._evaluate_condition(condition)
        if truth_value:
            return
        if truth_value is not None:
            self._has_contradiction = True
            self.other_conditions.append(condition)
        elif not isinstance(condition, AllOf) or condition.name:
            self.other_conditions.append(condition)
        elif not condition.negated:
            for operand in condition.conditions:
                self._add_condition(operand)
        else:
            undecided = tuple(operand for operand in condition.conditions if self._evaluate_condition(operand) is None)
            if len(undecided) == 1:
                self._add_condition(~undecided[0])
            else:
                self.other_conditions.append(AllOf(undecided, negated=True))

    def _evaluate_condition(self, condition: Condition) -> bool | None:
        """Return the truth value of `condition` if it is constant on the box, or else None."""
        if isinstance(condition, AllOf):
            truth_values = [self._evaluate_condition(operand) for operand in condition.conditions]
            if False in truth_values:
                return condition.negated
            return None if None in truth_values else not condition.negated
        if not self._may_satisfy(condition):
            return False
        return None if self._may_satisfy(~condition) else True

    def _may_satisfy(self, condition: Condition) -> bool:
        if isinstance(condition, Threshold | Member | Missing):
            feature = self._features[condition.feature]
            domain = self.get_domain(feature.name) & _convert_condition_to_domain(feature, condition)
            return not _round_inward(feature, domain).is_empty
        return self._may_satisfy_inequality(condition) if isinstance(condition, Inequality) else True

    def _may_satisfy_inequality(self, inequality: Inequality) -> bool:
        """Evaluate the box's best corner in the order that `predict` adds. Rounding is monotone, so that is exact."""
        sign = 1.0 if inequality.op in ("<", "<=") else -1.0
        minimum = sign * inequality.form.offset
        for term in inequality.form.terms:
            candidates = self._list_term_extremes(term, sign)
            if inequality.blank and None in candidates:
                return True
            defined_values = [sign * number for number in candidates if number is not None]
            if not defined_values:
                return False
            minimum += min(defined_values)
        bound = sign * inequality.bound
        # Both comparisons are false for NaN, which results from an overflow and proves nothing.
        is_violated = minimum >= bound if inequality.op in ("<", ">") else minimum > bound
        return not is_violated

    def _list_term_extremes(self, term: Slope | Points, sign: float) -> list[float | None]:
        """Return values of `term` on the box that include the minimizer of `sign * term`. None is undefined."""
        domain = self.get_domain(term.feature)
        candidates: list[float | None] = [term.blank] if domain.allows_missing else []
        if isinstance(term, Points):
            points = dict(term.points)
            categories = self._features[term.feature].categories
            candidates += [points.get(categories[code], term.other) for code in domain.codes]
        elif domain.allows_non_missing:
            endpoint = domain.high if sign * term.weight < 0 else domain.low
            candidates.append(term.weight * endpoint if term.weight else 0.0)
        return candidates


def simplify_conditions(features: Mapping[str, Feature], conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Return a shorter conjunction that is equivalent to `conditions` on the proof domain of `features`."""
    box = Box(features, conditions)
    merged = box.to_conditions()
    if not box.other_conditions or not box.is_possible:
        return merged
    retained = merged
    for condition in merged[: -len(box.other_conditions)]:
        remaining = tuple(other for other in retained if other is not condition and other != condition)
        is_implied = not Box(features, [*remaining, ~condition]).is_possible
        if is_implied:
            retained = remaining
    return retained


class RegionMerger:
    """The fast path of `simplify_conditions` for one region from each list of `regions`. It caches their domains."""

    def __init__(self, features: Mapping[str, Feature], regions: Sequence[Sequence[Sequence[Condition]]]) -> None:
        self._features = features
        self._regions = regions
        self._get_domains = lru_cache(_MERGER_CACHE_SIZE)(self._compute_domains)
        self._get_conditions = lru_cache(_MERGER_CACHE_SIZE)(self._compute_conditions)

    def __call__(self, region_indices: Sequence[int]) -> tuple[Condition, ...] | None:
        """Return the intersection of the regions at `region_indices`, or None if one is not a box."""
        merged: dict[str, FeatureDomain] = {}
        for list_index, region_index in enumerate(region_indices):
            domains = self._get_domains(list_index, region_index)
            if domains is None:
                return None
            for name, domain in domains.items():
                merged[name] = merged[name] & domain if name in merged else domain
        conditions: list[Condition] = []
        for name, domain in merged.items():
            conditions += self._get_conditions(name, domain)
        return tuple(conditions)

    def _compute_domains(self, list_index: int, region_index: int) -> dict[str, FeatureDomain] | None:
        region = self._regions[list_index][region_index]
        if not all(isinstance(condition, Threshold | Member | Missing) for condition in region):
            return None
        return Box(self._features, region).domains

    def _compute_conditions(self, name: str, domain: FeatureDomain) -> list[Condition]:
        return convert_domain_to_conditions(self._features[name], domain)
