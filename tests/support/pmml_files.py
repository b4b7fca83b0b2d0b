"""Small PMML documents, random trees, and a reference evaluator of the standard's tree traversal."""

import itertools
import operator
import random
from xml.etree.ElementTree import fromstring

from conjoin.formats import load
from conjoin.rules.model_file import decode_model, encode_model

FIELDS = """
<DataField name="x" optype="continuous" dataType="double">
  <Interval closure="closedOpen" leftMargin="0" rightMargin="3"/>
</DataField>
<DataField name="n" optype="continuous" dataType="float"/>
<DataField name="c" optype="categorical" dataType="string">
  <Value value="red"/><Value value="dark blue"/><Value value="green"/><Value value="?" property="missing"/>
</DataField>
"""
ROW_GRID = [
    dict(zip("xnc", values, strict=True))
    for values in itertools.product(
        [None, 0.5, 1.0, 1.5, 2.0, 3.0], [None, 0.5, 1.0, 2.0], [None, "red", "dark blue", "green", "pink"]
    )
]


def load_document(directory, text, encoding="utf-8", **options):
    """Import the PMML `text` from a file in `directory`, and return the model after a JSON round trip."""
    path = directory / "m.pmml"
    path.write_text(text, encoding)
    return decode_model(encode_model(load(path, **options)), "saved")


def make_schema(target=True, **treatments):
    fields = "".join(f'<MiningField name="{name}" {treatments.get(name, AS_IS)}/>' for name in "xnc")
    return f"<MiningSchema>{TARGET if target else ''}{fields}</MiningSchema>"


AS_IS = 'invalidValueTreatment="asIs"'
TARGET = '<MiningField name="y" usageType="target"/>'


def make_document(model, classes="ab", derived=""):
    values = "".join(f'<Value value="{label}"/>' for label in classes)
    return (
        f'<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/><DataDictionary>{FIELDS}'
        f'<DataField name="y" optype="categorical" dataType="string">{values}</DataField></DataDictionary>'
        f"<TransformationDictionary>{derived}</TransformationDictionary>{model}</PMML>"
    )


def generate_predicate(generator, depth=0):
    kind = generator.random()
    if kind < 0.25 and depth < 2:
        operands = "".join(generate_predicate(generator, depth + 1) for _ in range(generator.choice([2, 3])))
        operator_name = generator.choice(["and", "or", "xor", "surrogate"])
        return f'<CompoundPredicate booleanOperator="{operator_name}">{operands}</CompoundPredicate>'
    if kind < 0.45:
        labels = " ".join(generator.sample(["red", '"dark blue"', "green"], generator.choice([1, 2])))
        operator_name = generator.choice(["isIn", "isNotIn"])
        array = f'<Array type="string">{labels}</Array>'
        return f'<SimpleSetPredicate field="c" booleanOperator="{operator_name}">{array}</SimpleSetPredicate>'
    if kind < 0.55:
        field, operator_name = generator.choice("xnc"), generator.choice(["isMissing", "isNotMissing"])
        return f'<SimplePredicate field="{field}" operator="{operator_name}"/>'
    if kind < 0.62:
        return generator.choice(["<True/>", "<False/>"])
    field, operator_name, bound = generator.choice("xn"), generator.choice(list(COMPARISONS)), generator.choice("12")
    return f'<SimplePredicate field="{field}" operator="{operator_name}" value="{bound}"/>'


def generate_node(generator, name="r", predicate="<True/>"):
    predicates = [generate_predicate(generator) for _ in range(generator.choice([0, 2, 2, 3]) if len(name) < 4 else 0)]
    if len(predicates) == 2 and generator.random() < 0.5:
        predicates[1] = generator.choice(["<True/>", predicates[0].replace("lessThan", "greaterOrEqual")])
    children = "".join(
        generate_node(generator, f"{name}{index}", child_predicate) for index, child_predicate in enumerate(predicates)
    )
    counts = "".join(f'<ScoreDistribution value="{label}" recordCount="{generator.randint(1, 4)}"/>' for label in "ab")
    default = f' defaultChild="{name}{generator.randrange(len(predicates))}"' if predicates else ""
    return f'<Node id="{name}" score="{generator.choice("ab")}"{default}>{predicate}{counts}{children}</Node>'


def generate_tree(seed):
    generator = random.Random(seed)
    missing_strategy = ["none", "lastPrediction", "nullPrediction", "defaultChild"][seed % 4]
    no_child_strategy = generator.choice(["returnNullPrediction", "returnLastPrediction"])
    return (
        f'<TreeModel functionName="classification" missingValueStrategy="{missing_strategy}" '
        f'noTrueChildStrategy="{no_child_strategy}">{make_schema()}{generate_node(generator)}</TreeModel>'
    )


COMPARISONS = {
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
    "equal": operator.eq,
    "notEqual": operator.ne,
}


