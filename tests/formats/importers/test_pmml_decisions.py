"""How a PMML model's scores become a class: votes, ties, outputs and decision thresholds."""

import random
import re

import pytest

from conjoin.rules import AllOf, ConjoinError
from conjoin.rules.ir.lowering import Lowering
from conjoin.solver import diff
from conjoin.solver.engines.branch_and_bound.sums import SumTranslator
from tests.support import pmml_files as files
from tests.support.pmml_files import FILES, load_document, make_document, make_regression, make_table

COMPARISONS = {name: function for name, function in files.COMPARISONS.items() if name.startswith(("less", "greater"))}


def make_rows(values):
    return [{"x": value, "n": 0, "c": "green"} for value in values]


def count_votes(votes, weights, treatment, missing_threshold):
    """The oracle: the winner of `votes`, in which None is a member without a prediction, and each class's total."""
    totals = {}
    for vote, weight in zip(votes, weights, strict=True):
        totals[vote] = totals.get(vote, 0) + weight
    missing_weight = totals.pop(None, 0)
    is_missing = not totals or missing_weight / sum(weights) > missing_threshold
    is_missing = is_missing or (treatment == "returnMissing" and missing_weight > 0)
    is_missing = is_missing or (treatment == "continue" and missing_weight > max(totals.values()))
    return (None if is_missing else max(totals, key=totals.get)), totals


@pytest.mark.parametrize("treatment", ["continue", "skipSegment", "returnMissing"])
def test_vote_matches_the_oracle_with_ties_and_missing_predictions(treatment, tmp_path):
    generator = random.Random(0)
    rows = [{"x": x, "n": n, "c": None} for x in (None, 0, 2) for n in (None, 0, 2)]
    for member_count in [2, 3, 4, 5, 6, 30] * 4:
        classes = generator.choice(["ab", "cab"])
        weight_options = generator.choice([[1], [1, 2], [0.25, 0.5]])
        weights = generator.choices(weight_options, k=member_count)
        missing_threshold = generator.choice([1, 0.4])
        strategy = generator.choice(["none", "nullPrediction", "nullPrediction"])
        stumps = [(generator.choice("xn"), *generator.choices(classes, k=2)) for _ in weights]
        members = [files.make_stump(files.make_upper_bound(field, 1), low, high) for field, low, high in stumps]
        text = make_document(files.make_ensemble("weightedMajorityVote", members), classes)
        text = text.replace("<TreeModel", f'<TreeModel missingValueStrategy="{strategy}"')
        attributes = f'missingPredictionTreatment="{treatment}" missingThreshold="{missing_threshold}"'
        text = text.replace("<Segmentation", f"<Segmentation {attributes}")
        for index, weight in enumerate(weights):
            text = text.replace(f'<Segment weight="{2**index}">', f'<Segment id="{index}" weight="{weight}">')
        model = load_document(tmp_path, text)

        for row, label, probabilities in zip(rows, model.predict(rows), model.predict_proba(rows), strict=True):
            votes = []
            for field, low, high in stumps:
                if row[field] is None:
                    votes.append(high if strategy == "none" else None)
                else:
                    votes.append(low if row[field] <= 1 else high)
            expected, totals = count_votes(votes, weights, treatment, missing_threshold)
            assert label == expected
            if expected is not None:
                assert probabilities.tolist() == [totals.get(name, 0) / sum(totals.values()) for name in classes]


def test_vote_counts_a_regression_without_a_prediction_as_an_abstention(tmp_path):
    members = [files.LOGIT, files.make_stump(files.RED, "b", "a"), files.make_stump(files.RED, "b", "a")]
    model = load_document(tmp_path, make_document(files.make_ensemble("majorityVote", members)))
    assert model.predict_proba(make_rows([None, 2])).tolist() == [[1, 0], [2 / 3, 1 / 3]]


