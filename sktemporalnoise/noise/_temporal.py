"""Corrupt labels at a rate that changes over time."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from .._data import Clock
from .._noise_model import NoiseFunction, NoiseLike, TimeGrid, as_noise_function
from .._utils import (
    Interval,
    Period,
    Seed,
    StepsArray,
    StepsLike,
    StrOptions,
    _fit_context,
    make_generator,
    sample_persistent_uniforms,
)
from ._base import EncodedLabels, LabelTransformer, RateLike, read_rates
from ._flips import StepTimes, count_labels_at_knots, read_shared_times, sample_flips
from ._patterns import PATTERNS, make_pattern_matrices, rescale_flip_rates

# The rate of the experiments in "Learning with Temporal Label Noise".
_DEFAULT_RATE = 0.3


@dataclass(eq=False, repr=False)
class TemporalLabelNoise(LabelTransformer):
    """Corrupt sequences of labels, at a rate that changes over time.

    It transforms labels, not features, so it cannot be a Pipeline step: to corrupt the training
    labels of a model, use :class:`~sktemporalnoise.noise.NoisyTrainingClassifier`.

    Parameters
    ----------
    pattern : str, NoiseFunction, array-like or callable, default="mixed"
        How the flip rate changes from the first time seen in `fit` to the last, or over `period`:
        "constant", "exponential", "linear", "sigmoid", "sinusoidal" (one wave in each `period`) or
        "mixed" (an exponential fall and a sigmoid rise), as in the :ref:`guide <simulate>`. Any
        other noise can be given as a NoiseFunction, an array of shape (n_steps, n_classes,
        n_classes) or (n_classes, n_classes), or a function from a time to a matrix.
    rate : float, array-like of shape (n_classes,), dict or None, default=None
        The expected fraction of flips among the labels given to `fit`. One rate for each class, in
        the order of `classes_` or as a dict by label, makes the noise class-conditional. None
        means 0.3 for a named pattern, and leaves any other as it is. A named pattern's peak stays
        below chance, ``1 - 1 / n_classes``, if its mean does.
    burst : float, default=1.0
        How many steps a random draw lasts on average. Above 1, errors come in runs, at the same
        rates.
    period : float, str or timedelta, default=None
        The length of the cycle, such as 24 or "1D", if the noise repeats.
    missing_label : int, float or str, default=None
        A value that marks a missing label, besides NaN, None and masked entries. Missing labels
        stay as they are.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same draws at every call.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels seen in `fit`, and any others that a NoiseFunction given as `pattern` names.
    noise_function_ : NoiseFunction
        The noise that `transform` applies.
    n_features_in_ : int
        The number of steps. Set only if `fit` was given one 2-D array and neither `times` nor
        `period`, since the pattern is then stretched over exactly that many steps.

    Examples
    --------
    >>> from sktemporalnoise import TemporalLabelNoise
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> _, y = make_hmm_sequences(1000, 100, 1, random_state=0)
    >>> noise = TemporalLabelNoise("linear", rate=0.2, random_state=0)
    >>> y_noisy = noise.fit_transform(y)
    >>> print((y_noisy != y).mean().round(2))
    0.2
    >>> noise.noise_function_.flip_rate([0, 99]).round(2)
    array([[0.33, 0.33],
           [0.07, 0.07]])
    """

    pattern: str | NoiseLike = "mixed"
    _: KW_ONLY
    rate: RateLike | None = None
    burst: float = 1.0
    period: Period = None
    missing_label: object = None
    random_state: Seed = None

    __metadata_request__fit = {"times": True}
    __metadata_request__transform = {"times": True}

    _parameter_constraints = {
        "pattern": [StrOptions(PATTERNS), "array-like", callable],
        "rate": [Interval(Real, 0, 1, closed="both"), "array-like", dict, None],
        "burst": [Interval(Real, 1, None, closed="left")],
        "period": "no_validation",
        "missing_label": "no_validation",
        "random_state": ["random_state"],
    }

    def fit(self, X: StepsLike, y: None = None, *, times: StepsLike | None = None) -> Self:
        """Find the noise function that has this pattern and rate on some labels.

        Parameters
        ----------
        X : array-like of shape (n_sequences, n_steps), or list of arrays
            The clean labels.
        y : None
            Ignored.
        times : array-like shaped like X or of shape (n_steps,), default=None
            Each step's time: numbers, datetimes or timedeltas. By default, its index.
        """
        self._fit(X, times)
        return self

    def transform(self, X: StepsLike, *, times: StepsLike | None = None) -> StepsArray:
        """Return a corrupted copy of the labels X, with their layout, dtype and missing labels.

        The parameters are those of :meth:`fit`. `times` is required if `fit` was given it.
        """
        labels = self._read_transform_labels(X)
        step_times = read_shared_times(times, labels.layout, clock=self.noise_function_.clock)
        return self._corrupt_labels(X, labels, step_times)

    def fit_transform(
        self, X: StepsLike, y: None = None, *, times: StepsLike | None = None
    ) -> StepsArray:
        """Call :meth:`fit` and :meth:`transform` on the same labels and times."""
        return self._corrupt_labels(X, *self._fit(X, times))

    @_fit_context(prefer_skip_nested_validation=True)
    def _fit(self, X: StepsLike, times: StepsLike | None) -> tuple[EncodedLabels, StepTimes]:
        named = self.pattern._classes if isinstance(self.pattern, NoiseFunction) else None
        labels = self._read_fit_labels(X, None if named is None else np.sort(named))
        if len(labels.classes) == 1:
            raise ValueError(
                f"X has only one class, {labels.classes.tolist()}, and a flip needs another. To "
                "name other classes, pass pattern=NoiseFunction(matrices, classes=...)."
            )
        step_times = read_shared_times(times, labels.layout, period=self.period)
        self.noise_function_ = self._build_noise_function(labels, step_times)
        if self.noise_function_.clock != Clock("step"):  # It applies to any number of steps.
            self.__dict__.pop("n_features_in_", None)
        return labels, step_times

    def _build_noise_function(self, labels: EncodedLabels, times: StepTimes) -> NoiseFunction:
        classes, rate = labels.classes, self.rate
        if isinstance(self.pattern, str):
            grid = TimeGrid.from_positions(times.clock, times.positions)
            matrices = make_pattern_matrices(self.pattern, grid, len(classes))
            rate = _DEFAULT_RATE if rate is None else rate
        else:
            known = as_noise_function(self.pattern, classes, times.clock, times.positions)
            matrices, grid = known._matrices, known._grid
        if rate is not None:
            counts = count_labels_at_knots(labels.codes, times, grid, len(classes))
            counts = counts if len(matrices) > 1 else counts.sum(axis=0, keepdims=True)
            matrices = rescale_flip_rates(
                matrices, counts, read_rates(rate, classes), isinstance(self.pattern, str)
            )
        if grid.n_steps is not None:
            grid = replace(grid, n_steps=int(labels.layout.widths.max()))
        return NoiseFunction._from_grid(matrices, grid, classes)

    def _corrupt_labels(self, X: StepsLike, labels: EncodedLabels, times: StepTimes) -> StepsArray:
        rng = make_generator(self.random_state, "temporal noise")
        uniforms = sample_persistent_uniforms(rng, labels.layout.offsets, 1 / self.burst)
        flips = sample_flips(labels.codes, times, self.noise_function_, uniforms)
        return self._write_labels(X, labels, *flips)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "noise_function_")
