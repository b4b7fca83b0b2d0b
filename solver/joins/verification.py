"""Deciding the candidate tuples of a join, by the cheapest method: closed form, sampling, one LP, or the solver."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ...rules import Condition, Inequality
from ...rules.analysis.domains import Box, get_feature_domain
from ...rules.analysis.paths import Region
from ...rules.model_data import Tuples
from ..problem import Deadline, Verdict
from ..witnesses.statistics import estimate_feature_statistics
from .enumeration import JoinProgram
from .inputs import JoinInputs
from .relaxation import Relaxation
from .sampling import WitnessSampler

_MAX_DISCRETE_COMBINATIONS = 4096
"""Combinations of categories, missing values and integers, beyond which only the LP relaxation tests implication."""


class TupleVerifier:
    """Verifies tuples of `inputs` within `deadline`. It grounds `program` only if the cheaper methods fail."""

    def __init__(self, inputs: JoinInputs, program: JoinProgram, deadline: Deadline) -> None:
        self._inputs = inputs
        self._program = program
        self._deadline = deadline
        self._features = {feature.name: feature for feature in inputs.model.features}
        self._relaxation = Relaxation(self._features, inputs.model.values)

    def verify_tuples(self, candidates: NDArray[np.int32]) -> Tuples:
        """Return the rows of `candidates` that are not refuted, with implied conditions removed from inequalities."""
        tuples = []
        simplified = {}
        undecided = []
        regions = [list(alternatives.regions) for alternatives in self._inputs.alternatives]
        for indices in candidates.tolist():
            self._deadline.check()
            box = Box(self._features, _collect_conditions(regions, indices))
            needs_search = box.is_possible and not box.is_exact
            required: set[Condition] = set()
            if needs_search:
                is_satisfiable, required = self._sampler.sample_box(box)
            else:
                is_satisfiable = box.is_possible and not self._inputs.has_merged_forms
            verdict = Verdict.FOUND if is_satisfiable else self._decide_tuple(indices, box)
            if verdict == Verdict.NONE:
                continue
            if verdict == Verdict.UNKNOWN:
                undecided.append(len(tuples))
            elif needs_search and any(isinstance(condition, Inequality) for condition in box.other_conditions):
                simplified[len(tuples)] = self._remove_implied(box.to_conditions(), required)
            tuples.append(indices)
        return Tuples(np.array(tuples, "<i4").tobytes(), simplified, tuple(undecided))

    def _decide_tuple(self, indices: Sequence[int], box: Box) -> Verdict:
        """Return whether `predict` selects the alternatives `indices` for one sample. `box` is their printed region."""
        if self._inputs.has_merged_forms:
            conditions = _collect_conditions(self._inputs.scored_regions, indices)
        elif box.is_possible:
            conditions = box.to_conditions()
        else:
            return Verdict.NONE
        if self._relaxation.is_infeasible(conditions):
            return Verdict.NONE
        return self._program.scored_session.solve_goals(conditions, self._deadline).verdict

    def _remove_implied(self, conditions: tuple[Condition, ...], required: set[Condition]) -> tuple[Condition, ...]:
        """Return `conditions` without those that the others are proved to imply. Those in `required` are not tested."""
        retained = list(conditions)
        for condition in conditions:
            if condition in required:
                continue
            others = [other for other in retained if other is not condition]
            if self._is_refuted([*others, ~condition]):
                retained = others
        return tuple(retained)

    def _is_refuted(self, conditions: Sequence[Condition]) -> bool:
        """Return whether the printed `conditions` are proved unsatisfiable."""
        if self._relaxation.is_infeasible(conditions):
            return True
        # An exact proof can be far harder than the join, and a redundant condition is harmless.
        if self._discrete_combination_count > _MAX_DISCRETE_COMBINATIONS:
            return False
        return self._program.printed_session.solve_goals(conditions, self._deadline).verdict == Verdict.NONE

    @cached_property
    def _discrete_combination_count(self) -> float:
        value_counts = []
        for feature in self._features.values():
            domain = get_feature_domain(feature)
            value_count = domain.high - domain.low + 1 if feature.is_integer else max(len(domain.codes), 1)
            value_counts.append(float(value_count + domain.allows_missing))
        return math.prod(value_counts)

    @cached_property
    def _sampler(self) -> WitnessSampler:
        model = self._inputs.model
        statistics = estimate_feature_statistics(model.program, model.decisions)
        return WitnessSampler(model.features, model.values, statistics)


def _collect_conditions(regions: Sequence[Sequence[Region]], indices: Sequence[int]) -> list[Condition]:
    """Return the conditions of the region at each of `indices`, from the corresponding list of `regions`."""
    selected = (model_regions[index] for model_regions, index in zip(regions, indices, strict=True))
    return list(chain.from_iterable(selected))
