"""What every classifier of sequences promises, beyond what `check_estimator` can see."""

import importlib
import pickle
import pkgutil
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import sktemporalnoise
from sktemporalnoise import NoiseFunction, TemporalLabelNoise, TemporalNoiseClassifier
from sktemporalnoise._base._sequence import SequenceClassifier
from sktemporalnoise.compose import WindowedClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.metrics import get_scorer, noisy_log_likelihood_scorer
from sktemporalnoise.preprocessing import PerStep

PUBLIC = [m.name for m in pkgutil.iter_modules(sktemporalnoise.__path__) if m.name[0] != "_"]
MODULES = [sktemporalnoise, *(importlib.import_module(f"sktemporalnoise.{m}") for m in PUBLIC)]
EXPORTS = [getattr(module, name) for module in MODULES for name in module.__all__]
CLASSIFIERS = [c for c in EXPORTS if isinstance(c, type) and issubclass(c, SequenceClassifier)]
CLASSIFIERS.remove(WindowedClassifier)  # Its steps are windows. It has tests of its own.
QUICK = {"max_epochs": 3, "n_members": 2, "learning_rate": 0.03, "random_state": 0}

# Only the warnings that three epochs and the checks' random data should give are allowed.
pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning",
    "ignore:.* reached max_epochs=3:sklearn.exceptions.ConvergenceWarning",
    "ignore:.* no better than the class shares",
    "ignore:X is 2-D",
)
X, CLEAN = make_hmm_sequences(24, 12, 4, variance=0.1, persistence=0.7, random_state=0)
X = X.astype(float)
Y = TemporalLabelNoise("linear", rate=0.1, random_state=0).fit_transform(CLEAN)
LENGTHS = np.random.default_rng(0).integers(1, 13, size=24)


@pytest.fixture(params=CLASSIFIERS, ids=lambda c: c.__name__)
def model(request):
    is_meta = request.param is TemporalNoiseClassifier
    model = (
        request.param(make_pipeline(StandardScaler(), LogisticRegression()))
        if is_meta
        else request.param()
    )
    return model.set_params(**{k: v for k, v in QUICK.items() if k in model.get_params()})


def fit_predict_proba(model, X_train=X, y=Y, X_test=X, **params):
    return clone(model).fit(X_train, y, **params).predict_proba(X_test)


def test_all_six_are_discovered():
    assert len(CLASSIFIERS) >= 6


def test_check_estimator(model):
    statuses = [result["status"] for result in check_estimator(model)]
    assert len(statuses) >= 55
    assert set(statuses) == {"passed"}


def test_dense_input(model):
    assert model.fit(X, Y) is model
    assert model.predict(X).shape == (24, 12)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=2), 1, rtol=1e-5)
    assert model.score(X, CLEAN) > 0.9
    assert model.n_features_in_ == 4
    assert isinstance(model.noise_function_, NoiseFunction)
    assert np.asarray(model.noise_function_).shape == (12, 2, 2)
    assert (model.label_posterior(X, Y).argmax(axis=2) == CLEAN).mean() >= (Y == CLEAN).mean()


def test_ragged_and_padded_input_give_the_same_model(model, arrange):
    layouts = ("list", "object", "padded")
    fits = [fit_predict_proba(model, *(arrange(k, LENGTHS, a) for a in (X, Y))) for k in layouts]
    np.testing.assert_array_equal(fits[0], fits[1])
    np.testing.assert_array_equal(fits[0], fits[2])


def test_a_prediction_does_not_depend_on_the_rest_of_the_batch(model, arrange):
    sequences = arrange("list", LENGTHS, X)
    together = model.fit(X, Y).predict_proba(sequences)
    padded = model.predict_proba(arrange("padded", LENGTHS, X))
    for s, sequence in enumerate(sequences):
        np.testing.assert_allclose(model.predict_proba(sequence[None])[0], together[s], atol=1e-5)
        np.testing.assert_allclose(padded[s, : LENGTHS[s]], together[s], atol=1e-5)
        assert np.isnan(padded[s, LENGTHS[s] :]).all()


@pytest.mark.parametrize("names", [["awake", "sleep"], [False, True], [-1, 1]])
def test_label_types(model, names):
    names, expected = np.array(names), clone(model).fit(X, Y).predict(X)
    np.testing.assert_array_equal(model.fit(X, names[Y]).predict(X), names[expected], strict=True)


def test_missing_labels_and_unlabelled_sequences(model):
    missing = np.random.default_rng(0).random(Y.shape) < 0.3
    missing[:3] = True
    expected = fit_predict_proba(model, y=np.where(missing, np.nan, Y))
    assert (expected.argmax(axis=2) == CLEAN).mean() > 0.85
    np.testing.assert_array_equal(
        fit_predict_proba(model, y=np.ma.masked_array(Y, missing)), expected
    )
    y = np.where(missing, 9, Y)
    model.set_params(missing_label=9).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    assert (model.label_posterior(X, y).argmax(axis=2) == CLEAN)[missing].mean() > 0.8


