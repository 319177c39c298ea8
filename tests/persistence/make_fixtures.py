"""Save a small model of each kind in the current format, with its inputs and outputs.

Run ``python tests/persistence/make_fixtures.py`` once for each new format. Never rewrite the files
of a released format: they represent those that users have. To write only some entries of `MODELS`,
pass their names.
"""

import sys
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

import sktemporalnoise as stn
from sktemporalnoise import metrics, noise, reinforcement
from sktemporalnoise._persistence._schemas import FORMAT_VERSION
from sktemporalnoise.compose import LongFormatClassifier, WindowedClassifier
from sktemporalnoise.feature_selection import NoiseTolerantMISelector
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.lvq import NoiseTolerantRSLVQ
from sktemporalnoise.nonuniform import NonUniformNoiseClassifier
from sktemporalnoise.preprocessing import PerStep, WaveletFeatures, WindowFeatures

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
SMALL_NETWORK = {
    "hidden_size": 3,
    "encoder_size": 4,
    "max_epochs": 2,
    "n_members": 1,
    "random_state": 0,
}
HMM = NoiseTolerantHMM(random_state=0)
KNOWN_NOISE = stn.NoiseFunction([np.eye(2), [[0.8, 0.2], [0.3, 0.7]]], times=[0, 11])

# Each estimator or function, and the kind of input that it takes.
MODELS = {
    "tenor": (stn.TenorClassifier(**SMALL_NETWORK, period=timedelta(days=1)), "timed"),
    "volmin": (
        stn.VolMinTimeClassifier(**SMALL_NETWORK, n_layers=2, bidirectional=True),
        "sequences",
    ),
    "anchor": (
        stn.AnchorTimeClassifier(**SMALL_NETWORK).set_params(
            n_members=2, encoder_size=0, standardize=False
        ),
        "sequences",
    ),
    "gru": (
        stn.GRUClassifier(**SMALL_NETWORK, noise_function=KNOWN_NOISE, device=torch.device("cpu")),
        "sequences",
    ),
    "hmm": (clone(HMM).set_params(noise_model="smooth", n_components=2), "timed"),
    "meta": (stn.TemporalNoiseClassifier(LogisticRegression(), random_state=0), "annotators"),
    "annotator_audit": (partial(stn.audit_labels, cv=2, random_state=0), "annotators"),
    "temporal_noise": (noise.TemporalLabelNoise("linear", random_state=0), "labels"),
    "boundary_noise": (noise.NonUniformLabelNoise(random_state=0), "rows"),
    "quadrant_noise": (noise.NonUniformLabelNoise("quadrant", random_state=0), "rows"),
    "shifted_boundaries": (noise.BoundaryLabelNoise(random_state=0), "labels"),
    "windowed": (WindowedClassifier(HMM, WindowFeatures(4)), "sequences"),
    "noisy_training": (
        noise.NoisyTrainingClassifier(HMM, noise.TemporalLabelNoise(rate=0.1, random_state=0)),
        "sequences",
    ),
    "rslvq": (NoiseTolerantRSLVQ(n_passes=2, random_state=0), "rows"),
    "selector": (NoiseTolerantMISelector(n_features_to_select=2, random_state=0), "rows"),
    "pipeline": (
        make_pipeline(
            PerStep(SelectKBest(partial(mutual_info_classif, random_state=0), k=2)),
            PerStep(SplineTransformer(n_knots=2, degree=1, include_bias=False)),
            HMM,
        ),
        "sequences",
    ),
    "boundary": (NonUniformNoiseClassifier(n_folds=2, tol=0.1), "rows"),
    "quadrant": (NonUniformNoiseClassifier(noise_model="quadrant", n_folds=2, tol=0.1), "rows"),
    "reinforced": (reinforcement.ReinforcedEstimator(Ridge()), "regression"),
    "weighted": (
        reinforcement.ReinforcedEstimator(LogisticRegression(class_weight={False: 1, True: 2})),
        "binary",
    ),
    "linear": (reinforcement.ReinforcedLinearRegression(), "regression"),
    "logistic": (reinforcement.ReinforcedLogisticRegression(), "rows"),
    "lssvr": (reinforcement.ReinforcedLSSVR(C=1.0, gamma=0.5), "regression"),
    "pca": (reinforcement.ReinforcedPCA(n_components=2), "regression"),
    "wavelets": (WaveletFeatures(wavelet="haar", n_scales=2), "sequences"),
    "long_format": (
        LongFormatClassifier(
            make_pipeline(
                PerStep(
                    make_column_transformer(
                        (SimpleImputer(), pd.Index(["a", "b"])), remainder=StandardScaler()
                    )
                ),
                clone(HMM).set_params(missing_label=pd.NA),
            ),
            sequence="subject",
            time="when",
            max_gap=pd.Timedelta("3h"),
        ),
        "table",
    ),
    "search": (
        RandomizedSearchCV(
            HMM,
            {"min_variance": loguniform(1e-4, 1e-2), "max_iter": range(200, 300)},
            n_iter=1,
            scoring={
                "f1": metrics.get_scorer("f1_macro"),
                "fit": metrics.noisy_log_likelihood_scorer,
            },
            refit="fit",
            cv=KFold(2),
            random_state=0,
        ),
        "sequences",
    ),
    "audit": (partial(stn.audit_labels, estimator=HMM, cv=2, random_state=0), "timed"),
    "table_audit": (
        partial(
            stn.audit_labels,
            estimator=LongFormatClassifier(HMM, sequence="subject", time="when"),
            cv=2,
            random_state=0,
        ),
        "zoned table",
    ),
}


