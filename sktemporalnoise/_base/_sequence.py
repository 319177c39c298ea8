"""What every classifier of sequences shares."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.callback import CallbackContext, CallbackSupportMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from .._data import (
    MISSING,
    LabelledSequences,
    Layout,
    Sequences,
    check_comparable,
    read_features,
    read_step_labels,
    validate_labelled,
)
from .._noise_model import (
    AnnotatorModel,
    NoiseFunction,
    estimate_noise_functions,
    fit_annotator_model,
)
from .._utils import StepsArray, StepsLike, _fit_context

# The estimated size of a true class is at least this share of its labels.
_MIN_TRUE_SHARE = 0.1
# Integer weights up to this mean are counts of repeated rows.
_MAX_MEAN_REPEATS = 10


class SequenceClassifier(CallbackSupportMixin, ClassifierMixin, BaseEstimator):
    """Base of the classifiers that give each step of a sequence a label.

    A subclass has the parameters `missing_label`, `period` and `class_weight`, and implements
    `_fit`, `_predict_step_scores`, `_predict_step_proba` and `_infer_true_labels`.
    """

    # With routing on, a search or Pipeline passes these on without a set_fit_request call.
    __metadata_request__fit = {"times": True, "trusted": True, "annotators": True, "groups": True}

    classes_: np.ndarray
    noise_function_: NoiseFunction
    missing_label: object
    _annotator_model: AnnotatorModel | None
    _class_weights: np.ndarray | None
    class_weight: dict[object, float] | str | None

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(
        self,
        X: StepsLike,
        y: StepsLike,
        *,
        times: StepsLike | None = None,
        trusted: StepsLike | None = None,
        annotators: StepsLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: StepsLike | None = None,
    ) -> Self:
        """Learn to predict the true labels from noisy ones.

        Parameters
        ----------
        X : array-like of shape (n_sequences, n_steps, n_features), or list of arrays
            The sequences, which may differ in length or end in NaN padding.
        y : array-like of shape (n_sequences, n_steps) or (n_sequences, n_steps, n_annotators)
            The observed labels, or a list with each sequence's. Any may be missing.
        times : array-like of shape (n_sequences, n_steps), or list of arrays, default=None
            Each step's time, as numbers, datetimes or timedeltas; by default, its index.
        trusted : boolean array-like shaped like y, default=None
            Which labels are verified, and so free of noise.
        annotators : array-like of shape (n_sequences,) or shaped like y, default=None
            Who labelled each sequence or step, if `y` has one label for each step.
        groups : array-like of shape (n_sequences,), default=None
            Each sequence's group, such as its subject. No internal split divides a group.
        sample_weight : array-like of shape (n_sequences,) or (n_sequences, n_steps), default=None
            The weight of each sequence's steps, or of each step, in the classifier's loss. The
            noise is estimated without weights, from the labels whose weight is positive.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._clear_noise_functions()
        data = validate_labelled(
            self,
            X,
            y,
            times,
            trusted,
            annotators=annotators,
            groups=groups,
            sample_weight=sample_weight,
            reset=True,
        )
        context = self._init_callback_context(max_subtasks=None)
        context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        self._class_weights = self._annotator_model = None
        data = _expand_rows(data)
        scores = self._fit(data, context)
        if scores is not None:
            fit = fit_annotator_model(scores, data)
            self.noise_function_, self.noise_functions_ = estimate_noise_functions(
                fit.posterior, data
            )
            self._annotator_model = fit.model
        if self.class_weight is not None:
            self._class_weights = self._compute_class_weights(data)
        context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})
        return self

    def label_posterior(
        self,
        X: StepsLike,
        y: StepsLike,
        *,
        times: StepsLike | None = None,
        trusted: StepsLike | None = None,
        annotators: StepsLike | None = None,
    ) -> StepsArray:
        """Estimate the probability of each true class, given the features and the observed labels.

        For the training data themselves, prefer :func:`~sktemporalnoise.audit_labels`.

        Parameters
        ----------
        X : array-like of shape (n_sequences, n_steps, n_features), or list of arrays
            The sequences.
        y : array-like of shape (n_sequences, n_steps) or (n_sequences, n_steps, n_annotators)
            The observed labels, or a list with each sequence's. Any may be missing.
        times : array-like of shape (n_sequences, n_steps), or list of arrays, default=None
            Each step's time, if `fit` was given times.
        trusted : boolean array-like shaped like y, default=None
            Which labels are verified. They get probability 1.
        annotators : array-like of shape (n_sequences,) or shaped like y, default=None
            Who labelled each sequence or step, if `y` has one label for each step.

        Returns
        -------
        proba : ndarray of shape (n_sequences, n_steps, n_classes), or list of arrays
            In the layout of `X`, and NaN at padding.
        """
        check_is_fitted(self, "noise_function_")
        data = validate_labelled(self, X, y, times, trusted, annotators=annotators, reset=False)
        if self._annotator_model is not None:
            scores = self._predict_step_scores(data.X)
            posterior = self._annotator_model.compute_posterior(scores, data)
        elif data.annotations is None:
            posterior = self._infer_true_labels(data)
        else:
            raise ValueError(
                f"y has {len(data.annotations.names)} annotators, but fit was given none. Pass "
                "them to fit too, or pass one label for each step."
            )
        return data.layout.restore_layout(posterior, np.nan)

    def _clear_noise_functions(self) -> None:
        """Mark the estimator as unfitted, so that a failed fit leaves no mixed model."""
        for name in ("noise_function_", "noise_functions_"):
            self.__dict__.pop(name, None)

    def _fit(self, data: LabelledSequences, context: CallbackContext) -> np.ndarray | None:
        """Fit the model to `data.labels`, and set `noise_function_` last.

        If `data.annotations` is set, return the class log-probabilities of every step, up to a
        constant, each as far as possible from a model that did not train on it.
        """
        raise NotImplementedError

    def _infer_true_labels(self, data: LabelledSequences) -> np.ndarray:
        """Return the posterior given `data.labels`, with shape (n_real_steps, n_classes)."""
        raise NotImplementedError

    def _predict_step_scores(self, X: Sequences) -> np.ndarray:
        """Return the scores that `_fit` returns for its data, which ignore `class_weight`."""
        raise NotImplementedError

    def _compute_class_weights(self, data: LabelledSequences) -> np.ndarray:
        """Return a factor for each class. "balanced" refers to the shares of the true classes."""
        observed = np.bincount(data.labels[data.labels != MISSING], minlength=len(data.classes))
        Q = self.noise_function_._evaluate_at(data.positions[:: 1 + len(data.labels) // 1000])
        counts = np.linalg.lstsq(Q.mean(axis=0).T, observed)[0].clip(min=_MIN_TRUE_SHARE * observed)
        classes = data.classes
        return np.asarray(
            compute_class_weight(
                self.class_weight, classes=classes, y=classes, sample_weight=counts.clip(min=1)
            )
        )

    def _apply_class_weights(self, proba: np.ndarray) -> np.ndarray:
        """Return the probabilities that training with `class_weight` converges to."""
        if self._class_weights is None:
            return proba
        weighted = (proba + np.finfo(float).tiny) * self._class_weights
        return np.asarray(weighted / weighted.sum(axis=-1, keepdims=True))

    def _predict_step_proba(self, X: Sequences) -> np.ndarray:
        """Return the probability of each true class, with shape (n_real_steps, n_classes)."""
        raise NotImplementedError

    def _predict_step_classes(self, X: Sequences) -> np.ndarray:
        """Return the index of each real step's predicted class."""
        return self._predict_step_proba(X).argmax(axis=1)

    def _read_input(self, X: StepsLike) -> Sequences:
        check_is_fitted(self, "noise_function_")
        return read_features(X, self)

    def predict_proba(self, X: StepsLike) -> StepsArray:
        """Estimate the probability of each true class at each step.

        Parameters
        ----------
        X : array-like of shape (n_sequences, n_steps, n_features), or list of arrays
            The sequences.

        Returns
        -------
        proba : ndarray of shape (n_sequences, n_steps, n_classes), or list of arrays
            In the layout of `X`, and NaN at padding.
        """
        sequences = self._read_input(X)
        return sequences.layout.restore_layout(self._predict_step_proba(sequences), np.nan)

    def predict(self, X: StepsLike) -> StepsArray:
        """Predict the true label of each step.

        Parameters
        ----------
        X : array-like of shape (n_sequences, n_steps, n_features), or list of arrays
            The sequences.

        Returns
        -------
        y : ndarray of shape (n_sequences, n_steps), or list of arrays
            In the layout of `X`. If there is padding, it is masked.
        """
        sequences = self._read_input(X)
        return sequences.layout.restore_layout(self.classes_[self._predict_step_classes(sequences)])

    def score(self, X: StepsLike, y: StepsLike, sample_weight: StepsLike | None = None) -> float:
        """Return the accuracy over the steps that have a label.

        Parameters
        ----------
        X : array-like of shape (n_sequences, n_steps, n_features), or list of arrays
            The sequences.
        y : array-like of shape (n_sequences, n_steps), or list of arrays
            The labels to compare with, taken as they are.
        sample_weight : array-like of shape (n_sequences,) or shaped like y, default=None
            A weight for each sequence's steps, or for each step.

        Returns
        -------
        accuracy : float
            The share of labelled steps that are predicted right.
        """
        sequences = self._read_input(X)
        layout = sequences.layout
        classes, labels = read_step_labels(y, layout, sequences.n_features, self.missing_label)
        labelled = labels != MISSING
        check_comparable(classes, self.classes_)
        predicted = self.classes_[self._predict_step_classes(sequences)[labelled]]
        weights = (
            None if sample_weight is None else layout.read_sample_weight(sample_weight)[labelled]
        )
        return float(np.average(predicted == classes[labels[labelled]], weights=weights))


def _expand_rows(data: LabelledSequences) -> LabelledSequences:
    """Make independent rows follow scikit-learn's rule that an integer weight repeats its row.

    They are sorted too, so that the random validation folds don't depend on their order.
    """
    if data.annotations is not None or data.layout.lengths.max() > 1:
        return data
    features, weights = data.X.to_array(), data.sample_weight
    rows = np.lexsort([data.positions, data.labels, *features.T])
    if weights is not None and not (weights % 1).any() and weights.mean() <= _MAX_MEAN_REPEATS:
        rows, weights = rows.repeat(weights[rows].astype(np.intp)), None
    layout = Layout("rows", np.ones_like(rows), np.ones_like(rows))
    return replace(
        data,
        X=Sequences(layout, features[None, rows]),
        layout=layout,
        segments=layout,
        labels=data.labels[rows],
        trusted=data.trusted[rows],
        positions=data.positions[rows],
        groups=None if data.groups is None else data.groups[rows],
        sample_weight=None if weights is None else weights[rows],
    )
