"""Audit raw samples at the window rate, and expand the findings to the samples."""

from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator

from .._data import MISSING
from .._noise_model import get_annotations
from ..compose import WindowedClassifier
from ..compose._windowing import Windowing, expand_noise_function
from ..model_selection._folds import SequenceBatch
from ._findings import Findings
from ._offsets import shift_labels
from ._steps import AuditedSteps, read_audited


def audit_windows(
    estimator: WindowedClassifier,
    batch: SequenceBatch,
    steps: AuditedSteps,
    audit_batch: Callable[[BaseEstimator, SequenceBatch, AuditedSteps], Findings],
) -> Findings:
    """Return per-sample findings. This fits the features of `estimator`, which must be a clone."""
    window_X, grid = estimator._fit_features(batch.X)
    windowing = Windowing(grid, steps, batch.annotators)
    windowing.check_classes()
    window_y, metadata = windowing.reduce_targets(batch.y, batch.times, batch.groups, steps.classes)
    window_batch = SequenceBatch(window_X, window_y, **metadata)
    windows = read_audited(estimator.estimator, window_batch)
    found = audit_batch(estimator.estimator, window_batch, windows)

    offsets = grid.stride * found.offsets
    # Among several annotators, the offsets are averages, and those who are on time set a boundary.
    if offsets.any() and not windowing.has_columns:
        given = get_annotations(steps)
        shifts = offsets[steps.layout.get_sequence_indices()[given.steps]] * ~given.trusted
        windowing = Windowing(grid, shift_labels(steps, shifts), batch.annotators)
    matched = windowing.match_windows()
    posterior = windowing.expand_posterior(found.posterior, windows.classes, matched)
    is_short_event = np.zeros(len(matched), dtype=bool)
    is_short_event[windowing.find_short_events(matched)] = True
    is_kept = (posterior.argmax(axis=1) == steps.labels) & ~steps.trusted
    class_indices = np.searchsorted(steps.classes, windows.classes)
    return Findings(
        posterior=posterior,
        predicted=np.where(is_short_event, MISSING, class_indices[found.predicted[matched]]),
        unchecked=is_kept & (found.unchecked[matched] | is_short_event),
        offsets=offsets,
        lags=grid.stride * found.lags,
        noise_function=expand_noise_function(found.noise_function, grid, steps.classes),
        noise_functions={
            name: expand_noise_function(noise, grid, steps.classes)
            for name, noise in found.noise_functions.items()
        },
    )
