import json

import pytest

from conjoin.formats import load
from conjoin.rules import ConjoinError
from conjoin.rules.model_file import decode_model, encode_model
from tests.support.conformance_models import MODELS
from tests.support.environment import ROOT

GOLDEN_DIRECTORY = ROOT / "tests" / "golden"


@pytest.mark.parametrize(
    "path", sorted(GOLDEN_DIRECTORY.glob("model-*/*.model.json")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_load_gives_stored_predictions_and_rules_for_every_version(path):
    model = load(path)
    expected = json.loads(path.with_name(path.name.replace(".model", ".expected")).read_text())
    assert [model.only(target).predict(expected["rows"]).tolist() for target in model.targets] == expected["labels"]
    assert [list(rule.predictions.values()) for rule in model.rules()] == expected["rules"]


@pytest.mark.parametrize("path", sorted(GOLDEN_DIRECTORY.glob("model-2/*.model.json")), ids=lambda path: path.name)
def test_encode_model_reproduces_version_2_file(path):
    assert json.loads(encode_model(load(path))) == json.loads(path.read_bytes())


@pytest.mark.parametrize("path", sorted(GOLDEN_DIRECTORY.glob("model-1/*.model.json")), ids=lambda path: path.name)
def test_migrated_model_round_trips_as_version_2(path):
    model = load(path)
    content = encode_model(model)
    assert json.loads(content)["version"] == 2
    assert decode_model(content, path.name) == model


def encode_edited_model(change):
    document = json.loads(encode_model(MODELS["tree"]))
    change(document)
    return json.dumps(document)


def get_tree(document):
    return document["model"]["values"]["tree"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (encode_edited_model(lambda d: d.update(version=3, model=None)), "has version 3.*Install a newer Conjoin"),
        (encode_edited_model(lambda d: d.update(format="other")), "not a model file"),
        (encode_model(MODELS["tree"])[:-40], "damaged"),
        (
            encode_edited_model(lambda d: get_tree(d).update(yes=[0, -1, -3, -4])),
            "in the value 'tree', the child indices do not form a tree",
        ),
        (encode_edited_model(lambda d: get_tree(d).update(yes=[10**30, -1, -3, -4])), "a child index is out of range"),
        (encode_edited_model(lambda d: get_tree(d)["leaves"][1].pop()), "outputs differ in length"),
        (
            encode_edited_model(lambda d: get_tree(d)["tests"][0].update(feature="pain")),
            "is a category but is used as a number",
        ),
        (encode_edited_model(lambda d: get_tree(d)["tests"][0].update(bound="high")), r"Expected `float`.*tests\[0\]"),
        (
            encode_edited_model(
                lambda d: d["model"]["decisions"][0]["choice"].update(scores=[["tree", 0], ["tree", 7]])
            ),
            "column 7",
        ),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_decode_model_rejects_invalid_and_newer_files(text, message):
    with pytest.raises(ConjoinError, match=f"^m.json: .*{message}"):
        decode_model(text, "m.json")
