import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sktemporalnoise import NoiseFunction, TemporalLabelNoise
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.inspection import NoiseBand, NoiseFunctionDisplay
from sktemporalnoise.noise import NoisyTrainingClassifier

Q, TRUTH = np.random.default_rng(0).dirichlet(np.ones(2), size=(2, 3, 2))
DAYS = pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-06"])
HOURS = pd.to_datetime(["2024-01-01 01:00", "2024-01-02 09:30", "2024-01-01 22:00"])


def make_band(noise):
    Q = np.asarray(noise)
    return NoiseBand(times=noise.times, lower=Q - 0.1, upper=Q + 0.2, confidence=0.9)


def get_legend_texts(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("times", "period", "x", "label"),
    [
        (None, None, [0, 1, 2], "Step"),
        ([0.5, 3, 20], 24, [0.5, 3, 20], "Time in the cycle"),
        (DAYS, None, DAYS, "Time"),
        (DAYS, "7D", [0, 2, 5], "Day of the week"),
        (HOURS, "1D", [1, 9.5, 22], "Hour of the day"),
        (pd.to_timedelta([0, 90, 600], unit="s"), None, [0, 1.5, 10], "Time (minutes)"),
    ],
)
def test_flip_rates_are_drawn_on_any_kind_of_time(times, period, x, label):
    noise = NoiseFunction(Q, times, period=period)
    display = NoiseFunctionDisplay(noise, truth=TRUTH, band=make_band(noise)).plot()
    assert display.ax_.get_xlabel() == label
    assert get_legend_texts(display) == ["class 0", "class 1", "truth", "90% band"]
    for k in (0, 1):
        assert_array_equal(display.lines_[k].get_xdata(), x)
        assert_allclose(display.lines_[k].get_ydata(), Q[:, k, 1 - k])
        assert_allclose(display.truth_lines_[k].get_ydata(), TRUTH[:, k, 1 - k])


def test_the_band_follows_its_class():
    noise = NoiseFunction(Q, classes=["b", "a"])
    display = NoiseFunctionDisplay(noise, band=make_band(noise)).plot(classes=["a"])
    heights, rate = display.bands_[0].get_paths()[0].vertices[:, 1], Q[:, 1, 0]
    assert_allclose(display.lines_[0].get_ydata(), rate)
    assert_allclose([heights.min(), heights.max()], [rate.min() - 0.2, rate.max() + 0.1])
    with pytest.raises(ValueError, match=r"classes includes \['c'\]"):
        display.plot(classes=["c"])


def test_only_the_noisiest_of_many_classes_are_in_the_legend():
    _, y = make_hmm_sequences(50, 10, 1, n_classes=20, random_state=0)
    noise = TemporalLabelNoise(rate=np.linspace(0, 0.5, 20)).fit(y)
    display = NoiseFunctionDisplay.from_estimator(noise)
    assert get_legend_texts(display) == [*(f"class {k}" for k in range(14, 20)), "other classes"]
    assert sum(len(line.get_xdata()) == 10 for line in display.ax_.lines) == 20


def test_displays_share_axes_and_names_stay_text():
    noise, (_, ax) = NoiseFunction(Q, classes=[r"$\x$", "_b"]), plt.subplots()
    for name in ("_first", "second"):
        display = NoiseFunctionDisplay(noise, truth=TRUTH).plot(ax, classes="_b", name=name)
    assert sorted(get_legend_texts(display)) == ["class _b (_first)", "class _b (second)", "truth"]
    assert get_legend_texts(display.plot())[0] == r"class \$\x\$"
    display.figure_.canvas.draw()


def test_a_constant_shows_as_a_line():
    assert_allclose(NoiseFunctionDisplay(Q[0]).plot().lines_[0].get_ydata(), [Q[0, 0, 1]] * 2)


def test_from_estimator_finds_the_estimate_and_the_truth(centroids):
    X, y = make_hmm_sequences(9, 3, 1, random_state=0)
    model = NoisyTrainingClassifier(make_pipeline(centroids(noise=Q)), TemporalLabelNoise(TRUTH))
    with pytest.raises(NotFittedError):
        NoiseFunctionDisplay.from_estimator(model)
    display = NoiseFunctionDisplay.from_estimator(model.fit(X, y))
    assert_allclose(display.lines_[0].get_ydata(), Q[:, 0, 1])
    assert_allclose(display.truth_lines_[0].get_ydata(), TRUTH[:, 0, 1])
    with pytest.raises(ValueError, match="no noise_function_"):
        NoiseFunctionDisplay.from_estimator(DummyClassifier().fit(X[0], y[0]))


def make_annotator_noises(n_annotators):
    """Annotator k flips class 0 at the rate k / 1000, and class 1 at three times that."""
    rates = np.arange(n_annotators) / 1000
    return {
        f"${k}$": NoiseFunction([[[1 - r, r], [3 * r, 1 - 3 * r]]] * 2, [0, 9])
        for k, r in enumerate(rates)
    }


@pytest.mark.parametrize("n_annotators", [15, 200])
def test_only_the_noisiest_annotators_are_in_the_legend(n_annotators):
    display = NoiseFunctionDisplay(make_annotator_noises(n_annotators)).plot()
    noisiest = np.arange(n_annotators - 6, n_annotators)
    names = [rf"annotator \${k}\$" for k in noisiest]
    assert get_legend_texts(display) == [*names, "other annotators"]
    assert_allclose([line.get_ydata()[0] for line in display.lines_], 2 * noisiest / 1000)
    assert sum(len(line.get_xdata()) > 0 for line in display.ax_.lines) == n_annotators


def test_annotators_and_classes_can_be_selected_and_compared_with_the_truth():
    noises = make_annotator_noises(15)
    display = NoiseFunctionDisplay(noises, truth=dict(reversed(noises.items())))
    display.plot(annotators=["$2$", "$1$"], classes=[1])
    for lines in (display.lines_, display.truth_lines_):
        assert_allclose([line.get_ydata()[0] for line in lines], [0.006, 0.003])


def test_from_estimator_plots_the_annotators_unless_a_band_is_given(centroids):
    model = centroids(noise=Q).fit(*make_hmm_sequences(9, 3, 1, random_state=0))
    model.noise_functions_ = make_annotator_noises(3)
    assert len(NoiseFunctionDisplay.from_estimator(model).lines_) == 3
    display = NoiseFunctionDisplay.from_estimator(model, band=make_band(model.noise_function_))
    assert get_legend_texts(display) == ["class 0", "class 1", "90% band"]


@pytest.mark.parametrize(
    ("noise", "params", "annotators", "message"),
    [
        ({"a": Q}, {}, ["b"], r"annotators includes \['b'\]"),
        (Q, {}, ["b"], "there is one noise function"),
        ({}, {}, None, "dict of 0 annotators"),
        ({"a": Q}, {"band": make_band(NoiseFunction(Q))}, None, "band=None"),
        ({"a": Q}, {"truth": {"b": Q}}, None, r"for the annotators \['a'\]"),
    ],
)
def test_invalid_annotator_arguments_raise(noise, params, annotators, message):
    with pytest.raises(ValueError, match=message):
        NoiseFunctionDisplay(noise, **params).plot(annotators=annotators)
