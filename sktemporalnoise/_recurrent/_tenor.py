"""TENOR: one smooth noise function, learned together with the classifier."""

from dataclasses import dataclass

import numpy as np

from .._noise_model import (
    LabelChain,
    ScoredLabels,
    compute_stepwise_posterior,
    fit_chain,
    fit_chain_and_noise,
    fit_scale,
    restrict_chain,
)
from .._utils import StrOptions
from ..nn import MLPNoise, SplineNoise
from ..nn._objective import Objective
from ._base import NON_NEGATIVE, POSITIVE, BaseRecurrentClassifier, has_noise_shrunk
from ._discriminant import try_discriminant
from ._training import Training

# The joint training needs only the rough shape of Q(t). Refinement chooses the final basis size.
_N_SPLINES = 6
_LEARNING_RATES = {"spline": 0.04, "mlp": 0.0003}
# In batches. An update of Q takes as long as the network's, and a spline needs fewer of them.
_UPDATE_INTERVALS = {"spline": 4, "mlp": 1}
# Flip rates above this have passed the significance test, which scales the others to almost 0.
_MIN_TESTED_RATE = 0.015
# Training on the chain's posterior gains nothing if its mean total variation from the per-step
# posterior, measured on a sample of this size, is smaller.
_MIN_POSTERIOR_SHIFT, _SHIFT_SAMPLE_SIZE = 0.005, 2**14


@dataclass(kw_only=True, eq=False, repr=False)
class TenorClassifier(BaseRecurrentClassifier):
    """Learn the true labels, and a smooth noise function Q(t), from noisy labels alone.

    This is TENOR from "Learning with Temporal Label Noise": a GRU and Q(t) are trained together on
    the forward sequence loss and the volume of Q, under an augmented Lagrangian. By default the fit
    then refines both. It also takes the parameters of :class:`GRUClassifier` from `hidden_size` on,
    and has the same attributes.

    Parameters
    ----------
    noise_model : {"spline", "mlp"}, default="spline"
        The form of Q(t) in training: a spline, or the paper's ten-layer network, whose flip rates
        stay below one half.
    volume : {"logdet", "frobenius"}, default="logdet"
        The measure of Q's volume. The paper's Frobenius norm suits only flip rates below one half.
    volume_weight : float, default=0.01
        The weight of the volume against the loss, at the start. The paper's is 1.
    penalty : float, default=1.0
        The initial penalty of the augmented Lagrangian, or 0 for a fixed weight. The loss here is a
        mean, so the paper's, which is a sum over the T steps of a sequence, is ``penalty=T``.
    noise_learning_rate : float or "auto", default="auto"
        The step size for Q(t). "auto" is 0.04 for the spline, which is updated in every fourth
        batch, and 0.0003 for the deep network, which at the paper's 0.01 can collapse to pure noise
        before the GRU has learned anything.
    refine : bool, default=True
        Whether to finish with the label chain. It refits Q(t), as a spline whose size the data
        choose, together with how far true labels and errors persist. Where neighbouring labels
        help, the GRU then trains further on the chain's posterior. Last, its scores are rescaled.
        With over ten classes, a linear discriminant replaces the network if it validates better.

    Attributes
    ----------
    noise_function_ : NoiseFunction
        The estimate of Q(t).

    Examples
    --------
    >>> from sktemporalnoise import TemporalLabelNoise, TenorClassifier
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> X, y = make_hmm_sequences(100, 20, random_state=0)
    >>> y_noisy = TemporalLabelNoise("linear", rate=0.3, random_state=0).fit_transform(y)
    >>> clf = TenorClassifier(random_state=0).fit(X, y_noisy)
    >>> clf.score(X, y) > 0.95
    True
    >>> clf.noise_function_([0, 19]).shape
    (2, 2, 2)
    """

    noise_model: str = "spline"
    volume: str = "logdet"
    volume_weight: float = 0.01
    penalty: float = 1.0
    noise_learning_rate: float | str = "auto"
    refine: bool = True

    _parameter_constraints = {
        **BaseRecurrentClassifier._parameter_constraints,
        "noise_model": [StrOptions({"spline", "mlp"})],
        "volume": [StrOptions({"logdet", "frobenius"})],
        "volume_weight": [NON_NEGATIVE],
        "penalty": [NON_NEGATIVE],
        "noise_learning_rate": [POSITIVE, StrOptions({"auto"})],
        "refine": ["boolean"],
    }

    def _make_objective(self, training: Training) -> Objective:
        grid, n_classes = training.grid, len(self.classes_)
        noise: SplineNoise | MLPNoise
        if self.noise_model == "spline":
            noise = SplineNoise(
                grid.make_spline_basis(min(_N_SPLINES, len(grid))), n_classes, training.class_shares
            )
        else:
            phase = 2 * np.pi * grid.get_unit_knots()
            times = (
                np.c_[np.cos(phase), np.sin(phase)] if grid.clock.period else grid.get_unit_knots()
            )
            noise = MLPNoise(times, n_classes, seed=int(training.rng.integers(2**31)))
        rate = self.noise_learning_rate
        return Objective(
            noise,
            volume=self.volume,
            volume_weight=self.volume_weight,
            penalty=self.penalty,
            learning_rate=_LEARNING_RATES[self.noise_model] if isinstance(rate, str) else rate,
            update_interval=_UPDATE_INTERVALS[self.noise_model],
        )

    def _estimate_noise(self, training: Training) -> np.ndarray:
        if not self.refine:
            return super()._estimate_noise(training)
        trained, grid = self.net_.get_noise_matrices(), training.grid
        if try_discriminant(self.net_, training):
            chain, Q = fit_chain_and_noise(training.scored, None, grid)  # Updates would undo it.
        else:
            chain, Q = fit_chain_and_noise(training.scored, trained, grid)
            if (
                has_noise_shrunk(trained, Q)
                or chain.has_varying_shares  # The first stage has attributed their trend to noise.
                or _has_informative_neighbors(chain, training.scored, Q)
            ):
                chain, Q = self._train_on_posterior(training, chain, Q)
        self.net_.fix_noise(Q)
        self._chain = restrict_chain(training.scored, chain, Q, grid)
        self._score_scale = fit_scale(training.scored, Q)
        return Q

    def _train_on_posterior(
        self, training: Training, chain: LabelChain, Q: np.ndarray
    ) -> tuple[LabelChain, np.ndarray]:
        """Train on the chain's posterior, and refit the chain."""
        self.net_.fix_noise(Q)
        training.set_posterior_targets(self.net_, chain, Q)
        self._run_stage(training, "refining")
        if chain.is_bursty:  # Such labels say so little that a refit of Q only flattens it.
            return fit_chain(training.scored, Q, training.grid, chain), Q
        is_tested = bool(Q.mean(axis=0).diagonal().max() < 1 - _MIN_TESTED_RATE)
        return fit_chain_and_noise(training.scored, Q, training.grid, chain, is_tested=is_tested)


def _has_informative_neighbors(chain: LabelChain, scored: ScoredLabels, Q: np.ndarray) -> bool:
    """Return whether the chain's posterior differs enough from the per-step one to train on."""
    scored = scored.drop_missing().sample_windows(_SHIFT_SAMPLE_SIZE)
    stepwise = compute_stepwise_posterior(scored, Q, fit_scale(scored, Q))
    total_variation = np.abs(chain.compute_posterior(scored, Q) - stepwise).sum(axis=1).mean() / 2
    return bool(total_variation > _MIN_POSTERIOR_SHIFT)
