import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from conjoin.formats import load
from conjoin.learners import LinearRulesClassifier, surrogate
from conjoin.rules import ConjoinError
from tests.support.importer_cases import NUMBERS, generate_patients

ROWS, LABELS = generate_patients(1200)
BAYES = make_pipeline(StandardScaler(), GaussianNB()).fit(ROWS[NUMBERS], LABELS)


def test_saved_surrogate_is_marked_as_a_surrogate(tmp_path):
    surrogate(BAYES, ROWS.assign(ill=LABELS), "ill").save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    assert [feature.name for feature in model.features] == NUMBERS
    assert "surrogate that only mimics GaussianNB" in str(model) and "300 held-out rows" in str(model)
    assert model.decision.probabilities is None


@pytest.mark.parametrize("learner", [None, LinearRulesClassifier()])
def test_surrogate_agreement_holds_on_new_rows(learner):
    model, fresh = surrogate(BAYES, ROWS, learner=learner), generate_patients(3000, seed=3)[0][NUMBERS]
    agreement = np.mean(model.predict(fresh) == BAYES.predict(fresh))
    assert agreement > 0.8
    assert model.decision.mimics[0].agreement == pytest.approx(agreement, abs=0.05)


class RandomClassifier:
    def predict(self, rows):
        return np.random.default_rng(9).choice(["heads", "tails"], len(rows))


def test_surrogate_measures_agreement_on_held_out_rows():
    class RecordingClassifier(LinearRulesClassifier):
        def fit(self, X, y):
            self.seen_ = set(X.index)
            return super().fit(X, y)

        def predict(self, X):
            assert self.seen_.isdisjoint(X.index)
            return super().predict(X)

    assert (
        surrogate(RandomClassifier(), ROWS[NUMBERS].to_numpy(), learner=RecordingClassifier())
        .decision.mimics[0]
        .agreement
        < 0.6
    )


def test_surrogate_rejects_invalid_input():
    for arguments, message in [
        ((Ridge().fit(ROWS[NUMBERS], LABELS), ROWS), "Ridge does not predict one class for each row"),
        ((BAYES, ROWS[:10]), "at least 20 rows"),
        ((BAYES, ROWS[["age"]]), "GaussianNB fails on the data"),
        (("model.pkl", ROWS), "a predict method"),
    ]:
        with pytest.raises(ConjoinError, match=message):
            surrogate(*arguments)
