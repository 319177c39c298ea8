"""From out-of-fold scores to each step's posterior, and what the audit could not check."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from .._data import MISSING, LabelledSteps
from .._noise_model import (
    NoiseFunction,
    compute_softmax,
    estimate_noise_functions,
    fit_annotator_model,
    get_annotations,
)
from ._folds import count_classes
from ._novelty import find_novel_steps
from ._offsets import estimate_annotator_lags, estimate_offsets, estimate_shared_lag, shift_labels
from ._scores import Trainer
from ._steps import AuditedSteps

# Below this identified flip rate, correcting the classifier's training would hardly change it.
_MIN_RATE_TO_RETRAIN = 0.1


@dataclass(frozen=True, eq=False)
class Findings:
    """What an audit infers. Arrays have one row for each step, unless noted."""

    posterior: np.ndarray
    predicted: np.ndarray  # the class that the features alone indicate; MISSING without features
    unchecked: np.ndarray
    offsets: np.ndarray  # (n_sequences,)
    lags: np.ndarray  # (n_annotators,)
    noise_function: NoiseFunction
    noise_functions: dict[Hashable, NoiseFunction]


def infer_findings(
    steps: AuditedSteps,
    scores: np.ndarray | None,
    is_unlearned: np.ndarray,
    features: np.ndarray | None,
    train: Trainer | None,
) -> Findings:
    """Audit the labels, given out-of-fold `scores` if there are any.

    Labels that are `is_unlearned` are kept. With `train`, the classifier is trained again once the
    offsets, and then the noise, are known.
    """
    assessed, has_scores = _drop_labels(steps, is_unlearned), scores is not None
    log_shares = np.log(count_classes(steps, slice(None)) + 1.0)
    is_unscored = np.full(len(steps.labels), not has_scores)
    if scores is None:
        scores = np.zeros((len(steps.labels), len(steps.classes)))
    elif features is not None:
        is_unscored = find_novel_steps(features, scores.argmax(axis=1), steps.layout)

    def mask_scores(scores: np.ndarray) -> np.ndarray:
        return np.where(is_unscored[:, None], log_shares - log_shares.max(), scores)

    scores = mask_scores(scores)
    proba = compute_softmax(scores)
    offsets = estimate_offsets(assessed, proba)
    if offsets.any() and train is not None:  # Shifted labels have blurred the classifier.
        scores = mask_scores(train(shift_labels(assessed, offsets), None)[0])
        proba = compute_softmax(scores)
        offsets = estimate_offsets(assessed, proba)
    lags, data = estimate_annotator_lags(assessed, proba), shift_labels(assessed, offsets)
    if lag := estimate_shared_lag(data, proba):
        offsets, lags = offsets + lag * ~get_annotations(assessed).trusted, lags + lag
        data = shift_labels(assessed, offsets)
        if train is None:
            scores = _shift_scores(scores, lag, steps)
        else:
            scores = mask_scores(train(data, None)[0])

    fit = fit_annotator_model(scores, data)
    if train is not None and fit.model.identified_rate > _MIN_RATE_TO_RETRAIN:
        scores, noise = train(data, fit)
        fit = fit_annotator_model(mask_scores(scores), data, noise)

    annotations, posterior = get_annotations(steps), fit.posterior
    is_single = np.bincount(annotations.steps, minlength=len(posterior)) == 1
    is_unchecked = is_single & ~steps.trusted & (posterior.argmax(axis=1) == steps.labels)
    predicted, chain = fit.proba.argmax(axis=1), fit.model.chain
    is_unresolved = (predicted != steps.labels) & np.less(chain.identified_share, 0.5)[predicted]
    is_unchecked &= ~fit.is_assessable[steps.labels] | is_unscored & chain.is_bursty | is_unresolved
    posterior[is_unlearned] = np.eye(len(steps.classes))[steps.labels[is_unlearned]]
    predicted = predicted if has_scores else np.full(len(posterior), MISSING)
    noise_functions = estimate_noise_functions(posterior, assessed)
    unchecked = is_unchecked | is_unlearned & ~steps.trusted
    sequence_offsets = _average_by_sequence(offsets, assessed)
    return Findings(posterior, predicted, unchecked, sequence_offsets, lags, *noise_functions)


def _drop_labels(data: LabelledSteps, is_dropped: np.ndarray) -> LabelledSteps:
    annotations = data.annotations
    if annotations is not None:
        annotations = annotations.take_entries(~is_dropped[annotations.steps])
    labels = np.where(is_dropped, MISSING, data.labels)
    return replace(data, labels=labels, trusted=data.trusted & ~is_dropped, annotations=annotations)


def _shift_scores(scores: np.ndarray, lag: int, data: LabelledSteps) -> np.ndarray:
    """Undo the lag that a classifier has learned from the labels."""
    sequences, offsets = data.layout.get_sequence_indices(), data.layout.offsets
    indices = (np.arange(len(scores)) + lag).clip(offsets[sequences], offsets[sequences + 1] - 1)
    return np.asarray(scores[indices])


def _average_by_sequence(offsets: np.ndarray, data: LabelledSteps) -> np.ndarray:
    annotations = get_annotations(data)
    sequences = data.layout.get_sequence_indices()[annotations.steps]
    totals = np.bincount(sequences, offsets, len(data.layout.lengths))
    counts = np.bincount(sequences, ~annotations.trusted, len(totals))
    return np.asarray(np.round(totals / counts.clip(min=1)), dtype=np.intp)
