"""OutputField: the results that a chain passes on, and decision thresholds on the final result."""

from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element

from ....rules import ConjoinError, Cut, Ref
from ....rules.common.floats import get_next_float
from ..core.builder import ClassifierOutputs
from ..core.options import make_unsupported_error
from .context import Context, list_members, uses_float32
from .elements import get_enum_attribute, get_required_child, make_unsupported_pmml_error, parse_label
from .fields import Scope, get_expression, read_constant
from .schema import validate_element

_COMPUTED_FEATURES = ("transformedValue", "decision")
_SCORE_FEATURES = ("predictedValue", "predictedDisplayValue", "probability", "confidence", "affinity")
_CONTINUOUS_FUNCTIONS = (
    *("+", "-", "*", "/", "min", "max", "sum", "avg", "median", "product", "abs"),
    *("sqrt", "pow", "exp", "expm1", "ln", "ln1p", "log10", "tanh", "erf", "stdNormalCDF"),
)
_DISCRETE_TAGS = ("Discretize", "MapValues", "NormDiscrete")
_MIRRORED_COMPARISONS = {
    "greaterThan": "lessThan",
    "greaterOrEqual": "lessOrEqual",
    "lessThan": "greaterThan",
    "lessOrEqual": "greaterOrEqual",
}


def define_outputs(member: Element, context: Context, used_members: set[Element]) -> Scope:
    """Return `context.scope` plus the outputs of the chain's `member`, which joins `used_members` once one is read."""

    def read_output(output: Element) -> Ref:
        if "segmentId" not in output.attrib:
            used_members.add(member)
        return _read_result(output, member, context)

    scope = context.scope.copy()
    for output in member.findall("Output/OutputField"):
        is_computed = output.get("feature") in _COMPUTED_FEATURES
        scope.define_result(output.attrib["name"], output if is_computed else partial(read_output, output))
    return scope


def _read_result(output: Element, model: Element, context: Context) -> Ref:
    """Return the predicted number or the probability that the OutputField `output` of `model` selects."""
    validate_element(output)
    get_enum_attribute(output, "rank", "1")
    get_enum_attribute(output, "isMultiValued", "0", "false")
    if "segmentId" in output.attrib:
        model = _find_member(model, output.attrib["segmentId"])
    result = context.results[model]
    feature = get_enum_attribute(output, "feature", "predictedValue", "probability")
    if feature == "predictedValue" and isinstance(result, Ref):
        value = result
    elif (
        feature == "probability"
        and isinstance(result, ClassifierOutputs)
        and result.probabilities
        and "value" in output.attrib
    ):
        value = result.probabilities[context.get_class_index(output.attrib["value"])]
    else:
        raise make_unsupported_pmml_error(
            f"a use of the <OutputField> {output.attrib['name']!r}, which is not a score or class probability,"
        )
    data_type = get_enum_attribute(output, "dataType", "double", "float")
    return value if uses_float32(model) else context.scope.cast_result(value, data_type)


def _find_member(model: Element, segment_id: str) -> Element:
    """Return the member of `model` with the id `segment_id`. A Segment without an id has its 1-based position."""
    segments = get_required_child(model, "Segmentation")
    for number, (segment, member) in enumerate(zip(segments, list_members(model), strict=True), 1):
        if segment.get("id", str(number)) == segment_id:
            return member
    raise make_unsupported_pmml_error(f'segmentId="{segment_id}", which is not a direct <Segment> of its model,')


def apply_output_decision(
    root: Element, model: Element, classifier: ClassifierOutputs, context: Context
) -> ClassifierOutputs:
    """Return `classifier` with the decision threshold in the Output of the top-level `model`, if there is one.

    Any other final output that turns the model's result into discrete values is rejected.
    """
    definitions = {
        field.get("name", ""): field for field in root.iter() if field.tag in ("DerivedField", "OutputField")
    }
    owners = {}
    for owner in _list_final_models(model):
        owners |= dict.fromkeys(owner.findall("Output/OutputField"), owner)
    definitions |= {output.attrib["name"]: output for output in owners}
    decisions = [output for output in owners if _is_decision(output, definitions)]
    if not decisions:
        return classifier
    if len(decisions) > 1:
        raise _make_decision_error(decisions[0], "beside another")
    return _read_threshold(decisions[0], definitions, owners, classifier, context)