def test_units_and_constant_features_do_not_matter(model):
    wide = np.dstack([X, np.zeros(Y.shape)]).astype(float)
    raw = wide * [1e-6, 1e6, 1, 1, 1] + [0, 0, 1e6, 0, 7]
    np.testing.assert_allclose(
        fit_predict_proba(model, raw, Y, raw), fit_predict_proba(model, wide, Y, wide), atol=0.01
    )


def test_trusted_labels_are_pinned(model):
    trusted = np.broadcast_to(np.arange(24)[:, None] < 4, Y.shape)
    posterior = model.fit(X, Y, trusted=trusted).label_posterior(X, Y, trusted=trusted)
    np.testing.assert_allclose(posterior[:4], np.eye(2)[Y[:4]])


def test_annotators_get_their_own_noise_functions(model):
    rng = np.random.default_rng(0)
    rates = {"careful": 0.02, "average": 0.1, "careless": 0.4}
    y = [pd.DataFrame({k: row ^ (rng.random(12) < r) for k, r in rates.items()}) for row in CLEAN]
    model.fit(X, y)
    assert (np.argmax(model.label_posterior(X, y), axis=2) == CLEAN).mean() > 0.97
    found = [model.noise_functions_[name].flip_rate().mean() for name in rates]
    np.testing.assert_allclose(found, list(rates.values()), atol=0.08)


def test_class_weight_shifts_predictions_and_not_the_noise(model):
    plain = clone(model).fit(X, Y)
    model.set_params(class_weight={0: 1, 1: 50}).fit(X, Y)
    np.testing.assert_array_equal(model.noise_function_, plain.noise_function_)
    assert model.predict_proba(X)[..., 1].mean() > plain.predict_proba(X)[..., 1].mean()


def test_sample_weight_does_not_change_the_noise(model):
    expected = clone(model).fit(X, Y).noise_function_
    model.fit(X, Y, sample_weight=1 + 9 * Y)
    np.testing.assert_allclose(model.noise_function_, expected, atol=1e-6)


def test_the_noise_function_follows_the_given_times(model):
    start = pd.Timestamp("2024-03-30", tz="Europe/Paris")
    times = list(np.array_split(pd.date_range(start, periods=Y.size, freq="37min"), 24))
    noise = model.set_params(period="1D").fit(X, Y, times=times).noise_function_
    np.testing.assert_allclose(noise(start), noise(start + pd.DateOffset(days=7)))
    with pytest.raises(ValueError, match="times= is needed"):
        model.label_posterior(X, Y)


def test_pickle_and_clone(model):
    copy = pickle.loads(pickle.dumps(model.fit(X, Y)))
    np.testing.assert_array_equal(copy.label_posterior(X, Y), model.label_posterior(X, Y))
    with pytest.raises(NotFittedError):
        clone(model).predict(X)


def test_search_over_a_pipeline_in_two_processes(model):
    gappy = X.copy()
    gappy[:, 3, 0] = np.nan
    pipeline = make_pipeline(PerStep(SimpleImputer()), model)
    scoring = {"accuracy": get_scorer("accuracy"), "fit": noisy_log_likelihood_scorer}
    grid = {"perstep__transformer__strategy": ["mean", "median"]}
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="fit", cv=KFold(2), n_jobs=2)
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(gappy, Y, times=np.tile(np.arange(12) / 2, (24, 1)))
    assert np.isfinite(search.cv_results_["mean_test_fit"]).all()
    assert search.cv_results_["mean_test_accuracy"].min() > 0.7
    assert search.best_estimator_[-1].noise_function_.times[-1] == 5.5


def test_a_search_with_a_stock_scorer_stops(model):
    with pytest.raises(ValueError, match="get_scorer"):
        GridSearchCV(model, {"random_state": [0, 1]}, scoring="accuracy", cv=2).fit(X, Y)


def test_equal_seeds_give_equal_results_also_in_threads(model):
    expected = fit_predict_proba(model)
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(fit_predict_proba, [model] * 3):
            np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("seed", [0, None])
def test_global_state_and_inputs_are_untouched(model, seed):
    def get_state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        torch_state = torch.get_rng_state().numpy(), torch.get_num_threads()
        return pickle.dumps((random.getstate(), numpy_state, torch_state, X, Y))

    before = get_state()
    model.set_params(random_state=seed).fit(X, Y).label_posterior(X, Y)
    assert get_state() == before


def test_keyboard_interrupt_propagates(model):
    def raise_interrupt(frame, event, argument):
        if event == "call" and frame.f_code.co_name in ("train_step", "run_forward_backward"):
            raise KeyboardInterrupt

    sys.setprofile(raise_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y)
    finally:
        sys.setprofile(None)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_only_nn_imports_torch():
    imports = ", ".join(f"sktemporalnoise.{name}" for name in PUBLIC if name != "nn")
    optional = "{'torch', 'matplotlib', 'pywt'}"
    code = f"import sys, {imports}; print(sorted({optional} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