def load_abstaining_vote(directory, stumps, classes, treatment):
    members = [files.make_stump(files.make_upper_bound(field, 1), low, high) for field, low, high in stumps]
    text = make_document(files.make_ensemble("majorityVote", members), classes)
    text = text.replace("<TreeModel", '<TreeModel missingValueStrategy="nullPrediction"')
    text = text.replace("<Segmentation", f'<Segmentation missingPredictionTreatment="{treatment}"')
    return load_document(directory, re.sub(r' weight="\d+"', "", text))


@pytest.mark.parametrize("treatment", ["continue", "skipSegment"])
@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_compiled_search_is_exact_on_a_vote_with_abstentions_and_late_ties(classes, treatment, tmp_path):
    # If x is missing, the first 26 members abstain, and the order of the others decides their tie.
    early_stumps = [("x", "a", "a")] * 26
    tied_stumps = [("n", "a", "a")] * 27 + [("n", "b", "b")] * 27
    model = load_abstaining_vote(tmp_path, early_stumps + tied_stumps, classes, treatment)
    reordered = load_abstaining_vote(tmp_path, early_stumps + tied_stumps[::-1], classes, treatment)
    equivalent = load_abstaining_vote(tmp_path, early_stumps + tied_stumps[1:] + tied_stumps[:1], classes, treatment)

    lowering = Lowering(model.features, model.values)
    predicate = lowering.lower_condition(AllOf(model.decision.get_class_conditions(0)))
    assert SumTranslator(lowering.build_program()).to_dnf(predicate) is not None
    rows = [{"x": None, "n": 0, "c": None}]
    assert model.predict(rows).tolist() == ["a"]
    assert reordered.predict(rows).tolist() == ["b"]
    assert diff(model, reordered).example["x"] is None
    assert diff(model, equivalent).verdict == "none"


@pytest.mark.parametrize("treatment", ["continue", "skipSegment"])
def test_diff_matches_brute_force_on_votes_with_abstentions(treatment, tmp_path):
    generator = random.Random(0)
    rows = [{"x": x, "n": n, "c": None} for x in (None, 0, 2) for n in (None, 0, 2)]
    verdicts = set()
    for member_count in [2, 4, 6, 30, 60] * 3:
        classes = generator.choice(["ab", "abc"])
        stumps = [(generator.choice("xn"), *generator.choices(classes, k=2)) for _ in range(member_count)]
        first = load_abstaining_vote(tmp_path, stumps, classes, treatment)
        second = load_abstaining_vote(tmp_path, stumps[::-1], classes, treatment)
        expected = "none" if first.predict(rows).tolist() == second.predict(rows).tolist() else "found"
        assert diff(first, second).verdict == expected
        verdicts.add(expected)
    assert verdicts == {"none", "found"}


def make_leaf(order):
    counts = "".join(f'<ScoreDistribution value="{label}" recordCount="4"/>' for label in order)
    return f'<TreeModel functionName="classification">{files.make_schema()}<Node><True/>{counts}</Node></TreeModel>'


@pytest.mark.parametrize("order", ["ab", "ba", "abc", "cab", "bca"])
def test_tie_goes_to_the_class_that_is_computed_first(order, tmp_path):
    models = [
        make_regression("softmax", *(make_table(label, 0, x=1) for label in order)),
        make_regression("simplemax", *(make_table(label, 1, x=1) for label in order)),
        files.make_svm(*((f'targetCategory="{label}"', 0, 1, 0) for label in order)),
        make_leaf(order),
        files.make_ensemble("average", [make_leaf(order), make_leaf(order[::-1])]),
    ]
    if len(order) == 2:
        models.append(make_regression("logit", make_table(order[0], -1, x=1), make_table(order[1], 0)))
        models.append(make_regression("none", make_table(order[0], 0, x=0.5), make_table(order[1], 0)))
    else:
        models.append(
            files.make_svm(*((files.make_class_pair(order[index], order[index - 2]), -1, 0, 0) for index in range(3)))
        )
    for model in models:
        assert load_document(tmp_path, make_document(model, sorted(order))).predict(make_rows([1])).tolist() == [
            order[0]
        ]


