"""Sample rule files, their mutation, and the check that each is answered or rejected with its location."""

import random
import re
from pathlib import Path

from conjoin.formats import to_rules
from conjoin.rules import ConjoinError, OutOfBudget
from conjoin.solver import query
from conjoin.solver.language.rule_model import read_rule_model
from tests.support.conformance_models import MODELS

QUERIED_MODELS = {"health": MODELS["other_threshold"], "grade": MODELS["one_against_one"]}
QUERIES = [
    'r(H, G) :- health(H), grade(G). a :- r("ill", 1), chol > 240, age <= 5.7, pain = "mild". #show a/0.',
    "limit(age, 60; chol, 5.7). high(F) :- limit(F, T), value(F) > T. many :- #count { F : high(F) } >= 2.",
    'a :- 2*age - 0.1*chol < 10, not missing(chol). b :- probability(health, "ill") >= 0.9. :- 0 < age < 18.',
    '{ a; b } = 1 :- seen > "2024-01-31". c ; -c :- not a, pain != value("pain before"). expect(never, c).',
    "#const k = 2. #defined z/0. n(1; k). s(S) :- S = #sum { N : n(N), age > N }. all :- age > N : n(N). #show t: z.",
]
DECLARED = 'feature(x, real, 0, 9.5). feature(g, ordered("a"; "b")). feature(d, date). optional(x). target(t). '
SAMPLES = [
    *QUERIES,
    DECLARED + 't("y", 0.8) :- x < 3, g > "a", not u. t("n", (0.1, 0.9)) :- u. u :- d > "2024-01-31". :- x = 4.',
    DECLARED + 'class(0; 1). intercept(s, -1.5). weight(s, x, 2). points(s, g, "a", 1). blank_points(s, x, 0). '
    "other_points(s, g, undefined). link(logistic, s, 1). threshold(1, 0.3).",
    DECLARED + 'weight(s, x, 1). weight(r, x, -1). link(softmax, s, 1). link(softmax, r, 2). unit(x, "mg"). '
    'alias(x, "X"). recode(g, "A", "a"). value_name(t, 1, "one"). missing_code(x, -9). t(1) :- score(s) > 1.',
    (Path(__file__).parents[2] / "examples" / "drug.lp").read_text(encoding="utf-8"),
]
_TOKEN = re.compile(r'"[^"\n]*"|\d+\.\d+|[#\w]+|:-|[<>!]=|\S')
_UNUSUAL_TOKENS = (
    '0 -1 1e308 1e-320 2147483647 "" _ X true #sup #inf #false () (1,2) f(X) .. / \\ ** | #min #max %* “ é'
)
_ALL_TOKENS = sorted(
    {*_UNUSUAL_TOKENS.split(), *(token for sample in SAMPLES[:-1] for token in _TOKEN.findall(sample))}
)


def mutate_sample(content):
    """Return a sample with a few tokens changed, seeded by `content`. Most changes keep the syntax valid."""
    rng = random.Random(content)
    tokens = _TOKEN.findall(re.sub("%.*", "", rng.choice(SAMPLES)))
    for _ in range(rng.choice((1, 1, 2, 3))):
        index = rng.randrange(len(tokens))
        similar_tokens = [token for token in _ALL_TOKENS if _is_term(token) == _is_term(tokens[index])]
        edits = (
            [rng.choice(similar_tokens)],
            [rng.choice(similar_tokens)],
            [f"({tokens[index]};{rng.choice(similar_tokens)})"],
            [],
        )
        tokens[index : index + 1] = rng.choice([*edits, [tokens[index], *rng.choices(_ALL_TOKENS, k=2)]])
    return " ".join(tokens).replace(" (", "(")


def _is_term(token):
    return bool(re.search(r'[\w"]', token))


def check_rule_file(content):
    """If the first byte of `content` is odd, check a mutated sample. Otherwise check the remaining bytes as text."""
    text = mutate_sample(content) if content[:1] and content[0] % 2 else content[1:].decode(errors="replace")
    try:
        if "target" in text:
            model = read_rule_model(text, timeout=5)
            model.predict(dict.fromkeys(feature.name for feature in model.features))
            str(model)
            to_rules(model)
        else:
            for answer in list(query(text, QUERIED_MODELS, timeout=5).values())[:2]:
                str(answer), str(answer.why()), str(answer.regions()[:1])
    except OutOfBudget:
        pass
    except ConjoinError as error:
        assert str(error).startswith(("<rules>", "A rule file can hold")) or "Pass Path" in str(error), text
