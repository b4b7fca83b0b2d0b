"""The allow-list of PMML versions, elements and attributes. Anything else might change a prediction, and is rejected.

An attribute is listed if a reader interprets it, or if it cannot change a class or a probability. The values of an
enumerated attribute are checked where it is interpreted, with `get_enum_attribute`.
"""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from .elements import make_unsupported_pmml_error

_VERSION_PATTERN = re.compile(r"(3\.[0-2]|4\.[0-4])(\.\d)?|4\.3Ext")
"""Nyoka wrote 4.3Ext. The elements that it added to 4.3 are not in the allow-list."""
_INFORMATIONAL_TAGS = {
    "Extension",
    "Header",
    "MiningBuildTask",
    "Taxonomy",
    "ModelStats",
    "ModelExplanation",
    "ModelVerification",
    "Partition",
    "PCovMatrix",
    "Decisions",
    "DefineFunction",  # A call to a user-defined function is rejected.
}
_DEFERRED_TAGS = {"DerivedField", "OutputField"}
"""Validated only when a prediction depends on them, because exporters also write unused ones."""
_STANDARDIZED_ATTRIBUTES = {"x-invalidValueReplacement", "x-missingPredictionTreatment", "x-missingThreshold"}
"""Vendor extensions to PMML 4.3 that PMML 4.4 adopted without the prefix."""
_SCHEMA_INSTANCE_PREFIX = "{http://www.w3.org/2001/XMLSchema-instance}"


@dataclass(frozen=True)
class _ElementRule:
    attributes: frozenset[str]
    child_tags: frozenset[str]


def _make_rule(attributes: str = "", child_tags: str = "") -> _ElementRule:
    return _ElementRule(frozenset(attributes.split()), frozenset(child_tags.split()))


def _make_model_rule(attributes: str, child_tags: str) -> _ElementRule:
    return _make_rule(
        f"modelName functionName algorithmName isScorable x-mathContext {attributes}",
        f"MiningSchema Output Targets LocalTransformations {child_tags}",
    )


_MODELS = "TreeModel RuleSetModel RegressionModel GeneralRegressionModel SupportVectorMachineModel MiningModel"
_PREDICATES = "True False SimplePredicate SimpleSetPredicate CompoundPredicate"
_EXPRESSIONS = "FieldRef NormDiscrete NormContinuous Apply Constant"

MODEL_TAGS = frozenset(_MODELS.split())

