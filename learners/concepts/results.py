"""The records that describe concepts and explain predictions."""

from dataclasses import dataclass

from ...rules.features import FeatureValue, Label
from ...rules.text.formatting import format_count, format_list


@dataclass(frozen=True)
class Trait:
    """A value of an attribute or, for a number, a range: `value` is then a pair."""

    attribute: str
    value: FeatureValue | tuple[FeatureValue, FeatureValue]
    share: float
    """The proportion with this value, among the concept's cases in which the attribute is not missing."""
    overall: float
    """The same proportion among all cases."""
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Concept:
    name: str
    """Its path: "2.1" is the largest child of the second largest concept. Paths change as cases are added."""
    level: int
    size: int
    cohesiveness: float
    """The mean similarity of its pairs of cases, from 0 to 1."""
    traits: tuple[Trait, ...]
    """The values that best distinguish it from other cases, in descending order."""
    labels: Trait | None
    """Its most frequent label."""

    @property
    def heading(self) -> str:
        label = f"; {self.labels}" if self.labels else ""
        return f"{self.name}: {format_count(self.size, 'case')}, cohesiveness {self.cohesiveness:.2f}{label}"

    def __str__(self) -> str:
        return "\n".join([self.heading, *(f"  - {trait}" for trait in self.traits)])


@dataclass(frozen=True)
class Explanation:
    attribute: str | None
    value: object
    confidence: float | None
    path: tuple[Concept, ...]
    """From all cases down to the case's concept, following most of the vote."""
    support: float
    """The share of the vote that came from that concept."""
    shared: tuple[Trait, ...]
    distinctive: tuple[Trait, ...]
    """What the case has in common with that concept and where it differs, by descending attribute weight."""
    nearest: tuple[Label, ...]
    """The ids of the cases with the largest votes."""
    conclusion: str

    def __str__(self) -> str:
        *ancestors, concept = self.path
        lines = [self.conclusion, "Its concepts:"]
        lines += [f"  {ancestor.heading}" for ancestor in ancestors]
        lines += [f"  {line}" for line in str(concept).splitlines()]
        lines.append(f"{self.support:.0%} of the vote came from {concept.name}.")
        for heading, traits in (("It shares with them:", self.shared), ("It differs in:", self.distinctive)):
            if traits:
                lines.append(heading)
                lines += [f"  - {trait}" for trait in traits[:6]]
        lines.append(f"The nearest known cases: {format_list(list(map(str, self.nearest)))}.")
        return "\n".join(lines)
