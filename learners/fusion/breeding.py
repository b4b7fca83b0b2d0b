"""The compiled genetic operators: random programs, tournament selection, crossover and mutation."""

import numpy as np
from numpy.random import Generator

from ...rules.common.arrays import FloatArray
from ...rules.common.jit import Kernel, register_helper
from .genes import ABOVE, ADD, CONSTANT, HUNDREDTHS, IF, INPUT, KINDS, MAX_PROGRAM_LENGTH, Genes, count_genes, get_arity

# Cumulative probabilities of the genetic operators. The remainder is point mutation.
_CROSSOVER = 0.5
_SUBTREE_MUTATION = 0.7
_SHRINK_MUTATION = 0.8
_TOURNAMENT_SIZE = 5


@Kernel
def breed_programs(
    random: Generator, parents: Genes, fitness: FloatArray, operators: Genes, column_count: int, children: Genes
) -> None:
    """Fill the zeroed `children` with `parents` that have one subtree replaced or, without parents, at random."""
    replacement = np.empty(MAX_PROGRAM_LENGTH, np.int32)
    for child in children:
        if not len(parents):
            _grow_program(random, operators, column_count, 1 + _sample_index(random, 11), child)
            continue
        parent = parents[_run_tournament(random, fitness)]
        length = count_genes(parent)
        root = _sample_index(random, length)
        old_size = _get_subtree_size(parent, root)
        draw = random.random()
        if draw < _CROSSOVER:
            # Langdon's size-fair crossover limits the inserted subtree by the size of the removed one.
            donor = parents[_run_tournament(random, fitness)]
            new_size = _copy_random_subtree(random, donor, 0, count_genes(donor) - 1, 2 * old_size + 1, replacement)
        elif draw < _SUBTREE_MUTATION:
            new_size = _grow_program(random, operators, column_count, 1 + _sample_index(random, 5), replacement)
        elif draw < _SHRINK_MUTATION:
            max_size = max(old_size - 1, 1)
            new_size = _copy_random_subtree(random, parent, root + 1 - old_size, root, max_size, replacement)
        else:
            replacement[0] = _mutate_argument(random, parent[root], column_count)
            old_size = 1
            new_size = 1
        if length - old_size + new_size > MAX_PROGRAM_LENGTH:
            old_size = 0
            new_size = 0
        start = root + 1 - old_size
        for index in range(length - old_size + new_size):
            if index < start:
                child[index] = parent[index]
            elif index < start + new_size:
                child[index] = replacement[index - start]
            else:
                child[index] = parent[index + old_size - new_size]


@register_helper
def _sample_index(random: Generator, count: int) -> int:
    return int(random.random() * count)


@register_helper
def _sample_argument(random: Generator, scale: float) -> int:
    """Return a number in hundredths from the triangular distribution on [-`scale`, `scale`]."""
    return int((random.random() - random.random()) * scale * HUNDREDTHS)


@register_helper
def _get_subtree_size(program: Genes, root: int) -> int:
    """Return the number of genes in the subtree of `program` that ends at the index `root`."""
    size = 0
    pending_count = 1
    while pending_count:
        pending_count += get_arity(program[root - size]) - 1
        size += 1
    return size


@register_helper
def _grow_program(random: Generator, operators: Genes, column_count: int, size: int, output: Genes) -> int:
    """Write a random program of about `size` genes to `output`, and return its length."""
    length = 0
    stack_depth = 0
    while length < size or stack_depth > 1:
        kind = operators[_sample_index(random, len(operators))]
        must_reduce = length + stack_depth >= size and stack_depth > 1
        if must_reduce and not 1 < get_arity(kind) <= stack_depth:
            continue
        argument = 0
        if must_reduce or (get_arity(kind) <= stack_depth and random.random() < 0.6):
            sign = 1 if random.random() < 0.7 else -1
            if kind == ADD:
                argument = sign * HUNDREDTHS
            elif kind in (ABOVE, IF):
                argument = _sample_argument(random, 2.0)
        elif random.random() < 0.85:
            kind = INPUT
            argument = _sample_index(random, column_count)
        else:
            kind = CONSTANT
            argument = _sample_argument(random, 2.0)
        output[length] = kind + KINDS * argument
        length += 1
        stack_depth += 1 - get_arity(kind)
    return length


@register_helper
def _run_tournament(random: Generator, fitness: FloatArray) -> int:
    """Return the index with the highest `fitness` in a random sample."""
    best_index = _sample_index(random, len(fitness))
    for _ in range(_TOURNAMENT_SIZE - 1):
        index = _sample_index(random, len(fitness))
        if fitness[index] > fitness[best_index]:
            best_index = index
    return best_index


@register_helper
def _copy_random_subtree(random: Generator, donor: Genes, first: int, last: int, max_size: int, output: Genes) -> int:
    """Copy a subtree of at most `max_size` from `donor[first : last + 1]` to `output`, and return its size."""
    while True:
        root = first + _sample_index(random, last + 1 - first)
        size = _get_subtree_size(donor, root)
        if size <= max_size:
            for index in range(size):
                output[index] = donor[root + 1 - size + index]
            return size


@register_helper
def _mutate_argument(random: Generator, gene: int, column_count: int) -> int:
    """Return `gene` with a random column or a perturbed number, if it has an argument."""
    kind = gene % KINDS
    if kind == INPUT:
        return INPUT + KINDS * _sample_index(random, column_count)
    if kind in (CONSTANT, ABOVE, ADD, IF):
        return gene + KINDS * _sample_argument(random, 0.8)
    return gene
