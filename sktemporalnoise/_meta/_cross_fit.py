"""Fit a per-step classifier on each training fold, and score the steps that it holds out."""

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.utils.parallel import Parallel, delayed

from .._data import MISSING
from .._utils import Table, _safe_indexing, fit_weighted
from ..model_selection._folds import Split, align_class_columns

# Trees and neighbours predict exactly 0 from a few samples, which is weaker evidence than 1e-12.
_MIN_PROBA, _ZERO_PROBA = 1e-12, 1e-4


def cross_fit_steps(
    estimator: BaseEstimator,
    X: Table,
    labels: np.ndarray,
    n_classes: int,
    splits: list[Split],
    *,
    weights: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> tuple[list[BaseEstimator], np.ndarray]:
    """Return a fitted clone for each split of the steps, and the held-out log-probabilities."""
    results = Parallel(n_jobs=n_jobs)(
        delayed(_fit_split)(estimator, X, labels, n_classes, split, weights) for split in splits
    )
    scores = np.empty((len(labels), n_classes))
    for (_, test), (_, test_scores) in zip(splits, results, strict=True):
        scores[test] = test_scores
    return [fitted for fitted, _ in results], scores


def predict_log_proba(fitted: BaseEstimator, X: Table, n_classes: int) -> np.ndarray:
    """Return the log-probabilities of a classifier that was fitted on class indices."""
    proba = align_class_columns(fitted.predict_proba(X), fitted.classes_, np.arange(n_classes))
    return compute_log_proba(proba)


def compute_log_proba(proba: np.ndarray) -> np.ndarray:
    """Return finite log-probabilities."""
    proba = np.asarray(proba, dtype=float)
    return np.log(np.where(proba > 0, proba.clip(min=_MIN_PROBA), _ZERO_PROBA))


def _fit_split(
    estimator: BaseEstimator,
    X: Table,
    labels: np.ndarray,
    n_classes: int,
    split: Split,
    weights: np.ndarray | None,
) -> tuple[BaseEstimator, np.ndarray]:
    train, test = split
    train = train[labels[train] != MISSING]
    features = _safe_indexing(X, train)
    if np.ptp(labels[train]) == 0:
        fitted = DummyClassifier().fit(features, labels[train])
    elif weights is None:
        fitted = clone(estimator).fit(features, labels[train])
    else:
        fitted = fit_weighted(estimator, features, labels[train], weights[train])
    return fitted, predict_log_proba(fitted, _safe_indexing(X, test), n_classes)
