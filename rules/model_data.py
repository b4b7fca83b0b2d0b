"""The stored fields of a model. Validation, serialization and formatting depend on these, and not on `Model`."""

import numpy as np
from numpy.typing import NDArray

from .common.errors import ConjoinError
from .common.record import Record
from .conditions import Condition
from .features import Feature, Label
from .outputs import Decision
from .values import Value


class Tuples(Record, frozen=True):
    """The satisfiable combinations of the joined decisions' rules."""

    positions: bytes
    """Little-endian int32: for each tuple, an index into each decision's alternatives."""
    simplified: dict[int, tuple[Condition, ...]] = {}
    """By tuple index, the conditions that the solver simplified."""
    undecided: tuple[int, ...] = ()
    """The indices of the tuples that were proved neither satisfiable nor unsatisfiable."""

    def get_index_matrix(self, decision_count: int) -> NDArray[np.int32]:
        """Return `positions` as an array of shape (tuple_count, `decision_count`)."""
        return np.frombuffer(self.positions, "<i4").reshape(-1, decision_count)


class ModelData(Record, frozen=True):
    """Features, named values that each depend only on earlier ones, and a decision for each target."""

    features: tuple[Feature, ...]
    values: dict[str, Value]
    decisions: tuple[Decision, ...]
    tuples: Tuples | None = None

    @property
    def targets(self) -> list[str]:
        """The names of the predicted columns."""
        return [decision.target.name for decision in self.decisions]

    @property
    def decision(self) -> Decision:
        """The only decision. Raises ConjoinError if there are several."""
        if len(self.decisions) != 1:
            raise ConjoinError(
                f"This model predicts several targets ({', '.join(self.targets)}), and one is needed here. "
                f"Select it with model.only({self.targets[0]!r}), or use the model that went into the join."
            )
        return self.decisions[0]

    @property
    def classes(self) -> list[Label]:
        """The class labels of the only target."""
        return list(self.decision.classes)
