"""The encoding of programs: arrays of genes in postfix order, padded with zeros.

`gene % KINDS` is a gene's kind. `gene // KINDS` is its argument: a column index, or a number in hundredths.
"""

import numpy as np
from numpy.typing import NDArray

from ...rules.common.jit import register_helper

type Genes = NDArray[np.int32]

INPUT, CONSTANT, ABOVE, ADD, MULTIPLY, DIVIDE, MIN, MAX, IF = range(1, 10)
"""With `n` the gene's argument: ABOVE is `a > n`, ADD is `a + n * b`, and IF is `b if a > n else c`.

DIVIDE is `a / max(b, 1)`. Inputs are centered on 0, so a plain ratio would have a pole among ordinary scores.
"""
KINDS = 16
HUNDREDTHS = 100
MAX_PROGRAM_LENGTH = 48
MAX_MAGNITUDE = 10.0
"""Inputs are clipped to this, so that no formula overflows."""


@register_helper
def get_arity(gene: int) -> int:
    """Return the number of operands of `gene`."""
    kind = gene % KINDS
    return (kind >= ABOVE) + (kind >= ADD) + (kind >= IF)


@register_helper
def count_genes(program: Genes) -> int:
    """Return the length of `program` without its padding."""
    length = 0
    while length < MAX_PROGRAM_LENGTH and program[length]:
        length += 1
    return length
