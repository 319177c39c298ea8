"""Cross-validation for sequences."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._data import read_step_labels, read_steps
from .._utils import HasMethods, StepsArray, StepsLike, get_missing_label, validate_params
from ._folds import (
    SequenceBatch,
    align_class_columns,
    fit_folds,
    get_sequence_steps,
    split_sequences,
)


@validate_params(
    {
        "estimator": [HasMethods(["fit", "predict_proba"])],
        "cv": ["cv_object"],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    },
    prefer_skip_nested_validation=False,
)
def cross_val_predict_proba(
    estimator: BaseEstimator,
    X: StepsLike,
    y: StepsLike,
    *,
    cv: object = 5,
    groups: ArrayLike | None = None,
    times: StepsLike | None = None,
    trusted: StepsLike | None = None,
    annotators: StepsLike | None = None,
    sample_weight: StepsLike | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> StepsArray:
    """Estimate each step's class probabilities with a model that never saw its sequence.

    This is scikit-learn's ``cross_val_predict(method="predict_proba")``, for sequences.

    Parameters
    ----------
    estimator : classifier
        A classifier of sequences, or a Pipeline or search that ends in one.
    X : array-like of shape (n_sequences, n_steps, n_features), or list of arrays
        The sequences.
    y : array-like of shape (n_sequences, n_steps) or (n_sequences, n_steps, n_annotators)
        The labels, or a list with each sequence's. Any may be missing.
    cv : int, cross-validation splitter or iterable of splits, default=5
        How to split the sequences; each must be held out once. An int means that many folds of
        consecutive sequences or, given `groups`, of whole groups. A splitter that stratifies sees
        each sequence's most frequent label.
    groups : array-like of shape (n_sequences,), default=None
        The group of each sequence, such as its subject. The estimator's `fit` gets it too.
    times, trusted, annotators, sample_weight : array-like, default=None
        As in the estimator's `fit`, which gets those of each fold's training sequences. `times` may
        be one row that all sequences share.
    n_jobs : int, default=None
        How many folds to fit in parallel. None means 1, and -1 all processors.
    verbose : int, default=0
        How much joblib reports of its progress.

    Returns
    -------
    proba : ndarray of shape (n_sequences, n_steps, n_classes), or list of arrays
        In the layout of `X`, and NaN at padding. Columns follow the sorted labels of `y`. A class
        that a fold's training sequences lack has probability 0 in that fold.

    Examples
    --------
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> from sktemporalnoise.model_selection import cross_val_predict_proba
    >>> X, y = make_hmm_sequences(12, 30, 4, persistence=0.9, random_state=0)
    >>> cross_val_predict_proba(NoiseTolerantHMM(random_state=0), X, y, cv=3).shape
    (12, 30, 2)
    """
    layout, _ = read_steps(X)
    classes, labels = read_step_labels(y, layout, None, get_missing_label(estimator))
    splits = split_sequences(cv, X, layout, labels, groups)
    data = SequenceBatch(X, y, times, trusted, annotators, groups, sample_weight)
    results = fit_folds(estimator, data, splits, n_jobs=n_jobs, verbose=verbose)
    proba = np.empty((layout.n_steps, len(classes)))
    for (_, test), (seen, fold_proba) in zip(splits, results, strict=True):
        proba[get_sequence_steps(layout, test)] = align_class_columns(fold_proba, seen, classes)
    return layout.restore_layout(proba, np.nan)
