"""A classifier and its noise model, fitted by EM."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from .._base import TabularClassifier
from .._data import MISSING, LogTailScaler, read_rows, validate_table
from .._noise_model import NoiseFunction
from .._utils import HasMethods, Interval, StrOptions, _fit_context, fit_weighted, warn_caller
from ..model_selection._assignment import assign_folds
from ..noise._quadrants import Quadrants
from ._flips import FlipModel, fit_flip_model

_MIN_PROBA = 1e-4  # keeps the logits finite where a forest predicts exactly 0
_MIN_WEIGHT = 1e-3  # less probable classes are omitted from the weighted fit, for speed
_MIN_EVIDENCE = 1.0  # nats over the model without noise: Akaike's penalty for one parameter
_TAIL_LIMIT = 4.0  # standard deviations; bounds a glitch's leverage on the logistic regression


class _Iteration(NamedTuple):
    """The result of one EM iteration."""

    targets: np.ndarray  # the soft labels to which the estimator was fitted
    logits: np.ndarray  # out of fold
    flips: FlipModel
    log_likelihood: float


@dataclass(eq=False, repr=False)
class NonUniformNoiseClassifier(MetaEstimatorMixin, TabularClassifier):
    """Learn any probabilistic classifier together with a simple model of where labels flip.

    Each EM iteration fits the noise model to the classifier's out-of-fold probabilities, by the
    likelihood of the observed labels, and refits the classifier to the posterior of the true
    classes. If the noise model does not raise that likelihood, the noise is not identified:
    the result is the uncorrected classifier, with flip rates of 0.

    Parameters
    ----------
    estimator : classifier, default=None
        It must have `predict_proba`, and its `fit`, or that of the last step of a Pipeline, must
        take `sample_weight`. By default, logistic regression on robustly standardised features.
    noise_model : {"boundary", "quadrant", "uniform"}, default="boundary"
        The flip rate of each class.

        - "boundary": ``base_rate_ + boundary_rate_ * exp(-(margin / boundary_width_) **
          boundary_power_)``. The margin is the log-odds of the class against its best rival, or 0
          if that is negative.
        - "quadrant": one rate in each quadrant of two features.
        - "uniform": one rate.
    features : pair of int or str, default=(0, 1)
        The two columns, by position or name, whose medians divide the quadrants.
    n_folds : int, default=5
        The number of folds. Each iteration fits `estimator` this many times.
    max_iter : int, default=20
        The maximum number of EM iterations.
    tol : float, default=1e-3
        The fit stops when an iteration raises the mean log-likelihood by less than this.
    missing_label : int, float or str, default=None
        A value that marks a missing label, besides NaN, None and masked entries. Such samples are
        left out.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    estimator_ : classifier
        The fitted clone of `estimator`. Its classes are indices into `classes_`, and
        `predict_proba` recalibrates its probabilities.
    base_rate_ : ndarray of shape (n_classes,) or (n_classes, 4)
        Each true class's flip rate away from the boundary. For "quadrant", its rate in each
        quadrant, anticlockwise from the one in which both features are high.
    boundary_rate_ : float
        The additional flip rate at the boundary; 0 unless the model is "boundary".
    boundary_width_ : float
        The margin at which that addition has fallen to 37%.
    boundary_power_ : float
        How abruptly it falls, from 2 for a bell to 8 for a plateau.
    quadrants_ : Quadrants or None
        The two `columns` and their `medians`, for "quadrant".
    noise_function_ : NoiseFunction
        The noise averaged over the training samples, as a constant Q.
    label_posterior_ : ndarray of shape (n_samples, n_classes)
        The probability of each training sample's true class, given its features and its label. It
        is out of fold, so a classifier that memorises labels does not bias it.
    log_likelihood_ : float
        The mean out-of-fold log-likelihood of the observed labels, with the prior's penalty.
    n_iter_ : int
        The number of EM iterations.
    converged_ : bool
        Whether they reached `tol`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sktemporalnoise.noise import NonUniformLabelNoise
    >>> from sktemporalnoise.nonuniform import NonUniformNoiseClassifier
    >>> X, y = make_blobs(4000, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> noise = NonUniformLabelNoise("random", rate=[0.3, 0], random_state=0)
    >>> model = NonUniformNoiseClassifier().fit(*noise.fit_resample(X, y))
    >>> model.base_rate_.round(1)
    array([0.3, 0. ])
    """

    estimator: BaseEstimator | None = None
    _: KW_ONLY
    noise_model: str = "boundary"
    features: Sequence[int | str] = (0, 1)
    n_folds: int = 5
    max_iter: int = 20
    tol: float = 1e-3
    missing_label: object = None

    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict_proba"]), None],
        "noise_model": [StrOptions({"boundary", "quadrant", "uniform"})],
        "features": ["array-like"],
        "n_folds": [Interval(Integral, 2, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "missing_label": "no_validation",
    }

    @_fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, self.classes_, labels = validate_table(self, X, y, missing_label=self.missing_label)
        labelled = labels != MISSING
        X, X_unlabelled, labels = X[labelled], X[~labelled], labels[labelled]
        by_quadrant = self.noise_model == "quadrant"
        self.quadrants_ = Quadrants.from_features(self, X, self.features) if by_quadrant else None
        regions = self._assign_regions(X)
        targets, logits, self._flips, self.log_likelihood_ = self._run_em(X, regions, labels)
        self.estimator_ = self._fit_soft_labels(X, labels, targets)
        posterior = _normalize_rows(self._flips.compute_joint(logits, regions, labels))
        self._set_noise_attributes(posterior, labels)
        self.label_posterior_ = np.empty((len(labelled), len(self.classes_)))
        self.label_posterior_[labelled] = posterior
        if len(X_unlabelled):
            logits = _predict_logits(self.estimator_, X_unlabelled)
            self.label_posterior_[~labelled] = self._flips.predict_proba(logits)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each true class, with shape (n_samples, n_classes)."""
        check_is_fitted(self, "estimator_")
        X = read_rows(self, X, reset=False)
        return self._flips.predict_proba(_predict_logits(self.estimator_, X))

    def flip_rate(self, X: ArrayLike) -> np.ndarray:
        """Return P(wrong label | features, true class), with shape (n_samples, n_classes)."""
        check_is_fitted(self, "estimator_")
        X = read_rows(self, X, reset=False)
        logits = _predict_logits(self.estimator_, X)
        return self._flips.compute_flip_rates(logits, self._assign_regions(X))

    def label_posterior(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return P(true class | features, observed label), with shape (n_samples, n_classes).

        X and y are as in `fit`. Where a label is missing, the result is that of `predict_proba`.
        For the training samples, use `label_posterior_`.
        """
        check_is_fitted(self, "estimator_")
        X, _, labels = validate_table(
            self, X, y, missing_label=self.missing_label, classes=self.classes_, reset=False
        )
        logits = _predict_logits(self.estimator_, X)
        joint = self._flips.compute_joint(logits, self._assign_regions(X), labels.clip(min=0))
        missing = (labels == MISSING)[:, None]
        return np.where(missing, self._flips.predict_proba(logits), _normalize_rows(joint))

    def _run_em(self, X: np.ndarray, regions: np.ndarray, labels: np.ndarray) -> _Iteration:
        """Return the most likely iteration, or the uncorrected fit if noise is not identified."""
        n_regions = 1 if self.quadrants_ is None else 4
        fit_flips = partial(fit_flip_model, regions=regions, labels=labels, n_regions=n_regions)
        targets = np.eye(len(self.classes_))[labels]
        logits = self._predict_out_of_fold(X, labels, targets)
        self._check_held_out_scores(logits, labels)
        no_flips, baseline = fit_flips(logits, "none")
        best = _Iteration(targets, logits, *fit_flips(logits, self.noise_model))
        # Only the first iteration can be tested: later targets leak the held-out labels.
        is_identified = len(labels) * (best.log_likelihood - baseline) > _MIN_EVIDENCE
        self.n_iter_, self.converged_ = 1, not is_identified
        if not is_identified:
            # Without offsets, the calibration leaves the classifier's predictions unchanged.
            no_flips = replace(no_flips, offset=np.zeros(len(self.classes_)))
            return _Iteration(targets, logits, no_flips, baseline)
        while not self.converged_ and self.n_iter_ < self.max_iter:
            targets = _normalize_rows(best.flips.compute_joint(best.logits, regions, labels))
            logits = self._predict_out_of_fold(X, labels, targets)
            current = _Iteration(targets, logits, *fit_flips(logits, self.noise_model))
            gain = current.log_likelihood - best.log_likelihood
            best = current if gain > 0 else best
            self.n_iter_, self.converged_ = self.n_iter_ + 1, bool(gain <= self.tol)
        if not self.converged_:
            warn_caller(
                f"The log-likelihood was still rising by more than tol={self.tol} after "
                f"max_iter={self.max_iter} iterations. Raise either.",
                ConvergenceWarning,
            )
        return best

    def _assign_regions(self, X: np.ndarray) -> np.ndarray:
        return np.zeros(len(X), dtype=np.intp) if self.quadrants_ is None else self.quadrants_(X)

    def _fit_soft_labels(
        self, X: np.ndarray, labels: np.ndarray, targets: np.ndarray
    ) -> BaseEstimator:
        """Fit the estimator to one weighted copy of each sample for each probable class."""
        estimator = self.estimator
        if estimator is None:
            estimator = make_pipeline(LogTailScaler(_TAIL_LIMIT), LogisticRegression(max_iter=1000))
        observed = labels[:, None] == np.arange(targets.shape[1])  # kept, so that no class is lost
        rows, classes = np.nonzero(observed | (targets > _MIN_WEIGHT))
        return fit_weighted(estimator, X[rows], classes, targets[rows, classes].clip(min=1e-12))

    def _predict_out_of_fold(
        self, X: np.ndarray, labels: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Return each sample's logits from a fit without it. Every call uses the same folds."""
        folds = assign_folds(labels, np.arange(len(X)), self.n_folds, np.random.default_rng(0))
        singletons = np.flatnonzero(np.bincount(labels)[labels] == 1)
        logits = np.empty_like(targets)
        for train, test in PredefinedSplit(folds).split():
            train = np.concatenate([train, np.intersect1d(test, singletons)])  # Keep every class.
            fitted = self._fit_soft_labels(X[train], labels[train], targets[train])
            logits[test] = _predict_logits(fitted, X[test])
        return logits

    def _set_noise_attributes(self, posterior: np.ndarray, labels: np.ndarray) -> None:
        flips, identity = self._flips, np.eye(len(self.classes_))
        self.base_rate_ = flips.base[:, 0] if self.quadrants_ is None else flips.base
        self.boundary_rate_, self.boundary_power_ = flips.boundary, flips.power
        self.boundary_width_ = flips.scale * flips.width
        counts = posterior.T @ identity[labels] + 1e-12 * identity
        self.noise_function_ = NoiseFunction(_normalize_rows(counts), classes=self.classes_)


def _predict_logits(estimator: BaseEstimator, X: np.ndarray) -> np.ndarray:
    logits: np.ndarray = np.log(estimator.predict_proba(X).astype(float) + _MIN_PROBA)
    if np.isnan(logits).any():
        raise ValueError(
            f"estimator={estimator!r} predicted NaN probabilities. Check X for constant features."
        )
    return logits


def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))
