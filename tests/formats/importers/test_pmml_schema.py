"""PMML content that might change a prediction is refused by name, and informational content is ignored."""

import re
from xml.etree.ElementTree import SubElement, fromstring, tostring

import pytest

from conjoin.rules import ConjoinError
from tests.support.pmml_files import FILES, load_document

NAMESPACE = ' xmlns="http://www.dmg.org/PMML-4_4"'


def generate_documents_by_tag(mutate):
    """For each tag in the sample files, yield the tag and a document in which `mutate` changed one such element."""
    seen_tags = {"Header"}
    for text in FILES.values():
        text = text.replace(NAMESPACE, "")
        for tag in sorted({element.tag for element in fromstring(text).iter()} - seen_tags):
            root = fromstring(text)
            mutate(next(root.iter(tag)))
            seen_tags.add(tag)
            yield tag, tostring(root, "unicode")
    assert len(seen_tags) > 45


def test_load_rejects_an_unknown_attribute_on_every_element(tmp_path):
    for tag, text in generate_documents_by_tag(lambda element: element.set("x-shift", "2")):
        with pytest.raises(ConjoinError, match=f'x-shift="2" in <{tag}> cannot be imported exactly'):
            load_document(tmp_path, text)


def test_load_rejects_an_unknown_child_in_every_element(tmp_path):
    for tag, text in generate_documents_by_tag(lambda element: SubElement(element, "Shift")):
        with pytest.raises(ConjoinError, match=f"<Shift> in <{tag}> cannot be imported exactly"):
            load_document(tmp_path, text)


def test_load_ignores_the_content_of_an_extension_in_every_element(tmp_path):
    def add_extension(element):
        SubElement(SubElement(element, "Extension"), "Node", score="unknown")

    for _, text in generate_documents_by_tag(add_extension):
        plain_text = text.replace('<Extension><Node score="unknown" /></Extension>', "")
        assert load_document(tmp_path, text) == load_document(tmp_path, plain_text)


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("logit", 'version="4.4"', 'version="4.5"', 'version="4.5"'),
        ("logit", 'version="4.4"', 'version="2.1"', 'version="2.1"'),
        ("logit", "PMML-4_4", "PMML-5_0", "PMML-5_0"),
        ("logit", "<NumericPredictor", '<NumericPredictor xmlns="urn:vendor"', "{urn:vendor}NumericPredictor"),
        ("logit", 'optype="continuous"', 'optype="circular"', 'optype="circular"'),
        ("logit", "closedOpen", "halfOpen", 'closure="halfOpen"'),
        ("logit", 'name="n" invalid', 'name="n" usageType="group" invalid', 'usageType="group"'),
        ("logit", 'name="n" invalid', 'name="n" missingValueTreatment="asLast" invalid', '"asLast"'),
        ("logit", 'intercept="0"', 'intercept="0.4"', "a second <RegressionTable>"),
        ("float", "<TreeModel", '<TreeModel x-mathContext="half"', 'x-mathContext="half"'),
        ("glm", 'linkFunction="logit"', 'linkFunction="logit" trialsValue="3"', 'trialsValue="3"'),
        ("glm", 'linkFunction="logit"', 'linkFunction="logit" targetReferenceCategory="b"', "reference class 'b'"),
        ("glm", 'PCell targetCategory="b"', "PCell", "targetReferenceCategory"),
        ("derived", "<Constant ", '<Constant missing="true" ', 'missing="true"'),
        ("derived", "2</Constant>", "2</Constant><Constant>3</Constant>", "the function '/'"),
        ("derived", 'function="/"', 'function="/" defaultValue="1"', 'defaultValue="1"'),
        ("chain", 'feature="predictedValue"', 'feature="residual"', 'feature="residual"'),
        ("chain", 'feature="predictedValue"', 'rank="2"', 'rank="2"'),
        ("chain", 'dataType="double"/></Output>', 'dataType="integer"/></Output>', 'dataType="integer"'),
        ("chain", 'rescaleFactor="2"', 'castInteger="floor"', 'castInteger="floor"'),
        ("chain", '"sum"', '"sum" x-missingPredictionTreatment="skipSegment"', '"skipSegment"'),
        ("vote", "</Segment>", '<VariableWeight field="n"/></Segment>', "<VariableWeight>"),
        (
            "machine",
            "classificationMethod",
            'alternateBinaryTargetCategory="a" classificationMethod',
            "alternateBinary",
        ),
        ("duels", "OneAgainstOne", "ErrorCorrecting", '"ErrorCorrecting"'),
        ("largest wins", 'maxWins="true"', 'maxWins="yes"', 'maxWins="yes"'),
    ],
)
def test_load_rejects_an_unsupported_value_by_name(name, old, new, expected, tmp_path):
    with pytest.raises(ConjoinError, match=f"{re.escape(expected)}.* cannot be imported exactly"):
        load_document(tmp_path, FILES[name].replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('version="4.4"', 'version="4.4.1"'),
        ('4_4" version="4.4"', '4_3" version="4.3Ext"'),
        ("<PMML ", '<PMML xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="a b" '),
        ("</TransformationD", '<DerivedField name="unused"><TextIndex/></DerivedField></TransformationD'),
        ("</MiningSchema>", '</MiningSchema><ModelStats><UnivariateStats field="x"/></ModelStats>'),
    ],
)
def test_load_accepts_content_that_changes_no_prediction(old, new, tmp_path):
    assert old in FILES["logit"]
    assert load_document(tmp_path, FILES["logit"].replace(old, new)) == load_document(tmp_path, FILES["logit"])
