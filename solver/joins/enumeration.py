"""The join as a logic program, join.lp, whose answer sets are the tuples."""

from functools import cached_property
from itertools import chain

import clingo
import numpy as np

from ...rules import AllOf, Condition, Tree
from ...rules.common.arrays import Int64Array
from ...rules.ir.lowering import Lowering
from ..engines.asp.arithmetic import ArithmeticEncoder
from ..engines.asp.encodings import load_encodings
from ..engines.asp.session import Session
from ..problem import Deadline, Problem
from .inputs import JoinInputs, get_tree_op


class JoinProgram:
    """The clingo sessions of `inputs`. Each is grounded on first use, within `deadline`."""

    def __init__(self, inputs: JoinInputs, deadline: Deadline) -> None:
        self._inputs = inputs
        self._deadline = deadline

    @cached_property
    def scored_session(self) -> Session:
        """A session for the regions as `predict` evaluates them."""
        problem = self._build_problem(scored=self._inputs.has_merged_forms)
        return Session(problem, self._deadline, extend=self._encode_alternatives)

    @cached_property
    def printed_session(self) -> Session:
        """A session for the regions as they are printed."""
        if not self._inputs.has_merged_forms:
            return self.scored_session
        return Session(self._build_problem(scored=False), self._deadline)

    def enumerate_keys(self) -> tuple[Int64Array, bool]:
        """Return the keys of all answer sets, and whether each is known to be satisfiable."""
        program = self.scored_session.engine
        tuples: list[list[int]] = []

        def record_tuple(answer_set: clingo.Model) -> bool:
            atoms = answer_set.symbols(shown=True)
            pairs = sorted([argument.number for argument in atom.arguments] for atom in atoms)
            tuples.append([alternative for _, alternative in pairs])
            return True

        program.control.assign_external(clingo.Function("joining"), True)
        excluded_count = 0
        for _ in program.enumerate_models([], self._deadline, record_tuple):
            # The search restarts here, and must not repeat a tuple.
            with program.control.backend() as backend:
                for indices in tuples[excluded_count:]:
                    atoms = (clingo.parse_term(f"joined({model},{index})") for model, index in enumerate(indices))
                    backend.add_rule([], [backend.add_atom(atom) for atom in atoms])
            excluded_count = len(tuples)
        program.control.release_external(clingo.Function("joining"))
        strides = self._inputs.strides
        keys = np.array(tuples, np.int64).reshape(-1, len(strides)) @ strides
        return keys, not self.scored_session.facts.inexact

    def _build_problem(self, scored: bool) -> Problem:
        """Return a problem with the conditions of all regions, in their `scored` or else their printed form."""
        inputs = self._inputs
        conditions: list[Condition] = []
        for index, (decision, alternatives) in enumerate(inputs.relations):
            if isinstance(alternatives.source, Tree):
                # A condition on the decision adds its tree to the facts, and with it the tree's thresholds.
                conditions += decision.get_class_conditions(0)
                if not alternatives.source.arrays.other_conditions:
                    continue
            conditions += chain.from_iterable(inputs.scored_regions[index] if scored else alternatives.regions)
        return Problem(inputs.model.features, inputs.model.values, tuple(dict.fromkeys(conditions)))

    def _encode_alternatives(self, lowering: Lowering, facts: ArithmeticEncoder) -> str:
        """Add the input of join.lp to `facts`, and return that encoding."""
        inputs = self._inputs
        for model_index, (decision, alternatives) in enumerate(inputs.relations):
            if isinstance(alternatives.source, Tree):
                propositions = facts.encode_table_rows(get_tree_op(lowering, decision))
            else:
                regions = inputs.scored_regions[model_index] if inputs.has_merged_forms else alternatives.regions
                predicates = (lowering.lower_condition(AllOf(region)) for region in regions)
                propositions = [facts.to_proposition(facts.encode_predicate(predicate)) for predicate in predicates]
            facts.add_fact("model", model_index)
            for index in np.flatnonzero(alternatives.classes >= 0).tolist():
                facts.add_fact("alternative", model_index, index, propositions[index])
        return load_encodings("join")
