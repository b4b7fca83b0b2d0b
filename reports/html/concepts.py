"""The report section for a concept hierarchy. Its file contains every case, so only protected concepts are shown."""

from ...rules.disclosure import MIN_PEOPLE
from ...rules.text.formatting import format_count
from .blocks import Aside, Block, Omission, Outline, OutlineItem, Section
lazy from ...learners.concepts import ConceptHierarchy

_MAX_DEPTH = 3
_MIN_PROPORTION = 0.02


def describe_hierarchy(hierarchy: ConceptHierarchy) -> str:
    """Return the opening sentence of a report on `hierarchy`."""
    cases = format_count(len(hierarchy), "case")
    attributes = format_count(len(hierarchy.attributes), "attribute")
    return f"A hierarchy that sorts {cases} into concepts: groups of cases that are alike in their {attributes}."


def build_hierarchy_section(hierarchy: ConceptHierarchy) -> Section:
    """Return an outline of the large concepts in the top levels of `hierarchy`."""
    min_size = max(MIN_PEOPLE, round(_MIN_PROPORTION * len(hierarchy)))
    items = []
    for concept in hierarchy.list_protected_concepts(_MAX_DEPTH, min_size):
        traits = list(map(str, concept.traits))
        items.append(OutlineItem(concept.level, concept.heading, traits, concept.size / len(hierarchy)))
    blocks: list[Block] = [
        Aside(
            "Each concept stands under the one that it is part of, with the values that tell it best from the rest. "
            "Its bar is its share of all cases. Cohesiveness is how alike its cases are, from 0 to 1."
        ),
        Omission(
            f"Concepts of fewer than {min_size:,} cases or {MIN_PEOPLE} people, or more than {_MAX_DEPTH} levels down, "
            f"are not shown. Neither are values that fewer than {MIN_PEOPLE} people share. Ranges and shares are "
            "rounded."
        ),
        Outline(items),
    ]
    return Section("The concepts", blocks)
