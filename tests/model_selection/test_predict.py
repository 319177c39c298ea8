import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.model_selection import cross_val_predict_proba
from sktemporalnoise.preprocessing import PerStep

X, y = make_hmm_sequences(6, 6, 2, random_state=0)


@pytest.mark.parametrize("layout", ["list", "object", "padded"])
def test_each_sequence_is_predicted_by_the_fold_that_left_it_out(centroids, arrange, layout):
    lengths, cv = [6, 2, 0, 5, 6, 4], KFold(3, shuffle=True, random_state=0)
    features, labels = arrange(layout, lengths, X), arrange(layout, lengths, y)
    with parallel_config("threading"):
        proba = cross_val_predict_proba(centroids(), features, labels, cv=cv, n_jobs=2)
    assert type(proba) is type(features)
    for train, test in cv.split(X):
        model = centroids().fit([features[s] for s in train], [labels[s] for s in train])
        for s in test:
            assert_allclose(proba[s], model.predict_proba(features)[s], rtol=1e-5)


def test_rows_give_what_scikit_learn_gives():
    rows = X.reshape(-1, 2), y.ravel()
    expected = cross_val_predict(LogisticRegression(), *rows, method="predict_proba")
    assert_allclose(cross_val_predict_proba(LogisticRegression(), *rows), expected)


def test_groups_stay_together_and_an_unseen_class_has_no_probability(centroids):
    labels = np.array(["a", "c"])[y]
    labels[[0, 5], 0], labels[1] = "b", "?"
    model = centroids(missing_label="?")
    proba = cross_val_predict_proba(model, X, labels, cv=3, groups=list("pqqrrp"))
    assert_allclose(proba.sum(axis=2), 1, rtol=1e-5)
    assert proba.shape[2] == 3 and not proba[[0, 5], :, 1].any() and proba[1:5, :, 1].all()


def test_stratifying_uses_the_most_frequent_label(centroids):
    labels = np.repeat([0, 1], 18).reshape(6, 6)
    proba = cross_val_predict_proba(centroids(), X, labels, cv=StratifiedKFold(3))
    model = centroids().fit(X[[1, 2, 4, 5]], labels[[1, 2, 4, 5]])
    assert_allclose(proba[[0, 3]], model.predict_proba(X[[0, 3]]))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("times", [np.arange(6) + 0.5, np.arange(36).reshape(6, 6)])
def test_times_and_trusted_reach_the_last_step(centroids, routing, times):
    seen = []

    class Spy(centroids):
        def predict_proba(self, X):
            seen.append(self.seen_)
            return super().predict_proba(X)

    search = GridSearchCV(make_pipeline(PerStep(StandardScaler()), Spy()), {}, cv=2)
    with config_context(enable_metadata_routing=routing):
        cross_val_predict_proba(search, X, y, cv=3, times=times, trusted=y == 1)
    assert_allclose(seen[0].positions, np.broadcast_to(times, (6, 6))[2:].ravel())
    assert_allclose(seen[0].trusted, y[2:].ravel())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": ShuffleSplit(2)}, "exactly once"),
        ({"cv": 7}, "cut long recordings"),
        ({"groups": y}, "each of the 6 sequences"),
    ],
)
def test_invalid_input_is_refused(centroids, options, message):
    with pytest.raises(ValueError, match=message):
        cross_val_predict_proba(centroids(), X, y, **options)


def test_annotator_axis_gives_the_result_of_the_plurality(centroids):
    votes = np.stack([y, 1 - y, y], axis=-1)
    expected = cross_val_predict_proba(centroids(), X, y, cv=3, annotators=list("ababab"))
    for labels in (votes, list(votes)):
        assert_allclose(cross_val_predict_proba(centroids(), X, labels, cv=3), expected)
