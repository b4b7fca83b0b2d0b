"""The building blocks of a page. A block is a paragraph's text, one of these types or a chart, and has no markup.

templates/blocks.html maps the name of each type to its macro.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ...rules.features import FeatureValue
from ...rules.text.formatting import ConditionFormatter
from ..evaluation import Estimate

type Block = object
type VerdictStyle = Literal["proved", "found", "broken", "unknown"]


class Section(NamedTuple):
    title: str
    """If it is empty, the section is not rendered, and only contributes its `Omission` blocks."""
    blocks: Sequence[Block]
    subject: str = ""
    """The name of the model that the section describes, if the page has several."""


class Heading(NamedTuple):
    text: str


class Aside(NamedTuple):
    """Guidance on how to read the adjacent block."""

    text: str


class Caution(NamedTuple):
    text: str


class Omission(NamedTuple):
    """A statement of what the page omits. It is repeated in a list at the end of the page."""

    text: str


class Code(NamedTuple):
    text: str


class Verdict(NamedTuple):
    style: VerdictStyle
    text: str
    details: Sequence[str] = ()


class Tile(NamedTuple):
    title: str
    value: str
    interval: str
    description: str


class Tiles(NamedTuple):
    tiles: Sequence[Tile]


class Columns(NamedTuple):
    """Columns of blocks, side by side if the viewport is wide enough."""

    columns: Sequence[Sequence[Block]]


class Cell(NamedTuple):
    """A table cell with styling."""

    text: str
    colour: int | None = None
    """The colour index of a class label."""
    is_highlighted: bool = False
    shade: float = 0.0
    detail: str = ""
    is_code: bool = False


class Legend(NamedTuple):
    """The colour of each class."""

    entries: Sequence[Cell]


class Table(NamedTuple):
    """A table whose first column contains the row headers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    numeric: bool = False


class RuleRow(NamedTuple):
    keyword: str
    conditions: str
    outcomes: Sequence[Cell]
    row_count: int | None
    proportion: Estimate | None
    level: int


class RuleTable(NamedTuple):
    """Each of `rules` is a rule's row, followed by the rows of its exceptions."""

    outcome_header: str
    rules: Sequence[Sequence[RuleRow]]
    proportion_header: str


class OutlineItem(NamedTuple):
    level: int
    text: str
    details: Sequence[str] = ()
    proportion: float | None = None


class Outline(NamedTuple):
    items: Sequence[OutlineItem]


class ResultPage(NamedTuple):
    """The content of an evidence page, or of one section of a report."""

    question: str
    verdicts: Sequence[Block]
    sections: Sequence[Section] = ()
    remarks: Sequence[str] = ()
    """Sentences on what the verdicts cover."""


SYNTHETIC_SAMPLES_NOTE = Aside(
    "Conjoin made up the cases shown, and checked them against the model. They are not from a table."
)


def build_sample_table(formatter: ConditionFormatter, samples: Mapping[str, Mapping[str, FeatureValue]]) -> Table:
    """Return a table with a column for each of `samples`. Values that differ from the first sample are highlighted."""
    first_sample = next(iter(samples.values()))
    rows = []
    for name, first_value in first_sample.items():
        row: list[str | Cell] = [formatter.format_name(name)]
        for sample in samples.values():
            row.append(Cell(formatter.format_value(name, sample[name]), is_highlighted=sample[name] != first_value))
        rows.append(row)
    return Table(["", *samples], rows)


def to_sentence(text: str) -> str:
    """Capitalize and punctuate `text`, which must not start with a user's name, since that keeps its case."""
    sentence = text[:1].upper() + text[1:]
    return sentence if text.endswith((".", ":", "?")) else f"{sentence}."
