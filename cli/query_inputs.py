"""The inputs of `conjoin query`: its rule files, its models, and the scan of its table."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa

from ..formats import load
from ..rules import ConjoinError, Model
from ..rules.runtime.rows import Rows
from ..solver.language.rule_model import is_model_source, read_rule_model
from ..solver.language.source import Source
from ..solver.language.vocabulary import Vocabulary
from ..solver.queries.query import Answers
from ..solver.queries.tally import ScanResult, Tally
from .inputs import read_input_batches
lazy from ..formats.tables import open_table_writer

_COMMENT_STRING_OR_WORD = re.compile(r'%.*|"((?:[^"\\\n]|\\.)*)"|(\w+)')


class TableScan(NamedTuple):
    answers: Answers
    tally: Tally
    selected_row: Rows
    """The row with the requested number, or None."""


def load_sources_and_models(rules: Path, arguments: Sequence[str]) -> tuple[list[Source], dict[str, Model]]:
    """Return `rules` with the other rule files among `arguments`, and the models among them by name.

    Each argument is FILE or NAME=FILE. A .lp file is a model if it is named or declares a target.
    """
    sources = [Source.from_rules(rules)]
    models = {}
    for argument in arguments:
        match = None if Path(argument).exists() else re.fullmatch(r"([^=/\\]+)=(.+)", argument)
        path = Path(match[2] if match else argument)
        source = Source.from_rules(path) if path.suffix.lower() == ".lp" else None
        if source and not match and not is_model_source(source):
            sources.append(source)
            continue
        name = match[1] if match else path.stem
        if name in models:
            raise ConjoinError(f"Two models are called {name}. Name them apart, as in old={path}.")
        models[name] = read_rule_model(source) if source else load(path)
    return sources, models


def scan_table(
    sources: list[Source],
    models: dict[str, Model],
    data: str,
    dictionary: Any,
    *,
    timeout: float,
    output: Path | None,
    row_number: int | None,
    limit: int,
    keep_masks: bool,
) -> TableScan:
    """Evaluate the rules in `sources` on the table `data`, one batch at a time.

    Args:
        output: Where to write the table with a column for each atom, if anywhere.
        row_number: The row to return, counted from 1.
        limit: The number of matching rows to list for each atom.
        keep_masks: Whether to store every row's results in `Answers.table`.
    """
    vocabulary = Vocabulary.from_models(models)
    targets = [decision.target for decision in vocabulary.predictors.values()]
    identifiers = collect_identifiers(sources)
    answers: Any = None
    tally = Tally(limit)
    selected_row = None
    results = []
    with ExitStack() as stack:
        write_batch = stack.enter_context(open_table_writer(output)) if output else None
        for batch in read_input_batches(data, vocabulary.features.values(), dictionary, also=identifiers, like=targets):
            if answers is None:
                answers = Answers(sources, models, list(batch.frame.columns), timeout)
            if row_number and tally.rows < row_number <= tally.rows + len(batch.frame):
                selected_row = batch.frame.iloc[[row_number - tally.rows - 1]]
            result = answers.scan(batch.frame)
            tally.add_part(result)
            if keep_masks:
                results.append(result)
            if write_batch:
                write_batch(batch.with_columns({atom: pa.array(mask) for atom, mask in result.masks.items()}))
        answers.check_categories()
        if row_number and selected_row is None:
            raise ConjoinError(f"{data}: there is no row {row_number:,}, as the table has {tally.rows:,}.")
    if keep_masks:
        masks = {atom: np.concatenate([result.masks[atom] for result in results]) for atom in results[0].masks}
        answers.table = ScanResult(masks, np.concatenate([result.excluded for result in results]))
    return TableScan(answers, tally, selected_row)


def collect_identifiers(sources: Sequence[Source]) -> set[str]:
    """Return the words and strings in `sources`. Only columns with such names are parsed, so no other causes errors."""
    text = "\n".join(line for source in sources for line in source.lines)
    return {re.sub(r"\\(.)", r"\1", string) or word for string, word in _COMMENT_STRING_OR_WORD.findall(text)}
