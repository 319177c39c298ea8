"""The guard reads scikit-learn's private names. If those move, these tests fail."""

import numpy as np
import pytest
from sklearn import calibration
from sklearn.feature_selection import _rfe
from sklearn.metrics import accuracy_score, f1_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    _classification_threshold,
    _validation,
    cross_val_score,
    cross_validate,
    learning_curve,
    permutation_test_score,
)
from sklearn.pipeline import make_pipeline

from sktemporalnoise._utils._private import FOLD_FUNCTIONS
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.metrics import get_scorer

X, y = make_hmm_sequences(10, 20, 3, random_state=0)
REMEDY = r"sktemporalnoise\.metrics\.get_scorer"


@pytest.mark.parametrize("name", FOLD_FUNCTIONS)
def test_scikit_learn_still_has_the_private_names(name):
    modules = (_validation, _rfe, calibration, _classification_threshold)
    code = next(getattr(module, name) for module in modules if hasattr(module, name)).__code__
    assert {"X", "y", *FOLD_FUNCTIONS[name]} <= {*code.co_varnames, *code.co_cellvars}


@pytest.mark.parametrize("labels", [y, list(y)], ids=["dense", "list"])
@pytest.mark.parametrize(
    "scoring",
    [
        "accuracy",
        "roc_auc",
        ["accuracy", "f1_macro"],
        {"ours": get_scorer("accuracy"), "stock": "accuracy"},
        make_scorer(accuracy_score),
        make_scorer(lambda y, predicted: accuracy_score(y, predicted)),
        make_scorer(lambda y, predicted: f1_score(y, predicted)),
        make_scorer(lambda y, predicted, mean: f1_score(y, predicted, average=mean), mean="micro"),
        make_scorer(lambda y, proba: 0, response_method="predict_proba"),
    ],
)
def test_a_search_with_a_stock_scorer_stops(centroids, labels, scoring):
    search = GridSearchCV(make_pipeline(centroids()), {}, scoring=scoring, refit=False, cv=2)
    with pytest.raises(ValueError, match=REMEDY):
        search.fit(X, labels)


@pytest.mark.parametrize("tool", [cross_validate, learning_curve, permutation_test_score])
def test_other_tools_stop_too(centroids, tool):
    with pytest.raises(ValueError, match=REMEDY):
        tool(centroids(), X, y, scoring="accuracy")


def test_scorers_that_understand_sequences_pass(centroids):
    expected = cross_val_score(centroids(), X, y)
    for scoring in (
        get_scorer("accuracy"),
        make_scorer(lambda y, predicted: (y == predicted).mean()),
    ):
        np.testing.assert_allclose(cross_val_score(centroids(), X, y, scoring=scoring), expected)


@pytest.mark.filterwarnings("ignore:X is 2-D")
def test_stock_scorers_pass_on_rows(centroids):
    rows = X.reshape(-1, 3), y.ravel()
    assert cross_val_score(centroids(), *rows, scoring="roc_auc").min() > 0.6


def test_custom_metric_is_refused_if_it_would_count_missing_labels(centroids):
    scorer = make_scorer(lambda y, predicted: (y == predicted).mean())
    labels = y.copy()
    labels[0, :5] = -1
    with pytest.raises(ValueError, match=REMEDY):
        cross_val_score(centroids(missing_label=-1), X, labels, scoring=scorer)
