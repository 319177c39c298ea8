import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from sktemporalnoise.datasets import make_hmm_sequences

X, y = make_hmm_sequences(4, 10, 2, random_state=0)


@pytest.mark.filterwarnings("ignore:X is 2-D")
def test_the_base_and_the_validator_pass_scikit_learns_checks(centroids):
    results = check_estimator(centroids())
    assert sum(result["status"] == "passed" for result in results) >= 50


def test_score_weighs_sequences_or_steps(centroids):
    model = centroids().fit(X, y)
    right = model.predict(X) == y
    assert model.score(X, y) == right.mean()
    assert model.score(X, y, sample_weight=[0, 2, 0, 0]) == right[1].mean()
    assert model.score(X, y, sample_weight=y) == right[y == 1].mean()


def test_a_class_unseen_in_fit_counts_as_an_error(centroids):
    model = centroids().fit(X, y)
    assert model.score(X, np.where(y == 1, 2, model.predict(X))) == (y == 0).mean()


@pytest.mark.parametrize(
    ("labels", "message"), [(y * np.nan, "all are missing"), (y.astype(str), "classes seen in fit")]
)
def test_labels_that_cannot_be_compared_are_refused(centroids, labels, message):
    with pytest.raises(ValueError, match=message):
        centroids().fit(X, y).score(X, labels)
