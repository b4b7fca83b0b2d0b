"""SupportVectorMachineModel with a linear kernel."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from ....rules import Cut
from ....rules.common.arrays import FloatArray
from ..core.builder import ClassifierOutputs
from .context import Context
from .elements import (
    get_enum_attribute,
    get_number_attribute,
    get_required_child,
    make_unsupported_pmml_error,
    parse_array,
)
from .terms import LinearPredictor, add_score, read_term_input
from .ties import choose_largest
from .votes import count_votes


def read_svm(model: Element, context: Context) -> ClassifierOutputs:
    """Read the SupportVectorMachineModel `model`, which is one-against-one or one-against-all."""
    get_enum_attribute(model, "functionName", "classification")
    get_enum_attribute(model, "x-mathContext", "double")
    machines = model.findall("SupportVectorMachine")
    fields = get_required_child(get_required_child(model, "VectorDictionary"), "VectorFields")
    inputs = [read_term_input(field, context, indicator_if_missing=math.nan) for field in fields]
    input_scales = np.array([get_number_attribute(field, "coefficient", 1.0) for field in fields])
    vectors = {instance.attrib["id"]: _read_vector(instance, len(fields)) for instance in model.iter("VectorInstance")}
    # By default, the smaller score wins in PMML.
    sign = 1.0 if get_enum_attribute(model, "maxWins", "false", "0", "true", "1") in ("true", "1") else -1.0
    is_pairwise = any("alternateTargetCategory" in machine.attrib for machine in machines)
    allowed_methods = ["OneAgainstOne" if is_pairwise else "OneAgainstAll"]
    if len(machines) == 1:
        allowed_methods.append("OneAgainstAll")
    get_enum_attribute(model, "classificationMethod", *allowed_methods)

    scores = []
    for machine in machines:
        weights, intercept = _read_hyperplane(model, machine, vectors)
        name = f"score for {machine.attrib['targetCategory']}"
        if is_pairwise:
            intercept -= get_number_attribute(machine, "threshold", get_number_attribute(model, "threshold", 0.0))
            name = f"{machine.attrib['targetCategory']} against {machine.attrib['alternateTargetCategory']}"
        terms = list(zip(inputs, (sign * input_scales * weights).tolist(), strict=True))
        scores.append(add_score(name, LinearPredictor(terms, sign * intercept), context))
    class_count = len(context.classes)
    class_order = [context.get_class_index(machine.attrib["targetCategory"]) for machine in machines]
    if not is_pairwise:
        if sorted(class_order) != list(range(class_count)):
            raise ValueError("a one-against-all SVM needs exactly one <SupportVectorMachine> for each class")
        class_scores = tuple(scores[class_order.index(class_index)] for class_index in range(class_count))
        return ClassifierOutputs("linear SVM", choose_largest(class_scores, class_order, context.builder))
    if class_count == 2 and len(machines) == 1:
        return ClassifierOutputs("linear SVM", Cut(scores[0], above=class_order[0]))
    ballots = []
    for machine, class_index, score in zip(machines, class_order, scores, strict=True):
        alternate_index = context.get_class_index(machine.attrib["alternateTargetCategory"])
        ballots.append(context.builder.add_pairwise_vote((class_index, alternate_index), score, class_count))
    return ClassifierOutputs("linear SVM", count_votes(ballots, None, context).choice)


def _read_hyperplane(model: Element, machine: Element, vectors: dict[str, FloatArray]) -> tuple[FloatArray, float]:
    """Return the weights and the intercept of `machine` in `model`. `vectors` has the support vectors by id."""
    coefficients = get_required_child(machine, "Coefficients")
    alphas = np.array([get_number_attribute(entry, "value", 0.0) for entry in coefficients.findall("Coefficient")])
    intercept = get_number_attribute(coefficients, "absoluteValue", 0.0)
    kernel = model.find("PolynomialKernelType")
    if get_enum_attribute(model, "svmRepresentation", "SupportVectors", "Coefficients") == "Coefficients":
        if kernel is not None:
            raise make_unsupported_pmml_error('<PolynomialKernelType> with svmRepresentation="Coefficients"')
        return alphas, intercept
    weights = alphas @ np.array([vectors[entry.attrib["vectorId"]] for entry in machine.iter("SupportVector")])
    if kernel is None:
        return weights, intercept
    if get_number_attribute(kernel, "degree", 1.0) != 1:
        raise make_unsupported_pmml_error(f"a polynomial kernel of the degree {kernel.get('degree')}")
    gamma = get_number_attribute(kernel, "gamma", 1.0)
    coef0 = get_number_attribute(kernel, "coef0", 1.0)
    return gamma * weights, intercept + coef0 * float(alphas.sum())


def _read_vector(instance: Element, length: int) -> FloatArray:
    """Return the dense or sparse VectorInstance `instance` as an array of `length` numbers."""
    (array,) = instance
    if array.tag == "Array":
        return np.array(parse_array(array), np.float64)
    vector = np.full(length, get_number_attribute(array, "defaultValue", 0.0))
    indices = array.find("Indices")
    if indices is None:
        return vector
    entries = parse_array(get_required_child(array, "REAL-Entries"))
    for index, entry in zip(map(int, parse_array(indices)), entries, strict=True):
        if not 1 <= index <= length:
            raise ValueError(f"the index {index} in <Indices> is outside 1 to {length}")
        vector[index - 1] = float(entry)
    return vector
