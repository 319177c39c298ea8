"""VolMinTime: a free noise matrix for each step."""

from dataclasses import dataclass

from .._data import LabelledSequences
from .._noise_model import TimeGrid
from .._utils import StrOptions
from ..nn import FreeNoise
from ..nn._objective import Objective
from ._base import NON_NEGATIVE, POSITIVE, POSITIVE_INTEGER, BaseRecurrentClassifier
from ._grids import make_bin_grid
from ._training import Training


@dataclass(kw_only=True, eq=False, repr=False)
class VolMinTimeClassifier(BaseRecurrentClassifier):
    """Learn a GRU together with a separate noise matrix, of minimal volume, for each step.

    This is VolMinTime from "Learning with Temporal Label Noise". Its flip rates stay below one
    half. It also takes the parameters of :class:`GRUClassifier` from `hidden_size` on, and has the
    same attributes.

    Parameters
    ----------
    temporal : bool, default=True
        If False, one matrix serves all times, which is VolMinNet.
    n_bins : int, "auto" or None, default="auto"
        The maximum number of matrices, evenly spaced in time; with None, one for each distinct
        time. "auto" is None if a time has ten labels per class on average, and otherwise
        pools neighbours.
    volume : {"logdet", "frobenius"}, default="logdet"
        The measure of Q's volume.
    volume_weight : float, default=1e-4
        The weight of the volume against the mean loss. The paper's Eq. 6 sums the loss over the T
        steps of a sequence, so its weight of 1e-4 is ``volume_weight=1e-4 / T``.
    penalty : float, default=0.0
        The initial penalty of the augmented Lagrangian, as in :class:`TenorClassifier`. With 0, the
        weight stays fixed.
    noise_learning_rate : float, default=0.05
        The step size for the matrices, which must converge before training stops. The paper's is
        0.01.

    Attributes
    ----------
    noise_function_ : NoiseFunction
        The estimate of Q(t).

    Examples
    --------
    >>> from sktemporalnoise import TemporalLabelNoise, VolMinTimeClassifier
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> X, y = make_hmm_sequences(50, 20, random_state=0)
    >>> y_noisy = TemporalLabelNoise("linear", rate=0.2, random_state=0).fit_transform(y)
    >>> VolMinTimeClassifier(random_state=0).fit(X, y_noisy).score(X, y) > 0.9
    True
    """

    temporal: bool = True
    n_bins: int | str | None = "auto"
    volume: str = "logdet"
    volume_weight: float = 1e-4
    penalty: float = 0.0
    noise_learning_rate: float = 0.05

    _parameter_constraints = {
        **BaseRecurrentClassifier._parameter_constraints,
        "temporal": ["boolean"],
        "n_bins": [POSITIVE_INTEGER, StrOptions({"auto"}), None],
        "volume": [StrOptions({"logdet", "frobenius"})],
        "volume_weight": [NON_NEGATIVE],
        "penalty": [NON_NEGATIVE],
        "noise_learning_rate": [POSITIVE],
    }

    def _make_grid(self, data: LabelledSequences) -> TimeGrid:
        return make_bin_grid(data, self.temporal, self.n_bins)

    def _make_objective(self, training: Training) -> Objective:
        return Objective(
            FreeNoise(len(training.grid), len(self.classes_), training.class_shares),
            volume=self.volume,
            volume_weight=self.volume_weight,
            penalty=self.penalty,
            learning_rate=self.noise_learning_rate,
        )
