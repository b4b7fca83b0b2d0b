"""RegressionModel and GeneralRegressionModel."""

from dataclasses import replace
from xml.etree.ElementTree import Element

from ....rules import Cut, Function, Ref, Sum
from ....rules.common.floats import compute_logistic
from ..core.builder import ClassifierOutputs
from ..core.columns import Column
from .context import Context, is_classifier, uses_float32
from .elements import (
    get_enum_attribute,
    get_number_attribute,
    make_unsupported_pmml_error,
)
from .terms import LinearPredictor, add_score, read_term_input
from .ties import attach_class_order, choose_largest


def read_regression(model: Element, context: Context) -> ClassifierOutputs | Ref:
    """Read the RegressionModel `model`. A numeric regression gives its predicted number."""
    tables: dict[int, LinearPredictor] = {}
    for table in model.findall("RegressionTable"):
        terms = [
            (read_term_input(predictor, context), get_number_attribute(predictor, "coefficient")) for predictor in table
        ]
        class_index = context.get_class_index(table.attrib["targetCategory"]) if is_classifier(model) else 0
        if class_index in tables:
            raise ValueError("two regression tables predict the same value")
        tables[class_index] = LinearPredictor(terms, get_number_attribute(table, "intercept"))
    if not is_classifier(model):
        link = get_enum_attribute(model, "normalizationMethod", "none", "logit", "softmax")
        score = add_score("score", tables[0], context, uses_float32(model))
        return score if link == "none" else context.builder.add_value("probability", Function("logistic", (score,)))
    if len(tables) != len(context.classes):
        raise ValueError("a class has no regression table")
    return attach_class_order(_read_class_tables(model, tables, context), list(tables))


def _read_class_tables(model: Element, tables: dict[int, LinearPredictor], context: Context) -> ClassifierOutputs:
    """Return the classifier for `tables`, which maps each class index to its table, in document order."""
    builder = context.builder
    float32 = uses_float32(model)
    binary_links = ["logit"] if len(tables) == 2 else []
    link = get_enum_attribute(model, "normalizationMethod", "none", "softmax", "simplemax", *binary_links)
    if link == "softmax":
        return _add_multinomial(tables, context, float32)
    if link == "simplemax":
        scores = [
            add_score(f"score for {label}", tables[index], context, float32)
            for index, label in enumerate(context.classes)
        ]
        total = builder.add_value("total", Sum(tuple(scores)))
        probabilities = tuple(
            builder.add_value("probability", Function("quotient", (score, total))) for score in scores
        )
        return ClassifierOutputs("regression", choose_largest(probabilities, list(tables), builder), probabilities)
    if len(tables) != 2:
        raise make_unsupported_pmml_error(f"a regression of {len(tables)} classes that is not normalized")

    first_index, second_index = tables
    first_table = tables[first_index]
    second_terms, second_intercept = tables[second_index]
    if context.is_spark_mllib and not second_terms:
        return _read_spark_classifier(first_table, first_index, second_intercept, link, context)
    # PMML versions disagree on whether the second table counts, so it must be empty or the complement of the first.
    complement_intercept = -first_table.intercept if link == "logit" else 1 - first_table.intercept
    is_empty = second_intercept == 0 and not any(weight for _, weight in second_terms)
    is_complement = second_intercept == complement_intercept and _have_opposite_terms(*model.findall("RegressionTable"))
    if not is_empty and not is_complement:
        raise make_unsupported_pmml_error(
            f'a second <RegressionTable> that is not empty under normalizationMethod="{link}"'
        )
    if is_empty:
        # A missing input of the second table leaves the model without a prediction, even with the coefficient 0.
        first_table.terms.extend(second_terms)
    if link == "logit":
        return _add_binomial(first_table, first_index, first_index, context, float32)
    score = add_score(f"score for {context.classes[first_index]}", first_table, context, float32)
    probability = builder.add_clipped(score, 0, 1)
    probabilities = builder.add_binary_probabilities(probability)
    if first_index == 0:
        probabilities = probabilities[::-1]
    return ClassifierOutputs("regression", Cut(probability, 0.5, True, first_index), probabilities)


def _have_opposite_terms(first: Element, second: Element) -> bool:
    """Return whether the RegressionTables `first` and `second` have the same predictors, with negated coefficients."""
    first_terms = [(term.get("name"), term.get("value"), get_number_attribute(term, "coefficient")) for term in first]
    second_terms = [
        (term.get("name"), term.get("value"), -get_number_attribute(term, "coefficient")) for term in second
    ]
    return first_terms == second_terms


def _read_spark_classifier(
    table: LinearPredictor, class_index: int, bound: float, link: str, context: Context
) -> ClassifierOutputs:
    """Spark MLlib predicts the class at `class_index` if the margin that `table` computes exceeds `bound`."""
    if class_index != 1:
        raise make_unsupported_pmml_error(
            "a Spark MLlib model whose first <RegressionTable> is not that of its second class"
        )
    margin = add_score("score", table, context)
    if link == "none":
        return ClassifierOutputs("linear SVM", Cut(margin, bound), margins=(margin,))
    classifier = context.builder.add_logistic("logistic regression", margin)
    return replace(
        classifier, choice=Cut(margin, bound), threshold=round(compute_logistic(bound), 12) if bound else None
    )


