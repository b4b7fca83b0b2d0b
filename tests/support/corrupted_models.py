"""Small model files of each format, and mutations that keep their syntax valid."""

import copy
import json
import math
from functools import cache
from xml.etree import ElementTree

import ubjson

from tests.support.environment import ROOT

KINDS = ("conjoin", "xgboost", "ubjson", "lightgbm", "pmml")
NUMBERS = [-1, -2, 0, 1, 2, 3, 7, 0.5, 2**31, -(2**31) - 1, 2**40, 2**63, 10**30, 1e39, 1e308, -1e308, 5e-324]
NUMBERS += [math.nan, math.inf, -math.inf]
TEXTS = ["", " ", "[]", "[0]", "[1,2]", "é\0", "date", "integer", "ordered", *map(str, NUMBERS)]


@cache
def load_samples(kind):
    if kind == "conjoin":
        from conjoin.rules.model_file import encode_model
        from tests.support.conformance_models import MODELS

        stored = sorted((ROOT / "tests" / "golden" / "model-1").glob("*.model.json"))
        return [*map(encode_model, MODELS.values()), *(path.read_bytes() for path in stored)]
    if kind == "pmml":
        from tests.support.pmml_files import FILES, generate_tree, make_document

        return [text.encode() for text in (*FILES.values(), *(make_document(generate_tree(seed)) for seed in range(6)))]
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    from tests.support.importer_cases import as_categories, generate_patients

    contents = []
    for classes, boosting_type in [(2, "gbdt"), (3, "dart")]:
        rows, labels = generate_patients(classes=classes, with_missing=True)
        rows, size = as_categories(rows), {"n_estimators": 2, "max_depth": 2, "n_jobs": 1}
        if kind == "lightgbm":
            source = LGBMClassifier(boosting_type=boosting_type, min_data_per_group=5, verbose=-1, **size).fit(
                rows, labels
            )
            contents.append(source.booster_.model_to_string().encode())
        else:
            source = XGBClassifier(enable_categorical=True, early_stopping_rounds=1, **size)
            source.fit(rows, labels, eval_set=[(rows, labels)], verbose=False)
            contents.append(bytes(source.get_booster().save_raw("ubj" if kind == "ubjson" else "json")))
    return contents


def corrupt_content(kind, content, generator):
    if kind == "lightgbm":
        return _mutate_lines(content, generator)
    if kind == "pmml":
        return _mutate_elements(content, generator)
    if kind == "ubjson":
        # XGBoost spells the length of every key in 64 bits.
        encoded = ubjson.dumpb(_mutate_document(ubjson.loadb(content, no_bytes=True), generator))
        return b"{L" + bytes(7) + encoded[2:]
    return json.dumps(_mutate_document(json.loads(content), generator)).encode()


def _iter_entries(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _iter_entries(node[key])


def _mutate_document(document, generator):
    entries = list(_iter_entries(document))
    node, key = generator.choice(entries)
    same_type_values = [other[index] for other, index in entries if type(other[index]) is type(node[key])]
    match generator.randrange(8):
        case 0:
            del node[key]
        case 1 if isinstance(node, list):
            node.insert(key, node[key])
        case 2:
            node[key] = generator.choice([None, True, [], {}, [node[key]], [[node[key]]], 1, "1"])
        case 3 if isinstance(node, dict):
            other, name = generator.choice([entry for entry in entries if isinstance(entry[0], dict)])
            node[name] = copy.deepcopy(other[name])
        case 4 | 5 | 6 if not isinstance(node[key], dict | list):
            node[key] = generator.choice(TEXTS if isinstance(node[key], str) else NUMBERS)
        case _:
            node[key] = copy.deepcopy(generator.choice(same_type_values))
    return document


def _mutate_lines(content, generator):
    lines = content.decode().split("\n")
    index = generator.choice(
        [index for index, line in enumerate(lines) if line and (line[0] != "[" or "categorical_f" in line)]
    )
    key, sign, text = lines[index].partition("=")
    words = text.split(" ")
    word_index = generator.randrange(len(words))
    words[word_index : word_index + 1] = generator.choice(
        [[], [words[word_index]] * 2, [generator.choice(words)], [generator.choice(TEXTS)]]
    )
    lines[index : index + 1] = [] if generator.random() < 0.15 else [key + sign + " ".join(words)]
    return "\n".join(lines).encode()


def _mutate_elements(content, generator):
    root, donor = (ElementTree.fromstring(text) for text in (content, generator.choice(load_samples("pmml"))))
    element, other = generator.choice(list(root.iter())), generator.choice(list(donor.iter()))
    name = generator.choice([*element.attrib] or ["value"])
    match generator.randrange(8):
        case 0 if len(element):
            element.remove(generator.choice(element))
        case 1 if len(element):
            element.append(generator.choice(element))
        case 2:
            element.insert(0, other)
        case 3:
            element.attrib.pop(name, None)
        case 4 if element.text and element.text.strip():
            element.text = " ".join(generator.choices(TEXTS, k=generator.randrange(4))).replace("\0", "")
        case 5:
            element.attrib |= generator.choice([*donor.iter(element.tag), other]).attrib
        case _:
            element.set(name, generator.choice(TEXTS).replace("\0", ""))
    return ElementTree.tostring(root)
