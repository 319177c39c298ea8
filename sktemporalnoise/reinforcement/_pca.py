"""Principal component analysis with reinforcements."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_array, check_is_fitted

from .._data import read_rows
from .._utils import Interval, _fit_context
from ._base import BaseReinforced
from ._likelihoods import Likelihood
from ._outlyingness import compute_inlier_quantile, compute_outlyingness

# With fewer samples for each component, the model overfits so much that an excluded inlier could
# never regain its weight.
_SAMPLES_PER_COMPONENT = 10


class _ProbabilisticPCA(Likelihood):
    """A Gaussian with its own variance along each component, and one variance across the rest."""

    # The samples farthest along a component are the most informative about its direction.
    threshold_offset = 6.0

    def __init__(self, X: np.ndarray, n_components: int) -> None:
        self.X, self.distance = X, compute_outlyingness(X)
        self.rank = min(n_components, X.shape[1] - 1, len(X) // _SAMPLES_PER_COMPONENT)
        squares = ((X - np.median(X, axis=0)) ** 2).mean(axis=1)
        self.min_variance = 1e-6 * (compute_inlier_quantile(squares) or squares.max() or 1)

    def refit_model(self, weights: np.ndarray) -> np.ndarray:
        n_samples, n_features = self.X.shape
        shares = weights / weights.sum()
        self.mean = shares @ self.X
        centered = self.X - self.mean
        scaled = centered * np.sqrt(shares)[:, None]
        if n_features <= n_samples:
            values, vectors = np.linalg.eigh(scaled.T @ scaled)
            self.variances, self.axes = values[::-1].clip(min=0), vectors.T[::-1]
        else:
            vectors, singular, _ = np.linalg.svd(scaled.T, full_matrices=False)
            self.variances, self.axes = singular**2, vectors.T

        n_rest = n_features - self.rank
        along = self.variances[: self.rank].clip(min=self.min_variance)
        across = max(self.variances[self.rank :].sum() / n_rest, self.min_variance)
        inside = (centered @ self.axes[: self.rank].T) ** 2
        outside = np.einsum("ij,ij->i", centered, centered) - inside.sum(axis=1)
        constant = np.log(2 * np.pi * along).sum() + n_rest * np.log(2 * np.pi * across)
        distances = inside @ (1 / along) + outside.clip(min=0) / across
        return np.asarray(-0.5 * (distances + constant))


@dataclass(eq=False, repr=False)
class ReinforcedPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseReinforced):
    """Principal component analysis that ignores outliers.

    A sample's probability is its density under probabilistic PCA. As in plain PCA, features are
    centred but not scaled.

    It also takes the parameters of :class:`ReinforcedEstimator` from `penalty` on, and has its
    attributes from `sample_weight_` on.

    Parameters
    ----------
    n_components : int, default=None
        The number of components to keep; by default, ``min(n_samples, n_features)``.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes of the weighted samples, by falling variance.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Its share of the total.
    mean_ : ndarray of shape (n_features,)
        The weighted mean.
    n_components_ : int
        The number of components.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.reinforcement import ReinforcedPCA
    >>> X = np.random.default_rng(0).normal(0, [5, 0.5], (200, 2))
    >>> X[:30, 1] += 100
    >>> abs(ReinforcedPCA(n_components=1).fit(X).components_).round(1)
    array([[1., 0.]])
    """

    n_components: int | None = None

    _parameter_constraints = {
        **BaseReinforced._parameter_constraints,
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
    }

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit to X of shape (n_samples, n_features). y is ignored."""
        X = read_rows(self, X, reset=True)
        n_components = self.n_components or min(X.shape)
        if n_components > min(X.shape):
            raise ValueError(
                f"n_components={n_components} exceeds the size of X: n_samples={len(X)} and "
                f"n_features={X.shape[1]}."
            )
        model = _ProbabilisticPCA(X, n_components)
        self._fit_reinforced(model)
        weights, variances = self.sample_weight_, model.variances[:n_components]
        bias = 1 - weights @ weights / weights.sum() ** 2  # (n - 1) / n for equal weights
        self.mean_, self.n_components_ = model.mean, n_components
        self.components_ = svd_flip(None, model.axes[:n_components].copy(), False)[1]
        self.explained_variance_ = variances / (bias or 1)
        self.explained_variance_ratio_ = variances / (model.variances.sum() or 1)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Project samples on the components. The result has shape (n_samples, n_components)."""
        return np.asarray((self._validate_features(X) - self.mean_) @ self.components_.T)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Map coordinates of shape (n_samples, n_components) back to the feature space."""
        check_is_fitted(self)
        return np.asarray(check_array(X) @ self.components_ + self.mean_)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_
