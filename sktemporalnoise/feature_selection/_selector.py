"""Greedy backward search by noise-tolerant mutual information."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data import validate_table
from .._noise_model import NoiseFunction, read_flip_rates, select_last_near_best
from .._utils import Interval, StrOptions, _fit_context
from ._copies import select_independent_rows
from ._mutual_info import CONSTRAINTS, estimate_mutual_info, evaluate_features, get_max_ball_size
from ._neighbors import find_neighbors, find_neighbors_without_each_feature, normalize_features

# With more features, dropping one changes a row's neighbours little, so they are searched for in a
# shortlist of its current neighbours that is `_SHORTLIST_FACTOR` times as long as a ball.
_MAX_EXACT_FEATURES = 7
_SHORTLIST_FACTOR = 5


class _Subset(NamedTuple):
    """One subset of features on the elimination path."""

    features: np.ndarray
    mutual_info: float
    noise_matrix: np.ndarray
    log_likelihood: np.ndarray


@dataclass(kw_only=True, eq=False, repr=False)
class NoiseTolerantMISelector(SelectorMixin, BaseEstimator):
    """Select the features with the most joint information about the true class.

    Starting from all the features, each step drops the one whose removal leaves the most
    :func:`noise_tolerant_mutual_info`. Features that matter only in combination are kept, and
    redundant ones are not. They may be continuous or discrete: only the order of each one's values
    matters. See the :ref:`guide <feature_selection>`.

    Parameters
    ----------
    n_features_to_select : "auto", int or float, default="auto"
        How many features to keep, or what share of them. "auto" keeps the smallest set on the
        elimination path whose held-out likelihood is within one standard error of the best.
    flip_rate : "auto", float or array-like of shape (n_classes,), default="auto"
        The probability that a label is wrong, for all classes or for each of `classes_`. "auto"
        estimates it at each step. 0 gives the uncorrected estimator.
    n_neighbors : int, default=10
        The expected members of a class in each ball. More lowers the variance and raises the bias.
    missing_label : scalar, default=None
        A value that marks a missing label, besides NaN, None and masked entries. Such rows are
        left out.
    random_state : int, RandomState instance or None, default=None
        Breaks ties between distances. Pass an int for reproducible results.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        Whether each feature is selected.
    ranking_ : ndarray of shape (n_features,)
        1 for the selected features, 2 for the last one dropped, and so on.
    n_features_to_select_ : int
        The number of selected features.
    mutual_info_ : float
        The information in the selected features, in nats. The selection biases it slightly upward.
    noise_function_ : NoiseFunction
        The constant noise, as given or as learned from the selected features.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.feature_selection import NoiseTolerantMISelector
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 6))
    >>> y = X[:, 1] * X[:, 4] > 0
    >>> y_noisy = y ^ (rng.random(500) < 0.2)
    >>> NoiseTolerantMISelector(random_state=0).fit(X, y_noisy).get_support(indices=True)
    array([1, 4])
    """

    n_features_to_select: int | float | str = "auto"
    flip_rate: ArrayLike | str = "auto"
    n_neighbors: int = 10
    missing_label: object = None
    random_state: int | np.random.RandomState | None = None

    _parameter_constraints = {
        **CONSTRAINTS,
        "n_features_to_select": [
            StrOptions({"auto"}),
            Interval(Integral, 1, None, closed="left"),
            Interval(Real, 0, 1, closed="right"),
        ],
    }

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Select features from X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, self.classes_, labels = validate_table(self, X, y, missing_label=self.missing_label)
        path = list(self._eliminate_features(X, labels, self._get_min_size()))
        if self.n_features_to_select == "auto":
            scores = [subset.log_likelihood for subset in path]
            path = path[: select_last_near_best(scores, n_errors=1) + 1]

        self.ranking_ = np.full(self.n_features_in_, len(path))
        for subset in path[1:]:
            self.ranking_[subset.features] -= 1
        self.support_: np.ndarray = self.ranking_ == 1
        self.n_features_to_select_ = int(self.support_.sum())
        self.mutual_info_ = path[-1].mutual_info
        self.noise_function_ = NoiseFunction(path[-1].noise_matrix, classes=self.classes_)
        return self

    def _get_min_size(self) -> int:
        size = self.n_features_to_select
        if isinstance(size, str):
            return 1
        if not isinstance(size, Integral):
            return max(1, round(float(size * self.n_features_in_)))
        if size > self.n_features_in_:
            raise ValueError(
                f"n_features_to_select={size}, but X has only {self.n_features_in_} feature(s)."
            )
        return int(size)

    def _eliminate_features(
        self, X: np.ndarray, labels: np.ndarray, min_size: int
    ) -> Iterator[_Subset]:
        """Yield all the features, then one fewer at a time."""
        flip_rates = read_flip_rates(self.flip_rate, len(self.classes_))
        random_state = check_random_state(self.random_state)
        X, labels = select_independent_rows(X, labels, random_state)
        points = normalize_features(X, random_state)
        constant = np.ptp(X, axis=0) == 0
        k, max_ball_size = self.n_neighbors, get_max_ball_size(self.n_neighbors, len(self.classes_))
        features = np.arange(X.shape[1])
        while True:
            Z, exact = points.take(features, axis=1), len(features) <= _MAX_EXACT_FEATURES
            n_listed = 0 if exact else _SHORTLIST_FACTOR * max_ball_size
            information, fit, neighbors = evaluate_features(Z, labels, flip_rates, k, n_listed)
            yield _Subset(features, information, fit.noise_matrix, fit.log_likelihood)

            if len(features) == min_size:
                return
            if constant[features].any():
                features = np.delete(features, constant[features].argmax())
                continue
            if exact:
                masks = ~np.eye(len(features), dtype=bool)
                candidates: Iterator[np.ndarray] = (
                    find_neighbors(Z[:, mask], max_ball_size) for mask in masks
                )
            else:
                candidates = find_neighbors_without_each_feature(Z, neighbors, max_ball_size)
            # Candidates share the memberships: refitting them would bias each estimate upward.
            remaining = [estimate_mutual_info(found, fit.posterior, k) for found in candidates]
            features = np.delete(features, np.argmax(remaining))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
