"""The GRU classifier, uncorrected or with a known noise function."""

from dataclasses import dataclass

import numpy as np

from .._data import LabelledSequences
from .._noise_model import NoiseFunction, NoiseLike, TimeGrid, as_noise_function, fit_chain
from .._utils import StrOptions
from ..nn import FixedNoise
from ..nn._objective import Objective
from ._base import BaseRecurrentClassifier
from ._grids import make_fine_grid
from ._training import Training


@dataclass(kw_only=True, eq=False, repr=False)
class GRUClassifier(BaseRecurrentClassifier):
    """A GRU that labels each step, taking the labels as true or correcting for a known noise.

    The other recurrent classifiers take every parameter here from `hidden_size` on.

    Parameters
    ----------
    noise_function : NoiseFunction, array-like or callable, default=None
        The known Q(t): a :class:`~sktemporalnoise.NoiseFunction`, one matrix, a matrix for each
        step, or a function from a time to a matrix. By default the labels are taken as true.
    correction : {"forward", "backward"}, default="forward"
        Whether the loss passes the predictions through Q(t), or the labels through its inverse.
    hidden_size : int, default=24
        The size of the GRU's state.
    n_layers : int, default=1
        The number of stacked GRU layers.
    bidirectional : bool, default=False
        Whether a prediction may use later steps as well as earlier ones.
    encoder_size : int, default=64
        The width of the layer that encodes each step, which feeds both the GRU and the output.
        With 0, the network is a plain GRU and a linear head.
    module : torch.nn.Module, default=None
        A backbone to use instead, from (n_sequences, n_steps, n_features) to (n_sequences, n_steps,
        n_outputs), or to a tuple that starts with that. It is copied, with its present weights, and
        gets a linear head. It never sees padding. If it has dropout, that draws from torch's
        global random state.
    n_members : int or "auto", default="auto"
        The number of networks whose scores are averaged. With early stopping, each validates on a
        different fold of the data, and a single one on a tenth. "auto" is 4 with early
        stopping and fewer than 50,000 labels, and otherwise 1.
    standardize : bool, default=True
        Whether to standardise each feature by the moments of its inliers, and compress it
        logarithmically beyond 8 standard deviations. Up to 10% of the values may be outliers.
        The built-in network's inputs are also decorrelated, as far as the sequences or `groups`
        outnumber the features.
    window_size : int, default=128
        The maximum number of steps that the network reads at once. Longer sequences are cut into
        windows in `fit`, and into overlapping ones in `predict`. With early stopping, `fit` cuts
        shorter windows if it would otherwise have fewer than 16.
    random_crops : bool, default=True
        Whether each epoch cuts each window in two at a random step.
    batch_size : int or "auto", default="auto"
        The number of windows in a batch. "auto" aims at 512 labels, and at least 8 batches.
    learning_rate : float, default=0.01
        The step size of AdamW.
    weight_decay : float, default=0.1
        The weight decay of AdamW. With 0 it is Adam.
    average_weights : bool, default=True
        Whether to validate and predict with a running average of the weights.
    max_epochs : int, default=150
        The maximum number of passes over the data in one stage of training.
    early_stopping : bool, default=True
        Whether to stop on the likelihood of held-out noisy labels, and keep the best epoch.
    patience : int, default=50
        The number of updates without improvement after which training stops. Validation follows
        each epoch, and also interrupts an epoch of more updates than this.
    period : float, str or timedelta, default=None
        The length of the noise's cycle, such as 24 or "1D", if it repeats.
    missing_label : object, default=None
        A value that marks a missing label, beside NaN, None, `pd.NA` and masked entries.
    class_weight : dict or "balanced", default=None
        Factors for the predicted probabilities of the true classes. "balanced" uses the inverse of
        their estimated shares. They do not affect the estimate of Q(t).
    callbacks : list of skorch callbacks, default=None
        They are copied, and called in each stage of training, which is slower with them. For
        scikit-learn's callbacks, use `set_callbacks`: each epoch is a subtask.
    device : str or torch.device, default="cpu"
        Where to train and predict, such as "cuda".
    n_jobs : int, default=None
        The number of threads that run the default network on the CPU; -1 is one for each core.
        Results do not depend on it. Other networks use torch's own threads.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the split and the batches.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels seen in `fit`.
    noise_function_ : NoiseFunction
        The given noise, or the identity.
    error_persistence_ : float
        The estimated probability that a label's error, or its absence, repeats in the next label:
        0 for independent errors, and ``1 - 1 / b`` for bursts of `b` steps.
    net_ : skorch.NeuralNet
        The trained net. Its `history` has the losses, and its `module_` is the list of networks.
    n_iter_ : int
        The number of epochs run, over all stages.
    converged_ : bool
        Whether the last stage stopped before `max_epochs`. If it did not although `early_stopping`
        is on, `fit` raises a :class:`~sklearn.exceptions.ConvergenceWarning`.
    n_features_in_ : int
        The number of features at each step.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if the sequences were data frames.

    See Also
    --------
    TenorClassifier : Learns the noise function too.

    Examples
    --------
    >>> from sktemporalnoise import GRUClassifier, TemporalLabelNoise
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> X, y = make_hmm_sequences(50, 20, random_state=0)
    >>> noise = TemporalLabelNoise("linear", rate=0.2, random_state=0).fit(y)
    >>> clf = GRUClassifier(noise_function=noise.noise_function_, random_state=0)
    >>> clf.fit(X, noise.transform(y)).score(X, y) > 0.9
    True
    """

    noise_function: NoiseLike | None = None
    correction: str = "forward"

    _parameter_constraints = {
        **BaseRecurrentClassifier._parameter_constraints,
        "noise_function": [callable, "array-like", None],
        "correction": [StrOptions({"forward", "backward"})],
    }

    def _get_known_noise(self, data: LabelledSequences) -> NoiseFunction:
        noise = np.eye(len(data.classes)) if self.noise_function is None else self.noise_function
        return as_noise_function(noise, data.classes, data.clock, data.positions)

    def _make_grid(self, data: LabelledSequences) -> TimeGrid:
        return super()._make_grid(data) if self.noise_function is None else make_fine_grid(data)

    def _make_objective(self, training: Training) -> Objective:
        Q = self._get_known_noise(training.data)._evaluate_at(training.grid.knots)
        return Objective(FixedNoise(Q), correction=self.correction)

    def _estimate_noise(self, training: Training) -> np.ndarray:
        Q = self.net_.get_noise_matrices()
        self._chain = fit_chain(training.scored, Q, training.grid)
        return Q

    def _make_noise_function(self, training: Training, Q: np.ndarray) -> NoiseFunction:
        return self._get_known_noise(training.data)
