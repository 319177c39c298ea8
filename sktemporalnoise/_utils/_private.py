"""The private names of other libraries that this package uses, in one place."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial, update_wrapper
from types import FrameType
from typing import NoReturn

import numpy as np
from sklearn.base import BaseEstimator, _fit_context
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions, validate_params
lazy from sklearn.tree._tree import NODE_DTYPE

# The attributes that `set_callbacks` and a running fit set on an estimator.
CALLBACK_ATTRIBUTES = frozenset(
    {"_skl_callbacks", "_skl_callbacks_to_teardown", "_callback_fit_ctx", "_parent_callback_ctx"}
)


def get_score_function(scorer: object) -> Callable[..., float] | None:
    """Return the metric that a scikit-learn scorer wraps, or None for another callable."""
    return getattr(scorer, "_score_func", None)


# scikit-learn's functions that fit on one fold, and the names of their estimator and their split.
FOLD_FUNCTIONS = {
    "_fit_and_score": ("estimator", "train", "test"),
    "_fit_and_predict": ("estimator", "train", "test"),
    "_permutation_test_score": ("estimator", "train", "test"),
    "_rfe_single_fit": ("estimator", "train", "test"),
    "_fit_classifier_calibrator_pair": ("estimator", "train", "test"),
    "_fit_and_score_over_thresholds": ("classifier", "train_idx", "val_idx"),
}


class CrossValidationCall:
    """A running call of one of `FOLD_FUNCTIONS`. An estimator has no public view of its fold."""

    def __init__(self, frame: FrameType) -> None:
        self._variables = frame.f_locals
        estimator, train, test = map(self._variables.get, FOLD_FUNCTIONS[frame.f_code.co_name])
        self.estimator: BaseEstimator = estimator
        self.X, self.y = self._variables.get("X"), self._variables.get("y")
        self.split = None if train is None else (np.asarray(train), np.asarray(test))

    def get_scorers(self) -> list[object]:
        """Return the call's scorers."""
        scorer = self._variables.get("scorer")
        return list(getattr(scorer, "_scorers", {"": scorer}).values())

    def get_metrics(self) -> Iterator[tuple[Callable[..., float], object]]:
        """Yield the metric and the response method of each scorer from `make_scorer`."""
        for scorer in self.get_scorers():
            if metric := get_score_function(scorer):
                bound = update_wrapper(partial(metric, **vars(scorer)["_kwargs"]), metric)
                yield bound, vars(scorer)["_response_method"]

    def withholds_from_scorer(self, name: str) -> bool:
        """Return whether the scorers will be called without the metadata `name`."""
        return name not in (self._variables.get("score_params", [name]) or ())

    def raise_error(self, message: str) -> NoReturn:
        """Raise a ValueError that ends the search, which would otherwise score the fold as NaN."""
        self._variables["error_score"] = "raise"
        raise ValueError(message)


def iter_cross_validation_calls() -> Iterator[CrossValidationCall]:
    """Yield the cross-validation folds that the calling code runs in, innermost first."""
    frames = _iter_sklearn_frames()
    return (CrossValidationCall(f) for f in frames if f.f_code.co_name in FOLD_FUNCTIONS)


def is_permuting_features() -> bool:
    """Return whether the calling code runs in `permutation_importance`."""
    return any(f.f_code.co_name == "_calculate_permutation_scores" for f in _iter_sklearn_frames())


def _iter_sklearn_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith("sklearn."):
            yield frame
        frame = frame.f_back
