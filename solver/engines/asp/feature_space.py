"""The feature space as propositions, for features.lp: ordered thresholds, categories and missing values."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from ....rules import Feature
from ....rules.analysis.domains import get_feature_domain
from ....rules.common.floats import get_next_float
from ....rules.ir.instructions import InSet, LessEqual
from ...problem import GroundRule, Point
from ..lp.affine import Choice
from ..lp.variables import IsTrue, OrderLiteral, Variable
from .facts import FALSE, TRUE, Connective, Facts


class FeatureSpaceEncoder(Facts):
    """Encodes predicates on `features`. After grounding, it collects new thresholds and compounds as ground rules."""

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        self.features = features
        self.pending_rules: list[GroundRule] | None = None
        """None before grounding, and then the rules that clingo does not have yet."""
        self.missing_literals: list[int] = []
        self.numbers: dict[int, Variable] = {}
        """The variable of each numeric feature, by slot."""
        self.categories: dict[int, Choice] = {}
        """For each categorical feature, the literals of its categories and then of the missing value."""
        self._threshold_literals: dict[Variable, dict[float, int]] = {}
        for slot, feature in enumerate(features):
            if feature.categorical:
                self._add_categorical_feature(slot, feature)
            else:
                domain = get_feature_domain(feature)
                self.numbers[slot] = Variable(domain.low, domain.high, feature.is_integer)
                self.missing_literals.append(self.add_free_proposition() if feature.optional else FALSE)

    def add_free_proposition(self) -> int:
        """Return a new proposition whose truth value the solver chooses."""
        proposition = self.allocate_propositions()
        if self.pending_rules is None:
            self.lines.append(f"free({proposition}).")
        else:
            self.pending_rules.append(GroundRule((proposition,), (), choice=True))
        return proposition

    def add_implication(self, premise: int, conclusion: int) -> None:
        """Require the literal `conclusion` to be true whenever `premise` is."""
        if self.pending_rules is None:
            self.lines.append(f"implies({self.to_proposition(premise)},{conclusion}).")
        else:
            self.pending_rules.append(GroundRule((), (premise, -conclusion)))

    def define_compound(self, proposition: int, connective: Connective, operands: Sequence[int]) -> None:
        if self.pending_rules is None:
            super().define_compound(proposition, connective, operands)
        elif connective == "and":
            self.pending_rules.append(GroundRule((proposition,), tuple(operands)))
        else:
            self.pending_rules += [GroundRule((proposition,), (operand,)) for operand in operands]

    def encode_threshold(self, variable: Variable, bound: float) -> int:
        """Return the literal of `variable <= bound`."""
        if variable.is_integer and math.isfinite(bound):
            bound = float(math.floor(bound))
        if not variable.low <= bound < variable.high or bound == -math.inf:
            return TRUE if bound >= variable.high else FALSE
        literals = self._threshold_literals.setdefault(variable, {})
        if bound not in literals:
            literals[bound] = self.add_free_proposition()
            if self.pending_rules is not None:
                self._insert_order_literal(variable, bound)
        return literals[bound]

    def encode_atomic_predicate(self, predicate: LessEqual | InSet, /) -> int:
        if predicate.slot in self.categories:
            return self._encode_categorical_predicate(predicate)
        assert isinstance(predicate, LessEqual)
        literal = self.encode_threshold(self.numbers[predicate.slot], predicate.bound)
        return self.guard_missing(literal, self.missing_literals[predicate.slot], predicate.result_if_missing)

    def guard_missing(self, literal: int, missing_literal: int, result_if_missing: bool) -> int:
        """Return a literal that equals `result_if_missing` if `missing_literal` is true, and `literal` otherwise."""
        if missing_literal == FALSE:
            return literal
        if result_if_missing:
            return self.encode_disjunction((literal, missing_literal))
        return self.encode_conjunction((literal, -missing_literal))

    def to_program_text(self) -> str:
        """Return all facts, for grounding. Later additions go to `pending_rules`."""
        for variable, literals in self._threshold_literals.items():
            for bound in sorted(literals):
                self._insert_order_literal(variable, bound)
        self.pending_rules = []
        return "\n".join(self.lines)

    def get_cell_bounds(self, is_true: IsTrue) -> tuple[Point, Point]:
        """Return the lowest and the highest point of the assignment `is_true`. A missing feature is NaN in both."""
        bounds = np.full((len(self.features), 2), np.nan)
        for slot, missing_literal in enumerate(self.missing_literals):
            if is_true(missing_literal):
                continue
            if variable := self.numbers.get(slot):
                bounds[slot] = variable.get_float_range(variable.get_cell_index(is_true))
            else:
                literals = self.categories[slot].literals
                bounds[slot] = next(code for code, literal in enumerate(literals) if is_true(literal))
        return bounds[:, 0], bounds[:, 1]

    def _add_categorical_feature(self, slot: int, feature: Feature) -> None:
        allows_missing = feature.optional or not feature.categories
        value_count = len(feature.categories) + int(allows_missing)
        first_literal = self.allocate_propositions(value_count)
        literals = list(range(first_literal, first_literal + value_count))
        self.lines += [f"category({slot},{literal})." for literal in literals]
        if not allows_missing:
            literals.append(FALSE)
        self.categories[slot] = Choice(literals)
        self.missing_literals.append(literals[-1])

    def _encode_categorical_predicate(self, predicate: LessEqual | InSet) -> int:
        """Return the literal of `predicate`, from the values that pass it or, if fewer, from those that fail it."""
        literals = self.categories[predicate.slot].literals
        known_codes = range(len(literals) - 1)
        if isinstance(predicate, InSet):
            passing = {literals[code] for code in known_codes if code in predicate.codes}
        else:
            passing = {literals[code] for code in known_codes if code <= predicate.bound}
        if predicate.result_if_missing:
            passing.add(literals[-1])
        failing = set(literals) - passing
        if len(passing) < len(failing):
            return self.encode_disjunction(passing)
        return -self.encode_disjunction(failing)

    def _insert_order_literal(self, variable: Variable, bound: float) -> None:
        """Insert the threshold `bound` among the order literals of `variable`, and chain it to its neighbours."""
        literal = self._threshold_literals[variable][bound]
        order_literals = variable.order_literals
        index = bisect_left(order_literals, (bound,))
        if index:
            self.add_implication(order_literals[index - 1].literal, literal)
        if index < len(order_literals):
            self.add_implication(literal, order_literals[index].literal)
        next_value = get_next_float(bound)
        if variable.is_integer:
            next_value = max(bound + 1, next_value)
        order_literals.insert(index, OrderLiteral(bound, next_value, literal))