def _list_final_models(model: Element) -> list[Element]:
    """Return `model` and, if it is a chain, the nested models whose result it returns."""
    if model.find("Segmentation[@multipleModelMethod='modelChain']") is None:
        return [model]
    return [model, *_list_final_models(list_members(model)[-1])]


def _is_decision(output: Element, definitions: dict[str, Element]) -> bool:
    """Return whether `output` is a final result that is declared a decision, or is a step function of a score."""
    if output.get("feature") == "decision":
        return True
    if output.get("feature") != "transformedValue" or output.get("isFinalResult") in ("false", "0"):
        return False
    uses_score = False
    is_discrete = False
    visited = {output}
    pending = [output]
    while pending:
        field = pending.pop()
        uses_score |= field.tag == "OutputField" and field.get("feature", "predictedValue") in _SCORE_FEATURES
        for element in field.iter():
            is_discrete |= element.tag in _DISCRETE_TAGS
            is_discrete |= element.tag == "Apply" and element.get("function") not in _CONTINUOUS_FUNCTIONS
            dependency = definitions.get(element.get("field", "")) if "field" in element.attrib else None
            if dependency is not None and dependency not in visited:
                visited.add(dependency)
                pending.append(dependency)
    return uses_score and is_discrete


def _read_threshold(
    output: Element,
    definitions: dict[str, Element],
    owners: dict[Element, Element],
    classifier: ClassifierOutputs,
    context: Context,
) -> ClassifierOutputs:
    """Read `output` as if(comparison(probability, constant), class, class), or as threshold(probability, constant)."""
    unsupported = _make_decision_error(output, "that is not one threshold on a probability between two classes")
    try:
        validate_element(output)
        call = get_expression(output)
    except ConjoinError, ValueError:
        raise unsupported from None
    if call.get("function") == "threshold":
        comparison = "greaterThan"
        operands = list(call)
        class_texts = ["1", "0"]
    elif call.get("function") == "if" and [child.tag for child in call] == ["Apply", "Constant", "Constant"]:
        comparison = call[0].get("function", "")
        operands = list(call[0])
        class_texts = [(constant.text or "").strip() for constant in call[1:]]
    else:
        raise unsupported
    if comparison not in _MIRRORED_COMPARISONS:
        raise unsupported
    if [operand.tag for operand in operands] == ["Constant", "FieldRef"]:
        operands.reverse()
        comparison = _MIRRORED_COMPARISONS[comparison]
    if [operand.tag for operand in operands] != ["FieldRef", "Constant"] or "mapMissingTo" in operands[0].attrib:
        raise unsupported
    source = definitions.get(operands[0].attrib["field"], output)
    if source not in owners or source.get("feature") != "probability" or len(context.classes) != 2:
        raise unsupported
    try:
        labels = [parse_label(text, context.class_type) for text in class_texts]
    except ValueError:
        raise unsupported from None
    if set(labels) != set(context.classes):
        raise unsupported

    probability = _read_result(source, owners[source], context)
    threshold = read_constant(operands[1])
    is_inclusive = comparison in ("greaterOrEqual", "lessThan")
    upper_index = context.classes.index(labels[0] if comparison.startswith("greater") else labels[1])
    is_final_probability = classifier.probabilities is not None and probability == classifier.probabilities[upper_index]
    is_float32 = uses_float32(owners[source]) or source.get("dataType") == "float"
    if is_final_probability and not is_float32 and 0 < threshold < 1:
        inclusive_threshold = threshold if is_inclusive else get_next_float(threshold)
        classifier = context.builder.apply_threshold(classifier, inclusive_threshold, upper_index)
        return replace(classifier, threshold=threshold)
    if is_float32:
        probability = context.scope.cast_result(probability, "float")
    describes_upper_class = (
        "segmentId" not in source.attrib and context.get_class_index(source.attrib["value"]) == upper_index
    )
    choice = Cut(probability, threshold, is_inclusive, upper_index)
    return replace(classifier, choice=choice, threshold=threshold if describes_upper_class else None)


def _make_decision_error(output: Element, reason: str) -> ConjoinError:
    return make_unsupported_error(
        f"PMML with a decision in the <OutputField> {output.get('name')!r} {reason}",
        "Remove that element from <Output> to import the model's own class, and pass any threshold with --threshold.",
    )
