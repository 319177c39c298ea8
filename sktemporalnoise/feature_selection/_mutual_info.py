"""Mutual information between features and true classes, from nearest neighbours."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma
from sklearn.utils import check_random_state

from .._data import validate_table
from .._noise_model import FLIP_RATE_CONSTRAINT, Calibration, read_flip_rates
from .._utils import Interval, compile_kernel, validate_params
from ._copies import select_independent_rows
from ._memberships import count_voters, fit_memberships
from ._neighbors import find_neighbors, normalize_features

_MAX_BALL_CLASSES = 10  # bounds the memory of the neighbour lists
CONSTRAINTS = {
    "flip_rate": FLIP_RATE_CONSTRAINT,
    "n_neighbors": [Interval(Integral, 1, None, closed="left")],
    "missing_label": "no_validation",
    "random_state": ["random_state"],
}


@validate_params(CONSTRAINTS, prefer_skip_nested_validation=True)
def noise_tolerant_mutual_info(
    X: ArrayLike,
    y: ArrayLike,
    *,
    flip_rate: ArrayLike | str = "auto",
    n_neighbors: int = 10,
    missing_label: object = None,
    random_state: int | np.random.RandomState | None = None,
) -> float:
    """Estimate the information that all the features together carry about the true class.

    Each row gets a probability of truly belonging to each class. A ball around it grows until it
    holds an expected `n_neighbors` members of the class; the fewer rows that takes, the higher the
    information. See the :ref:`guide <feature_selection>`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The features, continuous or discrete. Only each one's order matters, not its units.
    y : array-like of shape (n_samples,)
        The observed labels. Rows without one are left out.
    flip_rate : "auto", float or array-like of shape (n_classes,), default="auto"
        The probability that a label is wrong, for all classes or for each in sorted order. "auto"
        estimates it. 0 gives the uncorrected estimator.
    n_neighbors : int, default=10
        The expected members of a class in each ball. More lowers the variance and raises the bias.
    missing_label : scalar, default=None
        A value that marks a missing label, besides NaN, None and masked entries.
    random_state : int, RandomState instance or None, default=None
        Breaks ties between distances. Pass an int for reproducible results.

    Returns
    -------
    mutual_info : float
        In nats, and never negative. It is one number for the whole of `X`, where
        :func:`~sklearn.feature_selection.mutual_info_classif` gives one for each feature.

    See Also
    --------
    NoiseTolerantMISelector : Selects features by this estimate.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.feature_selection import noise_tolerant_mutual_info
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=2000)
    >>> X = rng.normal(4 * y)[:, None]  # holds 0.63 nats
    >>> y_noisy = np.where(rng.random(2000) < 0.2, 1 - y, y)
    >>> round(noise_tolerant_mutual_info(X, y_noisy, flip_rate=0, random_state=0), 1)
    0.2
    >>> round(noise_tolerant_mutual_info(X, y_noisy, random_state=0), 1)
    0.6
    """
    X, classes, labels = validate_table(None, X, y, missing_label=missing_label)
    flip_rates = read_flip_rates(flip_rate, len(classes))
    rng = check_random_state(random_state)
    X, labels = select_independent_rows(X, labels, rng)
    varies = np.ptp(X, axis=0) > 0
    if not varies.any():
        return 0.0
    Z = normalize_features(X[:, varies], rng)
    return evaluate_features(Z, labels, flip_rates, n_neighbors)[0]


def evaluate_features(
    Z: np.ndarray,
    labels: np.ndarray,
    flip_rates: np.ndarray | None,
    n_members: int,
    min_neighbors: int = 0,
) -> tuple[float, Calibration, np.ndarray]:
    """Return the information in normalised features, the memberships and the neighbour lists."""
    max_ball_size = get_max_ball_size(n_members, int(labels.max()) + 1)
    neighbors = find_neighbors(Z, max(min_neighbors, max_ball_size, count_voters(len(Z))))
    fit = fit_memberships(Z, neighbors, labels, flip_rates)
    information = estimate_mutual_info(neighbors[:, :max_ball_size], fit.posterior, n_members)
    return max(0.0, information), fit, neighbors


def get_max_ball_size(n_members: int, n_classes: int) -> int:
    """Return the most rows in a ball: twice the number required if classes are evenly mixed."""
    return 2 * n_members * min(n_classes, _MAX_BALL_CLASSES)


def estimate_mutual_info(neighbors: np.ndarray, memberships: np.ndarray, n_members: int) -> float:
    """Average log P(class | ball) - log P(class) over rows and their memberships.

    The digamma of a count is an unbiased log-rate. Soft memberships vary less than counts, so they
    are counted in smaller units: this is Ross's estimator for hard ones, and 0 for constant ones.
    """
    total = memberships.sum(axis=0)
    unit = (memberships**2).sum(axis=0) / total
    members, size = _grow_balls(neighbors, memberships, n_members)
    local = digamma(members / unit + 1) - digamma(np.arange(neighbors.shape[1] + 1) + 1)[size]
    overall = digamma(total / unit) - digamma(len(memberships))
    return float((memberships * (local - overall)).sum() / len(memberships))


@compile_kernel
def _grow_balls(
    neighbors: np.ndarray, memberships: np.ndarray, n_members: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the members and rows inside each row's ball for each class, its edge excluded."""
    members = np.empty(memberships.shape)
    size = np.empty(memberships.shape, dtype=np.intp)
    for i in range(len(memberships)):
        for c in range(memberships.shape[1]):
            mass, count = 0.0, 0
            for j in neighbors[i]:
                if mass + memberships[j, c] >= n_members:
                    break
                mass += memberships[j, c]
                count += 1
            members[i, c], size[i, c] = mass, count
    return members, size
