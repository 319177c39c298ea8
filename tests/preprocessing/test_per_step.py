import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.preprocessing import PerStep

X, y = make_hmm_sequences(4, 20, 3, random_state=0)
LENGTHS = [20, 7, 0, 12]


@parametrize_with_checks([PerStep(StandardScaler()), PerStep(SelectKBest(k=1))])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", ["list", "object", "padded"])
def test_real_steps_are_the_rows_and_padding_is_left_alone(arrange, layout):
    incomplete = X.astype(float)
    incomplete[0, 3], incomplete[1, 6, 0] = np.nan, np.nan
    inner = make_pipeline(SimpleImputer(), PCA(2))
    step = PerStep(inner)
    result = step.fit_transform(arrange(layout, LENGTHS, incomplete))
    assert type(result) is type(arrange(layout, LENGTHS, incomplete))
    real = np.concatenate([part[:n] for part, n in zip(result, LENGTHS, strict=True)])
    assert_allclose(real, inner.fit_transform(np.concatenate(arrange("list", LENGTHS, incomplete))))
    assert all(np.isnan(part[n:]).all() for part, n in zip(result, LENGTHS, strict=True))
    assert_allclose(step.transform(incomplete[:1])[0], result[0])
    assert step.n_features_in_ == 3


def test_inverse_transform_restores_padded_sequences(arrange):
    padded, step = arrange("padded", LENGTHS, X), PerStep(StandardScaler())
    assert_allclose(step.inverse_transform(step.fit_transform(padded)), padded)


def test_data_frames_keep_their_names_and_may_hold_text():
    frames = [
        pd.DataFrame({"room": ["in", "out", None], "pulse": [60, 80, None]}),
        pd.DataFrame({"pulse": [70], "room": ["in"]}),
    ]
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["room"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    pipeline = make_pipeline(PerStep(columns), PerStep(SimpleImputer()))
    first, second = pipeline.set_output(transform="pandas").fit_transform(frames)
    assert list(first) == list(pipeline.get_feature_names_out()) == ["room_in", "room_out", "pulse"]
    assert_array_equal(first, [[1, 0, 60], [0, 1, 80], [np.nan] * 3])
    assert_array_equal(second, [[1, 0, 70]])


def test_sparse_and_pandas_output_come_back_as_one_dense_array():
    assert_array_equal(PerStep(OneHotEncoder()).fit_transform(y[..., None]), np.eye(2)[y])
    with config_context(transform_output="pandas"):
        assert PerStep(StandardScaler()).fit_transform(X).shape == X.shape


@pytest.mark.parametrize("missing", [np.nan, -1])
def test_only_a_transformer_that_needs_labels_skips_unlabelled_steps(missing):
    partial = np.where(np.arange(20) < 10, y, missing)
    selector = PerStep(make_pipeline(SelectKBest(k=1)), missing_label=-1)
    assert selector.fit_transform(X, partial).shape == (4, 20, 1)
    expected = SelectKBest(k=1).fit(X[:, :10].reshape(-1, 3), y[:, :10].ravel()).scores_
    assert_allclose(selector.transformer_[0].scores_, expected)
    assert_allclose(selector.fit(X, partial).transformer_[0].scores_, expected)
    assert PerStep(StandardScaler()).fit(X, partial).transformer_.n_samples_seen_ == 80


@pytest.mark.parametrize("n_labelled", [20, 15])
def test_target_encoding_does_not_leak_the_labels(n_labelled):
    ids, partial = np.arange(80).reshape(4, 20, 1), np.where(np.arange(20) < n_labelled, y, np.nan)
    encoded = PerStep(TargetEncoder(smooth=0.0)).fit_transform(ids, partial)
    assert encoded.std() < 0.1


def test_it_is_searched_in_a_pipeline(centroids, arrange):
    X, y = make_hmm_sequences(4, 20, 3, variance=0.01, random_state=0)
    pipeline = make_pipeline(PerStep(PCA()), centroids())
    search = GridSearchCV(pipeline, {"perstep__transformer__n_components": [1, 2]}, cv=KFold(2))
    search.fit(arrange("padded", LENGTHS, X), arrange("padded", LENGTHS, y))
    assert (search.cv_results_["mean_test_score"] == 1).all()


def test_a_frozen_transformer_is_not_refitted():
    frozen = FrozenEstimator(StandardScaler().fit([[0.0], [2.0]]))
    X = np.arange(6.0).reshape(2, 3, 1)
    np.testing.assert_allclose(PerStep(frozen).fit_transform(X), X - 1)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_each_library_gives_the_same_result(arrange, make_frame, output):
    padded = arrange("padded", LENGTHS, X)
    votes = np.stack([arrange("padded", [15, 7, 0, 12], y)] * 2, axis=-1)
    step = PerStep(make_pipeline(SelectKBest(k=2), StandardScaler()))
    expected = step.fit_transform(padded, votes[..., 0])
    frames = [make_frame(dict(zip("abc", x.T, strict=True))) for x in padded]
    assert_allclose(step.set_output(transform=output).fit_transform(frames, votes), expected)
    reordered = [make_frame(dict(zip("cba", x.T[::-1], strict=True))) for x in padded]
    assert_allclose(step.transform(reordered), expected)
