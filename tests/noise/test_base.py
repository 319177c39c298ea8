"""The properties of every transformer of labels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.noise import BoundaryLabelNoise, TemporalLabelNoise

X, CODES = make_hmm_sequences(30, 20, 1, persistence=0.7, random_state=0)


@pytest.fixture(name="noise", params=["temporal", "boundary"])
def create_noise(request):
    if request.param == "temporal":
        return TemporalLabelNoise(random_state=0)
    return BoundaryLabelNoise(lag=1, offset=2, miss_rate=0.3, random_state=0)


@parametrize_with_checks(
    [TemporalLabelNoise(), BoundaryLabelNoise()],
    expected_failed_checks=lambda _: {
        "check_positive_only_tag_during_fit": "It passes continuous numbers as labels."
    },
    xfail_strict=True,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "classes",
    [[False, True], np.int8([-1, 1]), np.float32([2, 5]), ["a", "long"], np.array(["a", "b"], "O")],
)
def test_label_type_is_preserved_and_does_not_change_the_noise(noise, classes):
    classes = np.array(classes)
    y = classes[CODES]
    assert_array_equal(noise.fit_transform(y), classes[noise.fit_transform(CODES)], strict=True)
    assert_array_equal(y, classes[CODES])
    assert_array_equal(noise.fit(y).transform(y), noise.fit_transform(y))
    assert (noise.transform(y) != y).any()


def test_every_form_of_missing_label_is_preserved(noise):
    missing = np.random.default_rng(0).random(CODES.shape) < 0.3
    missing[3] = True
    marked = noise.set_params(missing_label=9).fit_transform(np.where(missing, 9, CODES))
    assert_array_equal(marked == 9, missing)
    with_nan = noise.fit_transform(np.where(missing, np.nan, CODES))
    assert_array_equal(with_nan, np.where(missing, np.nan, marked))
    assert_array_equal(noise.fit_transform(np.ma.masked_array(CODES, missing)).filled(9), marked)


@pytest.mark.parametrize("layout", ["object", "padded"])
def test_layout_is_preserved_and_does_not_change_the_noise(noise, arrange, layout):
    lengths = [0, 18, 0, 5, 11, 0]
    y = arrange(layout, lengths, CODES[:6])
    noisy = noise.fit_transform(y)
    assert type(noisy) is type(y)
    expected = noise.fit_transform(arrange("list", lengths, CODES[:6]))
    for actual, reference in zip(noisy, expected, strict=True):
        assert_array_equal(actual[~np.isnan(actual)], reference)


def test_each_sequence_keeps_its_dtype(noise):
    y = [np.array([0, 1, 1]), np.full(2, np.nan)]
    assert [sequence.dtype for sequence in noise.fit_transform(y)] == [int, float]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1], r"y\[None\] for a single recording"),
        ([[None, None]], "missing label at every step"),
        ([[0.5, 1]], "continuous"),
    ],
)
def test_invalid_labels_raise(noise, y, message):
    with pytest.raises(ValueError, match=message):
        noise.fit(y)


def test_use_as_a_pipeline_step_raises_and_names_the_wrapper(noise, centroids):
    with pytest.raises(ValueError, match="NoisyTrainingClassifier"):
        make_pipeline(noise, centroids()).fit(X, CODES)
