"""AnchorTime: estimate the noise from the steps whose class is most certain."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import softmax

from .._data import MISSING, LabelledSequences
from .._noise_model import ScoredLabels, TimeGrid
from .._utils import Interval, StrOptions
from ..nn import FixedNoise
from ..nn._objective import Objective
from ._base import POSITIVE_INTEGER, BaseRecurrentClassifier
from ._grids import make_bin_grid
from ._training import Training

# The paper's quantile. For a rare class, "auto" takes the upper quartile of its predicted steps.
_QUANTILE, _RARE_CLASS_TAIL = 0.97, 0.25
# Keeps every label possible under every class.
_MIN_PROBABILITY = 1e-6


@dataclass(kw_only=True, eq=False, repr=False)
class AnchorTimeClassifier(BaseRecurrentClassifier):
    """Estimate the noise at each step from anchor points, then train with forward correction.

    This is AnchorTime from "Learning with Temporal Label Noise". A warm-up learns to predict the
    noisy labels. At each time, a class's anchor is a step where that class is among the most
    probable, and the prediction there is its row of Q. It also takes the parameters of
    :class:`GRUClassifier` from `hidden_size` on, and has the same attributes. It does not
    decorrelate its inputs.

    Parameters
    ----------
    temporal : bool, default=True
        If False, one matrix serves all times, which is the static Anchor method.
    n_bins : int, "auto" or None, default="auto"
        The maximum number of matrices, evenly spaced in time; with None, one for each distinct
        time. "auto" is None if a time has ten labels per class on average, and otherwise
        pools neighbours.
    quantile : float or "auto", default="auto"
        The quantile of a class's probability at which its anchor is taken. "auto" is the paper's
        0.97, raised for a class so rare that this would miss it.
    warmup_epochs : int, default=25
        The maximum number of epochs of the warm-up. Those that it runs count towards `max_epochs`.
    recalibrate : bool, default=True
        Whether to adjust the warm-up's predictions to the labels at each time, by least squares.
        Time is not an input of the network, so without this Q(t) barely varies.

    Attributes
    ----------
    noise_function_ : NoiseFunction
        The estimate of Q(t).

    Examples
    --------
    >>> from sktemporalnoise import AnchorTimeClassifier, TemporalLabelNoise
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> X, y = make_hmm_sequences(50, 20, random_state=0)
    >>> y_noisy = TemporalLabelNoise("linear", rate=0.2, random_state=0).fit_transform(y)
    >>> AnchorTimeClassifier(random_state=0).fit(X, y_noisy).score(X, y) > 0.9
    True
    """

    temporal: bool = True
    n_bins: int | str | None = "auto"
    quantile: float | str = "auto"
    warmup_epochs: int = 25
    recalibrate: bool = True

    _parameter_constraints = {
        **BaseRecurrentClassifier._parameter_constraints,
        "temporal": ["boolean"],
        "n_bins": [POSITIVE_INTEGER, StrOptions({"auto"}), None],
        "quantile": [Interval(Real, 0, 1, closed="right"), StrOptions({"auto"})],
        "warmup_epochs": [POSITIVE_INTEGER],
        "recalibrate": ["boolean"],
    }

    def _accepts_decorrelation(self) -> bool:
        return False  # It adds variance to the probabilities, which biases their upper quantiles.

    def _make_grid(self, data: LabelledSequences) -> TimeGrid:
        return make_bin_grid(data, self.temporal, self.n_bins)

    def _make_objective(self, training: Training) -> Objective:
        identity = np.eye(len(self.classes_))
        return Objective(FixedNoise(np.tile(identity, (len(training.grid), 1, 1))))

    def _train_network(self, training: Training) -> None:
        self._run_stage(training, "warm-up", min(self.warmup_epochs, self.max_epochs))
        self.net_.fix_noise(self._estimate_from_anchors(training.scored, training.grid))
        self._run_stage(training, "training", max(1, self.max_epochs - len(self.net_.history)))

    def _estimate_from_anchors(self, scored: ScoredLabels, grid: TimeGrid) -> np.ndarray:
        proba = softmax(scored.scores.astype(float), axis=1)
        identity = np.eye(proba.shape[1])
        quantiles = np.full(len(identity), self.quantile)
        if isinstance(self.quantile, str):
            shares = np.bincount(proba.argmax(axis=1), minlength=len(identity)) / len(proba)
            quantiles = np.maximum(_QUANTILE, 1 - _RARE_CLASS_TAIL * shares)

        def estimate_matrix(steps: np.ndarray) -> np.ndarray:
            predicted, labels = proba[steps], scored.noisy[steps]
            ranks = np.ceil(quantiles * (len(steps) - 1)).astype(int)
            rows: np.ndarray = predicted[predicted.argsort(axis=0)[ranks, range(len(ranks))]]
            if self.recalibrate:  # A ridge regression, shrunk towards no change.
                inputs, outputs = predicted[labels != MISSING], identity[labels[labels != MISSING]]
                rows = rows @ np.linalg.solve(
                    inputs.T @ inputs + identity, inputs.T @ outputs + identity
                )
            rows = rows.clip(min=_MIN_PROBABILITY)
            rows /= rows.sum(axis=1, keepdims=True)
            return rows

        order = scored.knots.argsort(kind="stable")
        bins = np.split(order, np.searchsorted(scored.knots[order], range(1, len(grid))))
        overall = estimate_matrix(order)
        return np.array([estimate_matrix(steps) if len(steps) else overall for steps in bins])
