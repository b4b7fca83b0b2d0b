"""conjoin coefficients"""

from typing import Annotated

from typer import Context, Option

from ..evidence import Html, write_evidence
from ..options import Json, ModelPath, TableOutput
from ..output import print_json, print_stderr, print_stdout, print_table
from ..overwriting import reject_overwriting_inputs
lazy from ...formats import load
lazy from ...formats.tables.writing import write_table
lazy from ...reports.coefficients import build_coefficient_frame, format_coefficient_rows
lazy from ...reports.effects import build_coefficient_table


def run_command(
    context: Context,
    model: ModelPath,
    by_site: Annotated[bool, Option("--by-site", help="Give each site's own estimates.")] = False,
    output: TableOutput = None,
    json: Json = False,
    html: Html = None,
) -> None:
    """Print a linear model's odds ratios with 95% intervals, and how much its sites disagree about them.

    Example: `conjoin coefficients heart.json --by-site --html odds_ratios.html`
    """
    reject_overwriting_inputs(output, model)
    table = build_coefficient_table(load(model))
    write_evidence(context, table)
    frame = build_coefficient_frame(table, by_site=by_site)
    if output:
        write_table(frame, output)
        if str(output) == "-":
            return
        print_stderr(f"Wrote {output}.")
    if json:
        print_json({"coefficients": frame.to_dict("records"), "sites_disagree_on": table.disputed_features})
        return
    print_stdout(f"{table.format_title()}.\n")
    print_table(*format_coefficient_rows(table, by_site=by_site))
    print_stdout(f"\n{table.describe_method()}")
    if disagreement := table.describe_disagreement():
        print_stdout(disagreement)
