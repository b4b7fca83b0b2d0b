"""One run of genetic programming, with the area under the ROC convex hull as fitness."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...rules.common.arrays import BoolArray, FloatArray
from .breeding import breed_programs
from .fitness import BLOCK_SIZE, PADDING_KEY, compute_hull_areas, compute_rank_keys
from .genes import ABOVE, ADD, DIVIDE, IF, KINDS, MAX, MAX_PROGRAM_LENGTH, MIN, MULTIPLY, Genes, get_arity

type Program = tuple[int, ...]

PIECEWISE_LINEAR = (ADD, ADD, ADD, MIN, MIN, MAX, MAX, IF, ABOVE)
ALL_OPERATORS = (*PIECEWISE_LINEAR, MULTIPLY, MULTIPLY, DIVIDE)
"""Each operator is repeated in proportion to its sampling probability."""

PARSIMONY = 0.003
"""The proportion of the area above the hull that a gene must remove."""

_ELITE_COUNT = 25
_MAX_SAMPLED_SUBTREE_SIZE = 11
_SUBTREE_SAMPLE_SIZE = 200
_KEYS_PER_BATCH = 1 << 17
"""Small enough to stay in the CPU cache between evaluation, sorting and the hull computation."""
_CACHE_LINE_BYTES = 64


class FitnessEvaluator:
    """Computes programs' areas on `inputs`, of shape (classifier_count, row_count), up to `max_fpr`."""

    def __init__(self, inputs: FloatArray, positive: BoolArray, max_fpr: float = 1.0) -> None:
        self.column_count, row_count = inputs.shape
        self._positive = positive.astype(np.int32)
        self._positive_count = int(positive.sum())
        self._negative_count = row_count - self._positive_count
        self._max_fpr = float(max_fpr)
        padded_count = math.ceil(row_count / BLOCK_SIZE) * BLOCK_SIZE
        self._registers = _allocate_aligned(self.column_count + 2 * MAX_PROGRAM_LENGTH, padded_count, np.float32)
        self._registers[: self.column_count, :row_count] = inputs
        self._keys = _allocate_aligned(max(_KEYS_PER_BATCH // padded_count, 1), padded_count, np.int32)
        self._keys[:] = PADDING_KEY
        self.cache: dict[bytes, float] = {}

    def compute_areas(self, programs: Genes) -> FloatArray:
        """Return the area under the ROC convex hull of each of `programs`, using cached areas where possible."""
        cache_keys = programs.view(f"V{programs.strides[0]}").ravel().tolist()
        uncached = {key: index for index, key in enumerate(cache_keys) if key not in self.cache}
        areas = self._evaluate_programs(programs[list(uncached.values())])
        self.cache.update(zip(uncached, areas.tolist(), strict=True))
        return np.array([self.cache[key] for key in cache_keys])

    def _evaluate_programs(self, programs: Genes) -> FloatArray:
        areas = np.empty(len(programs))
        batch_size = len(self._keys)
        for start in range(0, len(programs), batch_size):
            batch = slice(start, start + batch_size)
            keys = self._keys[: len(programs) - start]
            compute_rank_keys(programs[batch], self._registers, self._positive, keys)
            # NumPy's vectorized sort is several times as fast as any that Numba can compile.
            keys.sort()
            compute_hull_areas(keys, self._negative_count, self._positive_count, self._max_fpr, areas[batch])
        return areas


class EvolutionRun:
    """A population of `population_size` programs over `operators`, and the history of its fittest programs."""

    def __init__(
        self, evaluator: FitnessEvaluator, population_size: int, operators: tuple[int, ...], random: Generator
    ) -> None:
        self.evaluator = evaluator
        self.programs = np.zeros((0, MAX_PROGRAM_LENGTH), np.int32)
        """In descending order of fitness."""
        self._fitness = np.zeros(0)
        self._population_size = population_size
        self._operators = np.array(operators, np.int32)
        self._random = random
        self._elite_history: list[Genes] = []

    def advance_generation(self) -> None:
        """Breed and evaluate one generation, which includes the fittest parent."""
        children = np.zeros((self._population_size, MAX_PROGRAM_LENGTH), np.int32)
        column_count = self.evaluator.column_count
        breed_programs(self._random, self.programs, self._fitness, self._operators, column_count, children)
        if len(self.programs):
            children[0] = self.programs[0]
        areas = self.evaluator.compute_areas(children)
        fitness = -np.log(1.0001 - areas) - PARSIMONY * np.count_nonzero(children, axis=1)
        order = np.argsort(-fitness, stable=True)
        self.programs = children[order]
        self._fitness = fitness[order]
        self._elite_history.append(self.programs[:_ELITE_COUNT].copy())

    def collect_subtrees(self) -> list[Program]:
        """Return the fittest program's subtrees, and a sample of the small subtrees of each generation's elite."""
        if not self._elite_history:
            return []
        elite = dict.fromkeys(map(tuple, np.concatenate(self._elite_history).tolist()))
        subtrees = dict.fromkeys(subtree for program in elite for subtree in _iter_subtrees(program))
        small_subtrees = [subtree for subtree in subtrees if len(subtree) <= _MAX_SAMPLED_SUBTREE_SIZE]
        indices = self._random.permutation(len(small_subtrees))[:_SUBTREE_SAMPLE_SIZE]
        sample = [small_subtrees[index] for index in indices]
        return [*_iter_subtrees(tuple(self.programs[0].tolist())), *sample]


def _iter_subtrees(program: Program) -> Iterator[Program]:
    """Yield the subtrees of `program`, except leaves and sums, which a weighted sum of subtrees can express."""
    starts: list[int] = []
    for index, gene in enumerate(filter(None, program)):
        arity = get_arity(gene)
        if not arity:
            starts.append(index)
            continue
        del starts[len(starts) - arity + 1 :]
        if gene % KINDS != ADD:
            yield program[starts[-1] : index + 1]


def _allocate_aligned(height: int, width: int, dtype: Any) -> NDArray[Any]:
    """Return zeros of shape (`height`, `width`) aligned to a cache line, which speeds up vector code by a third."""
    buffer = np.zeros(height * width + _CACHE_LINE_BYTES // np.dtype(dtype).itemsize, dtype)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + height * width].reshape(height, width)
