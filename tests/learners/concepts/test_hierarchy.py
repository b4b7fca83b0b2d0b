import datetime
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from conjoin.formats import load
from conjoin.learners.concepts import ConceptHierarchy
from conjoin.rules import ConjoinError
from tests.support.clinic import generate_patients
from tests.support.hierarchy_files import build_sample_files, check_file, mutate_file

GOLDEN = Path(__file__).parents[2] / "golden" / "concepts-1.json"
GOUT = {"age": 70, "fever": 37.0, "pain": "joint", "skin": "red", "ward": "east", "signs": ["limp"]}


@pytest.fixture
def hierarchy():
    return ConceptHierarchy("illness").add(generate_patients(300))


def test_predict_ignores_input_value_of_predicted_attribute(hierarchy):
    assert hierarchy.predict(GOUT).values[0] == "gout"
    assert hierarchy.predict(GOUT | {"pain": "head"}, "pain").values[0] == "joint"
    assert "limp" in hierarchy.predict(GOUT, "signs").values[0]
    age = hierarchy.predict(GOUT | {"age": 20}, "age")
    assert 60 < age.low[0] < age.values[0] < age.high[0] < 80
    assert hierarchy.predict(GOUT, "ward").confidence[0] < 0.75 < hierarchy.predict(GOUT).confidence[0] < 1


def test_predict_intervals_cover_about_80_percent(hierarchy):
    rows = generate_patients(500, 1).dropna(subset="fever")
    predictions = hierarchy.predict(rows, "fever")
    assert 0.7 < rows.fever.between(predictions.low, predictions.high).mean() < 0.92


def test_predict_and_impute_return_dates():
    days = [datetime.date(2020 + i % 2 * 4, 1, 1 + i % 5) for i in range(40)]
    hierarchy = ConceptHierarchy().add(pd.DataFrame({"seen": days, "site": ["old", "new"] * 20}))
    assert hierarchy.predict({"site": "new"}, "seen").values[0] == datetime.date(2024, 1, 3)
    rows = pd.DataFrame({"seen": pd.to_datetime([None, "2020-01-01"]), "site": ["new", None]})
    assert hierarchy.impute(rows).to_numpy().tolist() == [[pd.Timestamp(2024, 1, 3), "new"], [rows.seen[1], "old"]]


def test_add_encodes_lists_delimited_strings_and_polars_identically():
    rows = generate_patients(100, missing_rate=0)
    text = rows.assign(signs=[" ; ".join(reversed(signs)) for signs in rows.signs])
    trees = [
        ConceptHierarchy().add(rows),
        ConceptHierarchy().add(text, separators={"signs": ";"}),
        ConceptHierarchy().add(pl.DataFrame(rows.to_dict("list"))),
        ConceptHierarchy().add(rows.to_dict("records")),
    ]
    assert all(tree._build_record().columns == trees[0]._build_record().columns for tree in trees)


def test_add_accepts_new_columns_values_and_classes(hierarchy):
    hierarchy.add([{"pain": "ear", "illness": "otitis", "pus": 3.5}, {"pain": "ear", "illness": "otitis"}] * 6)
    query_row = dict.fromkeys(GOUT) | {"pain": "ear", "pus": None}
    assert hierarchy.predict(query_row).values[0] == "otitis"
    assert hierarchy.predict(query_row, "pus").values[0] == 3.5


def test_add_infers_type_from_first_non_missing_values():
    hierarchy = ConceptHierarchy().add({"a": None, "b": None}).add({"a": "text", "b": 2}).add({"a": "x", "b": 2.5})
    assert [attribute.feature.kind for attribute in hierarchy.attributes] == ["category", "real"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"skin": "new", "age": "old"}, "'age' contains 'old', which is not a number"),
        ({"age": np.inf}, "Row 1: 'age' is infinite"),
        ({"fevers": 38}, "'fevers' is new, and 'fever' is absent"),
        ({"pain": {"a": 1}}, "'pain' contains a dict"),
    ],
)
def test_add_leaves_hierarchy_unchanged_on_error(hierarchy, row, message):
    before = hierarchy._build_record()
    with pytest.raises(ConjoinError, match=message):
        hierarchy.add(row)
    assert hierarchy._build_record() == before