def evaluate_predicate(predicate, row):
    """Return the result of `predicate` on `row`: True, False, or None for unknown."""
    operator_name = predicate.get("operator") or predicate.get("booleanOperator")
    if operator_name is None:
        return predicate.tag == "True"
    if predicate.tag == "CompoundPredicate":
        operands = [evaluate_predicate(operand, row) for operand in predicate]
        if operator_name == "surrogate":
            return next((operand for operand in operands if operand is not None), None)
        if operator_name != "xor" and (operator_name == "or") in operands:
            return operator_name == "or"
        if None in operands:
            return None
        return sum(operands) % 2 == 1 if operator_name == "xor" else operator_name == "and"
    value = row[predicate.get("field")]
    if operator_name.endswith("Missing"):
        return (value is None) == (operator_name == "isMissing")
    if value is None:
        return None
    if operator_name in COMPARISONS:
        return COMPARISONS[operator_name](value, float(predicate.get("value")))
    return (value in predicate[0].text) == (operator_name == "isIn")


def find_final_nodes(text, rows):
    tree = fromstring(text)

    def find_final_node(node, row):
        for child in node.findall("Node"):
            if (result := evaluate_predicate(child[0], row)) is None and tree.get("missingValueStrategy") != "none":
                if tree.get("missingValueStrategy") == "defaultChild":
                    return find_final_node(node.find(f"Node[@id='{node.get('defaultChild')}']"), row)
                return node if tree.get("missingValueStrategy") == "lastPrediction" else None
            if result:
                return find_final_node(child, row)
        return node if node.find("Node") is None or tree.get("noTrueChildStrategy") == "returnLastPrediction" else None

    return [find_final_node(tree.find("Node"), row) for row in rows]


def make_stump(predicate, true_score, false_score, function="classification", **treatments):
    return (
        f'<TreeModel functionName="{function}">{make_schema(function == "classification", **treatments)}<Node><True/>'
        f'<Node score="{true_score}">{predicate}</Node><Node score="{false_score}"><True/></Node></Node></TreeModel>'
    )


def make_upper_bound(field, bound):
    return f'<SimplePredicate field="{field}" operator="lessOrEqual" value="{bound}"/>'


def make_table(label, intercept, **weights):
    terms = "".join(
        f'<CategoricalPredictor name="c" value="{name}" coefficient="{weight}"/>'
        if name in ("red", "green")
        else f'<NumericPredictor name="{name}" coefficient="{weight}"/>'
        for name, weight in weights.items()
    )
    return f'<RegressionTable intercept="{intercept}" targetCategory="{label}">{terms}</RegressionTable>'


def make_regression(link, *tables, fields=None):
    body = (fields or make_schema()) + "".join(tables)
    return f'<RegressionModel functionName="classification" normalizationMethod="{link}">{body}</RegressionModel>'


def make_ensemble(method, members, function="classification", extra=""):
    segments = "".join(
        f'<Segment weight="{2**index}"><True/>{member}</Segment>' for index, member in enumerate(members)
    )
    return (
        f'<MiningModel functionName="{function}">{make_schema(function == "classification")}{extra}'
        f'<Segmentation multipleModelMethod="{method}">{segments}</Segmentation></MiningModel>'
    )


def make_svm(*machines, options=""):
    body = "".join(
        f'<SupportVectorMachine {names}><SupportVectors><SupportVector vectorId="x"/><SupportVector vectorId="n"/>'
        f'</SupportVectors><Coefficients absoluteValue="{bias}"><Coefficient value="{x}"/>'
        f'<Coefficient value="{n}"/></Coefficients></SupportVectorMachine>'
        for names, bias, x, n in machines
    )
    fields = '<VectorFields><FieldRef field="x"/><FieldRef field="n"/></VectorFields>'
    fields += '<VectorInstance id="x"><Array type="real">1 0</Array></VectorInstance>'
    fields += '<VectorInstance id="n"><Array type="real">0 1</Array></VectorInstance>'
    return (
        f'<SupportVectorMachineModel functionName="classification" {options}>'
        f"{make_schema()}<LinearKernelType/><VectorDictionary>{fields}</VectorDictionary>{body}</SupportVectorMachineModel>"
    )


def make_class_pair(first, second):
    return f'targetCategory="{first}" alternateTargetCategory="{second}"'


def make_derived_field(name, expression):
    return f'<DerivedField name="{name}" optype="continuous" dataType="double">{expression}</DerivedField>'


