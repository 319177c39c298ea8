"""Select the feature weight, the kind of label noise and the training steps.

The model treats each step's features as independent evidence. Real features are autocorrelated, so
at full weight they override the labels, and EM drifts to clusters that are not the classes. That
raises the joint likelihood but lowers P(labels | features), which is therefore the criterion here.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data import MISSING, Windows
from .._noise_model import (
    ScoredLabels,
    compute_destination_weights,
    compute_max_flip_rate,
    join_noise,
    split_noise,
)
from ..model_selection._assignment import assign_folds
from ._em import EMState, Trainer
from ._model import Model, Observations

# The matrices that persistence needs grow with the fourth power of the number of classes.
MAX_PERSISTENT_CLASSES = 16
_FEATURE_WEIGHTS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
# The selection uses about this many labels, in blocks of consecutive steps.
_SAMPLE_LABELS = 30_000
_SAMPLE_BLOCK_STEPS = 500
# Longer runs of unlabelled steps may be excluded from training.
_MAX_GAP_STEPS = 10
# Chance explains a log-likelihood gain of this size, and EM's tolerance one of this fraction.
_MIN_GAIN = 3.0
_MIN_RELATIVE_GAIN = 0.005
# A significant gain is this many standard errors, estimated from this many blocks of steps.
_MIN_Z_SCORE = 3.0
_N_TEST_BLOCKS = 100
# The features mostly miss a class below the first recall, and separate it above the second.
_MIN_RECALL, _SEPARABLE_RECALL = 0.5, 0.9
_N_VALIDATION_BLOCKS = 8
# A larger prediction weight gives less calibrated probabilities, so it must gain this much.
_MIN_SCORE_GAIN = 0.01
_MAX_ACCURACY_LOSS = 0.02


class Candidate(NamedTuple):
    """Settings of a trainer, with the resulting model and its log P(labels | features)."""

    trainer: Trainer
    model: Model
    score: float


def select_trainer(
    trainer: Trainer, feature_weight: float | None, groups: np.ndarray | None
) -> Trainer:
    """Return the trainer of the final run. A `feature_weight` or persistence of None is selected.

    Unlabelled steps help a model that suits the data, and pull any other away from the classes.
    Long runs of them are excluded if that predicts more held-out labels.
    """
    selected = _select_settings(trainer, feature_weight)
    near_steps = _find_steps_near_labels(trainer.data)
    if feature_weight == 1 or len(near_steps) == len(trainer.data):
        return selected
    reduced = _select_settings(trainer.take_steps(near_steps), feature_weight)
    full = predict_held_out(selected, groups, near_labels=False)
    near = predict_held_out(replace(reduced, data=trainer.data), groups, near_labels=True)
    # A likelihood would favour a model that has learned nothing over an overconfident one.
    n_full, n_near = (np.sum(s.scores.argmax(axis=1) == s.labels) for s in (full, near))
    return reduced if n_near > n_full else selected


def predict_held_out(
    trainer: Trainer, groups: np.ndarray | None, *, near_labels: bool
) -> ScoredLabels:
    """Score a sample of the steps by two-fold cross-validation.

    With `near_labels`, each fold trains without the long runs of unlabelled or held-out steps.
    """
    trainer = _sample_steps(trainer)
    data, is_labelled = trainer.data, trainer.data.labels != MISSING
    units = (is_labelled.cumsum() - 1).clip(min=0) * _N_VALIDATION_BLOCKS // is_labelled.sum()
    if groups is not None and np.ptp(groups[data.indices][is_labelled]) > 0:
        units = groups[data.indices]
    folds = assign_folds(data.labels, units, 2, np.random.default_rng(0))[units]
    proba = np.empty((len(data), len(trainer.classes)))
    for is_held_out in (folds == 0, folds == 1):
        half = replace(trainer, data=data.select_labels(~is_held_out))
        if near_labels:
            half = half.take_steps(_find_steps_near_labels(half.data))
        model = half.run_em().model
        density = model.mixtures.compute_density(data.features, data.valid_share)
        states = model.predict_states(density.log_density, data.offsets).states
        proba[is_held_out] = states[is_held_out]
    return data.attach_scores(np.log(proba + 1e-300), data.knots)


def select_prediction_weight(trainer: Trainer, model: Model) -> Model:
    """Raise the weight for prediction if that classifies the labels better.

    Under a small weight, the features cannot pay for the transitions into a short or rare event.
    The criterion is the mean of accuracy and balanced accuracy, since accuracy ignores such events.
    """
    weights = [weight for weight in _FEATURE_WEIGHTS[::-1] if weight >= model.feature_weight]
    sample = _sample_steps(trainer)
    data, counts = sample.data, sample.label_counts * sample.is_common
    log_density = model.mixtures.compute_density(data.features, data.valid_share).log_density
    candidates = [model._replace(prediction_weight=weight) for weight in weights]
    predicted = [c.predict_states(log_density, data.offsets).states.argmax(1) for c in candidates]
    n_correct = np.array([np.bincount(p, p == data.labels, len(counts)) for p in predicted])
    n_correct, counts = n_correct[:, counts > 0], counts[counts > 0]
    accuracy = n_correct.sum(axis=1) / counts.sum()
    scores = (accuracy + (n_correct / counts).mean(axis=1)) / 2
    scores[accuracy < accuracy[0] - _MAX_ACCURACY_LOSS] = 0
    return candidates[int(np.argmax(scores >= scores.max() - _MIN_SCORE_GAIN))]


def _select_settings(trainer: Trainer, feature_weight: float | None) -> Trainer:
    """Start from correct labels, and add independent errors or bursts where they are identified."""
    data, n_classes = trainer.data, len(trainer.classes)
    weights = _FEATURE_WEIGHTS if feature_weight is None else (feature_weight,)
    if feature_weight is not None and trainer.persistence is not None:
        return replace(trainer, feature_weight=feature_weight)
    sample, noise, clean = _sample_steps(trainer), trainer.noise, None
    if isinstance(noise, str) and not trainer.persistence:
        identity = trainer.make_noise(np.eye(n_classes))
        clean = _select_weight(replace(sample, noise=identity, persistence=0.0), weights)
    best = _select_weight(replace(sample, persistence=trainer.persistence or 0.0), weights, clean)
    # Bursts make the labels weaker evidence, so the features need no smaller weight.
    burst_weights = [weight for weight in weights if weight >= best.model.feature_weight]
    if clean and not _identifies_errors(best, clean):
        best, noise = clean, identity
    can_persist = n_classes <= MAX_PERSISTENT_CLASSES and len(data.find_successors(data.noisy))
    if trainer.persistence is None and can_persist:
        bursts = _select_weight(sample, burst_weights)
        if _is_significant_gain(bursts.model, best.model, sample.data):
            best, noise = _exclude_weak_classes(bursts), trainer.noise
    return replace(best.trainer, data=data, noise=noise)


def _identifies_errors(noisy: Candidate, clean: Candidate) -> bool:
    """Return whether the model with independent errors is preferable to that with correct labels.

    If the features separate the classes, both fit P(labels | features) equally well, and the labels
    that disagree with their cluster are the evidence.
    """
    trainer, model, score = noisy
    if model.feature_weight == 1:  # The emissions suit the data, so weaker tests are valid.
        n_parameters = len(trainer.classes) * (len(trainer.classes) - 1)
        if score - clean.score > _MIN_GAIN + n_parameters / 2:  # Each gains 1/2 by chance.
            return True
        max_rate = compute_max_flip_rate(compute_destination_weights(trainer.label_counts))
        is_separable = _estimate_recall(noisy)[trainer.is_common].min() > _SEPARABLE_RECALL
        if is_separable and model.noise.flip_rate().max() < max_rate - 1e-6:
            return not _is_significant_gain(clean.model, model, trainer.data)
    return _is_significant_gain(model, clean.model, trainer.data)


def _estimate_recall(candidate: Candidate) -> np.ndarray:
    """Return the mean probability that the features alone give each true class at its steps."""
    trainer, model, _ = candidate
    joint = model.infer_states(trainer.data)
    marginal = model.predict_states(joint.density.log_density, trainer.data.offsets)
    return np.asarray((joint.states * marginal.states).sum(0) / joint.states.sum(0).clip(min=1))


def _exclude_weak_classes(bursts: Candidate) -> Candidate:
    """Keep the labels of the classes that the features mostly miss, unless the data reject that.

    Only the features distinguish a burst of errors from a true segment, so the evidence for bursts
    in the other classes does not apply to these.
    """
    (trainer, model, _), recall = bursts, _estimate_recall(bursts)
    if not isinstance(trainer.noise, str) or recall.min() > _MIN_RECALL:
        return bursts
    reduced = _select_weight(
        replace(trainer, may_flip=recall > _MIN_RECALL), [model.feature_weight]
    )
    return bursts if _is_significant_gain(model, reduced.model, trainer.data) else reduced


def _select_weight(
    trainer: Trainer, weights: Sequence[float], nested: Candidate | None = None
) -> Candidate:
    """Lower the feature weight until the score falls. The largest weight wins a tie.

    Scores below that of a `nested` model mean that EM has drifted, so they do not end the search.
    """
    candidates: list[Candidate] = []
    for weight in weights:
        weighted = replace(trainer, feature_weight=weight)
        if candidates and candidates[0].model.noise_is_zero and MISSING not in trainer.data.labels:
            # The labels fix the states, so the fit does not depend on the weight.
            model = candidates[0].model._replace(feature_weight=weight, prediction_weight=weight)
            state = weighted.make_state(model)
        else:
            state = weighted.run_em()
        if trainer.noise == "rate" and len(trainer.classes) > 2:
            state = _refit_destinations(trainer, state)
        score = _score_sequences(state, trainer.data).sum()
        candidates.append(Candidate(weighted, state.model, score))
        best_score = max(candidate.score for candidate in candidates)
        tolerance = _MIN_GAIN + _MIN_RELATIVE_GAIN * abs(best_score)
        has_drifted = nested is not None and best_score < nested.score - tolerance
        if candidates[-1].score < best_score - tolerance and not has_drifted:
            break
    return next(candidate for candidate in candidates if candidate.score >= best_score - tolerance)


def _refit_destinations(trainer: Trainer, state: EMState) -> EMState:
    """Fit where each class's flips go, since uniform flips would score badly if they are not."""
    matrix = replace(trainer, noise="matrix").fit_noise(state.inference, state.model.persistence)
    Q = join_noise(split_noise(state.model.noise._matrices)[0], split_noise(matrix._matrices)[1])
    return trainer.make_state(state.model._replace(noise=trainer.make_noise(Q)))


