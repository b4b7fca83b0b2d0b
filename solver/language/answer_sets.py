"""Solve a program with choices, where one assignment of the input atoms may have several answer sets or none."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import clingo

from ..engines.asp.interrupts import defer_interrupts
from ..engines.asp.session import Session
from ..problem import Deadline, GroundRule, Undecided, Verdict

type Pattern = Mapping[int, bool]
"""The truth value of each input atom."""

_CONFLICT_LIMIT_INCREMENT = 10_000


class AnswerSets:
    """A solver for `rules`, in which the atoms `inputs` are free."""

    def __init__(self, rules: Sequence[GroundRule], inputs: Sequence[int]) -> None:
        self._control = clingo.Control(["--warn=none"])
        self._options: Any = self._control.configuration.solve
        atoms = {*inputs, *(abs(literal) for rule in rules for literal in (*rule.head, *rule.body))}
        with self._control.backend() as backend:
            self._literals = {atom: backend.add_atom(clingo.Function("a", [clingo.Number(atom)])) for atom in atoms}
            self._literals |= {-atom: -literal for atom, literal in self._literals.items()}
            for rule in (GroundRule(tuple(inputs), (), choice=True), *rules):
                rule.add_to_backend(backend, self._literals.__getitem__)

    def compute_brave_consequences(self, pattern: Pattern, deadline: Deadline) -> set[int] | None:
        """Return the atoms that are true in some answer set under `pattern`, or None if there is no answer set."""
        return self._solve_pattern("brave", pattern, deadline)

    def find_answer_set(self, pattern: Pattern, deadline: Deadline) -> set[int] | None:
        """Return the true atoms of one answer set under `pattern`, or None if there is none."""
        return self._solve_pattern("auto", pattern, deadline)

    def _solve_pattern(self, mode: str, pattern: Pattern, deadline: Deadline) -> set[int] | None:
        self._options.enum_mode = mode
        self._options.models = "0" if mode == "brave" else "1"
        assumptions = [
            self._literals[atom if is_true else -atom] for atom, is_true in pattern.items() if atom in self._literals
        ]
        # The conflict limit returns control to Python, which handles the deadline and Ctrl-C.
        conflict_limit = 0
        while True:
            conflict_limit += _CONFLICT_LIMIT_INCREMENT
            deadline.check()
            self._options.solve_limit = str(conflict_limit)
            true_atoms = None
            with defer_interrupts(), self._control.solve(assumptions, yield_=True) as handle:
                for model in handle:
                    true_atoms = {symbol.arguments[0].number for symbol in model.symbols(atoms=True)}
                if handle.get().exhausted or (true_atoms is not None and mode != "brave"):
                    return true_atoms


def iter_input_patterns(session: Session, inputs: Sequence[int], deadline: Deadline) -> Iterator[Pattern]:
    """Yield each assignment of the atoms `inputs` that some sample of `session` produces."""
    guard = session.facts.add_free_proposition()
    while (outcome := session.solve_literals([guard], deadline, inputs)).verdict == Verdict.FOUND:
        yield {atom: atom in outcome.atoms for atom in inputs}
        literals = [session.get_literal(atom if atom in outcome.atoms else -atom) for atom in inputs]
        session.engine.add_nogood([guard, *literals])
    if outcome.verdict == Verdict.UNKNOWN:
        raise Undecided("The cases that the choices depend on could not be enumerated.", deadline.get_unknown_reason())
