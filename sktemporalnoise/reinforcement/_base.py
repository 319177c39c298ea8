"""The EM loop that all reinforced estimators share."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_X_y

from .._data import read_rows
from .._utils import Interval, StrOptions, warn_caller
from ._likelihoods import Likelihood
from ._outlyingness import find_contaminated_points, suppress_far_weights
from ._penalties import POWER, compute_weights, find_log_threshold

_MAX_CONCENTRATION_STEPS, _CONCENTRATION_TOL = 10, 0.01
# The default strength is re-estimated for this many iterations. Fixing it afterwards prevents
# cycles, since EM at a fixed strength is monotonic.
_CALIBRATION_STEPS = 15
# At this outlyingness a sample makes the solvers ill-conditioned, even if it fits the model.
_ILL_CONDITIONED_DISTANCE = 1e4
# Removing such a sample must gain this many times the score tolerance.
_ILL_CONDITIONED_GAIN = 5


class _Run(NamedTuple):
    weights: np.ndarray
    log_p: np.ndarray
    log_threshold: float
    n_iter: int
    converged: bool


@dataclass(kw_only=True, eq=False, repr=False)
class BaseReinforced(BaseEstimator):
    """Base of the estimators that maximise a reinforced likelihood."""

    penalty: str = "l1"
    strength: float | None = None
    mean_weight: float | None = None
    max_iter: int = 100
    tol: float = 1e-2

    n_features_in_: int = field(init=False)

    _parameter_constraints: ClassVar[dict[str, object]] = {
        "penalty": [StrOptions(set(POWER))],
        "strength": [Interval(Real, 0, None, closed="neither"), None],
        "mean_weight": [Interval(Real, 0, 1, closed="right"), None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
    }

    def _validate_training_data(
        self, X: ArrayLike, y: ArrayLike | None, *, numeric: bool = True, multi_output: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        # scikit-learn would read the values under the mask.
        if y is not None and np.ma.is_masked(y):
            raise ValueError(
                f"Input y contains NaN: {np.ma.count_masked(y)} entries are masked, and "
                f"{type(self).__name__} does not accept missing targets. Drop those samples."
            )
        X = read_rows(self, X, reset=True)
        _, targets = check_X_y(X, y, y_numeric=numeric, multi_output=multi_output, estimator=self)
        return X, targets.astype(float) if numeric else targets

    def _validate_features(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "sample_weight_")
        return read_rows(self, X, reset=False)

    def _fit_reinforced(self, model: Likelihood) -> None:
        """Leave `model` fitted with the best weights, and record them."""
        self._store_run(model, self._select_best_run(model))

    def _select_best_run(self, model: Likelihood) -> _Run:
        """Run EM from several starts, since the reinforced likelihood has several maxima."""
        if self.strength is not None and self.mean_weight is not None:
            raise ValueError(
                f"strength={self.strength} and mean_weight={self.mean_weight} set the same "
                "threshold: give only one of them."
            )
        if len(model.distance) < 2:
            raise ValueError("X has n_samples=1; at least 2 are required.")
        unit_weights = np.ones(len(model.distance))
        starts = [unit_weights, _concentrate_weights(model, unit_weights)]
        if model.distance.max() > 1:
            starts.append(_concentrate_weights(model, suppress_far_weights(model.distance)))
        runs = [self._run_em(model, weights) for weights in starts]
        # A fit without the far samples scores this much higher on the rest by overfitting alone.
        tolerance = 2 + self.n_features_in_ / 2
        scores = _score_runs(model, runs)
        near_best = scores >= scores.max() - tolerance
        best = runs[np.argmax(near_best * [run.weights.sum() for run in runs])]
        if self.strength is None and self.mean_weight is None:
            return self._exclude_bad_leverage(model, best, starts[-1], tolerance)
        return best

    def _exclude_bad_leverage(
        self, model: Likelihood, best: _Run, start: np.ndarray, tolerance: float
    ) -> _Run:
        """Exclude the high-leverage samples that lie among outliers, if the bulk then fits better.

        A few of them agree with any fit by accident and then dominate it, so they are evaluated
        under a fit without them.
        """
        distance = model.compute_leverage()
        if distance.max() == 1:
            return best
        run = self._run_em(model, start, max_weights=suppress_far_weights(distance))
        contaminated = find_contaminated_points(
            distance, run.log_p < run.log_threshold, model.min_outlier_excess
        )
        if contaminated.any():
            max_weights = np.where(contaminated, suppress_far_weights(distance), 1)
            run, min_gain = self._run_em(model, run.weights, max_weights), 0.0
        elif distance.max() >= _ILL_CONDITIONED_DISTANCE:
            min_gain = _ILL_CONDITIONED_GAIN * tolerance
        else:
            return best
        return run if np.diff(_score_runs(model, [best, run])).item() > min_gain else best

    def _run_em(
        self, model: Likelihood, weights: np.ndarray, max_weights: np.ndarray | float = 1
    ) -> _Run:
        """Run EM, with no weight above `max_weights`, until none changes by more than `tol`."""
        weights = np.minimum(weights, max_weights)
        for n_iter in range(1, self.max_iter + 1):
            log_p = model.refit_model(weights)
            if self.strength is not None:
                log_threshold = -np.log(self.strength) / POWER[self.penalty]
            elif self.mean_weight is not None:
                log_threshold = find_log_threshold(self.mean_weight, log_p, self.penalty)
            elif n_iter <= _CALIBRATION_STEPS:
                log_threshold = model.estimate_log_threshold(log_p, weights, self.penalty)
            previous = weights
            weights = np.minimum(compute_weights(log_p - log_threshold, self.penalty), max_weights)
            if weights.max() < 1e-8:
                raise ValueError(
                    f"strength={self.strength} leaves no weight on any sample, since it depends on "
                    "the data's units. Raise it, set mean_weight instead, or leave both out."
                )
            if converged := np.abs(weights - previous).max() <= self.tol:
                break
            if n_iter > 2 * _CALIBRATION_STEPS:  # Studentised residuals can oscillate.
                weights = (weights + previous) / 2
        return _Run(weights, log_p, log_threshold, n_iter, bool(converged))

    def _store_run(self, model: Likelihood, run: _Run) -> None:
        model.refit_model(run.weights)
        self.sample_weight_ = run.weights
        with np.errstate(over="ignore"):
            self.strength_ = float(np.exp(-POWER[self.penalty] * run.log_threshold))
        self.n_iter_, self.converged_ = run.n_iter, run.converged
        if not run.converged:
            warn_caller(
                f"The weights still changed by more than tol={self.tol} after max_iter="
                f"{self.max_iter} iterations. Raise either, and set the random_state of any inner "
                "estimator.",
                ConvergenceWarning,
            )


def _score_runs(model: Likelihood, runs: list[_Run]) -> np.ndarray:
    """Score fits on the bulk. Including far samples would favour a fit to the outliers."""
    log_p = np.array([run.log_p[model.distance == 1] for run in runs])
    return model.score_fits(log_p, np.array([run.log_threshold for run in runs]))


def _concentrate_weights(model: Likelihood, max_weights: np.ndarray) -> np.ndarray:
    """Alternate fitting and trimming, as least trimmed squares does, to obtain a robust start."""
    weights = max_weights
    for _ in range(_MAX_CONCENTRATION_STEPS):
        previous = weights
        weights = max_weights * model.compute_trimming_weights(model.refit_model(weights))
        if np.abs(weights - previous).mean() < _CONCENTRATION_TOL:
            break
    return weights
