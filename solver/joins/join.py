"""Joining models of different targets: which of their rules are satisfiable together?"""

import numpy as np

from ...rules import ConjoinError, Label, Model, as_model
from ...rules.analysis.merge import merge_models
from ...rules.analysis.paths import list_alternatives
from ...rules.common.errors import suggest_name
from ...rules.model_data import Tuples
from ..engines.selection import select_engines
from ..problem import Deadline
from .descent import find_keys_by_descent
from .enumeration import JoinProgram
from .inputs import JoinInputs
from .verification import TupleVerifier

ENGINES = ("auto", "clingo", "descent")
MAX_TUPLES = 100_000_000


def join(*models: object, engine: str = "auto", timeout: float | None = 60) -> Model:
    """Return one model that predicts the targets of all `models`. Its rules are the satisfiable tuples of theirs.

    Args:
        models: Two or more models or fitted Conjoin estimators with distinct targets, or one list of them.
        engine: "clingo", "descent", or "auto" to select by size. All give the same tuples.
        timeout: The time limit in seconds, or None for no limit.

    Raises:
        ConjoinError: If the models share a target, have incompatible features, or have too many tuples.
        OutOfBudget: If `timeout` expires.
    """
    if len(models) == 1 and isinstance(models[0], list | tuple):
        models = tuple(models[0])
    sources = [as_model(model) for model in models]
    if len(sources) < 2:
        raise ConjoinError(f"join requires two or more models, got {len(sources)}.")
    if engine not in ENGINES:
        raise ConjoinError(f"engine={engine!r} is not a join engine. {suggest_name(engine, ENGINES)}")
    targets = [target for source in sources for target in source.targets]
    for target in targets:
        if targets.count(target) > 1:
            raise ConjoinError(
                f"Two of the models predict {target!r}. Use integrate for one target, and join for several."
            )
    source_names = [" and ".join(source.targets) for source in sources]
    features, values, source_decisions = merge_models(sources, source_names)
    decisions = tuple(decision for group in source_decisions for decision in group)
    tuples = _find_tuples(Model(features, values, decisions), engine, Deadline(timeout))
    return Model(features, values, decisions, tuples)


def count_class_combinations(joined: Model) -> dict[tuple[Label, ...], int]:
    """Return the number of tuples of `joined` for each combination of classes that occurs."""
    assert joined.tuples is not None
    tuples = joined.tuples.get_index_matrix(len(joined.decisions))
    keys = np.zeros(len(tuples), np.int64)
    for decision, indices in zip(joined.decisions, tuples.T, strict=True):
        class_indices = list_alternatives(joined.values, decision).classes[indices]
        keys = keys * len(decision.classes) + class_indices
    unique_keys, counts = np.unique(keys, return_counts=True)
    columns = np.unravel_index(unique_keys, [len(decision.classes) for decision in joined.decisions])
    label_columns = []
    for decision, column in zip(joined.decisions, columns, strict=True):
        label_columns.append([decision.classes[class_index] for class_index in column])
    return dict(zip(zip(*label_columns, strict=True), counts.tolist(), strict=True))


def _find_tuples(model: Model, engine: str, deadline: Deadline) -> Tuples:
    """Return the satisfiable tuples of the decisions of `model`, from the candidates that `engine` finds."""
    inputs = JoinInputs(model)
    program = JoinProgram(inputs, deadline)
    if engine == "auto":
        engine = next(iter(select_engines("join", inputs.measure_size())))
    if engine == "descent":
        keys, is_exact = find_keys_by_descent(inputs, MAX_TUPLES)
    else:
        keys, is_exact = program.enumerate_keys()
    if len(keys) > MAX_TUPLES:
        raise ConjoinError(f"The join has more than {MAX_TUPLES:,} tuples. Use query on the models instead.")
    candidates = inputs.decode_keys(keys)
    if is_exact:
        return Tuples(candidates.tobytes())
    return TupleVerifier(inputs, program, deadline).verify_tuples(candidates)