def make_data():
    rng = np.random.default_rng(0)
    true = rng.integers(2, size=(8, 3)).repeat(4, axis=1)
    X = (rng.normal(size=(8, 12, 3)) + 2 * true[..., None]).round(2)
    y = np.array(["rest", "walk"])[true ^ (rng.random(true.shape) < 0.15)]
    times = np.datetime64("2020-01-01T00") + np.arange(true.size).reshape(true.shape)
    return {"X": X, "y": y, "times": times}


def arrange_inputs(data, kind):
    """Return X, y and the keywords of `fit`."""
    X, y, times = data["X"], data["y"], data["times"]
    rows = X.reshape(y.size, -1)
    table = pd.DataFrame(rows, columns=list("abc"))
    table = table.assign(subject=np.indices(y.shape)[0].ravel(), when=times.ravel())
    zoned_table = table.assign(when=table["when"].dt.tz_localize("Europe/Paris"))
    return {
        "zoned table": (zoned_table, y.ravel(), {}),
        "sequences": (X, y, {}),
        "annotators": (X, np.dstack([y, np.roll(y, 1, axis=1)]), {}),
        "timed": (X, y, {"times": times}),
        "labels": (y, None, {}),
        "rows": (rows, y.ravel(), {}),
        "binary": (rows, y.ravel() == "walk", {}),
        "regression": (rows, rows[:, 0] + (y.ravel() == "walk"), {}),
        "table": (table, y.ravel(), {}),
    }[kind]


def fit_model(name, data):
    model, kind = MODELS[name]
    X, y, keywords = arrange_inputs(data, kind)
    return (model if callable(model) else clone(model).fit)(X, y, **keywords)


def compute_outputs(model, data, kind):
    """Return the model's deterministic outputs for the data."""
    X, y, keywords = arrange_inputs(data, kind)
    calls = {
        "predict": lambda method: method(X),
        "predict_proba": lambda method: method(X),
        "label_posterior": lambda method: method(X, y, **keywords),
        "flip_probability": lambda method: method(X, y),
        "to_frame": lambda method: method("runs").to_csv(),
        **dict.fromkeys(["noise_function_", "labels", "proba", "doubt"], np.asarray),
    }
    if kind != "labels":
        calls["transform"] = lambda method: method(X)
    if isinstance(model, noise.BoundaryLabelNoise):  # It has no other output.
        calls["classes_"] = np.asarray
    outputs = {
        name: call(getattr(model, name)) for name, call in calls.items() if hasattr(model, name)
    }
    return {name: np.array(np.asarray(value).tolist()) for name, value in outputs.items()}


def write_fixtures(names):
    directory, data = FIXTURE_DIRECTORY / f"v{FORMAT_VERSION}", make_data()
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        model, kind = fit_model(name, data), MODELS[name][1]
        stn.save(model, directory / f"{name}.model")
        outputs = compute_outputs(model, data, kind)
        np.savez_compressed(directory / f"{name}.npz", kind=kind, **data, **outputs)


if __name__ == "__main__":
    write_fixtures(sys.argv[1:] or MODELS)
