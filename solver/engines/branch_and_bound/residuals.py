"""Rule lists over sums whose outputs are all nearly 0, such as the quorum and the tie-break of a vote.

The search treats such an output as rounding error, so only a near tie needs the exact value.
"""

from typing import NamedTuple

import numpy as np

from ....rules.ir.instructions import And, Instruction, Not, Predicate, RuleListOp

_MAX_RESIDUAL = 2.0**-24


class Residual(NamedTuple):
    max_magnitude: float
    defined_if: tuple[Predicate, ...]
    """The output is defined exactly where all of these are true."""


def find_residual(instruction: Instruction) -> Residual | None:
    """Return `instruction` as a residual, if it is one. Its undefined rows must precede its defined rows."""
    if not isinstance(instruction, RuleListOp) or instruction.table.shape[1] != 1:
        return None
    magnitudes = []
    defined_if = []
    for rule in instruction.rules:
        magnitude = abs(instruction.table.item(rule.row))
        if rule.exceptions or magnitude > _MAX_RESIDUAL:
            return None
        if not np.isnan(magnitude):
            magnitudes.append(magnitude)
        elif magnitudes or not rule.predicates:
            return None
        else:
            defined_if.append(Not(And(rule.predicates)))
        if not rule.predicates:
            break
    return Residual(max(magnitudes), tuple(defined_if))
