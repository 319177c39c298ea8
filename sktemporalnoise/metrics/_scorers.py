"""Scorers for sequences of labels."""

import re
from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metadata_routing import MetadataRequest

from .._data import MISSING, check_comparable, read_step_labels, read_steps, read_timeline
from .._utils import (
    StepsArray,
    StepsLike,
    get_final_estimator,
    get_missing_label,
    unwrap_estimator,
)
from .._utils._private import get_score_function
from ..compose import LongFormatClassifier, WindowedClassifier
from ..model_selection._folds import align_class_columns
from ._events import event_f1_score, event_precision_score, event_recall_score, segmental_edit_score

_EVENT_SCORERS: dict[object, Callable[..., float]] = {
    "event_f1": metrics.make_scorer(event_f1_score),
    "event_precision": metrics.make_scorer(event_precision_score),
    "event_recall": metrics.make_scorer(event_recall_score),
    "segmental_edit": metrics.make_scorer(segmental_edit_score),
}
_EVENT_METRICS = list(map(get_score_function, _EVENT_SCORERS.values()))
# scikit-learn's other scorers are for regression or multilabel classification.
_STEP_SCORER_NAMES = [
    name
    for name in metrics.get_scorer_names()
    if not re.search("error|deviance|variance|^r2$|_samples$", name)
]


class _StepPredictions(ClassifierMixin, BaseEstimator):
    """Adapts a fitted classifier to scikit-learn's scorers: each labelled step is one row."""

    by_sequence = False

    def __init__(
        self,
        fitted: BaseEstimator,
        X: StepsLike,
        y: StepsLike | None,
        times: StepsLike | None,
        sample_weight: StepsLike | None,
    ) -> None:
        self.estimator, self.X = unwrap_estimator(fitted, X)
        if isinstance(self.estimator, LongFormatClassifier):
            _, sequences, y, metadata = self.estimator._read_arguments(
                self.X, y, times=times, sample_weight=sample_weight
            )
            times, sample_weight = metadata["times"], metadata.get("sample_weight")
            self.estimator, self.X = unwrap_estimator(self.estimator.estimator_, sequences)
        self.times = times
        self.layout, table = read_steps(self.X)
        self.present_classes, labels = read_step_labels(
            y, self.layout, np.shape(table)[-1], get_missing_label(fitted)
        )
        check_comparable(self.present_classes, self.estimator.classes_)
        self.classes_ = np.union1d(self.estimator.classes_, self.present_classes)
        self.scored = labels != MISSING
        self.weights = None
        if sample_weight is not None:
            weights = self.layout.read_sample_weight(sample_weight)
            self.scored &= weights > 0
            self.weights = weights[self.scored]
        self.labels = np.searchsorted(self.classes_, self.present_classes)[labels[self.scored]]

    def split_sequences(self, values: np.ndarray) -> StepsArray:
        """Arrange one value for each scored step by sequence, if `by_sequence` is set."""
        if not self.by_sequence or self.layout.kind == "rows":
            return values
        sequences = self.layout.get_sequence_indices()[self.scored]
        return np.split(values, np.flatnonzero(np.diff(sequences)) + 1)

    def predict(self, X: None = None) -> StepsArray:
        predicted = self.layout.align_steps(self.estimator.predict(self.X), "y")[0]
        return self.split_sequences(np.asarray(predicted[self.scored], dtype=self.classes_.dtype))

    def predict_proba(self, X: None = None) -> np.ndarray:
        proba = read_steps(self.estimator.predict_proba(self.X))[1][self.scored]
        return align_class_columns(proba, self.estimator.classes_, self.classes_)


