"""A meta-estimator that corrects a per-step classifier for temporal label noise."""

from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from functools import partial
from numbers import Integral, Real

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.callback import CallbackContext
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.validation import check_is_fitted

from .._base import SequenceClassifier
from .._data import MISSING, LabelledSequences, Sequences
from .._noise_model import (
    NoiseFunction,
    ScoredLabels,
    TimeGrid,
    fit_chain,
    fit_chain_and_noise,
    fit_scale,
    infer_true_labels,
    restrict_chain,
    warn_if_uninformative,
)
from .._utils import HasMethods, Interval, Period, Seed, StrOptions, clone_with_seed, make_generator
from ..model_selection._assignment import assign_step_folds
from ._cross_fit import cross_fit_steps, predict_log_proba

# A flexible estimator would memorise the errors among less certain targets.
_MIN_TARGET_PROBA = 0.8


@dataclass(eq=False, repr=False)
class TemporalNoiseClassifier(MetaEstimatorMixin, SequenceClassifier):
    """Give any per-step classifier a noise function Q(t) and a model of persistent labels.

    The estimator is cross-fitted on single steps. A chain over the true labels is fitted to its
    out-of-fold probabilities, together with Q(t), and the estimator is cross-fitted again on the
    probable true labels. Predictions average the folds' estimators and pass through the chain,
    so they use both earlier and later steps. See the :ref:`guide <annotators>`.

    Parameters
    ----------
    estimator : classifier
        A classifier of rows with `predict_proba`, such as boosted trees, or a Pipeline.
    n_folds : int, default=3
        The number of folds. They keep groups together, else sequences, else blocks of them.
    period : float, str or timedelta, default=None
        The length of the noise's cycle, such as 24 or "1D", if it repeats.
    missing_label : object, default=None
        A value that marks a missing label, beside NaN, None, `pd.NA` and masked entries.
    class_weight : dict or "balanced", default=None
        A factor on each class's predicted probability. It does not affect the noise estimate.
    n_jobs : int, default=None
        How many folds to fit in parallel. None means 1, and -1 all processors.
    random_state : int, Generator or RandomState, default=None
        Seeds the folds, and any `random_state` of the estimator that is None.

    Attributes
    ----------
    estimators_ : list of classifiers
        The clone of each fold, fitted on indices into `classes_`.
    classes_ : ndarray of shape (n_classes,)
        The labels seen in `fit`.
    noise_function_ : NoiseFunction
        The estimate of Q(t).
    noise_functions_ : dict of NoiseFunction
        Each annotator's Q(t), if `fit` was given annotators.
    error_persistence_ : float
        The estimated probability that a label's error, or its absence, repeats in the next.
    n_features_in_ : int
        The number of features at each step.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if the sequences were data frames.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sktemporalnoise import TemporalLabelNoise, TemporalNoiseClassifier
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> X, y = make_hmm_sequences(100, 20, random_state=0)
    >>> y_noisy = TemporalLabelNoise("linear", rate=0.3, random_state=0).fit_transform(y)
    >>> clf = TemporalNoiseClassifier(LogisticRegression(), random_state=0).fit(X, y_noisy)
    >>> clf.score(X, y) > 0.95
    True
    """

    estimator: BaseEstimator
    _: KW_ONLY
    n_folds: int = 3
    period: Period = None
    missing_label: object = None
    class_weight: dict[object, float] | str | None = None
    n_jobs: int | None = None
    random_state: Seed = None

    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict_proba"])],
        "n_folds": [Interval(Integral, 2, None, closed="left")],
        "period": [Real, str, timedelta, np.timedelta64, None],
        "missing_label": "no_validation",
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
    }

    @property
    def error_persistence_(self) -> float:
        """The estimated probability that a label's error, or its absence, repeats in the next."""
        check_is_fitted(self, "noise_function_")
        return self._chain.persistence

    def _fit(self, data: LabelledSequences, context: CallbackContext) -> np.ndarray | None:
        rng = make_generator(self.random_state, "training")
        grid = TimeGrid.from_steps(data)
        folds = assign_step_folds(data, self.n_folds, rng)
        cross_fit = partial(
            cross_fit_steps,
            clone_with_seed(self.estimator, rng),
            data.X.to_array(),
            n_classes=len(data.classes),
            splits=list(PredefinedSplit(folds).split()),
            n_jobs=self.n_jobs,
        )
        self.estimators_, scores = cross_fit(data.labels)
        scored = ScoredLabels.from_steps(scores, data, grid)
        chain, Q = fit_chain_and_noise(scored, None, grid)
        targets = _select_targets(chain.compute_posterior(scored, Q), data.labels, folds)
        if (targets != data.labels).any():
            self.estimators_, scores = cross_fit(targets)
            scored = replace(scored, scores=scores)
            chain, Q = fit_chain_and_noise(scored, Q, grid)
        self._prediction_chain = replace(chain, bias=chain.bias.mean(axis=0, keepdims=True))
        if data.sample_weight is not None:  # Q is fixed by now, so the weights cannot bias it.
            self.estimators_, scores = cross_fit(targets, weights=data.sample_weight)
            scored = replace(scored, scores=scores)
            chain = fit_chain(scored, Q, grid, chain)
        warn_if_uninformative(type(self).__name__, scored)
        self._chain = restrict_chain(scored, chain, Q, grid)
        self._score_scale = fit_scale(scored, Q)
        self.noise_function_ = NoiseFunction._from_grid(Q, grid, data.classes)
        return None if data.annotations is None else scores

    def _predict_step_scores(self, X: Sequences) -> np.ndarray:
        features, n_classes = X.to_array(), len(self.classes_)
        total = sum(predict_log_proba(fitted, features, n_classes) for fitted in self.estimators_)
        return np.asarray(total / len(self.estimators_))

    def _predict_step_proba(self, X: Sequences) -> np.ndarray:
        steps = X.layout.get_step_indices()
        labels, trusted = np.full(len(steps), MISSING), np.zeros(len(steps), dtype=bool)
        scored = ScoredLabels(self._predict_step_scores(X), labels, trusted, 0 * steps, steps == 0)
        return self._apply_class_weights(self._prediction_chain.predict_proba(scored))

    def _infer_true_labels(self, data: LabelledSequences) -> np.ndarray:
        scores = self._predict_step_scores(data.X)
        return infer_true_labels(scores, data, self._chain, self.noise_function_, self._score_scale)


def _select_targets(posterior: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the most probable class of the confident steps, which are at least half of a fold."""
    targets, confidence = np.full_like(labels, MISSING), posterior.max(axis=1)
    for fold in np.unique(folds[labels != MISSING]):
        steps = np.flatnonzero((folds == fold) & (labels != MISSING))
        steps = steps[confidence[steps] >= min(_MIN_TARGET_PROBA, np.median(confidence[steps]))]
        targets[steps] = posterior[steps].argmax(axis=1)
    return targets
