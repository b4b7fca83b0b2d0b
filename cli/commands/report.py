"""conjoin report"""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from ..evidence import collect_provenance, validate_page_path
from ..inputs import add_table_options, read_input_table
from ..naming import load_named_models
from ..options import DataOption, Dictionary, Group, ModelPaths, Timeout
from ..output import print_stderr
lazy from ...learners.concepts import ConceptHierarchy
lazy from ...learners.concepts.hierarchy_file import FORMAT
lazy from ...reports.html import report
lazy from ...rules import ConjoinError
lazy from ...solver import query


@add_table_options
def run_command(
    context: Context,
    models: ModelPaths,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", callback=validate_page_path, help="The page to write.")
    ],
    data: DataOption = None,
    target: Annotated[str | None, Option(metavar="COL", help="The true classes, if not the models' target.")] = None,
    questions: Annotated[
        Path | None, Option("--query", metavar="RULES.lp", help="Answer this rule file in the report too.")
    ] = None,
    axis: Annotated[list[str] | None, Option(metavar="FEATURE", help="An axis of the map. Give two.")] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    group: Group = None,
    dictionary: Dictionary = None,
    timeout: Timeout = 60,
) -> None:
    """Write one HTML file that tells an expert what a model does. It holds no row of the table.

    With --data, it also says how well the model predicts. A MODEL may be a concept hierarchy too.

    Example: `conjoin report heart.json --data patients.csv -o report.html`
    """
    if (target or group) and not data:
        raise ConjoinError(f"--{'target' if target else 'group'} names a column of a table. Pass one with --data.")
    named_models = load_named_models([path for path in models if not _is_hierarchy_file(path)])
    subjects: dict[str, Any] = dict(named_models)
    for path in filter(_is_hierarchy_file, models):
        name = str(path) if path.stem in subjects else path.stem
        subjects[name] = ConceptHierarchy.load(path)
    rows = None
    if data is not None:
        features = [feature for model in named_models.values() for feature in model.features]
        targets = [decision.target for model in named_models.values() for decision in model.decisions]
        # If there are several targets, the table may lack some.
        if len({feature.name for feature in targets}) == 1 and target in (None, targets[0].name):
            features += targets
        rows = read_input_table(data, dictionary, group, features=features)
    results = [query(questions, named_models, timeout=timeout)] if questions else []
    provenance = collect_provenance(context)
    page = report(subjects, rows, target, groups=group, results=results, axes=axis or None, title=title, **provenance)
    page.save(output)
    print_stderr(f"Wrote {output}.")


def _is_hierarchy_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        header = b"".join(stream.read(200).split())
    return f'"format":"{FORMAT}"'.encode() in header