class _StepScorer:
    """The interface that searches and cross-validation require of a scorer."""

    def __call__(
        self,
        estimator: BaseEstimator,
        X: StepsLike,
        y: StepsLike,
        *,
        times: StepsLike | None = None,
        sample_weight: StepsLike | None = None,
    ) -> float:
        return self._compute_score(_StepPredictions(estimator, X, y, times, sample_weight))

    def _compute_score(self, steps: _StepPredictions) -> float:
        raise NotImplementedError

    def get_metadata_routing(self) -> MetadataRequest:
        """Request `times` and `sample_weight`, if metadata routing is on and they are passed."""
        request = MetadataRequest(owner=repr(self))
        for name in ("times", "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request


class _MetricScorer(_StepScorer):
    def __init__(self, scoring: str | Callable[..., float]) -> None:
        self._scoring = scoring

    def _compute_score(self, steps: _StepPredictions) -> float:
        scorer = _EVENT_SCORERS.get(self._scoring) or metrics.get_scorer(self._scoring)
        y = steps.classes_[steps.labels]
        if get_score_function(scorer) in _EVENT_METRICS:
            steps.by_sequence = True  # No event spans two sequences.
            return float(scorer(steps, None, steps.split_sequences(y)))
        weights = {} if steps.weights is None else {"sample_weight": steps.weights}
        lacks_class = len(np.unique(steps.labels)) < len(steps.classes_)
        if lacks_class and (metric := _ABSENT_CLASS_METRICS.get(self._scoring)):
            return float(metric(steps.labels, steps.predict_proba(), **weights))
        return float(scorer(steps, None, y, **weights))

    def __repr__(self) -> str:
        return f"get_scorer({self._scoring!r})"


def _score_all_classes(
    metric: Callable[..., float], y: np.ndarray, proba: np.ndarray, sign: int = 1, **options: object
) -> float:
    n_classes = proba.shape[1]
    scores = proba[:, 1] if n_classes == 2 else proba
    return sign * metric(y, scores, labels=np.arange(n_classes), **options)


def _score_present_classes(
    metric: Callable[..., float], y: np.ndarray, proba: np.ndarray, **options: object
) -> float:
    # With one class present there is nothing to rank, and the binary metric handles that case.
    present = np.unique(y) if y.min() < y.max() else proba.shape[1] - 1
    return metric(np.equal.outer(y, present), proba[:, present], **options)


# scikit-learn's scorers of probabilities fail on a fold that lacks one of the model's classes.
_ABSENT_CLASS_METRICS: dict[object, Callable[..., float]] = {
    "neg_log_loss": partial(_score_all_classes, metrics.log_loss, sign=-1),
    "neg_brier_score": partial(_score_all_classes, metrics.brier_score_loss, sign=-1, pos_label=1),
    "d2_log_loss_score": partial(_score_all_classes, metrics.d2_log_loss_score),
    "d2_brier_score": partial(_score_all_classes, metrics.d2_brier_score, pos_label=1),
    "top_k_accuracy": partial(_score_all_classes, metrics.top_k_accuracy_score),
    "roc_auc_ovo": partial(_score_all_classes, metrics.roc_auc_score, multi_class="ovo"),
    "roc_auc_ovo_weighted": partial(
        _score_all_classes, metrics.roc_auc_score, multi_class="ovo", average="weighted"
    ),
    "roc_auc_ovr": partial(_score_present_classes, metrics.roc_auc_score),
    "roc_auc_ovr_weighted": partial(
        _score_present_classes, metrics.roc_auc_score, average="weighted"
    ),
    "average_precision": partial(_score_present_classes, metrics.average_precision_score),
}


def get_scorer(scoring: str | Callable[..., float]) -> Callable[..., float]:
    """Return a scorer for sequences of labels.

    scikit-learn's own scorers read sequences of labels as a multilabel problem, and give wrong
    results. This one pools the steps of all sequences, without padding and missing labels. If y has
    several annotators, it scores against their plurality label.

    Parameters
    ----------
    scoring : str or callable
        The name of a scikit-learn classification scorer, such as "accuracy", "f1_macro", "roc_auc"
        or "neg_log_loss"; or "event_precision", "event_recall", "event_f1" or "segmental_edit". To
        set a metric's parameters, such as `pos_label` or `background`, pass the result of
        :func:`~sklearn.metrics.make_scorer`.

    Returns
    -------
    scorer : callable
        ``scorer(estimator, X, y, *, times=None, sample_weight=None)``, for the `scoring` parameter
        of searches and cross-validation. Higher is better. `sample_weight` has a weight for each
        sequence or for each step. Event metrics use it only to leave out the steps of weight 0.
        `times` does not change the score.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> from sktemporalnoise.metrics import get_scorer
    >>> X, y = make_hmm_sequences(12, 30, 10, persistence=0.9, random_state=0)
    >>> model = NoiseTolerantHMM(random_state=0)
    >>> print(cross_val_score(model, X, y, cv=3, scoring=get_scorer("f1_macro")).min() > 0.9)
    True
    """
    if isinstance(scoring, _StepScorer):
        return scoring
    names = [*_STEP_SCORER_NAMES, *_EVENT_SCORERS]
    if not callable(scoring) and scoring not in names:
        raise ValueError(
            f"scoring={scoring!r} is not a classification scorer. Choose from {names}."
        )
    if callable(scoring):
        metrics.check_scoring(scoring=scoring)  # It refuses a metric in place of a scorer.
    return _MetricScorer(scoring)


class _NoisyLogLikelihoodScorer(_StepScorer):
    """Score a classifier by the mean log-likelihood of noisy labels, under its own noise function.

    This needs no clean labels, so it lets a search choose network and training settings. It cannot
    choose between models of the noise: a classifier that copies the noise explains noisy labels as
    well as one that corrects it.

    Each labelled step adds ``log(sum(p[i] * Q(t)[i, observed]))``, where p is from `predict_proba`
    without `class_weight`. An estimator without a `noise_function_` is taken to have no noise.

    Parameters
    ----------
    estimator : classifier
        A fitted classifier, or a Pipeline or search that ends in one.
    X : array-like of shape (n_sequences, n_steps, n_features), or list of arrays
        Held-out sequences.
    y : array-like of shape (n_sequences, n_steps), or list of arrays
        Their noisy labels. Missing ones are left out. Several annotators count as their plurality.
    times : array-like shaped like y or of shape (n_steps,), default=None
        Each step's time, if `fit` was given times. A search passes it on by metadata routing.
    sample_weight : array-like of shape (n_sequences,) or shaped like y, default=None
        A weight for each sequence's steps, or for each step.

    Returns
    -------
    score : float
        In nats for each step. Higher is better.
    """

    _needs_times = True

    def _compute_score(self, steps: _StepPredictions) -> float:
        estimator = steps.estimator
        proba = read_steps(_remove_class_weights(estimator).predict_proba(steps.X))[1][steps.scored]
        known = np.isin(steps.classes_, estimator.classes_)
        observed = (np.cumsum(known) - 1).clip(min=0)[steps.labels]
        if (noise := getattr(estimator, "noise_function_", None)) is None:
            likelihood = proba[np.arange(len(proba)), observed]
        else:
            positions = read_timeline(steps.times, steps.layout, clock=noise.clock)[1][steps.scored]
            likelihood = np.vecdot(proba, noise._compute_likelihood(positions, observed))
        # As in log_loss, an impossible label has a large but finite cost. A label of a class that
        # fit never saw costs every candidate the same.
        likelihood = np.maximum(likelihood * known[steps.labels], np.finfo(float).eps)
        return float(np.average(np.log(likelihood), weights=steps.weights))

    def __repr__(self) -> str:
        return "noisy_log_likelihood_scorer"


def _remove_class_weights(estimator: BaseEstimator) -> BaseEstimator:
    """Return the estimator, or an unweighted copy: Q(t) applies to unweighted probabilities."""
    inner = estimator.estimator_ if isinstance(estimator, WindowedClassifier) else estimator
    final = get_final_estimator(inner)
    if (weights := getattr(final, "_class_weights", None)) is None:
        return estimator
    return deepcopy(estimator, memo={id(weights): np.ones_like(weights)})


noisy_log_likelihood_scorer = _NoisyLogLikelihoodScorer()
