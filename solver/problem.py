"""The input of every engine (`Problem`), its time limit (`Deadline`) and its verdicts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np
lazy from clingo import Backend

from ..rules import Condition, ConjoinError, Feature, OutOfBudget, Value
from ..rules.common.arrays import FloatArray
from ..rules.common.jit import clock

type Point = FloatArray
"""One sample, with a value for each feature, encoded as `Feature` specifies."""


class Verdict(StrEnum):
    """The result of a search: a witness, a proof that there is none, or neither."""

    FOUND = "found"
    NONE = "none"
    UNKNOWN = "unknown"


class UnknownReason(StrEnum):
    """Why a search ended with neither a witness nor a proof."""

    TIMEOUT = "timeout"
    PRECISION = "precision"
    INCOMPLETE = "incomplete"
    """The engine does not decide goals of this kind. The portfolio then runs the next engine."""

    @property
    def description(self) -> str:
        if self == UnknownReason.TIMEOUT:
            return "Time ran out. A longer timeout may settle it."
        return "The solver reached the limit of its numerical precision, not the timeout."


class Undecided(OutOfBudget):
    """The solver could not decide `question`, for `reason`."""

    def __init__(self, question: str, reason: UnknownReason) -> None:
        super().__init__(question, reason)
        self.question = question
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.question} {self.reason.description}"


class Deadline:
    """A time limit of `seconds` from now, or no limit for None. Numba's compilation time does not count."""

    def __init__(self, seconds: float | None) -> None:
        is_valid = seconds is None or (isinstance(seconds, int | float | np.number) and seconds >= 0)
        if not is_valid:
            raise ConjoinError(f"timeout must be a non-negative number of seconds or None, got {seconds!r}.")
        self.seconds = math.inf if seconds is None else float(seconds)
        self._end_time = clock() + self.seconds
        self._was_exceeded = False

    @property
    def remaining(self) -> float:
        """The number of seconds until the deadline, or 0 once it has expired."""
        return max(0.0, self._end_time - clock())

    def get_unknown_reason(self) -> UnknownReason:
        """Return why a search under this deadline, which has just ended without a verdict, did so."""
        if self._was_exceeded or not self.remaining:
            return UnknownReason.TIMEOUT
        return UnknownReason.PRECISION

    def check(self, required_seconds: float = 0.0) -> None:
        """Raise `OutOfBudget` unless more than `required_seconds` remain."""
        if self.remaining <= required_seconds:
            self._was_exceeded = True
            raise OutOfBudget(
                f"No answer was found within the timeout of {self.seconds:g} seconds. Increase the timeout."
            )


class GroundRule(NamedTuple):
    """Atoms are positive integers, and `not a` is -a. With no head and no choice, it is an integrity constraint."""

    head: tuple[int, ...]
    body: tuple[int, ...]
    choice: bool = False
    weights: tuple[int, ...] | None = None
    lower_bound: int = 0
    """With `weights`, the body is true if the weights of its true literals sum to at least this value."""

    def add_to_backend(self, backend: Backend, get_program_literal: Callable[[int], int]) -> None:
        """Add the rule to clingo's `backend`, with each literal mapped by `get_program_literal`."""
        head = list(map(get_program_literal, self.head))
        body = list(map(get_program_literal, self.body))
        if self.weights is None:
            backend.add_rule(head, body, self.choice)
        else:
            weighted_body = list(zip(body, self.weights, strict=True))
            backend.add_weight_rule(head, self.lower_bound, weighted_body, self.choice)


@dataclass(frozen=True)
class Logic:
    """A ground program. Each atom of `inputs` is true exactly when its condition is."""

    rules: tuple[GroundRule, ...] = ()
    inputs: Mapping[int, Condition] = field(default_factory=dict)

    @property
    def last_atom(self) -> int:
        """The largest atom of the program, or 0 if it has none."""
        rule_atoms = (abs(literal) for rule in self.rules for literal in (*rule.head, *rule.body))
        return max([0, *self.inputs, *rule_atoms])


@dataclass(frozen=True)
class Problem:
    """A search space: all values of `features` for which `logic` has an answer set."""

    features: tuple[Feature, ...]
    values: Mapping[str, Value]
    conditions: tuple[Condition, ...] = ()
    """The conditions that goals may use, besides the atoms of `logic`. Those on single features need not be listed."""
    logic: Logic = Logic()
    tolerates_rounding: bool = False
    """Whether a proof in exact arithmetic suffices, because a witness that exists only by rounding does not count."""
