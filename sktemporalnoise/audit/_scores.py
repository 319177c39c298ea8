"""The sources of out-of-fold class scores: the default network, an estimator, or `pred_probs`."""

import warnings
from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np
from sklearn.base import BaseEstimator
from tqdm.auto import tqdm

from .._data import (
    MISSING,
    AmbiguousLabelWarning,
    LabelledSequences,
    LabelledSteps,
    read_features,
    read_steps,
)
from .._meta import compute_log_proba, cross_fit_steps
from .._noise_model import (
    AnnotatorFit,
    NoiseFunction,
    ScoredLabels,
    TimeGrid,
    warn_if_uninformative,
)
from .._utils import StepsLike
from ..model_selection._folds import SequenceBatch, Split, align_class_columns, fit_folds
from ._folds import arrange_folds, find_block_starts
from ._steps import AuditedSteps
lazy from .._recurrent._cross_fit import score_out_of_fold

# Out-of-fold scores, and the noise that they are corrected for.
type _Scores = tuple[np.ndarray, NoiseFunction | None]
# Trains on the given labels, corrected for noise if a previous fit is given.
type Trainer = Callable[[LabelledSteps, AnnotatorFit | None], _Scores]

# Allows for probabilities that were rounded to three decimals, or are half precision.
_SUM_TOLERANCE = 0.01


def score_folds(
    estimator: BaseEstimator | None,
    batch: SequenceBatch,
    steps: AuditedSteps,
    splits: list[Split],
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[np.ndarray, Trainer | None]:
    """Return the held-out scores, and a trainer unless the estimator models the noise itself."""
    if estimator is None:
        params = {"random_state": int(rng.integers(2**31)), "verbose": verbose}
        train = _make_network_trainer(steps, batch.X, splits, **params)
    elif any(
        hasattr(part, "label_posterior") for part in [estimator, *estimator.get_params().values()]
    ):
        train, scores = None, _score_sequences(estimator, steps, batch, splits, n_jobs, verbose)
    else:
        train = _make_step_trainer(estimator, batch.X, splits, n_jobs)
    if train is not None:
        scores = train(steps, None)[0]
    grid = TimeGrid.from_positions(steps.clock, steps.positions, 1)
    warn_if_uninformative("The audit's classifier", ScoredLabels.from_steps(scores, steps, grid))
    return scores, train


def _make_network_trainer(
    steps: AuditedSteps, X: StepsLike, splits: list[Split], **params: object
) -> Trainer:
    """Return the default trainer: a bidirectional GRU for each fold, with the given `params`."""
    features = read_features(X)
    blocks = steps.segments.split_sequences(find_block_starts(steps.segments, splits))
    folds = np.zeros(len(steps.labels), dtype=np.intp)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold

    def train_networks(data: LabelledSteps, fit: AnnotatorFit | None) -> _Scores:
        targets = {field.name: getattr(data, field.name) for field in fields(LabelledSteps)}
        sequences = replace(LabelledSequences(**targets, X=features), segments=blocks)
        return score_out_of_fold(sequences, folds, fit is not None, **params)

    return train_networks


def _make_step_trainer(
    estimator: BaseEstimator, X: StepsLike, splits: list[Split], n_jobs: int | None
) -> Trainer:
    """Return the trainer of a classifier of single steps."""
    table = read_steps(X)[1]

    def train_classifiers(data: LabelledSteps, fit: AnnotatorFit | None) -> _Scores:
        labels, n_classes, noise = data.labels, len(data.classes), None
        if fit is not None:
            labels = np.where(labels == MISSING, labels, fit.posterior.argmax(axis=1))
            noise = fit.model.noise
        return cross_fit_steps(estimator, table, labels, n_classes, splits, n_jobs=n_jobs)[1], noise

    return train_classifiers


def _score_sequences(
    estimator: BaseEstimator,
    steps: AuditedSteps,
    batch: SequenceBatch,
    splits: list[Split],
    n_jobs: int | None,
    verbose: bool,
) -> np.ndarray:
    """Return the held-out log-probabilities of a classifier of sequences."""
    batch, splits, held_out = arrange_folds(steps, batch, splits)
    scores = np.zeros((len(steps.labels), len(steps.classes)))
    with warnings.catch_warnings(action="ignore", category=AmbiguousLabelWarning):  # already shown
        results = fit_folds(estimator, batch, splits, n_jobs=n_jobs)
        progress = tqdm(results, "Auditing", len(splits), unit="fold", disable=not verbose)
        for test, (classes, proba) in zip(held_out, progress, strict=True):
            scores[test] = compute_log_proba(align_class_columns(proba, classes, steps.classes))
    return scores


def read_pred_probs(pred_probs: StepsLike, steps: AuditedSteps) -> np.ndarray:
    """Validate the user's probabilities, and return their logarithms at the real steps."""
    layout, table = read_steps(pred_probs)
    proba = np.asarray(table, dtype=float)
    if not np.array_equal(layout.lengths, steps.layout.lengths):
        if not np.array_equal(layout.lengths, steps.layout.widths):
            raise ValueError(
                "pred_probs needs shape (n_sequences, n_steps, n_classes), or a list with each "
                f"sequence's. It has {layout.n_steps} steps in {len(layout.lengths)} sequences, "
                f"and y has {steps.layout.n_steps} in {len(steps.layout.lengths)}."
            )
        proba = steps.layout.drop_padding(proba)
    if proba.shape[1:] != steps.classes.shape:
        raise ValueError(
            f"pred_probs needs a column for each of the classes {steps.classes.tolist()}, in that "
            f"order, but each step has shape {proba.shape[1:]}."
        )
    is_valid = (np.abs(proba.sum(axis=1) - 1) < _SUM_TOLERANCE) & (proba >= 0).all(axis=1)
    if not is_valid.all():
        step = is_valid.argmin()
        raise ValueError(
            f"pred_probs must be non-negative and sum to 1 at each step, but at "
            f"{steps.layout.describe_step(step)} they are {proba[step].tolist()}."
        )
    columns, names = list(map(str, getattr(table, "columns", ()))), list(map(str, steps.classes))
    if set(columns) == set(names):
        proba = proba[:, [columns.index(name) for name in names]]
    return compute_log_proba(proba)
