"""A grounded clingo program over a problem's facts, with the LP checker as a propagator."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import clingo

from ...problem import Deadline, GroundRule
from ..lp.checker import LinearChecker
from ..lp.propagator import LinearPropagator
from ..lp.variables import IsTrue, LinkedVariable
from .arithmetic import ArithmeticEncoder
from .encodings import load_encodings
from .facts import TRUE
from .interrupts import defer_interrupts

_ENCODINGS = ("logic", "trees", "rules", "features", "sums")
_INITIAL_CONFLICT_LIMIT = 200
_SECONDS_BETWEEN_RESTARTS = 0.15


class GroundedProgram:
    """Grounds `facts` and `extra_program`, such as join.lp. Literals refer to the propositions of `facts`."""

    def __init__(self, facts: ArithmeticEncoder, extra_program: str = "") -> None:
        self.facts = facts
        self.checker = LinearChecker()
        self.control = clingo.Control(["--warn=none", "--models=0", "--project=project"])
        self._solve_options: Any = self.control.configuration.solve
        self.control.enable_cleanup = False
        self.control.add("\n".join((load_encodings(*_ENCODINGS), "#show.", extra_program, facts.to_program_text())))
        self.control.ground()
        self._program_literals: dict[int, int] = {}
        self._propagator = LinearPropagator(facts.guarded, self.checker, self.get_program_literal)
        if facts.guarded:
            self._propagator.unmapped_propositions = self._list_linear_propositions()
            self.control.register_propagator(self._propagator)  # pyright: ignore[reportArgumentType]

    def get_program_literal(self, literal: int) -> int:
        """Return clingo's program literal for `literal`. A proposition that was not grounded is false."""
        if literal < 0:
            return -self.get_program_literal(-literal)
        if literal not in self._program_literals:
            atom = self.control.symbolic_atoms[clingo.Function("holds", [clingo.Number(literal)])]
            if atom and atom.literal:
                self._program_literals[literal] = atom.literal
            else:
                self._program_literals[literal] = -self.get_program_literal(TRUE)
        return self._program_literals[literal]

    def add_rules(self, rules: Iterable[GroundRule], new_propositions: Iterable[int] = ()) -> None:
        """Add `rules`, after creating an atom for each of `new_propositions`, which were not grounded."""
        with self.control.backend() as backend:
            for proposition in new_propositions:
                self._program_literals[proposition] = backend.add_atom()
            for rule in rules:
                rule.add_to_backend(backend, self.get_program_literal)

    def add_nogood(self, literals: Iterable[int]) -> None:
        """Forbid all assignments in which every one of `literals` is true."""
        self._flush_pending_rules()
        self.add_rules([GroundRule((), tuple(literals))])

    def find_first_model[T](
        self, assumptions: Sequence[int], deadline: Deadline, read_assignment: Callable[[IsTrue], T]
    ) -> T | None:
        """Return the result of `read_assignment` on a model of the literals `assumptions`, or None if there is none."""
        results: list[T] = []

        def record_model(model: clingo.Model) -> bool:
            results.append(read_assignment(lambda literal: model.is_true(self.get_program_literal(literal))))
            return False

        self._flush_pending_rules()
        program_literals = list(map(self.get_program_literal, assumptions))
        for _ in self.enumerate_models(program_literals, deadline, record_model):
            pass
        return results[0] if results else None

    def enumerate_models(
        self, program_literals: Sequence[int], deadline: Deadline, on_model: Callable[[clingo.Model], bool]
    ) -> Iterator[None]:
        """Call `on_model` with each model of `program_literals` until it returns False. Yield before each restart.

        Restarts let `deadline` and Ctrl-C take effect. Clingo keeps what it has learned, but may repeat models.
        """
        self.checker.deadline = deadline
        conflict_limit = _INITIAL_CONFLICT_LIMIT
        while True:
            deadline.check()
            start_time = time.monotonic()
            self._solve_options.solve_limit = str(conflict_limit)
            with defer_interrupts() as interrupts:
                self._propagator.interrupts = interrupts
                if self._run_solver(program_literals, deadline, on_model):
                    return
            if time.monotonic() - start_time < _SECONDS_BETWEEN_RESTARTS:
                conflict_limit *= 2
            yield

    def _run_solver(
        self, program_literals: Sequence[int], deadline: Deadline, on_model: Callable[[clingo.Model], bool]
    ) -> bool:
        """Search up to the conflict limit. Return whether the search is exhausted or `on_model` has ended it."""
        with self.control.solve(program_literals, yield_=True) as handle:
            for model in handle:
                if self._propagator.interrupts:
                    return False
                if self._propagator.exception:
                    raise self._propagator.exception
                deadline.check()
                if not on_model(model):
                    return True
            return handle.get().exhausted

    def _list_linear_propositions(self) -> list[int]:
        """Return the guards of the half-spaces and the order literals of their variables."""
        propositions = [abs(row.literal) for row in self.facts.guarded]
        variables = {variable for row in self.facts.guarded for variable in row.space.weights}
        for variable in variables:
            bounded = variable.argument if isinstance(variable, LinkedVariable) else variable
            propositions += [order_literal.literal for order_literal in bounded.order_literals]
        return propositions

    def _flush_pending_rules(self) -> None:
        """Pass the rules that the encoder has collected since grounding to clingo."""
        rules = self.facts.pending_rules
        if not rules:
            return
        self.add_rules(rules, dict.fromkeys(head for rule in rules for head in rule.head))
        self._propagator.unmapped_propositions += [rule.head[0] for rule in rules if rule.choice]
        rules.clear()