def test_predict_rejects_absent_column_unknown_attribute_and_empty_hierarchy(hierarchy):
    with pytest.raises(ConjoinError, match="The column 'fever' is absent"):
        hierarchy.predict({"age": 3})
    with pytest.raises(ConjoinError, match="Did you mean 'fever'"):
        hierarchy.predict(GOUT, "fevr")
    with pytest.raises(ConjoinError, match="contains no cases"):
        hierarchy.forget(hierarchy.ids).predict(GOUT)


def test_forget_removes_all_values_of_case(tmp_path):
    rows = generate_patients(127).assign(id=[f"p{i}" for i in range(127)])
    secret = {"id": "Zed", "age": 987.654, "pain": "secret", "signs": ["hidden", "limp"], "illness": "rare"}
    hierarchy = ConceptHierarchy("illness", "id").add(secret | {"fever": None}).add(rows).forget("Zed")
    hierarchy.save(tmp_path / "h.json")
    text = (tmp_path / "h.json").read_text()
    assert not [word for word in ("Zed", "987.654", "secret", "hidden", "rare") if word in text]
    reference = ConceptHierarchy("illness", "id").add({"id": "x"} | dict.fromkeys(list(secret)[1:]) | {"fever": None})
    reference = reference.add(rows).forget("x")
    assert hierarchy.predict(GOUT, "age").values == reference.predict(GOUT, "age").values
    assert hierarchy.predict(GOUT).confidence == pytest.approx(reference.predict(GOUT).confidence, abs=1e-3)


def test_forget_reorders_categories_by_remaining_cases():
    hierarchy = ConceptHierarchy().add(pd.DataFrame({"hiv": ["yes", "no", "yes"]})).forget(1)
    assert hierarchy.attribute("hiv").feature.categories == ("no", "yes")


def test_add_rejects_duplicate_ids_and_never_reuses_numbers(hierarchy):
    assert hierarchy.forget([300, "299"]).add(GOUT).ids[-2:] == [298, 301]
    with pytest.raises(ConjoinError, match="no case '300'"):
        hierarchy.forget([1, 300])
    assert hierarchy.ids[0] == 1
    with pytest.raises(ConjoinError, match="already a case '7'. To correct that case, forget it first"):
        ConceptHierarchy(id_column="id").add({"id": 7, "x": 1}).add({"id": "7", "x": 2})


@pytest.mark.parametrize("container", ["pandas", "categories", "polars", "records"])
def test_impute_fills_only_missing_values_and_preserves_container(hierarchy, container):
    truth = generate_patients(80, 1, missing_rate=0)
    incomplete = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.15)
    records = incomplete.astype(object).where(incomplete.notna(), None).to_dict("records")
    container_rows = {
        "pandas": incomplete,
        "categories": incomplete.astype({"pain": "category", "age": "Int64"}),
        "polars": pl.DataFrame(records),
        "records": records,
    }[container]
    result = hierarchy.impute(container_rows)
    assert type(result) is type(container_rows)
    result = pd.DataFrame(result.to_dicts() if container == "polars" else result)
    assert result.notna().all(axis=None)
    for name in ("age", "pain", "illness"):
        assert (result[name] == incomplete[name])[incomplete[name].notna()].all()
    assert (result.illness == truth.illness).mean() > 0.95
    assert incomplete.isna().any(axis=None)


def test_impute_fills_entirely_missing_column(hierarchy):
    row = GOUT | {"pain": None, "age": None}
    assert hierarchy.impute(pl.DataFrame([row]))["pain"][0] == hierarchy.impute(pd.Series(row))["pain"] == "joint"


def test_impute_skips_values_below_min_confidence(hierarchy):
    result = hierarchy.impute(GOUT | {"ward": None, "illness": None}, min_confidence=0.9)
    assert (result["ward"], result["illness"]) == (None, "gout")


def test_unusualness_is_high_for_outliers(hierarchy):
    outlier = GOUT | {"age": 30, "fever": 43.0, "skin": "green"}
    assert hierarchy.unusualness(GOUT)[0] < 0.5
    assert hierarchy.unusualness(outlier)[0] > 0.99
    assert hierarchy.add(outlier).unusualness().argmax() == 300


def test_explain_returns_path_and_distinctive_traits(hierarchy):
    explanation = hierarchy.explain(GOUT | {"skin": "green", "fever": 38.0})
    sizes = [concept.size for concept in explanation.path]
    assert sizes == sorted(sizes, reverse=True) and sizes[0] == 300 and sizes[-1] >= 5
    assert explanation.path[-1].labels.value == explanation.value == "gout"
    assert {"skin", "fever"} <= {trait.attribute for trait in explanation.distinctive}
    assert {"pain", "signs"} <= {trait.attribute for trait in explanation.shared}
    assert "skin is green (0% here, 0% overall)" in str(explanation)
    assert set(generate_patients(300).illness[[number - 1 for number in explanation.nearest]]) == {"gout"}


