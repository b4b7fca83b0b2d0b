"""One page of each kind, on the heart tables and on a table whose every name is markup."""

from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd

from conjoin.formats import read_table
from conjoin.learners import ConceptTreeClassifier, LinearRulesClassifier, TreeRulesClassifier, find_exceptions
from conjoin.reports.html import evidence, report
from conjoin.solver import check, diff, explain, integrate, join, query
from tests.support.conformance_models import MODELS
from tests.support.heart import DICTIONARY, HEART

MARKUP = "</style></script><img src=x onerror=alert(1)>'&amp;{{7*7}}[red]$x_$"
QUESTIONS = "young_and_ill :- disease(1), age < 40.\nold :- age > 200.\n#show young_and_ill/0. #show old/0."


@cache
def read_patients(hospital="cleveland"):
    return read_table(HEART / f"{hospital}.csv", DICTIONARY, target="disease")


@cache
def learn_model(kind, hospital="cleveland", target="disease"):
    rows = read_patients(hospital).dropna(subset=[target])
    learner = {"tree": TreeRulesClassifier, "linear": LinearRulesClassifier}[kind](dictionary=DICTIONARY)
    return learner.fit(rows[["age", "sex", "cp", "thalach", "oldpeak"]], rows[target]).model_


@cache
def build_markup_samples():
    """The rows, a tree and a linear model."""
    random = np.random.default_rng(0)
    size, kind = random.normal(size=300).round(2), random.integers(2, size=300)
    label = (size + 2 * kind + random.normal(size=300) / 2 > 1).astype(int)
    X = pd.DataFrame({f"size{MARKUP}": size, f"kind{MARKUP}": [f"{value}{MARKUP}" for value in kind]})
    y = pd.Series([f"{value}{MARKUP}" for value in label], name=f"label{MARKUP}")
    return X.join(y), TreeRulesClassifier().fit(X, y).model_, LinearRulesClassifier().fit(X, y).model_


def integrate_sites():
    return integrate({name: learn_model("linear", name) for name in ("cleveland", "budapest", "long_beach")})


def build_markup_report():
    rows, tree, linear = build_markup_samples()
    size, kind, label = rows.columns
    rules = f'% {MARKUP}\nhit(K) :- m(K), value("{size}") > 0.'
    results = [query(rules, {"m": tree}), check(tree, ignores=[kind]), diff(tree, linear), explain(tree, rows.iloc[0])]
    other = TreeRulesClassifier().fit(rows[[size, kind]][:200], rows[label][:200])
    models = {f"a{MARKUP}": tree, f"b{MARKUP}": integrate({f"c{MARKUP}": linear, f"d{MARKUP}": other})}
    return report(models, rows, results=results, rules=[rules], command=MARKUP)


def find_sample_exceptions():
    X = pd.DataFrame({"dose": np.tile(np.arange(20), 20), "liver": np.repeat(["weak", "ok", "ok", "ok"], 100)})
    y = pd.Series(np.where(X["dose"] < 10, "safe", "unsafe"), name="outcome")
    return find_exceptions(TreeRulesClassifier().fit(X, y), X, y.where(X["liver"] == "ok", "unsafe"))


def build_hierarchy():
    rows = read_patients()[:120]
    return ConceptTreeClassifier(dictionary=DICTIONARY).fit(rows.drop(columns="disease"), rows["disease"]).hierarchy_


_PAGES = {
    "tree": lambda: report(learn_model("tree"), read_patients("budapest")),
    "sites": lambda: report(integrate_sites(), read_patients("zurich")),
    "join": lambda: report(join(learn_model("linear"), learn_model("tree", target="exang"))),
    "rules": lambda: report(MODELS["rule_list_with_exceptions"]),
    "concepts": lambda: report(build_hierarchy()),
    "query": lambda: evidence(query(QUESTIONS, {"disease": learn_model("tree")}), rules=[QUESTIONS]),
    "check": lambda: evidence(check(learn_model("linear"), increasing=["oldpeak", "thalach"])),
    "diff": lambda: evidence(diff(learn_model("tree"), learn_model("linear"))),
    "explain": lambda: evidence(explain(learn_model("tree"), read_patients()[:2])),
    "exceptions": lambda: evidence(find_sample_exceptions()),
    "markup": build_markup_report,
}
PAGE_KINDS = list(_PAGES)


@cache
def build_page(kind):
    return _PAGES[kind]()


class ParsedHtml(HTMLParser):
    """The tags of some HTML, and the text that a reader sees."""

    def __init__(self, html):
        super().__init__()
        self.tags, self._parts, self._is_hidden = [], [], False
        self.feed(html)
        self.text = " ".join(" ".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._is_hidden = tag in ("script", "style")

    def handle_data(self, data):
        self._parts += [] if self._is_hidden else [data]


def extract_text(document):
    return ParsedHtml(document.html).text
