"""The state that is needed to read one model element of a PMML document."""

from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from ....rules import Label, Ref
from ..core.builder import ClassifierOutputs, ModelBuilder
from .elements import get_enum_attribute, get_required_child, parse_label
from .fields import Scope
from .predicates import PredicateReader
from .schema import MODEL_TAGS
from .ties import make_one_hot


@dataclass(frozen=True)
class Context:
    scope: Scope
    predicates: PredicateReader
    classes: tuple[Label, ...]
    class_type: str
    name_suffix: str = ""
    """Distinguishes the names of this model's values from those of the other members of an ensemble."""
    is_voter: bool = False
    """Whether the model is a member of a vote, which uses only its class."""
    has_abstention_column: bool = False
    """Whether a ballot has a last column for "no prediction", in place of being undefined."""
    is_spark_mllib: bool = False
    """Whether Spark MLlib wrote the file. It stores a decision threshold in the second RegressionTable."""
    results: dict[Element, ClassifierOutputs | Ref] = field(default_factory=dict)
    """The result of each model element that has been read."""

    @property
    def builder(self) -> ModelBuilder:
        return self.scope.builder

    def get_class_index(self, text: str) -> int:
        """Return the index of the class that the document spells as `text`."""
        label = parse_label(text, self.class_type)
        if label not in self.classes:
            raise ValueError(f"it predicts {text!r}, which is not among its classes")
        return self.classes.index(label)

    @property
    def ballot_width(self) -> int:
        return len(self.classes) + int(self.has_abstention_column)

    def make_class_ballot(self, text: str) -> tuple[float, ...]:
        """Return the ballot for the class that the document spells as `text`."""
        return make_one_hot(self.get_class_index(text), self.ballot_width)

    def make_abstention_ballot(self) -> tuple[float, ...] | None:
        """Return the outputs for "no prediction". None makes them undefined."""
        return make_one_hot(len(self.classes), self.ballot_width) if self.has_abstention_column else None


def is_classifier(model: Element) -> bool:
    return model.get("functionName") == "classification"


def uses_float32(model: Element) -> bool:
    return get_enum_attribute(model, "x-mathContext", "double", "float") == "float"


def list_members(model: Element) -> list[Element]:
    """Return the model in each Segment of `model`."""
    members = []
    for segment in get_required_child(model, "Segmentation"):
        segment_models = [child for child in segment if child.tag in MODEL_TAGS]
        if len(segment_models) != 1:
            raise ValueError(f"a <Segment> has {len(segment_models)} models")
        members += segment_models
    if not members:
        raise ValueError("<Segmentation> has no <Segment>")
    return members