def _score_sequences(state: EMState, data: Observations) -> np.ndarray:
    """Return log P(labels | features) of each sequence."""
    marginal = state.model.predict_states(state.inference.density.log_density, data.offsets)
    return np.asarray(state.inference.log_likelihoods - marginal.log_likelihood)


def _is_significant_gain(model: Model, baseline: Model, data: Observations) -> bool:
    """Apply Vuong's test, which stays valid when both models are misspecified.

    Bursts can also explain the segments that the features misclassify, so on clean labels they
    gain in some blocks and lose in others.
    """
    blocks = Windows.from_offsets(data.offsets, max(len(data) // _N_TEST_BLOCKS, _MAX_GAP_STEPS))
    data = replace(data, offsets=np.append(blocks.starts, len(data)))
    scores = [_score_sequences(EMState(m, m.infer_states(data)), data) for m in (model, baseline)]
    gains = scores[0] - scores[1]
    return bool(gains.sum() > _MIN_GAIN + _MIN_Z_SCORE * gains.std() * np.sqrt(len(gains)))


def _sample_steps(trainer: Trainer) -> Trainer:
    """Return a trainer that suffices for the selection: a constant Q, and blocks of the data."""
    if trainer.noise == "smooth":
        trainer = replace(trainer, noise="matrix")
    share = _SAMPLE_LABELS / np.count_nonzero(trainer.data.labels != MISSING)
    if share >= 1:
        return trainer
    # Multiples of the golden ratio are spread evenly, and alias no period of the data.
    blocks = np.arange(len(trainer.data)) // _SAMPLE_BLOCK_STEPS
    return trainer.take_steps(np.flatnonzero(blocks * (np.sqrt(5) - 1) / 2 % 1 < share))


def _find_steps_near_labels(data: Observations) -> np.ndarray:
    """Return the steps that have a label, or lie in a short gap in a sequence's labels."""
    is_missing = data.labels == MISSING
    starts_run = np.diff(is_missing, prepend=False)
    starts_run[data.offsets[:-1]] = True
    runs = np.cumsum(starts_run)
    has_labels = ~np.logical_and.reduceat(is_missing, data.offsets[:-1])
    in_short_gap = np.bincount(runs)[runs] <= _MAX_GAP_STEPS
    return np.flatnonzero(~is_missing | (in_short_gap & has_labels.repeat(np.diff(data.offsets))))
