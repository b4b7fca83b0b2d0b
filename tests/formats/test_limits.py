"""Model files that are damaged, or past a limit."""

import json
import os
import random
import re

import pytest

from conjoin.formats import load
from conjoin.rules import ConjoinError, Cut, Decision, Feature, Linear, Model, Ref, Slope, Sum, Threshold, Tree
from conjoin.rules.common.files import MAX_FILE_BYTES, read_bytes
from conjoin.rules.validation import MAX_TREE_DEPTH
from tests.support.corrupted_models import KINDS, corrupt_content, load_samples
from tests.support.model_file_checks import check_model_file
from tests.support.pmml_files import make_document, make_stump, make_upper_bound


@pytest.mark.parametrize("kind", KINDS)
def test_corrupted_file_is_rejected_or_gives_a_working_model(kind):
    generator, count = random.Random(0), 500 if kind == "conjoin" else 60
    loaded_count = sum(
        check_model_file(corrupt_content(kind, generator.choice(load_samples(kind)), generator)) for _ in range(count)
    )
    assert 0 < loaded_count < count


def edit_sample(kind, old, new, sample_index=0):
    content = load_samples(kind)[sample_index]
    assert old in content
    return content.replace(old, new)


def make_compound(operator, *parts):
    return f'<CompoundPredicate booleanOperator="{operator}">{"".join(parts)}</CompoundPredicate>'


OVERSIZED_FILES = {
    "classes in XGBoost": (
        lambda: edit_sample("xgboost", b'"num_class":"3"', b'"num_class":"2000000000"', 1),
        "classes, and",
    ),
    "features in XGBoost": (
        lambda: re.sub(
            rb'"feature_names":\[.*?\],', b"", edit_sample("xgboost", b'feature":"5"', b'feature":"2000000000"')
        ),
        "2,000,000,000 features, and the limit is 200,000",
    ),
    "classes in LightGBM": (
        lambda: edit_sample("lightgbm", b"num_class=3", b"num_class=2000000000", 1).replace(
            b"num_class:3", b"num_class:2000000000"
        ),
        "classes, and",
    ),
    "a tree lost from LightGBM": (lambda: edit_sample("lightgbm", b"Tree=1\n", b""), "1 trees, but tree_sizes lists 2"),
    "constants in UBJSON": (lambda: b"{L" + bytes(7) + b"\1a[$Z#l\x7f\xff\xff\xff}", "nothing but constants"),
    "nesting in UBJSON": (lambda: b"{L" + bytes(7) + b"\1a" + b"[" * 200_000, "nested too deeply"),
    "nesting in XGBoost": (lambda: b'{"learner":' + b"[" * 200_000, "nested too deeply"),
    "nesting in our file": (lambda: b'{"format":"conjoin-model","model":' + b"[" * 200_000, "nested too deeply"),
    "nesting in PMML": (lambda: b"<PMML>" + b"<a>" * 9999 + b"</a>" * 9999 + b"</PMML>", "more than 300 deep"),
    "a PMML predicate": (
        lambda: make_document(
            make_stump(make_compound("xor", *(make_upper_bound("x", index) for index in range(40))), "a", "b")
        ).encode(),
        "more than 10,000 tests",
    ),
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_load_rejects_a_small_file_that_exceeds_a_limit(name, tmp_path):
    content, cause = OVERSIZED_FILES[name]
    (tmp_path / "m").write_bytes(content())
    with pytest.raises(ConjoinError, match=cause):
        load(tmp_path / "m")


def test_load_rejects_an_oversized_or_endless_file(tmp_path):
    (tmp_path / "m").touch()
    os.truncate(tmp_path / "m", MAX_FILE_BYTES + 1)
    with pytest.raises(ConjoinError, match="more than 2,000,000,000 bytes"):
        load(tmp_path / "m")
    with pytest.raises(ConjoinError, match="more than 1,000 bytes"):
        read_bytes("/dev/zero", 1000)


def make_model_on_x(values):
    return Model((Feature("x"),), values, (Decision(Feature("y", "category", (0, 1)), Cut(Ref([*values][-1]))),))


def test_tree_depth_is_accepted_up_to_the_limit():
    def make_chain(depth):
        tests = tuple(Threshold("x", "<=", float(index)) for index in range(depth))
        return Tree(
            tests, tuple(~index for index in range(depth)), (*range(1, depth), ~depth), ((0.0,),) * depth + ((1.0,),)
        )

    assert make_model_on_x({"tree": make_chain(MAX_TREE_DEPTH)}).predict({"x": 1e9}).tolist() == [1]
    with pytest.raises(ConjoinError, match="10,001 levels in a tree"):
        make_model_on_x({"tree": make_chain(MAX_TREE_DEPTH + 1)}).predict({"x": 1e9})


def test_nested_formulas_are_accepted_up_to_the_limit():
    def make_doubling_model(depth):
        sums = {str(index): Sum((Ref(str(index - 1)),) * 2) for index in range(1, depth)}
        return make_model_on_x({"0": Linear((Slope("x", 1.0),)), **sums})

    assert "6.338253e+29" in str(make_doubling_model(100))
    with pytest.raises(ConjoinError, match="101 nested formulas"):
        make_doubling_model(101).rules()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", ["conjoin", "xgboost", "lightgbm"])
def test_load_accepts_files_saved_on_windows(kind, encoding, tmp_path):
    text = load_samples(kind)[0].decode()
    (tmp_path / "clean").write_bytes(text.encode())
    edited = text.replace("\n", " \n") if kind == "lightgbm" else json.dumps(json.loads(text), indent=2, sort_keys=True)
    (tmp_path / "m").write_text("\n" + edited, encoding, newline="\r\n")
    assert load(tmp_path / "m") == load(tmp_path / "clean")
