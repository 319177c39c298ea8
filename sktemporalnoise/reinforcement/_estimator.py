"""Reinforcements for any estimator that takes weights and has a likelihood."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from .._data import read_rows
from .._utils import HasMethods, _fit_context, check_inner_method, delegate_attribute
from ._base import BaseReinforced
from ._likelihoods import (
    ClassifierLikelihood,
    CustomLikelihood,
    LogLikelihoodFunction,
    RegressorLikelihood,
)
from ._outlyingness import compute_outlyingness


def _score_samples(estimator: BaseEstimator, X: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    return np.asarray(estimator.score_samples(X))


@dataclass(eq=False, repr=False)
class ReinforcedEstimator(MetaEstimatorMixin, BaseReinforced):
    """Make any estimator that takes weights and has a likelihood ignore outliers.

    Each sample's probability p is reinforced by an r >= 0, and the fit maximises
    ``sum(log(p + r)) - strength * sum(penalty(r))``. That amounts to refitting the estimator with
    the weights ``p / (p + r)``, a few dozen times.

    Parameters
    ----------
    estimator : estimator
        A classifier with `predict_proba`; a regressor, whose residuals are taken to be Gaussian;
        or a density model with `score_samples`. Its `fit`, or that of the last step of a Pipeline,
        must take `sample_weight`. A model that can fit every sample exactly sees no outliers.
    log_likelihood : callable, default=None
        For any other model: ``log_likelihood(fitted_estimator, X, y)`` returns an array of shape
        (n_samples,).
    penalty : {"l1", "l2"}, default="l1"
        On the reinforcements. "l1" leaves inliers a weight of 1; "l2" lowers weights smoothly.
    strength : float, default=None
        The penalty's factor; higher gives fewer outliers. By default it is set from the data.
    mean_weight : float, default=None
        Sets `strength` so that the weights have this mean, such as 0.9 for about 10% of outliers.
    max_iter : int, default=100
        The maximum number of EM iterations from each start.
    tol : float, default=1e-2
        EM stops when no weight changes by more than this.

    Attributes
    ----------
    estimator_ : estimator
        A clone of `estimator`, fitted with `sample_weight_`.
    classes_ : ndarray of shape (n_classes,)
        The labels, for a classifier.
    sample_weight_ : ndarray of shape (n_samples,)
        The weight of each training sample, from 0 for an outlier to 1.
    strength_ : float
        The strength of the penalty that was used.
    n_iter_ : int
        The number of EM iterations from the start that was kept.
    converged_ : bool
        Whether they reached `tol`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from sktemporalnoise.reinforcement import ReinforcedEstimator
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X @ [1, -2] + rng.normal(0, 0.1, 200)
    >>> y[:30] = 999
    >>> ReinforcedEstimator(Ridge()).fit(X, y).estimator_.coef_.round(1)
    array([ 1., -2.])
    """

    estimator: BaseEstimator
    _: KW_ONLY
    log_likelihood: LogLikelihoodFunction | None = None

    _parameter_constraints = {
        **BaseReinforced._parameter_constraints,
        "estimator": [HasMethods(["fit"])],
        "log_likelihood": [callable, None],
    }

    @_fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit to X of shape (n_samples, n_features), and to y if `estimator` requires targets.

        y has shape (n_samples,) or (n_samples, n_targets).
        """
        estimator, function = self.estimator, self.log_likelihood
        targets: np.ndarray | None
        model: ClassifierLikelihood | RegressorLikelihood | CustomLikelihood
        if is_classifier(estimator):
            rows, targets = self._validate_training_data(X, y, numeric=False)
            check_classification_targets(targets)
            model, required_method = ClassifierLikelihood(estimator, rows, targets), "predict_proba"
        elif is_regressor(estimator):
            multi_output = get_tags(estimator).target_tags.multi_output
            rows, targets = self._validate_training_data(X, y, multi_output=multi_output)
            model, required_method = RegressorLikelihood(estimator, rows, targets), "predict"
        else:
            rows, targets = read_rows(self, X, reset=True), None if y is None else np.asarray(y)
            distance, required_method = compute_outlyingness(rows), "score_samples"
            model = CustomLikelihood(estimator, rows, targets, _score_samples, distance)
        if function is not None:
            model = CustomLikelihood(estimator, rows, targets, function, model.distance)
        elif not hasattr(estimator, required_method):
            raise ValueError(
                f"estimator={type(estimator).__name__} has no {required_method}. Pass "
                "log_likelihood, a function of (fitted_estimator, X, y)."
            )
        self._fit_reinforced(model)
        self.estimator_ = model.fitted
        return self

    classes_ = delegate_attribute("estimator_", "classes_")

    @available_if(check_inner_method("estimator", "predict"))
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the fitted estimator's predictions."""
        X = self._validate_features(X)
        return np.asarray(self.estimator_.predict(X))

    @available_if(check_inner_method("estimator", "predict_proba"))
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the fitted classifier's probabilities, with shape (n_samples, n_classes)."""
        X = self._validate_features(X)
        return np.asarray(self.estimator_.predict_proba(X))

    @available_if(check_inner_method("estimator", "decision_function"))
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the fitted classifier's decision scores."""
        X = self._validate_features(X)
        return np.asarray(self.estimator_.decision_function(X))

    @available_if(check_inner_method("estimator", "score_samples"))
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return the fitted model's log-density at each sample, without reinforcement."""
        X = self._validate_features(X)
        return np.asarray(self.estimator_.score_samples(X))

    @available_if(check_inner_method("estimator", "score"))
    def score(self, X: ArrayLike, y: ArrayLike | None = None) -> float:
        """Return the fitted estimator's own score, in which outliers have full weight."""
        X = self._validate_features(X)
        return float(self.estimator_.score(X, y))

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.target_tags = inner.target_tags
        tags.target_tags.required = is_classifier(self.estimator) or is_regressor(self.estimator)
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags
