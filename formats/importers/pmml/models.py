"""Read a PMML document, and the parts that all of its model elements have in common."""

from dataclasses import replace
from xml.etree.ElementTree import Element

from ....rules import Label, Model, Ref, Sum
from ....rules.validation import MAX_CLASSES, check_limit
from ..core.builder import ClassifierOutputs, ModelBuilder
from ..core.finalization import build_model
from ..core.options import ImportOptions, make_unsupported_error
from . import regression, rule_sets, svm, trees
from .context import Context, is_classifier, uses_float32
from .elements import (
    get_enum_attribute,
    get_number_attribute,
    get_required_child,
    make_unsupported_pmml_error,
    parse_label,
    parse_xml,
)
from .ensembles import ModelReader, read_ensemble, require_classifier
from .fields import Scope
from .outputs import apply_output_decision
from .predicates import PredicateReader
from .schema import MODEL_TAGS, validate_document

_CLASS_ATTRIBUTES = ("score", "defaultScore", "targetCategory", "alternateTargetCategory", "targetReferenceCategory")


def read_pmml(content: bytes, options: ImportOptions) -> tuple[Model, ModelBuilder]:
    """Import the PMML document `content` with `options`."""
    root = parse_xml(content)
    is_spark_mllib = root.find("Header/Application[@name='Apache Spark MLlib']") is not None
    validate_document(root)
    models = [child for child in root if child.tag in MODEL_TAGS]
    if len(models) != 1:
        raise make_unsupported_pmml_error(f"{len(models)} models side by side")
    model = models[0]
    if not is_classifier(model):
        raise make_unsupported_error(
            f"A <{model.tag}> for {model.get('functionName')}", "Only classifiers are supported."
        )
    data_fields = {
        field.attrib["name"]: field for field in get_required_child(root, "DataDictionary").findall("DataField")
    }
    usage_types = {
        field.attrib["name"]: field.get("usageType", "active")
        for field in get_required_child(model, "MiningSchema").findall("MiningField")
    }
    targets = [name for name, usage_type in usage_types.items() if usage_type in ("target", "predicted")]
    if len(targets) > 1:
        raise make_unsupported_pmml_error("several targets")
    target = data_fields[targets[0]] if targets else Element("DataField", name="class")
    input_names = [name for name, usage_type in usage_types.items() if usage_type == "active"]
    builder = ModelBuilder(input_names, replace(options, target=options.target or target.get("name")))
    class_type = target.get("dataType", "string")
    classes = _list_classes(model, target, class_type)
    context = Context(
        Scope(builder, data_fields), PredicateReader(), classes, class_type, is_spark_mllib=is_spark_mllib
    )
    classifier = require_classifier(_read_model(model, context, root.find("TransformationDictionary")))
    classifier = apply_output_decision(root, model, classifier, context)
    return build_model(builder, classifier, classes), builder


def _list_classes(model: Element, target: Element, class_type: str) -> tuple[Label, ...]:
    """Return the valid values of the DataField `target` or, if it lists none, the classes that `model` names."""
    texts = [value.attrib["value"] for value in target.findall("Value") if value.get("property", "valid") == "valid"]
    texts = texts or sorted(_collect_class_texts(model))
    check_limit(len(texts), MAX_CLASSES, "classes")
    return tuple(dict.fromkeys(parse_label(text, class_type) for text in texts))


def _collect_class_texts(model: Element) -> set[str]:
    texts = set()
    for member in model.iter():
        if not is_classifier(member) or member.tag == "MiningModel":
            continue
        for element in member.iter():
            names = ("value",) if element.tag == "ScoreDistribution" else _CLASS_ATTRIBUTES
            texts.update(element.attrib[name] for name in names if name in element.attrib)
    return texts


def _read_model(model: Element, context: Context, transformations: Element | None = None) -> ClassifierOutputs | Ref:
    """Return the outputs of the classifier `model`, or the predicted number if it is a regression."""
    get_enum_attribute(model, "isScorable", "true", "1")
    get_enum_attribute(model, "functionName", "classification", "regression")
    float32 = uses_float32(model)
    context = replace(context, scope=context.scope.create_inner_scope(model, transformations))
    result = _READERS[model.tag](model, context)
    targets = model.findall("Targets/Target")
    if len(targets) > 1:
        raise make_unsupported_pmml_error("several <Target> elements")
    for target in targets:
        factor = get_number_attribute(target, "rescaleFactor", 1.0)
        constant = get_number_attribute(target, "rescaleConstant", 0.0)
        if isinstance(result, Ref) and (factor, constant) != (1, 0):
            if model.find("Segmentation[@multipleModelMethod='modelChain']") is not None:
                raise make_unsupported_pmml_error("rescaleFactor or rescaleConstant on a chain of models")
            result = context.builder.add_value(
                f"rescaled {result.value}", Sum((result,), (factor,), constant, float32=float32)
            )
    context.results[model] = result
    return result


_READERS: dict[str, ModelReader] = {
    "MiningModel": lambda model, context: read_ensemble(model, context, _read_model),
    "TreeModel": trees.read_tree,
    "RuleSetModel": rule_sets.read_rule_set,
    "RegressionModel": regression.read_regression,
    "GeneralRegressionModel": regression.read_general_regression,
    "SupportVectorMachineModel": svm.read_svm,
}
