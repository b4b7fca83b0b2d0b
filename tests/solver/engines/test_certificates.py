"""The exact simplex and the certificate check, against z3 over rationals."""

import math
import random
from fractions import Fraction

import numpy as np
import z3

from conjoin.solver.engines.lp.certificates import Conflict, verify_multipliers
from conjoin.solver.engines.lp.checker import LinearChecker
from conjoin.solver.engines.lp.half_spaces import Bound, HalfSpace, to_fraction
from conjoin.solver.engines.lp.highs import HintSolver, SlackSolution
from tests.support.environment import ROUNDS

UNBOUNDED = Bound(-math.inf), Bound(math.inf)


def generate_system(seed):
    """Return half-spaces and a box with frequent exact ties, in units from 1e-12 to 1e16."""
    rng = random.Random(seed)
    exponents = {name: rng.choice((-12, -3, 0, 0, 9, 16)) for name in "abcd"[: rng.randint(1, 4)]}
    box = {}
    for name, exponent in exponents.items():
        low, high = (
            Bound(float(f"{value}e{exponent}"), rng.random() < 0.5) for value in sorted(rng.sample(range(-3, 4), 2))
        )
        box[name] = rng.choice((low, UNBOUNDED[0])), rng.choice((high, UNBOUNDED[1]))
    spaces = []
    for _ in range(rng.randint(2, 6)):
        weights = {name: rng.randint(-3, 3) / Fraction(10) ** exponent for name, exponent in exponents.items()}
        spaces.append(HalfSpace(weights, Fraction(rng.randint(-3, 3)), rng.random() < 0.5))
    return spaces, box


def list_constraints(spaces, box, values, convert):
    for space in spaces:
        total = sum(convert(weight) * values[name] for name, weight in space.weights.items())
        yield total < convert(space.bound) if space.strict else total <= convert(space.bound)
    for name, ends in box.items():
        for sign, end in zip((1, -1), ends, strict=True):
            if math.isfinite(end.value):
                distance = sign * (values[name] - convert(to_fraction(end.value)))
                yield distance > 0 if end.is_open else distance >= 0


def is_satisfiable(spaces, box):
    constraints = list_constraints(spaces, box, {name: z3.Real(name) for name in box}, z3.RealVal)
    return z3.SimpleSolver().check(*constraints) == z3.sat


def test_checker_matches_z3():
    checker = LinearChecker()
    for seed in range(100 * ROUNDS):
        spaces, box = generate_system(seed)
        exact_result = checker.solve_exactly(spaces, box)
        if isinstance(exact_result, Conflict):
            assert not is_satisfiable([spaces[index] for index in exact_result.row_indices], box), seed
        else:
            assert all(list_constraints(spaces, box, exact_result, Fraction)), seed
            assert checker.find_conflict(spaces, box) is None, seed


def test_checker_rejects_false_infeasibility_from_highs(monkeypatch):
    def report_infeasible(_, system, row_mask):
        return SlackSolution(-1.0, np.zeros(len(system.variables)), dict.fromkeys(range(len(row_mask)), 1.0))

    monkeypatch.setattr(HintSolver, "maximize_slack", report_infeasible)
    for seed in range(40 * ROUNDS):
        spaces, box = generate_system(seed)
        assert isinstance(LinearChecker().solve(spaces, box), Conflict) != is_satisfiable(spaces, box), seed


def test_residual_weight_on_unbounded_variable_voids_certificate():
    multipliers = {0: Fraction(1), 1: Fraction(1)}
    box = {"a": UNBOUNDED, "b": UNBOUNDED}
    upper = HalfSpace({"a": Fraction(1), "b": Fraction(1)}, Fraction(0))
    parallel = HalfSpace({"a": Fraction(-1), "b": Fraction(-1)}, Fraction(-1))
    nearly_parallel = HalfSpace({"a": Fraction(-1), "b": Fraction(1, 10**20) - 1}, Fraction(-1))
    assert verify_multipliers([upper, parallel], multipliers, box).row_indices == [0, 1]
    assert verify_multipliers([upper, nearly_parallel], multipliers, box) is None
