"""Decisions: how a model's values become a class."""

from typing import Literal

from .common.record import Record
from .conditions import Condition, Ref, Score
from .features import Feature, Label
from .site_statistics import Site


class Largest(Record, frozen=True, tag="largest"):
    """The class with the largest score; a tie goes to the first. No prediction if any score is undefined."""

    scores: tuple[Ref, ...]


class Cut(Record, frozen=True, tag="cut"):
    """Of two classes, the one at index `above` if the score exceeds `bound`. No prediction if it is undefined."""

    score: Ref
    bound: float = 0.0
    inclusive: bool = False
    """Whether a score equal to the bound counts as above it."""
    above: int = 1


class Mimicry(Record, frozen=True):
    """The model only approximates `source`: they agreed on the proportion `agreement` of `rows` held-out rows."""

    source: str
    agreement: float
    rows: int


class Source(Record, frozen=True):
    """One of the models that were integrated. Its values stay in the integrated model."""

    name: str
    weight: float
    decision: Decision


class Decision(Record, frozen=True):
    """How the class of one target is chosen, with the metadata that is shown beside it."""

    target: Feature
    """Its categories are the classes."""
    choice: Largest | Cut
    probabilities: tuple[Ref, ...] | None = None
    threshold: float | None = None
    """For display: the user's probability threshold for the class `choice.above`, which `choice` applies."""
    method: str = "model"
    """For display: what kind of model it is, such as "decision tree"."""
    imported: bool = False
    """Whether any of it comes from another library, and so may depend on single rows."""
    mimics: tuple[Mimicry, ...] = ()
    sites: tuple[Site, ...] = ()
    sources: tuple[Source, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences that are shown with the model."""
    formulas: tuple[str, ...] = ()
    """For display: each fused formula as preformatted text."""
    integration_method: Literal["auto", "average"] | None = None
    """The `method` argument with which `integrate` combined the `sources`."""
    class_weights: tuple[float, ...] | None = None
    """For more than two classes: the factors on the probabilities, which `choice` applies."""
    reweighted_by: tuple[str, ...] = ()
    """The fitting options that shifted the probabilities away from the risks, such as "scale_pos_weight"."""
    implied_prior: tuple[float, ...] | None = None
    """The class proportions that the probabilities assume, if they are not those of `sites`."""

    def get_description_lines(self) -> list[str]:
        """Return the notes, followed by the lines of the formulas."""
        return [*self.notes, *(line for formula in self.formulas for line in formula.splitlines())]

    @property
    def classes(self) -> tuple[Label, ...]:
        """The class labels."""
        return self.target.categories

    @property
    def scores(self) -> tuple[Ref, ...]:
        """The value columns that `choice` reads."""
        return self.choice.scores if isinstance(self.choice, Largest) else (self.choice.score,)

    def get_class_conditions(self, class_index: int) -> tuple[Condition, ...]:
        """Return the conditions that are all true exactly when the class at `class_index` is predicted."""
        choice = self.choice
        if isinstance(choice, Cut):
            if class_index == choice.above:
                return (Score(choice.score, ">=" if choice.inclusive else ">", choice.bound),)
            return (Score(choice.score, "<" if choice.inclusive else "<=", choice.bound),)
        score = choice.scores[class_index]
        if len(choice.scores) == 1:
            return (Score(score, ">=", minus=score),)  # True wherever the score is defined.
        return tuple(
            Score(score, ">" if other_index < class_index else ">=", minus=other_score)
            for other_index, other_score in enumerate(choice.scores)
            if other_index != class_index
        )
