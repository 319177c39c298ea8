"""Migrate the state of scikit-learn's objects from version 1.9 to 1.10.

`tests/persistence/make_sklearn_fixtures.py` compares every estimator across the two versions.
"""

import inspect
import sys
from collections.abc import Callable
from functools import cache
from numbers import Integral

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
lazy from sklearn.linear_model import LogisticRegression

from ._adapters import CalibrationInput, ReciprocalDistribution
from ._migrations import State
lazy from .._utils._private import NODE_DTYPE

_SOURCE_VERSION, _TARGET_VERSION = "1.9.", "1.10."
_DEPRECATED = "deprecated"  # scikit-learn's default for a deprecated parameter.
_L1_RATIOS = {"l1": 1.0, "l2": 0.0, None: 0.0}  # The equivalent of each removed `penalty`.
_LEAF_SPLIT_KIND = -1  # In a tree's nodes. A numeric split is 0.

# The replacement of each removed class, as (module, name).
_SGD_MODULE = "sklearn.linear_model._stochastic_gradient"
REPLACED_CLASSES = {
    "PassiveAggressiveClassifier": (_SGD_MODULE, "SGDClassifier"),
    "PassiveAggressiveRegressor": (_SGD_MODULE, "SGDRegressor"),
}


@cache
def get_parameter_defaults(cls: type) -> State:
    """Return the default of each constructor parameter of an estimator class."""
    if not issubclass(cls, BaseEstimator):
        return {}
    parameters = inspect.signature(cls).parameters.values()
    return {item.name: item.default for item in parameters if item.default is not item.empty}


def is_fitted_state(state: State) -> bool:
    """Return whether an estimator's state has a fitted attribute."""
    return any(key.endswith("_") for key in state)


def migrate_sklearn_state(module: str, name: str, saved_name: str, state: State) -> object:
    """Return the state that gives the installed class the behaviour that was saved.

    `module` and `name` identify the class, which skops has checked against the allow-list and
    imported, and `saved_name` is its name in the file. For a "Tree", `state` may instead be the
    constructor's arguments.
    """
    if name == "Tree":
        return _migrate_tree(state)
    if not isinstance(state, dict):
        return state
    if name == "MetadataRequest":
        return {"_composite_requests": {}} | state
    if name == "MethodMetadataRequest":
        return {"_auto_requests": set(), "_explicit_requests": set(state["_requests"])} | state
    # A file can contain this record too, so `module` must never be imported here.
    cls = vars(sys.modules[module])[name]
    if state.get("_sklearn_version", "").startswith(_SOURCE_VERSION):
        for class_name in {saved_name, *(base.__name__ for base in cls.__mro__)}:
            if class_name in _ESTIMATOR_MIGRATIONS:
                _ESTIMATOR_MIGRATIONS[class_name](state)
        # scikit-learn warns about any other pair of versions, which has not been compared.
        if sklearn.__version__.startswith(_TARGET_VERSION):
            state["_sklearn_version"] = sklearn.__version__
    # Unless a migration above sets it, the default of a new parameter keeps the old behaviour.
    return get_parameter_defaults(cls) | state


def _migrate_tree(state: State | tuple[int, np.ndarray, int, *tuple[np.ndarray, ...]]) -> object:
    """Mark every feature and every split as numeric."""
    if isinstance(state, tuple):
        n_features, n_classes, n_outputs, *n_categories = state
        n_categories = n_categories or [np.full(n_features, -1, dtype=np.intp)]
        return n_features, n_classes, n_outputs, *n_categories
    saved = state["nodes"]
    if "split_kind" in saved.dtype.names:
        return state
    nodes = np.zeros(len(saved), NODE_DTYPE)
    for field in saved.dtype.names:
        nodes[field] = saved[field]
    nodes["split_kind"][saved["left_child"] < 0] = _LEAF_SPLIT_KIND
    return state | {"nodes": nodes}


def _add_categorical_attributes(state: State) -> None:
    if is_fitted_state(state):
        names = ["is_categorical_", "_categorical_encoder", "_categorical_counts", "_preprocessor"]
        state.update(dict.fromkeys(names))


def _add_fitted_solver(state: State) -> None:
    if is_fitted_state(state):
        state["solver_"] = state["solver"]


