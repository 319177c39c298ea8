"""The model-specific half of the loop: a weighted fit, and the default outlier threshold."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._data import sample_rows
from .._utils import fit_weighted
from ._outlyingness import (
    INLIER_SHARE,
    compute_inlier_quantile,
    compute_outlyingness,
    estimate_center_and_scale,
)
from ._penalties import compute_weights

# Stands for log(0), so that differences stay finite.
_LOG_ZERO = -1e30
_MAX_THRESHOLD_ROWS = 20_000
# The default threshold lies this many gaps below the median log-density, where a gap is the
# distance from the median to the lowest decile, and at least that of a Gaussian.
_THRESHOLD_GAPS, _GAUSSIAN_GAP = 3, 1.125
# A smaller class is too small to be modelled, so its labels are never outliers.
_MIN_CLASS_SIZE = 10

type LogLikelihoodFunction = Callable[[BaseEstimator, np.ndarray, np.ndarray | None], ArrayLike]


class Likelihood(ABC):
    """A model with its training data. It holds the result of the last `refit_model`.

    The default methods are for a density, and are independent of its units.
    """

    distance: np.ndarray  # each sample's compute_outlyingness
    threshold_offset = 0.0  # lowers the default log threshold
    min_outlier_excess = 0.15  # see `find_contaminated_points`

    @abstractmethod
    def refit_model(self, weights: np.ndarray) -> np.ndarray:
        """Fit the model with these weights, and return each sample's log-likelihood."""

    def compute_leverage(self) -> np.ndarray:
        """Return the outlyingness that lets a sample move the fit with a small residual."""
        return np.ones(len(self.distance))

    def compute_trimming_weights(self, log_p: np.ndarray) -> np.ndarray:
        """Return weights that move a start toward the samples that it fits best.

        In a regression they fall with the squared residual, however inflated the variance is.
        """
        deviance = log_p.max() - log_p + 1e-300
        return np.asarray(np.minimum(compute_inlier_quantile(deviance), deviance) / deviance)

    def estimate_log_threshold(self, log_p: np.ndarray, weights: np.ndarray, penalty: str) -> float:
        """Return the default log threshold, from the spread of the inliers' densities.

        For Gaussian residuals it lies 2.7 standard deviations out, which costs 3% in variance.
        """
        log_p = sample_rows(log_p, _MAX_THRESHOLD_ROWS)
        weights = sample_rows(weights, _MAX_THRESHOLD_ROWS)
        order = np.argsort(log_p)
        ranks = np.cumsum(weights[order]) - weights[order] / 2
        decile, median = np.interp(np.array([0.1, 0.5]) * weights.sum(), ranks, log_p[order])
        gap = max(median - decile, _GAUSSIAN_GAP)
        return float(median - _THRESHOLD_GAPS * gap - self.threshold_offset)

    def score_fits(self, log_p: np.ndarray, log_thresholds: np.ndarray) -> np.ndarray:
        """Score several fits, one in each row of `log_p`, under a common threshold."""
        return np.asarray(log_p.clip(min=log_thresholds.max()).sum(axis=1))


class GaussianResiduals(Likelihood):
    """A regression whose residuals are Gaussian, with one variance for each target."""

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        self.X, self.y = X, y
        self.distance = compute_outlyingness(np.column_stack([X, y]))
        center, scale = estimate_center_and_scale(y.reshape(len(y), -1))
        # Without a floor, the likelihood is unbounded wherever some samples are fitted exactly.
        self.min_variance = (1e-6 * scale + 1e-13 * np.abs(center)) ** 2

    @abstractmethod
    def fit_residuals(self, weights: np.ndarray) -> np.ndarray:
        """Fit the model with these weights, and return its residuals."""

    def compute_leverage(self) -> np.ndarray:
        return compute_outlyingness(self.X)

    def refit_model(self, weights: np.ndarray) -> np.ndarray:
        squares = self.fit_residuals(weights).reshape(len(weights), -1) ** 2
        variance = np.maximum(weights @ squares / weights.sum(), self.min_variance)
        self.scale = np.sqrt(variance)
        return np.asarray(-0.5 * (squares / variance + np.log(2 * np.pi * variance)).sum(axis=1))


class RegressorLikelihood(GaussianResiduals):
    """Gaussian residuals about any regressor."""

    def __init__(self, estimator: BaseEstimator, X: np.ndarray, y: np.ndarray) -> None:
        super().__init__(X, y)
        self.estimator = estimator

    def fit_residuals(self, weights: np.ndarray) -> np.ndarray:
        self.fitted = fit_weighted(self.estimator, self.X, self.y, weights)
        return np.asarray(self.y - self.fitted.predict(self.X).reshape(self.y.shape))


