"""Inequalities on affine forms as propositions: by logic, by a weight constraint, or by half-spaces for the LP."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ....rules.common.floats import choose_shortest_bound, get_previous_float
from ....rules.operations import Link
from ..lp.affine import Affine, Choice, add_affines, scale_affine
from ..lp.half_spaces import DYADIC_GRAIN, HalfSpace, Rounding, to_fraction
from ..lp.propagator import GuardedHalfSpace
from ..lp.variables import LinkedVariable, Variable
from .facts import FALSE, TRUE
from .feature_space import FeatureSpaceEncoder
from .order_encoding import OrderEncoder

_DISCRETE_TOLERANCE = 1e-7
"""Larger than the tolerance of the LP solver."""
_MAX_INVERSE_ERROR = 1e3


class InequalityEncoder:
    """Adds inequalities to `facts`, and defines the auxiliary variables of links and conditional values."""

    def __init__(self, facts: FeatureSpaceEncoder) -> None:
        self.guarded: list[GuardedHalfSpace] = []
        self.links: list[LinkedVariable] = []
        """The linked variables that occur in half-spaces."""
        self._facts = facts
        self._order_encoder = OrderEncoder(facts)
        self._link_definitions: dict[Variable, tuple[Link, Affine]] = {}
        self._unconstrained_links: set[Variable] = set()
        self._finite_variables: set[Variable] = set()

    def encode_at_most(self, value: Affine, limit: float) -> int:
        """Return the literal of `value <= limit`. Within the error of `value`, it may have either truth value."""
        if abs(limit) > 1e300:
            return TRUE if limit > 0 else FALSE
        is_single_term = not value.tables and len(value.weights) == 1 and any(value.weights.values())
        if is_single_term and next(iter(value.weights)) in self._link_definitions:
            return self._encode_by_inverse(value, limit)
        if not value.weights and not value.error and len(value.tables) < 2:
            choice, table = next(iter(value.tables.items()), (Choice([TRUE]), np.zeros(1)))
            passing_rows = np.flatnonzero(value.constant + table <= limit)
            return self._facts.encode_disjunction(choice.literals[row] for row in passing_rows)
        proposition = self._facts.add_free_proposition()
        bound, strict = choose_shortest_bound(limit)
        if not value.weights:
            self._order_encoder.add_weight_constraint(proposition, value, bound, strict)
            return proposition
        is_exact = not value.error
        below = self._build_half_space(value, bound + value.error, is_exact and strict)
        above = self._build_half_space(scale_affine(value, -1.0), value.error - bound, is_exact and not strict)
        self.guarded += [GuardedHalfSpace(proposition, below), GuardedHalfSpace(-proposition, above)]
        return proposition

    def define_conditional(self, literal: int, if_true: Affine, if_false: Affine) -> Affine:
        """Return a form that equals `if_true` where `literal` is true, and `if_false` elsewhere."""
        if literal == TRUE:
            return if_true
        if literal == FALSE:
            return if_false
        variable = Variable()
        undefined = set()
        for guard, value in ((literal, if_true), (-literal, if_false)):
            self._add_equation(guard, variable, replace(value, error=0.0))
            is_undefined = self._facts.encode_disjunction(value.undefined)
            undefined.add(self._facts.encode_conjunction((guard, is_undefined)))
        error = max(if_true.error, if_false.error, self._assign_tolerance(variable, if_true, if_false))
        return Affine(weights={variable: Fraction(1)}, error=error, undefined=frozenset(undefined - {FALSE}))

    def define_link(self, link: Link, argument: Affine, min_argument: float = -math.inf) -> Affine:
        """Return a form that equals `link.function(argument)`, where `argument` is at least `min_argument`."""
        low = link.function(min_argument)
        high = link.function(math.inf)
        variable = LinkedVariable(low, high, argument=Variable(min_argument), function=link.function)
        self._link_definitions[variable] = link, argument
        self._unconstrained_links.add(variable)
        error = self._assign_tolerance(variable, argument)
        return Affine(weights={variable: Fraction(1)}, error=error, undefined=argument.undefined)

    def _assign_tolerance(self, variable: Variable, *operands: Affine) -> float:
        """Return the error to allow for `variable`, and record whether `operands` give it finitely many values.

        Such a variable can lie exactly on a bound, where the LP's tolerance must not decide. The error allows both
        truth values there, and the check of the witness decides.
        """
        if not all(self._finite_variables.issuperset(operand.weights) for operand in operands):
            return 0.0
        self._finite_variables.add(variable)
        if isinstance(variable, LinkedVariable):
            return _DISCRETE_TOLERANCE
        return _DISCRETE_TOLERANCE * (1 + max(operand.magnitude for operand in operands))

    def _constrain_link(self, variable: LinkedVariable) -> None:
        """Tie `variable` to its argument. This waits until a half-space needs it, as most links are only inverted."""
        self._unconstrained_links.remove(variable)
        link, argument = self._link_definitions[variable]
        self._add_equation(TRUE, variable.argument, argument)
        for threshold in link.initial_cuts:
            self._facts.encode_threshold(variable.argument, float(threshold))
        self.links.append(variable)

    def _add_equation(self, guard: int, variable: Variable, value: Affine) -> None:
        """Require `variable` to equal `value`, within its error, if the literal `guard` is true."""
        difference = add_affines([value, Affine(weights={variable: Fraction(-1)})])
        for side in (difference, scale_affine(difference, -1.0)):
            space = self._build_half_space(side, value.error, strict=False)
            self.guarded.append(GuardedHalfSpace(guard, replace(space, defining=True)))

    def _encode_by_inverse(self, value: Affine, limit: float) -> int:
        """Encode `value <= limit`, where the only variable of `value` is a link, as a threshold on its argument."""
        ((variable, exact_weight),) = value.weights.items()
        weight = float(exact_weight)
        link, argument = self._link_definitions[variable]
        bound, strict = choose_shortest_bound(limit)
        target = (bound - value.constant) / weight
        if target in (variable.low, variable.high) and (target == variable.high) == ((weight > 0) == strict):
            is_saturated = self._encode_saturation(link, argument, target, is_lower=target == variable.low)
            return -is_saturated if strict else is_saturated
        threshold = link.inverse(target)
        if math.isfinite(threshold):
            error = value.error + value.rounding.absolute + value.rounding.relative.get(variable, 0.0) * abs(target)
            target_error = error / abs(weight) + 1e-15 * (abs(target) + abs(value.constant / weight))
            deviations = [abs(link.inverse(target + sign * target_error) - threshold) for sign in (-1, 1)]
            threshold_error = min(max(deviations), _MAX_INVERSE_ERROR)
            if argument.weights:
                rounding = Rounding(threshold_error, dyadic=False, monotone=value.rounding.monotone)
                argument = replace(argument, rounding=argument.rounding + rounding)
            else:
                argument = replace(argument, error=argument.error + threshold_error)
        if weight > 0:
            return self.encode_at_most(argument, get_previous_float(threshold) if strict else threshold)
        return -self.encode_at_most(argument, threshold if strict else get_previous_float(threshold))

    def _encode_saturation(self, link: Link, argument: Affine, range_end: float, is_lower: bool) -> int:
        """Return the literal that `link` rounds to `range_end`, which is possible only for an extreme `argument`."""
        threshold = link.inverse(range_end + (1e-15 if is_lower else -1e-15))
        is_rounded = self._facts.add_free_proposition()
        is_below = self.encode_at_most(argument, threshold)
        return self._facts.encode_conjunction((is_rounded, is_below if is_lower else -is_below))

    def _build_half_space(self, value: Affine, bound: float, strict: bool) -> HalfSpace:
        """Return `value <= bound`, or `value < bound` if `strict`, with a discrete variable for each table."""
        for variable in value.weights:
            if isinstance(variable, LinkedVariable) and variable in self._unconstrained_links:
                self._constrain_link(variable)
        weights = dict(value.weights)
        for choice, table in value.tables.items():
            # A table and its negation share a variable, so that they cancel in the LP. Adding 0.0 removes -0.0.
            sign = math.copysign(1.0, table[np.argmax(table != 0)])
            weights[self._order_encoder.encode_table(choice, sign * table + 0.0)] = to_fraction(sign)
        exact_bound = to_fraction(bound) - to_fraction(value.constant)
        rounding = value.rounding + Rounding(abs(bound) * 2.0**-52, dyadic=bound % DYADIC_GRAIN == 0)
        return HalfSpace(weights, exact_bound, strict, rounding=rounding)
