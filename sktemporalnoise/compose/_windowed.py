"""Fit a classifier of sequences on the windows of a raw signal."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone

from .._base import SequenceClassifier
from .._data import Sequences, read_features, read_steps, read_targets, require_target
from .._utils import (
    HasMethods,
    StepsArray,
    StepsLike,
    _fit_context,
    get_final_estimator,
    get_final_step,
    get_missing_label,
    route_fit_params,
    unwrap_estimator,
)
from ..model_selection._folds import align_class_columns
from ..preprocessing import WindowFeatures
from ..preprocessing._window_features import WindowGrid
from ._windowing import Windowing, expand_noise_function


class WindowedClassifier(MetaEstimatorMixin, SequenceClassifier):
    """Classify raw samples with a classifier of sequences that runs at the window rate.

    Every input and result has one entry for each sample. A sample belongs to the window with the
    nearest centre, and gets its prediction. A window's label is the most frequent one among its
    samples, and its time is that of its centre. See the :ref:`guide <workflow>`.

    `label_posterior` keeps the resolution of the given labels: a sample's label changes only where
    the label of its window is found to be wrong, so no boundary moves to the window grid.

    Parameters
    ----------
    estimator : classifier
        A classifier of sequences, or a Pipeline or search that ends in one. Its `missing_label`
        applies. Its steps are windows: unless `fit` is given `times`, its `period` counts windows.
    features : WindowFeatures
        Defines the windows and computes their features.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone of `estimator`.
    features_ : WindowFeatures
        The fitted clone of `features`.
    classes_ : ndarray of shape (n_classes,)
        The distinct labels.
    noise_function_ : NoiseFunction
        The noise of the windows' labels, as a function of `times` or else of the sample's index.
    noise_functions_ : dict of NoiseFunction
        The same for each annotator, if `fit` was given annotators.
    n_features_in_ : int
        The number of channels seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if the sequences were data frames with string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.compose import WindowedClassifier
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> from sktemporalnoise.preprocessing import WindowFeatures
    >>> y = np.tile(np.repeat([0, 1], 320), (4, 2))
    >>> X = np.random.default_rng(0).normal(scale=1 + 4 * y)[..., None]
    >>> clf = WindowedClassifier(NoiseTolerantHMM(random_state=0), WindowFeatures(32)).fit(X, y)
    >>> clf.predict(X).shape, clf.score(X, y)
    ((4, 1280), 1.0)
    """

    __metadata_request__fit = {"sample_weight": True}

    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict", "predict_proba"])],
        "features": [WindowFeatures],
    }

    def __init__(self, estimator: BaseEstimator, features: WindowFeatures) -> None:
        self.estimator = estimator
        self.features = features

    @property
    def missing_label(self) -> object:  # type: ignore[override]
        """The `missing_label` of `estimator`."""
        return get_missing_label(self.estimator)

    @_fit_context(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: StepsLike,
        y: StepsLike,
        *,
        times: StepsLike | None = None,
        trusted: StepsLike | None = None,
        annotators: StepsLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: StepsLike | None = None,
    ) -> Self:
        self._clear_noise_functions()
        if not hasattr(get_final_step(self.estimator)[1], "label_posterior"):
            raise TypeError(
                f"estimator={self.estimator!r} is not a classifier of sequences. Wrap it in "
                "TemporalNoiseClassifier."
            )
        require_target(self, y)
        window_X, grid = self._fit_features(X)
        samples = read_targets(
            y,
            grid.samples,
            self.n_features_in_,
            trusted=trusted,
            annotators=annotators,
            groups=groups,
            sample_weight=sample_weight,
            missing_label=self.missing_label,
        )
        windowing, self.classes_ = Windowing(grid, samples, annotators), samples.classes
        windowing.check_classes()
        window_y, metadata = windowing.reduce_targets(y, times, groups, self.classes_)
        params = route_fit_params(self.estimator, **metadata)
        self.estimator_ = clone(self.estimator).fit(window_X, window_y, **params)
        final = get_final_estimator(self.estimator_)
        if hasattr(final, "noise_functions_"):
            self.noise_functions_ = {
                name: expand_noise_function(noise, grid, self.classes_)
                for name, noise in final.noise_functions_.items()
            }
        self.noise_function_ = expand_noise_function(final.noise_function_, grid, self.classes_)
        return self

    def label_posterior(
        self,
        X: StepsLike,
        y: StepsLike,
        *,
        times: StepsLike | None = None,
        trusted: StepsLike | None = None,
        annotators: StepsLike | None = None,
    ) -> StepsArray:
        sequences = self._read_input(X)
        window_X, grid = self.features_._transform_sequences(sequences)
        samples = read_targets(
            y,
            grid.samples,
            self.n_features_in_,
            trusted=trusted,
            annotators=annotators,
            missing_label=self.missing_label,
            classes=self.classes_,
        )
        windowing = Windowing(grid, samples, annotators)
        final, window_X = unwrap_estimator(self.estimator_, window_X)
        window_y, metadata = windowing.reduce_targets(y, times, None, final.classes_)
        window_proba = read_steps(final.label_posterior(window_X, window_y, **metadata))[1]
        proba = windowing.expand_posterior(window_proba, final.classes_, windowing.match_windows())
        return grid.samples.restore_layout(proba, np.nan)

    def _fit_features(self, X: StepsLike | None) -> tuple[StepsArray, WindowGrid]:
        """Set `features_`, and return the windows' features and their grid."""
        sequences = read_features(X, self, reset=True)
        features: WindowFeatures = clone(self.features).fit(X)
        self.features_ = features
        return features._transform_sequences(sequences)

    def _predict_step_proba(self, X: Sequences) -> np.ndarray:
        window_X, grid = self.features_._transform_sequences(X)
        proba = read_steps(self.estimator_.predict_proba(window_X))[1]
        proba = align_class_columns(proba, self.estimator_.classes_, self.classes_)
        return proba.take(grid.assign_samples(), axis=0)

    def _predict_step_classes(self, X: Sequences) -> np.ndarray:
        window_X, grid = self.features_._transform_sequences(X)
        labels = grid.windows.align_steps(self.estimator_.predict(window_X), "y")[0]
        return np.searchsorted(self.classes_, np.asarray(labels)).take(grid.assign_samples())