@dataclass(eq=False)
class CustomLikelihood(Likelihood):
    """Any estimator, with a function that gives its log-likelihoods."""

    estimator: BaseEstimator
    X: np.ndarray
    y: np.ndarray | None
    function: LogLikelihoodFunction
    distance: np.ndarray

    def refit_model(self, weights: np.ndarray) -> np.ndarray:
        self.fitted = fit_weighted(self.estimator, self.X, self.y, weights)
        log_p = np.asarray(self.function(self.fitted, self.X, self.y), dtype=float)
        if log_p.shape != weights.shape or not (log_p < np.inf).all():
            raise ValueError(
                f"log_likelihood must return one number for each of the {len(weights)} samples, "
                f"and neither NaN nor +inf. Got shape {log_p.shape} and maximum {log_p.max()}."
            )
        return log_p.clip(min=_LOG_ZERO)

    def compute_leverage(self) -> np.ndarray:
        return super().compute_leverage() if self.y is None else compute_outlyingness(self.X)


class ClassifierLikelihood(Likelihood):
    """The probability that a classifier gives to each label."""

    # A classifier fitted to the bulk misclassifies many far samples that are labelled correctly.
    min_outlier_excess = 0.8

    def __init__(self, estimator: BaseEstimator, X: np.ndarray, y: np.ndarray) -> None:
        self.estimator, self.X, self.y = estimator, X, y
        classes, self.labels = np.unique(y, return_inverse=True)
        self.class_rows = [np.flatnonzero(self.labels == k) for k in range(len(classes))]
        medians = np.array([np.median(X[rows], axis=0) for rows in self.class_rows])
        self.distance = compute_outlyingness(X - medians[self.labels])
        for rows in self.class_rows:  # Every class keeps an inlier, however wide it is.
            self.distance[rows] /= self.distance[rows].min()
        is_large = np.bincount(self.labels) >= _MIN_CLASS_SIZE
        self.exempt = ~is_large[self.labels] & (is_large.sum() >= 2)

    def refit_model(self, weights: np.ndarray) -> np.ndarray:
        self.fitted = fit_weighted(self.estimator, self.X, self.y, weights)
        self.proba = self.fitted.predict_proba(self.X).clip(min=1e-300)
        return np.where(self.exempt, 0, np.log(self.proba[np.arange(len(self.y)), self.labels]))

    def compute_leverage(self) -> np.ndarray:
        return self.distance

    def compute_trimming_weights(self, log_p: np.ndarray) -> np.ndarray:
        """Drop the least probable samples of each class, so that no class is lost."""
        weights = np.empty(len(log_p))
        for rows in self.class_rows:
            weights[rows] = -log_p[rows] <= compute_inlier_quantile(-log_p[rows])
        return weights

    def estimate_log_threshold(self, log_p: np.ndarray, weights: np.ndarray, penalty: str) -> float:
        """Return the log threshold below which labels are twice as common as the model expects.

        Improbable labels are part of any classifier's model, and removing their weight makes it
        overconfident. So the threshold maximises the weight removed from the observed labels, minus
        twice the weight that would be removed from labels drawn from the model.
        """
        p = np.exp(log_p)
        typical = np.bincount(self.labels, weights * p) / np.bincount(self.labels, weights)
        # The threshold stays below half of every class's mean probability, so that none is lost.
        candidates = np.log(min(typical.min() / 2, 0.25)) - np.linspace(7, 0, 71)
        observed, edges = np.histogram(log_p.clip(min=-20), 200, (-20, 0))
        expected, _ = np.histogram(np.log(self.proba), 200, (-20, 0), weights=self.proba)
        removed = 1 - compute_weights((edges[1:] + edges[:-1]) / 2 - candidates[:, None], penalty)
        return float(candidates[np.argmax(removed @ (observed - 2 * expected))])

    def score_fits(self, log_p: np.ndarray, log_thresholds: np.ndarray) -> np.ndarray:
        """Return each fit's likelihood when mixed with its optimal share of random labels."""
        p, chance = np.exp(log_p), 1 / len(self.class_rows)
        shares = np.geomspace(1e-4, 2 * (1 - INLIER_SHARE), 25)
        scores = [np.log(p + share * (chance - p)).sum(axis=1) for share in shares]
        return np.asarray(np.max(scores, axis=0))