_RULES = {
    "PMML": _make_rule("version x-baseVersion", f"DataDictionary TransformationDictionary {_MODELS}"),
    # Fields
    "DataDictionary": _make_rule("numberOfFields", "DataField"),
    "DataField": _make_rule("name displayName optype dataType taxonomy isCyclic", "Interval Value"),
    "Interval": _make_rule("closure leftMargin rightMargin"),
    "Value": _make_rule("value displayValue property"),
    "MiningSchema": _make_rule("", "MiningField"),
    "MiningField": _make_rule(
        "name usageType optype importance outliers lowValue highValue missingValueReplacement missingValueTreatment "
        "invalidValueTreatment invalidValueReplacement"
    ),
    "Targets": _make_rule("", "Target"),
    "Target": _make_rule("field optype rescaleConstant rescaleFactor", "TargetValue"),
    "TargetValue": _make_rule("value displayValue"),
    "Output": _make_rule("", "OutputField"),
    "OutputField": _make_rule(
        "name displayName optype dataType targetField feature value segmentId isFinalResult x-reportField "
        "rank rankBasis rankOrder isMultiValued ruleFeature algorithm",
        f"Value {_EXPRESSIONS}",
    ),
    # Expressions
    "TransformationDictionary": _make_rule("", "DerivedField"),
    "LocalTransformations": _make_rule("", "DerivedField"),
    "DerivedField": _make_rule("name displayName optype dataType", f"Value {_EXPRESSIONS}"),
    "FieldRef": _make_rule("field mapMissingTo"),
    "NormDiscrete": _make_rule("field value method mapMissingTo"),
    "NormContinuous": _make_rule("field outliers mapMissingTo", "LinearNorm"),
    "LinearNorm": _make_rule("orig norm"),
    "Apply": _make_rule("function invalidValueTreatment", _EXPRESSIONS),
    "Constant": _make_rule("dataType"),
    # Predicates
    "True": _make_rule(),
    "False": _make_rule(),
    "SimplePredicate": _make_rule("field operator value"),
    "SimpleSetPredicate": _make_rule("field booleanOperator", "Array"),
    "CompoundPredicate": _make_rule("booleanOperator", _PREDICATES),
    "Array": _make_rule("n type"),
    # Trees and rule sets
    "TreeModel": _make_model_rule(
        "missingValueStrategy missingValuePenalty noTrueChildStrategy splitCharacteristic", "Node"
    ),
    "Node": _make_rule("id score recordCount defaultChild", f"Node ScoreDistribution {_PREDICATES}"),
    "ScoreDistribution": _make_rule("value recordCount confidence probability"),
    "RuleSetModel": _make_model_rule("", "RuleSet"),
    "RuleSet": _make_rule(
        "recordCount nbCorrect defaultScore defaultConfidence",
        "RuleSelectionMethod ScoreDistribution SimpleRule CompoundRule",
    ),
    "RuleSelectionMethod": _make_rule("criterion"),
    "SimpleRule": _make_rule("id score recordCount nbCorrect confidence weight", f"ScoreDistribution {_PREDICATES}"),
    "CompoundRule": _make_rule("", f"SimpleRule CompoundRule {_PREDICATES}"),
    # Regressions
    "RegressionModel": _make_model_rule("modelType targetFieldName normalizationMethod", "RegressionTable"),
    "RegressionTable": _make_rule("intercept targetCategory", "NumericPredictor CategoricalPredictor"),
    "NumericPredictor": _make_rule("name exponent coefficient"),
    "CategoricalPredictor": _make_rule("name value coefficient"),
    "GeneralRegressionModel": _make_model_rule(
        "targetVariableName modelType targetReferenceCategory linkFunction distribution modelDF offsetValue",
        "ParameterList FactorList CovariateList PPMatrix ParamMatrix",
    ),
    "ParameterList": _make_rule("", "Parameter"),
    "Parameter": _make_rule("name label referencePoint"),
    "FactorList": _make_rule("", "Predictor"),
    "CovariateList": _make_rule("", "Predictor"),
    "Predictor": _make_rule("name contrastMatrixType", "Categories"),
    "Categories": _make_rule("", "Category"),
    "Category": _make_rule("value"),
    "PPMatrix": _make_rule("", "PPCell"),
    "PPCell": _make_rule("value predictorName parameterName"),
    "ParamMatrix": _make_rule("", "PCell"),
    "PCell": _make_rule("targetCategory parameterName beta df"),
    # Support vector machines
    "SupportVectorMachineModel": _make_model_rule(
        "threshold svmRepresentation classificationMethod maxWins",
        "LinearKernelType PolynomialKernelType VectorDictionary SupportVectorMachine",
    ),
    "LinearKernelType": _make_rule("description"),
    "PolynomialKernelType": _make_rule("description gamma coef0 degree"),
    "VectorDictionary": _make_rule("numberOfVectors", "VectorFields VectorInstance"),
    "VectorFields": _make_rule("numberOfFields", "FieldRef CategoricalPredictor"),
    "VectorInstance": _make_rule("id", "Array REAL-SparseArray"),
    "REAL-SparseArray": _make_rule("n defaultValue", "Indices REAL-Entries"),
    "Indices": _make_rule(),
    "REAL-Entries": _make_rule(),
    "SupportVectorMachine": _make_rule(
        "targetCategory alternateTargetCategory threshold", "SupportVectors Coefficients"
    ),
    "SupportVectors": _make_rule("numberOfSupportVectors numberOfAttributes", "SupportVector"),
    "SupportVector": _make_rule("vectorId"),
    "Coefficients": _make_rule("numberOfCoefficients absoluteValue", "Coefficient"),
    "Coefficient": _make_rule("value"),
    # Ensembles
    "MiningModel": _make_model_rule("", "Segmentation"),
    "Segmentation": _make_rule("multipleModelMethod missingPredictionTreatment missingThreshold", "Segment"),
    "Segment": _make_rule("id weight", f"True {_MODELS}"),
}


def validate_document(root: Element) -> None:
    """Check the version of the document `root`, then apply `validate_element` to it."""
    for attribute in ("version", "x-baseVersion"):
        version = root.get(attribute, root.attrib["version"])
        if not _VERSION_PATTERN.fullmatch(version):
            raise make_unsupported_pmml_error(f'{attribute}="{version}", which is outside 3.0 to 4.4,')
    validate_element(root)


def validate_element(root: Element) -> None:
    """Reject any element or attribute under `root` that is not in the allow-list.

    Informational elements are removed in place, and attributes get their PMML 4.4 names, so readers see neither.
    """
    pending = [root]
    while pending:
        element = pending.pop()
        rule = _RULES[element.tag]
        if not rule.attributes.issuperset(element.keys()):
            _normalize_attributes(element, rule)
        has_informational_children = False
        for child in element:
            if child.tag in _INFORMATIONAL_TAGS:
                has_informational_children = True
            elif child.tag not in rule.child_tags:
                raise make_unsupported_pmml_error(f"<{child.tag}> in <{element.tag}>")
            elif child.tag not in _DEFERRED_TAGS:
                pending.append(child)
        if has_informational_children:
            element[:] = [child for child in element if child.tag not in _INFORMATIONAL_TAGS]


def _normalize_attributes(element: Element, rule: _ElementRule) -> None:
    for name, value in list(element.items()):
        if name in rule.attributes or name.startswith(_SCHEMA_INSTANCE_PREFIX):
            continue
        standard_name = name.removeprefix("x-")
        is_standardized = name in _STANDARDIZED_ATTRIBUTES and standard_name in rule.attributes
        if not is_standardized or standard_name in element.attrib:
            raise make_unsupported_pmml_error(f'{name}="{value}" in <{element.tag}>')
        element.set(standard_name, element.attrib.pop(name))