def test_concepts_statistics_match_member_cases(hierarchy):
    rows, names = generate_patients(300), hierarchy.clusters()
    for concept in hierarchy.concepts()[1:]:
        assert concept.size == (names == concept.name).sum()
        trait = next(trait for trait in concept.traits if trait.attribute in ("pain", "skin"))
        column = rows[trait.attribute]
        assert trait.share == pytest.approx((column[names == concept.name].dropna() == trait.value).mean())
        assert trait.overall == pytest.approx((column.dropna() == trait.value).mean())


def test_model_reports_agreement_and_omits_rare_values(hierarchy, tmp_path):
    model, rows = hierarchy.add(GOUT | {"pain": "secret", "illness": "rare"}).model(), generate_patients(400, 1)
    agreement = (model.predict(rows) == hierarchy.predict(rows).values).mean()
    assert model.decision.mimics[0].agreement == pytest.approx(agreement, abs=0.06)
    assert "only mimics a concept hierarchy" in str(model) and "cannot test signs" in str(model)
    assert model.decision.sites[0].class_counts == tuple(generate_patients(300).illness.value_counts().sort_index())
    model.save(tmp_path / "model.json")
    assert not [word for word in ("secret", "rare") if word in (tmp_path / "model.json").read_text()]
    with pytest.raises(ConjoinError, match="contains numbers"):
        hierarchy.model("age")


def test_load_rejects_other_file_format(hierarchy, tmp_path):
    hierarchy.save(tmp_path / "h.json")
    hierarchy.model().save(tmp_path / "model.json")
    with pytest.raises(ConjoinError, match="not a concept hierarchy: its format is 'conjoin-model'"):
        ConceptHierarchy.load(tmp_path / "model.json")
    with pytest.raises(ConjoinError, match="not a model file"):
        load(tmp_path / "h.json")


def test_load_accepts_reformatted_json_with_bom(tmp_path):
    (tmp_path / "h.json").write_text(json.dumps(json.loads(GOLDEN.read_text()), indent=2), "utf-8-sig", newline="\r\n")
    assert ConceptHierarchy.load(tmp_path / "h.json")._build_record() == ConceptHierarchy.load(GOLDEN)._build_record()


def test_load_opens_version_1_file_and_accepts_new_cases():
    hierarchy = ConceptHierarchy.load(GOLDEN)
    assert (len(hierarchy), hierarchy.predict(GOUT).values[0]) == (30, "gout")
    assert len(hierarchy.add(generate_patients(30))) == 60


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        (["version"], 2, "Install a newer"),
        (["concepts", 0, 1, 0], 0, "do not form a tree"),
        (["concepts", 1, 1], [], "do not form a tree"),
        (["attributes", 2, "feature", "categories", 0], "joint", "'pain' contains an invalid value"),
        (["attributes", 0, "feature", "categories"], [1], "'age' contains an invalid value"),
        (["columns", 2, 0], 99, "'pain' contains an invalid value"),
        (["columns", 2, 0], -1, "'pain' contains an invalid value"),
        (["columns", 0, 0], [0, 1], "'age' contains an invalid value"),
        (["columns", 0], [], "a cell for each case"),
        (["ids", 0], 2, "ids"),
        (["target"], "other", "names"),
        (["attributes"], None, "damaged"),
    ],
)
def test_load_rejects_inconsistent_file(key_path, value, message, tmp_path):
    document = part = json.loads(GOLDEN.read_text())
    for key in key_path[:-1]:
        part = part[key]
    part[key_path[-1]] = value
    (tmp_path / "h.json").write_text(json.dumps(document))
    with pytest.raises(ConjoinError, match=message):
        ConceptHierarchy.load(tmp_path / "h.json")


def test_load_rejects_concept_chain_over_one_case():
    document = json.loads(build_sample_files()[0])
    document["concepts"] = [[1, [node]] for node in (*range(1, 40), -1)]
    assert not check_file(json.dumps(document).encode())


def test_load_rejects_mutated_file_or_returns_working_hierarchy():
    generator = random.Random(0)
    opened = [check_file(mutate_file(sample, generator)) for sample in build_sample_files() * 40]
    assert 10 < sum(opened) < 110
