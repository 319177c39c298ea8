"""Save scikit-learn's estimators under scikit-learn 1.9, with their outputs.

Run it in an environment with scikit-learn 1.9 and sktemporalnoise 0.1.0::

    python tests/persistence/make_sklearn_fixtures.py [DIRECTORY]

Without an argument it writes the committed fixtures: one for each migration in `_sklearn.py`. With
a directory it also writes every other estimator. To test those under the current scikit-learn::

    SKTEMPORALNOISE_SKLEARN_FIXTURES=DIRECTORY pytest tests/persistence/test_sklearn.py
"""

import sys
from pathlib import Path

import numpy as np
import sklearn
from scipy import sparse, stats
from sklearn import ensemble, feature_selection, linear_model, metrics, model_selection, tree
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import HDBSCAN
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.manifold import MDS
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sklearn.utils import all_estimators

from sktemporalnoise import save

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "sklearn_1_9"
METHODS = ["predict", "predict_proba", "decision_function", "transform", "score_samples"]
ATTRIBUTES = ["embedding_", "labels_", "covariance_", "feature_importances_", "row_labels_"]


def make_inputs():
    """Return the arguments of `fit` for each kind of estimator."""
    rng = np.random.RandomState(0)
    y = np.arange(40) % 2 + 1
    X = rng.uniform(size=(40, 4)) + y[:, None] / 3
    words = np.array(["rest", "walk", "run", "sit"])[(X * 2).astype(int)]
    return {
        "rows": (X, y),
        "multioutput": (X, np.column_stack([y, y[::-1]]) - 1),
        "vector": (X[:, 0], y),
        "kernel": (X @ X.T, y),
        "labels": (y,),
        "label sets": (words.tolist(),),
        "text": ([" ".join(row) for row in words],),
        "mappings": ([dict.fromkeys(row, 1.0) for row in words.tolist()],),
        "images": (X.reshape(2, 10, 8),),
        "multiclass": (X, y + (X[:, 0] > 1.1)),
        "constant": (np.column_stack([X[:, 0], np.ones(40)]), y),
    }


