"""Scopes of field names, and the expressions of derived fields."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from xml.etree.ElementTree import Element

import numpy as np

from ....rules import Ref, Sum
from ....rules.common.arrays import FloatArray
from ..core.builder import ModelBuilder
from ..core.columns import Replace, Scale
from .elements import get_enum_attribute, get_number_attribute, get_required_child, make_unsupported_pmml_error
from .schema import validate_element
from .treatments import apply_nested_treatments, read_input_field
from .typed_field import Field

_USAGE_TYPES = ("active", "target", "predicted", "supplementary", "frequencyWeight", "analysisWeight")
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Scope:
    """The field names that a model may use. In a chain of models, some are the results of earlier models."""

    def __init__(self, builder: ModelBuilder, data_fields: dict[str, Element]) -> None:
        self.builder = builder
        self.data_fields = data_fields
        self._definitions: dict[str, Callable[[], Field | Ref]] = {}
        """Each is evaluated only when it is used, once, and in the scope where it was defined."""
        self._is_top_level = True

    def copy(self) -> Scope:
        scope = Scope(self.builder, self.data_fields)
        scope._definitions = dict(self._definitions)
        scope._is_top_level = False
        return scope

    def create_inner_scope(self, model: Element, *transformations: Element | None) -> Scope:
        """Return the scope inside `model`, with its mining fields and the derived fields in `transformations`."""
        scope = self.copy()
        inputs = self.builder.inputs
        input_columns = dict(zip(inputs.names, inputs.columns, strict=True)) if self._is_top_level else {}
        for mining_field in get_required_child(model, "MiningSchema"):
            name = mining_field.attrib["name"]
            if get_enum_attribute(mining_field, "usageType", *_USAGE_TYPES) != "active":
                continue
            if self._is_top_level:
                data_field = self.data_fields[name]
                read_field = partial(read_input_field, input_columns[name], data_field, mining_field, self.builder)
                scope.define_result(name, read_field)
                scope.get_field(name)  # An input can make the source raise even if no model uses it.
            elif len(mining_field.attrib) > 1:
                scope.define_result(name, partial(self._read_nested_field, mining_field))
        for group in (*transformations, model.find("LocalTransformations")):
            if group is None:
                continue
            for derived in group:
                name = derived.attrib["name"]
                if name in input_columns:
                    raise make_unsupported_pmml_error(f"a <DerivedField> that has the name of the input {name!r}")
                scope.define_result(name, derived)
        return scope

    def _read_nested_field(self, mining_field: Element) -> Field | Ref:
        name = mining_field.attrib["name"]
        value = self[name]
        if isinstance(value, Field):
            return apply_nested_treatments(value, mining_field)
        get_enum_attribute(mining_field, "outliers", "asIs")
        if "missingValueReplacement" in mining_field.attrib:
            raise make_unsupported_pmml_error(f"missingValueReplacement for {name!r}, which is another model's result,")
        return value

    def define_result(self, name: str, result: Callable[[], Field | Ref] | Element) -> None:
        """Bind `name` to a function that returns its value, or to a DerivedField or OutputField with an expression."""
        self._definitions[name] = cache(
            partial(self._read_derived_field, result) if isinstance(result, Element) else result
        )

    def __getitem__(self, name: str) -> Field | Ref:
        if name not in self._definitions:
            raise make_unsupported_pmml_error(
                f"the field {name!r}, which is neither an input nor a result that is read,"
            )
        return self._definitions[name]()

    def get_field(self, name: str) -> Field:
        """Return the field `name`, which must not be the result of another model."""
        field = self[name]
        if isinstance(field, Ref):
            raise make_unsupported_pmml_error(f"a test on {name!r}, which is another model's result,")
        return field

    def cast_result(self, result: Ref, data_type: str) -> Ref:
        return self.builder.add_value("rounded score", Sum((result,), float32=True)) if data_type == "float" else result

    def _read_derived_field(self, derived: Element) -> Field | Ref:
        validate_element(derived)
        if "segmentId" in derived.attrib:
            raise make_unsupported_pmml_error(f"segmentId in the computed <OutputField> {derived.attrib['name']!r}")
        value = self.read_expression(get_expression(derived))
        if isinstance(value, Ref):
            return self.cast_result(value, get_enum_attribute(derived, "dataType", "double", "float"))
        field = value.cast_to(derived.get("dataType", value.data_type))
        if "optype" in derived.attrib:
            optype = get_enum_attribute(derived, "optype", "categorical", "ordinal", "continuous")
            field = replace(field, is_ordinal=optype == "ordinal")
        if value_elements := derived.findall("Value"):
            for element in value_elements:
                get_enum_attribute(element, "property", "valid")
            field = replace(
                field, values=tuple(field.parse_label(element.attrib["value"]) for element in value_elements)
            )
        return field

    def read_expression(self, expression: Element) -> Field | Ref:
        """Return the field or the model result that `expression` computes."""
        if expression.tag == "Apply":
            return self._read_apply(expression)
        if expression.tag not in ("FieldRef", "NormDiscrete", "NormContinuous"):
            raise make_unsupported_pmml_error(f"<{expression.tag}>")
        name = expression.attrib["field"]
        missing_replacement = expression.get("mapMissingTo")
        if expression.tag == "FieldRef" and missing_replacement is None:
            return self[name]
        field = self.get_field(name)
        if expression.tag == "NormDiscrete":
            get_enum_attribute(expression, "method", "indicator")
            label = field.parse_label(expression.attrib["value"])
            field = Field(field.build_indicator([label]), "double")
        elif expression.tag == "NormContinuous":
            field = _read_norm_continuous(field, expression)
        if missing_replacement is None:
            return field
        return field.append_step(Replace(math.nan, field.parse_label(missing_replacement)))

    def _read_apply(self, call: Element) -> Field | Ref:
        """Read the Apply element `call`, which must be arithmetic with a constant."""
        name = call.attrib["function"]
        arguments = list(call)
        get_enum_attribute(call, "invalidValueTreatment", "returnInvalid")
        if name in ("+", "*") and arguments[0].tag == "Constant":
            arguments.reverse()
        if name not in _ARITHMETIC or len(arguments) != 2 or arguments[1].tag != "Constant":
            raise make_unsupported_pmml_error(f"the function {name!r}, other than as arithmetic with a constant,")
        operand = self.read_expression(arguments[0])
        constant = read_constant(arguments[1])
        operation = _ARITHMETIC[name]
        is_additive = name in ("+", "-")
        slope = 1.0 if is_additive else operation(1.0, constant)
        intercept = operation(0.0, constant) if is_additive else 0.0
        if isinstance(operand, Ref):
            factor = constant if name == "*" else 1.0
            divisor = constant if name == "/" else 1.0
            return self.builder.add_value("scaled score", Sum((operand,), (factor,), intercept, divisor))
        promotes_to_double = operand.data_type == "integer" and _is_double(arguments[1])
        if slope <= 0 or not (operand.data_type == "double" or promotes_to_double):
            raise make_unsupported_pmml_error(
                f"the function {name!r} with the constant {constant:g} on a field of the type {operand.data_type}"
            )
        step = Scale(lambda values: operation(values, constant), slope, intercept)
        return Field(operand.column.append_step(step), "double")


def get_expression(field: Element) -> Element:
    """Return the only expression in the validated DerivedField or OutputField `field`."""
    expressions = [child for child in field if child.tag != "Value"]
    if len(expressions) != 1:
        raise ValueError(f"the <{field.tag}> {field.get('name')!r} has {len(expressions)} expressions")
    return expressions[0]


def read_constant(constant: Element) -> float:
    """Return the number in the Constant element `constant`, rounded to its data type."""
    text = constant.text or ""
    data_type = get_enum_attribute(constant, "dataType", "double", "float", "integer")
    value = float(np.float32(text)) if data_type == "float" else float(text)
    if not math.isfinite(value):
        raise ValueError(f"the <Constant> {text!r} is not finite")
    return value


def _read_norm_continuous(field: Field, element: Element) -> Field:
    """Return `field` after the NormContinuous `element`, which must be one increasing segment."""
    points = element.findall("LinearNorm")
    inputs = [get_number_attribute(point, "orig") for point in points]
    outputs = [get_number_attribute(point, "norm") for point in points]
    if len(points) != 2 or not (inputs[0] < inputs[1] and outputs[0] < outputs[1]):
        raise make_unsupported_pmml_error("a <NormContinuous> that is not one increasing segment")
    start, end = inputs
    low, high = outputs
    slope = (high - low) / (end - start)
    is_clipped = get_enum_attribute(element, "outliers", "asIs", "asExtremeValues") != "asIs"
    limits = (low, high) if is_clipped else (-math.inf, math.inf)

    def normalize_values(values: FloatArray) -> FloatArray:
        return ((values - start) / (end - start) * (high - low) + low).clip(*limits)

    step = Scale(normalize_values, slope, low - slope * start, *limits)
    return Field(field.column.append_step(step), "double")


def _is_double(constant: Element) -> bool:
    is_integer = (constant.text or "").strip().lstrip("-").isdecimal()
    return constant.get("dataType", "integer" if is_integer else "double") == "double"
