"""Inspect, configure and fit the estimator inside Pipelines, searches and other wrappers."""

from collections.abc import Callable, Iterator

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ._typing import Table


def iter_nested_estimators(fitted: BaseEstimator) -> Iterator[BaseEstimator]:
    """Yield a fitted estimator, then each one inside it, down to the one that predicts."""
    yield fitted
    if isinstance(fitted, Pipeline):
        yield from iter_nested_estimators(fitted[-1])
    elif isinstance(fitted, FrozenEstimator):
        yield from iter_nested_estimators(fitted.estimator)
    elif hasattr(fitted, "best_estimator_"):
        yield from iter_nested_estimators(fitted.best_estimator_)
    elif hasattr(fitted, "noise_") and hasattr(fitted, "estimator_"):
        yield from iter_nested_estimators(fitted.estimator_)


def get_final_estimator(fitted: BaseEstimator) -> BaseEstimator:
    """Return the innermost estimator of a fitted one, which is the one that predicts."""
    return list(iter_nested_estimators(fitted))[-1]


def unwrap_estimator(fitted: BaseEstimator, X: Table) -> tuple[BaseEstimator, Table]:
    """Return the fitted estimator that predicts in the end, and X as it reaches that estimator."""
    for layer in iter_nested_estimators(fitted):
        for _, step in layer.steps[:-1] if isinstance(layer, Pipeline) else []:
            X = X if step in (None, "passthrough") else step.transform(X)
    return layer, X


def get_final_step(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """Return the prefix that takes a parameter of `fit` to the last step, and that step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        prefix, last = get_final_step(last)
        return f"{name}__{prefix}", last
    if all(hasattr(estimator, name) for name in ("estimator", "refit", "cv")):  # a search
        return get_final_step(estimator.estimator)
    return "", estimator


def route_fit_params(estimator: BaseEstimator, **metadata: object) -> dict[str, object]:
    """Name `times`, `trusted` and the like so that `estimator.fit` hands them to its last step.

    Those that are None are left out.
    """
    prefix = "" if get_config()["enable_metadata_routing"] else get_final_step(estimator)[0]
    return {prefix + name: value for name, value in metadata.items() if value is not None}


def fit_weighted(
    estimator: BaseEstimator, X: np.ndarray, y: np.ndarray | None, weights: np.ndarray
) -> BaseEstimator:
    """Return a clone of `estimator` fitted with a weight for each row."""
    prefix, last = get_final_step(estimator)
    if not has_fit_parameter(last, "sample_weight"):
        raise ValueError(
            f"The estimator must take sample_weight in fit, and {type(last).__name__} doesn't."
        )
    with config_context(enable_metadata_routing=False):  # No step has to request the weights.
        return clone(estimator).fit(X, y, **{f"{prefix}sample_weight": weights})


def find_nested_params(estimator: BaseEstimator, name: str) -> dict[str, object]:
    """Return the entries of `get_params` for the parameter `name`, at any depth."""
    params = estimator.get_params()
    return {key: value for key, value in params.items() if key.rpartition("__")[2] == name}


def get_nested_param(estimator: BaseEstimator | None, name: str) -> object:
    """Return the innermost value of a parameter that is set anywhere in an estimator, or None."""
    layers = () if estimator is None else iter_nested_estimators(estimator)
    values = [value for layer in layers for value in find_nested_params(layer, name).values()]
    return next((value for value in reversed(values) if value is not None), None)


def get_missing_label(estimator: BaseEstimator) -> object:
    """Return the `missing_label` that is set anywhere in an estimator, fitted or not, or None."""
    return get_nested_param(estimator, "missing_label")


def clone_with_seed(estimator: BaseEstimator, rng: np.random.Generator) -> BaseEstimator:
    """Return a clone in which every `random_state` that was None is a seed from `rng`."""
    seeds = find_nested_params(estimator, "random_state")
    unset = [key for key, seed in seeds.items() if seed is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, int(rng.integers(2**31))))


def delegate_attribute(inner: str, name: str) -> property:
    """Return a property that reads an attribute of the wrapper's attribute `inner`."""
    return property(lambda self: getattr(getattr(self, inner), name))


def check_inner_method(inner: str, method: str) -> Callable[[BaseEstimator], bool]:
    """Return a check for `available_if`: has the fitted clone, or else `inner`, this method?"""
    return lambda self: hasattr(getattr(self, f"{inner}_", getattr(self, inner)), method)
