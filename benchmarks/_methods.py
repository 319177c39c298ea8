"""The methods, and one run of one of them. This is all the code that a worker needs."""

import time
from importlib.metadata import version

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
lazy from cleanlab.filter import find_label_issues

from sktemporalnoise import (
    AnchorTimeClassifier,
    GRUClassifier,
    TemporalLabelNoise,
    TemporalNoiseClassifier,
    TenorClassifier,
    VolMinTimeClassifier,
)
from sktemporalnoise.metrics import noise_function_mae

CLEANLAB, CLEAN, TREES = "cleanlab", "Clean labels", "Corrected trees"
# The loss of each method that is given the noise, and whether it gets only the average over time.
CORRECTIONS = {
    "Forward, true Q": ("forward", False),
    "Forward, averaged Q": ("forward", True),
    "Backward, true Q": ("backward", False),
    "Backward, averaged Q": ("backward", True),
}
_CLASSIFIERS = {
    "Uncorrected": (GRUClassifier, {}),
    "Anchor": (AnchorTimeClassifier, {"temporal": False}),
    "VolMinNet": (VolMinTimeClassifier, {"temporal": False}),
    "AnchorTime": (AnchorTimeClassifier, {}),
    "VolMinTime": (VolMinTimeClassifier, {}),
    "TENOR": (TenorClassifier, {}),
    CLEAN: (GRUClassifier, {}),
    **{name: (GRUClassifier, {"correction": loss}) for name, (loss, _) in CORRECTIONS.items()},
}

_PAPER_TRAINING = {
    "hidden_size": 32,
    "encoder_size": 0,
    "n_members": 1,
    "standardize": False,
    "window_size": 2**20,  # No window is cut.
    "random_crops": False,
    "learning_rate": 0.01,
    "weight_decay": 0,
    "average_weights": False,
    "early_stopping": False,
    "max_epochs": 150,
}
_PAPER_METHODS = {
    GRUClassifier: {},
    AnchorTimeClassifier: {
        "n_bins": None,
        "quantile": 0.97,
        "warmup_epochs": 25,
        "recalibrate": False,
    },
    VolMinTimeClassifier: {
        "n_bins": None,
        "volume": "logdet",
        "volume_weight": 1e-4,
        "noise_learning_rate": 0.01,
    },
    TenorClassifier: {
        "noise_model": "mlp",
        "volume": "frobenius",
        "volume_weight": 1,
        "noise_learning_rate": 0.01,
        "refine": False,
    },
}


class Cleanlab:
    """Drop the steps that cleanlab flags on out-of-fold boosted trees, and fit the trees again."""

    def __init__(self, random_state):
        self.random_state = random_state

    def fit(self, X, y):
        labelled = ~np.isnan(y)
        steps, window = X[labelled], np.nonzero(labelled)[0]
        self.classes_, labels = np.unique(y[labelled], return_inverse=True)
        trees = HistGradientBoostingClassifier(random_state=self.random_state)
        folds = GroupKFold(5)
        proba = cross_val_predict(
            trees, steps, labels, groups=window, cv=folds, method="predict_proba"
        )
        kept = ~find_label_issues(labels, proba, n_jobs=1)
        self.trees_ = trees.fit(steps[kept], labels[kept])
        return self

    def predict(self, X):
        return self.classes_[self.trees_.predict(X.reshape(-1, X.shape[2]))].reshape(X.shape[:2])

    def score(self, X, y):
        return np.mean((self.predict(X) == y)[~np.isnan(y)])


def describe_model(method, settings, data, overrides):
    """Return everything that determines a method's result, default parameters included."""
    if method == CLEANLAB:
        return {"method": method, "version": version("cleanlab")}
    if method == TREES:
        return {"method": method, "version": version("sktemporalnoise")}
    classifier, parameters = _CLASSIFIERS[method]
    if settings == "paper":
        paper = _PAPER_TRAINING | _PAPER_METHODS[classifier] | {"batch_size": data.batch_size}
        # The paper sums the loss over the steps, and the estimators average it.
        if classifier is TenorClassifier:
            paper["penalty"] = data.n_steps
        elif classifier is VolMinTimeClassifier:
            paper["volume_weight"] /= data.n_steps
        parameters = parameters | paper
    parameters = classifier(**parameters).set_params(**overrides).get_params()
    return {"method": method, "version": version("sktemporalnoise"), "parameters": parameters}


def evaluate_run(run, X, y, X_test, y_test):
    """Corrupt the training labels, fit, and return the run with its scores on the clean test."""
    method, seed = run["method"], run["seed"]
    if run["noise"] is not None:
        noise = _make_noise(y, seed, **run["noise"])
        y, truth = noise.fit_transform(y), noise.noise_function_
    if method == CLEANLAB:
        model = Cleanlab(seed)
    elif method == TREES:
        model = TemporalNoiseClassifier(HistGradientBoostingClassifier(), random_state=seed)
    else:
        model = _CLASSIFIERS[method][0](**run["parameters"] | {"random_state": seed})
    if method in CORRECTIONS:
        averaged = CORRECTIONS[method][1]
        model.set_params(noise_function=np.asarray(truth).mean(axis=0) if averaged else truth)
    start = time.perf_counter()
    model.fit(X, y)
    scores = {"seconds": time.perf_counter() - start, "accuracy": 100 * model.score(X_test, y_test)}
    if not isinstance(model, Cleanlab | GRUClassifier):
        scores["mae"] = noise_function_mae(truth, model.noise_function_, times=truth.times)
    return run, scores


def _make_noise(y, seed, pattern, rate, burst):
    """A pair of rates is interpolated linearly from the first class to the last."""
    if np.ndim(rate):
        rate = np.linspace(*rate, len(np.unique(y[~np.isnan(y)])))
    return TemporalLabelNoise(pattern, rate=rate, burst=burst, random_state=seed)
