import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktemporalnoise import NoiseFunction
from sktemporalnoise._data._times import Clock
from sktemporalnoise._noise_model._function import as_noise_function

Q = np.random.default_rng(0).dirichlet(np.ones(3), size=(4, 3))
CLASSES, STEPS = np.array(["a", "b", "c"]), np.arange(4.0)
DAYS = pd.date_range("2024-01-01", periods=4)


def test_interpolation_is_linear_and_extrapolation_constant():
    noise = NoiseFunction(Q[:3], times=[10, 0, 30])
    assert_allclose(
        noise([-5, 0, 2.5, 20, 99]),
        [Q[1], Q[1], 0.75 * Q[1] + 0.25 * Q[0], (Q[0] + Q[2]) / 2, Q[2]],
    )
    assert_allclose(np.asarray(noise), Q[[1, 0, 2]])
    assert_array_equal(noise.times, [0, 10, 30])


@pytest.mark.parametrize("matrices", [Q, Q[0]])
@pytest.mark.parametrize("shape", [(), (0,), (2, 5)])
def test_results_take_the_shape_of_the_times(matrices, shape):
    noise, times = NoiseFunction(matrices), np.full(shape, 1.5)
    assert noise(times).shape == (*shape, 3, 3)
    assert_allclose(noise.flip_rate(times), 1 - np.einsum("...ii->...i", noise(times)))


def test_periodic_function_wraps_around_in_local_time():
    noise = NoiseFunction(Q[:2], pd.to_timedelta([6, 18], unit="h"), period="1D")
    assert_allclose(noise(pd.to_timedelta([0, 30], unit="h")), [Q[:2].mean(axis=0), Q[0]])
    noise = NoiseFunction(Q[:2], DAYS[0] + pd.to_timedelta([6, 18], unit="h"), period="1D")
    assert_allclose(noise(pd.Timestamp("1999-07-01 18:00", tz="America/Lima")), Q[1])
    assert_allclose(noise(pd.Timedelta("6h")), Q[0])


def test_noise_function_is_immutable():
    matrices = Q.copy()
    noise = NoiseFunction(matrices, classes=CLASSES)
    for array in (matrices, np.asarray(noise), noise(0), noise.times, noise.classes):
        array[:] = 0
    with pytest.raises(AttributeError, match="immutable"):
        noise.times = STEPS
    for copy in (noise, pickle.loads(pickle.dumps(noise))):
        assert_allclose(copy, Q)
        assert_array_equal(copy.classes, CLASSES)


@pytest.mark.parametrize(
    ("call_function", "message"),
    [
        (lambda: NoiseFunction(Q[:, :2]), "need shape"),
        (lambda: NoiseFunction(Q.transpose(0, 2, 1)), "transpose them"),
        (lambda: NoiseFunction([[1.5, -0.5], [0, 1]]), "probabilities that sum to 1"),
        (lambda: NoiseFunction(Q * np.nan), "probabilities that sum to 1"),
        (lambda: NoiseFunction(Q, [0, 1]), "one distinct time for each"),
        (lambda: NoiseFunction(Q, period=3), "within one period"),
        (lambda: NoiseFunction(Q, classes=["a", "a", "b"]), "distinct classes"),
        (lambda: NoiseFunction(Q, DAYS)(3), "follows datetimes, but the times are numbers"),
    ],
)
def test_invalid_input_raises(call_function, message):
    with pytest.raises(ValueError, match=message):
        call_function()


@pytest.mark.parametrize(
    "known",
    [
        Q,
        NoiseFunction(Q),
        NoiseFunction(Q[:, ::-1, ::-1], classes=CLASSES[::-1]),
        lambda t: Q[t],
        lambda times: np.array([Q[t] for t in times]),
    ],
)
def test_every_form_of_known_noise_gives_the_same_function(known):
    noise = as_noise_function(known, CLASSES, Clock(), STEPS)
    assert_allclose(noise, Q)
    assert_array_equal(noise.classes, CLASSES)
    assert_allclose(
        noise._compute_likelihood(STEPS[:2], np.array([2, -1])), [Q[0, :, 2], np.ones(3)]
    )


def test_a_fold_may_lack_a_class_of_the_known_noise():
    noise = as_noise_function(NoiseFunction(Q, classes=CLASSES), CLASSES[1:], Clock(), STEPS)
    assert_allclose(noise, Q[:, 1:, 1:] / (1 - Q[:, 1:, :1]))


@pytest.mark.parametrize(
    ("known", "clock", "message"),
    [
        (Q[:3], Clock(), "matrices for 3 steps, but a sequence has 4"),
        (np.tile(Q, (2, 1, 1)), Clock("step", 4), "those of one period"),
        (NoiseFunction(Q, classes=[1, 2, 3]), Clock(), r"for the classes \[1, 2, 3\]"),
        (NoiseFunction(Q, DAYS), Clock(), "follows datetimes, but the data's times are steps"),
        (NoiseFunction(Q, period=5), Clock("step", 4), "period differs"),
        (lambda t: 0.3, Clock(), "must return a matrix"),
    ],
)
def test_known_noise_incompatible_with_the_data_raises(known, clock, message):
    with pytest.raises(ValueError, match=message):
        as_noise_function(known, CLASSES, clock, STEPS)
