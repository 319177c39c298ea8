import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import DataConversionWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

from sktemporalnoise._data import validate_table
from sktemporalnoise.feature_selection import NoiseTolerantMISelector
from sktemporalnoise.lvq import NoiseTolerantRSLVQ
from sktemporalnoise.nonuniform import NonUniformNoiseClassifier
from sktemporalnoise.reinforcement import (
    ReinforcedEstimator,
    ReinforcedLinearRegression,
    ReinforcedLogisticRegression,
    ReinforcedLSSVR,
    ReinforcedPCA,
)

X = np.arange(8).reshape(4, 2)


@pytest.mark.parametrize(
    "y",
    [
        [3, np.nan, 5, 3],
        ["a", np.nan, "b", "a"],
        pd.Series([3, pd.NA, 5, 3], dtype="Int64"),
        pd.Series(["a", None, "b", "a"], dtype="category"),
        np.ma.masked_equal([3, 9, 5, 3], 9),
        [3, -1, 5, 3],
    ],
)
def test_every_missing_label_marker(y):
    assert_array_equal(validate_table(None, X, y, missing_label=-1)[2], [0, -1, 1, 0])


def test_a_column_of_labels_is_read_with_a_warning():
    with pytest.warns(DataConversionWarning):
        labels = validate_table(None, X, pd.DataFrame({"y": ["a", None, "b", "a"]}))[2]
    assert_array_equal(labels, [0, -1, 1, 0])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X, np.eye(4), "1d array"),
        (X, [0, 1, 0], "inconsistent numbers"),
        (X, [None] * 4, "every row"),
        (X, [1, 1, None, 1], "one class"),
        (np.ma.masked_equal(X, 3), [0, 1, 0, 1], "NaN"),
    ],
)
def test_unusable_input_is_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        validate_table(None, X, y)


CLASSIFIERS = [
    NoiseTolerantRSLVQ(random_state=0),
    NonUniformNoiseClassifier(),
    ReinforcedLogisticRegression(),
]
each_classifier = pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)


def make_table(seed, gap=3.0, share=0.5, rate=0.2, n_samples=2000):
    """Return features, noisy labels and true labels. The defaults have a Bayes accuracy of 0.93."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_samples) < share).astype(int)
    X = rng.normal(size=(n_samples, 4)) + np.outer(y, [1, 1, 0, 0]) * gap / 2**0.5
    return X, y ^ (rng.random(n_samples) < rate), y


@each_classifier
@pytest.mark.parametrize("index", [np.s_[0, 0], np.s_[100:120], np.s_[::20, 1]], ids=repr)
def test_sentinel_values_do_not_cost_accuracy(classifier, index):
    (X, noisy, _), (X_test, _, y_test) = make_table(0), make_table(1)
    X[index] = -9999
    assert clone(classifier).fit(X, noisy).score(X_test, y_test) > 0.91


@each_classifier
def test_heavy_tails_are_classified_nearly_as_by_the_best_linear_rule(classifier):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=6000)
    X = rng.standard_cauchy((6000, 4)) + np.outer(y, [4, 4, 0, 0])
    fitted = clone(classifier).fit(X[:2000], y[:2000] ^ (rng.random(2000) < 0.2))
    assert fitted.score(X[2000:], y[2000:]) > np.mean((X[:, 0] + X[:, 1] > 4) == y) - 0.03


@each_classifier
def test_small_distant_classes_are_not_merged(classifier):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 2000, p=[0.92, 0.04, 0.04])
    X = rng.normal(size=(2000, 2)) + np.outer(y, [20, 0])
    assert clone(classifier).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize(
    "estimator", [*CLASSIFIERS[:2], NoiseTolerantMISelector(random_state=0)], ids=repr
)
@pytest.mark.parametrize("n_strays", [1, 5])
def test_stray_labels_do_not_change_the_other_flip_rates(estimator, n_strays):
    X, noisy, _ = make_table(0)
    noisy[:n_strays] = 2
    Q = clone(estimator).fit(X, noisy).noise_function_(0)
    assert_allclose(Q[:2, :2], [[0.8, 0.2], [0.2, 0.8]], atol=0.04)


@each_classifier
@pytest.mark.parametrize(("gap", "share"), [(3, 0.01), (1, 0.2)])
def test_correction_costs_no_accuracy_or_recall_on_clean_labels(classifier, gap, share):
    X, y, _ = make_table(0, gap, share, rate=0)
    X_test, y_test, _ = make_table(1, gap, share, rate=0, n_samples=20_000)
    fitted, uncorrected = clone(classifier).fit(X, y), LogisticRegression().fit(X, y)
    assert fitted.score(X_test, y_test) > uncorrected.score(X_test, y_test) - 0.01
    recall = recall_score(y_test, fitted.predict(X_test))
    assert recall > recall_score(y_test, uncorrected.predict(X_test)) - 0.03


@pytest.mark.parametrize(
    "estimator",
    [
        *CLASSIFIERS,
        NoiseTolerantMISelector(random_state=0),
        ReinforcedEstimator(LogisticRegression()),
        ReinforcedLinearRegression(),
        ReinforcedLSSVR(),
        ReinforcedPCA(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("make_frame", [pl.DataFrame, pa.table])
def test_every_data_frame_library_gives_the_same_result(estimator, make_frame):
    X, y, _ = make_table(0, rate=0.05, n_samples=100)
    columns = dict(zip("abcd", X.T, strict=True))
    method = "predict" if hasattr(estimator, "predict") else "transform"
    frame = pd.DataFrame(columns)
    expected = getattr(clone(estimator).fit(frame, y), method)(frame)
    fitted = clone(estimator).fit(make_frame(columns), make_frame({"y": y})["y"])
    assert_allclose(getattr(fitted, method)(make_frame(columns)), expected, atol=1e-9)
    with pytest.raises(ValueError, match="same order"):
        getattr(fitted, method)(make_frame(dict(reversed(columns.items()))))


@pytest.mark.parametrize("classifier", CLASSIFIERS[:2], ids=repr)
@pytest.mark.filterwarnings("error")
def test_only_uninformative_features_warn(classifier):
    with pytest.warns(UserWarning, match="no better than the class shares"):
        clone(classifier).fit(*make_table(0, gap=0)[:2])
    clone(classifier).fit(*load_iris(return_X_y=True))  # sorted by class
