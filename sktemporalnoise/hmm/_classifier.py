"""The noise-tolerant hidden Markov model."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import CallbackContext
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._base import PredictionStream, SequenceClassifier
from .._data import LabelledSequences, Sequences
from .._markov import run_viterbi
from .._noise_model import NoiseLike, as_noise_function, warn_if_uninformative
from .._utils import Interval, Period, Seed, StrOptions, warn_caller
from ._em import EMState, Trainer
from ._emissions import Mixtures, estimate_feature_limits, impute_invalid_values
from ._model import Model, Observations
from ._selection import (
    MAX_PERSISTENT_CLASSES,
    predict_held_out,
    select_prediction_weight,
    select_trainer,
)
from ._stream import FilteringStream

type AllowedTransitions = Mapping[Hashable, Iterable[Hashable]] | ArrayLike | None

# Heavy tails bound the evidence of outliers that the training data lack, and at this value cost
# no accuracy on Gaussian features.
_MAX_DEGREES_OF_FREEDOM = 10.0


@dataclass(kw_only=True, eq=False, repr=False)
class NoiseTolerantHMM(SequenceClassifier):
    """Hidden Markov model that learns from wrong and missing labels.

    The true classes are the hidden states. Each emits the step's features, from a mixture of
    Student-t distributions, and its label, through a noise matrix. EM maximises the likelihood of
    both. See the :ref:`guide <hmm>`.

    Parameters
    ----------
    noise_model : {"rate", "matrix", "smooth", "baum_welch"}, None or noise, default="rate"
        How the labels depend on the true states. The first three give the identity matrix if the
        noise is not identified, unless `feature_weight` and `error_persistence` are both numbers.

        - "rate": each state has a flip rate, spread evenly over the other labels but rare ones.
        - "matrix": any constant noise matrix.
        - "smooth": a noise matrix Q(t) that changes smoothly with time.
        - None: the labels are correct. This is supervised training.
        - "baum_welch": start from supervised training, then discard the labels not trusted.
        - A :class:`~sktemporalnoise.NoiseFunction`, an array of shape (n_classes, n_classes) or
          (n_steps, n_classes, n_classes), or a callable from a time to a matrix: the known noise.
    n_components : int, default=1
        The number of components in each state's mixture.
    covariance_type : {"full", "diag"}, default="full"
        The form of each component's covariance.
    allowed_transitions : dict or array-like of shape (n_classes, n_classes), default=None
        Which states may follow which; by default, all. A dict maps a class to those that may
        follow it besides itself, and leaves the classes that it omits free. In a boolean matrix,
        entry ``[i, j]`` says whether ``classes_[j]`` may follow ``classes_[i]``.
    feature_weight : "auto" or float, default="auto"
        The power, in (0, 1], to which each step's density is raised, since autocorrelated features
        would otherwise override the labels. "auto" selects the weight under which the features best
        predict the labels, and is always 1 for Baum-Welch.
    error_persistence : "auto" or float, default="auto"
        The probability, in [0, 1), that a label reuses the random draw of the previous one.
        "auto" learns it if that predicts the labels significantly better, and is otherwise 0. With
        more than 16 classes it is always 0.
    decoder : {"posterior", "viterbi"}, default="posterior"
        Which allowed path `predict` returns. "posterior" maximises the expected accuracy: with all
        transitions allowed, it is each step's most probable state. "viterbi" is the most probable
        path, with the features at full weight.
    min_variance : float, default=1e-4
        The minimum variance of a component in any direction, relative to a robust estimate of each
        feature's variance.
    max_iter : int, default=300
        The maximum number of iterations in a run of EM.
    tol : float, default=1e-4
        EM stops when an iteration adds less than this to the log-likelihood per step.
    missing_label : int, float or str, default=None
        A value of `y` that marks a step as unlabelled, as NaN, None and masked entries do.
    class_weight : dict or "balanced", default=None
        Multiplies each class's predicted probability. It does not affect training, the noise
        estimate or `label_posterior`.
    period : float, str or timedelta, default=None
        The length of the noise's cycle, such as 24 or "1D", if it repeats.
    random_state : int, Generator or RandomState, default=None
        Seeds the clustering that initialises the mixtures. With one component, nothing is random.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The label of each state.
    noise_function_ : NoiseFunction
        The label noise. After Baum-Welch, it is how the labels relate to the states found.
    feature_weight_ : float
        The weight of the features beside labels: in training and in `label_posterior`.
    prediction_weight_ : float
        Their weight in `predict_proba`. With `feature_weight="auto"` it is the larger of the two
        if short or rare events would otherwise be missed.
    error_persistence_ : float
        The persistence of errors; 0 if they are independent.
    start_proba_ : ndarray of shape (n_classes,)
        The probability of each state at a sequence's first step.
    transition_matrix_ : ndarray of shape (n_classes, n_classes)
        Entry ``[i, j]`` is the probability that state `j` follows state `i`.
    weights_ : ndarray of shape (n_classes, n_components)
        The weight of each component in its state's mixture.
    means_ : ndarray of shape (n_classes, n_components, n_features)
        The mean of each component.
    covariances_ : ndarray of shape (n_classes, n_components, n_features, n_features)
        The covariance of each component. Diagonal ones lack the last axis.
    degrees_of_freedom_ : float
        Those of every component: the estimate, but at most 10.
    n_steps_used_ : int
        The number of training steps. Long runs of unlabelled steps are excluded if they harm the
        prediction of held-out labels, unless `feature_weight` is 1.
    log_likelihoods_ : ndarray of shape (`n_iter_`,)
        The log-likelihood of the labels and the weighted features, per step, after each iteration.
    n_iter_ : int
        The number of iterations in the final run of EM. Mixtures start from a run with one
        component for each state, and Baum-Welch from a supervised run.
    converged_ : bool
        Whether that run met `tol` within `max_iter`.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if the sequences were data frames with string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=(40, 10)).repeat(20, axis=1)
    >>> X = rng.normal(y[..., None], size=(40, 200, 3))
    >>> y_noisy = np.where(rng.random(y.shape) < 0.3, 1 - y, y)
    >>> hmm = NoiseTolerantHMM().fit(X, y_noisy)
    >>> hmm.noise_function_.flip_rate(0).round(1)
    array([0.3, 0.3])
    >>> round(hmm.score(X, y), 2)
    0.98
    """

    noise_model: str | NoiseLike | None = "rate"
    n_components: int = 1
    covariance_type: str = "full"
    allowed_transitions: AllowedTransitions = None
    feature_weight: float | str = "auto"
    error_persistence: float | str = "auto"
    decoder: str = "posterior"
    min_variance: float = 1e-4
    max_iter: int = 300
    tol: float = 1e-4
    missing_label: object = None
    class_weight: dict[object, float] | str | None = None
    period: Period = None
    random_state: Seed = None

    start_proba_: np.ndarray = field(init=False)
    transition_matrix_: np.ndarray = field(init=False)
    weights_: np.ndarray = field(init=False)
    means_: np.ndarray = field(init=False)
    covariances_: np.ndarray = field(init=False)
    degrees_of_freedom_: float = field(init=False)
    feature_weight_: float = field(init=False)
    prediction_weight_: float = field(init=False)
    error_persistence_: float = field(init=False)

    _parameter_constraints = {
        "noise_model": [
            StrOptions({"rate", "matrix", "smooth", "baum_welch"}),
            None,
            "array-like",
            callable,
        ],
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "covariance_type": [StrOptions({"full", "diag"})],
        "allowed_transitions": [None, Mapping, "array-like"],
        "feature_weight": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="right")],
        "error_persistence": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="left")],
        "decoder": [StrOptions({"posterior", "viterbi"})],
        "min_variance": [Interval(Real, 1e-12, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "missing_label": "no_validation",
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "period": [None, Real, str, timedelta, np.timedelta64],
        "random_state": ["random_state", np.random.Generator],
    }

    def create_stream(self) -> PredictionStream:
        """Return a stream that filters one sequence, whose steps arrive incrementally.

        Its `predict_proba` and `predict` consume steps of shape (n_steps, n_features). The
        probabilities at step t are the last row of this estimator's on the steps up to t.
        """
        check_is_fitted(self, "noise_function_")
        return FilteringStream(self, self._get_model(), self._feature_limits)

    def _fit(self, data: LabelledSequences, context: CallbackContext) -> np.ndarray | None:
        self._feature_limits = estimate_feature_limits(data.X.to_array())
        weight = None if isinstance(self.feature_weight, str) else float(self.feature_weight)
        trainer = self._make_trainer(data)
        if isinstance(self.noise_model, str) and self.noise_model == "baum_welch":
            trainer = replace(trainer, feature_weight=weight or 1.0)
            unsupervised = replace(trainer, data=trainer.data.select_labels(data.trusted))
            state = self._run_final_em(unsupervised, trainer.run_em().model, context)
            noise = replace(trainer, noise="matrix").fit_noise(state.inference, 0.0)
            state = state._replace(model=state.model._replace(noise=noise))
        else:
            trainer = select_trainer(trainer, weight, data.groups)
            state = self._run_final_em(trainer, trainer.initialize_model(), context)
            if weight is None:
                state = state._replace(model=select_prediction_weight(trainer, state.model))
        if data.sample_weight is not None:
            state = state._replace(model=trainer.refit_with_weights(state, data.sample_weight))
        held_out = predict_held_out(trainer, data.groups, near_labels=True)
        warn_if_uninformative(type(self).__name__, held_out)
        self.__dict__.update(_get_fitted_attributes(state))
        return None if data.annotations is None else self._predict_step_scores(data.X)

    def _make_trainer(self, data: LabelledSequences) -> Trainer:
        noise, n_classes = self.noise_model, len(data.classes)
        persistence = None if isinstance(self.error_persistence, str) else self.error_persistence
        if noise is None or (isinstance(noise, str) and noise == "baum_welch"):
            noise, persistence = np.eye(n_classes), 0.0
        if not isinstance(noise, str):
            noise = as_noise_function(noise, data.classes, data.clock, data.positions)
        if persistence and n_classes > MAX_PERSISTENT_CLASSES:
            raise ValueError(
                f"error_persistence={persistence} is limited to {MAX_PERSISTENT_CLASSES} classes, "
                f"but y has {n_classes}. Set it to 0."
            )
        return Trainer(
            data=Observations.from_data(data, self._feature_limits),
            classes=data.classes,
            noise=noise,
            allowed=_read_allowed_transitions(self.allowed_transitions, data.classes),
            n_components=self.n_components,
            diagonal=self.covariance_type == "diag",
            min_variance=self.min_variance,
            max_iter=self.max_iter,
            tol=self.tol,
            seed=int(np.random.default_rng(self.random_state).integers(2**63)),
            persistence=None if persistence is None else float(persistence),
        )

    def _run_final_em(self, trainer: Trainer, model: Model, context: CallbackContext) -> EMState:
        """Run EM with a callback task for each iteration."""
        state = trainer.make_state(model)
        for _ in range(self.max_iter):
            task = context.subcontext(task_name="EM iteration")
            task.call_on_fit_task_begin(estimator=self)
            state = trainer.run_iteration(state)
            attributes = partial(_get_fitted_attributes, state)
            stop = task.call_on_fit_task_end(estimator=self, reconstruction_attributes=attributes)
            if stop or state.converged:
                return state
        warn_caller(
            f"EM did not converge to tol={self.tol} in max_iter={self.max_iter} iterations. "
            "Increase either.",
            ConvergenceWarning,
        )
        return state

    def _get_model(self) -> Model:
        return Model(
            self.start_proba_,
            self.transition_matrix_,
            Mixtures(self.weights_, self.means_, self.covariances_, self.degrees_of_freedom_),
            self.feature_weight_,
            self.prediction_weight_,
            self.noise_function_,
            self.error_persistence_,
        )

    def _infer_true_labels(self, data: LabelledSequences) -> np.ndarray:
        observations = Observations.from_data(data, self._feature_limits)
        return self._get_model().infer_states(observations).states

    def _compute_log_density(self, X: Sequences) -> np.ndarray:
        mixtures = self._get_model().mixtures
        chunks = (impute_invalid_values(chunk, self._feature_limits) for chunk in X.iter_chunks())
        return np.concatenate([mixtures.compute_density(*chunk).log_density for chunk in chunks])

    def _predict_states(self, X: Sequences) -> np.ndarray:
        log_density = self._compute_log_density(X)
        return self._get_model().predict_states(log_density, X.layout.offsets).states

    def _predict_step_scores(self, X: Sequences) -> np.ndarray:
        return np.log(self._predict_states(X).clip(min=np.finfo(float).tiny))

    def _predict_step_proba(self, X: Sequences) -> np.ndarray:
        return self._apply_class_weights(self._predict_states(X))

    def _predict_step_classes(self, X: Sequences) -> np.ndarray:
        transitions, offsets = self.transition_matrix_, X.layout.offsets
        ones = np.ones(len(transitions))
        if self.decoder == "viterbi":
            # With a small feature weight, the most probable path would hardly ever change state.
            log_density = self._compute_log_density(X) + np.log(self._apply_class_weights(ones))
            return run_viterbi(log_density, self.start_proba_, transitions, offsets)
        if transitions.all():
            return super()._predict_step_classes(X)
        return run_viterbi(self._predict_step_proba(X), ones, np.sign(transitions), offsets)


def _get_fitted_attributes(state: EMState) -> dict[str, object]:
    model = state.model
    return {
        "start_proba_": model.start,
        "transition_matrix_": model.transitions,
        "weights_": model.mixtures.weights,
        "means_": model.mixtures.means,
        "covariances_": model.mixtures.covariances,
        "degrees_of_freedom_": min(model.mixtures.degrees_of_freedom, _MAX_DEGREES_OF_FREEDOM),
        "feature_weight_": model.feature_weight,
        "prediction_weight_": model.prediction_weight,
        "error_persistence_": model.persistence,
        "n_steps_used_": len(state.inference.states),
        "log_likelihoods_": np.array(state.log_likelihoods),
        "n_iter_": len(state.log_likelihoods),
        "converged_": state.converged,
        "noise_function_": model.noise,
    }


def _read_allowed_transitions(allowed: AllowedTransitions, classes: np.ndarray) -> np.ndarray:
    """Return `allowed_transitions` as a boolean matrix."""
    matrix, names = np.ones((len(classes), len(classes)), dtype=bool), classes.tolist()
    if isinstance(allowed, Mapping):
        for state, successors in allowed.items():
            is_collection = isinstance(successors, Iterable) and not isinstance(successors, str)
            named: list[object] = [state, *successors] if is_collection else [state, successors]
            if unknown := [name for name in named if name not in names]:
                raise ValueError(
                    f"allowed_transitions names {unknown}, but the classes in y are {names}."
                )
            matrix[names.index(state)] = [name in named for name in names]
    elif allowed is not None:
        given = np.asarray(allowed)
        if given.shape != matrix.shape or not np.isin(given, (0, 1)).all():
            raise ValueError(
                "allowed_transitions must be a dict from a class to its successors, or a boolean "
                f"matrix of shape {matrix.shape} for the classes {names}; got {allowed!r}."
            )
        matrix = given.astype(bool)
    if not matrix.any(axis=1).all():
        raise ValueError(
            f"allowed_transitions lets nothing follow {classes[~matrix.any(axis=1)].tolist()}. "
            "Allow a final state to follow itself."
        )
    return matrix