def _migrate_logistic_regression(state: State) -> None:
    """Express `C` and `penalty` as `alpha` and `l1_ratio`, also in LogisticRegressionCV."""
    _add_fitted_solver(state)
    penalty = state.pop("penalty")
    if not state["dual"]:
        state["dual"] = _DEPRECATED
    if state["solver"] != "liblinear" or state["intercept_scaling"] == 1:
        state["intercept_scaling"] = _DEPRECATED
    if "C" in state:
        del state["n_jobs"]
        state["alpha"], state["C"] = 0.0 if penalty is None else 1 / state["C"], _DEPRECATED
        state["l1_ratio"] = _L1_RATIOS.get(penalty, state["l1_ratio"] or 0.0)
        return
    Cs = state["Cs"]
    state["alphas"] = Cs if isinstance(Cs, Integral) else 1 / np.asarray(Cs, dtype=float)
    state["Cs"] = state["use_legacy_attributes"] = _DEPRECATED
    if penalty in _L1_RATIOS or isinstance(state["l1_ratios"], str | None):
        state["l1_ratios"] = (_L1_RATIOS.get(penalty, 0.0),)
    if state["scoring"] == "warn":
        state["scoring"] = "accuracy"
    if is_fitted_state(state):
        state["_C_"], state["_Cs_"] = state.pop("C_"), state.pop("Cs_")
        state["alpha_"], state["alphas_"] = 1 / state["_C_"], 1 / np.asarray(state["_Cs_"])


def _migrate_search(state: State) -> None:
    """Make a search over LogisticRegression's `C` a search over `alpha`."""
    key = "param_grid" if "param_grid" in state else "param_distributions"

    def is_logistic(prefix: str, grid: State) -> bool:
        estimators = state["estimator"].get_params() | {"": state["estimator"]}
        candidates = grid.get(prefix, [estimators.get(prefix)])
        return all(isinstance(candidate, LogisticRegression) for candidate in candidates)

    def migrate_grid(grid: State) -> State:
        migrated = {}
        for name, values in grid.items():
            prefix, _, parameter = name.rpartition("__")
            if parameter == "C" and is_logistic(prefix, grid):
                name, is_random = name.removesuffix("C") + "alpha", hasattr(values, "rvs")
                values = ReciprocalDistribution(values) if is_random else [1 / C for C in values]
            migrated[name] = values
        return migrated

    grids = state[key]
    state[key] = migrate_grid(grids) if isinstance(grids, dict) else list(map(migrate_grid, grids))


def _migrate_halving_search(state: State) -> None:
    if is_fitted_state(state):
        state["all_cv_results_"] = dict(state["cv_results_"])
        del state["all_cv_results_"]["rank_test_score"]


def _migrate_calibrated_classifier(state: State) -> None:
    for member in state.get("calibrated_classifiers_", []):
        if hasattr(member.estimator, "predict_proba"):
            member.estimator = CalibrationInput(member.estimator, member.method)


def _migrate_passive_aggressive(state: State) -> None:
    is_squared = state["loss"].startswith("squared_")
    state["learning_rate"] = "pa2" if is_squared else "pa1"
    state["loss"] = state["loss"].removeprefix("squared_")
    state["eta0"] = state.pop("C")


def _migrate_spline_transformer(state: State) -> None:
    if is_fitted_state(state):
        splines = state["bsplines_"]
        state["_unique_knot_mask"] = np.array([np.ptp(spline.t) == 0 for spline in splines])
        if state["extrapolation"] == "periodic":
            for spline in splines:
                spline.extrapolate = "periodic"


def _migrate_mds(state: State) -> None:
    if isinstance(state["metric"], bool):
        state["metric_mds"], state["metric"] = state["metric"], "euclidean"
    if (dissimilarity := state.pop("dissimilarity")) != _DEPRECATED:
        state["metric"] = dissimilarity
    if state["init"] == "warn":
        state["init"] = "random"


def _migrate_hdbscan(state: State) -> None:
    if state["copy"] == "warn":
        state["copy"] = False


def _migrate_bin_mapper(state: State) -> None:
    state["max_n_threads"] = state.pop("n_threads")


# By the name of the class or of one of its bases. Each function modifies the state in place.
_ESTIMATOR_MIGRATIONS: dict[str, Callable[[State], None]] = {
    "BaseDecisionTree": _add_categorical_attributes,
    "BaseForest": _add_categorical_attributes,
    "BaseSearchCV": _migrate_search,
    "BaseSuccessiveHalving": _migrate_halving_search,
    "CalibratedClassifierCV": _migrate_calibrated_classifier,
    "HDBSCAN": _migrate_hdbscan,
    "LogisticRegression": _migrate_logistic_regression,
    "MDS": _migrate_mds,
    "PassiveAggressiveClassifier": _migrate_passive_aggressive,
    "PassiveAggressiveRegressor": _migrate_passive_aggressive,
    "SplineTransformer": _migrate_spline_transformer,
    "_BinMapper": _migrate_bin_mapper,
    "_GeneralizedLinearRegressor": _add_fitted_solver,
}
