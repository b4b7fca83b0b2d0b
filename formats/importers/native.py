"""Apply the import options to a model that is already a Conjoin model."""

from msgspec.structs import replace

from ...rules import ConjoinError, Model
from ...rules.analysis.decisions import find_logistic_link
from .core.builder import ClassifierOutputs, ModelBuilder
from .core.finalization import get_positive_index
from .core.options import ImportOptions


def apply_import_options(model: Model, options: ImportOptions) -> Model:
    """Return `model` with the target name and the threshold in `options`."""
    if options.classes is not None or options.dummies:
        raise ConjoinError("This is a Conjoin model already, so `classes` and `dummies` are not supported. Omit them.")
    if options.target is None and options.threshold is None:
        return model
    decision = model.decision
    if options.target is not None:
        decision = replace(decision, target=replace(decision.target, name=options.target))
    if options.threshold is None:
        return Model(model.features, model.values, (decision,))

    builder = ModelBuilder(0, ImportOptions())
    for name, value in model.values.items():
        builder.add_value(name, value)
    link = find_logistic_link(model.values, decision.probabilities) if decision.probabilities else None
    outputs = ClassifierOutputs(decision.method, decision.choice, decision.probabilities, link=link)
    positive_index = get_positive_index(decision.target, options.positive)
    outputs = builder.apply_threshold(outputs, options.threshold, positive_index)
    _, values = builder.fold_values()
    return Model(model.features, values, (replace(decision, choice=outputs.choice, threshold=outputs.threshold),))