def _add_binomial(
    table: LinearPredictor, class_index: int, tie_index: int, context: Context, float32: bool = False
) -> ClassifierOutputs:
    """Add a logistic model in which `table` is the log-odds of `class_index`. At 0, `tie_index` is predicted."""
    margin = add_score("score", table if class_index else -table, context, float32)
    classifier = context.builder.add_logistic("logistic regression", margin)
    return replace(classifier, choice=Cut(margin, inclusive=tie_index == 1))


def _add_multinomial(tables: dict[int, LinearPredictor], context: Context, float32: bool = False) -> ClassifierOutputs:
    """Return the softmax of `tables`, which maps class indices to tables. A tie goes to the earliest entry."""
    class_order = list(tables)
    if len(tables) == 2:
        negated = -tables[0]
        log_odds = LinearPredictor(tables[1].terms + negated.terms, tables[1].intercept + negated.intercept)
        return _add_binomial(log_odds, 1, class_order[0], context, float32)
    scores = tuple(
        add_score(f"score for {label}", tables[index], context, float32) for index, label in enumerate(context.classes)
    )
    classifier = context.builder.add_softmax("logistic regression", scores)
    return replace(classifier, choice=choose_largest(scores, class_order, context.builder))


def read_general_regression(model: Element, context: Context) -> ClassifierOutputs:
    """Read the GeneralRegressionModel `model`, which R writes for `glm(family = binomial)`."""
    get_enum_attribute(model, "functionName", "classification")
    get_enum_attribute(model, "x-mathContext", "double")
    if get_enum_attribute(model, "modelType", "generalizedLinear", "multinomialLogistic") == "generalizedLinear":
        get_enum_attribute(model, "linkFunction", "logit")
        if "linkFunction" not in model.attrib or len(context.classes) != 2:
            raise make_unsupported_pmml_error(
                'modelType="generalizedLinear" without a linkFunction or without exactly two classes'
            )
    if get_number_attribute(model, "offsetValue", 0):
        raise make_unsupported_pmml_error("offsetValue in <GeneralRegressionModel>")
    for predictor in model.iter("Predictor"):
        get_enum_attribute(predictor, "contrastMatrixType", "Indicator")
    factors = {predictor.attrib["name"] for predictor in model.findall("FactorList/Predictor")}
    columns: dict[str, Column] = {}
    for entry in model.findall("PPMatrix/PPCell"):
        parameter = entry.attrib["parameterName"]
        name = entry.attrib["predictorName"]
        text = entry.attrib["value"]
        if parameter in columns or (name not in factors and float(text) != 1):
            raise make_unsupported_pmml_error(f"an interaction or a power of {name!r} in a regression")
        field = context.scope.get_field(name)
        columns[parameter] = field.build_indicator([field.parse_label(text)]) if name in factors else field.column
    reference_index = _find_reference_class(model, context)
    class_order = sorted(range(len(context.classes)), key=lambda index: index == reference_index)
    tables = {index: LinearPredictor([], 0.0) for index in class_order}
    parameters = {parameter.attrib["name"] for parameter in model.findall("ParameterList/Parameter")}
    for entry in model.findall("ParamMatrix/PCell"):
        if "targetCategory" not in entry.attrib and len(tables) > 2:
            raise make_unsupported_pmml_error("a <PCell> that is shared by several classes")
        index = (
            context.get_class_index(entry.attrib["targetCategory"])
            if "targetCategory" in entry.attrib
            else class_order[0]
        )
        parameter = entry.attrib["parameterName"]
        beta = get_number_attribute(entry, "beta")
        if parameter not in parameters:
            raise ValueError(f"<ParameterList> has no parameter {parameter!r}")
        if index == reference_index and beta:
            raise make_unsupported_pmml_error(f"a nonzero <PCell> for the reference class {context.classes[index]!r}")
        terms, intercept = tables[index]
        if parameter in columns:
            terms.append((columns[parameter], beta))
        else:
            tables[index] = LinearPredictor(terms, intercept + beta)
    return attach_class_order(_add_multinomial(tables, context), class_order)


def _find_reference_class(model: Element, context: Context) -> int:
    """Return the index of the class whose linear predictor is 0 in the GeneralRegressionModel `model`."""
    if "targetReferenceCategory" in model.attrib:
        return context.get_class_index(model.attrib["targetReferenceCategory"])
    entries = model.findall("ParamMatrix/PCell[@targetCategory]")
    class_indices = {context.get_class_index(entry.attrib["targetCategory"]) for entry in entries}
    unlisted = set(range(len(context.classes))) - class_indices
    if len(unlisted) > 1:
        raise make_unsupported_pmml_error(
            "a <GeneralRegressionModel> without targetReferenceCategory whose reference class is ambiguous"
        )
    return unlisted.pop() if unlisted else len(context.classes) - 1
