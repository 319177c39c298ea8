"""The parameters, training stages and prediction that the four GRU classifiers share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from numbers import Integral, Real

import numpy as np
import torch
from scipy.special import softmax
from sklearn.callback import CallbackContext
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from skorch.callbacks import Callback

from .._base import PredictionStream, SequenceClassifier
from .._data import MISSING, LabelledSequences, Sequences, Windows
from .._noise_model import (
    NoiseFunction,
    TimeGrid,
    fit_chain,
    infer_true_labels,
    restrict_chain,
    shrink_unsupported_noise,
    warn_if_uninformative,
)
from .._utils import (
    HasMethods,
    Interval,
    Period,
    StrOptions,
    make_generator,
    use_threads,
    warn_caller,
)
from ..nn import _callbacks
from ..nn._build import build_net
from ..nn._objective import Objective
from ..nn._scoring import compute_logits
from ..nn._state import get_net_state, restore_net
from ..nn._threads import limit_library_threads
from ._scaling import fit_decorrelation, fit_scaler, scale_features
from ._split import find_localized_classes, split_windows
from ._stream import RecurrentStream
from ._training import Training

POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")

# An ensemble reduces the variance of a fit, which is negligible beyond this many labels.
_MAX_LABELS_FOR_ENSEMBLE, _ENSEMBLE_SIZE = 50_000, 4
# Up to 16 MB of inputs are scaled once, instead of in every epoch.
_MAX_CACHED_VALUES = 2**22
# A network is retrained if a class's flip rate falls to this share of the one it was trained under,
# and by more than the usual estimation error.
_SHRUNK_SHARE, _RATE_TOLERANCE = 0.5, 0.02


@dataclass(kw_only=True, eq=False, repr=False)
class BaseRecurrentClassifier(SequenceClassifier):
    """Base of the GRU classifiers. `GRUClassifier` documents the parameters.

    A subclass implements `_make_objective`, and may override `_make_grid` and the steps of `_fit`.
    """

    hidden_size: int = 24
    n_layers: int = 1
    bidirectional: bool = False
    encoder_size: int = 64
    module: torch.nn.Module | None = None
    n_members: int | str = "auto"
    standardize: bool = True
    window_size: int = 128
    random_crops: bool = True
    batch_size: int | str = "auto"
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    average_weights: bool = True
    max_epochs: int = 150
    early_stopping: bool = True
    patience: int = 50
    period: Period = None
    missing_label: object = None
    class_weight: dict[object, float] | str | None = None
    callbacks: Sequence[object] | None = None
    device: str | torch.device = "cpu"
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0

    _parameter_constraints = {
        "hidden_size": [POSITIVE_INTEGER],
        "n_layers": [POSITIVE_INTEGER],
        "bidirectional": ["boolean"],
        "encoder_size": [Interval(Integral, 0, None, closed="left")],
        "module": [HasMethods(["forward", "parameters"]), None],
        "n_members": [POSITIVE_INTEGER, StrOptions({"auto"})],
        "standardize": ["boolean"],
        "window_size": [POSITIVE_INTEGER],
        "random_crops": ["boolean"],
        "batch_size": [POSITIVE_INTEGER, StrOptions({"auto"})],
        "learning_rate": [POSITIVE],
        "weight_decay": [NON_NEGATIVE],
        "average_weights": ["boolean"],
        "max_epochs": [POSITIVE_INTEGER],
        "early_stopping": ["boolean"],
        "patience": [POSITIVE_INTEGER],
        "period": [Real, str, timedelta, np.timedelta64, None],
        "missing_label": "no_validation",
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "callbacks": [list, tuple, None],
        "device": "no_validation",
        "n_jobs": [POSITIVE_INTEGER, Interval(Integral, None, -1, closed="right"), None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def _fit(self, data: LabelledSequences, context: CallbackContext) -> np.ndarray | None:
        training = self._prepare_training(data, context)
        with limit_library_threads(self.net_.module_[0]), use_threads(self.n_jobs):
            self._train_network(training)
            Q = self._estimate_noise(training)
            if data.sample_weight is not None:
                self._train_with_weights(training, Q, data.sample_weight)
            self._warn_about_fit(training)
            scores = None if data.annotations is None else self._score_held_out_steps(training)
        self.n_iter_ = len(self.net_.history)
        self.noise_function_ = self._make_noise_function(training, Q)
        return scores

    def _prepare_training(self, data: LabelledSequences, context: CallbackContext) -> Training:
        """Fit the scaler, split the data and initialise `net_`."""
        rng = make_generator(self.random_state, "training")
        is_small = np.count_nonzero(data.labels != MISSING) < _MAX_LABELS_FOR_ENSEMBLE
        auto = _ENSEMBLE_SIZE if is_small and self.early_stopping else 1
        n_members = auto if isinstance(self.n_members, str) else self.n_members
        split_rng = rng if self.early_stopping else None
        split = split_windows(data, self.window_size, n_members, split_rng)
        self._scaling, self._decorrelation = fit_scaler(data.X) if self.standardize else None, None
        if self._scaling is not None and self._accepts_decorrelation():
            n_units = len(data.layout.lengths) if data.groups is None else data.groups.max() + 1
            self._decorrelation = fit_decorrelation(data.X, self._scaling, n_units)
        self._window_size, self._score_scale = int(split.windows.lengths.max()), 1.0
        is_localized = find_localized_classes(data.labels, data.layout.offsets)
        data = replace(data, trusted=data.trusted | is_localized)
        grid, read_features = self._make_grid(data), partial(self._read_features, data.X)
        if data.layout.n_steps * data.X.n_features <= _MAX_CACHED_VALUES:
            read_features = partial(read_features(np.arange(data.layout.n_steps)).take, axis=0)
        training = Training(data, split, grid, read_features, rng, context)
        seeds = rng.integers(2**31, size=n_members).tolist()
        self.net_ = build_net(self, self._make_objective(training), seeds)
        return training

    def _accepts_decorrelation(self) -> bool:
        return self.module is None  # A user's module gets its channels.

    def _make_grid(self, data: LabelledSequences) -> TimeGrid:
        """Return the times at which Q is stored."""
        return TimeGrid.from_steps(data)

    def _make_objective(self, training: Training) -> Objective:
        """Return the criterion, which holds Q."""
        raise NotImplementedError

    def _train_network(self, training: Training) -> None:
        """Train the network together with the criterion's Q."""
        self._run_stage(training, "training")

    def _estimate_noise(self, training: Training) -> np.ndarray:
        """Set `_chain`, and return the final Q at the grid's knots."""
        trained, scored, grid = self.net_.get_noise_matrices(), training.scored, training.grid
        if training.split.is_validation.any():  # Only held-out scores can test the noise.
            chain, Q = shrink_unsupported_noise(scored, trained, grid)
        else:
            chain, Q = fit_chain(scored, trained, grid), trained
        if has_noise_shrunk(trained, Q):
            self.net_.fix_noise(Q)
            self._run_stage(training, "retraining")
            chain = fit_chain(training.scored, Q, grid, chain)
        self._chain = restrict_chain(training.scored, chain, Q, grid)
        return Q

    def _train_with_weights(self, training: Training, Q: np.ndarray, weights: np.ndarray) -> None:
        """Continue with the weighted loss. Q is fixed, so the weights cannot bias it."""
        mean_weight = weights[training.data.labels != MISSING].mean()
        training.sample_weight = (weights / mean_weight).astype(np.float32)
        self.net_.fix_noise(Q)
        self._run_stage(training, "weighting")
        chain = fit_chain(training.scored, Q, training.grid, self._chain)
        self._chain = replace(chain, identified_share=self._chain.identified_share)
        self._score_scale = 1.0

    def _warn_about_fit(self, training: Training) -> None:
        sample = training.parts[0]
        if not sample.is_validation.any():
            return
        is_held_out = sample.is_validation.repeat(sample.windows.lengths)
        held_out = training.scored.take_steps(is_held_out, training.scored.first[is_held_out])
        warn_if_uninformative(type(self).__name__, held_out)
        if not self.converged_:
            warn_caller(
                f"{type(self).__name__} reached max_epochs={self.max_epochs} before the validation "
                "loss stopped improving. Increase max_epochs.",
                ConvergenceWarning,
            )

    def _score_held_out_steps(self, training: Training) -> np.ndarray:
        """Return every step's scores, from the member that validated on it if there is one."""
        scores, split = self._predict_step_scores(training.data.X), training.split
        if split.is_validation.any():
            held_out = split[split.is_validation]
            logits = training.score_labels(self.net_, held_out).scores
            scores[held_out.windows.get_steps()] = self._score_scale * logits
        return scores

    def _make_noise_function(self, training: Training, Q: np.ndarray) -> NoiseFunction:
        return NoiseFunction._from_grid(Q, training.grid, self.classes_)

    def _run_stage(self, training: Training, name: str, n_epochs: int | None = None) -> None:
        """Train on the current targets until the validation loss stops improving."""
        if training.stop_requested:
            return
        n_epochs = n_epochs or self.max_epochs
        batches, validation = training.make_batches(self.batch_size, self.random_crops)
        averaging = _callbacks.WeightAveraging() if self.average_weights else None
        reporter = _callbacks.EpochReporter(
            self, training.context, partial(self._copy_fitted_attributes, training)
        )
        callbacks: list[Callback] = [averaging] if averaging else []
        if self.net_.criterion_.penalty:
            callbacks.append(_callbacks.AugmentedLagrangian())
        if self.verbose:
            callbacks.append(_callbacks.ProgressBar(f"{type(self).__name__}: {name}", n_epochs))
        callbacks.append(reporter)
        if validation:
            callbacks.append(
                _callbacks.ValidationStopping(
                    self.patience, batches, validation, averaging, len(self.classes_)
                )
            )
        callbacks.append(_callbacks.DivergenceCheck())
        stopped = self.net_.run_stage((batches, validation), n_epochs, callbacks)
        self.converged_, training.stop_requested = stopped, reporter.stop_requested
        training.scored = training.score_labels(self.net_, training.parts[0])

    def _copy_fitted_attributes(self, training: Training) -> dict[str, object]:
        """Return what a scikit-learn callback needs to predict with the current weights."""
        state = get_net_state(self.net_)
        noise_function = self._make_noise_function(training, state["noise"])
        return {"net_": restore_net(self, state), "noise_function_": noise_function}

    @property
    def error_persistence_(self) -> float:
        """The estimated probability that a label's error, or its absence, repeats in the next."""
        check_is_fitted(self, "noise_function_")
        return self._chain.persistence

    def create_stream(self) -> PredictionStream:
        """Start predicting one sequence whose steps arrive incrementally.

        Returns
        -------
        stream : PredictionStream
            Its `predict_proba(steps)` consumes the next steps, with shape (n_steps, n_features),
            and returns the probabilities that `predict_proba` gives them in the whole sequence.
        """
        check_is_fitted(self, "noise_function_")
        if self.module is not None or self.bidirectional:
            setting = "bidirectional=True" if self.module is None else f"module={self.module!r}"
            raise ValueError(
                "create_stream needs the built-in unidirectional GRU, whose predictions use only "
                f"past steps, but {setting}."
            )
        return RecurrentStream(self)

    def _infer_true_labels(self, data: LabelledSequences) -> np.ndarray:
        logits = self._compute_logits(data.X)
        return infer_true_labels(logits, data, self._chain, self.noise_function_, self._score_scale)

    def _read_features(self, X: Sequences, steps: np.ndarray) -> np.ndarray:
        return self._scale_features(X.take_steps(steps))

    def _scale_features(self, X: np.ndarray) -> np.ndarray:
        return scale_features(X, self._scaling, self._decorrelation)

    def _compute_logits(self, X: Sequences) -> np.ndarray:
        """Return the ensemble's logits, reading sequences in windows as long as in training."""
        offsets, read_features = X.layout.offsets, partial(self._read_features, X)
        windows, kept = Windows.from_sliding(offsets, self._window_size, self.bidirectional)
        with use_threads(self.n_jobs):
            logits = compute_logits(self.net_.module_, windows, kept, read_features)
        if not np.isfinite(logits).all():
            raise ValueError(
                f"X has values that overflow the network with standardize={self.standardize}."
            )
        return logits

    def _predict_step_scores(self, X: Sequences) -> np.ndarray:
        return np.asarray(self._score_scale * self._compute_logits(X))

    def _predict_step_proba(self, X: Sequences) -> np.ndarray:
        return self._apply_class_weights(softmax(self._predict_step_scores(X), axis=1))


def has_noise_shrunk(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether a network that was trained under one Q is miscalibrated under the other."""
    old, new = (1 - Q.mean(axis=0).diagonal() for Q in (before, after))
    return bool((new < np.minimum(_SHRUNK_SHARE * old, old - _RATE_TOLERANCE)).any())
