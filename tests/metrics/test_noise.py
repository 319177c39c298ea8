import numpy as np
import pandas as pd
import pytest

from sktemporalnoise import NoiseFunction
from sktemporalnoise.metrics import noise_function_mae

A, B = np.random.default_rng(0).dirichlet(np.ones(3), size=(2, 5, 3))
DAYS = pd.date_range("2024-01-01", periods=5)


@pytest.mark.parametrize(
    "form", [np.array, np.ndarray.tolist, NoiseFunction, lambda Q: Q.__getitem__]
)
def test_any_form_gives_the_mean_absolute_difference(form):
    expected = pytest.approx(np.abs(A - B).mean())
    assert noise_function_mae(form(A), NoiseFunction(B)) == expected
    assert noise_function_mae(A, form(B)) == expected


def test_a_constant_is_compared_at_the_times_of_the_other():
    expected = pytest.approx(np.abs(A - B[0]).mean())
    assert noise_function_mae(NoiseFunction(A, DAYS), NoiseFunction(B[0])) == expected
    assert noise_function_mae(B[0], A) == expected


def test_an_array_stands_for_the_times_of_the_function():
    for function in (NoiseFunction(B, DAYS), NoiseFunction(B, DAYS, period="7D")):
        assert noise_function_mae(A, function) == pytest.approx(np.abs(A - B).mean())


def test_classes_are_matched_by_label():
    order = [2, 0, 1]
    shuffled = NoiseFunction(A[:, order][:, :, order], classes=["c", "a", "b"])
    assert noise_function_mae(NoiseFunction(A, classes=["a", "b", "c"]), shuffled) < 1e-12
    for other in (NoiseFunction(A, classes=["a", "b", "x"]), np.eye(2)):
        with pytest.raises(ValueError, match="differ in their classes"):
            noise_function_mae(shuffled, other)


def test_a_cyclic_estimate_is_judged_over_all_of_the_truths_times():
    estimate = NoiseFunction(B[:2], DAYS[:2], period="2D")
    expected = np.abs(A - B[[0, 1, 0, 1, 0]]).mean()
    assert noise_function_mae(NoiseFunction(A, DAYS), estimate) == pytest.approx(expected)


@pytest.mark.parametrize("times", [[1, 1, 4], [[1], [1, 4]], np.array([[1, np.nan], [1, 4]])])
def test_times_may_be_those_of_the_data(times):
    expected = np.abs(A - B)[[1, 1, 4]].mean()
    assert noise_function_mae(A, B, times=times) == pytest.approx(expected)


def test_plain_functions_need_times():
    with pytest.raises(ValueError, match="times= is needed"):
        noise_function_mae(lambda t: A[0], lambda t: B[0])
    error = noise_function_mae(lambda t: A[0], lambda t: B[0], times=[0.5])
    assert error == pytest.approx(np.abs(A[0] - B[0]).mean())