@pytest.mark.parametrize(("segment_id", "expected"), [("1", ["b", "a"]), ("2", ["b", "b"])])
def test_output_with_a_segment_id_is_the_result_of_that_segment(segment_id, expected, tmp_path):
    text = FILES["chain"].replace('<OutputField name="margin"', f'<OutputField segmentId="{segment_id}" name="margin"')
    assert load_document(tmp_path, text).predict(make_rows([0, 2])).tolist() == expected


@pytest.mark.parametrize(("link", "bound"), [("none", 0), ("none", 0.75), ("logit", 0), ("logit", -1.5)])
def test_spark_mllib_threshold_is_read_from_the_second_table(link, bound, tmp_path):
    text = make_document(make_regression(link, make_table(1, 0, x=1), make_table(0, bound)), classes="")
    text = text.replace("<Header/>", '<Header><Application name="Apache Spark MLlib"/></Header>')
    assert load_document(tmp_path, text).predict(make_rows([bound - 0.01, bound, bound + 0.01])).tolist() == [0, 0, 1]


def add_output(model, expression, attributes='feature="transformedValue"'):
    probabilities = "".join(f'<OutputField name="p{label}" feature="probability" value="{label}"/>' for label in "ab")
    output = f'<Output>{probabilities}<OutputField name="verdict" {attributes}>{expression}</OutputField></Output>'
    return model.replace("</MiningSchema>", f"</MiningSchema>{output}", 1)


def make_conditional(comparison, field, threshold, labels):
    test = f'<Apply function="{comparison}"><FieldRef field="{field}"/><Constant>{threshold}</Constant></Apply>'
    return f'<Apply function="if">{test}<Constant>{labels[0]}</Constant><Constant>{labels[1]}</Constant></Apply>'


@pytest.mark.parametrize("comparison", COMPARISONS)
@pytest.mark.parametrize("field", ["pa", "pb"])
@pytest.mark.parametrize("labels", ["ab", "ba"])
def test_output_threshold_decides_the_class(comparison, field, labels, tmp_path):
    classifier = make_regression("none", make_table("b", 0, x=1), make_table("a", 0))
    text = make_document(add_output(classifier, make_conditional(comparison, field, 0.25, labels)))
    values = [0.125, 0.25, 0.375, 0.625, 0.75, 0.875]
    probabilities = [value if field == "pb" else 1 - value for value in values]
    expected = [labels[0] if COMPARISONS[comparison](value, 0.25) else labels[1] for value in probabilities]
    assert load_document(tmp_path, text).predict(make_rows([*values, None])).tolist() == [*expected, None]


def test_output_threshold_of_the_last_segment_applies_unless_the_caller_gives_one(tmp_path):
    last = add_output(files.LOGIT, make_conditional("lessThan", "pb", 0.3, "ab"), 'feature="decision"')
    text = make_document(files.make_ensemble("modelChain", [last]))
    rows = make_rows([0.4, 0.41, 2.1])
    model = load_document(tmp_path, text)
    assert model.decision.threshold == 0.3
    assert model.predict(rows).tolist() == ["a", "b", "b"]
    assert load_document(tmp_path, text, threshold=0.7, positive="b").predict(rows).tolist() == ["a", "a", "b"]


@pytest.mark.parametrize(
    "expression",
    [
        make_conditional("greaterThan", "pb", 0.3, ["refer", "discharge"]),
        make_conditional("equal", "pb", 0.3, "ab"),
        '<Discretize field="pb"/>',
        '<Apply function="round"><FieldRef field="pb"/></Apply>',
    ],
)
def test_any_other_output_decision_is_rejected_by_name(expression, tmp_path):
    with pytest.raises(ConjoinError, match=re.escape("decision in the <OutputField> 'verdict'")):
        load_document(tmp_path, make_document(add_output(files.LOGIT, expression)))


@pytest.mark.parametrize(
    "expression", ['<Apply function="ln"><FieldRef field="pb"/></Apply>', make_conditional("lessThan", "x", 1, "01")]
)
def test_output_that_is_no_decision_on_the_result_is_ignored(expression, tmp_path):
    model = load_document(tmp_path, make_document(add_output(files.LOGIT, expression)))
    assert model == load_document(tmp_path, FILES["logit"])