RED = '<SimplePredicate field="c" operator="equal" value="red"/>'
COLOR_IS_MISSING = '<SimplePredicate field="c" operator="isMissing"/>'
VOTERS = [
    make_stump(make_upper_bound("x", 1), "a", "b"),
    make_stump(make_upper_bound("n", 1), "a", "b"),
    make_stump(RED, "a", "b"),
]
SCORES = [make_stump(make_upper_bound("x", 1), 1, -1, "regression"), make_stump(RED, 0.5, 0.25, "regression")]
LOGIT = make_regression("logit", make_table("b", -1.25, x=1, red=2), make_table("a", 0))
RULES = f"""<RuleSetModel functionName="classification">{make_schema()}<RuleSet defaultScore="c" defaultConfidence="1">
<RuleSelectionMethod criterion="firstHit"/><SimpleRule score="a">{RED}</SimpleRule>
<CompoundRule>{make_upper_bound("x", 1)}<SimpleRule score="b">{make_upper_bound("n", 1)}</SimpleRule></CompoundRule>
</RuleSet></RuleSetModel>"""
GLM = f"""<GeneralRegressionModel functionName="classification" modelType="generalizedLinear" linkFunction="logit"
distribution="binomial">{make_schema()}<ParameterList><Parameter name="p0"/><Parameter name="p1"/><Parameter name="p2"/>
</ParameterList><FactorList><Predictor name="c"/></FactorList><CovariateList><Predictor name="x"/></CovariateList>
<PPMatrix><PPCell value="1" predictorName="x" parameterName="p1"/>
<PPCell value="red" predictorName="c" parameterName="p2"/>
</PPMatrix><ParamMatrix><PCell targetCategory="b" parameterName="p0" beta="-1.25"/>
<PCell targetCategory="b" parameterName="p1" beta="1"/><PCell targetCategory="b" parameterName="p2" beta="2"/>
</ParamMatrix></GeneralRegressionModel>"""
MARGIN = (
    '<Output><OutputField name="margin" feature="predictedValue" optype="continuous" dataType="double"/></Output>'
    '<Targets><Target rescaleFactor="2" rescaleConstant="-1"/></Targets>'
)
CHAIN = [
    make_ensemble("sum", SCORES, "regression", MARGIN),
    make_regression(
        "logit",
        make_table("b", 0, margin=1),
        make_table("a", 0),
        fields=f'<MiningSchema>{TARGET}<MiningField name="margin"/></MiningSchema>',
    ),
]
DERIVED = (
    make_derived_field(
        "z", '<NormContinuous field="x"><LinearNorm orig="1" norm="0"/><LinearNorm orig="3" norm="1"/></NormContinuous>'
    )
    + make_derived_field(
        "half", '<Apply function="/"><FieldRef field="x"/><Constant dataType="double">2</Constant></Apply>'
    )
    + make_derived_field("r", '<NormDiscrete field="c" value="red" mapMissingTo="1"/>')
)

FILES = {
    "logit": make_document(LOGIT),
    "logit of the first": make_document(make_regression("logit", make_table("a", -1.25, x=1), make_table("b", 0))),
    "softmax": make_document(
        make_regression("softmax", make_table("c", 0), make_table("a", -1.25, x=1), make_table("b", -3, red=5)), "abc"
    ),
    "glm": make_document(GLM),
    "derived": make_document(
        make_regression("logit", make_table("b", -0.6, z=1, half=1, r=-2), make_table("a", 0)), derived=DERIVED
    ),
    "first hit": make_document(RULES, "abc"),
    "vote": make_document(make_ensemble("majorityVote", VOTERS)),
    "weighted vote": make_document(make_ensemble("weightedMajorityVote", VOTERS)),
    "average": make_document(
        make_ensemble(
            "weightedAverage", [LOGIT, make_regression("logit", make_table("a", 1.5, n=1), make_table("b", 0))]
        )
    ),
    "chain": make_document(make_ensemble("modelChain", CHAIN)),
    "machine": make_document(
        make_svm((make_class_pair("b", "a"), -1, 1, 0), options='classificationMethod="OneAgainstOne"')
    ),
    "duels": make_document(
        make_svm(
            (make_class_pair("a", "b"), -1.2, 1, 0),
            (make_class_pair("a", "c"), -1.2, 0, 1),
            (make_class_pair("b", "c"), 0.1, -1, 1),
            options='classificationMethod="OneAgainstOne"',
        ),
        "abc",
    ),
    "largest wins": make_document(
        make_svm(('targetCategory="b"', 0.1, 1, 0), ('targetCategory="a"', 0, 0, 1), options='maxWins="true"')
    ),
    "float": make_document(make_stump(make_upper_bound("n", 0.1), "a", "b")),
    "filled": make_document(make_stump(make_upper_bound("x", 1), "a", "b", x=f'{AS_IS} missingValueReplacement="0"')),
    "invalid number": make_document(
        make_stump(
            make_upper_bound("x", 1), "a", "b", x='invalidValueTreatment="asMissing" missingValueReplacement="0"'
        )
    ),
    "invalid category": make_document(make_stump(COLOR_IS_MISSING, "a", "b", c='invalidValueTreatment="asMissing"')),
    "outliers": make_document(
        make_regression(
            "logit",
            make_table("b", -1.25, x=1),
            make_table("a", 0),
            fields=make_schema(x='outliers="asExtremeValues" lowValue="1" highValue="1.5"'),
        )
    ),
}