def fit_clone(estimator, inputs):
    needs_groups = "Group" in type(getattr(estimator, "cv", None)).__name__
    return clone(estimator).fit(*inputs, **{"groups": np.arange(40) // 8} if needs_groups else {})


def compute_outputs(estimator, inputs):
    """Return the results of the estimator's methods and its main attributes, as arrays."""
    outputs = {name: getattr(estimator, name, None) for name in ATTRIBUTES}
    X = inputs[0]
    if isinstance(estimator, SplineTransformer):
        X = X * 2  # To extrapolate.
    outputs |= {name: getattr(estimator, name)(X) for name in METHODS if hasattr(estimator, name)}
    if isinstance(estimator, model_selection.GridSearchCV):
        outputs["score"] = estimator.score(*inputs)
    return {
        name: np.asarray(value.toarray() if sparse.issparse(value) else value)
        for name, value in outputs.items()
        if value is not None
    }


def create_migrated_estimators():
    """Return the estimators that need a migration. Only scikit-learn 1.9 can construct them."""
    logistic, logistic_cv = linear_model.LogisticRegression, linear_model.LogisticRegressionCV
    with sklearn.config_context(enable_metadata_routing=True):
        routed = StandardScaler().set_fit_request(sample_weight="weight")
    return {
        "tree": tree.DecisionTreeClassifier(max_depth=2),
        "forest": ensemble.RandomForestClassifier(2, max_depth=2),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=2, max_depth=2),
        "histogram_boosting": ensemble.HistGradientBoostingClassifier(max_iter=2),
        "logistic": logistic(C=0.1, n_jobs=1),
        "logistic_unpenalized": logistic(penalty=None),
        "logistic_l1": logistic(penalty="l1", solver="saga", C=2, max_iter=5000),
        "logistic_cv": logistic_cv(Cs=[0.1, 3], cv=2),
        "logistic_grid": model_selection.GridSearchCV(
            make_pipeline(StandardScaler(), logistic(C=5)),
            {"logisticregression__C": [0.1, 4]},
            cv=2,
        ),
        "halving": model_selection.HalvingGridSearchCV(logistic(), {"C": [0.01, 1, 9]}, cv=2),
        "passive_aggressive": linear_model.PassiveAggressiveClassifier(C=0.3, loss="squared_hinge"),
        "passive_aggressive_regressor": linear_model.PassiveAggressiveRegressor(C=0.3),
        "logistic_random": model_selection.RandomizedSearchCV(
            logistic(), {"C": stats.loguniform(0.1, 10)}, n_iter=2, cv=2
        ),
        "calibrated_isotonic": CalibratedClassifierCV(logistic(), method="isotonic", cv=2),
        "calibrated_sigmoid": CalibratedClassifierCV(GaussianNB(), cv=2),
        "calibrated_temperature": CalibratedClassifierCV(GaussianNB(), method="temperature", cv=2),
        "poisson": linear_model.PoissonRegressor(),
        "gaussian_process": GaussianProcessRegressor(kernels.RBF(), optimizer=None, alpha=0.1),
        "spline_periodic": SplineTransformer(3, 1, extrapolation="periodic"),
        "spline_constant": SplineTransformer(3, 1),
        "mds": MDS(metric=False, dissimilarity="euclidean", max_iter=3),
        "hdbscan": HDBSCAN(),
        "routed": routed,
    }


def create_other_estimators():
    """Return every estimator, and a use of every splitter, scorer, kernel and feature score."""
    classifier, regressor = linear_model.LogisticRegression(), linear_model.Ridge()
    estimators = {}
    for name, cls in all_estimators():
        is_regressor = "Regress" in name or name == "IterativeImputer"
        inner = regressor if is_regressor else classifier
        if name == "FrozenEstimator":
            inner = clone(inner).fit(*make_inputs()["rows"])
        candidates = {
            "estimator": inner,
            "estimators": [("inner", inner)],
            "steps": [("inner", inner)],
            "transformer_list": [("inner", StandardScaler())],
            "transformers": [("inner", StandardScaler(), [0, 1])],
            "param_grid": {"C": [1, 2]},
            "param_distributions": {"C": stats.loguniform(0.1, 10)},
            "dictionary": np.eye(4),
            "n_estimators": 3,
            "n_components": 2,
            "n_clusters": 2,
            "n_best": 2,
            "n_features": 8,
            "patch_size": (2, 2),
            "perplexity": 5,
        }
        if name.startswith(("AdaBoost", "RANSAC")):
            del candidates["estimator"]
        if name.startswith("Halving"):
            candidates |= {"cv": 2, "min_resources": 12}
        if name == "LinearDiscriminantAnalysis":
            del candidates["n_components"]
        if name.startswith("Spectral"):
            candidates["n_components"] = 3
        parameters = cls._get_param_names()
        estimators[name] = cls(**{key: candidates[key] for key in candidates if key in parameters})
        if is_classifier(estimators[name]) and "Threshold" not in name and "Frozen" not in name:
            estimators[f"{name}_multiclass"] = clone(estimators[name])
    for method in ["sigmoid", "isotonic", "temperature"]:
        for inner in [classifier, GaussianNB(), linear_model.RidgeClassifier()]:
            for kind in ["rows", "multiclass"]:
                name = f"calibrated_{method}_{type(inner).__name__}_{kind}"
                estimators[name] = CalibratedClassifierCV(inner, method=method, cv=2)

    def create_search(estimator=classifier, **parameters):
        return model_selection.GridSearchCV(estimator, {"fit_intercept": [True]}, **parameters)

    for name in metrics.get_scorer_names():
        if not name.endswith("_samples"):  # These need multilabel targets.
            estimators[f"scorer_{name}"] = create_search(scoring=metrics.get_scorer(name), cv=2)
    required = {"LeavePOut": [1], "LeavePGroupsOut": [1], "PredefinedSplit": [np.arange(40) // 20]}
    for name, cls in vars(model_selection).items():
        if hasattr(cls, "get_n_splits") and not name.startswith("Base"):
            splitter = cls(*required.get(name, []))
            estimators[f"splitter_{name}"] = create_search(regressor, cv=splitter)
    for name in [
        "RBF",
        "Matern",
        "RationalQuadratic",
        "ExpSineSquared",
        "DotProduct",
        "PairwiseKernel",
    ]:
        kernel = getattr(kernels, name)() ** 2 * kernels.ConstantKernel() + kernels.WhiteKernel(9)
        estimators[f"kernel_{name}"] = GaussianProcessRegressor(kernel, optimizer=None)
    for name in ["chi2", "f_regression", "r_regression", "mutual_info_regression"]:
        estimators[name] = feature_selection.SelectKBest(getattr(feature_selection, name), k=4)
    # The helper classes on the allow-list that no default configuration stores.
    return estimators | {
        "ball_tree": KNeighborsClassifier(algorithm="ball_tree", metric="manhattan"),
        "momentum": MLPClassifier(3, solver="sgd"),
        "tweedie": linear_model.TweedieRegressor(power=1.5),
        "quantile_boosting": ensemble.GradientBoostingRegressor(loss="quantile", n_estimators=2),
        "multimetric": create_search(scoring=["f1", "accuracy"], refit="f1"),
        "balanced": linear_model.LogisticRegression(C=3, class_weight="balanced"),
    }


def write_fixtures(estimators, directory):
    """Fit and save each estimator, on the input that its name ends in, or the first valid."""
    directory.mkdir(parents=True, exist_ok=True)
    inputs, arrays = make_inputs(), {}
    for name, estimator in estimators.items():
        seeds = [key for key in estimator.get_params() if key.endswith("random_state")]
        if type(estimator).__name__ != "FrozenEstimator":
            estimator.set_params(**dict.fromkeys(seeds, 0))
        errors = []
        for kind in [suffix] if (suffix := name.rpartition("_")[2]) in inputs else inputs:
            try:
                fitted = fit_clone(estimator, inputs[kind])
                outputs = compute_outputs(fitted, inputs[kind])
                save(fitted, directory / f"{name}.model")
            except Exception as error:
                errors.append(error)
            else:
                arrays |= {f"{name}/{key}": outputs[key] for key in outputs}
                arrays[f"{name}/kind"] = kind
                break
        else:
            print(f"Not saved: {name}: {errors[0]!r}")
    np.savez_compressed(directory / "outputs.npz", **arrays)


if __name__ == "__main__":
    if sys.argv[1:]:
        write_fixtures(create_migrated_estimators() | create_other_estimators(), Path(sys.argv[1]))
    else:
        write_fixtures(create_migrated_estimators(), FIXTURE_DIRECTORY)
