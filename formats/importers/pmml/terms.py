"""The linear terms that regressions and support vector machines have in common."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from ....rules import Ref, Sum
from ..core.columns import Column, Replace
from ..core.linear import LinearScore
from .context import Context
from .elements import get_number_attribute, make_unsupported_pmml_error


class LinearPredictor(NamedTuple):
    """A weighted sum of columns and of the results of earlier models in a chain."""

    terms: list[tuple[Column | Ref, float]]
    intercept: float

    def __neg__(self) -> LinearPredictor:
        return LinearPredictor([(source, -weight) for source, weight in self.terms], -self.intercept)


def add_score(name: str, predictor: LinearPredictor, context: Context, float32: bool = False) -> Ref:
    """Add the value of `predictor` under `name`. With `float32`, it is summed in that precision."""
    terms, intercept = predictor
    column_terms = [_keep_dependency(source, weight) for source, weight in terms if isinstance(source, Column)]
    result_terms = [(source, weight) for source, weight in terms if isinstance(source, Ref)]
    name += context.name_suffix
    if float32 and column_terms:
        raise make_unsupported_pmml_error("a regression in float32")
    if column_terms or not result_terms:
        columns = [column for column, _ in column_terms]
        score = LinearScore(columns, np.array([weight for _, weight in column_terms]), intercept)
        if not result_terms:
            return context.builder.add_value(name, score)
        result_terms.append((context.builder.add_value(f"{name}: linear part", score), 1.0))
        intercept = 0.0
    results = tuple(result for result, _ in result_terms)
    weights = tuple(weight for _, weight in result_terms)
    if weights == (1.0,) and not intercept:
        return results[0]
    return context.builder.add_value(name, Sum(results, weights, offset=intercept, float32=float32))


def _keep_dependency(column: Column, weight: float) -> tuple[Column, float]:
    """Return a term equal to `weight` times `column` that is undefined where `column` is, even if `weight` is 0."""
    if weight != 0 or not math.isnan(column(np.array([math.nan]))[0]):
        return column, weight
    return column.append_step(Replace(math.nan, math.nan, otherwise=0.0)), 1.0


def read_term_input(element: Element, context: Context, indicator_if_missing: float = 0.0) -> Column | Ref:
    """Return the input of the term `element`. A missing category gives `indicator_if_missing`."""
    if element.tag == "CategoricalPredictor":
        field = context.scope.get_field(element.attrib["name"])
        return field.build_indicator([field.parse_label(element.attrib["value"])], indicator_if_missing)
    if get_number_attribute(element, "exponent", 1) != 1:
        raise make_unsupported_pmml_error(f"the exponent {element.get('exponent')} in a regression")
    if element.tag == "FieldRef":
        source = context.scope.read_expression(element)
    else:
        source = context.scope[element.attrib["name"]]
    if isinstance(source, Ref):
        return source
    if source.data_type == "string":
        raise make_unsupported_pmml_error(f"a <{element.tag}> on the string field {source.column.feature!r}")
    return source.column
