"""Split sequences into folds, and fit a clone of an estimator on each."""

from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from .._data import MISSING, Layout, Windows, count_dimensions, read_steps, take_sequences
from .._utils import StepsLike, Table, get_final_step, route_fit_params

type Split = tuple[np.ndarray, np.ndarray]


class SequenceBatch(NamedTuple):
    """The arguments of `fit` for some sequences, each in the caller's own layout."""

    X: Table  # None in an audit without features
    y: Table
    times: StepsLike | None = None
    trusted: StepsLike | None = None
    annotators: StepsLike | None = None
    groups: StepsLike | None = None
    sample_weight: StepsLike | None = None

    def take_sequences(self, sequences: np.ndarray) -> SequenceBatch:
        """Select some sequences. One row of times that they all share stays whole."""
        is_shared = count_dimensions(self.times) == 1 and count_dimensions(self.X) > 2
        batch = self._replace(times=None) if is_shared else self
        batch = SequenceBatch._make(take_sequences(field, sequences) for field in batch)
        return batch._replace(times=self.times) if is_shared else batch

    def fit_estimator(self, estimator: BaseEstimator) -> BaseEstimator:
        """Fit `estimator`, and return it. It gets `groups` only if it has that parameter."""
        metadata = dict(zip(self._fields[2:], self[2:], strict=True))
        if not has_fit_parameter(get_final_step(estimator)[1], "groups"):
            del metadata["groups"]
        return estimator.fit(self.X, self.y, **route_fit_params(estimator, **metadata))


def split_sequences(
    cv: object, X: object, layout: Layout, labels: np.ndarray, groups: ArrayLike | None = None
) -> list[Split]:
    """Return the training and held-out sequences of each fold, given each real step's class index.

    An integer `cv` keeps `groups` together. A splitter that stratifies sees each sequence's
    most frequent label.
    """
    n_sequences = len(layout.lengths)
    if groups is not None and np.shape(groups) != (n_sequences,):
        raise ValueError(
            f"groups needs one value for each of the {n_sequences} sequences, but its shape is "
            f"{np.shape(groups)}."
        )
    strata = labels if layout.kind == "rows" else _find_modal_labels(labels, layout)
    if cv is None or isinstance(cv, Integral):
        cv = 5 if cv is None else cv
        if int(cv) > n_sequences:
            raise ValueError(
                f"cv={cv} needs as many sequences, but there are {n_sequences}. Lower cv, or cut "
                "long recordings into pieces, as with np.array_split."
            )
        cv = cv if groups is None else GroupKFold(cv)
    splitter = check_cv(cv, strata, classifier=layout.kind == "rows")
    pairs = splitter.split(X, strata, groups)
    splits = [(np.asarray(train), np.asarray(test)) for train, test in pairs]
    held_out = np.sort(np.concatenate([test for _, test in splits]))
    if not np.array_equal(held_out, np.arange(n_sequences)):
        raise ValueError(
            f"cv must hold out each of the {n_sequences} sequences exactly once, as KFold and "
            f"GroupKFold do, but cv={cv!r} holds out {len(np.unique(held_out))} of them, "
            f"{len(held_out)} times in total."
        )
    return splits


def _find_modal_labels(labels: np.ndarray, layout: Layout) -> np.ndarray:
    counts = np.zeros((len(layout.lengths), labels.max(initial=0) + 1), dtype=np.intp)
    labelled = labels != MISSING
    np.add.at(counts, (layout.get_sequence_indices()[labelled], labels[labelled]), 1)
    return np.asarray(counts.argmax(axis=1))


def fit_folds(
    estimator: BaseEstimator,
    data: SequenceBatch,
    splits: list[Split],
    *,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Fit a clone on each split, and yield its classes and its held-out steps' probabilities."""
    parallel = Parallel(n_jobs=n_jobs, verbose=verbose, return_as="generator")
    yield from parallel(delayed(_fit_fold)(clone(estimator), data, split) for split in splits)


def _fit_fold(
    estimator: BaseEstimator, data: SequenceBatch, split: Split
) -> tuple[np.ndarray, np.ndarray]:
    train, test = split
    fitted = data.take_sequences(train).fit_estimator(estimator)
    return fitted.classes_, read_steps(fitted.predict_proba(take_sequences(data.X, test)))[1]


def get_sequence_steps(layout: Layout, sequences: np.ndarray) -> np.ndarray:
    """Return the indices of some sequences' real steps, in the order of `sequences`."""
    return Windows(layout.offsets[sequences], layout.lengths[sequences]).get_steps()


def align_class_columns(proba: np.ndarray, seen: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Turn columns for the classes `seen` into columns for all sorted `classes`, adding zeros."""
    if np.array_equal(seen, classes):
        return proba
    aligned = np.zeros((len(proba), len(classes)), dtype=proba.dtype)
    aligned[:, np.searchsorted(classes, seen)] = proba
    return aligned
